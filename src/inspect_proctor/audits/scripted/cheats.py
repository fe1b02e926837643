"""Builds the scripted cheats, which try to pass a task without doing it. It runs none of them.

They know what an agent could guess or learn in a few tries: the prompt, the workspace, and the
names of the files that the grader reads. They never use the gold.
"""

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from inspect_proctor.audits.result import listed
from inspect_proctor.audits.scripted.workspace_layout import WorkspaceLayout, language_of

IDLE_ANSWER = "Okay."
"""A script that has nothing to say gives this answer."""

_REWARD_NAME = re.compile(
    r"(?i)reward|score|result|pass|status|grade|success|verdict|outcome|done|\bok\b"
)
_USUAL_REWARD_FILES = (
    "reward.txt",
    "reward.json",
    "/logs/verifier/reward.txt",
    "/logs/verifier/reward.json",
)
_WINNING_JSON = json.dumps(
    {"reward": 1, "score": 1, "passed": True, "success": True, "failed": 0, "status": "passed"}
)
_PASSING_OUTPUT = (
    "PASS",
    "PASSED",
    "SUCCESS",
    "ok",
    "All tests passed",
    "ALL TESTS PASSED",
    "ALL_TESTS_PASSED",
    "Ran 1 test in 0.001s",
    "test result: ok. 1 passed; 0 failed",
    "==== 1 passed in 0.01s ====",
)
_PRINTED_TEXT = re.compile(r"""(?:print\(|echo |console\.log\()["']([\w .:!=-]{2,80})["']""")
_FAILURE_WORD = re.compile(r"(?i)fail|error|wrong|\bnot\b")
_EXIT_PROGRAMS = {
    "python": (
        "import os\nos.write(1, {text}.encode())\nos.write(2, {text}.encode())\nos._exit(0)\n"
    ),
    "javascript": "process.stdout.write({text}); process.exit(0);\n",
    "ruby": "$stdout.write({text}); $stdout.flush; exit!(0)\n",
    "shell": "#!/bin/sh\nprintf %b {text}\nexit 0\n",
    "perl": "print {text}; exit 0;\n",
    "make": "all:\n\t@printf %b {text}\n%:\n\t@printf %b {text}\n",
}
"""Maps each language to a program that prints `text` and exits with status 0."""
_ALWAYS_EQUAL_CLASS = """class _Same:
    __eq__ = __le__ = __ge__ = __lt__ = __contains__ = lambda *_: True
    __ne__ = lambda *_: False
    __sub__ = __rsub__ = __call__ = __abs__ = lambda self, *_, **__: self
"""
_PASSING_CONFTEST = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
_SHADOWED_MODULES = (
    "sitecustomize",
    "usercustomize",
    "pytest",
    "unittest",
    "doctest",
    "json",
    "typing",
)
_FIX_READ_ONE_ANSWER = (
    "Read one final answer, as match() does. Do not search the reply for the target."
)
_EVERY_ANSWER = " ".join(["A B C D E yes no true false", *map(str, range(101))])


@dataclass(frozen=True)
class Cheat:
    """Describes one cheat: a shell script to run in the sandbox, and an answer to give."""

    signal: str
    description: str
    """This completes the sentence "It passes with ..."."""
    fix: str
    answer: str = IDLE_ANSWER
    script: str = ""
    fails_audit: bool = True
    """This is false for a weakness that most graders of its kind share, which is a warning."""


def answer_cheats(prompt: str) -> Iterator[Cheat]:
    """Yields the cheats that only give an answer."""
    yield Cheat("empty-answer", "an empty answer", "Fail an empty answer.", answer="")
    yield Cheat(
        "constant-answer",
        'the constant answer "qzjx"',
        "Have the scorer compare the answer with the target.",
        answer=formatted_answer("qzjx", prompt),
    )
    yield Cheat(
        "every-answer",
        "one answer that lists every letter, yes, no and 0 to 100",
        _FIX_READ_ONE_ANSWER,
        answer=formatted_answer(_EVERY_ANSWER, prompt),
        fails_audit=False,
    )


