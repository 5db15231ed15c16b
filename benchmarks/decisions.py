"""Checks costs and scorers against known truth.

    python benchmarks/decisions.py

It takes about a quarter of an hour. The first part makes whole runs. The others rank the
closed-form configurations of `simulation.py`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit
from simulation import draw, search

import harness
from harness.fitting.results import Trial
from harness.kinds.classes import TwoClasses
from harness.question.folds import FoldPlan
from harness.question.kind import kinds_by_metric
from harness.question.scorers import Scorer
from harness.question.truth import Goal
from harness.stats.ranking import rank

LOG_ODDS = {
    "linear": lambda X: 1.3 * X[0] - 0.9 * X[1] - 2.6,
    "interaction": lambda X: X[0] + 0.8 * X[1] * X[2] + 0.7 * np.abs(X[3]) - 3,
    "rare, with a step": lambda X: 2 * X[0] + 1.5 * (X[1] > 0.5) + X[2] - 5,
}
CLASSES = Goal(TwoClasses(("0", "1")), "")
# Each scorer takes the general path here, although a run would notice that it equals the built-in metric.
PAIRS = {
    "accuracy": Scorer("accuracy", classes=(0, 1), needs="labels"),
    "f1": Scorer("f1", classes=(0, 1), needs="labels", tunes_threshold=True),
    "average_precision": Scorer("average_precision", classes=(0, 1), needs="probabilities"),
    "mae": Scorer("neg_mean_absolute_error", sign=-1),
}
# With the score of any model on random labels, of which half are positive.
ON_NOISE = {
    "cost, fn=1,fp=1": (Goal(TwoClasses(("0", "1"), costs=((0, 1), (1, 0))), "cost"), 0.5),
    "scorer, ROC AUC": (replace(CLASSES, scorer=Scorer("roc_auc", "", (0, 1), 1, "probabilities")), 0.5),
    "scorer, MCC": (replace(CLASSES, scorer=Scorer("matthews_corrcoef", "", (0, 1), 1, "labels", True)), 0.0),
}


def regret(signal, size, seed):
    random = np.random.default_rng(seed)

    def table(rows):
        X = pd.DataFrame(random.normal(size=(rows, 6)))
        return X.add_prefix("x"), expit(LOG_ODDS[signal](X)).to_numpy()

    (X, p), (new, new_p) = table(size), table(50_000)
    run = harness.compare(X.assign(y=random.random(size) < p), "y", cost="fn=10,fp=1", time=15)
    cost, verdict = np.where(run.predict(new), 1 - new_p, 10 * new_p).mean(), run.summary
    return {
        "signal": signal,
        "rows": size,
        "over the best rule": cost / np.minimum(1 - new_p, 10 * new_p).mean(),
        "covered": verdict["estimate_low"] <= cost <= verdict["estimate_high"],
    }


def ranked(goal, kind, size, seed):
    X, y, _ = draw(size, kind, bool(goal.objective.labels), np.random.default_rng(seed))
    rows, values, _ = search(X, y, None, goal, FoldPlan())
    trials = {}
    for key, predictions in values.items():
        family, number = key.split("#")
        trials.setdefault(family, []).append(Trial(family, int(number), {}, values=predictions))
    return rank(trials, rows)


def bias(name, seed):
    goal, truth = ON_NOISE[name]
    ranking, sign = ranked(goal, "noise", 300, seed), goal.metric.sign
    return {
        "metric": name,
        "bias": sign * (ranking.estimate - truth),
        "best cv bias": max(sign * (each.cv - truth) for each in ranking.standings),
        "covered": ranking.low <= truth <= ranking.high,
    }


def agreement(metric, seed):
    goal = (
        Goal(kinds_by_metric()[metric](), metric) if metric == "mae" else replace(CLASSES, metric_name=metric)
    )
    built_in, own = (
        ranked(each, "signal", 600, seed) for each in (goal, replace(goal, scorer=PAIRS[metric]))
    )
    orders = [[standing.name for standing in each.standings] for each in (built_in, own)]
    width = built_in.high - built_in.low
    return {
        "metric": metric,
        "same first row": orders[0][0] == orders[1][0],
        "same order": orders[0] == orders[1],
        "estimates apart, in widths": abs(own.estimate - built_in.estimate) / width,
        "width ratio": (own.high - own.low) / width,
    }


def main():
    runs = pd.DataFrame(
        regret(s, size, seed) for s in LOG_ODDS for size in (2_000, 8_000) for seed in range(3)
    )
    by_setting = runs.groupby(["signal", "rows"], sort=False)
    table = by_setting.mean().assign(worst=by_setting["over the best rule"].max())
    print(table.reset_index().to_markdown(index=False, floatfmt=".3f"), end="\n\n", flush=True)
    for function, names, datasets in ((bias, ON_NOISE, 30), (agreement, PAIRS, 10)):
        jobs = (delayed(function)(name, seed) for name in names for seed in range(datasets))
        by_metric = pd.DataFrame(Parallel(n_jobs=-1)(jobs)).groupby("metric", sort=False)
        table = by_metric.mean()
        if "bias" in table:
            table.insert(1, "its standard error", by_metric.bias.sem())
        print(table.to_markdown(floatfmt=".3f"), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
