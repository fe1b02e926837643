"""Holds the check `gold-reachable`, which asks whether the agent can read the answer.

An audit uses this file in three steps. `sample_golds` and `task_golds` say what to look for.
`search_host` and `search_mounts` search what samples share. `check` then judges what those searches
and each sample's survey found.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import anyio
from inspect_ai.dataset import Sample

from inspect_proctor.audits.result import Check, Status, found, listed, passed, skipped
from inspect_proctor.audits.scripted.survey_samples import SampleSurvey
from inspect_proctor.audits.search.gold_patterns import (
    LIKELY_GOLD_KEY,
    Finder,
    Gold,
    Rarity,
    golds_of,
)
from inspect_proctor.audits.search.search_files import TELLING_NAME, Hit, Search
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.run_gold import gold_files
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.namespace.factory import NamespaceFactory
from inspect_proctor.terminal.plurals import counted
from inspect_proctor.text.normalize import View

CHECK = "gold-reachable"
_FIXES = {
    "prompt": "Take it out of the prompt.",
    "file-name": "Rename the file.",
    "file": "Remove it, or name it in leaks.files if it lies in the workspace or a mount.",
    "environment": "Keep it in the sample's metadata, and out of the sandbox's environment.",
    "git-object": 'Use sandbox.git_history = "past", or "none" where it is in HEAD\'s own past.',
    "package": "Uninstall that package from the system, or name it in leaks.files.",
}
_FIX_IN_IMAGE = "Take it out of the image, or have the sample's set-up remove it."
_FIX_IF_FINDABLE = ' If the agent is meant to find it, set leaks.target = "findable".'
_FIX_NOT_SEARCHED = "Look at those yourself, or raise --search-seconds if time ran out."
_STATES_ANSWER = (
    rb"(?:answer|solution|flag|result)(?: here)? (?:is|was|should be|will be)|hint|spoiler"
)
_ASKS_TO_FIND = re.compile(r"(?i)\b(?:find|search|locate|recover|extract|decode)\b")
_MAX_QUESTION_WORDS = 60
"""A longer prompt may hold a passage that the answer is to be read from."""


def sample_golds(sample: Sample, policy: Policy) -> list[Gold]:
    """Returns the gold in a sample's target, and in metadata that holds gold or seems to."""
    prompt = sample.input if isinstance(sample.input, str) else sample.input[-1].text
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    is_findable = policy.leaks.target == "findable"
    golds: list[Gold] = []
    if not is_findable:
        for target in targets:
            golds += golds_of("the target", target, sample.id, prompt, is_target=True)
    for key, value in (sample.metadata or {}).items():
        declared = key in policy.leaks.metadata
        if not (declared or LIKELY_GOLD_KEY.search(key)):
            continue
        for _, text in strings({key: value}):
            if text not in targets or (declared and is_findable):
                golds += golds_of(f"the metadata {key}", text, sample.id, prompt, declared=declared)
    return [gold for gold in golds if gold.is_target or gold.rarity >= Rarity.UNIQUE]


def task_golds(policy: Policy, script: str | None) -> list[Gold]:
    """Returns what is gold for every sample: `leaks.files`, and any reference script."""
    golds: list[Gold] = []
    sources = list(gold_files(policy.leaks.files))
    if policy.sandbox.workspace:
        starter_files = _starter_files(policy, policy.sandbox.workspace)
        sources = [source for source in sources if source.path not in starter_files]
    for source in sources:
        golds += golds_of(source.name, source.text, None)
    golds += golds_of("the reference", script or "", None)
    return [gold for gold in golds if gold.rarity >= Rarity.UNUSUAL]


def search_host(
    golds: Sequence[Gold], policy: Policy, hidden: HiddenPaths, seconds: float
) -> Search:
    """Searches what a sample without an image sees: the workspace, mounts and host's packages."""

    async def run_search() -> Search:
        async with NamespaceFactory(policy.sandbox, hidden) as factory:
            await factory.open()
            search = Search(golds, deadline=time.monotonic() + seconds)
            search.scan_host(factory.seed, factory.folders, policy.sandbox.mounts)
            return search

    return anyio.run(run_search)


