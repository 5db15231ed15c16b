"""Whole runs with related tables, and all that is done with them afterwards."""

import pickle
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error

import harness
from harness.fitting.results import Proposal
from harness.kinds.numbers import Mean
from harness.prepare.families import plan_families
from harness.prepare.request import resolve_request
from harness.question.rows import RowMetadata, Rows
from harness.question.truth import Goal
from harness.stats.periods import period_margins
from harness.tables.files.frames import from_bytes
from harness.train.storing import share_problem
from tests.shop import DAY, QUICK, make_shop, read_with
from tests.support import Inline, make_table, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SHOP = make_shop()
TRAIN, NEW = SHOP.split()
TODAY = {"orders": SHOP.orders}
TABLES = TODAY | {"products": SHOP.products, "customers": SHOP.customers}


@pytest.fixture
def run(inline):
    return harness.compare(TRAIN, "y", related=TABLES, metric="roc_auc", **QUICK)


@pytest.mark.slow
def test_from_the_command_line(cli):
    for name, table in (TABLES | {"train": TRAIN, "new": NEW, "orders_today": SHOP.orders}).items():
        save(f"{name}.csv", table)
    flags = "--train train.csv --target y --related orders.csv --related people=customers.csv"
    said = cli(f"all {flags} --test new.csv --metric roc_auc --models ridge --trials 1 --out run")
    page, run = Path("run/leaderboard.md").read_text(), harness.load("run")
    assert "The related table orders improves ROC AUC by" in said.out and "features file" not in page
    assert re.search(r"\| orders: \w+", page) and not run.summary["warnings"]
    of_orders, of_people = (each["columns"] for each in run.summary["related"])
    assert len(of_orders) == 10 and of_people == ["region", "income"]
    assert not list(Path("run").rglob("orders*"))

    # The lookup table is stored, and the events are not.
    Path("customers.csv").unlink()
    assert "--related orders=FILE" in cli("predict new.csv --to p.csv --out run", 2).err
    cli("predict new.csv --related orders_today.csv --to p.csv --out run")
    assert pd.read_csv("p.csv").iloc[:, -1].tolist() == pytest.approx(
        run.predict_proba(NEW, related=TODAY)[:, 1]
    )
    assert pd.read_csv("p.csv").customer_id.equals(NEW.customer_id)
    cli("features new.csv --related orders.csv --to f.csv --out run")
    cli("predict f.csv --to again.csv --out run")
    assert pd.read_csv("again.csv").equals(pd.read_csv("p.csv"))
    cli("explain new.csv --related orders.csv --to e.csv --out run")
    cli("check new.csv --related orders.csv --out run")
    assert (
        "overwrite an input" in cli("predict new.csv --related orders.csv --to orders.csv --out run", 2).err
    )
    save("longer.csv", SHOP.rows)
    assert "--related orders=FILE" in cli("refit --train longer.csv --to later --out run", 2).err
    cli("refit --train longer.csv --related orders_today.csv --to later --out run")
    assert (
        harness.load("later").summary["rows"] == len(SHOP.rows)
        and not harness.load("later").summary["warnings"]
    )

    # A run goes on while its events are the same up to its rows, and finishes even without them.
    save("orders.csv", SHOP.orders[SHOP.orders.ordered < NEW.date[0]])
    cli("search --trials 2 --out run")
    save("orders.csv", SHOP.orders[50:])
    assert "differs in the training data" in cli("search --trials 3 --out run", 2).err
    Path("orders.csv").unlink()
    assert "--related orders=FILE" in cli("search --trials 3 --out run", 2).err
    cli("search --out run")


@pytest.mark.slow
def test_init_writes_the_links_and_its_file_gives_the_same_run(cli):
    save("train.csv", TRAIN), save("data/orders.csv", SHOP.orders), save("data/products.csv", SHOP.products)
    flags = "--train train.csv --target y --related data/orders.csv --related data/products.csv"
    text = cli(f"init {flags} --to shop.toml").out
    assert '[related.orders]\nfile = "data/orders.csv"\non = "customer_id"\ntime = "ordered"\n' in text
    cli(f"all {flags} --models ridge --trials 1 --out a")
    cli("all --dataset shop.toml --models ridge --trials 1")
    assert harness.load("a").oof().equals(harness.load("reports/shop").oof())
    cli("predict train.csv --dataset shop.toml --to p.csv")
    cli(
        shlex.split(
            re.search(r"^harness (.*)", Path("a/leaderboard.md").read_text(), re.M)[1].replace(
                "all", "report"
            )
            + " --out a"
        )
    )


