"""Measures `check` and `refit`.

python benchmarks/monitoring.py alarms           # false alarms and catches, in simulation
python benchmarks/monitoring.py coverage         # a refit's interval, in simulation
python benchmarks/monitoring.py exposure         # checks and intervals of counts, at other exposures
python benchmarks/monitoring.py million          # the time and memory of check, beside predict
python benchmarks/monitoring.py refits TABLES    # a refit beside a search, on a folder of tables
"""

import io
import json
import sys
import tempfile
import warnings
from contextlib import redirect_stderr
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from measure import harness, write_table
from simulation import draw, predict_all, search
from sklearn.linear_model import LinearRegression, LogisticRegression

from harness import compare
from harness.fitting.results import Trial
from harness.kinds.classes import TwoClasses
from harness.question.folds import FoldPlan, assign_folds
from harness.question.kind import kinds_by_metric
from harness.question.rows import Predicted, Rows
from harness.question.truth import Goal, Truth
from harness.stats.drift import Reference
from harness.stats.ranking import Given, rank
from harness.stats.resampling import Resamples, estimate
from harness.stats.validation import validate

# By name: the metric, and the positive class's log odds or the noise's degrees of freedom.
KINDS = {
    "ROC AUC, 20% positive": ("roc_auc", -1.7),
    "ROC AUC, 5% positive": ("roc_auc", -3.5),
    "accuracy, 20% positive": ("accuracy", -1.7),
    "log loss, 20% positive": ("log_loss", -1.7),
    "RMSE": ("rmse", 1e6),
    "RMSE, heavy tails": ("rmse", 4),
    "MAE, heavy tails": ("mae", 4),
}
# By name: the batch's rows, and the factor on the rate or on the error.
BATCHES = {
    "sound, 200": (200, 1, 1),
    "sound, 2,000": (2_000, 1, 1),
    "sound, 50,000": (50_000, 1, 1),
    "slight, 50,000": (50_000, 1.03, 1.01),
    "changed, 2,000": (2_000, 1.5, 1.1),
}


def goal_of(metric):
    is_number = metric in ("rmse", "mae")
    return Goal(kinds_by_metric()[metric](), metric) if is_number else Goal(TwoClasses(("0", "1")), metric)


def one_model(kind, size, seed):
    """Trains a linear model, and returns for each batch whether the check raised an alarm."""
    (metric, shape), random = KINDS[kind], np.random.default_rng(seed)
    classify = bool((goal := goal_of(metric)).objective.labels)

    def rows_of(rows, rate=1, error=1):
        X = random.normal(size=(rows, 6))
        signal = X[:, 0] + 0.6 * X[:, 1]
        if classify:
            chance = 1 / (1 + np.exp(-signal - shape))
            more = (rate - 1) * chance.mean() / (1 - chance.mean())
            return X, (random.random(rows) < chance + more * (1 - chance)).astype(int)
        return X, signal + error * random.standard_t(shape, rows)

    def fitted(X, y):
        return (
            LogisticRegression().fit(X, y).predict_proba if classify else LinearRegression().fit(X, y).predict
        )

    X, y = rows_of(size)
    rows = Rows(goal, y, assign_folds(y, classify, None, None, FoldPlan(), 1, 0))
    values = np.concatenate([fitted(X[fit], y[fit])(X[rest]) for fit, rest in rows.splits()])
    figures = estimate(Resamples(rows.truth).score(values), rows.truth, rows.effective_size)
    old, model, found = Predicted(rows, values, None, pd.DataFrame()), fitted(X, y), {}
    for name, batch in BATCHES.items():
        new_X, new_y = rows_of(*batch)
        new = Rows(goal, new_y, np.zeros((1, len(new_y)), int))
        result = validate(old, figures, Predicted(new, model(new_X), None, pd.DataFrame()))
        found[name] = result.is_worse or bool(result.biased)
    unlabelled = Reference(pd.DataFrame(X)).shifts(
        pd.DataFrame(rows_of(random.choice([200, 2_000, 5_000]))[0])
    )
    return {"metric": kind, "training rows": size, **found, "sound, no labels": bool(unlabelled)}


def alarms(repeats=200):
    settings = list(product(KINDS, (1_000, 5_000))) * repeats
    found = pd.DataFrame(Parallel(-1)(delayed(one_model)(*each, seed) for seed, each in enumerate(settings)))
    print(
        found.groupby(["metric", "training rows"], sort=False)
        .mean()
        .reset_index()
        .to_markdown(index=False, floatfmt=".1%")
    )


def ranked(rows, values, given=None):
    trials = {}
    for key, predictions in values.items():
        family, number = key.split("#")
        trials.setdefault(family, []).append(Trial(family, int(number), {}, values=predictions))
    return rank(trials, rows, given=given)


def one_refit(metric, size, kind, growth, seed):
    """Searches, and refits the best model but the baseline on a table `growth` times as long."""
    random, classify = np.random.default_rng(seed), bool((goal := goal_of(metric)).objective.labels)
    X, y, _ = draw(round(size * growth), kind, classify, random)
    earlier = ranked(*search(X[:size], y[:size], None, goal, FoldPlan())[:2])
    chosen = next(each for each in earlier.standings if each.name != "baseline")
    estimates = {
        each.name: (earlier if each is earlier.standings[0] else each).estimate for each in earlier.standings
    }
    optimism = {
        each.name: max(0, goal.metric.sign * (each.cv - estimates[each.name])) / growth
        for each in earlier.standings
        if each.name != "baseline"
    }
    rows, values, _ = search(X, y, None, goal, FoldPlan())
    values = {key: values[key] for key in ("baseline#0", *chosen.members)}
    fresh_X, fresh_y, _ = draw(10_000, kind, classify, random)
    fresh, found = predict_all(X, y, fresh_X, classify), {"metric": metric, "data": kind}
    for name, allowed in (("", optimism), (", uncorrected", {})):
        ranking = ranked(rows, values, Given(chosen.members, allowed))
        truth = Truth.plain(goal, fresh_y).score(ranking.standings[0].blend(goal.objective, fresh))
        found[f"covered{name}"] = ranking.low <= truth <= ranking.high
        found[f"flattery{name}"] = goal.metric.sign * (ranking.estimate - truth)
    return found


