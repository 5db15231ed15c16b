"""A final model that is the mean of several seeds."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

import harness
from harness.fitting.final import fit_on_all_rows
from tests.support import make_table, save, trials_of, workspace_for

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# A line through the first column, raised by a tenth of the seed.
CODE = """\
import time
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

class Model(RegressorMixin, BaseEstimator):
    def __init__(self, random_state=None, pause=0.0):
        self.random_state, self.pause = random_state, pause

    def fit(self, X, y, sample_weight=None):
        time.sleep(self.pause)
        self.line_ = np.polyfit(X[:, 0], y, 1)
        return self

    def predict(self, X):
        return np.polyval(self.line_, X[:, 0]) + self.random_state / 10
"""


def space(seeds, pause=0.0):
    save("s/line_code.py", CODE)
    save("s/line.toml", f'seeds = {seeds}\nestimator.regression = "line_code.Model"\nfixed.pause = {pause}')


def run_with(seeds, **keywords):
    space(seeds)
    table = make_table(200, "regression")[["a", "y"]].assign(w=1 + np.arange(200) % 2)
    return harness.compare(table, "y", weight="w", spaces="s", models="line", folds=2, **keywords), table


def test_the_final_model_is_the_mean_of_its_seeds_however_it_is_used_and_trials_have_one(inline, exported):
    (one, table), (three, _) = run_with(1), run_with(3)
    expected = pytest.approx(one.predict(table) + np.mean([0, 0.1, 0.2]))
    assert three.summary["estimate"] == one.summary["estimate"]
    assert three.predict(table) == expected
    assert exported(three).predict(table).y.to_numpy() == expected
    assert three.refit(table).predict(table) == expected
    assert clone(three.pipeline()).fit(table, table.y).predict(table) == expected


def test_quantiles_are_averaged_too(inline):
    (one, table), (three, _) = (run_with(seeds, quantiles="0.1,0.9") for seeds in (1, 3))
    assert three.predict(table) - one.predict(table) == pytest.approx(np.full((200, 2), 0.1), abs=0.03)


def test_under_a_constraint_the_final_model_is_one_fit(inline):
    (one, table), (three, _) = run_with(1), run_with(3, max_size=50)
    assert three.predict(table) == pytest.approx(one.predict(table))


@pytest.mark.parametrize(("seconds", "others"), [(np.inf, 2), (0.15, 0)])
def test_no_seed_is_begun_that_would_pass_the_deadline(seconds, others):
    space(3, pause=0.1)
    workspace = workspace_for(make_table(100, "regression"), spaces="s", models="line", folds=2)
    content = fit_on_all_rows(workspace, trials_of(workspace, "line")[0], seconds, seeds=3)[1]
    assert len(pickle.loads(content)[1][-1].others_) == others
