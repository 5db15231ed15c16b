"""Run folders of every release must open whole. Never regenerate a fixture."""

import json
import pickle
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import harness
from harness.prepare.families import plan_families
from harness.prepare.inputs import read_inputs
from harness.prepare.request import resolve_request
from tests.support import (
    FIXTURES,
    ON_PYTHON_3_11,
    ROOT,
    board,
    copy_stored_run,
    results,
    trial_files,
    with_libraries_of,
)

ONE, MODELS, READINGS, MISREAD = (
    FIXTURES / f"format_1{end}" for end in ("", "_models", "_readings", "_misread")
)
TWO, THREE = FIXTURES / "format_2", FIXTURES / "format_3"
OF_TWO = ["objects", "files", "matrix", "logarithm"]
OF_THREE = ["counts", "quantiles", "pinball", "ordered", "readable", "refit", "category", "several"]
WITH_PANDAS_3 = pytest.mark.skipif(pd.__version__.startswith("2."), reason="It was stored with pandas 3.")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def name_of(value):
    return "/".join(value.relative_to(FIXTURES).parts) if isinstance(value, Path) else None


def loadable(folder):
    return pytest.param(folder, marks=[ON_PYTHON_3_11] if folder.name == "objects" else [])


@pytest.mark.parametrize(
    "folder", [ONE, *(TWO / n for n in OF_TWO), *(THREE / n for n in OF_THREE)], ids=name_of
)
def test_a_run_reports_the_same_figures_submissions_and_recorded_scores(cli, folder):
    shutil.copytree(folder, "run", ignore=shutil.ignore_patterns("submission*", "leaderboard.csv"))
    cli("report --out run")
    then = board(folder)
    pd.testing.assert_frame_equal(board()[then.columns], then)
    assert results("run")[1].keys() == results(folder)[1].keys()
    for file in folder.rglob("*.csv"):
        place = file.relative_to(folder)
        if "submission" in str(place):  # A blend's last digit depends on the processor.
            pd.testing.assert_frame_equal(pd.read_csv("run" / place), pd.read_csv(file), rtol=1e-12)
        elif file.stem in ("slices", "importance", "model_table"):
            assert ("run" / place).read_text() == file.read_text()
    recorded = {"format_1": {"own": 0.8}, "files": {"mine": 0.25}}.get(folder.name, {})
    assert board().kaggle.dropna().to_dict() == recorded


def test_a_newer_format_is_refused(cli):
    manifest = Path(shutil.copytree(ONE, "run"), "run.json")
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format": 99}))
    assert "Upgrade harness" in cli("report --out run", 2).err


@with_libraries_of(MODELS / "run")
def test_a_run_of_format_1_predicts_with_its_saved_models():
    run, expected = harness.load(MODELS / "run"), np.load(MODELS / "expected.npz")
    for model in ("ensemble", "mlp", "kernel_ridge"):
        found = run.predict_proba(MODELS / "rows.csv", model)
        np.testing.assert_allclose(found, expected[f"classes {model}"], rtol=1e-9)


@with_libraries_of(TWO / "files")
@pytest.mark.parametrize("folder", [loadable(TWO / name) for name in OF_TWO], ids=name_of)
def test_a_run_of_format_2_predicts_the_same_with_its_saved_models(cli, folder):
    interval = ["--interval", "0.8"] if folder.name in ("files", "logarithm") else []
    cli(
        [
            "predict",
            str(TWO / "rows.csv"),
            "--to",
            "new.csv",
            "--model",
            "ensemble",
            "--out",
            str(folder),
            *interval,
        ]
    )
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv(folder.with_suffix(".csv")), rtol=1e-9)


@with_libraries_of(THREE / "counts")
@pytest.mark.parametrize("name", OF_THREE)
def test_a_run_of_format_3_predicts_explains_checks_and_exports_as_it_did(cli, exported, name):
    rows, out = str(THREE / "rows.csv"), ["--out", str(THREE / name)]
    interval = ["--interval", "0.8"] if name == "several" else []
    cli(["predict", rows, "--to", "new.csv", *out, *interval])
    # CHANGELOG.md has these changes: the column's name, and the ranges under an exposure.
    then = pd.read_csv(THREE / f"{name}.csv").drop(columns=["claims_low", "claims_high"], errors="ignore")
    then = then.rename(columns={"price": "price_q0.8"}) if name == "pinball" else then
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), then, rtol=1e-9)
    run, table = harness.load(THREE / name), pd.read_csv(rows)
    served = exported(run, interval=0.8 if interval else None)
    pd.testing.assert_frame_equal(served.predict(table), then, rtol=1e-9)
    reasons = pd.read_csv(THREE / f"{name}_reasons.csv").query("id == 1000").reset_index(drop=True)

    np.testing.assert_allclose(
        run.explain(table[:1]).select_dtypes(float), reasons.select_dtypes(float), atol=1e-9
    )
    checked, before = run.check(rows), json.loads((THREE / f"{name}_check.json").read_text())
    for target, each in before.get("targets", {"": before}).items():
        keys = ["holds", "score", *([] if name in ("counts", "refit") else ["expected_low", "expected_high"])]
        now = checked["targets"][target] if target else checked
        assert [now[key] for key in keys] == pytest.approx([each[key] for key in keys])


