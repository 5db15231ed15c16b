from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from tests.support import MEASURED, TITANIC, board, inputs_of, make_table, results, save


def test_flipping_the_test_labels_changes_the_test_column_and_nothing_else(cli):
    labels = pd.read_csv(TITANIC / "test_labels.csv")
    save("flipped.csv", labels.assign(Survived=1 - labels.Survived).iloc[::-1])
    cli("all --models ridge,knn --trials 2 --folds 2 --out true")
    cli("all --models ridge,knn --trials 2 --folds 2 --out flipped --test-labels flipped.csv")
    true, flipped = board("true"), board("flipped")
    pd.testing.assert_frame_equal(
        true.drop(columns=["test", *MEASURED]), flipped.drop(columns=["test", *MEASURED])
    )
    assert (true.test + flipped.test).tolist() == pytest.approx([1] * 4)
    assert results("true")[1] == results("flipped")[1]
    assert "public passenger list" in Path("true/leaderboard.md").read_text()
    assert "public passenger list" not in Path("flipped/leaderboard.md").read_text()


def test_labels_that_copy_one_column_are_warned_of(cli):
    test = pd.read_csv(TITANIC / "test.csv")
    save("gender.csv", test[["PassengerId"]].assign(Survived=(test.Sex == "female").astype(int)))
    assert "only copy the column 'Sex'" in cli("validate --test-labels gender.csv").out
    assert "only copy" not in cli("validate").out


@pytest.mark.parametrize("metric", ["accuracy", "f1", "roc_auc", "log_loss"])
def test_a_class_that_training_lacks_is_scored_where_the_metric_allows(inline, metric):
    test = make_table(50, seed=1)
    test.loc[:9, "y"] = "maybe"
    run = harness.compare(make_table(), "y", test=test, metric=metric, models="ridge", trials=1, folds=2)
    assert any("'maybe'" in warning for warning in run.summary["warnings"])
    assert (run.summary["test"] is None) == (metric == "log_loss")
    if metric == "accuracy":
        assert run.summary["test"] == pytest.approx((run.predict(test) == test.y).mean())


def test_labels_for_other_rows_are_refused():
    with pytest.raises(harness.InputError, match="Check that the ids match"):
        inputs_of(make_table(), test=make_table(20, seed=1), test_labels=make_table(20, seed=2)[["id", "y"]])


def test_the_test_score_is_weighted():
    train, test = make_table().assign(w=1), make_table(4, seed=1).assign(y=["yes", "no"] * 2, w=[3, 1, 3, 1])
    inputs = inputs_of(train, test=test, weight="w")
    assert inputs.labels.score(inputs.rows.goal, np.array([[0.0, 1.0]] * 4), None) == 0.75
