import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn

import harness
from harness.tables.files import layout
from tests.support import board, make_table, own_model, process, save


def read(path):
    return pd.read_csv(path, dtype=str)


@pytest.mark.parametrize(
    ("task", "metric"),
    [("binary", "f1"), ("binary", "roc_auc"), ("multiclass", "log_loss"), ("regression", "rmsle")],
)
@pytest.mark.slow(one_in=4)
def test_predict_gives_the_submissions_values_for_every_model(cli, task, metric):
    save("train.csv", make_table(task=task))
    save("test.csv", make_table(40, task, seed=1))
    cli(
        f"all --train train.csv --test test.csv --target y --out run --folds 2 --metric {metric} --models "
        "ridge,knn,rbf_svm --trials 2"
    )
    assert len(board()) == 5
    for model in board().index:
        cli(f"predict test.csv --to scored.csv --out run --model {model}")
        scored, submitted = read("scored.csv"), read(f"run/submissions/{model}.csv")
        scored = scored.assign(y=scored.y_yes) if metric == "roc_auc" else scored
        pd.testing.assert_frame_equal(scored[submitted.columns], submitted)


@pytest.mark.slow
def test_a_copied_folder_predicts_in_a_new_process_with_the_users_files_gone(cli, mine):
    own_model("own", "pass")
    save("f.py", "def derive(t): return t.assign(c=t.a * t.b)")
    cli(f"all {mine} --spaces spaces --features f.py --models own")
    shutil.move("run", "moved")
    shutil.rmtree("spaces")
    Path("f.py").unlink()
    Path("train.csv").unlink()
    assert process("predict", "test.csv", "--to", "scored.csv", "--out", "moved").returncode == 0
    assert list(read("scored.csv")) == ["id", "y", "y_no", "y_yes"]
    assert read("scored.csv").y.equals(read("moved/submission.csv").y)


def test_columns_are_matched_by_name_and_a_row_scores_alike_alone_or_in_any_batch(cli, mine, monkeypatch):
    cli(f"all {mine} --models ridge,knn --trials 2")
    rows, command = make_table(60, seed=1), "predict new.csv --to scored.csv --out run --model ensemble"
    rows.loc[7, ["a", "colour"]] = [np.nan, "mauve"]

    def scored(table):
        save("new.csv", table)
        cli(command)
        return pd.read_csv("scored.csv")

    whole = scored(rows)
    pd.testing.assert_frame_equal(scored(rows[7:8]), whole[7:8].reset_index(drop=True))
    monkeypatch.setattr(layout, "BATCH_CELLS", 40)
    pd.testing.assert_frame_equal(scored(rows.iloc[:, ::-1].assign(extra=1)), whole)
    save("new.csv", rows.drop(columns="a"))
    assert "lacks the column 'a'" in cli(command, 2).err
    pd.testing.assert_frame_equal(pd.read_csv("scored.csv"), whole)
    assert "overwrite an input" in cli("predict test.csv --to test.csv --out run", 2).err


def test_a_model_from_another_library_version_or_a_damaged_one_is_detected_before_loading(
    cli, mine, monkeypatch
):
    cli(f"all {mine} --models ridge --trials 2")
    monkeypatch.setattr(sklearn, "__version__", "99")
    with monkeypatch.context() as patch:
        patch.setattr("pickle.loads", pytest.fail)
        error = cli("predict test.csv --to scored.csv --out run", 2).err
    assert "scikit-learn" in error and "harness search --out run" in error
    cli("search --out run")
    cli("predict test.csv --to scored.csv --out run")
    for file in Path("run/store/models").glob("ridge*.pkl"):
        file.write_bytes(file.read_bytes() + b".")
    assert "is damaged" in cli("predict test.csv --to scored.csv --out run", 2).err


def test_with_few_positives_the_tuned_threshold_is_saved_with_the_model(inline):
    table = make_table(800, "regression")
    table["y"] = (table.y + 3 * table.b > np.quantile(table.y + 3 * table.b, 0.95)).astype(int)
    harness.compare(table, "y", drop="b", metric="f1", models="logistic_regression", trials=1, out="run")
    run = harness.load("run")
    threshold = run.summary["threshold"]
    assert threshold < 0.4
    assert (run.predict(table) == (run.predict_proba(table)[:, 1] >= threshold)).all()


def test_predict_overwrites_no_input_and_no_file_of_the_run(cli, mine):
    cli(f"all {mine} --models ridge --trials 1")
    save("new.csv", make_table(5))
    Path("link.csv").hardlink_to("train.csv")
    shutil.move("test.csv", "moved.csv")
    for to in ("train.csv", "link.csv", "moved.csv", "run/run.json", "run/submissions/ridge.csv"):
        before = Path(to).read_bytes()
        assert "would overwrite" in cli(f"predict new.csv --out run --to {to}", 2).err
        assert Path(to).read_bytes() == before
    cli("predict new.csv --out run --to run/scored.csv")


