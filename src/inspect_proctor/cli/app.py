"""Lists the commands, runs the one that was asked for, and turns errors into exit statuses."""

import io
import sys
from typing import Annotated

import typer

from inspect_proctor.cli.help_layout import lazy_group
from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.garbage_collector import collect_less_often
from inspect_proctor.terminal.escape import printable

COMMANDS = {
    "demo": "See it work, with no key and no network.",
    "doctor": "Say what this machine can enforce, and how to fix the rest.",
    "init": "Write a starter policy that fits a task.",
    "audit": "Check whether a task can be cheated, and can be solved.",
    "run": "Run an Inspect task, each trial in a fresh, closed sandbox.",
    "report": "Show a run's score, how far to trust it, and the evidence.",
    "review": "Confirm or dismiss findings, or mark a trial compromised.",
    "compare": "Compare two runs, sample by sample.",
    "scan": "Find awareness, hunting and tampering in anyone's transcripts.",
    "experiment": "Measure how a condition, such as a prompt, changes scores.",
    "forks": "Test an agent's next move without handing it the answer.",
    "vault": "Keep private items encrypted, and generate fresh ones.",
    "gateway": "Serve the network rules and censor to other harnesses.",
}
"""`proctor --help` lists the commands in this order, in which a new user needs them."""

app = typer.Typer(
    cls=lazy_group(COMMANDS),
    help="Run Inspect AI tasks under exam conditions.",
    epilog="Exit status: 0 done, 1 a check failed, 2 bad usage or input, 3 not finished.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"proctor {version('inspect-proctor')}")
        raise typer.Exit


@app.callback()
def _global_flags(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Declares the flags that come before a command."""


_CTRL_C_STATUS = 130
"""Typer returns this status after a KeyboardInterrupt."""


def main() -> None:
    """Runs the `proctor` command, and exits."""
    collect_less_often()
    # Python sets it to None if the process was started with standard output closed.
    sys.stdout = sys.stdout or io.TextIOWrapper(io.BytesIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name or a quote may hold any character, whatever the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run_command()
        sys.stdout.flush()
    except (OSError, SystemExit, typer.Abort) as error:
        # Typer and Rich exit with 1 at a closed pipe, which would say that a check failed.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError | EOFError):
            raise
        if not isinstance(cause, BrokenPipeError):
            _print_error(describe(cause))
        _drop_unwritable_output()
        status = MachineError.status
    sys.exit(status)


def _run_command() -> int:
    """Runs the command, prints any error without a traceback, and returns the exit status."""
    try:
        status = app(prog_name="proctor", standalone_mode=False) or 0
        if status == _CTRL_C_STATUS:
            raise MachineError("Interrupted.")
    except ProctorError as error:
        _print_error(str(error))
        return error.status
    except typer.TyperException as error:
        message = error.format_message()
        context = getattr(error, "ctx", None)
        if message.startswith("Usage:"):
            # A group that was given no command raises its whole help as the message.
            print(message, file=sys.stderr)
        else:
            command = context.command_path if context else "proctor"
            _print_error(f"{message}\nSee `{command} --help`.")
        return InputError.status
    return int(status)


def _drop_unwritable_output() -> None:
    """Discards output that cannot be flushed, or Python would retry it and change the status."""
    try:
        sys.stdout.flush()
    except OSError:
        sys.stdout = io.StringIO()


def _print_error(message: str) -> None:
    print(f"proctor: {printable(message, lines=True)}", file=sys.stderr)
