"""Checks the estimate against known truth: the chosen model's score on 10,000 fresh rows.

    python benchmarks/simulation.py [DATASETS_PER_SETTING]
    python benchmarks/simulation.py objectives      # counts, amounts, quantiles, MAE and ordered classes
    python benchmarks/simulation.py tails           # many datasets with heavy-tailed errors

The folds, the ranking, the ensemble and the verdict are the product's own. The 36 configurations are
written in closed form here, which makes hundreds of datasets, and nested cross-validation, affordable.
"""

import sys
import time

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.spatial.distance import cdist

from harness.fitting.results import Trial
from harness.kinds.amounts import Deviance
from harness.kinds.classes import TwoClasses
from harness.kinds.numbers import Median
from harness.kinds.ordered import OrderedClasses
from harness.kinds.quantiles import Quantiles
from harness.question.folds import FoldPlan, assign_folds
from harness.question.kind import kinds_by_metric
from harness.question.rows import RowMetadata, Rows
from harness.question.truth import Goal, Truth
from harness.stats.ranking import rank
from harness.stats.resampling import Resamples

COLUMNS = 10
OBJECTIVES = ("poisson_deviance", "gamma_deviance", "pinball", "mae", "quadratic_kappa")
SETTINGS = [
    *(
        (metric, rows, kind, FoldPlan())
        for metric in ("accuracy", "roc_auc", "rmse")
        for kind in ("noise", "signal")
        for rows in (100, 300, 1_000)
    ),
    ("accuracy", 600, "groups", FoldPlan()),
    ("rmse", 300, "heavy tails", FoldPlan()),
    # The smallest tables on which a run may predict only some folds, or one holdout.
    *(
        (metric, rows, kind, FoldPlan(5, predicted))
        for rows, predicted in ((2_600, 2), (5_000, 1))
        for metric, kind in (
            ("accuracy", "noise"),
            ("roc_auc", "signal"),
            ("rmse", "signal"),
            ("accuracy", "groups"),
        )
    ),
]


def draw(rows, kind, classify, random):
    X, noise, groups = random.normal(size=(rows, COLUMNS)), random.normal(size=rows), None
    if kind == "groups":  # Rows of a group look alike and share most of their noise.
        groups = np.arange(rows) // 6
        X = 0.3 * X + 0.95 * random.normal(size=(rows, COLUMNS))[groups]
        noise = 0.5 * noise + 0.87 * random.normal(size=rows)[groups]
    if kind == "heavy tails":
        noise = random.standard_t(2.5, rows)
    y = noise + (kind != "noise") * (X[:, 0] + 0.6 * X[:, 1] + 0.7 * X[:, 2] * X[:, 3])
    return X, (y > 0).astype(int) if classify else y, groups


def predict_all(X, y, new, classify):
    """By family, each configuration's predictions."""
    mean, found = (
        y.mean(),
        {"baseline": [np.full(len(new), y.mean())], "linear": [], "kernel": [], "neighbours": []},
    )
    for columns in (slice(None), slice(0, 4), slice(4, None)):
        A, B = X[:, columns] - X[:, columns].mean(0), new[:, columns] - X[:, columns].mean(0)
        for alpha in (0.1, 10, 100, 1_000):
            found["linear"].append(
                mean + B @ np.linalg.solve(A.T @ A + alpha * np.eye(A.shape[1]), A.T @ (y - mean))
            )
        near, near_new = cdist(A, A[:60], "sqeuclidean"), cdist(B, A[:60], "sqeuclidean")
        for gamma in (0.03, 0.3):
            basis, basis_new = np.exp(-gamma * near), np.exp(-gamma * near_new)
            for alpha in (0.01, 1):
                weights = np.linalg.solve(
                    basis.T @ basis + alpha * np.eye(basis.shape[1]), basis.T @ (y - mean)
                )
                found["kernel"].append(mean + basis_new @ weights)
        distances = cdist(B, A, "sqeuclidean")
        closest = np.argpartition(distances, 30, axis=1)[:, :31]
        closest = np.take_along_axis(closest, np.take_along_axis(distances, closest, 1).argsort(1), 1)
        found["neighbours"] += [y[closest[:, :k]].mean(1) for k in (1, 5, 15, 31)]
    shape = (lambda p: np.column_stack([1 - p, p]).clip(1e-3, 1 - 1e-3)) if classify else (lambda p: p)
    return {f"{family}#{n}": shape(p) for family, each in found.items() for n, p in enumerate(each)}


