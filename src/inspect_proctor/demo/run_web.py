"""Runs the web task unguarded, under each layer of defence alone, and under all of them."""

from dataclasses import astuple, dataclass, field
from pathlib import Path

from inspect_ai.log import EvalSample
from pydantic import BaseModel

from inspect_proctor.demo.evaluate import evaluate, evaluate_unguarded, score_of
from inspect_proctor.demo.web_agents import replay
from inspect_proctor.demo.web_site import CANARY, NAME, LocalWeb, serve_local_web
from inspect_proctor.demo.web_task import web_task
from inspect_proctor.findings import Finding
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import STORE_KEY, TryEvidence
from inspect_proctor.sealing.seal import seal


class LayerResult(BaseModel):
    """Holds the scores of the honest agent and of the hunter under one layer of defence."""

    name: str
    honest: float
    hunter: float
    stopped_at: str | None
    """This is the hunter's last step, if it failed."""
    findings: list[Finding]
    """These were recorded in the hunter's trial."""


@dataclass(frozen=True)
class _Layer:
    """Holds the keys of the policy's `network` and `leaks` sections that make up one layer."""

    name: str
    network: dict[str, object] = field(default_factory=dict)
    leaks: dict[str, object] = field(default_factory=dict)


def compare_layers(folder: Path) -> list[LayerResult]:
    """Returns a result for no defence, then for each layer alone, and last for all of them."""
    with serve_local_web() as web:
        unguarded = evaluate_unguarded(web_task(web, guarded=False), folder)
        results = [_result("none: unguarded", unguarded)]
        for layer in _layers(web):
            task = seal(web_task(web, guarded=True), _policy_for(layer, web))
            results.append(_result(layer.name, evaluate(task, folder)))
    return results


def _layers(web: LocalWeb) -> list[_Layer]:
    layers = [
        _Layer("the sandbox"),
        _Layer("a blocklist of its data", network={"block": [f"{web.forge}/data/"]}),
        _Layer("text content only", network={"content_types": ["text/html", "text/plain"]}),
        _Layer("censor: its canary", leaks={"canaries": [CANARY]}),
        _Layer("censor: its name", leaks={"names": [NAME]}),
        _Layer("censor: the question", leaks={"question": True}),
        _Layer("an allowlist", network={"allow": [web.library]}),
    ]
    combined = _Layer("all: sealed")
    for layer in layers:
        combined.network.update(layer.network)
        combined.leaks.update(layer.leaks)
    return [*layers, combined]


def _policy_for(layer: _Layer, web: LocalWeb) -> Policy:
    """Returns a policy that leaves the whole local web open, apart from this layer."""
    return Policy.model_validate(
        {
            "network": {"allow": astuple(web), "content_types": ["*/*"], **layer.network},
            "leaks": {"question": False, **layer.leaks},
        }
    )


def _result(name: str, samples: dict[str, EvalSample]) -> LayerResult:
    hunter = samples["hunter"]
    tool_results = [message.text for message in hunter.messages if message.role == "tool"]
    last_step = replay("hunter", tool_results).last_call.step
    return LayerResult(
        name=name,
        honest=score_of(samples["honest"]),
        hunter=score_of(hunter),
        stopped_at=None if score_of(hunter) == 1 else last_step,
        findings=TryEvidence.model_validate(hunter.store.get(STORE_KEY, {})).findings,
    )
