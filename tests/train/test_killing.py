"""A run of several targets is one run, wherever it is killed."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.train import finalizing
from tests.support import make_table, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
POINTS = 20
FINISHED_EVERY = 4  # Finishing a run is slow, so it is done from only some of the points.
SEARCH = "all --train t.csv --target y --target z --models ridge --trials 1 --folds 2 --out run"
COMMANDS = {"run": SEARCH, "fresh": f"{SEARCH} --fresh", "refit": "refit --train t.csv --to later --out run"}


def table(level):
    """Both targets lie near `level`, so a prediction shows which table its model learned from."""
    rows = make_table(60)[["a", "b"]]
    noise = np.random.default_rng(0).normal(size=(2, 60))
    return rows.assign(y=level + 3 * rows.a + noise[0], z=level + 3 * rows.b + noise[1])


def states_during(action, folder):
    """Return the folder's files as they were before each change to them: what a kill would have left."""
    states = []

    def noting(change):
        def noted(*arguments, **keywords):
            state = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
            states.extend([state] if state not in states[-1:] else [])
            return change(*arguments, **keywords)

        return noted

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, noting(getattr(os, name)))
        action()
    return states


def levels_predicted(folder):
    return (
        harness.load(folder)
        .predict(pd.DataFrame({"a": [0.0], "b": [0.0]}))
        .astype(float)
        .round(-2)
        .tolist()[0]
    )


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.slow(one_in=3)
def test_a_killed_run_refuses_or_is_consistent_and_the_same_command_finishes_it(cli, monkeypatch, name):
    monkeypatch.setattr(finalizing, "diagnose", lambda *_: None)  # It is for the report only.
    folder = Path("later" if name == "refit" else "run")
    if name != "run":
        save("t.csv", table(100))
        cli(SEARCH)
    save("t.csv", table(200))
    states = states_during(lambda: cli(COMMANDS[name]), folder)
    # One from each twentieth of the changes.
    random = np.random.default_rng(0)
    points = [random.choice(part) for part in np.array_split(np.arange(len(states)), POINTS)]

    refusals = 0
    for number, point in enumerate(points):
        shutil.rmtree(folder)
        for file, content in states[point].items():
            save(file, content)
        try:
            assert levels_predicted(folder) in ([100, 100], [200, 200]), point
        except harness.InputError:
            refusals += 1
        if number % FINISHED_EVERY:
            continue
        cli(COMMANDS[name])
        assert levels_predicted(folder) == [200, 200], point
        assert not list(folder.rglob("*.yours*")) and len(list(folder.rglob("report.html"))) == 3, point
    assert refusals
