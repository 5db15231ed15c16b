"""Opens the pickled models of earlier formats.

A class whose pickled attributes have changed gets a new module, so that its old path can lead here.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

State = dict[str, Any]

_PLAIN = ("inverse_temperature", 1)

# Format 1 applied only a schema's rules for single columns, so its training rows may break the others.
_COLUMN_RULES_ONLY = """
import pandera.pandas
SCHEMA = pandera.pandas.DataFrameSchema(getattr(SCHEMA, "to_schema", lambda: SCHEMA)().columns)
"""


def _today(path: str) -> Any:
    """Import late, since `import harness` loads this module."""
    return resolve_name(f"harness.{path}")


def objective_of(goal: State, label_type: str = "str") -> Any:
    """Return the objective that a `Goal` of format 1 or 2 stood for. Format 1 kept `label_type` elsewhere."""
    if goal["task"] == "regression":
        metric = "mae" if (goal.get("scorer") or {}).get("absolute_errors") else goal["metric_name"]
        kind = {"mae": "Median", "rmsle": "LogMean"}.get(metric, "Mean")
        return _today(f"kinds.numbers.{kind}")(goal.get("non_negative", False))
    labels = tuple(goal["labels"])
    typed = goal.get("typed_labels") or labels
    if label_type != "str" and "typed_labels" not in goal:
        convert: Any = {"bool": "true".__eq__, "int": int, "float": float}[label_type]
        typed = map(convert, map(_today("tables.files.cells.label_key"), labels))
    shared = labels, tuple(typed), tuple(map(tuple, goal.get("costs", ())))
    if goal["task"] == "binary":
        return _today("kinds.classes.TwoClasses")(*shared, goal["positive"])
    return _today("kinds.classes.Classes")(*shared)


def corrections_of(state: State) -> State:
    """Take a blend's corrections out of its attributes. Format 1 called the inverse temperature sharpness."""
    state["inverse_temperature"] = state.pop("sharpness", state.get("inverse_temperature"))
    found = {name: state.pop(name, None) for name in ("inverse_temperature", "max_deviation", "shifts")}
    return {name: value for name, value in found.items() if value is not None and (name, value) != _PLAIN}


def _with_defaults(declared: Any) -> Any:
    """Give a file's keys, in place, the defaults of those that were added since."""
    for name, key in getattr(type(declared), "model_fields", {}).items():
        _with_defaults(vars(declared).setdefault(name, key.get_default(call_default_factory=True)))
    return declared


def _blend(state: State) -> None:
    if "standing" in state:  # Format 1.
        old = vars(state.pop("standing"))
        state |= {key: old[key] for key in ("name", "threshold", "sharpness")}
        state["weights"] = list(old["members"].values())
    if "goal" in state:
        state["objective"] = objective_of(state.pop("goal"), state.pop("label_type"))
    state["corrections"] = corrections_of(state)


def _learner(state: State) -> Any:
    if "shift_" in state:  # A fitted regression of format 1.
        shift, centre, scale, ends = (state.pop(name) for name in ("shift_", "centre_", "scale_", "range_"))
        logarithm = {None: None, 0: "log", 1: "log1p"}[shift]
        state["target_"] = _today("kinds.numbers.learner.target_transformer")(logarithm, True).fit([[1.0]])
        state["target_"][-1].mean_[0], state["target_"][-1].scale_[0] = centre, scale
        state["bounds_"] = logarithm and tuple((end - centre) / scale for end in ends)
    if "goal" in state:
        state["objective"] = objective_of(state.pop("goal"))
    state |= {"signs": (), "names_": None, "seeds": 1, "seed_offset": 0, "others_": []} | state
    family: State = state["family"].__dict__
    family |= {"loss": None, "constraints": None} | family
    for declared in (
        family["stopping"],
        *(each.declared for each in (family["space"], *family["space"].recipes.values())),
    ):
        _with_defaults(declared)
    if type(state.get("estimator_")).__name__ == "OwnEstimator":
        state["estimator_"].__dict__.setdefault("config", {})
    return None if "level" in state else resolve_name(state["objective"].learner_of(state["config"]))


def _parser(state: State) -> None:
    first = state.pop("rules", {}).get("format") == 1 or state.pop("legacy", "converted" not in state)
    if first and state["checks"]:
        state["checks"] = replace(state["checks"], source=state["checks"].source + _COLUMN_RULES_ONLY)
    state["example_rows"] = state.pop("company", state.get("example_rows"))
    for column in [
        *state["columns"],
        *filter(None, [state.get("target_column"), state.get("weight_column")]),
    ]:
        if column.kind == "number" and column.style and not column.written:  # Format 1 kept only the mark.
            vars(column)["written"] = _today("tables.typed.numbers.NumberStyle")(column.style, ".,", "")
        if column.kind == "date" and not column.date_style:  # Two-digit years ran from 1969 to 2068.
            vars(column)["date_style"] = _today("tables.typed.dates.DateStyle")(2019, None)
    _with_defaults(state["dialect"])


