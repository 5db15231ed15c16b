"""`score`: the command of that name, from Python."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from harness.api.one_target import File, Table, warn
from harness.base.errors import InputError
from harness.base.setting_types import as_list
from harness.base.settings import Settings, with_one_metric
from harness.base.toml_files import checked
from harness.prepare.objects import as_files
from harness.report.pages.score import content
from harness.results import scoring
from harness.results.given_table import Judging
from harness.results.stored import source_of


def score(
    table: Table,
    target: str,
    predictions: str | Sequence[str],
    *,
    threshold: float | Mapping[str, float] | None = None,
    reverse: str | Sequence[str] | None = None,
    protected: str | Sequence[str] | None = None,
    reference: str | Mapping[str, object] | None = None,
    slices: str | Sequence[str] | None = None,
    weight: str | None = None,
    group: str | None = None,
    time_column: str | None = None,
    task: str | None = None,
    metric: File | Callable[..., float] | None = None,
    cost: str | Mapping[Any, Any] | None = None,
    exposure: str | None = None,
    power: float | None = None,
    quantiles: float | str | Sequence[float] | None = None,
    order: str | Sequence[object] | None = None,
    positive: object = None,
    event: str | None = None,
    at: float | str | Sequence[float] | None = None,
    keep: str | Sequence[str] | None = None,
    missing: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    to: File | None = None,
) -> dict[str, Any]:
    """Judge predictions that were made elsewhere. Nothing is trained.

    The keywords that are not listed here are those of `compare`.

    Args:
        table: The true values and the predictions: a path, or a pandas, Polars or Arrow table.
        target: The column of true values.
        predictions: The columns to judge: labels, probabilities, scores on any scale, numbers or quantiles.
        threshold: For two classes, a row at or above it is flagged. A dict gives each column its own. By
            default, a probability is flagged from 0.5, or from where the costs call for.
        reverse: The scores in which lower means riskier, as in a credit score.
        to: A folder for score.html, score.json and groups.csv. Without it, no files are written.

    Returns:
        The content of score.json: `metric`, `rows`, `baseline` and, under `predictions`, each column's
            `score`, `low`, `high` and `groups`.

    Raises:
        InputError: If an input cannot be used. The message names the cause and the remedy.
    """
    own = ("table", "predictions", "threshold", "reverse", "to")
    flags = {
        name: value for name, value in locals().items() if name not in (*own, "own") and value is not None
    }
    if getattr(predictions, "dtype", np.dtype(object)).kind in "fib":
        raise InputError("`predictions` takes the names of columns. Add these values to the table as one.")
    if isinstance(threshold, Mapping):
        thresholds = [f"{name}={each}" for name, each in threshold.items()]
    else:
        thresholds = [] if threshold is None else [str(threshold)]
    source = source_of(table)
    with tempfile.TemporaryDirectory() as scratch:
        files = as_files(flags, Path(scratch))[0]
        settings = checked(Settings, with_one_metric({name: files[name] for name in flags}), "Bad setting")
        judged = Judging(
            list(map(str, as_list(predictions))), thresholds, list(map(str, as_list(reverse or [])))
        )
        found = content(scoring.score(source, settings, judged, None if to is None else Path(to)))
    warn(found["warnings"], source, stacklevel=2)
    return found
