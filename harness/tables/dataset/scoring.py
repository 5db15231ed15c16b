"""Tries a user's scorer on made-up predictions, before any search, to learn what it needs."""

import inspect
import re
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import cohen_kappa_score, get_scorer_names

from harness.base.arrays import Array
from harness.base.errors import InputError, count, describe, nearest
from harness.base.settings import DataSettings
from harness.base.usercode import Code
from harness.question.losses import Deviance, Quantiles
from harness.question.metrics import COST, METRICS, Goal, Truth
from harness.question.objective import Mean, Objective, TwoClasses
from harness.question.scorers import Needs, Scorer, StoredPredictions

_ROWS = 1_000
_NOISE = (0.02, 0.3, 1.0, 3.0, 30.0)  # Of each made-up set of predictions, from nearly right to wild.
_FLOOR = 1e-3  # The least prediction, as a share of the target's mean, for a scorer that refuses 0.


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


def with_scorer(
    goal: Goal,
    scorer: Scorer,
    y: Array,
    weights: Array | None,
    warnings: list[str],
    stated_positive: bool | None,
    run_format: int,
) -> Goal:
    """Return the goal under this scorer or, if it gives a built-in metric's values, under that metric.

    Unless `stated_positive`, the run takes the scorer's positive class. With None, each keeps its own.
    """
    objective, rows = goal.objective, np.random.default_rng(0).permutation(len(y))[:_ROWS]
    rows = np.union1d(rows, np.unique(y, return_index=True)[1]) if objective.labels else rows
    function, truth = scorer.function, Truth.plain(goal, y, weights).take(rows)
    if not objective.labels:
        _refuse_dividing_by_zero(scorer, y)
    # scikit-learn has no public way to ask a scorer for its sign or its function.
    inner, sign = getattr(function, "_score_func", function), int(getattr(function, "_sign", 1))
    name = str(getattr(inner, "__name__", "")) if scorer.source else scorer.name.removeprefix("neg_")
    name = re.sub(r"\W", "", name).strip("_")  # So that it is plain text on every page.
    probes = _made_up_predictions(truth)
    scorer, scores = _tried(replace(scorer, sign=sign), truth, probes, bool(stated_positive))
    if isinstance(objective, TwoClasses) and _own_positive(scorer, truth) == 1 - objective.positive:
        other = objective.labels[1 - objective.positive]
        if stated_positive is False:
            warnings.append(f"The positive class is {other!r}, since the scorer takes it so (its pos_label).")
            goal = replace(goal, objective=replace(objective, positive=1 - objective.positive))
            truth = replace(truth, goal=goal)
        else:
            warnings.append(
                f"The scorer takes {other!r} for the positive class, and the run takes "
                f"{objective.positive_label!r}. The score is for the first, and precision and recall are for "
                "the second. Unless you mean that, change the scorer's pos_label or --positive."
            )
    if equal := _equal_metric(scorer, truth, probes, scores, run_format):
        return equal
    name = "score" if name in ("", "lambda") else f"own_{name}" if name in (COST, *METRICS) else name
    truth = replace(truth, goal=replace(goal, metric_name=name, scorer=scorer))
    if sign < 0 and 0 <= truth.score(objective.perfect(truth.y)) <= 1e-6 * -max(scores):
        scorer = replace(scorer, non_negative=True)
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
        if isinstance(objective, Mean) and y.min() >= 0 and not np.isfinite(truth.score(0 * truth.y)):
            goal = replace(
                goal, objective=replace(objective, non_negative=True, floor=_FLOOR * float(y.mean()))
            )
    return goal.under(name, scorer)


def _equal_metric(
    scorer: Scorer, truth: Truth, probes: list[Array], scores: list[float], run_format: int
) -> Goal | None:
    """Return the goal under the built-in metric that gives these scores, at whatever level or power."""
    goal, objective = truth.goal, truth.objective
    by_kind: dict[type[Mean], Objective] = {}
    if isinstance(objective, Mean):

        def loss(true: float, predicted: float) -> float:
            return scorer.score(
                np.full(2, true),
                np.full(2, predicted),
                np.full(2, predicted),
                np.ones(2) if goal.weighted else None,
            )

        with np.errstate(all="ignore"):
            level = np.divide(loss(2, 1), loss(2, 1) + loss(1, 2)).round(9)
            power = (2 - np.log2(np.divide(loss(4, 2), loss(2, 1)))).round(9)  # A deviance is homogeneous.
        if 1 <= power <= 3:
            by_kind[Deviance] = replace(objective, power=float(power))
        if 0 < level < 1:
            by_kind[Quantiles] = replace(objective, quantiles=(float(level),))
    for name, metric in METRICS.items():
        suits = (metric.needs != "numbers") == bool(objective.labels) and metric.first_format <= run_format
        suits &= isinstance(objective, TwoClasses) or not (metric.binary_only or name == "quadratic_kappa")
        if suits and not (metric.numbers.log_scale and truth.y.min() < 0):
            alike = replace(
                truth, goal=replace(goal, objective=by_kind.get(metric.numbers, objective)).under(name)
            )
            shaped = (each[:, None] if isinstance(alike.objective, Quantiles) else each for each in probes)
            if np.allclose([metric.sign * alike.score(each) for each in shaped], scores, 1e-8, 0):
                return alike.goal
    return None


