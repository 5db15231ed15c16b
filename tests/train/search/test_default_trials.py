"""How many trials a family gets when the user gives neither a time nor a count."""

from dataclasses import replace

from harness.train.search.policy import default_trials
from tests.support import workspace_for


def test_a_family_that_often_wins_gets_all_its_starts_and_more_time_than_one_that_rarely_does():
    families = workspace_for(models=["mlp", "lightgbm"]).problem.families
    slow = replace(families["mlp"], first_trial_seconds=100)
    assert default_trials(slow, 891) == len(slow.starts) > 2
    assert default_trials(slow, 50_000) == default_trials(replace(slow, promise=1), 891) == 1
    booster = replace(families["lightgbm"], first_trial_seconds=0.5)
    assert default_trials(booster, 891) > 2 * default_trials(replace(booster, promise=0.2), 891)
