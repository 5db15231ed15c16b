import numpy as np
import pandas as pd

from harness.kinds.numbers import Mean
from harness.question.folds import FoldPlan, assign_folds
from harness.question.rows import Predicted, Rows
from harness.question.truth import Goal
from harness.stats.slices import find_slices, members_of


def slices_of(errors_for, seed=0, rows=800):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 6)), columns=list("abcdef"))
    table["shop"] = pd.Categorical(random.choice([*"uvwxyz", None], rows))
    y = np.asarray(errors_for(table, random.normal(size=rows)))
    split = Rows(Goal(Mean(), "rmse"), y, assign_folds(y, False, None, None, FoldPlan(), 1, 0))
    features = table.iloc[split.predicted].reset_index(drop=True)
    return find_slices(Predicted(split, np.zeros(rows), None, features), members_of(features, 40)), table, y


def flagged(slices):
    return {(each.value, each.is_worse, each.is_biased) for each in slices.found if each.flagged}


def test_a_slice_has_its_own_rows_score():
    slices, table, y = slices_of(lambda table, noise: noise)
    gaps = next(each for each in slices.found if each.value == "(missing)")
    assert gaps.rows == table.shop.isna().sum() and gaps.low < gaps.score < gaps.high
    assert np.isclose(gaps.score, np.sqrt(np.mean(y[table.shop.isna()] ** 2)))
    assert [each.rows for each in slices.found if each.column == "a"] == [160] * 5


def test_a_noisy_level_is_worse_and_a_shifted_one_is_biased():
    assert flagged(slices_of(lambda t, noise: noise * (1 + (t.shop == "z")))[0]) == {("z", True, False)}
    assert flagged(slices_of(lambda t, noise: noise + 0.6 * (t.shop == "u"))[0]) == {("u", False, True)}


def test_an_overall_bias_is_named_once():
    slices = slices_of(lambda table, noise: noise + 0.5)[0]
    assert not flagged(slices) and abs(slices.bias[0] - 0.5) < slices.bias[1] < 0.1


def test_tables_with_no_weak_slice_are_rarely_flagged():
    assert sum(bool(flagged(slices_of(lambda t, noise: noise, seed, 200)[0])) for seed in range(20)) <= 2
