import pickle
import time
import warnings
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from lightgbm import LGBMRegressor

import harness
from harness.fitting.final import adopt_fold_model, fit_on_all_rows
from harness.fitting.results import Proposal
from harness.fitting.trial import assemble, run_fold
from harness.model import deadline
from harness.train import storing
from harness.train.search.final_fit_cost import FinalFitCost
from tests.support import board, make_table, save, trials_of, workspace_for

LIGHTGBM = SimpleNamespace(callback="lightgbm")


@pytest.fixture
def ten_rounds(monkeypatch):
    """Every deadline passes after the tenth round."""

    def after_round(self, predicting=0):
        self.rounds += 1
        self.passed = self.rounds >= 10
        return self.passed

    monkeypatch.setattr(deadline.Deadline, "after_round", after_round)


def timed_trial(name):
    workspace = workspace_for(make_table(2_500, "regression"), models=name, folds=2, time=1e-9)
    proposal = Proposal(name, 0, workspace.problem.families[name].starts[0])
    folds = [run_fold(workspace, proposal, fold, 1e9) for fold in range(2)]
    return workspace, assemble(proposal, folds, workspace.problem.rows.truth), folds[-1].model


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_a_booster_at_its_deadline_keeps_its_rounds_and_its_fold_model_predicts_as_scored(ten_rounds, name):
    workspace, trial, kept = timed_trial(name)
    assert trial.cut and trial.rounds in (9, 10) and trial.cv < 0.97 * workspace.problem.rows.y.std()
    fit, model = adopt_fold_model(workspace, trial, kept)
    held_out = workspace.splits[-1][1]
    np.testing.assert_allclose(fit.train[held_out], trial.values[-len(held_out) :])
    np.testing.assert_allclose(pickle.loads(model)[1].predict(workspace.problem.features), fit.train)


def test_a_final_fit_that_is_stopped_short_gives_way_to_the_fold_model_or_says_so(ten_rounds):
    workspace, trial, kept = timed_trial("lightgbm")
    found = [
        fit_on_all_rows(workspace, replace(trial, rounds=rounds), 5, model)[0].shortcut
        for rounds, model in ((10, kept), (50, kept), (50, None))
    ]
    assert found == ["", "fold", "cut"]


def test_a_deadline_passes_by_the_clock():
    assert deadline.Deadline(0).after_round() and not deadline.Deadline(1e18).after_round()


def test_without_time_for_a_final_fit_the_fold_model_is_final_until_a_later_search(cli, mine, monkeypatch):
    monkeypatch.setattr(storing, "KEEP_FROM", 0)
    monkeypatch.setattr(FinalFitCost, "final_fit_seconds", lambda *_: 1e6)
    out = cli(f"all {mine} --models ridge --trials 1 --time 600").out
    run = harness.load("run")
    held_out = run.oof("ridge").query("fold == 1")
    assert "fitted without the held-out rows: ridge" in out and board().test["ridge"] > 0.7
    assert run.predict("train.csv", "ridge")[held_out.row].tolist() == held_out.prediction.tolist()
    monkeypatch.setattr(FinalFitCost, "final_fit_seconds", lambda *_: 1)
    assert "lack of time" not in cli("search --out run").out
    again = harness.load("run").predict_proba("train.csv", "ridge")[held_out.row, 1]
    assert again != pytest.approx(held_out.y_yes.to_numpy())


def test_a_family_with_a_sample_is_fitted_on_so_many_rows_and_predicts_them_all():
    save("s/m.toml", 'sample_rows = 40\nestimator.classification = "sklearn.neighbors.KNeighborsClassifier"')
    workspace = workspace_for(make_table(), spaces="s", models="m")
    (trial,) = trials_of(workspace, "m")
    assert trial.sample == 40 and len(trial.values) == 150
    assert not set(workspace.training_rows(trial, 0)) & set(workspace.splits[0][1])
    assert pickle.loads(fit_on_all_rows(workspace, trial)[1])[1][-1].estimator_.n_samples_fit_ == 40


def test_lightgbm_at_its_deadline_keeps_its_best_round(ten_rounds):
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.random.default_rng(1).normal(size=200)
    booster = LGBMRegressor(learning_rate=1.0, min_child_samples=2, verbose=-1, n_jobs=1)
    with warnings.catch_warnings(action="ignore"):
        deadline.Deadline(0).fit(LIGHTGBM, booster, X[:100], y[:100], {"eval_set": [(X[100:], y[100:])]})
    losses = booster.evals_result_["valid_0"]["l2"]
    assert booster.best_iteration_ == 1 + np.argmin(losses) < 5


def test_lightgbm_leaves_time_for_as_many_rows_as_it_must_predict():
    X = np.random.default_rng(0).normal(size=(200, 3))
    limits = [deadline.Deadline(time.monotonic() + 1e4, rows) for rows in (100, 10**14)]
    for limit in limits:
        limit.fit(LIGHTGBM, LGBMRegressor(verbose=-1, n_jobs=1), X, X[:, 0], {})
    assert [(each.passed, each.rounds) for each in limits] == [(False, 100), (True, 33)]


def test_a_network_without_time_shortens_its_schedule_and_its_final_fit_follows():
    workspace = workspace_for(make_table(2_500, "regression"), models="mlp", folds=2)
    proposal = Proposal("mlp", 0, workspace.problem.families["mlp"].starts[0])
    unhurried, *folds = [run_fold(workspace, proposal, *each) for each in ((0, 1e9), (0, 0), (1, 0))]
    trial = assemble(proposal, folds, workspace.problem.rows.truth)
    assert (unhurried.cut, unhurried.rounds, trial.cut, trial.rounds) == (False, None, True, 100)
    assert trial.cv < 0.7 * workspace.problem.rows.y.std()
    assert pickle.loads(fit_on_all_rows(workspace, trial)[1])[1][-1].estimator_.max_steps == 120


def test_a_low_learning_rate_gets_more_rounds_and_is_expected_to_cost_more():
    problem = workspace_for(make_table(2_500), models="lightgbm", folds=2).problem
    family = problem.families["lightgbm"]
    configs = [family.starts[0] | {"learning_rate": rate} for rate in (0.16, 0.08, 0.02)]
    learners = [problem.learner(Proposal("lightgbm", 0, each), np.arange(100)) for each in configs]
    assert [each._estimator(3, validates=True).n_estimators for each in learners] == [2_000, 2_000, 8_000]
    assert list(map(family.relative_cost, configs)) == pytest.approx([0.57, 1, 3.03], abs=0.01)
