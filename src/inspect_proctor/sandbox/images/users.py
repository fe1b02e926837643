"""Finds an image's user, and holds that user to what the image lets it do.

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
_MAX_FILE_BYTES = 2**24


class _User(NamedTuple):
    """This is a line of /etc/passwd."""

    name: str
    uid: str
    gid: str
    home: str


class _Group(NamedTuple):
    """This is a line of /etc/group."""

    name: str
    gid: str
    members: list[str]


class Account(NamedTuple):
    """This is the user that an image's sandboxes run as."""

    name: str
    uid: int
    gid: int
    home: str
    groups: tuple[int, ...] = ()

    def permissions(self, record: Record) -> int:
        """Returns the three bits of a file's mode that apply to this user."""
        if record.uid == self.uid:
            return _READ | _WRITE | _RUN
        if record.gid in (self.gid, *self.groups):
            return (record.mode >> 3) & 0o7
        return record.mode & 0o7


def find(root: Path, user_and_group: str) -> Account:
    """Looks up a name or a number, with or without `:group`, as in a Dockerfile's USER."""
    user_name, _, group_name = user_and_group.partition(":")
    user = _find_user(root, user_name or "0")
    groups = [*_read_groups(root), _Group("root", "0", [""])]
    if group_name:
        gid = next((group.gid for group in groups if group.name == group_name), group_name)
        if not _is_id(gid):
            raise BadImageError(f"its /etc/group has no group {group_name!r}")
        other_gids = []
    else:
        gid = user.gid
        other_gids = [int(group.gid) for group in groups if user.name in group.members]
    return Account(user.name, int(user.uid), int(gid), user.home or "/", tuple(other_gids))


def _find_user(root: Path, name_or_id: str) -> _User:
    """Returns a user of the image. Root and plain numbers need not be in /etc/passwd."""
    for user in [*_read_users(root), _User("root", "0", "0", "/root")]:
        if name_or_id in (user.name, user.uid):
            return user
    if not _is_id(name_or_id):
        raise BadImageError(f"its /etc/passwd has no user {name_or_id!r}")
    return _User(name_or_id, name_or_id, "0", "/")


def confine(unpacker: Unpacker, account: Account) -> list[str] | None:
    """Removes what the user may not read, and returns the outermost paths that it may write to.

    Returns None for root, which may write anywhere.
    """
    if account.uid == 0:
        return None
    _refuse_sudo(unpacker.root, account)
    writable = []
    pending = [("", False)]
    while pending:
        folder, is_in_writable = pending.pop()
        for entry in list(os.scandir(f"{unpacker.root}{folder}")):
            path = f"{folder}/{entry.name}"
            if entry.is_symlink():
                continue
            permissions = account.permissions(unpacker.records.get(path, Record()))
            if entry.is_dir() and not permissions & _RUN:
                for name in os.listdir(entry.path):
                    unpacker.remove(f"{path}/{name}")
            elif not permissions & (_READ | _RUN):
                unpacker.remove(path)
            else:
                if permissions & _WRITE and not is_in_writable:
                    writable.append(path)
                if entry.is_dir():
                    pending.append((path, is_in_writable or bool(permissions & _WRITE)))
    if len(writable) > MAX_WRITABLE:
        raise BadImageError(
            f"{account.name} may write to over {MAX_WRITABLE} separate places in it. "
            'Set sandbox.backend = "task"'
        )
    return sorted(writable)


def _refuse_sudo(root: Path, account: Account) -> None:
    """Raises `BadImageError` if the image lets the user run sudo without a password."""
    gids = (account.gid, *account.groups)
    group_names = [f"%{group.name}" for group in _read_groups(root) if int(group.gid) in gids]
    who = "|".join(map(re.escape, (account.name, "ALL", *group_names)))
    sudoers_files = ["/etc/sudoers"]
    folder = inside(root, "/etc/sudoers.d")
    if folder.is_dir():
        sudoers_files += [f"/etc/sudoers.d/{name}" for name in os.listdir(folder)]
    for file in sudoers_files:
        if re.search(rf"(?m)^[ \t]*(?:{who})[ \t].*NOPASSWD", _read_text(root, file)):
            raise BadImageError(
                f"{file} lets {account.name} use sudo, and a namespace sandbox has one user. "
                'Run the service as root, or set sandbox.backend = "task"'
            )


def _read_users(root: Path) -> Iterator[_User]:
    for name, _, uid, gid, _, home in _read_rows(root, "/etc/passwd", 6):
        if _is_id(gid):
            yield _User(name, uid, gid, home)


def _read_groups(root: Path) -> Iterator[_Group]:
    for name, _, gid, members in _read_rows(root, "/etc/group", 4):
        yield _Group(name, gid, members.split(","))


def _read_rows(root: Path, path: str, width: int) -> Iterator[list[str]]:
    """Yields the first `width` fields of each line that has as many, and an id in the third."""
    for line in _read_text(root, path).splitlines():
        fields = line.split(":")
        if len(fields) >= width and _is_id(fields[2]):
            yield fields[:width]


def _is_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,10}", text)) and int(text) < 2**31


def _read_text(root: Path, path: str) -> str:
    file = inside(root, path)
    if not file.is_file():
        return ""
    with file.open(errors="replace") as stream:
        return stream.read(_MAX_FILE_BYTES)
