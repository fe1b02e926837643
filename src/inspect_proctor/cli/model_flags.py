"""The flags of the commands that run models, so that each has one name and one wording."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from inspect_proctor.cli.paths import READ, Written
from inspect_proctor.files import kinds


def flag(help: str, *names: str, metavar: str = "N", **more: Any) -> Any:
    """One that takes a value. Its help says the default, where that needs saying."""
    return typer.Option(*names, help=help, metavar=metavar, show_default=False, **more)


def switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


def pairs_flag(help: str, *names: str) -> Any:
    return flag(help, *names, metavar="NAME=VALUE")


def group(help: str) -> typer.Typer:
    """A command that has commands of its own."""
    return typer.Typer(help=help, no_args_is_help=True, rich_markup_mode=None)


Model = Annotated[str | None, flag("The model, as Inspect names it.", metavar="NAME")]
Out = Annotated[
    Path | None,
    flag("The run folder. The same one resumes.", metavar="DIR"),
    Written(kinds.RUN_FOLDER),
]
Rerun = Annotated[
    Literal["infrastructure"] | None,
    flag("Also repeat the trials that ended so, on the record.", metavar="infrastructure"),
]
SolverArgs = Annotated[list[str] | None, pairs_flag("An argument of the solver.", "-S")]
SolverConfig = Annotated[
    Path | None, flag("Solver arguments, as YAML or JSON.", metavar="FILE"), READ
]
ModelArgs = Annotated[list[str] | None, pairs_flag("An argument of the model.", "-M")]
ModelConfig = Annotated[
    Path | None, flag("Model arguments, as YAML or JSON.", metavar="FILE"), READ
]
ModelBaseUrl = Annotated[str | None, flag("The model's address.", metavar="URL")]
Temperature = Annotated[float | None, flag("Sampling temperature.")]
TopP = Annotated[float | None, flag("Nucleus sampling.")]
TopK = Annotated[int | None, flag("Top-k sampling.")]
MaxTokens = Annotated[int | None, flag("Tokens in one reply.", min=1)]
SystemMessage = Annotated[str | None, flag("A system message.", metavar="TEXT")]
ReasoningEffort = Annotated[str | None, flag("Such as low or high.", metavar="LEVEL")]
ReasoningTokens = Annotated[int | None, flag("Tokens of reasoning in one reply.")]
MaxConnections = Annotated[int | None, flag("Model calls at once.", min=1)]
Timeout = Annotated[int | None, flag("Seconds for a model call.", min=1)]
LogLevel = Annotated[str, flag("Of Inspect's messages.", metavar="LEVEL")]
Display = Annotated[str | None, flag('"none" hides the progress.', metavar="KIND")]
Html = Annotated[
    Path | None,
    flag("Write one page that works offline. - is standard output.", metavar="FILE"),
    Written(kinds.PAGE),
]
VaultKey = Annotated[
    Path | None,
    flag("The vault's key. Default: PROCTOR_VAULT_KEY, else the config folder.", metavar="FILE"),
    READ,
]
