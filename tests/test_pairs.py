"""Every pair of features occurs in some case, and each case must keep the invariants."""

import re
import shlex
from functools import partial
from itertools import combinations, product
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import harness
from tests.cohort import brier, make_cohort
from tests.support import make_table, results, save
from tests.text_model import notes, write_model

GRADES = ["low", "mid", "top"]
# What is asked, by the made-up table's task and the keywords.
QUESTIONS = {
    "binary": ("binary", {}),
    "multiclass": ("multiclass", {}),
    "order": ("multiclass", {"order": GRADES}),
    "regression": ("regression", {}),
    "exposure": ("regression", {"exposure": "years"}),
    "quantiles": ("regression", {"quantiles": "0.9,0.1,0.5"}),
    "event": ("survival", {"event": "died", "at": [20, 60]}),
}
COLUMNS = {"quantiles": ["y_q0.1", "y_q0.5", "y_q0.9"], "event": ["y_by20", "y_by60"]}
FEATURES = {
    "question": [name for name in QUESTIONS if name != "event"],
    "metric": ["default", "costs", "scorer"],
    "constraint": [False, "monotone", "readable", "limits"],
    **{name: [False, True] for name in ("weights", "groups", "time", "own", "features", "targets", "traps")},
}
# These have no meaning together, and a run refuses them.
REFUSED = [
    ("regression", "costs"),
    ("exposure", "costs"),
    ("quantiles", "costs"),
    ("exposure", "scorer"),
    ("quantiles", "scorer"),
    ("multiclass", "monotone"),
    ("order", "monotone"),
    ("event", "costs"),
    ("event", "scorer"),
]
COSTS = {
    "binary": {"no": {"yes": 1.0}, "yes": {"no": 4.0}},
    "multiclass": {"low": {"mid": 1, "top": 5}, "mid": {"low": 1, "top": 1}, "top": {"low": 9, "mid": 2}},
}
COSTS["order"] = COSTS["multiclass"]
CONSTRAINTS = {
    "monotone": {"monotone": {"a": 1}, "models": "additive"},
    "readable": {"readable": True, "protected": "colour"},
    "limits": {"max_columns": 2, "max_size": 50},
}
SCORED_BY = (
    "weight",
    "group",
    "time_column",
    "cost",
    "metric",
    "order",
    "exposure",
    "quantiles",
    "event",
    "at",
)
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


def searches_in(case):
    return (1 + case["targets"]) * (3 + case["weights"]) + bool(case["constraint"])


def covering_cases():
    """Picks, again and again, the combination that adds the most pairs for its time."""
    cases = [dict(zip(FEATURES, values, strict=True)) for values in product(*FEATURES.values())]
    cases = [case for case in cases if not any({*pair} <= {*case.values()} for pair in REFUSED)]
    cases = [cases[place] for place in np.random.default_rng(0).permutation(len(cases))]
    pairs = [set(combinations(case.items(), 2)) for case in cases]
    costs = [searches_in(case) ** 0.5 for case in cases]
    left = set().union(*pairs)
    while left:
        best = max(range(len(cases)), key=lambda place: len(left & pairs[place]) / costs[place])
        left -= pairs[best]
        yield cases[best]
    # Text is slow, so three cases pair it with the features that touch its recipe or its pretrained model.
    plain = {name: values[0] for name, values in FEATURES.items()} | {"text": True}
    yield plain | {"question": "quantiles", "weights": True, "time": True, "features": True}
    yield plain | {"question": "multiclass", "metric": "costs", "groups": True, "own": True}
    yield plain | {"question": "exposure", "constraint": "monotone"}
    # So is the network, whose final model is the mean of several seeds.
    yield plain | {"text": False, "seeds": True, "weights": True, "groups": True, "time": True}
    # And so are related tables. They touch the reading of rows, the folds and the choice of columns.
    plain |= {"text": False, "related": True}
    yield plain | {"question": "exposure", "weights": True, "time": True, "features": True}
    yield plain | {"metric": "costs", "groups": True, "time": True, "own": True, "targets": True}
    yield plain | {"question": "order", "constraint": "limits", "traps": True}
    yield plain | {"question": "quantiles", "constraint": "monotone", "time": True}
    # The time to an event takes no other metric and no second target, so a few cases pair it with the rest.
    plain |= {"question": "event", "related": False}
    yield plain | {"weights": True, "time": True, "own": True, "traps": True, "related": True}
    yield plain | {"constraint": "readable", "weights": True, "groups": True, "features": True}
    yield plain | {"constraint": "monotone", "groups": True, "own": True, "text": True}
    yield plain | {"constraint": "limits", "groups": True, "time": True}


