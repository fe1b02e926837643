"""This module runs `proctor vault` commands for the `vault_cli` fixture."""

import json
import subprocess
from pathlib import Path


def item(number, **more):
    return {
        "id": f"riddle-{number}",
        "question": f"Which keeper of the Vey{number} light logged storm {number * 7919} at dawn?",
        "answer": f"Quillon{number}x Marrowby{number}",
        "topic": "abc"[number % 3],
        **more,
    }


class VaultCli:
    """Runs `proctor vault` commands on a new vault in `repo/vault`."""

    item = staticmethod(item)

    def __init__(self, command):
        self.command = command
        self.repo = Path("repo").absolute()
        self.path = self.repo / "vault"
        self.key = Path(command.json("vault", "init", self.path)["key"])

    def __call__(self, verb, *arguments, status=0):
        return self.command("vault", verb, self.path, *arguments, status=status)

    def json(self, verb, *arguments, status=0):
        return self.command.json("vault", verb, self.path, *arguments, status=status)

    def write(self, rows, name="items.jsonl"):
        rows = (item(row) if isinstance(row, int) else row for row in rows)
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    def add(self, rows, split="holdout"):
        return self.json("add", self.write(rows), "--split", split)

    def items(self):
        return {row["id"]: row for row in self.json("status")["items"]}

    def contents(self):
        from inspect_proctor.vault.storage.vault_file import open_vault

        return open_vault(self.path, None).contents

    def git(self, *arguments, check=True):
        name = ("-c", "user.name=a", "-c", "user.email=a@example.com")
        line = ["git", *name, *arguments]
        return subprocess.run(line, cwd=self.repo, check=check, capture_output=True, text=True)

    def commit(self, message="Work"):
        self.git("add", "-A")
        self.git("commit", "-qm", message)
