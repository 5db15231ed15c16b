"""Applies scikit-learn's commonest fitted steps to a few rows, from their public attributes.

On one row, a step spends a millisecond or more checking its input, and microseconds on the arithmetic.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from harness.base.arrays import Array

MAX_ROWS = 20


def are_few(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and 0 < len(X) <= MAX_ROWS


def transformed(transformer: ColumnTransformer, X: pd.DataFrame, passes_frames: bool) -> list[Any]:
    """Return the columns of `transformer.transform(X)`. `passes_frames` says what its steps hand on."""
    columns = []
    for _, part, names in transformer.transformers_:
        steps = [step for _, step in getattr(part, "steps", ())]
        if len(steps) == 1 and hasattr(steps[0], "few_rows_columns"):
            columns += steps[0].few_rows_columns(X)
        elif part != "drop":
            values = _through(steps, X, names, passes_frames) if isinstance(names, list) else None
            values = part.transform(X[names]) if values is None else values
            if isinstance(values, pd.DataFrame):
                columns += [each.array for _, each in values.items()]
            else:
                columns += list((values.toarray() if sparse.issparse(values) else np.asarray(values)).T)
    return columns


def _through(steps: list[Any], X: pd.DataFrame, names: list[str], passes_frames: bool) -> Any:
    """Return None if a step needs a DataFrame."""
    values = np.column_stack([np.asarray(X[name].array) for name in names])
    for number, step in enumerate(steps):
        function = _direct(step, values, step is steps[-1]) if isinstance(values, np.ndarray) else None
        if not function and (passes_frames or not number):
            return None
        values = function(step, values) if function else step.transform(values)
    return values if steps else None


def positions(levels: Array, values: Array) -> Array:
    """Return each value's place among sorted levels, of which the last may be NaN; -1 for a new value."""

    def position(value: Any) -> int:
        place = known if value != value else bisect_left(levels, value, hi=known)
        return place if place < len(levels) and (levels[place] == value or value != value) else -1

    known = len(levels) - bool(len(levels) and levels[-1] != levels[-1])
    return np.array([position(value) for value in values], int)


def _imputed(step: Any, values: Array) -> Array:
    gaps = np.isnan(values)
    filled = np.where(gaps, step.statistics_, values)
    return np.hstack([filled, gaps[:, step.indicator_.features_]]) if step.add_indicator else filled


def _scaled(step: Any, values: Array) -> Array:
    return np.asarray(
        (values - (step.mean_ if step.with_mean else 0)) / (step.scale_ if step.with_std else 1)
    )


def _one_hot(step: Any, values: Array) -> Array:
    parts, rare_levels = [], getattr(step, "infrequent_categories_", [None] * values.shape[1])
    for levels, rare, column in zip(step.categories_, rare_levels, values.T, strict=True):
        is_level = positions(levels, column)[:, None] == np.arange(len(levels))
        if rare is not None:  # They share the last column.
            is_rare = np.isin(np.arange(len(levels)), positions(levels, rare))
            is_level = np.column_stack([is_level[:, ~is_rare], is_level[:, is_rare].any(axis=1)])
        parts.append(is_level)
    return np.hstack(parts).astype(step.dtype)


def _target_means(step: Any, values: Array) -> Array:
    means, parts = np.ravel(step.target_mean_), []  # One for each class, if there are more than two.
    for feature, levels in enumerate(step.categories_):
        places = positions(levels, values[:, feature])
        for number, mean in enumerate(means):
            parts.append(np.where(places < 0, mean, step.encodings_[feature * len(means) + number][places]))
    return np.column_stack(parts)


def _direct(step: Any, values: Array, is_last: bool) -> Callable[[Any, Array], Array] | None:
    """Return a function that does the step's `transform` to these values, if its settings are usual."""
    method, is_float = type(step).transform, values.dtype == np.float64
    if method is SimpleImputer.transform and is_float and step.keep_empty_features:
        return _imputed if step.missing_values != step.missing_values else None
    if method is StandardScaler.transform and is_float:
        return _scaled
    if method is TargetEncoder.transform and step.categories == "auto":
        return _target_means
    # A later step would expect a sparse matrix.
    if method is OneHotEncoder.transform and is_last and step.categories == "auto":
        return _one_hot if step.drop is None and step.handle_unknown == "ignore" else None
    return None
