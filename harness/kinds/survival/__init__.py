"""The time to an event, which for many rows has not come yet. A prediction is its risk by some times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import InputError, listing
from harness.base.model_table import exactly
from harness.kinds.survival.calibration import calibrated, fit_calibration
from harness.kinds.survival.curves import Curves
from harness.kinds.survival.metrics import METRICS
from harness.question.kind import Objective
from harness.question.metrics import Metric
from harness.question.rows import RowMetadata, Rows
from harness.question.truth import Truth

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

PERIODS = 4  # Of a classifier's hazards.
_ENOUGH_EVENTS = 8  # For a slice to be tested.


@dataclass(frozen=True)
class Survival(Objective):
    """A true value is as `curves` has it. A prediction is (rows, times), and never falls along a row."""

    metrics: ClassVar = METRICS
    reader = "harness.kinds.survival.reading.SurvivalTarget"
    learner = "harness.kinds.survival.learner.SurvivalLearner"
    wording = "harness.kinds.survival.report.SurvivalWording"
    task = "survival"
    takes_likely_gain = True
    stand_in_copies = PERIODS - 1  # Most rows end before the last period.

    times: tuple[float, ...] = ()
    outcome_columns: tuple[str, ...] = ()  # The status.
    event: str = "1"  # The status that marks it, and the one that does not, as they are written.
    censored: str | None = None

    @property
    def suffixes(self) -> list[str]:
        return [f"by{exactly(time)}" for time in self.times]

    @property
    def predicts(self) -> str:
        return f"the risk by {listing(map(exactly, self.times), 20)}"

    def identity(self) -> dict[str, Any]:
        return {"event": self.outcome_columns[0].casefold(), "times of --at": list(self.times)}

    def refuse_rival(self, other: Objective) -> None:
        if self.predicts != other.predicts:
            raise InputError(
                f"This run predicts {self.predicts}, and the other does not. Compare runs with the same "
                "--event and --at."
            )

    # Predictions

    def perfect(self, y: Array) -> Array:
        return Curves(y).cases(self.times).astype(float)

    def within_range(self, predictions: Array) -> Array:
        risks = predictions.clip(0, 1)
        return np.maximum.accumulate(risks, axis=1) if risks.ndim > 1 else risks

    def columns(self, target: str) -> dict[str, str]:
        return {f"{target}_{suffix}": str(place) for place, suffix in enumerate(self.suffixes)}

    def probabilities(self, predictions: Array) -> Array:
        raise InputError("Call predict: it gives the probability of the event by each time.")

    def check_threshold(self, threshold: float) -> None:
        raise InputError(
            "A threshold needs two classes, and this run predicts risks over time. Leave it out."
        )

    def drawn_outputs(self) -> dict[int, str]:
        return {len(self.times) - 1: ""}

    # Fitting

    def baseline_space(self, rule: dict[str, Any] | None) -> tuple[str, dict[str, str]]:
        return 'estimator.survival = "harness.kinds.survival.curves.KaplanMeier"\n', super().baseline_space(
            rule
        )[1]

    def learner_of(self, config: dict[str, Any]) -> str:
        return "harness.kinds.survival.learner.for_family"

    def recipe_target(self, y: Array, metadata: RowMetadata) -> Array:
        return Curves(y).martingale(self.times[-1])

    def fit_adjustment(self, values: Array, truth: Truth) -> list[float]:
        return fit_calibration(values, truth, self.times)

    def adjusted(self, values: Array, numbers: Sequence[float]) -> Array:
        return self.within_range(calibrated(values, numbers))

    def printed_figures(
        self, model: "Pipeline", features: Any, rows: Rows, ordered: dict[str, list[str]]
    ) -> list[Sequence[Any]]:
        from harness.kinds.survival.ratios import hazard_ratios

        return list(hazard_ratios(model, features.iloc[:1])) if hasattr(model[-1], "covariance_") else []

    # Scoring

    def effective_size(self, metric: Metric, y: Array, size_of: Any) -> float:
        return float(size_of(y[:, 1] > 0))

    def rarest(self, y: Array, metric: Metric) -> int:
        return int(Curves(y).cases(self.times[-1:]).sum())

    def is_testable(self, truth: Truth) -> bool:
        return self.rarest(truth.y, truth.goal.metric) >= _ENOUGH_EVENTS

    def least_differences(self, spread: float, mean: float) -> tuple[float, float]:
        return 0.25, 0.12 * spread

    def residuals(self, predictions: Array, y: Array) -> Array:
        """At the last time. A row that is censored earlier is given the risk that the model has left for it.

        So a slice whose follow-up is shorter does not seem biased, as it would under everyone's weights.
        """
        curves, last = Curves(y), self.times[-1]
        is_open = ~curves.is_event & (curves.ends < last)
        hazards = np.c_[np.zeros(len(y)), -np.log1p(-predictions.clip(0, 1 - 1e-9))]
        clock = np.r_[0, curves.hazard(self.times)]
        place = np.interp(curves.hazard(curves.ends), clock, np.arange(len(clock)))
        so_far = (hazards * (1 - np.abs(place[:, None] - np.arange(len(clock)))).clip(0)).sum(axis=1)
        outcomes = np.where(is_open, -np.expm1(so_far - hazards[:, -1]), curves.cases([last])[:, 0])
        return np.asarray(outcomes - predictions[:, -1])

    def predicted_and_observed(self, predictions: Array, y: Array) -> dict[str, tuple[Array, Array]]:
        columns = zip(self.times, predictions.T, Curves(y).observed(self.times).T, strict=True)
        return {
            exactly(time): (risks, observed)
            for time, risks, observed in columns
            if np.isfinite(observed).all()
        }

    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        observed = Curves(y).observed(self.times)[:, -1]
        errors = (self.blend_errors(predictions, y) ** 2).sum(axis=1)
        return {
            "mean_predicted": predictions[:, -1],
            "mean_observed": observed,
            "error": np.where(np.isnan(observed), np.nan, errors),
        }

    # Blending

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        curves = Curves(y)
        weights = curves.weights(self.times) / len(self.times)
        return np.asarray((predictions - curves.cases(self.times)) * np.sqrt(weights))
