"""The command line's entry point, and the ways in which every command ends."""

import gc
import io
import sys
from typing import Annotated

import typer

from inspect_proctor.cli.help_layout import lazy_group
from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.terminal.escape import printable

COMMANDS = {
    "demo": "See it work, with no key and no network.",
    "doctor": "Say what this machine can enforce, and how to mend the rest.",
    "init": "Write a starter policy that fits a task.",
    "audit": "Check whether a task can be cheated, and can be solved.",
    "run": "Run an Inspect task, each trial in a fresh, closed sandbox.",
    "report": "Show a run's score, how far to trust it, and the evidence.",
    "review": "Confirm or dismiss findings, or mark a trial compromised.",
    "compare": "Compare two runs, sample by sample.",
    "scan": "Find awareness, hunting and tampering in anyone's transcripts.",
    "experiment": "Measure what a condition, such as being told, does to models.",
    "forks": "Test an agent's next move without handing it the answer.",
    "vault": "Keep private items encrypted, and generate fresh ones.",
    "gateway": "Serve the network rules and censor to other harnesses.",
}
"""In the order in which a new user needs them."""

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
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


_CTRL_C = 130
"""What Typer makes of a KeyboardInterrupt."""


def main() -> None:
    # At the usual thresholds, a sixth of a run's time goes on walking Inspect's modules and events.
    gc.set_threshold(50_000, 20, 20)
    sys.stdout = sys.stdout or io.TextIOWrapper(io.BytesIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name or a quote may hold any character, whatever the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _status()
        sys.stdout.flush()
    except (OSError, SystemExit, typer.Abort) as error:
        # Typer and Rich exit with 1 at a closed pipe, which would say that a check failed.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError | EOFError):
            raise
        if not isinstance(cause, BrokenPipeError):
            _say(describe(cause))
        _drop_unwritable_output()
        status = MachineError.status
    sys.exit(status)


def _status() -> int:
    try:
        status = app(prog_name="proctor", standalone_mode=False) or 0
        if status == _CTRL_C:
            raise MachineError("Interrupted.")
    except ProctorError as error:
        _say(str(error))
        return error.status
    except typer.TyperException as error:
        message, context = error.format_message(), getattr(error, "ctx", None)
        if message.startswith("Usage:"):
            print(message, file=sys.stderr)
        else:
            command = context.command_path if context else "proctor"
            _say(f"{message}\nSee `{command} --help`.")
        return InputError.status
    return int(status)


def _drop_unwritable_output() -> None:
    """Python would try it again as it ends, and exit with a status of its own."""
    try:
        sys.stdout.flush()
    except OSError:
        sys.stdout = io.StringIO()


def _say(message: str) -> None:
    print(f"proctor: {printable(message, lines=True)}", file=sys.stderr)
