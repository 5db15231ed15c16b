"""Measures forecasts.

python benchmarks/forecasts.py write FOLDER            # stores the public sets of forecast_sets.py
python benchmarks/forecasts.py public FOLDER [SET...]  # MASE and coverage on them, at --time 60
python benchmarks/forecasts.py table FOLDER            # those beside the results of forecast_peers.py
python benchmarks/forecasts.py walks [RUNS [FIRST]]    # how often a random walk beats the baseline
python benchmarks/forecasts.py large FOLDER            # 10,000 series of 1,000 steps
"""

import importlib.util
import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from forecast_peers import record, stored
from forecast_sets import SETS

SECONDS = 60
PEERS = ["seasonal_naive", "ets", "theta", "lightgbm"]


def write(folder):
    for name, make in SETS.items():
        keys = dict(vars(make()))
        keys.pop("table").to_parquet(Path(folder, f"{name}.parquet"), index=False)
        Path(folder, f"{name}.json").write_text(json.dumps(keys))


def public(folder, *names):
    from measure import harness as command

    import harness

    forecaster = "harness_chronos" if importlib.util.find_spec("chronos") else "harness"
    for name in names or SETS:
        found, out = stored(folder, name), Path(folder, forecaster, name)
        splits = list(found.splits())
        splits[0][0].to_parquet(train := Path(folder, "train.parquet"), index=False)
        flags = ["--train", train, "--target", "y", "--time-column", "time", "--series", "series"]
        flags += ["--horizon", found.horizon, *(["--known", ",".join(found.known)] if found.known else [])]
        usage = command("all", *flags, "--time", SECONDS, "--out", out, "--fresh", every=2)
        run, start = harness.load(out), time.perf_counter()
        forecasts = [
            run.forecast(future.drop(columns="y") if found.known else None, history, interval=0.9)
            for history, future in splits
        ]
        each_origin = (time.perf_counter() - start) / len(splits)
        record(folder, name, forecaster, found.mase(forecasts), usage.seconds + each_origin)
        first, last = np.mean(
            [_coverage(forecast, future) for forecast, (_, future) in zip(forecasts, splits, strict=True)], 0
        )
        stated = run.summary
        print(
            f"  {stated['model']}, expected {stated['estimate']:.3f} ({stated['estimate_low']:.3f} to "
            f"{stated['estimate_high']:.3f}); the 90% interval held {first:.3f} at the first step and "
            f"{last:.3f} at the last; a forecast takes {each_origin:.1f} s.",
            flush=True,
        )


def _coverage(forecast, future):
    both = forecast.merge(future, on=["series", "time"], suffixes=("", "_true"))
    by_time = both.y_true.between(both.y_low, both.y_high).groupby(both.time).mean()
    return by_time.iloc[0], by_time.iloc[-1]


def table(folder):
    results = pd.read_csv(Path(folder, "results.csv"), names=["set", "forecaster", "mase", "seconds"])
    errors = results.pivot_table("mase", "set", "forecaster", "last").reindex(list(SETS))
    seconds = results.pivot_table("seconds", "set", "forecaster", "last").reindex(list(SETS))
    ratios = {"to the best peer": errors.harness / errors[PEERS].min(axis=1)}
    ratios["to seasonal naive"] = errors.harness / errors.seasonal_naive
    for peer in errors.columns.intersection(["chronos", "autogluon"]) if "harness_chronos" in errors else ():
        ratios[f"with the extra, to {peer}"] = errors.harness_chronos / errors[peer]
    ratios = pd.DataFrame(ratios)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print(errors.round(3).to_string(), seconds.round().to_string(), ratios.round(3).to_string(), sep="\n\n")


def random_walks(seed):
    """Returns a table and its horizon. In some, the walks share most of each step."""
    random = np.random.default_rng(seed)
    series, steps, horizon, frequency = [
        (1, 200, 7, "D"),
        (5, 60, 6, "MS"),
        (20, 100, 7, "D"),
        (30, 32, 4, "QS"),
    ][seed % 4]
    shared = random.normal(size=steps) * 2 * (seed // 4 % 2)
    walks = 100 + np.cumsum(random.normal(size=(series, steps)) + shared, axis=1)
    times = pd.date_range("2015-01-01", periods=steps, freq=frequency)
    return pd.DataFrame(walks.T, times).rename_axis("time").reset_index().melt(
        "time", var_name="series", value_name="y"
    ), horizon


def walks(runs=100, first=0):
    import harness
    from harness import executors
    from tests.support import Inline

    executors.start = lambda *_: Inline()  # Starting workers would take most of the time.
    claims, recommended = [], []
    for seed in range(int(first), int(first) + int(runs)):
        rows, horizon = random_walks(seed)
        models = "lightgbm,mlp,ridge"
        run = harness.compare(
            rows, "y", time_column="time", series="series", horizon=horizon, models=models, trials=2, folds=2
        )
        claims.append(run.summary["beats_baseline"])
        recommended.append(run.summary["model"] != "baseline")
    print(
        f"Of {len(claims)} runs, {sum(claims)} claim to beat the baseline, and {sum(recommended)} recommend "
        "a model."
    )


def large(folder, series=10_000, steps=1_000):
    import pyarrow as pa
    import pyarrow.csv
    from measure import harness

    random, days = np.random.default_rng(0), pd.date_range("2022-01-01", periods=steps)
    levels = random.normal(2, 1, (series, 1)) + np.cumsum(random.normal(0, 0.02, (series, steps)), axis=1)
    is_promoted = random.random((series, steps)) < 0.1
    means = np.exp(levels + 0.3 * np.sin(2 * np.pi * days.day_of_week.to_numpy() / 7) + 0.4 * is_promoted)
    columns = {
        "item": pa.array([f"item {number}" for number in range(series)]).take(
            np.arange(series).repeat(steps)
        ),
        "day": pa.array(days.date).take(np.tile(np.arange(steps), series)),
        "promoted": is_promoted.ravel().astype(int),
        "sold": random.poisson(means).ravel(),
    }
    train, out = Path(folder, "large.csv"), Path(folder, "large")
    pyarrow.csv.write_csv(pa.table(columns), train)
    future = pd.MultiIndex.from_product(
        [columns["item"].unique().to_pylist(), days[-14:].shift(14)], names=["item", "day"]
    )
    future.to_frame().assign(promoted=0).to_csv(Path(folder, "future.csv"), index=False)
    del columns, levels, means
    flags = [
        "--train",
        train,
        "--target",
        "sold",
        "--time-column",
        "day",
        "--series",
        "item",
        "--known",
        "promoted",
    ]
    print("all:", harness("all", *flags, "--horizon", 14, "--time", 300, "--out", out, "--fresh"), flush=True)
    print(
        "forecast:",
        harness(
            "forecast", "--future", Path(folder, "future.csv"), "--to", Path(folder, "next.csv"), "--out", out
        ),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"write": write, "public": public, "table": table, "walks": walks, "large": large}[sys.argv[1]](
        *sys.argv[2:]
    )
