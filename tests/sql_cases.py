"""Readable models of every kind, on a table whose names and values would break careless SQL."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.run import main
from tests.support import save

AGE, SHOP, ORDER = 'age"; DROP TABLE rows; --', "it's a shop", "select"
SHOPS = ["O'Hara; --", 'say "NULL"', "Ünï \\ 名", "from Ltd."]
GRADES = ["low", "mid's", "top"]
DERIVE = "def derive(table):\n    return table.assign(ratio=table['x'] / 3, is_big=table['x'] > 1)\n"
CASES = {
    "threshold": ("binary", "additive", {"metric": "f1", "positive": "no;"}),
    "costs": ("binary", "logistic_regression", {"cost": "fn=4,fp=1", "features": DERIVE}),
    "tariff": ("count", "glm", {"exposure": "years", "monotone": {"x": 1}}),
    "classes": ("multiclass", "additive", {}),
    "ordered": ("multiclass", "logistic_regression", {"order": GRADES}),
    "class costs": (
        "multiclass",
        "ridge",
        {"cost": {a: {b: 1 + 3 * (a == "top") for b in GRADES if b != a} for a in GRADES}},
    ),
    "quantiles": ("number", "additive", {"quantiles": [0.4, 0.5, 0.9]}),
    "event": ("time", "cox", {"event": "died", "at": [1, 2.5]}),
    "logarithm": ("number", "lasso", {"metric": "rmsle"}),
    "amounts": ("number", "additive", {"metric": "gamma_deviance"}),
    "targets": ("number", "ridge", {"target": ["y'", "z"]}),
}


def table_of(kind, rows, seed):
    random = np.random.default_rng(seed)
    moments = pd.Timestamp("2019-12-01") + pd.to_timedelta(random.integers(0, 900 * 86_400, rows), "s")
    table = pd.DataFrame(
        {"id": [f"'{seed};{n}" for n in range(rows)], "x": random.normal(size=rows).round(3)}
    )
    table[AGE], table[SHOP] = random.integers(18, 80, rows).astype(float), random.choice(SHOPS, rows)
    table[ORDER], table["when"] = random.choice(GRADES, rows), moments
    table["zip"], table["member"] = random.choice([1001, 2002, 75001, 90210], rows), random.random(rows) < 0.4
    table["when_month"], table["renewal"] = moments.month % 3, moments.to_period("Y").start_time
    table["years"] = random.choice([0.5, 1, 2], rows)
    signal = table.x + (table[AGE] < 35) + (table[SHOP] == SHOPS[0]) * (1 + 2 * (table.x > 0)) + table.member
    signal += (table[ORDER] == "top") + (table.zip == 2002) + (moments.day_of_week > 4) + moments.hour / 24
    signal = (signal + np.sin(moments.month / 2) - 2.4 + 0.3 * random.normal(size=rows)) / 2
    targets = {
        "binary": np.where(signal > 0, "yes'", "no;"),
        "multiclass": np.array(GRADES)[np.searchsorted([-0.3, 0.4], signal)],
        "number": np.exp(signal).round(3),
        "count": random.poisson(table.years * np.exp(signal)),
        "time": (2 * random.exponential(size=rows) / np.exp(signal)).round(3),
    }
    table = table.assign(
        **{"y'": targets[kind]}, **({"died": random.random(rows) < 0.8} if kind == "time" else {})
    )
    for place, name in enumerate(["x", SHOP, "when", ORDER, "renewal"]):
        table[name] = table[name].mask(table.index % 11 == place)
    table[AGE] = table[AGE].mask(table.index % 13 == 0, -999)
    return table


def exported_case(name):
    """Returns the SQL, some awkward new rows, and what `predict` makes of them."""
    kind, model, asked = CASES[name]
    asked = {"target": "y'", "columns": {ORDER: {"ordered": GRADES}}} | asked
    train = table_of(kind, 500, 0)
    train = train.assign(z=-train["y'"]) if name == "targets" else train
    asked |= {"features": save("features.py", DERIVE)} if "features" in asked else {}
    run = harness.compare(
        train, models=model, readable=True, trials=1, folds=2, shuffle=True, out="run", **asked
    )
    rows = table_of(kind, 40, 1).drop(columns=["y'", "died"], errors="ignore")
    rows.loc[5:8, SHOP], rows.loc[8:9, "x"] = ["new", " FROM  ltd", "", "NA"], [-1e4, 1e4]
    rows.loc[17, SHOP], rows.loc[18:19, "x"] = SHOPS[2].upper(), [np.inf, 1e20]
    rows.loc[20, "when"] = pd.Timestamp("9999-12-31")
    rows.loc[9:10, "zip"], rows.loc[10:11, ORDER] = [1500, 1], ["TOP", "other"]
    rows.loc[15:16, "when"] = [pd.Timestamp("2024-02-29"), pd.Timestamp("1969-12-31 23:59:59")]
    assert main(["predict", str(save("new.csv", rows)), "--to", "predicted.csv", "--out", "run"]) == 0
    expected = pd.read_csv("predicted.csv")
    if "features" in asked:
        rows = rows.assign(ratio=(x := rows.x.where(rows.x < 1e15)) / 3, is_big=(x > 1).astype(int))
    return run.export(Path("model.sql"), format="sql").read_text("utf-8"), rows, expected


def assert_same(found, expected):
    assert list(found.columns) == list(expected.columns)
    for name, values in expected.items():
        wanted = (
            pytest.approx(values.tolist(), rel=1e-9, abs=1e-12)
            if values.dtype.kind == "f"
            else values.tolist()
        )
        assert found[name].tolist() == wanted, name
