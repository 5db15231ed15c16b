"""Splits ROC AUC and average precision, which are not sums over rows, into a first-order share a row.

Each function takes the weights of the positive and of the negative rows at each distinct score, in rising
order, and returns the share of a positive and of a negative row at each score. All four are (scores,).
"""

from harness.base.arrays import Array


def auc_shares(positive: Array, negative: Array) -> tuple[Array, Array]:
    """From DeLong's placement values."""
    rate = positive.sum() / (positive.sum() + negative.sum())
    beats = (negative.cumsum() - negative / 2) / negative.sum()
    beaten = 1 - (positive.cumsum() - positive / 2) / positive.sum()
    auc = positive @ beats / positive.sum()
    return auc + (beats - auc) / rate, auc + (beaten - auc) / (1 - rate)


def precision_shares(positive: Array, negative: Array) -> tuple[Array, Array]:
    """From the derivative of average precision with respect to one row's weight."""
    flagged = (positive + negative)[::-1].cumsum()[::-1].clip(1e-300)
    precision = positive[::-1].cumsum()[::-1] / flagged
    average, rate = positive @ precision / positive.sum(), positive.sum() / flagged[0]
    gain = precision - average + (positive * (1 - precision) / flagged).cumsum()
    return average + gain / rate, average - (positive * precision / flagged).cumsum() / rate
