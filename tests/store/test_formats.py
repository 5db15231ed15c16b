"""Folders written by released versions must open in every later one. Never regenerate a fixture."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import harness
from tests.support import ROOT, board, results

FIXTURE = ROOT / "tests" / "fixtures" / "format_1"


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