def is_quadratic_kappa(scorer: Scorer) -> bool:
    """scikit-learn's would put the classes in alphabetical order, so it is known by its name."""
    function = scorer.function
    is_kappa = getattr(function, "_score_func", None) is cohen_kappa_score
    return is_kappa and function._sign > 0 and function._kwargs.get("weights") == "quadratic"


def labels_of(scorer: Scorer) -> list[str] | None:
    labels = scorer.function._kwargs.get("labels")
    return None if labels is None else list(map(str, labels))


def _made_up_predictions(truth: Truth) -> list[Array]:
    random, y, classes = np.random.default_rng(0), truth.y, len(truth.objective.labels)
    if classes:
        noises = (random.normal(size=(len(y), classes)) + random.normal(size=classes) / 2 for _ in _NOISE)
        logits = (np.eye(classes)[y] + size * noise for size, noise in zip(_NOISE, noises, strict=True))
        return [softmax(3 * each / (1 + size), axis=1) for size, each in zip(_NOISE, logits, strict=True)]
    values = [y + size * y.std() * random.normal(0.2, 1, len(y)) for size in _NOISE]
    return [np.abs(each) if y.min() >= 0 else each for each in values]


def _refuse_dividing_by_zero(scorer: Scorer, y: Array) -> None:
    """scikit-learn's MAPE divides by a tiny number there, and so gives a score of 1e13 and no error."""
    if not (zeros := int((y == 0).sum())):
        return
    actual = np.r_[0, np.resize(y[y != 0], 20)]
    predicted = np.abs(actual) * 1.1 + np.abs(actual).mean() / 10
    for trial in (scorer, replace(scorer, takes_series=True)):
        with_zero, without = (trial.score(actual[n:], predicted[n:], predicted[n:], None) for n in (0, 1))
        is_infinite = np.isnan(with_zero) and not trial.error(actual, predicted, predicted, None)
        if np.isfinite(without) and (is_infinite or abs(with_zero) > 1e6 * abs(without) > 0):
            raise InputError(
                f"{_title(scorer)} divides by the target, which is 0 in {count(zeros, 'row')}. A percentage "
                "error has no meaning there. Choose --metric mae, or leave those rows out."
            )


def _title(scorer: Scorer) -> str:
    return scorer.name if scorer.source else f"The scorer {scorer.name}"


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
        return scorer.score(y, np.eye(2)[decided], decided, np.ones(len(y)) if truth.goal.weighted else None)

    # Precision, recall and their like take no notice of true negatives.
    usual, *others = map(score, ([5, 2, 3, 7], [11, 2, 3, 7], [5, 2, 3, 13]))
    counted = [label for label, other in enumerate(others) if not np.isclose(other, usual, 1e-9, 0)]
    return counted[0] if len(counted) == 1 else None


def _failure(error: BaseException, function: Any, goal: Goal) -> str:
    remedy = f"Check that it suits a {goal.objective.task} task, and that cross_val_score can run it."
    if not hasattr(function, "_score_func") and isinstance(error, TypeError) and "positional" in str(error):
        remedy = "It must be a scorer: wrap a function of (y_true, y_pred) in sklearn.metrics.make_scorer."
    elif goal.weighted and "sample_weight" in str(error):
        remedy = "With --weight, it must take sample_weight."
    return f"fails with {describe(error).rstrip('.')}. {remedy}"


def _tried(
    scorer: Scorer, truth: Truth, probes: list[Array], stated_positive: bool
) -> tuple[Scorer, list[float]]:
    """Return the scorer with the labels that it takes, and its own values on the probes.

    A user's scorer gets the target's own labels. It gets 1 for the positive class and 0 for the other if it
    fails on those, is known by name, or would take the label 1 in place of a stated positive class.
    """
    goal, objective, function, faults = truth.goal, truth.objective, scorer.function, []
    spellings: list[tuple[Any, ...]] = [objective.typed_labels]
    if isinstance(objective, TwoClasses):
        coded = (1 - objective.positive, objective.positive)
        is_coded = not scorer.source or (stated_positive and _defaults_to_class_1(function))
        spellings = [coded] if is_coded else [*spellings, coded]
    weights = truth.weights if goal.weighted else None
    for classes, as_series in product(spellings, (False, True)):  # Arrays are quicker.
        models = [StoredPredictions(each, objective.decide(each), classes) for each in probes]
        try:
            scores = [each.scored_by(function, truth.y, weights, as_series) for each in models]
        except (Exception, SystemExit) as error:
            faults += [_failure(error, function, goal)] if as_series else []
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
            return replace(scorer, classes=classes, needs=needs, takes_series=as_series), scores
    raise InputError(f"{_title(scorer)} {faults[0]}")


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
