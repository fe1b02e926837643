"""Reveals the seed of one run's generated items, and checks a run against such a seed.

A run's log holds a commitment to its seed. Once the seed is revealed, anyone can make the items
again without the vault's key, and see that they are the ones that the run was given.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from inspect_proctor.errors import InputError
from inspect_proctor.inspect_compat import attachment_key
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.vault_labels import RECIPE_KEY, Draw, label_of
from inspect_proctor.results.load.loaded_run import LoadedRun
from inspect_proctor.results.load.open_run import open_run
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.transcripts.inspect_log.log_file import LogFile
from inspect_proctor.transcripts.inspect_log.schema import LoggedSample
from inspect_proctor.vault.generators import make_items, seeds
from inspect_proctor.vault.generators.process import GYM_PREFIX
from inspect_proctor.vault.storage.contents import Fields, Recipe, now
from inspect_proctor.vault.storage.usage_log import UsageRecord, UsageWriter
from inspect_proctor.vault.storage.vault_file import Vault


@dataclass(frozen=True)
class RevealedSeed:
    """Holds the result of `proctor vault reveal`. Its fields are public JSON."""

    seed: str
    nonce: str
    commitment: str


@dataclass
class Verification:
    """Holds the result of `proctor vault verify`. Its fields are public JSON."""

    commitment: bool
    """This tells whether the seed is the one that the run committed to."""
    matched: int = 0
    differing: list[SampleId] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.commitment and self.matched > 0 and not self.differing


def reveal(vault: Vault, path: Path, nonce: str | None = None) -> RevealedSeed:
    """Returns the seed of the run at `path`, and records in the vault that it was revealed."""
    draw = _choose_draw(vault, path, nonce)
    nonce = draw.nonce or ""
    for release in vault.contents.head.releases:
        seed = seeds.of_run(release.seed, nonce)
        if seeds.commitment(seed) == draw.commitment:
            UsageWriter(vault).write(
                UsageRecord(run="", name=str(path), time=now(), revealed=[nonce])
            )
            return RevealedSeed(seed, nonce, draw.commitment)
    raise InputError(f"The commitment in {path} does not follow from this vault's seed.")


def verify(path: Path, seed_or_file: str, generators: list[str]) -> Verification:
    """Makes a run's items again from the seed, and compares them with its logs.

    It needs no key. Code is run only if it is reasoning-gym's, or is named in `generators`.
    """
    seed = _read_seed(seed_or_file)
    run = open_run(path, ScoreChoice())
    commitment = seeds.commitment(seed)
    if not any(draw.commitment == commitment for draw in _generated_draws(run)):
        return Verification(commitment=False)
    result = Verification(commitment=True)
    # A sample is in the logs once for each epoch, and every copy has to match.
    matches: dict[SampleId, bool] = {}
    for logged_recipe, samples in _samples_by_recipe(run, commitment).items():
        recipe = _trusted_recipe(logged_recipe, path, generators)
        batch = make_items.make(recipe, seed, Path.cwd())
        if batch.version != recipe.version.partition("+")[0]:
            result.notes.append(f"The generator {recipe.name} is not the run's own version.")
        for number, sample in samples:
            is_in_batch = 1 <= number <= len(batch.entries)
            is_same = is_in_batch and _is_same_item(batch.entries[number - 1].fields, sample)
            matches[sample.id] = is_same and matches.get(sample.id, True)
    result.differing = [id for id, is_same in matches.items() if not is_same]
    result.matched = len(matches) - len(result.differing)
    return result


def _generated_draws(run: LoadedRun) -> list[Draw]:
    """Returns the run's draws of generated items, of which there has to be one."""
    draws = []
    if run.vault:
        draws = [draw for draw in run.vault.draws if draw.commitment]
    if not draws:
        raise InputError(f"{run.path} has no generated items.")
    return draws