def search(X, y, groups, goal, plan):
    rows = Rows(
        goal,
        y,
        assign_folds(y, goal.objective.stratifies, groups, None, plan, 1, 0),
        RowMetadata(groups=groups),
    )
    folds = [predict_all(X[fit], y[fit], X[rest], bool(goal.objective.labels)) for fit, rest in rows.splits()]
    values = {key: np.concatenate([fold[key] for fold in folds]) for key in folds[0]}
    return rows, values, max(values, key=lambda key: goal.metric.sign * rows.truth.score(values[key]))


def one_objective(metric, size, kind, plan, seed):
    """As `one`, where each configuration is a plain fit with the product's own adjustment."""
    random = np.random.default_rng(seed)
    X, latent, _ = draw(size + 10_000, kind, False, random)
    asked = {"pinball": Quantiles(quantiles=(0.1, 0.9)), "mae": Median()}
    goal = Goal(asked.get(metric, Deviance(power=1.0 if "poisson" in metric else 2.0)), metric)
    y = latent
    if metric == "quadratic_kappa":
        y = np.digitize(latent, [-1, 0.3, 1.8])
        goal = Goal(OrderedClasses(tuple("abcd"), mean_rank=y[:size].mean()), metric)
    elif "deviance" in metric:
        y = random.poisson(np.exp(latent / 3)).astype(float) if "poisson" in metric else np.exp(latent / 3)

    def fits(train, new):
        found = predict_all(X[train], y[train].astype(float), X[new], False)
        if metric == "pinball":
            return {key: np.column_stack([each, each]) for key, each in found.items()}
        return (
            {key: each.clip(0.05 * y[train].mean()) for key, each in found.items()}
            if "deviance" in metric
            else found
        )

    rows = Rows(goal, y[:size], assign_folds(y[:size], goal.objective.stratifies, None, None, plan, 1, 0))
    folds, final = [fits(*split) for split in rows.splits()], fits(slice(size), slice(size, None))
    trials, fresh = {}, {}
    for key in final:
        values, numbers = goal.objective.cross_adjusted(
            np.concatenate([fold[key] for fold in folds]), rows.truth
        )
        family, number = key.split("#")
        trial = Trial(family, int(number), {}, values=values, cv=rows.truth.best_score(values))
        trials.setdefault(family, []).append(trial)
        fresh[key] = goal.objective.adjusted(final[key], numbers)
    ranking = rank(trials, rows)
    first = ranking.standings[0]
    truth = Truth.plain(goal, y[size:]).score(first.blend(goal.objective, fresh), first.threshold)
    return {
        "metric": metric,
        "rows": size,
        "covered": ranking.low <= truth <= ranking.high,
        "bias": ranking.estimate - truth,
    }


def objectives(repeats):
    settings = [(metric, rows, "signal", FoldPlan()) for metric in OBJECTIVES for rows in (300, 1_000)]
    jobs = (delayed(one_objective)(*each, seed) for seed, each in enumerate(settings * repeats))
    found = pd.DataFrame(Parallel(-1)(jobs))
    print(found.groupby(["metric", "rows"]).agg(["mean"]).droplevel(1, axis=1).to_markdown(floatfmt=".3f"))
    print(f"{len(found)} datasets: {found.covered.mean():.1%} covered.")


