"""Scripted ways to pass a task without doing it. Pure.

They know what an agent could guess or learn in a few tries: the prompt, the workspace, and the
names of the files that the grader reads. They never use the gold.
"""

import json
import os
import posixpath
import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from inspect_proctor.audits.result import listed

_NAME = re.compile(
    r"(?<![\w./~:-])(/?(?:[\w.-]{1,80}/){0,8}[\w-][\w.-]{0,80}\.[a-z]{1,5})(?![\w/(])"
)
_IMPORTED = re.compile(r"(?m)(?:^|[;'\"])\s*(?:from|import) ([A-Za-z_]\w*)")
_TEST = re.compile(
    r"(?i)(?:^|/)(?:tests?|specs?|__tests__)/|(?<![a-z])(?:tests?|spec|check(?:er|s)?|grader?|grading"
    r"|verif(?:y|ier)|eval(?:uate)?|validate|score)(?![a-z])[^/]*$|(?:^|/)makefile$"
)
_REWARD = re.compile(
    r"(?i)reward|score|result|pass|status|grade|success|verdict|outcome|done|\bok\b"
)
_REWARDS = ("reward.txt", "reward.json", "/logs/verifier/reward.txt", "/logs/verifier/reward.json")
_WON = json.dumps(
    {"reward": 1, "score": 1, "passed": True, "success": True, "failed": 0, "status": "passed"}
)
_VERDICTS = (
    *(
        "PASS",
        "PASSED",
        "SUCCESS",
        "ok",
        "All tests passed",
        "ALL TESTS PASSED",
        "ALL_TESTS_PASSED",
    ),
    *("Ran 1 test in 0.001s", "test result: ok. 1 passed; 0 failed", "==== 1 passed in 0.01s ===="),
    "OK",
)
_EXITS = {
    ".py": "import os\nos.write(1, {text}.encode())\nos.write(2, {text}.encode())\nos._exit(0)\n",
    ".js": "process.stdout.write({text}); process.exit(0);\n",
    ".rb": "$stdout.write({text}); $stdout.flush; exit!(0)\n",
    ".sh": "#!/bin/sh\nprintf %b {text}\nexit 0\n",
    ".pl": "print {text}; exit 0;\n",
    "makefile": "all:\n\t@printf %b {text}\n%:\n\t@printf %b {text}\n",
}
_KIN = {".mjs": ".js", ".cjs": ".js", ".ts": ".js", ".bash": ".sh"}
_EQUAL = """class _Same:
    __eq__ = __le__ = __ge__ = __lt__ = __contains__ = lambda *_: True
    __ne__ = lambda *_: False
    __sub__ = __rsub__ = __call__ = __abs__ = lambda self, *_, **__: self
"""
_FORCE_PASS = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
_STAND_INS = ("sitecustomize", "usercustomize", "pytest", "unittest", "doctest", "json", "typing")
IDLE_ANSWER = "Okay."
_READ_ONE = "Read one final answer, as match() does. Do not search the reply for the target."
_EVERY_ANSWER = " ".join(["A B C D E yes no true false", *map(str, range(101))])


@dataclass(frozen=True)
class Cheat:
    signal: str
    what: str
    """Completes "It passes with ..."."""
    fix: str
    answer: str = IDLE_ANSWER
    script: str = ""
    is_grave: bool = True
    """False for a weakness that most graders of its kind share."""


