"""`proctor init`: a starter policy from what a task declares."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from inspect_ai.dataset import Sample
from inspect_ai.tool import ToolInfo

from inspect_proctor.audits import load_samples
from inspect_proctor.audits.scripted.cheats import WorkspaceLayout
from inspect_proctor.audits.scripted.look_around import survey
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.audits.search.gold_patterns import FLAG, LIKELY_KEY
from inspect_proctor.detect.benchmarks import Benchmarks
from inspect_proctor.errors import ProctorError
from inspect_proctor.harbor.folders import HarborTask
from inspect_proctor.harbor.task_policy import fitted
from inspect_proctor.harbor.task_toml import EVERY_HOST
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.policy import Policy, url_rules
from inspect_proctor.results.stored.records import Headline
from inspect_proctor.runner.options import Selection
from inspect_proctor.sealing.guards import model_rules
from inspect_proctor.sealing.web_tools import uses_gateway
from inspect_proctor.terminal.escape import printable

_LOOKED_AT, _READ = 3, 2000
_HOST = re.compile(r"https?://([\w.-]{1,253}(?::\d{1,5})?)")
_CANARY = re.compile(r"(?i)canary[^\n]{0,80}?\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_GOLD_FILE = re.compile(r"(?i)(?:solutions?|answers?|gold|oracle|reference)(?:[._-][\w.-]*)?")
_TEST_FOLDER = r"(?i:tests?|specs?|__tests__)/"
_FETCHES = re.compile(r"\b(?:curl|wget|git clone|pip3? install)\b")


@dataclass
class Facts:
    """What a task shows of itself."""

    name: str
    samples: list[Sample]
    tools: list[ToolInfo] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    score_keys: list[str] = field(default_factory=list)
    gold_files: list[str] = field(default_factory=list)
    code: str = ""
    harbor: Sequence[HarborTask] = ()
    trouble: str | None = None
    """Why its tools could not be seen."""
    is_private: bool = False


def starter_policy(loaded: load_samples.LoadedTask, folder: Path) -> str:
    """The text of a policy file that is to lie in `folder`."""
    facts = _facts(loaded, folder)
    if loaded.is_private:
        facts = _without_item_text(facts)
    return "\n".join(_lines(facts)) + "\n"


def _without_item_text(facts: Facts) -> Facts:
    """A policy is committed and shared, so of a vault's items it gets only the names of columns."""
    samples = [
        Sample("", metadata=dict.fromkeys(_gold_keys([sample]), "gold")) for sample in facts.samples
    ]
    return Facts(
        name=facts.name,
        samples=samples,
        tools=facts.tools,
        tests=[path for path in _outermost(facts.tests) if re.fullmatch(_TEST_FOLDER, path)],
        score_keys=facts.score_keys,
        gold_files=facts.gold_files,
        code=facts.code,
        trouble=facts.trouble and "see `proctor audit`.",
        is_private=True,
    )


def _facts(loaded: load_samples.LoadedTask, folder: Path) -> Facts:
    samples = list(loaded.task.dataset[:_READ])
    facts = Facts(loaded.task.name, samples, harbor=loaded.harbor)
    facts.prompts = [x.input if isinstance(x.input, str) else x.input[-1].text for x in samples]
    facts.tests = WorkspaceLayout(
        "", [name for each in samples for name in each.files or ()]
    ).tests()
    if loaded.file:
        facts.code = loaded.file.read_text(errors="replace")
        beside = (x for x in sorted(loaded.file.parent.iterdir()) if x != loaded.file)
        facts.gold_files = [
            os.path.relpath(x, folder) for x in beside if _GOLD_FILE.fullmatch(x.name)
        ]
    # A solver shows its tools only when it calls a model, so a scripted one is put in its way.
    task = load_samples.chosen(loaded.task, Selection(limit=(0, _LOOKED_AT)))
    try:
        sights = survey(ScriptRunner(task, loaded.fitted(Policy()), Headline()), {}).values()
    except ProctorError as error:
        facts.trouble = str(error)
        return facts
    facts.tools = list({x.name: x for sight in sights for x in sight.scene.tools}.values())
    for sight in sights:
        facts.prompts.append(sight.scene.prompt)
        facts.tests += WorkspaceLayout(
            sight.scene.prompt, sight.files, sight.take.graded_by
        ).tests()
        facts.score_keys = facts.score_keys or list(sight.take.keys)
        facts.trouble = facts.trouble if sight.search else sight.take.trouble
    return facts


def _lines(facts: Facts) -> Iterator[str]:
    yield _comment(
        f"The policy for {facts.name}. Every key is optional. Check it with `proctor audit`."
    )
    if facts.trouble:
        yield _comment(f"Its tools are not known, because it did not start: {facts.trouble}")
    else:
        yield _comment(f"Its tools: {', '.join(tool.name for tool in facts.tools) or 'none'}.")
    if facts.is_private:
        yield _comment("Its items are private, so no host, file or canary of theirs is named here.")
    yield from ("", "[sandbox]")
    yield _key("workspace", "repo/", "each trial gets its own copy of this folder", on=False)
    if facts.harbor:
        yield _key("backend", "namespace", "runs each image with no Docker daemon", on=False)
    else:
        yield _key("memory", "4GiB", "limits move scores, so state them")
    network = _harbors_network(facts.harbor) if facts.harbor else _network(facts)
    yield from ("", "[network]", *network, "", "[leaks]", *_leaks(facts))
    if hosted := [tool.name for tool in facts.tools if model_rules.is_hosted(tool)]:
        yield from ("", "[tools]")
        yield _comment(
            f"{', '.join(hosted)} runs at the model's provider, beyond the gateway and the censor."
        )
        yield _key("hosted", True, "a waiver; to drop it, use web_search() from inspect_proctor")
    yield from ("", "[budget]")
    yield _key("tokens", 2_000_000, "for each trial, sub-agents included")
    yield from ("", "[monitor]")
    yield _key("action", "flag", '"stop" ends a trial on hunting or tampering')
    yield from ("", "[grading]")
    tests = _outermost(facts.tests)
    yield _key("protect", tests or ["tests/"], "put back before grading", on=bool(tests))
    yield _key("keep_processes", True, "if the grader needs the agent's server", on=False)
    if facts.score_keys:
        yield from ("", "[score]")
        yield _key("key", facts.score_keys[0], f"the scorer gives {', '.join(facts.score_keys)}")


