"""Masks a model's credentials in its errors, before Inspect or Proctor stores or shows them.

Inspect leaves credentials out of the arguments that it logs. But a server may quote the key that it
refuses, and a client may quote the address that it could not reach.
"""

from weakref import WeakSet

from inspect_ai.model import Model, ModelAPI, ModelCall

from inspect_proctor import inspect_compat
from inspect_proctor.credentials import credentials_in, masked

_masked_apis: WeakSet[ModelAPI] = WeakSet()
"""Inspect remembers models, so the batches of an experiment meet the same one again."""


def mask_errors_of(model: Model) -> None:
    """Makes a model mask its own credentials in every error that it gives from now on."""
    api = model.api
    settings = {"args": model.model_args, "api_key": api.api_key, "base_url": api.base_url}
    credentials = credentials_in(settings)
    if not credentials or api in _masked_apis:
        return

    def mask(error: Exception, call: ModelCall | None) -> None:
        _mask(error, credentials)
        if call is not None:
            call.response = masked(call.response, credentials)

    inspect_compat.on_model_error(api, mask)
    _masked_apis.add(api)


def _mask(error: BaseException | None, credentials: set[str]) -> None:
    """Changes the error in place, since Inspect decides by its class whether to try again."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        error.args = tuple(masked(argument, credentials) for argument in error.args)
        vars(error).update(masked(vars(error), credentials))
        error = error.__cause__ or error.__context__
