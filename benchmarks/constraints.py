"""Measures the constraints.

    python benchmarks/constraints.py readable TABLES    # against EBM, and against a free run
    python benchmarks/constraints.py monotone TABLES    # against LightGBM, under the signs in SIGNS
    python benchmarks/constraints.py noise              # choosing 5 of 300 columns of noise
    python benchmarks/constraints.py limits TABLES      # size and time, measured from outside
    python benchmarks/constraints.py groups TABLES      # against Fairlearn, on hmda

TABLES is a folder as tables.py writes it. These need: pip install interpret-core fairlearn
"""

import json
import pickle
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from measure import harness as command
from sklearn import metrics

import harness

# Constraints that a person who knows the subject would set. No score had a say in them.
SIGNS = {
    "boston": "rm:+,lstat:-,crim:-",
    "cards": "reports:-,income:+",
    "loan_rates": "debt_to_income:+,term:+,inquiries_last_12m:+,annual_income:-",
    "hmda": "pirat:+,lvrat:+,chist:+,mhist:+",
    "loans": "Income:+,Seniority:+,Amount:-,Assets:+",
    "computers": "speed:+,hd:+,ram:+,screen:+",
    "saratoga": "livingArea:+,landValue:+,bathrooms:+,lotSize:+",
    "sacramento": "sqft:+,baths:+",
    "auto": "weight:-,horsepower:-,year:+",
    "deliveries": "distance:+",
}


def tables_in(folder):
    for table in pd.read_csv(Path(folder, "index.csv")).to_dict("records"):
        yield table | {"folder": Path(folder, table["name"])}


def our_error(table, *flags):
    with tempfile.TemporaryDirectory() as out:
        files = [
            "--train",
            table["folder"] / "train.csv",
            "--test",
            table["folder"] / "test.csv",
            "--out",
            out,
        ]
        command(
            "all",
            *files,
            "--target",
            table["target"],
            "--metric",
            table["metric"],
            "--time=60",
            *flags,
            every=5,
        )
        summary = json.loads(Path(out, "summary.json").read_text())
    return summary["test"] if summary["lower_is_better"] else 1 - summary["test"]


def peer_error(table, make):
    train, test = (pd.read_csv(table["folder"] / f"{name}.csv") for name in ("train", "test"))
    both = pd.concat([train, test]).drop(columns=table["target"])
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    model = make(list(both)).fit(both[: len(train)], train[table["target"]])
    rows, y = both[len(train) :], test[table["target"]]
    if table["metric"] == "rmse":
        return metrics.root_mean_squared_error(y, model.predict(rows))
    if table["metric"] == "roc_auc":
        return 1 - metrics.roc_auc_score(y, model.predict_proba(rows)[:, 1])
    return metrics.log_loss(y, model.predict_proba(rows), labels=model.classes_)


def show(lines):
    table = pd.DataFrame(lines)
    print(table.to_markdown(index=False, floatfmt=".4g"))
    for name in table.filter(like="over"):
        print(
            f"{name}: geometric mean {np.exp(np.log(table[name]).mean()):.3f}, median "
            f"{table[name].median():.3f}"
        )


