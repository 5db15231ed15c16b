import numpy as np
import pandas as pd
import pytest

from harness.base.resources import bundled
from harness.base.usercode import Code
from harness.fitting.results import Proposal
from tests.support import save, workspace_for

LevelMeans = Code.read(bundled("search_spaces") / "level_means.py").attribute("LevelMeans")


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    columns = {
        name: random.integers(size, size=4_000).astype(float)
        for name, size in (("day", 200), ("a", 12), ("b", 12))
    }
    user = pd.Categorical(random.integers(800, size=4_000).astype(str))
    return pd.DataFrame(columns | {"x": random.normal(size=4_000), "user": user})


def test_it_adds_the_means_of_exact_values_that_matter_and_of_no_others(table):
    random = np.random.default_rng(1)
    effect = random.normal(size=200)[table.day.astype(int)]
    found = LevelMeans(target_type="continuous").fit_transform(
        table, effect + table.x + random.normal(size=4_000)
    )
    assert list(found) == ["day", "a", "b", "x", "user_mean_0", "user_count", "day_mean_0", "day_count"]
    assert np.corrcoef(found.day_mean_0, effect)[0, 1] > 0.9


def test_a_training_rows_mean_has_not_seen_its_label_and_an_unseen_label_is_neutral(table):
    y, step = np.random.default_rng(1).integers(2, size=4_000), LevelMeans()
    crossed, seen = (
        np.corrcoef(each.user_mean_0, y)[0, 1]
        for each in (step.fit_transform(table, y), step.transform(table))
    )
    assert abs(crossed) < 0.06 and abs(seen) > 0.3
    new = step.transform(table[:2].assign(user=pd.Categorical(["new", table.user[1]])))
    assert new.user_count.tolist() == [0, (table.user == table.user[1]).sum()] and new.user_mean_0[0] == 0


def test_a_run_in_time_order_adds_no_mean_for_a_day(table):
    save("s/m.toml", 'preprocess = "levels"\nestimator.regression = "lightgbm.LGBMRegressor"')
    table = table[["day", "x"]].assign(y=np.random.default_rng(1).normal(size=200)[table.day.astype(int)])
    widths = [
        workspace_for(table, spaces="s", models="m", **flags)
        .prepared(Proposal("m", 0, {"preprocess": "levels"}), 4)
        .train.shape[1]
        for flags in ({}, {"time_column": "day"})
    ]
    assert widths[0] > widths[1] == 2
