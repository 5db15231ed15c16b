"""A learning curve: one model's score as its training rows grow."""

from dataclasses import dataclass

import numpy as np

from harness.question.rows import Predicted
from harness.stats.resampling import Expectation
from harness.stats.validation import paired_difference, score_with_interval


@dataclass(frozen=True)
class LearningCurve:
    model: str
    points: list[tuple[int, float, float, float]]  # The rows, the score and its 95% interval.
    gain: tuple[float, float, float]  # Of the last point over the one before, and its interval.
    error: float  # How far the last point is from a perfect score.


def learning_curve(model: str, by_size: dict[int, Predicted], expected: Expectation) -> LearningCurve:
    """The model was chosen on these rows, so the curve is moved to end at the run's own estimate."""
    *_, before, last = by_size.values()
    truth, metric = last.rows.truth, last.rows.goal.metric
    scores = np.array([score_with_interval(each) for each in by_size.values()])
    estimate, sides = expected.estimate, scores - scores[:, :1]  # (points, 3)
    wanted = np.array(expected[:3]) - estimate
    sides = np.where(np.abs(sides[-1]) > 1e-12, sides * wanted / np.where(sides[-1], sides[-1], 1), wanted)
    scores = (scores[:, :1] + estimate - scores[-1, 0] + sides).clip(metric.low, metric.high)
    gain = paired_difference(*((last, before) if metric.sign > 0 else (before, last)))
    error = abs(truth.score(truth.objective.perfect(truth.y)) - estimate)
    return LearningCurve(
        model,
        [(size, score, low, high) for size, (score, low, high) in zip(by_size, scores.tolist(), strict=True)],
        gain,
        error,
    )
