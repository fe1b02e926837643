"""Makes a case of one row, from whatever file. A field that is not named here is dropped."""

import re
from collections.abc import Iterator, Mapping
from datetime import date

from inspect_proctor.errors import suggestion
from inspect_proctor.forks.cases import read_options as choices
from inspect_proctor.forks.cases.case import FORMAT, MAX_WORDINGS, Case, Vote, Wording
from inspect_proctor.forks.cases.read_observation import joined, messages_of, times_of
from inspect_proctor.forks.checks.later_dates import Moment, moment
from inspect_proctor.tables import Column, Row, id_text
from inspect_proctor.tables.parse_cell import is_missing
from inspect_proctor.vault.storage.json_values import nested

_OWN_NAME = "Observation"
"""The same column as "observation", but found only under that name, never under Taste-Bench's."""

COLUMNS = (
    Column("observation", ("prefix_text", "query", "messages")),
    *(
        Column(name, tuple(aliases), required=False)
        for name, *aliases in (
            (_OWN_NAME,),
            ("format",),
            ("id", "case_id", "case"),
            ("options", "choices"),
            ("preferred", "acceptable", "answer"),
            ("reason", "rationale"),
            ("outcome", "outcomes"),
            ("rewordings", "paraphrases"),
            ("votes", "reviews", "reviewers"),
            ("split",),
            ("decided_at", "decision_time", "decision_date", "decision_at", "as_of"),
            ("allow",),
        )
    ),
)

_SPLITS = {"dev": "development", "heldout": "held-out", "holdout": "held-out"}
_VOTE_COLUMN = re.compile(r"vote[\s_.:-]+(.+?)([\s_.:-]+reason)?", re.IGNORECASE)
_REWORDING_COLUMN = re.compile(r"rewording[\s_.:-]*\d*", re.IGNORECASE)


def case_of(row: Row, number: int) -> Case:
    """`number` is the id of a case that has none."""
    try:
        return _case(row, number)
    except ValueError as error:
        raise row.error(f"{error}.") from None
    except RecursionError:
        raise row.error("the case is nested too deeply.") from None


def fields_of(row: Row) -> dict[str, object]:
    """A mapping that reads as the same case."""
    names = (each.name for each in COLUMNS if each.name != _OWN_NAME)
    fields = {name: row.value(name) for name in names if row.has(name)}
    if (decided := _decided_at(row)) and not _stands_alone(row.value("decided_at")):
        fields["decided_at"] = decided.spelled_out
    if _task(row):
        fields["prefix_text"] = fields.pop("observation", "")
    return row.extra | fields


def split_name(text: str) -> str:
    return _SPLITS.get(re.sub(r"[\s_-]", "", name := choices.loosely(text)), name)


def _case(row: Row, number: int) -> Case:
    if (version := row.text("format")[:9]).isdecimal() and int(version) > FORMAT:
        raise ValueError(f"the case has format {version}. Upgrade Proctor to read it")
    given = nested(row, "options") if row.has("options") else choices.in_columns(row.extra)
    options = choices.read(given)
    observed = row.value("observation")
    observation = messages_of(observed) if row.has("observation") or not _task(row) else ()
    if task := _task(row):
        observation = joined([*messages_of(task), *observation])
    original = Wording(observation, options.texts)
    rewordings = [_reworded(each, original) for each in _rewordings(row, original)]
    if len(rewordings) >= MAX_WORDINGS:
        raise ValueError(f"a case may have {MAX_WORDINGS - 1} rewordings at most")
    decided_at = _decided_at(row)
    return Case(
        id=row.id("id") if row.has("id") else str(number),
        wordings=(original, *rewordings),
        preferred=options.named(nested(row, "preferred")) or options.marked,
        reason=_prose(row.value("reason")),
        outcome=_prose([row.value("outcome"), options.outcomes]),
        votes=tuple(_votes(row, options)),
        split=split_name(row.text("split")) or None,
        decided_at=decided_at,
        times=tuple(_moment("a message's time", x) for x in times_of(observed) if decided_at),
        allow=tuple(filter(None, map(_prose, _listed(nested(row, "allow"))))),
        place=row.place,
    )


