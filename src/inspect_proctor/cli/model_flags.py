"""Declares the flags of the commands that run models, so that each has one name and one wording."""

from pathlib import Path
from typing import Annotated, Literal

from inspect_proctor.cli.flags import file_flag, flag, pairs_flag
from inspect_proctor.cli.paths import READ, Written
from inspect_proctor.files import kinds

Model = Annotated[str | None, flag("The model, as Inspect names it.", metavar="NAME")]
Out = Annotated[
    Path | None,
    flag("The run folder. Name it again to resume.", metavar="DIR"),
    Written(kinds.RUN_FOLDER),
]
Rerun = Annotated[
    Literal["infrastructure"] | None,
    flag("Also repeat trials with this outcome. Earlier tries are kept.", metavar="infrastructure"),
]
SolverArgs = Annotated[list[str] | None, pairs_flag("An argument of the solver.", "-S")]
SolverConfig = Annotated[Path | None, file_flag("Solver arguments, as YAML or JSON."), READ]
ModelArgs = Annotated[list[str] | None, pairs_flag("An argument of the model.", "-M")]
ModelConfig = Annotated[Path | None, file_flag("Model arguments, as YAML or JSON."), READ]
ModelBaseUrl = Annotated[str | None, flag("The base URL of the model's API.", metavar="URL")]
Temperature = Annotated[float | None, flag("Sampling temperature.")]
TopP = Annotated[float | None, flag("Nucleus sampling.")]
TopK = Annotated[int | None, flag("Top-k sampling.")]
MaxTokens = Annotated[int | None, flag("Maximum tokens in one reply.", min=1)]
SystemMessage = Annotated[str | None, flag("A system message.", metavar="TEXT")]
ReasoningEffort = Annotated[
    str | None, flag("Reasoning effort, such as low or high.", metavar="LEVEL")
]
ReasoningTokens = Annotated[int | None, flag("Maximum reasoning tokens in one reply.")]
MaxConnections = Annotated[int | None, flag("Maximum model calls in parallel.", min=1)]
Timeout = Annotated[int | None, flag("Timeout of a model call, in seconds.", min=1)]
LogLevel = Annotated[str, flag("Inspect's log level. Default: error.", metavar="LEVEL")]
Display = Annotated[str | None, flag('"none" hides the progress.', metavar="KIND")]
