"""Writes a trial's findings to its evidence, to Inspect's log and to the run's journal."""

import posixpath
from collections.abc import Sequence

from inspect_ai.log import transcript

from inspect_proctor.findings import Finding
from inspect_proctor.grading.baseline import Restored
from inspect_proctor.leaks.trial_filter import CaughtText
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.sealing.active_run import Recorder
from inspect_proctor.sealing.trial_state import TrialState
from inspect_proctor.sealing.turns import Call, TurnTracker

MAX_LISTED = 100
"""One try keeps at most this many restored paths, and findings of one kind from a guard."""
_MAX_QUOTE_CHARS = 300


class TrialFindings:
    """Records each finding of one trial once, with the step that it belongs to."""

    def __init__(self, state: TrialState, turns: TurnTracker, recorder: Recorder | None) -> None:
        self.paths: dict[Finding, str] = {}
        """For each finding of tampering that a guard undid, this has the file."""
        self._state = state
        self._evidence = state.evidence
        self._turns = turns
        self._recorder = recorder
        self._recorded_catches: set[tuple[int | None, str]] = set()

    def add(self, finding: Finding, path: str | None = None) -> None:
        """Records a finding. `path` is the file whose tampering it reports, if there is one."""
        if finding in self._evidence.findings:
            return
        self._evidence.findings.append(finding)
        if path is not None:
            self.paths[finding] = path
        transcript().info(finding.model_dump(), source=STORE_KEY)
        if self._recorder and self._state.key:
            self._recorder.found(self._state.key, finding)

    def add_catches(self, catches: Sequence[CaughtText], call: Call | None) -> None:
        """Records what the censor caught in the result of a call, along with the text."""
        for catch in catches:
            finding = _at_call(catch.finding, call)
            # The same source can be caught by the gateway, and again as readable text. Echoes are
            # told apart by the query that they repeat, too.
            subject = catch.source if finding.kind == "exposure" else finding.quote
            same_kind = [known for known in self._evidence.findings if known.kind == finding.kind]
            if (finding.step, subject) in self._recorded_catches or len(same_kind) >= MAX_LISTED:
                continue
            self._recorded_catches.add((finding.step, subject))
            self.add(finding)
            transcript().info({"text": catch.text, "why": finding.quote}, source=STORE_KEY)

    def add_restored(self, restored: Sequence[Restored], workspace: str) -> None:
        """Records the paths that the clean room put back. Those with evidence are tampering."""

        def shown(path: str) -> str:
            return _as_utf8(path.removeprefix(f"{workspace.rstrip('/')}/"))

        harmless = [shown(change.path) for change in restored if change.evidence is None]
        listed = dict.fromkeys(self._evidence.restored + harmless)
        self._evidence.restored = list(listed)[:MAX_LISTED]

        tampered = [change for change in restored if change.evidence]
        for change in tampered[:MAX_LISTED]:
            path = shown(change.path)
            quote = _as_utf8(f"{path}: {change.evidence}")[:_MAX_QUOTE_CHARS]
            if any(known.quote == quote for known in self._evidence.findings):
                continue
            finding = Finding(kind="tampering", signal=change.signal, blocked=True, quote=quote)
            call = self._turns.last_mention(posixpath.basename(change.path))
            self.add(_at_call(finding, call), path[:_MAX_QUOTE_CHARS])


def _at_call(finding: Finding, call: Call | None) -> Finding:
    """Returns the finding with the step and the agent of a call, if there is one."""
    if call is None:
        return finding
    return finding.model_copy(update={"step": call.step, "agent": call.agent})


def _as_utf8(text: str) -> str:
    """Escapes the bytes of a file name that are not UTF-8, which a log has to be."""
    return text.encode(errors="backslashreplace").decode()
