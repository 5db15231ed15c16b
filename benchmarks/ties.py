"""Measures the tie test's false alarms and power, beside a paired t-test on the best trials.

    python benchmarks/ties.py [DATASETS_PER_SETTING]

Two families of six configurations each see their own columns, and one that they share. Where their columns
carry the same signal, they are equally good by symmetry, and any difference found is a false alarm.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.spatial.distance import cdist
from scipy.stats import ttest_rel

from harness.kinds.classes import TwoClasses
from harness.question.folds import FoldPlan, assign_folds
from harness.question.kind import kinds_by_metric
from harness.question.rows import Rows
from harness.question.truth import Goal
from harness.stats.resampling import Resamples, best_of, differs

ROWS, COLUMNS = 300, ([0, 1, 2, 3, 8], [4, 5, 6, 7, 8])
SIGNALS = {"own": (1.0, 0.0), "mostly shared": (0.3, 1.0)}  # Of a family's own column, and of the shared one.
ADVANTAGE = 0.3


def predict_all(X, y, new, classify):
    mean, nearest = y.mean(), cdist(new, X, "sqeuclidean").argsort(axis=1)
    found = [
        mean + new @ np.linalg.solve(X.T @ X + a * np.eye(X.shape[1]), X.T @ (y - mean)) for a in (1, 30, 300)
    ]
    found += [y[nearest[:, :k]].mean(axis=1) for k in (8, 16, 32)]
    return [np.column_stack([1 - p, p]).clip(1e-3, 1 - 1e-3) for p in found] if classify else found


def one(metric, signal, advantage, seed):
    random, (own, shared) = np.random.default_rng(seed), SIGNALS[signal]
    goal = (
        Goal(kinds_by_metric()[metric](), metric)
        if metric == "rmse"
        else Goal(TwoClasses(("0", "1")), metric)
    )
    X = random.normal(size=(ROWS, 9))
    y = random.normal(size=ROWS) + (own + advantage) * X[:, 0] + own * X[:, 4] + shared * X[:, 8]
    y = (y > 0).astype(int) if bool(goal.objective.labels) else y
    rows = Rows(goal, y, assign_folds(y, goal.objective.stratifies, None, None, FoldPlan(), 1, 0))
    resamples, out_of_bag, by_row = Resamples(rows.truth), [], []
    for part in (X[:, columns] for columns in COLUMNS):
        folds = [
            predict_all(part[fit], y[fit], part[rest], bool(goal.objective.labels))
            for fit, rest in rows.splits()
        ]
        trials = [np.concatenate(each) for each in zip(*folds, strict=True)]
        best, scores = best_of([resamples.score(each) for each in trials], goal.metric.sign)
        out_of_bag.append(scores.out_of_bag)
        by_row.append(goal.metric.tally(rows.truth, trials[best])[:, 0])  # Each row is a block of its own.
    return {
        "metric": metric,
        "signal": signal,
        "measure": "power" if advantage else "false alarms",
        "harness": differs(*out_of_bag),
        "paired t-test": ttest_rel(*by_row).pvalue < 0.05,
    }


def main():
    each = int(sys.argv[1]) if sys.argv[1:] else 200
    settings = list(product(("accuracy", "roc_auc", "rmse"), SIGNALS, (0, ADVANTAGE))) * each
    results = pd.DataFrame(Parallel(n_jobs=-1)(delayed(one)(*s, seed) for seed, s in enumerate(settings)))
    table = results.pivot_table(["harness", "paired t-test"], "metric", "measure", margins=True)
    table = table.drop(columns="All", level=1).swaplevel(axis=1).sort_index(axis=1)
    print(table.set_axis(table.columns.map(", ".join), axis=1).to_markdown(floatfmt=".1%"))


if __name__ == "__main__":
    main()
