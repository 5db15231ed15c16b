"""Every bundled search space, found by its folder."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

from harness.base.resources import bundled
from harness.fitting.results import Proposal
from harness.spaces.space import load_space, space_files
from tests.cohort import make_cohort
from tests.support import make_table, train_score, trials_of, workspace_for

ASKED = {"regression": {"metric": "r2"}, "survival": {"metric": "concordance", "event": "died", "at": 50}}
FOLDER = bundled("search_spaces")
SPACES = {name: load_space(path, [FOLDER]) for name, path in space_files([FOLDER]).items()}
CASES = [
    (name, task)
    for name, space in SPACES.items()
    for task in space.tasks
    if not (space.declared.needs_loss or space.declared.is_local)
    and (name, task) != ("poly_svm", "survival")  # Its margin hardly ranks so few, noisy events.
]


def is_cheap(name):
    return SPACES[name].declared.cost.seconds < 0.05


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """By task, or "titanic". Families share a workspace, and so its preprocessed folds."""

    @cache
    def make(task):
        if task == "titanic":
            return workspace_for(folder=tmp_path_factory.mktemp(task), folds=2, models=list(SPACES))
        awkward = {"a": "a:b[0]", "b": "x<5", "colour": "a|b 颜色"}
        table = make_cohort(200) if task == "survival" else make_table(200, task)
        table = table.rename(columns=awkward).assign(w=np.arange(200) % 3 + 1)
        asked = ASKED.get(task, {"metric": "accuracy"})
        return workspace_for(
            table, tmp_path_factory.mktemp(task), folds=2, weight="w", **asked, models=list(SPACES)
        )

    return make


@pytest.mark.parametrize(("name", "task"), CASES)
@pytest.mark.slow(one_in=5)
def test_every_space_fits_every_task_that_it_declares_and_its_final_fit_is_sound(workspace, name, task):
    best = trials_of(workspace(task), name, 2 if is_cheap(name) else 1)[0]
    assert best.cv > trials_of(workspace(task), "baseline")[0].cv + 0.1
    assert train_score(workspace(task), best) > best.cv - 0.06


@pytest.mark.parametrize("name", [name for name, task in CASES if task == "binary"])
@pytest.mark.slow(one_in=5)
def test_no_retrained_winner_collapses_on_the_titanic(workspace, name):
    best = trials_of(workspace("titanic"), name, 10 if is_cheap(name) else 1)[0]
    assert best.cv > 0.74 and train_score(workspace("titanic"), best) > best.cv - 0.03


@pytest.mark.parametrize(("name", "task"), [case for case in CASES if case[1] != "multiclass"])
@pytest.mark.slow(one_in=4)
def test_a_fit_follows_the_heavy_rows_exactly_if_the_family_says_it_takes_weights(workspace, name, task):
    problem = workspace(task).problem
    family, X = (
        problem.families[name],
        pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)).repeat(3, axis=0)),
    )
    is_heavy = np.arange(240) % 3 == 0
    y = ((X[0] > 0) == is_heavy).to_numpy(int)  # Each heavy row has two light copies that say the opposite.
    y = np.column_stack([100 - 90 * y, y]) if task == "survival" else y
    learner = problem.learner(Proposal(family.name, 0, family.starts[0]), np.arange(0))
    with warnings.catch_warnings(action="ignore"):
        values = learner.fit(X, y, np.where(is_heavy, 1, 1e-3)).predict(X)
    correlation = np.corrcoef(values.reshape(240, -1)[:, -1], X[0] > 0)[0, 1]
    assert correlation > 0.6 if family.takes_weights else correlation < 0
