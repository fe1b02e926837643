"""Decides which variables of the driver's `.env` a run needs on its workers. Pure."""

import re
from collections.abc import Iterable, Mapping

from inspect_proctor.vault.storage import keys

_ALWAYS = ("INSPECT_", "HF_")
"""Inspect's own settings, and those with which it loads a dataset."""
_OTHER_PREFIXES = {
    "AZURE": ("AZUREAI_",),
    "AZUREAI": ("AZURE_",),
    "BEDROCK": ("AWS_",),
    "CF": ("CLOUDFLARE_",),
    "GROK": ("XAI_",),
    "SAGEMAKER": ("AWS_",),
    "VERTEX": ("GOOGLE_",),
}
_MODEL_IN_CODE = re.compile(r"[\"']([a-z][a-z_-]*+/[\w.:/-]++)[\"']")


def needed(dotenv: Mapping[str, str | None], models: Iterable[str], code: str) -> set[str]:
    """Returns the names that the task's code spells out, and those of its models' providers."""
    prefixes = list(_ALWAYS)
    for model in (*models, *_MODEL_IN_CODE.findall(code)):
        # A service may follow the provider, as in anthropic/bedrock/NAME.
        for part in model.upper().replace("-", "_").split("/")[:-1][:2]:
            prefixes += [f"{part}_", *_OTHER_PREFIXES.get(part, ())]
    words = set(re.findall(r"\w+", code))
    return {name for name in dotenv if name in words or name.startswith(tuple(prefixes))}


def opens_a_vault(name: str, value: str) -> bool:
    return name == keys.VARIABLE or bool(keys.SECRET.search(value))
