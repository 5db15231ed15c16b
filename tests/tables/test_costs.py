import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.base.settings import Settings
from harness.base.toml_files import checked
from tests.support import board, inputs_of, make_table, save, summary

THREE = {"low": {"mid": 1, "top": 2}, "mid": {"low": 3, "top": 1}, "top": {"low": 30, "mid": 20, "top": -1}}


@pytest.mark.parametrize(
    "cost", ["fn=10,fp=1", " FP = 1; FN = 1e1 ", "fn:10 fp:1", {"fn": np.int64(10), "fp": 1}]
)
def test_costs_are_read_however_they_are_typed(cost):
    assert inputs_of(make_table(), cost=cost).rows.objective.costs == ((0, 1), (10, 0))


def test_costs_follow_the_positive_class_or_name_the_classes():
    assert inputs_of(make_table(), cost="fn=10,fp=1,tp=-2", positive="no").rows.objective.costs == (
        (-2, 10),
        (1, 0),
    )
    table = make_table().assign(y=lambda table: table.y == "yes")
    assert inputs_of(table, cost={True: {False: 7}, False: {True: 2}}).rows.objective.costs == (
        (0, 2),
        (7, 0),
    )


@pytest.mark.parametrize(
    "cost",
    ["10,1", "fn=1,5,fp=1", "fn=1,000,fp=1", "fn=1,fn=2", "fn=nan,fp=1", "", {"fn": "a"}, {"fn": np.inf}],
)
def test_unreadable_costs_are_refused(cost):
    with pytest.raises(harness.InputError, match="cost: "):
        checked(Settings, {"cost": cost}, "Bad setting")


@pytest.mark.parametrize(
    ("task", "settings", "words"),
    [
        ("binary", {"cost": "fn=10"}, "both fn"),
        ("binary", {"cost": "fn=1,fq=1"}, "no outcome 'fq'"),
        ("binary", {"cost": "fn=-10,fp=-1"}, "must cost more"),
        ("binary", {"cost": "fn=1,fp=1", "metric": "f1"}, "Leave out one"),
        ("binary", {"metric": "cost"}, "needs the costs"),
        ("multiclass", {"cost": "fn=1,fp=1"}, r"\[cost\] table"),
        ("multiclass", {"cost": THREE | {"low": {"mid": 1}}}, "lacks 'low' predicted as 'top'"),
        ("multiclass", {"cost": THREE | {"topp": {"mid": 1}}}, "Did you mean 'top'"),
        ("regression", {"cost": "fn=1,fp=1", "task": "regression"}, "does not suit"),
    ],
)
def test_costs_that_do_not_suit_the_target_are_refused(task, settings, words):
    with pytest.raises(harness.InputError, match=words):
        inputs_of(make_table(task=task), **settings)


def test_a_run_under_costs_labels_scores_and_speaks_by_them(cli, mine):
    flags = f"{mine} --cost fn=10,fp=1,tn=-0.5 --models logistic_regression,ridge --trials 2"
    out, test = cli(f"all {flags}").out, make_table(60, seed=1)
    verdict, flagged = (
        json.loads(Path("run/summary.json").read_text()),
        pd.read_csv("run/submission.csv").y == "yes",
    )
    costs = np.where(test.y == "yes", 10 * ~flagged, np.where(flagged, 1, -0.5))
    assert verdict["test"] == pytest.approx(costs.mean()) and verdict["threshold"] < 0.3
    share = (make_table().y == "yes").mean()
    assert (
        f"Flagging nobody costs {10.5 * share - 0.5:.3f} a row, and flagging everybody {1 - share:.4f}" in out
    )
    assert board().cv["baseline"] == pytest.approx(1 - share)
    cuts = pd.read_csv("run/thresholds.csv")
    assert cuts.cost[np.isclose(cuts.threshold, verdict["threshold"])].item() == pytest.approx(
        board().cv.iloc[0]
    )
    cli(f"report {flags}")
    assert "the costs" in cli(f"all {mine} --cost fn=5,fp=1", 2).err
    assert "another --cost" in cli("report --out run --cost fn=5,fp=1", 2).err


def test_with_more_classes_a_row_gets_the_label_of_least_expected_cost(cli):
    table = make_table(300, "multiclass")
    run = harness.compare(
        table, "y", cost=THREE, models="logistic_regression,knn", trials=1, folds=2, out="run"
    )
    matrix = pd.DataFrame(THREE).T.fillna(0).sort_index(axis=1)
    cheapest = (run.predict_proba(table) @ matrix).idxmin(axis=1)
    assert (run.predict(table) == cheapest).all() and (cheapest == "top").sum() > 1.2 * (
        table.y == "top"
    ).sum()
    oof = run.oof()
    assert run.leaderboard.cv[0] == pytest.approx(
        np.mean([matrix.at[pair] for pair in zip(oof.actual, oof.prediction, strict=True)])
    )
    cli("init --out run --to again.toml")
    assert cli("search --dataset again.toml --out run --models knn --trials 1").out.startswith(repr(run)[:60])


def test_the_flag_for_costs_replaces_a_dataset_files_metric(cli):
    save("train.csv", make_table())
    cli("init --train train.csv --target y --to t.toml")
    cli("all --dataset t.toml --cost fn=2,fp=1 --models ridge --trials 1 --folds 2 --out run")
    assert summary()["metric"] == "cost"


def test_accuracy_on_a_rare_class_names_both_remedies():
    table = make_table(400).assign(y=lambda table: table.a > 1.85)
    assert any(
        "--cost" in text and "--metric" in text for text in inputs_of(table, metric="accuracy").warnings
    )
    assert not any("--cost" in text for text in inputs_of(table, cost="fn=9,fp=1").warnings)
