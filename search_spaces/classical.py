"""Exponential smoothing and the Theta method, fitted by statsmodels to each series by itself."""

import importlib
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from harness.base.arrays import Array
from harness.recipes.series import History

_LEAST_VALUES, _STEPS, _CYCLES = 10, 300, 8  # A fit needs the first, and reads the last steps or cycles.
_LONGEST_SMOOTHED_SEASON = 12  # A longer one is taken out first, since fitting its start takes too long.


@dataclass
class _EachSeries(ABC):
    logarithm: bool = False  # It applies to the series that are above 0.

    def forecast(self, histories: list[History], horizon: int) -> Array:
        importlib.import_module("statsmodels.tools.sm_exceptions")  # It turns its own warnings on.
        with warnings.catch_warnings(action="ignore"):
            return np.array([self._of_one(each, horizon) for each in histories])

    def _of_one(self, history: History, horizon: int) -> Array:
        places = np.flatnonzero(~np.isnan(history.values))
        values = np.interp(np.arange(len(history.values)), places, history.values[places])
        values = values[-max(_STEPS, _CYCLES * history.season) :]
        last = np.full(horizon, values[-1])
        if len(values) < _LEAST_VALUES or not np.ptp(values):
            return last
        is_logged = self.logarithm and values.min() > 0
        scaled = np.log(values) if is_logged else values
        unit = np.abs(scaled).mean()  # The optimiser's tolerances are absolute.
        season = history.season if _is_seasonal(scaled, history.season) else 1
        found = self._fitted(scaled / unit, season, horizon, not is_logged and values.min() > 0) * unit
        found = np.exp(found.clip(max=scaled.max() + np.ptp(scaled))) if is_logged else found
        return found if np.isfinite(found).all() else last

    @abstractmethod
    def _fitted(self, values: Array, season: int, horizon: int, is_relative: bool) -> Array:
        """With `is_relative`, the season is a factor."""


def _is_seasonal(values: Array, season: int) -> bool:
    """The usual test: the autocorrelation at the season, at 90% by Bartlett's formula."""
    from statsmodels.tsa.stattools import acf

    if season == 1 or len(values) < 2 * season + _LEAST_VALUES // 2:
        return False
    correlations = acf(values, nlags=season)
    return bool(
        abs(correlations[-1]) > 1.645 * np.sqrt((2 * (correlations[:-1] ** 2).sum() - 1) / len(values))
    )


@dataclass
class Smoothing(_EachSeries):
    trend: str = "damped"  # Or "linear", or "none".

    def _fitted(self, values: Array, season: int, horizon: int, is_relative: bool) -> Array:
        from statsmodels.tsa.holtwinters import ExponentialSmoothing
        from statsmodels.tsa.seasonal import seasonal_decompose

        if season > _LONGEST_SMOOTHED_SEASON:
            effects = seasonal_decompose(values, period=season).seasonal
            return self._fitted(values - effects, 1, horizon, False) + np.resize(effects[-season:], horizon)
        model = ExponentialSmoothing(
            values,
            trend=None if self.trend == "none" else "add",
            damped_trend=self.trend == "damped",
            seasonal=None if season == 1 else "mul" if is_relative else "add",
            seasonal_periods=season if season > 1 else None,
            initialization_method="estimated",
        )
        return np.asarray(model.fit(use_brute=False).forecast(horizon))


@dataclass
class Theta(_EachSeries):
    theta: float = 2.0  # The forecast takes 1 - 1 / theta of the long-run trend.

    def _fitted(self, values: Array, season: int, horizon: int, is_relative: bool) -> Array:
        from statsmodels.tsa.forecasting.theta import ThetaModel

        method = "mul" if is_relative else "add"
        model = ThetaModel(values, period=season, deseasonalize=season > 1, use_test=False, method=method)
        return np.asarray(model.fit().forecast(horizon, self.theta))
