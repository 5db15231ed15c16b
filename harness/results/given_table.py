"""Reads the table that `score` judges: the truth, the predictions, and what each row counts for."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harness.base.errors import InputError, count
from harness.base.setting_types import NUMBER
from harness.base.settings import NUMBER_ROLES, Settings
from harness.question.rows import Rows
from harness.question.scorers import Scorer
from harness.question.truth import Truth
from harness.results.given_rows import counted, possible_ids, typed, with_group
from harness.results.new_rows import RandomRows
from harness.stats.fairness import check_references
from harness.tables.dataset.choosing import choose, implied, is_numeric, refuse_without_event
from harness.tables.dataset.given import Given, GivenColumns
from harness.tables.dataset.target import Hints, reader_of
from harness.tables.files.batches import whole
from harness.tables.files.cells import (
    Cells,
    Expected,
    as_text,
    even_sample,
    find_name,
    is_text,
    label_key,
    named,
    require_name,
)
from harness.tables.files.formats import read_batches
from harness.tables.files.frames import Source
from harness.tables.parsing.metadata import read_metadata
from harness.tables.parsing.names import names_people
from harness.tables.parsing.roles import cast, infer_role, named_like_id
from harness.tables.typed.columns import infer_column

_MOST_PREDICTIONS, _LEAST_ROWS = 400, 5
_SLICED_ROWS, _SLICED_COLUMNS = 20_000, 30
_FEW_VALUES = 4  # As in a column `student` that holds yes and no.
_PERSONAL_TEXT = r"\w@\w|(?:\d[- ]?){9}|.{50}"  # An email address, a long number, or a sentence.
_UNITS = ("weight", "group", "time_column", "exposure")


@dataclass(frozen=True)
class Judging:
    """The flags that only `score` has."""

    predictions: list[str]
    thresholds: list[str]
    reverse: list[str]


@dataclass(frozen=True)
class GivenTable:
    name: str  # Of its file.
    target: str
    rows: Rows
    predictions: list[Given]
    protected: pd.DataFrame
    features: pd.DataFrame  # Other columns of a sample of the rows, indexed by their position.
    warnings: list[str]


def read_given(source: Source, settings: Settings, judged: Judging) -> GivenTable:
    predictions = judged.predictions
    if not (settings.target and predictions):
        raise InputError(
            "Name the column of true values with --target, and those to judge with --predictions."
        )
    cells, sample = _read(source, settings, predictions)
    header, warnings = list(cells.frame.columns), list(cells.warnings)
    target = require_name(settings.target, header, "the target", cells.source)
    names = list(dict.fromkeys(str(cells.find(each)) for each in named(predictions, header)))
    _refuse_unusable(names, target, settings, cells)
    cells = counted(cells, target, names, settings, warnings)
    stated, scorer = implied(_with_task(settings, cells, target, names))
    refuse_without_event(settings)
    asked, read = choose(cells, target, stated, scorer, Hints(), warnings)
    if blank := len(cells.frame) - len(read.values):
        warnings.append(f"Left out {count(blank, 'row')} with a blank target.")
        cells = replace(cells, frame=cells.frame.loc[read.values.index])
    if len(cells.frame) < _LEAST_ROWS:
        raise InputError(
            f"{cells.source} has only {count(len(cells.frame), 'row')} to score. Give at least {_LEAST_ROWS}."
        )
    settings = with_group(cells, {target, *names}, settings, warnings)
    units = {
        name: typed(cells, name, settings, warnings)
        for key in _UNITS
        if (name := cells.find(getattr(settings, key) or ""))
    }
    metadata = read_metadata(cells, pd.DataFrame(units, cells.frame.index), pd.DataFrame(), settings)
    if metadata.exposures is not None and not (is_positive := metadata.exposures > 0).all():
        place = cells.place(cells.frame.index[~is_positive][0], settings.exposure or "")
        raise InputError(f"{place}: every row needs an exposure above 0. Correct it, or remove the row.")

    y, goal = read.values.to_numpy(), replace(read.goal, weighted=bool(settings.weight))
    if scorer:
        goal = reader_of(goal).under_scorer(scorer, Truth.plain(goal, y, metadata.weights), asked)
    goal = reader_of(goal).completed(asked, read.values, header)
    reverse = [
        require_name(each, names, "--reverse", "--predictions") for each in named(judged.reverse, names)
    ]
    columns = GivenColumns(cells, names, settings, _thresholds(judged.thresholds, names), reverse, warnings)
    if columns.thresholds:  # These may be on any scale, so ask only whether this kind takes one.
        goal.objective.check_threshold(0.5)
    goal, given = reader_of(goal).given(columns, y, _is_stated(settings, scorer))
    for name in {*reverse} - {each.name for each in given if each.sign < 0}:
        raise InputError(f"--reverse is for a score of two classes or of a time, and {name!r} is not one.")
    protected = _categories(cells, named(settings.protected, header), settings, warnings)
    check_references(settings.reference, protected)
    rows = Rows(goal, y, np.zeros((1, len(y)), np.int8), metadata)
    used = {target, *names, *protected.columns, *goal.objective.outcome_columns, *units}
    features = _features(replace(cells, frame=sample), cells.frame.index, used, settings)
    return GivenTable(cells.name, target, rows, given, protected, features, list(dict.fromkeys(warnings)))


def _is_stated(settings: Settings, scorer: Scorer | None) -> bool:
    """Whether the settings decide the metric."""
    return bool(settings.metric or scorer or settings.cost or settings.order)


def _read(source: Source, settings: Settings, predictions: list[str]) -> tuple[Cells, pd.DataFrame]:
    """Return the columns that the settings name, and every column of a sample of the rows."""
    sample, batches, needed = RandomRows(_SLICED_ROWS), [], list[str]()
    expected = Expected([settings.target or ""])
    for cells in read_batches(source, settings.dialect, expected):
        if not needed:
            header = list(cells.frame.columns)
            purposes = {
                f"the {key.replace('_', ' ')}": [getattr(settings, key)]
                for key in ("target", "event", *_UNITS)
            }
            purposes |= {
                "a prediction": named(predictions, header),
                "a protected column": named(settings.protected, header),
            }
            needed = [
                require_name(name, header, purpose, cells.source)
                for purpose, names in purposes.items()
                for name in names
                if name
            ]
            needed = list(dict.fromkeys([*needed, *possible_ids(header, settings)]))
        sample.add(cells.frame)
        batches.append(replace(cells, frame=cells.frame[needed], nameless=()))
    return whole(batches, expected), sample.table()


def _refuse_unusable(names: list[str], target: str, settings: Settings, cells: Cells) -> None:
    if not 0 < len(names) <= _MOST_PREDICTIONS:
        raise InputError(f"--predictions takes from 1 to {_MOST_PREDICTIONS} columns. Name those to judge.")
    for name in {target, cells.find(settings.event or "")} & {*names}:
        raise InputError(
            f"{name!r} holds the true values, and cannot also be a prediction. Name another column."
        )
    if target in map(
        cells.find,
        [
            *named(settings.protected, list(cells.frame.columns)),
            *filter(None, (getattr(settings, key) for key in _UNITS)),
        ],
    ):
        raise InputError(f"The target {target!r} is named by another flag too. Leave it out of that one.")


def _with_task(settings: Settings, cells: Cells, target: str, names: list[str]) -> Settings:
    """A few whole numbers may be classes. But they are amounts if the predictions lie between them."""
    is_open = not (
        settings.task
        or settings.metric
        or settings.scorer
        or settings.cost
        or settings.order
        or settings.event
    )
    truths = as_text(even_sample(cells.frame[target]))
    classes = {key for key in map(label_key, truths.dropna().unique()) if re.fullmatch(NUMBER, key)}
    if not (is_open and len(classes) > 2 and is_numeric(truths)):
        return settings
    samples = [as_text(even_sample(cells.frame[name])) for name in names]
    numbers = [
        each for each in samples if is_numeric(each) and not {*map(label_key, each.unique())} <= classes
    ]
    are_probabilities = len(numbers) >= len(classes) and all(
        each.str.match(r"0|1([.,]0*)?$|.*e-").all() for each in numbers
    )
    return (
        settings.model_copy(update={"task": "regression"}) if numbers and not are_probabilities else settings
    )


def _thresholds(stated: list[str], names: list[str]) -> dict[str, float]:
    """One without a column is for all the columns that have none of their own."""
    found: dict[str, float] = {}
    stated = [part for item in stated for part in re.split(r"(?<=\d),(?=[^,=]+=)", item)]
    for item in sorted(stated, key=lambda each: "=" in each):
        column, _, text = item.rpartition("=")
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        name = find_name(column.strip(), names)
        if not math.isfinite(number) or (column and not name):
            raise InputError(
                f"--threshold {item} must be a number, or a column of --predictions and a number, as in "
                f"{names[0]}=5."
            )
        found |= dict.fromkeys([name] if name else names, number)
    if len({item for item in stated if "=" not in item}) > 1:
        raise InputError(
            f"--threshold is given twice. Say which column each is for, as in --threshold {names[0]}=5."
        )
    return found


def _categories(cells: Cells, stated: list[str], settings: Settings, warnings: list[str]) -> pd.DataFrame:
    """Return these columns as categories or numbers."""
    columns = {}
    for name in filter(None, map(cells.find, stated)):
        is_flag = infer_column(cells, name, None, []).kind == "boolean"
        values = as_text(cells.frame[name]) if is_flag else typed(cells, name, settings, warnings)
        columns[name] = (cast(values, "categorical", name) if is_text(values) else values).array
    return pd.DataFrame(columns, pd.RangeIndex(len(cells.frame)))


def _features(sample: Cells, scored: pd.Index, used: set[str], settings: Settings) -> pd.DataFrame:
    sample = replace(sample, frame=sample.frame[sample.frame.index.isin(scored)])
    header = list(sample.frame.columns)
    stated = [
        require_name(each, header, "a column for --slices", sample.source)
        for each in named(settings.slices, header)
    ]
    table = _categories(
        sample, stated or list(_worth_slicing(sample, used, settings))[:_SLICED_COLUMNS], settings, []
    )
    return table.set_axis(scored.get_indexer(sample.frame.index).tolist())


def _worth_slicing(sample: Cells, used: set[str], settings: Settings) -> Iterator[str]:
    """A text, or a column that tells people apart, would put a person on the page."""
    names = [name for name in sample.frame.columns if name not in used and not named_like_id(name)]
    for name in names[: 3 * _SLICED_COLUMNS]:
        with suppress(InputError):  # No figure needs it.
            values = typed(sample, name, settings, [])
            role = infer_role(name, values, False).name
            if role in (*NUMBER_ROLES, "categorical", "date") and not _is_personal(name, values):
                yield name


def _is_personal(name: str, values: pd.Series) -> bool:
    if names_people(name) and values.nunique() > _FEW_VALUES:
        return True
    return is_text(values) and bool(values.drop_duplicates().str.contains(_PERSONAL_TEXT).any())
