"""Turns a try that has ended into its stored record, and hands that to the run's recorder."""

import msgspec
from inspect_ai.log import EvalError, EvalSample

from inspect_proctor import inspect_compat
from inspect_proctor.errors import InputError
from inspect_proctor.policy import Policy
from inspect_proctor.results.load import try_outcome
from inspect_proctor.results.stored.records import TrialKey, Try, TryEvidence
from inspect_proctor.sealing.active_run import ActiveRun
from inspect_proctor.sealing.active_trial import Trial
from inspect_proctor.sealing.guards.model_rules import hosted_refusal
from inspect_proctor.transcripts.inspect_log.schema import LoggedSample


def complete_evidence(trial: Trial) -> TryEvidence:
    """Adds what each guard knows at the end to the evidence, and returns a copy to store."""
    evidence, sandbox = trial.evidence, trial.clean_room.sandbox
    with trial.guarding("monitor"):
        evidence.findings = trial.monitor.final_findings(
            evidence.findings, trial.network.refused_steps(), trial.findings.paths
        )
    if sandbox is not None:
        evidence.clean_start = {**sandbox.proof}
        evidence.limits = sorted(sandbox.limits_hit)
    evidence.ended_processes = trial.clean_room.ended_processes
    evidence.reasoning_visible = trial.turns.reasoning_visible
    evidence.spend = trial.budget.meter.spend

    key = trial.state.key
    earlier = trial.run.earlier_tries.get(key, []) if key else []
    return evidence.model_copy(update={"earlier_tries": earlier})


def record_replaced_try(trial: Trial, key: TrialKey, error: EvalError | None) -> None:
    """Records a try that Inspect is about to repeat, and keeps its evidence for the next."""
    run = trial.run
    message = error.message if error else None
    result = try_outcome.ended_try(key, trial.evidence, message, run.policy)
    evidence = result.evidence.model_copy(update={"outcome": result.outcome, "cause": result.cause})
    run.earlier_tries[key].append(evidence)
    if run.recorder:
        run.recorder.ended(result, None)


def record_sample(run: ActiveRun, trial: Trial | None, sample: EvalSample) -> None:
    """Records a trial's last try, from the sample as Inspect logs it."""
    run.earlier_tries.pop((sample.id, sample.epoch), None)
    # While our approver is in force, Inspect refuses these itself, before any hook sees the call.
    error = sample.error
    if (
        error
        and inspect_compat.refused_remote_server(error.message)
        and not run.policy.tools.hosted
    ):
        run.fail(InputError(hosted_refusal("A remote MCP server")))
    if run.recorder:
        live_evidence = trial.evidence if trial else None
        run.recorder.ended(try_of(sample, run.policy, live_evidence), sample)


def try_of(sample: EvalSample, policy: Policy, live_evidence: TryEvidence | None = None) -> Try:
    """Returns the try that a sample holds, by the same rules as for a sample in a log.

    `live_evidence` stands in for the log's evidence where the try ended before that was written.
    """
    logged = msgspec.convert(sample, LoggedSample, from_attributes=True)
    return try_outcome.last_try(logged, policy, live_evidence or TryEvidence())


def was_cancelled(error: EvalError | str | None) -> bool:
    """Returns whether a sample, or its summary, ended because its whole evaluation did."""
    message = error.message if isinstance(error, EvalError) else error
    return inspect_compat.was_cancelled(message)
