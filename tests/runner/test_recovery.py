import gzip

import pytest
from inspect_ai.log import EvalSample, resolve_sample_attachments
from inspect_ai.model import get_model
from inspect_ai.solver import use_tools
from inspect_ai.tool import bash
from support.scripted import as_solver, scripted, sh, shell_task

from inspect_proctor.results.stored.records import Try
from inspect_proctor.runner import recovery


@pytest.mark.parametrize("asides", [False, True])
def test_a_kept_trial_reads_back_whole(unguarded, asides):
    async def solve(state, generate):
        for _ in range(4):
            state = await generate(state, tool_calls="single")
            if asides:
                await get_model().generate("attachment://0123 " + "long " * 100)
        return state

    task = shell_task(solver=[use_tools(bash()), as_solver(solve)])
    sample = unguarded(task, scripted(sh("seq 500"), forever=True))
    kept = recovery.pack_sample(Try(sample="q1", epoch=1, outcome="scored"), sample)
    back = resolve_sample_attachments(EvalSample.model_validate_json(gzip.decompress(kept.data)))
    assert back.model_dump(mode="json") == sample.model_dump(mode="json")
