from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import harness
from harness.fitting.results import Trial
from harness.kinds.classes import TwoClasses
from harness.kinds.classes.metrics import METRICS
from harness.question.folds import FoldPlan, assign_folds
from harness.question.kind import kinds_by_metric
from harness.question.rows import RowMetadata, Rows
from harness.question.scorers import Scorer
from harness.question.truth import Goal
from harness.stats import ensemble, resampling
from harness.stats.ranking import rank
from tests.support import make_table, trials_of, workspace_for


def rows_of(y, metric="accuracy", groups=None, repeats=1):
    goal = (
        Goal(kinds_by_metric()[metric](), metric)
        if y.dtype == float
        else Goal(TwoClasses(("a", "b")), metric)
    )
    return Rows(
        goal,
        y,
        assign_folds(y, goal.objective.stratifies, groups, None, FoldPlan(), repeats, 0),
        RowMetadata(groups=groups),
    )


def ranked(rows, **families):
    def values(by_row):
        return (np.column_stack([1 - by_row, by_row]) if rows.objective.labels else by_row)[rows.predicted]

    trials = {
        name: [Trial(name, n, {}, values=values(v)) for n, v in enumerate(each)]
        for name, each in families.items()
    }
    ranking = rank(trials, rows)
    return ranking, {standing.name: standing for standing in ranking.standings}


@pytest.mark.parametrize(
    ("metric", "probability"), [("accuracy", 0.5), ("roc_auc", 0.5), ("mcc", 0.0), ("balanced_accuracy", 0.5)]
)
@pytest.mark.slow(one_in=4)
def test_on_noise_the_estimate_loses_the_bias_that_cv_has(metric, probability):
    found = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        rows = rows_of(random.permutation(200) % 2, metric)
        ranking, by = ranked(rows, **{name: random.random((8, 200)) for name in "abcd"})
        best_cv = max(standing.cv for standing in by.values())
        found.append([best_cv, ranking.estimate, by["ensemble"].estimate, by["a"].estimate])
    cv, verdict, ensemble, family = (np.mean(found, axis=0) - probability) / (1 - probability) / 2
    assert cv > 0.06 and abs(verdict) < 0.025 and abs(ensemble) < 0.025 and family < 0.025


@pytest.mark.in_full
def test_a_tuned_threshold_counts_as_a_choice_and_one_fixed_model_needs_no_correction():
    random = np.random.default_rng(0)
    y = (random.random(400) < 0.1).astype(int)
    probability = (0.1 + 0.05 * y + 0.05 * random.normal(size=400)).clip(0, 1)
    tuned, plain = (ranked(rows_of(y, metric), m=[probability])[1]["m"] for metric in ("f1", "roc_auc"))
    assert tuned.threshold < 0.3 and tuned.estimate < tuned.cv - 0.01
    assert plain.estimate == pytest.approx(plain.cv)


@pytest.mark.in_full
def test_ties_are_paired_so_a_small_steady_gap_is_not_one():
    random = np.random.default_rng(0)
    y, error = random.normal(size=(2, 500))
    by = ranked(rows_of(y, "rmse"), good=[y + error], steady=[y + 1.02 * error], same=[y + error])[1]
    assert by["steady"].low < by["good"].estimate < by["steady"].high
    assert not by["steady"].tied and by["same"].tied


def test_groups_are_drawn_whole_and_repeats_add_no_certainty():
    y, error = np.random.default_rng(0).normal(size=(2, 40)).repeat(10, axis=1)

    def width(**how):
        ranking = ranked(rows_of(y, "mae", **how), m=[y + error])[0]
        return ranking.high - ranking.low

    assert width(groups=np.arange(400) // 10) > 2.5 * width()
    assert width(repeats=3) == pytest.approx(width())


def test_a_perfect_score_keeps_wilsons_interval():
    y = np.arange(100) % 2
    assert ranked(rows_of(y), m=[y * 1.0])[0].low == pytest.approx(0.963, abs=0.001)


def test_the_ensemble_blends_independent_errors_and_leaves_out_junk():
    y, *errors = np.random.default_rng(0).normal(size=(4, 600))
    ranking, by = ranked(rows_of(y, "rmse"), a=[y + errors[0]], b=[y + errors[1]], junk=[y + 30 * errors[2]])
    assert ranking.standings[0].name == "ensemble" and ranking.estimate < 0.76
    assert by["ensemble"].members == pytest.approx({"a#0": 0.5, "b#0": 0.5}, abs=0.06)


def test_a_lucky_family_keeps_its_own_estimate_but_is_not_recommended():
    passed_over = 0
    for random in map(np.random.default_rng, range(8)):
        y, shared, *own = random.normal(size=(22, 120))
        equals = {f"m{n}": [y + shared + 0.1 * error] for n, error in enumerate(own)}
        ranking, by = ranked(rows_of(y, "rmse"), **equals)
        first, *others = ranking.standings
        assert first.name == "ensemble" and ranking.estimate == first.estimate
        assert [each.estimate for each in others] == sorted(each.estimate for each in others)
        assert by[others[0].name].estimate == pytest.approx(others[0].cv)
        passed_over += others[0].estimate < first.estimate
    assert passed_over >= 6


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "f1", "log_loss"])
def test_a_familys_estimate_is_the_same_alone_and_in_company(metric):
    random = np.random.default_rng(0)
    y = random.permutation(150) % 2
    families = {name: expit(2 * y - 1 + random.normal(size=(4, 150))) for name in "abc"}
    company = ranked(rows_of(y, metric), **families)[1]
    for name, trials in families.items():
        alone = ranked(rows_of(y, metric), **{name: trials})[1][name]
        assert replace(alone, tied=True, gap=None) == replace(company[name], tied=True, gap=None)


