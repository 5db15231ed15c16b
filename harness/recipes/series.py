"""The steps for models that read series, and no features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.question.forecast_rows import ANCHOR, ORIGIN, SERIES, SPREAD, STEP
from harness.recipes.steps import Step
from harness.tables.levels import row_hashes
from harness.tables.series.clock import Clock
from harness.tables.series.panel import KEPT_STEPS, PANEL, Panel, at


@dataclass(frozen=True, eq=False)
class History:
    """One series up to an origin. A missing step is NaN."""

    values: Array  # (steps,), from its first value.
    season: int  # In steps; 1 if it has none.
    past: dict[str, Array]  # The other columns that change with time, (steps,).
    future: dict[str, Array]  # Those of them that are known ahead, (horizon,).


class _Stateless(Step):
    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        return self


class Histories(_Stateless):
    """Gives each row its `History`, step, anchor and spread, (rows, 4). A forecast's rows share a history."""

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> Array:
        return np.zeros((len(X), 0))  # Nothing is trained on them.

    def transform(self, X: pd.DataFrame) -> Array:
        pairs, pair = np.unique(X[[SERIES, ORIGIN]].to_numpy(int), axis=0, return_inverse=True)
        histories = np.array([_history(X.attrs[PANEL], series, origin) for series, origin in pairs], object)
        return np.column_stack([histories[pair], X[[STEP, ANCHOR, SPREAD]]])


def _history(panel: Panel, series: int, origin: int) -> History:
    past = slice(max(panel.firsts[series], origin + 1 - KEPT_STEPS), max(origin + 1, 0))
    if np.isnan(panel.values[series, past]).all():
        past = slice(0, 0)
    future = origin + 1 + np.arange(panel.horizon)
    future[future >= panel.values.shape[1]] = -1
    return History(
        panel.values[series, past].copy(),
        panel.season,
        {name: each[series, past].copy() for name, each in panel.columns.items()},
        {
            name: at(each, np.array(series), future)
            for name, each in panel.columns.items()
            if name in panel.known
        },
    )


class SeriesAndSteps(_Stateless):
    """Gives each row of a plain table a number for its series, and its step, (rows, 2)."""

    def __init__(self, series: list[str], time: str, clock: dict[str, Any]) -> None:
        self.series = series
        self.time = time
        self.clock = clock

    def transform(self, X: pd.DataFrame) -> Array:
        numbers = row_hashes(X[list(self.series)]) >> np.uint64(11)  # A float holds 53 bits.
        return np.column_stack([numbers, Clock(**self.clock).steps(X[self.time])])
