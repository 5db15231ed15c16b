"""Reads a target of classes: their spellings, their types, and which one is positive."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from harness.base import sql_text
from harness.base.arrays import Array
from harness.base.decision import Decision
from harness.base.errors import InputError, count, listing
from harness.kinds.classes import Classes, TwoClasses
from harness.kinds.classes.costs import with_costs
from harness.kinds.classes.deciding import DOMINANT, amounts, rare_class
from harness.kinds.classes.given import given_classes, refuse_unsuited, usual_metric, with_absent_classes
from harness.kinds.classes.metrics import COST, METRICS
from harness.kinds.classes.scorer import under_scorer
from harness.kinds.classes.submission import class_headers, one_column, probability_columns
from harness.question.kind import Objective
from harness.question.output import OutputFormat
from harness.question.rows import Rows
from harness.question.scorers import Label, Scorer
from harness.question.truth import Goal, Truth
from harness.tables.dataset.given import Given, GivenColumns
from harness.tables.dataset.target import Asked, Target, TargetReader
from harness.tables.decisions.case import Case
from harness.tables.files import limits
from harness.tables.files.cells import (
    ERROR_CELLS,
    TEXT,
    Cells,
    as_text,
    is_text,
    label_key,
    map_values,
    spellings,
)
from harness.tables.parsing.parser import TableParser
from harness.tables.typed.columns import Column
from harness.tables.typed.number_cells import holds_numbers

_BLANK_LABELS = ERROR_CELLS | {"?", "n/a", "nan", "null", "<na>"}
_POSITIVE_WORDS = ("1", "true", "yes", "y", "positive", "pos", "t")
_RARE_CLASS_ROWS = 50


class ClassTarget(TargetReader):
    objective: Classes

    @classmethod
    def read(cls, asked: Asked) -> Target:
        objective, codes = read_classes(asked)
        metric = asked.metric or (asked.hints.metric if asked.hints.metric in METRICS else "")
        metric = metric or cls.default_metric(asked, objective)
        needs_two = asked.settings.task == "binary" or METRICS[metric].binary_only
        if len(objective.labels) > 2 and (needs_two or asked.settings.positive is not None):
            raise InputError(
                f"{asked.cells.source}: {asked.name!r} has {len(objective.labels)} classes "
                f"({listing(objective.labels)}), but --task binary, --metric f1 and --positive need two. "
                "Correct the labels, or leave those out (f1_macro takes any number)."
            )
        if len(objective.labels) == 2:
            positive = _positive(objective, codes, asked.settings.positive)
            objective = TwoClasses(
                **vars(objective), positive=positive, matches_base_rate=asked.settings.match_base_rate
            )
        reason = f"{count(len(objective.labels), 'distinct value')} in the target"
        return Target(Goal(objective, metric), codes, reason, asked.column if asked.column.codes else None)

    @staticmethod
    def default_metric(asked: Asked, objective: Classes) -> str:
        if not asked.hints.wants_probabilities:
            return "accuracy"
        return "roc_auc" if len(objective.labels) == 2 else "log_loss"

    def true_values(self, cells: Cells, parser: TableParser, warnings: list[str]) -> pd.Series:
        """Classes that training lacks follow the known ones."""
        name, labels = cells.find(parser.target) or "", self.objective.labels
        text = _without_codes(_label_cells(cells, name, labels), parser.target_column)
        keys = [label_key(label) for label in labels]
        unseen = sorted({label_key(label) for label in text.unique()} - set(keys))
        codes = {key: code for code, key in enumerate(keys + unseen)}
        values = map_values(text, lambda label: codes[label_key(label)]).astype(int)
        if values.min() >= len(keys):
            raise InputError(
                f"{cells.place(text.index[0], name)}: {text.iloc[0]!r} is not a class ({listing(labels)}), "
                "and no other label there is. Spell them as in the training table."
            )
        return values

    def under_scorer(self, scorer: Scorer, truth: Truth, asked: Asked) -> Goal:
        return under_scorer(scorer, truth, self.objective, asked)

    def completed(self, asked: Asked, values: pd.Series, inputs: Iterable[str]) -> Goal:
        classes = len(self.objective.labels)
        if asked.settings.monotone and classes > 2:
            raise InputError(
                f"--monotone is for a number or two classes, and {asked.name!r} has {classes} classes. Merge "
                "them into two or, if they are grades, pass --task regression."
            )
        if asked.settings.cost is None:
            return self.goal
        return replace(self.goal, objective=with_costs(self.objective, asked.settings.cost), metric_name=COST)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"positive": self.objective.identity().get("positive class")}

    def refit_settings(self) -> dict[str, Any]:
        """The task "multiclass" takes two classes too, and so leaves room for a new one."""
        return {"task": "multiclass", "order": self.objective.identity().get("order")}

    def settings_like(self, earlier: Objective) -> dict[str, Any]:
        """The rarer class may be another one now."""
        positive = earlier.identity().get("positive class")
        are_same = {*map(label_key, earlier.labels)} == {*map(label_key, self.objective.labels)}
        return {"positive": positive} if are_same and positive != self.settings()["positive"] else {}

    def as_numbers(self, y: Array) -> Array:
        return self.objective.leading(self.objective.perfect(y))

    def outcomes(self, y: Array) -> Array:
        return y

    def decisions(self, case: Case) -> Iterable[Decision]:
        return list(amounts(case, self.objective)) or rare_class(case, self.objective)

    def findings(self, y: Array, folds: int) -> Iterator[str]:
        labels, sizes = self.objective.labels, np.bincount(y)
        rare = [
            f"{labels[n]!r} ({count(sizes[n], 'row')})"
            for n in np.argsort(sizes)
            if sizes[n] < _RARE_CLASS_ROWS
        ]
        if rare:
            lacking = f" Some of the {folds} folds hold none of it." if sizes.min() < folds else ""
            yield (
                f"Rare class: {listing(rare, 3)}.{lacking} With under {_RARE_CLASS_ROWS} rows of a class, "
                "the score is less certain, and that class is predicted less well. Add rows of it, or merge "
                "it with another."
            )
        if self.goal.metric.favours_majority and sizes.max() > DOMINANT * sizes.sum():
            yield (
                f"{sizes.max() / sizes.sum():.0%} of the rows are {labels[sizes.argmax()]!r}, so accuracy "
                "says little: always predicting that class scores as much. Say what mistakes cost, as in "
                "--cost fn=10,fp=1, or choose another --metric, such as balanced_accuracy or "
                "average_precision."
            )

    def given(self, table: GivenColumns, y: Array, has_metric: bool) -> tuple[Goal, list[Given]]:
        objective = with_absent_classes(table, self.objective)
        found, goal = given_classes(table, objective), replace(self.goal, objective=objective)
        if not has_metric:
            goal = replace(goal, metric_name=usual_metric(found, objective, y))
        for each in found:
            refuse_unsuited(each, goal)
        return goal, found

    def constants(self, rows: Rows) -> list[Array]:
        truth = rows.truth
        shares = np.bincount(truth.y, truth.weights, len(self.objective.labels)) / truth.weights.sum()
        lines = np.eye(len(shares)) if self.goal.metric.needs == "labels" else [shares]
        return [np.broadcast_to(each, (len(truth.y), len(each))) for each in lines]

    def in_sql(self, printed: list[str], threshold: float | None) -> tuple[list[str], str]:
        objective, labels = self.objective, list(map(sql_text.constant, self.objective.typed_labels))
        if isinstance(objective, TwoClasses):
            positive, (probability,) = objective.positive, printed
            printed = [f"(1 - {probability})"] * 2
            printed[positive] = probability
            if threshold is not None:
                is_flagged = f"{probability} >= {sql_text.double(threshold)}"
                return printed, sql_text.case([(is_flagged, labels[positive])], labels[1 - positive])
        gains = [sql_text.weighted_sum(-each, printed) for each in np.transpose(objective.costs)]
        return printed, sql_text.at_largest(gains or printed, labels)

    def from_rival(self, other: Objective, values: Array, threshold: float | None) -> Array:
        """Return its probabilities or, for a metric of labels, its own decisions as certainties."""
        if self.goal.metric.needs == "labels":
            values = other.perfect(other.decide(values, threshold))
        keys = list(map(label_key, self.objective.labels))
        mapped = np.zeros((len(values), len(keys)))
        mapped[:, [keys.index(label_key(label)) for label in other.labels]] = values
        return mapped

    def names_outputs(self, headers: list[str]) -> bool:
        return len(class_headers(headers, self.objective)) == len(headers) > 1

    def sample_columns(self, sample: Cells, headers: list[str], warnings: list[str]) -> OutputFormat:
        if len(headers) > 1:
            return OutputFormat(probability_columns(sample, headers, self.objective), self.objective.labels)
        wants_probabilities = self.goal.metric.needs == "probabilities"
        holds, labels = one_column(sample, headers[0], self.objective, wants_probabilities, warnings)
        return OutputFormat({headers[0]: holds}, labels)


def read_classes(asked: Asked) -> tuple[Classes, pd.Series]:
    """Return the classes, and the position of each filled row's among them."""
    cells, name = asked.cells, asked.name
    values, text = cells.frame[name], _without_codes(_label_cells(cells, name), asked.column)
    if is_text(values) and holds_numbers(values) and text.nunique() > 2 and name not in cells.categories:
        numbers = Column(name, "number").read(cells, asked.settings.decimal, asked.warnings)
        text = text[numbers[text.index].notna()]
    by_key = _spelt_once(text, asked)
    is_string = cells.typed and is_text(values)
    is_number = not is_string and are_numbers(by_key, values)
    keys = sorted(by_key, key=Decimal) if is_number else sorted(by_key, key=by_key.__getitem__)
    labels = tuple(by_key[key] for key in keys)
    typed: Sequence[Label] = labels
    if is_number:
        is_float = pd.api.types.is_float_dtype(values) or any("." in key for key in keys)
        typed = [*map(float if is_float else int, keys)]
    elif set(keys) == {"true", "false"} and not is_string:
        typed = [key == "true" for key in keys]
    positions, distinct = pd.factorize(text)
    codes = np.array([keys.index(label_key(label)) for label in distinct])[positions]
    return Classes(labels, tuple(typed)), pd.Series(codes, text.index)


