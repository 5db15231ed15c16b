"""Tables with a row for each class: the confusion matrix, and each class's precision and recall."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import count
from harness.question.truth import Truth
from harness.report.phrases import weighting
from harness.report.render.content import Table, quoted
from harness.report.render.plots import Bar, Bars, axis, percent
from harness.report.render.text import number, text_width

_MOST_CLASSES, _PAIRS = 26, 5
_HEADER_LETTERS, _ALL_HEADERS_LETTERS = 6, 30  # Classes head their own columns if they are within either.


def matrix(labels: Sequence[str], cells: Sequence[Sequence[str]], title: str, caption: str) -> Table:
    """Return a table by true and predicted class. Long names stand in the rows, and keys head the columns."""
    names, widths = [quoted(label) for label in labels], list(map(text_width, labels))
    headers = names
    if max(widths) > _HEADER_LETTERS and sum(widths) > _ALL_HEADERS_LETTERS:
        headers = [f"({chr(ord('a') + n % 26) * (n // 26 + 1)})" for n in range(len(names))]
        names = [f"{key} {name}" for key, name in zip(headers, names, strict=True)]
    rows = [[name, *line] for name, line in zip(names, cells, strict=True)]
    return Table(
        ["true class", *headers], rows, title=title, caption=caption, shades=np.zeros((len(names),) * 2)
    )


def _worst(rates: Array) -> Array:
    """Return the classes to show, in their own order: all, or those with the lowest rates."""
    return np.sort(np.argsort(rates, kind="stable")[:_MOST_CLASSES])


def confusion_table(truth: Truth, predicted: Array) -> Table:
    labels, counts = truth.objective.labels, confusion(truth, predicted)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    shown, mistakes = _worst(shares.diagonal()), counts * (1 - np.eye(len(counts), dtype=int))
    caption = "Each cell counts the rows of a true class (down) that got a predicted class (across)."
    if len(shown) < len(counts):
        caption += f" These are the {len(shown)} of {len(counts)} classes that are missed most often."
    if truth.goal.weighted:
        caption += " The counts are not weighted."
    largest = (divmod(int(cell), len(labels)) for cell in np.argsort(-mistakes, None, "stable")[:_PAIRS])
    pairs = [
        f"“{quoted(labels[true])}” was taken for “{quoted(labels[other])}” in "
        f"{count(mistakes[true, other], 'row')}"
        for true, other in largest
        if mistakes[true, other]
    ]
    if pairs and len(labels) > 2:
        caption += f" The commonest mistakes: {'; '.join(pairs)}."
    block = np.ix_(shown, shown)
    cells = [[f"{rows:,}" for rows in line] for line in counts[block]]
    return replace(
        matrix([labels[n] for n in shown], cells, "Confusion matrix", caption), shades=shares[block]
    )


def rates_by_class(truth: Truth, predicted: Array) -> Iterator[Table]:
    weights = confusion(truth, predicted, truth.weights)
    for name, totals, caption in (
        ("precision", weights.sum(0), "Of the rows predicted as a class, the share that really are of it"),
        ("recall", weights.sum(1), "Of a class's rows, the share that are predicted as it"),
    ):
        shown = _worst(rates := weights.diagonal() / totals.clip(1e-300))
        cut = f" These are the worst {len(shown)} of {len(rates)} classes." if len(shown) < len(rates) else ""
        yield Table(
            ["class", name],
            [[quoted(truth.objective.labels[n]), number(rates[n])] for n in shown],
            title=f"{name.capitalize()} by class",
            caption=f"{caption}{weighting(truth.goal)}.{cut}",
            bars=Bars(axis([0, 1], "", percent, 2), [Bar(rates[n], 0, rates[n]) for n in shown]),
        )


def confusion(truth: Truth, labels: Array, weights: Array | None = None) -> Array:
    """Return (true classes, predicted classes)."""
    classes = len(truth.objective.labels)
    return np.bincount(truth.y * classes + labels, weights, classes**2).reshape(classes, -1)