def test_predict_writes_through_pipes_and_links_and_warns_once_a_column(cli, mine, monkeypatch):
    cli(f"all {mine} --models ridge --trials 1")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    done = cli("predict test.csv --out run --to pipe")
    assert os.read(reader, 9_999).count(b"\n") == 61 and Path("pipe").is_fifo() and not done.out
    os.close(reader)
    Path("link.csv").symlink_to(save("real.csv", "old"))
    save("new.csv", make_table(60).assign(colour=list("abcdefghijkl") * 5))
    monkeypatch.setattr(layout, "BATCH_CELLS", 40)
    error = cli("predict new.csv --out run --to link.csv").err
    assert len(read("real.csv")) == 60 and error.count("in 'colour', unseen") == 1 and "Later rows" in error


def test_a_model_that_fails_on_the_test_rows_keeps_its_rank(cli, mine):
    own_model("own", "pass")
    code = Path("spaces/own_code.py")
    code.write_text(code.read_text().replace("+ self.spoil_", "+ (len(X) == 60)"))
    out = cli(f"all {mine} --spaces spaces --models own").out
    assert board().index[0] == "own" and "No submission from own" in out
    assert not Path("run/submission.csv").exists()


def test_the_pipeline_and_the_submission_both_bound_a_member_that_extrapolates(cli):
    train = make_table(200, "regression").assign(y=lambda t: t.y + 3 * np.sign(t.b))
    save("train.csv", train)
    save("test.csv", make_table(3, "regression", seed=1).assign(a=[0, 1, 1e6]).drop(columns="y"))
    models = "ridge,knn,extra_trees"
    cli(f"all --train train.csv --test test.csv --target y --models {models} --trials 1 --folds 2 --out run")
    assert pd.read_csv("run/submissions/ridge.csv").y[2] > 1e5
    assert "| ridge " in Path("run/models/ensemble.md").read_text()
    submitted = pd.read_csv("run/submissions/ensemble.csv").y
    assert submitted[2] < 2 * train.y.max()
    np.testing.assert_allclose(harness.load("run").predict("test.csv", "ensemble"), submitted)


@pytest.mark.parametrize("size", [120, 6_000])
def test_a_few_wild_rows_in_a_batch_are_named(inline, size):
    days = pd.date_range("2020-01-01", periods=150)
    rows = make_table(task="regression").assign(level=np.arange(150) * 9.0 + 600, day=days)
    run, new = (
        harness.compare(rows, "y", models="ridge", trials=1, folds=2),
        rows.sample(size, replace=True, random_state=0, ignore_index=True),
    )
    new.loc[[7, size - 1], ["a", "level", "day"]] = -200, -200, pd.Timestamp("1900-01-01")
    with pytest.warns(UserWarning) as caught:
        run.predict(new)
    assert str(caught[-1].message).count("in 2 rows (first: -200, row 8)") == 2
    assert "(first: 1900-01-01, row 8)" in str(caught[-1].message)


def test_an_unseen_level_of_an_ordered_category_gets_one_answer_alone_or_in_a_batch(inline):
    rows = make_table().astype({"colour": pd.CategoricalDtype(["blue", "green", "red"], ordered=True)})
    run, new = harness.compare(rows, "y", models="ridge", trials=1, folds=2), rows[:9].astype({"colour": str})
    new.loc[0, "colour"] = "mauve"
    with pytest.warns(UserWarning, match="mauve"):
        assert run.predict_proba(new[:1])[0] == pytest.approx(run.predict_proba(new)[0])


@pytest.mark.parametrize(
    ("names", "predicted", "explained"),
    [
        ({"y": "row"}, "row (number),row,row_low,row_high", "row (number),base,prediction,a"),
        ({"id": "y_low"}, "y_low,y,y_low (predicted),y_high", "y_low,base,prediction,a"),
        ({"id": "base"}, "base,y,y_low,y_high", "base,base (mean),prediction,a"),
        ({"id": "@id", "y": "=1+1"}, "'@id,'=1+1,'=1+1_low,'=1+1_high", "'@id,base,prediction,a"),
    ],
)
@pytest.mark.slow(one_in=4)
def test_no_id_is_lost_to_a_clash_of_names_and_no_header_is_a_formula(cli, names, predicted, explained):
    table = make_table(task="regression")[["id", "a", "y"] if "id" in names else ["a", "y"]].rename(
        columns=names
    )
    save("t.csv", table), save("new.csv", table[:2])
    flags = f"--target {names.get('y', 'y')} " + (f"--id {names['id']}" if "id" in names else "")
    cli(f"all --train t.csv --test new.csv {flags} --models ridge --trials 1 --folds 2 --out run")
    cli("predict new.csv --to p.csv --interval 0.8 --out run")
    cli("explain new.csv --to e.csv --out run")
    for file, header in {
        "p.csv": predicted,
        "e.csv": explained,
        "run/submission.csv": predicted.rsplit(",", 2)[0],
    }.items():
        lines = Path(file).read_text().splitlines()
        assert lines[0] == header and lines[1].startswith("0_0000," if "id" in names else "1,")
