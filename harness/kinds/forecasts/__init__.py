"""The next steps of series: one number for each, or its quantiles."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.kinds.forecasts.errors import growth_with_step, independent_rows, windows_of
from harness.kinds.numbers import Mean, Median
from harness.kinds.quantiles import Quantiles
from harness.question.forecast_rows import GIVEN, HISTORY, Parts
from harness.question.kind import Corrections, Loss, Objective, kinds_by_metric, weighted_mean
from harness.question.metrics import Metric, loss_metric, mean_of_sums
from harness.question.rows import Members, Predicted, RowMetadata
from harness.question.simple_rules import NAIVE, SEASONAL_NAIVE
from harness.question.truth import Goal, Truth
from harness.tables.series.clock import Clock
from harness.tables.series.names import labels_of

MASE = "mase"
_SQUARED, _RELATIVE = ("rmse", "r2", "rmsle"), ("rmsle", "mape")
_EXTREMES = 0.005  # This share of the target at each end is drawn in for fitting, and as much of the weights.


def _scaled_errors(truth: Truth, predictions: Array) -> Array:
    parts = Parts(*truth.y.T)
    return truth.sums(np.abs(predictions - parts.actual) / parts.scale, 1)


def _as_for_numbers(metric: Metric, truth: Truth, predictions: Array) -> Array:
    objective = cast(Forecast, truth.objective)
    goal = Goal(objective.learned, objective.scored_by)
    return metric.tally(replace(truth, goal=goal, y=truth.y[:, 0]), predictions)


@dataclass(frozen=True)
class Forecast(Objective):
    """A true value has the columns of `Parts`. A prediction is in the target's unit."""

    metrics: ClassVar = {
        MASE: loss_metric(
            "MASE",
            "numbers",
            _scaled_errors,
            mean_of_sums,
            has_unit=False,
            meaning=(
                "(mean absolute scaled error) is the average error of a forecast, divided by how much its "
                "series usually changes from one season to the next"
            ),
        )
    }
    other_metrics: ClassVar = ("mae", "mape", "pinball", *_SQUARED)
    reader = "harness.kinds.forecasts.reading.ForecastTarget"
    learner = "harness.kinds.forecasts.learner.PointLearner"
    wording = "harness.kinds.forecasts.report.ForecastWording"
    has_intervals = True

    scored_by: str
    horizon: int
    clock: Clock
    season: int
    series: tuple[str, ...]  # The columns that tell them apart.
    time: str
    table_rows: int  # Of the user's table, with a target.
    known: tuple[str, ...] = ()  # The columns whose future the models read.
    non_negative: bool = False
    is_count: bool = False
    quantiles: tuple[float, ...] = ()

    @classmethod
    def of(cls, plain: Mean, metric: str, **of_series: Any) -> "Forecast":
        """`plain` is the objective under which the table was read, and `of_series` are the other fields."""
        keys: dict[str, Any] = of_series | {"non_negative": plain.non_negative, "is_count": plain.is_count}
        if isinstance(plain, Quantiles):
            return QuantileForecast(metric, **keys, quantiles=plain.quantiles)
        return Forecast(metric, **keys)

    @property
    def learned(self) -> Mean:
        return Mean() if self.scored_by in _SQUARED else Median()

    @property
    def given_columns(self) -> list[str]:
        return list(GIVEN)

    @property
    def predicts(self) -> str:
        return f"{self.horizon} steps, {self.learned.predicts}"

    def identity(self) -> dict[str, Any]:
        return {"horizon": self.horizon, "series": sorted(self.series), **self.learned.identity()}

    def refuse_rival(self, other: Objective) -> None:
        if self.predicts != other.predicts:
            raise InputError(
                "The two runs do not forecast the same. Compare forecasts of one horizon and kind."
            )

    def crossed(self, y: Array) -> tuple[Array, Array, Array]:
        parts = Parts(*y.T)
        return parts.series, parts.origin, windows_of(parts, self.horizon)

    def baseline_space(self, rule: dict[str, Any] | None) -> tuple[str, dict[str, str]]:
        rules = [SEASONAL_NAIVE, NAIVE] if self.season > 1 else [NAIVE]
        starts = ", ".join(f'{{ rule = "{rule}" }}' for rule in rules)
        text = f"""estimator.regression = "harness.model.simple_rules.Repeat"
search.rule.choices = {rules}
fixed.season = {self.season}
start = [{starts}]
"""
        return text, {HISTORY: 'output = "series"\nthen = [{ use = "harness.recipes.series.Histories" }]\n'}

    def perfect(self, y: Array) -> Array:
        return self.learned.perfect(y[:, 0])

    def within_range(self, predictions: Array) -> Array:
        return predictions.clip(0) if self.non_negative else predictions

    def described(self, y: Array, names: Array | None) -> pd.DataFrame:
        assert names is not None
        parts = Parts(*y.T)
        columns = {
            self.time: self.clock.times(parts.time),
            "origin": self.clock.times(parts.time - parts.step),
            "step": parts.step.astype(int),
            "actual": parts.actual,
        }
        labels = labels_of(names, self.series, parts.series.astype(int))
        return pd.concat([labels, pd.DataFrame(columns)], axis=1)

    # Fitting

    @property
    def losses(self) -> tuple[Loss, ...]:
        return self.learned.losses

    def target_forms(self, y: Array, declared: list[str], is_raw: bool) -> list[str]:
        return ["plain"]

    def learner_of(self, config: dict[str, Any]) -> str:
        is_local = config["preprocess"] == HISTORY
        return "harness.kinds.forecasts.learner.LocalLearner" if is_local else self.learner

    def recipe_target(self, y: Array, metadata: RowMetadata) -> Array:
        parts = Parts(*y.T)
        scaled = (parts.actual - parts.anchor) / parts.spread
        share = _EXTREMES * min([0.5, *self.quantiles, *(1 - each for each in self.quantiles)]) * 2
        # A mean must keep its rare large values.
        share /= 10 if self.scored_by in _SQUARED else 1
        return np.asarray(scaled.clip(*np.quantile(scaled, [share, 1 - share])))

    def fitted_on(self, y: Array, metadata: RowMetadata) -> tuple[Array, Array | None]:
        weights = Parts(*y.T).spread * self._cost_of_error(y)
        weights = weights.clip(*np.quantile(weights, [_EXTREMES, 1 - _EXTREMES]))
        weights *= (1 if metadata.weights is None else metadata.weights) / weights.mean()
        return self.recipe_target(y, metadata), weights

    def _cost_of_error(self, y: Array) -> Array:
        """Return about what an error of 1 adds to the metric, or to its root, (rows,)."""
        parts = Parts(*y.T)
        if self.scored_by in _RELATIVE:
            return np.asarray(1 / (np.abs(parts.anchor) + parts.spread + (self.scored_by == "rmsle")))
        return 1 / parts.scale if self.scored_by == MASE else np.ones(len(y))

    def in_unit(self, values: Array, given: Parts, numbers: Sequence[float] | None) -> Array:
        """Return predictions from a learner's values. `numbers` are those of `fit_adjustment`."""
        return self.within_range((given.anchor + given.spread * values.T).T)

    def adjusted_on(self, values: Array, truth: Truth, numbers: Sequence[float]) -> Array:
        return self.in_unit(values, Parts(*truth.y.T), numbers)

    # Scoring

    def metric(self, name: str) -> Metric:
        if name in self.metrics:
            return self.metrics[name]
        plain = kinds_by_metric()[name].metrics[name]
        # The interval's allowance for origins takes the place of that for a few large errors.
        return replace(plain, tally=partial(_as_for_numbers, plain), squares_errors=False)

    def independent_rows(self, y: Array) -> int:
        return independent_rows(Parts(*y.T), self.crossed(y)[2])

    def predicted_and_observed(self, predictions: Array, y: Array) -> dict[str, tuple[Array, Array]]:
        return self.learned.predicted_and_observed(predictions, y[:, 0])

    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        return self.learned.by_group(predictions, y[:, 0], threshold)

    def diagnosis(self, held_out: Predicted, slices: Members, corrections: Corrections) -> dict[str, Any]:
        return {"coverage": self.intervals(held_out).coverage()}

    def intervals(self, held_out: Predicted) -> Any:
        from harness.kinds.forecasts.intervals import StepIntervals

        truth = held_out.rows.truth
        return StepIntervals(
            Parts(*truth.y.T), held_out.values, self.crossed(truth.y)[2], self.non_negative, self.is_count
        )

    # Blending

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        errors = self.learned.blend_errors(predictions, y[:, 0])
        return np.asarray(errors * self._cost_of_error(y)[:, None])

    def blend_smoothing(self, candidates: Sequence[Array], y: Array) -> float:
        if self.scored_by in _SQUARED:
            return 0.0
        return 0.4 * float(min(np.abs(self.blend_errors(each, y)).mean() for each in candidates)) or 1.0

    def blend_trust(self, rows: int) -> float:
        return self.learned.blend_trust(rows)

    def blend(self, parts: Sequence[Array], weights: Collection[float], corrections: Corrections) -> Array:
        return self.within_range(weighted_mean(parts, weights))


