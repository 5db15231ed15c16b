import json
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import harness
from harness.results import monitoring
from harness.tables.files import layout
from tests.support import make_table, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"target": "y", "models": "ridge", "trials": 1, "folds": 3}


def run_on(task="binary", rows=900, seed=0, **keywords):
    return harness.compare(make_table(rows, task, seed), **(QUICK | keywords))


def more_often(table, share=0.4):
    return table.assign(y=table.y.mask(np.random.default_rng(0).random(len(table)) < share, "yes"))


def test_a_sound_batch_holds_and_a_rate_that_grew_does_not(cli):
    run = run_on(metric="roc_auc", out="run")
    sound = make_table(1_000, seed=1)
    save("sound.csv", sound)
    said = cli("check sound.csv --to sound --out run").out
    found = json.loads(Path("sound/check.json").read_text())
    assert "The model holds" in said and found == run.check("sound.csv")
    assert (found["holds"], found["advice"], found["reasons"], found["shifted"]) == (True, "keep", [], [])
    probability, happened = run.predict_proba(sound)[:, 1], sound.y == "yes"
    assert found["score"] == pytest.approx(metrics.roc_auc_score(happened, probability))
    assert found["score_low"] < found["score"] < found["score_high"] and found["rows"] == 1_000
    assert [found["mean_predicted"], found["mean_observed"]] == pytest.approx(
        [probability.mean(), happened.mean()]
    )

    save("risky.csv", risky := more_often(sound))
    said = cli("check risky.csv --to risky --out run", 3).out
    occurred = f"that class occurred in {(risky.y == 'yes').mean():.1%}"
    found = json.loads(Path("risky/check.json").read_text())
    assert (found["holds"], found["advice"]) == (False, "refit") and "DOES NOT HOLD" in said
    assert found["mean_observed"] == pytest.approx((risky.y == "yes").mean())
    assert f"Advice: {found['advice']}" in said and occurred in said
    assert all(text in Path("risky/check.html").read_text() for text in (occurred, "Calibration"))
    assert str(date.today()) in Path("risky/check.html").read_text()
    assert occurred in cli("predict risky.csv --to scored.csv --out run").out


def test_the_report_says_the_same_of_labelled_test_rows(inline):
    test = more_often(make_table(800, seed=1))
    run = run_on(test=test, out="run")
    found, page = run.check(test), Path("run/leaderboard.md").read_text()
    assert [found["expected_low"], found["expected_high"]] == pytest.approx(run.summary["test_range"])
    assert (
        f"{found['score_low']:.3f} to {found['score_high']:.3f}" in page and "Slices that got worse" in page
    )
    assert any(f"occurred in {found['mean_observed']:.1%}" in each for each in run.summary["warnings"])


def test_without_labels_only_a_column_that_the_model_relies_on_fails_it(inline):
    run, rows = run_on("regression"), make_table(600, seed=1).drop(columns="y")
    idle, leading = run.check(rows.assign(b=rows.b + 1)), run.check(rows.assign(a=rows.a + 1))
    assert (idle["holds"], idle["shifted"], leading["holds"], leading["shifted"]) == (
        True,
        ["b"],
        False,
        ["a"],
    )
    assert idle["reliance"]["b"] < 0.05 < 0.5 < leading["reliance"]["a"] and "score" not in idle
    # In other units, even an idle column moves the predictions.
    assert not run.check(rows.assign(b=rows.b * 1e4))["holds"]
    one_typo = run.check(rows.assign(a=rows.a.mask(rows.index == 7, 999)))
    assert one_typo["holds"] and "999" in one_typo["warnings"][0]


def test_a_slice_that_got_worse_is_named_and_a_lost_signal_calls_for_a_search(inline):
    run, rows = run_on("regression"), make_table(900, "regression", 1)
    noise = np.random.default_rng(0).normal(0, 2, len(rows))
    found = run.check(rows.assign(y=rows.y + noise * (rows.colour == "blue")))
    assert {"column": "colour", "value": "blue"}.items() <= found["worse_slices"][0].items()
    assert run.check(rows)["worse_slices"] == []
    assert run.check(rows.assign(y=rows.y.to_numpy()[::-1]))["advice"] == "search again"
    assert run.check(rows.assign(y=rows.y + 3))["advice"] == "refit"