def table(rows, question, seed):
    places = np.arange(rows)
    found = make_cohort(rows, seed) if question == "event" else make_table(rows, QUESTIONS[question][0], seed)
    if question == "exposure":
        found["years"] = 0.5 + places % 4
        found["y"] = np.random.default_rng(seed).poisson(found.years * np.exp(0.7 * found.a))
    return found.assign(w=1 + places % 2, shop=places % 24, day=places // 10)


def with_targets(rows, case):
    """The second target is a copy, which would give the first away if it were a feature. So would `after`."""
    if case["traps"]:
        after = rows.y.astype(str) if rows.y.dtype.kind == "O" else 2 * rows.y
        rows = rows.assign(after=after, b=rows.b.mask(rows.index % 30 == 0, -999))
    if case.get("text"):
        rows = rows.assign(note=notes(len(rows))[0])
    return rows.assign(z=rows.y) if case["targets"] else rows


def related(case):
    """Each shop's sales on each day. Rows with no time can use them only if they came first."""
    if not case.get("related"):
        return {}
    sales = pd.DataFrame(product([*range(36), 99], range(-8, 42)), columns=["shop", "day"])
    sales["sold"] = np.random.default_rng(0).poisson(5, len(sales))
    if case["time"]:
        return {"related": save("sales.csv", sales)}
    return {"related": save("sales.csv", sales.drop(columns="day")), "came_first": "sales"}


def keywords(case):
    save("factor.txt", "2")
    task, asked = QUESTIONS[case["question"]]
    found = {"target": "y", "models": "ridge", "trials": 1, "folds": 2, "drop": ["shop", "day"], **asked}
    found |= {"target": ["y", "z"]} if case["targets"] else {}
    found |= {"weight": "w"} if case["weights"] else {}
    found |= {"group": "shop", "drop": ["day"]} if case["groups"] else {}
    found |= {"time_column": "day", "gap": 1} if case["time"] else {}
    found |= {"features": save("features.py", DERIVE)} if case["features"] else {}
    found |= {"cost": COSTS[case["question"]]} if case["metric"] == "costs" else {}
    found |= {"metric": save("scorer.py", SCORER)} if case["metric"] == "scorer" else {}
    found |= {"embeddings": write_model("tiny")} if case.get("text") else {}
    found |= related(case)
    found |= {"models": "mlp"} if case.get("seeds") else {}
    found |= CONSTRAINTS.get(case["constraint"], {})
    found |= {"models": "cox"} if task == "survival" and case["constraint"] == "readable" else {}
    if case["own"]:
        tree = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier
        numbers = make_column_transformer(("passthrough", ["a", "b"]))
        found["estimators"] = {"mine": make_pipeline(numbers, tree(max_depth=2, random_state=0))}
    return found


def pinball(y, predicted):
    levels = zip(predicted.T, (0.1, 0.5, 0.9), strict=True)
    return np.mean([metrics.mean_pinball_loss(y, each, alpha=level) for each, level in levels])


DEFAULT_SCORES = {
    "binary": metrics.accuracy_score,
    "multiclass": metrics.accuracy_score,
    "order": partial(metrics.cohen_kappa_score, labels=GRADES, weights="quadratic"),
    "regression": metrics.root_mean_squared_error,
    "exposure": metrics.mean_poisson_deviance,
    "quantiles": pinball,
}


def plain_score(case, rows, y, predicted, weights):
    """Returns the score computed without harness. A weight of 2 counts as the row twice."""
    times = weights if case["weights"] else 1
    if case["question"] == "event":
        places = np.arange(len(y)).repeat(times)
        periods = rows.fold.iloc[places] if case["time"] and "fold" in rows else None
        return brier(y.iloc[places], rows.died.iloc[places], np.asarray(predicted)[places], [20, 60], periods)
    y, predicted = (np.asarray(each).repeat(times, axis=0) for each in (y, predicted))
    if case["metric"] == "costs":
        return np.mean([COSTS[case["question"]][a].get(b, 0) for a, b in zip(y, predicted, strict=True)])
    if case["metric"] == "scorer":
        return np.mean(y == predicted if isinstance(y[0], str) else np.exp(-abs(y - predicted))) ** 2
    return DEFAULT_SCORES[case["question"]](y, predicted)


def flat(values):
    return np.ravel(values).tolist()


def name_of(case):
    return "-".join(name if value is True else value for name, value in case.items() if value)


@pytest.mark.parametrize(("question", "other"), REFUSED)
def test_a_pair_that_is_left_out_is_refused(question, other):
    case = dict.fromkeys(FEATURES) | {"question": question, "metric": other, "constraint": other}
    asked = keywords(case | {"metric": None}) | {"cost": "fn=2,fp=1"} if other == "costs" else keywords(case)
    with pytest.raises(harness.InputError):
        harness.compare(table(100, question, 0), **asked)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", list(covering_cases()), ids=name_of)
@pytest.mark.slow(one_in=5)
def test_features_in_pairs(case, cli, exported):
    train = with_targets(table(360, case["question"], 0), case)
    test = with_targets(table(40, case["question"], 1), case).assign(shop=99, day=40)
    if case["groups"] and case["time"]:
        train["shop"] = train.day
    whole = harness.compare(
        save("train.csv", train), test=save("test.csv", test), out="run", **keywords(case)
    )
    run, folder = (whole["y"], "run/targets/y") if case["targets"] else (whole, "run")
    today = related(case).get("related")
    predicted, family = run.predict(test, related=today), keywords(case)["models"]
    if today:  # From here on, the rows bring their generated columns, as an export's do.
        save("test.csv", test := whole.features(test, today))
    statuses = run.leaderboard.set_index("model").status
    assert run.summary["model"] != "baseline" and "z" not in run.summary["columns"]
    usual = "failed" if case["question"] == "quantiles" else "ok"  # A tree gives one value, and not three.
    own = "unconstrained" if case["constraint"] else usual
    assert statuses[family] == "ok" and statuses.get("mine") == (own if case["own"] else None)
    decided = {each["column"] for each in run.summary["decisions"]}
    assert decided == ({"after", "b"} if case["traps"] else set())
    assert not re.search(r"\bnan\b", Path(folder, "report.html").read_text())

    # Every way to predict agrees, and none needs the features file's data.
    Path("factor.txt").unlink()
    said = cli("predict test.csv --to scored.csv --out run").out
    columns = COLUMNS.get(case["question"], "y")
    tables = [pd.read_csv("scored.csv"), pd.read_csv("run/submission.csv"), exported(whole).predict(test)]
    ways = [each[columns] for each in tables]
    ways += [run.pipeline().predict(test), harness.load(folder).predict("test.csv")]
    ways.append(np.concatenate([run.predict(test[n : n + 1]) for n in range(3)] + [predicted[3:]]))
    for way in ways:
        assert flat(way) == pytest.approx(flat(predicted))

    # Each score is the plain one: on the test file, on new rows, out of fold and in a check.
    expected = plain_score(case, test, test.y, predicted, test.w)
    assert run.summary["test"] == pytest.approx(expected)
    assert float(re.search(r" is (-?[\d.]+):", said)[1]) == pytest.approx(expected, abs=1e-3)
    held_out = run.oof(family)
    answers = held_out["prediction" if columns == "y" else columns]
    cv = plain_score(case, held_out, held_out.actual, answers, train.w[held_out.row])
    assert run.leaderboard.set_index("model").cv[family] == pytest.approx(cv)
    checked = whole.check(test, against=whole)
    assert checked.get("targets", {"y": checked})["y"]["score"] == pytest.approx(expected)

    # `score` judges the same predictions alike, and a readable model's SQL gives them.
    given = pd.DataFrame(np.reshape(predicted, (len(test), -1))).add_prefix("given")
    asked = {name: value for name, value in keywords(case).items() if name in SCORED_BY}
    judged = harness.score(test.join(given), "y", list(given), **asked)["predictions"]
    assert [each["score"] for each in judged.values()] == pytest.approx([expected])
    if case["constraint"] == "readable":
        rows = test.assign(ab=test.a * test.b.mask(test.b == -999), w=test.w * (1 + case["features"]))
        sql = whole.export("model.sql").read_text("utf-8")
        assert ("a gap wherever b held" in sql) == (case["traps"] and case["features"])
        with duckdb.connect() as database:
            found = database.register("rows", rows).sql(sql).df()
        assert flat(found[columns]) == pytest.approx(flat(predicted))

    # A refit on the same table gives the same model.
    save("factor.txt", "2")
    refitted = whole.refit("train.csv", related=today)
    assert flat(refitted.predict(test)) == pytest.approx(flat(whole.predict(test)))
    assert ("mine" in refitted.leaderboard.model.tolist()) == (statuses.get("mine") == "ok")

    # The printed command repeats the run.
    before = results(folder)
    command = shlex.split(re.search(r"^harness (.*)", Path("run/leaderboard.md").read_text(), re.M)[1])
    again = "run" if "--out" in command else "again"
    cli([*command, "--out", again])
    assert results(folder.replace("run", again)) == before

    if case["constraint"]:
        assert "rows" in cli(f"curve --out {folder}").out

    # A row of weight 0 changes nothing.
    if case["weights"]:
        junk = table(30, case["question"], 2).assign(w=0, a=1e3, colour="mauve", y=train.y.iloc[0], day=-5)
        more = save("more.csv", pd.concat([with_targets(junk, case), train]))
        harness.compare(more, test="test.csv", out="longer", **keywords(case))
        longer = folder.replace("run", "longer")
        assert results(longer) == before and harness.load(longer).oof().row.min() >= len(junk)
