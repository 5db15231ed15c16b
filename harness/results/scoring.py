"""The command `score`: judges predictions that were made elsewhere. It trains nothing."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.errors import InputError
from harness.base.settings import Settings
from harness.question.rows import Predicted
from harness.report.pages.score import Judged, Scoring, content, page, question
from harness.report.render.html import html
from harness.results.given_table import GivenTable, Judging, read_given
from harness.results.page_files import PageFiles
from harness.stats.fairness import group_rates
from harness.stats.gaps import with_gaps
from harness.stats.slices import Slices, find_slices, members_of
from harness.stats.validation import MIN_BLOCKS, Jackknife
from harness.tables.dataset.given import Given
from harness.tables.dataset.target import reader_of
from harness.tables.files.frames import Source

_FILES = PageFiles("score", "predictions", "predictions")
_LEVELS, _MOST_MODELS, _FEW_ROWS = 40, 20, 100


def score(source: Source, settings: Settings, judged: Judging, to: Path | None) -> Scoring:
    if to:
        _FILES.refuse_overwriting(source if isinstance(source, Path) else None, to, bool(settings.protected))
    table = read_given(source, settings, judged)
    if len(table.predictions) > _MOST_MODELS:
        raise InputError(f"One page judges at most {_MOST_MODELS} models. Name fewer --predictions.")
    found = _scoring(table, settings)
    if to:
        groups = [
            each.groups.assign(predictions=each.given.name)
            for each in found.models
            if each.groups is not None
        ]
        _FILES.save(
            to, content(found), html(page(found), question(found)), pd.concat(groups) if groups else None
        )
    return found


def _scoring(table: GivenTable, settings: Settings) -> Scoring:
    rows, reader = table.rows, reader_of(table.rows.goal)
    sign, truth = rows.goal.metric.sign, rows.truth
    models = [Predicted(rows, each.values, each.threshold, table.features) for each in table.predictions]
    scores = list(map(Jackknife, models))
    for given, own in zip(table.predictions, scores, strict=True):
        if not np.isfinite(own.score):
            title = rows.goal.metric.title
            raise InputError(
                f"{title} is undefined for {given.name!r} on these rows. Choose another --metric."
            )
    constants = [Jackknife(Predicted(rows, each, None, pd.DataFrame())) for each in reader.constants(rows)]
    baseline = max(constants, key=lambda each: np.nan_to_num(sign * each.score, nan=-np.inf))
    best = int(np.argmax([sign * each.score for each in scores]))
    warnings = list(table.warnings)
    if settings.group and truth.blocks < MIN_BLOCKS:
        warnings.append(
            f"With under {MIN_BLOCKS} groups, the scores' intervals take the rows as independent, and are "
            "too narrow."
        )
    if settings.weight and len(rows.y) < _FEW_ROWS:
        warnings.append(
            f"The intervals rest on {len(rows.y)} rows, since a weight says only how much a row matters. If "
            "a row stands for many cases, give a row for each."
        )
    judged = [
        Judged(
            given,
            *figures.with_interval(),
            figures.less(baseline),
            figures.less(scores[best]),
            reader.points_the_wrong_way(given, truth),
            _slices(own, given),
            _groups(table, own, given, settings, len(models)),
        )
        for given, own, figures in zip(table.predictions, models, scores, strict=True)
    ]
    return Scoring(table.name, table.target, rows, baseline.score, judged, best, warnings)


def _slices(predicted: Predicted, given: Given) -> Slices | None:
    if not len(predicted.features.columns):
        return None
    found = find_slices(predicted, members_of(predicted.features, _LEVELS))
    if given.is_on_scale:
        return found
    return Slices(found.rows, [replace(each, is_biased=False, bias=np.nan) for each in found.found], None)


def _groups(
    table: GivenTable, predicted: Predicted, given: Given, settings: Settings, models: int
) -> pd.DataFrame | None:
    if not len(table.protected.columns):
        return None
    return with_gaps(group_rates(table.protected, predicted, given.left_out), settings.reference, models)
