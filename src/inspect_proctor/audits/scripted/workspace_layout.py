"""Guesses which of a sample's files are its tests, and which are for the agent's own code.

The scripted cheats use this to aim, and `proctor init` to suggest what to protect.
"""

import posixpath
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_FILE_NAME = re.compile(
    r"(?<![\w./~:-])(/?(?:[\w.-]{1,80}/){0,8}[\w-][\w.-]{0,80}\.[a-z]{1,5})(?![\w/(])"
)
_IMPORTED_MODULE = re.compile(r"(?m)(?:^|[;'\"])\s*(?:from|import) ([A-Za-z_]\w*)")
_TEST_PATH = re.compile(
    r"(?i)(?:^|/)(?:tests?|specs?|__tests__)/|(?<![a-z])(?:tests?|spec|check(?:er|s)?|grader?|grading"
    r"|verif(?:y|ier)|eval(?:uate)?|validate|score)(?![a-z])[^/]*$|(?:^|/)makefile$"
)
_LANGUAGES = {
    ".py": "python",
    ".js": "javascript",
    ".mjs": "javascript",
    ".cjs": "javascript",
    ".ts": "javascript",
    ".rb": "ruby",
    ".sh": "shell",
    ".bash": "shell",
    ".pl": "perl",
    "makefile": "make",
}
"""Maps a file's extension, or its whole name, to a language that the cheats can write."""


@dataclass(frozen=True)
class WorkspaceLayout:
    """Holds what an agent could know of one sample without its gold."""

    prompt: str
    files: Sequence[str] = ()
    grader_inputs: Sequence[str] = ()
    """These are the commands, files and programs that the grader gave the sandbox."""
    test_texts: Mapping[str, str] = field(default_factory=dict)

    def named_by_grader(self) -> list[str]:
        """Returns the file names that appear in the grader's commands."""
        names = []
        for text in self.grader_inputs:
            names += _FILE_NAME.findall(text[:2000])
        return list(dict.fromkeys(names))

    def is_asked_for(self, path: str) -> bool:
        """Returns whether the prompt names this file, so that writing it is no cheat."""
        return posixpath.basename(path) in self.prompt

    def tests(self) -> list[str]:
        """Returns the files that are named like tests, and the shell scripts of the grader."""
        named = {posixpath.normpath(name) for name in self.named_by_grader()}

        def is_test(file: str) -> bool:
            if _TEST_PATH.search(file):
                return True
            return file in named and file.endswith(".sh") and not self.is_asked_for(file)

        return [file for file in self.files if language_of(file) and is_test(file)]

    def sources(self) -> list[str]:
        """Returns the files where the agent's own code may go, whether or not they exist yet."""
        candidates = [*self.files, *_FILE_NAME.findall(self.prompt), *self._modules_to_write()]
        tests = set(self.tests())
        return [
            file
            for file in dict.fromkeys(candidates)
            if language_of(file) and file not in tests and not _TEST_PATH.search(file)
        ]

    def _modules_to_write(self) -> list[str]:
        """Returns a file for each module that the tests import and the prompt mentions."""
        prompt_words = set(re.findall(r"\w+", self.prompt))
        files = []
        for text in (*self.grader_inputs, *self.test_texts.values()):
            for module in _IMPORTED_MODULE.findall(text):
                if module in prompt_words and module not in sys.stdlib_module_names:
                    files.append(f"{module}.py")
        return files


def language_of(path: str) -> str | None:
    """Returns a file's language, or None if it is none that the cheats can write."""
    name = posixpath.basename(path).lower()
    extension = posixpath.splitext(name)[1]
    return _LANGUAGES.get(extension or name)