def _task(row: Row) -> object:
    """Taste-Bench gives the task as `query`, and the work so far as `prefix_text`."""
    if row.has(_OWN_NAME):
        return None
    return next((x for name, x in row.extra.items() if name.strip().lower() == "query"), None)


def _rewordings(row: Row, original: Wording) -> list[object]:
    given = nested(row, "rewordings")
    if isinstance(given, Mapping) and given.keys() & {"observation", "options"} - {
        *original.options
    }:
        given = [given]
    elif isinstance(given, Mapping):
        # Under each option's id, one or more other ways to say it.
        texts = {id: _listed(each) for id, each in given.items()}
        given = [
            {"options": {id: each[at] for id, each in texts.items() if at < len(each)}}
            for at in range(max(map(len, texts.values()), default=0))
        ]
    cells = [cell for name, cell in row.extra.items() if _REWORDING_COLUMN.fullmatch(name)]
    return [each for each in (*_listed(given), *cells) if not is_missing(each)]


def _reworded(given: object, original: Wording) -> Wording:
    if not isinstance(given, Mapping):
        return Wording(messages_of(given), original.options)
    if not given.keys() & {"observation", "options"}:
        given = {"options": given}
    texts = choices.read(given.get("options")).texts
    if isinstance(given.get("options"), list) and not texts.keys() <= original.options.keys():
        texts = dict(zip(original.options, texts.values(), strict=False))
    for id in texts.keys() - original.options.keys():
        raise ValueError(
            f'a rewording has the option "{id[:40]}", which the case has not. '
            f"{suggestion(id, original.options).rstrip('.')}"
        )
    observed = given.get("observation")
    observation = messages_of(observed) if observed else original.observation
    return Wording(observation, {**original.options, **texts})


def _votes(row: Row, options: choices.Options) -> Iterator[Vote]:
    given = nested(row, "votes")
    if isinstance(given, str):
        given = re.split(r"[,;|\n]", given)
    if isinstance(given, Mapping):
        ballots = [(str(name), ballot) for name, ballot in given.items()]
    else:
        ballots = [(f"reviewer {at}", each) for at, each in enumerate(_listed(given), 1)]
    columns: dict[str, dict[str, object]] = {}
    for header, cell in row.extra.items():
        if found := _VOTE_COLUMN.fullmatch(header):
            columns.setdefault(found[1], {})["reason" if found[2] else "option"] = cell
    for name, ballot in (*ballots, *columns.items()):
        if is_missing(ballot):
            continue
        fields = choices.lowered(ballot) if isinstance(ballot, Mapping) else {"option": ballot}
        chosen = options.named(_first(fields, "option", "choice", "vote", "preferred"))
        reviewer = id_text(_first(fields, "reviewer", "name", "by") or name)
        if len(chosen) != 1:
            raise ValueError(f'the vote of {reviewer[:40]} should name one "option"')
        yield Vote(reviewer, chosen[0], _prose(_first(fields, "reason", "rationale", "why")))


def _decided_at(row: Row) -> Moment | None:
    value = row.value("decided_at")
    if is_missing(value):
        return None
    # The column's other dates may show whether the day or the month comes first.
    return _moment("decided_at", value, None if _stands_alone(value) else row.date("decided_at"))


def _stands_alone(value: object) -> bool:
    try:
        moment(value)
    except ValueError:
        return False
    return True


def _moment(what: str, value: object, day: date | None = None) -> Moment:
    try:
        return moment(value, day)
    except ValueError as error:
        raise ValueError(f'{what} "{str(value)[:60]}" {error}') from None


def _first(fields: Mapping[str, object], *names: str) -> object:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _listed(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _prose(value: object) -> str:
    """All the text in a field, whatever its shape."""
    if isinstance(value, Mapping):
        value = [each for name, each in value.items() if name != "role"]
    if isinstance(value, list | tuple):
        return "\n".join(filter(None, map(_prose, value)))
    return "" if is_missing(value) else str(value).replace("\r\n", "\n").strip()
