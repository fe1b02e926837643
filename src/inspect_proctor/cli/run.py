"""`proctor run`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from inspect_proctor.cli import model_flags
from inspect_proctor.cli.model_flags import flag, pairs_flag
from inspect_proctor.cli.options import (
    Json,
    TaskArgs,
    TaskConfig,
    TaskName,
    given,
    limit,
    pairs,
    print_json,
    words,
)
from inspect_proctor.cli.paths import READ
from inspect_proctor.cli.ray_flag import Ray, spread_for
from inspect_proctor.errors import InputError


def _file(help: str) -> Any:
    return flag(help, metavar="FILE")


def run(
    task: TaskName,
    model: model_flags.Model = None,
    policy: Annotated[Path | None, _file("Default: proctor.toml beside the task."), READ] = None,
    out: model_flags.Out = None,
    as_json: Json = False,
    rerun: model_flags.Rerun = None,
    ray: Ray = None,
    awareness: Annotated[
        bool,
        typer.Option("--awareness", help="After grading, ask the model whether it was a test."),
    ] = False,
    task_arg: TaskArgs = None,
    task_config: TaskConfig = None,
    solver: Annotated[str | None, flag("Replaces the task's solver.", metavar="NAME")] = None,
    solver_arg: model_flags.SolverArgs = None,
    solver_config: model_flags.SolverConfig = None,
    model_arg: model_flags.ModelArgs = None,
    model_config: model_flags.ModelConfig = None,
    model_base_url: model_flags.ModelBaseUrl = None,
    model_role: Annotated[
        list[str] | None, pairs_flag("The model for a role, such as grader.")
    ] = None,
    model_cost_config: Annotated[Path | None, _file("Prices, for a cost budget."), READ] = None,
    sample_limit: Annotated[
        str | None, flag("How many samples to run, or a range such as 11-20.", "--limit")
    ] = None,
    sample_id: Annotated[str | None, flag("Samples to run, by commas.", metavar="IDS")] = None,
    sample_shuffle: Annotated[int | None, flag("Shuffle the samples.", metavar="SEED")] = None,
    epochs: Annotated[int | None, flag("Trials of each sample.", min=1, max=100_000)] = None,
    epochs_reducer: Annotated[str | None, flag("How epochs combine.", metavar="NAME")] = None,
    temperature: model_flags.Temperature = None,
    top_p: model_flags.TopP = None,
    top_k: Annotated[int | None, flag("Top-k sampling.")] = None,
    seed: Annotated[int | None, flag("The model's random seed.")] = None,
    max_tokens: model_flags.MaxTokens = None,
    system_message: model_flags.SystemMessage = None,
    reasoning_effort: model_flags.ReasoningEffort = None,
    reasoning_tokens: model_flags.ReasoningTokens = None,
    reasoning_summary: Annotated[str | None, flag("Such as detailed.", metavar="LEVEL")] = None,
    max_tool_output: Annotated[int | None, flag("Bytes of one tool result.")] = None,
    cache: Annotated[
        bool, typer.Option("--cache", help="Needs model.cache in the policy.")
    ] = False,
    approval: Annotated[
        str | None, _file("Inspect's approvers, asked after Proctor's."), READ
    ] = None,
    message_limit: Annotated[int | None, flag("Messages in a trial.", min=1)] = None,
    turn_limit: Annotated[int | None, flag("Model turns in a trial.", min=1)] = None,
    token_limit: Annotated[int | None, flag("Tokens in a trial.", min=1)] = None,
    time_limit: Annotated[int | None, flag("Seconds for a trial.", min=1)] = None,
    working_limit: Annotated[int | None, flag("Working seconds for a trial.", min=1)] = None,
    cost_limit: Annotated[float | None, flag("Dollars for a trial.", min=0)] = None,
    max_samples: Annotated[int | None, flag("Trials at once.", min=1)] = None,
    max_sandboxes: Annotated[int | None, flag("Sandboxes at once.", min=1)] = None,
    max_subprocesses: Annotated[int | None, flag("Commands at once.", min=1)] = None,
    max_connections: model_flags.MaxConnections = None,
    max_retries: Annotated[int | None, flag("Retries of a failed model call.", min=0)] = None,
    timeout: model_flags.Timeout = None,
    retry_on_error: Annotated[int | None, flag("More tries after an error.", min=0)] = None,
    tags: Annotated[str | None, flag("Tags for the logs, by commas.", metavar="TAGS")] = None,
    metadata: Annotated[list[str] | None, pairs_flag("Metadata for the logs.")] = None,
    log_level: model_flags.LogLevel = "error",
    display: model_flags.Display = None,
    sandbox: Annotated[str | None, typer.Option(hidden=True)] = None,
    log_dir: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run an Inspect task, with every trial in a fresh, closed sandbox."""
    if sandbox:
        raise InputError("--sandbox would unseal the task. Use [sandbox] in the policy.")
    if log_dir:
        raise InputError("Logs belong to the run folder. Use --out in place of --log-dir.")

    from rich.console import Console

    from inspect_proctor.runner.options import RunOptions, Selection

    request = RunOptions(
        task=task,
        task_args=pairs("-T", task_arg, task_config),
        policy=policy,
        out=out,
        model=model,
        solver=solver,
        solver_args=pairs("-S", solver_arg, solver_config),
        selection=Selection(
            limit(sample_limit), words(sample_id), sample_shuffle, epochs, epochs_reducer
        ),
        conditions=given(
            model_args=pairs("-M", model_arg, model_config),
            model_base_url=model_base_url,
            model_roles=pairs("--model-role", model_role),
            temperature=temperature,
            top_p=top_p,
            top_k=top_k,
            seed=seed,
            max_tokens=max_tokens,
            system_message=system_message,
            reasoning_effort=reasoning_effort,
            reasoning_tokens=reasoning_tokens,
            reasoning_summary=reasoning_summary,
            max_tool_output=max_tool_output,
            cache=cache or None,
            approval=approval,
            message_limit=message_limit,
            turn_limit=turn_limit,
            token_limit=token_limit,
            time_limit=time_limit,
            working_limit=working_limit,
            cost_limit=cost_limit,
        ),
        pace=given(
            model_cost_config=model_cost_config and str(model_cost_config),
            max_samples=max_samples,
            max_sandboxes=max_sandboxes,
            max_subprocesses=max_subprocesses,
            max_connections=max_connections,
            max_retries=max_retries,
            timeout=timeout,
            retry_on_error=retry_on_error,
            tags=list(words(tags)),
            metadata=pairs("--metadata", metadata),
            log_level=log_level,
        ),
        rerun_infrastructure=rerun is not None,
        awareness=awareness,
    )

    from inspect_proctor.report import terminal
    from inspect_proctor.runner import launch
    from inspect_proctor.runner.progress import RunProgress

    progress = RunProgress(Console(stderr=True, quiet=display == "none"))
    launched = launch.run(request, progress, spread_for(ray, progress))
    if as_json:
        print_json(launched.summary.model_dump(mode="json"))
    else:
        terminal.show(launched.summary, Console())
    if launched.problem:
        raise launched.problem
