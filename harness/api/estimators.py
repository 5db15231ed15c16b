"""The whole comparison as a scikit-learn estimator."""

import math
import multiprocessing
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from harness.api.comparing import compare
from harness.api.one_target import File, Run
from harness.base.console import silenced
from harness.base.errors import InputError, listing
from harness.question.output import free_name
from harness.tables.files import limits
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
    known_after: str | float | timedelta | None = None
    shuffle: bool | None = None
    monotone: str | Mapping[str, int | str] | None = None
    readable: bool | None = None
    max_columns: int | None = None
    max_size: float | None = None
    max_latency: float | None = None
    protected: str | Sequence[str] | None = None
    reference: str | Mapping[str, object] | None = None
    embeddings: str | Path | None = None
    folds: int | None = None
    repeats: int | None = None
    trial_timeout: float | None = None
    seed: int | None = None
    jobs: int | None = None
    scheduler: str | None = None
    out: File | None = None
    fresh: bool = False

    _is_clone = False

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
        keywords |= self._apart_from_other_clones()
        name = getattr(y, "name", None)
        values = column_or_1d(y, warn=True)
        assert_all_finite(values, input_name="y")
        is_ordered = isinstance(dtype := getattr(y, "dtype", None), pd.CategoricalDtype) and dtype.ordered
        target = pd.Categorical(values, dtype=dtype) if is_ordered else values
        added: dict[str, Any] = {"target": (name if isinstance(name, str) and name.strip() else "y", target)}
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
        with silenced():  # scikit-learn's estimators warn, and do not print.
            self.run_: Run = self._compare(table, values, keywords)
        summary = self.run_._summary
        for text in [
            *(each.line for each in summary.manifest.decisions if each.changes),
            *self.run_.summary["warnings"],
        ]:
            warnings.warn(text, stacklevel=2)
        return self

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        clone._is_clone = True
        return clone

    def _apart_from_other_clones(self) -> dict[str, Any]:
        """Return the keywords under which clones share neither a folder nor, in parallel, all the cores."""
        keywords: dict[str, Any] = {}
        if self._is_clone and self.out:
            Path(self.out).mkdir(parents=True, exist_ok=True)
            keywords["out"] = tempfile.mkdtemp(prefix="fit-", dir=self.out)
        if self._is_clone and not self.jobs and multiprocessing.parent_process():
            keywords["jobs"] = 1
        return keywords

    def _compare(self, table: pd.DataFrame, y: NDArray[Any], keywords: dict[str, Any]) -> Run:
        raise NotImplementedError

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """Return a table with the columns that `fit` had, by their names or else by their places."""
        if isinstance(X, pd.DataFrame) or hasattr(X, "schema"):
            table = as_frame(X, "X")
        else:
            X = _dense(X) if sparse.issparse(X) else X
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
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.non_deterministic = self.time is not None
        return tags


def _dense(X: Any) -> NDArray[Any]:
    limits.refuse_past(limits.COLUMNS, X.shape[-1], "columns", "X")
    limits.refuse_past(limits.CELLS, math.prod(X.shape), "cells", "X")
    return np.asarray(X.toarray())


def _weights(sample_weight: ArrayLike) -> NDArray[Any]:
    weights: NDArray[Any] = column_or_1d(sample_weight, dtype=float, input_name="sample_weight")
    if not weights.any():
        raise InputError("Every sample weight is zero. Give some rows a weight above 0.")
    return weights


def _for_recoded_classes(keywords: dict[str, Any], classes: NDArray[Any]) -> dict[str, Any]:
    """Return the keywords that name classes, as they must be if scikit-learn has numbered those from 0.

    `cross_val_predict` does so for probabilities, and so do the voting and stacking classifiers.
    """
    order, positive, cost = (keywords[key] for key in ("order", "positive", "cost"))
    order = order.split(",") if isinstance(order, str) else order
    by_class = isinstance(cost, Mapping) and all(isinstance(each, Mapping) for each in cost.values())
    named = list(order or (cost if by_class else [] if positive is None else [positive]))
    codes = set(map(str, range(len(classes))))
    if {label_key(str(each)) for each in classes} != codes or not named:
        return {}
    if all(label_key(str(each).strip()) in codes for each in named):
        return {}
    if len(named) != len(classes):
        raise InputError(
            f"scikit-learn has encoded the classes as 0 to {len(classes) - 1}, as cross_val_predict and "
            f"VotingClassifier do, so {listing(map(repr, named))} may name another class, or none. Give all "
            "the classes, as in order=[negative, positive], and leave out `positive`."
        )
    code = {label: number for number, label in enumerate(sorted(named))}
    found: dict[str, Any] = {
        "order": order and [code[each] for each in order],
        "positive": code.get(positive),
    }
    if by_class:
        found["cost"] = {
            code[true]: {code[each]: value for each, value in own.items()} for true, own in cost.items()
        }
    return found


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
        run = compare(table, task="multiclass", **keywords | _for_recoded_classes(keywords, classes))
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

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R2 or, for quantiles, the mean share of the pinball loss that the model saves."""
        predictions = self.predict(X)
        levels = self.run_._summary.goal.objective.identity().get("quantiles")
        if not levels:
            return float(r2_score(y, predictions, sample_weight=sample_weight))
        columns = zip(predictions.reshape(len(predictions), -1).T, levels, strict=True)
        return float(
            np.mean(
                [
                    d2_pinball_score(y, each, alpha=level, sample_weight=sample_weight)
                    for each, level in columns
                ]
            )
        )