class QuantileForecast(Forecast):
    """A prediction is (rows, quantiles), in rising order."""

    metrics: ClassVar = {}
    learner = "harness.kinds.forecasts.learner.QuantilesLearner"
    has_intervals = False

    @property
    def learned(self) -> Quantiles:
        return Quantiles(quantiles=self.quantiles)

    @property
    def outputs(self) -> int:
        return len(self.quantiles)

    def within_range(self, predictions: Array) -> Array:
        return super().within_range(self.learned.within_range(predictions))

    def decide(self, predictions: Array, threshold: float | None = None) -> Array:
        return self.learned.decide(predictions)

    def columns(self, target: str) -> dict[str, str]:
        return self.learned.columns(target)

    def drawn_outputs(self) -> dict[int, str]:
        return self.learned.drawn_outputs()

    def fit_adjustment(self, values: Array, truth: Truth) -> list[float]:
        """Return how errors grow with the step, and the shift that makes each quantile hold."""
        parts = Parts(*truth.y.T)
        residuals = (parts.actual - parts.anchor) / parts.spread - values.T  # (quantiles, rows)
        power = growth_with_step(residuals[next(iter(self.drawn_outputs()))], parts.step)
        sizes = parts.step**power
        shifts = [
            float(np.quantile(each / sizes, level, weights=truth.weights, method="inverted_cdf"))
            for each, level in zip(residuals, self.quantiles, strict=True)
        ]
        return [power, *shifts]

    def in_unit(self, values: Array, given: Parts, numbers: Sequence[float] | None) -> Array:
        if numbers:
            values = values + np.outer(given.step ** numbers[0], numbers[1:])
        return super().in_unit(values, given, None)

    def diagnosis(self, held_out: Predicted, slices: Members, corrections: Corrections) -> dict[str, Any]:
        return {}

    def intervals(self, held_out: Predicted) -> Any:
        raise InputError("This run forecasts quantiles, which are its intervals. Leave out the interval.")
