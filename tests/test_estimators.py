import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import harness
from harness.api import estimators
from harness.train import finalizing
from tests.support import make_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"models": "ridge", "trials": 1, "folds": 2}
# docs/how-to/python.md gives the reason for each.
EXCEPTIONS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows fall into other folds"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [harness.Classifier(**QUICK), harness.Regressor(**QUICK)], expected_failed_checks=lambda _: EXCEPTIONS
)
def test_scikit_learns_checks(inline, monkeypatch, estimator, check):
    monkeypatch.setattr(finalizing, "diagnose", lambda *_: None)  # It is for the report only.
    check(estimator)


def test_it_sits_in_a_pipeline_under_cross_validation(inline):
    table = make_table(200, "regression")
    pipeline = make_pipeline(StandardScaler(), harness.Regressor(**QUICK))
    assert cross_val_score(pipeline, table[["a", "b"]].to_numpy(), table.y, cv=2).min() > 0.6


def test_a_table_with_weights_and_groups_gives_what_compare_gives(inline):
    table = make_table(200).drop(columns="id").assign(w=1 + np.arange(200) % 3, g=np.arange(200) // 8)
    X = table[["a", "b", "colour"]].set_axis(pd.RangeIndex(500, 700, name="key"))
    search = clone(harness.Classifier(metric="f1", **QUICK)).fit(X, table.y, table.w, table.g)
    run = harness.compare(table, "y", weight="w", group="g", metric="f1", **QUICK)
    copy = pickle.loads(pickle.dumps(search))
    assert copy.run_.summary["estimate"] == search.run_.summary["estimate"] == run.summary["estimate"]
    assert list(copy.predict(X)) == list(run.predict(table)) and list(copy.classes_) == ["no", "yes"]
    assert list(copy.feature_names_in_) == list(run.pipeline().feature_names_in_) == ["a", "b", "colour"]


def test_probabilities_follow_the_sorted_classes_whatever_their_order(inline):
    table = make_table(200, "multiclass").replace({"y": {"low": "poor", "top": "good"}})
    X = table[["a", "b"]].rename(columns={"b": "Y"})
    search = harness.Classifier(order=["poor", "mid", "good"], **QUICK).fit(X, table.y)
    best = X.nlargest(1, "a")
    assert search.classes_[search.predict_proba(best).argmax()] == search.predict(best)[0] == "good"
    with pytest.raises(harness.InputError, match="differ only in spelling"):
        harness.Classifier(**QUICK).fit(X, table.y.replace("mid", "Good"))


def test_the_estimators_take_every_keyword_of_compare_that_suits_them():
    tables = {"train", "target", "test", "test_labels", "sample_submission", "dataset", "task"}
    files = {"sheet", "encoding", "separator", "decimal", "return"}
    taken = {*harness.Classifier().get_params(), *harness.Regressor().get_params()}
    assert taken == estimators.compare.__annotations__.keys() - tables - files
