"""A number, under squared, logarithmic, absolute or relative error."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.base.settings import DataSettings
from harness.kinds.numbers.metrics import ABSOLUTE, LOGARITHMIC, RELATIVE, SQUARED
from harness.kinds.numbers.offsets import best_offset
from harness.question.kind import Corrections, Loss, Objective, weighted_mean
from harness.question.rows import Members, Predicted, RowMetadata
from harness.question.simple_rules import CONSTANT, NAIVE, SEASONAL_NAIVE
from harness.question.truth import Truth

_SKEWNESS = 0.75  # From here on, a log target is searched too. A common rule of thumb.
_MAX_DEVIATION = 4.0  # Of a member from the median, in the blend's root mean squared errors.
_ABSOLUTE_TRUST = 0.6  # Roots of absolute errors overstate how much of them cancels.
_MAX_ROWS = 10_000  # A slope is settled long before this many.


@dataclass(frozen=True)
class Mean(Objective):
    """A number, under squared error. With an exposure, models learn the rate."""

    metrics = SQUARED
    reader = "harness.kinds.numbers.reading.NumberTarget"
    learner = "harness.kinds.numbers.learner.NumberLearner"
    wording = "harness.kinds.numbers.report.NumberWording"
    has_intervals = True
    is_mean: ClassVar[bool] = True  # So predictions add up to the total, and can follow an exposure.
    log_scale: ClassVar[bool] = False  # Models are fitted and blended on log1p of the target.
    is_adjusted: ClassVar[bool] = False  # Whether it has a `fit_adjustment`.

    non_negative: bool = False  # No value of the target is below 0, and so no prediction is.
    floor: float = 0.0  # The least prediction then. It is above 0 for a metric that is undefined at 0.
    exposure: str | None = None  # The column to which a prediction is proportional.
    is_count: bool = False  # Every value of the target is a whole number of 0 or more.

    @classmethod
    def asked(cls, plain: "Mean", metric: str, settings: DataSettings) -> "Mean":
        """Return this kind of the `plain` number, under one of its metrics."""
        return cls(plain.non_negative, plain.floor, plain.exposure, plain.is_count)

    @property
    def given_columns(self) -> list[str]:
        return [self.exposure] if self.exposure else []

    @property
    def predicts(self) -> str:
        return "a number"

    @property
    def has_whole_intervals(self) -> bool:
        return self.is_count and bool(self.exposure)

    def unscorable(self, y: Array) -> tuple[Array, str, str]:
        """Return which true values the metric cannot score, what is wrong with them, and the remedy."""
        return (
            (y < 0) & bool(self.log_scale or self.exposure),
            "is negative",
            "Correct it, or use rmse or mae.",
        )

    def unpredictable(self, predictions: Array) -> tuple[Array, str]:
        """Return which predictions from elsewhere the metric cannot score, and what is wrong with them."""
        return (predictions < 0) & self.log_scale, "is negative"

    def constant(self, y: Array, weights: Array, exposures: Array | None) -> Array:
        """Return the best predictions that ignore every column."""
        if self.log_scale:
            return np.full(len(y), np.expm1(np.average(np.log1p(y), weights=weights)))
        sizes = np.ones(len(y)) if exposures is None else exposures
        return np.asarray(sizes * (weights @ y) / (weights @ sizes))

    def row_losses(self, predictions: Array, y: Array) -> Array:
        return np.asarray((y - predictions) ** 2)

    def within_range(self, predictions: Array) -> Array:
        return predictions.clip(self.floor) if self.non_negative else predictions

    def baseline_space(self, rule: dict[str, Any] | None) -> tuple[str, dict[str, str]]:
        """On regular series, a model must also beat repeating each one's last season, and its last value."""
        import tomli_w  # An exported model has this module, and no use for this method.

        if not rule:
            return super().baseline_space(rule)
        rules = [CONSTANT, *([SEASONAL_NAIVE] if rule["season"] > 1 else []), NAIVE]
        starts = ", ".join(f'{{ rule = "{each}" }}' for each in rules)
        text = f"""estimator.regression = "harness.model.simple_rules.RepeatInTable"
search.rule.choices = {rules}
fixed.season = {rule["season"]}
start = [{starts}]
{self.baseline}
"""
        step = {"use": "harness.recipes.series.SeriesAndSteps", **rule["places"]}
        return text, {"steps": tomli_w.dumps({"output": "series", "then": [step]})}

    def target_forms(self, y: Array, declared: list[str], is_raw: bool) -> list[str]:
        if self.log_scale and not is_raw:
            return ["log1p"]
        is_skewed = y.min() >= 0 and np.mean(((y - y.mean()) / y.std()) ** 3) > _SKEWNESS
        # Poisson's loss aims at the mean, so it does not suit a median or quantiles.
        suits = {"plain": True, "log": is_skewed, "poisson": is_skewed and self.is_mean}
        return [form for form in declared if suits.get(form)] or ["plain"]

    def learner_of(self, config: dict[str, Any]) -> str:
        return (
            "harness.kinds.numbers.learner.MeanLearner" if config.get("target") == "poisson" else self.learner
        )

    def recipe_target(self, y: Array, metadata: RowMetadata) -> Array:
        """Steps take no weights, so this is a rate in which a short exposure's chance counts for less."""
        if metadata.exposures is None:
            return y
        rate = y.sum() / metadata.exposures.sum()
        return np.asarray(rate + (y - rate * metadata.exposures) / metadata.exposures.mean())

    def fitted_on(self, y: Array, metadata: RowMetadata) -> tuple[Array, Array | None]:
        if metadata.exposures is None:
            return y, metadata.weights
        return y / metadata.exposures, metadata.exposures * (
            1 if metadata.weights is None else metadata.weights
        )

    def fit_weights(self, y: Array, weights: Array | None) -> Array | None:
        """Return how much each row counts in fitting a model."""
        return weights

    def for_rows(self, values: Array, metadata: RowMetadata) -> Array:
        return values if metadata.exposures is None else values * metadata.exposures

    def residuals(self, predictions: Array, y: Array) -> Array:
        return np.asarray(np.log1p(y) - np.log1p(predictions) if self.log_scale else y - predictions)

    def predicted_and_observed(self, predictions: Array, y: Array) -> dict[str, tuple[Array, Array]]:
        return {"": (predictions, y)}

    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        errors = predictions - y
        return {"mean_predicted": predictions, "mean_observed": y, "bias": errors, "error": np.abs(errors)}

    def expected_on(self, old: Predicted, new: Predicted) -> tuple[float, float, float] | None:
        """A score changes with the exposure, however good the model is."""
        from harness.kinds.numbers.dispersion import expected_score

        return expected_score(old, new, self.is_count) if self.exposure else None

    def scale_between(self, old_mean: float, new_mean: float) -> float:
        return new_mean / old_mean if self.exposure and old_mean else 1.0

    def as_rates(self, predictions: Array, features: Any) -> Array:
        return predictions / features[self.exposure].to_numpy() if self.exposure else predictions

    def diagnosis(self, held_out: Predicted, slices: Members, corrections: Corrections) -> dict[str, Any]:
        return {"coverage": self.intervals(held_out).coverage()}

    def intervals(self, held_out: Predicted) -> Any:
        from harness.kinds.numbers.count_intervals import CountIntervals
        from harness.kinds.numbers.intervals import Intervals  # `--help` should not wait for pandas.

        if self.has_whole_intervals and CountIntervals.suit(held_out):
            return CountIntervals(held_out)
        return Intervals(held_out, self.has_whole_intervals, follows_mean=bool(self.exposure))

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        return -self.residuals(predictions, y)[:, None]

    def blend(self, parts: Sequence[Array], weights: Collection[float], corrections: Corrections) -> Array:
        if len(parts) == 1:
            return parts[0]
        scaled = np.log1p(parts) if self.log_scale else np.stack(parts)
        if corrections:
            _clip_near_median(scaled, np.array(list(weights)), corrections["max_deviation"])
        mean = weighted_mean(scaled, weights)
        return self.within_range(np.expm1(mean) if self.log_scale else mean)

    def fit_corrections(self, mean: Array, truth: Truth, members: int) -> Corrections:
        if members == 1 or self.exposure:  # A bound in the target's unit would not be in proportion to that.
            return {}
        squares = self.residuals(mean, truth.y) ** 2
        return {"max_deviation": _MAX_DEVIATION * float(np.sqrt(np.average(squares, weights=truth.weights)))}


