import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.metrics import make_scorer

import harness
from harness.kinds.numbers import Median
from harness.prepare.objects import as_files
from tests.support import board, inputs_of, make_table, save, summary


def inputs_with(scorer, table, **settings):
    if isinstance(scorer, str):
        return inputs_of(table, metric=scorer, **settings)
    return inputs_of(table, scorer=as_files({"metric": scorer}, Path())[0]["metric"], **settings)


def loss(function):
    return make_scorer(function, greater_is_better=False)


@pytest.mark.parametrize(
    ("task", "scorer", "built_in"),
    [
        ("regression", loss(lambda y, p: np.abs(y - p).mean()), "mae"),
        ("binary", make_scorer(metrics.f1_score), "f1"),
        ("multiclass", "neg_log_loss", "log_loss"),
        ("regression", loss(lambda y, p: np.abs(y - p).clip(0, 20).mean()), "score"),
        ("binary", make_scorer(metrics.f1_score, pos_label="no"), "f1"),
        ("binary", make_scorer(metrics.fbeta_score, beta=2), "fbeta_score"),
    ],
)
def test_only_a_scorer_with_a_built_in_metrics_values_is_computed_as_that(task, scorer, built_in):
    assert inputs_with(scorer, make_table(task=task)).rows.goal.metric_name == built_in


@pytest.mark.parametrize(
    ("task", "name", "traits"),
    [
        ("binary", "jaccard", (1, "labels", True, False)),
        ("binary", "recall", (1, "labels", False, False)),
        ("binary", "precision", (1, "labels", False, False)),
        ("binary", "neg_brier_score", (-1, "probabilities", False, False)),
        ("regression", "neg_mean_squared_error", (-1, "numbers", False, False)),
        ("regression", "neg_mean_absolute_percentage_error", (-1, "numbers", False, True)),
    ],
)
def test_trying_a_scorer_shows_its_sign_and_what_it_needs(task, name, traits):
    goal = inputs_with(name, make_table(task=task)).rows.goal
    metric, is_median = goal.metric, isinstance(goal.objective, Median)
    assert (metric.sign, metric.needs, metric.tunes_threshold, is_median) == traits


def test_a_named_scorer_follows_the_positive_class_and_decides_the_task():
    table = make_table().assign(y=lambda table: 1 + (table.y == "yes"))
    truth = inputs_with("recall", table, positive=2).rows.truth
    assert truth.score(np.tile([0.0, 1.0], (150, 1))) == 1
    assert inputs_with("neg_mean_squared_error", table).rows.objective.task == "regression"


@pytest.mark.parametrize(
    ("scorer", "words"),
    [
        (make_scorer(lambda y, p: 1 / 0), "ZeroDivisionError"),
        (make_scorer(lambda y, p: np.nan), "NaN"),
        (make_scorer(lambda y, p: 1.0), "the same score"),
        (make_scorer(metrics.mean_absolute_error), "greater_is_better"),
        (metrics.mean_absolute_error, "make_scorer"),
        (lambda model, X, y: X["a"].sum(), "not the table's columns"),
        ("neg_mean_squared_eror", "Did you mean 'neg_mean_squared_error'"),
        (3, "must be a function"),
    ],
)
def test_a_bad_scorer_is_one_error_before_the_search(inline, scorer, words):
    with pytest.raises(harness.InputError, match=words):
        harness.compare(make_table(task="regression"), "y", metric=scorer, out="run")
    assert not Path("run").exists()


def test_a_total_gets_a_warning_and_a_mean_does_not():
    table = make_table(task="regression")
    for reduce, warns in ((np.sum, True), (np.mean, False)):
        inputs = inputs_with(loss(lambda y, p, reduce=reduce: reduce(np.abs(y - p) ** 1.5)), table)
        assert any("number of rows" in text for text in inputs.warnings) == warns


