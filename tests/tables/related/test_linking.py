"""How related tables are linked and rows held out, and what is refused."""

import re
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from harness import InputError
from tests.shop import DAY, make_shop, read_with, summaries
from tests.support import inputs_of, make_table, save

SHOP = make_shop(40)
ROWS, ORDERS = SHOP.rows, SHOP.orders
LATEST = ROWS[ROWS.date == ROWS.date.max()]
REFUSED = {
    "no time in the main table": (
        LATEST.drop(columns="date"),
        ORDERS,
        "main table has no time.*--came-first orders",
    ),
    "no time in the events": (
        ROWS,
        ORDERS.drop(columns="ordered"),
        "repeats .* has no dates.*--came-first orders",
    ),
    "two times in the main table": (
        ROWS.assign(seen=ROWS.date - DAY),
        ORDERS,
        "several: 'date', 'seen'.*--time-column",
    ),
    "two times in the events": (ROWS, ORDERS.assign(sent=ORDERS.ordered + DAY), 'time = "ordered"'),
    "a row with no time": (ROWS.assign(date=ROWS.date.mask(ROWS.index == 3)), ORDERS, "line 5.*needs a time"),
    "two keys": (ROWS, ORDERS.assign(visits=1), "unclear: it shares the columns 'customer_id', 'visits'"),
    "no key": (ROWS, ORDERS.rename(columns={"customer_id": "buyer_id"}), 'on = { customer_id = "buyer_id" }'),
    "each table's own id": (
        ROWS.rename(columns={"customer_id": "id"}),
        ORDERS.reset_index(names="id"),
        'own id.*on = { id = "customer_id" }',
    ),
    "no match": (
        ROWS,
        ORDERS.assign(customer_id="C" + ORDERS.customer_id.astype(str)),
        "such as '1'.*such as 'c1'",
    ),
    "only later events": (ROWS, ORDERS.assign(ordered=ORDERS.ordered + 999 * DAY), "from before its 'date'"),
    "events that end early": (ROWS, ORDERS[ORDERS.ordered < "2024-06-01"], "orders is stale"),
    "keys that differ in case alone": (
        ROWS.assign(customer_id=ROWS.customer_id.astype(str).replace({"1": "aB", "2": "Ab"})),
        ORDERS,
        "keys 'Ab' and 'aB'",
    ),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_an_unclear_or_unsafe_link_is_refused_with_its_remedy(fault):
    rows, orders, message = REFUSED[fault]
    with pytest.raises(InputError, match=f"(?s){message}"):
        read_with(rows, {"orders": orders})


@pytest.mark.parametrize("fault", ["two times in the events", "two keys", "no key", "each table's own id"])
@pytest.mark.slow(one_in=4)
def test_the_lines_that_an_error_shows_settle_the_link(fault):
    rows, orders, _ = REFUSED[fault]
    with pytest.raises(InputError) as error:
        read_with(rows, {"orders": orders})
    links = tomllib.loads(str(error.value).partition("\n\n")[2])["related"]
    expected = summaries(read_with(ROWS, {"orders": ORDERS}))["orders: days since the last"]
    assert summaries(read_with(rows, {"orders": orders}, links))["orders: days since the last"].equals(
        expected
    )


def test_a_second_step_that_would_multiply_rows_is_refused():
    with pytest.raises(InputError, match=r"would multiply their rows.* 'p0' is in 2 rows"):
        read_with(ROWS, {"orders": ORDERS, "products": pd.concat([SHOP.products, SHOP.products[:1]])})


def test_a_table_that_only_some_rows_have_may_be_from_later_and_needs_a_time():
    orders, rows = ORDERS.reset_index(names="order_id"), LATEST.drop(columns="date")
    returns = {"orders": orders, "returns": orders[["order_id"]].assign(refund=orders["items"] / 3)[::3]}
    with pytest.raises(InputError, match=r"only 33% of the rows of orders.*--came-first returns"):
        read_with(ROWS, returns)
    told = summaries(read_with(ROWS, returns, came_first=["returns"]))
    assert (told["returns: count, all time"] <= told["orders: count, all time"]).all()
    dated = SHOP.customers.assign(cancelled=ROWS.date[0] + SHOP.customers.index * DAY)
    with pytest.raises(InputError, match="main table has no time"):
        read_with(rows, {"cancellations": dated[::2]})
    for table in (dated, dated[::2].rename(columns={"cancelled": "signup_date"})):
        assert "income" in read_with(rows, {"customers": table}).data.features


def test_the_users_word_lets_a_row_see_later_events_with_a_warning():
    (warning,) = read_with(ROWS, {"orders": ORDERS}, came_first=["orders"]).warnings
    assert f"{(ORDERS.ordered > ROWS.date.max()).mean():.1%} of its rows are dated after" in warning
    days = pd.DataFrame({"date": ROWS.date.unique(), "offers": [1, 0, 2, 5, 3]})
    with pytest.raises(InputError, match='on = "date"'):
        read_with(ROWS, {"days": days})
    inputs = read_with(ROWS, {"days": days}, {"days": {"on": "date"}}, time_column="date")
    assert "offers" in inputs.data.features and "that very time" in inputs.warnings[0]


def test_flags_take_names_with_commas_and_a_workbook_gives_the_sheet_of_the_tables_name():
    with pd.ExcelWriter("book.xlsx") as book:
        SHOP.customers.to_excel(book, sheet_name="people", index=False)
        ORDERS.to_excel(book, sheet_name="Orders", index=False)
    count, mean = "orders: count, all time", "orders: mean of items, all time"
    flags = {"monotone": f"{count}:-,visits:+", "keep": [f"{mean},date"]}
    data = read_with(ROWS, {"orders": Path("book.xlsx")}, **flags).data
    assert data.constraints.signs == {count: -1, "visits": 1}
    assert {count, mean, "date"} <= set(data.features) - set(data.candidates)


def test_events_that_came_first_need_no_time_on_either_side():
    rows, expected = LATEST.drop(columns="date"), ORDERS.groupby("customer_id").size()
    for orders in (ORDERS, ORDERS.drop(columns="ordered")):
        inputs = read_with(rows, {"orders": orders}, came_first=["orders"])
        assert (
            summaries(inputs).iloc[:, 0].tolist() == expected.reindex(rows.customer_id, fill_value=0).tolist()
        )
        assert inputs.rows.metadata.times is None
    with pytest.raises(InputError, match="Did you mean 'orders'"):
        read_with(rows, {"orders": ORDERS}, came_first=["order"])


def test_folds_go_in_time_order_and_the_key_is_no_feature():
    inputs = read_with(ROWS, {"orders": ORDERS.assign(customer_id=ORDERS.customer_id)})
    assert [(each.kind, each.column, each.undo) for each in inputs.decisions] == [
        ("time", "date", "--shuffle")
    ]
    splits = list(inputs.rows.splits())
    assert len(splits) == 4 and all(ROWS.date[train].max() < ROWS.date[new].min() for train, new in splits)
    shuffled = read_with(ROWS, {"orders": ORDERS}, shuffle=True)
    assert shuffled.rows.metadata.times is None and summaries(shuffled).equals(summaries(inputs))
    many = make_shop(60, 2)
    assert not {"customer_id", "date"} & set(read_with(many.rows, {"orders": many.orders}).data.features)


@pytest.mark.parametrize("flags", [{}, {"time_column": "date"}])
def test_rows_of_one_date_are_held_out_at_random(flags):
    inputs = read_with(LATEST, {"orders": ORDERS}, **flags)
    assert inputs.rows.metadata.times is None and inputs.fold_plan.folds == 5


def test_rows_whose_outcome_was_not_yet_known_do_not_train_or_become_events():
    shop = make_shop(60, dates=16, every=7)
    inputs = read_with(
        shop.rows,
        {"orders": shop.orders, "before": shop.rows.rename(columns={"y": "left", "visits": "calls"})},
    )
    assert inputs.settings.known_after == "28d" and inputs.decisions[1].undo == "--known-after 0"
    dates = shop.rows.date
    assert {dates[new].min() - dates[train].max() for train, new in inputs.rows.splits()} == {28 * DAY}
    assert summaries(inputs)["before: last left"].equals(shop.rows.groupby("customer_id").y.shift(4))
    undone = read_with(shop.rows, {"orders": shop.orders}, known_after="0")
    assert {dates[new].min() - dates[train].max() for train, new in undone.rows.splits()} == {7 * DAY}
    unrelated = shop.rows.assign(y=np.random.default_rng(0).permutation(shop.rows.y))
    assert read_with(unrelated, {"orders": shop.orders}).settings.known_after is None


def test_a_summary_that_says_much_is_no_leak_but_a_looked_up_column_can_be():
    shop = make_shop(120, 1)
    recent = shop.orders[shop.orders.ordered.between(shop.rows.date[0] - 30 * DAY, shop.rows.date[0])]
    rows = shop.rows.assign(y=shop.rows.customer_id.isin(recent.customer_id) * 1)
    customers = shop.customers.assign(status=np.where(rows.y, "stayed", "left"))
    decisions = read_with(rows, {"orders": shop.orders, "customers": customers}).decisions
    assert [(each.kind, each.column) for each in decisions] == [("leak", "status")]


def database(name, **tables):
    if name.endswith("duckdb"):
        with duckdb.connect(name) as connection:
            for title, table in tables.items():
                connection.from_df(table).create(title)
    else:
        with closing(sqlite3.connect(name)) as connection:
            for title, table in tables.items():
                table.to_sql(title, connection, index=False)
    return Path(name)


@pytest.mark.parametrize("name", ["shop.sqlite", "it's a shop.duckdb"])
@pytest.mark.slow(one_in=2)
def test_a_table_of_a_database_is_read_as_a_file_is_and_the_run_copies_only_that(name, cli):
    file = database(name, customers=ROWS, orders=ORDERS, secrets=pd.DataFrame({"pin": ["hush-hush"]}))
    before, expected = file.read_bytes(), summaries(read_with(ROWS, {"orders": ORDERS}))
    assert summaries(read_with(ROWS, {"orders": Path(f"{name}:Orders")})).equals(expected)
    flags = ["--train", f"{name}:customers", "--target", "y", "--related", f"{name}:orders"]
    for _ in range(2):  # The second goes on with the first.
        cli(["all", *flags, "--models", "ridge", "--trials", "1"])
    cli(["predict", f"{name}:customers", "--to", "p.csv", *flags])
    assert len(pd.read_csv("p.csv")) == len(ROWS) and file.read_bytes() == before
    assert not any(b"hush" in each.read_bytes() for each in Path("reports/customers").rglob("*.*"))
    assert "must name a CSV file" in cli(["predict", f"{name}:customers", "--to", name, *flags], 2).err
    for table, message in {
        name: "with the tables customers, orders",
        f"{name}:order": "Did you mean 'orders'",
    }.items():
        with pytest.raises(InputError, match=message):
            inputs_of(Path(table))


@pytest.mark.parametrize("name", ["absent.sqlite", "text.db"])
def test_a_database_that_cannot_be_read_is_refused_and_not_created(name):
    save("text.db", "a,b\n1,2\n")
    with pytest.raises(InputError, match="Cannot read"):
        inputs_of(Path(f"{name}:orders"))
    assert not Path("absent.sqlite").exists()


LOOKING_UP = """\
import pandas as pd

ORDERS = pd.read_{reader}({path!r})
ORDERS["ordered"] = pd.to_datetime(ORDERS.ordered)

def derive(table):
    pairs = table.reset_index().merge(ORDERS, on="customer_id")
    return table.assign(spent=pairs[{condition}].groupby("index").amount.sum())
"""


def with_lookup(rows, condition, path="orders.csv", **flags):
    orders = make_shop(40, by_day=True).orders
    reader = "parquet" if path.endswith("parquet") else "csv"
    getattr(orders, f"to_{reader}")(path, index=False)
    code = LOOKING_UP.format(reader=reader, path=path, condition=condition)
    return inputs_of(rows, features=save("features.py", code), **flags)


@pytest.mark.parametrize("path", ["orders.csv", "orders.parquet", "FULL"])
def test_a_features_file_may_read_only_earlier_events(path):
    path = str(Path("orders.csv").resolve()) if path == "FULL" else path
    for condition in ("pairs.amount > 0", "pairs.ordered <= pairs.date"):
        with pytest.raises(InputError, match=r"sees the future: its column 'spent'.*--related"):
            with_lookup(ROWS, condition, path)
    inputs = with_lookup(ROWS, "pairs.ordered < pairs.date", path)
    assert inputs.settings.time_column == "date" and "spent" in inputs.data.features


def test_a_features_file_that_reads_events_needs_a_time_unless_they_came_first():
    rows = LATEST.drop(columns="date")
    with pytest.raises(InputError, match=re.escape("has no time") + ".*--came-first orders.csv"):
        with_lookup(rows, "pairs.amount > 0")
    assert "spent" in with_lookup(rows, "pairs.amount > 0", came_first=["orders.csv"]).data.features


def test_a_features_file_cannot_reach_the_future_through_duckdb():
    save("orders.csv", ORDERS)
    code = """\
        import duckdb
        def derive(table):
            totals = duckdb.connect().sql("select customer_id, max(amount) from 'orders.csv' group by 1")
            return table.assign(most=table.customer_id.map(dict(totals.fetchall())))
        """
    with pytest.raises(InputError, match="sees the future"):
        inputs_of(ROWS, features=save("f.py", code))


def test_a_features_file_may_look_up_the_rate_of_a_rows_own_day_and_not_the_next():
    days = pd.date_range("2024-01-01", periods=160)
    save("rates.csv", pd.DataFrame({"day": days, "rate": np.arange(160) % 9 / 7}))
    code = """\
        import pandas as pd
        def derive(table):
            rates = pd.read_csv("rates.csv", index_col="day", parse_dates=True).rate
            return table.assign(rate=(table.sold + pd.Timedelta(days=AHEAD)).map(rates))
        """
    rows = make_table().assign(sold=days[:150])
    assert not inputs_of(rows, features=save("f.py", code.replace("AHEAD", "0"))).decisions
    with pytest.raises(InputError, match="sees the future"):
        inputs_of(rows, features=save("f.py", code.replace("AHEAD", "1")))
