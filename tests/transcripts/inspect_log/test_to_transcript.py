import gzip
import zipfile
from pathlib import Path

import anyio
import pytest
from inspect_ai import Task
from inspect_ai.agent import agent, as_tool, handoff, react, run
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.log._recorders.chunked import convert_eval_logs_to_chunked
from inspect_ai.model import ChatMessageAssistant, ContentReasoning, ContentText, get_model
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import generate, solver, system_message, use_tools
from inspect_ai.tool import ToolError, tool
from inspect_ai.util import collect
from support.scripted import as_solver, call, reply, scripted
from support.transcript_samples import items_of, outline

from inspect_proctor.transcripts.read_transcripts import read_transcripts
from inspect_proctor.transcripts.transcript import Damage

LONG = "long enough for Inspect to store it as an attachment, é " * 3


@tool
def echo():
    async def execute(text: str) -> str:
        """Echo.

        Args:
            text: The text.
        """
        if text == "fail":
            raise ToolError("It failed.")
        return f"Echo {text}"

    return execute


def thinking(turn, **reasoning):
    output = reply(turn)
    output.message.content = [ContentReasoning(**reasoning), ContentText(text=f"Said {LONG}")]
    return output


@pytest.fixture
def log(evaluate):
    model = scripted(
        thinking([call("echo", text=LONG), call("echo", text="fail")], reasoning=f"Hm {LONG}"),
        thinking(call("echo", text="attachment://literal"), reasoning="secret", redacted=True),
    )
    task = Task(
        dataset=[Sample(f"Task {LONG}", id="a/b"), Sample("Short.", id=2)],
        solver=[system_message("Be good."), use_tools(echo()), generate()],
        scorer=model_graded_qa(model=scripted("This is a test. GRADE: C")),
    )
    return evaluate(task, model)


def as_inspect_reads(sample):
    for message in sample.messages:
        if message.role == "tool":
            yield "result", message.error.message if message.error else message.text
        elif message.role != "assistant":
            yield message.role, message.text
        else:
            for block in [] if isinstance(message.content, str) else message.content:
                if block.type == "reasoning":
                    yield "reasoning", "" if block.redacted else block.reasoning.strip()
            yield "speech", message.text.strip()
            yield from (("call", c.function, c.arguments) for c in message.tool_calls or ())


def test_every_form_of_a_log_agrees_with_inspects_own_reader(log):
    expected = {(s.id, s.epoch): list(as_inspect_reads(s)) for s in log.samples}
    written = Path(log.location)
    write_eval_log(read_eval_log(written), "log.json")
    Path("log.gz").write_bytes(gzip.compress(written.read_bytes()))
    convert_eval_logs_to_chunked(str(written), "chunked", chunk_size=3)
    with zipfile.ZipFile(written) as old, zipfile.ZipFile("deflated", "w", 8) as new:
        assert b"attachment://" in old.read("samples/2_epoch_1.json")
        for name in old.namelist():
            new.writestr(name, old.read(name))
    for path in (written, "log.json", "log.gz", "deflated", *Path("chunked").iterdir()):
        transcripts = list(read_transcripts(Path(path)))
        assert {(t.sample, t.epoch): outline(t) for t in transcripts} == expected
        results = [(p.step, p.failed) for p in transcripts[0].parts if p.kind == "result"]
        assert results == [(1, False), (1, True), (2, False)]


def test_a_corrupt_sample_is_named_and_the_others_are_read(log):
    data = bytearray(Path(log.location).read_bytes())
    with zipfile.ZipFile(log.location) as archive:
        data[archive.getinfo("samples/2_epoch_1.json").header_offset + 200] ^= 0xFF
    damage, sound = sorted(items_of(bytes(data)), key=lambda item: not isinstance(item, Damage))
    assert damage.cause == "samples/2_epoch_1.json: its compressed data is corrupt"
    assert sound.sample == "a/b"
    assert [item.cause for item in items_of(bytes(data[:-100]))] == [
        "the zip archive is cut off or corrupt"
    ]


def test_an_entry_is_never_unpacked_past_the_size_that_it_claims():
    with zipfile.ZipFile("bomb", "w", zipfile.ZIP_DEFLATED) as archive:
        for number, claim in enumerate((10, 2**31 - 1)):
            archive.writestr(f"samples/{number}_epoch_1.json", b" " * 2**20)
            archive.filelist[-1].file_size = claim
    small, large = read_transcripts(Path("bomb"))
    assert "corrupt" in small.cause
    assert "over the limit of 512MiB" in large.cause


