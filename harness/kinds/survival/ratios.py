"""The hazard ratios of a Cox model that can be printed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.recipes.steps import printed_names
from harness.recipes.terms import Categories, Slope

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

_PLAIN_SPREADS = (0.05, 50)  # Between these, a number's ratio is for a rise of 1.


class Ratio(NamedTuple):
    column: str
    level: str | None  # None for a number, or for a gap.
    against: str | float  # The level that it is compared with, or the rise in the number; 0 for a gap.
    ratio: float
    low: float
    high: float


def hazard_ratios(model: "Pipeline", row: pd.DataFrame) -> Iterator[Ratio]:
    """A level is compared with its column's commonest, and a gap in a number with its mean."""
    learner, names, start = model[-1], printed_names(model[0].transform(row).columns, row.columns), 0

    def figures(places: list[int], contrast: Array) -> list[float]:
        error = np.sqrt(max(0, contrast @ learner.covariance_[np.ix_(places, places)] @ contrast))
        logs = contrast @ learner.estimator_.coef_[places] + np.array([0, -1.96, 1.96]) * error
        return list(np.exp(logs.clip(-300, 300)).tolist())

    for term in learner.estimator_.terms_:
        name, filled = names[term.place], learner.filled_[start : start + term.width]
        if isinstance(term, Slope):
            is_plain = _PLAIN_SPREADS[0] <= term.scale <= _PLAIN_SPREADS[1]
            rise = 1.0 if is_plain else 10.0 ** round(np.log10(term.scale))
            if filled[0]:
                yield Ratio(name, None, rise, *figures([start], np.array([rise / term.scale])))
            if filled[1]:
                yield Ratio(name, None, 0, *figures([start + 1], np.ones(1)))
        elif isinstance(term, Categories):
            levels, usual = [*term.levels, "(any other)", "(missing)"], int(filled.argmax())
            for place in (int(each) for each in np.flatnonzero(filled) if each != usual):
                yield Ratio(
                    name,
                    levels[place],
                    levels[usual],
                    *figures([start + place, start + usual], np.array([1, -1])),
                )
        start += term.width
