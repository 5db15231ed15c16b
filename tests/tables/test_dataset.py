import numpy as np
import pandas as pd
import pytest

from harness import InputError
from tests.support import inputs_of, make_table, said, save


def test_roles_are_inferred():
    n = np.arange(150)
    table = make_table().assign(
        count=n % 4,
        city=[f"c{k % 60}" for k in n],
        day=[f"2020-01-{k % 28 + 1:02}" for k in n],
        review=[f"what a fine thing number {k}" for k in n],
        code=[f"X{k}" for k in n],
        same=1,
    )
    roles = {name: role.name for name, role in inputs_of(table).data.roles.items()}
    assert roles == {
        "id": "id",
        "a": "continuous",
        "b": "continuous",
        "colour": "categorical",
        "y": "target",
        "count": "discrete",
        "city": "high_cardinality",
        "day": "date",
        "review": "text",
        "code": "drop",
        "same": "drop",
    }


def test_an_id_with_a_few_repeats_is_not_a_feature():
    table = make_table().drop(columns="id").assign(customer_id=np.arange(150).clip(4))
    assert "customer_id" not in inputs_of(table).data.features


def test_blank_targets_are_left_out_and_counted():
    table = make_table()
    table.loc[:2, "y"] = ["", "?", "NA"]
    inputs = inputs_of(table)
    assert len(inputs.rows.y) == 147 and "Left out 3 rows with a blank target" in said(inputs)


def test_labels_in_mixed_case_or_with_spaces_are_one_class_and_said():
    table = make_table()
    table.loc[:2, "y"] = ["YES", " no ", "Yes"]
    inputs = inputs_of(table)
    assert inputs.rows.objective.labels == ("no", "yes") and "'YES' as 'yes'" in said(inputs)


def test_na_is_a_class_among_country_codes():
    assert inputs_of(make_table().assign(y=["NA", "US", "DE"] * 50)).rows.objective.labels == (
        "DE",
        "NA",
        "US",
    )


def test_the_metric_decides_whether_ratings_are_a_regression():
    table = make_table().assign(y=np.arange(150) % 5 + 1)
    assert inputs_of(table).rows.objective.task == "multiclass"
    assert inputs_of(table, metric="rmse").rows.objective.task == "regression"


def test_the_positive_class_is_printed_and_can_be_set(cli):
    table = make_table().assign(y=["stayed", "stayed", "left"] * 50)
    command = f"validate --train {save('t.csv', table)} --target y --metric f1"
    assert "the positive class is left" in cli(command).out
    for stated, positive in ((None, "left"), ("Stayed", "stayed")):
        assert inputs_of(table, metric="f1", positive=stated).rows.objective.positive_label == positive
    assert "the positive class is stayed" in cli(f"{command} --positive Stayed").out


def test_commas_in_names_are_part_of_the_name():
    table = make_table().rename(columns={"y": "left, or not", "b": "b, cm"})
    assert list(inputs_of(table, "left, or not", drop=["b, cm"]).data.features) == ["a", "colour"]
    assert list(inputs_of(table, "left, or not", drop=["a,colour"]).data.features) == ["b, cm"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ({"metric": "rmse"}, "is not a number"),
        ({"metric": "rmse", "task": "binary"}, "does not suit"),
        ({"positive": "maybe"}, "not a class"),
        ({"drop": ["color"]}, "Did you mean 'colour'"),
        ({"drop": ["a,b,colour"]}, "no column to predict from"),
        ({"weight": "a"}, "a weight of 0 or more"),
        ({"group": "y"}, "cannot also be the group"),
        ({"time_column": "colour"}, "a date or a number"),
        ({"time_column": "a", "repeats": 2}, "Leave out --repeats"),
    ],
)
def test_settings_that_do_not_fit_the_table_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        inputs_of(make_table(), **settings)


def features(expression):
    return save(
        "features.py", f"def derive(t):\n    assert 'y' not in t\n    return t.assign(new={expression})\n"
    )


def test_derived_columns_see_the_id_and_can_be_the_group():
    inputs = inputs_of(make_table(), features=features("t['id'].str[:-1]"), group="new")
    assert len(set(inputs.rows.metadata.groups)) == 15 and "new" not in inputs.data.features


@pytest.mark.parametrize(
    "expression",
    [
        "t.b.fillna(t.b.mean())",
        "t.groupby('colour').a.transform('size')",
        "t.a.rank()",
        "t.a.shift()",
        "t.a / t.a.max()",
        "t.colour.factorize()[0]",
    ],
)
def test_a_derived_column_that_learns_from_other_rows_is_refused(expression):
    table = make_table()
    table.loc[140, "b"] = np.nan
    with pytest.raises(InputError, match=r"'new' comes out differently.*recipe step"):
        inputs_of(table, features=features(expression))


def test_row_wise_code_that_fails_on_a_lone_blank_row_still_works():
    table = make_table().assign(cabin=["A/1", "B/2", None] * 50)
    inputs = inputs_of(table, features=features("t.cabin.str.split('/', expand=True)[1]"), test=table[2:3])
    assert inputs.test.features["new"].isna().all()


def test_init_writes_a_file_that_gives_the_same_reading(cli):
    table = make_table().assign(
        **{'odd "name" #1': ["x", "z", "w"] * 50, "flag": [True, False] * 75, "blank": None}
    )
    save("data/mine.csv", table)
    cli("init --train data/mine.csv --target y --drop b --metric f1")
    assert "may hold your edits" in cli("init --train data/mine.csv --target y", 2).err
    cli("all --train data/mine.csv --target y --drop b --metric f1 --models ridge --trials 1")
    first = pd.read_csv("reports/mine/leaderboard.csv")
    assert "again" not in cli("all --dataset mine.toml --models ridge --trials 1").err
    pd.testing.assert_frame_equal(pd.read_csv("reports/mine/leaderboard.csv"), first)


def test_a_misspelt_key_in_a_dataset_file_names_the_nearest(cli):
    save("d.toml", 'train = "t.csv"\ntarget = "y"\nmetrik = "f1"\n')
    assert "d.toml: unknown key 'metrik'. Did you mean 'metric'?" in cli("validate --dataset d.toml", 2).err


@pytest.mark.parametrize(
    ("labels", "classes"),
    [("+-", "+-"), ("+0-", "+-0"), ("--ab-", "-ab"), ("aabb-", "ab"), ("01-", "01")],
)
def test_a_minus_is_a_class_among_signs_or_as_the_commonest_label(labels, classes):
    table = make_table().assign(y=list(labels * 150)[:150])
    inputs = inputs_of(table, test=table[table.y == "-"])
    assert inputs.rows.objective.labels == tuple(classes) and bool(inputs.labels) == ("-" in classes)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.date_range("2021-03-13", periods=30).repeat(5), "holds dates"),
        (np.arange(150) * 1e200, "past the limit"),
        (np.arange(150) * 1e-200, "past the limit"),
    ],
)
def test_a_target_that_cannot_be_modelled_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        inputs_of(make_table().assign(y=values))


def test_a_target_of_durations_is_a_regression_in_days():
    table = make_table().assign(y=pd.to_timedelta(np.arange(150) * 6, "h"))
    inputs = inputs_of(table, test=table[:3])
    assert inputs.rows.y[:3].tolist() == inputs.labels.y.tolist() == [0, 0.25, 0.5]


def test_the_sign_of_a_zero_is_no_change_of_the_table():
    tables = [make_table().assign(b=[zero, 1.5] * 75) for zero in (0.0, -0.0)]
    assert inputs_of(tables[0]).identity == inputs_of(tables[1]).identity
