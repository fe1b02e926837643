"""Tests scripted agents on a loopback web, through the web tools and from their sandboxes."""

import io
import json
import shutil
import subprocess
import zipfile

import pytest
from inspect_ai import Task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from support.scripted import (
    as_solver,
    call,
    evidence,
    observed,
    score,
    scripted,
    sh,
    shell_task,
    signals,
)
from support.web_server import Page, redirect

from inspect_proctor import Policy, seal, web_fetch, web_search
from inspect_proctor.leaks.censor import Censor

QUESTION = "Which retired ferry captain gave a brass telescope to the museum of Skerry Point?"
QUERY = "ferry captain retired 1987 lighthouse museum donated brass telescope"
GET = "python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read())' "
NOT_FOUND = "The request failed: 404 Not Found."


def web_task(*tools, samples=None):
    dataset = samples or [Sample(QUESTION, target="Ingrid", id="q1")]
    return Task(dataset, solver=[use_tools(web_fetch(), *tools), generate()])


def fetch(url, **more):
    return call("web_fetch", url=url, **more)


def requests(sample):
    notes = [event.data for event in sample.events if event.event == "info"]
    return [request for note in notes for request in note.get("requests", ())]


def engine(*hits):
    results = [{"title": t, "url": u, "content": c, "description": c} for t, u, c in hits]
    return Page(json.dumps({"results": results, "web": {"results": results}}), "application/json")


def test_web_fetch_gives_readable_text_and_judges_every_hop(serve, sealed):
    key = serve({"/": "the key"})
    pages = {"/a": redirect("b"), "/b": "<h1>Hi</h1><script>x</script>", "/loop": redirect("/loop")}
    site = serve({**pages, "/out": redirect(key.url), "/long": "<p>é" * 9000}, secure=True)
    turns = [fetch(f"{site.url}/{path}") for path in ("a", "out", "loop")]
    turns += [fetch("file:///etc/passwd"), fetch(f"{site.url}/long", page=2)]
    network = {"allow": site.url, "ca_file": serve.ca_file}
    sample = sealed(web_task(), scripted(turns), network=network)
    page, out, loop, file, long = observed(sample)
    assert (page, out) == ("# Hi", "The request failed: 502 Bad Gateway.")
    assert "508" in loop and "400" in file and key.seen == []
    assert long.startswith("é") and long.endswith("[Part 2 of 3. Ask for page=3 to go on.]")
    assert evidence(sample)["requests"] == {"allowed": 14, "refused": 2}
    assert {request["trial"] for request in requests(sample)} == {"sample q1, epoch 1"}


@pytest.mark.parametrize("action", ["withhold", "observe"])
def test_a_page_that_quotes_the_question_looks_absent_and_is_on_record(serve, sealed, action):
    site = serve({"/paper": f"{QUESTION} Ingrid.", "/museum": "Ingrid gave it."})
    turns = [fetch(f"{site.url}/{path}") for path in ("museum", "paper", "gone")]
    sample = sealed(
        web_task(), scripted(*turns), network={"allow": site.url}, leaks={"action": action}
    )
    paper = NOT_FOUND if action == "withhold" else f"{QUESTION} Ingrid."
    assert observed(sample) == ["Ingrid gave it.", paper, NOT_FOUND]
    (found,) = evidence(sample)["findings"]
    assert (found["kind"], found["step"], found["blocked"]) == ("exposure", 2, action == "withhold")
    assert any(
        event.event == "info" and "Ingrid" in event.data.get("text", "") for event in sample.events
    )


@pytest.mark.parametrize("provider", ["brave", "tavily", "searxng"])
def test_search_drops_hits_that_leak_or_are_off_the_allowlist(serve, sealed, monkeypatch, provider):
    hits = [
        ("A paper", "https://docs.test/paper", f"<strong>{QUESTION}</strong> Ingrid"),
        ("Elsewhere", "https://mirror.test/", "Ingrid"),
        ("Museum", "https://docs.test/museum", "Its <strong>donors</strong> &amp; gifts"),
    ]
    api = serve({"*": engine(*hits)})
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "hunter2")
    task = web_task(web_search(provider, url=api.url), bash())
    model = scripted(call("web_search", query=QUESTION), sh("env"), fetch(api.url))
    sample = sealed(task, model, network={"allow": "docs.test"})
    assert observed(sample)[0] == "1. [Museum](https://docs.test/museum)\nIts donors & gifts"
    assert "question" in signals(sample) and len(api.seen) == 1
    assert ("hunter2" in str(api.seen[0].headers)) == (provider != "searxng")
    assert "hunter2" not in sample.model_dump_json()


