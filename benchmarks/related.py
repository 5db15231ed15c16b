"""Measures learning from related tables.

    python benchmarks/related.py public FOLDER [TASK...]        # against hand-written aggregates
    python benchmarks/related.py quick FOLDER [TASK...]         # the same, in less time than Featuretools
    python benchmarks/related.py featuretools FOLDER [TASK...]  # needs: pip install featuretools
    python benchmarks/related.py made-up                        # how often the stated range holds
    python benchmarks/related.py large FOLDER                   # time and memory, up to 20 million events

related_tasks.py has the public tasks. Featuretools needs pandas 2, so give it an environment of its own.
"""

import json
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from related_tasks import TASKS
from sklearn.metrics import roc_auc_score, root_mean_squared_error

SECONDS, QUICK_SECONDS = 60, 25


def lightgbm_error(task, columns):
    """Returns default LightGBM's test error, on the rows' own columns and these."""
    own = task.rows.drop(columns="y")
    own = own.loc[:, [each.dtype.kind != "M" and each.nunique() < 250 for _, each in own.items()]]
    table = pd.concat([own, columns], axis=1, ignore_index=True)
    table = table.apply(lambda each: each.astype(float if each.dtype.kind in "fiub" else "category"))
    table.columns = [f"x{place}" for place in table.columns]
    model = (LGBMRegressor if task.metric == "rmse" else LGBMClassifier)(verbose=-1)
    model.fit(table[~task.is_test], task.rows.y[~task.is_test])
    if task.metric == "rmse":
        return root_mean_squared_error(task.rows.y[task.is_test], model.predict(table[task.is_test]))
    return 1 - roc_auc_score(task.rows.y[task.is_test], model.predict_proba(table[task.is_test])[:, 1])


def write(task, folder):
    """Writes the tables and their dataset file."""
    import tomli_w

    folder.mkdir(parents=True, exist_ok=True)
    task.rows[~task.is_test].to_csv(folder / "train.csv", index=False)
    task.rows[task.is_test].to_csv(folder / "test.csv", index=False)
    keys = {"train": "train.csv", "test": "test.csv", "target": "y", "metric": task.metric}
    keys |= {"time_column": task.time} | ({"gap": f"{task.gap.seconds}s"} if task.gap else {})
    for name, each in task.related.items():
        each["file"].to_parquet(folder / f"{name}.parquet", index=False)
        keys.setdefault("related", {})[name] = each | {"file": f"{name}.parquet"}
    (folder / "task.toml").write_text(tomli_w.dumps(keys))


def public(folder, *names, seconds=SECONDS):
    for name in names or TASKS:
        task, home = TASKS[name](), Path(folder, name)
        write(task, home)
        command = [
            "all",
            "--dataset",
            home / "task.toml",
            "--time",
            str(seconds),
            "--out",
            home / "run",
            "--fresh",
        ]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "harness.run", *command], check=True, capture_output=True)
        taken = time.perf_counter() - start
        stated = json.loads((home / "run" / "summary.json").read_text())
        error = stated["test"] if task.metric == "rmse" else 1 - stated["test"]
        by_hand = lightgbm_error(task, task.by_hand())
        print(
            f"{name}: {stated['rows']:,} rows, error {error:.4g} in {taken:.0f} s; by hand {by_hand:.4g}; "
            f"ratio {error / by_hand:.3f}. Test score {stated['test']:.4g}, expected in "
            f"{np.round(stated['test_range'], 4)}.",
            flush=True,
        )


def featuretools(folder, *names):
    for name in names or TASKS:
        task, start = TASKS[name](), time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            columns = _deep_features(task)
        error = lightgbm_error(task, columns)
        seconds = time.perf_counter() - start
        print(f"{name}: error {error:.4g} from {columns.shape[1]} features, in {seconds:.0f} s.", flush=True)


