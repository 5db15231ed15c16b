from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from harness.executors.calls import Outcome
from harness.fitting.trial import run_trial
from harness.train.search.policy import ByCount, Pick
from harness.train.search.progress import FamilyProgress
from harness.train.search.scheduler import run_trials
from tests.support import Inline, make_table, workspace_for


class Recording(Inline):
    """Notes which calls were handed out together, before the scheduler read any result."""

    def __init__(self, workspace, slots, change=lambda call, outcome: outcome):
        self.workspace, self.slots, self.change, self.waves = workspace, slots, change, [[]]

    def submit(self, call):
        executor = self

        class Noting(Future):
            def result(self, timeout=None):
                executor.waves += [[]] * bool(executor.waves[-1])
                return super().result()

        self.waves[-1].append(call.arguments[0].key)
        future = Noting()
        future.set_result(self.change(call, super().submit(call).result()))
        return future


def search(executor, names, limit=60):
    problem = executor.workspace.problem
    families = [FamilyProgress(problem.families[name], {}, 1, 0, 1) for name in names]
    run_trials(families, problem.rows, ByCount(), executor, limit, lambda *_: None)
    return [each.trials[0] for each in families]


@pytest.fixture
def workspace():
    return workspace_for(make_table(), models="ridge,knn,naive_bayes,perceptron", folds=4, metric="log_loss")


def test_a_lone_trials_folds_run_side_by_side_and_give_the_same_result(workspace):
    executor = Recording(workspace, 4)
    (trial,) = search(executor, ["ridge"])
    assert executor.waves[0] == ["ridge#0"] * 4
    whole = run_trial(workspace, FamilyProgress(workspace.problem.families["ridge"], {}, 1, 0, 1).propose())
    np.testing.assert_array_equal(trial.values, whole.values)
    assert (trial.cv, trial.calibration) == (whole.cv, whole.calibration)


def test_other_trials_get_the_cores_before_one_trials_second_fold(workspace):
    executor = Recording(workspace, 2)
    search(executor, ["ridge", "knn", "naive_bayes", "perceptron"])
    assert len(set(executor.waves[0])) == len(executor.waves[0]) == 4


def test_a_failed_fold_ends_its_trial_and_the_limit_is_for_all_folds_together(workspace):
    failing = Recording(workspace, 1, lambda call, outcome: Outcome("failed", reason="no"))
    assert search(failing, ["ridge"])[0].reason == "no" and sum(map(len, failing.waves)) == 1
    slow = Recording(workspace, 1, lambda call, found: replace(found, value=replace(found.value, seconds=4)))
    assert [search(slow, ["ridge"], limit)[0].status for limit in (7, 17)] == ["timeout", "ok"]


@pytest.mark.parametrize(("limit", "seconds"), [(9_000, [500, 1_000]), (500, [200, 200])])
def test_a_booster_is_asked_to_stop_within_its_allowance_and_limit_and_is_waited_for(limit, seconds):
    workspace, calls = workspace_for(make_table(2_500), models="lightgbm", folds=2), []
    progress = FamilyProgress(workspace.problem.families["lightgbm"], {}, 1, 0, 1)
    picks = [Pick(progress, progress.propose(), allowance=1_000)]
    policy = SimpleNamespace(queued=1, pick=lambda *_: picks and picks.pop(), record=lambda *_: None)
    executor = Recording(workspace, 1, lambda call, outcome: calls.append(call) or outcome)
    run_trials([progress], workspace.problem.rows, policy, executor, limit, lambda *_: None)
    assert [round(call.arguments[2], -2) for call in calls] == seconds
    assert all(call.allowance > 1_200 for call in calls)
