"""What every view says about a run on a vault's items."""

from collections.abc import Iterator

from inspect_proctor.results.summary import Gap, VaultScores
from inspect_proctor.terminal.escape import counted, printable

_NAMES = {"public": "public", "holdout": "held-out", "generated": "generated"}


def warnings(vault: VaultScores | None) -> Iterator[str]:
    """What a reader has to know before quoting the score."""
    if vault is None:
        return
    scores = {each.split: each.score for each in vault.splits}
    wide = (gap.split for gap in vault.gaps if gap.suggests_contamination)
    if lower := " and ".join(f"{scores[split]:.3f} on {_NAMES[split]} ones" for split in wide):
        public = f"{scores['public']:.3f} on public items"
        yield f"It scored {public}, but {lower}: the gap suggests contamination."
    if vault.recalled:
        yield (
            f"In {counted(vault.recalled, 'trial')} the model wrote a canary that it was never "
            "shown: earlier contamination."
        )


def facts(vault: VaultScores | None, *, public: bool = False) -> Iterator[tuple[str, str]]:
    """Each with its heading."""
    if vault is None:
        return
    if len(vault.splits) > 1:
        parts = (f"{_NAMES[x.split]} {x.score:.3f} ({x.samples:,})" for x in vault.splits)
        yield "Splits", ", ".join(parts)
    yield from (("Gap", _gap(gap)) for gap in vault.gaps)
    yield from (("Vault", each) for each in _draws(vault))
    if vault.private and not public:
        yield "Private", "The logs hold private items. Share only `proctor report --public`."


def _draws(vault: VaultScores) -> Iterator[str]:
    for draw in vault.draws[:10]:
        nonce = f", nonce {printable(draw.nonce, 100)}" if draw.nonce else ""
        commitment = f", commitment {printable(draw.commitment, 15)}" if draw.commitment else ""
        yield f"release {draw.release}{nonce}{commitment}"


def _gap(gap: Gap) -> str:
    low, high = gap.interval
    return (
        f"public less {_NAMES[gap.split]} {gap.difference:+.3f} (95% interval {low:.3f} to "
        f"{high:.3f}){'' if low > 0 or high < 0 else ', within noise'}"
    )
