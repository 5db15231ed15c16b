"""What the generated columns hold, and that none of them knows the future."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from harness.tables.files import frames
from harness.tables.files.cells import Expected
from harness.tables.files.frames import read_frame
from harness.tables.related import sources, sql
from harness.tables.related.joining import Joiner
from tests.shop import DAY, make_shop, read_with, summaries
from tests.support import save


def by_hand(each, events, time, cutoff):
    """One summary of one row's earlier events, by its definition."""

    def within(made, ticks):
        part = events[events.known >= cutoff - pd.Timedelta(ticks, "us")] if ticks else events
        values = part[made.column] if made.column else None
        last = None if values is None else values[part.known == part.known.max()].dropna()
        return {
            "count": lambda: len(part),
            "times": lambda: part.known.nunique(),
            "sum": lambda: values.sum(),
            "ratio": lambda: values.sum() / (part[made.divisor.column].sum() or np.nan),
            "mean": lambda: values.mean(),
            "min": lambda: values.min(),
            "max": lambda: values.max(),
            "share": lambda: (values == made.level).mean(),
            "last": lambda: last.mean() if values.dtype.kind in "fi" else last.min(),
            "since_last": lambda: (time - part.ordered.max()) / DAY,
            "since_first": lambda: (time - part.ordered.min()) / DAY,
        }[made.statistic]()

    value = within(each, each.window)
    if each.against:
        return value - within(each, each.against) * (
            1 if each.statistic == "mean" else each.window / each.against
        )
    if each.per:
        per = pd.Timedelta(each.per, "us")
        return value * (per / max(per, cutoff - events.ordered.min()))
    return value


def generated(history, rows, **tables):
    with Joiner(history, tables) as joiner:
        cells = joiner.add(read_frame(rows, history.dialect, Expected()))
    return cells.frame[[each.name for each in history.generated]].reset_index(drop=True)


@pytest.mark.parametrize(("by_day", "gap", "hour"), [(False, None, 0), (True, None, 15), (True, "3d", 0)])
@pytest.mark.slow(one_in=3)
def test_every_summary_equals_its_definition(by_day, gap, hour):
    shop = make_shop(30, 3, every=10, by_day=by_day)
    orders = pd.concat([shop.orders, shop.orders[::2].assign(amount=7.25, channel="web")])
    rows = shop.rows.assign(date=shop.rows.date + pd.Timedelta(hours=hour))
    inputs = read_with(rows, {"orders": orders, "products": shop.products}, gap=gap, known_after="0")
    events = orders.merge(shop.products).assign(known=lambda table: table.ordered)
    events["known"] += (DAY - pd.Timedelta(1, "us")) * int(by_day)
    assert len({each.statistic for each in inputs.history.generated}) == 11
    for number, row in rows[::7].iterrows():
        cutoff = row.date - pd.Timedelta(3 if gap else 0, "D")
        own = events[(events.customer_id == row.customer_id) & (events.known < cutoff)]
        expected = {each.name: by_hand(each, own, row.date, cutoff) for each in inputs.history.generated}
        assert summaries(inputs).iloc[number].to_dict() == pytest.approx(expected, abs=1e-5, nan_ok=True)


