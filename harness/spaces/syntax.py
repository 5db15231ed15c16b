"""The keys of a search-space file."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from harness.base.setting_types import Texts
from harness.base.toml_files import Declared
from harness.question.forecast_rows import HISTORY
from harness.question.kind import Loss

BUILT_IN_ROWS = ("baseline", "ensemble")  # Of the leaderboard. No space file may have these names.
# The sections that apply to each task. The first also names its estimator.
TASKS = {
    "binary": ("classification", "binary"),
    "multiclass": ("classification", "multiclass"),
    "regression": ("regression",),
    "survival": ("survival",),
}
_STAND_INS = {"survival": "binary"}  # A family with no estimator for a task competes with that for another.
# Parameters, with the recipe under "preprocess" and the target's form under "target".
Config = dict[str, Any]
TargetForms = tuple[Literal["plain", "log", "poisson"], ...]
TableKind = Literal["text", "wide", "tall", "many_classes", "series"]
WEIGHTS = "weights"  # The fixed parameter by which a family with an extra names its pretrained model.
_MAX_LISTED = 5_000  # A larger space is treated as infinite.


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def filled(parameters: Config, values: dict[str, Any]) -> Config:
    """Return a loss's parameters with the values in place of their names in braces."""

    def value(given: Any) -> Any:
        if isinstance(given, str) and given[1:-1] in values and given[0] == "{":
            return values[given[1:-1]]
        return given.format(**values) if isinstance(given, str) else given

    return {name: value(given) for name, given in parameters.items()}


