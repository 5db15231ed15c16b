import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import harness
from harness.model.own import OwnEstimator
from harness.prepare.inputs import read_inputs
from harness.prepare.objects import as_files
from harness.prepare.request import resolve_request
from harness.recipes.objects import weight_argument
from harness.recipes.steps import RawColumns
from harness.spaces.own import keep_caller_config
from tests.support import make_table, process, save

SCRIPT = """
import pickle, pandas as pd, harness, helpers
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from harness import executors
from tests.support import Inline

class Model(LogisticRegression):
    def fit(self, X, y):
        return super().fit(X, y)

executors.start = lambda *_: Inline()
run = harness.compare(
    "train.csv", "y", models=[], folds=2, out="run",
    estimators={"my model": make_pipeline(FunctionTransformer(helpers.numbers), Model())},
    features=lambda table: table.assign(warm=[each in {"red", "pink", "rust"} for each in table.colour]),
    metric=make_scorer(lambda y, p: -((y == "yes") - p).var(), response_method="predict_proba"),
)
pickle.dump(run.pipeline(), open("kept.pkl", "wb"))
"""


def pipeline(last, numbers=("b", "a")):
    return make_pipeline(
        make_column_transformer(("passthrough", list(numbers)), (OneHotEncoder(), ["colour"])), last
    )


def by_hand(estimator, table, oof, method, weight=None):
    X, parts = table.drop(columns=["y", "id", *([weight] if weight else [])]), []
    for fold in range(2):
        rest = (oof.fold != fold).to_numpy()
        weights = {f"{estimator.steps[-1][0]}__sample_weight": table[weight][rest]} if weight else {}
        fitted = clone(estimator).fit(X[rest], table.y[rest], **weights)
        parts.append(pd.DataFrame(getattr(fitted, method)(X[~rest]), X.index[~rest]))
    return pd.concat(parts).sort_index().to_numpy().squeeze()


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_out_of_fold_probabilities_are_those_of_fitting_by_hand(inline, task):
    table = make_table(task=task)[["id", "colour", "b", "y", "a"]].assign(w=1 + np.arange(150) % 4)
    mine = make_pipeline(
        FunctionTransformer(lambda X: X.select_dtypes("number")),
        ExtraTreesClassifier(
            5,
            min_samples_leaf=3,
            class_weight=dict(zip(set(table.y), (1, 2, 3), strict=False)),
            random_state=7,
        ),
    )
    oof = harness.compare(table, "y", estimators={"mine": mine}, models=[], folds=2, weight="w").oof("mine")
    assert oof.filter(like="y_").to_numpy() == pytest.approx(by_hand(mine, table, oof, "predict_proba", "w"))


@pytest.mark.slow
def test_decision_scores_keep_their_labels_and_numbers_their_values(inline):
    table, mine = make_table(), pipeline(LinearSVC())
    oof = harness.compare(table, "y", estimators={"mine": mine}, models=[], folds=2).oof("mine")
    assert (oof.prediction == by_hand(mine, table, oof, "predict")).all()
    table = make_table(task="regression").assign(y=lambda table: 1e-4 * (table.y - 20).clip(0))
    mine = pipeline(LinearRegression(positive=True, fit_intercept=False))
    run = harness.compare(table, "y", estimators={"mine": mine}, models="knn", trials=2, folds=2)
    oof = run.oof("mine")
    assert oof.prediction.to_numpy() == pytest.approx(by_hand(mine, table, oof, "predict"), abs=1e-15)
    assert oof.prediction.min() < 0 <= run.oof("ensemble").prediction.min()


def test_the_raw_columns_have_the_tables_own_order_and_types():
    n = np.arange(60)
    table = pd.DataFrame(
        {
            "Zone": pd.Categorical(n % 3 + 1),
            "count (n)": n * 7 % 50,
            "whole": n % 4 * 1.0,
            "paid": n % 2 == 0,
            "size": pd.Categorical.from_codes(n % 3, ["S", "M", "L"], ordered=True),
            "city": ["Oslo", "Rome", np.nan] * 20,
            "note": [f"a few words about {k}" if k else np.nan for k in n],
            "day": (pd.Timestamp("2024") + pd.to_timedelta(n, "D")).as_unit("us"),
            "same": "x",
            "empty": np.nan,
        }
    )
    flags = as_files({"train": table.assign(y=n % 2), "target": "y", "keep": "paid"}, Path())[0]
    data = read_inputs(resolve_request(flags)).data
    pd.testing.assert_frame_equal(RawColumns(data.own_types).transform(data.features), table)