def test_a_family_is_recommended_where_picking_it_clearly_beats_the_ensemble():
    random = np.random.default_rng(0)
    y = random.permutation(400) % 2
    # Squared error favours the confident families, but the timid one is always right.
    confident = {name: [expit(3 * y - 1.5 + 3 * random.normal(size=400)) / 2 + y / 8 + 0.19] for name in "a"}
    ranking, by = ranked(rows_of(y), timid=[0.499 + 0.002 * y], b=confident["a"], **confident)
    assert ranking.standings[0].name == "timid" and ranking.estimate == 1
    assert len(by["ensemble"].members) > 1 and not by["ensemble"].tied


def test_an_ensemble_of_one_member_is_recommended_under_the_members_name():
    y, error = np.random.default_rng(0).normal(size=(2, 300))
    ranking, by = ranked(rows_of(y, "rmse"), good=[y + error], poor=[y + 20 * error])
    assert by["ensemble"].members == {"good#0": 1} and ranking.standings[0].name == "good"


def test_the_baseline_is_recommended_with_its_own_score_if_nothing_clearly_beats_it():
    random = np.random.default_rng(1)
    y = random.permutation(200) % 2
    ranking, by = ranked(
        rows_of(y, "roc_auc"), baseline=[y * 0 + 0.5], **{n: random.random((1, 200)) for n in "abcdef"}
    )
    assert max(each.estimate for each in by.values()) > 0.52
    assert (ranking.standings[0].name, ranking.beats_baseline) == ("baseline", False)
    assert ranking.estimate == pytest.approx(0.5)


@pytest.mark.parametrize(("ones", "low", "high"), [(106, 0.48, 0.52), (150, 0.749, 0.751)])
def test_the_headline_allows_for_a_majority_that_may_be_luck(ones, low, high):
    y = (np.arange(200) < ones).astype(int)
    ranking, by = ranked(rows_of(y), baseline=[np.full(200, y.mean())])
    assert by["baseline"].estimate == pytest.approx(y.mean()) and low < ranking.estimate < high


@pytest.mark.in_full
def test_the_tie_test_has_the_false_alarms_and_the_power_of_a_t_test():
    resamples = resampling.Resamples(rows_of(np.zeros(200), "mae").truth)
    found = []
    for random in map(np.random.default_rng, range(300)):
        first, second = (resamples.score(10 + errors).out_of_bag for errors in random.normal(size=(2, 200)))
        found.append([resampling.differs(first + gap, second) for gap in (0, 0.225)])
    false_alarms, power = np.mean(found, axis=0)
    assert 0.025 < false_alarms < 0.08 and 0.53 < power < 0.7  # A t-test has 0.05 and 0.61.


def test_under_mae_the_ensemble_follows_the_median_and_not_the_mean():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=1_000), random.lognormal(0, 1.2, 1_000)
    members = {"mean": [signal + noise.mean()], "median": [signal + np.median(noise)]}
    for metric, name in (("rmse", "mean"), ("mae", "median")):
        assert ranked(rows_of(signal + noise, metric), **members)[1]["ensemble"].members[f"{name}#0"] > 0.7


def test_one_wild_member_does_not_spoil_a_row():
    y, *errors = np.random.default_rng(0).normal(size=(4, 300))
    rows = rows_of(y, "rmse")
    blend = ranked(rows, **{name: [y + error] for name, error in zip("abc", errors, strict=True)})[1][
        "ensemble"
    ]
    new = {"a#0": np.array([0.0, 1.0]), "b#0": np.array([0.5, 1.2]), "c#0": np.array([1.0, 1e6])}
    usual, wild = blend.blend(rows.objective, new)
    assert usual == pytest.approx(sum(weight * new[key][0] for key, weight in blend.members.items()))
    assert 1 < wild < 2.5


