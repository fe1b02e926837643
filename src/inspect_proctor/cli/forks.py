"""Defines `proctor forks run`, `proctor forks check` and `proctor forks cut`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from inspect_proctor.cli import model_flags
from inspect_proctor.cli.flags import (
    Html,
    Json,
    VaultKey,
    argument,
    command_group,
    file_flag,
    flag,
    switch,
)
from inspect_proctor.cli.options import (
    parse_limit,
    parse_pairs,
    print_json,
    split_commas,
    without_unset,
)
from inspect_proctor.cli.paths import READ, Written, stdout_is_free
from inspect_proctor.errors import InputError
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_private
from inspect_proctor.files.privacy import keep_standard_output_private
from inspect_proctor.terminal.escape import printable

forks = command_group("Test an agent's next move without handing it the answer.")

Cases = Annotated[Path, argument("CASES", "JSON Lines, JSON, YAML, a table or a vault."), READ]


@forks.command()
def run(
    cases: Cases,
    model: model_flags.Model = None,
    candidate: Annotated[
        str | None, flag("A function from prompt to reply.", metavar="FILE.py@FUNCTION")
    ] = None,
    tools: Annotated[
        str | None, flag("Tools to give: bash, python, web_fetch, web_search.", metavar="NAMES")
    ] = None,
    solver: Annotated[str | None, flag("An agent of your own.", metavar="NAME")] = None,
    solver_arg: model_flags.SolverArgs = None,
    solver_config: model_flags.SolverConfig = None,
    policy: Annotated[
        Path | None, file_flag("The policy. Default: proctor.toml beside the cases."), READ
    ] = None,
    out: model_flags.Out = None,
    as_json: Json = False,
    html: Html = None,
    split: Annotated[str | None, flag("Run only this split.", metavar="NAME")] = None,
    release: Annotated[int | None, flag("The vault's release. Default: the latest.")] = None,
    key: VaultKey = None,
    case_limit: Annotated[
        str | None, flag("How many cases to run, or a range such as 11-20.", "--limit")
    ] = None,
    seed: Annotated[
        int, flag("The seed that shuffles the options, not the model's. Default: 0.")
    ] = 0,
    epochs: Annotated[int, flag("Times to ask each prompt.", min=1, max=1000)] = 1,
    options_only: Annotated[
        bool, switch("--options-only", "Also ask with no observation, as a baseline.")
    ] = False,
    rerun: model_flags.Rerun = None,
    model_arg: model_flags.ModelArgs = None,
    model_config: model_flags.ModelConfig = None,
    model_base_url: model_flags.ModelBaseUrl = None,
    temperature: model_flags.Temperature = None,
    top_p: model_flags.TopP = None,
    top_k: model_flags.TopK = None,
    max_tokens: model_flags.MaxTokens = None,
    system_message: model_flags.SystemMessage = None,
    reasoning_effort: model_flags.ReasoningEffort = None,
    reasoning_tokens: model_flags.ReasoningTokens = None,
    max_samples: Annotated[int | None, flag("Maximum presentations in parallel.", min=1)] = None,
    max_connections: model_flags.MaxConnections = None,
    max_retries: Annotated[
        int | None, flag("Retries of a failed model call. Default: 3.", min=0)
    ] = None,
    timeout: model_flags.Timeout = None,
    log_level: model_flags.LogLevel = "error",
    display: model_flags.Display = None,
) -> None:
    """Present each case in balanced orders, and score the choices."""
    if candidate and (model or solver or tools):
        raise InputError("--candidate takes the place of --model, --solver and --tools.")
    if solver and tools:
        raise InputError("--solver brings its own tools. Leave out --tools.")

    from dataclasses import replace

    from rich.console import Console

    from inspect_proctor.forks import page, terminal
    from inspect_proctor.forks.run import load_candidate
    from inspect_proctor.forks.run.options import load_fork_options
    from inspect_proctor.results.stored.run_folder import pins_of
    from inspect_proctor.runner.options import RunOptions
    from inspect_proctor.vault.items.draw import pinned

    show_summary = stdout_is_free({"--html": html}, as_json=as_json)
    run_options = RunOptions(
        task="forks",
        policy=policy,
        out=out,
        model=model,
        solver=solver,
        solver_args=parse_pairs("-S", solver_arg, solver_config),
        conditions=without_unset(
            model_args=parse_pairs("-M", model_arg, model_config),
            model_base_url=model_base_url,
            temperature=temperature,
            top_p=top_p,
            top_k=top_k,
            max_tokens=max_tokens,
            system_message=system_message,
            reasoning_effort=reasoning_effort,
            reasoning_tokens=reasoning_tokens,
        ),
        pace=without_unset(
            max_samples=max_samples,
            max_connections=max_connections,
            max_retries=max_retries,
            timeout=timeout,
            log_level=log_level,
        ),
        rerun_infrastructure=rerun is not None,
    )
    with pinned(pins_of(out)) as pins:
        fork_options = load_fork_options(
            cases, split=split, limit=parse_limit(case_limit), release=release, key=key
        )
    # A private run's own folder is about to be ignored by git.
    page_is_in_run_folder = html and out and html.resolve().is_relative_to(out.resolve())
    if html and fork_options.is_private and not page_is_in_run_folder:
        check_private("--html", html, kinds.PAGE)
    if fork_options.is_private:
        keep_standard_output_private()
    with redirect_stdout(sys.stderr):
        function = load_candidate.load(candidate) if candidate else None
    fork_options = replace(
        fork_options,
        page=html,
        seed=seed,
        repeats=epochs,
        options_only=options_only,
        candidate=function,
        tools=sorted(set(split_commas(tools))),
    )

    from inspect_proctor.forks.run import run_forks

    progress = Console(stderr=True, quiet=display == "none")
    with pinned(pins):
        result, problem = run_forks.run(fork_options, run_options, progress)
    if as_json:
        print_json(result.model_dump(mode="json"))
    elif show_summary:
        terminal.show(result, Console())
    if html:
        page.save_page(html, result, fork_options.cases, private=fork_options.is_private)
    if problem:
        raise problem


@forks.command()
def check(cases: Cases, key: VaultKey = None, as_json: Json = False) -> None:
    """Look for leaks, give-aways and duplicates in cases. Calls no model."""
    from rich.console import Console

    from inspect_proctor.forks import terminal
    from inspect_proctor.forks.checks import check_cases
    from inspect_proctor.forks.run.options import cases_to_check
    from inspect_proctor.vault.storage.vault_file import is_vault

    checked = check_cases.check(cases_to_check(cases, key))
    if checked.checks and is_vault(cases):
        keep_standard_output_private()
    if as_json:
        print_json(checked.model_dump(mode="json"))
    else:
        terminal.show_check(checked, Console())
    raise typer.Exit(0 if checked.passed else 1)


@forks.command()
def cut(
    transcript: Annotated[
        Path, argument("TRANSCRIPT", "A run folder, or a log that `scan` reads."), READ
    ],
    step: Annotated[int, flag("The model's turn, from 1, as `scan` counts.", min=1)],
    record: Annotated[int | None, flag("Which transcript of the file, from 0.", min=0)] = None,
    sample: Annotated[str | None, flag("Which sample of an Inspect log.", metavar="ID")] = None,
    epoch: Annotated[int | None, flag("Which of its epochs.", min=1)] = None,
    out: Annotated[
        Path | None,
        file_flag("A new .yaml or .json, or a .jsonl to add to."),
        Written(kinds.CASES),
    ] = None,
    as_json: Json = False,
) -> None:
    """Draft a case from one step of a transcript."""
    from inspect_proctor.forks.cases import from_transcript

    source = from_transcript.find_transcript(transcript, record, sample, epoch)
    draft = from_transcript.cut(source, step)
    private = from_transcript.is_private(source)
    if out:
        if private:
            check_private("--out", out, kinds.CASES, transcript)
        from_transcript.save_draft(out, draft, private=private)
    if as_json or not out:
        if private:
            keep_standard_output_private()
        print_json(draft)
    message = f'Drafted "{draft["id"]}"'
    if out:
        message += f" in {out}"
    message += (
        ". Add other options in the same style, name the preferred one, give the reason, "
        "and run `proctor forks check`."
    )
    print(printable(message), file=sys.stderr)
