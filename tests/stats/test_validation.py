import numpy as np
import pandas as pd
import pytest

from harness.kinds.classes import TwoClasses
from harness.kinds.numbers import Mean, Median
from harness.question.rows import Predicted, RowMetadata, Rows
from harness.question.truth import Goal
from harness.stats.overlap import Overlap
from harness.stats.resampling import Resamples, estimate
from harness.stats.validation import Jackknife, validate


def predicted(goal, y, values, **metadata):
    return Predicted(
        Rows(goal, y, np.zeros((1, len(y)), int), RowMetadata(**metadata)), values, None, pd.DataFrame()
    )


def numbers(random, rows, error=1.0):
    values = random.normal(size=rows)
    return predicted(Goal(Mean(), "rmse"), values + error * random.normal(size=rows), values)


def classes(random, rows, rate=1.0):
    chance = random.beta(2, 9, rows)
    y = (random.random(rows) < rate * chance).astype(int)
    return predicted(Goal(TwoClasses(("no", "yes")), "roc_auc"), y, np.column_stack([1 - chance, chance]))


def alarms(old, new):
    truth = old.rows.truth
    found = validate(old, estimate(Resamples(truth).score(old.values), truth, old.rows.effective_size), new)
    return found.is_worse or bool(found.biased)


@pytest.mark.parametrize(("draw", "large"), [(numbers, 1.1), (classes, 1.5)])
def test_alarms_are_rare_on_sound_batches_and_usual_after_a_large_change(draw, large):
    random = np.random.default_rng(0)
    assert sum(alarms(draw(random, 3_000), draw(random, 200)) for _ in range(60)) <= 5
    assert sum(alarms(draw(random, 3_000), draw(random, 2_000, large)) for _ in range(30)) >= 26


@pytest.mark.parametrize(("draw", "small"), [(numbers, 1.025), (classes, 1.08)])
def test_a_change_too_small_to_matter_is_no_alarm_on_many_rows(draw, small):
    random = np.random.default_rng(0)
    assert not alarms(draw(random, 100_000), draw(random, 100_000, small))


def test_a_median_may_lie_below_the_mean_as_it_did_in_training():
    random = np.random.default_rng(0)
    old, new = (
        predicted(Goal(Median(), "mae"), random.lognormal(size=4_000), np.ones(4_000)) for _ in range(2)
    )
    assert new.rows.y.mean() > 1.5 and not alarms(old, new)


def test_a_paired_interval_is_wider_when_groups_share_their_errors():
    random, groups, goal = np.random.default_rng(0), np.arange(2_000) // 50, Goal(Mean(), "rmse")
    pair = random.normal(size=(2, 40))[:, groups]
    (_, *alone), (_, *grouped) = (
        Jackknife.less(*(Jackknife(predicted(goal, np.zeros(2_000), each, groups=codes)) for each in pair))
        for codes in (None, groups)
    )
    assert np.ptp(grouped) > 4 * np.ptp(alone)


def test_rows_that_recur_by_chance_are_not_taken_for_training_rows():
    random = np.random.default_rng(0)
    trained, fresh = (pd.DataFrame(random.integers(0, 6, (2_000, 5)).astype(float)) for _ in range(2))
    found = []
    for rows in (fresh, trained[:500]):
        (overlap := Overlap(trained)).add(rows, rows.index)
        found.append(overlap.rows)
    assert found[0] == 0 and found[1] > 300
