import pytest
from pydantic import BaseModel, ValidationError

from inspect_proctor.public_fields import (
    HIDDEN,
    Canaries,
    Public,
    PublicName,
    PublicText,
    public_copy,
)


class Inner(BaseModel):
    score: Public[float]
    quote: str
    error: str | None
    paths: list[str]
    worker: str = "unknown"


class Outer(BaseModel):
    parts: Public[dict[str, list[Inner]]] = {}
    name: PublicName[str] = ""
    texts: PublicText[dict[str, str]] = {}


def test_a_field_is_private_unless_it_is_marked_however_deep_it_lies():
    inner = Inner(score=0.5, quote="gold", error="gold", paths=["gold"], worker="gold")
    copy = public_copy(Outer(parts={"a": [inner]}), Canaries())
    assert copy.parts == {"a": [Inner(score=0.5, quote="", error=None, paths=[])]}
    assert public_copy(inner, Canaries(), quote="safe").quote == "safe"


@pytest.mark.parametrize(
    ("text", "as_name", "as_text"),
    [
        ("my task", "my task", "my task"),
        ("What is it?", HIDDEN, "What is it?"),
        ("the-Blue_Heron", HIDDEN, HIDDEN),
    ],
)
def test_text_with_a_canary_is_hidden_and_so_is_a_sentence_given_as_a_name(text, as_name, as_text):
    copy = public_copy(Outer(name=text, texts={text: text}), Canaries(["blue heron"]))
    assert (copy.name, copy.texts) == (as_name, {as_text: as_text})


def test_a_private_field_with_no_empty_value_fails_the_copy():
    class Counted(BaseModel):
        secret: int

    with pytest.raises(ValidationError):
        public_copy(Counted(secret=7), Canaries())
