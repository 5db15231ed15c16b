import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import d2_pinball_score
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import harness
from harness.api import estimators
from harness.store import models
from harness.train import finalizing
from tests.support import make_table, save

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
@pytest.mark.slow(one_in=10)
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
    tables |= {"related", "came_first"}  # As a parameter, a table of events would go stale, and into pickles.
    tables |= {"horizon", "series", "known", "chronos"}  # A forecast's rows are not independent.
    tables |= {"event", "at"}  # A target of two parts suits neither a classifier nor a regressor.
    files = {"sheet", "encoding", "separator", "decimal", "return"}
    taken = {*harness.Classifier().get_params(), *harness.Regressor().get_params()}
    assert taken == estimators.compare.__annotations__.keys() - tables - files


def test_classes_that_scikit_learn_has_numbered_keep_their_order(inline):
    table = make_table(200, "multiclass").replace({"y": {"low": "poor", "top": "good"}})
    X, search = table[["a", "b"]], harness.Classifier(order=["poor", "mid", "good"], **QUICK)
    shares = cross_val_predict(search, X, table.y, cv=2, method="predict_proba")
    assert (np.unique(table.y)[shares.argmax(axis=1)] == table.y).mean() > 0.6
    voting = VotingClassifier([("search", search)], voting="soft").fit(X, table.y)
    assert list(voting.estimators_[0].run_.pipeline().classes_) == [2, 1, 0]
    with pytest.raises(harness.InputError, match="has encoded the classes"):
        VotingClassifier([("search", harness.Classifier(positive="no", **QUICK))]).fit(X, make_table(200).y)


def test_clones_keep_apart_and_warn_in_place_of_printing(inline, capfd):
    table = make_table(200, "regression")
    X = table[["a", "b"]].assign(double=2 * table.y)
    with pytest.warns(UserWarning, match="Left out 'double' as a leak"):
        cross_val_score(harness.Regressor(out="runs", **QUICK), X, table.y, cv=2)
    assert len(list(Path("runs").glob("fit-*/report.html"))) == 2 and capfd.readouterr() == ("", "")


def test_a_regressor_of_quantiles_is_scored_by_the_pinball_loss(inline):
    table = make_table(200, "regression")
    search = harness.Regressor(quantiles=[0.9], **QUICK).fit(X := table[["a", "b"]], table.y)
    assert search.score(X, table.y) == pytest.approx(d2_pinball_score(table.y, search.predict(X), alpha=0.9))


def test_a_pickle_predicts_after_an_upgrade_and_holds_no_path_of_one_system(inline, monkeypatch):
    table = make_table()
    search = harness.Classifier(features=str(save("f.py", "def derive(table): return table")), **QUICK)
    content = pickle.dumps(search.fit(X := table[["a", "b"]], table.y))
    assert b"PosixPath" not in content and b"WindowsPath" not in content
    version = models.library_version
    monkeypatch.setattr(models, "library_version", lambda name: version(name) + ".post1")
    with warnings.catch_warnings(action="error"):
        assert list(pickle.loads(content).predict(X)) == list(search.predict(X))
    monkeypatch.setattr(models, "library_version", lambda name: "99.0")
    with pytest.warns(UserWarning, match="saved with another version"):
        pickle.loads(content).predict(X)


def test_a_run_without_a_folder_gives_its_tables_and_pictures(inline):
    run = harness.compare(make_table(), "y", **QUICK)
    assert run.importance.column[0] == "a" and set(run.slices.column) == {"a", "b", "colour"}
    assert run.groups.empty and "<img" in run._repr_html_() and not list(Path().iterdir())
