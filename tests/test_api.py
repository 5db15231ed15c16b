import inspect
import logging
import pickle
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harness
from harness.base.settings import FLAGS, Settings
from harness.prepare.objects import as_files
from tests.support import make_table, own_model, save


@pytest.mark.slow
def test_compare_leaves_frames_logging_random_state_and_the_disk_alone(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    table = make_table()

    def state():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            logging.root.level,
            list(logging.root.handlers),
        )

    before = state()
    run = harness.compare(table, target="y", models=["knn"], trials=8, folds=2, jobs=1)
    assert state() == before and table.equals(make_table()) and not list(Path().iterdir())
    assert (run.predict(table) == table.y).mean() > 0.75
    assert "<table" in run._repr_html_() and "knn" in repr(run)
    oof = run.oof("knn")
    assert (oof.prediction == table.y).mean() == pytest.approx(run.leaderboard.set_index("model").cv["knn"])


@pytest.mark.parametrize("labels", [(2, 10), (False, True), ("0", "1"), (0.5, 1.5), ("Left", "stayed")])
@pytest.mark.slow(one_in=4)
def test_predictions_are_the_targets_own_labels(inline, labels):
    table = make_table()
    table["y"] = table.y.map(dict(zip(["no", "yes"], labels, strict=True)))
    run = harness.compare(table, "y", models="logistic_regression", trials=1, folds=2)
    found = run.predict(table).tolist()
    assert set(found) == set(labels) and type(found[0]) is type(labels[0])
    assert np.array(labels)[run.predict_proba(table).argmax(axis=1)].tolist() == found


@pytest.mark.parametrize("model", ["rbf_svm", "ensemble"])
@pytest.mark.slow(one_in=2)
def test_a_pipeline_clones_and_refits_on_other_rows(inline, model):
    table = make_table().assign(city=[f"c{n % 60}" for n in range(150)], patient=np.arange(150) // 3)
    run = harness.compare(table, "y", models="rbf_svm,ridge", trials=2, folds=2, group="patient")
    pipeline, rows = run.pipeline(model), table.drop(columns="y")
    assert is_classifier(pipeline) and (pipeline.predict(rows) == run.predict(rows, model)).all()
    assert (
        cross_val_score(clone(pipeline), rows, table.y, scoring="roc_auc", cv=3, error_score="raise").mean()
        > 0.8
    )


def test_a_pipelines_first_steps_give_the_named_matrix(inline):
    table = make_table()
    steps = harness.compare(table, "y", models="ridge", trials=1, folds=2).pipeline("ridge")[:-1]
    matrix = steps.transform(table)
    assert list(matrix) == list(steps.get_feature_names_out()) and "categorical__colour_red" in matrix
    assert matrix["continuous__a"].std(ddof=0) == pytest.approx(1)


@pytest.mark.slow
def test_a_pickled_pipeline_carries_the_users_code(inline):
    own_model("own", "pass")
    table = make_table()
    pipeline = harness.compare(table, "y", spaces="spaces", models="own", folds=2).pipeline()
    Path("spaces/own_code.py").unlink()
    save("saved.pkl", pickle.dumps((pipeline, table)))
    script = "import pickle; p, t = pickle.load(open('saved.pkl', 'rb')); print(*p.predict(t))"
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
        == pipeline.predict(table).tolist()
    )


def test_a_saved_index_that_pandas_has_named_is_no_feature(inline):
    table = make_table().assign(**{"Unnamed: 0": np.random.default_rng(0).permutation(150)})
    assert (
        harness.compare(table, "y", models="ridge", trials=1, folds=2).pipeline()[0].transform(table).shape[1]
        == 3
    )


def test_bad_input_raises_input_error(inline):
    with pytest.raises(harness.InputError, match="The train DataFrame has no column 'z'"):
        harness.compare(make_table(), "z")
    with pytest.raises(harness.InputError, match="trials"):
        harness.compare(make_table(), "y", trials=0)
    with pytest.raises(harness.InputError, match="holds no run"):
        harness.load("nowhere")


