"""Pipelines and final models that release 27af6a7 pickled must load, and predict what they did then."""

import gzip
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import harness
from tests.support import ROOT, copy_stored_run, with_libraries_of

FIXTURE = ROOT / "tests" / "fixtures" / "format_1_models"
EXPECTED = dict(np.load(FIXTURE / "expected.npz"))
ROWS = pd.read_csv(FIXTURE / "rows.csv")
pytestmark = pytest.mark.skipif(pd.__version__.startswith("2."), reason="That release needed pandas 3.")


@pytest.fixture(scope="module")
def pipelines():
    return pickle.loads(gzip.decompress((FIXTURE / "pipelines.pkl.gz").read_bytes()))


def predictions(pipeline):
    return getattr(pipeline, "predict_proba", pipeline.predict)(ROWS)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_pipeline_predicts_the_same_and_pickles_again(pipelines, name):
    np.testing.assert_allclose(predictions(pipelines[name]), EXPECTED[name], rtol=1e-9)
    again = pickle.loads(pickle.dumps(pipelines[name]))
    np.testing.assert_allclose(predictions(again), EXPECTED[name], rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "target"), [("classes ensemble", "grade"), ("numbers kernel_ridge", "price")]
)
def test_a_released_pipeline_clones_and_refits_to_the_same_model(pipelines, name, target):
    train = pd.read_csv(FIXTURE / "train.csv")
    refitted = clone(pipelines[name]).fit(train, train[target])
    # The text column's singular values tie, so its directions, and the fit, differ with the processor.
    assert np.abs(predictions(refitted) - EXPECTED[name]).mean() < 0.15 * EXPECTED[name].std()


def test_a_released_pipeline_loads_in_a_program_that_has_not_imported_harness():
    script = "import gzip, pickle, sys; print(len(pickle.load(gzip.open(sys.argv[1]))))"
    printed = subprocess.check_output([sys.executable, "-c", script, FIXTURE / "pipelines.pkl.gz"], text=True)
    assert int(printed) == len(EXPECTED)


@with_libraries_of(FIXTURE / "run")
def test_a_released_run_predicts_with_its_saved_models():
    run = harness.load(FIXTURE / "run")
    for model in ("ensemble", "mlp", "kernel_ridge"):
        found = run.predict_proba(FIXTURE / "rows.csv", model)
        np.testing.assert_allclose(found, EXPECTED[f"classes {model}"], rtol=1e-9)


@pytest.mark.in_full
def test_a_released_run_resumes_with_all_its_trials(cli, monkeypatch):
    copy_stored_run(FIXTURE / "run", "run", monkeypatch)
    before = harness.load("run").leaderboard
    for _ in range(2):
        assert "searched again" not in cli("search --out run").err
    pd.testing.assert_frame_equal(harness.load("run").leaderboard, before, atol=2e-3)