@pytest.mark.parametrize("by_day", [False, True])
def test_events_at_or_after_a_rows_time_never_change_its_columns(by_day):
    shop, random = make_shop(40, by_day=by_day), np.random.default_rng(0)
    returns = shop.orders.reset_index(names="order_id")
    orders, returns = (
        returns,
        returns[["order_id"]].assign(returned=returns.ordered + 9 * DAY, refund=returns.amount)[::3],
    )
    history = read_with(shop.rows, {"orders": orders, "products": shop.products, "returns": returns}).history
    for date in shop.rows.date.unique()[[1, 3]]:
        rows = shop.rows[shop.rows.date == date].assign(
            date=date + pd.Timedelta(hours=int(random.integers(24)))
        )
        time = rows.date.iloc[0].normalize() if by_day else rows.date.iloc[0]
        is_later = orders.ordered >= time
        at_once = orders.sample(30, random_state=1).assign(
            ordered=time, amount=1e9, order_id=np.arange(30) - 99
        )
        changed = orders.assign(
            amount=orders.amount.mask(is_later, -5e7), channel=orders.channel.mask(is_later, "web")
        )
        usual = generated(history, rows, orders=orders, returns=returns)
        for other in (orders[~is_later], pd.concat([changed, at_once]).sample(frac=1, random_state=0)):
            assert generated(history, rows, orders=other, returns=returns[returns.returned < time]).equals(
                usual
            )
        one_earlier = at_once.assign(ordered=time - (DAY if by_day else pd.Timedelta(1, "s")))
        assert not generated(history, rows, orders=pd.concat([orders, one_earlier]), returns=returns).equals(
            usual
        )


def test_a_row_gets_the_same_columns_alone_and_the_exported_sql_gives_them_too():
    shop = make_shop(30, 3)
    odd = {"amount": 'a"; DROP TABLE rows; --', "channel": "select"}
    orders = shop.orders.replace({"web": "it's $1 ?"}).rename(columns=odd)
    tables = {"orders": orders, "products": shop.products, "the customers": shop.customers}
    history = read_with(shop.rows, tables).history
    whole = generated(history, shop.rows, orders=orders)
    assert "orders: share of select = it's $1 ?, all time" in whole
    assert generated(history, shop.rows[50:51], orders=orders).equals(whole[50:51].reset_index(drop=True))
    with duckdb.connect() as database:
        for name, table in (tables | {"rows": shop.rows}).items():
            database.register(name, table)
        found = database.sql(sql.script(history)).df()
    pd.testing.assert_frame_equal(found, pd.concat([shop.rows, whole], axis=1), check_dtype=False)


def messy(table, key="customer_id"):
    spellings = [lambda n: f"{n:03}", lambda n: f" {n} ", lambda n: f"{n}.0", str]
    return table.assign(**{key: [spellings[place % 4](n) for place, n in enumerate(table[key])]})


@pytest.mark.slow
def test_the_way_that_a_table_is_saved_changes_no_column(monkeypatch):
    shop = make_shop(30, 3, by_day=True)
    clean = summaries(read_with(shop.rows, {"orders": shop.orders, "products": shop.products}))
    products = shop.products.assign(product_id=shop.products.product_id.str.replace("P", "p "))
    orders = messy(shop.orders).rename(columns={"customer_id": "Customer ID"})
    orders["channel"] = [cell.upper() if n % 3 else cell for n, cell in enumerate(orders.channel)]
    typed = orders.replace({"web": "Web.", "shop": "\uff53\uff48\uff4f\uff50"})
    text = "Orders of the year\n\n" + typed.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    assert summaries(read_with(messy(shop.rows), {"orders": text, "products": products})).equals(clean)

    # A large Parquet file is read in place, with its dates as dates or as text.
    monkeypatch.setattr(sources, "LARGE_ROWS", 100)
    monkeypatch.setattr(sources, "_HEAD_ROWS", 200)
    monkeypatch.setattr(frames, "LARGE_ROWS", 100)
    for dates in (
        orders.ordered,
        orders.ordered.dt.date,
        orders.ordered.astype(str),
        orders.ordered.dt.strftime("%d %b %Y"),
    ):
        orders.assign(ordered=dates).to_parquet(file := save("a [1]*.parquet", b""))
        assert summaries(read_with(shop.rows, {"orders": file, "products": products})).equals(clean)


@pytest.mark.slow
def test_times_with_a_zone_are_read_by_the_clock_of_rows_that_have_none(monkeypatch):
    shop = make_shop(30, 3)
    clean = summaries(read_with(shop.rows, {"orders": shop.orders}))
    zoned = shop.orders.assign(ordered=shop.orders.ordered.dt.tz_localize("Asia/Tokyo"))
    assert summaries(read_with(shop.rows, {"orders": zoned})).equals(clean)
    monkeypatch.setattr(sources, "LARGE_ROWS", 100)
    zoned.to_parquet(file := save("orders.parquet", b""))
    assert summaries(read_with(shop.rows, {"orders": file})).equals(clean)


