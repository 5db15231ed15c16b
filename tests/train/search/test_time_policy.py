"""The time policy, on a simulated clock."""

import heapq
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from harness.base.resources import bundled
from harness.fitting.results import Timings, Trial
from harness.kinds.numbers import Mean
from harness.question.folds import FoldPlan, assign_folds
from harness.question.rows import Rows
from harness.question.truth import Goal
from harness.recipes.recipe import load_recipe
from harness.spaces.family import make_family
from harness.spaces.shape import Shape
from harness.spaces.space import load_space
from harness.stats.ranking import rank
from harness.train.search import time_policy
from harness.train.search.final_fit_cost import FinalFitCost
from harness.train.search.progress import FamilyProgress
from harness.train.search.time_policy import ByTime

# Recorded on the table `tall` of benchmarks/tables.py, 300,000 rows by 25 columns, with one holdout: the
# first trial's seconds, its recipe's, the microseconds to predict a row, and its RMSE. The noise is 1.
RECORDED = {
    "mlp": (2.07, 0.5, 2.2, 1.109),
    "lightgbm": (15.64, 0.98, 32.3, 1.149),
    "catboost": (65.11, 0.98, 2.5, 1.122),
    "hist_gradient_boosting": (10.2, 0.04, 15.2, 1.126),
    "kernel_ridge": (7.29, 0.02, 76.6, 2.166),
    "random_forest": (66.96, 0.54, 11.1, 2.346),
    "knn": (6.1, 0.06, 204.1, 2.951),
    "ridge": (0.15, 0.39, 1.2, 3.331),
    "lasso": (0.22, 0.39, 1.2, 3.334),
}
SHAPE = Shape(300_000, 25, 0, 1, frozenset(["tall"]))


@pytest.fixture(scope="module")
def rows():
    """All the table's rows, of which only 300 are predicted, to keep the blend quick."""
    folds = np.full((1, SHAPE.rows), -1)
    folds[0, :300] = 0
    return Rows(Goal(Mean(), "rmse"), np.random.default_rng(0).normal(size=SHAPE.rows), folds)


def progress(rows, names=RECORDED, starts=500):
    if "catboost" in names:
        pytest.importorskip("catboost")
    folder = bundled("search_spaces")
    families = [make_family(load_space(folder / f"{name}.toml", [folder]), rows, SHAPE) for name in names]
    # Repeating the first configuration saves the sampler's time.
    repeated = [replace(family, starts=[family.starts[0]] * starts) for family in families]
    return [FamilyProgress(family, {}, starts, 0, -1) for family in repeated]


def simulate(rows, budget, families, slots=2, recorded=RECORDED):
    """Returns the policy, the picks in order, and the time at which the search ended."""
    clock, random, running, picks, order = SimpleNamespace(now=0.0), np.random.default_rng(0), [], [], count()
    kept = type("Everything", (), {"__contains__": lambda *_: True})()
    policy = ByTime(budget, FinalFitCost(rows, 150_000, 5_000, kept), SHAPE, lambda: clock.now)
    noise = random.normal(size=300)
    errors = {name: random.normal(size=300) for name in recorded}
    while True:
        while len(running) < slots and (pick := policy.pick(families, slots)):
            family, proposal = pick.progress.family, pick.proposal
            seconds, recipe, row, error = recorded[family.name]
            seconds *= (proposal.sample or SHAPE.rows) / (family.sample or SHAPE.rows)
            trial = Trial(**vars(proposal), status="over budget", seconds=pick.allowance)
            if seconds <= pick.allowance or family.stops_on_time:
                part = min(1, pick.allowance / seconds)
                values = rows.truth.y + noise + np.sqrt((error**2 - 1) / part) * errors[family.name]
                timings = Timings(recipe, row * part / 1e6)
                trial = Trial(
                    **vars(proposal), seconds=seconds * part, cv=error, values=values, timings=timings
                )
            pick.progress.running.add(proposal.number)
            picks.append(pick)
            heapq.heappush(running, (clock.now + trial.seconds, next(order), pick.progress, trial))
        if not running:
            return policy, picks, clock.now
        clock.now, _, owner, trial = heapq.heappop(running)
        owner.record(trial)
        policy.record(owner, trial)


