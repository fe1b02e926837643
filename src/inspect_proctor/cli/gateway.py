"""`proctor gateway`"""

import json
import shlex
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from inspect_proctor.cli.options import Json
from inspect_proctor.cli.paths import READ, Written
from inspect_proctor.files import kinds
from inspect_proctor.terminal.escape import printable


def gateway(
    policy: Annotated[Path, typer.Option(metavar="FILE", help="The policy."), READ] = Path(
        "proctor.toml"
    ),
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="On 127.0.0.1. 0 picks one.")
    ] = 3128,
    certificate: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to write the certificate that clients trust."),
        Written(kinds.CERTIFICATE),
    ] = None,
    as_json: Json = False,
) -> None:
    """Serve the policy's network rules and censor as a proxy, for other harnesses.

    Each request and finding is printed as a line. A client's proxy user name is its trial.
    """
    from inspect_proctor.gateway.proxy.standalone import Standalone
    from inspect_proctor.policy import Policy
    from inspect_proctor.report.output_files import save
    from inspect_proctor.sandbox.proxy_variables import proxy_environment

    def record(line: dict[str, object]) -> None:
        print(json.dumps(line) if as_json else printable(_in_words(line)), flush=True)

    with ExitStack() as cleanup:
        if certificate is None:
            certificate = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "ca.pem")
        publish = partial(save, certificate, kind=kinds.CERTIFICATE)
        server = Standalone(Policy.load(policy), port, record, publish)
        settings = proxy_environment(server.port, str(certificate.absolute()))
        lines = [f"  export {name}={shlex.quote(value)}" for name, value in settings.items()]
        greeting = f"Listening on http://127.0.0.1:{server.port} until Ctrl-C. Clients need:"
        server.serve_until_signalled(lambda: print(greeting, *lines, sep="\n", file=sys.stderr))


def _in_words(line: dict[str, object]) -> str:
    if isinstance(finding := line.get("finding"), dict):
        return f"{line['time']} {line['trial']}: {finding['kind']}: {finding['quote']}"
    return "{time} {trial}: {decision} {method} {url} ({status}): {reason}".format_map(line)
