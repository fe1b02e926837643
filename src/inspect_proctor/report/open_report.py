"""Loads and summarizes a run folder or an Inspect log, for `report` and `review`."""

import json
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.files.privacy import is_in_private_folder
from inspect_proctor.leaks.vault_labels import VaultOrigin
from inspect_proctor.policy.schema import Policy, changed_keys
from inspect_proctor.report import redact
from inspect_proctor.results.load.open_run import open_run
from inspect_proctor.results.load.run_settings import flattened
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.stored.reviews import reviews_of
from inspect_proctor.results.summarize import finding_counts, summarize
from inspect_proctor.results.summary import Note, Summary
from inspect_proctor.terminal.plurals import counted


class OpenedReport(NamedTuple):
    """Holds everything that the views of one run are made from."""

    summary: Summary
    rules: dict[str, str]
    """These are the policy's keys that differ from their defaults, with their values as JSON."""
    public: bool
    """If this is set, neither field above holds anything that may not be published."""


def load_report(
    run: Path,
    *,
    scorer: str | None = None,
    key: str | None = None,
    cluster: str | None = None,
    public: bool = False,
) -> OpenedReport:
    """Summarizes a run. With `public`, it keeps only what may be published."""
    opened = open_run(run, ScoreChoice(scorer, key, cluster))
    # Where a task rebuilt its samples, only the run's folder knows that its logs are private.
    if is_in_private_folder(run):
        draws = opened.vault.draws if opened.vault else []
        opened.vault = VaultOrigin(private=True, draws=draws)
    summary = summarize(opened)
    if not summary.sealed:
        _add_detector_findings(summary)
    policy = Policy.model_validate(summary.policy or {})
    if public:
        redacted = redact.public_summary(
            summary, policy.leaks.canaries, opened.labels, opened.content_starts
        )
        return OpenedReport(redacted, {}, public=True)
    changed = flattened(changed_keys(policy))
    rules = {name: json.dumps(value, ensure_ascii=False) for name, value in changed}
    return OpenedReport(summary, rules, public=False)


def _add_detector_findings(summary: Summary) -> None:
    """Runs the detector over the logs of an unsealed run, which no monitor watched."""
    from inspect_proctor.detect.all_tries import examine_all_tries
    from inspect_proctor.detect.watcher import examine
    from inspect_proctor.transcripts.read_transcripts import read_transcripts
    from inspect_proctor.transcripts.transcript import Transcript

    rules = Policy().monitor
    reviews = reviews_of(Path(summary.folder))
    unscanned = {
        (trial.log, str(trial.sample), trial.epoch): trial
        for trial in summary.trials
        if trial.tries
    }
    for log in summary.logs:
        for item in read_transcripts(Path(log)):
            if not isinstance(item, Transcript):
                continue
            key = (log, str(item.sample), item.epoch or 1)
            if key not in unscanned:
                continue
            try:
                found = examine_all_tries(item, lambda parts: examine(parts, rules, ())).findings
            except Exception:
                # An agent wrote this input, and must not be able to end the report. It is counted.
                continue
            trial = unscanned.pop(key)
            reviewed = reviews.apply(trial.key, [*trial.findings, *trial.dismissed, *found])
            trial.findings, trial.dismissed = reviewed.findings, reviewed.dismissed
    summary.finding_counts = finding_counts(summary.trials)
    if unscanned:
        text = f"The detector could not read {counted(len(unscanned), 'transcript')}."
        summary.add_note(Note(text, is_public=True))
