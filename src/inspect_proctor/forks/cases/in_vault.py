"""A file's samples or cases on their way into a vault, and cases on their way out."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.forks.cases.case import Case, Wording
from inspect_proctor.forks.cases.from_row import COLUMNS, case_of, fields_of
from inspect_proctor.forks.cases.read_cases import cases_of, items_in, table_in
from inspect_proctor.tables import Table
from inspect_proctor.tables.rows import find_columns
from inspect_proctor.terminal.escape import counted
from inspect_proctor.vault.items import draw, read_items
from inspect_proctor.vault.items.duplicates import digest_of, normal
from inspect_proctor.vault.items.read_items import Entry
from inspect_proctor.vault.named_files import references
from inspect_proctor.vault.named_files.read_files import FileReader
from inspect_proctor.vault.storage.contents import Contents, Fields, Identity
from inspect_proctor.vault.storage.json_values import plain
from inspect_proctor.vault.storage.vault_file import Vault

_MOST_PATHS = 10


def entries_in(file: Path, *, as_cases: bool) -> tuple[list[Entry], list[str]]:
    """Also what the user should hear of them. No message quotes an item."""
    items = items_in(file)
    first = items[0] if items and isinstance(items[0], dict) else {}
    if not as_cases and "observation" not in find_columns(map(str, first), COLUMNS):
        table = read_items.read_samples(file, items)
        if not read_items.holds_cases(table):
            reader = FileReader([file.parent, Path.cwd()])
            entries = [reader.entry(each) for each in _samples(table)]
            return entries, [*table.notes, *_notes_on_files(entries, reader.taken)]
    return _cases(table_in(file, items))


def cases_in(vault: Vault, split: str | None, release: int | None) -> list[Case]:
    """For a run: the held-out ones, unless `split` says otherwise."""
    chosen = draw.release_for(vault, release)
    splits = draw.splits_named(split or "holdout")
    if not (drawn := draw.stored(vault, chosen, splits, "case")):
        wanted = " or ".join(each for each in splits if each != "generated") or "generated"
        raise InputError(f"Release {chosen.number} of {vault.folder} has no {wanted} cases.")
    return [
        replace(_case(vault, x.label.number, x.id, x.label.split, x.fields), label=x.label)
        for x in drawn
    ]


def live_cases(vault: Vault) -> list[Case]:
    """For a check: all but the retired ones. The reserve will be held out one day."""
    items = [x for x in vault.contents.items if x.kind == "case" and not x.reason]
    if not items:
        raise InputError(f"{vault.folder} has no cases.")
    return [
        _case(vault, x.number, x.id, "public" if x.split == "public" else "holdout", x.fields)
        for x in items
    ]


def identify_cases(contents: Contents) -> None:
    """Gives each case that format 1 stored its identity."""
    for item in contents.items:
        if item.kind == "case" and item.identity is None:
            with suppress(InputError):  # A run of the case refuses, and says why.
                item.identity = _identity(cases_of([item.fields])[0])


def _identity(case: Case) -> Identity:
    """The model sees neither the ids of the options nor their order in the file."""
    preferred = sorted(normal(case.options[id]) for id in case.preferred)
    return Identity([_wording_digest(each) for each in case.wordings], digest_of(preferred))


def _wording_digest(wording: Wording) -> str:
    messages = [[message.role, normal(message.text)] for message in wording.observation]
    return digest_of([messages, sorted(map(normal, wording.options.values()))])


def _notes_on_files(entries: list[Entry], taken: list[Path]) -> list[str]:
    notes = []
    if taken:
        names = ", ".join(str(path) for path in taken[:_MOST_PATHS])
        if len(taken) > _MOST_PATHS:
            names += f" and {len(taken) - _MOST_PATHS:,} more"
        notes.append(f"The vault holds a copy of {names}. The originals are still in the clear.")
    values = (x.value for entry in entries for x in references.references_in(entry.fields))
    if remote := sum(map(references.is_remote, values)):
        notes.append(f"The vault does not hold what is at {counted(remote, 'URL')}. Runs fetch it.")
    return notes


def _case(vault: Vault, number: int, id: str, split: str, fields: Fields) -> Case:
    place = f"{vault.folder}, item #{number}"
    (case,) = cases_of([{**fields, "id": id, "split": split}], place)
    return replace(case, place=place)


def _samples(table: Table) -> list[Entry]:
    """Items never change, so one that no run could take is refused now."""
    entries = list(map(read_items.entry_of, table))
    if rich := [x for x in entries if "sandbox" in x.fields or type(x.fields["input"]) is list]:
        from inspect_proctor.sealing.vault.dataset import sample_of  # Loads Inspect.

        for entry in rich:
            sample_of(entry.fields, entry.place)
    return entries


def _cases(table: Table) -> tuple[list[Entry], list[str]]:
    from inspect_proctor.forks.checks.check_cases import check

    entries, cases = [], []
    for number, row in enumerate(table, 1):
        try:
            cases.append(case_of(row, number))
            given = read_items.without_export_columns(plain(fields_of(row)))
            fields = {k: v for k, v in given.items() if k not in ("id", "split")}
            # Items never change, so one that could not be read again must not go in.
            (stored,) = cases_of([fields])
        except (InputError, ValueError):
            # Its message may quote the case.
            raise row.error("this is not a valid case. `proctor forks check` says why.") from None
        id = row.id("id") if row.has("id") else None
        entries.append(
            Entry(row.place, id, row.text("split"), fields, "case", identity=_identity(stored))
        )
    stops = list(dict.fromkeys(x.place for x in check(cases).checks if x.stops_a_run))
    warnings = [
        f"`proctor forks run` will refuse {counted(len(stops), 'case')}, the first at {place}. "
        "`proctor forks check` says why, and `proctor vault rotate --leaked ID` retires one."
        for place in stops[:1]
    ]
    return entries, [*table.notes, *warnings]
