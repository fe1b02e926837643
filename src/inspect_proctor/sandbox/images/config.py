"""What an image says about how to run it."""

import platform
import re
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from inspect_proctor.sandbox.images.extract import BadImageError

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def passable(text: str) -> str:
    """Raises `ValueError` for a text that no program can be given."""
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError(f"{text[:60]!r} holds a null byte or half a character")
    return text


_Word = Annotated[str, AfterValidator(passable)]
_Words = Annotated[tuple[_Word, ...], BeforeValidator(lambda words: words or ())]
_Text = Annotated[_Word, BeforeValidator(lambda text: text or "")]


def architecture() -> str:
    """This machine's, as images name it."""
    return _ARCHITECTURES.get(platform.machine(), platform.machine())


class ImageConfig(BaseModel):
    """The `config` object of the OCI image format."""

    model_config = ConfigDict(frozen=True, populate_by_name=True)

    environment: _Words = Field((), alias="Env")
    working_dir: _Text = Field("", alias="WorkingDir")
    user: _Text = Field("", alias="User")
    entrypoint: _Words = Field((), alias="Entrypoint")
    command: _Words = Field((), alias="Cmd")

    @classmethod
    def of(cls, description: object) -> Self:
        """From an image's configuration file, or from what `docker image inspect` prints."""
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
            first = error.errors()[0]
            place = ".".join(map(str, ("config", *first["loc"])))
            cause = first["msg"].removeprefix("Value error, ")
            raise BadImageError(f"{place} in its configuration: {cause}") from error
