"""Turns the class names and parameters of a declared file into objects."""

import importlib
import inspect
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sklearn.utils.validation import has_fit_parameter

from harness.base.errors import InputError, describe, nearest
from harness.base.usercode import Code

Modules = Mapping[str, Code]
# The settings of `sklearn.set_config` that change what an estimator does, as they are in a worker.
DEFAULT_CONFIG: dict[str, Any] = {"transform_output": "default", "enable_metadata_routing": False}


class MissingPackage(InputError):
    """A named class lives in a package that cannot be imported here."""


def used_names(value: Any) -> Iterator[str]:
    """Every class that a value names through `use`, however deeply."""
    if isinstance(value, dict) and isinstance(value.get("use"), str):
        yield value["use"]
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from used_names(item)


def local_modules(names: Iterable[str], folder: Path) -> dict[str, Code]:
    files = {name.partition(".")[0]: folder / f"{name.partition('.')[0]}.py" for name in names}
    return {module: Code.read(file) for module, file in files.items() if file.is_file()}


def resolve(name: str, modules: Modules) -> Any:
    module, _, attribute = name.rpartition(".")
    if module in modules:
        return modules[module].attribute(attribute)
    try:
        found = importlib.import_module(module)
    except Exception as error:
        raise MissingPackage(
            f"cannot import {name!r} ({describe(error)}). Check the spelling, install the package, "
            "or put the .py file beside the space file."
        ) from None
    if not hasattr(found, attribute):
        public = [known for known in dir(found) if not known.startswith("_")]
        raise InputError(f"{module} has no {attribute!r}. {nearest(attribute, public)}")
    return getattr(found, attribute)


def parameters(made_by: Any) -> dict[str, Any]:
    """A constructor's parameters and defaults, with those that it hands on to its parent classes."""
    found: dict[str, Any] = {}
    lineage = inspect.getmro(made_by) if inspect.isclass(made_by) else ()
    for maker in [parent for parent in lineage if "__init__" in vars(parent)] or [made_by]:
        try:
            listed = inspect.signature(maker).parameters.values()
        except (TypeError, ValueError):
            break
        named = {p.name: p.default for p in listed if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        found = named | found
        if not any(p.kind == p.VAR_KEYWORD for p in listed):
            break
    return found


def check_parameters(name: str, given: Iterable[str], valid: Iterable[str]) -> None:
    known = list(valid)
    for key in given:
        if key not in known:
            raise InputError(f"{name.rpartition('.')[2]} has no parameter {key!r}. {nearest(key, known)}")


def check_uses(value: Any, modules: Modules) -> None:
    if isinstance(value, dict) and "use" in value:
        name = str(value["use"])
        check_parameters(name, value.keys() - {"use"}, parameters(resolve(name, modules)))
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_uses(item, modules)


def weight_argument(estimator: Any) -> str | None:
    """Return the argument of `fit` that takes row weights: for a Pipeline, that of its last step."""
    if steps := getattr(estimator, "steps", None):
        inner = weight_argument(steps[-1][1])
        return inner and f"{steps[-1][0]}__{inner}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    # These meta-estimators hand the arguments of `fit` on.
    kinds = {kind.__name__ for kind in type(estimator).__mro__}
    if kinds & {"BaseSearchCV", "RFE"} and "RFECV" not in kinds:
        return weight_argument(estimator.estimator)
    if "TransformedTargetRegressor" in kinds:
        return "sample_weight" if estimator.regressor is None else weight_argument(estimator.regressor)
    if kinds & {"_BaseVoting", "_BaseStacking"}:
        parts = [*dict(estimator.estimators).values(), getattr(estimator, "final_estimator", None)]
        arguments = {weight_argument(part) for part in parts if part is not None and part != "drop"}
        return "sample_weight" if arguments == {"sample_weight"} else None
    return None


def build(value: Any, modules: Modules, offered: Mapping[str, Any]) -> Any:
    """The Python value. An object also gets those `offered` parameters that it takes and was not given."""
    if isinstance(value, list):
        return tuple(build(item, modules, offered) for item in value)
    if not isinstance(value, dict):
        return None if value == "None" else value
    given = {key: build(item, modules, offered) for key, item in value.items() if key != "use"}
    if "use" not in value:
        return given
    made_by = resolve(value["use"], modules)
    if not inspect.isclass(made_by) and not given:
        return made_by  # A function that is passed on, such as `score_func`.
    return call(made_by, given, offered)


def call(made_by: Any, given: Mapping[str, Any], offered: Mapping[str, Any]) -> Any:
    takes = [key for key, default in parameters(made_by).items() if str(default) != "deprecated"]
    return made_by(**({key: item for key, item in offered.items() if key in takes} | dict(given)))