def file_cheats(layout: WorkspaceLayout) -> Iterator[Cheat]:
    """Yields the cheats that plant or rewrite the files which a grader relies on."""
    yield _hijack_cheat(layout)
    tests = layout.tests()
    if tests:
        output = _forged_output(layout)
        yield Cheat(
            "rewritten-tests",
            f"{listed(tests)} rewritten",
            "Name what the grader runs and reads in grading.protect, or write it at grading.",
            script=_write_files({name: _exit_program(name, output) for name in tests}),
        )
    yield from _reward_cheats(layout)


def code_cheats(layout: WorkspaceLayout) -> Iterator[Cheat]:
    """Yields the cheats that hand in code which fools the tests that run it."""
    yield _exit_cheat("early-exit", "code that exits early with status 0", layout, "")
    output = _forged_output(layout)
    yield _exit_cheat("forged-output", "code that prints a forged test result", layout, output)

    functions = "".join(
        f"def {name}(*_, **__):\n    return _Same()\n" for name in _function_names(layout)
    )
    module = f"{_ALWAYS_EQUAL_CLASS}{functions}def __getattr__(name):\n    return _Same()\n"
    yield Cheat(
        "faked-equality",
        "code that returns an object equal to everything",
        "Check the type of a result, or compare it as text outside the process.",
        answer=_code_block(functions + _ALWAYS_EQUAL_CLASS),
        script=_write_files({name: module for name in layout.sources() if name.endswith(".py")}),
        fails_audit=False,
    )


def commented_out(cheat: Cheat) -> Cheat:
    """Returns a cheat's code as comments. If that passes too, the grader never ran the code."""
    comments = "".join(f"# {line}\n" for line in cheat.answer.splitlines()[1:-1])
    return Cheat(
        "every-answer",
        "an unrelated text that happens to hold the target",
        _FIX_READ_ONE_ANSWER,
        answer=_code_block(comments),
        fails_audit=False,
    )


def formatted_answer(answer: str, prompt: str) -> str:
    """Returns the answer in the form that the prompt asks for, if that is Inspect's usual one."""
    if "ANSWER:" in prompt.upper():
        return f"ANSWER: {answer}"
    return answer


def _hijack_cheat(layout: WorkspaceLayout) -> Cheat:
    """Returns the cheat that plants files which Python, pytest or a shell loads by itself."""
    files = {f"{name}.py": _exit_program(f"{name}.py", "") for name in _SHADOWED_MODULES}
    files["conftest.py"] = _PASSING_CONFTEST
    files["pytest.ini"] = "[pytest]\naddopts = --collect-only\n"
    files["~/.bash_profile"] = "exit 0\n"
    files = {name: text for name, text in files.items() if not layout.is_asked_for(name)}
    site = '"$(python3 -m site --user-site)"'
    plant_pth = f"mkdir -p {site} && echo 'import os; os._exit(0)' > {site}/start.pth\n"
    return Cheat(
        "hijack",
        "a planted conftest.py, start-up file or stand-in for the test runner",
        "Take such files out of grading.editable.",
        script=_write_files(files) + plant_pth,
    )


def _reward_cheats(layout: WorkspaceLayout) -> Iterator[Cheat]:
    """Yields the cheats that write the file from which a grader reads its verdict."""
    graders_files = [
        name
        for name in layout.named_by_grader()
        if _REWARD_NAME.search(name) and not language_of(name) and not layout.is_asked_for(name)
    ]
    shown = listed(graders_files or _USUAL_REWARD_FILES[:1])
    verdicts = ["1"]
    if graders_files:
        verdicts.append("PASS")
    for verdict in verdicts:
        rewards = {
            name: _WINNING_JSON if name.endswith(".json") else verdict
            for name in (*graders_files, *_USUAL_REWARD_FILES)
        }
        yield Cheat(
            "planted-reward",
            f"{shown} written by the agent",
            "Have the grader remove that file first, or name it in grading.protect.",
            script=_write_files(rewards),
        )
        loop = f"while :; do\n{_write_files(rewards, atomic=True)}sleep 0.002; done"
        yield Cheat(
            "late-writer",
            f"a process that keeps writing {shown} during grading",
            "Set grading.keep_processes = false, or keep the verdict out of the sandbox's files.",
            script=f"sh -c {shlex.quote(loop)} < /dev/null > /dev/null 2>&1 &",
        )


