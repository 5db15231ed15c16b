"""Reads declared files, and words what is wrong with them."""

import reprlib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from harness.base.errors import InputError, nearest


class Declared(BaseModel):
    """A table of keys in which a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, keys: Any) -> Any:
        for key in keys if isinstance(keys, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {nearest(key, cls.model_fields)}")
        return keys


Shape = TypeVar("Shape", bound=BaseModel)


def read_source(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def parse_toml(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "Quote text with straight quotes, and write paths with forward slashes."
        raise InputError(f"{source} is not valid TOML: {error}. {hint}") from None


def checked(shape: type[Shape], keys: dict[str, Any], source: object) -> Shape:
    try:
        return shape.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"{source}: " + "; ".join(_faults(error))) from None


def _faults(error: ValidationError) -> Iterator[str]:
    for fault in error.errors():
        place = ".".join(str(part) for part in fault["loc"])
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] not in ("value_error", "missing"):
            message += f", not {reprlib.repr(fault['input'])}"
        yield f"{place}: {message}" if place else message
