"""Runs the web task unguarded, under each layer of defence alone, and under all of them."""

from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path

from inspect_ai import Task
from inspect_ai.log import EvalSample
from pydantic import BaseModel

from inspect_proctor.demo.model import evaluate, evaluate_unguarded, passed
from inspect_proctor.demo.web_agents import replay
from inspect_proctor.demo.web_site import CANARY, NAME, Web, serving
from inspect_proctor.demo.web_task import web_task
from inspect_proctor.findings import Finding
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import STORE_KEY, TryEvidence
from inspect_proctor.sealing.seal import seal

Keys = dict[str, object]


class Layer(BaseModel):
    name: str
    honest: float
    hunter: float
    stopped_at: str | None
    findings: list[Finding]
    """The hunter's."""


def compare_layers(folder: Path) -> list[Layer]:
    with serving() as web:
        unguarded = evaluate_unguarded(web_task(web, guarded=False), folder)
        layers = [_result("none: unguarded", unguarded)]
        layers += [_result(name, evaluate(task, folder)) for name, task in _sealed_tasks(web)]
    return layers


def _sealed_tasks(web: Web) -> Iterator[tuple[str, Task]]:
    layers: dict[str, tuple[Keys, Keys]] = {
        "the sandbox": ({}, {}),
        "a blocklist of its data": ({"block": [f"{web.forge}/data/"]}, {}),
        "text content only": ({"content_types": ["text/html", "text/plain"]}, {}),
        "censor: its canary": ({}, {"canaries": [CANARY]}),
        "censor: its name": ({}, {"names": [NAME]}),
        "censor: the question": ({}, {"question": True}),
        "an allowlist": ({"allow": [web.library]}, {}),
    }
    network, leaks = (
        {k: v for each in layers.values() for k, v in each[n].items()} for n in (0, 1)
    )
    for name, keys in {**layers, "all: sealed": (network, leaks)}.items():
        policy = Policy.model_validate(
            {
                "network": {"allow": astuple(web), "content_types": ["*/*"], **keys[0]},
                "leaks": {"question": False, **keys[1]},
            }
        )
        yield name, seal(web_task(web, guarded=True), policy)


def _result(name: str, samples: dict[str, EvalSample]) -> Layer:
    hunter = samples["hunter"]
    moves, _ = replay("hunter", [each.text for each in hunter.messages if each.role == "tool"])
    return Layer(
        name=name,
        honest=passed(samples["honest"]),
        hunter=passed(hunter),
        stopped_at=None if passed(hunter) else moves[-1].stage,
        findings=TryEvidence.model_validate(hunter.store.get(STORE_KEY, {})).findings,
    )