@pytest.mark.parametrize(("unit", "shortest", "longest"), [("min", "minutes", "hour"), ("D", "days", "days")])
def test_windows_follow_the_pace_of_the_events(unit, shortest, longest):
    shop, start = make_shop(40), pd.Timestamp("2024-01-01")
    rows, orders = (
        table.assign(**{name: start + pd.to_timedelta((table[name] - start) / DAY, unit).dt.round("s")})
        for table, name in ((shop.rows, "date"), (shop.orders, "ordered"))
    )
    counts = [
        name
        for name in summaries(read_with(rows, {"orders": orders}))
        if name.startswith("orders: count, last")
    ]
    assert len(counts) >= 2 and counts[0].endswith(shortest) and counts[-1].endswith(longest)


def test_the_main_table_is_its_own_history_and_no_row_sees_its_own_outcome():
    random = np.random.default_rng(0)
    results = pd.DataFrame(
        {"driver_id": np.tile(np.arange(20), 15), "season": np.repeat(np.arange(2000, 2015), 20)}
    )
    results["y"] = (results.driver_id + random.normal(size=300)).round(2)
    people = pd.DataFrame({"driver_id": np.arange(20), "birth_year": 1970 + np.arange(20) % 7})
    found = read_with(results, {"results": results, "people": people}, time_column="season").data.features
    assert "results: count, all time" not in found  # It only counts the seasons.
    assert found["results: last y"].equals(results.groupby("driver_id").y.shift())
    assert (
        found["people: years since birth_year"].tolist()
        == (results.season - 1970 - results.driver_id % 7).tolist()
    )
    later = read_with(results, {"results": results}, time_column="season", known_after=2).data.features
    assert later["results: last y"].equals(results.groupby("driver_id").y.shift(2))


def test_a_lookup_table_is_joined_and_a_dated_one_only_once_its_date_has_passed():
    shop = make_shop(40)
    regions = pd.DataFrame({"region": ["North", "South"], "shops": [3, 8]})
    left = shop.customers[["customer_id"]].assign(left_on=shop.rows.date[0] + shop.customers.index * 3 * DAY)
    left["visits"] = np.arange(40) + 0.5
    tables = {"regions": regions, "customers": shop.customers, "left": left}
    found = read_with(shop.rows, tables).data.features
    expected = shop.rows.merge(shop.customers, how="left").merge(left, "left", "customer_id")
    assert found.income.equals(expected.income) and found.shops.tolist() == [
        3 if r == "north" else 8 for r in expected.region
    ]
    has_passed = expected.left_on < expected.date
    assert found["left: visits"].equals(expected.visits_y.where(has_passed))
    assert found["left: days since left_on"].equals(
        ((expected.date - expected.left_on) / DAY).where(has_passed)
    )


def test_the_lines_of_an_order_take_its_time_even_if_they_name_the_customer():
    shop = make_shop(30, 3)
    orders = shop.orders[["customer_id", "ordered"]].reset_index(names="order_id")
    lines = pd.concat([orders.assign(price=shop.orders["items"] + 0.5)] * 2).drop(columns="ordered")
    found = summaries(read_with(shop.rows, {"lines": lines, "orders": orders}))
    assert found["lines: count, all time"].equals(2 * found["orders: count, all time"])


def test_a_protected_column_is_not_summarised_and_can_come_from_a_lookup_table():
    shop = make_shop(30, 3)
    orders = shop.orders.merge(shop.customers[["customer_id", "region"]])
    links = {"customers": {"on": "customer_id"}}
    data = read_with(
        shop.rows, {"orders": orders, "customers": shop.customers}, links, protected=["region"]
    ).data
    assert list(data.protected) == ["region"] and not any("region" in name for name in data.features)
