"""Runs harness and its peers, one after another, on a folder of tables, and prints the comparison.

    python benchmarks/accuracy.py TABLES --tools harness,flaml,autogluon --results results.csv

The tool `five_lines` is what a user would write by hand: see peer.py. tables.py makes folders of tables.
TABLES holds index.csv (name, target, task, metric) and NAME/train.csv, NAME/test.csv. Its
peers.csv, if any, adds recorded scores. Results are kept, so an interrupted benchmark goes on.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

PACKAGES = {
    "flaml": ["flaml[automl]==2.8.0"],
    "autogluon": ["autogluon.tabular[lightgbm,catboost,xgboost,fastai]==1.6.3"],
    "mljar": ["mljar-supervised==1.3.2"],
}


def environment(peer, folder):
    if peer == "five_lines":
        return sys.executable
    peer = peer.removesuffix("_v150")
    python = folder / peer / "bin" / "python"
    if not python.exists():
        venv.create(folder / peer, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES[peer]], check=True)
    return python


def run_peer(python, peer, table, folder, seconds, scratch):
    result = scratch / "result.json"
    arguments = [peer, folder, table.target, table.task, table.metric, str(seconds), result]
    if subprocess.run([python, Path(__file__).with_name("peer.py"), *arguments]).returncode:
        return np.nan, np.nan  # A peer may fit no model in the time.
    saved = json.loads(result.read_text())
    truth, values = pd.read_csv(folder / "test.csv")[table.target], np.array(saved["values"])
    if table.metric == "rmse":
        return saved["own"], root_mean_squared_error(truth, values)
    if table.metric == "roc_auc":
        return saved["own"], roc_auc_score(truth, values[:, 1])
    classes = sorted(pd.read_csv(folder / "train.csv")[table.target].unique())
    if table.metric == "accuracy":
        return saved["own"], np.mean(np.array(classes)[values.argmax(axis=1)] == truth)
    return saved["own"], log_loss(truth, values, labels=classes)


def run_harness(table, folder, seconds, scratch):
    flags = {
        "train": folder / "train.csv",
        "test": folder / "test.csv",
        "target": table.target,
        "metric": table.metric,
        "time": seconds,
        "out": scratch / "run",
    }
    command = [sys.executable, "-m", "harness.run", "all"]
    subprocess.run(command + [f"--{k}={v}" for k, v in flags.items()], check=True, capture_output=True)
    verdict = json.loads((scratch / "run" / "summary.json").read_text())
    return verdict["estimate"], pd.read_csv(scratch / "run" / "leaderboard.csv").test[0]


def ratios_of(results):
    """Returns each tool's test error over that of the best peer, (tables, tools)."""
    results = results.assign(
        error=np.where(results.metric.isin(["roc_auc", "accuracy"]), 1 - results.test, results.test)
    )
    errors = results.pivot(index="table", columns="peer", values="error")
    peers = errors.loc[:, ~errors.columns.str.startswith("harness")]
    tools = peers.loc[:, ~peers.columns.str.startswith("five_lines")]
    return errors.div((peers if tools.empty else tools).min(axis=1), axis=0)


def draw(ratios, file):
    """Draws a bar for each table, from level with the best peer to harness's ratio."""
    from matplotlib.figure import Figure

    ratios = ratios.sort_values(ascending=False)
    figure = Figure((6.4, 0.9 + 0.25 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(ratios.index, ratios - 1, left=1, color=np.where(ratios < 1, "#2b6cb0", "#c05621"))
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlim(min(ratios.min(), 1) - 0.08, max(ratios.max(), 1) + 0.08)
    axes.set_xlabel("harness's test error over the best peer's (below 1 is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=130)


def comparison(results):
    cells = results.assign(
        cell=[f"{float(f'{r.test:.4g}'):g} ({float(f'{r.own:.4g}'):g})" for r in results.itertuples()]
    )
    page = cells.pivot(index="table", columns="peer", values="cell").fillna("").astype(object)
    ratios = ratios_of(results)
    page.loc["error / best peer's"] = np.exp(np.log(ratios).mean()).round(3)
    page.loc["its median"], page.loc["its worst"] = ratios.median().round(3), ratios.max().round(3)
    page.loc["mean seconds"] = results.groupby("peer").seconds.mean().round()
    return page.to_markdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--tools", default="harness,flaml,autogluon,autogluon_v150,mljar")
    parser.add_argument("--time", type=int, default=60)
    parser.add_argument("--results", type=Path, default=Path("reports/accuracy.csv"))
    parser.add_argument("--environments", type=Path, default=Path("reports/environments"))
    parser.add_argument("--picture", type=Path, help="An image file for harness's ratios at this --time.")
    options = parser.parse_args()
    tables = options.tables.resolve()
    options.results.parent.mkdir(parents=True, exist_ok=True)
    rows = pd.read_csv(options.results).to_dict("records") if options.results.exists() else []
    for table in pd.read_csv(tables / "index.csv").itertuples():
        for tool in options.tools.split(","):
            name, folder = f"{tool} {options.time}s", tables / table.name
            if any((row["table"], row["peer"]) == (table.name, name) for row in rows):
                continue
            python = tool != "harness" and environment(tool, options.environments.resolve())
            start = time.perf_counter()
            with tempfile.TemporaryDirectory() as scratch:
                job = (table, folder, options.time, Path(scratch))
                own, test = run_peer(python, tool, *job) if python else run_harness(*job)
            scores = {"own": own, "test": test, "seconds": round(time.perf_counter() - start, 1)}
            rows.append({"table": table.name, "peer": name, "metric": table.metric, **scores})
            pd.DataFrame(rows).to_csv(options.results, index=False)
    recorded = [pd.read_csv(tables / "peers.csv")] if (tables / "peers.csv").exists() else []
    results = pd.concat([pd.DataFrame(rows), *recorded])
    results = results[results.table.isin(pd.read_csv(tables / "index.csv").name)]
    print(comparison(results))
    if options.picture:
        draw(ratios_of(results)[f"harness {options.time}s"], options.picture)


if __name__ == "__main__":
    main()
