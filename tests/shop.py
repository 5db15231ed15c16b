"""A made-up shop: customers at several dates, their orders, and the products."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.prepare.inputs import read_inputs
from harness.prepare.request import resolve_request
from tests.support import save

DAY = pd.Timedelta(days=1)
QUICK = {"models": "ridge", "trials": 1}


@dataclass
class Shop:
    rows: pd.DataFrame  # `y` is 1 if the customer orders nothing in the 28 days from `date`.
    orders: pd.DataFrame
    products: pd.DataFrame
    customers: pd.DataFrame

    def split(self):
        is_last = self.rows.date == self.rows.date.max()
        return self.rows[~is_last], self.rows[is_last].reset_index(drop=True)


def make_shop(customers=80, dates=5, every=28, seed=0, by_day=False):
    random, start = np.random.default_rng(seed), pd.Timestamp("2024-01-01")
    ids, keen = np.arange(1, customers + 1), random.gamma(1.2, size=customers)
    days, size = 120 + every * dates + 28, 14 * customers
    orders = pd.DataFrame({"customer_id": random.choice(ids, size, p=keen / keen.sum())})
    orders["ordered"] = start + pd.to_timedelta(random.integers(days * 86_400, size=size), "s")
    orders["ordered"] = orders.ordered.dt.normalize() if by_day else orders.ordered
    orders["product_id"] = random.choice([f"P{n}" for n in range(12)], size)
    orders["items"] = random.integers(1, 6, size)
    orders["amount"] = (orders["items"] * random.gamma(3, 4, size)).round(2)
    orders["amount"] = orders.amount.mask(random.random(size) < 0.05)
    orders["channel"] = random.choice(["web", "shop", "phone"], size, p=[0.6, 0.3, 0.1])
    products = pd.DataFrame(
        {"product_id": [f"P{n}" for n in range(12)], "aisle": ["food", "toys", "tools"] * 4}
    )
    people = pd.DataFrame({"customer_id": ids, "region": random.choice(["north", "south"], customers)})
    people["income"] = random.normal(50, 9, customers).round(1)
    parts = []
    for date in pd.date_range(start + 120 * DAY, periods=dates, freq=every * DAY):
        buyers = orders.customer_id[orders.ordered.between(date, date + 28 * DAY, inclusive="left")]
        rows = {"customer_id": ids, "date": date, "visits": random.poisson(3, customers)}
        parts.append(pd.DataFrame(rows).assign(y=~np.isin(ids, buyers) * 1))
    return Shop(pd.concat(parts, ignore_index=True), orders, products, people)


def read_with(rows, tables, links=None, **flags):
    """Returns the inputs of a run on these tables, which are saved as CSV files unless they are paths."""
    related = {
        name: {"file": save(f"{name}.csv", table) if isinstance(table, pd.DataFrame | str) else table}
        | (links or {}).get(name, {})
        for name, table in tables.items()
    }
    return read_inputs(
        resolve_request({"train": save("train.csv", rows), "target": "y", "related": related} | flags)
    )


def summaries(inputs):
    return inputs.data.features[inputs.data.candidates]