@pytest.mark.slow
def test_two_runs_are_compared_on_the_same_rows_with_a_warning_of_rows_that_they_know(cli):
    good, poor = run_on("regression", out="good"), run_on("regression", seed=2, drop="colour", out="poor")
    rows = make_table(1_500, "regression", 1)
    found = good.check(rows, against=poor)
    errors = [metrics.root_mean_squared_error(rows.y, run.predict(rows)) for run in (good, poor)]
    assert found["against"]["difference"] == pytest.approx(errors[0] - errors[1])
    assert found["against"]["high"] < 0 and found["against"]["better"] == "this" and not found["warnings"]
    assert poor.check(rows, "good")["against"]["better"] == "other"
    assert good.check(rows, good)["against"]["better"] is None

    save("known.csv", make_table(900, "regression", 2))
    said = cli("check known.csv --against poor --out good").out
    assert "other run's model was trained on at least 900 rows" in said and "This run's model was" not in said
    assert "This run's model was trained" in cli("check known.csv --against good --out poor").out
    shifted = rows.assign(y=rows.y + 3)
    knowing = harness.compare(shifted, **QUICK)
    for found in (good.check(shifted, knowing), knowing.check(shifted, good)):
        assert found["against"]["low"] * found["against"]["high"] > 0 and found["against"]["better"] is None
    assert poor.check("known.csv", good)["against"]["better"] == "other"
    save("bare.csv", rows.drop(columns="y"))
    assert "needs the true values" in cli("check bare.csv --against poor --out good", 2).err
    with pytest.raises(harness.InputError, match="different things"):
        good.check(rows, run_on(rows=200))


@pytest.mark.parametrize("metric", ["accuracy", "log_loss"])
@pytest.mark.slow(one_in=2)
def test_a_new_class_is_a_reason_and_an_older_run_is_scored_without_it(inline, metric):
    three, rows = make_table(400, "multiclass"), make_table(500, "multiclass", 1)
    old, new = (harness.compare(each, metric=metric, **QUICK) for each in (three[three.y != "mid"], three))
    found = old.check(rows)
    assert not found["holds"] and any("new class" in each and "mid" in each for each in found["reasons"])
    assert found["scored_rows"] == (500 if metric == "accuracy" else (rows.y != "mid").sum())
    found = new.check(rows, against=old)
    assert found["against"]["better"] == "this" and list(found["mean_observed"]) == ["low", "mid", "top"]
    with pytest.raises(harness.InputError, match="has the class 'mid'"):
        old.check(rows, against=new)


def test_a_long_file_is_scored_on_a_sample_of_its_labelled_rows(inline, monkeypatch):
    run, rows = run_on("regression"), make_table(3_000, "regression", 1)
    save("long.csv", rows.assign(y=rows.y.mask(rows.index % 3 == 0)))
    whole = run.check("long.csv", against=run)
    monkeypatch.setattr(layout, "BATCH_CELLS", 1_000)
    assert run.check("long.csv", against=run) == whole and whole["scored_rows"] == 2_000
    monkeypatch.setattr(monitoring, "_SCORED_ROWS", 500)
    part = run.check("long.csv", against=run)
    assert (part["rows"], part["scored_rows"], part["against"]["difference"]) == (3_000, 500, 0)
    assert part["score"] == pytest.approx(whole["score"], rel=0.1)


@pytest.mark.parametrize("rows", [1, 3])
def test_a_few_rows_give_valid_json_and_text_stays_text(cli, rows):
    name = "<b>a</b>"
    harness.compare(make_table(300).rename(columns={"a": name}), metric="roc_auc", out="run", **QUICK)
    save("few.csv", make_table(rows, seed=1).assign(y="no", a=1e6).rename(columns={"a": name}))
    cli("check few.csv --to few --out run", 3)
    assert json.loads(Path("few/check.json").read_text())["score"] is None
    assert name not in Path("few/check.html").read_text()
    assert "a part of the run" in cli("check few.csv --to run/store --out run", 2).err
    assert "names a file" in cli("check few.csv --to few.csv --out run", 2).err


