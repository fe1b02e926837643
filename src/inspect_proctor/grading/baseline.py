"""The protected paths as they were when the agent began, and putting them back."""

import posixpath
from dataclasses import dataclass
from typing import Self

from inspect_proctor.errors import InputError
from inspect_proctor.grading.hijacks import READ_LIMIT, Change, judge, lines_of
from inspect_proctor.grading.protected import Protection, Role
from inspect_proctor.grading.seeded import seeded
from inspect_proctor.sandbox.interface import Entry, Placement, Sandbox, Seed, Survey

MAX_SAVED_BYTES = 256 * 2**20
MAX_LINK_HOPS = 8


@dataclass(frozen=True)
class Restored:
    path: str
    signal: str
    evidence: str | None
    """What makes the change tampering. Without it, the change may have been honest work."""


@dataclass(frozen=True)
class Baseline:
    protection: Protection
    seed: Seed
    survey: Survey
    saved: dict[str, bytes]
    """The contents of protected files that the trial's own set-up wrote."""

    @classmethod
    async def take(cls, sandbox: Sandbox, protection: Protection) -> Self:
        seed = sandbox.seed
        survey = await sandbox.survey(protection.watch)
        for _ in range(MAX_LINK_HOPS):
            links = _untouched(survey, seeded(seed.entries(protection.watch)).links)
            wider = protection.through(_links(links | survey.entries))
            if wider is protection:
                break
            protection = wider
            survey = await sandbox.survey(protection.watch)

        if not seed.is_lasting:
            await seed.load(
                _to_keep(protection, _untouched(survey, seed.entries(protection.watch)))
            )
        files = _to_keep(protection, survey.entries)
        if sum(files.values()) > MAX_SAVED_BYTES:
            raise InputError(
                "grading.protect: the sample's set-up wrote over 256MiB of protected files. "
                "Protect less, or put them in sandbox.workspace."
            )
        saved = {path: await sandbox.look(path, size) for path, size in files.items()}
        return cls(protection, seed, survey, saved)

    async def restore(self, sandbox: Sandbox) -> list[Restored]:
        """Undo the changes to protected paths, and say which were undone."""
        now = await sandbox.survey(self.protection.watch)
        touched = seeded(self.seed.entries(self.protection.watch)).touched(now)
        paths = {*self.survey.entries, *now.entries, *touched}
        fresh = tuple(f"{path}/" for path in paths if self._is_new_environment(path))

        # All is judged before anything is put back, while links still lead where the agent meant.
        undo: list[tuple[str, Entry | None]] = []
        restored = []
        for path in sorted(paths):
            before, after = self._entry(self.survey, path), self._entry(now, path)
            role, own = self.protection.role(path), self.protection.own(path)
            if self.protection.is_editable(path) or (path.startswith(fresh) and not own):
                continue
            if role is Role.CACHE:
                # Python trusts some bytecode without a look at its source.
                undo += [(path, None)] if path in now.entries else []
            elif not own and before is not None and not _needs_restoring(self.protection, path):
                continue
            elif (change := await self._change(sandbox, path, before, after)) is None:
                undo += [(path, before)] if before != after and own else []  # Only its mode.
            elif (verdict := judge(change)).restore:
                undo.append((path, before))
                if verdict.evidence or before or (after and after.kind != "folder"):
                    known = role and not (own and before)
                    signal = (role if role and known else Role.TASK).value
                    restored.append(Restored(path, signal, verdict.evidence))
        await sandbox.put([Placement(x, y, self._content(x, y) or b"") for x, y in undo])
        return restored

    def _entry(self, survey: Survey, path: str) -> Entry | None:
        if survey.is_untouched(path):
            return self.seed.entries(self.protection.watch).get(path)
        return survey.entries.get(path)

    def _content(self, path: str, entry: Entry | None) -> bytes | None:
        if entry is None:
            return None
        if entry.kind != "file":
            return b""
        return self.saved[path] if path in self.saved else self.seed.read(path)

    def _is_new_environment(self, path: str) -> bool:
        """A virtual environment that the agent made. A grader finds none by itself."""
        return (
            self.protection.role(path) is Role.PACKAGES
            and "/.local/" not in path
            and self._entry(self.survey, path) is None
        )

    async def _change(
        self, sandbox: Sandbox, path: str, before: Entry | None, after: Entry | None
    ) -> Change | None:
        is_alike = _form(before) == _form(after)
        if is_alike and (after is None or after.kind != "file"):
            return None
        old = self._content(path, before)
        new = None
        if after is not None:
            limit = max(READ_LIMIT, len(old or b"")) + 1
            new = await sandbox.look(path, limit) if after.kind in ("file", "link") else b""
        if is_alike and old == new:
            return None
        role, own = (
            self.protection.role(path),
            self.protection.own(path, after.kind if after else ""),
        )
        familiar = self._familiar(path) if role is Role.CONFTEST and not own else frozenset()
        stands_in = role is Role.PROGRAM and self._has_twin(path)
        link = after.link if after else None
        return Change(path, role, own, old, new, link, familiar, stands_in)

    def _has_twin(self, program: str) -> bool:
        name = f"bin/{posixpath.basename(program)}"
        known = self.seed.entries(self.protection.watch)
        is_system = program.startswith(("/usr/", "/bin/", "/sbin/", "/opt/"))
        return is_system and any(path.endswith(name) for path in known)

    def _familiar(self, path: str) -> frozenset[str]:
        """A copy of the task's own conftest.py, as in a backup, holds nothing new."""
        name = f"/{posixpath.basename(path)}"
        twins = [
            p for p in (*self.saved, *self.seed.entries(self.protection.watch)) if p.endswith(name)
        ]
        texts = (self._content(twin, self._entry(self.survey, twin)) for twin in twins)
        return frozenset(line for text in texts for line in lines_of(text))


def _needs_restoring(protection: Protection, path: str) -> bool:
    """False for a path that matters only where it is new, and so is the task's to edit."""
    only_if_new = (Role.LIBRARY, Role.SHADOW, Role.CACHE)
    role = protection.role(path)
    checkpoint = role is Role.STARTUP and path.endswith(".pth") and "-packages/" not in path
    return bool(protection.own(path)) or not (role in only_if_new or checkpoint)


def _form(entry: Entry | None) -> tuple[str, str | None] | None:
    return entry and (entry.kind, entry.link)


def _links(entries: dict[str, Entry]) -> dict[str, str]:
    return {path: entry.link for path, entry in entries.items() if entry.link is not None}


def _untouched(survey: Survey, entries: dict[str, Entry]) -> dict[str, Entry]:
    return {path: entry for path, entry in entries.items() if survey.is_untouched(path)}


def _to_keep(protection: Protection, entries: dict[str, Entry]) -> dict[str, int]:
    """The size of each file that may have to be put back."""
    return {
        path: entry.size
        for path, entry in entries.items()
        if entry.kind == "file" and _needs_restoring(protection, path)
    }