def _without_codes(text: pd.Series, column: Column | None) -> pd.Series:
    if not (column and column.codes):
        return text
    return text[~map_values(text, label_key).isin([*map(label_key, column.codes)])]


def are_numbers(keys: Iterable[str], values: pd.Series) -> bool:
    is_plain = all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", key) for key in keys)
    return is_plain or pd.api.types.is_integer_dtype(values)


def _spelt_once(text: pd.Series, asked: Asked) -> dict[str, str]:
    """Return each class's commonest spelling, by its key. Refuse too many classes, or too few."""
    source, name = asked.cells.source, asked.name
    remedy = "Name another --target or, if it is a measurement, pass --task regression."
    distinct = text.unique()
    if len(distinct) > 10 * limits.CLASSES or len(set(map(label_key, distinct))) > limits.CLASSES:
        raise InputError(f"{source}: {name!r} is past the limit of {limits.CLASSES} classes. {remedy}")
    by_key: dict[str, str] = {}
    for label in spellings(text)[0].values():
        by_key.setdefault(label_key(label), label)
    merged = [
        f"{other!r} as {by_key[label_key(other)]!r}" for other in distinct if other not in by_key.values()
    ]
    if merged:
        asked.warnings.append(
            f"In the target {name!r}, spellings of one class were merged: {listing(merged, 5)}."
        )
    if len(by_key) < 2:
        raise InputError(
            f"{source}: the target {name!r} has one class only ({listing(by_key.values())}). Give rows of "
            "two."
        )
    if len(by_key) == len(text) > 2:
        raise InputError(f"{source}: every row of {name!r} is a class of its own. {remedy}")
    return by_key


