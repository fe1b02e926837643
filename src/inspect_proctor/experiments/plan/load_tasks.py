"""Opens a plan's tasks: to list and fingerprint its tests, and to say how each batch is run."""

import glob
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inspect_ai import Task

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.experiments.plan.design import CONVERSATIONS, Batch, Design, Test, digest
from inspect_proctor.experiments.plan.recipes import ExperimentRecipe
from inspect_proctor.experiments.plan.schema import MAX_CELLS, Condition, Model, Plan, TaskEntry
from inspect_proctor.experiments.run import judge_prompt
from inspect_proctor.experiments.run.conversation_task import Conversations
from inspect_proctor.policy import Policy
from inspect_proctor.policy.defaults import merged, with_defaults
from inspect_proctor.policy.schema import changed_keys
from inspect_proctor.runner import load_task
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.runner.fingerprint.recipe import Recipe, code_mark, solver_mark, workspace_mark
from inspect_proctor.runner.options import RunOptions, Selection
from inspect_proctor.runner.policy_choice import policy_for
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.seal import policy_of, seal
from inspect_proctor.sealing.vault.drawn_items import holds_private_items

_CONVERSATION_KEYS = {"turns", "system", "rubric", "instrument"}
_TASK_KEYS = {"task", "args", "limit", "model_roles", "instrument"}


@dataclass(frozen=True)
class _Opened:
    entry: TaskEntry
    recipe: Recipe
    """It holds the task's source and policy."""


