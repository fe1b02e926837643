"""Makes a `Case` of one row, from whatever kind of file. A field not named here is dropped.

The private functions raise `ValueError` with a clause for the user, and `case_of` adds the place.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import date

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.files.stored import check_format
from inspect_proctor.forks.cases.case import FORMAT, MAX_WORDINGS, Case, Message, Vote, Wording
from inspect_proctor.forks.cases.read_observation import merge_turns, messages_of, times_of
from inspect_proctor.forks.cases.read_options import (
    Options,
    normalize_keys,
    normalize_name,
    options_in_columns,
    read_options,
)
from inspect_proctor.forks.cases.timestamps import Timestamp, parse_timestamp
from inspect_proctor.tables import Column, Row, id_text
from inspect_proctor.tables.parse_cell import is_missing
from inspect_proctor.vault.storage.json_values import json_value_of_cell

_OBSERVATION_BY_OWN_NAME = "Observation"
"""This is the column "observation" again, but found only under that name, not Taste-Bench's."""

COLUMNS = (
    Column("observation", ("prefix_text", "query", "messages")),
    Column(_OBSERVATION_BY_OWN_NAME, (), required=False),
    Column("format", (), required=False),
    Column("id", ("case_id", "case"), required=False),
    Column("options", ("choices",), required=False),
    Column("preferred", ("acceptable", "answer"), required=False),
    Column("reason", ("rationale",), required=False),
    Column("outcome", ("outcomes",), required=False),
    Column("rewordings", ("paraphrases",), required=False),
    Column("votes", ("reviews", "reviewers"), required=False),
    Column("split", (), required=False),
    Column(
        "decided_at", ("decision_time", "decision_date", "decision_at", "as_of"), required=False
    ),
    Column("allow", (), required=False),
)

_SPLIT_ALIASES = {"dev": "development", "heldout": "held-out", "holdout": "held-out"}
_VOTE_COLUMN = re.compile(
    r"vote[\s_.:-]+(?P<reviewer>.+?)(?P<reason>[\s_.:-]+reason)?", re.IGNORECASE
)
_REWORDING_COLUMN = re.compile(r"rewording[\s_.:-]*\d*", re.IGNORECASE)
_REWORDING_FIELDS = {"observation", "options"}


def case_of(row: Row, number: int) -> Case:
    """Returns the row's case. `number` becomes the id of a case that has none."""
    try:
        return _read_case(row, number)
    except ValueError as error:
        raise row.error(f"{error}.") from None
    except RecursionError:
        raise row.error("the case is nested too deeply.") from None


def fields_of(row: Row) -> dict[str, object]:
    """Returns a mapping that reads as the same case, also without the rest of the table."""
    names = [column.name for column in COLUMNS if column.name != _OBSERVATION_BY_OWN_NAME]
    fields = {name: row.value(name) for name in names if row.has(name)}
    decided_at = _decided_at(row)
    if decided_at and not _is_readable_alone(row.value("decided_at")):
        fields["decided_at"] = decided_at.iso_text
    if _taste_bench_query(row):
        fields["prefix_text"] = fields.pop("observation", "")
    return row.extra | fields


def split_name(text: str) -> str:
    """Returns the one name under which a split is reported, however it was spelled."""
    name = normalize_name(text)
    return _SPLIT_ALIASES.get(re.sub(r"[\s_-]", "", name), name)


def _check_format(row: Row) -> None:
    version = row.text("format")[:9]
    if not version.isdecimal():
        return
    try:
        check_format("the case", int(version), FORMAT)
    except InputError as error:
        raise row.error(str(error)) from None


def _read_case(row: Row, number: int) -> Case:
    _check_format(row)
    if row.has("options"):
        options = read_options(json_value_of_cell(row, "options"))
    else:
        options = read_options(options_in_columns(row.extra))
    original = Wording(_observation(row), options.texts)
    rewordings = [_rewording(given, original) for given in _given_rewordings(row, original)]
    if len(rewordings) >= MAX_WORDINGS:
        raise ValueError(f"a case may have {MAX_WORDINGS - 1} rewordings at most")
    decided_at = _decided_at(row)
    return Case(
        id=row.id("id") if row.has("id") else str(number),
        wordings=(original, *rewordings),
        preferred=options.ids_named_by(json_value_of_cell(row, "preferred"))
        or options.marked_correct,
        reason=_all_text(row.value("reason")),
        outcome=_all_text([row.value("outcome"), options.outcomes]),
        votes=tuple(_votes(row, options)),
        split=split_name(row.text("split")) or None,
        decided_at=decided_at,
        message_times=_message_times(row) if decided_at else (),
        allow=tuple(filter(None, map(_all_text, _as_list(json_value_of_cell(row, "allow"))))),
        place=row.place,
    )


def _observation(row: Row) -> tuple[Message, ...]:
    query = _taste_bench_query(row)
    if not query:
        return messages_of(row.value("observation"))
    work_so_far: tuple[Message, ...] = ()
    if row.has("observation"):
        work_so_far = messages_of(row.value("observation"))
    return merge_turns([*messages_of(query), *work_so_far])


def _taste_bench_query(row: Row) -> object:
    """Returns the task, which Taste-Bench gives as `query`, apart from the work so far."""
    if row.has(_OBSERVATION_BY_OWN_NAME):
        return None
    for name, value in row.extra.items():
        if name.strip().lower() == "query":
            return value
    return None


