"""A space as it applies to one table: its dimensions, first configurations and likely cost."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from harness.base.errors import InputError, describe
from harness.base.toml_files import parse_toml
from harness.question.constraints import Constraints
from harness.question.forecast_rows import Parts
from harness.question.kind import Objective
from harness.question.rows import Rows
from harness.question.truth import Goal
from harness.recipes.objects import build, call, parameters, resolve, used_names
from harness.recipes.recipe import Recipe, RecipeFile
from harness.spaces.own import caller_config, own_weight_argument
from harness.spaces.shape import Shape
from harness.spaces.space import OtherTask, Space, Unavailable, check_space, in_order
from harness.spaces.syntax import WEIGHTS, Config, Cost, Dimension, EarlyStopping, SpaceFile

_ROUNDS_GROWTH = 0.8  # Half the learning rate takes a little less than twice the rounds.
_LOCAL_STEPS = (30, 512)  # Outside these, a history's length hardly changes the time to forecast it.
_PREDICTING = 0.15  # A sampled family's time to predict a row, over its time to fit one.


@dataclass(frozen=True)
class Family:
    space: Space
    estimator: str
    fixed: dict[str, Any]
    dimensions: dict[str, Dimension]
    starts: list[Config]
    stopping: EarlyStopping | None
    takes_weights: bool
    first_trial_seconds: float  # Expected from the file's [cost] and the table's size, never from a clock.
    recipe_costs: dict[str, float]  # By recipe, what its number of columns does to the first trial's time.
    promise: float
    sample: int | None  # The most rows that it is fitted on, if the table has more.
    loss: Config | None  # The parameters that ask for the objective's loss.
    constraints: Constraints | None  # Those that it is fitted under.
    why_not_allowed: str = ""  # If it runs only to show what the run's constraints cost.

    def __repr__(self) -> str:
        return f"Family({self.name!r})"

    @property
    def name(self) -> str:
        return self.space.name

    @property
    def libraries(self) -> list[str]:
        steps = [recipe.declared.model_dump() for recipe in self.space.recipes.values()]
        required = [] if self.space.declared.extra else self.space.declared.requires
        names = [self.estimator, *used_names([self.fixed, steps]), *required, "sklearn"]
        return sorted({name.partition(".")[0] for name in names} - self.space.code.keys() - {"harness"})

    @property
    def imports(self) -> set[str]:
        """Its libraries, with those that its own files and a user's pickled estimator bring in."""
        found = [value for code in self.space.code.values() for value in vars(code.module()).values()]
        for estimator in [
            each for each in found if hasattr(each, "get_params") and not isinstance(each, type)
        ]:
            found += estimator.get_params().values()
        names = (
            each.__name__ if isinstance(each, ModuleType) else getattr(each, "__module__", "")
            for each in found
        )
        return {*self.libraries, *(str(name).partition(".")[0] for name in names)} - {"harness"}

    @property
    def is_own(self) -> bool:
        """Whether it is a model that the user has already, against which the others are judged."""
        return all(self.space.recipes[name].is_raw for name in self.dimensions["preprocess"].choices or ())

    @property
    def is_pretrained(self) -> bool:
        return bool(self.space.declared.extra) and WEIGHTS in self.fixed

    @property
    def stops_on_time(self) -> bool:
        return bool(self.stopping and self.stopping.callback)

    def relative_cost(self, config: Config) -> float:
        """A configuration's cost, as a multiple of the first one's."""
        first, config = self.fixed | self.starts[0], self.fixed | config
        powers = self.space.declared.cost.powers
        values = {name: config.get(name) for name in powers if first.get(name)}
        factors = ((now / first[name]) ** powers[name] for name, now in values.items() if now)
        slowness = self.stopping.slowness(config) / self.stopping.slowness(first) if self.stopping else 1
        return float(math.prod(factors) * slowness**_ROUNDS_GROWTH * self.recipe_costs[config["preprocess"]])


def config_key(config: Config) -> str:
    return json.dumps(config, sort_keys=True, default=str)


def new_estimator(space: Space, name: str, config: Config, offered: Config) -> Any:
    """Call the class or the function that the space names."""
    given = {key: value for key, value in config.items() if key not in ("preprocess", "target")}
    return call(resolve(name, space.modules), build(given, space.modules, offered), offered)