def coverage(repeats=8):
    settings = (
        list(product(("accuracy", "roc_auc", "rmse"), (150, 600), ("noise", "signal"), (1, 1.5))) * repeats
    )
    found = pd.DataFrame(Parallel(-1)(delayed(one_refit)(*each, seed) for seed, each in enumerate(settings)))
    print(found.groupby(["metric", "data"]).mean().reset_index().to_markdown(index=False, floatfmt=".3f"))
    print(
        f"{len(found)} datasets: {found.covered.mean():.1%} covered; "
        f"{found['covered, uncorrected'].mean():.1%} uncorrected."
    )


def million():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = ["--target=y", "--models=lightgbm", "--trials=1", "--metric=roc_auc", "--out", folder / "run"]
        harness("all", "--train", write_table(folder / "train.csv", 20_000), *flags)
        for rows in (250_000, 1_000_000):
            file = write_table(folder / "new.csv", rows)
            for command, to in (("predict", "scored.csv"), ("check", "checked")):
                print(
                    f"{command}, {rows:,} rows:",
                    harness(command, file, "--to", folder / to, "--out", folder / "run"),
                )


def refits(tables):
    """The earlier table is two thirds of the training rows. The longer one is all of them."""
    lines = []
    for table in pd.read_csv(Path(tables, "index.csv")).to_dict("records"):
        with tempfile.TemporaryDirectory() as name:
            folder, longer = Path(name), Path(tables, table["name"], "train.csv")
            rows = pd.read_csv(longer, dtype=str, keep_default_na=False)
            rows[: len(rows) * 2 // 3].to_csv(earlier := folder / "earlier.csv", index=False)
            runs, question = {}, ["--target", table["target"], "--metric", table["metric"], "--time=60"]
            for run, words in {
                "search": ["all", "--train", earlier, *question, "--out"],
                "same": ["refit", "--train", earlier, "--out", folder / "search", "--to"],
                "longer": ["refit", "--train", longer, "--out", folder / "search", "--to"],
                "new search": ["all", "--train", longer, *question, "--out"],
            }.items():
                seconds = harness(
                    *words, folder / run, "--test", longer.with_name("test.csv"), every=5
                ).seconds
                summary = json.loads((folder / run / "summary.json").read_text())
                error = summary["test"] if summary["lower_is_better"] else 1 - summary["test"]
                runs[run] = SimpleNamespace(seconds=seconds, error=error)
        lines.append(
            {
                "table (earlier rows)": f"{table['name']} ({len(rows) * 2 // 3:,})",
                "same table: seconds": round(runs["same"].seconds),
                "error over the search's": runs["same"].error / runs["search"].error,
                "longer table: seconds": round(runs["longer"].seconds),
                "error over a new search's": runs["longer"].error / runs["new search"].error,
            }
        )
        print(lines[-1], file=sys.stderr)
    print(pd.DataFrame(lines).to_markdown(index=False, floatfmt=".3f"))


def policies(rows, random, excess, scale=1.0, effect=0.7):
    """`excess` is the variance of a factor on the rate that no column shows."""
    a, b = random.normal(size=(2, rows))
    years = scale * random.uniform(0.05, 1, rows)
    unseen = random.gamma(1 / excess, excess, rows) if excess else 1
    claims = random.poisson(0.3 * years * unseen * np.exp(effect * a + 0.2 * b))
    return pd.DataFrame({"a": a, "b": b, "years": years, "y": claims})


def one_count_model(size, excess, seed):
    random = np.random.default_rng([size, seed, int(10 * excess)])
    with redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
        run = compare(policies(size, random, excess), "y", exposure="years", models="glm", trials=1, jobs=1)
        lines = []
        for scale in (0.1, 1, 10):
            alarms = [not run.check(policies(rows, random, excess, scale))["holds"] for rows in (500, 4_000)]
            is_caught = not run.check(policies(4_000, random, excess, scale, -0.7))["holds"]
            new = policies(20_000, random, excess, scale)
            low, high = run.predict_interval(new, 0.9).T
            held = new.y.between(low, high).groupby(pd.qcut(run.predict(new), 10, labels=False)).mean()
            figures = {"false alarms": np.mean(alarms), "reversed effect caught": is_caught}
            lines.append({"exposure": scale, "excess": excess, **figures, "worst tenth": held.min()})
    return lines


def exposure():
    cases = product((2_000, 8_000), (0, 0.5), range(200, 220))
    lines = Parallel(2)(delayed(one_count_model)(*case) for case in cases)
    groups = pd.DataFrame([line for each in lines for line in each]).groupby(["exposure", "excess"])
    worst = groups["worst tenth"]
    table = groups.mean().assign(lowest=worst.min(), under_87=worst.agg(lambda held: (held < 0.87).mean()))
    print(table.reset_index().to_markdown(index=False, floatfmt=".3f"))


if __name__ == "__main__":
    commands = {each.__name__: each for each in (alarms, coverage, exposure, million, refits)}
    commands[sys.argv[1]](*sys.argv[2:])
