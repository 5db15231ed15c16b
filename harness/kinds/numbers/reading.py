"""Reads a numeric target, and finds out which kind of number a scorer asks for."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.kinds.numbers import Mean, Median, Scored
from harness.question.kind import kinds_by_metric
from harness.question.rows import Rows
from harness.question.scorers import Scorer, StoredPredictions
from harness.question.truth import Goal, Truth
from harness.tables.dataset.given import Given, GivenColumns
from harness.tables.dataset.scoring import NOISE, ScorerTrial, trial_rows
from harness.tables.dataset.target import Asked, Target, TargetReader
from harness.tables.files.cells import Cells, find_name, is_text
from harness.tables.parsing.parser import TableParser
from harness.tables.typed.columns import Column
from harness.tables.typed.dates import holds_dates
from harness.tables.typed.durations import holds_durations

_MAX_MAGNITUDE = 1e90  # Squared errors must stay finite, and above 0.
_RATE_EVIDENCE = 0.2  # In the logarithm of the predicted total over the true one.
_FLOOR = 1e-3  # The least prediction, as a share of the target's mean, for a scorer that refuses 0.


class NumberTarget(TargetReader):
    objective: Mean

    @classmethod
    def read(cls, asked: Asked) -> Target:
        cells, name, settings = asked.cells, asked.name, asked.settings
        if is_text(cells.frame[name]) and holds_dates(cells.frame[name]):
            raise InputError(
                f"{cells.source}: the target {name!r} holds dates, which are neither classes nor a "
                "measurement. Predict a number instead, such as the days from another date."
            )
        column, reason = asked.column, asked.reason
        if holds_durations(cells.frame[name]):
            asked.warnings.append(f"The target {name!r} holds times. They are scored and predicted as days.")
            column, reason = Column(name, "duration"), "the target is a time, in days"
        column, numbers = column.fit(cells, settings.decimal, asked.warnings)
        numbers = numbers.dropna()
        if numbers.nunique() < 2:
            raise InputError(
                f"{cells.source}: the target {name!r} has one value only, so there is nothing to predict."
            )
        largest = numbers.abs().max()
        if not 1 / _MAX_MAGNITUDE < largest < _MAX_MAGNITUDE:
            raise InputError(
                f"{cells.place(numbers.abs().idxmax(), name)}: a target of size {largest:g} is past the "
                f"limit of {1 / _MAX_MAGNITUDE:g} to {_MAX_MAGNITUDE:g}. Use another unit, or its logarithm."
            )
        non_negative = bool(numbers.min() >= 0)
        plain = Mean(non_negative, is_count=non_negative and bool((numbers % 1 == 0).all()))
        of_rates = "poisson_deviance" if plain.is_count else "tweedie_deviance"
        metric = asked.metric or (of_rates if settings.exposure else "rmse")
        return Target(Goal(_kinds()[metric].asked(plain, metric, settings), metric), numbers, reason, column)

    def true_values(self, cells: Cells, parser: TableParser, warnings: list[str]) -> pd.Series:
        column = parser.target_column or Column(parser.target, "number")
        values = column.read(cells, parser.dialect.decimal, warnings).dropna()
        return self._scorable(values, cells, cells.find(parser.target) or "")

    def _scorable(self, values: pd.Series, cells: Cells, name: str) -> pd.Series:
        faulty, fault, remedy = self.objective.unscorable(values.to_numpy())
        if faulty.any():
            line = values.index[faulty][0]
            raise InputError(
                f"{cells.place(line, name)}: {values[line]:g} {fault}, which {self.goal.metric_name} cannot "
                f"score. {remedy}"
            )
        return values

    def completed(self, asked: Asked, values: pd.Series, inputs: Iterable[str]) -> Goal:
        settings, own = asked.settings, self.objective.identity()
        if settings.quantiles and settings.quantiles != own.get("quantiles"):
            raise InputError(
                "--quantiles is scored by the metric pinball, at those levels. Leave out --metric."
            )
        if settings.power and settings.power != own.get("power"):
            raise InputError(
                "--power belongs to the metric tweedie_deviance. Leave out --power, or --metric."
            )
        if settings.exposure and not self.objective.is_mean:
            raise InputError(
                f"Only a mean is proportional to --exposure, and {self.goal.metric_name} asks for something "
                "else. Use poisson_deviance, tweedie_deviance or rmse."
            )
        self.objective = replace(
            self.objective, exposure=settings.exposure and find_name(settings.exposure, inputs)
        )
        self._scorable(values, asked.cells, asked.name)
        return replace(self.goal, objective=self.objective)

    def given(self, table: GivenColumns, y: Array, has_metric: bool) -> tuple[Goal, list[Given]]:
        return self.goal, [
            self._given(table, names, y) for names in table.in_sets(self.objective.outputs, "quantile")
        ]

    def _given(self, table: GivenColumns, names: list[str], y: Array) -> Given:
        objective, values = self.objective, table.matrix(names)
        for name, column in zip(names, values.T, strict=True):
            is_faulty, fault = objective.unpredictable(column)
            table.refuse(
                name,
                is_faulty,
                f"{fault}, which {self.goal.metric.title} cannot score",
                "Choose --metric rmse or mae.",
            )
        if (np.diff(values.mean(axis=0)) < 0).any():
            raise InputError(
                f"The columns {listing(names)} do not rise. Name them from the lowest quantile to the "
                "highest."
            )
        _refuse_other_unit(table, names[0], values[:, 0], y)
        if objective.exposure:
            exposures = table.numbers(objective.exposure).to_numpy()
            as_totals, as_rates = (
                abs(np.log(max(each.sum(), 1e-300) / y.sum())) for each in (values, values[:, 0] * exposures)
            )
            if as_totals > as_rates + _RATE_EVIDENCE:
                table.warnings.append(
                    f"{names[0]!r} is scored as each row's expected total, but it would add up better as a "
                    f"rate. If it is one, multiply it by {objective.exposure!r} first."
                )
        shaped = values.reshape(objective.perfect(y).shape)
        return Given(names, shaped, "quantiles" if shaped.ndim > 1 else "numbers")

    def constants(self, rows: Rows) -> list[Array]:
        return [self.objective.constant(rows.y, rows.truth.weights, rows.metadata.exposures)]

    def under_scorer(self, scorer: Scorer, truth: Truth, asked: Asked) -> Goal:
        _refuse_dividing_by_zero(scorer, truth.y)
        sample, random = trial_rows(truth), np.random.default_rng(0)
        probes = [sample.y + size * sample.y.std() * random.normal(0.2, 1, len(sample.y)) for size in NOISE]
        trial = ScorerTrial(
            scorer, sample, [np.abs(each) if sample.y.min() >= 0 else each for each in probes], [()]
        )
        plain = Mean(self.objective.non_negative, is_count=self.objective.is_count)
        settings = asked.settings.model_copy(update=_power_and_level(trial.scorer, self.goal.weighted))
        for metric, kind in _kinds().items():
            goal = replace(self.goal, objective=kind.asked(plain, metric, settings), metric_name=metric)
            if (plain.non_negative or not kind.log_scale) and trial.equals(goal):
                return goal
        sample = trial.under_scorer(self.goal, asked.warnings)
        if plain.non_negative and not np.isfinite(sample.score(0 * sample.y)):
            plain = replace(plain, floor=_FLOOR * float(truth.y.mean()))
        kind = Median if _forgives_outliers(sample) else Scored
        return replace(sample.goal, objective=kind(**vars(plain)))


def _refuse_other_unit(table: GivenColumns, name: str, values: Array, y: Array) -> None:
    """12% is read as 12, so 0.12 beside it would be a hundred times too small."""
    target = table.cells.find(table.settings.target or "") or ""
    sizes = {target: np.abs(y).mean(), name: np.abs(values).mean()}
    for percent, plain in ((target, name), (name, target)):
        if table.is_in_percent(percent) > table.is_in_percent(plain) and sizes[percent] > 10 * sizes[plain]:
            raise InputError(
                f"{percent!r} is written with %, and {plain!r} seems to hold fractions, as 0.12 is for 12%. "
                "Write both in the same way."
            )


def _kinds() -> dict[str, type[Mean]]:
    return {metric: kind for metric, kind in kinds_by_metric().items() if issubclass(kind, Mean)}


def _power_and_level(scorer: Scorer, weighted: bool) -> dict[str, Any]:
    """Return the settings under which it would be a deviance, or a pinball loss."""

    def loss(true: float, predicted: float) -> float:
        predictions = np.full(2, predicted)
        return scorer.score(
            StoredPredictions(predictions), np.full(2, true), np.ones(2) if weighted else None
        )

    with np.errstate(all="ignore"):
        level = float(np.divide(loss(2, 1), loss(2, 1) + loss(1, 2)).round(9))
        power = float((2 - np.log2(np.divide(loss(4, 2), loss(2, 1)))).round(9))  # A deviance is homogeneous.
    return {"power": power if 1 <= power <= 3 else None, "quantiles": [level] if 0 < level < 1 else None}


def _refuse_dividing_by_zero(scorer: Scorer, y: Array) -> None:
    """scikit-learn's MAPE divides by a tiny number there, and so gives a score of 1e13 and no error."""
    if not (zeros := int((y == 0).sum())):
        return
    actual = np.r_[0, np.resize(y[y != 0], 20)]
    predicted = np.abs(actual) * 1.1 + np.abs(actual).mean() / 10
    for trial in (scorer, replace(scorer, takes_series=True)):
        with_zero = trial.score(StoredPredictions(predicted), actual, None)
        without = trial.score(StoredPredictions(predicted[1:]), actual[1:], None)
        is_infinite = np.isnan(with_zero) and not trial.error(StoredPredictions(predicted), actual, None)
        if np.isfinite(without) and (is_infinite or abs(with_zero) > 1e6 * abs(without) > 0):
            raise InputError(
                f"{scorer.title} divides by the target, which is 0 in {count(zeros, 'row')}. A percentage "
                "error has no meaning there. Choose --metric mae, or leave those rows out."
            )


def _forgives_outliers(truth: Truth) -> bool:
    """Whether errors of 10 on a tenth of the rows score better than errors of 2 on all, as under MAE."""
    signs = np.resize([1, -1], len(truth.y))
    unit = 0.02 * truth.y.std() * np.where(truth.y >= truth.y.std(), signs, 1)
    few, many = (truth.score(truth.y + unit * size) for size in (10 * (np.arange(len(unit)) % 19 < 2), 2))
    return bool(truth.goal.metric.sign * (few - many) > 0)
