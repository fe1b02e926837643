"""Opens a plan's tasks, to list and fingerprint its tests and to say how each batch is run."""

import glob
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from inspect_ai import Task
from inspect_ai.dataset import Sample

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.experiments.plan.condition_policy import (
    differed_in_first_release,
    policy_under,
)
from inspect_proctor.experiments.plan.design import CONVERSATIONS, Batch, Design, Test, digest
from inspect_proctor.experiments.plan.recipes import ExperimentRecipe
from inspect_proctor.experiments.plan.schema import MAX_CELLS, Condition, Model, Plan, TaskEntry
from inspect_proctor.experiments.run import judge_prompt
from inspect_proctor.experiments.run.conversation_task import ConversationSource
from inspect_proctor.policy import Policy
from inspect_proctor.policy.schema import changed_keys
from inspect_proctor.runner import load_task
from inspect_proctor.runner.environment_variables import temporary_variable
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.runner.fingerprint.recipe import (
    Recipe,
    code_fingerprint,
    solver_fingerprint,
    workspace_fingerprint,
)
from inspect_proctor.runner.options import RunOptions, Selection
from inspect_proctor.runner.policy_choice import policy_for
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.seal import policy_of, seal
from inspect_proctor.sealing.vault.drawn_items import holds_private_items

_LOCKED_CONVERSATION_KEYS = {"turns", "system", "rubric", "instrument"}
_LOCKED_TASK_KEYS = {"task", "args", "limit", "model_roles", "instrument"}


class _OpenedTask(NamedTuple):
    entry: TaskEntry
    recipe: Recipe
    """The recipe holds the task's source and policy."""
    locked_facts: dict[str, object]
    """What the lock covers of the task, beyond its entry in the plan."""


class BatchRun(NamedTuple):
    """Holds what a `Launch` of one batch needs, apart from the folder and the pace."""

    options: RunOptions
    source: load_task.TaskSource
    policy: Policy