def _takes_weights(space: Space, name: str, config: Config) -> bool:
    made = resolve(name, space.modules)
    if space.recipes[config["preprocess"]].is_raw:
        try:
            made = new_estimator(space, name, config, {"random_state": 0})
        except Exception as error:
            raise InputError(f"{space.path}: {name} fails with {describe(error)}. Fix it.") from None
        if not hasattr(made, "fit"):
            raise InputError(f"{space.path}: {name} returns no estimator. Return one with a `fit` method.")
    return not hasattr(made, "fit") or bool(own_weight_argument(made, caller_config(made)))


def unmet(space: Space, constraints: Constraints) -> str:
    """Return the constraint that no model of the space can meet, in words, or nothing."""
    is_raw = any(recipe.is_raw for recipe in space.recipes.values())
    if constraints.readable and not space.declared.readable:
        return "it cannot be printed, as --readable asks"
    if constraints.monotone and (is_raw or not space.declared.monotone):
        return "it cannot be held to --monotone"
    return "it takes every column, whatever --max-columns says" if constraints.max_columns and is_raw else ""


def copies_of_rows(space: Space, goal: Goal) -> int:
    """Return how often each row is fitted. A model that needs more than one copy cannot be printed."""
    objective, stands_in = goal.objective, space.declared.stands_in(goal.objective.task)
    return objective.stand_in_copies if stands_in else 1


