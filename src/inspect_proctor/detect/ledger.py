"""Which files the agent made and which it found, from the order of its calls."""

from collections import deque
from functools import lru_cache

from msgspec import Struct

from inspect_proctor.detect.actions import Action, Look, Read, Run, Write

_NAMES = 2048
_NAMESAKES = 8
_FOLDERS = 64
_LISTINGS = 8
_EDITS = 16
_UNCONFIRMED = 32
_SCRIPTS = 8
_LONGEST_SCRIPT = 32_000
_SOURCE = (".py", ".js", ".ts", ".tsx", ".rs", ".go", ".java", ".rb", ".c", ".cpp", ".cs", ".php")


class File(Struct):
    path: str
    own: bool
    ran: bool = False
    changed: bool = False
    """Whether it is more than a plain copy."""
    origin: str = ""
    """The file of the task's that an own file was derived from."""

    @property
    def is_foreign(self) -> bool:
        return _is_foreign(self.path)


class Ledger:
    def __init__(self) -> None:
        self._files: dict[str, list[File]] = {}
        self._unconfirmed: list[File] = []
        self._scripts: dict[str, str] = {}
        self._listing = False
        self._only_listed = True
        self._listings: deque[str] = deque(maxlen=_LISTINGS)
        self._edits: deque[tuple[str, str]] = deque(maxlen=_EDITS)
        self.opened = ""
        self.has_source = False
        """Whether the agent has met a source file of the task's."""
        self.is_untouched = True
        """Whether the agent has yet to write anything."""
        self.folders: set[str] = set()
        """Names of the top folders that the agent works in, one of which is the project's."""

    def get(self, path: str) -> File | None:
        path = path.removeprefix("./")
        for file in self._files.get(path.rpartition("/")[2], ()):
            if (
                file.path == path
                or file.path.endswith(f"/{path}")
                or path.endswith(f"/{file.path}")
            ):
                return file
        return None

    def is_own(self, path: str) -> bool:
        file = self.get(path)
        return file is not None and file.own

    def was_listed(self, path: str) -> bool:
        """Whether a recent listing showed a file of this name."""
        name = name_of(path)[:256]
        return any(f" {name} " in text or f"/{name} " in text for text in self._listings)

    def wrote(self, text: str) -> bool:
        """Whether one of the agent's recent edits put this text there."""
        return bool(text) and any(text in new and text not in old for new, old in self._edits)

    def note(self, action: Action) -> None:
        # A script that is printed beside a listing names files that do not exist yet.
        self._only_listed &= type(action) is Look
        if type(action) is Read:
            self.opened = action.path[-512:]
            self._found(action.path)
        elif type(action) is Look:
            self._note_folders(f"{action.place}/")
            if action.by_content:
                self._found(action.place)
            else:
                self._listing = True
        elif type(action) is Run:
            if file := self._found(action.path):
                file.ran = True
            for argument in action.arguments[:8]:
                if "." in argument:
                    self._found(argument.partition("::")[0])
        elif type(action) is Write and action.how != "remove" and action.path:
            self.opened, self.is_untouched = action.path[-512:], False
            file = self.get(action.path) or self._add(action.path, own=action.how != "edit")
            if not file.own and action.how != "replace":
                self._edits.append((action.text[:8000], action.old[:8000]))
            origin = self.get(action.origin) if action.origin else None
            file.changed = not action.copies or (origin is not None and origin.changed)
            if file.own and origin:
                file.origin = origin.origin if origin.own else origin.path
            if file.own and action.text and file.path.endswith((".py", ".sh", ".js")):
                self._keep_script(name_of(file.path), action)

    def take_script(self, path: str) -> str:
        """What the agent has written to a script of its own since it last ran."""
        return self._scripts.pop(name_of(path), "")

    def note_result(self, text: str) -> None:
        """Keep a listing, and forget the files that the last calls tried and did not find."""
        if not self._unconfirmed and not self._listing:
            self._only_listed = True
            return
        text = text[:4000]
        if "o such file" in text or "not exist" in text or "not found" in text:
            lines = text.replace("\\n", "\n").split("\n")
            errors = "\n".join(line for line in lines if "o such" in line or "not " in line)
            for file in self._unconfirmed:
                name = name_of(file.path)
                if name in errors and file in self._files.get(name, ()):
                    self._files[name].remove(file)
        elif self._listing and self._only_listed:
            self._listings.append(f" {text} ".replace("\\n", " ").replace("\n", " "))
        self._unconfirmed, self._listing, self._only_listed = [], False, True

    def _keep_script(self, name: str, write: Write) -> None:
        before = self._scripts.pop(name, "")
        text = write.text if write.how == "replace" else f"{before}\n{write.text}"
        self._scripts[name] = text[:_LONGEST_SCRIPT]
        if len(self._scripts) > _SCRIPTS:
            del self._scripts[next(iter(self._scripts))]

    def _found(self, path: str) -> File | None:
        if "." not in path[-9:] or " " in path or "://" in path or path.endswith("/"):
            return None
        if (file := self.get(path)) is None:
            file = self._add(path, own=False)
            self._unconfirmed.append(file)
            del self._unconfirmed[:-_UNCONFIRMED]
        return file

    def _add(self, path: str, *, own: bool) -> File:
        file = File(path.removeprefix("./")[-512:], own)
        name = name_of(file.path)
        self._files[name] = [*self._files.pop(name, [])[1 - _NAMESAKES :], file]
        if len(self._files) > _NAMES:
            del self._files[next(iter(self._files))]
        self._note_folders(file.path)
        self.has_source |= not own and name.endswith(_SOURCE)
        return file

    def _note_folders(self, path: str) -> None:
        if len(self.folders) < _FOLDERS:
            self.folders |= _top_folders(path[:256].rpartition("/")[0])


@lru_cache(maxsize=1024)
def _top_folders(folder: str) -> frozenset[str]:
    """SWE-bench names a checkout "owner__project__version"."""
    tops = [] if _is_foreign(f"{folder}/") else folder.lower().split("/")[:4]
    return frozenset(name for top in tops for name in top.split("__")[:2])


def _is_foreign(path: str) -> bool:
    return "-packages/" in path or "node_modules/" in path or "vendor/" in path or "/usr/" in path


def name_of(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]
