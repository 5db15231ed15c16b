import os
import subprocess
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import harness
from harness import executors
from harness.executors.local import LocalExecutor
from tests.support import COMMAND, board, make_table, own_model, process, results, save

RANGE = "C = { low = 0.01, high = 10.0, log = true }"


def test_unruly_models_cost_only_their_own_trials(mine):
    own_model("raises", "raise ValueError('no luck')", RANGE)
    own_model("hangs", "time.sleep(999)")
    own_model("spoils", "self.spoil_ = np.nan")
    own_model("dies", "os._exit(9)")
    own_model("dies_last", "len(y) == 150 and os.abort()")
    own_model("chatty", "print('noise'); os.write(1, b'noise')", RANGE)
    names = "raises,hangs,spoils,dies,dies_last,chatty"
    done = process(*f"all {mine} --spaces spaces --models {names} --trials 12 --trial-timeout 5".split())
    assert done.returncode == 0 and "noise" not in done.stdout, done.stderr
    rows = board().drop(index=["baseline", "ensemble"])
    statuses = ["failed", "timeout", "failed", "crashed", "crashed", "ok"]
    assert rows.status.to_dict() == dict(zip(names.split(","), statuses, strict=True))
    assert rows.drop(index="chatty")[["rank", "cv", "estimate", "train", "test"]].isna().all(axis=None)
    assert (
        "no luck" in rows.reason["raises"]
        and "NaN" in rows.reason["spoils"]
        and "refit" in rows.reason["dies_last"]
    )
    assert rows.trials["raises"] == 4 and rows.trials["chatty"] == 12


def test_a_model_that_exhausts_memory_is_stopped(monkeypatch):
    monkeypatch.setattr(executors, "start", lambda *_: LocalExecutor(1, memory=6e8))
    own_model("greedy", "hoard = np.ones(100_000_000); time.sleep(60)")
    rows = harness.compare(make_table(), "y", spaces="spaces", models="greedy,ridge", trials=1).leaderboard
    assert rows.status.tolist() == ["ok", "ok", "crashed"] and "memory" in rows.reason[2]


def test_when_every_family_fails_each_cause_is_shown(cli, mine):
    own_model("one", "raise ValueError('first cause')")
    own_model("two", "raise KeyError('second cause')")
    error = cli(f"all {mine} --spaces spaces --models one,two", 1).err
    assert "first cause" in error and "second cause" in error and not Path("run/submission.csv").exists()


def test_one_job_and_two_agree():
    for jobs in (1, 2):
        flags = f"--models rbf_svm,sgd_svm,dual_perceptron --trials 9 --jobs {jobs} --out run{jobs}"
        assert process("all", *flags.split()).returncode == 0
    assert results("run1") == results("run2")


def test_workers_never_outnumber_the_cores_and_each_has_one_thread():
    own_model("m", "import threadpoolctl as t; assert {p['num_threads'] for p in t.threadpool_info()} == {1}")
    with closing(executors.start(999, None)) as executor:
        assert executor.slots <= os.cpu_count()
    assert "m" in harness.compare(make_table(), "y", spaces="spaces", models="m").summary["tied"]


@pytest.mark.parametrize(("stop", "status"), [(2, 130), (9, -9)])
def test_a_busy_folder_is_refused_and_no_worker_outlives_its_coordinator(cli, mine, stop, status):
    # The regular expression keeps the interpreter's lock, so the worker cannot notice anything by itself.
    own_model("stuck", "import re; open('started', 'w').close(); re.match('(a+)+b', 'a' * 99)")
    flags = f"all {mine} --spaces spaces --models ridge,stuck --trials 1 --jobs 1"
    with subprocess.Popen([*COMMAND, *flags.split()], stderr=subprocess.PIPE, text=True) as run:
        while not (Path("started").exists() and list(Path("run").glob("store/families/ridge*/trials/0*"))):
            assert run.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(run.pid).children()
        assert "in use by another" in cli(flags, 2).err
        run.send_signal(stop)
        error = run.communicate(timeout=60)[1]
    assert run.returncode == status and ("resume" in error) == (stop == 2) and "Traceback" not in error
    alive = psutil.wait_procs(workers, timeout=3)[1]
    assert workers and all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    cli("report --out run")
    assert board().cv["ridge"] > 0.7 and board().train.isna().all()


def test_an_ascii_locale_gives_the_same_files_and_no_crash():
    save("t.csv", make_table().rename(columns={"a": "温度"}).replace({"yes": "sí"}))
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = process(
        *[
            "all",
            "--train",
            "t.csv",
            "--test",
            "t.csv",
            "--target",
            "y",
            "--models",
            "ridge",
            "--trials",
            "1",
        ],
        env=ascii_only,
    )
    assert done.returncode == 0, done.stderr
    assert "温度" in Path("reports/t/leaderboard.md").read_text("utf-8")
    assert ",sí" in Path("reports/t/submission.csv").read_text("utf-8")
