"""Proctor runs Inspect AI and Harbor tasks under exam conditions.

The names in `__all__` are public, and every sub-package is internal. Start reading at
`runner/launch.py` for a run, and at `sealing/lifecycle.py` for one trial.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inspect_proctor.audits.audit import audit
    from inspect_proctor.errors import ProctorError
    from inspect_proctor.forks.run.run_forks import run_forks
    from inspect_proctor.policy import Policy
    from inspect_proctor.scanning.scan import scan
    from inspect_proctor.sealing.seal import seal
    from inspect_proctor.sealing.vault.dataset import vault_dataset
    from inspect_proctor.sealing.vault.scorer import vault_scorer
    from inspect_proctor.sealing.web_tools import web_fetch, web_search

__all__ = [
    "Policy",
    "ProctorError",
    "audit",
    "run_forks",
    "scan",
    "seal",
    "vault_dataset",
    "vault_scorer",
    "web_fetch",
    "web_search",
]

# Each is imported on first use, since Inspect takes seconds to import and `--help` has no need to.
_MODULE_OF = {
    "Policy": "policy",
    "ProctorError": "errors",
    "audit": "audits.audit",
    "run_forks": "forks.run.run_forks",
    "scan": "scanning.scan",
    "seal": "sealing.seal",
    "vault_dataset": "sealing.vault.dataset",
    "vault_scorer": "sealing.vault.scorer",
    "web_fetch": "sealing.web_tools",
    "web_search": "sealing.web_tools",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
