"""Gives the model the driver's paths, where a solver has put a worker's own in a prompt."""

from functools import cache

from inspect_ai.hooks import BeforeModelGenerate, Hooks, hooks
from inspect_ai.model import ContentText

from inspect_proctor.sandbox.worker_paths import with_driver_paths


@cache
def register() -> None:
    """Adds the hook to Inspect. Only a worker needs it, so importing this file does not."""
    hooks(name="worker_paths", description="Writes paths as the driver knows them.")(DriverPaths)


class DriverPaths(Hooks):
    """Rewrites the paths in system and user messages, just before each model call."""

    async def on_before_model_generate(self, data: BeforeModelGenerate) -> None:
        for message in data.input:
            if message.role not in ("system", "user"):
                continue
            if isinstance(message.content, str):
                message.content = with_driver_paths(message.content)
                continue
            for part in message.content:
                if isinstance(part, ContentText):
                    part.text = with_driver_paths(part.text)
