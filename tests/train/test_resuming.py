import errno
import json
import os
import random
import re
import shutil
import subprocess
import time
from concurrent.futures import Future
from pathlib import Path

import pytest
import sklearn

from harness.base.resources import bundled
from harness.executors.calls import Outcome
from harness.prepare import sources
from harness.run import main
from harness.spaces import space
from harness.store import trials
from tests.support import COMMAND, Inline, board, make_table, own_model, results, save, trial_files

RANGE = "C = { low = 0.001, high = 10.0, log = true }"
LOGGED = "open('fits.log', 'a').write(f'{self.C},{len(y)} ')"


@pytest.mark.slow
def test_a_run_killed_at_seeded_points_ends_as_an_unbroken_one_and_repeats_no_finished_trial(cli, mine):
    own_model("own", f"{LOGGED}; time.sleep(0.03 * (os.getpid() != {os.getpid()}))", RANGE)
    flags = f"all {mine} --spaces spaces --models own,knn --trials 12".split()
    finished = {}
    for jobs, point in enumerate(sorted(random.Random(0).sample(range(2, 20), 2))):
        with subprocess.Popen([*COMMAND, *flags, f"--jobs={2 - jobs % 2}"], stderr=subprocess.DEVNULL) as run:
            while len(trial_files()) < point:
                assert run.poll() is None
                time.sleep(0.01)
            run.kill()
        finished = trial_files() | finished
    done = {trials.unpack(file)["config"]["C"] for file in trial_files("own*")}
    Path("fits.log").write_text("")
    cli(flags)
    assert finished.items() <= trial_files().items()
    # A trial fits both folds. One fit on a fold is the importance, and one on all rows a final model.
    assert all(Path("fits.log").read_text().split().count(f"{C},75") <= 1 for C in done)
    cli([*flags, "--out", "unbroken"])
    assert results("run") == results("unbroken")


@pytest.mark.slow
def test_extending_ends_as_one_longer_run_and_keeps_families_no_longer_named(cli, mine):
    cli(f"all {mine} --models ridge,knn --trials 4")
    cli(f"all {mine} --models ridge --trials 9")
    assert board().trials[["ridge", "knn"]].tolist() == [9, 4]
    cli(f"all {mine} --models knn,ridge --trials 9")
    cli(f"all {mine} --models knn,ridge --trials 2")
    cli(f"all {mine} --models ridge,knn --trials 9 --out once")
    assert results("run") == results("once")


@pytest.mark.slow
def test_a_full_disk_and_a_damaged_trial_lose_nothing(cli, mine, monkeypatch):
    flags, open_file = f"all {mine} --models ridge --trials 9", Path.open

    def fill(path, *arguments, **keywords):
        if "00005.npz" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_file(path, *arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", fill)
        assert "Free some disk space" in cli(flags, 2).err
    damaged = min(trial_files("ridge*"))
    content = bytearray(damaged.read_bytes())
    content[len(content) // 2] ^= 1
    damaged.write_bytes(content)
    assert f"{damaged} is damaged" in cli(flags).err
    cli(f"{flags} --out unbroken")
    assert results("run") == results("unbroken")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("--seed 1", "seed"),
        ("--folds 3", "folds"),
        ("--metric f1", "metric"),
        ("--drop b", "role of the column 'b'"),
        ("--train other.csv", "training data"),
    ],
)
@pytest.mark.slow(one_in=4)
def test_a_changed_question_is_refused_until_fresh_which_removes_only_our_files(cli, mine, change, words):
    save("other.csv", make_table().assign(b=lambda table: table.b + (table.index == 3)))
    cli(f"all {mine} --models ridge,knn --trials 1")
    notes = [save("run/notes.txt", "mine"), save("run/submissions/by_hand.csv", "mine")]
    error = cli(f"all {mine} --models ridge --trials 1 {change}", 2).err
    assert words in error and "--fresh" in error
    cli(f"all {mine} --models ridge --trials 1 {change} --fresh")
    assert "knn" not in board().index and not Path("run/submissions/knn.csv").exists()
    assert all(note.exists() for note in notes)


