"""Reads predictions of classes that were made elsewhere: labels, probabilities, or scores on any scale."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.kinds.classes import Classes, TwoClasses
from harness.kinds.classes.deciding import DOMINANT
from harness.kinds.classes.submission import class_headers
from harness.question.truth import Goal
from harness.tables.dataset.choosing import is_numeric
from harness.tables.dataset.given import Given, GivenColumns
from harness.tables.files.cells import as_text, label_key, value_key

LABELS, PROBABILITIES, SCORES = "labels", "probabilities", "scores"
_FLAGS = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("0", "false", "no", "n"), False)
_OF_PROBABILITIES = ("mean_predicted", "bias")
_OF_LABELS = ("selection_rate", "false_positive_rate", "false_negative_rate", "precision")
_RANKING = ("roc_auc", "average_precision")
_MOST_SPELLINGS, _ROUNDING = 1_000, 0.02
_SINGLE = 1e6  # Below this, single precision rounds a threshold to no other whole number.
_RARE = 0.05  # Of the rows, so many may be predicted as a class that no row has.


def with_absent_classes(table: GivenColumns, objective: Classes) -> Classes:
    """Add the classes that are only predicted. A column that names every true class misspells none."""
    if type(objective) is not Classes or objective.costs or table.settings.scorer:
        return objective
    known, absent = set(map(label_key, objective.labels)), dict[str, str]()
    for name in table.names:
        if (cells := table.cells.frame[name]).nunique() > _MOST_SPELLINGS:
            continue
        counts = as_text(cells).value_counts()
        keys = counts.index.map(label_key)
        others = counts[~keys.isin(known)]
        if len(others) and known <= set(keys) and others.sum() <= _RARE * len(cells):
            absent |= {label_key(label): label for label in others.index}
            table.warnings.append(
                f"{name!r} predicts {listing(map(repr, others.index))} for "
                f"{count(int(others.sum()), 'row')}, but no row has that class. They count as wrong."
            )
    added = tuple(absent.values())
    return replace(objective, labels=objective.labels + added, typed_labels=objective.typed_labels + added)


def given_classes(table: GivenColumns, objective: Classes) -> list[Given]:
    labels = {name: codes for name in table.names if (codes := _labels(table, name, objective)) is not None}
    found = [
        Given([name], objective.perfect(codes), LABELS, is_on_scale=False, left_out=_OF_PROBABILITIES)
        for name, codes in labels.items()
    ]
    others = [name for name in table.names if name not in labels]
    if isinstance(objective, TwoClasses):
        found += [_of_two(table, name, objective) for name in others]
        _refuse_more_classes([each for each in found if each.form == PROBABILITIES], objective)
    else:
        found += _of_several(table, others, objective)
    return sorted(found, key=lambda each: table.names.index(each.columns[0]))


def _labels(table: GivenColumns, name: str, objective: Classes) -> Array | None:
    """Return each row's class, or None if the column holds other numbers."""
    cells = table.cells.frame[name]
    if cells.iloc[: 10 * _MOST_SPELLINGS].nunique() > _MOST_SPELLINGS and is_numeric(cells):
        return None
    places, spellings = pd.factorize(cells)
    keys = list(map(label_key, as_text(pd.Series(spellings))))
    codes = {label_key(label): code for code, label in enumerate(objective.labels)}
    if isinstance(objective, TwoClasses) and not {*keys} <= codes.keys():
        meanings = {_FLAGS.get(key): code for key, code in codes.items()}
        if meanings.keys() != {True, False}:  # Then yes means flagged.
            meanings = {True: objective.positive, False: 1 - objective.positive}
        codes = (
            {word: meanings[is_yes] for word, is_yes in _FLAGS.items()} if {*keys} <= _FLAGS.keys() else codes
        )
    found = np.array([codes.get(key, -1) for key in keys])[places]
    if found.min() >= 0:
        return np.asarray(found)
    if not is_numeric(cells):
        remedy = (
            "Spell it as the target does, or leave it blank. Give grades such as low and high as numbers."
        )
        table.refuse(name, found < 0, f"is no class ({listing(objective.labels)})", remedy)
    return None


