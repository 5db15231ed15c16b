"""What the engine asks of a kind of question, and the list of the kinds. It never tests which one it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.base.settings import FEATURE_ROLES
from harness.question.metrics import Metric, Tallied
from harness.question.scorers import Scorer, StoredPredictions

if TYPE_CHECKING:
    import pandas as pd

    from harness.question.rows import Members, Predicted, RowMetadata, Rows
    from harness.question.truth import Goal, Truth

# The objectives, by their import paths. A metric belongs to the first that has it.
KINDS = [
    "harness.kinds.classes.Classes",
    "harness.kinds.classes.TwoClasses",
    "harness.kinds.ordered.OrderedClasses",
    "harness.kinds.numbers.Mean",
    "harness.kinds.numbers.Scored",
    "harness.kinds.numbers.LogMean",
    "harness.kinds.numbers.Median",
    "harness.kinds.numbers.RelativeMedian",
    "harness.kinds.quantiles.Quantiles",
    "harness.kinds.amounts.Deviance",
    "harness.kinds.forecasts.Forecast",
    "harness.kinds.forecasts.QuantileForecast",
    "harness.kinds.survival.Survival",
]

Loss = Literal["absolute", "quantile", "poisson", "gamma", "tweedie"]  # As a space file names it.
Corrections = dict[str, Any]  # What a blend learns once its weights are known. Only its objective reads them.


_resolved = cache(resolve_name)


def kinds() -> dict[str, type["Objective"]]:
    """Return the objectives by name."""
    return {path.rpartition(".")[2]: _resolved(path) for path in KINDS}


def kinds_by_metric() -> dict[str, type["Objective"]]:
    found: dict[str, type[Objective]] = {}
    for kind in kinds().values():
        found |= {name: kind for name in kind.metrics if name not in found}
    return found


class Objective(ABC):
    """What is predicted. A subclass is a frozen dataclass, which a run stores as JSON.

    True values `y` are (rows,) or, if the target has several parts, (rows, parts). Predictions are (rows,) or
    (rows, outputs). The defaults suit a number under squared error.
    """

    metrics: ClassVar[dict[str, Metric]]
    # The kind's other classes, by their import paths. Each is loaded when it is needed, so that a report
    # waits for no model library.
    reader: ClassVar[str]  # A `TargetReader`.
    learner: ClassVar[str]  # A `Learner`.
    wording: ClassVar[str] = "harness.report.wording.Wording"
    final_step: ClassVar[str] = "harness.model.assembly.Regressor"  # Of the pipeline that users keep.

    task: ClassVar[str] = "regression"  # Its name in --task. It picks a space file's estimator and section.
    target_type: ClassVar[str] = "continuous"  # Of `recipe_target`, as scikit-learn's TargetEncoder takes it.
    baseline: ClassVar[str] = 'regression.fixed.strategy = "mean"'  # Lines of the baseline's space file.
    stand_in_copies: ClassVar[int] = 1  # How often a row is given to an estimator for another task.
    stratifies: ClassVar[bool] = False
    has_intervals: ClassVar[bool] = False  # Prediction intervals, which the report checks.
    takes_threshold: ClassVar[bool] = False  # One that the user gives.
    takes_likely_gain: ClassVar[bool] = False  # A model that only probably beats the baseline is recommended.

    labels: tuple[str, ...] = ()  # The names of the target's values, if `y` holds their positions.
    outcome_columns: tuple[str, ...] = ()  # The target's parts after the first. New rows need not have them.

    # The target

    @property
    def given_columns(self) -> list[str]:
        """The target's parts that are known beforehand. A model reads them, and its recipe does not."""
        return []

    @property
    def predicts(self) -> str:
        """Two runs' predictions can be compared if this is the same."""
        return type(self).__name__

    def identity(self) -> dict[str, Any]:
        """Return the settings that a run must keep to resume, each under its name in messages."""
        return {}

    def scored_identity(self, goal: "Goal") -> dict[str, Any]:
        """Return those of the settings that two runs must share for their scores to be paired."""
        return self.identity()

    def refuse_rival(self, other: "Objective") -> None:
        """Raise unless the other run's predictions can be scored as this run's are."""
        if self.predicts != other.predicts:
            raise InputError(
                "The two runs predict different things: classes, a number or quantiles. Compare runs that "
                "ask the same question."
            )

    def strata(self, y: Array) -> Array:
        """Return a code for each row, (rows,). A sample of the rows keeps each code's share."""
        return np.zeros(len(y), int)

    def crossed(self, y: Array) -> tuple[Array, Array, Array] | None:
        """Return each row's series, origin and stretch of origins, if errors are alike within those."""
        return None

    def described(self, y: Array, names: Array | None) -> "pd.DataFrame":
        """Return the true values as the out-of-fold table has them. `names` are those of any series."""
        import pandas as pd

        return pd.DataFrame(self.decode(y), columns=["actual", *self.outcome_columns])

    def is_known(self, y: Array) -> Array:
        """Return, for each new row, whether a model could ever predict its true value."""
        return np.ones(len(y), bool)

    def knowing(self, y: Array, metric: Metric) -> "Objective":
        """Return the objective that can score these true values, of which some may not be known."""
        return self

    # Predictions

    @property
    def outputs(self) -> int:
        """How many numbers a model must learn for each row."""
        return 1

    def perfect(self, y: Array) -> Array:
        """Return the predictions that are exactly right."""
        return y

    def within_range(self, predictions: Array) -> Array:
        return predictions

    def decide(self, predictions: Array, threshold: float | None = None) -> Array:
        """Return each row's answer."""
        return predictions

    def check_threshold(self, threshold: float) -> None:
        """Raise unless a user may set this threshold."""
        raise InputError(f"A threshold needs two classes, and this run's task is {self.task}. Leave it out.")

    def decode(self, y: Array, labels: tuple[str, ...] = ()) -> Array:
        """Return true values or answers as the target has them or, if `labels` are given, as those."""
        return y

    def columns(self, target: str) -> dict[str, str]:
        """Return what `predict` writes, by header, in the terms of `OutputFormat.columns`."""
        return {target: "number"}

    def submitted_columns(self, target: str, metric: Metric) -> dict[str, str]:
        return self.columns(target)

    def flagged(self, predictions: Array, threshold: float | None) -> dict[str, int]:
        """Return, for each answer that calls for action, how many rows get it."""
        return {}

    def probabilities(self, predictions: Array) -> Array:
        raise InputError("A regression has no probabilities. Call predict.")

    def drawn_outputs(self) -> dict[int, str]:
        """Return the names of the columns of a prediction that are worth drawing, by position."""
        return {0: ""}

    def explained_outputs(self, predictions: Array) -> Array:
        """Return the column of each row's prediction that its reasons explain, (rows,)."""
        return np.full(len(predictions), next(iter(self.drawn_outputs())))

    def leading(self, predictions: Array) -> Array:
        """Return the columns that --monotone holds, and that a printed model gives: (rows, columns)."""
        return predictions.reshape(len(predictions), -1)

    # Fitting

    def baseline_space(self, rule: dict[str, Any] | None) -> tuple[str, dict[str, str]]:
        """Return the baseline's space file, and its recipes by name. `rule` is `TrainingTable.rule`."""
        text = f"""estimator.classification = "sklearn.dummy.DummyClassifier"
estimator.regression = "sklearn.dummy.DummyRegressor"
{self.baseline}
"""
        return text, {"nothing": "".join(f'{role} = "drop"\n' for role in FEATURE_ROLES)}

    @property
    def learned(self) -> "Objective":
        """The objective of the target that `fitted_on` gives."""
        return self

    @property
    def losses(self) -> tuple[Loss, ...]:
        """The losses that a family is asked for, the best first. Without any, it uses its usual one."""
        return ()

    def target_forms(self, y: Array, declared: list[str], is_raw: bool) -> list[str]:
        """Return the forms of the target that a family searches, of those that it can take."""
        return []

    def first_trials(self, starts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return a family's first configurations, given those of its file."""
        return starts

    def learner_of(self, config: dict[str, Any]) -> str:
        return self.learner

    def recipe_target(self, y: Array, metadata: "RowMetadata") -> Array:
        """Return the one number or class that stands for each row's target in preprocessing, (rows,)."""
        return y

    def fitted_on(self, y: Array, metadata: "RowMetadata") -> tuple[Array, Array | None]:
        """Return the target and the weights that a learner is given."""
        return y, metadata.weights

    def for_rows(self, values: Array, metadata: "RowMetadata") -> Array:
        """Return the predictions for some rows, from what a learner gave for them."""
        return values

    def fit_adjustment(self, values: Array, truth: "Truth") -> list[float]:
        """Return a few numbers that turn a learner's `raw` out-of-fold values into what is asked."""
        return []

    def adjusted(self, values: Array, numbers: Sequence[float]) -> Array:
        return values

    def adjusted_on(self, values: Array, truth: "Truth", numbers: Sequence[float]) -> Array:
        """As `adjusted`, for out-of-fold values, whose rows are at hand."""
        return self.adjusted(values, numbers)

    def cross_adjusted(self, values: Array, truth: "Truth") -> tuple[Array, list[float]]:
        """Return the predictions with each fold adjusted on the others, and the final model's numbers."""
        overall = self.fit_adjustment(values, truth)
        result = self.adjusted_on(values, truth, overall)
        # A single holdout has no other folds, so quarters of its blocks stand in for them.
        parts = truth.fold if truth.fold.any() else truth.block % 4
        for part in np.unique(parts) if parts.any() else ():
            own, rest = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
            numbers = self.fit_adjustment(values[rest], truth.take(rest))
            result[own] = self.adjusted_on(values[own], truth.take(own), numbers)
        return result, overall

    def printed_figures(
        self, model: Any, features: "pd.DataFrame", rows: "Rows", ordered: dict[str, list[str]]
    ) -> list[Sequence[Any]]:
        """Return what the kind's wording says of a printed pipeline. `ordered` has levels, by column."""
        return []

    # Scoring

    def metric(self, name: str) -> Metric:
        return self.metrics[name]

    def stand_in(self, scorer: Scorer, predictions: Array, threshold: float | None) -> StoredPredictions:
        """Return the estimator that a user's scorer is given."""
        return StoredPredictions(self.decide(predictions, threshold))

    def tally(self, truth: "Truth", predictions: Array, threshold: float | None) -> Array:
        return truth.goal.metric.tally(truth, predictions)

    def tallies(self, truth: "Truth", predictions: Array) -> Tallied:
        """Return the sums at each threshold that a run may choose."""
        return [None], truth.tally(predictions, None)[:, None]

    def smoothed(self, scores: Array) -> Array:
        """Return the scores by which a threshold is chosen, from those at each, (..., thresholds)."""
        return scores

    def effective_size(self, metric: Metric, y: Array, size_of: Callable[[Array], float]) -> float:
        """Return how many independent rows inform the metric. `size_of` counts those that a mask picks."""
        return size_of(np.ones(len(y), bool))

    def independent_rows(self, y: Array) -> int:
        """Return how many rows these are worth in choosing a blend."""
        return len(y)

    def rarest(self, y: Array, metric: Metric) -> int:
        """Return the size of the smallest set of rows that the score depends on."""
        return len(y)

    def is_testable(self, truth: "Truth") -> bool:
        """Whether the score of a slice with these true values can be tested."""
        return True

    def rates(self, truth: "Truth", predictions: Array, threshold: float | None) -> dict[str, float]:
        """Return, by name, the figures that a leaderboard shows beside the score."""
        return {}

    def calibration_error(self, predictions: Array, truth: "Truth") -> float:
        """Return how far predicted probabilities are off, as a share of the rows."""
        return 0.0

    def least_differences(self, spread: float, mean: float) -> tuple[float, float]:
        """Return what a slice needs to be flagged: a share of extra error, and a bias.

        `spread` is that of all residuals, and `mean` the slice's mean prediction.
        """
        return 0.25, 0.2 * spread

    def expected_on(self, old: "Predicted", new: "Predicted") -> tuple[float, float, float] | None:
        """Return the score to expect on the new rows and its range, if the old rows' score is no guide."""
        return None

    def scale_between(self, old_mean: float, new_mean: float) -> float:
        """Return by how much `given_columns` have scaled the new rows, from both tables' mean prediction."""
        return 1.0

    def as_rates(self, predictions: Array, features: "pd.DataFrame") -> Array:
        """Return the predictions without what `given_columns` put into them."""
        return predictions

    def rival_baselines(self, truth: "Truth") -> list[Array]:
        """Return other predictions that ignore every column, and could have been the baseline's by chance."""
        return []

    def residuals(self, predictions: Array, y: Array) -> Array:
        """Return true less predicted, (rows,); NaN where a row has no single residual."""
        return np.full(len(y), np.nan)

    @abstractmethod
    def predicted_and_observed(self, predictions: Array, y: Array) -> dict[str, tuple[Array, Array]]:
        """Return, by name, pairs of (rows,) whose means should agree. An observed event is true or false."""

    @abstractmethod
    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        """Return, by name, the values whose mean is reported for each group. A row of NaN has no say."""

    def diagnosis(self, held_out: "Predicted", slices: "Members", corrections: Corrections) -> dict[str, Any]:
        """Return findings on the recommended model, which are stored as JSON for the kind's wording."""
        return {}

    def intervals(self, held_out: "Predicted") -> Callable[[float], Any]:
        """Return the function that gives a model's `Ranges` at a level."""
        raise InputError(
            "Prediction intervals are for a regression of one number. For classes, use the "
            "probabilities; for several quantiles, ask for both ends with --quantiles."
        )

    # Blending

    @abstractmethod
    def blend_errors(self, predictions: Array, y: Array) -> Array:
        """Return the errors whose squares a blend keeps small, (rows, outputs)."""

    def blend_weights(self, y: Array, weights: Array, typical: Array) -> Array:
        """Return how much each row counts in choosing a blend. `typical` is a good model's predictions."""
        return weights

    def blend_smoothing(self, candidates: Sequence[Array], y: Array) -> float:
        """Return 0 to blend by squared errors, or the width over which absolute errors are smoothed."""
        return 0.0

    def blend_trust(self, rows: int) -> float:
        """Return the share of the members' cancelling errors that can be expected to cancel on new rows."""
        return 1.0

    def blend(self, parts: Sequence[Array], weights: Collection[float], corrections: Corrections) -> Array:
        """Return the members' weighted mean, shaped as each one's predictions are."""
        return weighted_mean(parts, weights)

    def fit_corrections(self, mean: Array, truth: "Truth", members: int) -> Corrections:
        return {}

    def retuned(self, corrections: Corrections, mean: Array, truth: "Truth") -> Corrections:
        """Return a blend's corrections for one resample. Those that were tuned are tuned again."""
        return corrections


def weighted_mean(parts: Iterable[Array], weights: Collection[float]) -> Array:
    return np.asarray(sum(weight * part for part, weight in zip(parts, weights, strict=True)) / sum(weights))
