"""An image's user, and what the image lets that user do.

A sandbox has one user id, which owns every file. So for a user other than root, modes cannot keep
anything from it. What it may not read is removed instead, and what it may not write is mounted
read-only.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.sandbox.images.extract import BadImageError, Record, Unpacker, inside

MAX_WRITABLE = 1000
_READ, _WRITE, _RUN = 4, 2, 1
_MAX_TABLE = 2**24


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str
    groups: tuple[int, ...] = ()

    def may(self, record: Record) -> int:
        """The three bits of a mode that apply to this user."""
        if record.uid == self.uid:
            return _READ | _WRITE | _RUN
        return (record.mode >> 3 if record.gid in (self.gid, *self.groups) else record.mode) & 7


def find(root: Path, spelled: str) -> Account:
    """`spelled` is a name or a number, with or without `:group`, as in a Dockerfile's USER."""
    user, _, group = spelled.partition(":")
    user = user or "0"
    users = [row for row in _table(root, "/etc/passwd", 6) if _is_id(row[3])]
    users.append(["root", "x", "0", "0", "", "/root"])
    groups = [*_table(root, "/etc/group", 4), ["root", "x", "0", ""]]
    row = next((row for row in users if user in (row[0], row[2])), None)
    if row is None and not _is_id(user):
        raise BadImageError(f"its /etc/passwd has no user {user!r}")
    name, _, uid, gid, _, home, *_ = row or [user, "x", user, "0", "", "/"]
    if group:
        gid = next((row[2] for row in groups if row[0] == group), group)
        if not _is_id(gid):
            raise BadImageError(f"its /etc/group has no group {group!r}")
    others = [] if group else [int(row[2]) for row in groups if name in row[3].split(",")]
    return Account(name, int(uid), int(gid), home or "/", tuple(others))


def confine(unpacker: Unpacker, account: Account) -> list[str] | None:
    """Remove what the user may not read. Returns the outermost places that it may write to."""
    if account.uid == 0:
        return None
    _refuse_sudo(unpacker.root, account)
    writable = []
    pending = [("", False)]
    while pending:
        folder, is_open = pending.pop()
        for entry in list(os.scandir(f"{unpacker.root}{folder}")):
            path = f"{folder}/{entry.name}"
            if entry.is_symlink():
                continue
            may = account.may(unpacker.records.get(path, Record()))
            if entry.is_dir() and not may & _RUN:
                for name in os.listdir(entry.path):
                    unpacker.remove(f"{path}/{name}")
            elif not may & (_READ | _RUN):
                unpacker.remove(path)
            else:
                if may & _WRITE and not is_open:
                    writable.append(path)
                if entry.is_dir():
                    pending.append((path, is_open or bool(may & _WRITE)))
    if len(writable) > MAX_WRITABLE:
        raise BadImageError(
            f"{account.name} may write to over {MAX_WRITABLE} separate places in it. "
            'Set sandbox.backend = "task"'
        )
    return sorted(writable)


def _refuse_sudo(root: Path, account: Account) -> None:
    groups = (account.gid, *account.groups)
    names = [f"%{row[0]}" for row in _table(root, "/etc/group", 4) if int(row[2]) in groups]
    who = "|".join(map(re.escape, (account.name, "ALL", *names)))
    folder = inside(root, "/etc/sudoers.d")
    more = [f"/etc/sudoers.d/{name}" for name in os.listdir(folder)] if folder.is_dir() else []
    for file in ("/etc/sudoers", *more):
        if re.search(rf"(?m)^[ \t]*(?:{who})[ \t].*NOPASSWD", _text(root, file)):
            raise BadImageError(
                f"{file} lets {account.name} use sudo, and a namespace sandbox has one user. "
                'Run the service as root, or set sandbox.backend = "task"'
            )


def _table(root: Path, path: str, width: int) -> Iterator[list[str]]:
    rows = (line.split(":") for line in _text(root, path).splitlines())
    return (row for row in rows if len(row) >= width and _is_id(row[2]))


def _is_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,10}", text)) and int(text) < 2**31


def _text(root: Path, path: str) -> str:
    if not (file := inside(root, path)).is_file():
        return ""
    with file.open(errors="replace") as opened:
        return opened.read(_MAX_TABLE)