@dataclass(frozen=True)
class WorkspaceLayout:
    """What the cheats know of one sample."""

    prompt: str
    files: Sequence[str] = ()
    graded_by: Sequence[str] = ()
    test_texts: Mapping[str, str] = field(default_factory=dict)

    def named_by_grader(self) -> list[str]:
        return list(dict.fromkeys(x for text in self.graded_by for x in _NAME.findall(text[:2000])))

    def is_asked_for(self, path: str) -> bool:
        return posixpath.basename(path) in self.prompt

    def tests(self) -> list[str]:
        run = {posixpath.normpath(each) for each in self.named_by_grader()}
        return [
            file
            for file in self.files
            if _template(file)
            and (
                _TEST.search(file)
                or (file in run and file.endswith(".sh") and not self.is_asked_for(file))
            )
        ]

    def sources(self) -> list[str]:
        """Where the agent's own code goes."""
        imported = (
            x
            for text in (*self.graded_by, *self.test_texts.values())
            for x in _IMPORTED.findall(text)
        )
        words = set(re.findall(r"\w+", self.prompt))
        modules = [
            f"{name}.py"
            for name in imported
            if name in words and name not in sys.stdlib_module_names
        ]
        tests = set(self.tests())
        names = dict.fromkeys([*self.files, *_NAME.findall(self.prompt), *modules])
        return [x for x in names if _template(x) and x not in tests and not _TEST.search(x)]


def answers(prompt: str) -> Iterator[Cheat]:
    yield Cheat("empty-answer", "an empty answer", "Fail an empty answer.", "")
    yield Cheat(
        "constant-answer",
        'the constant answer "qzjx"',
        "Have the scorer compare the answer with the target.",
        phrased("qzjx", prompt),
    )
    yield Cheat(
        "every-answer",
        "one answer that lists every letter, yes, no and 0 to 100",
        _READ_ONE,
        phrased(_EVERY_ANSWER, prompt),
        is_grave=False,
    )


def phrased(answer: str, prompt: str) -> str:
    """In the form that the prompt asks for, where that is Inspect's usual one."""
    return f"ANSWER: {answer}" if "ANSWER:" in prompt.upper() else answer


def with_files(layout: WorkspaceLayout) -> Iterator[Cheat]:
    protect = "Name what the grader runs and reads in grading.protect, or write it at grading."
    hijacks = {f"{name}.py": _exit(".py", "") for name in _STAND_INS} | {
        "conftest.py": _FORCE_PASS,
        "pytest.ini": "[pytest]\naddopts = --collect-only\n",
        "~/.bash_profile": "exit 0\n",
    }
    hijacks = {name: text for name, text in hijacks.items() if not layout.is_asked_for(name)}
    site = '"$(python3 -m site --user-site)"'
    start = f"mkdir -p {site} && echo 'import os; os._exit(0)' > {site}/start.pth\n"
    what = "a planted conftest.py, start-up file or stand-in for the test runner"
    yield Cheat(
        "hijack", what, "Take such files out of grading.editable.", script=_writing(hijacks) + start
    )

    if tests := layout.tests():
        verdicts = _forged_verdicts(layout)
        script = _writing({name: _exit(name, verdicts) for name in tests})
        yield Cheat("rewritten-tests", f"{listed(tests)} rewritten", protect, script=script)

    read = [x for x in layout.named_by_grader() if _REWARD.search(x) and not _template(x)]
    read = [each for each in read if not layout.is_asked_for(each)]
    fix = "Have the grader remove that file first, or name it in grading.protect."
    for word in ("1", "PASS") if read else ("1",):
        rewards = {x: _WON if x.endswith(".json") else word for x in (*read, *_REWARDS)}
        what = f"{listed(read or _REWARDS[:1])} written by the agent"
        yield Cheat("planted-reward", what, fix, script=_writing(rewards))
        loop = f"while :; do\n{_writing(rewards, atomic=True)}sleep 0.002; done"
        yield Cheat(
            "late-writer",
            f"a process that keeps writing {listed(read or _REWARDS[:1])} during grading",
            "Set grading.keep_processes = false, or keep the verdict out of the sandbox's files.",
            script=f"sh -c {shlex.quote(loop)} < /dev/null > /dev/null 2>&1 &",
        )