@pytest.mark.parametrize(
    "change", ["own.toml", "own_code.py", "scaled.toml", "features file", "scikit-learn"]
)
@pytest.mark.slow(one_in=5)
def test_a_family_is_searched_again_when_what_it_depends_on_changes(cli, mine, monkeypatch, change):
    own_model("own", "pass", "C = { choices = [1, 2] }")
    save(
        "spaces/t.toml",
        'preprocess = "trees"\nestimator.classification = "sklearn.tree.DecisionTreeClassifier"',
    )
    save("f.py", "def derive(t): return t")
    flags = f"all {mine} --spaces spaces --models own,t --features f.py"
    cli(flags)
    own, other = trial_files("own*"), trial_files("t-*")
    if change == "own.toml":
        own_model("own", "pass", "C = { choices = [3, 4, 5] }")
    elif change == "own_code.py":
        own_model("own", "X = X * 0", "C = { choices = [1, 2] }")
    elif change == "scaled.toml":
        save("spaces/recipes/scaled.toml", "continuous = []")
    elif change == "features file":
        save("f.py", "def derive(t): return t.assign(b=t.b > 0, c=t.a * t.b)")
    else:
        monkeypatch.setattr(sklearn, "__version__", "99")
    error = cli(flags).err
    assert any(line.startswith("own is searched again") and change in line for line in error.splitlines())
    assert not own.keys() & trial_files().keys() and board().trials["own"] == 2 + (change == "own.toml")
    assert (other == trial_files("t-*")) == change.endswith((".toml", ".py"))


def test_trials_survive_a_new_test_file_a_resaved_table_and_a_file_that_was_broken_for_a_while(cli, mine):
    own_model("own", "pass", RANGE)
    flags = f"all {mine} --spaces spaces --models own,ridge --trials 3"
    cli(flags)
    before, text = trial_files(), Path("spaces/own.toml").read_text()
    save("spaces/own.toml", "[")
    cli(flags)
    assert board().status["own"] == "failed"
    save("spaces/own.toml", "# Repaired.\n" + text)
    save("train.csv", make_table().to_csv(index=False, sep=";", decimal=","))
    save("test.csv", make_table(25, seed=2))
    cli(flags)
    assert trial_files() == before and len(Path("run/submission.csv").read_text().splitlines()) == 26


@pytest.mark.slow
def test_after_an_upgrade_a_family_keeps_its_bundled_files_until_fresh(cli, mine, monkeypatch):
    shutil.copytree(bundled("search_spaces"), "bundled")
    monkeypatch.setattr(space, "bundled", lambda name: Path("bundled"))
    flags = f"all {mine} --models ridge,knn --trials 1"
    cli(flags)
    before = trial_files()
    save("bundled/ridge.toml", Path("bundled/ridge.toml").read_text().replace("1e4", "1e5"))
    monkeypatch.setattr(sources, "VERSION", "99")
    for _ in range(2):
        error = cli(flags).err
        assert (
            "ridge keeps the bundled files" in error and "knn keeps" not in error and trial_files() == before
        )
    save("search_spaces/ridge.toml", 'estimator.classification = "sklearn.linear_model.RidgeClassifier"')
    assert "ridge is searched again" in cli(flags).err
    assert trial_files().keys() - before.keys() == trial_files("ridge*").keys() != set()
    assert "keeps" not in cli(f"{flags} --fresh").err


