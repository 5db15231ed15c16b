"""Applies --exposure, --power, --quantiles and --order, and checks that the target suits the metric."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.errors import InputError, listing
from harness.base.settings import DataSettings, Settings, flag_name
from harness.question.losses import Deviance, Quantiles, RelativeMedian
from harness.question.metrics import METRICS, Goal
from harness.question.objective import Classes, Mean, TwoClasses
from harness.question.ordered import OrderedClasses
from harness.tables.files.cells import Cells

_FOR_NUMBERS = ("exposure", "power", "quantiles")
_IMPLIED = {"quantiles": "pinball", "power": "tweedie_deviance", "order": "quadratic_kappa"}


def with_implied_metric(settings: Settings) -> Settings:
    """Return the settings with the task and the metric that those flags imply, or refuse a bad pairing."""
    numeric = next((key for key in _FOR_NUMBERS if getattr(settings, key)), None)
    needs = METRICS[settings.metric].needs if settings.metric in METRICS else None
    for_classes = settings.order or settings.cost or needs in ("labels", "probabilities")
    if numeric and (for_classes or settings.task not in (None, "regression")):
        raise InputError(
            f"{flag_name(numeric)} is for a numeric target, and another setting asks for classes. Leave out "
            "one of them."
        )
    if settings.order and (needs == "numbers" or settings.task == "regression"):
        raise InputError(
            "--order is for classes, and the metric or the task is for numbers. Leave out one of them."
        )
    changes: dict[str, object] = {"task": "regression"} if numeric else {}
    for key, metric in _IMPLIED.items():
        if getattr(settings, key) and not (
            settings.metric or settings.scorer or settings.cost or "metric" in changes
        ):
            changes["metric"] = metric
    return settings.model_copy(update=changes)


def number_objective(numbers: pd.Series, settings: DataSettings, non_negative: bool) -> tuple[Mean, str]:
    """Return what is known of a numeric target before its metric, and its default metric."""
    is_count = bool(numbers.min() >= 0 and (numbers % 1 == 0).all())
    objective = Mean(non_negative, is_count=is_count, power=settings.power or Mean.power)
    objective = replace(
        objective,
        quantiles=tuple(settings.quantiles or Mean.quantiles),
        names_quantiles=bool(settings.quantiles or settings.metric),
    )
    return (
        objective,
        "rmse" if not settings.exposure else "poisson_deviance" if is_count else "tweedie_deviance",
    )


def check_values(goal: Goal, values: pd.Series, cells: Cells, name: str) -> None:
    """Refuse a true value that the metric cannot score. `values` are indexed by their line."""
    objective, remedy = goal.objective, "Correct it, or use rmse or mae."
    faulty, fault = values < 0, "is negative"
    if isinstance(objective, RelativeMedian):
        faulty, fault = values == 0, "would be divided by"
        remedy = (
            f"The target is 0 in {faulty.sum():,} of the rows. Choose --metric mae, or leave those rows out."
        )
    elif isinstance(objective, Deviance) and objective.power >= 2:
        faulty, fault, remedy = (
            values <= 0,
            "is not above 0",
            "For a target with zeros, use tweedie_deviance.",
        )
    elif not (objective.log_scale or objective.exposure or isinstance(objective, Deviance)):
        return
    if faulty.any():
        line = values.index[faulty][0]
        raise InputError(
            f"{cells.place(line, name)}: {values[line]:g} {fault}, which {goal.metric_name} cannot score. "
            f"{remedy}"
        )


def check_pairing(goal: Goal, settings: DataSettings) -> None:
    """The metric may have come from a scorer, so this follows its trial."""
    objective = goal.objective
    if settings.quantiles and (
        not isinstance(objective, Quantiles) or list(objective.quantiles) != settings.quantiles
    ):
        raise InputError("--quantiles is scored by the metric pinball, at those levels. Leave out --metric.")
    if settings.power and not (isinstance(objective, Deviance) and objective.power == settings.power):
        raise InputError("--power belongs to the metric tweedie_deviance. Leave out --power, or --metric.")
    if settings.exposure and (objective.log_scale or objective.blend_loss == "absolute"):
        raise InputError(
            f"Only a mean is proportional to --exposure, and {goal.metric_name} asks for something else. Use "
            "poisson_deviance, tweedie_deviance or rmse."
        )


def in_order(objective: Classes, codes: pd.Series, positions: list[int]) -> tuple[Classes, pd.Series]:
    """Return the classes and the rows' codes in the order of these positions."""
    if isinstance(objective, TwoClasses):
        return replace(objective, positive=positions[-1]), codes
    labels, typed = (tuple(each[n] for n in positions) for each in (objective.labels, objective.typed_labels))
    ranks = pd.Series(np.argsort(positions)[codes], codes.index)
    return OrderedClasses(tuple(map(str, labels)), typed, mean_rank=float(ranks.mean())), ranks


def needs_order(name: str, labels: tuple[str, ...]) -> InputError:
    return InputError(
        f"Quadratic kappa needs the order of the classes of {name!r} ({listing(labels)}). Give it from "
        "lowest to highest, as in --order low,mid,high."
    )