def _deep_features(task):
    """Returns Featuretools' default features to depth 2, each as of its row's cutoff time."""
    import featuretools as ft

    def moments(times):
        return times if times.dtype.kind == "M" else pd.to_datetime(times.astype(str), format="%Y")

    # Featuretools includes events at the cutoff itself.
    cutoffs = moments(task.rows[task.time]) - (task.gap or pd.Timedelta(0)) - pd.Timedelta(seconds=1)
    if task.gap:  # Every row has a time of its own, and Featuretools makes a pass for each distinct one.
        cutoffs = cutoffs.dt.floor("6h")
    parts = []
    for key in dict.fromkeys(each["on"] for each in task.related.values() if each["on"] in task.rows):
        tables, own = ft.EntitySet(), {name: each for name, each in task.related.items() if each["on"] == key}
        keys = pd.concat(
            [task.rows[[key]], *(each["file"][[key]] for each in own.values())]
        ).drop_duplicates()
        for each in (each for each in own.values() if "time" not in each):
            keys = keys.merge(each["file"], how="left")
        tables.add_dataframe(keys, "keys", index=key)
        for name, each in ((name, each) for name, each in own.items() if "time" in each):
            events = each["file"].assign(**{each["time"]: moments(each["file"][each["time"]])})
            for other in (other for other in task.related.values() if other["on"] not in task.rows):
                events = events.merge(other["file"], how="left")
            ids = {column: "categorical" for column in events if column.endswith("_id") and column != key}
            tables.add_dataframe(
                events, name, "line", make_index=True, time_index=each["time"], logical_types=ids
            )
            tables.add_relationship("keys", key, name, key)
        times = pd.DataFrame({key: task.rows[key], "time": cutoffs})
        found = ft.dfs(
            entityset=tables,
            target_dataframe_name="keys",
            cutoff_time=times.drop_duplicates(),
            cutoff_time_in_index=True,
        )[0]
        parts.append(found.reindex(pd.MultiIndex.from_frame(times)).reset_index(drop=True))
    return pd.concat(parts, axis=1)


