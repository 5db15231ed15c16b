import errno
import json
import random
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import sklearn

from harness.store import trials
from tests.support import COMMAND, board, make_table, own_model, process, results, save

RANGE = "C = { low = 0.001, high = 10.0, log = true }"
LOGGED = "open('fits.log', 'a').write(f'{self.C},{len(y)} ')"


def trial_files(pattern="*"):
    return {
        file: file.stat().st_mtime_ns for file in Path("run").glob(f"store/families/{pattern}/trials/0*.npz")
    }


def test_a_run_killed_at_seeded_points_ends_as_an_unbroken_one_and_refits_no_finished_trial(mine):
    own_model("own", f"{LOGGED}; time.sleep(0.03)", RANGE)
    flags = f"all {mine} --spaces spaces --models own,knn --trials 16".split()
    finished = {}
    for jobs, point in enumerate(sorted(random.Random(0).sample(range(2, 30), 3))):
        with subprocess.Popen([*COMMAND, *flags, f"--jobs={2 - jobs % 2}"], stderr=subprocess.DEVNULL) as run:
            while len(trial_files()) < point:
                assert run.poll() is None
                time.sleep(0.01)
            run.kill()
        finished = trial_files() | finished
    done = {trials.unpack(file)["config"]["C"] for file in trial_files("own*")}
    Path("fits.log").write_text("")
    assert process(*flags, "--jobs=1").returncode == 0
    assert finished.items() <= trial_files().items()
    # A trial fits five folds. One fit on a fold is the importance, and one on all rows a final model.
    assert all(Path("fits.log").read_text().split().count(f"{C},120") <= 1 for C in done)
    assert process(*flags, "--out", "unbroken").returncode == 0
    assert results("run") == results("unbroken")


def test_extending_ends_as_one_longer_run_and_keeps_families_no_longer_named(cli, mine):
    cli(f"all {mine} --models ridge,knn --trials 4")
    cli(f"all {mine} --models ridge --trials 14")
    assert board().trials[["ridge", "knn"]].tolist() == [14, 4]
    cli(f"all {mine} --models knn,ridge --trials 14")
    cli(f"all {mine} --models knn,ridge --trials 2")
    cli(f"all {mine} --models ridge,knn --trials 14 --out once")
    assert results("run") == results("once")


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
    before, space = trial_files(), Path("spaces/own.toml").read_text()
    save("spaces/own.toml", "[")
    cli(flags)
    assert board().status["own"] == "failed"
    save("spaces/own.toml", "# Mended.\n" + space)
    save("train.csv", make_table().to_csv(index=False, sep=";", decimal=","))
    save("test.csv", make_table(25, seed=2))
    cli(flags)
    assert trial_files() == before and len(Path("run/submission.csv").read_text().splitlines()) == 26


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


def test_all_on_the_bundled_data_means_its_defaults_while_search_goes_on_as_stored(cli):
    cli("all --models ridge --trials 1 --seed 3 --out run")
    cli("search --out run")
    assert "the seed (was 3, now 0)" in cli("all --models ridge --trials 1 --out run", 2).err


def test_a_folder_with_other_peoples_files_of_our_names_is_refused(cli, mine):
    save("run/submission.csv", "mine")
    assert "could be overwritten" in cli(f"all {mine} --models ridge", 2).err


def test_too_small_a_budget_gives_a_ranked_result_and_says_what_was_left_out(cli, mine):
    cli(f"all {mine} --time 0.01 --models ridge,random_forest")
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
    cli(f"search --train {train} --target y --models ridge --trials 1")
    assert Path("reports", folder, "run.json").exists()