class Scored(Mean):
    """A number, under a user's scorer. Its mean is shifted or scaled if that clearly scores better."""

    metrics: ClassVar = {}
    is_adjusted = True

    def fit_adjustment(self, values: Array, truth: Truth) -> list[float]:
        return best_offset(truth, values, may_shift=not self.exposure)

    def adjusted(self, values: Array, numbers: Sequence[float]) -> Array:
        return self.within_range(numbers[0] + numbers[1] * values)


class LogMean(Mean):
    """A number, under the squared error of its log1p."""

    metrics = LOGARITHMIC
    is_mean = False
    log_scale = True


class Median(Mean):
    """A number, under absolute error. A line makes half of the true values lie under its predictions."""

    metrics = ABSOLUTE
    baseline = 'regression.fixed.strategy = "median"'
    is_mean = False
    is_adjusted = True

    @property
    def levels(self) -> tuple[float, ...]:
        return (0.5,)

    @property
    def losses(self) -> tuple[Loss, ...]:
        return ("absolute",)

    def constant(self, y: Array, weights: Array, exposures: Array | None) -> Array:
        values = np.quantile(y, self.levels, weights=self.fit_weights(y, weights), method="inverted_cdf")
        return np.tile(values, (len(y), 1)).reshape(self.perfect(y).shape)

    def row_losses(self, predictions: Array, y: Array) -> Array:
        return np.asarray(np.abs(y - predictions))

    def fit_adjustment(self, values: Array, truth: Truth) -> list[float]:
        """Return an intercept and a slope for each level."""
        weights = cast(Array, self.fit_weights(truth.y, truth.weights))
        columns = zip(values.reshape(len(values), -1).T, self.levels, strict=True)
        line = [each for x, level in columns for each in _quantile_line(x, truth.y, weights, level)]
        if not truth.goal.scorer:
            return line
        shift, scale = best_offset(truth, self.adjusted(values, line))
        return [shift + scale * line[0], scale * line[1]]

    def adjusted(self, values: Array, numbers: Sequence[float]) -> Array:
        intercepts, slopes = np.reshape(numbers, (-1, 2)).T
        return self.within_range(intercepts + slopes * values)

    def blend_smoothing(self, candidates: Sequence[Array], y: Array) -> float:
        return 0.4 * float(min(np.abs(self.blend_errors(each, y)).mean() for each in candidates)) or 1.0

    def blend_trust(self, rows: int) -> float:
        return _ABSOLUTE_TRUST


