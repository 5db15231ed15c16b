"""The baselines of series: each repeats its last season, or its last value."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor

from harness.base.arrays import Array
from harness.question.simple_rules import CONSTANT, SEASONAL_NAIVE
from harness.recipes.series import History


@dataclass
class Repeat:
    """For a forecast. A step that the last season lacks comes from an earlier one, or is the last value."""

    rule: str = SEASONAL_NAIVE
    season: int = 1

    def forecast(self, histories: list[History], horizon: int) -> Array:
        season = self.season if self.rule == SEASONAL_NAIVE else 1
        found = np.empty((len(histories), season))
        for line, history in zip(found, histories, strict=True):
            places = np.flatnonzero(~np.isnan(history.values))
            line[:] = history.values[places[-1]]
            line[(places - len(history.values)) % season] = history.values[places]  # The latest comes last.
        return found[:, np.arange(horizon) % season]


class RepeatInTable(DummyRegressor):  # type: ignore[misc]
    """For a regression on series. Its matrix is that of `SeriesAndSteps`. A new series gets the constant."""

    def __init__(
        self, rule: str = CONSTANT, season: int = 1, strategy: str = "mean", quantile: float | None = None
    ) -> None:
        super().__init__(strategy=strategy, quantile=quantile)
        self.rule = rule
        self.season = season

    def _keys(self, X: Array) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(
            [X[:, 0], X[:, 1] % (self.season if self.rule == SEASONAL_NAIVE else 1)]
        )

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        super().fit(X, y, sample_weight)
        if self.rule == CONSTANT:
            return self
        order = np.argsort(X[:, 1], kind="stable")
        by_key = pd.Series(y[order], self._keys(X[order])).groupby(level=[0, 1])
        changes, latest = by_key.diff().dropna(), by_key.last()
        if self.strategy == "quantile" and len(changes):
            latest += changes.quantile(self.quantile or 0)
        # Arrays outlast an upgrade of pandas.
        self.keys_, self.latest_ = latest.index.to_frame().to_numpy(), latest.to_numpy()
        return self

    def predict(self, X: Array, return_std: bool = False) -> Any:
        constant = super().predict(X)
        if self.rule == CONSTANT:
            return constant
        places = self._keys(self.keys_).get_indexer(self._keys(X))
        return np.where(places >= 0, self.latest_[places], constant)