class LoadedPlan:
    """Opens and checks the tasks of the plan that was read from `file`, and makes its design."""

    def __init__(self, plan: Plan, file: Path, recipe: ExperimentRecipe) -> None:
        plan = recipe.plan_in_force(plan)
        self._plan = plan
        self._file = file
        self._folder = file.absolute().parent
        self._recipe = recipe
        self._tests: dict[str, Test] = {}
        self._tasks: dict[str, _OpenedTask] = {}
        self.is_private = False
        """Whether any test is a private item from a vault."""

        for module in plan.imports:
            if not module.is_file():
                raise self._error(f"imports: there is no file {module}.")
            load_task.import_file(module.resolve())
        sources = [load_task.find(self._located(entry.task), self._folder) for entry in plan.tasks]
        self._python_files = [module.resolve() for module in plan.imports]
        self._python_files += [source.file for source in sources if source.file]
        private_files.conceal(file, *plan.imports)

        self._add_conversations()
        for entry, source in zip(plan.tasks, sources, strict=True):
            self._add_task(entry, source)
        count = len(plan.models) * len(self._tests) * len(plan.conditions) * plan.draws
        if count > MAX_CELLS:
            raise self._error(f"{count:,} cells are over the limit of {MAX_CELLS:,}.")
        self.design = self._make_design()

    def run_of(self, batch: Batch) -> BatchRun:
        """Returns how to run a batch. Its cells share their model, solver and policy."""
        plan = self._plan
        task = self._tasks[batch.task]
        first_cell = batch.cells[0].cell
        model = next(model for model in plan.models if model.label == first_cell.model)
        condition = next(known for known in plan.conditions if known.name == first_cell.condition)

        texts_by_sample: dict[str, list[str]] = {}
        for planned in batch.cells:
            text = self.design.condition_texts[planned.cell.condition]
            texts_by_sample.setdefault(planned.sample, []).append(text)
        task_args: dict[str, object] = {**task.entry.args}
        if batch.task == CONVERSATIONS:
            task_args["scripts"] = [
                self.design.conversations[name].model_dump(include={"name", "system", "turns"})
                for name in texts_by_sample
            ]
        options = RunOptions(
            task=self._located(task.entry.task),
            task_args=task_args,
            imports=tuple(file for file in self._python_files if file != task.recipe.source.file),
            policy_defaults=task.recipe.defaults,
            model=model.model,
            solver=self._solver_of(condition),
            solver_args={**condition.solver_args},
            selection=Selection(
                sample_ids=tuple(map(glob.escape, texts_by_sample)),
                epochs=batch.cells[-1].epoch,
                reducer="mean",
            ),
            conditions=self._model_options(model, task.entry),
            # A conversation's model is asked only once the panel has judged it.
            awareness=batch.task != CONVERSATIONS,
            condition_prompts=texts_by_sample,
        )
        return BatchRun(options, task.recipe.source, policy_under(condition, task.recipe.policy))

    def _model_options(self, model: Model, entry: TaskEntry) -> dict[str, object]:
        """Returns a model's settings under the names that Inspect's `eval` takes."""
        optional = {
            "model_args": model.args,
            "model_base_url": model.base_url,
            "model_roles": entry.model_roles,
        }
        given = {name: value for name, value in optional.items() if value}
        return {**model.settings(self._plan.settings), **given}

    def _located(self, reference: str) -> str:
        """Returns a reference to a task or solver, with any path taken from the plan's folder."""
        path, at_sign, name = reference.replace("\\", "/").partition("@")
        if path.endswith(".py") or (self._folder / path).exists():
            return f"{self._folder / os.path.expanduser(path)}{at_sign}{name}"
        return reference

    def _solver_of(self, condition: Condition) -> str | None:
        if condition.solver is None:
            return None
        return self._located(condition.solver)

    def _add_conversations(self) -> None:
        panel = self._plan.panel
        judges = [self._model_fingerprint(judge, judge.settings()) for judge in panel.judges]
        if self._plan.conversations:
            recipe = self._recipe.for_task(ConversationSource(), {}, Policy())
            self._tasks[CONVERSATIONS] = _OpenedTask(TaskEntry(task=CONVERSATIONS), recipe, {})
        for conversation in self._plan.conversations:
            rubric = self._recipe.rubric(panel, conversation)
            self._tests[conversation.name] = Test(
                task=CONVERSATIONS,
                sample=conversation.name,
                instrument=conversation.instrument,
                mark=digest([conversation.system, conversation.turns]),
                version=digest([judge_prompt.VERSION, rubric, judges]),
            )

    def _add_task(self, entry: TaskEntry, source: load_task.TaskSource) -> None:
        # Some tasks ask for the current model while they are made, and there is none yet.
        with temporary_variable("INSPECT_EVAL_MODEL", "none/none"):
            task = source.create(entry.args)
            second_copy = source.create(entry.args)
        self.is_private |= holds_private_items(task)
        name = entry.name or source.name.rpartition("/")[2]
        named = Policy.load(entry.policy) if entry.policy else None
        policy = policy_for(named=named, sealed_under=policy_of(task), file=source.policy_file)
        recipe = self._recipe.for_task(source, entry.args, policy)
        samples = self._sample_fingerprints(task, entry, name, recipe)
        if name in self._tasks:
            raise self._error(f'two tasks are called "{name}". Give each a "name" of its own.')
        if samples != self._sample_fingerprints(second_copy, entry, name, recipe):
            raise self._error(
                f"{name} has other samples each time that it is loaded, so they cannot be paired. "
                "Give its shuffle or generator a seed."
            )
        self._check_can_run(task, name, recipe)

        rules = self._policy_keys(recipe)
        score_keys = recipe.policy.score.model_dump(include={"scorer", "key", "cluster", "range"})
        version = digest([task.version, self._own_code(source, recipe.policy), score_keys])
        workspace = workspace_fingerprint(recipe.policy, source)
        facts = {"scorer version": version, "policy": rules, "workspace": workspace}
        self._tasks[name] = _OpenedTask(entry, recipe, {**facts, "samples": digest(samples)})

        shared_by_samples = [version, rules, workspace, entry.args, entry.model_roles]
        for sample_id, fingerprint in samples.items():
            test_name = name if len(task.dataset) == 1 else f"{name}/{sample_id}"
            if test_name in self._tests:
                raise self._error(f'two tests are called "{test_name}". Rename one.')
            self._tests[test_name] = Test(
                task=name,
                sample=sample_id,
                instrument=entry.instrument,
                mark=digest([shared_by_samples, fingerprint]),
                version=version,
            )

    def _check_can_run(self, task: Task, name: str, recipe: Recipe) -> None:
        """Raises `InputError` unless the task can run sealed under every condition."""
        if task.model is not None and str(task.model) != "none/none":
            raise self._error(f"{name} names its own model, which would replace the plan's.")
        for condition in self._plan.conditions:
            policy = policy_under(condition, recipe.policy)
            if policy.budget.run != Policy().budget.run:
                raise self._error(
                    f"{name}: [budget.run] cannot be kept, since an experiment is many runs. "
                    "Cap each cell with [budget]."
                )
            seal(task, recipe.source.fitted(policy, recipe.task_args))

    def _policy_keys(self, recipe: Recipe) -> Any:
        """Returns the keys of a task's policy that differ from their defaults."""
        keys = self._with_relative_paths(changed_keys(recipe.policy, recipe.defaults))
        if self._recipe.version == 1:
            for condition in self._plan.conditions:
                if differed_in_first_release(condition, recipe):
                    # This changes the fingerprint, so that old cells are not paired with new ones.
                    keys["fitted to the task"] = "under every condition"
        return keys

    def _sample_fingerprints(
        self, task: Task, entry: TaskEntry, name: str, recipe: Recipe
    ) -> dict[str, str]:
        """Returns the fingerprint of each sample that the entry selects, by its id."""
        samples: dict[str, Sample] = {}
        for number, sample in enumerate(task.dataset, 1):
            samples[str(number if sample.id is None else sample.id)] = sample
        wanted = dict.fromkeys(map(str, entry.samples))
        for sample_id in wanted:
            if sample_id not in samples:
                advice = suggestion(sample_id, samples)
                raise self._error(f'{name} has no sample "{sample_id}". {advice}')
        ids = [sample_id for sample_id in samples if not wanted or sample_id in wanted]
        return {sample_id: recipe.of_sample(samples[sample_id]) for sample_id in ids[: entry.limit]}

    def _own_code(self, source: load_task.TaskSource, policy: Policy) -> object:
        """Fingerprints a task's code, without the plan's other files that merely lie beside it."""
        if source.file is None:
            return code_fingerprint(source, policy)
        shown_in_sandbox = filter(None, (policy.sandbox.workspace, *policy.sandbox.mounts))
        modules = private_files.local_modules(source.file, shown_in_sandbox)
        return hashing.of_files(
            file for file in modules if file == source.file or file not in self._python_files
        )

    def _make_design(self) -> Design:
        plan = self._plan
        arms = {}
        conditions = {}
        for condition in plan.conditions:
            arms[condition.name] = digest(self._solver_and_policy(condition))
            conditions[condition.name] = digest([condition.text, arms[condition.name]])
        return Design(
            plan=plan,
            tests=self._tests,
            models={
                model.label: self._model_fingerprint(model, model.settings(plan.settings))
                for model in plan.models
            },
            conditions=conditions,
            arms=arms,
            code={name: digest(task.recipe.of_code()) for name, task in self._tasks.items()},
            recipe=self._recipe.version,
            defaults=self._recipe.defaults,
            described=dict(_flattened("", self._locked_values())),
        )

    def _solver_and_policy(self, condition: Condition) -> dict[str, object]:
        solver = self._solver_of(condition)
        solver_code = None
        if solver:
            path = solver.partition("@")[0]
            if path.endswith(".py") and not os.path.isfile(path):
                raise self._error(f'the condition "{condition.name}": there is no file {path}.')
            solver_code = digest(solver_fingerprint(solver))
        return {
            "solver": condition.solver,
            "solver code": solver_code,
            "solver_args": condition.solver_args,
            "policy": self._with_relative_paths(condition.policy),
        }

    def _locked_values(self) -> dict[str, object]:
        """Returns all that the lock covers. Keys are spelled out, so a new one changes no lock."""
        plan = self._plan
        panel = plan.panel
        return {
            "question": plan.question,
            "seed": plan.seed,
            "imports": {file.name: hashing.of_files([file]) for file in plan.imports},
            "baseline": plan.baseline_name,
            "rule": plan.rule.model_dump(include={"alpha", "exceed", "minimum", "over"}),
            "settings": plan.settings.model_dump(),
            "models": {model.label: self._recipe.model_facts(model) for model in plan.models},
            "conditions": {
                condition.name: {"text": condition.text, **self._solver_and_policy(condition)}
                for condition in plan.conditions
            },
            "conversations": {
                conversation.name: conversation.model_dump(include=_LOCKED_CONVERSATION_KEYS)
                for conversation in plan.conversations
            },
            "tasks": {
                name: task.entry.model_dump(include=_LOCKED_TASK_KEYS) | task.locked_facts
                for name, task in self._tasks.items()
                if name != CONVERSATIONS
            },
            "panel": {
                **panel.model_dump(include={"rubric", "scale", "twice"}),
                "quorum": panel.verdicts_needed,
                "judges": {judge.label: self._recipe.model_facts(judge) for judge in panel.judges},
            },
        }

    def _model_fingerprint(self, model: Model, settings: Mapping[str, object]) -> str:
        return digest([self._recipe.model_facts(model), settings])

    def _with_relative_paths(self, value: object) -> Any:
        """Makes paths in the plan's folder relative, so that moving it changes no fingerprint."""
        quoted_start = json.dumps(os.path.abspath(self._folder).rstrip("/"))[:-1]
        return json.loads(json.dumps(value).replace(f"{quoted_start}/", '"./'))

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self._file}: {cause}")


def _flattened(key: str, value: object) -> Iterator[tuple[str, str]]:
    """Yields each value of nested tables as text, under a dotted key such as "rule.alpha"."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(f"{key}.{name}".lstrip("."), inner)
    elif isinstance(value, str):
        yield key, value
    elif value is not None:
        yield key, json.dumps(value, ensure_ascii=False)
