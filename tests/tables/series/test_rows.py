"""How a table of series becomes a forecast's rows, and what those may know."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness.base.errors import InputError
from harness.question.forecast_rows import Parts
from harness.tables.files.frames import frame_cells, storable
from tests.demand import SERIES, make_demand, split
from tests.support import inputs_of, said, save


def read(table, **settings):
    return inputs_of(table, "sold", **SERIES | {"horizon": 7, "known": "promo"} | settings)


def awkward(seed):
    """It has missing steps, a series that starts late, one that has ended, and one of zeros."""
    table, random = make_demand(3, 2, 90, seed), np.random.default_rng(seed)
    place, series = table.index % 90, table.index // 90
    table.loc[series == 3, "sold"] = random.poisson(0.1, 90)
    return table[
        (random.random(len(table)) > 0.1) & ((series != 1) | (place > 60)) & ((series != 2) | (place < 40))
    ]


@pytest.mark.parametrize("seed", range(3))
def test_values_after_an_origin_never_change_the_columns_of_a_forecast_from_it(seed):
    table, random = awkward(seed), np.random.default_rng(seed)
    before = read(table)
    parts = Parts(*before.data.y.T)
    origin = random.choice(parts.origin[before.data.folds >= 0])
    is_later = table.day > table.day.min() + pd.Timedelta(days=origin)
    junk = {
        name: table[name].mask(is_later, random.integers(0, 900, len(table))) for name in ("sold", "visits")
    }
    after = read(table.assign(**junk))
    is_before = parts.origin <= origin
    assert after.data.features[is_before].equals(before.data.features[is_before])
    assert not after.data.features[~is_before].equals(before.data.features[~is_before])


def test_a_fold_trains_on_nothing_after_its_first_origin_and_scores_whole_horizons():
    rows = read(make_demand()).rows
    parts = Parts(*rows.y.T)
    for train, scored in rows.splits():
        assert (parts.origin + parts.step)[train].max() == parts.origin[scored].min()
        assert np.ptp(np.bincount(parts.step[scored].astype(int))[1:]) == 0 and parts.step[scored].max() == 7


def test_a_new_row_gets_the_columns_that_it_would_have_had_in_training(monkeypatch):
    monkeypatch.setattr("harness.tables.dataset.forecasting.KEPT_STEPS", 0)  # So the history is cut.
    table = make_demand(1, 2, 200)
    whole, (train, later) = read(table), split(table, 7)
    parser = read(train).data.parser
    assert parser.history.panel.values.shape[1] < 150
    parts = Parts(*whole.data.y.T)
    expected = whole.data.features[parts.origin == 192].reset_index(drop=True).drop(columns="(origin)")
    for rows in (later, later[["shop", "item", "day", "promo"]]):
        found = parser.read(frame_cells(rows, "new")).features
        pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-6)


def test_only_known_and_constant_columns_are_features_of_their_own_step():
    code = """
        def derive(table):
            return table.assign(busy=table.visits > 300, day_off=table.day.dt.day_of_week + table.promo)
    """
    data = read(make_demand(), features=save("features.py", code)).data
    own = {name for name in data.features if ":" not in name and "(" not in name}
    assert own == {"shop", "item", "region", "promo", "day_off"}
    assert [data.roles[name].name for name in ("visits", "busy")] == ["past", "past"]


@pytest.mark.parametrize(
    "changed",
    [
        lambda table: table.sample(frac=1, random_state=0).sort_values(["shop", "item"], kind="stable"),
        lambda table: table.assign(day=table.day.dt.strftime("%d/%m/%Y")),
        lambda table: table.assign(day=table.day.dt.strftime("%Y%m%d")),
        lambda table: table.assign(day=table.day.dt.tz_localize("Europe/Berlin")),
        lambda table: table.assign(shop=table.shop.mask(table.index % 9 == 5, table.shop.str.upper())),
    ],
)
def test_the_same_series_written_another_way_give_the_same_rows(changed):
    table = make_demand()
    assert np.array_equal(read(changed(table)).data.y, read(table).data.y)


@pytest.mark.parametrize("form", ["{0.year} Q{0.quarter}", "Q{0.quarter}-{0.year}", "{0:%Y %b}"])
def test_quarters_are_read_as_people_write_them(form):
    quarters = pd.date_range("2010-01-01", periods=40, freq="QS")
    table = pd.DataFrame({"day": [form.format(each) for each in quarters], "sold": np.arange(40) % 4 + 0.5})
    history = inputs_of(table, "sold", time_column="day", horizon=4).data.parser.history
    assert history.panel.season == 4 and history.next_rows(history.live()).day[0] == pd.Timestamp(
        "2020-01-01"
    )


@pytest.mark.parametrize("frequency", ["h", "D"])
def test_a_named_time_zone_is_kept_through_a_change_of_the_clocks(frequency):
    times = pd.date_range(end="2024-10-28", periods=130, freq=frequency, tz="Europe/Berlin")
    storable(pd.DataFrame({"day": times[:100], "sold": np.arange(100) + 0.5}), "").to_parquet("t.parquet")
    history = inputs_of(Path("t.parquet"), "sold", time_column="day", horizon=30).data.parser.history
    assert history.next_rows(history.live()).day.astype(str).tolist() == times[100:].astype(str).tolist()


def test_names_that_are_equal_only_as_numbers_are_two_series_and_a_lost_zero_still_finds_one():
    table = make_demand(3, 1).replace({"shop 0": "007", "shop 1": "7", "shop 2": "08"})
    history = read(table).data.parser.history
    rows = frame_cells(pd.DataFrame({"shop": [7, 8], "item": 1, "day": "2024-05-01"}), "new")
    assert len(history.live()) == 3 and history.locate(rows, [])[0].tolist() == [1, 2]


def test_the_hour_that_comes_twice_is_averaged():
    hours = pd.date_range("2023-10-20", periods=400, freq="h", tz="Europe/Berlin").tz_localize(None)
    found = inputs_of(
        pd.DataFrame({"day": hours, "sold": np.arange(400) + 0.25}), "sold", time_column="day", horizon=24
    )
    assert "comes twice" in said(found) and 218.75 in found.data.panel.values


def test_series_that_end_at_their_own_times_go_on_from_there():
    table = make_demand(4, 1, 150)
    table = table[table.index % 150 < 150 - 20 * (table.index // 150)]
    history = read(table).data.parser.history
    first = history.next_rows(history.live()).groupby("shop").day.min()
    assert (first - table.groupby("shop").day.max() == pd.Timedelta(days=1)).all()


def test_absent_rows_that_may_be_zeros_get_a_warning():
    table = make_demand()
    assert "add those rows with a 0" in said(read(table[table.index % 120 % 11 > 1]))


@pytest.mark.parametrize(
    ("changed", "settings", "message"),
    [
        (
            lambda table: pd.concat([table, table[3:4]]),
            {},
            r"shop 'shop 0', item '1', 2024-01-04 \(line 5, line 482\)",
        ),
        (None, {"series": "shop"}, "pass --series shop,item"),
        (None, {"series": [], "known": []}, "pass --series shop,item"),
        (None, {"time_column": None}, "--time-column day"),
        (None, {"horizon": None}, "Say how many steps"),
        (None, {"horizon": 100}, "Pass --horizon 78 or less"),
        (None, {"known": "sold"}, "cannot be a column for --known"),
        (None, {"known": "prmo"}, "Did you mean 'promo'"),
        (None, {"group": "region"}, "use --series"),
        (None, {"gap": "2d"}, "Add the gap"),
        (None, {"readable": True}, "cannot be printed"),
        (None, {"metric": "poisson_deviance"}, "scored by mase"),
        (None, {"metric": "accuracy"}, "numeric target"),
        (lambda table: table.assign(shop=table.shop.mask(table.index == 4)), {}, "line 6, column 'shop'"),
        (
            lambda table: table.assign(day=table.day.mask(table.index == 4, pd.Timestamp("2042-01-05"))),
            {},
            "mistyped",
        ),
    ],
)
def test_what_cannot_be_forecast_is_refused_with_its_cause(changed, settings, message):
    with pytest.raises(InputError, match=message):
        read(changed(make_demand()) if changed else make_demand(), **settings)


def test_a_test_file_of_the_next_rows_gives_the_series_the_horizon_and_the_known_columns():
    train, later = split(make_demand(), 7)
    future = later.drop(columns=["sold", "visits"])
    found = inputs_of(train, "sold", test=future)
    assert found.decisions[0].changes == {
        "horizon": 7,
        "time_column": "day",
        "series": ["shop", "item"],
        "metric": "rmse",
        "known": ["promo"],
    }
    assert (
        found.decisions[0].undo == "--horizon 0"
        and inputs_of(train, "sold", test=future, horizon=0).data.panel is None
    )
    assert inputs_of(train, "sold", test=future, **SERIES).rows.goal.metric_name == "mase"
    assert read(train, test=future, known=[]).settings.known == ["promo"]


@pytest.mark.parametrize("flags", [{}, SERIES, SERIES | {"horizon": 7}])
def test_a_test_file_with_the_target_does_not_make_its_columns_known(flags):
    train, later = split(make_demand(), 7)
    found = inputs_of(train, "sold", test=later, **flags)
    assert found.settings.horizon == 7
    assert not found.settings.known and "'promo', 'visits' are not used" in said(found)


@pytest.mark.parametrize("price", [1, 2.49])
def test_a_list_of_sales_without_its_zeros_is_refused(price):
    table = make_demand(6, 5, 90)
    means = np.geomspace(0.3, 4, 30)[table.index // 90]
    table["sold"] = np.random.default_rng(0).poisson(means) * price
    with pytest.raises(InputError, match=r"list of sales.*--keep sold"):
        read(table[table.sold > 0])
    assert "taken as unknown, and not as 0" in said(read(table[table.sold > 0], keep="sold"))
    by_chance = table.assign(sold=table.sold + 50).sample(frac=0.8, random_state=0).sort_index()
    assert "Such steps are taken as unknown" in said(read(by_chance))


def test_a_test_file_that_is_a_random_or_a_long_part_makes_no_forecast():
    table = make_demand().drop(columns="visits")
    for train, test in (split(table, 40), (table[table.index % 7 > 0], table[table.index % 7 == 0])):
        assert inputs_of(train, "sold", test=test).data.panel is None
