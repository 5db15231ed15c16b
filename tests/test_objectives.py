"""A run answers the question that its metric asks: counts, quantiles and ordered classes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor, QuantileRegressor
from sklearn.pipeline import make_pipeline

import harness
from harness.prepare.objects import as_files
from tests.support import board, inputs_of, make_table, save, trials_of, workspace_for

pytestmark = [pytest.mark.usefixtures("inline"), pytest.mark.filterwarnings("ignore::UserWarning")]
GRADES = ["none", "mild", "bad", "severe"]
QUICK = {"trials": 1, "folds": 3}


def table(kind, rows=600, seed=0):
    random, found = np.random.default_rng(seed + 50), make_table(rows, seed=seed)
    found["years"], rate = random.uniform(0.1, 2, rows).round(2), np.exp(0.7 * found.a - 0.5)
    y = {
        "counts": lambda: random.poisson(rate * found.years),
        "amounts": lambda: random.gamma(2, 50 * rate),
        "grades": lambda: np.array(GRADES)[np.digitize(found.a + random.normal(size=rows), [-0.5, 0.8, 1.8])],
    }
    return found.assign(y=y[kind]())


def loss(function, **keywords):
    return metrics.make_scorer(function, greater_is_better=False, **keywords)


def kappa(y, predicted, **keywords):
    return metrics.cohen_kappa_score(y, predicted, labels=GRADES, weights="quadratic", **keywords)


def pinball(y, predicted, **keywords):
    levels = zip(predicted.T, (0.1, 0.5, 0.9), strict=True)
    return np.mean([metrics.mean_pinball_loss(y, each, alpha=level, **keywords) for each, level in levels])


def tweedie(y, predicted, **keywords):
    return metrics.mean_tweedie_deviance(y, predicted, power=1.3, **keywords)


QUESTIONS = {
    "exposure": ("counts", {"exposure": "years"}, metrics.mean_poisson_deviance),
    "tweedie": ("amounts", {"power": 1.3}, tweedie),
    "gamma": ("amounts", {"metric": "gamma_deviance"}, metrics.mean_gamma_deviance),
    "mape": ("amounts", {"metric": "mape"}, metrics.mean_absolute_percentage_error),
    "mae": ("amounts", {"metric": "mae"}, metrics.mean_absolute_error),
    "quantiles": ("amounts", {"quantiles": "0.9,0.1,0.5"}, pinball),
    "order": ("grades", {"order": GRADES}, kappa),
}


@pytest.mark.parametrize(
    ("question", "split"),
    [
        ("exposure", "group"),
        ("quantiles", "time_column"),
        ("order", "group"),
        ("tweedie", "slices"),
        ("gamma", "slices"),
        ("mape", "slices"),
    ],
)
@pytest.mark.slow(one_in=5)
def test_each_question_is_scored_as_scikit_learn_would_and_works_with_the_rest(
    cli, exported, question, split
):
    kind, flags, function = QUESTIONS[question]
    train, test = (
        table(kind, n, seed).assign(w=lambda t: 1 + t.index % 2, part=lambda t: t.index // 10)
        for seed, n in enumerate((1200, 50))
    )
    options = {"models": "ridge,lightgbm", "weight": "w", split: "part", **QUICK, **flags}
    run = harness.compare(save("t.csv", train), "y", test=save("u.csv", test), out="run", **options)
    predicted = run.predict(test)
    assert run.summary["beats_baseline"] and run.leaderboard.status.eq("ok").all()
    assert run.summary["test"] == pytest.approx(function(test.y, predicted, sample_weight=test.w))

    cli("predict u.csv --to p.csv --out run")
    columns = ["y_q0.1", "y_q0.5", "y_q0.9"] if question == "quantiles" else "y"
    served = exported(run).predict(test)
    ways = [each[columns] for each in (pd.read_csv("p.csv"), pd.read_csv("run/submission.csv"), served)]
    for way in [*ways, run.pipeline().predict(test), harness.load("run").predict(test)]:
        assert np.ravel(way).tolist() == pytest.approx(predicted.ravel().tolist())
    reasons = run.explain(test[:1])
    assert reasons.drop(columns=["id", "prediction"]).sum(axis=1)[0] == pytest.approx(reasons.prediction[0])
    assert clone(run.pipeline()).fit(train, train.y).predict(test).shape == predicted.shape

    before = board()
    cli(re.search(r"^harness (.*)", Path("run/leaderboard.md").read_text(), re.M)[1])
    assert board().equals(before) and harness.diff(run, "run").difference == 0
    assert not re.search(r"\bnan\b", Path("run/report.html").read_text())


@pytest.mark.parametrize("family", ["lightgbm", "xgboost", "catboost", "hist_gradient_boosting", "mlp"])
@pytest.mark.parametrize("question", ["exposure", "tweedie", "gamma", "mae", "quantiles"])
@pytest.mark.slow(one_in=5)
def test_a_family_with_the_loss_is_fitted_to_it(family, question):
    kind, flags, _ = QUESTIONS[question]
    workspace = workspace_for(table(kind, 800), models=family, folds=2, **flags)
    found = workspace.problem.families[family]
    found.starts[0] |= {
        key: 40 for key in ("n_estimators", "iterations", "max_iter") if key in found.starts[0]
    }
    assert found.loss and trials_of(workspace, family)[0].cv < 0.97 * trials_of(workspace, "baseline")[0].cv


def test_a_count_is_proportional_to_its_exposure_adds_up_and_has_whole_intervals():
    rows = table("counts", 1500)
    own = make_pipeline(make_column_transformer(("passthrough", ["a"])), PoissonRegressor(alpha=0))
    run = harness.compare(
        rows, "y", exposure="years", models="glm,ridge", estimators={"own": own}, out="run", **QUICK
    )
    assert (
        run.summary["metric"] == "poisson_deviance"
        and "Actual against expected" in Path("run/leaderboard.md").read_text()
    )
    for model in run.leaderboard.model:
        assert run.predict(rows.assign(years=rows.years * 3), model) == pytest.approx(
            3 * run.predict(rows, model)
        )
        assert run.oof(model).prediction.sum() == pytest.approx(rows.y.sum(), rel=0.02)
    assert run.predict(rows, "baseline") == pytest.approx(rows.years * rows.y.sum() / rows.years.sum())
    low, high = run.predict_interval(new := table("counts", 1000, 1), 0.9).T
    # Whole ends hold more than they promise, even those of the true distribution.
    by_truth = new.y.between(*poisson(new.years * np.exp(0.7 * new.a - 0.5)).interval(0.9)).mean()
    assert not (np.r_[low, high] % 1).any() and 0.88 < new.y.between(low, high).mean() <= by_truth


def test_quantiles_hold_and_never_cross_also_in_a_family_without_that_loss():
    run = harness.compare(
        table("amounts", 1500), "y", quantiles=[0.5, 0.52, 0.9], models="ridge,lightgbm", **QUICK
    )
    new = table("amounts", 3000, 1)
    for model in run.leaderboard.model:
        predicted = run.predict(new, model)
        assert (np.diff(predicted) >= 0).all()
        assert (new.y.to_numpy()[:, None] <= predicted).mean(axis=0) == pytest.approx(
            [0.5, 0.52, 0.9], abs=0.04
        )
    held_out = run.oof("ensemble")
    assert list(held_out)[-3:] == ["y_q0.5", "y_q0.52", "y_q0.9"]
    assert (held_out.actual <= held_out["y_q0.9"]).mean() == pytest.approx(0.9, abs=0.0015)


def test_one_quantile_is_flat_and_a_users_model_of_it_competes():
    own = make_pipeline(
        make_column_transformer(("passthrough", ["a"])), QuantileRegressor(quantile=0.9, alpha=0)
    )
    rows = table("amounts", 300)
    run = harness.compare(rows, "y", quantiles=0.9, models="ridge", estimators={"own": own}, **QUICK)
    assert run.predict(rows, "own") == pytest.approx(clone(own).fit(rows, rows.y).predict(rows))


@pytest.mark.parametrize(
    ("classes", "asked", "metric"),
    [
        (GRADES, {}, "quadratic_kappa"),
        (GRADES, {"metric": "accuracy"}, "accuracy"),
        (GRADES[:2], {}, "accuracy"),
    ],
)
def test_an_ordered_category_of_three_classes_or_more_defaults_to_kappa(classes, asked, metric):
    rows = (
        table("grades", 100).query("y in @classes").astype({"y": pd.CategoricalDtype(classes, ordered=True)})
    )
    run = harness.compare(rows, "y", models="ridge", **QUICK, **asked)
    assert run.summary["metric"] == metric
    assert metric == "accuracy" or list(run.pipeline().classes_) == GRADES


def test_regression_on_ranks_competes_with_the_classifier_and_the_cut_points_serve_kappa():
    rows = table("grades").astype({"y": pd.CategoricalDtype(GRADES, ordered=True)})
    run = harness.compare(rows, "y", metric="quadratic_kappa", models="knn", trials=3, folds=3)
    assert {each.config["target"] for each in run._stored.trials["knn"].values()} == {"ranks", "classes"}
    held_out = run.oof("knn")
    likeliest = np.array(run.pipeline().classes_)[held_out.iloc[:, -4:].to_numpy().argmax(axis=1)]
    assert kappa(held_out.actual, held_out.prediction) == pytest.approx(
        run.leaderboard.set_index("model").cv["knn"]
    )
    assert kappa(held_out.actual, held_out.prediction) > kappa(held_out.actual, likeliest)


@pytest.mark.parametrize(
    ("kind", "scorer", "metric", "parameter"),
    [
        ("amounts", loss(metrics.mean_pinball_loss, alpha=0.85), "pinball", {"quantiles": (0.85,)}),
        (
            "amounts",
            loss(lambda y, p: np.maximum(0.3 * (y - p), 0.7 * (p - y)).mean()),
            "pinball",
            {"quantiles": (0.3,)},
        ),
        ("amounts", loss(tweedie), "tweedie_deviance", {"power": 1.3}),
        ("amounts", loss(metrics.mean_absolute_percentage_error), "mape", {}),
        ("counts", loss(metrics.mean_poisson_deviance), "poisson_deviance", {"power": 1}),
        (
            "grades",
            metrics.make_scorer(metrics.cohen_kappa_score, weights="quadratic", labels=GRADES),
            "quadratic_kappa",
            {"labels": tuple(GRADES)},
        ),
        ("grades", loss(metrics.brier_score_loss, response_method="predict_proba"), "brier", {}),
    ],
)
def test_a_scorer_that_equals_a_metric_at_any_level_or_power_is_that_metric(kind, scorer, metric, parameter):
    goal = inputs_of(table(kind), scorer=as_files({"metric": scorer}, Path())[0]["metric"]).rows.goal
    assert (
        goal.metric_name == metric and not goal.scorer and parameter.items() <= vars(goal.objective).items()
    )


@pytest.mark.parametrize(("penalty", "power", "shift"), [(9, 1.8, 0.9), (1, 1.8, 0), (9, 1.1, 1.2)])
@pytest.mark.slow(one_in=3)
def test_predictions_are_shifted_where_a_scorer_clearly_prefers_that(penalty, power, shift):
    scorer = loss(lambda y, p: np.mean(np.where(y > p, penalty, 1) * np.abs(y - p) ** power))
    run = harness.compare(make_table(600, "regression"), "y", metric=scorer, models="ridge", **QUICK)
    new = make_table(2_000, "regression", 1)
    assert np.mean(run.predict(new, "ridge") - new.y) == pytest.approx(shift, abs=0.3)
    assert run.summary["estimate_low"] < run.check(new)["score"] < run.summary["estimate_high"]


@pytest.mark.parametrize(
    ("kind", "cell", "flags", "words"),
    [
        ("counts", ("y", -1), {"exposure": "years"}, "line 5, column 'y': -1 is negative"),
        (
            "counts",
            ("years", 0),
            {"exposure": "years"},
            "line 5, column 'years': every row needs an exposure",
        ),
        ("amounts", ("y", 0), {"metric": "gamma_deviance"}, "line 5.*not above 0"),
        ("amounts", ("y", 0), {"metric": "mape"}, "line 5.*--metric mae"),
        (
            "grades",
            ("y", "awful"),
            {"order": GRADES},
            "line 5, column 'y': the class 'awful' is not in --order",
        ),
        ("grades", None, {"metric": "quadratic_kappa"}, "needs the order"),
        ("counts", None, {"exposure": "years", "quantiles": "0.9"}, "Only a mean is proportional"),
        ("counts", None, {"quantiles": "0.9", "metric": "rmse"}, "scored by the metric pinball"),
        ("counts", None, {"power": 1.2, "metric": "rmse"}, "--power belongs to"),
        ("grades", None, {"order": GRADES, "exposure": "years"}, "for a numeric target"),
    ],
)
def test_a_question_without_meaning_is_refused_with_its_row(kind, cell, flags, words):
    rows = table(kind, 100)
    if cell:
        rows.loc[3, cell[0]] = cell[1]
    with pytest.raises(harness.InputError, match=words):
        inputs_of(rows, **flags)
