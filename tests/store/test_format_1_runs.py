"""Folders written by released versions must open in every later one. Never regenerate a fixture."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import harness
from tests.support import ROOT, board, copy_stored_run, results

FIXTURE = ROOT / "tests" / "fixtures" / "format_1"
READINGS = FIXTURE.with_name("format_1_readings")
WITH_PANDAS_3 = pytest.mark.skipif(pd.__version__.startswith("2."), reason="That release needed pandas 3.")


@pytest.fixture(autouse=True)
def stored_run(empty_folder):
    shutil.copytree(FIXTURE, "run")


def test_a_stored_run_reports_the_same_figures_submissions_and_recorded_score(cli):
    for page in ("leaderboard.csv", "submissions/own.csv"):
        Path("run", page).unlink()
    cli("report --out run")
    pd.testing.assert_frame_equal(board()[board(FIXTURE).columns], board(FIXTURE))
    assert results("run")[1] == results(FIXTURE)[1] and board().kaggle["own"] == 0.8
    assert len(harness.load("run").oof("ensemble")) == 60


def test_a_stored_run_refits_and_predicts_from_its_own_copies(cli):
    cli("search --out run")
    cli(
        [
            "predict",
            str(next(Path("run").glob("store/inputs/*/test.csv"))),
            "--to",
            "new.csv",
            "--out",
            "run",
            "--model",
            "own",
        ]
    )
    assert pd.read_csv("new.csv").y.equals(pd.read_csv(FIXTURE / "submissions" / "own.csv").y)


def test_a_newer_format_is_refused(cli):
    manifest = Path("run/run.json")
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format": 99}))
    assert "Upgrade harness" in cli("report --out run", 2).err


@WITH_PANDAS_3
@pytest.mark.parametrize("name", ["text", "workbook", "typed"])
def test_a_stored_run_keeps_the_reading_that_it_was_made_with(cli, monkeypatch, name):
    copy_stored_run(READINGS / name, name, monkeypatch)
    for _ in range(2):
        assert "searched again" not in cli(f"search --out {name}").err
    run, (table,) = harness.load(name), Path(name).glob("store/inputs/*/t.*")
    pd.testing.assert_series_equal(run.leaderboard.set_index("model").cv, board(READINGS / name).cv)
    assert run.pipeline()[0].parser.roles["clock"] == "categorical"
    rows = pd.DataFrame({"a": [-3, 3], "clock": "08:30", "kind": 1, "wait": None, "place": 1, "level_0": 0})
    assert len(set(run.predict(rows, "ridge"))) == 2
    if name == "workbook":
        assert (
            "30 rows"
            in cli(f"all --train {table} --target y --models ridge --trials 1 --out {name} --fresh").err
        )


@WITH_PANDAS_3
def test_a_stored_run_on_the_bundled_table_goes_on_with_its_own_schema_file(cli, monkeypatch):
    copy_stored_run(READINGS / "titanic", "reports/titanic", monkeypatch)
    for _ in range(2):
        assert "searched again" not in cli("all --models ridge --trials 1 --folds 2").err
    assert (
        Path("reports/titanic/submission.csv").read_text()
        == (READINGS / "titanic/submission.csv").read_text()
    )
