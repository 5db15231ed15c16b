from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from harness.fitting.results import Trial, counted
from harness.resources import bundled
from harness.search import policy
from harness.search.progress import FamilyProgress
from harness.spaces.family import make_family
from harness.spaces.space import load_space
from tests.support import inputs_of, make_table


@pytest.fixture
def rows():
    return inputs_of(make_table(300, "regression")).rows


def family(name, rows, **changes):
    folder = bundled("search_spaces")
    return replace(make_family(load_space(folder / f"{name}.toml", [folder]), rows, 4), **changes)


def test_suggestions_do_not_depend_on_the_order_of_finishing_and_close_in_on_the_best(rows):
    def search(in_flight):
        progress, running = FamilyProgress(family("ridge", rows), {}, 40, 0, 1), []
        while progress.remaining:
            while len(running) < in_flight and (trial := progress.propose()):
                progress.running.add(trial.number)
                running.append(trial)
            trial = running.pop()
            progress.record(Trial(**vars(trial), cv=-abs(np.log10(trial.config["alpha"]) - 3)))
        return [trial.config for trial in counted(progress.trials)]

    configs = search(1)
    assert configs == search(5)
    assert np.median([abs(np.log10(config["alpha"]) - 3) for config in configs[-15:]]) < 1


def test_trials_that_finish_after_a_family_is_given_up_do_not_count():
    statuses = ["ok", *["failed"] * 4, "ok"]
    assert len(counted({n: Trial("m", n, {}, status) for n, status in enumerate(statuses)})) == 5


def simulate(monkeypatch, rows, budget, families, noise):
    """Runs the policy against a made-up clock, on which each trial takes its declared time."""
    clock, random = SimpleNamespace(now=0.0), np.random.default_rng(0)
    monkeypatch.setattr(policy, "time", SimpleNamespace(monotonic=lambda: clock.now))
    chooser = policy.ByPayoff(budget, rows)
    while picked := chooser.pick(families, 1):
        progress, trial, _ = picked
        progress.running.add(trial.number)
        seconds, error = progress.family.first_trial_seconds, noise[trial.family]
        clock.now += seconds
        progress.record(
            Trial(
                **vars(trial),
                seconds=seconds,
                cv=error,
                values=rows.truth.y + error * random.normal(size=300),
            )
        )
    return clock.now


def test_time_goes_to_the_family_that_helps_and_none_to_one_that_cannot_finish(monkeypatch, rows):
    costs = {"ridge": 1.0, "linear_svm": 1.0, "knn": 500.0}
    useless, useful, slow = families = [
        FamilyProgress(family(n, rows, first_trial_seconds=s), {}, None, 0, -1) for n, s in costs.items()
    ]
    spent = simulate(monkeypatch, rows, 60, families, {"ridge": 9, "linear_svm": 1})
    assert 45 < spent < 58
    assert len(useful.trials) > 2 * len(useless.trials) > 0 and not slow.trials


def test_too_small_a_budget_still_fits_the_cheapest_family_once(monkeypatch, rows):
    families = [
        FamilyProgress(family(n, rows, first_trial_seconds=s), {}, None, 0, -1)
        for n, s in (("knn", 9), ("ridge", 5))
    ]
    simulate(monkeypatch, rows, 0.1, families, {"ridge": 1})
    assert [len(progress.trials) for progress in families] == [0, 1]
