"""Forecasts from end to end, and beside the other features."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.metrics import mean_pinball_loss, root_mean_squared_log_error
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import harness
from harness import executors
from harness.report.summary import Summary
from harness.stats import ranking
from tests.demand import SERIES, make_demand, split
from tests.support import Inline, board, save, summary

KEYS = ["shop", "item", "day"]
QUICK = SERIES | {"horizon": 7, "known": "promo", "models": "ridge", "trials": 1, "folds": 2}
TRAIN, LATER = split(make_demand(days=111), 21)
NEXT = split(LATER, 14)[0]
FUTURE = NEXT[[*KEYS, "promo"]]
NUMBERS = make_column_transformer(("passthrough", make_column_selector(dtype_include="number")))
MINE = {"mine": make_pipeline(NUMBERS, DecisionTreeRegressor(max_depth=2, random_state=0))}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("forecast")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executors, "start", lambda jobs, scheduler: Inline())
        harness.compare(TRAIN, "sold", test=NEXT, out=home / "run", **QUICK)
    return home / "run"


@pytest.fixture(scope="module")
def run(folder):
    return harness.load(folder)


def scaled_errors(rows, table):
    """Each row's error over its series' mean weekly change up to its origin, worked out without harness."""
    changes = table.groupby(["shop", "item"]).sold.diff(7).abs()
    scales = changes.groupby([table.shop, table.item]).transform(lambda each: each.expanding().mean())
    scale = rows.merge(table[KEYS].assign(scale=scales).rename(columns={"day": "origin"}), "left").scale
    return (rows.actual - rows.prediction).abs().to_numpy() / scale.to_numpy()


def test_scores_and_figures_are_those_of_the_predictions(run, folder):
    held_out = run.oof()
    assert (
        TRAIN.loc[held_out.row, [*KEYS, "sold"]].to_numpy() == held_out[[*KEYS, "actual"]].to_numpy()
    ).all()
    errors = pd.Series(scaled_errors(held_out, TRAIN))
    assert run.leaderboard.cv[0] == pytest.approx(errors.mean()) and run.summary["beats_baseline"]
    page, by_step = Path(folder, "leaderboard.md").read_text(), errors.groupby(held_out.step).mean()
    assert f"MASE is {by_step[1]:.3f} at step 1, and {by_step[7]:.3f} at step 7" in page
    by_series = errors.groupby([held_out.shop, held_out.item]).mean()
    assert (
        "worst series: {} / {}".format(*by_series.idxmax()) in page and f"is {by_series.max():.3f}." in page
    )
    assert not re.search(r"\bnan\b", Path(folder, "report.html").read_text())

    tested = NEXT.assign(actual=NEXT.sold, prediction=run.predict(NEXT), origin=TRAIN.day.max())
    assert run.summary["test"] == pytest.approx(scaled_errors(tested, TRAIN).mean())


def test_a_lead_that_could_be_chance_is_recommended_and_not_claimed(inline, monkeypatch):
    monkeypatch.setattr(ranking, "beats", lambda *_: False)
    stated = harness.compare(TRAIN, "sold", out="run", **QUICK).summary
    page = Path("run/leaderboard.md").read_text()
    assert stated["model"] == "ridge" and not stated["beats_baseline"]
    assert "that could be chance" in page and "clearly beats" not in page and "NOTHING BEATS" not in page

    monkeypatch.setattr(Summary, "beats", lambda *_: False)
    assert harness.compare(TRAIN, "sold", estimators=MINE, **QUICK).summary["keep"] == "mine"


def test_the_baseline_repeats_the_last_season(run):
    assert run.forecast(FUTURE, model="baseline").sold.tolist() == pytest.approx(
        split(TRAIN, 7)[1].sold.tolist()
    )


def test_every_way_to_a_forecast_agrees_and_none_reads_its_own_values(run, folder, cli, exported):
    forecast = run.forecast(FUTURE, interval=0.9)
    assert list(forecast) == [*KEYS, "sold", "sold_low", "sold_high"]
    assert (forecast[KEYS].to_numpy() == NEXT[KEYS].to_numpy()).all()
    assert ((forecast.sold_low <= forecast.sold) & (forecast.sold <= forecast.sold_high)).all()
    junk = NEXT.assign(sold=1e6, visits=0)
    cli(f"forecast --future {save('future.csv', FUTURE[::-1])} --to next.csv --out {folder}")
    cli(f"predict {save('junk.csv', junk)} --to scored.csv --out {folder}")
    tables = [pd.read_csv(each) for each in ("next.csv", "scored.csv", folder / "submission.csv")]
    tables += [run.forecast(), run.forecast(junk), exported(run).predict(FUTURE)]
    tables.append(pickle.loads(pickle.dumps(run)).forecast(FUTURE))
    for table in tables:
        assert list(table) == [*KEYS, "sold"] and table.sold.tolist() == pytest.approx(forecast.sold.tolist())
    assert run.pipeline().predict(FUTURE[5:6]) == pytest.approx(forecast.sold[5])


def test_newer_history_moves_the_forecast_on_as_predict_check_and_an_export_do(run, exported):
    newer, last = split(LATER, 7)
    forecast = run.forecast(last[[*KEYS, "promo"]], newer)
    assert (forecast.day == last.day).all() and (
        forecast.sold - last.sold
    ).abs().mean() < 0.15 * last.sold.mean()
    assert run.forecast(last, pd.concat([TRAIN, newer])).equals(forecast)
    is_last = LATER.day > newer.day.max()
    assert run.predict(LATER)[is_last] == pytest.approx(forecast.sold)
    request = LATER.assign(sold=LATER.sold.mask(is_last), visits=LATER.visits.mask(is_last))
    assert exported(run).predict(request).sold[is_last].tolist() == pytest.approx(forecast.sold.tolist())
    inputs = json.loads(Path("model/code/inputs.json").read_text())
    assert set(inputs) == set(TRAIN)

    origins = TRAIN.day.max() + pd.to_timedelta((LATER.day - LATER.day.min()).dt.days // 7 * 7, "D")
    rows = LATER.assign(actual=LATER.sold, prediction=run.predict(LATER), origin=origins)
    whole = pd.concat([TRAIN, LATER]).sort_values(KEYS, ignore_index=True)
    checked = run.check(LATER, against=run)
    assert checked["holds"] and checked["score"] == pytest.approx(scaled_errors(rows, whole).mean())
    assert not run.check(NEXT.assign(sold=2 * NEXT.sold))["holds"]


def test_an_earlier_history_is_all_that_its_forecast_sees(run):
    earlier, future = split(TRAIN, 7)
    with pytest.warns(UserWarning, match="before the training table does"):
        forecast = run.forecast(future, earlier, model="baseline")
    assert forecast.sold.tolist() == pytest.approx(split(earlier, 7)[1].sold.tolist())


def test_rows_that_the_history_does_not_reach_are_refused(run):
    with pytest.raises(harness.InputError, match="21 days after 2024-03-30"):
        run.predict(LATER.drop(columns="sold"))
    with pytest.raises(harness.InputError, match="rows in between"):
        run.check(split(LATER, 7)[1])
    with pytest.raises(harness.InputError, match="future values of 'promo'"):
        run.forecast(history=NEXT)
    with pytest.raises(harness.InputError, match="no reasons"):
        run.explain(NEXT)
    with pytest.warns(UserWarning) as caught:
        forecast = run.forecast(FUTURE.replace({"shop 1": "shop 9"}))
    assert forecast.sold.notna().all() and any(
        "no history of 2 series" in str(each.message) for each in caught
    )


def test_a_series_that_newer_history_leaves_out_is_not_forecast_past_its_horizon(run):
    newer, last = split(LATER, 7)
    partial, future = newer[newer.shop == "shop 0"], last.drop(columns=["sold", "visits"])
    with pytest.warns(UserWarning, match="no forecast for 2 series"):
        assert set(run.forecast(future, partial).shop) == {"shop 0"}
    with pytest.raises(harness.InputError, match="21 days after 2024-03-30"):
        run.predict(pd.concat([partial, future]))
    with pytest.warns(UserWarning, match="latest values of 2 series"):
        run.forecast(future, pd.concat([partial, split(newer, 5)[0].query("shop == 'shop 1'")]))
    with pytest.raises(harness.InputError, match="mistyped"):
        run.forecast(future, newer.assign(day=newer.day.mask(newer.index == 3, pd.Timestamp("2042-04-03"))))


def test_a_refit_on_a_longer_table_forecasts_from_its_end(run, inline):
    newer, last = split(LATER, 7)
    refitted = run.refit([TRAIN, newer])
    assert refitted.summary["metric"] == "mase" and (refitted.forecast(last).day == last.day).all()
    assert not refitted.summary["warnings"]


def test_classical_models_and_a_users_own_join_the_blend_of_awkward_series(inline, exported):
    save("spaces/mean.toml", 'preprocess = "history"\nestimator.regression = "latest.Mean"\n')
    code = "import numpy as np\nclass Mean:\n    def forecast(self, histories, horizon):\n"
    save(
        "spaces/latest.py",
        code + "        return [[np.nanmean(each.values)] * horizon for each in histories]\n",
    )
    table = make_demand(3, 1, 50)[["shop", "day", "sold"]].drop(
        index=[10, 48, *range(50, 90), *range(120, 150)]
    )
    keywords = {
        "time_column": "day",
        "series": "shop",
        "horizon": 7,
        "spaces": "spaces",
        "trials": 1,
        "folds": 2,
    }
    run = harness.compare(table, "sold", models="ets,theta,mean,chronos", out="run", **keywords)
    rows = board()
    assert (rows.status.drop("chronos") == "ok").all() and rows.status["chronos"] == "skipped"
    assert max(rows.cv["ets"], rows.cv["theta"]) < rows.cv["mean"]
    with pytest.warns(UserWarning, match=r"no forecast for 1 series \(shop 2\)"):
        forecast = run.forecast(model="mean")
    assert forecast.sold.tolist() == pytest.approx(table.groupby("shop").sold.mean()[:2].repeat(7).tolist())
    rows = forecast[["shop", "day"]]
    assert exported(run, "ensemble").predict(rows).sold.tolist() == pytest.approx(
        run.predict(rows, "ensemble")
    )


def test_with_quantiles_weights_and_several_targets(inline, exported):
    train, test = (each.assign(w=each.item) for each in (TRAIN, NEXT))
    whole = harness.compare(
        train, ["sold", "visits"], test=test, weight="w", quantiles=[0.2, 0.9], out="run", **QUICK
    )
    run, forecast = whole["sold"], whole.forecast()
    assert list(forecast) == [*KEYS, "sold_q0.2", "sold_q0.9", "visits_q0.2", "visits_q0.9"]
    for table in (pd.read_csv("run/submission.csv"), exported(whole).predict(FUTURE)):
        assert list(table) == list(forecast) and np.allclose(table.iloc[:, 3:], forecast.iloc[:, 3:])
    losses = [
        mean_pinball_loss(test.sold, forecast[f"sold_q{q}"], alpha=q, sample_weight=test.w)
        for q in (0.2, 0.9)
    ]
    assert run.summary["test"] == pytest.approx(np.mean(losses)) and run.summary["beats_baseline"]
    held_out = run.oof()
    under = (held_out.actual <= held_out["sold_q0.9"]).mean()
    assert 0.8 < under < 0.97 and f"{under:.1%}" in Path("run/targets/sold/leaderboard.md").read_text()


@pytest.mark.slow
def test_with_a_users_model_constraints_a_lookup_table_and_another_metric(inline):
    keywords = QUICK | {"models": "additive", "monotone": "promo:+", "protected": "region", "metric": "rmsle"}
    sizes = {"shops": pd.DataFrame({"shop": ["shop 0", "shop 1"], "floor": [80.5, 300.5]})}
    run = harness.compare(TRAIN, "sold", test=NEXT, related=sizes, estimators=MINE, **keywords)
    assert run.leaderboard.set_index("model").status["mine"] == "unconstrained" and len(run.groups) == 2
    assert run.summary["test"] == pytest.approx(root_mean_squared_log_error(NEXT.sold, run.forecast().sold))
    assert (run.forecast(FUTURE.assign(promo=1)).sold > run.forecast(FUTURE.assign(promo=0)).sold).all()


def test_a_sample_submission_of_future_rows_is_the_test_file_and_its_shape_is_kept(cli):
    sample = NEXT[["day", "item", "shop"]].assign(day=NEXT.day.dt.strftime("%Y/%m/%d"), sold=0)[::-1]
    save("train.csv", TRAIN[[*KEYS, "sold"]])
    flags = "--train train.csv --target sold --time-column day --models ridge --trials 1"
    cli(
        f"init {flags.partition(' --models')[0]} --sample-submission {save('sample.csv', sample)} --to d.toml"
    )
    cli("all --dataset d.toml --models ridge --trials 1 --out run")
    submission = pd.read_csv("run/submission.csv")
    assert (submission.iloc[:, :3].to_numpy() == sample.iloc[:, :3].to_numpy()).all() and summary()[
        "test"
    ] is None
    assert submission.sold[::-1].tolist() == pytest.approx(harness.load("run").forecast().sold.tolist())
    before = board().cv
    cli("search --out run")
    assert harness.load("run").leaderboard.cv.tolist() == pytest.approx(before.tolist())


@pytest.mark.parametrize("asked", [{}, {"quantiles": 0.9}, {"metric": "poisson_deviance"}])
def test_without_a_horizon_nothing_beats_the_baseline_unless_it_beats_the_seasonal_rule(inline, asked):
    random, quarters = np.random.default_rng(0), pd.date_range("2005-01-01", periods=48, freq="QS")
    table = pd.MultiIndex.from_product([list("abcdef"), quarters], names=["region", "quarter"]).to_frame(
        index=False
    )
    table["trips"] = np.tile(random.uniform(50, 400, (6, 4)), 12).ravel() + random.normal(size=len(table))
    run = harness.compare(table, "trips", time_column="quarter", models="ridge", trials=1, out="run", **asked)
    assert run.summary["model"] == "baseline" and not run.summary["beats_baseline"]
    assert "seasonal naive rule" in Path("run/leaderboard.md").read_text()
    last = table[table.quarter.dt.year == 2016]
    assert run.predict(last.assign(quarter=last.quarter + pd.DateOffset(years=1))) == pytest.approx(
        last.trips, abs=3
    )
