"""What release 418f778 stored must open, and give what it gave then. Never regenerate the fixture."""

import gzip
import pickle
import runpy
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import harness
from tests.support import ROOT, board, copy_stored_run, results, with_libraries_of

FIXTURE = ROOT / "tests" / "fixtures" / "format_2"
EXPECTED, ROWS = dict(np.load(FIXTURE / "expected.npz")), pd.read_csv(FIXTURE / "rows.csv")
TARGETS = {"objects": "churn", "files": "price", "matrix": "grade", "logarithm": "price"}
ON_ITS_PYTHON = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="Pickled code needs Python 3.11.")
LOADABLE = [pytest.param("objects", marks=ON_ITS_PYTHON), "files", "matrix", "logarithm"]
WITH_PANDAS_3 = pytest.mark.skipif(pd.__version__.startswith("2."), reason="It was stored with pandas 3.")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def predictions(pipeline):
    return getattr(pipeline, "predict_proba", pipeline.predict)(ROWS)


@pytest.mark.parametrize("name", TARGETS)
def test_a_run_reports_the_same_figures_submissions_and_recorded_score(cli, name):
    shutil.copytree(FIXTURE / name, "run", ignore=shutil.ignore_patterns("submissions", "leaderboard.csv"))
    cli("report --out run")
    then = board(FIXTURE / name)
    pd.testing.assert_frame_equal(board()[then.columns], then)
    assert results("run")[1].keys() == results(FIXTURE / name)[1].keys()
    for file in FIXTURE.glob(f"{name}/submissions/*"):  # A blend's last digit depends on the processor.
        now = pd.read_csv(Path("run/submissions", file.name))
        pd.testing.assert_frame_equal(now, pd.read_csv(file), rtol=1e-12)
    for table in ("slices.csv", "importance.csv"):
        assert Path("run", table).read_text() == (FIXTURE / name / table).read_text()
    assert board().kaggle.dropna().to_dict() == ({"mine": 0.25} if name == "files" else {})


@with_libraries_of(FIXTURE / "files")
@pytest.mark.parametrize("name", LOADABLE)
def test_a_run_predicts_the_same_with_its_saved_models(cli, name):
    line = ["predict", str(FIXTURE / "rows.csv"), "--to", "new.csv", "--model", "ensemble"]
    cli([*line, "--out", str(FIXTURE / name), *(["--interval", "0.8"] if TARGETS[name] == "price" else [])])
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv(FIXTURE / f"{name}.csv"), rtol=1e-9)


@WITH_PANDAS_3
@pytest.mark.parametrize("name", LOADABLE)
def test_a_run_goes_on_with_its_trials_and_refits_its_models_as_they_were(cli, monkeypatch, name):
    copy_stored_run(FIXTURE / name, "run", monkeypatch)
    shutil.rmtree("run/store/models")
    assert "searched again" not in cli("search --out run").err
    run, figures = harness.load("run"), ["cv", "estimate", "trials"]
    pd.testing.assert_frame_equal(
        run.leaderboard.set_index("model")[figures].astype(float), board(FIXTURE / name)[figures]
    )
    np.testing.assert_allclose(predictions(run.pipeline("ridge")), EXPECTED[f"{name} ridge"], atol=1e-4)


@WITH_PANDAS_3
@pytest.mark.parametrize("name", LOADABLE)
def test_pipelines_predict_the_same_pickle_again_and_clone(name):
    pipelines = pickle.loads(gzip.decompress((FIXTURE / "pipelines" / f"{name}.pkl.gz").read_bytes()))
    for model, pipeline in pipelines.items():
        for each in (pipeline, pickle.loads(pickle.dumps(pipeline))):
            np.testing.assert_allclose(predictions(each), EXPECTED[f"{name} {model}"], rtol=1e-9)
    submitted = pd.read_csv(FIXTURE / name / "submissions" / "ensemble.csv")[TARGETS[name]]
    assert pipelines["ensemble"].predict(ROWS).tolist() == pytest.approx(submitted.tolist())
    if name == "logarithm":  # It has no weights, groups or time, which a clone would lack.
        train = pd.read_csv(FIXTURE / "train.csv")
        refitted = clone(pipelines["ensemble"]).fit(train, train.price)
        np.testing.assert_allclose(predictions(refitted), EXPECTED["logarithm ensemble"], rtol=1e-6)


@WITH_PANDAS_3
def test_an_export_predicts_the_same_where_a_later_harness_is_installed(monkeypatch):
    with tarfile.open(FIXTURE / "export.tar.gz") as archive:
        archive.extractall("model", filter="data")
    monkeypatch.setattr(sys, "path", list(sys.path))
    model = runpy.run_path("model/code/harness_model_loader.py")["_load_pyfunc"]("model/model.pkl")
    expected = pd.read_csv(FIXTURE / "files.csv")[["id", "price"]]
    pd.testing.assert_frame_equal(model.predict(ROWS), expected, rtol=1e-9)
    with pytest.raises(Exception, match="'abc' is not a number") as refusal:
        model.predict(ROWS.assign(a="abc"))
    assert refusal.value.error_code == "INVALID_PARAMETER_VALUE"
