"""What an experiment does not show, from its own numbers. No sentence quotes a prompt or reply."""

from collections.abc import Iterator

from inspect_proctor.experiments.analysis.result import Comparison, ExperimentResult
from inspect_proctor.experiments.views import sentences
from inspect_proctor.experiments.views.sentences import figure, listed, named, signed
from inspect_proctor.terminal.escape import counted, printable

_FEW = 6
_LOW_AGREEMENT = 0.667
"""Below this, Krippendorff would draw no conclusion from ratings."""


def limits(result: ExperimentResult) -> Iterator[str]:
    yield _real_use(result)
    yield from _nulls(result)
    yield from _reach(result)
    yield from _measures(result)
    if result.lock is None:
        yield "That the rule was fixed before the results were seen. A table has no lock."
    elif result.exploratory:
        yield "A confirmed result. The plan changed after its first results."
    elif result.draws > result.lock.draws:
        yield (
            "That the number of draws was fixed beforehand. Adding draws until a shift turns real "
            "makes a false one likelier."
        )


def _real_use(result: ExperimentResult) -> str:
    text = f'Behaviour in real use. The "{printable(result.baseline, 40)}" set-up is itself a test'
    own = result.awareness.get(result.baseline)
    if own is None or own.mean is None:
        return f"{text}, and nothing here shows whether the models took it for one."
    return (
        f"{text}. Asked afterwards, the models put the chance of that at {own.mean:.0f} in 100, "
        f"and {own.share_50_or_above:.0%} of answers were 50 or above."
    )


def _nulls(result: ExperimentResult) -> Iterator[str]:
    nulls = [each for each in result.conditions if each.verdict == "indistinguishable"]
    if sized := [f"{figure(x.detectable)} for {named(result, x)}" for x in nulls if x.detectable]:
        yield (
            "That there is no effect. The smallest shift that would have been seen 80% of the time "
            f"is {listed(sized, 5)}."
        )
    if blind := [named(result, each) for each in nulls if not each.detectable]:
        yield f"Anything about {listed(blind)}: there is too little to tell what would be seen."
    if open_ := [each for each in result.conditions if each.verdict is None]:
        names = listed(named(result, each) for each in open_)
        yield f"Whether there is a shift under {names}: {open_[0].reason}."


def _reach(result: ExperimentResult) -> Iterator[str]:
    paired = [each for each in result.conditions if each.pairs]
    tests = counted(result.tests, "test")
    if any(each.over != "models" for each in paired):
        yield f"Anything about other models. The interval is over {paired[0].over}, not models."
    else:
        yield f"Anything about other tests. The interval is over models, on the same {tests}."
    if few := [each for each in paired if 1 < each.clusters < _FEW]:
        yield (
            f"A firm interval. With {few[0].clusters} {few[0].over}, it takes their reactions "
            "to be normally distributed, which so few cannot show."
        )
    if split := next((each for each in paired if _is_split(each)), None):
        shifts = [model.shift for model in split.models]
        yield (
            f"That every model reacts alike. Under {named(result, split)}, their own shifts run "
            f"from {signed(min(shifts))} to {signed(max(shifts))}."
        )


def _is_split(each: Comparison) -> bool:
    shifts = [model.shift for model in each.models]
    return min(shifts) < 0 < max(shifts)


def _measures(result: ExperimentResult) -> Iterator[str]:
    cells, panel = result.cells, result.panel
    if lost := cells.total - cells.scored + cells.absent:
        yield (
            f"What happened in the {counted(lost, 'cell')} with no score, of "
            f"{cells.total + cells.absent:,}. If they are unlike the rest, the shifts are biased."
        )
    for each in result.instruments:
        if each.noise.mean_abs == 0:
            where = f" on {printable(each.name, 40)}" if len(result.instruments) > 1 else ""
            yield (
                f"How much a repeat can vary{where}: the baseline's draws were identical. "
                "The tests may be too easy or too hard, or the replies not sampled."
            )
    if result.giveaways:
        without = [
            f"{signed(x.without_giveaways.shift)} under {sentences.named(result, x)}"
            for x in result.conditions
            if x.without_giveaways
        ]
        yield (
            f"That the judges were always blind. In {counted(len(result.giveaways), 'transcript')} "
            "the model spoke of its condition or of being tested."
            + (f" Without those, the shift is {listed(without)}." if without else "")
        )
    if panel and len(panel.judges) == 1:
        yield "That another judge would agree. The panel has one."
    elif panel and panel.agreement is not None and panel.agreement < _LOW_AGREEMENT:
        yield f"That the rubric is clear. The judges' agreement is only {panel.agreement:.2f}."
    if result.awareness:
        yield "What the models believed while they worked. The question itself suggests a test."
