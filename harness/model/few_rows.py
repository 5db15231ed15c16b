"""Quicker ways for tree ensembles to predict a few rows, on which their own overhead is most of the time."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.recipes.few_rows import MAX_ROWS

_FORESTS = {
    f"{kind}{task}" for kind in ("RandomForest", "ExtraTrees") for task in ("Classifier", "Regressor")
}


def quick_output(estimator: Any, method: str, X: Any) -> Array | None:
    """Return what the estimator's `method` would, or None if there is no quicker way."""
    library = type(estimator).__module__.partition(".")[0]
    if not 0 < X.shape[0] <= MAX_ROWS:
        return None
    if library == "sklearn" and type(estimator).__name__ in _FORESTS and isinstance(X, np.ndarray):
        return _forest_output(estimator, method, X)
    codes = _as_codes(X) if library in ("lightgbm", "xgboost") and isinstance(X, pd.DataFrame) else None
    if codes is None:
        return None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return np.asarray(getattr(estimator, method)(codes, validate_features=False))


def _forest_output(forest: Any, method: str, X: Array) -> Array | None:
    with np.errstate(over="ignore"):
        rows = np.ascontiguousarray(X, np.float32)
    if not np.isfinite(rows).all():
        return None
    # A leaf's value is (1, classes) with their shares, or (1, 1) with a mean.
    total = sum(each.tree_.value[each.tree_.apply(rows), 0] for each in forest.estimators_)
    mean = np.asarray(total / len(forest.estimators_))
    return mean if method == "predict_proba" else mean[:, 0]


def _as_codes(X: Any) -> Array | None:
    """Return the rows as floats, if every category is already numbered from 0."""
    columns = []
    for _, each in X.items():
        if isinstance(getattr(each.dtype, "categories", None), pd.RangeIndex) and each.array.codes.min() >= 0:
            columns.append(each.array.codes)
        elif each.dtype == np.float64:
            columns.append(each.to_numpy())
        else:
            return None
    return np.column_stack(columns).astype(float)
