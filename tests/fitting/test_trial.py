import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import harness
from harness.fitting import mapped
from harness.fitting.final import fit_on_all_rows, permuted_predictions
from harness.fitting.results import Proposal, Trial
from harness.fitting.trial import run_trial
from tests.support import final_fit_of, make_table, save, trials_of, workspace_for

SPY = """
import json
import pickle
from dataclasses import replace
from harness.fitting.final import permuted_predictions, fit_on_all_rows
from harness.fitting.results import Trial
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

def log(event, X):
    with open("spy.log", "a") as stream:
        print(json.dumps([event, np.asarray(X)[:, 0].tolist()]), file=stream)

class Step(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        log("step", X)
        self.seen_ = True
        return self
    def transform(self, X):
        return np.asarray(X)

class Model(BaseEstimator):
    def __init__(self, rounds=1):
        self.rounds = rounds
    def fit(self, X, y, X_val=None, y_val=None):
        log("model", X if X_val is None else np.vstack([X, X_val]))
        self.best_, self.watched_ = 5, X_val is not None
        log("watched", X[:0] if X_val is None else X_val)
        return self
    def predict_proba(self, X):
        return np.full((len(X), 2), 0.5)
"""


def test_no_validation_or_test_row_reaches_any_fit(inline):
    save("s/spy.py", SPY)
    save("s/recipes/spied.toml", 'continuous = [{ use = "spy.Step" }]')
    stopping = 'early_stopping = { rounds = "rounds", best = "best_", watch = ["X_val", "y_val"] }'
    save("s/m.toml", f'preprocess = ["spied"]\nestimator.classification = "spy.Model"\n{stopping}')
    train, test = make_table(100).assign(a=np.arange(100) + 0.5), make_table(30, seed=1).assign(a=-1.5)
    folds = harness.compare(train, "y", test=test, spaces="s", models="m").oof("m").fold
    events = [json.loads(line) for line in Path("spy.log").read_text().splitlines()]
    allowed = sorted([sorted(train.a[folds != fold]) for fold in range(5)] + [sorted(train.a)])
    for kind in ("step", "model"):
        assert sorted(sorted(rows) for event, rows in events if event == kind) == allowed
    assert [len(rows) for event, rows in events if event == "watched"] == [8] * 5 + [0]


def reference(estimator, table, folds, method):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer((numbers, ["a", "b"]), (OneHotEncoder(), ["colour"]))
    return cross_val_predict(
        make_pipeline(columns, estimator), table, table.y, cv=PredefinedSplit(folds), method=method
    )


def test_ready_matrices_score_exactly_as_a_pipeline_in_cross_val_predict(inline):
    table = make_table()
    table.loc[::7, "a"] = np.nan
    run = harness.compare(table, "y", models=["logistic_regression", "rbf_svm"], trials=1)
    oof = run.oof("logistic_regression")
    expected = reference(LogisticRegression(), table, oof.fold, "predict_proba")
    np.testing.assert_allclose(oof[["y_no", "y_yes"]], expected, atol=1e-12)
    assert run.oof("rbf_svm").prediction.tolist() == reference(SVC(), table, oof.fold, "predict").tolist()


def test_roc_auc_comes_from_decision_scores_where_there_are_no_probabilities(inline):
    table = make_table()
    run = harness.compare(table, "y", models="rbf_svm", trials=1, metric="roc_auc")
    folds = run.oof("rbf_svm").fold
    scores = reference(SVC(), table, folds, "decision_function")
    expected = np.mean([roc_auc_score(table.y[folds == fold], scores[folds == fold]) for fold in range(5)])
    assert run.leaderboard.set_index("model").cv["rbf_svm"] == pytest.approx(expected)


def test_weights_reach_fits_and_metrics_and_a_family_without_them_says_so(inline):
    table = make_table(200)
    flipped = table.assign(id=table.id + "f", y=table.y.map({"yes": "no", "no": "yes"}), w=1)
    both = pd.concat([table.assign(w=50), flipped])
    run = harness.compare(both, "y", weight="w", models=["logistic_regression", "knn"], trials=1, folds=2)
    assert run.leaderboard.set_index("model").cv["logistic_regression"] > 0.75
    assert any("cannot take weights" in warning and "knn" in warning for warning in run.summary["warnings"])


def test_rmsle_is_fitted_on_the_log_scale_and_never_extrapolates_wildly(inline):
    table = make_table(200, "regression")
    table["y"] = np.expm1(table.y - 10)
    run = harness.compare(table, "y", models="ridge", trials=1, metric="rmsle")
    assert run.summary["estimate"] < 1.2
    assert run.predict(table[:1].assign(a=500.0))[0] < 3 * table.y.max()