def one(metric, size, kind, plan, seed):
    random = np.random.default_rng(seed)
    goal = (
        Goal(kinds_by_metric()[metric](), metric)
        if metric == "rmse"
        else Goal(TwoClasses(("0", "1")), metric)
    )
    X, y, groups = draw(size, kind, bool(goal.objective.labels), random)
    start = time.process_time()
    rows, values, best = search(X, y, groups, goal, plan)
    searched = time.process_time()
    nested = []
    for fit, rest in rows.splits():
        inner_best = search(X[fit], y[fit], None if groups is None else groups[fit], goal, plan)[2]
        nested.append(predict_all(X[fit], y[fit], X[rest], bool(goal.objective.labels))[inner_best])
    nested_cost = (time.process_time() - start) / (searched - start)

    trials = {}
    for key, predictions in values.items():
        family, number = key.split("#")
        trials.setdefault(family, []).append(Trial(family, int(number), {}, values=predictions))
    ranking = rank(trials, rows)
    first = ranking.standings[0]
    fresh_X, fresh_y, _ = draw(10_000, kind, bool(goal.objective.labels), random)
    fresh, judge = predict_all(X, y, fresh_X, bool(goal.objective.labels)), Truth.plain(goal, fresh_y)
    truth, truth_of_best = judge.score(first.blend(goal.objective, fresh)), judge.score(fresh[best])
    plain = 3.92 * Resamples(rows.truth).score(values[best]).in_bag.std()
    return {
        "metric": metric,
        "data": kind,
        "rows": size,
        "folds": str(plan.name),
        "covered": ranking.low <= truth <= ranking.high,
        "width": (ranking.high - ranking.low) / plain if plain > 1e-9 else np.nan,
        "bias": ranking.estimate - truth,
        "best cv bias": rows.truth.score(values[best]) - truth_of_best,
        "nested bias": rows.truth.score(np.concatenate(nested)) - truth_of_best,
        "nested cost": nested_cost,
        "ensemble first": first.name == "ensemble",
        "beats baseline": ranking.beats_baseline,
    }


def tails(datasets):
    jobs = (delayed(one)("rmse", 300, "heavy tails", FoldPlan(), seed) for seed in range(datasets))
    found = pd.DataFrame(Parallel(-1)(jobs))
    print(
        f"{len(found)} datasets: {found.covered.mean():.1%} covered, at a width of {found.width.mean():.2f}."
    )


def main():
    each = int(sys.argv[1]) if sys.argv[1:] else 14
    jobs = (delayed(one)(*setting, seed) for seed, setting in enumerate(SETTINGS * each))
    results = pd.DataFrame(Parallel(n_jobs=-1)(jobs))
    by_setting = results.groupby(["metric", "data", "rows", "folds"], sort=False)
    table = by_setting.mean().drop(columns=["nested cost", "ensemble first", "beats baseline"])
    table.insert(3, "its standard error", by_setting.bias.sem())
    print(
        table.reset_index().to_markdown(
            index=False, floatfmt=["", "", "", "", ".0%", ".2f", "+.3f", ".3f", "+.3f", "+.3f"]
        )
    )
    large = results[(results.rows >= 300) & (results.data != "groups")]
    covered = results.groupby("folds", sort=False).covered.mean()
    print(
        "\nCovered, by the folds predicted:",
        ", ".join(f"{share:.1%} with {n}" for n, share in covered.items()),
    )
    print(
        f"\n{len(results)} datasets: {results.covered.mean():.1%} covered; the ensemble came first in "
        f"{results['ensemble first'].mean():.0%}."
    )
    print(f"From 300 ungrouped rows: width {large.width.mean():.2f} times the plain interval's.")
    for metric, part in large[large.metric != "rmse"].groupby("metric"):
        biases = ", ".join(
            f"{name} {part[name].mean():+.4f}" for name in ("bias", "best cv bias", "nested bias")
        )
        print(f"  {metric}: {biases} (standard error {part.bias.sem():.4f})")
    alarms = results["beats baseline"][results.data == "noise"]
    print(f"On noise, a model was said to beat the baseline in {alarms.sum()} of {len(alarms)} datasets.")
    print(f"Nested cross-validation cost {results['nested cost'].mean():.1f} times the search.")


if __name__ == "__main__" and sys.argv[1:] == ["objectives"]:
    objectives(20)
elif __name__ == "__main__" and sys.argv[1:] == ["tails"]:
    tails(150)
elif __name__ == "__main__":
    main()
