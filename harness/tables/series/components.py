"""Splits a window of history into its season, level and trend. Each window is treated by itself alone."""

from dataclasses import dataclass

import numpy as np

from harness.base.arrays import Array
from harness.tables.series.panel import filled_forward, mean_of

_CYCLE_DECAY = 0.8  # What a cycle counts for in the seasonal profile, beside the one after it.
_RATES = np.array([0.02, 0.06, 0.12, 0.2, 0.32, 0.48, 0.66, 0.84, 1.0])  # Of exponentially weighted means.
_LEAST_FACTOR = 0.05


@dataclass(frozen=True)
class Components:
    """Each array has a line for each window."""

    is_relative: Array  # The season is a factor; or else it is added.
    profile: Array  # (windows, season), from the step after the window.
    strength: Array  # From 0 to 1: how much of the profile is more than noise.
    adjusted: Array  # The window without its season.
    levels: Array  # (windows, rates)
    level: Array  # Their mean, each weighted by how well it foretold the window.
    rate: Array
    slope: Array
    noise: Array  # The recent error of that level, one step ahead.

    def with_season(self, values: Array, windows: Array, steps: Array) -> Array:
        """Put the season back into values for so many steps after these windows. All are (rows,)."""
        effect = self.profile[windows, (steps - 1) % self.profile.shape[1]]
        relative = values * (1 + effect).clip(_LEAST_FACTOR)
        return np.asarray(np.where(self.is_relative[windows], relative, values + effect))


def components_of(window: Array, season: int) -> Components:
    """`window` is (windows, places), with a whole number of seasons."""
    is_relative = np.fmin.reduce(window, axis=1) > 0
    profile, strength = _profile(window, season, is_relative)
    effects = np.tile(profile, window.shape[1] // season)
    adjusted = np.where(is_relative[:, None], window / (1 + effects).clip(_LEAST_FACTOR), window - effects)
    levels, weights, noise = _levels(adjusted, season)
    level = (levels * weights).sum(axis=1)
    return Components(
        is_relative, profile, strength, adjusted, levels, level, weights @ _RATES, slope_of(adjusted), noise
    )


def slope_of(window: Array) -> Array:
    """Return each line's least-squares slope, or 0 if it has under two values."""
    places = np.where(np.isnan(window), np.nan, np.arange(window.shape[1]))
    places -= mean_of(places)[:, None]
    with np.errstate(all="ignore"):
        return np.nan_to_num(mean_of(places * window) / mean_of(places**2), posinf=0, neginf=0)


def _profile(window: Array, season: int, is_relative: Array) -> tuple[Array, Array]:
    """A classical decomposition, in which later cycles count for more and a doubtful profile is shrunk."""
    if season == 1:
        return np.zeros((len(window), 1)), np.zeros(len(window))
    trend = _centred_mean(filled_forward(window), season)
    with np.errstate(all="ignore"):
        deviations = (window - trend) / np.where(is_relative[:, None], trend, 1)
        deviations = deviations.reshape(len(window), -1, season)  # (windows, cycles, season)
        weights = _CYCLE_DECAY ** np.arange(deviations.shape[1])[::-1, None] * ~np.isnan(deviations)
        profile = mean_of(deviations, 1, weights)
        cycles = mean_of(weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1))
        scatter = mean_of(mean_of((deviations - profile[:, None]) ** 2, 1, weights))
        profile = np.nan_to_num(profile - mean_of(profile)[:, None])
        strength = 1 - scatter / (cycles - 1) / (profile**2).mean(axis=1)
    # One cycle cannot show whether it will repeat.
    strength = np.where(cycles > 1.2, np.nan_to_num(strength).clip(0, 1), 0.5)
    return profile * strength[:, None], strength


def _centred_mean(window: Array, season: int) -> Array:
    half, places = season // 2, window.shape[1]
    sums = np.cumsum(np.pad(np.nan_to_num(window), [(0, 0), (1, 0)]), axis=1)
    means = np.where(np.isnan(window[:, : places - season + 1]), np.nan, sums[:, season:] - sums[:, :-season])
    if season % 2 == 0:
        means = (means[:, 1:] + means[:, :-1]) / 2
    return np.pad(means / season, [(0, 0), (half, half)], constant_values=np.nan)


def _levels(window: Array, season: int) -> tuple[Array, Array, Array]:
    """Return the level at each rate, each rate's weight, and the weighted recent error."""
    counts = np.cumsum(~np.isnan(window), axis=1)
    levels, squares, sizes = np.zeros((3, len(_RATES), len(window)))
    recent_rate = 1 / max(3 * season, 24)
    for values, seen in zip(window.T, counts.T, strict=True):
        errors = np.nan_to_num(values - levels, copy=False)
        # A level begins as the mean of the first values.
        levels += np.maximum(_RATES[:, None], 1 / seen.clip(1)) * errors
        errors *= seen > 1
        squares += errors**2
        sizes += (np.abs(errors) - sizes) * (
            np.maximum(recent_rate, 1 / (seen - 1).clip(1)) * ~np.isnan(values)
        )
    squares += 1e-300
    weights = (squares.min(axis=0) / squares) ** (counts[:, -1] / 2)  # Each rate's likelihood.
    weights /= weights.sum(axis=0)
    return levels.T, weights.T, (sizes * weights).sum(axis=0)
