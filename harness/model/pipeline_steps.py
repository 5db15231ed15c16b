"""The first and last steps of the scikit-learn pipeline that users keep."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, clone
from sklearn.pipeline import Pipeline

from harness.base.arrays import Array
from harness.base.errors import InputError, listing
from harness.base.usercode import Code
from harness.model.blending import blend
from harness.question.objective import Objective
from harness.recipes.objects import DEFAULT_CONFIG
from harness.tables.dataset.table_parser import TableParser
from harness.tables.dataset.target import label_key
from harness.tables.files.cells import as_text
from harness.tables.files.frames import as_frame, read_frame

if TYPE_CHECKING:
    from harness.stats.ranking import Standing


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
class _Blend(BaseEstimator):  # type: ignore[misc]
    """One model or several. A clone refits the members, and keeps the run's weights and threshold."""

    name: str
    members: list[Any]
    weights: list[float]
    inverse_temperature: float
    threshold: float | None
    objective: Objective
    max_deviation: float | None = None
    shifts: list[float] | None = None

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
            predictions = [member.predict(X) for member in self.members_]
        return blend(
            self.objective,
            predictions,
            self.weights,
            self.inverse_temperature,
            self.max_deviation,
            self.shifts,
        )


class Regressor(RegressorMixin, _Blend):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        return self.objective.decide(self.values(X))


class Classifier(ClassifierMixin, _Blend):  # type: ignore[misc]
    @property
    def classes_(self) -> Array:
        return self.objective.decode(np.arange(len(self.objective.labels)))

    def _coded(self, y: Any) -> Array:
        keys = pd.Index([label_key(label) for label in self.objective.labels])
        codes = keys.get_indexer(pd.Index(as_text(pd.Series(np.asarray(y))).fillna("").map(label_key)))
        if (codes < 0).any():
            raise InputError(
                f"y holds a label that is not one of the classes {listing(self.objective.labels)}."
            )
        return np.asarray(codes)

    def predict_proba(self, X: Any) -> Array:
        return self.values(X)

    def predict(self, X: Any) -> Array:
        return self.objective.decode(self.objective.decide(self.values(X), self.threshold))


def assemble(
    parser: TableParser, saved: list[tuple[list[Code], Pipeline]], row: "Standing", objective: Objective
) -> Pipeline:
    """Return a row of the leaderboard as a fitted pipeline. `saved` has each member's code and pipeline."""
    read = ReadRows(parser, tuple({code for used, _ in saved for code in used}))
    members, weights = [pipeline for _, pipeline in saved], list(row.members.values())
    # A single model's preprocessing steps are the pipeline's own, so that `pipeline[:-1]` gives its matrix.
    steps, members = (
        (members[0].steps[:-1], [members[0][-1]])
        if len(members) == 1 and not objective.exposure
        else ([], members)
    )
    for _, step in steps:  # Or a notebook's `set_config` would change what they hand on.
        if (
            isinstance(step, TransformerMixin)
            and hasattr(step, "set_output")
            and not hasattr(step, "_sklearn_output_config")
        ):
            TransformerMixin.set_output(step, transform="default")  # Not its parts, which may have their own.
    kind = {"classification": Classifier, "regression": Regressor}[objective.estimator_kind]
    model = kind(
        row.name,
        members,
        weights,
        row.inverse_temperature,
        row.threshold,
        objective,
        row.max_deviation,
        row.shifts,
    )
    model.members_ = members
    return Pipeline([("read", read), *steps, ("model", model)])
