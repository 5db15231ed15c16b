"""Tries a user's scorer on made-up predictions, before any search, to learn what it needs."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import get_scorer_names

from harness.base.arrays import Array
from harness.base.errors import InputError, describe, nearest
from harness.base.settings import DataSettings
from harness.base.usercode import Code
from harness.question.metrics import COST, METRICS, Goal, Truth
from harness.question.objective import TwoClasses
from harness.question.scorers import Needs, Scorer, StoredPredictions

_ROWS = 1_000
_NOISE = (0.02, 0.3, 1.0, 3.0, 30.0)  # Of each made-up set of predictions, from nearly right to wild.


def stated_scorer(settings: DataSettings) -> Scorer | None:
    """Return None for costs or a built-in metric, and refuses a metric that is unknown or conflicts."""
    metric = settings.metric or settings.scorer
    if settings.cost is not None and metric not in (None, COST):
        raise InputError(f"Costs imply the metric cost, but the metric is {metric}. Leave out one of them.")
    if settings.scorer:
        code = Code.read(settings.scorer)
        return Scorer(code.path, code.source)
    if metric == COST and settings.cost is None:
        raise InputError("The metric cost needs the costs. Pass them, as in --cost fn=10,fp=1.")
    if settings.metric is None or metric in (COST, *METRICS):
        return None
    if metric not in get_scorer_names():
        closest = nearest(settings.metric, [*METRICS, *get_scorer_names()])
        hint = closest if closest.endswith("?") else nearest(settings.metric, METRICS)
        raise InputError(
            f"Unknown metric {metric!r}. {hint} A scikit-learn scorer's name, or a .py file that defines "
            "SCORER, works too."
        )
    return Scorer(settings.metric)


def implied_needs(scorer: Scorer) -> Needs | None:
    """Return whether one of scikit-learn's own metrics is for numbers or classes; for others, None."""
    function, numbers = scorer.function, np.linspace(0.1, 1, 10)
    if not getattr(getattr(function, "_score_func", None), "__module__", "").startswith("sklearn."):
        return None
    with suppress(Exception):
        StoredPredictions(numbers, numbers, ()).scored_by(function, numbers, None)
        return None if ".cluster" in function._score_func.__module__ else "numbers"
    return "labels"


def with_scorer(goal: Goal, scorer: Scorer, y: Array, weights: Array | None, warnings: list[str]) -> Goal:
    """Return the goal under this scorer or, if it gives a built-in metric's values, under that metric."""
    objective, rows = goal.objective, np.random.default_rng(0).permutation(len(y))[:_ROWS]
    rows = np.union1d(rows, np.unique(y, return_index=True)[1]) if objective.labels else rows
    function, truth = scorer.function, Truth.plain(goal, y, weights).take(rows)
    # scikit-learn has no public way to ask a scorer for its sign or its function.
    inner, sign = getattr(function, "_score_func", function), int(getattr(function, "_sign", 1))
    name = str(getattr(inner, "__name__", "")) if scorer.source else scorer.name.removeprefix("neg_")
    name = re.sub(r"\W", "", name).strip("_")  # So that it is plain text on every page.
    probes = _made_up_predictions(truth)
    scorer, scores = _tried(replace(scorer, sign=sign), truth, probes)
    for built_in, metric in METRICS.items():
        suits = (metric.needs != "numbers") == bool(objective.labels)
        suits &= isinstance(objective, TwoClasses) or not metric.binary_only
        if suits and not (metric.numbers.log_scale and y.min() < 0):
            alike = replace(truth, goal=replace(goal, metric_name=built_in))
            if np.allclose([metric.sign * alike.score(each) for each in probes], scores, 1e-8, 0):
                return goal.under(built_in)
    name = "score" if name in ("", "lambda") else f"own_{name}" if name in (COST, *METRICS) else name
    truth = replace(truth, goal=replace(goal, metric_name=name, scorer=scorer))
    twice = np.tile(np.arange(len(rows)), 2)
    if not np.isclose(truth.take(twice).score(probes[2][twice]), sign * scores[2], 0.05, 0):
        warnings.append(
            f"The scorer {name} depends on the number of rows, as a total does. Estimates are for the rows "
            "predicted here, so `train` and `test` cannot be compared with them. A mean can."
        )
    if isinstance(objective, TwoClasses) and scorer.needs == "labels":
        scorer = replace(scorer, tunes_threshold=_counts_both_mistakes(truth))
    elif scorer.needs == "numbers":
        scorer = replace(scorer, absolute_errors=_forgives_outliers(truth))
    return goal.under(name, scorer)


