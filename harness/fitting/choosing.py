"""Chooses columns, for --max-columns and among summaries of events, by a small booster's gains."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import TargetEncoder

from harness.base.arrays import Array
from harness.question.rows import Rows
from harness.recipes.steps import target_columns
from harness.recipes.text import TextScores
from harness.spaces.shape import summaries_kept
from harness.tables.files.cells import is_text
from harness.tables.levels import as_numbers, is_category

Sources = dict[str, frozenset[str]]  # By feature, the table's columns that it is made from.
_ROWS, _CLASSES, _ROUNDS = 8_000, 4, 60
_SUMMARY_ROWS = 20_000
# Random cuts keep a column of many values from looking better than one of few.
_BOOSTER = {
    "extra_trees": True,
    "num_leaves": 8,
    "learning_rate": 0.15,
    "feature_fraction": 0.8,
    "max_bin": 63,
}
_QUIET = {"verbose": -1, "num_threads": 1, "force_col_wise": True, "objective": "l2"}


def choose_columns(
    features: pd.DataFrame, rows: Rows, train: Array, sources: Sources, most: int, seed: int
) -> list[str]:
    """Return features that are made from at most so many columns. Only the rows `train` have a say."""
    always = rows.objective.given_columns

    def columns(names: list[str]) -> int:
        return len(set[str]().union(*(sources[name] for name in [*always, *names])))

    kept = [name for name in map(str, features) if name not in always and columns([name]) <= most]
    if columns(kept) <= most:
        return [*kept, *always]
    train = rows.sample(train, _ROWS, seed)
    metadata, target_type = rows.metadata.take(train), rows.objective.target_type
    y = rows.recipe_target(train)
    parts = {name: _as_matrix(features[name].iloc[train], y, rows, train, seed) for name in kept}
    targets = target_columns(y, target_type, _CLASSES).clip(-6, 6)
    dropped: list[str] = []  # The least useful first.
    while columns(kept) > most:
        gains = _gains([parts[name] for name in kept], targets, metadata.weights, seed)
        # Far from the limit, half of the excess goes at once.
        worst = [
            kept[place] for place in np.argsort(gains, kind="stable")[: max(1, (columns(kept) - most) // 2)]
        ]
        kept, dropped = [name for name in kept if name not in worst], [*dropped, *worst]
    # A feature that is made from several columns can leave room for another.
    for name in reversed(dropped):
        kept += [name] if columns([*kept, name]) <= most else []
    return [*kept, *always]


def choose_summaries(
    features: pd.DataFrame, rows: Rows, train: Array, candidates: list[str], seed: int
) -> list[str]:
    """Return the features with only the best of the `candidates`. Only the rows `train` have a say."""
    most, kept, is_candidate = summaries_kept(len(features)), candidates, set(candidates)
    others = [name for name in map(str, features) if name not in is_candidate]
    train = rows.sample(train, _SUMMARY_ROWS, seed)
    y, weights = rows.recipe_target(train), rows.metadata.take(train).weights
    # A summary counts for what it adds to the row's own columns. Text takes too long to score here.
    own = [name for name in others if not is_text(features[name])]
    parts = {name: _as_matrix(features[name].iloc[train], y, rows, train, seed) for name in [*own, *kept]}
    targets = target_columns(y, rows.objective.target_type, _CLASSES).clip(-6, 6)
    # Summaries that are alike share their gain, so the last choice is made among fewer.
    for size in (2 * most, most):
        if len(kept) > size:
            gains = _gains([parts[name] for name in [*kept, *own]], targets, weights, seed)[: len(kept)]
            kept = [kept[place] for place in np.sort(np.argsort(-gains, kind="stable")[:size])]
    return [*others, *kept]


def _as_matrix(values: pd.Series, y: Array, rows: Rows, train: Array, seed: int) -> Array:
    """Return (rows, 1 or more). Categories and text are cross-fitted scores, which noise cannot inflate."""
    inner, target_type = rows.inner(train, seed), rows.objective.target_type
    if is_category(values):
        encoder = TargetEncoder(target_type=target_type, cv=inner).set_output(transform="default")
        is_few = len(values.cat.categories) <= 2
        return (
            as_numbers(values)[:, None]
            if is_few
            else np.asarray(encoder.fit_transform(values.cat.codes.to_frame(), y))
        )
    if values.dtype.kind in "fM":
        return as_numbers(values)[:, None]
    return np.asarray(TextScores(inner, target_type).fit_transform(values, y))


def _gains(parts: list[Array], targets: Array, weights: Array | None, seed: int) -> Array:
    import lightgbm

    matrix, owner = np.hstack(parts), np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    settings = _BOOSTER | _QUIET | {"seed": seed, "min_data_in_leaf": int(np.clip(len(matrix) // 30, 2, 30))}
    weights = None if weights is None else weights / weights.mean()
    models = (
        lightgbm.train(settings, lightgbm.Dataset(matrix, y, weight=weights), _ROUNDS) for y in targets.T
    )
    return np.bincount(owner, sum(model.feature_importance("gain") for model in models))
