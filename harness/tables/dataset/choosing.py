"""The one place that chooses the kind of question: by the settings or else by the target's values."""

from contextlib import suppress
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, get_scorer_names

from harness.base.errors import InputError, listing, nearest
from harness.base.settings import DataSettings, Settings, flag_name
from harness.base.usercode import Code
from harness.question.kind import kinds, kinds_by_metric
from harness.question.scorers import Scorer, StoredPredictions
from harness.question.truth import Goal
from harness.tables.dataset.target import Asked, Hints, Target
from harness.tables.files.cells import Cells, is_text
from harness.tables.typed.dates import holds_dates
from harness.tables.typed.durations import holds_durations
from harness.tables.typed.number_cells import holds_numbers

MAX_INFERRED_CLASSES = 20
_COST, _KAPPA = "cost", "quadratic_kappa"
_FOR_NUMBERS = ("exposure", "power", "quantiles", "horizon", "series", "known")
_MASE, _SURVIVAL = "mase", "survival"
_IMPLIED = {"quantiles": "pinball", "power": "tweedie_deviance", "order": _KAPPA}


def implied(settings: Settings) -> tuple[Settings, Scorer | None]:
    """Return the settings with the task and the metric that other flags imply, and any scorer."""
    if settings.event:
        return _of_event(settings), None
    if _task_of_metric(settings) == _SURVIVAL:  # The table is read as usual until its status is found.
        settings = settings.model_copy(update={"metric": None})
    numeric = next((key for key in _FOR_NUMBERS if getattr(settings, key)), None)
    metric_task = _task_of_metric(settings)
    if numeric and (settings.order or {metric_task, settings.task} - {None, "regression"}):
        raise InputError(
            f"{flag_name(numeric)} is for a numeric target, and another setting asks for classes. Leave out "
            "one of them."
        )
    if settings.order and "regression" in (metric_task, settings.task):
        raise InputError(
            "--order is for classes, and the metric or the task is for numbers. Leave out one of them."
        )
    changes: dict[str, object] = {"task": "regression"} if numeric else {}
    scorer = _stated_scorer(settings)
    if not (settings.metric or scorer or metric_task):
        changes["metric"] = next((metric for key, metric in _IMPLIED.items() if getattr(settings, key)), None)
    # A forecast's table is first read as a regression, and MASE is an absolute error.
    if settings.metric == _MASE or (
        is_forecast(settings) and not (changes.get("metric") or settings.metric or scorer)
    ):
        changes["metric"] = "mae"
    # scikit-learn's quadratic kappa would put the classes in alphabetical order.
    if scorer and _is_quadratic_kappa(scorer.function):
        labels = scorer.function._kwargs.get("labels")
        changes |= {
            "metric": _KAPPA,
            "order": settings.order or (None if labels is None else [*map(str, labels)]),
        }
        scorer = None
    return settings.model_copy(update=changes), scorer


def _of_event(settings: Settings) -> Settings:
    if obstacle := obstacle_to_event(settings):
        raise InputError(f"--event does not go with {obstacle}. Leave out one of them.")
    return settings.model_copy(update={"metric": settings.metric or next(iter(kinds()["Survival"].metrics))})


def refuse_without_event(settings: Settings) -> None:
    if not settings.event and (settings.at or _task_of_metric(settings) == _SURVIVAL):
        asking = "--at" if settings.at else f"The metric {settings.metric}"
        raise InputError(
            f"{asking} is for the time to an event. Name the column that says whether the event came, with "
            "--event."
        )


def obstacle_to_event(settings: Settings) -> str:
    """Return the setting that has no meaning for the time to an event, in words, or nothing."""
    for key in (key for key in (*_FOR_NUMBERS, "order", "cost", "task") if getattr(settings, key)):
        return flag_name(key)
    if settings.scorer or (settings.metric and _task_of_metric(settings) != _SURVIVAL):
        return f"this metric (its own are {' and '.join(kinds()['Survival'].metrics)})"
    return (
        "several targets, since each time needs a status and a run of its own"
        if settings.other_targets
        else ""
    )


def is_forecast(settings: DataSettings) -> bool:
    """Whether the settings ask for one, though they may leave the horizon to a test file."""
    return bool(settings.horizon or settings.series or settings.known or settings.metric == _MASE)


def is_of_numbers(goal: Goal) -> bool:
    return isinstance(goal.objective, kinds()["Mean"])


def can_forecast(goal: Goal) -> bool:
    """Whether a table that is read under this goal can be forecast under its metric."""
    return not goal.scorer and goal.metric_name in _forecast_kind().other_metrics


