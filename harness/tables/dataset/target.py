"""Reads the target: the task, the metric, the classes and which one is positive."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd

from harness.base.errors import InputError, count, listing
from harness.base.settings import DataSettings
from harness.question.metrics import COST, METRICS, Goal
from harness.question.objective import Classes, Label, TwoClasses
from harness.question.scorers import Needs
from harness.tables.dataset.asked import check_values, in_order, needs_order, number_objective
from harness.tables.files import limits
from harness.tables.files.cells import ERROR_CELLS, TEXT, Cells, as_text, is_text, spellings, value_key
from harness.tables.typed.columns import Column
from harness.tables.typed.dates import holds_dates
from harness.tables.typed.durations import holds_durations
from harness.tables.typed.number_cells import holds_numbers

_MAX_INFERRED_CLASSES = 20
_MAX_MAGNITUDE = 1e90  # Squared errors must stay finite, and above 0.
_BLANK_LABELS = ERROR_CELLS | {"?", "n/a", "nan", "null", "<na>"}
_POSITIVE_WORDS = ("1", "true", "yes", "y", "positive", "pos", "t")


@dataclass(frozen=True)
class Target:
    goal: Goal
    values: pd.Series  # Class positions or numbers, for the rows that have a target.
    reason: str
    column: Column | None = None  # Reads a regression's test labels as the training ones were.


def label_cells(cells: Cells, name: str, classes: tuple[str, ...] | None = None) -> pd.Series:
    """Return the filled labels. 'NA' and '-' count if they are among `classes`, or by the other labels."""
    text = as_text(cells.frame[name]).dropna()
    text = text[~text.str.lower().isin(_BLANK_LABELS)]
    if classes is None:
        counts = text.value_counts()
        others = pd.Series(counts.index.difference(["NA", "-"]), dtype=TEXT)
        is_code = len(others) and others.str.fullmatch("[A-Z]{2}").mean() >= 0.5
        is_sign = len(others) < 2 or others.str.contains(r"^[-+±]+$").any()
        is_commonest = len(counts) and counts.index[0] == "-" and not holds_numbers(others)
        counts_as_class = {"NA": is_code, "-": (is_sign or is_commonest) and cells.rules.inspects_target}
        classes = tuple(word for word in counts_as_class if counts_as_class[word])
    return text[~text.isin({"NA", "-"}.difference(classes))]


def label_key(label: str) -> str:
    key = value_key(label)
    return (
        repr(float(key)).removesuffix(".0")
        if re.fullmatch(r"-?\d+(\.\d+)?e[-+]?\d+|-?\d+\.\d+", key)
        else key
    )


def read_target(
    cells: Cells,
    name: str,
    settings: DataSettings,
    warnings: list[str],
    wants_probabilities: bool,
    scorer_needs: Needs | None = None,
) -> Target:
    """Return the coded target, less its blank rows, and its goal under a built-in metric."""
    values = cells.frame[name]
    if not values.count():
        raise InputError(
            " ".join([f"{cells.source}: the target {name!r} is blank on every row.", *cells.warnings])
            + " Give rows with a known target."
        )
    numeric = holds_numbers(values) if is_text(values) else not pd.api.types.is_bool_dtype(values)
    metric = COST if settings.cost is not None else settings.metric or "a scorer"
    needs = METRICS[metric].needs if metric in METRICS else "labels" if metric == COST else None
    if settings.task and needs and (settings.task == "regression") != (needs == "numbers"):
        raise InputError(f"The metric {metric} does not suit a {settings.task} task. Change one of them.")
    needs = needs or ("labels" if settings.order else None if settings.task else scorer_needs)
    reason = "set by --task" if settings.task else f"the metric is {metric}"
    settings = settings.model_copy(update={"metric": metric if metric in METRICS else None})
    regress = settings.task == "regression" or needs == "numbers"
    is_inferred = not (settings.task or needs)
    if is_text(values) and cells.rules.inspects_target:
        if (is_inferred or regress) and holds_dates(values):
            raise InputError(
                f"{cells.source}: the target {name!r} holds dates, which are neither classes nor a "
                "measurement. Predict a number instead, such as the days from another date."
            )
        if holds_durations(values) and (
            regress or (is_inferred and values.nunique() > _MAX_INFERRED_CLASSES)
        ):
            warnings.append(f"The target {name!r} holds times. They are scored and predicted as days.")
            column, days = Column(name, "duration").fit(cells, settings.decimal, warnings)
            return _regression(cells, column, days.dropna(), settings, "the target is a time, in days")
    if regress or (numeric and is_inferred and name not in cells.categories):
        messages: list[str] = []
        column, numbers = Column(name, "number").fit(cells, settings.decimal, messages)
        numbers = numbers.dropna()
        distinct = numbers.nunique()
        few = distinct <= min(_MAX_INFERRED_CLASSES, len(numbers) / 3) and (numbers % 1 == 0).all()
        if regress or (distinct > 2 and not few):
            warnings += messages
            return _regression(
                cells, column, numbers, settings, reason if regress else "the target is a measurement"
            )
    labels = label_cells(cells, name)
    if numeric and is_text(values) and labels.nunique() > 2 and name not in cells.categories:
        labels = labels.loc[
            labels.index.intersection(
                Column(name, "number").read(cells, settings.decimal, warnings).dropna().index
            )
        ]
    return _classification(cells, name, labels, settings, warnings, wants_probabilities)


def _regression(
    cells: Cells, written: Column, numbers: pd.Series, settings: DataSettings, reason: str
) -> Target:
    name = written.name
    if numbers.nunique() < 2:
        raise InputError(
            f"{cells.source}: the target {name!r} has one value only, so there is nothing to predict."
        )
    if (
        not 1 / _MAX_MAGNITUDE < (largest := numbers.abs().max()) < _MAX_MAGNITUDE
        and cells.rules.inspects_target
    ):
        raise InputError(
            f"{cells.place(numbers.abs().idxmax(), name)}: a target of size {largest:g} is past the limit of "
            f"{1 / _MAX_MAGNITUDE:g} to {_MAX_MAGNITUDE:g}. Use another unit, or its logarithm."
        )
    non_negative = bool(numbers.min() >= 0) and cells.rules.inspects_target
    objective, default = number_objective(numbers, settings, non_negative)
    goal = Goal(objective, "rmse").under(settings.metric or default)
    check_values(goal, numbers, cells, name)
    return Target(goal, numbers, reason, written)


def _classification(
    cells: Cells,
    name: str,
    text: pd.Series,
    settings: DataSettings,
    warnings: list[str],
    wants_probabilities: bool,
) -> Target:
    remedy = "Name another --target or, if it is a measurement, pass --task regression."
    if (
        text.nunique() > 10 * limits.CLASSES
        or len({label_key(label) for label in text.unique()}) > limits.CLASSES
    ):
        raise InputError(f"{cells.source}: {name!r} is past the limit of {limits.CLASSES} classes. {remedy}")
    by_key: dict[str, str] = {}
    for label in spellings(text)[0].values():
        by_key.setdefault(label_key(label), label)
    merged = [
        f"{other!r} as {by_key[label_key(other)]!r}"
        for other in text.unique()
        if other not in by_key.values()
    ]
    if merged:
        warnings.append(f"In the target {name!r}, spellings of one class were merged: {listing(merged, 5)}.")
    is_number = all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", key) for key in by_key)
    is_number |= pd.api.types.is_integer_dtype(cells.frame[name]) and cells.rules.keeps_types
    is_string = cells.typed and is_text(cells.frame[name])
    by_number = is_number and not is_string
    keys = sorted(by_key, key=lambda key: (Decimal(key), "") if by_number else (0, by_key[key]))
    labels = tuple(by_key[key] for key in keys)
    if len(labels) < 2:
        raise InputError(
            f"{cells.source}: the target {name!r} has one class only ({listing(labels)}). Give rows of two."
        )
    if len(labels) == len(text) > 2:
        raise InputError(f"{cells.source}: every row of {name!r} is a class of its own. {remedy}")
    for_probabilities = "roc_auc" if len(labels) == 2 else "log_loss"
    metric = settings.metric or (for_probabilities if wants_probabilities else "accuracy")
    needs_two = settings.task == "binary" or METRICS[metric].binary_only or settings.positive is not None
    if needs_two and len(labels) > 2:
        raise InputError(
            f"{cells.source}: {name!r} has {len(labels)} classes ({listing(labels)}), but --task binary, "
            "--metric f1 and --positive need two. Correct the labels, or leave those out (f1_macro takes "
            "any number)."
        )
    positions, distinct = pd.factorize(text)
    codes = pd.Series(np.array([keys.index(label_key(label)) for label in distinct])[positions], text.index)
    if is_string:
        label_type = "str"
    elif is_number:
        is_float = pd.api.types.is_float_dtype(cells.frame[name]) or any("." in key for key in keys)
        label_type = "float" if is_float else "int"
    else:
        label_type = "bool" if set(keys) == {"true", "false"} else "str"
    typed = typed_labels(labels, label_type)
    objective = Classes(labels, typed)
    if len(labels) == 2:
        objective = TwoClasses(labels, typed, positive=_positive(keys, labels, codes, settings.positive))
    is_kappa = metric == "quadratic_kappa"
    if order := settings.order or (
        is_kappa and (cells.categories.get(name) or (is_number and sorted(keys, key=Decimal)))
    ):
        ranks = {label_key(label): rank for rank, label in enumerate(order)}
        if len(ranks) < len(order):
            raise InputError(f"--order names a class twice: {listing(order, 20)}. Name each once.")
        if unlisted := [n for n, key in enumerate(keys) if key not in ranks]:
            line = codes.index[codes.isin(unlisted)][0]
            raise InputError(
                f"{cells.place(line, name)}: the class {text[line]!r} is not in --order. Add it."
            )
        if absent := [label for label in settings.order or () if label_key(label) not in keys]:
            warnings.append(
                f"No row has the class {listing(map(repr, absent))} of --order, so it takes no rank, and is "
                "never predicted."
            )
        if settings.positive is None:
            objective, codes = in_order(
                objective, codes, sorted(range(len(keys)), key=lambda n: ranks[keys[n]])
            )
    elif is_kappa and len(labels) > 2:
        raise needs_order(name, labels)
    return Target(Goal(objective, metric), codes, f"{count(len(labels), 'distinct value')} in the target")


def _positive(keys: list[str], labels: tuple[str, ...], codes: pd.Series, stated: str | None) -> int:
    if stated is not None:
        if label_key(stated) not in keys:
            raise InputError(f"--positive {stated!r} is not a class. Choose from: {listing(labels)}.")
        return keys.index(label_key(stated))
    return next((keys.index(word) for word in _POSITIVE_WORDS if word in keys), int(codes.mean() <= 0.5))


def typed_labels(labels: tuple[str, ...], label_type: str) -> tuple[Label, ...]:
    """Return the classes as the target's own values. `label_type` is "str", "bool", "int" or "float"."""
    if label_type == "str":
        return labels
    keys = np.array([label_key(label) for label in labels])
    return tuple((keys == "true" if label_type == "bool" else keys.astype(label_type)).tolist())
