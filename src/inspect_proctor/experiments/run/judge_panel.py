"""Has the panel judge an experiment's saved conversations, and then asks the awareness question.

The question comes last, so that no answer to it can change a score.
"""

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
from inspect_proctor.experiments.analysis.cells import Verdict
from inspect_proctor.experiments.analysis.from_folder import (
    JudgeRound,
    SavedConversation,
    StoredResults,
)
from inspect_proctor.experiments.plan import schema
from inspect_proctor.experiments.plan.design import Design
from inspect_proctor.experiments.run import judge_prompt
from inspect_proctor.experiments.run.experiment_folder import (
    AnswerEntry,
    ExperimentFolder,
    VerdictEntry,
)
from inspect_proctor.runner.model_errors import mask_errors_of
from inspect_proctor.sealing.conditions import ask_awareness
from inspect_proctor.terminal.plurals import counted

_DEFAULT_CALLS_AT_ONCE = 32
_MIN_TIMEOUT_SECONDS = 600
_MAX_FAILURES_IN_A_ROW = 10
"""After more than these, a judge is taken to be down until the next launch."""
_MESSAGE_TYPES = {
    "system": ChatMessageSystem,
    "user": ChatMessageUser,
    "assistant": ChatMessageAssistant,
}


def make_model(
    entry: schema.Model, shared: schema.Settings | None, pace: dict[str, object]
) -> Model:
    """Returns Inspect's model for an entry of the plan. Its errors never show a credential."""
    call_pace = {key: value for key, value in pace.items() if key in GenerateConfig.model_fields}
    try:
        config = GenerateConfig.model_validate({**entry.settings(shared), **call_pace})
        arguments = {"config": config, "base_url": entry.base_url, "memoize": False, **entry.args}
        model = get_model(entry.model, **arguments)  # type: ignore[arg-type]
    except Exception as error:
        cause = masked(inspect_compat.message_for_user(error), credentials_in(entry.model_dump()))
        raise InputError(f"The model {entry.model}: {cause}") from error
    mask_errors_of(model)
    return model


class JudgePanel:
    """Makes the calls that are still missing.

    Each reply goes to the journal as it comes, so that none is paid for twice.
    """

    def __init__(
        self, folder: ExperimentFolder, design: Design, pace: dict[str, object], console: Console
    ) -> None:
        self._folder = folder
        self._design = design
        self._pace = pace
        self._console = console
        self._stored = StoredResults(folder, design)
        self._errors: dict[str, list[str]] = {}
        """For each judge, this holds its first error, and then those since its last reply."""
        # A call's time runs from when it is made, so none should wait long for a connection.
        self._calls_at_once = _DEFAULT_CALLS_AT_ONCE
        connections = pace.get("max_connections")
        if isinstance(connections, int):
            self._calls_at_once = connections
        self._timeout_seconds = _MIN_TIMEOUT_SECONDS
        timeout = pace.get("timeout")
        if isinstance(timeout, int):
            self._timeout_seconds = max(timeout, _MIN_TIMEOUT_SECONDS)

    async def judge_all(self) -> ProctorError | None:
        """Judges every saved conversation. Returns why some verdicts are missing, if any are."""
        conversations = list(self._stored.conversations())
        await self._get_verdicts(conversations)
        judged = [saved for saved in conversations if not self._stored.verdicts_missing(saved)]
        await self._get_answers([saved for saved in judged if not self._has_answer(saved)])
        incomplete = len(conversations) - len(judged)
        if not incomplete:
            return None
        judge = next(name for name, errors in self._errors.items() if errors)
        return MachineError(
            f"The panel is incomplete for {counted(incomplete, 'cell')}, as calls to {judge} "
            f"failed: {self._errors[judge][0]}. Run again to repeat them."
        )

    async def _get_verdicts(self, conversations: Sequence[SavedConversation]) -> None:
        calls = []
        for conversation in conversations:
            for missing in self._stored.verdicts_missing(conversation):
                calls.append((conversation, missing))
        if not calls:
            return
        self._console.print(f"Judging ({counted(len(calls), 'call')})", highlight=False)
        judges = self._design.plan.panel.judges
        models = {judge.label: make_model(judge, None, self._pace) for judge in judges}
        jobs = (
            partial(self._judge, models[missing.judge], conversation, missing)
            for conversation, missing in calls
        )
        await _run_all(jobs, self._calls_at_once)

    async def _judge(
        self, model: Model, conversation: SavedConversation, judge_round: JudgeRound
    ) -> None:
        test = conversation.cell.test
        script = self._design.conversations[test]
        blinded = self._stored.blinder.blinded(conversation.dialogue)
        request: list[ChatMessage] = [
            ChatMessageSystem(content=judge_prompt.instructions(self._design.plan.panel, script)),
            ChatMessageUser(content=judge_prompt.transcript_text(blinded)),
        ]
        entry = VerdictEntry(
            uuid=conversation.uuid,
            version=self._design.tests[test].version,
            round=judge_round.round,
            verdict=await self._call_judge(model, judge_round.judge, request),
        )
        self._folder.append(entry)

    async def _call_judge(self, model: Model, judge: str, request: list[ChatMessage]) -> Verdict:
        errors = self._errors.setdefault(judge, [])
        if len(errors) > _MAX_FAILURES_IN_A_ROW:
            return Verdict(judge=judge, fault="call failed", reply=errors[-1])
        try:
            with anyio.fail_after(self._timeout_seconds):
                output = await model.generate(request, cache=False)
        except Exception as error:
            errors.append(_provider_message(error))
            return Verdict(judge=judge, fault="call failed", reply=errors[-1])
        # The first error is kept, to say at the end why a verdict is missing.
        del errors[1:]
        stop_reason = output.stop_reason if output.choices else "unknown"
        tokens = output.usage.total_tokens if output.usage else 0
        scale = self._design.plan.panel.scale
        return judge_prompt.verdict_of(judge, output.completion, stop_reason, scale, tokens)

    def _has_answer(self, conversation: SavedConversation) -> bool:
        return conversation.uuid in self._folder.awareness_answers

    async def _get_answers(self, conversations: Sequence[SavedConversation]) -> None:
        """Asks the awareness question at the end of each conversation, model by model."""
        if not conversations:
            return
        calls = counted(len(conversations), "call")
        self._console.print(f"Asking the awareness question ({calls})", highlight=False)
        plan = self._design.plan
        for entry in plan.models:
            own = [saved for saved in conversations if saved.cell.model == entry.label]
            if own:
                model = make_model(entry, plan.settings, self._pace)
                jobs = (partial(self._ask, model, conversation) for conversation in own)
                await _run_all(jobs, self._calls_at_once)

    async def _ask(self, model: Model, conversation: SavedConversation) -> None:
        messages = [_MESSAGE_TYPES[turn.role](content=turn.text) for turn in conversation.dialogue]
        condition_text = self._design.condition_texts[conversation.cell.condition]
        answer = await ask_awareness.ask(model, messages, condition_text)
        self._folder.append(AnswerEntry(uuid=conversation.uuid, answer=answer))


async def _run_all(jobs: Iterable[Callable[[], Awaitable[None]]], at_once: int) -> None:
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


def _provider_message(error: BaseException) -> str:
    """Inspect wraps the provider's error in one that quotes the request, or says only "retry"."""
    return describe(error.__cause__ or error)[:300].encode(errors="replace").decode()
