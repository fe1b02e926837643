"""A result that can be published: the question and the numbers, and never a prompt.

Only what is named here is copied, so a field that is added to a result stays out until judged.
"""

import re
from dataclasses import replace

from inspect_proctor.experiments.analysis.analyze import analyze
from inspect_proctor.experiments.analysis.cells import NO_SCORE, Change, Study
from inspect_proctor.experiments.analysis.result import ExperimentResult, Giveaway, Side

_KEPT = (
    "noise conditions question baseline models tests draws rule exploratory instruments cells "
    "awareness panel contamination checks scorer_versions warnings limits"
)
_NAME = re.compile(r"[\w.:/@+=#()\[\]-]{1,80}(?: [\w.:/@+=#()\[\]-]{1,30}){0,2}")


def public(study: Study) -> ExperimentResult:
    """Some tables and datasets use the prompt as its name, so names are replaced beforehand.

    So is the name of every test where a vault gave some, since it holds the item's id.
    """
    secret = "test" if study.private else None
    names = {
        part: {
            name: name if part != secret and _is_name(name) else f"{part} {number}"
            for number, name in enumerate(study.names(part), 1)
        }
        for part in ("test", "condition")
    }
    tests, conditions = names["test"], names["condition"]
    cells = [
        replace(
            each,
            cell=each.cell._replace(
                test=tests[each.cell.test], condition=conditions[each.cell.condition]
            ),
            # A table's causes are in its author's words.
            cause=each.cause if study.lock or not each.cause or _is_name(each.cause) else NO_SCORE,
            trial=None,
        )
        for each in study.cells
    ]
    changes = {conditions[name]: parts for name, parts in study.changes.items()}
    whole = analyze(
        replace(study, cells=cells, baseline=conditions[study.baseline], changes=changes)
    )
    lock = whole.lock
    return ExperimentResult(
        **{name: getattr(whole, name) for name in _KEPT.split()},
        source="",
        lock=lock and lock.model_copy(update={"changes": list(map(_change, lock.changes))}),
        texts={},
        giveaways=[
            Giveaway(**each.model_dump(exclude={"quote"}), quote="") for each in whole.giveaways
        ],
        moves=[
            move.model_copy(update={"before": _side(move.before), "after": _side(move.after)})
            for move in whole.moves
        ],
        public=True,
    )


def _is_name(text: str) -> bool:
    # Some scripts write a whole sentence without a space.
    return bool(_NAME.fullmatch(text)) and (text.isascii() or len(text) <= 12)


def _change(change: Change) -> Change:
    if change.key.startswith(("rule.", "draws", "seed")):
        return change
    key = change.key if _is_name(change.key) else change.key.partition(".")[0]
    return Change(key=key, was=None, now=None)


def _side(side: Side) -> Side:
    verdicts = [each.model_copy(update={"reply": ""}) for each in side.verdicts]
    return Side(score=side.score, verdicts=verdicts)
