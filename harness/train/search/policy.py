"""Which trial goes next, and the policy for a count of trials."""

import math
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Protocol

import numpy as np

from harness.fitting.results import Proposal, Trial
from harness.spaces.family import Family, config_key
from harness.spaces.shape import Shape
from harness.spaces.syntax import every_config
from harness.train.search.progress import FamilyProgress
from harness.train.search.proposer import SMALL_SPACE

_FAMILY_SECONDS = 4.5  # On 1,000 rows, at a promise of 1. It keeps the Titanic's default run to 40 seconds.
_LEADING, _ALL_STARTS_ROWS = 2, 10_000  # A family of this promise gets all its starts, below so many rows.
_OVERHEAD = 1.25  # For starting up, idle cores and the report.
_FINAL_FITS = 3  # For a family, in folds: its best trial, its part of the ensemble, and the importance.


@dataclass(frozen=True)
class Pick:
    progress: FamilyProgress
    proposal: Proposal
    allowance: float = np.inf  # The seconds that the trial may take.
    urgent: bool = False  # Its folds take every free core, ahead of other trials.


def default_trials(family: Family, rows: int) -> int:
    """Return a count from the table's size and the family's file, so the same on every machine."""
    seconds = _FAMILY_SECONDS * math.sqrt(family.promise) * max(1.0, rows / 1_000) ** 0.4
    affordable = seconds / family.first_trial_seconds
    grid = every_config(family.dimensions)
    if grid and len(grid) <= min(SMALL_SPACE, 2 * affordable):
        return len({config_key(config) for config in [*grid, *family.starts]})
    most = (24 if rows <= 20_000 else 8) * (family.sample or rows) / rows  # A small sample rarely wins.
    least = len(family.starts) if family.promise >= _LEADING and rows < _ALL_STARTS_ROWS else 1
    return max(least, int(min(affordable, most)))


def expected_seconds(families: list[FamilyProgress], folds: int, shape: Shape) -> float:
    """Return the cores' time for the trials that are still to run, and for the final models."""
    fitting, recipes = 0.0, set()
    for each in families:
        configs = list(islice(cycle(each.family.starts), each.remaining))
        seconds = [each.expected_seconds(config) for config in configs]
        fitting += sum(seconds) + _FINAL_FITS * max(seconds, default=0) / folds
        recipes |= {config["preprocess"] for config in configs}
    preparing = (folds + 1) * (len(recipes) * shape.recipe_seconds + shape.text_seconds(True))
    return _OVERHEAD * fitting + preparing


class Policy(Protocol):
    queued: int  # Trials per worker that are handed out at once.

    def pick(self, families: list[FamilyProgress], slots: int) -> Pick | None:
        """Return None if no trial should start now."""

    def record(self, progress: FamilyProgress, trial: Trial) -> None:
        """Is told of each trial that ends."""


class ByCount:
    """Takes the families in turn, the costly ones first, so that none is left to run alone at the end."""

    queued = 2

    def pick(self, families: list[FamilyProgress], slots: int) -> Pick | None:
        def turn(each: FamilyProgress) -> tuple[float, float]:
            number, seconds = each.next_number() or 0, each.family.first_trial_seconds
            return number / each.quota, -seconds if number else seconds

        for each in sorted((each for each in families if each.next_number() is not None), key=turn):
            if proposal := each.propose():
                return Pick(each, proposal)
        return None

    def record(self, progress: FamilyProgress, trial: Trial) -> None:
        pass
