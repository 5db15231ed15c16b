import signal
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_limits

from harness import executors
from harness.run import main
from tests.support import ROOT, Inline, make_table, save


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture
def inline(monkeypatch):
    monkeypatch.setattr(executors, "start", lambda jobs, scheduler: Inline())
    with threadpool_limits(1):  # As in a worker.
        yield


@pytest.fixture
def cli(inline, capsys, monkeypatch):
    """Runs a command line in this process, and checks its exit status."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(line, status=0):
        found = main(line.split() if isinstance(line, str) else line)
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def mine():
    """The flags for a small table with a labelled test file."""
    save("train.csv", make_table())
    save("test.csv", make_table(60, seed=1))
    return "--train train.csv --test test.csv --target y --out run"
