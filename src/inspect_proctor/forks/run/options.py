"""Chooses and checks the cases of a run of forks, before Inspect is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.files.privacy import is_in_private_folder
from inspect_proctor.forks.cases.case import Case
from inspect_proctor.forks.cases.from_row import split_name
from inspect_proctor.forks.cases.in_vault import cases_for_run, live_cases
from inspect_proctor.forks.cases.read_cases import read_cases
from inspect_proctor.forks.checks.check_cases import LEAK_CHECKS, Problem, check
from inspect_proctor.forks.run.load_candidate import Candidate
from inspect_proctor.vault.storage.vault_file import Vault, is_vault, open_vault

_MAX_PROBLEMS_LISTED = 10


@dataclass(frozen=True)
class ForkRunOptions:
    """Says which cases a run asks, how it presents them, and of which function, if not a model."""

    cases: Sequence[Case]
    problems: Sequence[Problem]
    """The checks found these, and none of them stops a run."""
    file: Path | None = None
    page: Path | None = None
    """The HTML page is written here. It shows the answers, so sandboxes must not see it."""
    seed: int = 0
    repeats: int = 1
    options_only: bool = False
    candidate: Candidate | None = None
    tools: Sequence[str] = ()
    vault: Vault | None = None

    @property
    def is_cut_from_private_run(self) -> bool:
        """Returns whether the cases lie in a private run's folder, as `forks cut` offers."""
        return bool(self.file and is_in_private_folder(self.file))

    @property
    def is_private(self) -> bool:
        """Returns whether any case is a vault's private item, or was cut from a run on one."""
        if self.is_cut_from_private_run:
            return True
        return any(case.label and case.label.split != "public" for case in self.cases)


def cases_to_check(path: Path, key: Path | None) -> list[Case]:
    """Returns all the cases of a file, or all of a vault's that are not retired."""
    if is_vault(path):
        return live_cases(open_vault(path, key))
    return read_cases(path)


def load_fork_options(
    path: Path,
    *,
    split: str | None = None,
    limit: tuple[int, int] | None = None,
    release: int | None = None,
    key: Path | None = None,
) -> ForkRunOptions:
    """Reads a file of cases or a vault, and then does as `options_for_cases` does."""
    if not is_vault(path):
        if release is not None or key is not None:
            raise InputError(f"--release and --key are for a vault, and {path} is not one.")
        return options_for_cases(read_cases(path), file=path, split=split, limit=limit)
    vault = open_vault(path, key)
    cases = cases_for_run(vault, split, release)
    return replace(options_for_cases(cases, file=vault.folder, limit=limit), vault=vault)


def options_for_cases(
    cases: Sequence[Case],
    *,
    file: Path | None = None,
    split: str | None = None,
    limit: tuple[int, int] | None = None,
) -> ForkRunOptions:
    """Returns options for the chosen cases. Raises `InputError` if one leaks or is unfinished."""
    chosen = _choose(cases, split, limit)
    chosen_ids = {case.id for case in chosen}
    # All cases are checked, since a chosen case may repeat one in another split.
    problems = [problem for problem in check(cases).checks if _concerns(problem, chosen_ids)]
    blocking = [problem for problem in problems if problem.stops_a_run]
    if blocking:
        raise InputError(_refusal(blocking))
    return ForkRunOptions(chosen, problems, file)


def _choose(cases: Sequence[Case], split: str | None, limit: tuple[int, int] | None) -> list[Case]:
    chosen = list(cases)
    if split:
        name = split_name(split)
        chosen = [case for case in cases if case.split == name]
        if not chosen:
            known = {case.split for case in cases if case.split}
            advice = suggestion(name, known) if known else "No case has a split."
            raise InputError(f'There is no split "{split}". {advice}')
    if limit:
        start, stop = limit
        if start >= len(chosen):
            raise InputError(f"--limit starts past the last of the {len(chosen)} cases.")
        chosen = chosen[start:stop]
    return chosen


def _concerns(problem: Problem, chosen_ids: set[str]) -> bool:
    """Returns whether a problem is about a chosen case, the whole set, or overlapping splits."""
    if problem.case is None or problem.case in chosen_ids:
        return True
    return problem.check == "duplicate" and problem.status == "fail"


def _refusal(problems: list[Problem]) -> str:
    has_leak = any(problem.check in LEAK_CHECKS for problem in problems)
    cause = "leaks" if has_leak else "cannot be scored"
    lines = [f"Nothing was run, because a case {cause}."]
    for problem in problems[:_MAX_PROBLEMS_LISTED]:
        lines.append(f'  {problem.place}, case "{problem.case}": {problem.evidence}')
    if len(problems) > _MAX_PROBLEMS_LISTED:
        lines.append(f"`proctor forks check` lists all {len(problems):,}.")
    if has_leak:
        lines.append("If a passage was known before the decision, put it in the case's `allow`.")
    return "\n".join(lines)
