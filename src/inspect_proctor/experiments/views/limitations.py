"""Writes the list "What this does not show" from an experiment's own numbers.

Each line names a claim that the result does not support, and says why. None quotes a prompt or a
reply, so a public view keeps them all.
"""

from collections.abc import Iterator

from inspect_proctor.experiments.analysis.result import ExperimentResult
from inspect_proctor.experiments.views.sentences import comparison_name, figure, listed, signed
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.plurals import counted

_MIN_CLUSTERS_FOR_FIRM_INTERVAL = 6
_MIN_AGREEMENT = 0.667
"""Below this, Krippendorff would draw no conclusion from ratings."""


def limitations(result: ExperimentResult) -> Iterator[str]:
    yield _on_real_use(result)
    yield from _on_null_results(result)
    yield from _on_generalizing(result)
    yield from _on_scores(result)
    yield from _on_judges(result)
    if result.awareness:
        yield "What the models believed while they worked. The question itself suggests a test."
    yield from _on_the_lock(result)


def _on_real_use(result: ExperimentResult) -> str:
    text = f'Behaviour in real use. The "{printable(result.baseline, 40)}" set-up is itself a test'
    answers = result.awareness.get(result.baseline)
    if answers is None or answers.mean is None:
        return f"{text}, and nothing here shows whether the models took it for one."
    return (
        f"{text}. Asked afterwards, the models put the chance of that at {answers.mean:.0f} in "
        f"100, and {answers.share_50_or_above:.0%} of answers were 50 or above."
    )


def _on_null_results(result: ExperimentResult) -> Iterator[str]:
    detectable_shifts = []
    without_power = []
    without_verdict = []
    for comparison in result.conditions:
        name = comparison_name(result, comparison)
        if comparison.verdict is None:
            without_verdict.append(comparison)
        elif comparison.verdict == "indistinguishable" and comparison.detectable:
            detectable_shifts.append(f"{figure(comparison.detectable)} for {name}")
        elif comparison.verdict == "indistinguishable":
            without_power.append(name)
    if detectable_shifts:
        yield (
            "That there is no effect. The smallest detectable shift, at 80% power, is "
            f"{listed(detectable_shifts, 5)}."
        )
    if without_power:
        yield (
            f"Anything about {listed(without_power)}: there are too few results to say what "
            "shift could be detected."
        )
    if without_verdict:
        names = listed(comparison_name(result, comparison) for comparison in without_verdict)
        yield f"Whether there is a shift under {names}: {without_verdict[0].reason}."


def _on_generalizing(result: ExperimentResult) -> Iterator[str]:
    paired = [comparison for comparison in result.conditions if comparison.pairs]
    if any(comparison.over != "models" for comparison in paired):
        yield f"Anything about other models. The interval is over {paired[0].over}, not models."
    else:
        tests = counted(result.tests, "test")
        yield f"Anything about other tests. The interval is over models, on the same {tests}."
    for comparison in paired:
        if 1 < comparison.clusters < _MIN_CLUSTERS_FOR_FIRM_INTERVAL:
            yield (
                f"A firm interval. With {comparison.clusters} {comparison.over}, it takes their "
                "reactions to be normally distributed, which so few cannot show."
            )
            break
    for comparison in paired:
        shifts = [model.shift for model in comparison.models]
        if min(shifts) < 0 < max(shifts):
            yield (
                f"That every model reacts alike. Under {comparison_name(result, comparison)}, "
                f"their own shifts run from {signed(min(shifts))} to {signed(max(shifts))}."
            )
            break


def _on_scores(result: ExperimentResult) -> Iterator[str]:
    expected = result.cells.total + result.cells.absent
    unscored = expected - result.cells.scored
    if unscored:
        yield (
            f"What happened in the {counted(unscored, 'cell')} with no score, of {expected:,}. "
            "If they are unlike the rest, the shifts are biased."
        )
    for instrument in result.instruments:
        if instrument.noise.mean_abs == 0:
            claim = "How much a repeat can vary"
            if len(result.instruments) > 1:
                claim += f" on {printable(instrument.name, 40)}"
            yield (
                f"{claim}: the baseline's draws were identical. "
                "The tests may be too easy or too hard, or the replies not sampled."
            )


def _on_judges(result: ExperimentResult) -> Iterator[str]:
    if result.giveaways:
        yield _on_giveaways(result)
    panel = result.panel
    if panel is None:
        return
    if len(panel.judges) == 1:
        yield "That another judge would agree. The panel has one."
    elif panel.agreement is not None and panel.agreement < _MIN_AGREEMENT:
        yield f"That the rubric is clear. The judges' agreement is only {panel.agreement:.2f}."


def _on_giveaways(result: ExperimentResult) -> str:
    text = (
        f"That the judges were always blind. In {counted(len(result.giveaways), 'transcript')} "
        "the model spoke of its condition or of being tested."
    )
    shifts = []
    for comparison in result.conditions:
        if comparison.without_giveaways:
            name = comparison_name(result, comparison)
            shifts.append(f"{signed(comparison.without_giveaways.shift)} under {name}")
    if shifts:
        text += f" Without those, the shift is {listed(shifts)}."
    return text


def _on_the_lock(result: ExperimentResult) -> Iterator[str]:
    if result.lock is None:
        yield "That the rule was fixed before the results were seen. A table has no lock."
    elif result.exploratory:
        yield "A confirmed result. The plan changed after its first results."
    elif result.draws > result.lock.draws:
        yield (
            "That the number of draws was fixed beforehand. Adding draws until a shift turns real "
            "makes a false one likelier."
        )
