"""`proctor doctor`"""

import shlex
import subprocess
import sys
from typing import Annotated

import typer

from inspect_proctor.cli.options import Json, print_json
from inspect_proctor.errors import MachineError


def doctor(
    fix: Annotated[bool, typer.Option("--fix", help="Show and run the install command.")] = False,
    docker: Annotated[
        bool, typer.Option("--docker", help="Also ask Docker's engine, and fail without it.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say what this machine can enforce, and how to mend the rest."""
    from inspect_proctor.sandbox import requirements
    from inspect_proctor.sandbox.probe_machine import diagnose

    if fix:
        _install_missing()
    checks = [*diagnose(), requirements.docker(ask=docker)]
    passed = all(check.status != "fail" for check in checks)
    if as_json:
        fields = ("check", "status", "evidence", "fix")
        rows = [{name: getattr(check, name) for name in fields} for check in checks]
        print_json({"format": 1, "passed": passed, "checks": rows})
    else:
        for check in checks:
            print(f"{check.status:4}  {check.check:15}  {check.evidence}")
            if check.fix:
                print(f"{'':23}{check.fix}")
        print(f"\nThis machine {'can' if passed else 'cannot yet'} run sealed tasks.")
    raise typer.Exit(0 if passed else 1)


def _install_missing() -> None:
    from inspect_proctor.sandbox import requirements

    packages = [check.package for check in requirements.requirements() if check.package]
    commands = requirements.install_commands(packages) if packages else []
    if packages and not commands:
        raise MachineError(f"Found no package manager. Install {' and '.join(packages)} yourself.")
    for command in commands:
        print(f"$ {shlex.join(command)}", file=sys.stderr, flush=True)
        failed = subprocess.run(command, stdout=sys.stderr).returncode
        # A stale package list can still hold what we need, so only the install must succeed.
        if failed and command is commands[-1]:
            raise MachineError(f"`{shlex.join(command)}` failed.")
    requirements.system_python.cache_clear()
