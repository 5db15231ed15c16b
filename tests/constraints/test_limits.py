import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.fitting import trial
from harness.question.constraints import Footprint
from harness.report.sections import constraints
from harness.results.export import environment
from tests.support import make_table, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"target": "y", "trials": 1, "folds": 2}


def noise(rows, columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns))).add_prefix("n")


@pytest.mark.slow
def test_new_rows_need_only_the_chosen_columns_through_a_features_file_a_refit_and_an_export(
    inline, monkeypatch
):
    monkeypatch.setattr(environment, "requirements", lambda folder: ([], []))
    table = noise(400, 12).join(make_table(400, "regression"))
    table["y"] += 4 * table.n0 * table.n1
    features = save(
        "features.py", "def derive(t):\n    return t.assign(product=t.n0 * t.n1, idle=t.n2 + t.n3)\n"
    )
    first = harness.compare(table, max_columns=3, features=features, models="ridge,knn", **QUICK)
    for number, run in enumerate([first, first.refit(table)]):
        assert run.summary["columns"] == ["n0", "n1", "a"]
        few = table[run.summary["columns"]][:5]
        served = pickle.loads((run.export(f"model{number}") / "model.pkl").read_bytes())
        assert run.predict(few) == pytest.approx(run.predict(table[:5])) == served.predict(few).y.to_numpy()
    assert first.check(table[["a", "n0", "n1", "y"]])["holds"] and first.explain(few).shape[0] == 5


def test_choosing_among_noise_does_not_flatter_the_score(inline):
    table = noise(200, 150).assign(y=np.arange(200) % 2)
    run = harness.compare(table, max_columns=5, metric="roc_auc", models="logistic_regression", **QUICK)
    row = run.leaderboard.set_index("model").loc["logistic_regression"]
    assert row.cv < 0.58 < row.train and len(run.summary["columns"]) == 5


def megabytes(run, model=None):
    return len(pickle.dumps(run.pipeline(model))) / 1e6


def test_the_leaderboard_has_each_size_and_a_far_smaller_tie_is_named(inline, monkeypatch):
    monkeypatch.setattr(constraints, "_SAVED_MEGABYTES", 0)
    monkeypatch.setattr(constraints, "_SMALLER", 1.2)
    table = make_table(300, "regression").assign(y=lambda rows: rows.y + 1.6 * np.abs(rows.b))
    run = harness.compare(table, models="ridge,extra_trees,additive", **QUICK)
    board = run.leaderboard.set_index("model")
    assert board.tied_with_best["additive"] and 1.2 * board.megabytes["additive"] < board.megabytes.iloc[0]
    assert (board.predict_seconds > 0).all() and "additive is tied and far smaller" in repr(run)
    for model in ("ensemble", "ridge"):
        assert board.megabytes[model] == pytest.approx(megabytes(run, model), rel=0.2)


@pytest.mark.slow
def test_a_size_limit_holds_for_the_ensemble_and_for_a_model_that_grows_in_its_final_fit(inline):
    table, models = make_table(300, "regression"), "ridge,knn,lasso,extra_trees"
    sizes = harness.compare(table, models=models, **QUICK).leaderboard.set_index("model").megabytes
    for limit in (1.5 * sizes["ridge"], 0.8 * sizes["extra_trees"]):
        run = harness.compare(table, max_size=limit, models=models, **QUICK)
        board = run.leaderboard.set_index("model")
        assert max(megabytes(run, name) for name in board.index[board.status == "ok"]) <= limit
        assert board.status["extra_trees"] == "unconstrained" and "--max-size" in board.reason["extra_trees"]


def test_a_time_limit_filters_by_the_measured_time(inline, monkeypatch):
    monkeypatch.setattr(
        trial, "footprint_of", lambda pickled, _: Footprint(0, 9.0 if b"KNeighbors" in pickled else 0)
    )
    run = harness.compare(make_table(), max_latency=5_000, models="ridge,knn", **QUICK)
    assert "past --max-latency 5000" in run.leaderboard.set_index("model").reason["knn"]


def test_if_no_model_meets_a_limit_the_closest_is_named(cli, mine):
    said = cli(f"all {mine} --models ridge,extra_trees --trials 1 --max-size 0.001 --max-latency 9999", 1).err
    assert "The closest is ridge" in said and "--max-size 0.001" in said and "latency" not in said
    assert not Path("run/submission.csv").exists()