def forecast_goal(plain: Goal, settings: DataSettings, **of_series: Any) -> Goal:
    """`plain` is the goal under which the table was read, and `of_series` are fields of the objective."""
    kind = _forecast_kind()
    if not can_forecast(plain):
        raise InputError(
            f"A forecast is scored by {_MASE}, or by {listing(kind.other_metrics)}. Choose one with --metric."
        )
    is_scaled = settings.metric == _MASE or not (settings.metric or settings.scorer or settings.quantiles)
    metric = _MASE if is_scaled else plain.metric_name
    objective = kind.of(plain.objective, metric, horizon=settings.horizon, **of_series)
    return replace(plain, objective=objective, metric_name=metric)


def _forecast_kind() -> Any:
    return kinds()["Forecast"]


def _task_of_metric(settings: DataSettings) -> str | None:
    kind = kinds_by_metric().get(settings.metric or "")
    if kind:
        return kind.task
    return None if settings.cost is None else "multiclass"


def _stated_scorer(settings: DataSettings) -> Scorer | None:
    """Return None for costs or a built-in metric. Refuse a metric that is unknown, or conflicts."""
    metric = settings.metric or settings.scorer
    built_in = kinds_by_metric()
    if settings.cost is not None and metric not in (None, _COST):
        raise InputError(f"Costs imply the metric cost, but the metric is {metric}. Leave out one of them.")
    if settings.scorer:
        code = Code.read(settings.scorer)
        return Scorer(code.path, code.source)
    if metric == _COST and settings.cost is None:
        raise InputError("The metric cost needs the costs. Pass them, as in --cost fn=10,fp=1.")
    if settings.metric is None or metric in (_COST, *built_in):
        return None
    if metric not in get_scorer_names():
        closest = nearest(settings.metric, [*built_in, *get_scorer_names()])
        hint = closest if closest.endswith("?") else nearest(settings.metric, built_in)
        raise InputError(
            f"Unknown metric {metric!r}. {hint} A scikit-learn scorer's name, or a .py file that defines "
            "SCORER, works too."
        )
    return Scorer(settings.metric)


def _is_quadratic_kappa(function: Any) -> bool:
    is_kappa = getattr(function, "_score_func", None) is cohen_kappa_score
    return is_kappa and function._sign > 0 and function._kwargs.get("weights") == "quadratic"


def _task_of_scorer(scorer: Scorer) -> str | None:
    """Return whether one of scikit-learn's own metrics is for numbers or for classes; for others, None."""
    function, numbers = scorer.function, np.linspace(0.1, 1, 10)
    if not getattr(getattr(function, "_score_func", None), "__module__", "").startswith("sklearn."):
        return None
    with suppress(Exception):
        StoredPredictions(numbers).scored_by(function, numbers, None)
        return None if ".cluster" in function._score_func.__module__ else "regression"
    return "multiclass"


def choose(
    cells: Cells, name: str, settings: DataSettings, scorer: Scorer | None, hints: Hints, warnings: list[str]
) -> tuple[Asked, Target]:
    """Return what is asked, and the target as its kind reads it. `settings` are as `implied` returns them."""
    if not cells.frame[name].count():
        raise InputError(
            " ".join([f"{cells.source}: the target {name!r} is blank on every row.", *cells.warnings])
            + " Give rows with a known target."
        )
    kind = kinds_by_metric().get(settings.metric or "")
    metric_task = _task_of_metric(settings)
    named = _COST if settings.cost is not None else settings.metric or "a scorer"
    if settings.task and metric_task and (settings.task == "regression") != (metric_task == "regression"):
        raise InputError(f"The metric {named} does not suit a {settings.task} task. Change one of them.")
    reason = "set by --task" if settings.task else f"the metric is {named}"
    task = (
        settings.task
        or metric_task
        or (settings.order and "multiclass")
        or (scorer and _task_of_scorer(scorer))
    )
    asked = Asked(cells, name, settings, settings.metric if kind else None, hints, reason, warnings)
    if not task and _is_measurement(asked):
        task, asked = "regression", replace(asked, reason="the target is a measurement")
    if task == "regression":
        kind = kind or kinds()["Mean"]
    elif settings.order or asked.metric == _KAPPA or (cells.categories.get(name) and not settings.event):
        kind = kinds()["OrderedClasses"]
    return asked, resolve_name((kind or kinds()["Classes"]).reader).read(asked)


def _is_measurement(asked: Asked) -> bool:
    """Dates count too, so that they are refused as numbers are."""
    cells, name = asked.cells, asked.name
    values = cells.frame[name]
    if is_text(values) and holds_dates(values):
        return True
    if holds_durations(values) and values.nunique() > MAX_INFERRED_CLASSES:
        return True
    if name in cells.categories or not is_numeric(values):
        return False
    numbers = asked.column.fit(cells, asked.settings.decimal, [])[1].dropna()
    distinct = numbers.nunique()
    are_few = distinct <= min(MAX_INFERRED_CLASSES, len(numbers) / 3) and (numbers % 1 == 0).all()
    return distinct > 2 and not are_few


def is_numeric(values: pd.Series) -> bool:
    return holds_numbers(values) if is_text(values) else not pd.api.types.is_bool_dtype(values)
