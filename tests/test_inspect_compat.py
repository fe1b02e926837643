"""Runs each reliance on Inspect's insides against the Inspect that is installed."""

from pathlib import Path

import anyio
import inspect_ai
import pytest
from inspect_ai import Task, task
from inspect_ai.agent import AgentState, SandboxAgentBridge
from inspect_ai.agent._bridge.sandbox.service import generate_completions
from inspect_ai.approval import ApprovalPolicy, approval, auto_approver
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample, read_eval_log, write_eval_log
from inspect_ai.model import GenerateConfig, Model, ModelCall, get_model
from inspect_ai.solver import TaskState
from inspect_ai.tool import mcp_server_http
from inspect_ai.util import SandboxEnvironment, registry_create, registry_info
from support.scripted import as_solver, reply, scripted

from inspect_proctor import inspect_compat
from inspect_proctor.errors import MachineError
from inspect_proctor.sealing import hooks

LONG_TEXT = "A reply that is long enough to be stored as an attachment. " * 5


def answering(answer, **options):
    """Returns a scripted model whose replies come from calling `answer`."""
    return get_model(
        "mockllm/model", custom_outputs=lambda *_: reply(answer()), memoize=False, **options
    )


def fail(error):
    raise error


@pytest.mark.parametrize("is_raised", [True, False], ids=["raised", "returned"])
def test_a_providers_error_is_handled_before_inspect_reads_it(is_raised):
    error, call = ValueError("as it was"), ModelCall.create({}, {})

    async def generate(*_, **__):
        return fail(error) if is_raised else (error, call)

    def handle(seen_error, seen_call):
        assert seen_call is (None if is_raised else call)
        seen_error.args = ("as handled",)

    model = scripted()
    model.api.generate = generate
    inspect_compat.on_model_error(model.api, handle)
    with pytest.raises(Exception, match="as handled"):
        anyio.run(model.generate, "Hello.")


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Returns the log of one evaluation, with a sample for each way of ending."""

    async def talk(state, generate):
        for _ in range(3):
            state = await generate(state)
        return state

    async def error(state, generate):
        raise ValueError("it's broken\nbadly")

    async def remote_server(state, generate):
        server = mcp_server_http(name="far", url="http://127.0.0.1:1", execution="remote")
        model = scripted()
        model.api.supports_remote_mcp = lambda: True
        with approval([ApprovalPolicy(auto_approver(), "*")]):
            await model.generate("Hello.", tools=[server])

    async def retries(state, generate):
        model = answering(lambda: fail(OSError("down")), config=GenerateConfig(max_retries=0))
        model.api.should_retry = lambda _: True
        await model.generate("Hello.")

    async def cut_off(state, generate):
        model = scripted()
        with anyio.CancelScope() as scope:

            async def stall(*_, **__):
                scope.cancel()
                await anyio.sleep_forever()

            model.api.generate = stall
            await model.generate("Hello.")
        return state

    endings = {ending.__name__: ending for ending in (talk, error, remote_server, retries, cut_off)}

    async def end(state, generate):
        return await endings[state.sample_id](state, generate)

    folder = tmp_path_factory.mktemp("compat")
    task = Task(dataset=[Sample("Go.", id=name) for name in endings], solver=as_solver(end))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        patch.setenv("XDG_DATA_HOME", str(folder))
        (written,) = inspect_ai.eval(
            task,
            model=scripted(LONG_TEXT, forever=True),
            log_dir=str(folder),
            fail_on_error=False,
            display="none",
            ctl_server=False,
        )
    return read_eval_log(written.location)


@pytest.fixture(scope="module")
def samples(log):
    return {sample.id: sample for sample in log.samples}


def model_events(sample):
    return [event for event in sample.events if event.event == "model"]


@pytest.mark.anyio
async def test_the_model_that_is_being_called_is_on_the_stack():
    seen = []
    model = answering(lambda: seen.append(inspect_compat.calling_instance(Model)) or "Done.")
    await model.generate("Hello.")
    assert seen == [model]
    assert inspect_compat.calling_instance(Model) is None


def test_a_sandboxs_bridge_is_on_the_stack_only_of_the_calls_that_it_serves(unguarded):
    seen = []

    async def call_twice(state, generate):
        await generate(state)
        bridge = SandboxAgentBridge(AgentState(messages=[]), None, None, None, 0, None)
        request = {"model": "inspect", "messages": [{"role": "user", "content": "Hello."}]}
        serve = generate_completions(bridge)
        del bridge  # Inspect's own frames must hold it.
        await serve(request)
        return state

    model = answering(lambda: seen.append(inspect_compat.a_caller_holds(SandboxAgentBridge)) or ".")
    unguarded(Task(solver=as_solver(call_twice)), model)
    assert seen == [False, True]


def test_a_hook_finds_its_task_state_and_log_on_the_stack(evaluate, monkeypatch):
    seen = {}

    async def on_task_start(self, data):
        seen["task"] = inspect_compat.held_by_inspect(Task).name
        seen["log"] = inspect_compat.log_location()

    async def on_sample_attempt_start(self, data):
        seen["sample"] = inspect_compat.held_by_inspect(TaskState).sample_id

    # A hook cannot be unregistered, so this borrows Proctor's own.
    hooks.register()
    monkeypatch.setattr(hooks.GuardHooks, "on_task_start", on_task_start)
    monkeypatch.setattr(hooks.GuardHooks, "on_sample_attempt_start", on_sample_attempt_start)
    written = evaluate(Task([Sample("Go.", id="only")], name="named"), scripted())
    assert seen == {"task": "named", "log": written.location, "sample": "only"}
    with pytest.raises(MachineError, match="does not show a hook its Task"):
        inspect_compat.held_by_inspect(Task)


def test_a_task_that_is_retried_finds_its_first_id_and_its_file(evaluate):
    ids = []

    async def broken(state, generate):
        raise ValueError("broken")

    @task
    def retried_once():
        ids.append(inspect_compat.retried_task_id())
        return Task(solver=as_solver(broken))

    made = retried_once()
    assert inspect_compat.task_file_of(made) == __file__
    first = evaluate(made, "mockllm/model")
    first.eval.task_file = None  # The task is made from the registry, and not from this file.
    inspect_ai.eval_retry(first, display="none", ctl_server=False)
    assert ids == [None, first.eval.task_id]


def test_the_file_that_calls_is_among_the_calling_files():
    assert Path(__file__) in inspect_compat.calling_files()


def test_inspects_own_providers_are_subclasses_and_parents_come_first():
    kinds = list(inspect_compat.provider_classes(SandboxEnvironment))
    local = next(kind for kind in kinds if kind.__name__ == "LocalSandboxEnvironment")
    assert registry_info(local).name == "inspect_ai/local"

    class Child(local):
        pass

    kinds = list(inspect_compat.provider_classes(SandboxEnvironment))
    assert kinds.index(local) < kinds.index(Child)


def test_a_name_that_is_not_registered_is_told_from_other_lookup_errors():
    with pytest.raises(LookupError) as raised:
        registry_create("task", "no_such_task")
    assert inspect_compat.is_missing_from_registry(raised.value)
    assert not inspect_compat.is_missing_from_registry(KeyError("no_such_task"))


@pytest.mark.parametrize("name", ["no-slash", "nobody/model"])
def test_a_refused_model_name_is_told_from_other_errors(name):
    with pytest.raises(ValueError) as raised:
        get_model(name)
    assert inspect_compat.is_bad_model_name(raised.value, name)
    assert not inspect_compat.is_bad_model_name(ValueError("something else"), name)


def test_a_message_for_users_loses_its_markup_and_line_breaks():
    # Either the provider's package or its key is missing.
    with pytest.raises(Exception, match="ERROR") as raised:
        get_model("groq/model", memoize=False)
    message = inspect_compat.message_for_user(raised.value)
    assert "groq" in message.lower()
    assert inspect_compat.lacks_prerequisite(repr(raised.value))
    assert not any(mark in message for mark in ("[bold]", "ERROR", "\n", "PrerequisiteError"))


def test_a_sample_that_ends_with_its_evaluation_is_logged_as_cancelled(evaluate):
    started = anyio.Event()

    async def fail_or_wait(state, generate):
        if state.sample_id == "waits":
            started.set()
            await anyio.sleep_forever()
        await started.wait()
        raise ValueError("broken")

    dataset = [Sample("Go.", id="waits"), Sample("Go.", id="fails")]
    ended = evaluate(Task(dataset=dataset, solver=as_solver(fail_or_wait)), scripted())
    cancelled = {
        sample.id: inspect_compat.was_cancelled(sample.error.message) for sample in ended.samples
    }
    assert cancelled == {"waits": True, "fails": False}


def test_a_model_call_that_was_cut_off_is_told_from_one_that_failed(samples):
    (cut_off,) = model_events(samples["cut_off"])
    (failed,) = model_events(samples["retries"])
    assert inspect_compat.was_model_call_cancelled(cut_off.error)
    assert not inspect_compat.was_model_call_cancelled(failed.error)


@pytest.mark.parametrize(
    ("recognizes", "expected"),
    [
        (inspect_compat.ran_out_of_retries, "retries"),
        (inspect_compat.refused_remote_server, "remote_server"),
    ],
)
def test_an_error_is_known_by_its_wording(samples, recognizes, expected):
    failed = [sample for sample in samples.values() if sample.error]
    assert [sample.id for sample in failed if recognizes(sample.error.message)] == [expected]


def test_a_logged_error_is_read_back_as_its_type_and_message(samples):
    logged = samples["error"].error.message
    assert inspect_compat.readable_error(logged) == "ValueError: it's broken\nbadly"


def test_a_long_text_is_found_among_the_attachments(samples):
    sample = samples["talk"]
    stored = model_events(sample)[0].output.message.text
    assert stored != LONG_TEXT
    assert inspect_compat.resolve_attachment(stored, sample.attachments) == LONG_TEXT


def test_inspect_reads_back_the_messages_that_were_pooled(log, tmp_path):
    sample = next(
        sample
        for sample in read_eval_log(log.location, resolve_attachments=True).samples
        if sample.id == "talk"
    )
    pooled = inspect_compat.pool_messages(sample)
    assert len(pooled.events_data["messages"]) == 3

    stored = EvalSample.model_validate_json(pooled.model_dump_json(exclude_none=True))
    write_eval_log(log.model_copy(update={"samples": [stored]}), tmp_path / "pooled.eval")
    (read,) = read_eval_log(tmp_path / "pooled.eval", resolve_attachments=True).samples
    assert [event.input for event in model_events(read)] == [
        event.input for event in model_events(sample)
    ]
