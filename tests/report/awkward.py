"""Runs whose reports are hard to word or to lay out. Each function gives the keywords of `compare`."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import harness
from tests.support import make_table, own_model

AGE = "عمر العميل"


def _classes(labels, rows):
    random = np.random.default_rng(0)
    code = np.arange(rows) % len(labels)
    table = pd.DataFrame({"a": code + random.normal(size=rows), "desk": [f"d{n // 2}" for n in code]})
    return {"train": table.assign(y=np.array(labels, object)[code])}


def long_classes():
    topics, ends = (
        ["billing", "bookings", "broadband", "business"],
        ["escalated to", "returned to", "sent to"],
    )
    return _classes([f"Customer complaint - {a} - {b} manager" for a in topics for b in ends], 480)


def numbered_classes():
    return _classes(list(range(30)), 600) | {"task": "multiclass"}


def prices():
    """Millions, a peak in the middle, a right-to-left name, a long name, and test rows that are unlike."""
    random = np.random.default_rng(0)
    long = "Floor area of all the heated rooms on the ground floor, in square metres"
    table = pd.DataFrame({AGE: random.uniform(20, 60, 500), long: random.uniform(1e6, 1.00001e6, 500)})
    table["y"] = (
        2e6 - 700 * (table[AGE] - 40) ** 2 + 9e3 * (table[long] - 1e6) + 3e4 * random.normal(size=500)
    )
    return {"train": table[:400], "test": table[400:].assign(**{AGE: table[AGE][400:] + 30})}


def baseline_wins():
    random = np.random.default_rng(0)
    return {"train": make_table(600).assign(y=(random.random(600) < 0.1) * 1), "cost": "fn=2,fp=1"}


def failed_models():
    names = [f"a_model_with_a_long_name_{middle}_which_ends_in_the_same_way" for middle in "ab"]
    own_model("broken", "raise ValueError('no luck')")
    for name in names:
        own_model(name, "pass")
    models = ["broken", *names]
    return {"train": make_table(300), "spaces": "spaces", "models": models, "cost": "fn=3,fp=1"}


def own_model_ties():
    prod = make_pipeline(
        make_column_transformer(("passthrough", ["a"]), (OneHotEncoder(), ["colour"])), Ridge(5)
    )
    return {"train": make_table(120, "regression", 3), "estimators": {"prod": prod}, "models": "ridge,knn"}


def totals_too_low():
    random = np.random.default_rng(9)
    table = make_table(400).assign(y=lambda t: 50 * np.exp(t.a + random.normal(size=400) * 0.8))
    return {"train": table.assign(w=np.where(table.a > 1, 9.0, 1.0)), "metric": "mae", "weight": "w"}


def constrained():
    """A printed model with a pair, groups with long names, and a rival."""
    table = prices()["train"]
    table["branch"] = np.resize([f"The {side} branch, by the old market" for side in ("north", "south")], 400)
    table["kind"] = np.resize(["house", "flat", "barn"], 400)
    table["y"] += 2e5 * (table.kind == "flat") * (table[AGE] > 40)
    return {"train": table, "readable": True, "protected": "branch", "models": "additive,lightgbm"}


def protected_groups():
    """Wide figures with intervals, and groups and slices with long names."""
    random = np.random.default_rng(0)
    regions = ["Mecklenburg-Vorpommern", "Niederösterreich", "Provence-Alpes-Côte d'Azur"]
    table = make_table(1_900, "regression")
    table["region"] = random.choice(regions, len(table))
    table["occupation"] = random.choice(["Telecommunications", "Machine-op-inspct", "Sales"], len(table))
    table["signed-on"] = pd.date_range("2020-01-01", periods=len(table)).astype(str)
    noise = random.normal(size=len(table)) * np.where(table.occupation == "Sales", 1, 6)
    return {"train": table.assign(y=1e5 * (table.y + noise)), "protected": "region", "models": "ridge"}


def wide_grid():
    """A printed model with a pair of months and weekdays."""
    random = np.random.default_rng(0)
    days = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(730, size=1_500), "D"))
    table = pd.DataFrame({"day": days.dt.day_name(), "season": days.dt.month_name()})
    table["a"] = random.normal(size=len(table))
    effects = random.normal(size=(7, 13))[days.dt.day_of_week, days.dt.month]
    table["y"] = (
        table.a + effects + (days.dt.month > 6) * days.dt.day_of_week + 0.1 * random.normal(size=1_500)
    )
    return {"train": table, "readable": True, "models": "additive"}


def printed_classes():
    return long_classes() | {"readable": True, "models": "logistic_regression"}


CASES = [long_classes, numbered_classes, prices, baseline_wins, failed_models, own_model_ties, totals_too_low]
CASES += [constrained, protected_groups, wide_grid, printed_classes]


def run_of(case, out="run"):
    return harness.compare(
        **{"target": "y", "models": "ridge,lightgbm", "trials": 1, "folds": 2} | case(), out=out
    )
