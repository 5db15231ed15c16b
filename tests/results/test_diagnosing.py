"""Importance, slices, intervals, reasons and the checks on new rows, through the commands."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.results.new_rows import RandomRows
from tests.support import ROOT, board, make_table, save, summary


@pytest.fixture
def regression(cli):
    save("t.csv", make_table(300, "regression"))
    cli("all --train t.csv --target y --models ridge,knn --trials 1 --out run")
    return save("new.csv", make_table(200, "regression", seed=2))


@pytest.mark.in_full
def test_importance_has_intervals_and_names_columns_that_stand_in_for_each_other(cli):
    rows = make_table(600, "regression")
    save("t.csv", rows.assign(twin=(rows.a + rows.b.iloc[::-1].to_numpy() / 10).round(4)))
    cli("all --train t.csv --target y --models ridge --trials 1 --out run")
    found = pd.read_csv("run/importance.csv", index_col="column")
    assert list(found) == ["importance", "low", "high"] and found.index[0] == "a"
    assert found.low["colour"] > 0 and found.importance["b"] < 0.01 and (found.low < found.high).all()
    page = Path("run/leaderboard.md").read_text()
    assert "a, twin are correlated" in page
    assert "600 held-out rows" in Path(f"run/models/{board().index[0]}.md").read_text()
    effects = harness.load("run")._summary.conclusion.importance.effects
    colour = next(each for each in effects if each.column == "colour")
    means = dict(zip(colour.levels, colour.means[""], strict=True))
    assert means["red"] - means["blue"] == pytest.approx(1, abs=0.3)
    assert Path("run/pictures/effects-1.svg").exists()


def test_slices_need_not_be_features_and_the_page_names_a_weak_one(cli):
    rows = make_table(600, "regression").assign(site=np.tile(["north", "south", "=east"], 200))
    rows["y"] += 4 * (rows.site == "=east") * np.random.default_rng(1).normal(size=600)
    save("t.csv", rows)
    cli("all --train t.csv --target y --drop site --slices site --models ridge --trials 1 --out run")
    found = pd.read_csv("run/slices.csv")
    assert list(found)[:7] == ["column", "value", "rows", "score", "low", "high", "flagged"]
    assert dict(zip(found.value, found.flagged, strict=True)) == {
        "'=east": True,
        "north": False,
        "south": False,
    }
    east = found.set_index("value").loc["'=east"]
    assert east.rows == 200 and east.score > east.others
    assert f"east** (200 rows): RMSE is {east.score:.3f}" in Path("run/leaderboard.md").read_text()
    assert "Did you mean 'site'" in cli("all --train t.csv --target y --slices sight --out other", 2).err


def test_any_row_of_the_leaderboard_has_intervals(cli, regression):
    for model in ("knn", "baseline"):
        cli(f"predict {regression} --to out.csv --interval 0.8 --model {model} --out run")
        found = pd.read_csv("out.csv")
        assert list(found) == ["id", "y", "y_low", "y_high"]
        assert 0.7 < pd.read_csv(regression).y.between(found.y_low, found.y_high).mean() < 0.9
        np.testing.assert_allclose(
            harness.load("run").predict_interval(regression, 0.8, model), found.iloc[:, 2:]
        )
    assert "Prediction intervals" in Path("run/leaderboard.md").read_text()
    assert "at least 1,999" in cli(f"predict {regression} --to no.csv --interval 0.999 --out run", 2).err
    assert not Path("no.csv").exists()


def test_reasons_recover_the_rule_and_are_the_same_from_python(cli, regression):
    cli(f"explain {regression} --to out.csv --model ridge --out run")
    found, rows, run = pd.read_csv("out.csv"), pd.read_csv(regression), harness.load("run")
    assert list(found) == ["id", "base", "prediction", "a", "b", "colour"]
    np.testing.assert_allclose(found.base + found.iloc[:, 3:].sum(axis=1), run.predict(rows, "ridge"))
    assert np.polyfit(rows.a, found.a, 1)[0] == pytest.approx(2, abs=0.2) and found.b.abs().mean() < 0.15
    pd.testing.assert_frame_equal(run.explain(rows, "ridge"), found)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_reasons_explain_the_positive_or_the_predicted_class_in_a_run_with_no_folder(inline, task):
    rows = make_table(150, task)
    run = harness.compare(rows, "y", models=["logistic_regression", "knn"], trials=1, folds=2)
    found, probabilities = run.explain(rows[:9]), run.predict_proba(rows[:9])
    np.testing.assert_allclose(
        found.prediction, probabilities[:, 1] if task == "binary" else probabilities.max(1)
    )
    np.testing.assert_allclose(found.base + found.iloc[:, 3:].sum(axis=1), found.prediction)
    with pytest.raises(harness.InputError, match="for a regression"):
        run.predict_interval(rows)


def test_predict_names_a_column_in_other_units_and_scores_labelled_rows(cli, regression):
    done = cli(f"predict {regression} --to out.csv --out run")
    assert "Warning" not in done.err and "On 200 labelled rows" in done.out and "inside" in done.out
    save("far.csv", far := pd.read_csv(regression).assign(a=lambda t: t.a * 10))
    done = cli("predict far.csv --to out.csv --out run")
    assert "'a' is about" in done.err and "'b'" not in done.err and "OUTSIDE" in done.out
    with pytest.warns(UserWarning, match="'a' is about"):
        harness.load("run").predict(far)


@pytest.mark.parametrize(("column", "words"), [("a", "'a' is higher"), ("y", "No column differs")])
def test_a_test_score_outside_its_range_is_traced_to_the_columns_or_to_none(cli, column, words):
    save("t.csv", make_table(300, "regression"))
    save("u.csv", make_table(200, "regression", seed=1).assign(**{column: lambda t: t[column] + 1.5}))
    out = cli("all --train t.csv --test u.csv --target y --models ridge --trials 1 --out run").out
    assert summary()["test"] > summary()["test_range"][1]
    assert "outside the expected range" in out and words in out


def test_a_run_of_format_1_has_reasons(cli):
    shutil.copytree(ROOT / "tests/fixtures/format_1", "run")
    rows = next(Path("run/store/inputs").glob("*/test.csv"))
    cli("search --out run")
    cli(f"explain {rows} --to reasons.csv --out run")
    found = pd.read_csv("reasons.csv")
    np.testing.assert_allclose(found.base + found.iloc[:, 3:].sum(axis=1), found.prediction)


def test_the_compared_rows_come_from_every_batch_and_stay_few():
    sample = RandomRows(500)
    for first in range(0, 100_000, 1_000):
        sample.add(pd.DataFrame({"n": np.arange(first, first + 1_000)}))
        assert sum(map(len, sample._parts)) <= 1_000
    assert len(kept := sample.table().n) == 500 and np.bincount(kept // 25_000).min() > 90