class RelativeMedian(Median):
    """A number, under its absolute error as a share of the true value."""

    metrics = RELATIVE

    def unscorable(self, y: Array) -> tuple[Array, str, str]:
        zeros = f"The target is 0 in {(y == 0).sum():,} of the rows."
        return y == 0, "would be divided by", f"{zeros} Choose --metric mae, or leave those rows out."

    def fit_weights(self, y: Array, weights: Array | None) -> Array | None:
        return np.asarray((1 if weights is None else weights) / np.abs(y))

    def blend_weights(self, y: Array, weights: Array, typical: Array) -> Array:
        return np.asarray(weights / np.abs(y))

    def row_losses(self, predictions: Array, y: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.abs((y - predictions) / y))


def _clip_near_median(parts: Array, weights: Array, max_deviation: float) -> None:
    """Clip `parts`, (members, rows), in place. Only the few rows on which members disagree are sorted."""
    rows = np.flatnonzero(np.ptp(parts, axis=0) > max_deviation)
    order = np.argsort(parts[:, rows], axis=0, kind="stable")
    middle = np.argmax(np.cumsum(weights[order], axis=0) >= weights.sum() / 2, axis=0)
    median = parts[order[middle, np.arange(len(rows))], rows]
    parts[:, rows] = parts[:, rows].clip(median - max_deviation, median + max_deviation)


def _quantile_line(x: Array, y: Array, weights: Array, level: float) -> tuple[float, float]:
    """Return the intercept and the slope of least pinball loss."""

    def intercept(slope: float, rows: slice) -> float:
        return float(
            np.quantile(y[rows] - slope * x[rows], level, weights=weights[rows], method="inverted_cdf")
        )

    def loss(slope: float) -> float:
        excess = intercept(slope, sample) + slope * x[sample] - y[sample]
        return float(weights[sample] @ (excess * ((excess > 0) - level)))

    sample = slice(None, None, 1 + len(y) // _MAX_ROWS)
    slope = float(scipy.optimize.minimize_scalar(loss, bounds=(0, 3), options={"xatol": 0.01}).x)
    # On few rows, a slope that gains little is mostly chance.
    slope = slope if loss(slope) < loss(1) * (1 - 2 / (min(level, 1 - level) * len(y) + 2)) else 1.0
    return intercept(slope, slice(None)), slope