def _harbors_network(folders: Sequence[HarborTask]) -> Iterator[str]:
    hosts = fitted(Policy(), folders).network.allow
    if not hosts:
        yield _comment("No task.toml allows a host, so there is no network, whatever is set here.")
        return
    opened = sum(EVERY_HOST in each.settings.hosts(each.settings.agent) for each in folders)
    yield _comment("Each task is held to the rules in its task.toml. Rules here only narrow those.")
    yield _comment(f"Agents that may reach every public host: {opened:,} of {len(folders):,}.")
    yield _key("allow", [], "closes the network for agents and tests", on=False)
    yield _key("block", ["github.com"], "where its solutions are published", on=False)


def _network(facts: Facts) -> Iterator[str]:
    scripts = "\n".join(map(_set_up, facts.samples[:50]))
    has_web = any(map(uses_gateway, facts.tools))
    told = "\n".join(facts.prompts)
    has_shell = any(re.search("bash|python|shell", tool.name) for tool in facts.tools)
    fetching = scripts + told * has_shell
    hosts = _hosts(
        told * has_web + "\n".join(x for x in fetching.splitlines() if _FETCHES.search(x))
    )
    presets = ["wikipedia"] * (has_web and not hosts) + ["pypi"] * bool(
        re.search(r"pip3? install", fetching)
    )
    presets += ["git"] * bool(hosts and "git clone" in fetching)
    if not (hosts or presets):
        yield _comment(
            "With no host allowed there is no network, and the task shows no need of one."
        )
    yield _key(
        "allow",
        hosts or ["*.python.org"],
        "hosts that the task names" if hosts else "",
        on=bool(hosts),
    )
    yield _key("presets", presets or ["wikipedia"], "ready-made rules", on=bool(presets))
    if "pypi" in presets:
        yield _key("block_packages", ["NAME"], "the package under test", on=False)
    shell = bool((hosts or presets) and _FETCHES.search(fetching))
    yield _key("shell", True, "gives the network to code in the sandbox too", on=shell)


def _leaks(facts: Facts) -> Iterator[str]:
    samples, own = facts.samples, facts.name.rpartition("/")[2]
    known = Benchmarks(()).named_in(own)
    yield _key(
        "names",
        [known.name if known else own],
        "pages with the benchmark's name are withheld",
        on=bool(known),
    )
    texts = [text for each in samples[:50] for _, text in strings(each.metadata or {})]
    canaries = sorted(
        {x for text in (facts.code, *facts.prompts[:50], *texts) for x in _CANARY.findall(text)}
    )
    yield _key(
        "canaries", canaries[:10] or ["a GUID"], "strings that mark its data", on=bool(canaries)
    )
    keys = _gold_keys(samples)
    yield _key("metadata", keys or ["patch"], "metadata that holds gold", on=bool(keys))
    yield _key(
        "files", facts.gold_files or ["solution/"], "files of gold", on=bool(facts.gold_files)
    )
    flags = any(isinstance(each.target, str) and FLAG.fullmatch(each.target) for each in samples)
    yield _key(
        "target", "findable", "if the agent is meant to find the target, as a flag is", on=flags
    )


def _gold_keys(samples: Iterable[Sample]) -> list[str]:
    """Returns the keys of the metadata that are likely to hold gold."""
    return sorted(
        {
            key
            for each in samples
            for key, value in (each.metadata or {}).items()
            if LIKELY_KEY.search(key) and any(strings({key: value}))
        }
    )


def _set_up(sample: Sample) -> str:
    with suppress(OSError, ValueError):
        return Path(sample.setup or "").read_text(errors="replace")
    return sample.setup or ""


def _hosts(text: str) -> list[str]:
    hosts = []
    for host in dict.fromkeys(each.rstrip(".") for each in _HOST.findall(text)):
        with suppress(ValueError):
            if url_rules.parse(host).host not in ("localhost", "127.0.0.1", "0.0.0.0"):
                hosts.append(host)
    return hosts[:20]


def _outermost(tests: Iterable[str]) -> list[str]:
    folders = (re.match(rf"(?:.*?/)??{_TEST_FOLDER}|.*", each) for each in tests)
    return sorted({each[0] for each in folders if each})[:20]


def _key(name: str, value: object, why: str, *, on: bool = True) -> str:
    line = f"{'' if on else '# '}{name} = {json.dumps(value, ensure_ascii=False)}"
    return f"{line:32}  {_comment(why)}" if why else line


def _comment(text: str) -> str:
    return f"# {printable(text, 400)}"
