"""Puts the scores on a vault's splits into words, for every view of a run."""

from collections.abc import Iterator

from inspect_proctor.leaks.vault_labels import Draw
from inspect_proctor.results.summary import Gap, VaultScores
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.plurals import counted

_SPLIT_NAMES = {"public": "public", "holdout": "held-out", "generated": "generated"}
_MAX_DRAWS = 10


def warnings(vault: VaultScores | None) -> Iterator[str]:
    """Yields the signs of contamination, which a reader has to know before quoting the score."""
    if vault is None:
        return
    scores = {split.split: split.score for split in vault.splits}
    lower_scores = [
        f"{scores[gap.split]:.3f} on {_SPLIT_NAMES[gap.split]} ones"
        for gap in vault.gaps
        if gap.suggests_contamination
    ]
    if lower_scores:
        yield (
            f"It scored {scores['public']:.3f} on public items, but {' and '.join(lower_scores)}: "
            "the gap suggests contamination."
        )
    if vault.recalled:
        yield (
            f"In {counted(vault.recalled, 'trial')} the model wrote a canary that it was never "
            "shown: earlier contamination."
        )


def facts(vault: VaultScores | None, *, public: bool = False) -> Iterator[tuple[str, str]]:
    """Yields the label and the text of each line that a summary has about the vault."""
    if vault is None:
        return
    if len(vault.splits) > 1:
        scores = [
            f"{_SPLIT_NAMES[split.split]} {split.score:.3f} ({split.samples:,})"
            for split in vault.splits
        ]
        yield "Splits", ", ".join(scores)
    for gap in vault.gaps:
        yield "Gap", _describe_gap(gap)
    for draw in vault.draws[:_MAX_DRAWS]:
        yield "Vault", _describe_draw(draw)
    if vault.private and not public:
        yield "Private", "The logs hold private items. Share only `proctor report --public`."


def _describe_draw(draw: Draw) -> str:
    text = f"release {draw.release}"
    if draw.nonce:
        text += f", nonce {printable(draw.nonce, 100)}"
    if draw.commitment:
        text += f", commitment {printable(draw.commitment, 15)}"
    return text


def _describe_gap(gap: Gap) -> str:
    low, high = gap.interval
    text = (
        f"public - {_SPLIT_NAMES[gap.split]} is {gap.difference:+.3f} "
        f"(95% interval {low:.3f} to {high:.3f})"
    )
    if low <= 0 <= high:
        text += ", within noise"
    return text