def _refuse_more_classes(found: list[Given], objective: TwoClasses) -> None:
    names = [each.name for each in found]
    totals = sum(each.values[:, objective.positive] for each in found)
    if len(names) > 2 and np.all(np.abs(totals - 1) <= _ROUNDING):
        raise InputError(
            f"{listing(names)} add up to 1, as one model's probabilities of {len(names)} classes do, but "
            f"the rows have only two classes ({listing(objective.labels)}). Add rows of every class, or "
            "name only the column of the positive one."
        )


def _of_two(table: GivenColumns, name: str, objective: TwoClasses) -> Given:
    """A score takes the place of the positive class's probability, for whatever only ranks or flags rows."""
    scores, threshold, sign = table.matrix([name], True)[:, 0], table.thresholds.get(name), table.sign(name)
    is_probability = scores.min() >= 0 and scores.max() <= 1
    is_stated = threshold is not None
    if is_probability and sign > 0 and not is_stated:
        regrets = objective.regrets if objective.costs else np.ones(2)
        threshold = float(regrets[1 - objective.positive] / regrets.sum())
    if threshold is not None and abs(threshold) < _SINGLE:  # In single precision, 0.7 is just under 0.7.
        scores = np.where(scores == float(np.float32(threshold)), threshold, scores)
    values = np.column_stack([1 - sign * scores, sign * scores][:: 1 if objective.positive else -1])
    if is_stated and threshold is not None and not scores.min() <= threshold <= scores.max():
        finding = f"{name!r} runs from {scores.min():g} to {scores.max():g}, so the threshold {threshold:g}"
        if is_probability and not 0 <= threshold <= 1:
            raise InputError(
                f"{finding} is not on its scale. Give each column its own, as in --threshold {name}=0.5."
            )
        table.warnings.append(
            f"{finding} flags {'no' if sign * (threshold - scores[0]) > 0 else 'every'} row."
        )
    if not is_probability or sign < 0:
        left_out = _OF_PROBABILITIES + _OF_LABELS * (threshold is None)
        return Given([name], values, SCORES, threshold and sign * threshold, False, left_out, sign)
    return Given([name], values, PROBABILITIES, threshold)


def _of_several(table: GivenColumns, names: list[str], objective: Classes) -> Iterator[Given]:
    """A model's probabilities are the columns whose names differ only in the class at their end."""
    models: dict[str, dict[int, str]] = {}
    for name, place in class_headers(names, objective).items():
        start = re.sub(r"[\W_]+$", "", value_key(name).removesuffix(label_key(objective.labels[int(place)])))
        models.setdefault(start, {})[int(place)] = name
    whole = [own for own in models.values() if len(own) == len(objective.labels)]
    if left := [name for name in names if not any(name in own.values() for own in whole)]:
        raise InputError(
            f"The column {listing(map(repr, left))} holds neither the classes ({listing(objective.labels)}) "
            "nor a whole set of their probabilities. Name a column for each class, ending as "
            f"p_{objective.labels[0]} does. If the target is an amount, pass --task regression."
        )
    for own in whole:
        values = table.matrix([own[place] for place in sorted(own)], True)
        is_faulty = (values.min(axis=1) < 0) | (np.abs(values.sum(axis=1) - 1) > _ROUNDING)
        table.refuse(
            own[0],
            is_faulty,
            "and those beside it are no probabilities that add up to 1",
            "Correct them or, if they are percentages, divide them by 100.",
        )
        yield Given(list(own.values()), values, PROBABILITIES)


def usual_metric(found: list[Given], objective: Classes, y: Array) -> str:
    """Return the one that all these predictions can be judged by, and that says the most."""
    forms = {each.form for each in found}
    if forms == {LABELS} or (LABELS in forms and len(objective.labels) > 2):
        return "balanced_accuracy" if np.bincount(y).max() > DOMINANT * len(y) else "accuracy"
    return "roc_auc" if len(objective.labels) == 2 else "log_loss"


def refuse_unsuited(given: Given, goal: Goal) -> None:
    if goal.metric.needs == "labels":
        if given.form == SCORES and given.threshold is None:
            raise InputError(
                f"{goal.metric.title} needs to know which rows {given.name!r} flags. Pass --threshold with "
                "the lowest score that is flagged, or --metric roc_auc."
            )
    elif not given.is_on_scale and goal.metric_name not in _RANKING:
        why = "holds labels" if given.form == LABELS else "is read as a score"
        raise InputError(
            f"{goal.metric.title} is for probabilities, and {given.name!r} {why}. Choose --metric roc_auc, "
            "which needs only the order. If the values are percentages, divide them by 100."
        )
