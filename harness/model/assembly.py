"""The first and last steps of the scikit-learn pipeline that users keep."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin, clone
from sklearn.pipeline import Pipeline

from harness.base.arrays import Array
from harness.base.usercode import Code
from harness.question.kind import Corrections, Objective
from harness.recipes.objects import DEFAULT_CONFIG
from harness.tables.files.frames import as_frame, read_frame
from harness.tables.parsing.parser import TableParser


class ReadRows(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Parses, validates and derives. It holds the users' code, so that unpickling imports that first."""

    def __init__(self, parser: TableParser, code: tuple[Code, ...]) -> None:
        self.parser = parser
        self.code = code

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"ReadRows({len(self.parser.roles)} features)"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def feature_names_in_(self) -> Array:
        """The table's columns that it reads. It finds them by name, so others may be there too."""
        return np.array(self.parser.needed, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.parser.needed)

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        cells = read_frame(as_frame(X, "Rows"), self.parser.dialect, self.parser.expected)
        rows = self.parser.read(cells)
        for warning in [*rows.warnings, *self.parser.unseen_warnings(rows)]:
            warnings.warn(warning.text, stacklevel=2)
        return rows.features

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array(list(self.parser.roles), dtype=object)


@dataclass(repr=False, eq=False)
class Blend(BaseEstimator):  # type: ignore[misc]
    """One model or several. A clone trains the members again, with the run's weights and threshold."""

    name: str
    members: list[Any]
    weights: list[float]
    corrections: Corrections
    threshold: float | None
    objective: Objective

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{type(self).__name__}({self.name})"

    def fit(self, X: Any, y: Any, sample_weight: Array | None = None) -> Self:
        self.members_ = []
        for member in map(clone, self.members):
            key = "model__sample_weight" if isinstance(member, Pipeline) else "sample_weight"
            weights = {} if sample_weight is None else {key: np.asarray(sample_weight, float)}
            with config_context(**DEFAULT_CONFIG):
                self.members_.append(member.fit(X, self._coded(y), **weights))
        return self

    def _coded(self, y: Any) -> Array:
        return np.asarray(y, float)

    def values(self, X: Any) -> Array:
        """Return numbers, (rows,), or probabilities, (rows, classes)."""
        with config_context(**DEFAULT_CONFIG):
            predictions = _predictions_of(self.members_, X)
        return self.objective.blend(predictions, self.weights, self.corrections)


def _predictions_of(members: list[Any], X: Any) -> list[Array]:
    """Members that share their fitted recipe get their matrix from one call of it."""
    found: dict[int, Array] = {}
    sharing: dict[int, list[int]] = {}
    for number, member in enumerate(members):
        if type(member) is Pipeline:
            sharing.setdefault(id(member.steps[0][1]), []).append(number)
        else:
            found[number] = member.predict(X)
    for numbers in sharing.values():
        matrix = X
        for _, step in members[numbers[0]].steps[:-1]:
            matrix = step.transform(matrix)
        for number in numbers:
            # An estimator may change its input.
            own = matrix if number == numbers[-1] else matrix.copy()
            found[number] = members[number][-1].predict(own)
    return [found[number] for number in range(len(members))]


def _share_recipes(members: list[Any]) -> None:
    """Give members whose fitted recipes are the same one copy of those."""
    firsts: dict[str, Pipeline] = {}
    for member in members:
        if type(member) is Pipeline and member[-1].recipe_checksum_:
            member.steps[:-1] = firsts.setdefault(member[-1].recipe_checksum_, member).steps[:-1]


class Regressor(RegressorMixin, Blend):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        return self.objective.decide(self.values(X))


def assemble(parser: TableParser, code: Iterable[Code], blend: Blend) -> Pipeline:
    """Return a row of the leaderboard as a fitted pipeline. The blend's members are fitted pipelines."""
    _share_recipes(blend.members)
    steps = []
    # A single model's preprocessing steps are the pipeline's own, so that `pipeline[:-1]` gives its matrix.
    if len(blend.members) == 1 and type(blend.members[0]) is Pipeline:
        *steps, (_, learner) = blend.members[0].steps
        blend.members = [learner]
    for _, step in steps:  # Or a notebook's `set_config` would change what they hand on.
        if (
            isinstance(step, TransformerMixin)
            and hasattr(step, "set_output")
            and not hasattr(step, "_sklearn_output_config")
        ):
            TransformerMixin.set_output(step, transform="default")  # Not its parts, which may have their own.
    blend.members_ = blend.members
    return Pipeline([("read", ReadRows(parser, tuple(set(code)))), *steps, ("model", blend)])