def test_new_groups_are_no_shift_although_their_rows_are_alike(inline):
    def shops(first, number):
        table = make_table(number * 60, "regression", first).assign(shop=first + np.arange(number * 60) // 60)
        size = pd.Series(np.random.default_rng(first).normal(size=number), first + np.arange(number))
        return table.assign(size=table.shop.map(size))

    run = harness.compare(shops(0, 20), group="shop", **QUICK)
    batches = [shops(first, 5).drop(columns="y") for first in (100, 200, 300)]
    assert [run.check(each)["shifted"] for each in batches] == [[], [], []]
    assert run.check(batches[0].assign(b=batches[0].b + 1))["shifted"] == ["b"]


def test_a_check_replaces_only_the_files_of_an_earlier_check(cli):
    table = make_table(300).assign(sex=lambda rows: np.where(rows.b > 0, "f", "m"))
    harness.compare(table, protected="sex", out="run", **QUICK)
    harness.compare(table, protected="sex", out="other", **QUICK)
    save("new.csv", table), save("groups.csv", table)
    for folder in (".", "other"):
        before = Path(folder, "groups.csv").read_bytes()
        assert "did not write" in cli(f"check new.csv --to {folder} --out run", 2).err
        assert Path(folder, "groups.csv").read_bytes() == before
    cli("check new.csv --to checked --out run")
    save("new.csv", table.drop(columns="sex"))
    cli("check new.csv --to checked --out run")
    assert sorted(file.name for file in Path("checked").iterdir()) == ["check.html", "check.json"]


@pytest.mark.parametrize("column", ["a", "b"])
def test_a_column_in_another_unit_is_to_be_mended_whether_or_not_the_score_falls(inline, column):
    run, rows = run_on("regression"), make_table(500, "regression", 1)
    found = run.check(rows.assign(**{column: rows[column] * 100}))
    assert found["advice"] == "mend the data" and any(
        f"column {column} " in each for each in found["warnings"]
    )


def test_a_comparison_says_whose_probabilities_are_nearer(inline):
    run = run_on(metric="roc_auc")
    other = harness.compare(more_often(make_table(900)), metric="roc_auc", **QUICK)
    rows = make_table(2_000, seed=1)
    assert run.check(rows, against=other)["against"]["better_calibrated"] == "this"
    assert other.check(rows, against=run)["against"]["better_calibrated"] == "other"


def test_training_rows_among_the_new_ones_cannot_hide_a_change(inline, monkeypatch):
    old, new = make_table(900), more_often(make_table(200, seed=1))
    run = harness.compare(old, metric="roc_auc", **QUICK)
    both, alone = run.check(pd.concat([old, new])), run.check(new)
    assert both["score"] == pytest.approx(metrics.roc_auc_score(new.y == "yes", run.predict_proba(new)[:, 1]))
    assert (both["holds"], both["reasons"], both["scored_rows"]) == (False, alone["reasons"], 200)
    assert "trained on 900 rows" in both["warnings"][0]
    assert run.check(old)["advice"] == "check again"
    assert not run.check(old.drop(columns="y"))["warnings"]
    a_year_later = run.check(pd.concat([more_often(old), new]))
    assert a_year_later["scored_rows"] == 1_100 and not a_year_later["warnings"]

    monkeypatch.setattr("harness.store.sample._CELLS", 0)  # The run then knows only some of its rows.
    found = harness.compare(old, **QUICK).check(pd.concat([old, make_table(200, seed=1)]))
    assert (found["advice"], found["scored_rows"]) == ("check again", 1_100)


def test_a_reference_group_that_the_new_rows_lack_is_named(inline):
    run, rows = run_on(protected="colour", reference="colour=blue"), make_table(300, seed=1)
    assert not run.check(rows)["warnings"]
    assert (
        "lack the group of --reference colour=blue" in run.check(rows[rows.colour != "blue"])["warnings"][0]
    )


def test_training_rows_alone_prove_nothing_with_weights_or_in_a_forecast(inline):
    table = make_table(400).assign(w=np.arange(400) % 3)
    assert harness.compare(table, weight="w", **QUICK).check(table)["advice"] == "check again"
    days = pd.DataFrame({"t": pd.date_range("2020", periods=340), "y": make_table(340, "regression").y})
    days["y"] += 3 * (days.index % 7)
    run = harness.compare(days, "y", time_column="t", horizon=7, models="ridge", trials=1)
    assert run.check(days)["advice"] == "check again"
