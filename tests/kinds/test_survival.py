"""The time to an event: its metrics, its models, reading it, and its report."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.base.errors import InputError
from harness.fitting.final import fit_on_all_rows
from harness.kinds.survival import Survival
from harness.kinds.survival.cox import Cox, PartialLikelihood
from harness.kinds.survival.curves import Curves, as_records
from harness.kinds.survival.times import usual_times
from harness.question.truth import Goal, Truth
from tests.cohort import brier, concordance, kaplan_meier, make_cohort
from tests.support import inputs_of, said, save, trials_of, workspace_for

AT = (30.0, 100.0)
QUICK = {"event": "died", "at": AT, "trials": 1, "folds": 2}


def true_values(table):
    return table[["y", "died"]].to_numpy(float)


def score(metric, table, risks, weights=None, at=AT):
    return Truth.plain(Goal(Survival(at, ("died",)), metric), true_values(table), weights).score(risks)


def read(table, **settings):
    return inputs_of(table, **{"event": "died"} | settings)


# Metrics


def test_the_metrics_have_the_values_of_scikit_survival_with_tied_times_and_risks():
    """The figures are those of its version 0.28."""
    table, risks = make_cohort(200, 0, 10), np.sort(np.random.default_rng(0).random((200, 2)).round(1))
    assert score("integrated_brier", table, risks) == pytest.approx(0.275042326239847, abs=1e-12)
    assert score("concordance", table, risks) == pytest.approx(0.5387187062665215, abs=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_the_metrics_follow_their_definitions_and_a_weight_of_two_is_the_row_twice(seed):
    table, random = make_cohort(80, seed, (1e-6, 10, 25)[seed % 3]), np.random.default_rng(seed)
    risks, weights = np.sort(random.random((80, 2)).round(1 + seed)), random.integers(1, 4, 80)
    rows, repeated = table.loc[table.index.repeat(weights)], risks.repeat(weights, axis=0)
    assert score("integrated_brier", table, risks, weights) == pytest.approx(
        brier(rows.y, rows.died, repeated, AT)
    )
    assert score("concordance", table, risks, weights) == pytest.approx(
        concordance(rows.y, rows.died, repeated.mean(axis=1))
    )
    observed = [kaplan_meier(table.y, table.died, each) for each in AT]
    assert Curves(true_values(table)).observed(AT).mean(axis=0) == pytest.approx(observed)


def test_a_study_is_scored_at_its_end_and_not_past_it():
    table = pd.DataFrame({"y": [10, 52, 52, 52], "died": [1, 1, 0, 0]})
    risks = np.array([[0.9], [0.6], [0.3], [0.2]])
    assert score("integrated_brier", table, risks, at=(52,)) == pytest.approx((0.01 + 0.16 + 0.09 + 0.04) / 4)
    assert np.isnan(score("integrated_brier", table, risks, at=(53,)))


def test_the_spread_of_concordance_between_blocks_is_that_between_cohorts():
    scores, errors = [], []
    for seed in range(150):
        table = make_cohort(200, seed)
        truth = Truth(
            Goal(Survival(AT), "concordance"),
            true_values(table),
            np.ones(200),
            np.zeros(200, int),
            np.arange(200),
            200,
        )
        sums = truth.tally(table[["a"]].to_numpy(), None)
        scores.append(truth.combine(sums.sum(axis=0)))
        errors.append(np.sqrt(199 * truth.combine(sums.sum(axis=0) - sums).var()))
    assert np.mean(errors) == pytest.approx(np.std(scores), rel=0.15)


# Models


@pytest.mark.parametrize(
    ("unit", "is_clustered", "coefficients", "errors"),
    [
        (10, False, [0.839923, -0.059019], [0.111399, 0.090806]),
        (1e-6, True, [0.821556, -0.068861], [0.108394, 0.078243]),
    ],
)
def test_cox_without_a_penalty_has_the_figures_of_lifelines(unit, is_clustered, coefficients, errors):
    """They are those of its version 0.30."""
    table = make_cohort(200, 0, unit)
    X, y = table[["a", "b"]].to_numpy(), as_records(true_values(table))
    weights, clusters = (1.0 + np.arange(200) % 3, np.arange(200) // 2) if is_clustered else (None, None)
    model = Cox(penalty=0).fit(X, y, weights)
    assert model.coef_ == pytest.approx(coefficients, abs=1e-5)
    covariance = PartialLikelihood(y, weights).covariance(X, model.predict(X), 0, clusters)
    assert np.sqrt(np.diag(covariance)) == pytest.approx(errors, abs=1e-5)


FAMILIES = ["lightgbm", "cox", "cox_boosting", "proportional_odds", "survival_forest", "linear_svm"]


@pytest.mark.parametrize(("family", "unit"), list(zip(FAMILIES, [1, 25, 1, 25, 1, 25], strict=True)))
def test_a_family_learns_risks_that_are_calibrated_and_never_fall(family, unit):
    table, at = make_cohort(500, 0, unit), [25, 50, 125]
    workspace = workspace_for(table, event="died", at=at, models=family, folds=2)
    trial, baseline = trials_of(workspace, family)[0], trials_of(workspace, "baseline")[0]
    assert trial.cv < 0.85 * baseline.cv
    observed = [kaplan_meier(table.y, table.died, each) for each in at]
    assert trial.predictions.mean(axis=0) == pytest.approx(observed, abs=0.04)
    assert fit_on_all_rows(workspace, baseline)[0].train[0] == pytest.approx(observed)
    for risks in (trial.predictions, fit_on_all_rows(workspace, trial)[0].train):
        assert (np.diff(risks) >= 0).all() and risks.min() >= 0 and risks.max() <= 1


@pytest.mark.parametrize("limits", [{"_MOST_SURVIVED": 0}, {"_MOST_CELLS": 0, "_ENOUGH_ROWS": 2_000}])
def test_hazards_from_a_sample_of_the_periods_need_no_calibration(monkeypatch, limits):
    for name, limit in limits.items():
        monkeypatch.setattr(f"harness.kinds.survival.hazards.{name}", limit)
    monkeypatch.setattr(Survival, "adjusted", lambda self, values, numbers: values)
    table = make_cohort(3_000)
    workspace = workspace_for(table, event="died", at=AT, models="logistic_regression", folds=2)
    observed = [kaplan_meier(table.y, table.died, each) for each in AT]
    assert trials_of(workspace, "logistic_regression")[0].predictions.mean(axis=0) == pytest.approx(
        observed, abs=0.03
    )


def test_a_model_holds_no_time_of_a_training_row():
    table = make_cohort(200, 0, 1e-6)
    for family in ("cox", "proportional_odds", "logistic_regression", "baseline"):
        workspace = workspace_for(
            table, event="died", at=AT, models="cox,proportional_odds,logistic_regression", folds=2
        )
        content = fit_on_all_rows(workspace, trials_of(workspace, family)[0])[1]
        assert pickle.loads(content) and not any(each.tobytes() in content for each in table.y.to_numpy())


OWN = """\
import numpy as np
from sklearn.base import BaseEstimator