class _Attributes(State):
    """Stands in for a class that is gone."""

    __setstate__ = dict.update


_GONE = "migration.pickles._Attributes"
_CLASSIFIER, _REGRESSOR = "kinds.classes.learner.Classifier", "model.assembly.Regressor"
_LEARNER, _PARSER = "model.base_learner.Learner", "tables.parsing.parser.TableParser"

# By the path in a pickle: what stands for it today, and the function that updates its attributes in place.
# That function may return a class, which then replaces today's.
_MOVED: dict[str, tuple[str, Callable[[State], Any] | None]] = {
    # Format 1
    "finalize.predictor.Classifier": (_CLASSIFIER, _blend),
    "finalize.predictor.Regressor": (_REGRESSOR, _blend),
    "finalize.predictor.ReadRows": (
        "model.assembly.ReadRows",
        lambda state: state.update(parser=state.pop("reader")),
    ),
    "fitting.learner.Learner": (_LEARNER, _learner),
    "tables.columns.Column": ("tables.typed.columns.Column", None),
    "tables.reader.Reader": (_PARSER, _parser),
    # Format 2
    "errors.InputError": ("base.errors.InputError", None),  # An exported model's loader imports it.
    "folds.InnerFolds": ("question.folds.InnerFolds", None),
    "metrics.Goal": (_GONE, None),
    "model.learner.Learner": (_LEARNER, _learner),
    "model.pipeline.Classifier": (_CLASSIFIER, _blend),
    "model.pipeline.Regressor": (_REGRESSOR, _blend),
    "model.pipeline.ReadRows": ("model.assembly.ReadRows", None),
    "model.serving.Served": ("model.predictor.Predictor", None),
    "scorers.Scorer": (_GONE, None),
    "settings.Dialect": ("base.settings.Dialect", None),
    "tables.dataset.parser.TableParser": (_PARSER, _parser),
    "usercode._imported": ("base.usercode._imported", None),
    # Format 3
    "api.run._restored": ("api.one_target.restored", None),
    "api.run._restored_several": ("api.several_targets.restored", None),
    "model.learners._LevelLearner": ("kinds.quantiles.learner.LevelLearner", _learner),
    **{
        f"model.learners.{name}Learner": (_LEARNER, _learner)
        for name in ("Class", "Mean", "Number", "Quantile", "Rank")
    },
    "model.pipeline_steps.Classifier": (_CLASSIFIER, _blend),
    "model.pipeline_steps.Regressor": (_REGRESSOR, _blend),
    "model.pipeline_steps.ReadRows": ("model.assembly.ReadRows", None),
    "model.rates.RatePipeline": ("kinds.numbers.learner.RatePipeline", None),
    "question.losses.Deviance": ("kinds.amounts.Deviance", None),
    "question.losses.Quantiles": ("kinds.quantiles.Quantiles", None),
    "question.losses.RelativeMedian": ("kinds.numbers.RelativeMedian", None),
    **{
        f"question.objective.{name}": (f"kinds.numbers.{name}", None)
        for name in ("Mean", "LogMean", "Median")
    },
    "question.objective.Classes": ("kinds.classes.Classes", None),
    "question.objective.TwoClasses": ("kinds.classes.TwoClasses", None),
    "question.ordered.OrderedClasses": ("kinds.ordered.OrderedClasses", None),
    "tables.dataset.own_types.OwnType": ("tables.parsing.own_types.OwnType", None),
    "tables.dataset.table_parser.TableParser": (_PARSER, _parser),
    "tables.files.rules.Rules": (_GONE, None),
}


def _old_class(module: str, name: str) -> Any:
    """Return a class whose instances turn into today's as they are unpickled."""
    if f"{module}.{name}" not in _MOVED:
        raise AttributeError(name)
    path, update = _MOVED[f"{module}.{name}"]
    if update is None:
        return _today(path)

    def set_state(self: Any, state: State) -> None:
        self.__class__ = update(state) or _today(path)
        vars(self).update(state)

    return type(name, (), {"__setstate__": set_state})


def register_old_modules() -> None:
    for path in {"finalize", *(old.rpartition(".")[0] for old in _MOVED)}:
        module = sys.modules[f"harness.{path}"] = ModuleType(f"harness.{path}")
        vars(module)["__getattr__"] = partial(_old_class, path)
