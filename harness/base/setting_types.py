"""The types of the settings' values, each with the ways in which a flag, a file or Python may spell it."""

import json
import math
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from harness.base.spans import read_span

_SIGNS = dict.fromkeys(("+", "1", "+1", "increasing"), "+") | dict.fromkeys(("-", "-1", "decreasing"), "-")
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
NO_EMBEDDINGS = "none"


def from_json(value: Any) -> Any:
    """Return the table that a flag gives as JSON, or any other value as it is."""
    return json.loads(value) if isinstance(value, str) and value.lstrip().startswith("{") else value


def as_keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _text(value: Any) -> Any:
    if getattr(value, "shape", ()):
        raise ValueError(f"give a name, not a {type(value).__name__}: the column belongs in the DataFrame")
    return str(value) if isinstance(value, int | float) or hasattr(value, "dtype") else value


def _tab(value: Any) -> Any:
    return "\t" if value in ("\\t", "tab") else value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | Path) else value


def one_or_several(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) < 2:
        return next(iter(value), None)
    return value


def _costs(value: Any) -> Any:
    """Read `fn=10,fp=1`, or a table of outcomes or of classes."""
    if isinstance(value := from_json(value), str):
        pair = rf"\s*([a-zA-Z]+)\s*[=:]\s*({NUMBER})(?:\s*[,;]|\s|$)"
        pairs = re.findall(pair, value)
        if re.sub(pair, "", value).strip() or not 0 < len(pairs) == len({key.lower() for key, _ in pairs}):
            raise ValueError(
                f"cannot read {value!r}. Name each outcome once, with a plain number: fn=10,fp=0.5"
            )
        return {key: _costs(float(number)) for key, number in pairs}
    if isinstance(value, Mapping):
        return {str(key): _costs(_number(each)) for key, each in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a cost. Give a finite number")
    return value


def _number(value: Any) -> Any:
    if isinstance(value, str | bool | list | tuple | None):
        raise ValueError(f"{value!r} is not a number. Write each cost as one, as in fn = 10")
    return value if isinstance(value, Mapping) else float(value)


def _parted(value: Any) -> Any:
    """Return the items of a list, which a flag gives with commas between them, or as JSON."""
    if isinstance(value, str):
        return (
            json.loads(value)
            if value.startswith("[") and '"' in value
            else [*map(str.strip, value.split(","))]
        )
    return [value] if isinstance(value, int | float) else value


def _span(value: Any) -> Any:
    if value is None:
        return None
    text = f"{value.total_seconds():.15g}s" if isinstance(value, timedelta) else str(value)
    read_span(text)
    return text


def _signs(value: Any) -> Any:
    """Read `income:-,debt:+`, or a table of signs."""
    value = from_json(value)
    # A comma after a sign ends an item. Any other may be a part of a column's name.
    ends = rf"(:\s*(?:{'|'.join(map(re.escape, _SIGNS))})(?:\.0)?\s*),"
    items = re.sub(ends, "\\1\n", value, flags=re.IGNORECASE).split("\n") if isinstance(value, str) else value
    if isinstance(items, list | tuple):
        pairs = [(name.strip(), sign) for name, _, sign in (str(item).rpartition(":") for item in items)]
    else:
        pairs = list(items.items()) if isinstance(items, Mapping) else [("", "")]
    signs = {str(name): _SIGNS.get(str(sign).strip().lower().removesuffix(".0")) for name, sign in pairs}
    if "" in signs or None in signs.values() or len(signs) < len(pairs):
        raise ValueError(
            f"cannot read {value!r}. Name each column once, with + if the prediction may only rise with it, "
            "or - if it may only fall: income:-,debt:+"
        )
    return signs


def _as_pairs(value: Any) -> Any:
    """Return a table as the flag's words, NAME=VALUE."""
    return (
        [f"{name}={each}" for name, each in value.items()]
        if isinstance(value, Mapping)
        else as_list(value or [])
    )


def as_text_model(value: Any) -> Any:
    if value is False or (isinstance(value, str) and as_keyword(value) == NO_EMBEDDINGS):
        return NO_EMBEDDINGS
    return str(value) if isinstance(value, Path) else value


def _rising(levels: list[float] | None) -> list[float] | None:
    return levels and sorted(set(levels))


Costs = Annotated[dict[str, float | dict[str, float]] | None, BeforeValidator(_costs)]
Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
Pairs = Annotated[list[Text], BeforeValidator(_as_pairs)]
Name = Text | None
File = Path | None
Files = Annotated[Path | list[Path] | None, BeforeValidator(one_or_several)]
Keyword = Annotated[str | None, BeforeValidator(as_keyword)]
Task = Annotated[Literal["binary", "multiclass", "regression"] | None, BeforeValidator(as_keyword)]
Character = Annotated[str, Field(min_length=1, max_length=1), BeforeValidator(_tab)]
Power = Annotated[float | None, Field(ge=1, le=3)]
Levels = Annotated[
    Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=1, max_length=20)] | None,
    BeforeValidator(_parted),
    AfterValidator(_rising),
]
Order = Annotated[Annotated[list[Text], Field(min_length=2)] | None, BeforeValidator(_parted)]
Span = Annotated[str | None, BeforeValidator(_span)]
Signs = Annotated[dict[str, str], BeforeValidator(_signs)]
Limit = Annotated[float | None, Field(gt=0, allow_inf_nan=False)]
Folds = Annotated[int | None, Field(ge=2, le=100)]
Trials = Annotated[int | None, Field(ge=1)]
Seconds = Annotated[float | None, Field(gt=0, allow_inf_nan=False)]