def shop(seed):
    """Returns training rows, later rows, all orders and the metric, for a shop of a random kind."""
    random, start = np.random.default_rng(seed), pd.Timestamp("2023-01-01")
    customers, dates = random.choice([150, 400, 1_000]), random.choice([2, 3, 6, 12])
    every, ahead = random.choice([7, 14, 30]), random.choice([14, 30, 60])
    dates = max(dates, 2 + 2 * ahead // every) if ahead > every else dates
    days = 180 + every * dates + 2 * ahead + every
    # Each customer's rate of orders wanders, and some customers leave for good.
    wander = np.cumsum(random.normal(0, random.choice([0.01, 0.04]), (customers, days)), axis=1)
    season = random.choice([0, 0.2]) * np.sin(np.arange(days) / 58 + random.uniform(0, 6))
    rates = random.gamma(1.5, 0.04, (customers, 1)) * np.exp(wander + season)
    rates *= np.arange(days) < random.exponential(4 * days, (customers, 1))
    who, day = np.nonzero(random.random(rates.shape) < rates)
    moment = day + random.choice([0, 1]) * random.random(len(day))
    amount = (random.gamma(4, 8, customers)[who] * random.gamma(5, 0.2, len(who))).round(2)
    orders = pd.DataFrame({"customer_id": who, "ordered": start + pd.to_timedelta(moment, "D").round("s")})
    orders = orders.assign(amount=amount, channel=random.choice(["web", "shop"], len(who)))
    metric, age = random.choice(["roc_auc", "rmse", "log_loss"]), random.integers(18, 80, customers)
    jitter, parts = random.choice([1, every], p=[0.7, 0.3]), []
    # The later rows come once the last training rows' outcomes are known.
    for first in [*(180 + every * np.arange(dates)), 180 + every * dates + ahead]:
        at = first + random.integers(jitter, size=customers)
        spent = np.bincount(who, amount * ((moment >= at[who]) & (moment < at[who] + ahead)), customers)
        y = spent.round(2) if metric == "rmse" else (spent == 0) * 1
        date = start + pd.to_timedelta(at, "D")
        parts.append(pd.DataFrame({"customer_id": np.arange(customers), "date": date, "age": age, "y": y}))
    return pd.concat(parts[:-1]), parts[-1], orders, metric


def _made_up(seed):
    from traps import quietly

    import harness

    train, later, orders, metric = shop(seed)
    with quietly():
        flags = {"related": {"orders": orders}, "metric": metric}
        run = harness.compare(train, "y", models="ridge,lightgbm", trials=1, jobs=1, **flags)
        stated, checked = run.summary, run.check(later, related=flags["related"])
    low, score, high = (checked[key] for key in ("expected_low", "score", "expected_high"))
    return {
        "seed": seed,
        "metric": metric,
        "dates": train.date.nunique(),
        "decisions": " ".join(each["kind"] for each in stated["decisions"]),
        "estimate": stated["estimate"],
        "later": score,
        "in range": low <= score <= high,
        "too good": score > high if stated["lower_is_better"] else score < low,
        "in interval": stated["estimate_low"] <= score <= stated["estimate_high"],
    }


def made_up(first=100, tasks=100):
    """The seeds below 100 were used in development."""
    from joblib import Parallel, delayed

    seeds = range(int(first), int(first) + int(tasks))
    table = pd.DataFrame(Parallel(-1)(map(delayed(_made_up), seeds)))
    print(table[~table["in range"]].to_markdown(index=False, floatfmt=".3f"))
    print(table[["in range", "too good", "in interval"]].sum().to_markdown(), table.decisions.value_counts())


def write_large(folder, events, customers=200_000):
    """Writes two years of orders in no order, and each customer's row at a date of its own."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    random, start = np.random.default_rng(0), np.datetime64("2023-01-01", "s")
    folder.mkdir(parents=True, exist_ok=True)
    keen = random.gamma(2, size=customers)
    ids = np.char.add("C", np.char.zfill(np.arange(customers).astype(str), 7))
    days = random.integers(365, 700, customers).astype("timedelta64[D]")
    rows = {"customer_id": ids, "date": start + days, "y": (keen + random.normal(size=customers) < 1) * 1}
    pd.DataFrame(rows).to_csv(folder / "train.csv", index=False)
    writer = None
    for size in [1_000_000] * (events // 1_000_000):
        part = {
            "customer_id": pa.array(ids).take(random.choice(customers, size, p=keen / keen.sum())),
            "ordered": start + random.integers(730 * 86_400, size=size).astype("timedelta64[s]"),
            "amount": random.gamma(2, 20, size).round(2),
            "items": random.integers(1, 9, size),
            "channel": pa.array(["web", "shop", "phone"]).take(random.integers(3, size=size)),
        }
        writer = writer or pq.ParquetWriter(folder / "orders.parquet", pa.table(part).schema)
        writer.write_table(pa.table(part))
    writer.close()


def large(folder, *millions):
    from measure import harness

    for size in map(int, millions or (5, 10, 20)):
        write_large(home := Path(folder, f"large{size}"), size * 1_000_000)
        flags = ["--train", home / "train.csv", "--target", "y", "--related", home / "orders.parquet"]
        print(f"{size} million events, validate: {harness('validate', *flags)}", flush=True)
    harness("all", *flags, "--models", "ridge", "--trials", 1, "--out", home / "run", "--fresh")
    new = [home / "train.csv", "--related", home / "orders.parquet", "--to", home / "features.csv"]
    print(f"features: {harness('features', *new, '--out', home / 'run')}")


if __name__ == "__main__":
    commands = {
        "public": public,
        "quick": partial(public, seconds=QUICK_SECONDS),
        "featuretools": featuretools,
    }
    (commands | {"made-up": made_up, "large": large})[sys.argv[1]](*sys.argv[2:])
