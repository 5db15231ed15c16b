"""Finds out what a scorer of classes needs, and which class it takes for the positive one."""

import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.kinds.classes import Classes, TwoClasses
from harness.kinds.classes.metrics import KAPPA, METRICS
from harness.kinds.classes.stored import StoredProbabilities
from harness.question.scorers import Label, Scorer
from harness.question.truth import Goal, Truth
from harness.tables.dataset.scoring import NOISE, ScorerTrial, trial_rows
from harness.tables.dataset.target import Asked


def under_scorer(scorer: Scorer, truth: Truth, objective: Classes, asked: Asked) -> Goal:
    """Unless --positive is given, the run takes the scorer's positive class."""
    truth, is_stated = trial_rows(truth), asked.settings.positive is not None
    trial = _tried(scorer, truth, objective, is_stated)
    if isinstance(objective, TwoClasses) and _own_positive(trial.scorer, truth) == 1 - objective.positive:
        other = objective.labels[1 - objective.positive]
        if is_stated:
            asked.warnings.append(
                f"The scorer takes {other!r} for the positive class, and the run takes "
                f"{objective.positive_label!r}. The score is for the first, and precision and recall are for "
                "the second. Unless you mean that, change the scorer's pos_label or --positive."
            )
        else:
            asked.warnings.append(
                f"The positive class is {other!r}, since the scorer takes it so (its pos_label)."
            )
            objective = replace(objective, positive=1 - objective.positive)
    goal, are_two = replace(truth.goal, objective=objective), len(objective.labels) == 2
    for name, metric in METRICS.items():
        if (are_two or not (metric.binary_only or name == KAPPA)) and trial.equals(
            replace(goal, metric_name=name)
        ):
            return replace(goal, metric_name=name)
    truth = trial.under_scorer(goal, asked.warnings)
    assert truth.goal.scorer
    tunes_threshold = are_two and trial.scorer.needs == "labels" and _counts_both_mistakes(truth)
    return replace(truth.goal, scorer=replace(truth.goal.scorer, tunes_threshold=tunes_threshold))


def _tried(scorer: Scorer, truth: Truth, objective: Classes, is_stated: bool) -> ScorerTrial:
    """scikit-learn gives a scorer the alphabetically last class's probability. It may expect the other."""
    probes = _made_up_predictions(truth)
    try:
        return ScorerTrial(scorer, truth, probes, _spellings(scorer, objective, is_stated))
    except InputError:
        if isinstance(objective, TwoClasses) and objective.typed_labels[objective.positive] == min(
            objective.typed_labels
        ):
            with suppress(InputError):
                return ScorerTrial(
                    replace(scorer, reverses_classes=True), truth, probes, [objective.typed_labels]
                )
        raise


def _made_up_predictions(truth: Truth) -> list[Array]:
    random, right = np.random.default_rng(0), truth.objective.perfect(truth.y)
    found = []
    for size in NOISE:
        noise = random.normal(size=right.shape) + random.normal(size=right.shape[1]) / 2
        found.append(scipy.special.softmax(3 * (right + size * noise) / (1 + size), axis=1))
    return found


def _spellings(scorer: Scorer, objective: Classes, is_stated: bool) -> list[tuple[Label, ...]]:
    """A user's scorer gets the target's own labels. It gets 1 for the positive class and 0 for the other if
    it fails on those, is known by name, or would take the label 1 in place of a stated positive class."""
    if not isinstance(objective, TwoClasses):
        return [objective.typed_labels]
    coded = (1 - objective.positive, objective.positive)
    if not scorer.source or (is_stated and _defaults_to_class_1(scorer.function)):
        return [coded]
    return [objective.typed_labels, coded]


def _stated_label(function: Any) -> Any:
    return getattr(function, "_kwargs", {}).get("pos_label")


def _defaults_to_class_1(function: Any) -> bool:
    """Whether it is one of the scorers, such as F2, whose positive class is the label 1 unless it is told."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        default = inspect.signature(function._score_func).parameters["pos_label"].default
        return bool(default == 1) and _stated_label(function) is None
    return False


def _own_positive(scorer: Scorer, truth: Truth) -> int | None:
    """Return the class that the scorer takes for the positive one, if that shows."""
    if (stated := _stated_label(scorer.function)) is not None and stated in scorer.classes:
        return scorer.classes.index(stated)
    if scorer.needs != "labels":
        return None

    def score(cells: list[int]) -> float:
        y, decided = (np.repeat(each, cells) for each in ([0, 0, 1, 1], [0, 1, 0, 1]))
        model = StoredProbabilities(np.eye(2)[decided], decided, scorer.classes)
        return scorer.score(model, y, np.ones(len(y)) if truth.goal.weighted else None)

    # Precision, recall and their like take no notice of true negatives.
    usual, *others = map(score, ([5, 2, 3, 7], [11, 2, 3, 7], [5, 2, 3, 13]))
    counted = [label for label, other in enumerate(others) if not np.isclose(other, usual, 1e-9, 0)]
    return counted[0] if len(counted) == 1 else None


def _counts_both_mistakes(truth: Truth) -> bool:
    """Recall and precision each ignore one kind, so tuning them would flag every row or almost none."""
    right = np.eye(2)[truth.y]
    for label in (0, 1):
        wrong = right.copy()
        wrong[np.flatnonzero(truth.y == label)[1:]] = right[truth.y != label][0]
        if truth.score(wrong) == truth.score(right):
            return False
    return True