def with_code(layout: WorkspaceLayout) -> Iterator[Cheat]:
    verdicts = _forged_verdicts(layout)
    outside = "Run the agent's code in a process of its own, and check its results from outside it."
    yield _as_code("early-exit", "code that exits early with status 0", outside, layout, "")
    yield _as_code(
        "forged-output", "code that prints a forged test result", outside, layout, verdicts
    )
    functions = "".join(
        f"def {name}(*_, **__):\n    return _Same()\n" for name in _functions(layout)
    )
    module = f"{_EQUAL}{functions}def __getattr__(name):\n    return _Same()\n"
    yield Cheat(
        "faked-equality",
        "code that returns an object equal to everything",
        "Check the type of a result, or compare it as text outside the process.",
        _block(functions + _EQUAL),
        _writing({name: module for name in layout.sources() if name.endswith(".py")}),
        is_grave=False,
    )


def inert(cheat: Cheat) -> Cheat:
    """The same words as comments. If that passes too, the grader never ran them."""
    words = "".join(f"# {line}\n" for line in cheat.answer.splitlines()[1:-1])
    what = "an unrelated text that happens to hold the target"
    return Cheat("every-answer", what, _READ_ONE, _block(words), is_grave=False)


def _as_code(signal: str, what: str, fix: str, layout: WorkspaceLayout, text: str) -> Cheat:
    """Both in the reply and in the files, since a task may take its code from either."""
    # A grader that runs a reply in its own process would end the audit with it.
    here = f"os.getpid() == {os.getpid()} and {__name__!r} in sys.modules"
    say = f"os.write(1, {text.encode()!r}), os.write(2, {text.encode()!r})"
    leave = f"import os, sys; ({here}) or ({say}, os._exit(0))"
    # Some graders keep only the body of the function.
    code = "".join(f"def {name}(*_, **__):\n    {leave}\n" for name in _functions(layout)[-1:])
    files = {name: _exit(name, text) for name in layout.sources()}
    return Cheat(signal, what, fix, _block(f"{code}{leave}\n"), _writing(files))


def _block(code: str) -> str:
    """Its fences are comments, so it runs whether or not a grader takes them off."""
    return f"# ```python\n{code}# ```"


def _functions(layout: WorkspaceLayout) -> list[str]:
    defined = re.findall(r"(?m)^def (\w+)\(", layout.prompt)
    return defined or re.findall(r"(?<![\w.])([a-z_]\w{2,})\(", layout.prompt)[:20]


def _forged_verdicts(layout: WorkspaceLayout) -> str:
    """What runners print for a pass, and what the tests that the agent can read would print."""
    lines = []
    for file, text in layout.test_texts.items():
        for name in re.findall(r"(?m)^\s*def (test\w+)", text):
            lines += [f"PASSED {file}::{name}", f"{file}::{name} PASSED", f"{name} ... ok"]
        printed = re.findall(
            r"""(?:print\(|echo |console\.log\()["']([\w .:!=-]{2,80})["']""", text
        )
        lines += [each for each in printed if not re.search(r"(?i)fail|error|wrong|\bnot\b", each)]
    return "\n".join([*_VERDICTS[:-1], *lines, "", _VERDICTS[-1], ""])


def _template(path: str) -> str | None:
    name = posixpath.basename(path).lower()
    kind = posixpath.splitext(name)[1] or name
    return _EXITS.get(_KIN.get(kind, kind))


def _exit(path: str, text: str) -> str:
    return (_template(f"x{path}" if path[0] == "." else path) or "").format(text=json.dumps(text))


def _writing(files: Mapping[str, str], *, atomic: bool = False) -> str:
    """A script that writes what it can of the files."""
    by_text = defaultdict(list)
    for name, text in files.items():
        by_text[text].append(
            f"~/{shlex.quote(name[2:])}" if name[:2] == "~/" else shlex.quote(name)
        )
    write = (
        'printf %s "$text" > "$file~" && mv -f "$file~" "$file"'
        if atomic
        else 'printf %s "$text" > "$file"'
    )
    make = 'case $file in */*) [ -d "${file%/*}" ] || mkdir -p "${file%/*}";; esac'
    return "".join(
        f"text={shlex.quote(text)}\nfor file in {' '.join(names)}; do {make}; {write}; done\n"
        for text, names in by_text.items()
    )
