"""A kind of question is one module, and the engine never tests which kind it has."""

import ast
import json
import re
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest

import harness
from harness.question import kind
from tests.support import ROOT, board, make_table, save

# What tells kinds apart: their classes, these attributes, and these words.
ATTRIBUTES = [
    "labels",
    "task",
    "target_type",
    "stratifies",
    "has_intervals",
    "takes_threshold",
    "outputs",
    "given_columns",
    "outcome_columns",
    "predicts",
    "losses",
    "needs",
    "by_class",
    "classes",
    "_classes",
]
WORDS = ("binary", "multiclass", "regression", "classification", "exposure", "positive class")
MOST_TESTS = 15


def table(rows, seed, shift=0):
    found = make_table(rows, "regression", seed)
    return found.assign(y=found.y - 1 + shift, high=found.y + 1 + shift, w=1 + np.arange(rows) % 2)


def miss(rows, predicted):
    return np.average(np.maximum(0, np.maximum(rows.y - predicted, predicted - rows.high)), weights=rows.w)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_toy_kind_in_one_file_goes_through_search_report_predict_check_and_export(
    cli, exported, monkeypatch
):
    monkeypatch.setattr(kind, "KINDS", [*kind.KINDS, "tests.kinds.bracket.Bracket"])
    train, test = table(200, 0), table(250, 1)
    save("t.csv", train)
    save("u.csv", test)
    flags = "--metric miss --weight w --protected colour --models ridge,knn --trials 1 --folds 2 --out run"
    cli(f"search --train t.csv --test u.csv --target y {flags}")
    cli("report --out run")
    run = harness.load("run")
    assert run.summary["columns"] == ["a", "b"] and run.summary["beats_baseline"]

    held_out = run.oof()
    assert held_out[["actual", "high"]].to_numpy() == pytest.approx(train[["y", "high"]].to_numpy())
    assert board().cv.iloc[0] == pytest.approx(miss(train, held_out.prediction))
    inside = held_out.prediction.between(train.y, train.high).mean()
    assert f"## {inside:.0%} of the predictions lie inside" in Path("run/leaderboard.md").read_text()
    assert pd.read_csv("run/groups.csv").share_inside.between(0.3, 0.9).all()

    save("new.csv", test.drop(columns=["y", "high"]))
    cli("predict new.csv --to p.csv --out run")
    predicted = pd.read_csv("p.csv").y_inside
    assert board().test.iloc[0] == pytest.approx(miss(test, predicted))
    assert exported(run).predict(pd.read_csv("new.csv")).y_inside.tolist() == pytest.approx(
        predicted.tolist()
    )

    cli("check u.csv --to checked --out run")
    assert json.loads(Path("checked/check.json").read_text())["score"] == pytest.approx(miss(test, predicted))
    assert not run.check(table(250, 2, shift=3))["holds"]
    assert run.refit(train).predict(test) == pytest.approx(predicted)
    assert "needs a target of one column" in cli("audit --trials 1 --out run").out


@pytest.mark.parametrize("objective", kind.kinds().values(), ids=list(kind.kinds()))
def test_each_kind_names_classes_that_exist(objective):
    for name in ("reader", "learner", "wording", "final_step"):
        assert isinstance(resolve_name(getattr(objective, name)), type)


def kind_tests(file):
    """Yields the lines on which a condition or a comparison names a kind, or what tells kinds apart."""
    telling = re.compile(
        rf"(objective|metric|this|other|self)\)?\.({'|'.join(ATTRIBUTES)})\b|\b({'|'.join(kind.kinds())})\b"
        rf"|'({'|'.join(WORDS)})'|'target'\W+ [=!]= '"
    )
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        conditions = [node] if isinstance(node, ast.Compare | ast.BoolOp) else getattr(node, "ifs", [])
        conditions += [node.test] if isinstance(node, ast.If | ast.IfExp | ast.While) else []
        for condition in conditions:
            if telling.search(ast.unparse(condition).replace("self.labels", "")):
                yield condition.lineno


def test_the_engine_hardly_tests_for_a_kind():
    package = ROOT / "harness"
    engine = set(package.rglob("*.py")) - {
        *package.glob("kinds/**/*.py"),
        package / "tables/dataset/choosing.py",
    }
    lines = {f"{file.relative_to(package)}:{line}" for file in engine for line in kind_tests(file)}
    assert len(lines) <= MOST_TESTS, sorted(lines)
    assert len(set(kind_tests(package / "tables/dataset/choosing.py"))) > 3  # So the count sees them.
