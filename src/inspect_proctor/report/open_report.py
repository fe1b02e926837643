"""Opens what is to be reported on or reviewed."""

import json
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.files.privacy import is_in_private_folder
from inspect_proctor.leaks.vault_labels import VaultOrigin
from inspect_proctor.policy.schema import Policy, changed_keys
from inspect_proctor.report import redact as censor
from inspect_proctor.results.load.open_run import open_run
from inspect_proctor.results.load.run_settings import flattened
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.stored.reviews import reviews_of
from inspect_proctor.results.summarize import finding_counts, summarize
from inspect_proctor.results.summary import Note, Summary
from inspect_proctor.terminal.escape import counted


class OpenedReport(NamedTuple):
    summary: Summary
    rules: dict[str, str]
    """The policy's keys that differ from their defaults."""
    public: bool
    """If so, neither of the above holds anything that may not be published."""


def open_subject(
    run: Path,
    *,
    scorer: str | None = None,
    key: str | None = None,
    cluster: str | None = None,
    public: bool = False,
) -> OpenedReport:
    opened = open_run(run, ScoreChoice(scorer, key, cluster))
    # Where a task rebuilt its samples, only the run's folder knows that its logs are private.
    if is_in_private_folder(run):
        opened.vault = VaultOrigin(private=True, draws=opened.vault.draws if opened.vault else [])
    summary = summarize(opened)
    if not summary.sealed:
        _detect(summary)
    policy = Policy.model_validate(summary.policy or {})
    if public:
        shown = censor.public(summary, policy.leaks.canaries, opened.labels, opened.marks)
        return OpenedReport(shown, {}, public=True)
    rules = {key: json.dumps(x, ensure_ascii=False) for key, x in flattened(changed_keys(policy))}
    return OpenedReport(summary, rules, public=False)


def _detect(summary: Summary) -> None:
    """No monitor watched an unsealed run, so the detector reads its logs now."""
    from inspect_proctor.detect.all_tries import examine_all_tries
    from inspect_proctor.detect.watcher import examine
    from inspect_proctor.transcripts.read_transcripts import read
    from inspect_proctor.transcripts.transcript import Transcript

    rules, reviews = Policy().monitor, reviews_of(Path(summary.folder))
    waiting = {(t.log, str(t.sample), t.epoch): t for t in summary.trials if t.tries}
    for log in summary.logs:
        for item in read(Path(log)):
            if not isinstance(item, Transcript):
                continue
            if (name := (log, str(item.sample), item.epoch or 1)) not in waiting:
                continue
            try:
                found = examine_all_tries(item, lambda parts: examine(parts, rules, ())).findings
            except Exception:
                # An agent wrote this input, and must not be able to end the report. It is counted.
                continue
            trial = waiting.pop(name)
            reviewed = reviews.apply(trial.key, [*trial.findings, *trial.dismissed, *found])
            trial.findings, trial.dismissed = reviewed.findings, reviewed.dismissed
    summary.finding_counts = finding_counts(summary.trials)
    if waiting:
        text = f"The detector could not read {counted(len(waiting), 'transcript')}."
        summary.add_note(Note(text, is_public=True))
