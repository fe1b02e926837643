"""Masks a model's credentials in its errors, before Inspect or Proctor stores or shows them.

Inspect leaves credentials out of the arguments that it logs. But a server may quote the key that it
refuses, and a client may quote the address that it could not reach.
"""

from typing import Any
from weakref import WeakSet

from inspect_ai.model import Model, ModelAPI

from inspect_proctor.credentials import credentials_in, masked

_masking: WeakSet[ModelAPI] = WeakSet()
"""Inspect remembers models, so the batches of an experiment meet the same one again."""


def mask_errors_of(model: Model) -> None:
    """Wraps the provider's `generate`, since no hook of Inspect's sees an error before its log."""
    api = model.api
    given = {"args": model.model_args, "api_key": api.api_key, "base_url": api.base_url}
    credentials = credentials_in(given)
    if not credentials or api in _masking:
        return
    generate = api.generate

    async def generate_with_masked_errors(*args: Any, **keywords: Any) -> Any:
        try:
            result = await generate(*args, **keywords)
        except Exception as error:
            _mask(error, credentials)
            raise
        # A provider may return its error instead, with the record of the call.
        if isinstance(result, tuple) and isinstance(result[0], Exception):
            _mask(result[0], credentials)
            result[1].response = masked(result[1].response, credentials)
        return result

    api.generate = generate_with_masked_errors  # type: ignore[method-assign]
    _masking.add(api)


def _mask(error: BaseException | None, credentials: set[str]) -> None:
    """Changes the error in place, since Inspect decides by its class whether to try again."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        error.args = tuple(masked(each, credentials) for each in error.args)
        vars(error).update(masked(vars(error), credentials))
        error = error.__cause__ or error.__context__