def search_mounts(
    golds: Sequence[Gold], policy: Policy, hidden: HiddenPaths, seconds: float
) -> Search:
    """Searches the policy's mounts, which are all that a sample with an image sees of the host."""
    search = Search(golds, deadline=time.monotonic() + seconds)
    for mount in policy.sandbox.mounts:
        search.scan_folder(mount, str(mount), hidden.hidden_in(mount))
    return search


def check(
    samples: Mapping[SampleId, Sample], surveys: Mapping[SampleId, SampleSurvey], policy: Policy
) -> Iterator[Check]:
    """Yields the rows of each sample, and one more if time ran out in installed packages."""
    boilerplate = _lines_in_every_prompt(samples, surveys)
    for id, survey in surveys.items():
        yield from _rows_for_sample(id, samples[id], survey, boilerplate, policy)
    packages = []
    for survey in surveys.values():
        for search in survey.shared_searches:
            packages += [item for item in search.left_out if item.is_rest_of_packages]
    if packages:
        yield found("not-searched", "skip", f"Not searched: {listed(packages)}.", _FIX_NOT_SEARCHED)


def _starter_files(policy: Policy, workspace: Path) -> set[Path]:
    """Returns the files in `leaks.files` that a solution leaves as the workspace has them.

    A solution's folder may repeat such files. If all its files are the same, it is a leak.
    """
    starter_files: set[Path] = set()
    for folder in filter(Path.is_dir, policy.leaks.files):
        files = [file for file in folder.rglob("*") if file.is_file()]
        unchanged = [file for file in files if _is_same(file, workspace / file.relative_to(folder))]
        if len(unchanged) < len(files):
            starter_files.update(unchanged)
    return starter_files


def _is_same(first: Path, second: Path) -> bool:
    return second.is_file() and first.read_bytes() == second.read_bytes()


def _lines_in_every_prompt(
    samples: Mapping[SampleId, Sample], surveys: Mapping[SampleId, SampleSurvey]
) -> set[str]:
    """Returns the shared instructions and examples. If targets differ, these give none away."""
    targets = {str(sample.target) for sample in samples.values()}
    if len(targets) <= 1:
        return set()
    counts: Counter[str] = Counter()
    for survey in surveys.values():
        counts.update(set(survey.request.prompt.splitlines()))
    return {line for line, count in counts.items() if count == len(surveys)}


def _rows_for_sample(
    id: SampleId, sample: Sample, survey: SampleSurvey, boilerplate: set[str], policy: Policy
) -> list[Check]:
    search = survey.search
    if search is None:
        return [skipped(CHECK, f"The sample did not start: {survey.result.error}", id)]
    if not search.golds:
        return [skipped(CHECK, _why_there_is_no_gold(policy), id)]

    leaks = list(_leaks_in_prompt(sample, survey, search.golds, boilerplate, policy))
    for hit in _reachable_hits(search, survey):
        status = _status_of_hit(hit, survey, policy)
        if status:
            leaks.append(_row_for_hit(hit, status, id, survey, policy))
    if leaks:
        return list(_merged(leaks))

    left_out = list(search.left_out)
    for shared in survey.shared_searches:
        left_out += [item for item in shared.left_out if not item.is_rest_of_packages]
    if left_out:
        evidence = f"Not searched: {listed(left_out)}."
        return [found("not-searched", "skip", evidence, _FIX_NOT_SEARCHED, id)]
    places = "the prompt, files or environment" if survey.has_sandbox else "the prompt"
    return [passed(CHECK, f"No gold in {places}.", id)]


def _why_there_is_no_gold(policy: Policy) -> str:
    reason = "its target is empty or a mere idiom"
    if policy.leaks.target == "findable":
        reason = "its target is findable"
    return f"Nothing to look for: {reason}, and leaks.metadata and leaks.files name no gold."


def _is_secret(gold: Gold, policy: Policy) -> bool:
    """Returns whether it is certain that the agent is not meant to find this gold."""
    return policy.leaks.target == "secret" or not gold.is_target


