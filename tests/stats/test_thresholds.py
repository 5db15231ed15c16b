import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

import harness
from harness.kinds.classes import TwoClasses
from harness.kinds.classes.thresholds import operating_points
from harness.question.truth import Goal, Truth
from tests.support import make_table, save


@pytest.mark.parametrize(("positive", "digits"), [(0, 1), (1, 9)])
def test_every_line_is_what_its_threshold_gives(positive, digits):
    random = np.random.default_rng(0)
    p, weights = random.random(200).round(digits), random.integers(0, 4, 200).astype(float)
    y = (random.random(200) < p).astype(int)
    goal = Goal(TwoClasses(("a", "b"), costs=((-1, 2), (5, 0)), positive=positive), "cost")
    probabilities = np.column_stack([1 - p, p])
    table = pd.DataFrame(operating_points(Truth.plain(goal, y, weights), goal.objective, probabilities, 0.25))
    assert list(table)[:5] == ["threshold", "flagged", "precision", "recall", "cost"]
    assert {0, 0.25, 0.5} <= set(table.threshold) and table.flagged.is_monotonic_decreasing
    for line in table.iloc[::5].itertuples():
        labels, scored = (
            goal.objective.decide(probabilities, line.threshold),
            {"pos_label": positive, "sample_weight": weights},
        )
        assert line.flagged == pytest.approx(np.average(labels == positive, weights=weights))
        assert line.precision == pytest.approx(precision_score(y, labels, **scored))
        assert line.recall == pytest.approx(recall_score(y, labels, **scored))
        assert line.cost == pytest.approx(
            np.average(np.array(goal.objective.costs)[y, labels], weights=weights)
        )


def test_the_page_says_what_a_share_catches_and_predict_applies_any_cut(cli):
    save("train.csv", table := make_table(200))
    cli("all --train train.csv --target y --models logistic_regression --trials 1 --folds 2 --out run")
    run, verdict = harness.load("run"), json.loads(Path("run/summary.json").read_text())
    oof = run.oof()
    caught = (oof.nlargest(10, "y_yes").actual == "yes").sum() / (oof.actual == "yes").sum()
    line = next(line for line in Path("run/leaderboard.md").read_text().splitlines() if " 5% |" in line)
    assert f"{caught:.1%}" in line
    assert (
        verdict["recall"]
        == run.leaderboard.cv_recall[0]
        == recall_score(oof.actual, oof.prediction, pos_label="yes")
    )
    cli("predict train.csv --to scored.csv --out run --threshold 0.9")
    scored = pd.read_csv("scored.csv")
    assert (scored.y == "yes").equals(scored.y_yes >= 0.9) and (scored.y != run.predict(table)).any()
    assert (run.predict(table, threshold=0.9) == scored.y).all()
    for bad in ("90", "nan"):
        assert "not a probability" in cli(f"predict train.csv --to x.csv --out run --threshold {bad}", 2).err


def test_other_tasks_have_no_threshold_and_a_price_is_never_negative(cli):
    table = make_table(task="regression").assign(y=lambda table: (table.y - 20).clip(0))
    run = harness.compare(table, "y", models="ridge,lasso", trials=1, folds=2, out="run")
    for model in run.leaderboard.model:
        assert min(run.oof(model).prediction.min(), run.predict(table.assign(a=-3.0), model).min()) >= 0
    assert (
        harness.compare(table.assign(y=table.y - 0.01), "y", models="ridge", trials=1, folds=2)
        .oof()
        .prediction.min()
        < -0.1
    )
    with pytest.raises(harness.InputError, match="needs two classes"):
        run.predict(table, threshold=0.5)
    assert not Path("run/thresholds.csv").exists()
