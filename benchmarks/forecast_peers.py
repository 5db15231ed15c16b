"""Measures other forecasters on the sets that `forecasts.py write FOLDER` has stored.

    python benchmarks/forecast_peers.py FOLDER PEER[,PEER...] [SET...]

The peers are below. Each needs its own packages, and statsforecast needs pandas 2, so give them an
environment of their own. The results are appended to FOLDER/results.csv.
"""

import json
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from forecast_sets import SETS, SeriesSet

_NIXTLA = {"series": "unique_id", "time": "ds"}
_LOCAL_STEPS = 1_500  # A local model sees so many last steps.


def stored(folder, name):
    keys = json.loads(Path(folder, f"{name}.json").read_text())
    return SeriesSet(pd.read_parquet(Path(folder, f"{name}.parquet")), **keys)


def record(folder, name, forecaster, mase, seconds):
    line = f"{name},{forecaster},{mase:.5f},{seconds:.1f}"
    with Path(folder, "results.csv").open("a") as stream:
        print(line, file=stream)
    print(line, flush=True)


def without_gaps(found, history):
    """These peers need every step, so a missing one repeats the last."""
    if (
        len(history)
        == history.groupby("series")
        .time.agg(lambda t: len(pd.date_range(t.min(), t.max(), freq=found.frequency)))
        .sum()
    ):
        return history
    parts = [each.set_index("time").asfreq(found.frequency).ffill() for _, each in history.groupby("series")]
    return pd.concat(parts).reset_index()


def statistical(model, found):
    from statsforecast import StatsForecast, models

    forecaster = StatsForecast(
        [getattr(models, model)(season_length=found.season, alias="forecast")], found.frequency
    )
    for history, _ in found.splits():
        table = without_gaps(found, history).groupby("series").tail(_LOCAL_STEPS)
        result = forecaster.forecast(found.horizon, table[["series", "time", "y"]].rename(columns=_NIXTLA))
        yield result.set_axis(["series", "time", "y"], axis=1)


def lightgbm(found):
    """As mlforecast's guide sets it up: differences, scaling, lags, rolling means and the calendar."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean
    from mlforecast.target_transforms import Differences, LocalStandardScaler

    season = found.season
    calendar = {24: ["hour", "dayofweek"], 7: ["dayofweek"], 1: []}.get(season, ["month"])
    for history, future in found.splits():
        model = MLForecast(
            {"forecast": LGBMRegressor(verbose=-1, n_jobs=1)},
            found.frequency,
            lags=sorted({*range(1, max(4, min(season, 24)) + 1), season, *([168] if season == 24 else [])}),
            lag_transforms={1: [RollingMean(max(season, 3))]},
            date_features=calendar,
            target_transforms=[*([] if season == 7 else [Differences([season])]), LocalStandardScaler()],
        )
        model.fit(without_gaps(found, history).rename(columns=_NIXTLA), static_features=[])
        ahead = future.drop(columns="y").rename(columns=_NIXTLA) if found.known else None
        yield model.predict(found.horizon, X_df=ahead).set_axis(["series", "time", "y"], axis=1)


def chronos(found):
    from chronos import BaseChronosPipeline

    model = BaseChronosPipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    for history, future in found.splits():
        result = model.predict_df(
            without_gaps(found, history).groupby("series").tail(2_048),
            future.drop(columns="y") if found.known else None,
            id_column="series",
            timestamp_column="time",
            target="y",
            prediction_length=found.horizon,
            quantile_levels=[0.5],
        )
        yield result.rename(columns={"0.5": "y"})


def autogluon(found):
    """It is trained once for 60 seconds, as harness is. Of its pretrained models, it has Chronos-2 alone."""
    from tempfile import TemporaryDirectory

    from autogluon.timeseries import TimeSeriesDataFrame, TimeSeriesPredictor
    from autogluon.timeseries.configs import get_hyperparameter_presets

    models = get_hyperparameter_presets()["default"] | {"Chronos2": {"model_path": "amazon/chronos-2"}}
    del models["Toto2"]

    frame = partial(TimeSeriesDataFrame.from_data_frame, id_column="series", timestamp_column="time")
    with TemporaryDirectory() as folder:
        model = TimeSeriesPredictor(
            target="y",
            prediction_length=found.horizon,
            known_covariates_names=found.known,
            eval_metric="MASE",
            eval_metric_seasonal_period=found.season,
            path=folder,
            verbosity=0,
        )
        model.fit(frame(without_gaps(found, next(found.splits())[0])), time_limit=60, hyperparameters=models)
        print(f"  {', '.join(model.model_names())}", flush=True)
        model.persist()
        for history, future in found.splits():
            ahead = frame(future.drop(columns="y")) if found.known else None
            result = model.predict(frame(without_gaps(found, history)), ahead)["0.5"]
            yield result.reset_index().set_axis(["series", "time", "y"], axis=1)


PEERS = {
    "seasonal_naive": partial(statistical, "SeasonalNaive"),
    "ets": partial(statistical, "AutoETS"),
    "theta": partial(statistical, "AutoTheta"),
    "lightgbm": lightgbm,
    "chronos": chronos,
    "autogluon": autogluon,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, peers, *names = sys.argv[1:]
    for name in names or SETS:
        found = stored(folder, name)
        for peer in peers.split(","):
            start = time.perf_counter()
            forecasts = list(PEERS[peer](found))
            record(folder, name, peer, found.mase(forecasts), time.perf_counter() - start)
