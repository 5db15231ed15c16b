import json
import pickle
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.results.export import environment
from harness.results.stored import StoredRun
from harness.store.folder import Folder
from tests.support import board, make_table, own_model, results, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"target": "y", "models": "ridge", "trials": 1, "folds": 2}


def files(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_a_refit_is_a_whole_run_of_the_same_members_and_leaves_the_earlier_one_alone(cli, monkeypatch):
    save("old.csv", old := make_table(300))
    save("longer.csv", pd.concat([old, make_table(150, seed=1)]))
    save("test.csv", make_table(100, seed=2))
    cli(
        "all --train old.csv --target y --metric f1 --models ridge,knn,naive_bayes --trials 2 --folds 2 "
        "--out old"
    )
    before = files("old")
    said = cli("refit --train longer.csv --test test.csv --to new --out old").out
    assert files("old") == before and "This is a refit" in said

    earlier, later = (StoredRun(Folder(Path(name))) for name in ("old", "new"))
    first, second = (
        {
            (run.trial(key).family, str(run.trial(key).config)): weight
            for key, weight in run.standing(None).members.items()
        }
        for run in (earlier, later)
    )
    assert second == pytest.approx(first) and board("new").trials.sum() == len(first) + 1 > 2
    assert later.standing(None).threshold != earlier.standing(None).threshold
    assert len(later.sample.table) == 450 and later.manifest.inheritance.shared == pytest.approx(2 / 3)

    # Its own command, and `search`, change nothing. A real search there is refused.
    stored = results("new")
    cli(shlex.split(re.search(r"^harness (.*)", Path("new/leaderboard.md").read_text(), re.M)[1]))
    shutil.rmtree("old")
    shutil.rmtree("new/store/models")
    cli("search --out new")
    cli("report --out new")
    assert results("new") == stored and "holds a refit" in cli("search --out new --trials 3", 2).err
    monkeypatch.setattr(environment, "requirements", lambda folder: ([], []))
    save("two.csv", make_table(2, seed=3))
    for line in (
        "predict two.csv --to a.csv",
        "explain two.csv --to b.csv",
        "check test.csv",
        "export --to m",
    ):
        cli(f"{line} --out new")
    assert "holds the earlier run" in cli("refit --train old.csv --to new --out new", 2).err


def test_shared_rows_do_not_flatter_a_model_that_was_chosen_by_luck(inline):
    random = np.random.default_rng(0)
    noise = (
        pd.DataFrame(random.normal(size=(120, 6))).add_prefix("x").assign(y=random.choice(["a", "b"], 120))
    )
    run = harness.compare(noise, **QUICK | {"models": "knn", "trials": 25})
    row, again = (
        each.leaderboard.set_index("model").loc["knn"] for each in (run, run.refit(noise, model="knn"))
    )
    assert row.cv - row.estimate > 0.02 and again.cv == pytest.approx(row.cv)
    assert again.estimate == pytest.approx(row.estimate)
    fresh = run.refit(noise.assign(x0=random.normal(size=120)), model="knn").leaderboard.set_index("model")
    assert fresh.estimate["knn"] == pytest.approx(fresh.cv["knn"])
    with pytest.raises(harness.InputError, match="no model to refit"):
        run.refit(noise)


@pytest.mark.parametrize("asked", [{"cost": "fn=4,fp=1"}, {"metric": "f1"}])
def test_the_luck_of_a_tuned_threshold_is_taken_off_once(inline, asked):
    run = harness.compare(make_table(200), **QUICK, **asked)
    before = run.leaderboard.set_index("model").loc["ridge"]
    after = run.refit(make_table(200)).leaderboard.set_index("model").loc["ridge"]
    assert abs(before.cv - before.estimate) > 0.005
    assert after.estimate == pytest.approx(before.estimate)


def test_only_the_same_table_and_question_take_over_the_trials(cli):
    own_model("mine", f"open({str(Path('fits').resolve())!r}, 'a').write('.')", "C = { choices = [1.0] }")
    save("old.csv", table := make_table(200))
    save("new.csv", table[:190])
    cli("all --train old.csv --target y --spaces spaces --models mine --folds 3 --out old")
    fits = []
    for number, flags in enumerate(["old.csv", "old.csv --cost fn=2,fp=1", "new.csv"]):
        save("fits", "")
        cli(f"refit --train {flags} --to new{number} --out old")
        fits.append(len(Path("fits").read_text()))
    assert fits[0] + 3 == fits[1] == fits[2]


def test_changed_columns_and_classes_are_handled_or_named(inline):
    table = make_table(240)
    run = harness.compare(table, **QUICK)

    def warned(rows, **keywords):
        return " ".join(run.refit(rows, **keywords).summary["warnings"])

    leaking = run.refit(table.assign(leak=table.y).rename(columns={"a": " A"}))
    assert "new column: 'leak'" in leaking.summary["warnings"][0] and leaking.summary["estimate"] < 0.95
    with pytest.raises(harness.InputError, match=r"lacks the column 'b'.*--drop"):
        warned(table.drop(columns="b"))
    assert warned(table.drop(columns="b"), drop="b") == ""
    assert "'b' has changed: it was used as numbers" in warned(
        table.assign(b=np.where(table.b > 0, "up", "down"))
    )
    assert "new class: 'maybe'" in warned(table.assign(y=table.y.mask(table.b > 0.5, "maybe")))


def test_the_positive_class_stays_when_it_is_no_longer_the_rarer(inline):
    table = make_table(240).assign(y=lambda rows: np.where(rows.a > 0.5, "left", "stayed"))
    run = harness.compare(table, **QUICK)
    later = run.refit(table.assign(y=np.where(table.a > -0.5, "left", "stayed")))
    assert run.summary["positive"] == later.summary["positive"] == "left"


def test_a_booster_keeps_its_rounds_and_a_space_file_may_be_gone(inline):
    own_model("mine", "pass", "C = { choices = [1.0] }")
    table = make_table(2_600)
    run = harness.compare(table, spaces="spaces", out="old", **QUICK | {"models": "lightgbm,mine"})
    shutil.rmtree("spaces")
    rounds = StoredRun(Folder(Path("old"))).trial("lightgbm#0").rounds
    booster = run.refit(table, model="lightgbm").pipeline()[-1].members_[0].estimator_
    assert booster.n_estimators == round(1.2 * rounds)
    assert run.refit(table[:300], model="mine").summary["model"] == "mine"


@pytest.mark.slow
def test_a_run_without_files_is_pickled_refitted_and_exported_with_intervals(inline, monkeypatch):
    monkeypatch.setattr(environment, "requirements", lambda folder: ([], []))
    table, rows = make_table(300, "regression"), make_table(20, "regression", 1)
    run = harness.compare(table, features=lambda each: each.assign(ab=each.a * each.b), **QUICK)
    run = pickle.loads(pickle.dumps(run)).refit(table).refit(table[:250])
    assert list(Path().iterdir()) == [] and run.summary["rows"] == 250
    served = pickle.loads((run.export("model", interval=0.8) / "model.pkl").read_bytes()).predict(rows)
    assert served[["y_low", "y_high"]].to_numpy() == pytest.approx(run.predict_interval(rows, 0.8))
    outputs = json.loads(json.loads(Path("model/MLmodel").read_text())["signature"]["outputs"])
    assert [each["name"] for each in outputs] == ["id", "y", "y_low", "y_high"]


@pytest.mark.slow
def test_several_targets_are_refitted_and_checked_together(cli):
    def both(seed):
        return make_table(200, seed=seed).assign(z=make_table(200, "regression", seed).y)

    for seed, name in enumerate(("old", "new", "next")):
        save(f"{name}.csv", both(seed))
    cli("all --train old.csv --target y --target z --models ridge --trials 1 --folds 2 --out old")
    cli("refit --train new.csv --to new --out old")
    found = pickle.loads(pickle.dumps(harness.load("new"))).check(both(2).assign(z=5.0), against="old")
    assert [each["holds"] for each in found["targets"].values()] == [True, False] and not found["holds"]
    assert found["reasons"][0].startswith("z: ")


def test_a_refit_reads_ambiguous_dates_as_the_run_did(inline):
    days = pd.date_range("2023-01-01", periods=150).strftime("%d/%m/%Y")
    run = harness.compare(
        save("old.csv", make_table().assign(born=np.random.default_rng(0).permutation(days))), **QUICK
    )
    later = make_table(seed=1).assign(born=[f"02/{1 + n % 12:02}/2024" for n in range(150)])
    assert "born" in run.refit(save("new.csv", later)).summary["columns"]
