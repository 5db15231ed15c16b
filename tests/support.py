"""Tables, spaces and an in-process executor that the tests share."""

import json
import shutil
import subprocess
import sys
import textwrap
import traceback
import warnings
from concurrent.futures import Future
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness.base.errors import describe
from harness.base.settings import Settings
from harness.executors.calls import Outcome
from harness.fitting.final import fit_on_all_rows
from harness.fitting.trial import run_trial
from harness.fitting.workspace import Workspace
from harness.prepare.families import plan_families
from harness.prepare.inputs import read_inputs
from harness.prepare.request import Request, resolve_request
from harness.store.folder import Folder
from harness.train.search.progress import FamilyProgress
from harness.train.storing import share_problem

ROOT = Path(__file__).resolve().parents[1]
TITANIC = ROOT / "data" / "titanic"
FIXTURES = ROOT / "tests" / "fixtures"
ON_PYTHON_3_11 = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="Pickled code needs Python 3.11.")
COMMAND = [sys.executable, "-m", "harness.run"]


class Inline:
    """Runs calls in this process, which saves starting workers where they are not what is tested."""

    slots = 1

    def share(self, folder, libraries):
        self.workspace = Workspace(folder)

    def submit(self, call):
        future = Future()
        try:
            with warnings.catch_warnings(action="ignore"):
                future.set_result(Outcome("ok", call.function(self.workspace, *call.arguments)))
        except Exception as error:
            future.set_result(Outcome("failed", reason=describe(error), stderr=traceback.format_exc()))
        return future

    def close(self):
        pass


def make_table(rows=150, task="binary", seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"id": [f"{seed}_{n:04}" for n in range(rows)]})
    table["a"], table["b"] = random.normal(size=(2, rows)).round(4)
    table["colour"] = random.choice(["red", "green", "blue"], rows)
    signal = 2 * table.a + (table.colour == "red") + random.normal(size=rows)
    if task == "regression":
        return table.assign(y=(signal + 20).round(4))
    cuts, labels = ([0.3], ["no", "yes"]) if task == "binary" else ([-0.7, 1.3], ["low", "mid", "top"])
    return table.assign(y=np.array(labels)[np.searchsorted(cuts, signal)])


def save(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame):
        content.to_csv(path, index=False)
    else:
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return path


def inputs_of(train, target="y", **settings):
    files = {
        key: save(f"{key}.csv", value) for key, value in settings.items() if isinstance(value, pd.DataFrame)
    }
    train = train if isinstance(train, Path) else save("train.csv", train)
    return read_inputs(
        Request(Settings(train=train, target=target, **(settings | files)), Folder(Path("run")), "")
    )


def workspace_for(train=None, folder=".", **flags):
    """What a worker gets for this table, by default the Titanic: tests of fitting need no whole run."""
    for key, table in {"train": train, "test": flags.get("test")}.items():
        if table is not None:
            flags |= {key: save(Path(folder, f"{key}.csv"), table), "target": "y"}
    request = resolve_request(flags)
    inputs, executor = read_inputs(request), Inline()
    request = replace(request, folder=Folder(Path(folder, "scratch")))
    share_problem(request, inputs.table, plan_families(request, inputs.table, None), executor)
    return executor.workspace


def trials_of(workspace, name, count=1):
    """The family's first trials, best first."""
    sign = workspace.problem.rows.goal.metric.sign
    progress = FamilyProgress(workspace.problem.families[name], {}, count, 0, sign)
    with warnings.catch_warnings(action="ignore"):
        while proposal := progress.propose():
            progress.running.add(proposal.number)
            progress.record(run_trial(workspace, proposal))
    return sorted(progress.successes, key=lambda trial: -sign * trial.cv)


def final_fit_of(workspace, trial):
    with warnings.catch_warnings(action="ignore"):
        return fit_on_all_rows(workspace, trial)[0]


def train_score(workspace, trial):
    rows = workspace.problem.rows
    return rows.unsplit_truth.score(final_fit_of(workspace, trial).train)


def said(inputs):
    return "\n".join([*inputs.warnings, *inputs.notes])


def board(folder="run"):
    return pd.read_csv(Path(folder, "leaderboard.csv"), index_col="model")


def summary(folder="run"):
    return json.loads(Path(folder, "summary.json").read_text())


def trial_files(pattern="*", folder="run"):
    """When each stored trial was written, so that a test sees whether it ran again."""
    files = Path(folder).rglob(f"store/families/{pattern}/trials/0*.npz")
    return {file: file.stat().st_mtime_ns for file in files}


# A pickle's size varies by a few bytes with which equal objects are shared.
MEASURED = ["seconds", "predict_seconds", "megabytes"]


def results(folder):
    """Everything that must be the same between two runs."""
    files = {file.name: file.read_bytes() for file in Path(folder).glob("submissions/*")}
    return board(folder).drop(columns=MEASURED, errors="ignore").to_csv(), files


def process(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
    )


def own_model(name, body, search="", folder="spaces"):
    """A space file with a class of its own: logistic regression with parameters `C` and `mode`."""
    source = f"""\
import os, time, warnings
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

class Model(ClassifierMixin, BaseEstimator):
    def __init__(self, C=1.0, mode="fine"):
        self.C, self.mode = C, mode

    def fit(self, X, y):
        self.spoil_ = 0.0
{textwrap.indent(textwrap.dedent(body), " " * 8)}
        self.inner_ = LogisticRegression(C=self.C).fit(X, y)
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X) + self.spoil_
"""
    save(f"{folder}/{name}_code.py", source)
    save(f"{folder}/{name}.toml", f'[estimator]\nclassification = "{name}_code.Model"\n[search]\n{search}\n')


def with_libraries_of(run):
    """Marks a test of a stored run's pickled models, which another version of a library cannot load."""
    stored = json.loads((run / "run.json").read_text())["versions"]
    names = stored.keys() & {"scikit-learn", "pandas", "numpy", "lightgbm"}
    changed = sorted(name for name in names if metadata.version(name) != stored[name])
    return pytest.mark.skipif(bool(changed), reason=f"The run was stored with another {', '.join(changed)}.")


def copy_stored_run(run, to, monkeypatch):
    """Copies it, and has the libraries report the versions that it names, so that its trials still count."""
    shutil.copytree(run, to)
    manifests = (json.loads(file.read_text()) for file in run.rglob("run.json"))
    for family in (family for each in manifests for family in each["families"].values()):
        for library, version in family["libraries"].items():
            monkeypatch.setattr(f"{library}.__version__", version)
