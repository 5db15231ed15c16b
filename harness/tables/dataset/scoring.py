"""Tries a user's scorer on made-up predictions, before any search, to learn what it needs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import InputError, describe
from harness.question.kind import kinds_by_metric
from harness.question.scorers import Label, Scorer
from harness.question.truth import Goal, Truth

NOISE = (0.02, 0.3, 1.0, 3.0, 30.0)  # Of each made-up set of predictions, from nearly right to wild.


class ScorerTrial:
    """`probes` are the made-up predictions. `spellings` are the ways to name the classes, tried in turn."""

    def __init__(
        self, scorer: Scorer, truth: Truth, probes: list[Array], spellings: Sequence[tuple[Label, ...]]
    ) -> None:
        self.truth, self._probes = truth, probes
        # scikit-learn has no public way to ask a scorer for its sign or its function.
        scorer = replace(scorer, sign=int(getattr(scorer.function, "_sign", 1)))
        faults = []
        for classes, takes_series in product(spellings, (False, True)):  # Arrays are quicker.
            self.scorer = replace(scorer, classes=classes, takes_series=takes_series)
            try:
                fault = self._try()
            except (Exception, SystemExit) as error:
                faults += [self._failure(error)] if takes_series else []
                continue
            if not fault:
                return
            faults.append(fault)
        raise InputError(f"{scorer.title} {faults[0]}")

    def _try(self) -> str:
        """Note its scores and what it needs, and return what is wrong with them."""
        truth, scorer = self.truth, self.scorer
        models = [truth.objective.stand_in(scorer, each, None) for each in self._probes]
        weights = truth.weights if truth.goal.weighted else None
        self._scores = [
            each.scored_by(scorer.function, truth.y, weights, scorer.takes_series) for each in models
        ]
        self.scorer = replace(scorer, needs=models[0].given)
        if not np.isfinite(self._scores).all():
            return "returns NaN or an infinite value. Make it return a finite number."
        if np.ptp(self._scores) == 0:
            return "gives good and bad predictions the same score. Check the labels that it expects."
        if self._scores[0] < min(self._scores[-2:]):
            return (
                "rates right predictions below random ones. Check greater_is_better in make_scorer: it is "
                "False for a loss, and True otherwise."
            )
        return ""

    def _failure(self, error: BaseException) -> str:
        goal = self.truth.goal
        remedy = f"Check that it suits a {goal.objective.task} task, and that cross_val_score can run it."
        is_bare = not hasattr(self.scorer.function, "_score_func")
        if is_bare and isinstance(error, TypeError) and "positional" in str(error):
            remedy = (
                "It must be a scorer: wrap a function of (y_true, y_pred) in sklearn.metrics.make_scorer."
            )
        elif goal.weighted and "sample_weight" in str(error):
            remedy = "With --weight, it must take sample_weight."
        return f"fails with {describe(error).rstrip('.')}. {remedy}"

    def equals(self, goal: Goal) -> bool:
        """Whether this goal's built-in metric gives the scorer's values."""
        truth = replace(self.truth, goal=goal)
        shape = goal.objective.perfect(truth.y).shape
        scores = [goal.metric.sign * truth.score(each.reshape(shape)) for each in self._probes]
        return np.allclose(scores, self._scores, 1e-8, 0)

    def under_scorer(self, goal: Goal, warnings: list[str]) -> Truth:
        """Return the trial's true values, with the goal under the scorer itself."""
        scorer = self.scorer
        name = scorer.name.removeprefix("neg_")
        if scorer.source:
            name = str(getattr(getattr(scorer.function, "_score_func", scorer.function), "__name__", ""))
        name = re.sub(r"\W", "", name).strip("_")  # So that it is plain text on every page.
        if name in ("", "lambda"):
            name = "score"
        elif name in ("cost", *kinds_by_metric()):
            name = f"own_{name}"
        truth = replace(self.truth, goal=replace(goal, metric_name=name, scorer=scorer))
        twice = np.tile(np.arange(len(truth.y)), 2)
        doubled = truth.take(twice).score(self._probes[2][twice])
        if not np.isclose(doubled, scorer.sign * self._scores[2], 0.05, 0):
            warnings.append(
                f"The scorer {name} depends on the number of rows, as a total does. Estimates are for the "
                "rows predicted here, so `train` and `test` cannot be compared with them. A mean can."
            )
        is_loss = scorer.sign < 0 and 0 <= truth.score(goal.objective.perfect(truth.y)) <= 1e-6 * -max(
            self._scores
        )
        return replace(truth, goal=replace(truth.goal, scorer=replace(scorer, non_negative=is_loss)))


def trial_rows(truth: Truth) -> Truth:
    """Return a sample of the true values, with a row of each stratum."""
    firsts = np.unique(truth.objective.strata(truth.y), return_index=True)[1]
    return truth.take(np.union1d(np.random.default_rng(0).permutation(len(truth.y))[:1_000], firsts))
