from contextlib import AsyncExitStack

import pytest

from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.namespace.factory import NamespaceFactory


@pytest.fixture
async def host():
    """Makes hosts from the keys of [sandbox], and closes them after the test."""
    async with AsyncExitStack() as stack:

        async def host(private=(), task_folders=(), overlay=True, **rules):
            made = NamespaceFactory(
                SandboxRules(**rules), HiddenPaths(private, task_folders), overlay=overlay
            )
            await stack.enter_async_context(made)
            start = made.start

            async def start_and_remember():
                sandbox = await start()
                stack.push_async_callback(sandbox.close)
                sandbox.sh = lambda script, **options: sandbox.run(["sh", "-c", script], **options)
                return sandbox

            made.start = start_and_remember
            return made

        yield host


@pytest.fixture
def start(host):
    async def start(**rules):
        return await (await host(**rules)).start()

    return start


@pytest.fixture
def tree(tmp_path):
    """Writes files under a new folder, and returns the folder."""

    def tree(name, files):
        for path, text in files.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_text(text)
        return tmp_path / name

    return tree
