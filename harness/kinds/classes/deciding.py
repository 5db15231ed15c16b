"""What is decided about a target of classes: whether they are really amounts, and how to score a rare one."""

from collections.abc import Iterator

import numpy as np

from harness.base.arrays import Array
from harness.base.decision import Decision
from harness.kinds.classes import Classes
from harness.tables.decisions.case import Case
from harness.tables.levels import normal_scores
from harness.tables.parsing.names import vocabulary, words

DOMINANT = 0.9  # From this share of the rows on, always predicting one class is hard to beat by accuracy.
_MANY, _MIN_ROWS = 6, 40  # Fewer values are often grades or codes, and must look like counts.
_COUNTS = vocabulary("n nr num number count counts visits claims orders children days nights defects goals")
_LABELS = vocabulary("class type category digit code cluster species group segment id site region")


def amounts(case: Case, classes: Classes) -> Iterator[Decision]:
    settings, target = case.settings, case.data.parser.target
    is_stated = settings.task or settings.metric or settings.scorer or settings.cost or settings.order
    is_declared = case.cells.find(target) in case.cells.categories or case.hints.wants_probabilities
    values = np.array(classes.typed_labels)
    if is_stated or is_declared or len(values) < 3 or values.dtype.kind not in "if":
        return
    if len(case.data.y) >= _MIN_ROWS and _behave_as_amounts(case, values.astype(float)):
        reason = (
            f"Predicted {target!r} as a number, and not as {len(values)} classes: its whole numbers behave "
            "as amounts, so a near miss is better than a far one."
        )
        yield Decision("amounts", target, reason, "--task multiclass", {"task": "regression"})


def _behave_as_amounts(case: Case, values: Array) -> bool:
    sizes, named = np.bincount(case.data.y), set(words(case.data.parser.target))
    if named & _LABELS and not named & _COUNTS:
        return False
    has_tail = values[0] == 0 and sizes[-1] < sizes.max() / 8 and sizes[-1] <= sizes[-2]
    is_counted = bool(named & _COUNTS) or (has_tail and len(values) > 3)
    if len(values) < _MANY and not is_counted:
        return False
    ordered = _ordered_share(case, values)
    if ordered is not None and (ordered < 0.6 or ordered > 0.9):
        return ordered > 0.9 and (is_counted or _has_one_peak(values, sizes) or len(values) > _MANY)
    is_uneven = sizes.min() < sizes.max() / 4
    return bool(named & _COUNTS) or (_has_one_peak(values, sizes) and (is_uneven or ordered is not None))


def _ordered_share(case: Case, values: Array) -> float | None:
    """Return how much of the features' differences between classes lies along their order, if they differ."""
    y = case.data.y[case.rows]
    matrix = case.matrix(case.strongest)
    matrix = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0).clip(1e-9)
    sizes = np.bincount(y, minlength=len(values))
    between = ((np.eye(len(values))[y].T @ matrix) ** 2 / sizes.clip(1)[:, None]).sum(axis=0)
    freedom = np.count_nonzero(sizes) - 1  # What chance alone gives.
    differs = between > freedom + 5 * np.sqrt(2 * freedom)
    if not differs.any():
        return None
    lines = np.column_stack([values[y], normal_scores(y), np.log1p(values - values[0])[y]])
    lines = (lines - lines.mean(axis=0)) / lines.std(axis=0)
    along = ((lines.T @ matrix) ** 2 / len(y)).max(axis=0)
    return float((along[differs] - 1).sum() / (between[differs] - freedom).sum())


def _has_one_peak(values: Array, sizes: Array) -> bool:
    """Whether no value is clearly rarer than values on both its sides. Zeros and a cap may stand out."""
    step = np.diff(values).min()
    if np.ptp(values) / step > 10 * len(values):
        return False
    roots = np.sqrt(np.bincount(np.round((values - values[0]) / step).astype(int), sizes))[1:-1]
    rims = np.minimum(np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1])
    return bool((rims - roots).max() < 2.5)


def rare_class(case: Case, classes: Classes) -> Iterator[Decision]:
    settings, data = case.settings, case.data
    sizes = np.bincount(data.y, data.metadata.weights)
    share = sizes.max() / sizes.sum()
    is_stated = settings.metric or settings.scorer or case.hints.ids
    if is_stated or not data.target.goal.metric.favours_majority or share <= DOMINANT:
        return
    why = (
        f"{share:.1%} of the rows are {classes.labels[sizes.argmax()]!r}, so always predicting that would be "
        "about as accurate as any model."
    )
    if len(sizes) > 2:
        reason = f"Scored by log loss, and not by accuracy: {why}"
        yield Decision("rare_class", data.parser.target, reason, "--metric accuracy", {"metric": "log_loss"})
        return
    reason = (
        f"Scored by ROC AUC, and not by accuracy: {why} The threshold is set so that the rare class is "
        f"predicted for about {1 - share:.1%} of the rows, as in the table."
    )
    changes = {"metric": "roc_auc", "match_base_rate": True}
    yield Decision("rare_class", data.parser.target, reason, "--metric accuracy", changes)
