"""Turns the costs that a user states into a matrix, by actual and predicted class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from harness.base.errors import InputError, listing, nearest
from harness.kinds.classes import Classes, TwoClasses
from harness.tables.files.cells import label_key

# Whether the row is positive, and whether it is flagged.
_OUTCOMES = {"fn": (True, False), "fp": (False, True), "tp": (True, True), "tn": (False, False)}
_MAX_COST = 1e30
Pairs = dict[tuple[int, int], float]


def with_costs(objective: Classes, stated: Mapping[str, Any]) -> Classes:
    """Return the objective under these costs. A right label costs 0 unless stated; every mistake must be."""
    by_class = any(isinstance(value, Mapping) for value in stated.values())
    costs, classes = (_by_class if by_class else _by_outcome)(stated, objective), range(len(objective.labels))
    matrix = tuple(tuple(costs.get((actual, given), 0.0) for given in classes) for actual in classes)
    if max(map(abs, costs.values())) > _MAX_COST:
        raise InputError(f"A cost is past the limit of {_MAX_COST:g}. Use a larger unit.")
    for actual, line in enumerate(matrix):
        if min(line) < line[actual] or (max(line) == line[actual] and len(matrix) == 2):
            raise InputError(
                f"For a row of class {objective.labels[actual]!r}, a mistake must cost more than the right "
                f"label does ({line[actual]:g}). Give losses as positive numbers, and gains as negative ones."
            )
    if all(len(set(line)) == 1 for line in matrix):
        raise InputError("No mistake costs anything. Give losses as positive numbers.")
    return replace(objective, costs=matrix)


def _by_outcome(stated: Mapping[str, float], objective: Classes) -> Pairs:
    if not isinstance(objective, TwoClasses):
        first, second = objective.labels[:2]
        raise InputError(
            f"Costs by fn and fp need two classes, and the target has {len(objective.labels)}. Give a [cost] "
            f'table in a dataset file, by actual, then predicted class: "{first}" = {{ "{second}" = 5, ... }}'
        )
    costs = {key.strip().lower(): value for key, value in stated.items()}
    for key in costs.keys() - _OUTCOMES.keys():
        raise InputError(f"There is no outcome {key!r} to cost. Choose from: {listing(_OUTCOMES)}.")
    if len(costs) < len(stated) or not costs.keys() >= {"fn", "fp"}:
        raise InputError(
            "Costs need both fn (a positive row that is missed) and fp (a false alarm), each once, as in "
            "fn=10,fp=1."
        )
    position = {True: objective.positive, False: 1 - objective.positive}
    return {(position[_OUTCOMES[key][0]], position[_OUTCOMES[key][1]]): cost for key, cost in costs.items()}


def _by_class(stated: Mapping[str, Any], objective: Classes) -> Pairs:
    labels, costs = objective.labels, Pairs()
    positions = {label_key(label): number for number, label in enumerate(labels)}

    def position(label: str) -> int:
        if label_key(label) not in positions:
            raise InputError(
                f"The cost table names {label!r}, which is not a class. {nearest(label, labels)}"
            )
        return positions[label_key(label)]

    for actual, line in stated.items():
        if not isinstance(line, Mapping):
            raise InputError(
                f"In the cost table, {actual!r} needs a cost for each predicted class. Add them."
            )
        for given, cost in line.items():
            if costs.setdefault((position(actual), position(given)), cost) != cost:
                raise InputError(
                    f"The cost table has two costs for {actual!r} predicted as {given!r}. Keep one."
                )
    pairs = [
        (actual, given) for actual in positions.values() for given in positions.values() if actual != given
    ]
    if missing := [f"{labels[a]!r} predicted as {labels[g]!r}" for a, g in pairs if (a, g) not in costs]:
        raise InputError(f"The cost table lacks {listing(missing, 4)}. Give every mistake a cost.")
    return costs
