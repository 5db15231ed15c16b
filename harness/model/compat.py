"""Opens what earlier releases stored. Old module paths and old names appear here and nowhere else."""

import pkgutil
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

State = dict[str, Any]


def _renamed(state: State, **new_names: str) -> State:
    return {new_names.get(name, name): value for name, value in state.items()}


def _objective(goal: State, label_type: str = "str") -> Any:
    """Return the objective that a `Goal` of format 1 or 2 stood for. Format 1 kept `label_type` elsewhere."""
    from harness.question.objective import Classes, LogMean, Mean, Median, TwoClasses
    from harness.tables.dataset.target import typed_labels

    if goal["task"] == "regression":
        scorer = goal.get("scorer") or {}
        is_absolute = scorer["absolute_errors"] if scorer else goal["metric_name"] == "mae"
        kind = Median if is_absolute else LogMean if goal["metric_name"] == "rmsle" else Mean
        return kind(goal.get("non_negative", False))
    labels = tuple(goal["labels"])
    typed = tuple(goal.get("typed_labels") or typed_labels(labels, label_type))
    fields = labels, typed, tuple(map(tuple, goal.get("costs", ())))
    return TwoClasses(*fields, goal["positive"]) if goal["task"] == "binary" else Classes(*fields)


def _blend(state: State) -> State:
    if old := state.pop("standing", None):  # Format 1.
        state |= {"name": old.name, "weights": list(old.members.values()), "threshold": old.threshold}
        state["inverse_temperature"] = old.sharpness
    state["objective"] = _objective(state.pop("goal"), state.pop("label_type"))
    return state


def _learner(state: State) -> State:
    from harness.model.learners import LEARNERS, target_transformer

    if "shift_" in state:  # A fitted regression of format 1.
        shift, centre, scale, ends = (state.pop(name) for name in ("shift_", "centre_", "scale_", "range_"))
        target = target_transformer({None: None, 0: "log", 1: "log1p"}[shift], True).fit([[1.0]])
        target[-1].mean_[0], target[-1].scale_[0] = centre, scale
        state["target_"] = target
        state["bounds_"] = None if shift is None else tuple((end - centre) / scale for end in ends)
    objective = _objective(state.pop("goal"))
    return state | {"objective": objective, "__class__": LEARNERS[objective.estimator_kind]}


def _parser(state: State) -> State:
    from harness.tables.files.rules import Rules

    state["rules"] = Rules(1 if state.pop("legacy", True) else 2)
    return _renamed(state, company="example_rows")


class _Fields(State):
    """Stands in for a class that is gone, as a dict of its attributes."""

    __setstate__ = dict.update


# By the path in a pickle: what stands for it today, and the function that updates its pickled attributes.
_MOVED: dict[str, tuple[str, Callable[[State], State] | None]] = {
    # Format 1
    "finalize.predictor.Classifier": ("model.pipeline_steps.Classifier", _blend),
    "finalize.predictor.Regressor": ("model.pipeline_steps.Regressor", _blend),
    "finalize.predictor.ReadRows": ("model.pipeline_steps.ReadRows", partial(_renamed, reader="parser")),
    "fitting.learner.Learner": ("model.learners.Learner", _learner),
    "tables.columns.Column": ("tables.typed.columns.Column", None),
    "tables.reader.Reader": ("tables.dataset.table_parser.TableParser", _parser),
    # Format 2
    "errors.InputError": ("base.errors.InputError", None),  # An exported model's loader imports it.
    "folds.InnerFolds": ("question.folds.InnerFolds", None),
    "metrics.Goal": ("model.compat._Fields", None),
    "model.learner.Learner": ("model.learners.Learner", _learner),
    "model.pipeline.Classifier": ("model.pipeline_steps.Classifier", _blend),
    "model.pipeline.Regressor": ("model.pipeline_steps.Regressor", _blend),
    "model.pipeline.ReadRows": ("model.pipeline_steps.ReadRows", None),
    "model.serving.Served": ("model.predictor.Predictor", None),
    "scorers.Scorer": ("model.compat._Fields", None),
    "settings.Dialect": ("base.settings.Dialect", None),
    "tables.dataset.parser.TableParser": ("tables.dataset.table_parser.TableParser", _parser),
    "usercode._imported": ("base.usercode._imported", None),
}


def _old_class(module: str, name: str) -> Any:
    """Return a class whose instances turn into today's as they are unpickled."""
    if f"{module}.{name}" not in _MOVED:
        raise AttributeError(name)
    path, update = _MOVED[f"{module}.{name}"]
    if update is None:
        return pkgutil.resolve_name(f"harness.{path}")

    def set_state(self: Any, state: State) -> None:
        vars(self).update(update(state))
        self.__class__ = vars(self).pop("__class__", None) or pkgutil.resolve_name(f"harness.{path}")

    return type(name, (), {"__setstate__": set_state})


def register_old_modules() -> None:
    for path in {"finalize", *(old.rpartition(".")[0] for old in _MOVED)}:
        module = sys.modules[f"harness.{path}"] = ModuleType(f"harness.{path}")
        vars(module)["__getattr__"] = partial(_old_class, path)


def updated_manifest(keys: State) -> State:
    """Return the content of run.json under today's keys."""
    if keys["format"] < 3:
        objective = _objective(keys["goal"], keys["label_type"])
        keys["goal"]["objective"] = vars(objective) | {"kind": type(objective).__name__}
        keys["goal"]["weighted"] = bool(keys["settings"].get("weight"))
        keys["rules"] = {"format": 1 if keys.get("legacy_reading", True) else 2}
    return keys


def updated_conclusion(keys: State) -> State:
    """Return the content of store/finish.json under today's keys."""
    if "outside" in (ranking := keys.get("ranking") or {}):
        ranking["out_of_bag"] = ranking.pop("outside")
        for standing in ranking["standings"]:
            standing["inverse_temperature"] = standing.pop("sharpness")
    return keys
