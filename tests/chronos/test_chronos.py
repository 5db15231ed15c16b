"""The pretrained forecaster, with the smallest of its kind. These tests download it."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from chronos import BaseChronosPipeline

import harness
from tests.demand import SERIES, make_demand, split

MODEL = "amazon/chronos-bolt-tiny"
QUICK = SERIES | {"horizon": 7, "models": "chronos,ridge", "trials": 1, "folds": 2}
TRAIN, NEXT = split(make_demand()[["shop", "item", "day", "sold"]], 7)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """Every test is offline, so another process fetches them."""
    folder = tmp_path_factory.mktemp("weights")
    code = f"import huggingface_hub as hub; hub.snapshot_download({MODEL!r}, local_dir={str(folder)!r})"
    online = {
        name: value for name, value in os.environ.items() if name not in ("HF_HUB_OFFLINE", "HF_HUB_CACHE")
    }
    subprocess.run([sys.executable, "-c", code], env=online, check=True)
    return folder


def own_quantiles(weights, table, levels):
    series = [
        torch.tensor(each.to_numpy(), dtype=torch.float32) for _, each in table.groupby(["shop", "item"]).sold
    ]
    found = BaseChronosPipeline.from_pretrained(weights).predict_quantiles(series, 7, levels)[0]
    return found.numpy().reshape(-1, len(levels))


def test_its_forecast_is_the_models_own_from_a_run_newer_history_and_an_export(weights):
    run = harness.compare(TRAIN, "sold", chronos=weights, out="run", **QUICK)
    board = run.leaderboard.set_index("model")
    assert board.cv["chronos"] < board.cv["baseline"]
    forecast = run.forecast(model="chronos")
    assert forecast.sold.to_numpy() == pytest.approx(own_quantiles(weights, TRAIN, [0.5])[:, 0], rel=1e-4)
    later = run.forecast(history=NEXT, model="chronos").sold.to_numpy()
    assert later == pytest.approx(own_quantiles(weights, make_demand(), [0.5])[:, 0], rel=1e-4)
    folder = run.export("model", "chronos")
    assert "chronos-forecasting==" in Path(folder, "requirements.txt").read_text().replace("_", "-")
    served = pickle.loads(Path(folder, "model.pkl").read_bytes()).predict(NEXT.drop(columns="sold"))
    assert served.sold.to_numpy() == pytest.approx(forecast.sold.to_numpy(), rel=1e-4)


def test_it_gives_quantiles_of_its_own(weights, inline):
    run = harness.compare(TRAIN, "sold", chronos=weights, quantiles=[0.1, 0.9], **QUICK)
    held_out = run.oof("chronos")
    assert 0.7 < held_out.actual.between(held_out["sold_q0.1"], held_out["sold_q0.9"]).mean() < 0.9
    widths = np.diff(run.forecast(model="chronos").iloc[:, 3:]).ravel()
    assert np.corrcoef(widths, np.diff(own_quantiles(weights, TRAIN, [0.1, 0.9])).ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    ("named", "reason"), [(None, "could not be downloaded"), (".", "lacks one of the files")]
)
def test_without_weights_it_is_skipped_with_the_reason(inline, named, reason):
    row = harness.compare(TRAIN, "sold", chronos=named, **QUICK).leaderboard.set_index("model").loc["chronos"]
    assert row.status == "skipped" and reason in row.reason
