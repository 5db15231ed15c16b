from pathlib import Path

import pytest

import harness
from harness.prepare.inputs import read_inputs
from harness.prepare.request import resolve_request
from tests.support import make_table, results, save, summary

QUICK = "--target y --models ridge --trials 1 --folds 2"
TABLE = make_table()


@pytest.fixture
def parts():
    """The second file has another separator, order of columns and letter case."""
    save("t.csv", TABLE[:70])
    save(
        "u.csv", TABLE[70:].iloc[:, ::-1].rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    )
    return "--train t.csv --train u.csv"


@pytest.mark.slow
def test_several_training_files_give_the_run_of_one(cli, parts):
    save("whole.csv", TABLE)
    cli(f"all --train whole.csv {QUICK} --out whole")
    cli(f"all {parts} {QUICK} --out run")
    cli(f"init {parts} --target y --folds 2 --to d.toml")
    cli("all --dataset d.toml --models ridge --trials 1 --out filed")
    harness.compare([TABLE[:70], "u.csv"], "y", models="ridge", trials=1, folds=2, out="python")
    assert results("run") == results("whole") == results("filed") == results("python")
    assert parts in Path("run/leaderboard.md").read_text()
    assert "would overwrite an input" in cli("predict whole.csv --to u.csv --out run", 2).err
    cli(f"refit {parts} --to again --out whole")
    Path("u.csv").unlink()
    cli("search --trials 2 --out run")
    assert summary("again")["rows"] == harness.load("run").summary["rows"] == 150


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (TABLE[70:].rename(columns={"b": "c"}), "u.csv lacks 'b' and also has 'c'"),
        (TABLE[:70], "u.csv has the same rows as t.csv"),
        (TABLE[70:].assign(a=[1, 1, *["x"] * 78]), "u.csv, line 4, column 'a'"),
    ],
)
def test_files_that_do_not_go_together_are_refused(cli, parts, second, words):
    save("u.csv", second)
    assert words in cli(f'validate {parts} --target y --columns {{"a":"continuous"}}', 2).err


def test_each_file_has_its_own_decimal_mark():
    first = save("t.csv", TABLE[:70].assign(a=["1.5", "1.234"] * 35))
    second = save("u.csv", TABLE[70:].assign(a=["1,5", "1.234"] * 40, b="0,5").to_csv(index=False, sep=";"))
    features = read_inputs(resolve_request({"train": [first, second], "target": "y"})).data.features
    assert features.a[68:72].tolist() == [1.5, 1.234, 1.5, 1234]


def test_a_flag_for_one_file_or_column_is_not_given_two(cli, parts):
    for flags in ("--test t.csv --test u.csv", "--group a --group b"):
        assert "takes one value" in cli(f"validate --train t.csv --target y {flags}", 2).err
