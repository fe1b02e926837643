"""What one run of forks will ask, settled before Inspect is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.files.privacy import is_in_private_folder
from inspect_proctor.forks.cases.case import Case
from inspect_proctor.forks.cases.from_row import split_name
from inspect_proctor.forks.cases.in_vault import cases_in, live_cases
from inspect_proctor.forks.cases.read_cases import read_cases
from inspect_proctor.forks.checks.check_cases import LEAKS, Problem, check
from inspect_proctor.forks.run.load_candidate import Candidate
from inspect_proctor.vault.storage.vault_file import Vault, is_vault, open_vault

_MOST_LISTED = 10


@dataclass(frozen=True)
class ForkRunOptions:
    cases: Sequence[Case]
    problems: Sequence[Problem]
    """What the checks found that does not stop a run."""
    file: Path | None = None
    page: Path | None = None
    """The HTML page, which shows the answers."""
    seed: int = 0
    repeats: int = 1
    options_only: bool = False
    candidate: Candidate | None = None
    tools: Sequence[str] = ()
    vault: Vault | None = None

    @property
    def is_cut_from_private_run(self) -> bool:
        """Whether the cases lie in a private run's folder, where `forks cut` offers to put them."""
        return bool(self.file and is_in_private_folder(self.file))

    @property
    def is_private(self) -> bool:
        """Whether any case is a vault's private item, or was cut from a run on one."""
        if self.is_cut_from_private_run:
            return True
        return any(case.label and case.label.split != "public" for case in self.cases)


def cases_to_check(path: Path, key: Path | None) -> list[Case]:
    return live_cases(open_vault(path, key)) if is_vault(path) else read_cases(path)


def admit_from(
    path: Path,
    *,
    split: str | None = None,
    limit: tuple[int, int] | None = None,
    release: int | None = None,
    key: Path | None = None,
) -> ForkRunOptions:
    """`path` is a file of cases, or a vault."""
    if not is_vault(path):
        if release is not None or key is not None:
            raise InputError(f"--release and --key are for a vault, and {path} is not one.")
        return admit(read_cases(path), file=path, split=split, limit=limit)
    vault = open_vault(path, key)
    cases = cases_in(vault, split, release)
    return replace(admit(cases, file=vault.folder, limit=limit), vault=vault)


def admit(
    cases: Sequence[Case],
    *,
    file: Path | None = None,
    split: str | None = None,
    limit: tuple[int, int] | None = None,
) -> ForkRunOptions:
    """Raises `InputError` if a chosen case leaks, or cannot be scored."""
    chosen = [case for case in cases if not split or case.split == split_name(split)]
    if split and not chosen:
        known = {case.split for case in cases if case.split}
        advice = suggestion(split_name(split), known) if known else "No case has a split."
        raise InputError(f'There is no split "{split}". {advice}')
    if limit and limit[0] >= len(chosen):
        raise InputError(f"--limit starts past the last of the {len(chosen)} cases.")
    chosen = chosen[slice(*limit)] if limit else chosen
    # All are checked, since a chosen case may repeat one in another split.
    ids = {None, *(case.id for case in chosen)}
    problems = [x for x in check(cases).checks if x.case in ids or _spoils_a_split(x)]
    if stops := [each for each in problems if each.stops_a_run]:
        leaks = any(each.check in LEAKS for each in stops)
        lines = [
            f"Nothing was run, because a case {'leaks' if leaks else 'cannot be scored'}.",
            *(f'  {x.place}, case "{x.case}": {x.evidence}' for x in stops[:_MOST_LISTED]),
            f"`proctor forks check` lists all {len(stops):,}." * (len(stops) > _MOST_LISTED),
            "If a passage was known before the decision, put it in the case's `allow`." * leaks,
        ]
        raise InputError("\n".join(filter(None, lines)))
    return ForkRunOptions(chosen, problems, file)


def _spoils_a_split(problem: Problem) -> bool:
    return problem.check == "duplicate" and problem.status == "fail"
