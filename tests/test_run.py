import inspect
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness.base.settings import FLAGS
from harness.prepare.request import resolve_request
from harness.question.kind import kinds_by_metric
from harness.run import cli as commands
from tests.support import board, make_table, save


@pytest.mark.parametrize("name", commands.commands)
def test_every_commands_help_gives_an_example(cli, name):
    assert f"Example: harness {name}" in cli(f"{name} --help").out


def test_the_command_line_loads_no_heavy_library_before_it_needs_one():
    script = "import sys, harness.run; print({'numpy', 'pandas', 'sklearn', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_report_loads_no_model_library():
    script = (
        "import sys, harness.results.reporting; print({'sklearn', 'optuna', 'pandera'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_every_flag_is_a_keyword_of_compare():
    assert {option.name for option in commands.commands["all"].params} <= set(
        inspect.signature(harness.compare).parameters
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("all --trails 3", "--trials"),
        ("all --models rbf", "no model family 'rbf'"),
        ("all --folds 1", "folds"),
        ("all --time nan", "time"),
        ("all --train gone.csv --target y", "Cannot read gone.csv"),
        ("all --spaces gone", "not a folder"),
        ("report", "holds no run"),
    ],
)
def test_bad_usage_exits_with_2_and_one_message(cli, line, words):
    assert words in cli(line, 2).err


def test_init_does_not_write_under_the_name_of_a_runs_own_file(cli, mine):
    assert "a run's own file" in cli(f"init {mine} --to run/run.json", 2).err


@pytest.mark.parametrize(
    "keys",
    [
        {"cost": {"fn": 1234567.25, "fp": 1}, "separator": "\t", "missing": ["a b", "-9"], "seed": 0},
        {"cost": {"low": {"it's": 2}, "é": {"low": 1}}, "time": 0.123456789, "models": ["knn,ridge"]},
        {"columns": {"zip": "categorical", "size": {"ordered": ["S", "M"]}}, "drop": ["a", "b c"]},
    ],
)
def test_the_printed_command_gives_the_same_settings(keys):
    request = resolve_request({"train": "t.csv", "target": "y", **keys})
    flags = commands.commands["all"].make_context("all", shlex.split(request.command)[2:]).params
    flags = {key: value for key, value in flags.items() if key in FLAGS}
    assert resolve_request(flags).settings == request.settings


def test_report_takes_the_runs_own_flags_and_refuses_any_other(cli, mine):
    cli(f"all {mine} --drop a,b --models ridge --trials 1")
    cli(f"report {mine} --drop B --drop a --id id --task binary --positive yes --seed 0 --trials 9")
    for flag in ("--group colour", "--weight a", "--drop a", "--positive no", "--missing x"):
        assert f"another {flag.split()[0]}" in cli(f"report {mine} {flag}", 2).err
    assert "another --target" in cli("report --out run --target a", 2).err


def test_a_new_table_for_a_runs_folder_is_asked_the_runs_question(cli, mine):
    cli(f"all {mine} --metric roc_auc --drop b --models ridge --trials 1")
    save("new.csv", make_table(seed=2))
    assert "differs in the training data. Pass --fresh" in cli("all --train new.csv --out run", 2).err
    cli("all --train new.csv --out run --fresh")
    page = Path("run/leaderboard.md").read_text()
    assert all(words in page for words in ("--train new.csv", "--target y", "--metric roc_auc", "--drop b"))
    assert board().test.isna().all()


def test_groups_that_span_every_period_are_told_which_flag_to_leave_out(cli):
    save("t.csv", make_table().assign(shop=lambda rows: rows.index % 5, day=lambda rows: rows.index // 5))
    error = cli("validate --train t.csv --target y --group shop --time-column day", 2).err
    assert "leave out --group" in error and "--folds" not in error


def test_help_and_a_usage_error_load_no_numeric_library_and_help_names_every_metric():
    script = (
        "import sys; from harness.run import main; main(['all', '--help']); main(['all', '--bad'])\n"
        "assert main(['all', '--trials', '0']) == 2\n"
        "assert not {'numpy', 'pandas', 'sklearn'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert FLAGS["metric"].help.startswith(", ".join(kinds_by_metric()) + ";")