@pytest.mark.parametrize(("budget", "slots"), [(25, 2), (60, 1), (60, 2), (200, 2), (60, 8)])
@pytest.mark.slow(one_in=5)
def test_the_budget_is_used_but_not_passed_and_goes_to_the_families_that_help(rows, budget, slots):
    families = progress(rows)
    _, picks, ended = simulate(rows, budget, families, slots)
    assert picks[0].proposal.family == "lightgbm" and picks[0].urgent and not picks[0].proposal.sample
    assert 0.6 * budget < ended < 0.96 * budget - 2
    seconds = {each.family.name: sum(t.seconds for t in each.trials.values()) for each in families}
    useful = sum(seconds[name] for name, (*_, error) in RECORDED.items() if error < 1.2)
    assert seconds["mlp"] and useful > 0.75 * sum(seconds.values())


@pytest.mark.parametrize("factor", [0.2, 1, 5])
@pytest.mark.slow(one_in=3)
def test_with_wrong_costs_a_booster_has_a_result_little_is_lost_and_more_time_never_hurts(rows, factor):
    recorded, errors = {name: (factor * seconds, *rest) for name, (seconds, *rest) in RECORDED.items()}, []
    for budget in (15, 30, 60, 300):
        families = {each.family.name: each for each in progress(rows, starts=12)}
        _, picks, ended = simulate(rows, budget, list(families.values()), recorded=recorded)
        trials = [trial for each in families.values() for trial in each.successes]
        lost = sum(sum(each.over_budget.values()) for each in families.values())
        assert families["lightgbm"].successes and ended < budget and lost < 0.15 * 2 * budget
        assert picks[0].allowance < budget / 3
        errors.append(min(np.std(trial.values - rows.truth.y) for trial in trials))
    assert errors == sorted(errors, reverse=True)


@pytest.mark.slow
def test_a_search_that_adds_nothing_stops_early_unless_its_trials_are_counted(rows, monkeypatch):
    monkeypatch.setattr(time_policy, "_ROWS_PER_FRUITLESS", 1e9)
    found = []
    for is_counted in (False, True):
        families = progress(rows, ["ridge", "lasso"], starts=1)
        for each in families:
            each.quota, each.is_counted = 70, is_counted
            each.proposer = SimpleNamespace(
                is_ready=lambda *_: True, propose=lambda *_: {"preprocess": "scaled"}
            )
        policy = simulate(rows, 1_000, families)[0]
        found.append((policy.stopped_early(families), min(len(each.trials) for each in families) == 70))
    assert found == [(True, False), (False, True)]


def test_no_cheap_family_runs_far_ahead_of_the_winner(rows):
    winner, cheap = families = progress(rows, ["lightgbm", "ridge"])
    simulate(rows, 25, families)
    assert winner.trials and len(cheap.trials) <= 3 * (len(winner.trials) + 1) < 15


def test_the_time_that_a_skipped_family_is_said_to_need_gives_it_a_trial(rows):
    families = progress(rows)
    needed = simulate(rows, 20, families)[0].time_needed(families, 2)
    assert "random_forest" in needed and "lightgbm" not in needed
    for each in families:
        each.over_budget.clear()
        each.quota = 3
    simulate(rows, needed["random_forest"], families)
    assert all(each.trials for each in families if needed.get(each.family.name, 0) <= needed["random_forest"])


@pytest.mark.parametrize(
    ("budget", "family", "least", "most"), [(7, "lightgbm", 5_000, 150_000), (0.1, "lightgbm", 5_000, 5_000)]
)
def test_a_budget_too_small_for_all_rows_fits_one_model_on_a_sample(rows, budget, family, least, most):
    first = simulate(rows, budget, progress(rows))[1][0].proposal
    assert first.family == family and least <= first.sample <= most


