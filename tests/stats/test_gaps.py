"""Groups against their reference."""

import numpy as np
import pandas as pd
import pytest

from harness.stats.gaps import with_gaps
from harness.stats.resampling import wilson


def groups_of(hits, rows):
    lines = [
        ("c", f"g{n}", size, own / size, *wilson(own / size, size))
        for n, (own, size) in enumerate(zip(hits, rows, strict=True))
    ]
    return pd.DataFrame(lines, columns=["column", "value", "rows", "rate", "rate_low", "rate_high"])


def test_the_difference_has_newcombes_published_interval():
    line = with_gaps(groups_of([56, 48], [70, 80]), []).iloc[0]
    assert line.reference == "g1"
    assert [line.rate_difference, line.rate_difference_low, line.rate_difference_high] == pytest.approx(
        [0.2, 0.0524, 0.3339], abs=1e-4
    )
    assert with_gaps(groups_of([56, 48], [70, 80]), ["C = G0"]).rate_ratio.tolist() == pytest.approx(
        [1, 0.75]
    )


def test_a_ratio_to_nothing_is_undefined_and_one_of_nothing_starts_at_zero():
    groups = groups_of([0, 9], [30, 40])
    assert with_gaps(groups, ["c=g0"]).filter(like="ratio").isna().all(axis=None)
    assert with_gaps(groups, []).filter(like="ratio").iloc[0].tolist() == pytest.approx(
        [0, 0, 0.54], abs=0.03
    )


def test_intervals_hold_and_equal_groups_are_seldom_said_to_differ():
    random, rows = np.random.default_rng(0), [400, 200, 100, 60, 30, 15]
    pages = [with_gaps(groups_of(random.binomial(rows, 0.2), rows), []).iloc[1:] for _ in range(150)]
    lines = pd.concat(pages)
    assert 0.93 < ((lines.rate_difference_low <= 0) & (lines.rate_difference_high >= 0)).mean() < 0.98
    assert 0.93 < ((lines.rate_ratio_low <= 1) & (lines.rate_ratio_high >= 1)).mean() < 0.98
    assert np.mean([(page.differs != "").any() for page in pages]) <= 0.05
