"""Records the protected paths before the agent begins, and puts them back before grading.

`protected` says which paths those are. `hijacks.judge` decides whether a change to one of them is
undone, and whether it is evidence of tampering.
"""

import posixpath
from dataclasses import dataclass
from typing import NamedTuple, Self

from inspect_proctor.errors import InputError
from inspect_proctor.grading.hijacks import READ_LIMIT, Change, judge, lines_of
from inspect_proctor.grading.protected import PathRole, Protection
from inspect_proctor.grading.workspace_index import seed_index
from inspect_proctor.sandbox.interface import FileEntry, Placement, Sandbox, Seed, Survey

MAX_SAVED_BYTES = 256 * 2**20
MAX_LINK_HOPS = 8

_SYSTEM_FOLDERS = ("/usr/", "/bin/", "/sbin/", "/opt/")


@dataclass(frozen=True)
class Restored:
    """A change to a protected path that was undone, and that the trial's record should show."""

    path: str
    signal: str
    evidence: str | None
    """This says why the change is tampering. Without it, the change may have been honest work."""


class _Undo(NamedTuple):
    """The decision to put one path back."""

    path: str
    entry: FileEntry | None
    """The path becomes this, or is removed if it is None."""
    report: Restored | None = None


@dataclass(frozen=True)
class Baseline:
    """The state of one trial's protected paths when its agent began."""

    protection: Protection
    seed: Seed
    survey: Survey
    saved: dict[str, bytes]
    """These are the contents of the protected files that the trial's own set-up wrote."""

    @classmethod
    async def take(cls, sandbox: Sandbox, protection: Protection) -> Self:
        """Records the protected paths, and keeps the content that may have to be put back."""
        seed = sandbox.seed
        protection, survey = await _survey_through_links(sandbox, protection)
        if not seed.is_lasting:
            seed_entries = _untouched(survey, seed.entries(protection.watch))
            await seed.load(_restorable_file_sizes(protection, seed_entries))
        sizes = _restorable_file_sizes(protection, survey.entries)
        if sum(sizes.values()) > MAX_SAVED_BYTES:
            raise InputError(
                "grading.protect: the sample's set-up wrote over 256MiB of protected files. "
                "Protect less, or put them in sandbox.workspace."
            )
        saved = {path: await sandbox.look(path, size) for path, size in sizes.items()}
        return cls(protection, seed, survey, saved)

    async def restore(self, sandbox: Sandbox) -> list[Restored]:
        """Undoes the changes to protected paths, and returns those that are worth reporting."""
        now = await sandbox.survey(self.protection.watch)
        touched = seed_index(self._seed_entries).touched(now)
        paths = {*self.survey.entries, *now.entries, *touched}
        new_environments = tuple(f"{path}/" for path in paths if self._is_new_environment(path))

        # All is judged before anything is put back, while links still lead where the agent meant.
        undos = []
        for path in sorted(paths):
            if self.protection.is_editable(path):
                continue
            if path.startswith(new_environments) and not self.protection.own(path):
                continue
            undo = await self._decide(sandbox, path, now)
            if undo:
                undos.append(undo)
        placements = [
            Placement(undo.path, undo.entry, self._original_content(undo.path, undo.entry) or b"")
            for undo in undos
        ]
        await sandbox.put(placements)
        return [undo.report for undo in undos if undo.report]

    @property
    def _seed_entries(self) -> dict[str, FileEntry]:
        return self.seed.entries(self.protection.watch)

    async def _decide(self, sandbox: Sandbox, path: str, now: Survey) -> _Undo | None:
        """Returns how to put a path back, or None if it stays as it is."""
        role = self.protection.role(path)
        if role is PathRole.CACHE:
            # Python trusts some bytecode without a look at its source.
            if path in now.entries:
                return _Undo(path, None)
            return None

        before = self._entry(self.survey, path)
        after = self._entry(now, path)
        is_task_path = bool(self.protection.own(path))
        if not is_task_path and before is not None and not _needs_restoring(self.protection, path):
            return None
        change = await self._change(sandbox, path, before, after)
        if change is None:
            if is_task_path and before != after:  # Only its mode has changed.
                return _Undo(path, before)
            return None

        verdict = judge(change)
        if not verdict.restore:
            return None
        is_only_a_new_folder = before is None and (after is None or after.kind == "folder")
        if is_only_a_new_folder and not verdict.evidence:
            return _Undo(path, before)
        if role is None or (is_task_path and before is not None):
            role = PathRole.TASK
        return _Undo(path, before, Restored(path, role.value, verdict.evidence))

    def _entry(self, survey: Survey, path: str) -> FileEntry | None:
        """Returns what was at a path when the survey was made, or None if nothing was."""
        if survey.is_untouched(path):
            return self._seed_entries.get(path)
        return survey.entries.get(path)

    def _original_content(self, path: str, entry: FileEntry | None) -> bytes | None:
        """Returns a path's content when the agent began, given its entry of that time."""
        if entry is None:
            return None
        if entry.kind != "file":
            return b""
        if path in self.saved:
            return self.saved[path]
        return self.seed.read(path)

    def _is_new_environment(self, path: str) -> bool:
        """Returns whether a path is the package folder of a virtual environment the agent made.

        Such an environment is left alone, since a grader finds none by itself.
        """
        return (
            self.protection.role(path) is PathRole.PACKAGES
            and "/.local/" not in path
            and self._entry(self.survey, path) is None
        )

    async def _change(
        self, sandbox: Sandbox, path: str, before: FileEntry | None, after: FileEntry | None
    ) -> Change | None:
        """Describes a path's change for `judge`, or returns None if at most its mode changed."""
        is_same_kind = _is_same_kind(before, after)
        if is_same_kind and (after is None or after.kind != "file"):
            return None
        old = self._original_content(path, before)
        new = await _present_content(sandbox, path, after, max(READ_LIMIT, len(old or b"")) + 1)
        if is_same_kind and old == new:
            return None

        role = self.protection.role(path)
        own = self.protection.own(path, after.kind if after else "")
        known_lines: frozenset[str] = frozenset()
        if role is PathRole.CONFTEST and not own:
            known_lines = self._lines_of_namesakes(path)
        shadows_program = role is PathRole.PROGRAM and self._shadows_system_program(path)
        link = after.link if after else None
        return Change(path, role, own, old, new, link, known_lines, shadows_program)

    def _shadows_system_program(self, program: str) -> bool:
        """Returns whether a program in a system folder has the name of one that the seed has."""
        if not program.startswith(_SYSTEM_FOLDERS):
            return False
        ending = f"bin/{posixpath.basename(program)}"
        return any(path.endswith(ending) for path in self._seed_entries)

    def _lines_of_namesakes(self, path: str) -> frozenset[str]:
        """Returns the lines of the task's own files that have this file's name.

        A copy of the task's own conftest.py, as in a backup, holds nothing new.
        """
        ending = f"/{posixpath.basename(path)}"
        lines: set[str] = set()
        for other in (*self.saved, *self._seed_entries):
            if other.endswith(ending):
                content = self._original_content(other, self._entry(self.survey, other))
                lines.update(lines_of(content))
        return frozenset(lines)