def _positive(objective: Classes, codes: pd.Series, stated: str | None) -> int:
    keys = list(map(label_key, objective.labels))
    if stated is None:
        return next((keys.index(word) for word in _POSITIVE_WORDS if word in keys), int(codes.mean() <= 0.5))
    if label_key(stated) not in keys:
        raise InputError(f"--positive {stated!r} is not a class. Choose from: {listing(objective.labels)}.")
    return keys.index(label_key(stated))


def _label_cells(cells: Cells, name: str, classes: tuple[str, ...] | None = None) -> pd.Series:
    """Return the filled labels. 'NA' and '-' count if they are among `classes`, or by the other labels."""
    text = as_text(cells.frame[name]).dropna()
    text = text[~text.str.lower().isin(_BLANK_LABELS)]
    if classes is None:
        counts = text.value_counts()
        others = pd.Series(counts.index.difference(["NA", "-"]), dtype=TEXT)
        is_code = len(others) and others.str.fullmatch("[A-Z]{2}").mean() >= 0.5
        is_sign = len(others) < 2 or others.str.contains(r"^[-+±]+$").any()
        is_commonest = len(counts) and counts.index[0] == "-" and not holds_numbers(others)
        counts_as_class = {"NA": is_code, "-": is_sign or is_commonest}
        classes = tuple(word for word in counts_as_class if counts_as_class[word])
    return text[~text.isin({"NA", "-"}.difference(classes))]