@pytest.mark.slow
def test_an_export_takes_the_generated_columns_and_holds_their_sql(run, exported):
    model, expected, rows = (
        exported(run),
        run.predict_proba(NEW, related=TODAY)[:, 1],
        run.features(NEW, TODAY),
    )
    assert list(rows)[:4] == list(NEW) and set(rows) - set(NEW) == set(run.summary["columns"]) - set(NEW)
    with duckdb.connect() as database:
        for name, table in (TABLES | {"rows": NEW}).items():
            database.register(name, table)
        from_sql = database.sql(Path("model/features.sql").read_text()).df()
    for table in (rows, from_sql):
        assert model.predict(table).iloc[:, -1].tolist() == pytest.approx(expected)
    assert run.pipeline().predict_proba(rows)[:, 1] == pytest.approx(expected)
    assert "features.sql" in Path("model/MODEL_CARD.md").read_text()


def test_a_pickled_run_predicts_and_holds_no_looked_up_column_that_was_dropped(inline):
    customers = SHOP.customers.assign(secret=np.arange(80) + 0.123)
    run = harness.compare(TRAIN, "y", related=TODAY | {"customers": customers}, drop="secret", **QUICK)
    sent = pickle.loads(pickle.dumps(run))
    assert (sent.predict(NEW, related=TODAY) == run.predict(NEW, related=TODAY)).all()
    copy = from_bytes(sent._stored.whole_history.links["customers"].stored)
    assert list(copy) == ["customer_id", "region", "income"]


@pytest.mark.slow
def test_todays_tables_are_refused_if_they_would_give_wrong_columns(run):
    date, orders = NEW.date[0], SHOP.orders
    faults = {
        "orders is stale: its events end at 2024-06": {"orders": orders[orders.ordered < "2024-06-20"]},
        "orders is stale": {
            "orders": pd.concat(
                [orders[orders.ordered < "2024-06-20"], orders[:1].assign(ordered=date + 9999 * DAY)]
            )
        },
        "orders starts too late": {"orders": orders[orders.ordered > date - 10 * DAY]},
        "has days alone": {"orders": orders.assign(ordered=orders.ordered.dt.normalize())},
        "No row of the main table has a match": {"orders": orders.assign(customer_id=-orders.customer_id)},
        "lacks the column 'ordered'": {"orders": orders.drop(columns="ordered")},
        "must have one row for each 'customer_id'": TODAY | {"customers": pd.concat([SHOP.customers] * 2)},
        "no related table 'sales'": {"sales": orders},
        "needs today's table of orders": {},
    }
    for message, related in faults.items():
        with pytest.raises(harness.InputError, match=message):
            run.predict(NEW, related=related)
    stale = faults["orders is stale"]
    for method in (run.explain, run.check, run.refit):
        with pytest.raises(harness.InputError, match="stale"):
            method(SHOP.rows, related=stale)


@pytest.mark.slow
def test_one_customer_needs_only_their_own_events_and_a_new_one_none(run):
    whole = run.predict_proba(NEW, related=TODAY)
    for number in (0, 5):
        own = SHOP.orders[SHOP.orders.customer_id == NEW.customer_id[number]]
        assert run.predict_proba(NEW[number : number + 1], related={"orders": own}) == pytest.approx(
            whole[[number]]
        )
    with pytest.warns(UserWarning, match="0% of the rows have a match in customers"):
        run.predict(NEW[:1].assign(customer_id=999), related=TODAY)


def test_where_only_the_future_tells_the_estimate_stays_at_chance(inline):
    estimates = []
    for seed in range(4):
        shop, random = make_shop(150, 4, seed=seed, by_day=True), np.random.default_rng(seed)
        rows = shop.rows.assign(y=random.integers(2, size=len(shop.rows)))
        told = rows[rows.y == 1].rename(columns={"date": "ordered"}).assign(amount=500, channel="refund")
        orders = pd.concat([shop.orders, told[["customer_id", "ordered", "amount", "channel"]]])
        run = harness.compare(rows, "y", related={"orders": orders}, metric="roc_auc", **QUICK)
        estimates.append(run.leaderboard.set_index("model").cv["ridge"])
    assert np.mean(estimates) == pytest.approx(0.5, abs=0.04)


def test_a_folds_choice_of_summaries_does_not_depend_on_the_labels_that_it_predicts():
    def choices(rows):
        inputs, executor = read_with(rows, TODAY, known_after="0"), Inline()
        request = resolve_request(
            {"train": Path("train.csv"), "target": "y", "models": ["ridge"], "out": "run"}
        )
        share_problem(request, inputs.table, plan_families(request, inputs.table, None), executor)
        return [executor.workspace.columns(Proposal("ridge", 0, {}), fold) for fold in range(4)]

    is_fourth = SHOP.rows.date == SHOP.rows.date.unique()[3]
    usual, flipped = choices(SHOP.rows), choices(SHOP.rows.assign(y=SHOP.rows.y ^ is_fourth))
    assert usual[:3] == flipped[:3] and usual[3] != flipped[3]


