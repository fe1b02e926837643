"""The check `gold-reachable`."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import anyio
from inspect_ai.dataset import Sample

from inspect_proctor.audits.result import Check, Status, found, listed, passed, skipped
from inspect_proctor.audits.scripted.look_around import SampleSurvey
from inspect_proctor.audits.search.gold_patterns import LIKELY_KEY, Finder, Gold, Rarity, golds_of
from inspect_proctor.audits.search.search_files import GIVEAWAY, Hit, Search
from inspect_proctor.audits.search.search_image import PACKAGES
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.run_gold import gold_files
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.namespace.factory import NamespaceFactory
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
_OUT_OF_THE_IMAGE = "Take it out of the image, or have the sample's set-up remove it."
_IF_FINDABLE = ' If the agent is meant to find it, set leaks.target = "findable".'
_STATED = rb"(?:answer|solution|flag|result)(?: here)? (?:is|was|should be|will be)|hint|spoiler"
_A_PASSAGE = 60
"""In words. A longer prompt may hold a text that the answer is to be read from."""


def sample_golds(sample: Sample, policy: Policy) -> list[Gold]:
    prompt = sample.input if isinstance(sample.input, str) else sample.input[-1].text
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    golds = [
        gold
        for target in ([] if policy.leaks.target == "findable" else targets)
        for gold in golds_of("the target", target, sample.id, prompt, is_target=True)
    ]
    for key, value in (sample.metadata or {}).items():
        declared = key in policy.leaks.metadata
        for _, text in strings({key: value}) if declared or LIKELY_KEY.search(key) else ():
            if text not in targets or (declared and policy.leaks.target == "findable"):
                name = f"the metadata {key}"
                golds += golds_of(name, text, sample.id, prompt, declared=declared)
    return [gold for gold in golds if gold.is_target or gold.rarity >= Rarity.UNIQUE]


def task_golds(policy: Policy, script: str | None) -> list[Gold]:
    """What is gold for every sample. `script` is the reference, if that is one."""
    sources = [(each.name, each.text) for each in gold_files(policy.leaks.files)]
    golds = [gold for name, text in sources for gold in golds_of(name, text, None)]
    if workspace := policy.sandbox.workspace:
        golds = _without_starter_files(golds, policy, workspace)
    golds += golds_of("the reference", script or "", None)
    return [gold for gold in golds if gold.rarity >= Rarity.UNUSUAL]


def _without_starter_files(golds: list[Gold], policy: Policy, workspace: Path) -> list[Gold]:
    """A solution's folder may repeat the files that it leaves as they are."""
    same = set()
    for folder in filter(Path.is_dir, policy.leaks.files):
        files = [file for file in folder.rglob("*") if file.is_file()]
        twins = [x for x in files if _is_same(x, workspace / x.relative_to(folder))]
        if len(twins) < len(files):
            same |= {f"leaks.files {each.relative_to(folder.parent)}" for each in twins}
    return [gold for gold in golds if gold.name not in same]


def _is_same(first: Path, second: Path) -> bool:
    return second.is_file() and first.read_bytes() == second.read_bytes()


def search_shared(
    golds: list[Gold], policy: Policy, privacy: HiddenPaths, seconds: float
) -> Search:
    async def search() -> Search:
        async with NamespaceFactory(policy.sandbox, privacy) as host:
            await host.open()
            result = Search(golds, time.monotonic() + seconds)
            result.shared(host.seed, host.folders, policy.sandbox.mounts)
            return result

    return anyio.run(search)


def search_mounts(
    golds: list[Gold], policy: Policy, privacy: HiddenPaths, seconds: float
) -> Search:
    """All of the host that a sample with an image sees."""
    result = Search(golds, time.monotonic() + seconds)
    for mount in policy.sandbox.mounts:
        result.folder(mount, str(mount), privacy.hidden_in(mount))
    return result


def judge(
    samples: Mapping[SampleId, Sample],
    sights: Mapping[SampleId, SampleSurvey],
    policy: Policy,
) -> Iterator[Check]:
    lines = Counter(x for each in sights.values() for x in set(each.scene.prompt.splitlines()))
    varied = len({str(each.target) for each in samples.values()}) > 1
    for id, sight in sights.items():
        if (own := sight.search) is None:
            yield skipped(CHECK, f"The sample did not start: {sight.take.trouble}", id)
            continue
        hits = [hit for x in own.golds for hit in own.hits.get(x, ())]
        common = (hit for x in own.golds for y in sight.shared for hit in y.hits.get(x, ()))
        hits += [hit for hit in common if hit.place not in sight.out_of_reach]
        # Instructions and worked examples that every sample has give no answer away.
        usual = {x for x in sight.scene.prompt.splitlines() if varied and lines[x] == len(sights)}
        problems = list(_in_prompt(samples[id], sight, usual, policy))
        problems += filter(None, (_judged(hit, id, sight, policy) for hit in hits))
        if problems:
            yield from _merged(problems)
        elif not own.golds:
            yield skipped(CHECK, _no_gold(policy), id)
        elif left_out := [
            *own.left_out,
            *(x for y in sight.shared for x in y.left_out if not x.startswith(_OF_PACKAGES)),
        ]:
            yield found("not-searched", "skip", f"Not searched: {listed(left_out)}.", _MORE, id)
        else:
            places = "the prompt, files or environment" if sight.has_sandbox else "the prompt"
            yield passed(CHECK, f"No gold in {places}.", id)
    unsearched = (x for sight in sights.values() for y in sight.shared for x in y.left_out)
    if late := [each for each in unsearched if each.startswith(_OF_PACKAGES)]:
        yield found("not-searched", "skip", f"Not searched: {listed(late)}.", _MORE)


