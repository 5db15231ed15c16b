"""What gives a new row its prediction interval. A kind of question fits it, and an export carries it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from harness.base.arrays import Array
from harness.tables.levels import as_numbers, is_category

_MAX_FITTED_ROWS, _MAX_COLUMNS = 6_000, 20  # These bound the cost of the model of sizes.


class SizeModel:
    """Predicts the size of a row's residual from its features and its prediction."""

    def __init__(self, table: pd.DataFrame, predictions: Array, sizes: Array) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor  # Loaded late, since a report needs none.

        step = math.ceil(len(sizes) / _MAX_FITTED_ROWS)
        table, predictions, sizes = table.iloc[::step], predictions[::step], sizes[::step]
        self._means = {}  # A category stands for its rows' mean size, shrunk towards that of all.
        for name in (name for name, values in table.items() if is_category(values)):
            grouped = pd.Series(sizes - sizes.mean()).groupby(table[name].to_numpy(object))
            self._means[name] = (grouped.sum() / (grouped.size() + 20))[grouped.size() >= 10]
        self._names = list(table)
        if len(self._names) > _MAX_COLUMNS:
            ranks = (
                pd.DataFrame(self._matrix(table, predictions)[:, 1:]).rank(pct=True).fillna(0.5).to_numpy()
            )
            centred = pd.Series(sizes).rank(pct=True).to_numpy() - 0.5
            links = np.abs(centred @ ranks) + 2 * np.abs(centred @ np.abs(ranks - 0.5))
            self._names = [self._names[n] for n in np.argsort(-links, kind="stable")[:_MAX_COLUMNS]]
        self._model: Any = HistGradientBoostingRegressor(
            loss="gamma",
            learning_rate=0.2,
            max_iter=int(np.clip(len(sizes) ** 0.5, 10, 40)),
            max_depth=2 if len(sizes) < 2_000 else 3,
            min_samples_leaf=max(15, len(sizes) // 60),
            l2_regularization=10,
            max_bins=32,
            early_stopping=False,
            random_state=0,
        ).fit(self._matrix(table, predictions), sizes)

    def _matrix(self, table: pd.DataFrame, predictions: Array) -> Array:
        def column(name: Any) -> Array:
            if name in self._means:
                return np.asarray(self._means[name].reindex(table[name].to_numpy(object), fill_value=0.0))
            return np.nan_to_num(as_numbers(table[name]), nan=-1e30)  # An empty column would stop the fit.

        return np.column_stack([predictions, *map(column, self._names)])

    def predict(self, table: pd.DataFrame, predictions: Array) -> Array:
        return np.asarray(self._model.predict(self._matrix(table, predictions)))


@dataclass(frozen=True)
class Ranges:
    """Prediction intervals at one level."""

    quantiles: Array  # The scaled residuals at the two ends, (2,).
    floor: float
    is_whole: bool  # A count's range has whole ends, or one that starts at 0.01 would leave out every 0.
    sizes: SizeModel | None = None  # Without it, every row gets the same width.
    power: float = 0.0  # Of the sizes.
    variance: tuple[float, float] | None = None  # As `usual_sizes` takes it.

    def around(self, table: pd.DataFrame, predictions: Array) -> Array:
        """Return each new row's low and high end, (rows, 2)."""
        predictions = predictions.ravel()
        with threadpool_limits(1):
            sizes = self.sizes.predict(table, predictions) if self.sizes else np.ones(len(table))
        return self.ends(predictions, sizes**self.power * usual_sizes(predictions, self.variance))

    def ends(self, predictions: Array, scales: Array) -> Array:
        floors = np.minimum(self.floor, predictions)[:, None]
        low, high = np.maximum(predictions[:, None] + scales[:, None] * self.quantiles, floors).T
        if self.is_whole:
            low = np.minimum(low.round(), np.floor(predictions))
            high = np.maximum(high.round(), np.ceil(predictions))
        return np.column_stack([low, high])


def usual_sizes(predictions: Array, variance: tuple[float, float] | None) -> Array:
    """Return the residuals' spread, given the variance's factors of the mean and of its square; else 1."""
    if not (variance and any(variance)):
        return np.ones(len(predictions))
    means = predictions.clip(1e-9)
    return np.asarray(np.sqrt(variance[0] * means + variance[1] * means**2))
