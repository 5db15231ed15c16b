"""Made-up daily demand, for the tests of forecasts."""

import numpy as np
import pandas as pd

SERIES = {"time_column": "day", "series": "shop,item"}


def make_demand(shops=2, items=2, days=120, seed=0):
    """Each series has a weekly season and a trend. `promo` is planned, and `visits` gives `sold` away."""
    random = np.random.default_rng(seed)
    names = [
        [f"shop {n}" for n in range(shops)],
        range(1, items + 1),
        pd.date_range("2024-01-01", periods=days),
    ]
    table = pd.MultiIndex.from_product(names, names=["shop", "item", "day"]).to_frame(index=False)
    level = random.uniform(20, 200, shops * items).repeat(days)
    week = np.array([0.8, 0.8, 0.9, 1.0, 1.2, 1.5, 0.8])[table.day.dt.day_of_week]
    table["region"] = np.where(table.shop == "shop 0", "north", "south")
    table["promo"] = (random.random(len(table)) < 0.2).astype(int)
    trend = 1 + np.tile(np.arange(days), shops * items) / 300
    table["sold"] = random.poisson(level * week * trend * (1 + 0.5 * table.promo))
    table["visits"] = 3 * table.sold + random.integers(0, 3, len(table))
    return table


def split(table, days):
    """Returns the rows before the last days, and those."""
    is_late = table.day > table.day.max() - pd.Timedelta(days=days)
    return table[~is_late].reset_index(drop=True), table[is_late].reset_index(drop=True)
