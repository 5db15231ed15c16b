"""Every pair of features occurs in some case, and each case must keep the invariants."""

import pickle
import re
import shlex
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import harness
from harness.results.export import environment
from tests.support import make_table, results, save

FEATURES = {
    "task": ["binary", "multiclass", "regression"],
    "metric": ["default", "costs", "scorer"],
    "constraint": [False, "monotone", "readable", "limits"],
    **{name: [False, True] for name in ("weights", "groups", "time", "own", "features")},
}
COSTS = {
    "binary": {"no": {"yes": 1.0}, "yes": {"no": 4.0}},
    "multiclass": {"low": {"mid": 1, "top": 5}, "mid": {"low": 1, "top": 1}, "top": {"low": 9, "mid": 2}},
}
CONSTRAINTS = {
    "monotone": {"monotone": {"a": 1}, "models": "additive"},
    "readable": {"readable": True, "protected": "colour"},
    "limits": {"max_columns": 2, "max_size": 50},
}
SCORER = """\
import numpy as np
from sklearn.metrics import make_scorer

def closeness(y, predicted, sample_weight=None):
    right = y == predicted if isinstance(y[0], str) else np.exp(-abs(y - predicted))
    return np.average(right, weights=sample_weight) ** 2

SCORER = make_scorer(closeness)
"""
DERIVE = """\
def derive(table):
    with open("factor.txt") as file:
        return table.assign(ab=table.a * table.b, w=table.w * int(file.read()))
"""


def covering_cases():
    """Picks, again and again, the combination that adds the most pairs."""
    cases = [dict(zip(FEATURES, values, strict=True)) for values in product(*FEATURES.values())]
    cases = [case for case in cases if (case["task"], case["metric"]) != ("regression", "costs")]
    cases = [case for case in cases if (case["task"], case["constraint"]) != ("multiclass", "monotone")]
    cases = [cases[place] for place in np.random.default_rng(0).permutation(len(cases))]
    left = {pair for case in cases for pair in combinations(case.items(), 2)}
    while left:
        best = max(cases, key=lambda case: len(left.intersection(combinations(case.items(), 2))))
        left -= set(combinations(best.items(), 2))
        yield best


def table(rows, task, seed):
    places = np.arange(rows)
    return make_table(rows, task, seed).assign(w=1 + places % 2, shop=places % 24, day=places // 10)


def keywords(case):
    save("factor.txt", "2")
    found = {"target": "y", "models": "ridge", "trials": 1, "folds": 2, "drop": ["shop", "day"]}
    found |= {"weight": "w"} if case["weights"] else {}
    found |= {"group": "shop", "drop": ["day"]} if case["groups"] else {}
    found |= {"time_column": "day", "gap": 1} if case["time"] else {}
    found |= {"features": save("features.py", DERIVE)} if case["features"] else {}
    found |= {"cost": COSTS[case["task"]]} if case["metric"] == "costs" else {}
    found |= {"metric": save("scorer.py", SCORER)} if case["metric"] == "scorer" else {}
    found |= CONSTRAINTS.get(case["constraint"], {})
    if case["own"]:
        tree = DecisionTreeRegressor if case["task"] == "regression" else DecisionTreeClassifier
        numbers = make_column_transformer(("passthrough", ["a", "b"]))
        found["estimators"] = {"mine": make_pipeline(numbers, tree(max_depth=2, random_state=0))}
    return found


def plain_score(case, y, predicted):
    """Returns the score with no weights, computed without harness."""
    if case["metric"] == "costs":
        return np.mean([COSTS[case["task"]][a].get(b, 0) for a, b in zip(y, predicted, strict=True)])
    if case["metric"] == "scorer":
        return np.mean(np.exp(-abs(y - predicted)) if case["task"] == "regression" else y == predicted) ** 2
    score = metrics.root_mean_squared_error if case["task"] == "regression" else metrics.accuracy_score
    return score(y, predicted)


def name_of(case):
    return "-".join(name if value is True else value for name, value in case.items() if value)


@pytest.mark.parametrize("case", list(covering_cases()), ids=name_of)
def test_features_in_pairs(case, cli, monkeypatch):
    train, test = table(240, case["task"], 0), table(40, case["task"], 1).assign(shop=99, day=30)
    if case["groups"] and case["time"]:
        train["shop"] = train.day
    run = harness.compare(save("train.csv", train), test=save("test.csv", test), out="run", **keywords(case))
    predicted, model = run.predict(test), run.summary["model"]
    statuses, family = run.leaderboard.set_index("model").status, keywords(case)["models"]
    assert model != "baseline" and statuses.get("mine") == (
        (case["own"] and ("unconstrained" if case["constraint"] else "ok")) or None
    )

    # Every way to predict agrees, and none needs the features file's data.
    Path("factor.txt").unlink()
    monkeypatch.setattr(environment, "requirements", lambda folder: ([], []))  # It starts another Python.
    said = cli("predict test.csv --to scored.csv --out run").out
    cli("export --to model --out run")
    exported = pickle.loads(Path("model/model.pkl").read_bytes())
    ways = [pd.read_csv(file).y for file in ("scored.csv", "run/submission.csv")]
    ways += [run.pipeline().predict(test), harness.load("run").predict("test.csv"), exported.predict(test).y]
    ways.append(np.concatenate([run.predict(test[n : n + 1]) for n in range(3)] + [predicted[3:]]))
    for way in ways:
        assert list(way) == pytest.approx(list(predicted))

    # A weight of 2 scores as the row twice: on the test file, on new rows and out of fold.
    times = test.w if case["weights"] else 1
    expected = plain_score(case, test.y.repeat(times).to_numpy(), predicted.repeat(times))
    assert run.summary["test"] == pytest.approx(expected)
    assert float(re.search(r" is ([\d.]+):", said)[1]) == pytest.approx(expected, abs=1e-3)
    held_out = run.oof(family)
    held_out = held_out.loc[held_out.index.repeat(train.w[held_out.row] if case["weights"] else 1)]
    cv = plain_score(case, held_out.actual.to_numpy(), held_out.prediction.to_numpy())
    assert run.leaderboard.set_index("model").cv[family] == pytest.approx(cv)

    assert run.check(test, against=run)["score"] == pytest.approx(expected)

    # A refit on the same table gives the same model.
    save("factor.txt", "2")
    refitted = run.refit("train.csv")
    assert list(refitted.predict(test)) == pytest.approx(list(predicted))
    assert ("mine" in refitted.leaderboard.model.tolist()) == (statuses.get("mine") == "ok")

    # The printed command repeats the run.
    before = results("run")
    command = shlex.split(re.search(r"^harness (.*)", Path("run/leaderboard.md").read_text(), re.M)[1])
    again = "run" if "--out" in command else "again"
    cli([*command, "--out", again])
    assert results(again) == before

    if case["constraint"]:
        assert "rows" in cli("curve --out run").out

    # A row of weight 0 changes nothing.
    if case["weights"]:
        junk = table(30, case["task"], 2).assign(w=0, a=1e3, colour="mauve", y=train.y.iloc[0], day=-5)
        files = {"train": save("more.csv", pd.concat([junk, train])), "test": "test.csv"}
        longer = harness.compare(**files, out="longer", **keywords(case))
        assert results("longer") == before and longer.oof().row.min() >= len(junk)
