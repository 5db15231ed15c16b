"""The whole comparison as a scikit-learn estimator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from harness.api.comparing import compare
from harness.api.one_target import File, Run
from harness.base.errors import InputError, listing
from harness.question.output import free_name
from harness.tables.files.cells import as_text, label_key, name_key
from harness.tables.files.frames import as_frame


@dataclass(kw_only=True, repr=False, eq=False)
class _Search(BaseEstimator):  # type: ignore[misc]
    """Its parameters are the keywords of `compare`."""

    time: float | None = None
    trials: int | None = None
    models: str | Sequence[str] | None = None
    estimators: Mapping[str, Any] | None = None
    spaces: File | None = None
    metric: File | Callable[..., float] | None = None
    features: File | Callable[[pd.DataFrame], pd.DataFrame] | None = None
    columns: Mapping[str, Any] | None = None
    missing: Sequence[str] | None = None
    id: str | None = None
    drop: str | Sequence[str] | None = None
    keep: str | Sequence[str] | None = None
    slices: str | Sequence[str] | None = None
    weight: str | None = None
    group: str | None = None
    time_column: str | None = None
    gap: str | float | timedelta | None = None
    shuffle: bool | None = None
    monotone: str | Mapping[str, int | str] | None = None
    readable: bool | None = None
    max_columns: int | None = None
    max_size: float | None = None
    max_latency: float | None = None
    protected: str | Sequence[str] | None = None
    folds: int | None = None
    repeats: int | None = None
    trial_timeout: float | None = None
    seed: int | None = None
    jobs: int | None = None
    scheduler: str | None = None
    out: File | None = None
    fresh: bool = False

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Compare the model families on these rows, and keep the recommended model. The run is `run_`.

        Args:
            X: An array, or a pandas, Polars or Arrow table. An array's columns are named x0, x1 and so on.
            y: The target.
            sample_weight: How much each row counts, in fits and in scores.
            groups: Each row's group. A group's rows are never parted between training and scoring.
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        table, keywords = self._table(X, reset=True), self.get_params(deep=False)
        check_consistent_length(table, y, sample_weight, groups)
        first = table.iloc[:, 0]
        # In an array, a column that counts the rows is no id, and a constant one no mistake.
        if (
            not hasattr(self, "feature_names_in_")
            and first.dtype.kind in "iuf"
            and first.nunique() in (1, len(first))
        ):
            keywords["columns"] = {table.columns[0]: "continuous", **(self.columns or {})}
        name = getattr(y, "name", None)
        values = column_or_1d(y, warn=True)
        assert_all_finite(values, input_name="y")
        added = {"target": (name if isinstance(name, str) and name.strip() else "y", values)}
        if sample_weight is not None:
            added["weight"] = "sample_weight", _weights(sample_weight)
        if groups is not None:
            added["group"] = "group", pd.factorize(column_or_1d(groups))[0]
        for key, (header, column) in added.items():
            if keywords.get(key):
                raise InputError(
                    f"The estimator has {key}={keywords[key]!r}, and `fit` was given it too. Use one."
                )
            while name_key(header) in map(name_key, table.columns):
                header = free_name(header, [header], key)
            table[header], keywords[key] = column, header
        self.run_: Run = self._compare(table, values, keywords)
        return self

    def _compare(self, table: pd.DataFrame, y: NDArray[Any], keywords: dict[str, Any]) -> Run:
        raise NotImplementedError

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """Return a table with the columns that `fit` had, by their names or else by their places."""
        if isinstance(X, pd.DataFrame) or hasattr(X, "schema"):
            table = as_frame(X, "X")
        else:
            rows = np.asarray(X, object) if isinstance(X, list) else X  # Or text would make all cells text.
            array = check_array(
                rows,
                dtype=None,
                ensure_all_finite=False,
                ensure_min_samples=2 if reset else 1,
                estimator=self,
            )
            table = pd.DataFrame(array).infer_objects()
        validate_data(self, table, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{number}" for number in range(table.shape[1])])
        return table.set_axis(list(names), axis=1).reset_index(drop=True)

    def _pipeline(self) -> Pipeline:
        check_is_fitted(self, "run_")
        return self.run_._predictor(None).pipeline

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.time is not None
        return tags


def _weights(sample_weight: ArrayLike) -> NDArray[Any]:
    weights: NDArray[Any] = column_or_1d(sample_weight, dtype=float, input_name="sample_weight")
    if not weights.any():
        raise InputError("Every sample weight is zero. Give some rows a weight above 0.")
    return weights


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, _Search):  # type: ignore[misc]
    """A scikit-learn classifier whose `fit` compares the model families, and keeps the recommended model.

    Its parameters are the keywords of `compare`, as in `Classifier(time=60, metric="roc_auc")`. After `fit`,
    `run_` is the run, with its leaderboard and its estimate.
    """

    cost: str | Mapping[Any, Any] | None = None
    positive: object = None
    order: str | Sequence[object] | None = None

    def _compare(self, table: pd.DataFrame, y: NDArray[Any], keywords: dict[str, Any]) -> Run:
        check_classification_targets(y)
        classes = np.unique(y)
        counted = classes if not keywords["weight"] else np.unique(y[table[keywords["weight"]] != 0])
        run = compare(table, task="multiclass", **keywords)
        learned = run._summary.goal.objective.labels
        if len(learned) < len(counted):
            raise InputError(
                f"y has the classes {listing(map(repr, classes.tolist()))}, but some differ only in "
                f"spelling, or mean no value. They were read as {listing(learned)}. Rename them, or leave "
                "those rows out."
            )
        keys = [label_key(label.strip()) for label in as_text(pd.Series(classes)).fillna("")]
        self.classes_ = classes
        self._places = np.array([keys.index(label_key(label)) for label in learned])  # In `classes_`.
        return run

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return a row for each row of `X`, and a column for each of `classes_`."""
        values = self._pipeline().predict_proba(self._table(X, reset=False))
        probabilities = np.zeros((len(values), len(self.classes_)))
        probabilities[:, self._places] = values
        return probabilities

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's class, at the threshold that the run chose."""
        pipeline = self._pipeline()
        labels = pipeline.predict(self._table(X, reset=False))
        return np.asarray(self.classes_[self._places[pd.Index(pipeline.classes_).get_indexer(labels)]])


@dataclass(kw_only=True, repr=False, eq=False)
class Regressor(RegressorMixin, _Search):  # type: ignore[misc]
    """A scikit-learn regressor whose `fit` compares the model families, and keeps the recommended model.

    Its parameters are the keywords of `compare`, as in `Regressor(time=60, metric="mae")`. After `fit`,
    `run_` is the run, with its leaderboard and its estimate.
    """

    exposure: str | None = None
    power: float | None = None
    quantiles: float | str | Sequence[float] | None = None

    def _compare(self, table: pd.DataFrame, y: NDArray[Any], keywords: dict[str, Any]) -> Run:
        return compare(table, task="regression", **keywords)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a number for each row or, for several quantiles, a column for each."""
        return np.asarray(self._pipeline().predict(self._table(X, reset=False)))
