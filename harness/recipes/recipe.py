"""Reads a recipe file, and compiles it to scikit-learn steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from sklearn.pipeline import Pipeline, make_pipeline

from harness.base.errors import InputError, nearest
from harness.base.settings import FEATURE_ROLES, NUMBER_ROLES
from harness.base.toml_files import Declared, checked, parse_toml, read_source
from harness.base.usercode import Code
from harness.recipes.monotone import MonotoneFirst
from harness.recipes.objects import build, check_uses, local_modules, used_names
from harness.recipes.steps import DateParts, DenseColumns, FrameColumns, RawColumns, SparseColumns

Steps = list[dict[str, Any]]
_SCALE = {"use": "sklearn.preprocessing.StandardScaler"}
_NUMBERS: Steps = [{"use": "sklearn.impute.SimpleImputer", "keep_empty_features": True}, _SCALE]
_ONE_HOT = {"use": "sklearn.preprocessing.OneHotEncoder", "handle_unknown": "ignore", "max_categories": 100}
_DEFAULTS: dict[str, Steps] = {
    "continuous": _NUMBERS,
    "discrete": _NUMBERS,
    "categorical": [_ONE_HOT],
    "high_cardinality": [{"use": "sklearn.preprocessing.TargetEncoder"}, _SCALE],
    "date": _NUMBERS,
    "text": [{"use": "harness.recipes.steps.TextVectors"}],
}
_FRAME_DEFAULTS = {
    **_DEFAULTS,
    **{role: [{"use": "harness.recipes.steps.KeepNumbers"}] for role in (*NUMBER_ROLES, "date")},
    "categorical": [{"use": "harness.recipes.steps.KeepCategories"}],
}


class RecipeFile(Declared):
    output: Literal["dense", "sparse", "frame", "raw", "series"] = "dense"
    continuous: Steps | Literal["drop"] | None = None
    discrete: Steps | Literal["drop"] | None = None
    categorical: Steps | Literal["drop"] | None = None
    high_cardinality: Steps | Literal["drop"] | None = None
    date: Steps | Literal["drop"] | None = None
    text: Steps | Literal["drop"] | None = None
    then: Steps = Field(default_factory=list)
    # These two guide budgets.
    max_columns: int | None = Field(default=None, ge=1)
    column_factor: float = Field(default=1.0, gt=0)


@dataclass(frozen=True)
class Recipe:
    text: str
    declared: RecipeFile
    modules: dict[str, Code]

    @property
    def is_raw(self) -> bool:
        return self.declared.output == "raw"

    def compile(
        self, roles: dict[str, str], offered: dict[str, Any], monotone: Sequence[str] = ()
    ) -> Pipeline:
        """An unfitted ColumnTransformer, and then the `then` steps. The `monotone` columns go past both."""
        if monotone:
            others = {name: role for name, role in roles.items() if name not in monotone}
            is_used = any(
                role in FEATURE_ROLES and getattr(self.declared, role) != "drop" for role in others.values()
            )
            rest = self.compile(others, offered) if is_used else None
            first = MonotoneFirst(
                list(monotone), rest, self.declared.output == "frame", offered.get("marks_gaps", False)
            )
            return Pipeline([("columns", first)])
        if self.is_raw:
            return Pipeline([("columns", RawColumns(offered["own_types"]))])
        then = [(f"then{n}", build(step, self.modules, offered)) for n, step in enumerate(self.declared.then)]
        if self.declared.output == "series":
            return Pipeline(then)
        parts: list[tuple[str, Any, Any]] = []
        for role in FEATURE_ROLES:
            columns = [name for name, its_role in roles.items() if its_role == role]
            if role == "text":  # Vectorisers take one column at a time.
                parts += [(f"text{n}", self._steps(role, offered), name) for n, name in enumerate(columns)]
            elif columns:
                parts.append((role, self._steps(role, offered), columns))
        if self.declared.output == "frame":
            transformer = FrameColumns(parts).set_output(transform="pandas")
        elif self.declared.output == "sparse":
            transformer = SparseColumns(parts, sparse_threshold=1)
        else:
            transformer = DenseColumns(parts, sparse_threshold=0)
        return Pipeline([("columns", transformer), *then])

    def _steps(self, role: str, offered: dict[str, Any]) -> Any:
        is_frame = self.declared.output == "frame"
        declared = getattr(self.declared, role)
        if declared == "drop":
            return "drop"
        if declared is None or (is_frame and not declared):
            declared = (_FRAME_DEFAULTS if is_frame else _DEFAULTS)[role]
        steps = [DateParts()] if role == "date" else []
        steps += [build(step, self.modules, offered) for step in declared]
        for step in steps if is_frame else ():
            if hasattr(step, "sparse_output"):
                step.sparse_output = False
        return make_pipeline(*steps) if steps else "passthrough"


def load_recipe(name: str, folders: list[Path]) -> Recipe:
    files = {file.stem: file for folder in folders for file in sorted(folder.glob("recipes/*.toml"))}
    if name not in files:
        raise InputError(f"there is no recipe {name!r}. {nearest(name, files)}")
    path = files[name]
    text = read_source(path)
    keys = parse_toml(text, path)
    declared = checked(RecipeFile, keys, path)
    try:
        if declared.output == "raw" and len(keys) > 1:
            raise InputError(
                'with `output = "raw"` the estimator does all preprocessing. Remove the other keys.'
            )
        for key, steps in keys.items():
            if isinstance(steps, list) and not all("use" in step for step in steps):
                raise InputError(f'every step of {key!r} needs `use`, as in {{ use = "module.Class" }}.')
        modules = local_modules(used_names(keys), path.parent.parent)
        check_uses(keys, modules)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    return Recipe(text, declared, modules)
