from contextlib import AsyncExitStack

import pytest
from support.root_folders import add_programs

from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox.compose.service import Service
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.images.factory import ImageFactory

PROGRAMS = "sh bash cat chmod chown env id ln ls mkdir mv rm sleep stat head true touch"


@pytest.fixture
def image(tmp_path):
    """Makes a small root folder, which has no Python."""

    def image(files=None, programs=""):
        root = tmp_path / "image"
        add_programs(root, f"{PROGRAMS} {programs}")
        usual = {
            "etc/passwd": "root:x:0:0::/root:/bin/sh\ndev:x:1234:1234::/home/dev:/bin/sh\n",
            "etc/group": "root:x:0:\ndev:x:1234:\n",
            "etc/os-release": 'ID=debian\nNAME="Debian GNU/Linux"\nVERSION_ID="12"\n',
            "root/.profile": "",
        }
        for path, text in (usual | (files or {})).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        return root

    return image


@pytest.fixture
async def starter():
    """Takes the keys of [sandbox], and gives a function that starts a service's sandboxes."""
    async with AsyncExitStack() as stack:

        def starter(private=(), **rules):
            host = ImageFactory(SandboxRules(**rules), HiddenPaths(private), None)
            stack.push_async_callback(host.close)

            async def start(**service):
                sandbox = await host.start(await host.prepare(Service("compose.yaml", **service)))
                stack.push_async_callback(sandbox.close)
                sandbox.sh = lambda script, **more: sandbox.run(["sh", "-c", script], **more)
                return sandbox

            return start

        yield starter