@with_libraries_of(MISREAD / "text")
@pytest.mark.parametrize("name", ["text", "workbook", "typed"])
def test_a_run_whose_table_is_read_differently_today_still_does_all_but_search(exported, name):
    run, rows = harness.load(MISREAD / name), pd.read_parquet(MISREAD / "rows.parquet")
    then = np.load(MISREAD / "expected.npz")[name]
    np.testing.assert_allclose(run.predict_proba(rows, "ridge"), then, rtol=1e-9)
    np.testing.assert_allclose(exported(run, "ridge").predict(rows).iloc[:, 2:], then, rtol=1e-9)
    reasons = run.explain(rows[:1], "ridge").drop(columns="row")
    assert reasons.drop(columns="prediction").sum(axis=1)[0] == pytest.approx(reasons.prediction[0])
    assert run.check(rows.assign(a=rows.a + 40), model="ridge")["shifted"][0] == "a"
    np.testing.assert_allclose(pickle.loads(pickle.dumps(run)).predict_proba(rows, "ridge"), then, rtol=1e-9)


@with_libraries_of(MISREAD / "workbook")
def test_a_model_of_format_1_reads_the_visible_sheet_of_a_new_workbook():
    book = openpyxl.Workbook()
    for sheet, values in ((book.active, [-2, -2, -2]), (book.create_sheet("Shown"), [2, 2])):
        for row in [["a", "clock"], *([value, "08:30"] for value in values)]:
            sheet.append(row)
    book.active.sheet_state, book.active = "hidden", 1
    book.save("new.xlsx")
    assert harness.load(MISREAD / "workbook").predict("new.xlsx", "ridge").tolist() == ["+", "+"]


@WITH_PANDAS_3
@pytest.mark.parametrize(
    "folder",
    [MODELS / "run", TWO / "matrix", TWO / "logarithm", *(THREE / name for name in OF_THREE)],
    ids=name_of,
)
def test_a_run_that_is_read_the_same_goes_on_with_its_trials_and_makes_its_models_again(
    cli, monkeypatch, folder
):
    copy_stored_run(folder, "run", monkeypatch)
    for models in Path("run").rglob("store/models"):
        shutil.rmtree(models)
    before = trial_files()
    cli("search --out run")
    assert before and trial_files() == before
    figures = ["cv", "estimate", "trials"]
    now = harness.load("run").leaderboard.set_index("model")
    pd.testing.assert_frame_equal(now[figures].astype(float), board(folder)[figures].astype(float))
    # A network's or a booster's fit differs a little with the processor.
    np.testing.assert_allclose(now.train, board(folder).train, rtol=0.05 if folder.name == "run" else 1e-3)


@WITH_PANDAS_3
@pytest.mark.parametrize(
    "folder", [loadable(TWO / "objects"), TWO / "files", READINGS / "workbook"], ids=name_of
)
def test_a_run_that_is_read_differently_is_left_as_it_is_and_can_be_refitted(cli, folder):
    shutil.copytree(
        folder, "run", ignore=shutil.ignore_patterns("models")
    )  # As after an upgrade of a library.
    before = Path("run/run.json").read_bytes()
    message = cli("search --out run", 2).err
    assert "--fresh" in message and Path("run/run.json").read_bytes() == before
    cli([*shlex.split(re.search(r"run: harness (refit .*?)\. ", message)[1]), "--model", "ridge"])
    weights = pd.read_csv(TWO / "train.csv").w
    assert harness.load("NEW_FOLDER").summary["rows"] == (
        30 if folder.name == "workbook" else (weights > 0).sum()
    )


@WITH_PANDAS_3
@pytest.mark.parametrize(("name", "cause"), [("text", "stray quote"), ("typed", "holds dates")])
def test_a_run_whose_table_is_refused_today_says_why_and_what_to_do(cli, name, cause):
    shutil.copytree(READINGS / name, "run")
    message = cli("search --out run", 2).err
    assert cause in message and "harness refit" in message and "--fresh" in message


@WITH_PANDAS_3
def test_a_run_of_format_1_gets_no_newer_family_and_keeps_all_its_folds(cli, monkeypatch):
    copy_stored_run(ONE, "run", monkeypatch)
    cli("search --out run")
    (test,) = Path("run").glob("store/inputs/*/test.csv")
    assert (
        list(harness.load("run").predict(test, "own"))
        == pd.read_csv(ONE / "submissions" / "own.csv").y.tolist()
    )
    assert len(harness.load("run").oof("ensemble")) == 60
    request = resolve_request({"out": "run"}, resume=True)
    request = replace(request, settings=request.settings.model_copy(update={"models": None}))
    searched = plan_families(request, read_inputs(request).table, request.earlier).records
    assert "knn" in searched and "gaussian_process" not in searched


@WITH_PANDAS_3
def test_a_run_of_format_1_on_the_bundled_table_goes_on_with_its_own_schema_file(cli, monkeypatch):
    copy_stored_run(READINGS / "titanic", "reports/titanic", monkeypatch)
    before = trial_files(folder="reports/titanic")
    for _ in range(2):
        cli("all --models ridge --trials 1 --folds 2")
        assert before and trial_files(folder="reports/titanic") == before
    assert (
        Path("reports/titanic/submission.csv").read_text()
        == (READINGS / "titanic/submission.csv").read_text()
    )


def test_only_the_migration_names_an_earlier_format():
    naming = re.compile(r"(?i)formats? [123]\b|format_[123]|(earlier|older?) (release|format)s?|legacy")
    files = {file.name for file in ROOT.glob("harness/**/*.py") if naming.search(file.read_text("utf-8"))}
    assert files == {"pickles.py", "runs.py"}