class Curve:
    domain = (0, 80)

    def __init__(self, rate):
        self.rate = rate

    def __call__(self, times):
        assert max(times) <= 80
        return np.exp(-self.rate * times)

class Exponential(BaseEstimator):
    def fit(self, X, y):
        self.rate_ = y["event"].sum() / y["time"].sum()
        return self

    def predict(self, X):
        return self.rate_ * np.exp(np.asarray(X["a"]))

    def predict_survival_function(self, X):
        return np.array([Curve(each) for each in self.predict(X)])
"""


def test_an_estimator_in_the_style_of_scikit_survival_competes_as_it_is(inline):
    names, table = {"__name__": "__main__"}, make_cohort()
    exec(OWN, names)
    run = harness.compare(table, "y", **QUICK, models="cox", estimators={"mine": names["Exponential"]()})
    rates = table.died.sum() / table.y.sum() * np.exp(table.a.to_numpy())
    assert run.predict(table, model="mine") == pytest.approx(1 - np.exp(-np.outer(rates, [30, 80])))


# Reading


@pytest.mark.parametrize(
    ("event", "censored", "settings"),
    [
        ("Dead", "alive", {}),
        (True, False, {}),
        ("Y", "n", {}),
        (2, 1, {"positive": 2}),
        ("relapse", "no relapse", {}),
        (0, 1, {"positive": 0}),
    ],
)
def test_a_status_is_read_however_it_is_spelt(event, censored, settings):
    table = make_cohort(60)
    spelt = table.assign(died=table.died.map({1: event, 0: censored}))
    found = read(spelt, test=spelt, **settings)
    assert found.data.y.tolist() == found.labels.y.tolist() == true_values(table).tolist()


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda t: t.assign(y=t.y.mask(t.index == 3, -2)), {}, "line 5.*-2 is negative"),
        (lambda t: t.assign(died=t.died.mask(t.index == 3)), {}, "line 5.*status is unknown"),
        (lambda t: t.assign(died=0), {}, "has no event"),
        (lambda t: t.assign(died=t.died + 1), {}, "unclear.*--positive 2"),
        (lambda t: t.rename(columns={"died": "censored"}), {"event": "censored"}, "unclear"),
        (lambda t: t.assign(died=t.died * (1 + t.index % 2)), {"positive": 1}, "competing risk"),
        (lambda t: t.assign(y="2024-01-31"), {}, "holds dates"),
        (lambda t: t, {"at": [30, 900]}, "No row reached the time 900"),
        (lambda t: t, {"at": "a year"}, "--at takes up to 20 numbers"),
        (lambda t: t, {"event": "y"}, "both name"),
        (lambda t: t, {"weight": "died"}, "--event and --weight"),
        (lambda t: t, {"metric": "rmse"}, "this metric"),
        (lambda t: t.rename(columns={"died": "CNSR"}), {"event": "CNSR"}, "unclear"),
        (lambda t: t, {"horizon": 3}, "does not go with --horizon"),
        (lambda t: t, {"other_targets": ["a"]}, "several targets"),
        (lambda t: t, {"event": None, "at": 30}, "with --event"),
    ],
)
def test_what_cannot_be_answered_gets_its_error(change, settings, message):
    with pytest.raises(InputError, match=message):
        read(change(make_cohort(60)), **settings)


def test_a_third_status_in_new_rows_is_never_taken_for_censored():
    table = make_cohort(60)
    with pytest.raises(InputError, match="'2' is no status"):
        read(table, test=table.assign(died=table.died * 2))
    assert "so its rows are not scored" in said(read(table, test=table.drop(columns="died")))


@pytest.mark.parametrize(
    ("time", "status"), [("rfstime", "status"), ("tenure", "churn"), ("OS_MONTHS", "OS_STATUS")]
)
def test_a_time_beside_a_status_gets_the_question_with_no_flag(time, status):
    table = make_cohort(100).rename(columns={"y": time, "died": status})
    found = inputs_of(table, time)
    assert [(each.kind, each.undo) for each in found.decisions] == [("event", f"--keep {time}")]
    assert found.rows.goal.metric_name == "integrated_brier" and status not in found.data.features
    assert inputs_of(table, time, metric="concordance", at=50).rows.goal.objective.times == (50,)
    for unclear in (table.assign(death=table[status]), table.rename(columns={status: "cens"})):
        with pytest.raises(InputError, match="--event"):
            inputs_of(unclear, time)


@pytest.mark.parametrize(
    ("name", "scale", "times"),
    [("t", 1, (25, 50, 75, 100)), ("days", 10, (365, 730, 1095)), ("t", 0.01, (0.25, 0.5, 0.75, 1))],
)
def test_the_usual_times_are_round_and_reached(name, scale, times):
    assert usual_times(true_values(make_cohort(2_000)) * [scale, 1], name) == times


def test_what_was_recorded_at_the_end_of_follow_up_is_left_out_and_the_date_of_entry_is_not():
    table, random = make_cohort(400), np.random.default_rng(0)
    exit_day = np.where(table.died, random.integers(200, 900, 400), 900)
    entered = pd.Timestamp("2020-01-01") + pd.to_timedelta(exit_day - table.y, "D")
    fee, relapse = random.uniform(20, 120, 400).round(2), np.minimum(table.y, random.integers(1, 150, 400))
    table = table.assign(fee=fee)
    leaks = {
        "last_seen": entered + pd.to_timedelta(table.y, "D"),
        "paid": fee * table.y,
        "weeks_in": table.y / 7,
        "cause": np.where(table.died, "heart", None),
        "band": pd.cut(table.y, [0, 12, 50, 999]).astype(str),
        "job_in_week_30": np.where(table.y >= 30, random.choice(["yes", "no"], 400), None),
        "relapse": random.integers(2, size=400),
        "second": relapse,
        "had_second": (relapse < table.y).astype(int),
    }
    found = read(table.assign(entered=entered, **leaks), shuffle=True)
    assert {each.column for each in found.decisions} == {*leaks}
    assert (
        read(table.assign(entered=entered, last_seen=leaks["last_seen"])).settings.time_column != "last_seen"
    )
    at_the_close = pd.Timestamp("2024-01-01") - pd.to_timedelta(
        np.where(table.died, random.uniform(table.y, 201), table.y), "D"
    ).round("D")
    assert not read(table.assign(entered=at_the_close)).decisions


# The report, and afterwards


def cells_after(title, page):
    lines = re.search(rf"{title}.*?\n(\|.*?)\n\n", page, re.DOTALL)[1].splitlines()[2:]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_figures_on_the_page_are_those_of_the_predictions(inline):
    table = make_cohort(400).assign(site=np.resize(["north", "south"], 400))
    is_cut = (
        (table.site == "south") & (table.y > 40) & (table.index % 4 == 1)
    )  # So censoring differs by site.
    table = table.assign(y=table.y.mask(is_cut, 40), died=table.died.mask(is_cut, 0))
    run = harness.compare(table, "y", **QUICK, models="cox", readable=True, protected="site", out="run")
    page, rows = Path("run/leaderboard.md").read_text(), run.oof()
    risks = rows[["y_by30", "y_by100"]]
    assert run.leaderboard.cv[0] == pytest.approx(brier(rows.actual, rows.died, risks, AT))
    assert cells_after("All rows together", page) == [
        [f"{at:g}", f"{risks[name].mean():.1%}", f"{kaplan_meier(table.y, table.died, at):.1%}"]
        for at, name in zip(AT, risks, strict=True)
    ]
    thirds = [table[(risks.mean(axis=1).rank() - 1) * 3 // 400 == each] for each in range(3)]
    assert [line[1:] for line in cells_after("Rows at risk", page)] == [
        [str((own.y >= at).sum()) for at in (0, *AT)] for own in thirds[::-1]
    ]
    assert f"low risk {1 - kaplan_meier(thirds[0].y, thirds[0].died, 100):.1%}" in page
    by_site = [kaplan_meier(own.y, own.died, 100) for _, own in table.groupby("site")]
    assert pd.read_csv("run/groups.csv").sort_values("value").mean_observed.tolist() == pytest.approx(
        by_site, abs=1e-4
    )

    # A hazard ratio is that of the cumulative hazards of two rows that differ in one column.
    ratios = {(line[0], line[1].split()[0]): line[2:] for line in cells_after("Hazard ratios of cox", page)}
    usual, row = table.colour.mode()[0], table.iloc[[0] * 3]
    other = next(each for each in ("red", "blue") if each != usual)
    hazards = -np.log1p(-run.predict(row.assign(a=[0, 1, 0], colour=[usual, usual, other]))[:, 0])
    assert [ratios["a", "for"][0], ratios["colour", other][0]] == [
        f"{each:.3f}" for each in hazards[1:] / hazards[0]
    ]
    low, high = map(float, ratios["a", "for"][1].split(" to "))
    assert low < np.e < high < 1.5 * low

    reasons = run.explain(table[:3])
    assert reasons.prediction.tolist() == pytest.approx(run.predict(table[:3])[:, 1].tolist())
    assert pd.read_csv("run/importance.csv").iloc[0, 0] == "a"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_allows_for_shorter_follow_up_and_sees_a_higher_risk(inline):
    run, new = harness.compare(make_cohort(800), "y", **QUICK, models="cox"), make_cohort(1_500, 1)

    def until(rows, ends):
        return rows.assign(y=np.minimum(rows.y, ends), died=rows.died * (rows.y <= ends))

    assert run.check(until(new, np.random.default_rng(0).uniform(0, 130, len(new))))["holds"]
    recent = run.check(until(new, 50))
    assert recent["score"] is None and "was followed up to the time 100" in " ".join(recent["warnings"])
    assert run.check(until(new.assign(y=new.y / 2.5), 50))["holds"] is False


@pytest.mark.parametrize("readable", [False, True])
def test_cox_holds_monotone_columns_of_any_size_with_gaps(inline, readable):
    table = make_cohort(400)
    table = table.assign(b=(table.a + table.b).mask(table.index % 9 == 0), a=table.a * 1e5 + 1e6)
    run = harness.compare(table, "y", **QUICK, models="cox", monotone="a:+,b:-", readable=readable, out="run")
    assert run.summary["model"] == "cox" and run.summary["estimate"] < 0.85 * run.summary["baseline"]
    rows = table.iloc[[1, 1]]
    assert (np.diff(run.predict(rows.assign(b=[0, 1])), axis=0) <= 0).all()
    assert ("for each rise of 100000" in Path("run/leaderboard.md").read_text()) == readable


def test_importance_is_measured_though_the_latest_period_is_too_recent_to_score(inline):
    table, age = make_cohort(600), np.linspace(250, 1, 600).round()
    table = table.assign(day=-age, y=np.minimum(table.y, age), died=table.died * (table.y <= age))
    harness.compare(table, "y", **QUICK | {"folds": 4}, models="cox", time_column="day", out="run")
    assert pd.read_csv("run/importance.csv").iloc[0, 0] == "a"


@pytest.mark.slow
def test_a_dataset_file_asks_the_same_question(cli):
    save("t.csv", make_cohort().rename(columns={"y": "days"}))
    cli("init --train t.csv --target days --to d.toml")
    assert re.search(r'event = "died" +# Made this a time to an event', Path("d.toml").read_text())
    cli("all --dataset d.toml --metric concordance --models cox --trials 1 --folds 2 --out run")
    rows = harness.load("run").oof()
    by_fold = [
        concordance(own.actual, own.died, own.filter(like="_by").mean(axis=1))
        for _, own in rows.groupby("fold")
    ]
    assert min(by_fold) < harness.load("run").leaderboard.cv[0] < max(by_fold)


def test_a_schema_that_filters_columns_keeps_the_status(cli):
    schema = "SCHEMA = pa.DataFrameSchema({'a': pa.Column()}, strict='filter')"
    save("checks.py", f"import pandera.pandas as pa\n{schema}")
    save(
        "t.csv", pd.DataFrame({"a": np.arange(200) % 7, "y": np.arange(200) + 1, "ended": np.arange(200) % 2})
    )
    save("t.toml", 'train = "t.csv"\ntarget = "y"\nevent = "ended"\nchecks = "checks.py"')
    assert "time to an event" in cli("validate --dataset t.toml").out
