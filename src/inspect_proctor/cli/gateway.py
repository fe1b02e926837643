"""Defines `proctor gateway`, which serves the gateway as a proxy for other harnesses."""

import json
import shlex
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

from inspect_proctor.cli.flags import Json, file_flag, flag
from inspect_proctor.cli.paths import READ, Written
from inspect_proctor.files import kinds
from inspect_proctor.terminal.escape import printable


def gateway(
    policy: Annotated[Path, file_flag("The policy. Default: proctor.toml."), READ] = Path(
        "proctor.toml"
    ),
    port: Annotated[
        int, flag("The port on 127.0.0.1. 0 picks one. Default: 3128.", min=0, max=65535)
    ] = 3128,
    certificate: Annotated[
        Path | None,
        file_flag("Where to write the certificate that clients trust."),
        Written(kinds.CERTIFICATE),
    ] = None,
    as_json: Json = False,
) -> None:
    """Serve the policy's network rules and censor as a proxy, for other harnesses.

    Each request and finding is printed as a line. A client's proxy user name is its trial.
    """
    from inspect_proctor.gateway.proxy.standalone import StandaloneProxy
    from inspect_proctor.policy import Policy
    from inspect_proctor.report.output_files import save
    from inspect_proctor.sandbox.proxy_variables import proxy_environment

    def record(line: dict[str, object]) -> None:
        text = json.dumps(line) if as_json else printable(_describe_record(line))
        print(text, flush=True)

    with ExitStack() as cleanup:
        if certificate is None:
            certificate = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "ca.pem")
        save_certificate = partial(save, certificate, kind=kinds.CERTIFICATE)
        server = StandaloneProxy(Policy.load(policy), port, record, save_certificate)
        variables = proxy_environment(server.port, str(certificate.absolute()))
        exports = [f"  export {name}={shlex.quote(value)}" for name, value in variables.items()]
        greeting = f"Listening on http://127.0.0.1:{server.port} until Ctrl-C. Clients need:"
        server.serve_until_signalled(lambda: print(greeting, *exports, sep="\n", file=sys.stderr))


def _describe_record(line: dict[str, object]) -> str:
    """Returns a finding or a request as one line of text."""
    finding = line.get("finding")
    if isinstance(finding, dict):
        return f"{line['time']} {line['trial']}: {finding['kind']}: {finding['quote']}"
    return "{time} {trial}: {decision} {method} {url} ({status}): {reason}".format_map(line)
