"""A file or a rule with a few bytes changed is read, or is refused with a message."""

from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from inspect_proctor import Policy
from inspect_proctor.errors import InputError
from inspect_proctor.gateway.http_types import HttpRequest, Refusal
from inspect_proctor.gateway.recording import Recording
from inspect_proctor.policy import url_rules, urls
from inspect_proctor.tables import Column, read_table

FORMATS = Path(__file__).parents[1] / "formats"
ODD = [*"\0\r\n\"'[]{}%/\\:*@#?,;=.²\ufeff", "9" * 5000, "nan", "1e308", "\\ud800", "total"]
EDITS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 3),
        st.sampled_from(ODD).map(str.encode) | st.binary(max_size=2),
    ),
    max_size=3,
)
quickly = settings(max_examples=60)


def damaged(data, edits):
    for share, cut, put in edits:
        at = int(share * len(data))
        data = data[:at] + put + data[at + cut :]
    Path("damaged").write_bytes(data)
    return Path("damaged")


@quickly
@given(EDITS)
def test_a_policy_that_loads_can_be_stored_and_loaded_again(edits):
    with suppress(InputError):
        policy = Policy.load(damaged((FORMATS / "policy-1.toml").read_bytes(), edits))
        again = Policy.model_validate(policy.model_dump(mode="json"))
        assert again.model_dump() == policy.model_dump()


@quickly
@given(EDITS)
def test_a_rule_blocks_at_least_what_it_would_allow(edits):
    text = damaged(b"https://*.a.test:8443/d/*", edits).read_text(errors="replace")
    try:
        place = url_rules.parse(text)
    except ValueError as error:
        assert str(error).startswith(("is ", "has ", "begins ", "holds "))
    else:
        url = urls.parse("https://b.a.test:8443/d/e")
        assert place.blocks("GET", url) or not place.allows(url)


@quickly
@given(EDITS)
def test_a_recording_gives_no_more_than_it_holds(edits):
    file = damaged((FORMATS / "web-1.warc").read_bytes(), edits)
    request = HttpRequest("GET", urls.parse("https://docs.test/a"))
    with suppress(InputError, Refusal):
        assert Recording(file, writing=False).find(request, 10**5).body in file.read_bytes()


TABLES = [
    b"Title\n\nsample;score;day\na;1,5;14/02/2024\nb;1e308;3 Mar 24\nc;1,5e308;45000\nsum;2",
    b'{"sample": 1, "score": "50%", "day": "2024-01-02T10:00"}\n{"sample": "b", "score": 1}',
]


@quickly
@given(st.sampled_from(TABLES), EDITS)
def test_a_table_gives_values_or_names_its_fault(table, edits):
    try:
        for row in read_table(damaged(table, edits), list(map(Column, ["sample", "score", "day"]))):
            assert row.id("sample") and isinstance(row.number("score"), float | None)
            row.date("day")
    except InputError as error:
        assert str(error).startswith("damaged")