def _given_rewordings(row: Row, original: Wording) -> list[object]:
    """Returns one unread value for each rewording, from the field and from columns."""
    given = json_value_of_cell(row, "rewordings")
    if isinstance(given, Mapping):
        # An option may have the id "observation" or "options", which then names no field.
        field_names = _REWORDING_FIELDS - original.options.keys()
        is_one_rewording = bool(given.keys() & field_names)
        if not is_one_rewording:
            given = _rewordings_by_option(given)
    cells = [cell for name, cell in row.extra.items() if _REWORDING_COLUMN.fullmatch(name)]
    return [value for value in (*_as_list(given), *cells) if not is_missing(value)]


def _rewordings_by_option(given: Mapping[object, object]) -> list[object]:
    """Turns lists of other texts, under each option's id, into one rewording for each position."""
    options_by_position: dict[int, dict[object, object]] = {}
    for option_id, texts in given.items():
        for position, text in enumerate(_as_list(texts)):
            options_by_position.setdefault(position, {})[option_id] = text
    return [{"options": options} for options in options_by_position.values()]


def _rewording(given: object, original: Wording) -> Wording:
    """Reads one rewording. Whatever it leaves out stays as in the original."""
    if not isinstance(given, Mapping):
        return Wording(messages_of(given), original.options)
    if not given.keys() & _REWORDING_FIELDS:
        given = {"options": given}
    texts = read_options(given.get("options")).texts
    if isinstance(given.get("options"), list) and not texts.keys() <= original.options.keys():
        # A plain list rewords the original's options in their order.
        texts = dict(zip(original.options, texts.values(), strict=False))
    unknown = [option_id for option_id in texts if option_id not in original.options]
    if unknown:
        raise ValueError(
            f'a rewording has the option "{unknown[0][:40]}", which the case does not have. '
            f"{suggestion(unknown[0], original.options).rstrip('.')}"
        )
    observation = original.observation
    if given.get("observation"):
        observation = messages_of(given["observation"])
    return Wording(observation, {**original.options, **texts})


def _votes(row: Row, options: Options) -> Iterator[Vote]:
    for default_reviewer, given in (*_votes_in_field(row), *_votes_in_columns(row).items()):
        if is_missing(given):
            continue
        fields = normalize_keys(given) if isinstance(given, Mapping) else {"option": given}
        chosen = options.ids_named_by(_first_given(fields, "option", "choice", "vote", "preferred"))
        reviewer = id_text(_first_given(fields, "reviewer", "name", "by") or default_reviewer)
        if len(chosen) != 1:
            raise ValueError(f'the vote of {reviewer[:40]} should name one "option"')
        reason = _all_text(_first_given(fields, "reason", "rationale", "why"))
        yield Vote(reviewer, chosen[0], reason)


def _votes_in_field(row: Row) -> list[tuple[str, object]]:
    """Returns each unread vote of the field `votes`, after a name for its reviewer."""
    given = json_value_of_cell(row, "votes")
    if isinstance(given, Mapping):
        return [(str(reviewer), vote) for reviewer, vote in given.items()]
    if isinstance(given, str):
        given = re.split(r"[,;|\n]", given)
    return [(f"reviewer {number}", vote) for number, vote in enumerate(_as_list(given), 1)]


def _votes_in_columns(row: Row) -> dict[str, dict[str, object]]:
    """Returns the cells of the columns `vote NAME` and `vote NAME reason`, by reviewer."""
    votes: dict[str, dict[str, object]] = {}
    for header, cell in row.extra.items():
        match = _VOTE_COLUMN.fullmatch(header)
        if match:
            field = "reason" if match["reason"] else "option"
            votes.setdefault(match["reviewer"], {})[field] = cell
    return votes


def _decided_at(row: Row) -> Timestamp | None:
    value = row.value("decided_at")
    if is_missing(value):
        return None
    if _is_readable_alone(value):
        return _timestamp("decided_at", value)
    # The column's other dates may show whether the day or the month comes first.
    return _timestamp("decided_at", value, row.date("decided_at"))


def _message_times(row: Row) -> tuple[Timestamp, ...]:
    times = times_of(row.value("observation"))
    return tuple(_timestamp("a message's time", time) for time in times)


def _is_readable_alone(value: object) -> bool:
    try:
        parse_timestamp(value)
    except ValueError:
        return False
    return True


def _timestamp(field: str, value: object, day: date | None = None) -> Timestamp:
    try:
        return parse_timestamp(value, day)
    except ValueError as error:
        raise ValueError(f'{field} "{str(value)[:60]}" {error}') from None


def _first_given(fields: Mapping[str, object], *names: str) -> object:
    for name in names:
        if fields.get(name) is not None:
            return fields[name]
    return None


def _as_list(value: object) -> list[object]:
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return list(value)
    return [value]


def _all_text(value: object) -> str:
    """Returns all the text in a field, whatever its shape."""
    if isinstance(value, Mapping):
        value = [inner for name, inner in value.items() if name != "role"]
    if isinstance(value, list | tuple):
        return "\n".join(filter(None, map(_all_text, value)))
    if is_missing(value):
        return ""
    return str(value).replace("\r\n", "\n").strip()
