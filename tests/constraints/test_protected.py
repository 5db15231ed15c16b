import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import harness
from tests.support import inputs_of, make_table, said, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"target": "y", "models": "ridge", "trials": 1, "folds": 2, "protected": "Sex", "out": "run"}


def people(rows, seed, task="binary"):
    table = make_table(rows, task, seed)
    is_first = table.a + np.random.default_rng(seed + 9).normal(size=rows) > 0
    return table.assign(sex=np.where(is_first, "=f", "m"), w=1 + np.arange(rows) % 3)


def rates(actual, predicted, weights):
    (right_no, alarms), (misses, right_yes) = confusion_matrix(actual, predicted, sample_weight=weights)
    return [(alarms + right_yes) / weights.sum(), alarms / (alarms + right_no), misses / (misses + right_yes)]


def test_each_groups_rates_out_of_fold_and_on_new_rows(cli):
    table, new = people(600, 0), people(400, 1)
    run = harness.compare(table, weight="w", metric="f1", **QUICK)
    assert (
        "sex" not in run.summary["columns"]
        and "stand in for it: a (" in repr(run)
        and "differ by sex" in repr(run)
    )
    save("new.csv", new)
    cli("check new.csv --to checked --out run")
    cases = [("run", table, run.oof().prediction), ("checked", new, run.predict(new.drop(columns="sex")))]
    for folder, rows, predicted in cases:
        found, own = pd.read_csv(f"{folder}/groups.csv").set_index("value").loc["'=f"], rows.sex == "=f"
        names = ["selection_rate", "false_positive_rate", "false_negative_rate"]
        assert list(found[names]) == pytest.approx(rates(rows.y[own], predicted[own], rows.w[own]))
        assert found.rows == own.sum() and all(
            found[f"{n}_low"] < found[n] < found[f"{n}_high"] for n in names
        )
    assert len(json.loads(Path("checked/check.json").read_text())["groups"]) == 2
    unlabelled = run.check(new.drop(columns="y"))["groups"][0]
    assert "selection_rate" in unlabelled and "false_positive_rate" not in unlabelled
    assert "lack the protected column" in run.check(new.drop(columns="sex"))["warnings"][0]


def test_a_regression_has_bias_and_error_and_repeats_do_not_narrow_the_interval(inline):
    table = people(400, 0, "regression").assign(y=lambda rows: rows.y + 2 * (rows.sex == "m"))
    widths = []
    for repeats in (1, 3):
        run = harness.compare(table, repeats=repeats, fresh=True, **QUICK)
        men, held_out = pd.read_csv("run/groups.csv").iloc[1], run.oof()
        errors = (held_out.prediction - held_out.actual)[table.sex[held_out.row].to_numpy() == "m"]
        assert [men.bias, men.error] == pytest.approx(
            [errors.mean(), errors.abs().mean()]
        ) and men.bias_high < 0
        widths.append(men.bias_high - men.bias_low)
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_a_feature_made_from_a_protected_column_is_left_out_and_new_rows_need_neither():
    features = save("features.py", "def derive(t):\n    return t.assign(is_m=t.sex == 'm', double=2 * t.a)\n")
    inputs = inputs_of(
        people(100, 0), test=people(9, 1).drop(columns="sex"), protected="sex", features=features
    )
    assert set(inputs.test.features) == {"a", "b", "colour", "double", "w"} and "makes 'is_m'" in said(inputs)


def test_a_column_that_is_made_from_a_rare_level_is_left_out():
    table = make_table(20_000, "regression").assign(sex=lambda rows: np.where(rows.index == 12_345, "x", "f"))
    features = save("f.py", "def derive(table): return table.assign(c=table.a + (table.sex == 'x'))")
    assert "c" not in inputs_of(table, protected=["sex"], features=features).data.features


def test_a_check_names_a_bias_compares_nothing_it_cannot_and_weighs_rows_without_labels(cli):
    run, new = harness.compare(people(600, 0), weight="w", **QUICK), people(3_000, 1)
    with_labels, without = (pd.DataFrame(run.check(rows)["groups"]) for rows in (new, new.drop(columns="y")))
    assert without.selection_rate.tolist() == pytest.approx(with_labels.selection_rate.tolist())
    save("changed.csv", new.assign(y=new.y.mask((new.sex == "m") & (new.index % 8 == 0), "yes")))
    assert "the bias is" in " ".join(cli("check changed.csv --out run").out.split())
    save("men.csv", new[new.sex == "m"].drop(columns="y")[:20])
    cli(["check", "men.csv", "--to", "men", "--out", "run"], 0 if run.check("men.csv")["holds"] else 3)
    assert "were not compared by" in Path("men/check.html").read_text()


def test_a_refit_says_that_a_protected_column_is_gone(inline):
    run = harness.compare(people(200, 0), **QUICK)
    warnings = run.refit(people(200, 1).drop(columns="sex")).summary["warnings"]
    assert any("lacks the protected column 'sex'" in each for each in warnings)
