"""Everything a user can set: the keys of a dataset file, and the flags that steer a search."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from harness.base.errors import nearest
from harness.base.toml_files import Declared, checked, parse_toml, read_source

FEATURE_ROLES = ("continuous", "discrete", "categorical", "high_cardinality", "date", "text")
FILE_KEYS = ("train", "test", "test_labels", "sample_submission", "features", "checks", "scorer")
CODE_KEYS = ("features", "checks", "scorer")
Task = Literal["binary", "multiclass", "regression"]


def _keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _text(value: Any) -> Any:
    if getattr(value, "shape", ()):
        raise ValueError(f"give a name, not a {type(value).__name__}: the column belongs in the DataFrame")
    return str(value) if isinstance(value, int | float) or hasattr(value, "dtype") else value


def _tab(value: Any) -> Any:
    return "\t" if value in ("\\t", "tab") else value


def _items(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | Path) else value


def _costs(value: Any) -> Any:
    """Reads `fn=10,fp=1`, or a table of outcomes or of classes."""
    if isinstance(value, str):
        pair = r"\s*([a-zA-Z]+)\s*[=:]\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:\s*[,;]|\s|$)"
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


Costs = Annotated[dict[str, float | dict[str, float]] | None, BeforeValidator(_costs)]
Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[list[Text], BeforeValidator(_items)]


class ColumnSetting(Declared):
    role: Annotated[str, BeforeValidator(_keyword)] = ""
    ordered: list[Text] | None = None
    date: Literal["day-first", "month-first"] | None = None

    @model_validator(mode="after")
    def _known_role(self) -> "ColumnSetting":
        roles = (*FEATURE_ROLES, "drop")
        if self.role not in roles and (self.role or not (self.ordered or self.date)):
            raise ValueError(f"unknown role {self.role!r}. {nearest(self.role, roles)}")
        return self

    @property
    def implied_role(self) -> str:
        return self.role or ("discrete" if self.ordered else "date")


def _role_only(value: Any) -> Any:
    return {"role": value} if isinstance(value, str) else value


class Dialect(Declared):
    """How the files are written, where that cannot be inferred."""

    missing: Texts = Field(default_factory=list)
    sheet: Text | None = None
    encoding: str | None = None
    separator: Annotated[str, Field(min_length=1, max_length=1), BeforeValidator(_tab)] | None = None
    decimal: Literal[".", ","] | None = None


class DataSettings(Dialect):
    train: Path | None = None
    test: Path | None = None
    test_labels: Path | None = None
    sample_submission: Path | None = None
    features: Path | None = None
    checks: Path | None = None
    scorer: Path | None = None  # The file that `metric` names, if it names one.
    target: Text | None = None
    id: Text | None = None
    drop: Texts = Field(default_factory=list)
    slices: Texts = Field(default_factory=list)
    weight: Text | None = None
    group: Text | None = None
    time_column: Text | None = None
    task: Annotated[Task | None, BeforeValidator(_keyword)] = None
    metric: Annotated[str | None, BeforeValidator(_keyword)] = None
    cost: Costs = None
    positive: Text | None = None
    folds: int | None = Field(None, ge=2, le=100)
    repeats: int = Field(1, ge=1, le=100)
    seed: int = Field(0, ge=0, lt=2**31)
    columns: dict[str, Annotated[ColumnSetting, BeforeValidator(_role_only)]] = Field(default_factory=dict)

    @property
    def dialect(self) -> Dialect:
        return Dialect(**self.model_dump(include=set(Dialect.model_fields)))


Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(DataSettings):
    models: Texts | None = None
    spaces: Path | None = None
    estimators: dict[str, Path] = Field(
        default_factory=dict, exclude=True
    )  # By name, a folder with its space.
    trials: Annotated[int, Field(ge=1)] | None = None
    time: Seconds | None = None
    trial_timeout: Seconds | None = None

    def stated(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


def with_one_metric(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys so that their metric, scorer or costs replace those of any keys laid under them."""
    if not keys.keys() & {"metric", "cost"}:
        return dict(keys)
    metric = keys.get("metric")
    if isinstance(metric, str | Path) and Path(metric).suffix.lower() == ".py":
        return {"cost": None, **keys, "metric": None, "scorer": Path(metric)}
    return {"metric": None, "scorer": None, **({} if _keyword(metric) == "cost" else {"cost": None}), **keys}


def read_dataset_file(path: Path) -> dict[str, Any]:
    """The file's keys, with its paths made usable from the working directory."""
    keys = parse_toml(read_source(path), path)
    keys = {key.lower().replace("-", "_"): value for key, value in keys.items()}
    stated = checked(DataSettings, with_one_metric(keys), path).model_dump(
        exclude_unset=True, exclude_none=True
    )
    return {key: path.parent / val.expanduser() if key in FILE_KEYS else val for key, val in stated.items()}
