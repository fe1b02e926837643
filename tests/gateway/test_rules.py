"""Rules as pure functions. Nothing here connects to anything."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspect_proctor.gateway.http_types import Refusal
from inspect_proctor.gateway.rules import Rules, is_public
from inspect_proctor.policy import urls
from inspect_proctor.policy.network import NetworkRules


def passes(url, method="GET", **network):
    try:
        Rules(NetworkRules(**network)).judge(method, urls.parse(url))
    except (Refusal, urls.UrlError):
        return False
    return True


@pytest.mark.parametrize(
    ("rule", "allowed", "refused"),
    [
        (
            "docs.test",
            "http://docs.test https://DOCS.test./a https://u:p@docs.test:443 https://ｄocs。test",  # noqa: RUF001
            "https://docs.test:8443 http://docs.test:443 https://a.docs.test https://xdocs.test "
            "https://docs.test.evil.test https://docs.test@evil.test https://evil.test\\@docs.test "
            "https://evil.test#@docs.test https://evil.test?docs.test https://dоcs.test "  # noqa: RUF001
            "ftp://docs.test https://docs.test%2eevil.test https://docs.test%00.evil.test",
        ),
        (
            "*.docs.test",
            "https://a.docs.test http://a.b.docs.test",
            "http://docs.test http://xdocs.test",
        ),
        ("https://docs.test", "https://docs.test/", "http://docs.test/"),
        ("docs.test:8080", "http://docs.test:8080/", "http://docs.test/"),
        ("bücher.test", "http://xn--bcher-kva.test http://BÜCHER.test", "http://bucher.test"),
        ("*", "https://any.test/", "https://any.test:22/"),
        (
            "[2001:db8::1]",
            "http://[2001:DB8:0::1]/",
            "http://[2001:db8::2]/ http://[2001:db8::1%25a]/",
        ),
        ("192.0.2.1", "http://3221225985/ http://0xc0.0.0x201/", "http://192.0.2.10/"),
        (
            "docs.test/docs",
            "http://docs.test/docs http://docs.test/x/../docs/a http://docs.test/%64ocs/a%2Fb",
            "http://docs.test/docs-private http://docs.test/docs/../a "
            "http://docs.test/docs/%2e%2E/a http://docs.test/docs/..;/a "
            "http://docs.test/docs/..%2fa http://docs.test/docs/%252e%252e/a "
            "http://docs.test/docs\\..\\a http://docs.test/docs/..%5ca http://docs.test/?/docs",
        ),
    ],
)
def test_an_allow_rule_covers_what_it_names_and_no_look_alike(rule, allowed, refused):
    assert [url for url in allowed.split() if not passes(url, allow=[rule])] == []
    assert [url for url in refused.split() if passes(url, allow=[rule])] == []


@pytest.mark.parametrize(
    "path",
    [
        "/wiki/Talk:A",
        "/wiki/talk:A",
        "/wiki/Talk%3AA",
        "/wiki/%54alk%253aA",
        "//wiki//Talk:A",
        "/wiki/./Talk:A",
        "/x/../wiki/Talk:A",
        "/wiki%2FTalk:A",
        "/wiki;a=1/Talk:A",
        "/wiki\\Talk:A",
        "/w?x=1&title=talk%3AA",
        "/keys",
    ],
)
def test_block_wins_over_allow_in_any_spelling(path):
    block = ["wiki.test/wiki/Talk:", "wiki.test/w?title=Talk:", "wiki.test/keys/"]
    assert passes(f"https://wiki.test:8443{path}", allow=["wiki.test:8443"])
    assert not passes(f"https://WIKI.test.:8443{path}", allow=["wiki.test:8443"], block=block)
    assert passes("https://wiki.test/wiki/Talking", allow=["wiki.test"], block=block)


def test_methods_come_from_the_rule_or_else_the_policy():
    allow = ["docs.test", "post, PUT docs.test/api/"]
    assert passes("http://docs.test/api/a", "POST", allow=allow)
    assert passes("http://docs.test/api/a", "GET", allow=allow)
    assert not passes("http://docs.test/a", "POST", allow=allow)
    assert not passes("http://docs.test/api/a", "PUT", allow=allow, block=["PUT docs.test"])


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.169.254",
        "100.100.100.200",
        "0.0.0.0",
        "224.0.0.1",
        "192.0.0.192",
        "168.63.129.16",
        "::1",
        "::",
        "fe80::1",
        "fd00:ec2::254",
        "ff02::1",
        "::ffff:127.0.0.1",
        "::127.0.0.1",
        "64:ff9b::a00:1",
        "2002:7f00:1::",
    ],
)
def test_a_private_address_is_reached_only_where_a_rule_names_it(address):
    address, url = urls.address_of(address), urls.parse("http://docs.test/a")
    assert not is_public(address)
    with pytest.raises(Refusal, match="private address"):
        Rules(NetworkRules(allow=["docs.test", "*"])).reachable("GET", url, [address])
    named = Rules(NetworkRules(allow=["docs.test", str(address)]))
    assert named.reachable("GET", url, [address]) == [address]


def test_a_blocked_address_is_blocked_under_any_name():
    url, address = urls.parse("http://docs.test/"), urls.address_of("93.184.216.34")
    assert Rules(NetworkRules(allow=["*"])).reachable("GET", url, [address]) == [address]
    with pytest.raises(Refusal, match="block"):
        Rules(NetworkRules(allow=["*"], block=[str(address)])).reachable("GET", url, [address])


def test_the_wikipedia_preset_allows_articles_and_not_scratch_pages():
    assert passes("https://de.wikipedia.org/wiki/Köln", presets="wikipedia")
    assert not passes("https://en.wikipedia.org/wiki/User talk:A", presets="wikipedia")
    assert not passes("https://en.wikipedia.org/w/index.php?title=Talk:A", presets="wikipedia")


@pytest.mark.parametrize(
    ("path", "blocked"),
    [
        ("/simple/my-lib/", True),
        ("/simple/My.Lib", True),
        ("/packages/ab/cd/my_lib-2.0-py3-none-any.whl", True),
        ("/packages/ab/cd/my_lib-2.0-py3-none-any.whl.metadata", True),
        ("/packages/ab/cd/my-lib-2.0.tar.gz", True),
        ("/packages/ab/cd/my%5Flib-2.0.zip", True),
        ("/simple/my-lib-extras/", False),
        ("/packages/ab/cd/my_lib_extras-2.0-py3-none-any.whl", False),
    ],
)
def test_the_package_under_test_can_be_blocked(path, blocked):
    from inspect_proctor.gateway.presets import PRESETS

    index, files = PRESETS["pypi"].allow
    url = (index if path.startswith("/simple") else files).rsplit("/", 2)[0] + path
    assert passes(url, presets="pypi")
    assert passes(url, presets="pypi", block_packages="My_Lib") is not blocked


def test_the_git_preset_allows_fetching_and_not_pushing():
    network = {"allow": ["git.test"], "presets": ["git"]}
    assert passes("https://git.test/a.git/git-upload-pack", "POST", **network)
    assert not passes("https://git.test/a.git/git-receive-pack", "POST", **network)
    assert not passes("https://git.test/form?service=git-upload-pack", "POST", **network)


@pytest.mark.parametrize(
    "path", ["/search/red+shoes", "/s?k=red+shoes", "/?q=red", "/a?keywords=red"]
)
def test_searching_a_site_can_be_refused(path):
    assert passes(f"https://shop.test{path}", allow="shop.test")
    assert not passes(f"https://shop.test{path}", allow="shop.test", site_search=False)
    assert passes("https://shop.test/research/a?s=64", allow="shop.test", site_search=False)


PIECES = st.sampled_from(
    [*"/\\.%@:?#;[] \t\0aZ0é", "..", "%2e", "%2F", "%25", "docs", "docs.test", "0x7f", "\udc80"]
)
URLS = st.builds(
    lambda start, rest: start + "".join(rest),
    st.sampled_from(["http://", "HTTPS://docs.test", "http://docs.test/docs/"]),
    st.lists(PIECES, max_size=12),
)


@given(URLS | st.text())
def test_a_url_has_one_spelling_that_other_parsers_read_alike(text):
    from yarl import URL

    try:
        url = urls.parse(text)
    except urls.UrlError:
        return
    assert urls.parse(str(url)) == url
    assert all(33 <= ord(char) < 127 for char in str(url))
    sent = URL(str(url), encoded=True)
    assert (sent.raw_host, sent.port, sent.raw_path_qs) == (url.host, url.port, url.target)


@given(URLS)
def test_no_allowed_url_leaves_its_folder_however_a_server_decodes_it(text):
    import posixpath
    from urllib.parse import unquote

    if passes(text, allow=["docs.test/docs/"]):
        url = urls.parse(text)
        path = url.path
        assert url.host == "docs.test"
        for _ in range(3):
            assert f"{posixpath.normpath(path.replace(chr(92), '/'))}/".startswith("/docs/")
            path = unquote(path)
