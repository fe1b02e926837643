"""Times a sealed run around the task's own Docker sandbox, against plain Inspect with it.

It needs the tests' own engine:
`sh scripts/with-docker.sh .venv/bin/python benchmarks/run.py docker`.
"""

import os
import shutil
import tempfile
from pathlib import Path

import sealed_run

TRIALS = 24
COMPOSE = """services:
  default:
    image: debian-base
    x-local: true
    command: sleep infinity
    init: true
    working_dir: /app
    network_mode: none
    stop_grace_period: 1s
"""


def against_plain_docker():
    if not os.environ.get("DOCKER_HOST", "").endswith("/run/engine/docker.sock"):
        return "not measured: run it under scripts/with-docker.sh"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("commands_task.py"), folder)
        Path(folder, "compose.yaml").write_text(COMPOSE)
        return sealed_run.against_plain_inspect(Path(folder), TRIALS, "docker", rounds=2)
