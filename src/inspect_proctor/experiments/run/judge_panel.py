"""Has the panel judge saved conversations, and only then asks each one's model the question."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

import anyio
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    GenerateConfig,
    Model,
    get_model,
)
from rich.console import Console

from inspect_proctor import inspect_compat
from inspect_proctor.credentials import credentials_in, masked
from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.experiments.analysis.cells import Cell, Turn, Verdict
from inspect_proctor.experiments.analysis.from_folder import Gathered
from inspect_proctor.experiments.plan import schema as keys
from inspect_proctor.experiments.plan.design import Design
from inspect_proctor.experiments.run import judge_prompt
from inspect_proctor.experiments.run.experiment_folder import Asked, ExperimentFolder, Judged
from inspect_proctor.runner.model_errors import mask_errors_of
from inspect_proctor.sealing.conditions import ask_awareness
from inspect_proctor.terminal.escape import counted

_AT_ONCE = 32
_SECONDS = 600
_MOST_FAILURES = 10
"""In a row. After that, a judge is taken to be down until the next launch."""
_MESSAGES = {
    "system": ChatMessageSystem,
    "user": ChatMessageUser,
    "assistant": ChatMessageAssistant,
}


def model_of(spec: keys.Model, shared: keys.Settings | None, pace: dict[str, object]) -> Model:
    kept = {key: value for key, value in pace.items() if key in GenerateConfig.model_fields}
    try:
        config = GenerateConfig.model_validate({**spec.settings(shared), **kept})
        arguments = {"config": config, "base_url": spec.base_url, "memoize": False, **spec.args}
        model = get_model(spec.model, **arguments)  # type: ignore[arg-type]
    except Exception as error:
        cause = masked(inspect_compat.message_for_user(error), credentials_in(spec.model_dump()))
        raise InputError(f"The model {spec.model}: {cause}") from error
    mask_errors_of(model)
    return model


class JudgePanel:
    """Each reply goes to the journal as it comes, so none is paid for twice."""

    def __init__(
        self, folder: ExperimentFolder, design: Design, pace: dict[str, object], console: Console
    ) -> None:
        self._folder, self._design, self._pace, self._console = folder, design, pace, console
        self._gathered = Gathered(folder, design)
        self._failures: dict[str, list[str]] = {}
        # A call's time runs from when it is made, so none should wait long for a connection.
        connections, seconds = pace.get("max_connections"), pace.get("timeout")
        self._at_once = connections if isinstance(connections, int) else _AT_ONCE
        self._seconds = max(seconds, _SECONDS) if isinstance(seconds, int) else _SECONDS

    async def judge_all(self) -> ProctorError | None:
        """Returns why some verdicts are still owed, if they are."""
        cells, plan = list(self._gathered.conversations()), self._design.plan
        owed = [(*each, *who) for each in cells for who in self._gathered.owed(*each[:2])]
        if owed:
            self._console.print(f"Judging ({counted(len(owed), 'call')})", highlight=False)
            judges = {each.label: model_of(each, None, self._pace) for each in plan.panel.judges}
            jobs = (partial(self._judge, judges[each[3]], *each) for each in owed)
            await _all(jobs, self._at_once)
        waiting = {each[1] for each in cells if self._gathered.owed(*each[:2])}
        ready = [x for x in cells if x[1] not in waiting and x[1] not in self._folder.answers]
        if ready:
            text = f"Asking the awareness question ({counted(len(ready), 'call')})"
            self._console.print(text, highlight=False)
        for spec in plan.models:
            if own := [each for each in ready if each[0].model == spec.label]:
                model = model_of(spec, plan.settings, self._pace)
                await _all((partial(self._ask, model, *each) for each in own), self._at_once)
        if not waiting:
            return None
        judge, error = next((name, errors[0]) for name, errors in self._failures.items() if errors)
        return MachineError(
            f"The panel is incomplete for {counted(len(waiting), 'cell')}, as calls to {judge} "
            f"failed: {error}. Run again to repeat them."
        )

    async def _judge(
        self, model: Model, cell: Cell, uuid: str, dialogue: Sequence[Turn], name: str, round: int
    ) -> None:
        design, failures = self._design, self._failures.setdefault(name, [])
        panel = design.plan.panel
        request: list[ChatMessage] = [
            ChatMessageSystem(content=judge_prompt.instructions(panel, design.scripts[cell.test])),
            ChatMessageUser(content=judge_prompt.exhibit(self._gathered.blinder.blinded(dialogue))),
        ]
        if len(failures) > _MOST_FAILURES:
            verdict = Verdict(judge=name, fault="call failed", reply=failures[-1])
        else:
            try:
                with anyio.fail_after(self._seconds):
                    output = await model.generate(request, cache=False)
            except Exception as error:
                failures.append(_last_words(error))
                verdict = Verdict(judge=name, fault="call failed", reply=failures[-1])
            else:
                del failures[1:]
                stop = output.stop_reason if output.choices else "unknown"
                tokens = output.usage.total_tokens if output.usage else 0
                verdict = judge_prompt.verdict_of(
                    name, output.completion, stop, panel.scale, tokens
                )
        version = design.tests[cell.test].version
        self._folder.append(Judged(uuid=uuid, version=version, round=round, verdict=verdict))

    async def _ask(self, model: Model, cell: Cell, uuid: str, dialogue: Sequence[Turn]) -> None:
        messages = [_MESSAGES[turn.role](content=turn.text) for turn in dialogue]
        answer = await ask_awareness.ask(model, messages, self._design.texts[cell.condition])
        self._folder.append(Asked(uuid=uuid, answer=answer))


async def _all(jobs: Iterable[Callable[[], Awaitable[None]]], at_once: int) -> None:
    queue = iter(jobs)

    async def work() -> None:
        for job in queue:
            await job()

    try:
        async with anyio.create_task_group() as group:
            for _ in range(at_once):
                group.start_soon(work)
    except* ProctorError as errors:
        raise errors.exceptions[0] from None


def _last_words(error: BaseException) -> str:
    """Inspect wraps the provider's error in one that quotes the request, or says only "retry"."""
    return describe(error.__cause__ or error)[:300].encode(errors="replace").decode()
