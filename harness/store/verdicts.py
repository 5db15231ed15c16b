"""Ranks a run's trials under its constraints, and without them to find what they cost."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harness.fitting.results import Trial
from harness.question.rows import Rows
from harness.stats.ranking import Ranking, Standing, rank
from harness.stats.resampling import difference
from harness.store.manifest import Manifest

Trials = Mapping[str, Sequence[Trial]]


@dataclass(frozen=True)
class Unconstrained:
    """What the run would have found if every trial were allowed."""

    model: str
    estimate: float
    cost: tuple[float, float, float]  # How much better that is than the headline, and its 95% interval.
    standings: list[Standing]  # Of the families that have no allowed trial.


def allowed_trials(trials: Trials) -> Trials:
    """The baseline is always allowed, so that there is something to compare with."""
    return {name: [each for each in trials[name] if each.is_allowed or name == "baseline"] for name in trials}


def rank_allowed(
    trials: Trials, rows: Rows, manifest: Manifest, unblended: Container[str] = ()
) -> Ranking | None:
    if manifest.constraints.readable:  # A blend of tables is no table.
        unblended = {trial.key for family in trials.values() for trial in family}
    return rank(allowed_trials(trials), rows, unblended, manifest.given, manifest.room)


def rank_unconstrained(
    trials: Trials, rows: Rows, manifest: Manifest, allowed: Ranking | None
) -> Unconstrained | None:
    """Return None where there is nothing to compare."""
    has_rivals = any(not trial.is_allowed for family in trials.values() for trial in family)
    if (
        not (allowed and (has_rivals or manifest.room))
        or manifest.inheritance
        or not (free := rank(trials, rows))
    ):
        return None
    sign, names = rows.goal.metric.sign, {"ensemble", *(each.name for each in allowed.standings)}
    cost = difference(sign * np.array(free.out_of_bag), sign * np.array(allowed.out_of_bag))
    rivals = [each for each in free.standings if each.name not in names]
    return Unconstrained(free.standings[0].name, free.estimate, cost, rivals)
