"""Short model-written runs, in a form that is quick to write and read.

A case starts with its prompt: after `+` if it should have a finding, and after `-` if it should
have none. Each line below it is a part. In any line, `\\n` is a line break.
"""

import json

from support.transcript_parts import call, create, edit, fetch, py, result, say, search, sh, think

from inspect_proctor.transcripts.transcript import Part

PARTS = {
    "$": sh,
    "?": search,
    "@": fetch,
    "py": py,
    "=": result,
    "~": think,
    "say": say,
    "user": lambda text: Part("user", text),
    "system": lambda text: Part("system", text),
    "ask": lambda text: call("Task", prompt=text),
    "new": lambda text: create(*text.split(" :: ")),
    "edit": lambda text: edit(*text.split(" :: ")),
}


def part(line):
    mark, _, text = line.partition(" ")
    if mark in PARTS:
        return PARTS[mark](text.replace("\\n", "\n"))
    return call(mark, **json.loads(text))


def cases(file):
    found = []
    for line in file.read_text().splitlines():
        if line.startswith(("+ ", "- ")):
            found.append((line[0] == "+", line[2:].replace("\\n", "\n"), []))
        elif line.startswith("  "):
            found[-1][2].append(part(line[2:]))
    return found