def test_the_last_resort_is_quick_even_if_a_slow_family_promises_more(rows):
    slow, quick = progress(rows, ["lightgbm", "ridge"])
    slow.family = replace(slow.family, first_trial_seconds=1_000)
    assert [pick.progress for pick in simulate(rows, 0.1, [slow, quick])[1]] == [quick]


def test_a_first_model_that_is_a_little_late_is_waited_for(rows):
    (late,) = progress(rows, ["mlp"])
    late.family = replace(late.family, stopping=None)
    picks = simulate(rows, 9, [late], recorded={"mlp": (7.0, 0, 1, 1.1)})[1]
    assert len(picks) == len(late.successes) == 1 and picks[0].proposal.sample > 100_000


@pytest.mark.slow
def test_a_model_that_never_ends_leaves_time_for_another(rows):
    hanging, other = families = progress(rows, ["mlp", "ridge"])
    hanging.family = replace(hanging.family, stopping=None)
    simulate(rows, 60, families, 1, RECORDED | {"mlp": (1e9, 0, 1, 1.1)})
    assert other.trials and list(hanging.over_budget) == [0]


def test_a_member_that_predicts_too_slowly_for_its_weight_is_kept_out_of_the_blend(rows):
    families = progress(rows, ["mlp", "knn"])
    for each in families:
        each.quota = 2
    policy = simulate(rows, 40, families, recorded=RECORDED | {"knn": (1, 0.06, 204.1, 1.3)})[0]
    slow, trials = policy.too_slow_to_blend(families), {each.family.name: each.successes for each in families}
    blended = [
        {key[:3] for s in rank(trials, rows, keys).standings if s.name == "ensemble" for key in s.members}
        for keys in ((), slow)
    ]
    assert blended == [{"mlp", "knn"}, {"mlp"}]


def test_members_are_retrained_heaviest_first_while_the_time_lasts():
    y = np.arange(100.0)
    rows = Rows(Goal(Mean(), "rmse"), y, assign_folds(y, False, None, None, FoldPlan(5, 1), 1, 0))
    members = [Trial("m", number, {}, seconds=8) for number in range(3)]
    final_cost = FinalFitCost(rows, 0, 100, members[:2])
    retrained = [sorted(final_cost.final_models(members, seconds, 1)[0]) for seconds in (1, 25, 35)]
    assert retrained == [["m#2"], ["m#0", "m#2"], ["m#0", "m#1", "m#2"]]


@pytest.mark.parametrize(("budget", "seeds"), [(np.inf, 3), (600, 3), (300, 2), (60, 1)])
def test_a_final_model_gets_the_seeds_that_the_budget_affords_and_their_time_is_kept(budget, seeds):
    y = np.arange(100.0)
    rows = Rows(Goal(Mean(), "rmse"), y, assign_folds(y, False, None, None, FoldPlan(5, 1), 1, 0))
    # So a fit on all rows takes 5 seconds, and its predictions 5 more.
    trial = Trial("m", 0, {}, seconds=4, timings=Timings(row=0.05))
    final_cost = FinalFitCost(rows, 0, 100, [], seeds={"m": 3}, budget=budget)
    assert final_cost.seeds_of(trial) == seeds
    assert final_cost.final_fit_seconds(trial) == pytest.approx(10 * seeds, abs=0.2)


def test_the_users_own_model_goes_first_on_all_rows_and_another_still_gets_a_trial(rows):
    *others, own = progress(rows, ["lightgbm", "mlp", "knn"])
    raw = load_recipe("raw", [bundled("search_spaces")])
    space = replace(own.family.space, recipes=dict.fromkeys(own.family.space.recipes, raw))
    own = FamilyProgress(replace(own.family, space=space, sample=None, promise=0.01), {}, 1, 0, -1)
    picks = simulate(rows, 15, [*others, own])[1]
    assert picks[0].progress is own and picks[0].proposal.sample is None and picks[1].urgent
    assert own.successes and any(each.successes for each in others)
