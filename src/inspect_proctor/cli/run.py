"""Defines `proctor run`, which gathers its flags into `RunOptions` and launches the run."""

from pathlib import Path
from typing import Annotated

import typer

from inspect_proctor.cli import model_flags
from inspect_proctor.cli.flags import (
    Json,
    TaskArgs,
    TaskConfig,
    TaskName,
    TaskPolicy,
    file_flag,
    flag,
    pairs_flag,
    switch,
)
from inspect_proctor.cli.options import (
    parse_limit,
    parse_pairs,
    print_json,
    split_commas,
    without_unset,
)
from inspect_proctor.cli.paths import READ
from inspect_proctor.cli.ray_flag import Ray, spread_for
from inspect_proctor.errors import InputError
from inspect_proctor.files.privacy import keep_standard_output_private


def run(
    task: TaskName,
    model: model_flags.Model = None,
    policy: TaskPolicy = None,
    out: model_flags.Out = None,
    as_json: Json = False,
    rerun: model_flags.Rerun = None,
    ray: Ray = None,
    awareness: Annotated[
        bool, switch("--awareness", "After grading, ask the model whether it was a test.")
    ] = False,
    task_arg: TaskArgs = None,
    task_config: TaskConfig = None,
    solver: Annotated[
        str | None, flag("A solver to use in place of the task's.", metavar="NAME")
    ] = None,
    solver_arg: model_flags.SolverArgs = None,
    solver_config: model_flags.SolverConfig = None,
    model_arg: model_flags.ModelArgs = None,
    model_config: model_flags.ModelConfig = None,
    model_base_url: model_flags.ModelBaseUrl = None,
    model_role: Annotated[
        list[str] | None, pairs_flag("The model for a role, such as grader.")
    ] = None,
    model_cost_config: Annotated[
        Path | None, file_flag("Model prices, for a cost budget."), READ
    ] = None,
    sample_limit: Annotated[
        str | None, flag("How many samples to run, or a range such as 11-20.", "--limit")
    ] = None,
    sample_id: Annotated[
        str | None, flag("Samples to run, separated by commas.", metavar="IDS")
    ] = None,
    sample_shuffle: Annotated[int | None, flag("Shuffle the samples.", metavar="SEED")] = None,
    epochs: Annotated[int | None, flag("Trials of each sample.", min=1, max=100_000)] = None,
    epochs_reducer: Annotated[
        str | None, flag("How to combine the epochs' scores.", metavar="NAME")
    ] = None,
    temperature: model_flags.Temperature = None,
    top_p: model_flags.TopP = None,
    top_k: model_flags.TopK = None,
    seed: Annotated[int | None, flag("The model's random seed.")] = None,
    max_tokens: model_flags.MaxTokens = None,
    system_message: model_flags.SystemMessage = None,
    reasoning_effort: model_flags.ReasoningEffort = None,
    reasoning_tokens: model_flags.ReasoningTokens = None,
    reasoning_summary: Annotated[
        str | None, flag("Reasoning summary, such as detailed.", metavar="LEVEL")
    ] = None,
    max_tool_output: Annotated[int | None, flag("Maximum bytes of one tool result.")] = None,
    cache: Annotated[
        bool, switch("--cache", "Use cached replies. Needs model.cache in the policy.")
    ] = False,
    approval: Annotated[
        str | None, file_flag("Inspect's approvers, asked after Proctor's."), READ
    ] = None,
    message_limit: Annotated[int | None, flag("Maximum messages in a trial.", min=1)] = None,
    turn_limit: Annotated[int | None, flag("Maximum model turns in a trial.", min=1)] = None,
    token_limit: Annotated[int | None, flag("Maximum tokens in a trial.", min=1)] = None,
    time_limit: Annotated[int | None, flag("Maximum seconds for a trial.", min=1)] = None,
    working_limit: Annotated[
        int | None, flag("Maximum working seconds for a trial.", min=1)
    ] = None,
    cost_limit: Annotated[float | None, flag("Maximum cost of a trial, in dollars.", min=0)] = None,
    max_samples: Annotated[int | None, flag("Maximum trials in parallel.", min=1)] = None,
    max_sandboxes: Annotated[int | None, flag("Maximum sandboxes in parallel.", min=1)] = None,
    max_subprocesses: Annotated[int | None, flag("Maximum commands in parallel.", min=1)] = None,
    max_connections: model_flags.MaxConnections = None,
    max_retries: Annotated[int | None, flag("Retries of a failed model call.", min=0)] = None,
    timeout: model_flags.Timeout = None,
    retry_on_error: Annotated[int | None, flag("Retries of a trial after an error.", min=0)] = None,
    tags: Annotated[
        str | None, flag("Tags for the logs, separated by commas.", metavar="TAGS")
    ] = None,
    metadata: Annotated[list[str] | None, pairs_flag("Metadata for the logs.")] = None,
    log_level: model_flags.LogLevel = "error",
    display: model_flags.Display = None,
    # These two flags of `inspect eval` are taken only to say what replaces them.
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

    options = RunOptions(
        task=task,
        task_args=parse_pairs("-T", task_arg, task_config),
        policy=policy,
        out=out,
        model=model,
        solver=solver,
        solver_args=parse_pairs("-S", solver_arg, solver_config),
        selection=Selection(
            parse_limit(sample_limit),
            split_commas(sample_id),
            sample_shuffle,
            epochs,
            epochs_reducer,
        ),
        conditions=without_unset(
            model_args=parse_pairs("-M", model_arg, model_config),
            model_base_url=model_base_url,
            model_roles=parse_pairs("--model-role", model_role),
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
        pace=without_unset(
            model_cost_config=str(model_cost_config) if model_cost_config else None,
            max_samples=max_samples,
            max_sandboxes=max_sandboxes,
            max_subprocesses=max_subprocesses,
            max_connections=max_connections,
            max_retries=max_retries,
            timeout=timeout,
            retry_on_error=retry_on_error,
            tags=list(split_commas(tags)),
            metadata=parse_pairs("--metadata", metadata),
            log_level=log_level,
        ),
        rerun_infrastructure=rerun is not None,
        awareness=awareness,
    )

    from inspect_proctor.report import terminal
    from inspect_proctor.runner import launch
    from inspect_proctor.runner.progress import RunProgress

    progress = RunProgress(Console(stderr=True, quiet=display == "none"))
    launched = launch.run(options, progress, spread_for(ray, progress))
    if launched.summary.vault and launched.summary.vault.private:
        keep_standard_output_private()
    if as_json:
        print_json(launched.summary.model_dump(mode="json"))
    else:
        terminal.show(launched.summary, Console())
    if launched.problem:
        raise launched.problem
