"""Reads an image's configuration: its environment, working folder, user and command."""

import platform
import re
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from inspect_proctor.sandbox.images.extract import BadImageError

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def require_passable_text(text: str) -> str:
    """Returns the text, or raises `ValueError` if it cannot be passed to a program."""
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError(f"{text[:60]!r} holds a null byte or half a character")
    return text


_Argument = Annotated[str, AfterValidator(require_passable_text)]
# Docker writes null for a list or a text that is not set.
_Arguments = Annotated[tuple[_Argument, ...], BeforeValidator(lambda words: words or ())]
_Text = Annotated[_Argument, BeforeValidator(lambda text: text or "")]


def architecture() -> str:
    """Returns this machine's architecture, under the name that images use for it."""
    return _ARCHITECTURES.get(platform.machine(), platform.machine())


class ImageConfig(BaseModel):
    """This is the `config` object of the OCI image format."""

    model_config = ConfigDict(frozen=True, populate_by_name=True)

    environment: _Arguments = Field((), alias="Env")
    working_dir: _Text = Field("", alias="WorkingDir")
    user: _Text = Field("", alias="User")
    entrypoint: _Arguments = Field((), alias="Entrypoint")
    command: _Arguments = Field((), alias="Cmd")

    @classmethod
    def of(cls, description: object) -> Self:
        """Reads an image's configuration file, or what `docker image inspect` prints.

        Raises `BadImageError` if it is malformed, or is for another kind of machine.
        """
        if not isinstance(description, dict):
            raise BadImageError("its configuration is not a JSON object")
        fields = {name.lower(): value for name, value in description.items()}
        made_for = f"{fields.get('os') or 'linux'}/{fields.get('architecture') or architecture()}"
        if made_for != f"linux/{architecture()}":
            raise BadImageError(
                f"it is made for {made_for}, and this machine is linux/{architecture()}"
            )
        try:
            return cls.model_validate(fields.get("config") or {})
        except ValidationError as error:
            first_error = error.errors()[0]
            place = ".".join(map(str, ("config", *first_error["loc"])))
            cause = first_error["msg"].removeprefix("Value error, ")
            raise BadImageError(f"{place} in its configuration: {cause}") from error