def _made_up_predictions(truth: Truth) -> list[Array]:
    random, y, classes = np.random.default_rng(0), truth.y, len(truth.objective.labels)
    if classes:
        noises = (random.normal(size=(len(y), classes)) + random.normal(size=classes) / 2 for _ in _NOISE)
        logits = (np.eye(classes)[y] + size * noise for size, noise in zip(_NOISE, noises, strict=True))
        return [softmax(3 * each / (1 + size), axis=1) for size, each in zip(_NOISE, logits, strict=True)]
    values = [y + size * y.std() * random.normal(0.2, 1, len(y)) for size in _NOISE]
    return [np.abs(each) if y.min() >= 0 else each for each in values]


def _tried(scorer: Scorer, truth: Truth, probes: list[Array]) -> tuple[Scorer, list[float]]:
    """Return the scorer with the labels that it takes, and its own values on the probes.

    A user's scorer gets the target's own labels. If it fails on those, or is known by name, it gets 1 for
    the positive class and 0 for the other.
    """
    goal, objective, function, faults = truth.goal, truth.objective, scorer.function, []
    spellings: list[tuple[Any, ...]] = [objective.typed_labels]
    if isinstance(objective, TwoClasses):
        coded = (1 - objective.positive, objective.positive)
        spellings = [*spellings, coded] if scorer.source else [coded]
    for classes in spellings:
        models = [StoredPredictions(each, objective.decide(each), classes) for each in probes]
        try:
            scores = [
                each.scored_by(function, truth.y, truth.weights if goal.weighted else None) for each in models
            ]
        except (Exception, SystemExit) as error:
            weighted = ", take sample_weight" if goal.weighted else ""
            faults.append(
                f"fails with {describe(error).rstrip('.')}. It must suit a {goal.objective.task} task"
                f"{weighted}, and be a scorer: wrap a function of "
                "(y_true, y_pred) in sklearn.metrics.make_scorer."
            )
            continue
        if not np.isfinite(scores).all():
            faults.append("returns NaN or an infinite value. Make it return a finite number.")
        elif np.ptp(scores) == 0:
            faults.append("gives good and bad predictions the same score. Check the labels that it expects.")
        elif scores[0] < min(scores[-2:]):
            faults.append(
                "rates right predictions below random ones. Check greater_is_better in make_scorer: it is "
                "False for a loss, and True otherwise."
            )
        else:
            needs: Needs = (
                "probabilities" if models[0].gave_probabilities else "labels" if classes else "numbers"
            )
            return replace(scorer, classes=classes, needs=needs), scores
    raise InputError(f"{scorer.name if scorer.source else 'The scorer ' + scorer.name} {faults[0]}")


def _counts_both_mistakes(truth: Truth) -> bool:
    """Recall and precision each ignore one kind, so tuning them would flag every row or almost none."""
    right = np.eye(2)[truth.y]
    for label in (0, 1):
        wrong = right.copy()
        wrong[np.flatnonzero(truth.y == label)[1:]] = right[truth.y != label][0]
        if truth.score(wrong) == truth.score(right):
            return False
    return True


def _forgives_outliers(truth: Truth) -> bool:
    """Whether errors of 10 on a tenth of the rows score better than errors of 2 on all, as under MAE."""
    signs = np.resize([1, -1], len(truth.y))
    unit = 0.02 * truth.y.std() * np.where(truth.y >= truth.y.std(), signs, 1)
    few, many = (truth.score(truth.y + unit * size) for size in (10 * (np.arange(len(unit)) % 19 < 2), 2))
    return bool(truth.goal.metric.sign * (few - many) > 0)
