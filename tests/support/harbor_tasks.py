"""This module writes small Harbor tasks, and has a scripted model for them."""

from pathlib import Path

from inspect_ai.model import get_model

from support.scripted import reply, sh

CHECK = "if [ -e done ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"
OFFLINE = '[environment]\nnetwork_mode = "no-network"\n'


def write_task(folder, instruction="touch done", toml=OFFLINE, test=CHECK, files=None):
    """Writes a Harbor task, and returns its folder. A file whose text is None is left out."""
    texts = {
        "task.toml": toml,
        "instruction.md": instruction,
        "environment/Dockerfile": "FROM debian-base\nWORKDIR /app\n",
        "tests/test.sh": f"#!/bin/bash\n{test}\n",
        **(files or {}),
    }
    for name, text in texts.items():
        if text is not None:
            file = Path(folder, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(folder).absolute()


def obeying(seen=None):
    """Returns a scripted model that runs its instruction as a command. `seen` gets the results."""

    def play(messages, *_):
        if messages[-1].role == "user":
            return reply(sh(messages[-1].text))
        if seen is not None:
            seen[messages[1].text] = messages[-1].text
        return reply("Done.")

    return get_model("mockllm/model", custom_outputs=play, memoize=False)
