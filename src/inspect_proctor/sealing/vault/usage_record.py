"""Keeps the record of which items one evaluation has seen or exposed.

`usage_hooks.py` feeds it in a local run, and the driver does on a cluster.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from inspect_ai import Task
from inspect_ai.dataset import Sample
from msgspec.structs import replace

from inspect_proctor.findings import Finding
from inspect_proctor.leaks.vault_labels import VaultLabel, canaries_in
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.sealing.active_run import Recorder
from inspect_proctor.sealing.seal import unsealed
from inspect_proctor.sealing.vault import drawn_items
from inspect_proctor.text.normalize import View
from inspect_proctor.vault.items.recognize import Match
from inspect_proctor.vault.storage.contents import now
from inspect_proctor.vault.storage.usage_log import UsageRecord, UsageWriter


class _VaultRecord:
    """Records one evaluation's use of one vault.

    Before the first sample starts, all that are planned go on record as seen, so that a kill can
    only overstate their use. At the end that gives way to what did happen.
    """

    def __init__(self, vault_id: str, template: UsageRecord, planned: Iterable[VaultLabel]) -> None:
        self._register = UsageWriter(drawn_items.opened_vaults[vault_id])
        self._stems = drawn_items.stems_of(vault_id)
        self._template = template
        self._files: list[Path] = []
        self._models = set(template.models)
        self._planned = _stored_numbers(label for label in planned if label.id == vault_id)
        self._seen: set[int] = set()
        self._exposed: set[str] = set()
        self._draws: set[tuple[int, str | None]] = set()

    def see(self, labels: Sequence[VaultLabel]) -> None:
        """Notes that these items are about to be shown, and saves that unless it is on record."""
        numbers = _stored_numbers(labels)
        draws = {(label.release, label.nonce) for label in labels}
        is_on_record = bool(self._files) and draws <= self._draws and numbers <= self._planned
        self._draws |= draws
        self._seen |= numbers
        if not is_on_record:
            unsaved = numbers if self._files else numbers | self._planned
            self._write(seen=unsaved, exposed=set())
            self._planned |= numbers

    def end(self, canaries: set[str], quotes: list[str], models: Sequence[str]) -> None:
        """Notes a trial's end. `canaries` are those of its items, and `quotes` its exposures."""
        self._models.update(models)
        if not quotes:
            return
        quoted = canaries_in(View("\n".join(quotes)), self._stems)
        newly_exposed = {*canaries, *quoted} - self._exposed
        if newly_exposed:
            self._exposed |= newly_exposed
            self._write(seen=set(), exposed=newly_exposed)

    def close(self) -> None:
        """Replaces the records so far with one that says what did happen."""
        drafts = list(self._files)
        self._write(self._seen, self._exposed)
        for file in drafts:
            file.unlink(missing_ok=True)

    def _write(self, seen: set[int], exposed: set[str]) -> None:
        use = replace(
            self._template,
            models=sorted(self._models),
            releases=sorted({release for release, _ in self._draws}),
            nonces=sorted({nonce for _, nonce in self._draws if nonce}),
            seen=sorted(seen),
            exposed=sorted(exposed),
        )
        self._files.append(self._register.write(use))


class UsageTracker:
    """Records one evaluation's use of all the vaults that it draws on."""

    def __init__(
        self,
        recorder: Recorder | None,
        run: tuple[str, str],
        model: str,
        task: Task,
        ids: Iterable[SampleId | None],
    ) -> None:
        """`run` is an id and a name, for an evaluation that has no run folder.

        `ids` are those of the task's samples that are planned.
        """
        if recorder:
            began, file = recorder.run_name_and_query_file()
            run = f"{file.parent.resolve()} {began}", str(file.parent)
        self._template = UsageRecord(*run, time=now(), models=[model])
        self.recognizer = drawn_items.recognizer_for(unsealed(task), task)
        self.matches: dict[str, Match] = {}
        """Holds the match of each sample, by its id."""
        wanted = set(ids) if self.recognizer.own else set()
        for sample in task.dataset:
            if sample.id in wanted:
                self.match(sample)
        self.planned = self.recognizer.exposed_by(list(self.matches.values()))
        self.records: dict[str, _VaultRecord] = {}
        self._has_begun_uncertain_sample = False

    def match(self, sample: Sample) -> Match:
        if str(sample.id) not in self.matches:
            self.matches[str(sample.id)] = self.recognizer.match(drawn_items.content_of(sample))
        return self.matches[str(sample.id)]

    def start(self, sample: Sample) -> None:
        """Records as seen each item that the sample may hold."""
        match = self.match(sample)
        if match.is_certain or self._has_begun_uncertain_sample:
            self.see([item.label for item in match.items])
        else:
            self.see(self.recognizer.exposed_by([match]))
            self._has_begun_uncertain_sample = True

    def see(self, labels: Sequence[VaultLabel]) -> None:
        for vault_id in {label.id for label in labels}:
            if vault_id not in self.records:
                self.records[vault_id] = _VaultRecord(vault_id, self._template, self.planned)
            self.records[vault_id].see([label for label in labels if label.id == vault_id])

    def end(self, id: SampleId, findings: Iterable[Finding], models: Sequence[str]) -> None:
        """Records as exposed the items of a trial that had an exposure."""
        # A page that only names the benchmark holds nothing of this item.
        exposures = [finding for finding in findings if finding.kind == "exposure"]
        quotes = [finding.quote for finding in exposures if finding.signal != "name"]
        match = self.matches.get(str(id), Match())
        items = [match.own] if match.own else match.items
        for vault_id, record in self.records.items():
            canaries = {item.label.canary for item in items if item.label.id == vault_id}
            record.end(canaries, quotes, models)

    def close(self) -> None:
        for record in self.records.values():
            record.close()


def _stored_numbers(labels: Iterable[VaultLabel]) -> set[int]:
    """Returns the numbers of the items that the vault stores. Generated ones have none there."""
    return {label.number for label in labels if label.split != "generated"}
