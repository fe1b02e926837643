"""Decides which of the driver's environment variables are sent to workers.

A worker gets the keys that its run needs and no others, and never a key that opens a vault.
"""

import os
import re
from collections.abc import Iterable, Mapping

from dotenv import dotenv_values, find_dotenv

from inspect_proctor.gateway.web import search
from inspect_proctor.policy.schema import Policy
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.vault.storage import keys

_ALWAYS_SENT_PREFIXES = ("INSPECT_", "HF_")
"""These cover Inspect's own settings, and those with which it loads a dataset."""
_OTHER_PROVIDER_PREFIXES = {
    "AZURE": ("AZUREAI_",),
    "AZUREAI": ("AZURE_",),
    "BEDROCK": ("AWS_",),
    "CF": ("CLOUDFLARE_",),
    "GROK": ("XAI_",),
    "SAGEMAKER": ("AWS_",),
    "VERTEX": ("GOOGLE_",),
}
"""These providers also read variables that do not begin with their own name."""
_MODEL_IN_CODE = re.compile(r"[\"']([a-z][a-z_-]*+/[\w.:/-]++)[\"']")


def for_workers(
    options: RunOptions, model: str, policy: Policy, code: str
) -> dict[str, str | None]:
    """Returns the variables that workers must set, and None for each that they must unset.

    These are the keys and addresses of the run's providers, and what the task's `code` needs of
    the `.env` file.
    """
    models = [model]
    roles = options.conditions.get("model_roles")
    if isinstance(roles, dict):
        models.extend(map(str, roles.values()))

    environment: dict[str, str | None] = {}
    names = {name for name in os.environ if name.startswith("INSPECT_EVAL_")}
    for provider in map(_provider_of, models):
        names |= {f"{provider}_API_KEY", f"{provider}_BASE_URL"}
        if f"{provider}_API_KEY" in os.environ:
            # The key may go only where it would go from here, not to an address set on the node.
            environment[f"{provider}_BASE_URL"] = None
    dotenv_file = find_dotenv(usecwd=True)
    if dotenv_file:
        names |= needed_from_dotenv(dotenv_values(dotenv_file), models, code)
    if policy.network.is_open:
        names |= set(search.PROVIDER_VARIABLES.values())

    for name in names:
        if name in os.environ and not opens_a_vault(name, os.environ[name]):
            environment[name] = os.environ[name]
    return environment


def needed_from_dotenv(
    dotenv: Mapping[str, str | None], models: Iterable[str], code: str
) -> set[str]:
    """Returns the names that the task's code spells out, and those of its models' providers."""
    prefixes = list(_ALWAYS_SENT_PREFIXES)
    for model in (*models, *_MODEL_IN_CODE.findall(code)):
        # A service may follow the provider, as in anthropic/bedrock/NAME.
        before_name = _upper_case_parts(model)[:-1]
        for provider in before_name[:2]:
            prefixes += [f"{provider}_", *_OTHER_PROVIDER_PREFIXES.get(provider, ())]
    words = set(re.findall(r"\w+", code))
    return {name for name in dotenv if name in words or name.startswith(tuple(prefixes))}


def opens_a_vault(name: str, value: str) -> bool:
    """Returns whether a variable is the one for a vault's key, or holds such a key."""
    return name == keys.KEY_VARIABLE or bool(keys.AGE_SECRET_KEY.search(value))


def _provider_of(model: str) -> str:
    """Returns how the variables of a model's provider begin, such as OPENAI."""
    parts = _upper_case_parts(model)
    if parts[0] == "OPENAI_API" and len(parts) > 1:
        return parts[1]  # The model is openai-api/PROVIDER/NAME.
    return parts[0]


def _upper_case_parts(model: str) -> list[str]:
    return model.upper().replace("-", "_").split("/")
