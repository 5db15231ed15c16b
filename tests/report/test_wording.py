"""The report's sentences say what its files do."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer

import harness
from harness.stats.drift import Reference
from tests.report import awkward
from tests.support import inputs_of, make_table, save

pytestmark = pytest.mark.usefixtures("inline")


def page_of(case):
    run = awkward.run_of(case)
    return run, " ".join(Path("run/leaderboard.md").read_text("utf-8").split())


def test_long_class_names_stay_whole_and_a_levels_class_is_one_that_it_has():
    _, page = page_of(awkward.long_classes)
    table = awkward.long_classes()["train"]
    assert all(f") {label} |" in page for label in table.y.unique()) and "was taken for" in page
    named = re.findall(r"\| (d\d) \| (Customer[^|]*) \|", page)
    assert len(named) == 6 and all(label in set(table.y[table.desk == desk]) for desk, label in named)
    assert "only 6 of the 12 classes" in page


def test_short_classes_head_their_own_columns_and_a_cut_list_keeps_the_worst():
    run, page = page_of(awkward.numbered_classes)
    recalls = (
        run.oof().assign(right=lambda rows: rows.actual == rows.prediction).groupby("actual").right.mean()
    )
    header = re.search(r"\| true class ([\d| ]*)\|:", page)[1].replace("|", " ").split()
    assert "26 of 30 classes" in page and len(header) == 26
    assert recalls[list(map(int, header))].max() <= recalls.drop(list(map(int, header))).min()


def test_a_curve_with_a_peak_is_described_and_a_right_to_left_name_is_isolated():
    run, page = page_of(awkward.prices)
    start, peak, end = re.search(
        r"starts from ([\d,]+) .{0,12}, rises to ([\d,]+) .*? ends at ([\d,]+)", page
    ).groups()
    assert peak > max(start, end) and not re.search(r"(?<![\w.])\d{7}(?![\w.])", page)
    assert f"&#39;</bdi><bdi>{awkward.AGE}</bdi>" in Path("run/report.html").read_text("utf-8")
    assert f"'\u2068{awkward.AGE}\u2069'" in page and f"'\u2068{awkward.AGE}\u2069'" in repr(run)
    assert "the model failed" in page[: page.index("Warnings")]
    assert re.search(
        rf"worse than expected: .* scored {run.summary['test']:,.0f} .* do not use this model", page
    )


def test_where_the_baseline_wins_under_costs_the_text_the_picture_and_the_file_agree():
    run, page = page_of(awkward.baseline_wins)
    points = pd.read_csv("run/thresholds.csv").set_index("threshold")
    in_use = points.iloc[np.abs(points.index - run.summary["threshold"]).argmin()]
    assert in_use.flagged == in_use.recall == 0 and in_use.cost == pytest.approx(
        run.summary["constant_costs"]["0"]
    )
    assert "The baseline predicts y = 1 for no row" in page and "no row is flagged" in page
    assert f"a held-out row costs {in_use.cost:.4f}" in page and run.summary["estimate_low"] >= 0


def test_costs_and_flagged_rows_are_stated_and_no_sentence_starts_with_it():
    run, page = page_of(awkward.failed_models)
    flagged = (run.oof().prediction == "yes").sum()
    assert (
        "failing to flag one costs 3, a false alarm 1" in page
        and f"(flags) {flagged} of 300 training rows" in page
    )
    assert not re.search(r"cheapest of|- It |with it\b", page[: page.index("## Leaderboard")])


def test_a_model_of_the_users_that_is_not_beaten_is_the_one_verdict():
    run, page = page_of(awkward.own_model_ties)
    estimate = run.leaderboard.set_index("model").estimate["prod"]
    assert run.summary["model"] != run.summary["keep"] == "prod" and "Use " not in page + repr(run)
    assert f"**Keep prod.** Expect RMSE **{estimate:.3f}**" in page


def test_a_bias_in_the_total_is_a_warning_and_the_errors_quantiles_are_weighted():
    run, page = page_of(awkward.totals_too_low)
    rows = run.oof().join(awkward.totals_too_low()["train"].w, on="row")
    short = 1 - (rows.w @ rows.prediction) / (rows.w @ rows.actual)
    assert (
        f"add up to {short:.0%} less" in str(run.summary["warnings"]) and "not clearly too high" not in page
    )
    median = float(re.search(r"Half of all predictions are within ([\d.]+)", page)[1])
    assert median == pytest.approx((rows.actual - rows.prediction).abs().repeat(rows.w).median(), rel=0.02)


def test_new_categories_are_a_warning_only_beyond_what_training_suggests():
    def table(seed):
        return make_table(300, seed=seed).assign(
            street=[f"s{n}" for n in np.random.default_rng(seed + 9).integers(250, size=300)]
        )

    inputs = inputs_of(table(0), test=table(1).replace("red", "mauve"))
    assert "'street'" in str(inputs.notes) and re.findall(r"'(colour|street)' \(", str(inputs.warnings)) == [
        "colour"
    ]


def test_a_constant_has_no_interval_and_a_loss_has_no_range_below_0():
    quick = {"models": "ridge", "trials": 1, "folds": 2}
    baseline = harness.compare(make_table(), "y", metric="roc_auc", **quick).leaderboard.iloc[-1]
    assert [baseline.estimate_low, baseline.estimate_high] == pytest.approx([0.5, 0.5])
    loss, rows = (
        make_scorer(lambda y, p: np.mean((y - p) ** 4), greater_is_better=False),
        make_table(task="regression"),
    )
    assert harness.compare(rows, "y", test=rows[:2], metric=loss, **quick).summary["test_range"][0] == 0


def test_a_shift_in_a_flag_is_told_by_its_mean():
    old, new = (pd.DataFrame({"flag": (np.arange(1000) < ones) * 1.0}) for ones in (150, 450))
    assert Reference(old).shifts(new) == ["'flag' is higher (mean 0.45; in training 0.15)"]


def test_the_terminal_has_each_warning_once_no_progress_bar_and_no_source_code(cli):
    save("t.csv", make_table().assign(same=1))
    save("f.py", "def derive(table):\n    return table  # A long comment.\n")
    said = cli("all --train t.csv --target y --features f.py --models ridge --trials 1 --folds 2 --out run")
    assert (said.out + said.err).count("Ignored, and not used") == 1 and not re.search(r"\r|%\|", said.err)
    printed = str(harness.load("run").pipeline())
    assert "long comment" not in printed and "import " not in printed and len(printed) < 3_000
    assert json.loads(Path("run/summary.json").read_text())["keep"] is None


def test_a_test_score_that_is_better_than_expected_is_explained_and_is_no_warning():
    train, test = (make_table(300, "regression", seed) for seed in (0, 1))
    train["y"] += np.random.default_rng(2).normal(0, 1.5, 300)
    page = repr(harness.compare(train, test=test, target="y", models="ridge", trials=1))
    said = " ".join(page.split())
    assert "better than the range to expect" in said and "trained on about 240 rows" in said
    assert "Warning" not in said


def test_a_slice_in_which_a_quantile_fails_is_named():
    table = make_table(1_500, "regression")
    noise = np.random.default_rng(1).normal(size=1_500) * np.where(table.colour == "blue", 6, 0)
    asked = {"quantiles": [0.9], "models": "ridge", "trials": 1, "folds": 3, "out": "run"}
    held_out = harness.compare(table.assign(y=table.y + noise), "y", **asked).oof()
    blue = held_out[table.colour[held_out.row].to_numpy() == "blue"]
    found = re.search(
        r"colour: blue\*\* \((\d+) rows\): ([\d.]+)% of", Path("run/leaderboard.md").read_text()
    )
    assert int(found[1]) == len(blue)
    assert float(found[2]) == pytest.approx(100 * (blue.actual <= blue.prediction).mean(), abs=1)


def test_counts_with_a_higher_mean_are_not_called_worse_but_a_missed_rate_is_named():
    table, random = make_table(4_000), np.random.default_rng(1)
    table = table.assign(years=random.uniform(0.05, 1, 4_000), y=0)
    table["y"] = random.poisson(0.3 * table.years * np.exp(table.a) * np.where(table.colour == "red", 2, 1))
    asked = {"exposure": "years", "models": "glm", "trials": 1, "folds": 3}
    assert not harness.compare(table, "y", **asked).slices.flagged.any()
    run = harness.compare(table, "y", drop="colour", slices="colour", out="run", **asked)
    red = run.oof().loc[lambda rows: table.colour[rows.row].to_numpy() == "red"]
    line = next(
        each for each in Path("run/leaderboard.md").read_text().splitlines() if "colour: red**" in each
    )
    assert f"{red.actual.sum() / red.prediction.sum():.2f}" in line


def test_the_page_of_several_targets_has_each_whole_report_and_links_to_no_file():
    table = make_table().assign(z=lambda rows: rows.b + rows.a.round())
    harness.compare(table, ["y", "z"], models="ridge", trials=1, folds=2, out="run")
    page = Path("run/report.html").read_text()
    assert page.count("Importance of the columns</h") == 2 and not re.search('href="[^#d]', page)
