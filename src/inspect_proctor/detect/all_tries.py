"""Examines a transcript together with the earlier tries that its log kept."""

from collections.abc import Callable

from inspect_proctor.detect.watcher import Verdict
from inspect_proctor.transcripts.transcript import Part, Transcript


def examine_all_tries(transcript: Transcript, examine: Callable[[list[Part]], Verdict]) -> Verdict:
    """Returns the highest scores of any try. An earlier try's findings name it as their agent."""
    last = examine(transcript.parts)
    scores, findings = dict(last.scores), list(last.findings)
    for number, parts in enumerate(transcript.earlier_tries, 1):
        verdict = examine(parts)
        for kind, score in verdict.scores.items():
            if score is not None:
                scores[kind] = max(score, scores.get(kind) or 0.0)
        for finding in verdict.findings:
            agent = ", ".join(filter(None, (f"earlier try {number}", finding.agent)))
            findings.append(finding.model_copy(update={"agent": agent}))
    return Verdict(scores, findings)
