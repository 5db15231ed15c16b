"""The replay bench calls the package's internals, so a change to those can break it."""

import re
from importlib import import_module
from types import SimpleNamespace

from tests.support import ROOT, make_table, save


def test_stored_predictions_can_be_replayed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    portfolio, replay = import_module("portfolio"), import_module("replay")
    keys = [key for key in portfolio.candidates("small") if key[0] == "ridge"]
    monkeypatch.setattr(portfolio, "candidates", lambda size: keys)
    table = make_table(240, "regression")
    save("train.csv", table[:160])
    save("test.csv", table[160:])
    described = {"name": "made_up", "target": "y", "task": "regression", "metric": "rmse"}
    options = SimpleNamespace(
        to=tmp_path, again=[], repeats=1, sizes=["small"], rows=999, time=None, searched=0
    )

    portfolio.collect(tmp_path, described, 0, options)

    split = replay.Split(tmp_path / "made_up-0.pkl")
    assert list(split.results) == keys
    assert split.ensemble_error() < 0.8 * table.y[160:].std()
    page = replay.report("rules", tmp_path, "small")
    assert all(re.search(rf"{rule} +\| +\d\.\d+ ", page) for rule in replay.RULES)
