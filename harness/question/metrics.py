"""What a metric is: sums over blocks of rows, so that a resample costs one matrix product."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from harness.base.arrays import Array

if TYPE_CHECKING:
    from harness.question.truth import Truth

Needs = Literal["labels", "probabilities", "numbers"]
Tallied = tuple[list[float | None], Array]  # Candidate thresholds, and the sums: (blocks, thresholds, terms).


@dataclass(frozen=True)
class Metric:
    """All that the engine knows about a metric. Each kind of question brings its own."""

    title: str
    needs: Needs
    tally: Callable[["Truth", Array], Array]  # From predictions to weighted sums, (blocks, terms).
    combine: Callable[[Array, Any], Array]  # From sums, (..., terms), and the objective to scores, (...).
    sign: int = 1  # -1 where lower is better.
    low: float = 0.0
    high: float = 1.0
    tunes_threshold: bool = False  # Its tally must then be the confusion counts.
    binary_only: bool = False
    uses_positive: bool = False  # The score depends on which class is the positive one.
    favours_majority: bool = False  # Always predicting a dominant class scores well.
    by_class: bool = False  # A rare class counts as much as a common one, so its rows bound what is known.
    is_relative: bool = False  # It is 0 for a guess, and so is low wherever the true values hardly vary.
    is_likelihood: bool = False  # Blends get a temperature.
    scores_new_classes: bool = True  # It has a score for a class that training lacks.
    squares_errors: bool = False  # A few large errors can decide the score.
    has_unit: bool = False  # The score is in the target's unit or in money, and so of any size.
    max_blocks: int = 400  # Bounds the cost of a resample, whatever the number of rows.
    meaning: str = "is the scorer that you chose"  # For a newcomer. It follows the title in a sentence.


loss_metric = partial(Metric, sign=-1, high=np.inf, has_unit=True)


def mean_of_defined(values: Array) -> Array:
    return np.asarray(np.nansum(values, axis=-1) / np.isfinite(values).sum(axis=-1))


def mean_of_sums(sums: Array, objective: object) -> Array:
    """The terms alternate: a sum, and its weight."""
    return mean_of_defined(sums[..., 0::2] / sums[..., 1::2])