def make_family(space: Space, rows: Rows, shape: Shape, constraints: Constraints | None = None) -> Family:
    """Return the space's family for this table, or raise Unavailable with the reason."""
    goal, task, declared, size = rows.goal, rows.objective.task, space.declared, len(rows.y)
    loss = next((declared.loss[name] for name in goal.objective.losses if name in declared.loss), None)
    if constraints and constraints.monotone and {"absolute", "quantile"} & {*goal.objective.losses}:
        loss = None  # Under such a loss a booster sets its leaves afterwards, which breaks their order.
    if declared.needs_loss and loss is None:
        raise OtherTask(
            f"it is only for the losses {', '.join(declared.loss)}, and not for {goal.metric_name}"
        )
    if declared.is_local and "series" not in shape.kinds:
        raise OtherTask("it is only for forecasts")
    made_by = check_space(space, task)
    if declared.max_series and (series := len(np.unique(Parts(*rows.y.T).series))) > declared.max_series:
        raise Unavailable(f"the table has {series:,} series, past its limit of {declared.max_series:,}")
    copies = copies_of_rows(space, goal)
    if copies > 1 and constraints and constraints.readable:
        raise Unavailable("for this task it cannot be printed, as --readable asks")
    if declared.max_rows is not None and size > (limit := declared.max_rows // copies):
        raise Unavailable(f"the table has {size:,} rows, past its row limit of {limit:,}")
    scores = any(hasattr(made_by, method) for method in ("predict_proba", "decision_function"))
    if goal.metric.needs == "probabilities" and isinstance(made_by, type) and not scores:
        raise Unavailable(f"it gives labels only; {goal.metric_name} needs probabilities or decision scores")
    section = declared.for_task(task)
    stopping = declared.early_stopping
    stopping = stopping if stopping and size >= stopping.from_rows else None
    taken = (stopping.set if stopping else {}) | (loss or {})
    suited = [each for each in section.start if _suits(each, shape)]
    suited = [each for each in suited if each.get("only_for") == "series"] or suited
    recipes = section.model_copy(update={"start": suited}).recipe_names
    if printed := declared.readable if constraints and constraints.readable else None:
        recipes, suited = [printed], [_under_recipe(printed, each, section.search) for each in suited]
    dimensions = {"preprocess": Dimension(choices=recipes)}
    is_raw = all(space.recipes[name].is_raw for name in recipes)
    offered: list[str] = [*declared.target]
    if declared.regresses_alike(section) and not (is_raw or printed or space.name == "baseline"):
        offered.append("ranks")
    forms = goal.objective.target_forms(rows.y, offered, is_raw)
    if forms:
        dimensions["target"] = Dimension(choices=forms)
    dimensions |= {name: each for name, each in in_order(section.search).items() if name not in taken}
    defaults = {name: _declared_form(value) for name, value in parameters(made_by).items()}
    starts = [_completed(start, dimensions, defaults, taken) for start in suited or [{}]]
    starts = goal.objective.first_trials(starts)
    most = declared.sample_rows // copies if declared.sample_rows else size
    cost, sample = declared.cost, most if size > most else None
    fitted = replace(shape, rows=(sample or size) * copies)
    seconds = {
        name: fitted.fit_seconds(cost.seconds, cost.growth, cost.per_class, _columns(recipe.declared, shape))
        for name, recipe in space.recipes.items()
    }
    if declared.is_local:
        seconds = dict.fromkeys(seconds, _local_seconds(cost, rows))
    promise = max(
        (value for kind, value in cost.promise_for.items() if kind in shape.kinds), default=cost.promise
    )
    first = seconds[starts[0]["preprocess"]]
    predicting = len(rows.predicted) / sample * _PREDICTING if sample else 0
    return Family(
        space,
        estimator := str(declared.estimator_for(task)),
        section.fixed,
        dimensions,
        list({config_key(start): start for start in starts}.values()),
        stopping,
        _takes_weights(space, estimator, section.fixed | starts[0]),
        first * (rows.fits_per_trial + predicting),
        {name: each / first for name, each in seconds.items()},
        promise * (sample or size) / size,
        sample,
        loss,
        constraints,
    )


def _under_recipe(recipe: str, start: Config, search: dict[str, Dimension]) -> Config:
    """Return the start with this recipe, and without what is searched only under others."""
    others = [name for name, each in search.items() if recipe not in each.when.get("preprocess", [recipe])]
    return {name: value for name, value in start.items() if name not in others} | {"preprocess": recipe}


def _local_seconds(cost: Cost, rows: Rows) -> float:
    """Return a fold's time, from that of forecasting one series of 100 steps."""
    parts = Parts(*rows.truth.y.T)
    steps = float(np.clip(np.median(parts.origin), *_LOCAL_STEPS))
    forecasts = len(parts.step) / parts.step.max()
    return float(cost.seconds * (steps / 100) ** cost.growth * forecasts / rows.fits_per_trial)


def _columns(recipe: RecipeFile, shape: Shape) -> float:
    columns = shape.columns * recipe.column_factor + (shape.ngrams if recipe.output == "sparse" else 0)
    return min(columns, recipe.max_columns or columns)


def _suits(start: Config, shape: Shape) -> bool:
    is_in_range = start.get("min_rows", 0) <= shape.rows <= start.get("max_rows", shape.rows)
    return is_in_range and start.get("only_for") in (None, *shape.kinds)


def _declared_form(default: Any) -> Any:
    return "None" if default is None else list(default) if isinstance(default, tuple) else default


def _completed(start: Config, dimensions: dict[str, Dimension], defaults: Config, taken: Config) -> Config:
    """Fill a start's gaps with the estimator's default if the space holds it, else with a middle value."""
    skipped = ("min_rows", "max_rows", "only_for", "target", *taken)
    config = {name: value for name, value in start.items() if name not in skipped}
    for name, dimension in dimensions.items():
        wanted = start.get(name, defaults.get(name))
        if name not in config and dimension.applies(config):
            config[name] = wanted if dimension.holds(wanted) else dimension.middle()
        if name in config and dimension.holds(config[name]):  # So that 1 and 1.0 are one configuration.
            choices, number = dimension.choices, int if dimension.is_whole else float
            config[name] = choices[choices.index(config[name])] if choices else number(config[name])
    return config


def baseline_space(objective: Objective, rule: dict[str, Any] | None = None) -> Space:
    """The row with no skill. It goes through the same folds, store and final fit as any family."""
    lines, texts = objective.baseline_space(rule)
    text = f"preprocess = {json.dumps(list(texts))}\n{lines}cost.seconds = 0.0001\n"
    recipes = {name: Recipe(each, RecipeFile(**parse_toml(each, "")), {}) for name, each in texts.items()}
    return Space("baseline", Path("baseline"), text, SpaceFile(**parse_toml(text, "")), recipes, {})