class Dimension(Declared):
    choices: Annotated[list[Any], Field(min_length=1)] | None = None
    low: Any = None
    high: Any = None
    log: bool = False
    when: dict[str, Annotated[list[Any], BeforeValidator(_listed)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_form(self) -> "Dimension":
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("give either `choices`, or `low` and `high`")
        elif not all(type(end) in (int, float) and math.isfinite(end) for end in (self.low, self.high)):
            raise ValueError("give `choices`, or two numbers `low` and `high`")
        elif self.low > self.high or (self.log and self.low <= 0):
            raise ValueError(f"`low` ({self.low}) must be below `high` ({self.high}), and above 0 with `log`")
        return self

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def applies(self, config: Config) -> bool:
        return all(name in config and config[name] in values for name, values in self.when.items())

    def holds(self, value: Any) -> bool:
        if self.choices is not None:
            return value in self.choices
        return type(value) in ((int,) if self.is_whole else (int, float)) and self.low <= value <= self.high

    def middle(self) -> Any:
        if self.choices is not None:
            return self.choices[0]
        return self.rounded(math.sqrt(self.low * self.high) if self.log else (self.low + self.high) / 2)

    def rounded(self, value: float) -> float:
        """Return a whole number, or four significant digits within the range."""
        return round(value) if self.is_whole else float(min(max(float(f"{value:.4g}"), self.low), self.high))

    def values(self) -> list[Any] | None:
        """Every value, if they can be listed."""
        if self.choices is not None or self.low == self.high:
            return self.choices or [self.low]
        is_short = self.is_whole and self.high - self.low < _MAX_LISTED
        return list(range(self.low, self.high + 1)) if is_short else None


def every_config(dimensions: dict[str, Dimension]) -> list[Config] | None:
    """The whole space, if it is finite and small enough to list."""
    configs: list[Config] = [{}]
    for name, dimension in dimensions.items():
        values = dimension.values()
        active = sum(map(dimension.applies, configs))
        if active and (values is None or active * len(values) > _MAX_LISTED):
            return None
        options = [{name: value} for value in values or ()]
        configs = [old | new for old in configs for new in (options if dimension.applies(old) else [{}])]
    return configs


class Section(Declared):
    """What a file may state for every task, or for one."""

    preprocess: Annotated[Texts, Field(min_length=1)] | None = None
    fixed: dict[str, Any] = Field(default_factory=dict)
    search: dict[str, Dimension] = Field(default_factory=dict)
    start: list[Config] = Field(default_factory=list)

    @property
    def recipe_names(self) -> list[str]:
        """Those in `preprocess`, then those of starts that are for one kind of table, or for larger ones."""
        limited = (each for each in self.start if each.keys() & {"only_for", "min_rows"})
        added = [str(each["preprocess"]) for each in limited if "preprocess" in each]
        return list(dict.fromkeys([*(self.preprocess or ()), *added]))


class Estimators(Declared):
    classification: str | None = None
    regression: str | None = None
    survival: str | None = None


class EarlyStopping(Declared):
    rounds: str
    best: str
    watch: Annotated[Texts, Field(max_length=2)] = Field(default_factory=list)
    set: dict[str, Any] = Field(default_factory=dict)
    # The learning rate's parameter, and the value below which the rounds in `set` grow in proportion.
    rate: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict, max_length=1)
    from_rows: int = 0
    first_round: Literal[0, 1] = 1
    callback: Literal["lightgbm", "xgboost", "catboost", "seconds"] | None = None

    @model_validator(mode="after")
    def _has_a_cause(self) -> "EarlyStopping":
        if not self.watch and self.callback != "seconds":
            raise ValueError("give `watch`, the arguments of `fit` for the validation rows")
        return self

    def slowness(self, config: dict[str, Any]) -> float:
        """Return how many times the usual rounds this configuration's learning rate needs."""

        return float(next((usual / config[name] for name, usual in self.rate.items() if config.get(name)), 1))


class Monotone(Declared):
    parameter: str  # It takes a sign for each column.
    as_dict: bool = False  # By the column's place. Otherwise it gets a tuple.
    set: dict[str, Any] = Field(default_factory=dict)


class Cost(Declared):
    seconds: float = Field(default=0.2, gt=0)
    growth: float = 1.0
    per_class: bool = False
    powers: dict[str, float] = Field(default_factory=dict)
    promise: float = Field(default=1.0, gt=0)
    promise_for: dict[TableKind, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)


class SpaceFile(Section):
    estimator: Estimators
    classification: Section = Section()
    binary: Section = Section()
    multiclass: Section = Section()
    regression: Section = Section()
    survival: Section = Section()
    target: Annotated[TargetForms, BeforeValidator(_listed), Field(min_length=1)] = ("plain",)
    loss: dict[Loss, dict[str, Any]] = Field(default_factory=dict)  # The parameters that ask for each.
    needs_loss: bool = False  # The family is searched only under one of those.
    monotone: Monotone | None = None
    readable: str | None = None  # The recipe under which it can be printed.
    needs_constraint: bool = False  # The family is searched only under one, or if it is named.
    scale_target: bool = False
    max_rows: int | None = None
    sample_rows: int | None = Field(default=None, ge=10)
    seeds: int = Field(default=1, ge=1)  # The final model is the mean of so many fits.
    requires: Texts = Field(default_factory=list)
    extra: str | None = None  # The optional extra of harness that installs what it `requires`.
    max_series: int | None = None  # For a family that forecasts each series by itself.
    kwargs: Texts = Field(default_factory=list)
    categories: str | None = None
    early_stopping: EarlyStopping | None = None
    cost: Cost = Cost()

    @model_validator(mode="after")
    def _has_its_losses(self) -> "SpaceFile":
        if "poisson" in self.target and "poisson" not in self.loss:
            raise ValueError('`target` has "poisson", so give the parameters for `poisson` under [loss]')
        if self.max_series and not self.is_local:
            raise ValueError(f'`max_series` is for a family with `preprocess = "{HISTORY}"`')
        return self

    @property
    def is_local(self) -> bool:
        """Whether the family forecasts each series from its own history."""
        return self.preprocess == [HISTORY]

    def stands_in(self, task: str) -> bool:
        return task in _STAND_INS and not getattr(self.estimator, TASKS[task][0])

    def _sections(self, task: str) -> tuple[str, ...]:
        return TASKS[_STAND_INS[task]] + TASKS[task] if self.stands_in(task) else TASKS[task]

    def estimator_for(self, task: str) -> str | None:
        return self.estimator.model_dump()[self._sections(task)[0]]  # type: ignore[no-any-return]

    def regresses_alike(self, section: Section) -> bool:
        """Whether the family has a regressor that takes the same settings."""
        return bool(self.estimator.regression) and section == self.for_task("regression")

    def for_task(self, task: str) -> Section:
        """The general keys with the task's own laid over them."""
        layers: list[Section] = [self, *(getattr(self, name) for name in self._sections(task))]
        fixed: dict[str, Any] = {}
        search: dict[str, Dimension] = {}
        for layer in layers:
            fixed = {name: value for name, value in fixed.items() if name not in layer.search} | layer.fixed
            search = {name: value for name, value in search.items() if name not in layer.fixed} | layer.search
        preprocess = next((layer.preprocess for layer in reversed(layers) if layer.preprocess), ["scaled"])
        start = next((layer.start for layer in reversed(layers) if layer.start), [])
        return Section(preprocess=preprocess, fixed=fixed, search=search, start=start)
