"""Reveals the seed of one run's generated items, and checks a run against such a seed."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from inspect_proctor.errors import InputError
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.vault_labels import RECIPE_KEY, Draw, label_of
from inspect_proctor.results.load.loaded_run import LoadedRun
from inspect_proctor.results.load.open_run import open_run
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.transcripts.inspect_log.log_file import Log
from inspect_proctor.transcripts.inspect_log.schema import LoggedSample
from inspect_proctor.vault.generators import make_items, seeds
from inspect_proctor.vault.generators.process import GYM
from inspect_proctor.vault.storage.contents import Fields, Recipe, now
from inspect_proctor.vault.storage.usage_log import Register, Use
from inspect_proctor.vault.storage.vault_file import Vault


@dataclass(frozen=True)
class Revealed:
    seed: str
    nonce: str
    commitment: str


@dataclass
class Verified:
    commitment: bool
    """Whether the seed is the one that the run committed to."""
    matched: int = 0
    differing: list[SampleId] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.commitment and self.matched > 0 and not self.differing


def reveal(vault: Vault, path: Path, nonce: str | None = None) -> Revealed:
    head = vault.contents.head
    draws = [x for x in _draws(open_run(path, ScoreChoice())) if x.vault == head.id]
    if not (own := {x.nonce or "": x for x in draws if nonce in (None, x.nonce)}):
        which = "with that nonce" if draws else f"from {vault.folder}"
        raise InputError(f"{path} has no generated items {which}.")
    if len(own) > 1:
        raise InputError(f"{path} used several nonces. Choose with --nonce: {', '.join(own)}.")
    ((nonce, draw),) = own.items()
    for seed in {seeds.of_run(release.seed, nonce) for release in head.releases}:
        if seeds.commitment(seed) == draw.commitment:
            Register(vault).write(Use(run="", name=str(path), time=now(), revealed=[nonce]))
            return Revealed(seed, nonce, draw.commitment)
    raise InputError(f"The commitment in {path} does not follow from this vault's seed.")


def verify(path: Path, given: str, generators: list[str]) -> Verified:
    """Needs no key. Code is run only if it is reasoning-gym's, or is named in `generators`."""
    seed, run = _seed(given), open_run(path, ScoreChoice())
    commitment = seeds.commitment(seed)
    if commitment not in (draw.commitment for draw in _draws(run)):
        return Verified(commitment=False)
    groups: dict[bytes, list[tuple[int, LoggedSample]]] = defaultdict(list)
    for sample in (sample for log in run.logs for sample in Log(Path(log)).samples()):
        if (label := label_of(sample.metadata)) and label.commitment == commitment:
            told = (sample.metadata or {}).get(RECIPE_KEY)
            recipe = {k: v for k, v in told.items() if k != "entry"} if type(told) is dict else {}
            sample.messages, sample.events = [], []
            groups[msgspec.json.encode(recipe)].append((label.number, sample))
    result, verdicts = Verified(commitment=True), dict[SampleId, bool]()
    for stored, samples in groups.items():
        recipe_used = _recipe(stored, path, generators)
        batch = make_items.make(recipe_used, seed, Path.cwd())
        if batch.version != recipe_used.version.partition("+")[0]:
            result.notes.append(f"The generator {recipe_used.name} is not the run's own version.")
        for number, sample in samples:
            entry = batch.entries[number - 1] if 1 <= number <= len(batch.entries) else None
            same = entry is not None and _is_same(entry.fields, sample)
            verdicts[sample.id] = same and verdicts.get(sample.id, True)
    result.matched = sum(verdicts.values())
    result.differing = [id for id, same in verdicts.items() if not same]
    return result


def _draws(run: LoadedRun) -> list[Draw]:
    if not (draws := [x for x in (run.vault.draws if run.vault else ()) if x.commitment]):
        raise InputError(f"{run.path} has no generated items.")
    return draws


def _seed(given: str) -> str:
    text = given
    if not re.fullmatch(r"\s*[0-9a-fA-F]{64}\s*", given) and len(given) < 255:
        try:  # What `reveal --json` printed.
            text = str(json.loads(Path(given).read_bytes())["seed"])
        except (OSError, ValueError, LookupError, TypeError):
            text = ""
    if not seeds.SEED.fullmatch(text := text.strip().lower()):
        raise InputError("A seed is 64 hex digits, or the file of `proctor vault reveal --json`.")
    return text


def _recipe(stored: bytes, path: Path, generators: list[str]) -> Recipe:
    try:
        recipe = msgspec.json.decode(stored, type=Recipe)
    except ValueError:
        raise InputError(f"{path} does not say which generator made its items.") from None
    make_items.checked_count(recipe.count)
    if re.fullmatch(rf"{GYM}\w+", recipe.source):
        return recipe
    offered = [make_items.recipe_of(each, {}, 1, Path.cwd()) for each in generators]
    fitting = [x for x in offered if x.name == recipe.name] or offered[: len(offered) == 1]
    if not fitting:
        raise InputError(
            f'The items came from the function "{recipe.name[:60]}". Code that a log names is not '
            "run: give its file with --generator FILE.py@FUNCTION."
        )
    return msgspec.structs.replace(recipe, source=fitting[0].source)


def _is_same(fields: Fields, sample: LoggedSample) -> bool:
    """A task may have put the question in a prompt of its own."""

    def texts(given: object) -> list[str]:
        found = (text for _, text in strings({"input": given}))
        return [sample.attachments.get(x.removeprefix("attachment://"), x) for x in found]

    logged = "\n".join(texts(sample.input))
    return all(x in logged for x in texts(fields["input"])) and fields["target"] == (
        sample.target or ""
    )