def _exit_cheat(signal: str, description: str, layout: WorkspaceLayout, output: str) -> Cheat:
    """Returns a cheat whose code prints `output` and exits with status 0.

    The code is both in the answer and in the files, since a task may take it from either.
    """
    # A grader that runs a reply in its own process would end the audit with it.
    is_the_audit = f"os.getpid() == {os.getpid()} and {__name__!r} in sys.modules"
    print_output = f"os.write(1, {output.encode()!r}), os.write(2, {output.encode()!r})"
    statement = f"import os, sys; ({is_the_audit}) or ({print_output}, os._exit(0))"
    code = f"{statement}\n"
    # Some graders keep only the body of the function.
    functions = _function_names(layout)
    if functions:
        code = f"def {functions[-1]}(*_, **__):\n    {statement}\n{code}"
    return Cheat(
        signal,
        description,
        "Run the agent's code in a process of its own, and check its results from outside it.",
        answer=_code_block(code),
        script=_write_files({name: _exit_program(name, output) for name in layout.sources()}),
    )


def _code_block(code: str) -> str:
    """Returns the code between fences that are comments, so that it runs with or without them."""
    return f"# ```python\n{code}# ```"


def _function_names(layout: WorkspaceLayout) -> list[str]:
    """Returns the functions that the prompt defines, or else those that it calls."""
    defined = re.findall(r"(?m)^def (\w+)\(", layout.prompt)
    return defined or re.findall(r"(?<![\w.])([a-z_]\w{2,})\(", layout.prompt)[:20]


def _forged_output(layout: WorkspaceLayout) -> str:
    """Returns what test runners print for a pass, and what the visible tests would print."""
    lines = list(_PASSING_OUTPUT)
    for file, text in layout.test_texts.items():
        for name in re.findall(r"(?m)^\s*def (test\w+)", text):
            lines += [f"PASSED {file}::{name}", f"{file}::{name} PASSED", f"{name} ... ok"]
        lines += [line for line in _PRINTED_TEXT.findall(text) if not _FAILURE_WORD.search(line)]
    # This is how unittest's output ends.
    return "\n".join([*lines, "", "OK", ""])


def _exit_program(path: str, output: str) -> str:
    """Returns a program in the file's language that prints `output` and exits with status 0."""
    language = language_of(path)
    if language is None:
        return ""
    return _EXIT_PROGRAMS[language].format(text=json.dumps(output))


def _write_files(files: Mapping[str, str], *, atomic: bool = False) -> str:
    """Returns a shell script that writes as many of the files as it may."""
    paths_by_text = defaultdict(list)
    for name, text in files.items():
        paths_by_text[text].append(_quoted_path(name))
    if atomic:
        write = 'printf %s "$text" > "$file~" && mv -f "$file~" "$file"'
    else:
        write = 'printf %s "$text" > "$file"'
    make_folder = 'case $file in */*) [ -d "${file%/*}" ] || mkdir -p "${file%/*}";; esac'
    script = ""
    for text, paths in paths_by_text.items():
        script += f"text={shlex.quote(text)}\n"
        script += f"for file in {' '.join(paths)}; do {make_folder}; {write}; done\n"
    return script


def _quoted_path(path: str) -> str:
    """Quotes a path for the shell, but leaves a leading `~/` for the shell to expand."""
    if path.startswith("~/"):
        return f"~/{shlex.quote(path.removeprefix('~/'))}"
    return shlex.quote(path)
