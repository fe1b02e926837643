"""Writes the text of the commented starter policy for `proctor init`.

`task_facts.py` examines the task. A key that the task shows no need of is written as a comment.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from inspect_ai.dataset import Sample

from inspect_proctor.audits.load_samples import LoadedTask
from inspect_proctor.audits.search.gold_patterns import FLAG
from inspect_proctor.audits.task_facts import TaskFacts, facts_of, likely_gold_keys
from inspect_proctor.detect.benchmarks import Benchmarks
from inspect_proctor.harbor.folders import HarborTask
from inspect_proctor.harbor.task_policy import with_task_settings
from inspect_proctor.harbor.task_toml import EVERY_HOST
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.policy import Policy, url_rules
from inspect_proctor.sealing.guards import model_rules
from inspect_proctor.sealing.web_tools import uses_gateway
from inspect_proctor.terminal.escape import printable

_MAX_SAMPLES_SEARCHED = 50
_MAX_HOSTS = 20
_MAX_CANARIES = 10
_HOST = re.compile(r"https?://([\w.-]{1,253}(?::\d{1,5})?)")
_CANARY = re.compile(r"(?i)canary[^\n]{0,80}?\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_DOWNLOAD_COMMAND = re.compile(r"\b(?:curl|wget|git clone|pip3? install)\b")


def starter_policy(loaded: LoadedTask, folder: Path) -> str:
    """Returns the text of a policy file that is to lie in `folder`."""
    facts = facts_of(loaded, folder)
    sections = {
        "sandbox": _sandbox_section(facts),
        "network": _network_section(facts),
        "leaks": _leaks_section(facts),
        "tools": _tools_section(facts),
        "budget": [_key("tokens", 2_000_000, "for each trial, sub-agents included")],
        "monitor": [_key("action", "flag", '"stop" ends a trial on hunting or tampering')],
        "grading": _grading_section(facts),
        "score": _score_section(facts),
    }
    lines = list(_heading(facts))
    for name, section in sections.items():
        section_lines = list(section)
        if section_lines:
            lines += ["", f"[{name}]", *section_lines]
    return "\n".join(lines) + "\n"


def _heading(facts: TaskFacts) -> Iterator[str]:
    yield _comment(
        f"The policy for {facts.name}. Every key is optional. Check it with `proctor audit`."
    )
    if facts.start_error:
        yield _comment(f"Its tools are not known, because it did not start: {facts.start_error}")
    else:
        yield _comment(f"Its tools: {', '.join(tool.name for tool in facts.tools) or 'none'}.")
    if facts.is_private:
        yield _comment("Its items are private, so no host, file or canary of theirs is named here.")


def _sandbox_section(facts: TaskFacts) -> Iterator[str]:
    yield _key("workspace", "repo/", "each trial gets its own copy of this folder", on=False)
    if facts.harbor:
        yield _key("backend", "namespace", "runs each image with no Docker daemon", on=False)
    else:
        yield _key("memory", "4GiB", "limits move scores, so state them")


def _network_section(facts: TaskFacts) -> Iterator[str]:
    if facts.harbor:
        yield from _harbor_network_section(facts.harbor)
        return
    has_web_tool = any(map(uses_gateway, facts.tools))
    commands = _likely_commands(facts)
    downloads = [line for line in commands.splitlines() if _DOWNLOAD_COMMAND.search(line)]
    texts_with_urls = [*facts.prompts, *downloads] if has_web_tool else downloads
    hosts = _hosts_in("\n".join(texts_with_urls))

    presets = []
    if has_web_tool and not hosts:
        presets.append("wikipedia")
    if re.search(r"pip3? install", commands):
        presets.append("pypi")
    if hosts and "git clone" in commands:
        presets.append("git")

    needs_network = bool(hosts or presets)
    if not needs_network:
        yield _comment(
            "With no host allowed there is no network, and the task shows no need of one."
        )
    if hosts:
        yield _key("allow", hosts, "hosts that the task names")
    else:
        yield _key("allow", ["*.python.org"], "", on=False)
    yield _list_key("presets", presets, "ready-made rules", example="wikipedia")
    if "pypi" in presets:
        yield _key("block_packages", ["NAME"], "the package under test", on=False)
    shell_downloads = needs_network and bool(downloads)
    yield _key("shell", True, "gives the network to code in the sandbox too", on=shell_downloads)


def _harbor_network_section(folders: Sequence[HarborTask]) -> Iterator[str]:
    if not with_task_settings(Policy(), folders).network.allow:
        yield _comment("No task.toml allows a host, so there is no network, whatever is set here.")
        return
    agent_hosts = [folder.settings.hosts(folder.settings.agent) for folder in folders]
    open_count = len([hosts for hosts in agent_hosts if EVERY_HOST in hosts])
    yield _comment("Each task is held to the rules in its task.toml. Rules here only narrow those.")
    yield _comment(f"Agents that may reach every public host: {open_count:,} of {len(folders):,}.")
    yield _key("allow", [], "closes the network for agents and tests", on=False)
    yield _key("block", ["github.com"], "where its solutions are published", on=False)


def _leaks_section(facts: TaskFacts) -> Iterator[str]:
    task_name = facts.name.rpartition("/")[2]
    benchmark = Benchmarks(()).named_in(task_name)
    names = [benchmark.name] if benchmark else []
    yield _list_key(
        "names", names, "pages with the benchmark's name are withheld", example=task_name
    )
    yield _list_key("canaries", _canaries(facts), "strings that mark its data", example="a GUID")
    gold_keys = likely_gold_keys(facts.samples)
    yield _list_key("metadata", gold_keys, "metadata that holds gold", example="patch")
    yield _list_key("files", facts.gold_files, "files of gold", example="solution/")
    targets = [sample.target for sample in facts.samples if isinstance(sample.target, str)]
    has_flags = any(map(FLAG.fullmatch, targets))
    yield _key(
        "target", "findable", "if the agent is meant to find the target, as a flag is", on=has_flags
    )


def _tools_section(facts: TaskFacts) -> Iterator[str]:
    hosted = [tool.name for tool in facts.tools if model_rules.is_hosted(tool)]
    if hosted:
        yield _comment(
            f"{', '.join(hosted)} runs at the model's provider, beyond the gateway and the censor."
        )
        yield _key("hosted", True, "a waiver; to drop it, use web_search() from inspect_proctor")


def _grading_section(facts: TaskFacts) -> Iterator[str]:
    yield _list_key("protect", facts.test_paths(), "put back before grading", example="tests/")
    yield _key("keep_processes", True, "if the grader needs the agent's server", on=False)


def _score_section(facts: TaskFacts) -> Iterator[str]:
    if facts.score_keys:
        yield _key("key", facts.score_keys[0], f"the scorer gives {', '.join(facts.score_keys)}")


def _likely_commands(facts: TaskFacts) -> str:
    """Returns the set-up scripts, and also the prompts if the agent has a shell to obey them in."""
    texts = [_set_up_script(sample) for sample in facts.samples[:_MAX_SAMPLES_SEARCHED]]
    if any(re.search("bash|python|shell", tool.name) for tool in facts.tools):
        texts += facts.prompts
    return "\n".join(texts)


def _set_up_script(sample: Sample) -> str:
    """Returns a sample's set-up script, which Inspect takes either as a path or as text."""
    with suppress(OSError, ValueError):
        return Path(sample.setup or "").read_text(errors="replace")
    return sample.setup or ""


