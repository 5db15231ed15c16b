"""Runs of several targets."""

import pickle
import re
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.results.export import environment
from harness.tables.dataset import stacking
from harness.train import commands
from tests.support import board, make_table, save

pytestmark = [pytest.mark.usefixtures("inline"), pytest.mark.filterwarnings("ignore::UserWarning")]
QUICK = "--models ridge --trials 1 --folds 2"


def table(rows=150, seed=0):
    """The second target gives the first away, and lacks some rows."""
    found = make_table(rows, seed=seed).assign(w=lambda t: 1 + t.index % 2, shop=lambda t: t.index // 5)
    return found.assign(size=make_table(rows, "regression", seed).y.mask(found.index % 30 == 7))


def test_each_target_has_its_run_and_they_share_one_submission_prediction_and_export(cli, monkeypatch):
    save("t.csv", table()), save("u.csv", new := table(20, 1).drop(columns=["y", "size"]))
    save("f.py", "def derive(table):\n    assert not {'y', 'size'} & set(table)\n    return table")
    flags = (
        f"--train t.csv --test u.csv --target size --target y --features f.py --weight w --group shop {QUICK}"
    )
    assert "targets/size/leaderboard.md" in cli(f"all {flags} --out run").out
    run = harness.load("run")
    assert [run[name].summary["task"] for name in ("size", "y")] == ["regression", "binary"]
    assert set(pd.read_csv("run/targets/y/importance.csv").column) == {"a", "b", "colour"}
    assert run.summary["targets"]["y"] == harness.load("run/targets/y").summary and len(run["y"].oof()) == 150

    monkeypatch.setattr(environment, "requirements", lambda folder: ([], []))  # It starts another Python.
    cli("predict u.csv --to p.csv --interval 0.8 --out run")
    cli("export --to model --out run")
    assert list(pd.read_csv("p.csv")) == ["id", "size", "size_low", "size_high", "y", "y_no", "y_yes"]
    predicted, served = run.predict(new), pickle.loads(Path("model/model.pkl").read_bytes()).predict(new)
    for way in (pd.read_csv("p.csv"), pd.read_csv("run/submission.csv"), served):
        assert way[["size", "y"]].to_numpy().ravel().tolist() == pytest.approx(predicted.ravel().tolist())
    assert run.explain(new[:2]).target.tolist() == ["size", "size", "y", "y"]
    with pytest.raises(harness.InputError, match=r"Choose one first, as in run\['size'\]"):
        run.pipeline()

    before = Path("run/submission.csv").read_bytes()
    cli(re.search(r"^harness (.*)", Path("run/leaderboard.md").read_text(), re.M)[1] + " --out again")
    assert (
        Path("again/submission.csv").read_bytes() == before
        and cli("diff run again").out.count("No clear") == 2
    )
    cli("search --out run --trials 2")
    cli("report --out run")
    assert board().loc["ridge", ["target", "trials"]].to_numpy().tolist() == [["size", 2], ["y", 2]]
    assert "holds a run of the targets" in cli(f"all --train t.csv --target y {QUICK} --out run", 2).err
    assert "file of the run" in cli("predict u.csv --to run/submission.csv --out run", 2).err


def test_a_sample_submission_names_the_labels_of_a_multi_label_table(cli):
    rows = table().drop(columns="size").assign(y=lambda t: (t.y == "yes") * 1, y2=lambda t: (t.b > 0) * 1)
    save("t.csv", rows), save("u.csv", rows[:9].drop(columns=["y", "y2"]))
    save("s.csv", rows.loc[8::-1, ["id"]].assign(y2=0.5, y=0.5))
    cli(f"all --train t.csv --test u.csv --sample-submission s.csv {QUICK} --out run")
    submitted = pd.read_csv("run/submission.csv")
    assert list(submitted) == ["id", "y2", "y"] and submitted.id.tolist() == rows.id[8::-1].tolist()
    assert submitted.y2[::-1].tolist() == pytest.approx(
        harness.load("run")["y2"].predict_proba("u.csv")[:, 1]
    )


def test_the_targets_share_one_reading_and_one_budget(monkeypatch):
    readings, ends, read, train = [], [], stacking.read_table, commands.train
    monkeypatch.setattr(stacking, "read_table", lambda *given: readings.append(given[0]) or read(*given))

    def noting(request, stored, plan, executor, started):
        ends.append(started + request.settings.time)
        train(request, stored, plan, executor, started)

    monkeypatch.setattr(commands, "train", noting)

    began = commands.time.monotonic()
    run = harness.compare(
        table().rename(columns={"y": "a/b"}), ["a/b", "size"], models="ridge", trials=1, time=9000
    )
    assert len(readings) == 1 and [end - began for end in ends] == pytest.approx([4500, 9000], rel=0.02)
    assert run.predict(table(5)).shape == (5, 2)


def test_a_fault_in_any_target_is_refused_before_the_first_search(cli):
    save("t.csv", table())
    error = cli(f"all --train t.csv --target size --target y --metric rmse {QUICK} --out run", 2).err
    assert "For the target 'y'" in error and not Path("run").exists()
    save("d.toml", 'train = "t.csv"\ntarget = ["y", "size"]')
    assert cli("validate --dataset d.toml").out.count("Task:") == 2


def test_a_column_has_its_own_targets_predictions_whatever_the_names(cli):
    rows = make_table()[["a", "b"]].assign(tag=lambda t: (t.a > 0) * 1, tag_1=lambda t: (t.b > 0) * 1)
    save("t.csv", rows.assign(**{"=2*3": rows.a + rows.b}))
    cli(f"all --train t.csv --target tag --target tag_1 --target =2*3 {QUICK} --out run")
    cli("predict t.csv --to p.csv --out run")
    predicted = pd.read_csv("p.csv")
    assert (predicted[["tag", "tag_1"]] == rows[["tag", "tag_1"]]).mean().min() > 0.9
    assert predicted["tag_1 (of tag)"].corr(rows.tag) > 0.8
    save("two.csv", rows[:2])
    cli("explain two.csv --to reasons.csv --out run")
    assert set(pd.read_csv("reasons.csv").target) == {"tag", "tag_1", "'=2*3"}


@pytest.mark.slow
def test_a_fresh_run_removes_a_former_targets_run_but_not_the_users_files(cli):
    save("t.csv", table().assign(double=lambda t: t.b * 2 + t.w))
    cli(f"all --train t.csv --target y --target size {QUICK} --out run")
    save("run/targets/size/notes.txt", "mine")
    cli(f"all --train t.csv --target y --target double --drop size {QUICK} --fresh --out run")
    assert [file.name for file in Path("run/targets/size").iterdir()] == ["notes.txt"]