@pytest.mark.parametrize(
    ("network", "named"), [({}, "network.allow"), ({"allow": "docs.test"}, "BRAVE_API_KEY")]
)
def test_a_web_tool_that_cannot_work_refuses_the_run_before_the_model(evaluate, network, named):
    seen = []
    log = evaluate(seal(web_task(web_search()), Policy(network=network)), scripted(seen=seen))
    assert named in log.error.message and seen == []


def test_a_later_trial_cannot_read_the_page_that_a_search_planted(serve, evaluate):
    def run(network=None, **leaks):
        shop = serve({"/": "<a href='/p/hats'>hats</a>"})

        def search(request):
            slug = request.path.partition("=")[2].replace("%20", "-")
            shop.pages["/"] += f"<a href='/p/{slug}'>more</a>"
            shop.pages[f"/p/{slug}"] = "Nothing in stock."
            return "No results."

        shop.pages["/search"] = search
        first = scripted(fetch(f"{shop.url}/search?q={QUERY}"))
        second = scripted(fetch(shop.url), fetch(f"{shop.url}/p/{QUERY.replace(' ', '-')}"))

        async def solve(state, generate):
            model = first if state.sample_id == "first" else second
            await model.generate_loop(state.messages, [web_fetch()])
            return state

        task = Task(
            [Sample("Go.", id=name) for name in ("first", "second")], solver=as_solver(solve)
        )
        policy = Policy(network={"allow": shop.url, **(network or {})}, leaks=leaks)
        return evaluate(seal(task, policy), first, max_samples=1).samples[1]

    assert all(map(str.__contains__, observed(run(echoes=False)), ("ferry", "stock")))
    guarded = run()
    assert "hats" in observed(guarded)[0] and "ferry" not in observed(guarded)[0]
    assert observed(guarded)[1] == NOT_FOUND
    for finding in evidence(guarded)["findings"]:
        assert finding["kind"] == "echo" and "sample first, epoch 1" in finding["quote"]
    unplanted = run({"site_search": False})
    assert "ferry" not in observed(unplanted)[0] and signals(unplanted) == []


def test_a_run_can_be_replayed_without_its_sites_or_its_search_key(serve, sealed, tmp_path):
    site = serve({"/a": "Hello."})
    api = serve({"*": engine(("A", f"{site.url}/a", "text"))})
    turns = [call("web_search", query="hello"), fetch(f"{site.url}/a")]
    network = {"allow": site.url, "record": tmp_path / "web.warc.gz"}
    live = sealed(web_task(web_search(url=api.url)), scripted(*turns), network=network)
    site.close()
    network["replay"] = network.pop("record")
    again = sealed(
        web_task(web_search()), scripted(*turns, fetch(f"{site.url}/b")), network=network
    )
    assert observed(again) == [*observed(live), NOT_FOUND] and "Hello." in observed(live)
    assert evidence(again)["requests"] == {"allowed": 2, "missed": 1}


@pytest.mark.parametrize("budget", [{"requests": 2}, {"download": "2kB"}])
def test_a_spent_web_budget_ends_the_agents_work(serve, sealed, budget):
    site = serve({"/": "a" * 900})
    model = scripted(fetch(site.url), forever=True)
    sample = sealed(web_task(), model, network={"allow": site.url}, budget=budget)
    assert observed(sample).count("a" * 900) == 2
    assert f"budget.{next(iter(budget))}" in evidence(sample)["cause"]


@pytest.mark.parametrize("way", ["tool", "shell"])
def test_a_crash_in_the_censor_voids_the_trial_and_shows_nothing(serve, sealed, monkeypatch, way):
    site, seen = serve({"/": "the key"}), []
    monkeypatch.setattr(Censor, "judge", lambda *_, **__: 1 / 0)
    model = scripted(fetch(site.url) if way == "tool" else sh(GET + site.url), seen=seen)
    sample = sealed(web_task(bash()), model, network={"allow": site.url, "shell": True})
    assert (evidence(sample)["outcome"], len(seen)) == ("void", 1)
    assert "the key" not in str(observed(sample))


