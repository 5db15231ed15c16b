import numpy as np
import pandas as pd
import pytest

from harness.stats.drift import Reference


def table_of(rows, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": random.normal(50, 10, rows),
            "income": random.lognormal(size=rows),
            "shop": pd.Categorical(random.choice(list("xyz"), rows)),
            "day": pd.Timestamp(2000 + seed, 1, 1) + pd.to_timedelta(random.integers(0, 300, rows), "D"),
        }
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"size": lambda t: t["size"] + 7}, "'size' is higher"),
        ({"size": lambda t: t["size"] * 2.54}, "'size' is about 2.5 times its usual size"),
        ({"income": np.nan}, "'income' is empty in every row"),
        ({"shop": pd.Categorical(["x"] * 500)}, "'shop' is 'x' in 100% of the rows"),
    ],
)
def test_the_column_that_moved_is_named_and_no_other(change, words):
    (shift,) = Reference(table_of(1_000, 0)).shifts(table_of(500, 1).assign(**change))
    assert words in shift


@pytest.mark.parametrize("rows", [5, 100, 5_000])
def test_an_ordinary_batch_is_rarely_flagged(rows):
    found = [Reference(table_of(300, seed)).shifts(table_of(rows, seed + 100)) for seed in range(40)]
    assert sum(map(bool, found)) <= 2


def test_a_shift_too_small_to_matter_is_not_named_however_many_rows_show_it():
    new = table_of(5_000, 1).assign(size=lambda t: t["size"] + 2)
    assert Reference(table_of(5_000, 0)).shifts(new) == []
