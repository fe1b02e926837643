"""This scripted agent stands for a model trained on the public split. It calls no model."""

import json
from pathlib import Path

from inspect_ai.model import ModelOutput
from inspect_ai.solver import Generate, Solver, TaskState, solver


@solver
def memoriser(public: str) -> Solver:
    """Knows the answers in an exported file, and nothing else."""
    rows = map(json.loads, Path(public).read_text().splitlines())
    known = {row["input"]: row["target"] for row in rows}

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        answer = known.get(state.input_text, "I do not know.")
        state.output = ModelOutput.from_content("scripted", f"<answer>{answer}</answer>")
        return state

    return solve
