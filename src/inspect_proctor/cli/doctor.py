"""Defines `proctor doctor`, which checks that this machine can run sealed tasks."""

import shlex
import subprocess
import sys
from typing import Annotated

import typer

from inspect_proctor.cli.flags import Json, switch
from inspect_proctor.cli.options import print_json
from inspect_proctor.errors import MachineError


def doctor(
    fix: Annotated[bool, switch("--fix", "Install what is missing, and show the command.")] = False,
    docker: Annotated[
        bool, switch("--docker", "Also check Docker's engine, and fail without it.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say what this machine can enforce, and how to fix the rest."""
    from inspect_proctor.sandbox import requirements
    from inspect_proctor.sandbox.probe_machine import diagnose

    if fix:
        _install_missing()
    checks = [*diagnose(), requirements.check_docker(contact_engine=docker)]
    passed = all(check.status != "fail" for check in checks)
    if as_json:
        fields = ("check", "status", "evidence", "fix")
        rows = [{name: getattr(check, name) for name in fields} for check in checks]
        print_json({"format": 1, "passed": passed, "checks": rows})
    else:
        for check in checks:
            label = f"{check.status:4}  {check.check:15}  "
            print(label + check.evidence)
            if check.fix:
                print(" " * len(label) + check.fix)
        if passed:
            print("\nThis machine can run sealed tasks.")
        else:
            print("\nThis machine cannot yet run sealed tasks.")
    raise typer.Exit(0 if passed else 1)


def _install_missing() -> None:
    """Installs the missing packages with the system's package manager."""
    from inspect_proctor.sandbox import requirements

    packages = [check.package for check in requirements.requirements() if check.package]
    commands = requirements.install_commands(packages) if packages else []
    if packages and not commands:
        raise MachineError(f"Found no package manager. Install {' and '.join(packages)} yourself.")
    for command in commands:
        print(f"$ {shlex.join(command)}", file=sys.stderr, flush=True)
        failed = subprocess.run(command, stdout=sys.stderr).returncode != 0
        # A stale package list can still hold what we need, so only the install must succeed.
        if failed and command is commands[-1]:
            raise MachineError(f"`{shlex.join(command)}` failed.")
    requirements.system_python.cache_clear()
