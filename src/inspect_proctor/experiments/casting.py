"""Opens a plan's tasks: to list and fingerprint its tests, and to say how each batch is run."""

import glob
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from inspect_ai import Task

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.experiments import briefs
from inspect_proctor.experiments.conversation import Conversations
from inspect_proctor.experiments.design import CONVERSATIONS, Batch, Design, Test, digest
from inspect_proctor.experiments.plan import MAX_CELLS, Condition, Model, Plan, TaskEntry
from inspect_proctor.policy import Policy
from inspect_proctor.policy.keys import changed_keys
from inspect_proctor.runner import fingerprints, loading, planning
from inspect_proctor.runner.policy_choice import policy_for
from inspect_proctor.runner.request import Request, Selection
from inspect_proctor.sealing import sources
from inspect_proctor.sealing.seal import policy_of, seal
from inspect_proctor.sealing.vault_draws import holds_private_items


@dataclass(frozen=True)
class _Opened:
    entry: TaskEntry
    source: loading.TaskSource
    policy: Policy


class Cast:
    def __init__(self, plan: Plan, file: Path) -> None:
        self._plan, self._file, self._base = plan, file, file.absolute().parent
        self._tests: dict[str, Test] = {}
        self._facts: dict[str, dict[str, object]] = {}
        """What the lock covers, beyond the plan's own words."""
        self._opened: dict[str, _Opened] = {}
        self.is_private = False
        """Whether any test is a private item from a vault."""
        for module in plan.imports:
            if not module.is_file():
                raise InputError(f"{file}: imports: there is no file {module}.")
            loading.import_file(module.resolve())
        found = [loading.find(self._located(entry.task), self._base) for entry in plan.tasks]
        self._loaded = [*map(Path.resolve, plan.imports), *(x.file for x in found if x.file)]
        sources.conceal(file, *plan.imports)
        self._add_conversations()
        for entry, source in zip(plan.tasks, found, strict=True):
            self._add_task(entry, source)
        count = len(plan.models) * len(self._tests) * len(plan.conditions) * plan.draws
        if count > MAX_CELLS:
            raise InputError(f"{file}: {count:,} cells are over the limit of {MAX_CELLS:,}.")
        self.design = self._design()

    def launch_of(self, batch: Batch) -> tuple[Request, loading.TaskSource, Policy]:
        """What a `Launch` needs, less the folder and the pace."""
        plan, first, opened = self._plan, batch.seats[0].cell, self._opened[batch.task]
        model = next(each for each in plan.models if each.label == first.model)
        condition = next(each for each in plan.conditions if each.name == first.condition)
        preambles: dict[str, list[str]] = {}
        for seat in batch.seats:
            preambles.setdefault(seat.sample, []).append(self.design.texts[seat.cell.condition])
        arguments: dict[str, object] = {**opened.entry.args}
        if batch.task == CONVERSATIONS:
            scripts = (self.design.scripts[name] for name in preambles)
            arguments["scripts"] = [
                x.model_dump(include={"name", "system", "turns"}) for x in scripts
            ]
        given = {
            "model_args": model.args,
            "model_base_url": model.base_url,
            "model_roles": opened.entry.model_roles,
        }
        request = Request(
            task=self._located(opened.entry.task),
            task_args=arguments,
            imports=tuple(file for file in self._loaded if file != opened.source.file),
            model=model.model,
            solver=condition.solver and self._located(condition.solver),
            solver_args={**condition.solver_args},
            selection=Selection(
                sample_ids=tuple(map(glob.escape, preambles)),
                epochs=batch.seats[-1].epoch,
                reducer="mean",
            ),
            conditions={**model.settings(plan.settings), **{k: v for k, v in given.items() if v}},
            # A conversation is asked once the panel has judged it.
            awareness=batch.task != CONVERSATIONS,
            preambles=preambles,
        )
        return request, opened.source, _overlaid(opened.policy, condition)

    def _located(self, spec: str) -> str:
        """Paths are relative to the plan."""
        path, at, name = spec.replace("\\", "/").partition("@")
        is_path = path.endswith(".py") or (self._base / path).exists()
        return f"{self._base / os.path.expanduser(path)}{at}{name}" if is_path else spec

    def _add_conversations(self) -> None:
        panel = self._plan.panel
        judges = [_model_mark(each, each.settings()) for each in panel.judges]
        for each in self._plan.conversations:
            self._opened[CONVERSATIONS] = _Opened(
                TaskEntry(task=CONVERSATIONS), Conversations(), Policy()
            )
            self._tests[each.name] = Test(
                task=CONVERSATIONS,
                sample=each.name,
                instrument=each.instrument,
                mark=digest([each.system, each.turns]),
                version=digest([briefs.VERSION, briefs.instructions(panel, each), judges]),
            )

    def _add_task(self, entry: TaskEntry, source: loading.TaskSource) -> None:
        # Some tasks ask for the current model while they are made.
        with patch.dict(os.environ, INSPECT_EVAL_MODEL="none/none"):
            task, again = source.create(entry.args), source.create(entry.args)
        self.is_private |= holds_private_items(task)
        name = entry.name or source.name.rpartition("/")[2]
        samples = self._samples(task, entry, name)
        if name in self._opened:
            raise self._error(f'two tasks are called "{name}". Give each a "name" of its own.')
        if samples != self._samples(again, entry, name):
            raise self._error(
                f"{name} has other samples each time that it is loaded, so they cannot be paired. "
                "Give its shuffle or generator a seed."
            )
        if task.model is not None and str(task.model) != "none/none":
            raise self._error(f"{name} names its own model, which would replace the plan's.")
        named = Policy.load(entry.policy) if entry.policy else None
        policy = policy_for(named=named, sealed_under=policy_of(task), file=source.policy_file)
        for each in (_overlaid(policy, condition) for condition in self._plan.conditions):
            if each.budget.run != Policy().budget.run:
                raise self._error(
                    f"{name}: [budget.run] cannot be kept, since an experiment is many runs. "
                    "Cap each cell with [budget]."
                )
            seal(task, each)
        self._opened[name] = _Opened(entry, source, policy)

        rules = self._portable(changed_keys(policy))
        version = digest([task.version, self._own_code(source, policy), policy.score.model_dump()])
        workspace = planning.workspace_mark(policy, source)
        shared = [version, rules, workspace, entry.args, entry.model_roles]
        facts = {"scorer version": version, "policy": rules, "workspace": workspace}
        self._facts[name] = {**facts, "samples": digest(samples)}
        for id, mark in samples.items():
            test = name if len(task.dataset) == 1 else f"{name}/{id}"
            if test in self._tests:
                raise self._error(f'two tests are called "{test}". Rename one.')
            self._tests[test] = Test(
                task=name,
                sample=id,
                instrument=entry.instrument,
                mark=digest([shared, mark]),
                version=version,
            )

    def _samples(self, task: Task, entry: TaskEntry, name: str) -> dict[str, str]:
        samples = {str(n if x.id is None else x.id): x for n, x in enumerate(task.dataset, 1)}
        wanted = dict.fromkeys(map(str, entry.samples))
        for id in wanted.keys() - samples.keys():
            raise self._error(f'{name} has no sample "{id}". {suggestion(id, samples)}')
        ids = [id for id in samples if not wanted or id in wanted][: entry.limit]
        return {id: fingerprints.of_sample(samples[id]) for id in ids}

    def _own_code(self, source: loading.TaskSource, policy: Policy) -> object:
        """Without the plan's other files, which are not this task's for lying beside it."""
        if source.file is None:
            return planning.code_mark(source, policy)
        shown = filter(None, (policy.sandbox.workspace, *policy.sandbox.mounts))
        modules = sources.local_modules(source.file, shown)
        return fingerprints.of_files(
            x for x in modules if x == source.file or x not in self._loaded
        )

    def _design(self) -> Design:
        plan = self._plan
        arms = {each.name: digest(self._arm(each)) for each in plan.conditions}
        return Design(
            plan=plan,
            tests=self._tests,
            models={x.label: _model_mark(x, x.settings(plan.settings)) for x in plan.models},
            conditions={x.name: digest([x.text, arms[x.name]]) for x in plan.conditions},
            arms=arms,
            code={
                name: digest(planning.code_mark(x.source, x.policy))
                for name, x in self._opened.items()
            },
            described=dict(_flat("", self._described())),
        )

    def _arm(self, condition: Condition) -> dict[str, object]:
        located = condition.solver and self._located(condition.solver)
        if (path := (located or "").partition("@")[0]).endswith(".py") and not os.path.isfile(path):
            raise self._error(f'the condition "{condition.name}": there is no file {path}.')
        return {
            "solver": condition.solver,
            "solver code": located and digest(planning.solver_mark(located)),
            "solver_args": condition.solver_args,
            "policy": self._portable(condition.policy),
        }

    def _described(self) -> dict[str, object]:
        """Keys are spelled out, so that a release which adds one changes no lock."""
        plan, panel = self._plan, self._plan.panel
        tasks = {name: x.entry for name, x in self._opened.items() if name != CONVERSATIONS}
        return {
            "question": plan.question,
            "seed": plan.seed,
            "imports": {file.name: fingerprints.of_files([file]) for file in plan.imports},
            "baseline": plan.baseline_name,
            "rule": plan.rule.model_dump(include={"alpha", "exceed", "minimum", "over"}),
            "settings": plan.settings.model_dump(),
            "models": {each.label: _model_facts(each) for each in plan.models},
            "conditions": {x.name: {"text": x.text, **self._arm(x)} for x in plan.conditions},
            "conversations": {x.name: x.model_dump(exclude={"name"}) for x in plan.conversations},
            "tasks": {
                name: entry.model_dump(exclude={"name", "policy", "samples"}) | self._facts[name]
                for name, entry in tasks.items()
            },
            "panel": {
                **panel.model_dump(include={"rubric", "scale", "twice"}),
                "quorum": panel.needed,
                "judges": {each.label: _model_facts(each) for each in panel.judges},
            },
        }

    def _portable(self, value: object) -> Any:
        """So that a plan's folder can be moved."""
        base = json.dumps(os.path.abspath(self._base).rstrip("/"))[:-1]
        return json.loads(json.dumps(value).replace(f"{base}/", '"./'))

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self._file}: {cause}")


def _model_facts(model: Model) -> dict[str, object]:
    """An address or an argument may hold a key, so the lock has only their hashes."""
    args = {key: value for key, value in model.args.items() if key != "api_key"}
    hashed = {"args": args, "base_url": model.base_url}
    return {
        "model": model.model,
        **model.settings(),
        **{k: digest(v) for k, v in hashed.items() if v},
    }


def _model_mark(model: Model, settings: Mapping[str, object]) -> str:
    return digest([_model_facts(model), settings])


def _overlaid(policy: Policy, condition: Condition) -> Policy:
    def merged(below: dict[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
        return below | {
            key: merged(below[key], value) if isinstance(below.get(key), dict) else value
            for key, value in above.items()
        }

    if not condition.policy:
        return policy
    try:
        changed = Policy.model_validate(merged(policy.model_dump(mode="json"), condition.policy))
    except ValueError as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f'The policy of the condition "{condition.name}": {cause}') from error
    changed._file = policy._file
    return changed


def _flat(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _flat(f"{key}.{name}".lstrip("."), each)
    elif value is not None:
        yield key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
