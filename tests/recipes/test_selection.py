import numpy as np
import pandas as pd
import pytest

from harness.recipes.selection import KeepRelevant
from tests.support import trials_of, workspace_for

X = np.random.default_rng(0).normal(size=(200, 400)).round(3)
SIGNAL = X[:, 7] - X[:, 100] + X[:, 333]


@pytest.mark.parametrize(
    ("y", "target_type", "expected"),
    [
        (SIGNAL, "continuous", [7, 100, 333]),
        (SIGNAL > 0, "auto", [7, 100, 333]),
        (np.digitize(SIGNAL, [-0.7, 0.7]), "auto", [7, 100, 333]),
        (X[:, 5] ** 2, "continuous", [5]),
    ],
)
def test_it_keeps_the_columns_that_matter(y, target_type, expected):
    with_constant = np.column_stack([X, np.full(200, 0.1)])
    step = KeepRelevant(at_least=1, rate=0.02, target_type=target_type).fit(with_constant, y)
    assert step.get_support(indices=True).tolist() == expected


def test_a_wide_table_starts_with_selection_which_finds_nothing_in_random_labels():
    table, scores = pd.DataFrame(X).add_prefix("x"), []
    for y in (SIGNAL > 0, np.arange(200) % 2):
        workspace = workspace_for(table.assign(y=y), models="logistic_regression", folds=3)
        (trial,) = trials_of(workspace, "logistic_regression")
        scores.append(trial.cv)
    assert trial.config["preprocess"] == "selected" and scores[0] > 0.85 and scores[1] < 0.58
