"""Measures learning from related tables.

    python benchmarks/related.py public FOLDER [TASK...]        # against hand-written aggregates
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
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from related_tasks import TASKS
from sklearn.metrics import roc_auc_score, root_mean_squared_error

SECONDS = 60


def lightgbm_error(task, columns):
    """Returns default LightGBM's test error, on the rows' own columns and these."""
    key = next(iter(task.related.values()))["on"]
    own = task.rows.drop(columns=["y", task.time])
    own = own.loc[:, own.nunique() < 200].join(
        own.select_dtypes(float).drop(columns=key, errors="ignore"), rsuffix="_"
    )
    table = pd.concat([own.loc[:, ~own.columns.str.endswith("_")], columns], axis=1, ignore_index=True)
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


def public(folder, *names):
    for name in names or TASKS:
        task, home = TASKS[name](), Path(folder, name)
        write(task, home)
        command = [
            "all",
            "--dataset",
            home / "task.toml",
            "--time",
            str(SECONDS),
            "--out",
            home / "run",
            "--fresh",
        ]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "harness.run", *command], check=True, capture_output=True)
        seconds, stated = time.perf_counter() - start, json.loads((home / "run" / "summary.json").read_text())
        error = stated["test"] if task.metric == "rmse" else 1 - stated["test"]
        by_hand = lightgbm_error(task, task.by_hand())
        print(
            f"{name}: {stated['rows']:,} rows, error {error:.4g} in {seconds:.0f} s; by hand {by_hand:.4g}; "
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


if __name__ == "__main__":
    {"public": public, "featuretools": featuretools, "large": large}[sys.argv[1]](*sys.argv[2:])
