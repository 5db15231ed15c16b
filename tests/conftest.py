import gc
import os
import pickle
import signal
from collections import Counter
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_limits

from harness import executors
from harness.fitting import footprints
from harness.results.export import environment
from harness.run import main
from harness.stats import resampling
from harness.train import diagnosing
from tests.support import ROOT, Inline, make_table, save

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # Before any test imports MLflow.
# No test downloads a text model, or finds one that was downloaded.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(ROOT / "tests" / "no such folder")}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests, or most of their cases")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--quick"):
        return
    cases, kept, left_out = Counter(), [], []
    for item in items:
        slow = item.get_closest_marker("slow")
        one_in = slow.kwargs.get("one_in") if slow else 1
        is_kept = one_in and cases[item.function] % one_in == 0
        (kept if is_kept else left_out).append(item)
        cases[item.function] += 1
    items[:] = kept
    config.hook.pytest_deselected(items=left_out)


def pytest_runtest_setup(item):
    if "[catboost" in item.name:
        pytest.importorskip("catboost")  # It has no wheel for the newest Python.


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    gc.freeze()  # The libraries' objects need no collecting.
    gc.set_threshold(100_000)  # As the command sets it.
    with threadpool_limits(1):  # As in a worker.
        yield


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or every subprocess compiles harness.


@pytest.fixture(autouse=True)
def shortcuts(request, monkeypatch):
    """Runs take fewer resamples, shuffles and timings, unless the test is marked `in_full`."""
    if not request.node.get_closest_marker("in_full"):
        monkeypatch.setattr(resampling, "RESAMPLES", 60)
        monkeypatch.setattr(footprints, "_CALLS", 2)
        monkeypatch.setattr(diagnosing, "EFFORTS", diagnosing.EFFORTS[-1:])


@pytest.fixture
def inline(monkeypatch):
    monkeypatch.setattr(executors, "start", lambda jobs, scheduler: Inline())


@pytest.fixture
def command(capfd, monkeypatch):
    """Runs a command line in this process, with real workers, and checks its exit status."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(line, status=0):
        found = main(line.split() if isinstance(line, str) else line)
        out, err = capfd.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def cli(command, inline):
    """The same, with fits in this process too."""
    return command


@pytest.fixture
def exported(monkeypatch):
    """Exports a run, and returns the model that a server would load."""
    monkeypatch.setattr(environment, "requirements", lambda folder: ([], []))  # It starts another Python.

    def export(run, *arguments, **keywords):
        return pickle.loads((run.export("model", *arguments, **keywords) / "model.pkl").read_bytes())

    return export


@pytest.fixture
def mine():
    """The flags for a small table with a labelled test file."""
    save("train.csv", make_table())
    save("test.csv", make_table(60, seed=1))
    return "--train train.csv --test test.csv --target y --folds 2 --out run"
