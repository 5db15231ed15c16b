"""What each time budget buys on a folder of tables, and where the cores' time goes.

    python benchmarks/budgets.py TABLES --times 15 60 300 --splits 3

TABLES is a folder as accuracy.py takes it. Results are kept, so an interrupted benchmark goes on.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd
from measure import harness
from portfolio import write_split

from harness.base.resources import usable_cores
from harness.results.collecting import collect
from harness.results.stored import StoredRun
from harness.store.folder import Folder
from harness.store.models import load_final_fit

BOOSTERS = ("lightgbm", "catboost", "xgboost", "hist_gradient_boosting")


def kept_seconds(run, summary):
    """The cores' time in stored trials, the fits of their recipes, and final models."""
    trials = [trial for entry in summary.entries for trial in entry.trials if trial.status == "ok"]
    recipes = {}
    for trial in trials:
        recipes.setdefault((trial.config["preprocess"], trial.sample), trial.timings.recipe)
    keys = {key for standing in summary.conclusion.ranking.standings for key in standing.members}
    fits = filter(None, (load_final_fit(run.folder, summary.manifest, key) for key in keys))
    preparing = sum(recipes.values()) * summary.rows.fits_per_trial
    return sum(each.seconds for each in [*trials, *fits]) + preparing


def one(files, table, seconds, out):
    flags = {"train": files / "train.csv", "test": files / "test.csv", "time": seconds, "out": out}
    flags |= {key: table[key] for key in ("target", "metric")}
    took = harness("all", "--fresh", *(f"--{key}={value}" for key, value in flags.items()), every=5).seconds
    summary = collect(run := StoredRun(Folder(out)))
    score = summary.entries[0].test
    return {
        "error": 1 - score if summary.goal.metric.sign > 0 else score,
        "seconds": took,
        "has a booster": any(entry.name in BOOSTERS for entry, _ in summary.ranked),
        "kept": kept_seconds(run, summary) / (usable_cores() * took),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--times", type=int, nargs="+", default=[15, 60, 300])
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--results", type=Path, default=Path("reports/budgets.csv"))
    parser.add_argument("--runs", type=Path, help="A folder in which to keep the runs.")
    options = parser.parse_args()
    options.results.parent.mkdir(parents=True, exist_ok=True)
    rows = pd.read_csv(options.results).to_dict("records") if options.results.exists() else []
    tables = pd.read_csv(options.tables / "index.csv").to_dict("records")
    for split, table, seconds in product(range(options.splits), tables, options.times):
        key = {"table": table["name"], "split": split, "time": seconds}
        if any(key.items() <= row.items() for row in rows):
            continue
        with tempfile.TemporaryDirectory() as name:
            files, scratch = options.tables / table["name"], Path(name)
            if split:
                write_split(files, table, split, files := scratch, float("inf"))
            out = (options.runs or scratch) / f"{table['name']}-{split}-{seconds}"
            rows.append(key | one(files, table, seconds, out))
        pd.DataFrame(rows).to_csv(options.results, index=False)
    means = pd.DataFrame(rows).drop(columns="split").groupby(["table", "time"], as_index=False).mean()
    print(means.to_markdown(index=False, floatfmt=".4g"))


if __name__ == "__main__":
    main()