@pytest.mark.slow
def test_a_random_target_with_noise_columns_and_a_500_level_category_covers_chance(inline):
    covered = 0
    for random in map(np.random.default_rng, range(4)):
        table = pd.DataFrame(random.normal(size=(1_000, 20)))
        table["level"], table["y"] = (
            [f"l{n}" for n in random.integers(500, size=1_000)],
            random.permutation(1_000) % 2,
        )
        verdict = harness.compare(table, "y", models=["ridge", "knn"], trials=2, folds=2).summary
        covered += verdict["estimate_low"] < 0.5 < verdict["estimate_high"]
        assert verdict["warnings"][0].startswith("Nothing beats the baseline")
    assert covered >= 3  # A 95% interval misses now and then.


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.slow(one_in=4)
def test_every_metric_ranks_in_its_own_direction_with_time_order(metric):
    needs, sign = METRICS[metric].needs, METRICS[metric].sign
    task = "regression" if needs == "numbers" else "binary" if metric == "f1" else "multiclass"
    table = make_table(240, task).assign(day=np.arange(240) // 4)
    order = "low,mid,top" if metric == "quadratic_kappa" else None
    workspace = workspace_for(table, metric=metric, order=order, models="ridge", time_column="day", folds=2)
    trials = {name: trials_of(workspace, name, 2) for name in ("ridge", "baseline")}
    standings = rank(trials, workspace.problem.rows).standings
    assert standings[-1].name == "baseline"
    assert (np.diff([sign * each.estimate for each in standings[1:]]) < 1e-9).all()
    assert all(each.low <= each.estimate <= each.high for each in standings)
    assert all(each.estimate > 0 for each in standings[:-1])


def test_a_headline_is_never_better_than_the_recommended_rows_estimate():
    scores = resampling.BootstrapScores(0.9, None, np.zeros(2), np.array([0.8, 0.9]))
    assert resampling.estimate(scores, rows_of(np.arange(10) % 2).truth, 10, 0.7)[0] == 0.7


def test_wilsons_interval_counts_groups_not_rows():
    y = np.arange(200) // 10 % 2
    assert ranked(rows_of(y, groups=np.arange(200) // 10), m=[y * 1.0])[0].low == pytest.approx(
        0.839, abs=0.001
    )


def test_under_log_loss_a_blend_of_underconfident_members_gets_a_lower_temperature():
    random = np.random.default_rng(0)
    logits = 3 * random.normal(size=600)
    y = (random.random(600) < expit(logits)).astype(int)
    members = {name: [expit(logits / 2 + 0.2 * random.normal(size=600))] for name in "ab"}
    assert ranked(rows_of(y, "log_loss"), **members)[1]["ensemble"].corrections["inverse_temperature"] > 1.5
    assert ranked(rows_of(y, "roc_auc"), **members)[1]["ensemble"].corrections == {}


def test_the_ensemble_follows_the_rows_weights():
    y, error = np.random.default_rng(0).normal(size=(2, 300))
    is_heavy = np.arange(300) % 2 == 0
    rows = replace(rows_of(y, "rmse"), metadata=RowMetadata(np.where(is_heavy, 50.0, 1.0)))
    by = ranked(rows, heavy=[y + error * ~is_heavy], light=[y + error * is_heavy])[1]
    assert by["ensemble"].members["heavy#0"] > 0.8


@pytest.mark.in_full
def test_the_test_range_holds_about_95_in_100_scores_on_few_new_rows():
    random = np.random.default_rng(0)
    y, error = random.normal(size=(2, 1_000))
    ranking = ranked(rows_of(y, "mae"), m=[y + error])[0]
    half = resampling.test_range_factor(1_000, 50) * (ranking.high - ranking.low) / 2
    scores = np.abs(random.normal(size=(2_000, 50))).mean(axis=1)
    assert 0.9 < np.mean(np.abs(scores - ranking.estimate) < half) < 0.98


def under(rows, **fields):
    objective = replace(rows.objective, costs=fields.pop("costs")) if "costs" in fields else rows.objective
    return replace(rows, goal=replace(rows.goal, objective=objective, **fields))


# Accuracy, as a scorer that is quicker than scikit-learn's.
ACCURACY = Scorer("", "SCORER = lambda model, X, y: (model.predict(X) == y).mean()", (0, 1), 1, "labels")


@pytest.mark.parametrize(
    "fields",
    [{"costs": ((0, 1), (1, 0))}, {"scorer": ACCURACY}, {"scorer": replace(ACCURACY, tunes_threshold=True)}],
)
@pytest.mark.slow(one_in=3)
def test_on_noise_neither_costs_nor_a_scorer_bring_the_bias_back(fields):
    found = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        rows = under(rows_of(random.permutation(200) % 2), **fields)
        ranking, by = ranked(rows, **{name: random.random((6, 200)) for name in "ab"})
        found.append([by["a"].cv, ranking.estimate, by["ensemble"].estimate, by["a"].estimate])
    cv, *estimates = rows.goal.metric.sign * (np.mean(found, axis=0) - 0.5)
    assert cv > 0.035 and max(estimates) < 0.02


@pytest.mark.parametrize(
    ("metric", "scorer"),
    [
        ("accuracy", ACCURACY),
        ("f1", Scorer("f1", "", (0, 1), 1, "labels", True)),
        ("rmse", Scorer("neg_root_mean_squared_error", sign=-1)),
    ],
)
@pytest.mark.slow(one_in=3)
def test_a_scorer_gives_the_order_and_nearly_the_interval_of_the_metric_that_it_equals(metric, scorer):
    random = np.random.default_rng(0)
    signal = random.normal(size=600)
    y = signal + random.normal(size=600)
    families = {f"m{noise}": [signal + noise * random.normal(size=600)] for noise in (0, 1, 3)}
    if metric != "rmse":
        y, families = (y > 0.5).astype(int), {name: expit(each) for name, each in families.items()}
    plain, own = (
        ranked(rows, **families)[1] for rows in (rows_of(y, metric), under(rows_of(y, metric), scorer=scorer))
    )
    for name in families:
        width = plain[name].high - plain[name].low
        assert own[name].cv == pytest.approx(plain[name].cv, abs=0.01) and own[name].tied == plain[name].tied
        assert (own[name].low, own[name].high) == pytest.approx(
            (plain[name].low, plain[name].high), abs=width / 4
        )


def test_under_costs_the_threshold_is_near_the_best_and_counts_as_a_choice():
    random = np.random.default_rng(0)
    p = expit(random.normal(-2.5, 1.5, 4_000))
    rows = under(rows_of((random.random(4_000) < p).astype(int)), costs=((0, 1), (10, 0)))
    # This model's odds are five times too high, so the threshold that true probabilities call for is wrong.
    standing = ranked(rows, m=[skewed := 5 * p / (1 + 4 * p)])[1]["m"]
    cost = np.where(skewed >= standing.threshold, 1 - p, 10 * p).mean()
    assert cost < 1.02 * np.minimum(1 - p, 10 * p).mean()
    assert standing.cv < standing.estimate and standing.low < cost < standing.high


def test_under_costs_the_blend_favours_the_model_that_is_right_where_the_decision_falls():
    random = np.random.default_rng(0)
    p = random.random(4_000) ** 2
    rows = rows_of((random.random(4_000) < p).astype(int))
    families = {"low": [np.where(p < 0.4, p, 0.9)], "high": [np.where(p > 0.2, p, 0.067)]}
    weights = [
        ranked(each, **families)[1]["ensemble"].members.get("low#0", 0)
        for each in (rows, under(rows, costs=((0, 1), (20, 0))))
    ]
    assert weights[0] < 0.5 < weights[1]


@pytest.mark.parametrize(("size", "least", "most"), [(150, 0, 0.3), (15_000, 0.4, 1)])
def test_on_few_rows_a_late_trial_must_gain_much_to_join_the_ensemble(size, least, most):
    y, shared, *own = np.random.default_rng(0).normal(size=(4, size))
    rows = rows_of(y, "rmse")
    first, late = (
        Trial("m", number, {}, cv=1, values=(y + shared + scale * errors)[rows.predicted])
        for number, scale, errors in zip((0, 40), (0.35, 0.3), own, strict=True)
    )
    weights = ensemble.select([first, late], resampling.Resamples(rows.truth)).weights
    assert least <= weights[:, 1].mean() < most


def test_an_ensemble_of_one_gives_its_calibration_to_that_members_row():
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, 3_000)
    rows = rows_of((random.random(3_000) < expit(logits)).astype(int), "log_loss")
    ranking, by_name = ranked(rows, timid=[expit(logits / 1.5)], wrong=[expit(-logits)])
    assert ranking.standings[0].name == "timid"
    assert by_name["timid"].corrections["inverse_temperature"] == pytest.approx(1.5, abs=0.15)


def test_heavy_tailed_errors_widen_the_bad_side_of_the_interval_and_normal_ones_do_not(monkeypatch):
    random = np.random.default_rng(0)
    y, errors = 30 * random.normal(size=400), [random.normal(size=400), random.standard_t(2, 400)]
    now = [ranked(rows_of(y, "rmse"), m=[y + each])[0] for each in errors]
    monkeypatch.setattr(resampling, "_WIDENING", 0)
    plain = [ranked(rows_of(y, "rmse"), m=[y + each])[0] for each in errors]
    assert now[0].high == plain[0].high and now[1].low == plain[1].low
    assert now[1].high - now[1].estimate > 2 * (plain[1].high - plain[1].estimate)