def test_a_tables_gain_is_the_difference_from_a_run_without_it(inline):
    rows = TRAIN.merge(SHOP.customers, how="left").eval("y = income + visits + 9 * y")[list(TRAIN)]
    flags = {"time_column": "date", "drop": "customer_id,date", **QUICK}
    with_it = harness.compare(rows, "y", related={"customers": SHOP.customers}, out="run", **flags)
    errors = [
        root_mean_squared_error(table.actual, table.prediction)
        for table in (with_it.oof("ridge"), harness.compare(rows, "y", **flags).oof("ridge"))
    ]
    (found,) = with_it.summary["related"]
    assert (
        found["gain"] == pytest.approx(errors[1] - errors[0])
        and 0 < found["low"] < found["gain"] < found["high"]
    )
    line = re.search(
        r"\| customers +\| +100% \| +2 of 2 \| +([\d.]+) ", Path("run/leaderboard.md").read_text()
    )
    assert float(line[1]) == pytest.approx(errors[1] - errors[0], rel=1e-3)


@pytest.mark.slow
def test_a_features_file_and_a_strict_schema_work_with_generated_columns(inline):
    save(
        "schema.py",
        """\
        import pandera.pandas as pa
        NAMES = ("customer_id", "date", "visits", "y")
        SCHEMA = pa.DataFrameSchema({name: pa.Column() for name in NAMES}, strict=True)
        """,
    )
    save(
        "f.py",
        'def derive(table):\n    return table.assign(odd=table["orders: last items"] % 2)',
    )
    save("shop.toml", 'checks = "schema.py"\nfeatures = "f.py"')
    run = harness.compare(TRAIN, "y", related=TODAY, dataset="shop.toml", **QUICK)
    generated = run.features(NEW, TODAY).columns[4:]
    assert "orders: last items" in generated and len(generated) <= 11
    assert len(run.predict(NEW, related=TODAY)) == len(NEW)


@pytest.mark.slow
def test_a_run_without_related_tables_does_not_import_duckdb():
    save("train.csv", make_table())
    code = """\
import sys, harness
harness.compare('train.csv', 'y', models='ridge', trials=1, folds=2, jobs=1).predict('train.csv')
assert 'duckdb' not in sys.modules and 'harness.tables.related.engine' in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.slow
def test_written_features_stay_text_in_a_spreadsheet_and_predict_the_same(cli):
    customers = SHOP.customers.replace({"north": "=1+1"})
    run = harness.compare(TRAIN, "y", related=TODAY | {"customers": customers}, out="run", **QUICK)
    save("new.csv", NEW), save("orders.csv", SHOP.orders)
    cli("features new.csv --related orders.csv --to f.csv --out run")
    assert set(pd.read_csv("f.csv").region) == {"'=1+1", "south"}
    assert run.predict_proba("f.csv") == pytest.approx(run.predict_proba(NEW, related=TODAY))


@pytest.mark.slow
def test_a_check_finds_a_protected_column_in_a_lookup_table_and_a_refit_takes_a_shorter_history(inline):
    run = harness.compare(
        TRAIN, "y", related=TODAY | {"customers": SHOP.customers}, protected="region", **QUICK
    )
    assert {each["value"] for each in run.check(NEW, related=TODAY)["groups"]} == {"north", "south"}
    assert b"north" not in pickle.loads(pickle.dumps(run))._stored.whole_history.links["customers"].stored
    recent = {"orders": SHOP.orders[SHOP.orders.ordered > "2024-04-01"], "customers": SHOP.customers}
    assert run.refit(SHOP.rows, related=recent, model="ridge").summary["rows"] == len(SHOP.rows)


def test_a_table_of_two_months_that_is_its_own_history_is_not_stale_in_the_third(inline):
    rows = make_shop(dates=3).rows
    train, new = rows[:160], rows[160:]
    run = harness.compare(train, "y", related={"before": train}, **QUICK)
    assert len(run.predict(new, related={"before": train})) == 80
    with pytest.raises(harness.InputError, match="stale"):
        run.predict(new.assign(date=new.date + 28 * DAY), related={"before": train})


@pytest.mark.parametrize("errors", [(4, 3, 2, 1), (1, 2, 3, 4)])
def test_only_folds_that_improve_with_their_history_widen_the_range_and_only_its_good_side(errors):
    times = np.arange(500) // 100
    metadata = RowMetadata(times=times, entities=np.arange(500))
    truth = Rows(Goal(Mean(), "rmse"), np.zeros(500), times[None] - 1, metadata).truth
    tally = truth.tally(np.repeat(errors, 100) * 1.0, None)
    (better, worse), usual = (
        period_margins(each, tally) for each in (truth, replace(truth, has_history=False))
    )
    assert worse == usual[1] and (better > usual[0]) == (errors[0] > errors[-1])
