"""Starts a Ray cluster on loopback, for a process that `scripts/with-ray.sh` has confined.

Each node has its own processes, home and temporary folder, and cannot see the driver's files.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from support.processes import eventually

ADDRESS = "127.0.0.2:6379"
_WITHOUT_PLUGINS = Path(__file__).with_name("without_plugins.py")


class Cluster:
    def __init__(self, hidden):
        """`hidden` is the folder that nodes see as empty."""
        assert [name for _, name in socket.if_nameindex() if _is_up(name)] == ["lo"]
        self.folder = Path(tempfile.mkdtemp(prefix="r"))  # Ray's sockets need short paths.
        self.folder.chmod(0o755)
        self.hidden, self.nodes, self._started = hidden, {}, 0
        self.settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        # Workers start faster without other packages' plug-ins.
        (self.folder / "sitecustomize.py").write_text(_WITHOUT_PLUGINS.read_text())

    def start(self, host, cores=1, before="true"):
        """`before` is a command to run in the node's own view of the files."""
        self._started += 1
        home = self.folder / f"home{self._started}"
        (home / "tmp").mkdir(parents=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={self.folder}"]
        first_port = 20000 + 200 * self._started
        start = [
            *(Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats"),
            *([f"--address={ADDRESS}"] if self.nodes else head),
            *(
                f"--node-ip-address={host}",
                f"--num-cpus={cores}",
                "--object-store-memory=200000000",
            ),
            *(f"--min-worker-port={first_port}", f"--max-worker-port={first_port + 199}"),
        ]
        script = f'mount -t tmpfs none {self.hidden} && {before} && "$@"'
        in_namespaces = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        own_variables = {
            "HOME": home,
            "TMPDIR": home / "tmp",
            "PYTHONPATH": self.folder,
            "PYTHONUNBUFFERED": "1",
        }
        log_file = home / "said"
        with log_file.open("w") as output:
            node = subprocess.Popen(
                [*in_namespaces, "sh", "-c", script, "sh", *start],
                env={"PATH": os.environ["PATH"], **self.settings, **own_variables},
                cwd=home,
                stdout=output,
                stderr=output,
            )
        node.home = home
        self.nodes[host] = node
        eventually(lambda: "--block" in log_file.read_text() or node.poll() is not None, 120)
        assert node.poll() is None, log_file.read_text()

    def kill(self, host):
        """Ends a node at once, as when its machine loses power."""
        node = self.nodes.pop(host)
        node.kill()
        node.wait()

    def file_copies(self):
        return [copy for node in self.nodes.values() for copy in node.home.glob("tmp/*/_root_")]

    def close(self):
        for host in reversed(list(self.nodes)):
            self.kill(host)
        subprocess.run(["rm", "-rf", self.folder], check=True)


def _is_up(name):
    link = subprocess.run(["ip", "-o", "link", "show", name], capture_output=True, text=True)
    return "UP" in link.stdout.partition("<")[2].partition(">")[0].split(",")
