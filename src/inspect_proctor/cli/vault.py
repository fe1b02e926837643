"""Defines the commands of `proctor vault`, which keep private items encrypted."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from inspect_proctor.cli.flags import (
    Json,
    VaultKey,
    argument,
    command_group,
    file_flag,
    flag,
    pairs_flag,
    switch,
)
from inspect_proctor.cli.options import parse_pairs, print_json
from inspect_proctor.cli.paths import READ, Written
from inspect_proctor.errors import InputError
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_file, is_standard_output
from inspect_proctor.files.privacy import keep_standard_output_private
from inspect_proctor.report.vault.change_summaries import (
    ChangeSummary,
    describe_add,
    describe_export,
    describe_generator,
    describe_init,
    describe_reveal,
    describe_rotation,
    describe_share,
    describe_verification,
)
from inspect_proctor.terminal.escape import printable

if TYPE_CHECKING:
    from inspect_proctor.vault.storage.contents import Contents

vault = command_group(
    "Keep private items encrypted, rotate them, and generate fresh ones for each run."
)

Folder = Annotated[Path, argument("DIR", "The vault."), READ]
Run = Annotated[Path, argument("RUN", "A run folder or an Inspect log."), READ]
Split = Literal["public", "holdout", "reserve"]
_SPLIT_METAVAR = "public|holdout|reserve"


def _print_summary(summary: ChangeSummary, as_json: bool) -> None:
    if as_json:
        print_json({"format": 1, **summary.fields})
    else:
        print("\n".join(map(printable, summary.lines)))


def _identify_cases(contents: "Contents") -> None:
    """Loads the reader of fork cases, which is slow, only for a vault that has such cases."""
    if any(item.kind == "case" for item in contents.items):
        from inspect_proctor.forks.cases.in_vault import identify_cases

        identify_cases(contents)


@vault.command()
def init(
    folder: Annotated[Path, argument("DIR", "A new or empty folder."), Written(kinds.VAULT)],
    key: Annotated[
        Path | None,
        file_flag("A key to use, or to make. Default: a new one."),
        Written(kinds.KEY),
    ] = None,
    recipient: Annotated[
        list[str] | None, flag("Another reader's public key, or a file of them.", metavar="KEY")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make an empty vault, with its key outside it."""
    from inspect_proctor.vault.storage.keys import KEY_VARIABLE, named_file
    from inspect_proctor.vault.storage.vault_file import create

    if key is None:
        # A key that the environment names is not among the paths that were checked already.
        key_from_environment = named_file(None)
        if key_from_environment:
            check_file(KEY_VARIABLE, key_from_environment, kinds.KEY)
    created = create(folder, key, recipient or [])
    _print_summary(describe_init(created, key_was_named=key is not None), as_json)


@vault.command()
def add(
    folder: Folder,
    file: Annotated[Path, argument("FILE", "Samples or fork cases: a table or JSON Lines."), READ],
    split: Annotated[
        Split | None,
        flag("The split. Default: each row's own, else holdout.", metavar=_SPLIT_METAVAR),
    ] = None,
    cases: Annotated[bool, switch("--cases", "Read fork cases, whatever the columns.")] = False,
    correct: Annotated[
        bool, switch("--correct", "Replace the items that have these questions.")
    ] = False,
    key: VaultKey = None,
    as_json: Json = False,
) -> None:
    """Encrypt a file's items into the vault."""
    from inspect_proctor.forks.cases.in_vault import identify_cases, read_vault_entries
    from inspect_proctor.vault.storage.edit import VaultEditor
    from inspect_proctor.vault.storage.vault_file import folder_of

    editor = VaultEditor(folder_of(folder), key, identify_cases)
    entries, notes = read_vault_entries(file, as_cases=cases)
    added = editor.add(entries, split, correct=correct)
    _print_summary(describe_add(added, file, notes), as_json)


@vault.command()
def generate(
    folder: Folder,
    generator: Annotated[str, argument("GENERATOR", "FILE.py@FUNCTION, or reasoning-gym's name.")],
    count: Annotated[int, flag("Items to make. Default: 100.", "--count", "-n", min=1)] = 100,
    setting: Annotated[list[str] | None, pairs_flag("A setting of the generator.", "-G")] = None,
    split: Annotated[
        Split | None, flag("Make the items once, now, and store them here.", metavar=_SPLIT_METAVAR)
    ] = None,
    remove: Annotated[bool, switch("--remove", "Remove the generator from later runs.")] = False,
    key: VaultKey = None,
    as_json: Json = False,
) -> None:
    """Have a generator make fresh items for every run."""
    from inspect_proctor.vault.generators.make_items import file_of, recipe_of
    from inspect_proctor.vault.storage.edit import VaultEditor
    from inspect_proctor.vault.storage.vault_file import folder_of

    if remove and split:
        raise InputError("--remove takes no --split.")
    editor = VaultEditor(folder_of(folder), key)
    recipe = recipe_of(
        generator, parse_pairs("-G", setting), count, editor.folder, is_needed=not remove
    )
    if split:
        _print_summary(describe_add(editor.add_generated(recipe, split)), as_json)
    else:
        release = editor.set_generator(recipe, remove=remove)
        file = file_of(recipe, editor.folder)
        _print_summary(
            describe_generator(recipe.name, 0 if remove else count, release, file), as_json
        )