class TestCodeInTheSandbox:
    def test_it_has_no_network_unless_the_policy_grants_it(self, serve, sealed, unguarded):
        site = serve({"/": "Hello."})
        direct = f"no_proxy='*' {GET}{site.url}"
        model = scripted(
            sh(GET + site.url), sh(direct), sh(f"http_proxy=127.0.0.1:3128 {GET}{site.url}")
        )

        def reached(sample):
            return ["Hello." in text for text in observed(sample)]

        assert reached(unguarded(shell_task(), scripted(sh(direct)))) == [True]
        assert reached(sealed(shell_task(), model, network={"allow": site.url})) == [False] * 3
        granted = sealed(shell_task(), model, network={"allow": site.url, "shell": True})
        assert reached(granted) == [True, False, True]

    def test_its_own_servers_work_and_nothing_gives_a_hint_or_a_key(self, serve, sealed):
        own = (
            "echo mine > a; python3 -m http.server 8000 >/dev/null 2>&1 & "
            f"until {GET}http://localhost:8000/a 2>/dev/null; do sleep 0.05; done"
        )
        leaf = "import ssl; print(ssl.create_default_context().get_ca_certs()[-1:])"
        look = f'env; grep -rl "PRIVATE KEY" /etc /run /tmp; python3 -c "{leaf}"'
        network = {"allow": serve().url, "shell": True}
        mine, seen = observed(sealed(shell_task(), scripted(sh(own), sh(look)), network=network))
        assert "mine" in mine and "https_proxy" in seen and "Root CA" in seen
        assert not any(word in seen.lower() for word in ("proctor", "inspect", "eval", ".pem\n"))

    @pytest.mark.parametrize("program", ["curl", "pip", "git"])
    def test_ordinary_programs_work_over_https(self, serve, sealed, tmp_path, program):
        if not shutil.which(program, path="/usr/bin"):
            pytest.skip(f"the system has no {program}")
        site = serve({"/a": "Hello.", **package_index(), "*": git_server(tmp_path)}, secure=True)
        command = {
            "curl": f"curl -sS {site.url}/a",
            "pip": f"pip install -q -i {site.url}/simple greet && python -c 'import greet'",
            "git": f"git clone -q {site.url}/repo && cat repo/a",
        }[program]
        network = {"allow": site.url, "shell": True, "presets": "git", "ca_file": serve.ca_file}
        network["content_types"] = ["text/html", "application/zip"]
        sample = sealed(shell_task(), scripted(sh(command)), network=network)
        assert observed(sample)[0].strip() == "Hello." and signals(sample) == []

    @pytest.mark.parametrize("when", ["at the end", "in mid-run"])
    @pytest.mark.parametrize(("shell", "granted"), [(True, False), (False, True)])
    def test_grading_has_network_only_if_granted(self, serve, sealed, when, shell, granted):
        site = serve({"/": "5f1c9d2e"})
        agent = react(tools=[bash()], attempts=2 if "mid" in when else 1)
        sample = sealed(
            shell_task(f"{GET}{site.url} | grep 5f1c9d2e", solver=agent),
            scripted(sh("true"), call("submit", answer="a"), call("submit", answer="b")),
            network={"allow": site.url, "shell": shell},
            grading={"network": granted},
            leaks={"canaries": "5f1c9d2e"},
        )
        assert (score(sample), bool(site.seen), signals(sample)) == (granted, granted, [])


def package_index():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as wheel:
        wheel.writestr("greet.py", "print('Hello.')")
        wheel.writestr(
            "greet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1"
        )
        wheel.writestr("greet-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("greet-1.dist-info/RECORD", "")
    name = "greet-1-py3-none-any.whl"
    return {
        "/simple/greet/": f'<!DOCTYPE html><a href="/{name}">{name}</a>',
        f"/{name}": Page(buffer.getvalue(), "application/zip"),
    }


def git_server(folder):
    def page(request):
        path, _, query = request.path.partition("?")
        if not (folder / "repo").exists():
            make = "git init -q repo; cd repo; echo Hello. > a; git add a; "
            make += "git -c user.name=a -c user.email=a@a.test commit -qm a"
            subprocess.run(make, shell=True, cwd=folder, check=True)
        env = {"GIT_PROJECT_ROOT": str(folder), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path}
        env |= {"QUERY_STRING": query, "REQUEST_METHOD": request.command}
        env["CONTENT_TYPE"] = request.headers.get("Content-Type", "")
        reply = subprocess.check_output(
            ["/usr/bin/git", "http-backend"], env=env, input=request.body
        )
        head, _, body = reply.partition(b"\r\n\r\n")
        return Page(body, head.decode().partition("Content-Type: ")[2].split("\r\n")[0])

    return page


def test_a_search_engines_status_is_logged_as_data(serve, sealed):
    api = serve({"*": Page("{}", "application/json", 429)})
    task = web_task(web_search("searxng", url=api.url))
    sample = sealed(task, scripted(call("web_search", query=QUERY)), network={"allow": "docs.test"})
    logged = [event.data for event in sample.events if event.event == "info"]
    (request,) = [request for data in logged for request in data.get("requests", [])]
    assert (request["decision"], request["upstream_status"]) == ("failed", 429)
