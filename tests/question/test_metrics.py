from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as reference

import harness
from harness.kinds.classes import Classes, TwoClasses
from harness.kinds.classes.metrics import METRICS
from harness.question.kind import kinds_by_metric
from harness.question.truth import Goal, Truth
from tests.support import board, summary

BY_LABEL = {
    "accuracy": reference.accuracy_score,
    "balanced_accuracy": reference.balanced_accuracy_score,
    "f1_macro": lambda *a, **k: reference.f1_score(*a, average="macro", **k),
    "mcc": reference.matthews_corrcoef,
}
BY_NUMBER = {
    "rmse": reference.root_mean_squared_error,
    "rmsle": reference.root_mean_squared_log_error,
    "mae": reference.mean_absolute_error,
    "r2": reference.r2_score,
}


def classes(metric, count, positive=1):
    random = np.random.default_rng(count)
    y, weights = random.integers(count, size=300), random.random(300)
    probabilities = random.integers(1, 6, (300, count)) + 2.0 * np.eye(count)[y]  # Few values, so many ties.
    goal = Goal(TwoClasses(("a", "b"), positive=positive) if count == 2 else Classes(("a", "b", "c")), metric)
    return Truth.plain(goal, y, weights), probabilities / probabilities.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("metric", [*BY_LABEL, "log_loss", "roc_auc", "average_precision"])
def test_weighted_classification_scores_equal_scikit_learns(metric, count):
    truth, probabilities = classes(metric, count)
    y, weights = truth.y, {"sample_weight": truth.weights}
    if metric in BY_LABEL:
        expected = BY_LABEL[metric](y, probabilities.argmax(axis=1), **weights)
    elif metric == "log_loss":
        expected = reference.log_loss(y, probabilities, **weights)
    else:
        function = getattr(reference, f"{metric}_score")
        expected = np.mean(
            [function(y == c, probabilities[:, c], **weights) for c in range(count == 2, count)]
        )
    assert truth.score(probabilities) == pytest.approx(expected)


@pytest.mark.parametrize("metric", BY_NUMBER)
def test_weighted_regression_scores_equal_scikit_learns(metric):
    y, predictions, weights = np.random.default_rng(0).random((3, 100)) * 9
    score = Truth.plain(Goal(kinds_by_metric()[metric](), metric), y, weights).score(predictions)
    assert score == pytest.approx(BY_NUMBER[metric](y, predictions, sample_weight=weights))


@pytest.mark.parametrize("positive", [0, 1])
def test_the_tuned_threshold_earns_the_tuned_score(positive):
    truth, probabilities = classes("f1", 2, positive)
    thresholds, tallies = truth.tallies(probabilities)
    score, threshold = (
        truth.best_score(probabilities),
        thresholds[truth.combine(tallies.sum(axis=0)).argmax()],
    )
    called = probabilities[:, positive] >= threshold
    assert score == pytest.approx(
        reference.f1_score(truth.y == positive, called, sample_weight=truth.weights)
    )
    assert score >= truth.score(probabilities, 0.5) - 1e-12


@pytest.mark.parametrize(("count", "average"), [(2, "binary"), (3, "macro")])
def test_precision_and_recall_equal_scikit_learns(count, average):
    truth, probabilities = classes("accuracy", count)
    expected = reference.precision_recall_fscore_support(
        truth.y, probabilities.argmax(axis=1), average=average, sample_weight=truth.weights
    )
    assert truth.objective.rates(truth, probabilities, None) == pytest.approx(
        {"precision": expected[0], "recall": expected[1]}
    )


def test_roc_auc_compares_rows_within_a_fold_only():
    y, fold = np.tile([0, 1], 4), np.repeat([0, 1], 4)
    probability = 0.1 * y + 0.6 * fold
    truth = Truth(Goal(TwoClasses(("a", "b")), "roc_auc"), y, np.ones(8), fold, np.zeros(8, int))
    assert truth.score(np.column_stack([1 - probability, probability])) == 1


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision"])
def test_a_ranking_metrics_shares_follow_the_metric_on_part_of_the_rows(metric):
    random = np.random.default_rng(0)
    y = (random.random(2_000) < 0.3).astype(int)
    probability = random.normal(size=2_000) + y
    truth = Truth(Goal(TwoClasses(("a", "b")), metric), y, np.ones(2_000), y * 0, np.arange(2_000), 2_000)
    tallies = truth.goal.metric.tally(truth, np.column_stack([-probability, probability]))
    parts = random.random((30, 2_000)) < 0.37
    exact = [getattr(reference, f"{metric}_score")(y[part], probability[part]) for part in parts]
    assert np.corrcoef(truth.combine(parts @ tallies), exact)[0, 1] > 0.98


def test_a_new_metric_is_one_entry(cli, mine, monkeypatch):
    def squared_errors(truth, probabilities):
        return truth.sums((probabilities[:, 1] - truth.y) ** 2, 1)

    monkeypatch.setitem(
        METRICS, "brier", replace(METRICS["roc_auc"], title="Brier score", tally=squared_errors, sign=-1)
    )
    assert "brier" in cli("all --help").out
    assert "Brier score, lower is better" in cli(f"all {mine} --metric brier --models ridge --trials 2").out
    assert (summary()["metric"], summary()["lower_is_better"]) == ("brier", True)
    oof = harness.load("run").oof("ridge")
    assert board().cv["ridge"] == pytest.approx(reference.brier_score_loss(oof.actual == "yes", oof.y_yes))


def test_losses_are_marked_as_lower_is_better():
    assert {name for name, kind in kinds_by_metric().items() if kind.metrics[name].sign < 0} == {
        *("brier", "mape", "pinball", "poisson_deviance", "gamma_deviance", "tweedie_deviance"),
        "log_loss",
        "rmse",
        "rmsle",
        "mae",
        "mase",
        "integrated_brier",
    }