def test_a_scorers_file_gives_weighted_scores_and_the_run_outlives_it(cli):
    table = make_table(task="regression").assign(w=1 + np.arange(150) % 5)
    save("train.csv", table)
    source = "from sklearn.metrics import *\n"
    source += "SCORER = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)"
    save("Pinball.py", source)
    save("d/t.toml", 'train = "../train.csv"\ntarget = "y"\nweight = "w"\nmetric = "../Pinball.py"')
    flags = "--dataset d/t.toml --models ridge,knn --trials 2 --folds 2 --out run"
    assert "pinball loss (weighted)" in cli(f"all {flags}").out
    assert (summary()["metric"], summary()["weighted"]) == ("pinball", True)
    cli("predict train.csv --to p.csv --interval 0.8 --out run")
    assert list(pd.read_csv("p.csv")) == ["id", "y_q0.9", "y_low", "y_high"]
    oof, before = harness.load("run").oof(), board()
    assert before.cv.iloc[0] == pytest.approx(
        metrics.mean_pinball_loss(table.y, oof.prediction, alpha=0.9, sample_weight=table.w)
    )
    cli("init --dataset d/t.toml --to again.toml")
    assert tomllib.loads(Path("again.toml").read_text())["metric"] == "Pinball.py"
    save("Pinball.py", source.replace("0.9", "0.8"))
    assert "differs in the quantiles" in cli(f"all {flags}", 2).err
    Path("Pinball.py").unlink()
    cli("search --out run")
    cli("report --out run")
    assert board().equals(before)


def test_a_trial_on_which_the_scorer_fails_is_a_failed_trial(inline):
    def picky(y, p):
        assert len(set(p.round(12))) > 2
        return np.mean(np.abs(p - (y == "yes")) ** 2.1)

    scorer = make_scorer(picky, response_method="predict_proba", greater_is_better=False)
    run = harness.compare(make_table(), "y", metric=scorer, models="ridge", trials=1, folds=2, out="run")
    assert run.leaderboard.set_index("model").status.to_dict() == {"ridge": "ok", "baseline": "failed"}
    assert all(
        "picky raises AssertionError" in each for each in (repr(run), Path("run/harness.log").read_text())
    )


def opaque_f2(y, predicted):
    return metrics.fbeta_score(y, predicted, beta=2)


@pytest.mark.parametrize(
    ("scorer", "stated", "positive", "scored", "words"),
    [
        (make_scorer(metrics.fbeta_score, beta=2), "2", "2", 2, None),
        (make_scorer(metrics.fbeta_score, beta=2), None, "1", 1, None),
        (make_scorer(metrics.fbeta_score, beta=2, pos_label=2), None, "2", 2, "The positive class is '2'"),
        (make_scorer(metrics.fbeta_score, beta=2, pos_label=2), "1", "1", 2, "pos_label or --positive"),
        (make_scorer(opaque_f2), "2", "2", 1, "The scorer takes '1' for the positive class"),
    ],
)
def test_the_scorer_and_the_run_have_one_positive_class_or_a_warning(scorer, stated, positive, scored, words):
    table = make_table().assign(y=lambda rows: 1 + (rows.y == "yes"))
    inputs, guess = inputs_with(scorer, table, positive=stated), (table.a > 1).to_numpy(int)
    right = metrics.fbeta_score(table.y, 1 + guess, beta=2, pos_label=scored)
    assert inputs.rows.objective.positive_label == positive
    assert inputs.rows.unsplit_truth.score(np.eye(2)[guess]) == pytest.approx(right)
    assert words in str(inputs.warnings) if words else "positive" not in str(inputs.warnings)


def test_a_scorer_can_use_a_series_methods():
    table = make_table(task="regression").assign(w=2.0)
    scorer = loss(lambda y, p, sample_weight: (y - p).abs().mul(sample_weight.pow(2)).median())
    assert inputs_with(scorer, table, weight="w").rows.unsplit_truth.score(
        table.y.to_numpy() + 3
    ) == pytest.approx(12)
    with pytest.raises(harness.InputError, match=r"no attribute 'mediun'\. Check that it suits"):
        inputs_with(loss(lambda y, p: (y - p).abs().mediun()), table)


@pytest.mark.parametrize(
    "scorer", ["neg_mean_absolute_percentage_error", loss(lambda y, p: np.mean(np.abs((y - p) / y)))]
)
def test_a_percentage_error_is_refused_only_where_the_target_has_zeros(scorer):
    table = make_table(task="regression")
    assert inputs_with(scorer, table).rows.goal.metric_name == "mape"
    with pytest.raises(
        harness.InputError, match=r"divides by the target, which is 0 in 2 rows.*--metric mae"
    ):
        inputs_with(scorer, table.assign(y=table.y.mask(table.index < 2, 0)))


def test_a_scorer_that_refuses_0_gets_predictions_above_it(inline):
    table = make_table().assign(y=lambda rows: np.random.default_rng(0).poisson(np.exp(1.5 * rows.a)))
    options = {"task": "regression", "models": "ridge", "trials": 2, "folds": 2}
    run = harness.compare(table, "y", metric="neg_mean_poisson_deviance", **options)
    assert run.leaderboard.status.eq("ok").all() and run.predict(table, "ridge").min() > 0
