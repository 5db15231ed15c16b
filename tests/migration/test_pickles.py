"""Pickles and exports of every release must load, and predict what they did. Never regenerate a fixture."""

import gzip
import pickle
import runpy
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from tests.support import FIXTURES, ON_PYTHON_3_11, with_libraries_of

ONE, TWO, THREE = (FIXTURES / name for name in ("format_1_models", "format_2", "format_3"))
pytestmark = [
    pytest.mark.skipif(pd.__version__.startswith("2."), reason="They were stored with pandas 3."),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


@cache
def unpickled(file):
    return pickle.loads(gzip.decompress(file.read_bytes()))


def expected(folder):
    return dict(np.load(folder / "expected.npz"))


def predictions(pipeline, folder):
    return getattr(pipeline, "predict_proba", pipeline.predict)(pd.read_csv(folder / "rows.csv"))


def assert_as_then(pipeline, folder, name):
    for each in (pipeline, pickle.loads(pickle.dumps(pipeline))):
        np.testing.assert_allclose(predictions(each, folder), expected(folder)[name], rtol=1e-9)


@pytest.mark.parametrize("name", expected(ONE))
def test_a_pipeline_of_format_1_predicts_the_same_and_pickles_again(name):
    assert_as_then(unpickled(ONE / "pipelines.pkl.gz")[name], ONE, name)


@pytest.mark.parametrize(
    "name", [pytest.param("objects", marks=ON_PYTHON_3_11), "files", "matrix", "logarithm"]
)
def test_pipelines_of_format_2_predict_the_same_and_pickle_again(name):
    pipelines = unpickled(TWO / "pipelines" / f"{name}.pkl.gz")
    for model, pipeline in pipelines.items():
        assert_as_then(pipeline, TWO, f"{name} {model}")
    submitted = pd.read_csv(TWO / name / "submissions" / "ensemble.csv").iloc[:, 1]
    assert pipelines["ensemble"].predict(pd.read_csv(TWO / "rows.csv")).tolist() == pytest.approx(
        submitted.tolist()
    )


@with_libraries_of(THREE / "counts")  # Its pickled runs hold their models to those versions.
@pytest.mark.parametrize("name", expected(THREE))
def test_a_pipeline_an_estimator_or_a_run_of_format_3_predicts_the_same_and_pickles_again(name):
    found = unpickled(THREE / "pickles.pkl.gz")[name]
    rows = pd.read_csv(THREE / "rows.csv")
    if name == "estimator":
        np.testing.assert_allclose(
            found.predict_proba(rows[["a", "b", "colour"]]), expected(THREE)[name], rtol=1e-9
        )
    elif name == "run":
        for each in (found, pickle.loads(pickle.dumps(found))):
            np.testing.assert_allclose(each.predict(rows), expected(THREE)[name], rtol=1e-9)
    else:
        assert_as_then(found, THREE, name)


@pytest.mark.parametrize(
    ("name", "target"), [("classes ensemble", "grade"), ("numbers kernel_ridge", "price")]
)
def test_a_clone_of_a_pipeline_of_format_1_trains_to_the_same_model(name, target):
    train, then = pd.read_csv(ONE / "train.csv"), expected(ONE)[name]
    trained = clone(unpickled(ONE / "pipelines.pkl.gz")[name]).fit(train, train[target])
    # The text column's singular values tie, so its directions, and the fit, differ with the processor.
    assert np.abs(predictions(trained, ONE) - then).mean() < 0.15 * then.std()


@pytest.mark.parametrize(
    ("folder", "file", "key", "name"),
    [
        (TWO, "pipelines/logarithm.pkl.gz", "ensemble", "logarithm ensemble"),
        pytest.param(
            THREE,
            "pickles.pkl.gz",
            "quantiles ensemble",
            "quantiles ensemble",
            marks=with_libraries_of(THREE / "counts"),
        ),
    ],
    ids=["format 2", "format 3"],
)
def test_a_clone_of_a_later_pipeline_trains_to_the_same_model(folder, file, key, name):
    train = pd.read_csv(folder / "train.csv")
    trained = clone(unpickled(folder / file)[key]).fit(train, train.price)
    np.testing.assert_allclose(predictions(trained, folder), expected(folder)[name], rtol=1e-6)


def test_a_pipeline_loads_in_a_program_that_has_not_imported_harness():
    script = "import gzip, pickle, sys; print(len(pickle.load(gzip.open(sys.argv[1]))))"
    printed = subprocess.check_output([sys.executable, "-c", script, ONE / "pipelines.pkl.gz"], text=True)
    assert int(printed) == len(expected(ONE))


@pytest.mark.parametrize(
    ("folder", "answers", "left_out"),
    [(TWO, "files.csv", ["price_low", "price_high"]), (THREE, "several.csv", [])],
    ids=["format 2", "format 3"],
)
def test_an_export_predicts_the_same_where_a_later_harness_is_installed(
    monkeypatch, folder, answers, left_out
):
    with tarfile.open(folder / "export.tar.gz") as archive:
        archive.extractall("model", filter="data")
    monkeypatch.setattr(sys, "path", list(sys.path))
    (loader,) = Path("model/code").glob("harness_model_loader*.py")
    model = runpy.run_path(str(loader))["_load_pyfunc"]("model/model.pkl")
    rows, then = pd.read_csv(folder / "rows.csv"), pd.read_csv(folder / answers).drop(columns=left_out)
    pd.testing.assert_frame_equal(model.predict(rows), then, rtol=1e-9)
    with pytest.raises(Exception, match="'abc' is not a number") as refusal:
        model.predict(rows.assign(a="abc"))
    assert refusal.value.error_code == "INVALID_PARAMETER_VALUE"
