"""What a forecast's row is given beside its features. Its true value has the same parts, after the value."""

from typing import NamedTuple

from harness.base.arrays import Array

ANCHOR, SPREAD, SCALE = "(anchor)", "(spread)", "(scale)"
SERIES, ORIGIN, STEP, TIME = "(series)", "(origin)", "(step)", "(time)"
GIVEN = (ANCHOR, SPREAD, SCALE, SERIES, ORIGIN, STEP, TIME)
HISTORY = "history"  # The recipe that hands a model each series' past, and no features.


class Parts(NamedTuple):
    """The columns of `y`, each (rows,)."""

    actual: Array
    anchor: Array  # A model learns (actual - anchor) / spread.
    spread: Array
    scale: Array  # MASE's denominator.
    series: Array  # Its line in the panel.
    origin: Array  # The last place that the forecast has seen.
    step: Array  # From 1.
    time: Array  # The clock's step.
