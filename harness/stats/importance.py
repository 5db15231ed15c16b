"""Permutation importance of the recommended model, on rows that it was not fitted on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from harness.base.arrays import Array
from harness.question.truth import Truth
from harness.stats.ranking import Standing
from harness.stats.resampling import for_jackknife, leaving_out_each, standard_error, t_value
from harness.tables.levels import is_category, levels_of, rank_matrix

_STANDS_IN = 0.8  # The association from which one column can stand in for another.
_MAX_GROUPS, _MAX_CROSSED = 5, 40  # Of such columns; and the columns that categories are compared with.
_DRAWN_COLUMNS, _DRAWN_LEVELS = 6, 10


@dataclass(frozen=True)
class Effect:
    """The mean prediction when a column is set to each of its levels, and the others stay as they are."""

    column: str
    levels: list[str]
    centres: list[float]  # As in `Levels`.
    means: dict[str, list[float]]  # By class, its probability; for a regression, one line named "".
    rows: tuple[int, ...] = ()  # That have each level.


@dataclass(frozen=True)
class Group:
    """Columns that stand in for each other, and the loss when they are shuffled together."""

    columns: list[str]
    loss: float
    margin: float


@dataclass(frozen=True)
class Importance:
    of: dict[str, float]  # The members of the model that it describes.
    measured_on: list[str]
    rows: int
    losses: dict[str, float]  # By column, how much worse the score is when it is shuffled.
    margins: dict[str, float]  # Half of each loss's 95% interval.
    groups: list[Group]
    effects: list[Effect]
    is_timed: bool  # It was measured under a time budget.


@dataclass(frozen=True)
class Shuffling:
    """What is predicted: these rows as they are, then with each set of columns in each order."""

    table: pd.DataFrame
    truth: Truth
    sets: list[list[str]]
    orders: Array  # (repeats, rows). A row takes another's values only within its fold.


def shuffling(table: pd.DataFrame, truth: Truth, repeats: int) -> Shuffling:
    random, orders = np.random.default_rng(0), np.zeros((repeats, len(table)), int)
    for order in orders:
        for rows in truth.fold_rows:
            order[rows] = random.permutation(rows)
    return Shuffling(table, truth, [*([str(name)] for name in table), *stand_ins(table)], orders)


def most_associated(table: pd.DataFrame, predictions: Array, number: int) -> list[str]:
    """Return the columns that go most with the predictions. The target plays no part in that."""
    if table.shape[1] <= number:
        return list(map(str, table))
    outputs = rank_matrix(pd.DataFrame(predictions))
    links = np.abs(rank_matrix(table).T @ outputs).max(axis=1) + [is_category(v) for _, v in table.items()]
    return list(map(str, table.columns[np.sort(np.argsort(-links, kind="stable")[:number])]))


def stand_ins(table: pd.DataFrame) -> list[list[str]]:
    """Return groups of columns linked by Spearman's correlation or, with a category, by Cramér's V."""
    ranks, categories = rank_matrix(table), [is_category(values) for _, values in table.items()]
    links = np.abs(ranks.T @ ranks) * np.outer(*[np.logical_not(categories)] * 2)
    crossed = sorted(range(len(categories)), key=lambda n: not categories[n])[
        : _MAX_CROSSED * any(categories)
    ]
    codes = {n: levels_of(table.iloc[:, n], _DRAWN_LEVELS, _DRAWN_LEVELS).codes for n in crossed}
    for one in (n for n in crossed if categories[n]):
        for other in crossed:
            links[one, other] = cramers_v(codes[one], codes[other])
    group = scipy.sparse.csgraph.connected_components(links >= _STANDS_IN, directed=False)[1]
    largest = [
        n for n in np.argsort(-np.bincount(group), kind="stable")[:_MAX_GROUPS] if (group == n).sum() > 1
    ]
    return [list(map(str, table.columns[group == n])) for n in largest]


def cramers_v(first: Array, second: Array) -> float:
    """With Bergsma's correction, without which many levels on few rows would look related."""
    counts = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(counts, (first, second), 1)
    explained = (counts**2 / np.outer(counts.sum(1), counts.sum(0)).clip(1)).sum() - 1
    by_chance = np.prod(np.array(counts.shape) - 1) / len(first)
    return float(np.sqrt(max(0, explained - by_chance) / max(1, min(counts.shape) - 1)))


def measure(
    model: Standing, permuted: dict[str, Array], plan: Shuffling, is_timed: bool
) -> Importance | None:
    """Return None where the metric is undefined. `permuted` holds members' `permuted_predictions`."""
    truth, weights = for_jackknife(plan.truth), [model.members[key] for key in permuted]
    plain, *blends = (
        truth.objective.blend(parts, weights, model.corrections)
        for parts in zip(*permuted.values(), strict=True)
    )
    shuffled = np.reshape(blends, (len(plan.sets), len(plan.orders), *plain.shape))
    whole, without = leaving_out_each(truth, truth.tally(plain, model.threshold))
    found = []
    for columns, copies in zip(plan.sets, shuffled, strict=True):
        score, scores = leaving_out_each(truth, np.mean([truth.tally(p, model.threshold) for p in copies], 0))
        margin = t_value(truth.blocks) * standard_error(without - scores)
        found.append(Group(columns, truth.goal.metric.sign * (whole - score) + 0.0, margin))
    if not np.isfinite([each.loss for each in found]).all():
        return None
    order = sorted(range(plan.table.shape[1]), key=lambda n: -found[n].loss)
    moving = [n for n in order if np.ptp(shuffled[n] - plain) > 0][:_DRAWN_COLUMNS]
    return Importance(
        model.members,
        list(permuted),
        len(truth.y),
        {found[n].columns[0]: found[n].loss for n in order},
        {found[n].columns[0]: found[n].margin for n in order},
        found[len(order) :],
        [_effect(plan, n, plain, shuffled[n]) for n in moving],
        is_timed,
    )


def _effect(plan: Shuffling, column: int, plain: Array, shuffled: Array) -> Effect:
    """Partial dependence, from the shuffles: a prediction's change is regressed on the two levels swapped."""
    levels = levels_of(plan.table.iloc[:, column], _DRAWN_LEVELS, _DRAWN_LEVELS)
    objective = plan.truth.objective
    is_level = np.eye(len(levels.names))[levels.codes]  # (rows, levels)
    swaps = np.hstack([is_level[plan.orders.ravel()], np.tile(is_level, (len(plan.orders), 1))])
    changes = (shuffled - plain).reshape(len(swaps), -1)
    gains = np.linalg.lstsq(swaps, changes)[0][: len(levels.names)]
    means = gains - is_level.mean(0) @ gains + shuffled.reshape(len(swaps), -1).mean(0)
    drawn = objective.drawn_outputs()
    lines = {name: objective.within_range(means[:, n]).tolist() for n, name in drawn.items()}
    return Effect(
        str(plan.table.columns[column]),
        levels.names,
        levels.centres,
        lines,
        tuple(is_level.sum(axis=0).astype(int).tolist()),
    )
