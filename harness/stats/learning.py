"""A learning curve: one model's score as its training rows grow."""

from dataclasses import dataclass

import numpy as np

from harness.question.rows import Predicted
from harness.stats.resampling import Expectation
from harness.stats.validation import Jackknife


@dataclass(frozen=True)
class LearningCurve:
    model: str
    points: list[tuple[int, float, float, float]]  # The rows, the score and its 95% interval.
    gain: tuple[float, float, float]  # Of the last point over the one before, and its interval.
    error: float  # How far the last point is from a perfect score.


def learning_curve(model: str, by_size: dict[int, Predicted], expected: Expectation) -> LearningCurve:
    """The model was chosen on these rows, so the curve is moved to end at the run's own estimate."""
    rows, points = by_size[max(by_size)].rows, list(map(Jackknife, by_size.values()))
    truth, metric, (before, last) = rows.truth, rows.goal.metric, points[-2:]
    scores = np.array([each.with_interval() for each in points])
    estimate, sides = expected.estimate, scores - scores[:, :1]  # (points, 3)
    wanted = np.array(expected[:3]) - estimate
    sides = np.where(np.abs(sides[-1]) > 1e-12, sides * wanted / np.where(sides[-1], sides[-1], 1), wanted)
    scores = (scores[:, :1] + estimate - scores[-1, 0] + sides).clip(metric.low, metric.high)
    gain = last.less(before) if metric.sign > 0 else before.less(last)
    error = abs(truth.score(truth.objective.perfect(truth.y)) - estimate)
    return LearningCurve(
        model,
        [(size, score, low, high) for size, (score, low, high) in zip(by_size, scores.tolist(), strict=True)],
        gain,
        error,
    )