def _scripted_turns(*turns):
    return get_model("mockllm/model", custom_outputs=[reply(turn) for turn in turns], memoize=False)


@pytest.mark.parametrize("attach", [as_tool, handoff])
def test_a_sub_agent_is_kept_apart_from_the_agent_that_called_it(evaluate, attach):
    inner = _scripted_turns(call("echo", text="inner"), "Found.")
    scout = react(name="scout", description="Looks.", tools=[echo()], model=inner, submit=False)
    ask = call("scout", input="Look.") if attach is as_tool else call("transfer_to_scout")

    main, submit = react(tools=[attach(scout)]), call("submit", answer="Done.")

    @agent
    def wrapper():
        async def execute(state):
            return await run(main, state)

        return execute

    log = evaluate(Task(dataset=[Sample("Task.")], solver=wrapper()), _scripted_turns(ask, submit))
    (transcript,) = read_transcripts(Path(log.location))
    seen = [(p.agent, p.step, p.text or p.tool) for p in transcript.parts if p.kind != "system"]
    inside = [("scout", 2, "echo"), ("scout", 2, "Echo inner"), ("scout", 3, "Found.")]
    assert seen[:2] == [(None, 0, "Task."), (None, 1, ask.function)]
    assert [part for part in seen if part[0]] == [("scout", 1, "Look.")] * (
        attach is as_tool
    ) + inside
    assert [p.kind for p in transcript.parts if p.text == "Echo inner"] == ["result"]
    assert seen[-2:] == [(None, 4, "submit"), (None, 4, "Done.")]


def test_turns_that_were_cut_from_the_history_or_added_to_it_are_read(evaluate):
    @solver
    def forgetful():
        async def solve(state, generate):
            await generate(state, tool_calls="single")
            del state.messages[1:]
            await generate(state)
            state.messages.append(ChatMessageAssistant(content="Added."))
            return state

        return solve

    task = Task(dataset=[Sample("Task.")], solver=[use_tools(echo()), forgetful()])
    log = evaluate(task, _scripted_turns(call("echo", text="early"), "Done."))
    (transcript,) = read_transcripts(Path(log.location))
    texts = [part.text or part.tool for part in transcript.parts]
    assert texts == ["Task.", "echo", "Echo early", "Done.", "Added."]


@pytest.mark.parametrize("gather", ["collect", "task group"])
def test_agents_side_by_side_are_named_and_their_prompts_are_the_users(evaluate, gather):
    def member(name):
        model = _scripted_turns(call("echo", text=name), f"{name} is done.")
        return react(name=name, description="Works.", tools=[echo()], model=model, submit=False)

    async def solve(state, generate):
        if gather == "collect":
            await collect(run(member("ann"), "Part one."), run(member("bo"), "Part two."))
        else:
            async with anyio.create_task_group() as group:
                group.start_soon(run, member("ann"), "Part one.")
                group.start_soon(run, member("bo"), "Part two.")
        return state

    log = evaluate(Task(dataset=[Sample("Task.")], solver=as_solver(solve)), _scripted_turns())
    (transcript,) = read_transcripts(Path(log.location))
    for name in ("ann", "bo"):
        own = [part.text or part.tool for part in transcript.parts if part.agent == name]
        assert own == ["echo", f"Echo {name}", f"{name} is done."]
    prompts = [(part.agent, part.text) for part in transcript.parts if part.kind == "user"]
    assert sorted(prompts) == [(None, "Part one."), (None, "Part two.")]


def test_a_sample_cannot_grow_past_the_limit_by_referring_to_one_attachment(monkeypatch):
    monkeypatch.setattr("inspect_proctor.transcripts.inspect_log.messages.MAX_RECORD_BYTES", 10_000)

    def referring(times):
        messages = [{"role": "user", "content": "attachment://a"}] * times
        (item,) = items_of({"epoch": 1, "messages": messages, "attachments": {"a": "x" * 1000}})
        return item

    assert len(referring(10).parts) == 10
    assert "over the limit" in referring(11).cause


@pytest.mark.parametrize("ranges", [[[2, 5]], [[2, 600]], [[2, 300], [400, 600]]])
def test_short_long_and_several_ranges_of_the_pool_give_their_messages(ranges):
    pool = [{"role": "user", "content": str(number)} for number in range(700)]
    call = {"event": "model", "input_refs": ranges}
    (transcript,) = items_of({"epoch": 1, "events": [call], "message_pool": pool})
    expected = [str(number) for start, end in ranges for number in range(start, end)]
    assert [part.text for part in transcript.parts] == expected