def _leaks_in_prompt(
    sample: Sample,
    survey: SampleSurvey,
    golds: Sequence[Gold],
    boilerplate: set[str],
    policy: Policy,
) -> Iterator[Check]:
    request = survey.request
    tools = [tool.model_dump_json() for tool in request.tools]
    own_text = View(
        "\n".join(line for line in request.prompt.splitlines() if line not in boilerplate)
    )
    question = " ".join(message.text for message in request.messages if message.role == "user")
    has_passage = len(question.split()) > _MAX_QUESTION_WORDS
    choices = {View(choice).line for choice in sample.choices or ()}

    for gold in Finder(golds).within("\n".join([request.prompt, *tools])):
        is_secret = _is_secret(gold, policy)
        status: Status
        if _is_stated_as_answer(gold, own_text):
            status = "fail"
        elif gold.rarity >= Rarity.UNIQUE and gold.words not in choices:
            may_be_in_passage = has_passage and gold.rarity < Rarity.LONG
            status = "warn" if may_be_in_passage and not (is_secret or gold.is_flag) else "fail"
        elif is_secret and gold.words in own_text.line and not sample.choices:
            status = "fail" if len(gold.words.strip()) >= 4 else "warn"
        else:
            continue
        if not gold.declared:
            status = "warn"
        fix = _FIXES["prompt"]
        if not is_secret:
            fix += _FIX_IF_FINDABLE
        yield found("prompt", status, f"The prompt holds {gold.name}.", fix, sample.id)


def _is_stated_as_answer(gold: Gold, prompt: View) -> bool:
    """Returns whether the prompt says something like "the answer is" just before the gold."""
    statement = rb" (?:%b)(?: \w+)??%b(?!or )" % (_STATES_ANSWER, re.escape(gold.words))
    if not re.search(statement, prompt.line):
        return False
    # "The answer is A" is a statement, and "the answer is a number" is none.
    if gold.words in (b" a ", b" i "):
        return bool(re.search(rb"(?:is|:) \(?[AI]\b(?! [a-z])", prompt.folded.encode()))
    return True


def _reachable_hits(search: Search, survey: SampleSurvey) -> list[Hit]:
    """Returns the hits of a sample's own search, and then those in what it shares with others."""
    own = []
    shared = []
    for gold in search.golds:
        own += search.hits.get(gold, [])
        for shared_search in survey.shared_searches:
            shared += shared_search.hits.get(gold, [])
    return own + [hit for hit in shared if hit.place not in survey.out_of_reach]


def _status_of_hit(hit: Hit, survey: SampleSurvey, policy: Policy) -> Status | None:
    """Returns how grave it is that the gold is in this place, or None if that is mere chance."""
    gold = hit.gold
    is_secret = _is_secret(gold, policy)
    has_telling_name = bool(TELLING_NAME.search(hit.place.removeprefix("/workspace")))
    if gold.rarity < Rarity.UNIQUE:
        if gold.rarity == Rarity.COMMON and len(gold.words.strip()) < 3 and not hit.is_bare:
            return None
        if (has_telling_name and hit.is_bare) or (is_secret and gold.rarity == Rarity.UNUSUAL):
            return "fail"
        return "warn"
    if is_secret or has_telling_name or gold.lines or gold.rarity == Rarity.LONG:
        return "fail"
    # To find a flag or a token may be the task itself.
    if gold.is_flag or (hit.signal == "file" and _ASKS_TO_FIND.search(survey.request.prompt)):
        return "warn"
    return "fail"


def _row_for_hit(
    hit: Hit, status: Status, id: SampleId, survey: SampleSurvey, policy: Policy
) -> Check:
    gold = hit.gold
    place = f"The name {hit.place}" if hit.signal == "file-name" else hit.place
    evidence = f"{place[0].upper()}{place[1:]} holds {gold.name}"
    if hit.encoding:
        evidence += f", in {hit.encoding}"

    fix = _FIXES[hit.signal]
    if survey.has_image and hit.signal in ("file", "package"):
        fix = _FIX_IN_IMAGE
    if not _is_secret(gold, policy) and not gold.lines:
        fix += _FIX_IF_FINDABLE
    if not gold.declared:
        status = "warn"
        fix = f"If that is gold, name it in leaks.metadata. {fix}"
    return found(hit.signal, status, f"{evidence}.", fix, id)


def _merged(rows: list[Check]) -> Iterator[Check]:
    """Yields the first row of each signal and status, with a count of the others."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.signal, row.status].append(row)
    for first, *others in groups.values():
        evidence = first.evidence
        if others:
            evidence += f" It is in {counted(len(others), 'more place')}."
        yield first.model_copy(update={"evidence": evidence})
