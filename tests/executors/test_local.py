import os
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from threadpoolctl import threadpool_limits

from harness import executors
from harness.executors.local import LocalExecutor
from tests.support import COMMAND, Inline, board, make_table, own_model, process, results, save

RANGE = "C = { low = 0.01, high = 10.0, log = true }"


@pytest.mark.slow
def test_unruly_models_cost_only_their_own_trials_and_the_log_shows_where(command, mine, monkeypatch):
    monkeypatch.setattr(executors, "start", lambda *_: LocalExecutor(1))
    models = {
        "raises": ("failed", "raise ValueError('no luck')", RANGE),
        "hangs": ("timeout", "time.sleep(999)", ""),
        "spoils": ("failed", "self.spoil_ = np.nan", ""),
        "dies": ("crashed", "os._exit(9)", ""),
        "dies_last": ("crashed", "len(y) == 150 and os.abort()", ""),
        "chatty": ("ok", "print('noise'); os.write(1, b'noise'); warnings.warn('take care')", RANGE),
    }
    for name, (_, body, search) in models.items():
        own_model(name, body, search)
    done = command(f"all {mine} --spaces spaces --models {','.join(models)} --trials 8 --trial-timeout 2")
    assert "noise" not in done.out and "take care" not in done.err
    rows = board().drop(index=["baseline", "ensemble"])
    assert rows.status.to_dict() == {name: status for name, (status, *_) in models.items()}
    failed = rows.drop(index="chatty")
    assert failed[["rank", "cv", "estimate", "train", "test"]].isna().all(axis=None)
    causes = {"raises": "no luck", "spoils": "NaN", "dies_last": "in the final fit"}
    assert all(words in rows.reason[name] for name, words in causes.items())
    assert rows.trials["raises"] == 4 and rows.trials["chatty"] == 8
    log = Path("run/harness.log").read_text()
    assert failed.reason.str.contains("harness.log").all() and log.count("UserWarning: take care") == 1
    assert all(f'{name}_code.py", line 12' in log for name in ("raises", "hangs", "dies_last"))


@pytest.mark.slow
def test_a_models_child_process_counts_towards_its_memory(command, mine, monkeypatch):
    monkeypatch.setattr(executors, "start", lambda *_: LocalExecutor(1, memory=6.25e8))
    own_model("greedy", "os.fork() or (np.ones(60_000_000), time.sleep(60)); time.sleep(60)")
    error = command(f"all {mine} --spaces spaces --models greedy --trials 1", 1).err
    assert "greedy (crashed)" in error and "it used more than 0.5 GB of memory" in error


def test_when_every_family_fails_each_cause_is_shown(cli, mine):
    own_model("one", "raise ValueError('first cause')")
    own_model("two", "raise KeyError('second cause')")
    error = cli(f"all {mine} --spaces spaces --models one,two", 1).err
    assert "first cause" in error and "second cause" in error and not Path("run/submission.csv").exists()


@pytest.mark.slow
def test_workers_have_one_thread_never_outnumber_the_cores_and_agree_with_one_job(command, mine, monkeypatch):
    own_model("m", "import threadpoolctl as t; assert {p['num_threads'] for p in t.threadpool_info()} == {1}")
    flags = f"all {mine} --spaces spaces --models m,rbf_svm,sgd_svm,dual_perceptron --trials 9"
    executor = executors.start(999, None)
    for out, each in (("many", executor), ("one", Inline())):
        monkeypatch.setattr(executors, "start", lambda *_, each=each: each)
        with threadpool_limits(1):
            command(f"{flags} --out {out}")
    assert executor.slots <= os.cpu_count() and board("many").status["m"] == "ok"
    assert results("many") == results("one")


@pytest.mark.parametrize(("stop", "status"), [(2, 130), (9, -9)])
@pytest.mark.slow(one_in=2)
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


@pytest.mark.slow
def test_an_ascii_locale_gives_the_same_files_and_no_crash():
    save("t.csv", make_table().rename(columns={"a": "温度"}).replace({"yes": "sí"}))
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flags = "--train t.csv --test t.csv --target y --models ridge --trials 1 --folds 2 --jobs 1"
    done = process("all", *flags.split(), env=ascii_only)
    assert done.returncode == 0, done.stderr
    assert "温度" in Path("reports/t/leaderboard.md").read_text("utf-8")
    assert ",sí" in Path("reports/t/submission.csv").read_text("utf-8")
