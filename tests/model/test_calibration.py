import numpy as np
import pytest
from scipy.special import softmax

from harness.kinds.classes import TwoClasses
from harness.kinds.classes.calibration import calibrated, fit_calibration, fit_temperature, temperature_scaled
from harness.question.kind import kinds_by_metric
from harness.question.truth import Goal, Truth


def test_calibration_recovers_the_true_probabilities():
    random = np.random.default_rng(0)
    scores = random.normal(size=(6_000, 3)) * 40
    probabilities = softmax(scores / 20 + [1, 0, -1], axis=1)
    y = (probabilities.cumsum(axis=1) < random.random((6_000, 1))).sum(axis=1)
    assert (
        np.abs(calibrated(scores, fit_calibration(scores, y, np.ones(6_000), True)) - probabilities).max()
        < 0.04
    )


def test_calibration_never_reverses_the_scores_and_has_offsets_only_if_asked():
    scores, y = np.array([[1.0, -1.0], [-1.0, 1.0], [-2.0, 2.0]] * 9), np.array([1, 0, 0] * 9)
    slope, *offsets = fit_calibration(scores, y, np.ones(27), False)
    assert slope > 0 and offsets == [0, 0]


def test_a_folds_probabilities_do_not_depend_on_its_own_labels():
    random, goal = np.random.default_rng(0), Goal(TwoClasses(("a", "b")), "log_loss")
    scores, fold = random.normal(size=(90, 2)), np.arange(90) % 3
    y = scores.argmax(axis=1)
    found = [
        goal.objective.cross_adjusted(scores, Truth(goal, labels, np.ones(90), fold, fold))[0]
        for labels in (y, np.where(fold == 0, 1 - y, y))
    ]
    assert (found[0] == found[1]).all(axis=1).tolist() == (fold == 0).tolist()


def test_temperature_scaling_restores_underconfident_probabilities():
    random = np.random.default_rng(0)
    probabilities = softmax(2 * random.normal(size=(6_000, 3)), axis=1)
    y = (probabilities.cumsum(axis=1) < random.random((6_000, 1))).sum(axis=1)
    assert fit_temperature(temperature_scaled(probabilities, 0.5), y, np.ones(6_000)) == pytest.approx(
        2, abs=0.1
    )


@pytest.mark.parametrize(("metric", "mean"), [("rmse", 49.5), ("rmsle", 9)])
def test_a_blend_is_a_mean_on_the_metrics_own_scale(metric, mean):
    parts = [np.array([0.0]), np.array([99.0])]
    assert kinds_by_metric()[metric]().blend(parts, [2, 2], {}) == pytest.approx([mean])