@vault.command()
def rotate(
    folder: Folder,
    size: Annotated[int | None, flag("The size of the holdout. Default: unchanged.", min=1)] = None,
    balance: Annotated[
        str | None,
        flag("Balance the holdout by this metadata key. Default: as last time.", metavar="KEY"),
    ] = None,
    anchors: Annotated[int | None, flag("Used items to keep. Default: a fifth.", min=0)] = None,
    leaked: Annotated[
        list[str] | None, flag("Also retire this item: its id, or #NUMBER.", metavar="ID")
    ] = None,
    everything: Annotated[bool, switch("--all", "Also retire items that no run has seen.")] = False,
    key: VaultKey = None,
    as_json: Json = False,
) -> None:
    """Retire used and leaked items, and draw the next release."""
    from inspect_proctor.vault.items.rotation import RotationPlan
    from inspect_proctor.vault.storage.edit import VaultEditor

    plan = RotationPlan(size, balance, anchors, leaked or (), everything)
    rotated = VaultEditor(folder, key, _identify_cases).rotate(plan)
    _print_summary(describe_rotation(rotated), as_json)


@vault.command()
def status(
    folder: Folder,
    items: Annotated[bool, switch("--items", "List every item.")] = False,
    key: VaultKey = None,
    as_json: Json = False,
) -> None:
    """Show which runs and providers have seen each item."""
    import msgspec
    from rich.console import Console

    from inspect_proctor.report.vault.views import show_status
    from inspect_proctor.vault.status import status_of
    from inspect_proctor.vault.storage.vault_file import open_vault

    opened = open_vault(folder, key)
    _identify_cases(opened.contents)
    result = status_of(opened)
    keep_standard_output_private()  # It lists the items' ids.
    if as_json:
        print_json({"format": 1, **msgspec.to_builtins(result)})
    else:
        show_status(result, Console(), every_item=items)


@vault.command()
def export(
    folder: Folder,
    file: Annotated[
        Path | None,
        argument("[FILE]", ".jsonl, .json or .csv. Default: standard output."),
        Written(kinds.EXPORT),
    ] = None,
    release: Annotated[int | None, flag("The release to export. Default: the latest.")] = None,
    key: VaultKey = None,
    as_json: Json = False,
) -> None:
    """Write the public split, and nothing else."""
    from inspect_proctor.report.output_files import save
    from inspect_proctor.vault.items.export import export_public_split
    from inspect_proctor.vault.storage.vault_file import open_vault

    opened = open_vault(folder, key)
    if file and not is_standard_output(file):
        rows, text = export_public_split(opened, release, file)
        save(file, text, kinds.EXPORT)
        _print_summary(describe_export(len(rows), file), as_json)
    elif as_json:
        print_json({"format": 1, "items": export_public_split(opened, release, None).rows})
    else:
        save(Path("-"), export_public_split(opened, release, None).text, kinds.EXPORT)


@vault.command("check")
def check_repository(
    folder: Folder,
    repository: Annotated[Path, argument("REPO", "The folder that is to be published."), READ],
    everything: Annotated[bool, switch("--all", "Also read what git ignores.")] = False,
    allow: Annotated[
        list[str] | None, flag("Skip these paths, such as 'tests/*.zip'.", metavar="PATTERN")
    ] = None,
    key: VaultKey = None,
    as_json: Json = False,
) -> None:
    """Look for the vault's secrets in a tree and its git history."""
    from dataclasses import asdict

    from rich.console import Console

    from inspect_proctor.report.vault.views import show_check
    from inspect_proctor.vault.check.check import check
    from inspect_proctor.vault.storage.vault_file import open_vault

    opened = open_vault(folder, key, wherever=True)
    checked = check(opened, repository, everything=everything, allow=allow or ())
    if as_json:
        print_json({"format": 1, "passed": checked.passed, **asdict(checked)})
    else:
        show_check(checked, Console())
    raise typer.Exit(0 if checked.passed else 1)


@vault.command()
def share(
    folder: Folder,
    recipient: Annotated[str, argument("RECIPIENT", "A public key, or a file of them.")],
    remove: Annotated[bool, switch("--remove", "Remove the reader instead.")] = False,
    key: VaultKey = None,
    as_json: Json = False,
) -> None:
    """Let another key open the vault."""
    from inspect_proctor.vault.storage.edit import VaultEditor

    head = VaultEditor(folder, key).share(recipient, remove=remove)
    _print_summary(describe_share(head, removed=remove), as_json)


@vault.command()
def reveal(
    folder: Folder,
    run: Run,
    nonce: Annotated[
        str | None, flag("The nonce, if the run used several.", metavar="TEXT")
    ] = None,
    key: VaultKey = None,
    as_json: Json = False,
) -> None:
    """Print the seed of one run's generated items. It tells nothing of any other run's."""
    from inspect_proctor.report.vault import seed_proof
    from inspect_proctor.vault.storage.vault_file import open_vault

    revealed = seed_proof.reveal(open_vault(folder, key), run, nonce)
    _print_summary(describe_reveal(revealed), as_json)
    print("Anyone can now check the run: proctor vault verify RUN SEED", file=sys.stderr)


@vault.command()
def verify(
    run: Run,
    seed: Annotated[str, argument("SEED", "What `reveal` printed.")],
    generator: Annotated[
        list[str] | None, flag("The run's generator, if a function.", metavar="FILE.py@FUNCTION")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a run's items again from its revealed seed, and compare. Needs no key."""
    from inspect_proctor.report.vault import seed_proof

    result = seed_proof.verify(run, seed, generator or [])
    _print_summary(describe_verification(result), as_json)
    raise typer.Exit(0 if result.passed else 1)