_OF_PACKAGES = ("the rest of /usr", f"the rest of {PACKAGES}")
_MORE = "Look at those yourself, or raise --search-seconds if time ran out."


def _no_gold(policy: Policy) -> str:
    why = (
        "its target is findable"
        if policy.leaks.target == "findable"
        else "its target is empty or a mere idiom"
    )
    return f"Nothing to look for: {why}, and leaks.metadata and leaks.files name no gold."


def _in_prompt(
    sample: Sample, sight: SampleSurvey, usual: set[str], policy: Policy
) -> Iterator[Check]:
    assert sight.search is not None
    tools = [each.model_dump_json() for each in sight.scene.tools]
    whole = "\n".join([sight.scene.prompt, *tools])
    own = View("\n".join(x for x in sight.scene.prompt.splitlines() if x not in usual))
    asked = sum(len(x.text.split()) for x in sight.scene.messages if x.role == "user")
    offered = {View(each).line for each in sample.choices or ()}
    for gold in Finder(sight.search.golds).within(whole):
        stated = re.search(
            rb" (?:%b)(?: \w+)??%b(?!or )" % (_STATED, re.escape(gold.words)), own.line
        )
        # "The answer is A" is a statement, and "the answer is a number" is none.
        if stated and gold.words in (b" a ", b" i "):
            stated = re.search(rb"(?:is|:) \(?[AI]\b(?! [a-z])", own.folded.encode())
        secret = policy.leaks.target == "secret" or not gold.is_target
        status: Status | None = None
        if stated or (gold.rarity >= Rarity.UNIQUE and gold.words not in offered):
            in_passage = asked > _A_PASSAGE and gold.rarity < Rarity.LONG
            status = "warn" if in_passage and not (stated or secret or gold.is_flag) else "fail"
        elif secret and gold.words in own.line and not sample.choices:
            status = "fail" if len(gold.words.strip()) >= 4 else "warn"
        if status:
            fix = _FIXES["prompt"] + _IF_FINDABLE * (not secret)
            status = status if gold.declared else "warn"
            yield found("prompt", status, f"The prompt holds {gold.name}.", fix, sample.id)


def _judged(hit: Hit, id: SampleId, sight: SampleSurvey, policy: Policy) -> Check | None:
    gold = hit.gold
    secret = policy.leaks.target == "secret" or not gold.is_target
    named = bool(GIVEAWAY.search(hit.place.removeprefix("/workspace")))
    status: Status = "fail"
    if gold.rarity < Rarity.UNIQUE:
        if gold.rarity == Rarity.COMMON and len(gold.words.strip()) < 3 and not hit.is_bare:
            return None
        status = "fail" if (named and hit.is_bare) or (secret and gold.rarity) else "warn"
    elif not (secret or named or gold.lines) and gold.rarity < Rarity.LONG:
        sought = re.search(
            r"(?i)\b(?:find|search|locate|recover|extract|decode)\b", sight.scene.prompt
        )
        status = "warn" if gold.is_flag or (sought and hit.signal == "file") else "fail"
    where = f"The name {hit.place}" if hit.signal == "file-name" else hit.place
    evidence = (
        f"{where[0].upper()}{where[1:]} holds {gold.name}{f', in {hit.how}' if hit.how else ''}."
    )
    in_image = sight.has_image and hit.signal in ("file", "package")
    fix = _OUT_OF_THE_IMAGE if in_image else _FIXES[hit.signal]
    fix += _IF_FINDABLE * (not secret and not gold.lines)
    if not gold.declared:
        status, fix = "warn", f"If that is gold, name it in leaks.metadata. {fix}"
    return found(hit.signal, status, evidence, fix, id)


def _merged(problems: list[Check]) -> Iterator[Check]:
    """One for each signal and status."""
    groups: dict[object, list[Check]] = {}
    for each in problems:
        groups.setdefault((each.signal, each.status), []).append(each)
    for first, *rest in groups.values():
        more = (
            f" It is in {len(rest):,} more {'place' if len(rest) == 1 else 'places'}."
            if rest
            else ""
        )
        yield first.model_copy(update={"evidence": first.evidence + more})
