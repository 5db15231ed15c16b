import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import harness
from harness.base.settings import Settings
from harness.kinds.classes import TwoClasses
from harness.prepare import fold_plan
from harness.prepare.fold_plan import plan_folds, planned_rows
from harness.question.folds import FoldPlan
from harness.question.rows import RowMetadata
from harness.question.truth import Goal
from harness.spaces.shape import Shape
from tests.support import board, inputs_of, make_table, results, save


def plan(rows, positives=None, groups=None, cores=2, times=None, **settings):
    y = (np.arange(rows) < (positives or rows // 2)).astype(int)
    target = SimpleNamespace(goal=Goal(TwoClasses(("0", "1")), "roc_auc"))
    data = SimpleNamespace(
        y=y,
        folds=None,
        target=target,
        metadata=RowMetadata(groups=groups and np.arange(rows) % groups, times=times and np.arange(rows)),
    )
    return plan_folds(data, Shape(rows, 25, 0, 1, frozenset()), Settings(**settings), cores)


@pytest.mark.parametrize(
    ("rows", "given", "expected"),
    [
        (2_000, {"time": 0.1}, (5, 5)),
        (15_000, {"time": 15}, (5, 5)),
        (45_000, {}, (5, 5)),
        (100_000, {}, (5, 2)),
        (100_000, {"cores": 64}, (5, 2)),
        (300_000, {}, (10, 1)),
        (1_000_000, {"time": 60}, (20, 1)),
        (60_000, {"time": 30}, (5, 1)),
        (60_000, {"time": 30, "cores": 32}, (5, 5)),
        (60_000, {"time": 600}, (5, 5)),
        (300_000, {"time": 10, "times": True}, (5, 2)),
        (300_000, {"times": True}, (5, 3)),
        (300_000, {"time": 30, "folds": 5}, (5, 5)),
        (300_000, {"time": 30, "repeats": 2}, (5, 5)),
        (300_000, {"time": 30, "positives": 60}, (5, 5)),
        (300_000, {"time": 30, "groups": 30}, (5, 5)),
    ],
)
def test_the_plan_follows_the_table_the_budget_and_the_cores(rows, given, expected):
    assert plan(rows, **given) == FoldPlan(*expected)


def test_a_holdout_keeps_groups_whole_and_in_time_order_is_the_latest_rows():
    table = make_table(300).assign(day=np.arange(300), shop=np.arange(300) % 50)
    grouped, timed = inputs_of(table, group="shop"), inputs_of(table, time_column="day")
    ((train, held_out),) = planned_rows(grouped.data, grouped.settings, FoldPlan(5, 1))[1].splits()
    assert len(train) + len(held_out) == 300 and not set(table.shop[train]) & set(table.shop[held_out])
    ((train, held_out),) = planned_rows(timed.data, timed.settings, FoldPlan(5, 1))[1].splits()
    assert train.tolist() == list(range(250)) and held_out.tolist() == list(range(250, 300))


def test_a_holdout_that_cannot_be_scored_gives_way_to_all_folds():
    table = make_table(300).assign(day=np.arange(300))
    table.loc[250:, "y"] = "no"
    inputs = inputs_of(table, time_column="day", metric="roc_auc")
    assert planned_rows(inputs.data, inputs.settings, FoldPlan(5, 1))[0] == FoldPlan()


def test_a_sample_keeps_each_classes_share_and_a_row_of_the_rarest():
    rows = inputs_of(make_table(300, "multiclass")).rows
    rows = replace(rows, y=np.repeat([0, 1, 2], [240, 59, 1]))
    assert np.bincount(rows.y[rows.sample(np.arange(300), 31, 0)]).tolist() == [24, 6, 1]


@pytest.fixture
def large(monkeypatch):
    """Makes a table of 300 rows count as large."""
    for name, value in {"ALWAYS_ALL_FOLDS": 10, "_ENOUGH_ROWS": 60, "_MIN_ROWS": 10}.items():
        monkeypatch.setattr(fold_plan, name, value)
    save("train.csv", make_table(300))
    save("test.csv", make_table(60, seed=1))
    return "all --train train.csv --test test.csv --target y --metric roc_auc --models ridge,knn --out run"


def test_a_holdout_is_printed_scored_and_named_on_the_page(cli, large):
    line = "One holdout, stratified. Scores come from 60 random rows of the 300."
    assert line in cli(f"{large} --trials 2").err and line in Path("run/leaderboard.md").read_text()
    oof = harness.load("run").oof("knn")
    assert len(oof) == 60 and board().cv["knn"] == pytest.approx(roc_auc_score(oof.actual, oof.y_yes))
    assert board().cv["ridge"] > 0.8 and board().status["ensemble"] == "ok"


@pytest.mark.slow
def test_a_stored_run_keeps_its_plan_and_refuses_other_folds(cli, large, monkeypatch):
    cli(f"{large} --trials 3 --out unbroken")
    cli(f"{large} --trials 1")
    monkeypatch.setattr(fold_plan, "_ENOUGH_ROWS", 300)
    assert "again" not in cli(f"{large} --trials 3").err
    assert results("run") == results("unbroken")
    assert "the folds (was 1 of 5, now 5)" in cli(f"{large} --folds 5", 2).err


def test_init_leaves_the_folds_of_a_large_table_open(cli):
    for rows, is_stated in ((150, True), (2_600, False)):
        table = save(f"t{rows}.csv", make_table(rows))
        cli(f"init --train {table} --target y --to d{rows}.toml")
        assert tomllib.loads(Path(f"d{rows}.toml").read_text()).get("folds") == (5 if is_stated else None)


def test_train_is_scored_on_a_sample_of_a_large_table_and_the_page_says_so(cli, large, monkeypatch):
    monkeypatch.setattr(fold_plan, "_SMALL_TABLE", 200)
    monkeypatch.setattr(fold_plan, "_TRAIN_ROWS", 100)
    cli(f"{large} --trials 1")
    run, table = harness.load("run"), make_table(300)
    sample = table.iloc[inputs_of(table).rows.train_sample(100)]
    assert board().train["knn"] == pytest.approx(
        roc_auc_score(sample.y, run.predict_proba(sample, "knn")[:, 1])
    )
    assert "measured on 100 random rows" in Path("run/leaderboard.md").read_text()