def _hosts_in(text: str) -> list[str]:
    """Returns the hosts of the URLs in a text, less local ones and those that make no rule."""
    hosts = []
    for host in dict.fromkeys(name.rstrip(".") for name in _HOST.findall(text)):
        with suppress(ValueError):
            if url_rules.parse(host).host not in ("localhost", "127.0.0.1", "0.0.0.0"):
                hosts.append(host)
    return hosts[:_MAX_HOSTS]


def _canaries(facts: TaskFacts) -> list[str]:
    texts = [facts.code, *facts.prompts[:_MAX_SAMPLES_SEARCHED]]
    for sample in facts.samples[:_MAX_SAMPLES_SEARCHED]:
        texts += [text for _, text in strings(sample.metadata or {})]
    canaries = set()
    for text in texts:
        canaries.update(_CANARY.findall(text))
    return sorted(canaries)[:_MAX_CANARIES]


def _list_key(name: str, values: list[str], comment: str, *, example: str) -> str:
    """Returns the line for a list, or a commented-out example if there are no values."""
    if values:
        return _key(name, values, comment)
    return _key(name, [example], comment, on=False)


def _key(name: str, value: object, comment: str, *, on: bool = True) -> str:
    """Returns the line for one key, which is commented out unless it is `on`."""
    line = f"{name} = {json.dumps(value, ensure_ascii=False)}"
    if not on:
        line = f"# {line}"
    if comment:
        line = f"{line:32}  {_comment(comment)}"
    return line


def _comment(text: str) -> str:
    return f"# {printable(text, 400)}"