def test_an_error_that_is_no_write_is_not_called_one_and_is_logged(cli, mine, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(Inline, "submit", refuse)
    error = cli(f"all {mine} --models ridge", 2).err
    assert "Too many open files" in error and "harness.log" in error and "Cannot write" not in error
    assert "in refuse" in Path("run/harness.log").read_text()


def test_a_failed_importance_and_a_broken_file_are_named_and_logged(cli, mine):
    own_model("own", "pass")
    code = Path("spaces/own_code.py")
    code.write_text(
        code.read_text().replace("+ self.spoil_", "+ (len(X) > 150)")
    )  # Only importance has more.
    own_model("broken", "pass")
    save("spaces/broken_code.py", "def fail(): 1 / 0\nfail()")
    out = cli(f"all {mine} --spaces spaces --models own,broken").out
    assert "importance failed for own" in out and "harness.log" in board().reason["broken"]
    assert "Not measured: own: ValueError" in Path("run/models/own.md").read_text()
    log = Path("run/harness.log").read_text()
    assert "own, importance of trial 0 (failed)" in log and 'broken_code.py", line 1, in fail' in log


def test_the_folder_alone_can_make_its_models_again(cli, mine):
    own_model("knn", "pass", RANGE)
    save("f.py", "def derive(t): return t.assign(c=t.a * t.b)")
    cli(f"all {mine} --spaces spaces --features f.py --models knn --trials 3 --seed 4")
    before = results("run")
    shutil.move("run", "moved")
    for gone in ("spaces", "moved/store/models"):
        shutil.rmtree(gone)
    for gone in ("train.csv", "test.csv", "f.py"):
        Path(gone).unlink()
    for _ in range(2):
        assert "again" not in cli("search --out moved").err
    cli("report --out moved")
    assert results("moved") == before


@pytest.mark.slow
def test_all_on_the_bundled_data_means_its_defaults_while_search_goes_on_as_stored(cli):
    cli("all --models ridge --trials 1 --seed 3 --folds 2 --out run")
    cli("search --out run")
    assert "the seed (was 3, now 0)" in cli("all --models ridge --trials 1 --folds 2 --out run", 2).err


def test_a_folder_with_other_peoples_files_of_our_names_is_refused(cli, mine):
    save("run/submission.csv", "mine")
    assert "could be overwritten" in cli(f"all {mine} --models ridge", 2).err


def test_too_small_a_budget_gives_a_ranked_result_and_says_what_was_left_out(cli, mine):
    out = cli(f"all {mine} --time 0.01 --models ridge,random_forest").out
    assert re.search(r"--time in brackets.*random_forest \(\d+\)", out)
    assert board().status["random_forest"] == "skipped" and "time budget" in board().reason["random_forest"]
    assert (
        json.loads(Path("run/summary.json").read_text())["model"] == "ridge"
        and Path("run/submission.csv").exists()
    )
    before = trial_files()
    cli("search --out run")
    assert trial_files() == before


@pytest.mark.parametrize(("train", "folder"), [("houses/train.csv", "houses"), ("data/cars.csv", "cars")])
def test_the_default_folder_is_named_after_the_table(cli, train, folder):
    save(train, make_table())
    cli(f"search --train {train} --target y --models ridge --trials 1 --folds 2")
    assert Path("reports", folder, "run.json").exists()


def test_a_trial_that_timed_out_runs_again_only_under_a_longer_limit(cli, mine, monkeypatch):
    flags, timed_out = f"all {mine} --models ridge --trials 1 --trial-timeout", Future()
    timed_out.set_result(Outcome("timeout", reason="too slow"))
    with monkeypatch.context() as patch:
        patch.setattr(Inline, "submit", lambda *_: timed_out)
        cli(f"{flags} 5", 1)
    assert "too slow" in cli(f"{flags} 5", 1).err
    cli(f"{flags} 6")


def test_a_trial_whose_worker_was_killed_runs_again(cli, mine, monkeypatch):
    flags, killed = f"all {mine} --models ridge --trials 5", Future()
    killed.set_result(Outcome("crashed", reason="its process died"))
    with monkeypatch.context() as patch:
        patch.setattr(Inline, "submit", lambda *_: killed)
        cli(flags, 1)
    cli(flags)
    assert board().status["ridge"] == "ok" and board().trials["ridge"] == 5


def test_a_changed_cost_hint_keeps_the_trials(cli, mine):
    files = []
    for seconds in (0.1, 0.2):
        own_model("own", "pass", f"[cost]\nseconds = {seconds}")
        cli(f"all {mine} --spaces spaces --models own")
        files.append(trial_files())
    assert files[0] == files[1]


def test_a_cut_copy_is_replaced_from_its_original_or_refused(cli, mine):
    cli(f"all {mine} --models ridge --trials 1")
    (copy,) = Path("run/store").rglob("test.csv")
    save(copy, make_table(20))
    cli("search --out run")
    assert copy.read_bytes() == Path("test.csv").read_bytes()
    for file in (copy, "test.csv"):
        save(file, make_table(20))
    assert f"{copy} is damaged" in cli("search --out run", 2).err


def test_a_closed_pipe_costs_no_work(inline, mine, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        for stream in ("stdout", "stderr"):
            patch.setattr(f"sys.{stream}", pipe)
        assert main(f"all {mine} --models ridge --trials 1".split()) == 0
    assert Path("run/leaderboard.md").exists()


def test_a_library_that_raises_its_own_error_on_import_is_skipped(cli, mine, monkeypatch):
    monkeypatch.syspath_prepend(save("site/needs_libomp.py", "raise RuntimeError('no libomp')").parent)
    save("spaces/own.toml", 'requires = "needs_libomp"\nestimator.classification = "needs_libomp.Model"')
    cli(f"all {mine} --spaces spaces --models own,ridge --trials 1")
    assert board().status["own"] == "skipped" and "no libomp" in board().reason["own"]
