"""Assembles a leaderboard row's saved parts into one scikit-learn pipeline over raw columns."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, clone
from sklearn.pipeline import Pipeline

from harness.errors import InputError, listing
from harness.fitting.calibration import blend
from harness.metrics import Array, Goal
from harness.stats.ranking import Standing
from harness.store.folder import Folder
from harness.store.manifest import Manifest
from harness.store.models import READER, load_model
from harness.tables.cells import as_text
from harness.tables.read import read_table
from harness.tables.reader import Reader
from harness.tables.target import label_key, typed_labels
from harness.usercode import Code


class ReadRows(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Parses, validates and derives. It holds the users' code, so that unpickling imports that first."""

    def __init__(self, reader: Reader, code: tuple[Code, ...]) -> None:
        self.reader = reader
        self.code = code

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"ReadRows({len(self.reader.roles)} features)"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            raise InputError(
                f"Rows must be a DataFrame with the training table's columns, not {type(X).__name__}."
            )
        said: list[str] = []
        features = self.reader.read(read_table(X, self.reader.dialect), said)
        for warning in said:
            warnings.warn(warning, stacklevel=2)
        return features

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array(list(self.reader.roles), dtype=object)


class _Blend(BaseEstimator):  # type: ignore[misc]
    """One model or several. A clone refits the members, and keeps the run's weights and threshold."""

    def __init__(self, members: list[Any], standing: Standing, goal: Goal, label_type: str) -> None:
        self.members = members
        self.standing = standing
        self.goal = goal
        self.label_type = label_type

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{type(self).__name__}({self.standing.name})"

    def fit(self, X: Any, y: Any, sample_weight: Array | None = None) -> Self:
        self.members_ = []
        for member in map(clone, self.members):
            key = "model__sample_weight" if isinstance(member, Pipeline) else "sample_weight"
            weights = {} if sample_weight is None else {key: np.asarray(sample_weight, float)}
            self.members_.append(member.fit(X, self._coded(y), **weights))
        return self

    def _coded(self, y: Any) -> Array:
        return np.asarray(y, float)

    def values(self, X: Any) -> Array:
        predictions = [member.predict(X) for member in self.members_]
        return blend(self.goal, predictions, list(self.standing.members.values()), self.standing.sharpness)


class Regressor(RegressorMixin, _Blend):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        return self.values(X)


class Classifier(ClassifierMixin, _Blend):  # type: ignore[misc]
    @property
    def classes_(self) -> Array:
        return typed_labels(self.goal.labels, self.label_type)

    def _coded(self, y: Any) -> Array:
        keys = pd.Index([label_key(label) for label in self.goal.labels])
        codes = keys.get_indexer(pd.Index(as_text(pd.Series(np.asarray(y))).fillna("").map(label_key)))
        if (codes < 0).any():
            raise InputError(
                f"y holds a label that is none of the run's classes ({listing(self.goal.labels)})."
            )
        return np.asarray(codes)

    def predict_proba(self, X: Any) -> Array:
        return self.values(X)

    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self.goal.decide(self.values(X), self.standing.threshold)])


def load_pipeline(folder: Folder, manifest: Manifest, standing: Standing) -> Pipeline:
    saved = [load_model(folder, manifest, key) for key in standing.members]
    read = ReadRows(load_model(folder, manifest, READER), tuple({code for used, _ in saved for code in used}))
    members = [pipeline for _, pipeline in saved]
    # A lone model's preprocessing stands in the open, so that `pipeline[:-1]` gives its matrix.
    steps, members = (members[0].steps[:-1], [members[0][-1]]) if len(members) == 1 else ([], members)
    model = (Classifier if manifest.goal.classifies else Regressor)(
        members, standing, manifest.goal, manifest.label_type
    )
    model.members_ = members
    return Pipeline([("read", read), *steps, ("model", model)])
