from itertools import permutations

import numpy as np
import pandas as pd

from harness.stats.shapley import background_of, shapley_values


def table_of(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc"))
    return table.assign(k=pd.Categorical(random.choice(["x", "y", None], rows)))


def in_pairs(table):
    return (2 * table.a + table.a * table.b + 3 * (table.k == "x") * table.b).to_numpy(float)


def in_threes(table):
    return in_pairs(table) + ((table.a > 0) & (table.b > 0) & (table.c > 0)).to_numpy(float)


def by_definition(row, background, model):
    values, orders = pd.Series(0.0, background.columns), list(permutations(background))
    for order in orders:
        mixed = background.copy()
        for name in order:
            before = model(mixed).mean()
            mixed[name] = row[name]
            values[name] += (model(mixed).mean() - before) / len(orders)
    return values


def ours(table, background, model):
    return np.vstack(list(shapley_values(table, np.zeros(len(table), int), background, model, 0)))


def test_the_values_are_exact_for_pairs_and_close_beyond():
    table, background = table_of(4, 0), table_of(100, 1)
    for model, tolerance in ((in_pairs, 1e-9), (in_threes, 0.03)):
        found = ours(table, background, model)
        exact = [by_definition(row, background, model) for _, row in table.iterrows()]
        np.testing.assert_allclose(found[:, 1:], exact, atol=tolerance)
        np.testing.assert_allclose(found.sum(axis=1), model(table), atol=1e-9)


def test_a_row_has_the_same_values_alone_as_in_a_batch():
    table, background = table_of(90, 0), table_of(100, 1)
    np.testing.assert_allclose(
        ours(table[80:81], background, in_threes), ours(table, background, in_threes)[80:81]
    )


def test_the_background_has_the_samples_mean_prediction():
    sample = table_of(2_000, 0)
    background = background_of(sample, in_pairs)
    assert len(background) <= 128 and abs(in_pairs(background).mean() - in_pairs(sample).mean()) < 0.02
