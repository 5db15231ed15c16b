"""What is decided with no flags, and what is left alone."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold

import harness
from benchmarks import trap_tables
from harness import InputError
from tests.support import TITANIC, inputs_of, make_table, results, said, save, summary

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RANDOM = np.random.default_rng(0)
QUICK = "--target y --models ridge,knn --trials 1"
KINDS = {
    "copies": "copies",
    "repeated_ids": "group",
    "dropped_ids": "group",
    "absent_ids": "group",
    "drift": "time",
    "filled_after": "leak",
    "restated": "leak",
    "row_numbers": "row_order",
    "rare_class": "rare_class",
    "codes": "missing_code",
    "counts": "amounts",
    "subtotals": "subtotals",
}


def acted(inputs):
    return [(each.kind, each.column) for each in inputs.decisions if each.changes]


def made(name, seed=100):
    return getattr(trap_tables, name)(np.random.default_rng(seed))


def visits(people=60, seed=0, each=5):
    """The columns tell people apart, and say little of the target."""
    random = np.random.default_rng(seed + 50)
    table = make_table(people, "regression", seed).rename(columns={"id": "patient_id"})
    table["y"] += random.normal(0, 4, people)
    table = table.loc[table.index.repeat(each)].reset_index(drop=True)
    table[["a", "b", "y"]] += random.normal(0, 0.05, (len(table), 3))
    return table.round(3)


def with_leak(rows=300, seed=0):
    table = make_table(rows, seed=seed)
    return table.assign(reason=np.where(table.y == "yes", "moved", None))


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.slow(one_in=4)
def test_each_trap_gets_its_decision_and_the_flag_undoes_it(cli, name):
    for seed in (100, 101, 102):
        table = made(name, seed)
        decisions = inputs_of(table.train, table.target, **table.flags).decisions
        assert [each.kind for each in decisions] == [KINDS[name]]
    flags = ["--train", "train.csv", "--target", table.target, *(f"--drop={x}" for x in table.flags.values())]
    assert cli(["validate", *flags]).out.count(decisions[0].line) == 1
    assert "Decision" not in cli(["validate", *flags, *shlex.split(decisions[0].undo)]).out


@pytest.mark.parametrize("make", trap_tables.CLEAN, ids=lambda make: make.__name__)
@pytest.mark.slow(one_in=4)
def test_a_table_that_only_looks_like_a_trap_gets_none(make):
    for seed in (100, 101):
        assert inputs_of(make(np.random.default_rng(seed)).train).decisions == []


def test_strong_and_honest_columns_stay():
    from sklearn.datasets import load_digits, load_iris

    iris, digits = (
        load(as_frame=True).frame.rename(columns={"target": "y"}) for load in (load_iris, load_digits)
    )
    for table in (iris, iris.assign(y=iris.y == 0), digits):
        assert inputs_of(table).decisions == []
    assert inputs_of(TITANIC / "train.csv", "Survived").decisions == []


def test_a_column_that_alone_predicts_is_kept_with_a_warning():
    inputs = inputs_of(make_table(300).assign(y=lambda table: table.a > 0))
    assert not inputs.decisions and "no other column beats the baseline" in said(inputs)


def test_two_leaks_do_not_excuse_each_other_and_what_is_made_from_one_goes_too():
    table = with_leak().assign(state=lambda rows: rows.y.str[0])
    features = save("f.py", "def derive(t): return t.assign(is_y=t.state == 'y')")
    assert acted(inputs_of(table, features=features)) == [
        ("leak", name) for name in ("is_y", "reason", "state")
    ]


def test_a_declared_role_wins_with_a_warning_and_keep_wins_without():
    for table, name in ((with_leak(), "reason"), (visits(), "patient_id")):
        declared = inputs_of(table, columns={name: "high_cardinality"})
        kept = inputs_of(table, keep=[name])
        assert name in declared.data.features and name in kept.data.features
        assert not acted(declared) and not kept.decisions and declared.rows.metadata.groups is None
        assert any("declared" in text for text in declared.warnings) and not kept.warnings


def test_a_test_file_shows_which_score_is_meant():
    table, new = visits(), visits(20, seed=1)
    assert acted(inputs_of(table, test=new)) == [("group", "patient_id")]
    known = inputs_of(table.drop(index=table.index[::5]), test=table[::5])
    assert not acted(known) and "--group patient_id" in said(known)

    days = make_table(600, "regression").assign(day=pd.date_range("2020", periods=600))
    days["y"] += np.arange(600) / 100
    assert acted(inputs_of(days[:500], test=days[500:])) == [("time", "day")]
    assert not acted(inputs_of(days.drop(index=days.index[::5]), test=days[::5]))

    copied = pd.concat([make_table(100)] * 3).drop(columns="id")
    assert acted(inputs_of(copied, test=make_table(50, seed=1))) == [("copies", None)]
    assert not acted(inputs_of(copied, test=copied[:50]))


def test_a_test_file_keeps_a_column_that_is_merely_strong_and_condemns_one_that_it_lacks():
    def noisy(rows, seed):
        table = make_table(rows, seed=seed)
        return table.assign(vote=(table.y == "yes") ^ (table.index % 40 == 0))

    assert acted(inputs_of(noisy(400, 0))) == [("leak", "vote")]
    assert not acted(inputs_of(noisy(400, 0), test=noisy(100, 1)))
    assert acted(inputs_of(with_leak(), test=with_leak(100, 1))) == [("leak", "reason")]
    alone = with_leak().drop(columns=["a", "colour"])
    assert not acted(inputs_of(alone))
    assert acted(inputs_of(alone, test=make_table(100, seed=1))) == [("leak", "reason")]


def test_the_test_labels_decide_nothing():
    table, test = with_leak(), with_leak(100, 1)
    assert inputs_of(table, test=test).decisions == inputs_of(table, test=test.drop(columns="y")).decisions


def test_shops_in_a_drifting_table_are_held_out_by_time_and_patients_by_group():
    day, unit = np.divmod(np.arange(1_500), 30)
    table = make_table(1_500, "regression").assign(date=pd.Timestamp("2020") + pd.to_timedelta(7 * day, "D"))
    table["y"] += day / 15 + 3 * RANDOM.normal(size=30)[unit]
    assert acted(inputs_of(table.assign(shop_id=unit))) == [("time", "date")]
    assert acted(inputs_of(table.assign(patient_id=unit))) == [("group", "patient_id")]


def test_rows_with_a_blank_id_are_each_on_their_own():
    table = visits()
    table.loc[::10, "patient_id"] = None
    inputs = inputs_of(table)
    assert len(np.unique(inputs.rows.metadata.groups)) == 60 + 30 and "patient_id" not in inputs.data.features


def test_a_first_column_that_counts_up_is_a_feature_if_it_measures_something():
    table = make_table(120, "regression").drop(columns="id")
    table["y"] += np.arange(120) / 10
    for name, found in {"dose": ["counter"], "week": ["counter", "time"], "obs": []}.items():
        inputs = inputs_of(pd.concat([pd.Series(range(1, 121), name=name), table], axis=1))
        assert [each.kind for each in inputs.decisions] == found and (name in inputs.data.features) == bool(
            found
        )


def test_serial_numbers_are_dates_in_a_column_that_is_named_like_one():
    days = RANDOM.integers(45_000, 45_400, 150)
    table = make_table().assign(order_date=days, update_cost=days[::-1])
    inputs = inputs_of(table, test=table[:2].assign(order_date=["45000.5", "2023-03-16"]))
    assert acted(inputs) == [("serial_dates", "order_date")]
    assert inputs.test.features.order_date.tolist() == [
        pd.Timestamp("2023-03-15 12:00"),
        pd.Timestamp("2023-03-16"),
    ]


@pytest.mark.parametrize("is_above", [False, True])
def test_subtotals_and_their_grand_total_are_neither_trained_on_nor_scored(is_above):
    table = make_table(120, "regression").drop(columns="id").sort_values("colour")
    parts = []
    for colour, part in table.groupby("colour"):
        total = part[["a", "b", "y"]].sum().to_frame().T.assign(colour=f"{colour} total")
        parts += [total, part] if is_above else [part, total]
    whole = pd.concat([*parts, table[["a", "b", "y"]].sum().to_frame().T.assign(colour="Grand Total")])
    inputs = inputs_of(whole, test=whole)
    assert inputs.data.y.tolist() == inputs.labels.y.tolist() == table.y.tolist()


def test_a_sample_submission_of_labels_keeps_accuracy():
    table = make_table(600).assign(y=lambda rows: (rows.a + rows.b > 2.3) * 1)
    sample = table[["id", "y"]][:50]
    assert inputs_of(table).rows.goal.metric_name == "roc_auc"
    assert inputs_of(table, test=table[:50], sample_submission=sample).rows.goal.metric_name == "accuracy"


def test_a_rare_class_gets_a_threshold_that_flags_as_many_rows_as_are_positive(inline, exported):
    table = made("rare_class").train
    run = harness.compare(table, "y", models="ridge", trials=1)
    assert (run.oof().prediction == "fraud").sum() == (table.y == "fraud").sum()
    assert (exported(run).predict(table).y == run.predict(table)).all() and (
        run.predict(table) == "fraud"
    ).any()


@pytest.mark.parametrize("seed", range(100, 106))
@pytest.mark.slow(one_in=5)
def test_a_follow_up_time_beside_a_status_is_no_plain_target(seed):
    table = made("censored", seed)
    time, status = table.train.columns[-2:]
    assert inputs_of(table.train, time, positive=table.train[status].max()).settings.event == status
    assert inputs_of(table.train, time, keep=[time]).rows.goal.metric_name == "rmse"
    with pytest.raises(InputError, match=f"--target {time} --event {status}"):
        inputs_of(table.train, status)


def test_a_time_that_is_an_exposure_is_no_trap():
    table = make_table().assign(time=RANDOM.integers(1, 99, 150), death=RANDOM.integers(2, size=150))
    assert not inputs_of(table.drop(columns="y"), "death", exposure="time").decisions


def test_flags_that_contradict_each_other_are_refused(cli):
    save("t.csv", visits())
    for flags in ("--shuffle --group patient_id", "--keep a --drop a", "--keep nothing"):
        cli(f"validate --train t.csv --target y {flags}", 2)


def test_the_other_score_is_that_of_shuffled_folds(cli):
    from sklearn.neighbors import KNeighborsRegressor

    table = visits()
    save("t.csv", table)
    estimator = 'estimator.regression = "sklearn.neighbors.KNeighborsRegressor"'
    save("spaces/nearest.toml", f'preprocess = ["scaled"]\n{estimator}\nfixed.n_neighbors = 1')
    models = "--spaces spaces --models nearest,ridge --trials 1"
    shown = cli(f"all --train t.csv --target y --drop colour {models} --out run")
    found, errors = summary(), np.zeros(len(table))
    for train, held_out in KFold(5, shuffle=True, random_state=0).split(table):
        X = table[["a", "b"]] / table[["a", "b"]].iloc[train].std()
        errors[held_out] = KNeighborsRegressor(1).fit(X.iloc[train], table.y[train]).predict(X.iloc[held_out])
    assert found["shuffled"]["model"] == "nearest" and found["estimate"] > 3
    assert found["shuffled"]["estimate"] == pytest.approx(root_mean_squared_error(table.y, errors), rel=0.02)
    (decision,) = found["decisions"]
    assert decision.keys() == {"kind", "column", "reason", "undo"} and decision["undo"] == "--shuffle"
    for page in (shown.out, Path("run/report.html").read_text()):
        assert (
            f"{found['shuffled']['estimate']:.4g} from" in re.sub("<.*?>", "", page) and "in one fold" in page
        )
    assert decision["reason"] in shown.err


@pytest.mark.parametrize(
    "name", ["copies", "repeated_ids", "drift", "rare_class", "codes", "subtotals", "restated"]
)
@pytest.mark.slow(one_in=5)
def test_the_dataset_file_a_resume_and_a_refit_keep_a_decision(cli, name):
    table = made(name, 103)
    save("t.csv", table.train)
    quick = "--models ridge --trials 1"
    cli(f"all --train t.csv --target y {quick} --out run")
    decided = summary()["decisions"]
    cli("init --train t.csv --target y --to d.toml")
    cli(f"all --dataset d.toml {quick} --out filed")
    assert results("filed") == results("run") and not summary("filed")["decisions"]
    assert decided[0]["reason"] in Path("d.toml").read_text()
    undone = cli(["validate", "--dataset", "d.toml", *shlex.split(decided[0]["undo"])]).out
    assert undone != cli("validate --dataset d.toml").out

    save("test.csv", table.train[::7])  # A new run would take it for a reason to shuffle.
    cli(f"all --train t.csv --target y --test test.csv {quick} --out run")
    assert summary()["decisions"] == decided
    save("new.csv", table.new[:600])  # It may have no trap.
    cli("refit --train new.csv --model ridge --to again --out run")
    assert summary("again")["decisions"] == decided


def test_a_refit_decides_about_a_trap_that_is_new_but_not_one_that_a_test_file_settled(inline):
    quick = {"target": "y", "models": "ridge", "trials": 1}
    table = visits()
    run = harness.compare(table.drop(index=table.index[::5]), test=table[::5], **quick)
    coded = table.assign(a=table.a.mask(table.index % 30 == 0, -999))
    assert [each["kind"] for each in run.refit(coded, model="ridge").summary["decisions"]] == ["missing_code"]
    assert not run.refit(coded, model="ridge", keep="a").summary["decisions"]


def test_a_run_that_began_with_no_decisions_goes_on_without_and_is_told(cli):
    save("t.csv", with_leak())
    cli(f"all --train t.csv {QUICK} --keep reason --out run")
    manifest, before = json.loads(Path("run/run.json").read_text()), results("run")
    del manifest["settings"]["keep"], manifest["decisions"]
    save("run/run.json", json.dumps(manifest))
    cli(f"all --train t.csv {QUICK} --out run")
    assert results("run") == before and any(
        "--fresh" in text and "'reason'" in text for text in summary()["warnings"]
    )


def test_building_the_table_again_from_what_is_settled_changes_nothing():
    table = visits(200).assign(
        notes=lambda rows: np.where(rows.index % 50, "3", "three or so"), refund=lambda rows: 2 * rows.y
    )
    decided = inputs_of(table)
    stated = inputs_of(table, group="patient_id", drop=["refund"])
    assert len(decided.decisions) == 2 and decided.identity == stated.identity
    assert decided.data.parser == stated.data.parser and decided.data.features.equals(stated.data.features)
    assert decided.warnings == stated.warnings != [] and decided.data.own_types == stated.data.own_types