class LoadedPlan:
    def __init__(self, plan: Plan, file: Path, recipe: ExperimentRecipe) -> None:
        plan = recipe.plan_in_force(plan)
        self._plan, self._file, self._base = plan, file, file.absolute().parent
        self._recipe = recipe
        self._tests: dict[str, Test] = {}
        self._facts: dict[str, dict[str, object]] = {}
        """What the lock covers, beyond the plan's own words."""
        self._opened: dict[str, _Opened] = {}
        self.is_private = False
        """Whether any test is a private item from a vault."""
        for module in plan.imports:
            if not module.is_file():
                raise InputError(f"{file}: imports: there is no file {module}.")
            load_task.import_file(module.resolve())
        found = [load_task.find(self._located(entry.task), self._base) for entry in plan.tasks]
        self._loaded = [*map(Path.resolve, plan.imports), *(x.file for x in found if x.file)]
        private_files.conceal(file, *plan.imports)
        self._add_conversations()
        for entry, source in zip(plan.tasks, found, strict=True):
            self._add_task(entry, source)
        count = len(plan.models) * len(self._tests) * len(plan.conditions) * plan.draws
        if count > MAX_CELLS:
            raise InputError(f"{file}: {count:,} cells are over the limit of {MAX_CELLS:,}.")
        self.design = self._design()

    def launch_of(self, batch: Batch) -> tuple[RunOptions, load_task.TaskSource, Policy]:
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
        request = RunOptions(
            task=self._located(opened.entry.task),
            task_args=arguments,
            imports=tuple(file for file in self._loaded if file != opened.recipe.source.file),
            policy_defaults=opened.recipe.defaults,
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
        return request, opened.recipe.source, _overlaid(opened.recipe.policy, condition)

    def _located(self, spec: str) -> str:
        """Paths are relative to the plan."""
        path, at, name = spec.replace("\\", "/").partition("@")
        is_path = path.endswith(".py") or (self._base / path).exists()
        return f"{self._base / os.path.expanduser(path)}{at}{name}" if is_path else spec

    def _add_conversations(self) -> None:
        panel = self._plan.panel
        judges = [self._model_mark(each, each.settings()) for each in panel.judges]
        for each in self._plan.conversations:
            self._opened[CONVERSATIONS] = _Opened(
                TaskEntry(task=CONVERSATIONS), self._recipe.for_task(Conversations(), {}, Policy())
            )
            self._tests[each.name] = Test(
                task=CONVERSATIONS,
                sample=each.name,
                instrument=each.instrument,
                mark=digest([each.system, each.turns]),
                version=digest([judge_prompt.VERSION, self._recipe.rubric(panel, each), judges]),
            )

    def _add_task(self, entry: TaskEntry, source: load_task.TaskSource) -> None:
        with _without_a_model():
            task, again = source.create(entry.args), source.create(entry.args)
        self.is_private |= holds_private_items(task)
        name = entry.name or source.name.rpartition("/")[2]
        named = Policy.load(entry.policy) if entry.policy else None
        chosen = policy_for(named=named, sealed_under=policy_of(task), file=source.policy_file)
        recipe = self._recipe.for_task(source, entry.args, chosen)
        policy = recipe.policy
        samples = self._samples(task, entry, name, recipe)
        if name in self._opened:
            raise self._error(f'two tasks are called "{name}". Give each a "name" of its own.')
        if samples != self._samples(again, entry, name, recipe):
            raise self._error(
                f"{name} has other samples each time that it is loaded, so they cannot be paired. "
                "Give its shuffle or generator a seed."
            )
        if task.model is not None and str(task.model) != "none/none":
            raise self._error(f"{name} names its own model, which would replace the plan's.")
        for each in (_overlaid(policy, condition) for condition in self._plan.conditions):
            if each.budget.run != Policy().budget.run:
                raise self._error(
                    f"{name}: [budget.run] cannot be kept, since an experiment is many runs. "
                    "Cap each cell with [budget]."
                )
            seal(task, source.fitted(each, entry.args))
        self._opened[name] = _Opened(entry, recipe)

        rules = self._portable(changed_keys(policy, recipe.defaults))
        if self._recipe.version == 1 and self._was_misfitted(recipe):
            rules["fitted to the task"] = "under every condition"
        score = policy.score.model_dump(include={"scorer", "key", "cluster", "range"})
        version = digest([task.version, self._own_code(source, policy), score])
        workspace = workspace_mark(policy, source)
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

    def _was_misfitted(self, recipe: Recipe) -> bool:
        """Whether the first release ran a condition's cells under another policy than today's.

        It lost a Harbor task's own network rules and disk size under a condition with a policy.
        """
        for condition in self._plan.conditions:
            policy = with_defaults(_overlaid(recipe.policy, condition), recipe.defaults)
            every_key_set = Policy.model_validate(policy.model_dump())
            now, then = (recipe.source.fitted(x, recipe.task_args) for x in (policy, every_key_set))
            if condition.policy and now.model_dump() != then.model_dump():
                return True
        return False

    def _samples(self, task: Task, entry: TaskEntry, name: str, recipe: Recipe) -> dict[str, str]:
        samples = {str(n if x.id is None else x.id): x for n, x in enumerate(task.dataset, 1)}
        wanted = dict.fromkeys(map(str, entry.samples))
        for id in wanted.keys() - samples.keys():
            raise self._error(f'{name} has no sample "{id}". {suggestion(id, samples)}')
        ids = [id for id in samples if not wanted or id in wanted][: entry.limit]
        return {id: recipe.of_sample(samples[id]) for id in ids}

    def _own_code(self, source: load_task.TaskSource, policy: Policy) -> object:
        """Without the plan's other files, which are not this task's for lying beside it."""
        if source.file is None:
            return code_mark(source, policy)
        shown = filter(None, (policy.sandbox.workspace, *policy.sandbox.mounts))
        modules = private_files.local_modules(source.file, shown)
        return hashing.of_files(x for x in modules if x == source.file or x not in self._loaded)

    def _design(self) -> Design:
        plan = self._plan
        arms = {each.name: digest(self._arm(each)) for each in plan.conditions}
        return Design(
            plan=plan,
            tests=self._tests,
            models={x.label: self._model_mark(x, x.settings(plan.settings)) for x in plan.models},
            conditions={x.name: digest([x.text, arms[x.name]]) for x in plan.conditions},
            arms=arms,
            code={name: digest(each.recipe.of_code()) for name, each in self._opened.items()},
            recipe=self._recipe.version,
            defaults=self._recipe.defaults,
            described=dict(_flat("", self._described())),
        )

    def _arm(self, condition: Condition) -> dict[str, object]:
        located = condition.solver and self._located(condition.solver)
        if (path := (located or "").partition("@")[0]).endswith(".py") and not os.path.isfile(path):
            raise self._error(f'the condition "{condition.name}": there is no file {path}.')
        return {
            "solver": condition.solver,
            "solver code": located and digest(solver_mark(located)),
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
            "imports": {file.name: hashing.of_files([file]) for file in plan.imports},
            "baseline": plan.baseline_name,
            "rule": plan.rule.model_dump(include={"alpha", "exceed", "minimum", "over"}),
            "settings": plan.settings.model_dump(),
            "models": {each.label: self._recipe.model_facts(each) for each in plan.models},
            "conditions": {x.name: {"text": x.text, **self._arm(x)} for x in plan.conditions},
            "conversations": {
                x.name: x.model_dump(include=_CONVERSATION_KEYS) for x in plan.conversations
            },
            "tasks": {
                name: entry.model_dump(include=_TASK_KEYS) | self._facts[name]
                for name, entry in tasks.items()
            },
            "panel": {
                **panel.model_dump(include={"rubric", "scale", "twice"}),
                "quorum": panel.needed,
                "judges": {each.label: self._recipe.model_facts(each) for each in panel.judges},
            },
        }

    def _model_mark(self, model: Model, settings: Mapping[str, object]) -> str:
        return digest([self._recipe.model_facts(model), settings])

    def _portable(self, value: object) -> Any:
        """So that a plan's folder can be moved."""
        base = json.dumps(os.path.abspath(self._base).rstrip("/"))[:-1]
        return json.loads(json.dumps(value).replace(f"{base}/", '"./'))

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self._file}: {cause}")


@contextmanager
def _without_a_model() -> Iterator[None]:
    """Some tasks ask for the current model while they are made, and there is none yet."""
    before = os.environ.get("INSPECT_EVAL_MODEL")
    os.environ["INSPECT_EVAL_MODEL"] = "none/none"
    try:
        yield
    finally:
        if before is None:
            del os.environ["INSPECT_EVAL_MODEL"]
        else:
            os.environ["INSPECT_EVAL_MODEL"] = before


def _overlaid(policy: Policy, condition: Condition) -> Policy:
    if not condition.policy:
        return policy
    # A key that nobody set stays unset, since a Harbor task fills in only those.
    given = policy.model_dump(mode="json", exclude_unset=True)
    try:
        changed = Policy.model_validate(merged(given, condition.policy))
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