def _choose_draw(vault: Vault, path: Path, nonce: str | None) -> Draw:
    """Returns the run's one draw from this vault, or the one that has the nonce."""
    run = open_run(path, ScoreChoice())
    draws = [draw for draw in _generated_draws(run) if draw.vault == vault.contents.head.id]
    if not draws:
        raise InputError(f"{path} has no generated items from {vault.folder}.")
    if nonce is not None:
        draws = [draw for draw in draws if draw.nonce == nonce]
    if not draws:
        raise InputError(f"{path} has no generated items with that nonce.")
    nonces = dict.fromkeys(draw.nonce or "" for draw in draws)
    if len(nonces) > 1:
        raise InputError(f"{path} used several nonces. Choose with --nonce: {', '.join(nonces)}.")
    return draws[-1]


def _read_seed(seed_or_file: str) -> str:
    """Returns the seed that was typed, or the one in a file that `reveal --json` wrote."""
    text = seed_or_file
    could_be_a_path = len(text) < 255
    if could_be_a_path and not re.fullmatch(r"\s*[0-9a-fA-F]{64}\s*", text):
        try:
            text = str(json.loads(Path(seed_or_file).read_bytes())["seed"])
        except (OSError, ValueError, LookupError, TypeError):
            text = ""
    seed = text.strip().lower()
    if not seeds.SEED_PATTERN.fullmatch(seed):
        raise InputError("A seed is 64 hex digits, or the file of `proctor vault reveal --json`.")
    return seed


def _samples_by_recipe(
    run: LoadedRun, commitment: str
) -> dict[bytes, list[tuple[int, LoggedSample]]]:
    """Groups the samples of one commitment, each with its item's number, by their recipe's JSON."""
    groups: dict[bytes, list[tuple[int, LoggedSample]]] = defaultdict(list)
    for log in run.logs:
        for sample in LogFile(Path(log)).samples():
            label = label_of(sample.metadata)
            if not label or label.commitment != commitment:
                continue
            logged = (sample.metadata or {}).get(RECIPE_KEY)
            recipe = {}
            if isinstance(logged, dict):
                recipe = {name: value for name, value in logged.items() if name != "entry"}
            # Only the input and the target are compared, so the transcript need not stay in memory.
            sample.messages, sample.events = [], []
            groups[msgspec.json.encode(recipe)].append((label.number, sample))
    return groups


def _trusted_recipe(logged_recipe: bytes, path: Path, generators: list[str]) -> Recipe:
    """Returns a logged recipe, with the user's generator in place of any code that it names."""
    try:
        recipe = msgspec.json.decode(logged_recipe, type=Recipe)
    except ValueError:
        raise InputError(f"{path} does not say which generator made its items.") from None
    make_items.checked_count(recipe.count)
    if re.fullmatch(rf"{GYM_PREFIX}\w+", recipe.source):
        return recipe
    offered = [make_items.recipe_of(generator, {}, 1, Path.cwd()) for generator in generators]
    for candidate in offered:
        if candidate.name == recipe.name or len(offered) == 1:
            return msgspec.structs.replace(recipe, source=candidate.source)
    raise InputError(
        f'The items came from the function "{recipe.name[:60]}". Code that a log names is not '
        "run: give its file with --generator FILE.py@FUNCTION."
    )


def _is_same_item(fields: Fields, sample: LoggedSample) -> bool:
    """Tells whether a sample has the item's target, and holds its question.

    A task may have put the question in a prompt of its own, so the input need not be equal.
    """
    logged_input = "\n".join(_texts_in(sample.input, sample))
    has_question = all(text in logged_input for text in _texts_in(fields["input"], sample))
    return has_question and fields["target"] == (sample.target or "")


def _texts_in(input: object, sample: LoggedSample) -> list[str]:
    """Returns every string in an input, with the sample's attachments in place of references."""
    texts = []
    for _, text in strings({"input": input}):
        key = attachment_key(text)
        texts.append(text if key is None else sample.attachments.get(key, text))
    return texts