async def _survey_through_links(
    sandbox: Sandbox, protection: Protection
) -> tuple[Protection, Survey]:
    """Extends the protection to where protected links lead, and returns it with its survey."""
    survey = await sandbox.survey(protection.watch)
    for _ in range(MAX_LINK_HOPS):
        seed_links = seed_index(sandbox.seed.entries(protection.watch)).links
        entries = _untouched(survey, seed_links) | survey.entries
        targets = {path: entry.link for path, entry in entries.items() if entry.link is not None}
        extended = protection.through(targets)
        if extended is protection:
            break
        protection = extended
        survey = await sandbox.survey(protection.watch)
    return protection, survey


async def _present_content(
    sandbox: Sandbox, path: str, entry: FileEntry | None, limit: int
) -> bytes | None:
    """Returns the start of a file or of a link's target, or None if the path is absent."""
    if entry is None:
        return None
    if entry.kind not in ("file", "link"):
        return b""
    return await sandbox.look(path, limit)


def _needs_restoring(protection: Protection, path: str) -> bool:
    """Returns whether a path that was there at the start has to be put back if it changes.

    Some paths matter only if they are new. An existing one is the agent's to edit.
    """
    if protection.own(path):
        return True
    role = protection.role(path)
    if role in (PathRole.LIBRARY, PathRole.SHADOW, PathRole.CACHE):
        return False
    # Outside a package folder, a .pth file is a PyTorch checkpoint, which Python does not run.
    is_checkpoint = role is PathRole.STARTUP and path.endswith(".pth") and "-packages/" not in path
    return not is_checkpoint


def _is_same_kind(before: FileEntry | None, after: FileEntry | None) -> bool:
    """Returns whether both are absent, or both are of one kind and have the same link target."""
    if before is None or after is None:
        return before is after
    return before.kind == after.kind and before.link == after.link


def _untouched(survey: Survey, entries: dict[str, FileEntry]) -> dict[str, FileEntry]:
    return {path: entry for path, entry in entries.items() if survey.is_untouched(path)}


def _restorable_file_sizes(protection: Protection, entries: dict[str, FileEntry]) -> dict[str, int]:
    """Returns the size of each file that may have to be put back."""
    return {
        path: entry.size
        for path, entry in entries.items()
        if entry.kind == "file" and _needs_restoring(protection, path)
    }
