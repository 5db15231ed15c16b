"""Puts a target's classes in their order: that of --order, of an ordered category, or of numbers."""

from dataclasses import replace
from decimal import Decimal
from typing import cast

import numpy as np
import pandas as pd

from harness.base import sql_text
from harness.base.errors import InputError, listing
from harness.kinds.classes import Classes, TwoClasses
from harness.kinds.classes.metrics import KAPPA
from harness.kinds.classes.reading import ClassTarget, are_numbers
from harness.kinds.ordered import OrderedClasses
from harness.tables.dataset.target import Asked, Target
from harness.tables.files.cells import as_text, label_key


class OrderedTarget(ClassTarget):
    @staticmethod
    def default_metric(asked: Asked, objective: Classes) -> str:
        settings = asked.settings
        has_other = settings.metric or settings.scorer or settings.cost or asked.hints.wants_probabilities
        if has_other or len(objective.labels) == 2:
            return ClassTarget.default_metric(asked, objective)
        return KAPPA

    @classmethod
    def read(cls, asked: Asked) -> Target:
        target = super().read(asked)
        objective, codes = cast(Classes, target.goal.objective), target.values
        keys = list(map(label_key, objective.labels))
        order = asked.settings.order
        if not order and target.goal.metric_name == KAPPA:
            order = asked.cells.categories.get(asked.name) or _numeric_order(asked, objective)
        if not order:
            return target
        ranks = _ranks(order, keys, codes, asked)
        positions = sorted(range(len(keys)), key=lambda n: ranks[keys[n]])
        if not isinstance(objective, TwoClasses):
            codes = pd.Series(np.argsort(positions)[codes], codes.index)
            labels = tuple(objective.labels[n] for n in positions)
            typed = tuple(objective.typed_labels[n] for n in positions)
            objective = OrderedClasses(labels, typed, mean_rank=float(codes.mean()))
        elif asked.settings.positive is None:
            objective = replace(objective, positive=positions[-1])
        return replace(target, goal=replace(target.goal, objective=objective), values=codes)

    def in_sql(self, printed: list[str], threshold: float | None) -> tuple[list[str], str]:
        if threshold is None or not isinstance(self.objective, OrderedClasses):
            return super().in_sql(printed, threshold)
        *labels, highest = map(sql_text.constant, self.objective.typed_labels)
        rank = sql_text.weighted_sum(range(len(printed)), printed)
        conditions = [f"{rank} <= {sql_text.double(cut)}" for cut in self.objective.cut_points(threshold)]
        return printed, sql_text.case(zip(conditions, labels, strict=True), highest)


def _numeric_order(asked: Asked, objective: Classes) -> list[str]:
    """Two classes need no order."""
    keys = list(map(label_key, objective.labels))
    if are_numbers(keys, asked.cells.frame[asked.name]):
        return sorted(keys, key=Decimal)
    if len(keys) > 2:
        raise InputError(
            f"Quadratic kappa needs the order of the classes of {asked.name!r} "
            f"({listing(objective.labels)}). Give it from lowest to highest, as in --order low,mid,high."
        )
    return []


def _ranks(order: list[str], keys: list[str], codes: pd.Series, asked: Asked) -> dict[str, int]:
    """Return them by key, once the order is seen to name each class once."""
    ranks = {label_key(label): rank for rank, label in enumerate(order)}
    if len(ranks) < len(order):
        raise InputError(f"--order names a class twice: {listing(order, 20)}. Name each once.")
    unlisted = codes.index[codes.isin([n for n, key in enumerate(keys) if key not in ranks])]
    if len(unlisted):
        label = as_text(asked.cells.frame[asked.name])[unlisted[0]]
        raise InputError(
            f"{asked.cells.place(unlisted[0], asked.name)}: the class {label!r} is not in --order. Add it."
        )
    absent = [label for label in asked.settings.order or () if label_key(label) not in keys]
    if absent:
        asked.warnings.append(
            f"No row has the class {listing(map(repr, absent))} of --order, so it takes no rank, and is "
            "never predicted."
        )
    return ranks