@pytest.mark.parametrize("name", ["lightgbm", "catboost", "xgboost", "hist_gradient_boosting"])
def test_boosters_stop_early_on_larger_tables_even_with_a_very_rare_class(name):
    table = make_table(2_500)
    table.loc[:1, "y"] = "odd"
    trial = trials_of(workspace_for(table, models=name, folds=2), name)[0]
    assert trial.status == "ok" and 1 < trial.rounds < 900 and trial.cv > 0.8, trial.reason


def test_importance_is_measured_on_rows_that_the_model_has_not_seen():
    save("s/m.toml", 'estimator.regression = "sklearn.tree.DecisionTreeRegressor"')
    workspace = workspace_for(make_table(task="regression"), spaces="s", models="m", folds=2)
    trial, held_out = trials_of(workspace, "m")[0], workspace.splits[-1][1]
    unshuffled = permuted_predictions(workspace, trial, 1, held_out, [["a"]], np.arange(75)[None, ::-1])[0]
    np.testing.assert_array_equal(unshuffled, trial.predictions[-len(held_out) :])


def test_a_final_fit_keeps_the_trials_calibration_and_runs_for_more_than_its_rounds():
    workspace = workspace_for(make_table(), models="ridge", folds=2)
    trial = replace(trials_of(workspace, "ridge")[0], calibration=[0.0, 0.0, np.log(3)])
    np.testing.assert_allclose(final_fit_of(workspace, trial).train[:, 1], 0.75)
    workspace = workspace_for(make_table(2_500), models="lightgbm")
    trial = Trial("lightgbm", 0, workspace.problem.families["lightgbm"].starts[0], rounds=10)
    assert pickle.loads(fit_on_all_rows(workspace, trial)[1])[1][-1].estimator_.n_estimators_ == 12


def test_a_fit_does_not_depend_on_the_unit_of_the_weights_or_of_a_scaled_target():
    table = make_table(task="regression").assign(w=np.arange(150) % 3 + 1)
    scores = []
    for each in (table, table.assign(w=table.w * 1e-4, y=table.y * 1e4)):
        workspace = workspace_for(each, models="rbf_svm", weight="w", metric="r2", folds=2)
        scores.append(trials_of(workspace, "rbf_svm")[0].cv)
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost", "hist_gradient_boosting"])
def test_rows_of_weight_zero_do_not_stop_a_booster_early(name):
    table = make_table(2_500, "regression").assign(w=np.arange(2_500) % 2)
    table["y"] = np.where(table.w, 1, -3) * table.a
    (trial,) = trials_of(workspace_for(table, weight="w", folds=2, models=name, drop="b,colour"), name)
    assert trial.cv < 0.3


def test_xgboosts_rounds_are_counted_from_one():
    workspace = workspace_for(make_table(2_500), folds=2, models="xgboost")
    problem, rows = workspace.problem, np.arange(2_500)
    family = problem.families["xgboost"]
    learner = problem.learner(Proposal("xgboost", 0, family.starts[0]), rows)
    learner.fit(problem.features[["a"]], problem.rows.y)
    assert learner.rounds_ == learner.estimator_.get_booster().num_boosted_rounds() - 40


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e12), (1e60, 0), (1e-30, 0)])
def test_a_target_of_extreme_size_is_modelled_as_well_as_an_ordinary_one(scale, offset):
    table = make_table(task="regression").assign(y=lambda t: t.a * scale + offset)
    workspace = workspace_for(table, folds=2, models="lightgbm,random_forest")
    assert all(trials_of(workspace, name)[0].cv < 0.6 * scale for name in ("lightgbm", "random_forest"))


def test_a_shared_table_keeps_one_file_open_however_many_columns_it_has():
    table = pd.DataFrame({f"c{n}": pd.Categorical([n, n + 1]) for n in range(50)})
    mapped.save(table, Path("table.bin"))
    before = psutil.Process().num_fds()
    loaded = mapped.load(Path("table.bin"))
    assert psutil.Process().num_fds() <= before + 1 and loaded.equals(table)
    loaded.iloc[0, 0] = 1
    assert mapped.load(Path("table.bin")).equals(table)


def test_a_skewed_target_can_be_fitted_by_poissons_loss_which_aims_at_the_mean():
    table = make_table(400, "regression")
    table["y"] = np.exp(table.a + np.random.default_rng(0).normal(0, 1, 400))
    workspace = workspace_for(table, models="lightgbm", folds=2)
    family, means = workspace.problem.families["lightgbm"], {}
    for form in ("log", "poisson"):
        trial = run_trial(workspace, Proposal("lightgbm", 0, family.starts[0] | {"target": form}))
        means[form] = trial.values.mean() / table.y.mean()
    assert family.dimensions["target"].choices == ["plain", "log", "poisson"]
    assert means["log"] < 0.7 and 0.85 < means["poisson"] < 1.15
