"""Opens what earlier releases stored. Old module paths and old names appear here and nowhere else."""

import pkgutil
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

State = dict[str, Any]
# A run of format 1 gets these bundled families only if --models names them, so resuming it changes nothing.
FAMILIES_AFTER_FORMAT_1 = ("lasso", "gaussian_process")


def _renamed(state: State, **new_names: str) -> State:
    return {new_names.get(name, name): value for name, value in state.items()}


def _blend(state: State) -> State:
    old = state.pop("standing")
    state |= {"name": old.name, "weights": list(old.members.values()), "threshold": old.threshold}
    return state | {"inverse_temperature": old.sharpness}


def _learner(state: State) -> State:
    from harness.model.learner import target_transformer

    if "shift_" in state:  # A fitted regression.
        shift, centre, scale, ends = (state.pop(name) for name in ("shift_", "centre_", "scale_", "range_"))
        target = target_transformer({None: None, 0: "log", 1: "log1p"}[shift], True).fit([[1.0]])
        target[-1].mean_[0], target[-1].scale_[0] = centre, scale
        state["target_"] = target
        state["bounds_"] = None if shift is None else tuple((end - centre) / scale for end in ends)
    return state


# By the path in a pickle: the class today, and what updates its pickled attributes.
_MOVED: dict[str, tuple[str, Callable[[State], State] | None]] = {
    "errors.InputError": ("base.errors.InputError", None),  # An exported model's loader imports it.
    "folds.InnerFolds": ("question.folds.InnerFolds", None),
    "metrics.Goal": ("question.metrics.Goal", None),
    "scorers.Scorer": ("question.scorers.Scorer", None),
    "settings.Dialect": ("base.settings.Dialect", None),
    "usercode._imported": ("base.usercode._imported", None),
    "finalize.predictor.Classifier": ("model.pipeline.Classifier", _blend),
    "finalize.predictor.Regressor": ("model.pipeline.Regressor", _blend),
    "finalize.predictor.ReadRows": ("model.pipeline.ReadRows", partial(_renamed, reader="parser")),
    "fitting.learner.Learner": ("model.learner.Learner", _learner),
    "tables.columns.Column": ("tables.typed.columns.Column", None),
    "tables.reader.Reader": ("tables.dataset.parser.TableParser", partial(_renamed, company="example_rows")),
}


def _old_class(module: str, name: str) -> Any:
    """Returns a class whose instances turn into today's as they are unpickled."""
    if f"{module}.{name}" not in _MOVED:
        raise AttributeError(name)
    path, update = _MOVED[f"{module}.{name}"]
    if update is None:
        return pkgutil.resolve_name(f"harness.{path}")

    def set_state(self: Any, state: State) -> None:
        vars(self).update(update(state))
        self.__class__ = pkgutil.resolve_name(f"harness.{path}")

    return type(name, (), {"__setstate__": set_state})


def register_old_modules() -> None:
    for path in {"finalize", *(old.rpartition(".")[0] for old in _MOVED)}:
        module = sys.modules[f"harness.{path}"] = ModuleType(f"harness.{path}")
        vars(module)["__getattr__"] = partial(_old_class, path)


def updated_conclusion(keys: State) -> State:
    """Returns the content of store/finish.json under today's keys."""
    if "outside" in (ranking := keys.get("ranking") or {}):
        ranking["out_of_bag"] = ranking.pop("outside")
        for standing in ranking["standings"]:
            standing["inverse_temperature"] = standing.pop("sharpness")
    return keys
