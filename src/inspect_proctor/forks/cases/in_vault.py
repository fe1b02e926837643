"""Reads a file's cases or samples for `proctor vault add`, and reads cases back out of a vault."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.forks.cases.case import Case, Wording
from inspect_proctor.forks.cases.from_row import COLUMNS, case_of, fields_of
from inspect_proctor.forks.cases.read_cases import case_table, cases_of, read_yaml_or_parquet
from inspect_proctor.tables import Table
from inspect_proctor.tables.rows import find_columns
from inspect_proctor.terminal.plurals import counted
from inspect_proctor.vault.items import draw, read_items
from inspect_proctor.vault.items.duplicates import digest_of, normalize_text
from inspect_proctor.vault.items.read_items import Entry
from inspect_proctor.vault.named_files import references
from inspect_proctor.vault.named_files.read_files import FileReader
from inspect_proctor.vault.storage.contents import Contents, Fields, Identity
from inspect_proctor.vault.storage.json_values import to_json_value
from inspect_proctor.vault.storage.vault_file import Vault

_MAX_PATHS_LISTED = 10


def read_vault_entries(file: Path, *, as_cases: bool) -> tuple[list[Entry], list[str]]:
    """Returns a file's cases or samples as entries for a vault, and notes for the user.

    Without `as_cases`, the file's fields decide which it holds. No message quotes an item.
    """
    items = read_yaml_or_parquet(file)
    if not as_cases and not _begins_with_a_case(items):
        table = read_items.read_samples(file, items)
        if not read_items.holds_cases(table):
            reader = FileReader([file.parent, Path.cwd()])
            entries = [reader.with_files(entry) for entry in _sample_entries(table)]
            return entries, [*table.notes, *_notes_on_files(entries, reader.taken)]
    return _case_entries(case_table(file, items))


def cases_for_run(vault: Vault, split: str | None, release: int | None) -> list[Case]:
    """Returns the cases for a run: the held-out ones, unless `split` says otherwise."""
    chosen_release = draw.release_for(vault, release)
    splits = draw.splits_named(split or "holdout")
    drawn = draw.stored_items(vault, chosen_release, splits, "case")
    if not drawn:
        wanted = " or ".join(name for name in splits if name != "generated") or "generated"
        raise InputError(
            f"Release {chosen_release.number} of {vault.folder} has no {wanted} cases."
        )
    cases = []
    for item in drawn:
        case = _stored_case(vault, item.label.number, item.id, item.label.split, item.fields)
        cases.append(replace(case, label=item.label))
    return cases


def live_cases(vault: Vault) -> list[Case]:
    """Returns the cases for a check: all that are not retired."""
    cases = []
    for item in vault.contents.items:
        if item.kind == "case" and not item.reason:
            # The reserve counts as held out, since it will be one day.
            split = "public" if item.split == "public" else "holdout"
            cases.append(_stored_case(vault, item.number, item.id, split, item.fields))
    if not cases:
        raise InputError(f"{vault.folder} has no cases.")
    return cases


def identify_cases(contents: Contents) -> None:
    """Gives an identity to each case that a vault of format 1 stored without one."""
    for item in contents.items:
        if item.kind == "case" and item.identity is None:
            with suppress(InputError):  # A run of the case refuses it, and says why.
                item.identity = _identity(cases_of([item.fields])[0])


def _begins_with_a_case(items: list[object] | None) -> bool:
    if not items or not isinstance(items[0], dict):
        return False
    return "observation" in find_columns(map(str, items[0]), COLUMNS)


def _identity(case: Case) -> Identity:
    """Returns the digests by which a vault knows a duplicate case.

    They leave out the options' ids and their order in the file, since the model sees neither.
    """
    preferred = sorted(normalize_text(case.options[option_id]) for option_id in case.preferred)
    return Identity([_wording_digest(wording) for wording in case.wordings], digest_of(preferred))


def _wording_digest(wording: Wording) -> str:
    messages = [[message.role, normalize_text(message.text)] for message in wording.observation]
    return digest_of([messages, sorted(map(normalize_text, wording.options.values()))])


def _notes_on_files(entries: list[Entry], copied_files: list[Path]) -> list[str]:
    """Tells the user which of the samples' files the vault now holds, and which it does not."""
    notes = []
    if copied_files:
        names = ", ".join(str(path) for path in copied_files[:_MAX_PATHS_LISTED])
        if len(copied_files) > _MAX_PATHS_LISTED:
            names += f" and {len(copied_files) - _MAX_PATHS_LISTED:,} more"
        notes.append(f"The vault holds a copy of {names}. The originals are still in the clear.")
    url_count = 0
    for entry in entries:
        for reference in references.references_in(entry.fields):
            if references.is_remote(reference.value):
                url_count += 1
    if url_count:
        urls = counted(url_count, "URL")
        notes.append(f"The vault does not hold what is at {urls}. Runs fetch it.")
    return notes


def _stored_case(vault: Vault, number: int, case_id: str, split: str, fields: Fields) -> Case:
    place = f"{vault.folder}, item #{number}"
    (case,) = cases_of([{**fields, "id": case_id, "split": split}], place)
    return replace(case, place=place)


def _sample_entries(table: Table) -> list[Entry]:
    """Reads samples. A vault's items never change, so one that no run could take is refused now."""
    entries = [read_items.entry_of(row) for row in table]
    for entry in entries:
        if "sandbox" in entry.fields or isinstance(entry.fields["input"], list):
            # This loads Inspect, which only these samples need for their validation.
            from inspect_proctor.sealing.vault.dataset import sample_of

            sample_of(entry.fields, entry.place)
    return entries


def _case_entries(table: Table) -> tuple[list[Entry], list[str]]:
    entries = []
    cases = []
    for number, row in enumerate(table, 1):
        try:
            cases.append(case_of(row, number))
            given = read_items.without_export_columns(to_json_value(fields_of(row)))
            fields = {name: value for name, value in given.items() if name not in ("id", "split")}
            # A vault's items never change, so one that could not be read again must not go in.
            (stored,) = cases_of([fields])
        except (InputError, ValueError):
            # The error's own message may quote the case.
            raise row.error("this is not a valid case. `proctor forks check` says why.") from None
        case_id = row.id("id") if row.has("id") else None
        entries.append(
            Entry(row.place, case_id, row.text("split"), fields, "case", identity=_identity(stored))
        )
    return entries, [*table.notes, *_notes_on_refused_cases(cases)]


def _notes_on_refused_cases(cases: list[Case]) -> list[str]:
    from inspect_proctor.forks.checks.check_cases import check

    places = [problem.place for problem in check(cases).checks if problem.stops_a_run]
    if not places:
        return []
    refused = counted(len(set(places)), "case")
    return [
        f"`proctor forks run` will refuse {refused}, the first at {places[0]}. "
        "`proctor forks check` says why, and `proctor vault rotate --leaked ID` retires one."
    ]
