import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from harness import InputError, compare, executors
from harness.executors import cluster
from harness.prepare.objects import as_files
from tests.support import Inline, make_table, own_model, results, workspace_for

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def dask(tmp_path_factory):
    """A scheduler's address, and a function that starts a worker in a folder of its own."""
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        started.append(
            subprocess.Popen(command, cwd=tmp_path_factory.mktemp("dask"), stderr=subprocess.DEVNULL)
        )
        return started[-1]

    file = Path("scheduler.json").resolve()
    try:
        start("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        yield address, lambda: start("worker", address, "--nthreads", "1", "--no-nanny")
    finally:
        for each in started:
            each.kill()
            each.wait()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_and_gains_one_gives_the_local_results(
    dask, command, mine, monkeypatch
):
    address, add_worker = dask
    doomed, log = add_worker(), Path("fits.log").resolve()
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"harness \S+ there, 0\.0\.0 here"):
        patch.setattr(cluster, "VERSION", "0.0.0")
        executors.start(None, address)
    body = f"open({str(log)!r}, 'a').write(f'{{os.getppid()}} ')\n"
    body += f"time.sleep(999 * (os.getppid() == {doomed.pid}))"
    own_model("own", body, "C = { low = 0.01, high = 9.0 }")
    flags = f"all {mine} --spaces spaces --models own,rbf_svm --trials 9"

    def has_fitted(worker):
        return log.exists() and str(worker.pid) in log.read_text().split()

    def replace_worker():
        wait_until(lambda: has_fitted(doomed))
        doomed.kill()
        return add_worker()  # Only a worker that joins later can finish the run.

    with ThreadPoolExecutor() as thread:
        late = thread.submit(replace_worker)
        command(f"{flags} --scheduler {address}")
    assert has_fitted(late.result())
    own = make_pipeline(FunctionTransformer(lambda table: table[["a"]]), LogisticRegression())
    run = compare("train.csv", "y", estimators={"mine": own}, models=[], cost="fn=2,fp=1", scheduler=address)
    assert run.summary["model"] == "mine" and len(run.predict("test.csv")) == 60
    monkeypatch.setattr(executors, "start", lambda *_: Inline())
    command(f"{flags} --out local")
    assert results("run") == results("local")


def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
            executors.start(None, f"tcp://127.0.0.1:{unused.getsockname()[1]}")


def test_a_users_model_brings_its_libraries_into_the_version_check():
    xgboost = pytest.importorskip("xgboost")
    flags, _ = as_files({"estimators": {"mine": make_pipeline(xgboost.XGBClassifier())}}, Path())
    (family,) = [
        each
        for each in workspace_for(make_table(), models=[], **flags).problem.families.values()
        if each.is_own
    ]
    assert cluster._versions(sorted(family.imports))["xgboost"] == xgboost.__version__


def test_fits_share_their_dask_workers_memory_limit(monkeypatch):
    monkeypatch.setattr(cluster, "Pool", lambda size, memory: (size, memory))
    limits = {"state": SimpleNamespace(nthreads=2), "memory_manager": SimpleNamespace(memory_limit=10**9)}
    (plugin := cluster._ProblemPlugin("name", {}, {})).setup(SimpleNamespace(local_directory=".", **limits))
    assert plugin.pool == (2, 10**9)
