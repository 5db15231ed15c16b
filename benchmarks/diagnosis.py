"""Checks prediction intervals, weak slices and the checks on new rows.

python benchmarks/diagnosis.py intervals slices shifts
python benchmarks/diagnosis.py FOLDER     # intervals on the regressions that tables.py wrote there
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import harness
from harness.kinds.classes import TwoClasses
from harness.kinds.numbers import Mean
from harness.kinds.numbers.intervals import Intervals
from harness.question.folds import FoldPlan, assign_folds
from harness.question.kind import kinds_by_metric
from harness.question.rows import Predicted, Rows
from harness.question.truth import Goal
from harness.stats.drift import Reference
from harness.stats.slices import find_slices, members_of

NOISE = {  # Each varies twentyfold.
    "rises in a line": lambda X: 0.1 + 1.9 * X.b,
    "rises exponentially": lambda X: 0.1 * 20**X.b,
    "high at both ends": lambda X: 0.1 + 3.8 * abs(X.b - 0.5),
    "by category": lambda X: X.k.map({"w": 0.1, "x": 0.3, "y": 1, "z": 2}).astype(float),
}


def rows_of(goal, y):
    return Rows(goal, y, assign_folds(y, goal.objective.stratifies, None, None, FoldPlan(), 1, 0))


def mixed(random, rows):
    table = pd.DataFrame(random.uniform(size=(rows, 4)), columns=list("abcd"))
    return table.assign(
        k=pd.Categorical(random.choice(list("wxyz"), rows)),
        skewed=random.lognormal(0, 1.5, rows),
        sparse=random.exponential(size=rows) * (random.random(rows) < 0.1),
        gaps=np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
        count=random.poisson(2, rows).astype(float),
        city=pd.Categorical(random.zipf(1.3, rows).clip(0, 200).astype(str)),
    )


def held_out(rows, predictions, X):
    return Predicted(rows, predictions, None, X.iloc[rows.predicted].reset_index(drop=True))


def intervals():
    for name, size, seed in ((n, size, seed) for n in NOISE for size in (500, 3_000) for seed in range(5)):
        random = np.random.default_rng(seed)
        X, new = mixed(random, size), mixed(random, 5_000)
        y, actual = ((3 * t.a + NOISE[name](t) * random.normal(size=len(t))).to_numpy() for t in (X, new))
        rows, line = rows_of(Goal(Mean(), "rmse"), y), LinearRegression()
        folds = [line.fit(X.iloc[fit, :4], y[fit]).predict(X.iloc[rest, :4]) for fit, rest in rows.splits()]
        fitted = Intervals(held_out(rows, np.concatenate(folds), X), False)
        low, high = fitted(0.9).around(new, line.fit(X.iloc[:, :4], y).predict(new.iloc[:, :4])).T
        hits, noise = (low <= actual) & (actual <= high), NOISE[name](new)
        yield {
            "setting": f"{name}, {size:,} rows",
            "covered": hits.mean(),
            "noisiest quarter": hits[noise >= noise.quantile(0.75)].mean(),
            "correlation of width and noise": np.corrcoef(high - low, noise)[0, 1],
        }


def slices():
    settings = [("rmse", 3), ("rmse", 99), ("r2", 99), ("accuracy", 0), ("roc_auc", -2.5), ("f1", -1)]
    for (metric, shape), size, seed in (
        (s, n, seed) for s in settings for n in (300, 3_000) for seed in range(40)
    ):
        random, found = np.random.default_rng(seed), {}
        X, signal = mixed(random, size), random.normal(size=size)
        for is_weak in (False, True):
            spoiled = (is_weak & (X.k == "z")).to_numpy()
            if metric in ("rmse", "r2"):  # `shape` is the noise's degrees of freedom, or else the log odds.
                goal, predictions = Goal(kinds_by_metric()[metric](), metric), signal
                y = signal + random.standard_t(shape, size) * (1 + spoiled)
            else:
                goal, p = Goal(TwoClasses(("0", "1")), metric), expit(2 * signal + shape)
                y = (random.random(size) < np.where(spoiled, random.permutation(p), p)).astype(int)
                predictions = np.column_stack([1 - p, p])
            rows = rows_of(goal, y)
            found_on = held_out(rows, predictions[rows.predicted], X)
            result = find_slices(found_on, members_of(found_on.features, 40))
            found[is_weak] = [each.value for each in result.found if each.flagged]
        heavy = ", heavy tails" * (shape == 3)
        yield {
            "setting": f"{metric}{heavy}, {size:,} rows",
            "false alarm": bool(found[False]),
            "found": "z" in found[True],
        }


def shifts():
    for trained, size in ((t, n) for t in (200, 5_000) for n in (5, 50, 500, 50_000)):
        for seed in range(200 if size < 50_000 else 60):
            random = np.random.default_rng(seed)
            reference, new = Reference(mixed(random, trained)), mixed(random, size).iloc[:5_000]
            yield {
                "setting": f"{trained:,} training rows, {size:,} new",
                "false alarm": bool(reference.shifts(new)),
                "0.7 sd named": "'gaps'" in str(reference.shifts(new.assign(gaps=new.gaps + 0.7))),
                "units named": "'a'" in str(reference.shifts(new.assign(a=new.a * 100))),
            }


def on_tables(folder):
    """Plain conformal gives every row one width, from the same model's out-of-fold absolute residuals."""
    for table in pd.read_csv(folder / "index.csv").query("task == 'regression'").itertuples():
        run = harness.compare(folder / table.name / "train.csv", table.target, metric="rmse", time=12)
        test, oof = folder / table.name / "test.csv", run.oof()
        y, (low, high) = pd.read_csv(test)[table.target], run.predict_interval(test, 0.9).T
        half = np.quantile(abs(oof.actual - oof.prediction), 0.9 * (1 + 1 / len(oof)), method="higher")
        hits, plain = y.between(low, high), abs(y - run.predict(test)) <= half
        unsure = high - low >= np.quantile(high - low, 0.75)
        yield {
            "setting": table.name,
            "covered": hits.mean(),
            "plain covered": plain.mean(),
            "mean width over plain": (high - low).mean() / (2 * half),
            "widest quarter": hits[unsure].mean(),
            "plain, same rows": plain[unsure].mean(),
        }


if __name__ == "__main__":
    parts = {"intervals": intervals, "slices": slices, "shifts": shifts}
    for name in sys.argv[1:]:
        results = pd.DataFrame(parts[name]() if name in parts else on_tables(Path(name)))
        table = results.groupby("setting", sort=False).mean()
        table.loc["all"] = table.mean()
        print(table.to_markdown(floatfmt=".3f"), end="\n\n", flush=True)
        if name == "intervals":
            print(results.describe().loc[["min", "max"]].to_markdown(floatfmt=".3f"), end="\n\n")