def test_frames_of_any_column_types_match_their_file(inline):
    table = make_table().assign(
        day=pd.date_range("2020-01-01", periods=150, tz="Asia/Tokyo"), flag=[True, False, None] * 50
    )
    typed = table.astype({"colour": "category", "flag": "boolean", "b": "Float64"}).set_index("id")
    runs = [
        harness.compare(each, "y", models="ridge", trials=1, folds=2, metric="log_loss")
        for each in (typed, save("t.csv", table))
    ]
    np.testing.assert_allclose(runs[0].predict_proba("t.csv"), runs[1].predict_proba(typed))


def test_diff_pairs_runs_in_memory_or_on_disk(inline):
    table = make_table(300).assign(y=lambda table: table.a * table.b > 0)
    flags = {"target": "y", "models": "ridge", "trials": 1, "folds": 2}
    before = harness.compare(table, **flags, out="before")
    after = harness.compare(table, **flags, features=lambda table: table.assign(c=table.a * table.b))
    found = harness.diff("before", after)
    assert found == harness.diff(before, after) and found.better == "B" and "helped" in repr(found)
    assert 0.2 < found.low < found.difference < found.high
    with pytest.raises(harness.InputError, match="their costs"):
        harness.diff(*(harness.compare(table, **flags, cost=f"fn={n},fp=1") for n in (2, 3)))
    with pytest.raises(harness.InputError, match=r"^The features function: the column 'c'"):
        harness.compare(table, **flags, features=lambda table: table.assign(c=table.a - table.a.mean()))


def test_compare_takes_every_setting_that_has_a_flag_and_nothing_else():
    not_settings = {"dataset", "out", "jobs", "scheduler", "fresh"}
    assert inspect.signature(harness.compare).parameters.keys() == {*FLAGS, "estimators", *not_settings}
    decided = {"codes", "subtotals", "together", "undated_first", "match_base_rate"}
    others = {"estimators", "checks", "scorer", "other_targets"}
    assert Settings.model_fields.keys() - FLAGS.keys() == decided | others


def test_a_run_keeps_its_own_models_when_its_folder_is_used_again(inline):
    rows, options = make_table(task="regression"), {"models": "ridge,knn", "trials": 1, "folds": 2}
    first = harness.compare(rows, "y", out="run", **options)
    loaded = harness.load("run")
    right, ranges = loaded.predict(rows), loaded.predict_interval(rows)
    harness.compare(rows.assign(y=-rows.y), "y", out="run", fresh=True, **options)
    assert (first.predict(rows) == right).all() and (first.predict_interval(rows) == ranges).all()
    with pytest.raises(harness.InputError, match="has changed since this run was opened"):
        first.predict(rows, "baseline")
    with pytest.raises(harness.InputError, match="has changed since this run was opened"):
        loaded.predict(rows, "baseline")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
def test_a_notebooks_pandas_output_reaches_the_users_model_and_no_other(inline):
    words = np.random.default_rng(0).choice([f"w{k}x" for k in range(60)], (150, 12))
    rows = make_table().assign(note=list(map(" ".join, words)))
    first = make_column_transformer((StandardScaler(), ["a", "b"]), verbose_feature_names_out=False)
    mine = make_pipeline(first, make_column_transformer(("passthrough", ["a"])), LogisticRegression())
    with sklearn.config_context(transform_output="pandas"):
        flags, _ = as_files({"estimators": {"mine": mine}}, Path())
    options = {"models": "linear_svm,ridge,mine", "trials": 2, "folds": 2}
    run = harness.compare(rows, "y", spaces=flags["estimators"]["mine"], **options)  # As a worker has it.
    assert run.leaderboard.status.eq("ok").all()
    for model in run.leaderboard.model:
        usual = run.predict_proba(rows, model)
        with sklearn.config_context(transform_output="pandas"):
            assert (run.pipeline(model).predict_proba(rows) == usual).all()
            assert run.predict_proba(rows[:2], model) == pytest.approx(usual[:2])


def test_every_public_parameter_is_documented():
    methods = [
        each for name, each in vars(harness.Run).items() if inspect.isfunction(each) and name[0] != "_"
    ]
    for function in (harness.compare, harness.load, harness.diff, *methods):
        arguments = inspect.getdoc(function).partition("Args:")[2].partition("Returns:")[0]
        assert (
            re.findall(r"^    (\w+): ", arguments, re.M)
            == [*inspect.signature(function).parameters.keys()][function in methods :]
        )