def test_the_verdict_says_whether_each_own_model_is_beaten(inline):
    estimators = {"good": pipeline(LogisticRegression()), "blind": pipeline(LogisticRegression(), "b")}
    run = harness.compare(
        make_table(300), "y", estimators=estimators, models="ridge", trials=1, folds=2, cost="fn=3,fp=1"
    )
    against, estimates = run.summary["against"], run.leaderboard.set_index("model").estimate
    assert against["blind"]["beaten"] and not against["good"]["beaten"]
    assert against["blind"]["difference"] == pytest.approx(
        run.summary["estimate"] - estimates["blind"], abs=0.02
    )
    assert run.summary["keep"] == "good" and against["blind"]["high"] < 0
    assert (
        f"Keep {run.summary['keep']}." in repr(run)
        and "beats your model, blind, by" in repr(run)
        and "more than chance" in run._repr_html_()
    )
    oof = run.oof("good")
    at_half = np.where(oof.actual == "yes", 3 * (oof.y_yes <= 0.5), oof.y_yes > 0.5).mean()
    assert f"its likeliest class, it scores {at_half:.4f}" in repr(run)


@pytest.mark.parametrize(
    ("estimators", "words"),
    [
        ([LogisticRegression()], "must be a dict"),
        ({"mine": LogisticRegression}, "not a scikit-learn estimator"),
        ({"mine": OneHotEncoder()}, "lacks `fit` or `predict`"),
        ({"mine": LinearRegression()}, "does not suit a binary task"),
        ({"Ridge": LogisticRegression()}, "already a row"),
        ({"../up": LogisticRegression()}, "cannot name"),
    ],
)
def test_a_bad_estimator_is_one_error_before_the_search(inline, estimators, words):
    with pytest.raises(harness.InputError, match=words):
        harness.compare(make_table(), "y", estimators=estimators)


def test_a_model_that_needs_a_withheld_column_is_told_how_to_get_it(inline):
    mine = pipeline(LogisticRegression(), ["id"])
    run = harness.compare(make_table(), "y", estimators={"mine": mine}, models="ridge", trials=1, folds=2)
    assert "Nothing was compared with mine" in repr(run) and "It is not given 'id'" in repr(run)


def test_the_callers_class_is_left_alone_and_an_edit_is_noticed(inline, capfd):
    factor = [1]

    class Scale(TransformerMixin, BaseEstimator):
        def fit_transform(self, X, y):
            return self.transform(X)

        def transform(self, X):
            return X[["a"]] * factor[0]

    mine, method, scores = make_pipeline(Scale(), LogisticRegression()), Scale.transform, []
    for factor[0] in (1, 1, 0):
        run = harness.compare(make_table(), "y", estimators={"mine": mine}, models=[], folds=2, out="run")
        scores.append(
            (run.leaderboard.set_index("model").cv["mine"] > 0.7, "searched again" in capfd.readouterr().err)
        )
    assert scores == [(True, False), (True, False), (False, True)] and Scale.transform is method


@pytest.mark.slow
def test_a_scripts_objects_resume_in_another_process_and_predict_without_the_script():
    save("train.csv", table := make_table())
    save("code/helpers.py", "def numbers(X):\n    return X.select_dtypes('number')")
    for blank_lines in (0, 3):
        script = save("code/script.py", "\n" * blank_lines + SCRIPT)
        done = subprocess.run([sys.executable, script], capture_output=True, text=True)
        assert done.returncode == 0 and ("Searching" in done.stderr) == (not blank_lines), done.stderr
    assert process("search", "--out", "run", "--fresh", "--jobs", 1).returncode == 0
    assert harness.load("run").summary["keep"] == "my model"
    kept = pickle.loads(Path("kept.pkl").read_bytes())
    assert (kept.predict_proba(table) == harness.load("run").predict_proba(table)).all()
    assert (clone(kept).fit(table, table.y).predict(table) == table.y).mean() > 0.75


def routed():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        keep_caller_config(
            model := make_pipeline(scaler, LogisticRegression().set_fit_request(sample_weight=True))
        )
    return model


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "model",
    [
        VotingClassifier([("only", LogisticRegression()), ("none", "drop")], voting="soft"),
        StackingClassifier([("only", LogisticRegression())], cv=2),
        GridSearchCV(
            make_pipeline(StandardScaler(), LogisticRegression()), {"logisticregression__C": [1]}, cv=2
        ),
        make_pipeline(StandardScaler(), TransformedTargetRegressor(LinearRegression())),
        routed(),
    ],
)
def test_a_meta_estimator_hands_the_weights_on(model):
    X, y = make_table()[["b"]], np.arange(150) % 2
    assert OwnEstimator(model, []).fit(X, y, np.where(y, 50.0, 1.0)).predict(X).mean() > 0.9


def test_a_vote_in_which_one_part_takes_no_weights_takes_none():
    assert not weight_argument(VotingClassifier([("a", LogisticRegression()), ("b", KNeighborsClassifier())]))


def test_catboost_is_taken_with_parameters_that_cannot_be_cloned(inline):
    options = {"iterations": 10, "verbose": False, "allow_writing_files": False, "thread_count": 1}
    mine = pytest.importorskip("catboost").CatBoostClassifier(
        class_weights=[1, 2], cat_features=["colour"], **options
    )
    run = harness.compare(make_table(), "y", estimators={"mine": mine}, models=[], folds=2)
    assert run.leaderboard.set_index("model").cv["mine"] > 0.7 and not mine.is_fitted()