def readable(folder, results="reports/readable.json"):
    """Each error is kept in the file `results`, so an interrupted benchmark goes on."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    file, lines = Path(results), []
    known = json.loads(file.read_text()) if file.exists() else {}
    for table in tables_in(folder):
        kind = ExplainableBoostingRegressor if table["metric"] == "rmse" else ExplainableBoostingClassifier
        ways = {
            "readable": partial(our_error, table, "--readable"),
            "EBM": partial(peer_error, table, lambda _, kind=kind: kind(interactions=0, n_jobs=-1)),
            "free": partial(our_error, table),
        }
        own = known.setdefault(table["name"], {})
        for name in (name for name in ways if name not in own):
            own[name] = ways[name]()
            file.write_text(json.dumps(known))
        ratios = {f"over {name}": own["readable"] / own[name] for name in ("EBM", "free")}
        lines.append({"table": table["name"], **{name: own[name] for name in ways}, **ratios})
    show(lines)


def monotone(folder):
    lines = []
    for table in tables_in(folder):
        signs = {pair[:-2]: int(pair[-1] + "1") for pair in SIGNS[table["name"]].split(",")}
        kind = lightgbm.LGBMRegressor if table["metric"] == "rmse" else lightgbm.LGBMClassifier
        theirs = peer_error(
            table,
            lambda names, kind=kind, signs=signs: kind(
                verbose=-1, monotone_constraints=[signs.get(name, 0) for name in names]
            ),
        )
        # scikit-learn's second class is the last in the alphabet.
        last = max(pd.read_csv(table["folder"] / "train.csv", dtype=str)[table["target"]])
        positive = [] if table["metric"] == "rmse" else ["--positive", last]
        ours = our_error(table, "--monotone", SIGNS[table["name"]], *positive)
        lines.append(
            {"table": table["name"], "harness": ours, "LightGBM": theirs, "over LightGBM": ours / theirs}
        )
        print(lines[-1], file=sys.stderr)
    show(lines)


def noise(tables=50):
    lines = []
    for seed in range(tables):
        random = np.random.default_rng(seed)
        table = (
            pd.DataFrame(random.normal(size=(300, 300))).add_prefix("x").assign(y=random.permutation(300) % 2)
        )
        run = harness.compare(
            table, "y", metric="roc_auc", max_columns=5, models="logistic_regression,lightgbm", trials=2
        )
        board = run.leaderboard.set_index("model")
        found = {"headline": run.summary["estimate"], **board.estimate[["logistic_regression", "lightgbm"]]}
        lines.append(found | {"beat the baseline": float(run.summary["model"] != "baseline")})
    print(pd.DataFrame(lines).agg(["mean", "sem"]).to_markdown(floatfmt=".3f"))


def limits(folder):
    lines = []
    for table in tables_in(folder):
        train = pd.read_csv(table["folder"] / "train.csv")
        row = train.drop(columns=table["target"])[:1]
        for size, latency in ((0.3, None), (None, 25)):
            run = harness.compare(
                train, table["target"], metric=table["metric"], time=20, max_size=size, max_latency=latency
            )
            stated, seconds = (
                run.leaderboard.iloc[0],
                np.median(timeit.repeat(lambda run=run, row=row: run.predict(row), number=1, repeat=30)),
            )
            found = {"MB stated": stated.megabytes, "MB measured": len(pickle.dumps(run.pipeline())) / 1e6}
            found |= {"ms stated": 1e3 * stated.predict_seconds, "ms measured": 1e3 * seconds}
            lines.append(
                {
                    "table": table["name"],
                    "limit": f"{size} MB" if size else f"{latency} ms",
                    "model": stated.model,
                    **found,
                }
            )
    show(lines)


def groups(folder):
    from fairlearn import metrics as fair

    train = pd.read_csv(Path(folder, "hmda", "train.csv"))
    with tempfile.TemporaryDirectory() as out:
        run = harness.compare(
            train, "deny", protected="afam", metric="f1", models="logistic_regression", trials=1, out=out
        )
        ours, held_out = pd.read_csv(Path(out, "groups.csv"), index_col="value"), run.oof()
    names = ("selection_rate", "false_positive_rate", "false_negative_rate")
    theirs = fair.MetricFrame(
        metrics={name: getattr(fair, name) for name in names},
        y_true=(held_out.actual == "yes").astype(int),
        y_pred=(held_out.prediction == "yes").astype(int),
        sensitive_features=train.afam,
    ).by_group
    print(theirs, f"\nThe largest difference is {(ours[list(names)] - theirs).abs().max(axis=None):.1e}.")


if __name__ == "__main__":
    {each.__name__: each for each in (readable, monotone, noise, limits, groups)}[sys.argv[1]](*sys.argv[2:])
