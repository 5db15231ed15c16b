"""The command `check`: whether a model still holds on new rows, and whether another run's is better."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, listing
from harness.question.rows import Predicted, RowMetadata, Rows
from harness.question.truth import Goal
from harness.report.pages.check import Check, Rival, Shift, content, page, question
from harness.report.render.html import html
from harness.results.monitoring import Labelled, Monitor
from harness.results.new_rows import NewRows, RandomRows
from harness.results.page_files import PageFiles
from harness.results.seen_rows import SeenRows
from harness.results.stored import StoredRun
from harness.stats.drift import Reference
from harness.stats.fairness import WITHOUT_LABELS, group_rates
from harness.stats.gaps import stated_references, with_gaps
from harness.stats.ranking import Standing
from harness.stats.validation import Jackknife
from harness.tables.dataset.restricting import protected_columns
from harness.tables.dataset.target import reader_of
from harness.tables.files.cells import name_key
from harness.tables.files.frames import Source
from harness.tables.parsing.metadata import weights_of
from harness.tables.parsing.withholding import redacted

_COMPARED_PREDICTIONS, _GROUPED_ROWS = 5_000, 250_000
_FILES = PageFiles("check", "holds", "targets")


def check(
    runs: list[StoredRun], model: str | None, source: Source, rivals: list[StoredRun], references: list[str]
) -> list[Check]:
    """Return one for each target. `rivals` are another run's targets. `references` replace the run's own."""
    by_target = {name_key(each.manifest.target): each for each in rivals}
    for run in runs if rivals else ():
        if (rival := by_target.get(name_key(run.manifest.target))) is None:
            theirs = listing(repr(each.manifest.target) for each in rivals)
            raise InputError(
                f"The other run predicts {theirs}, and not {run.manifest.target!r}. Compare runs of one "
                "target."
            )
        run.manifest.goal.objective.refuse_rival(rival.manifest.goal.objective)
    return [
        _check(run, model, source, by_target.get(name_key(run.manifest.target)), references) for run in runs
    ]


def refuse_overwriting(runs: list[StoredRun], source: Path, to: Path) -> None:
    if any(run.owns(to) for run in runs):
        raise InputError(f"--to {to} is a part of the run. Name another folder.")
    _FILES.refuse_overwriting(source, to, any(run.parser.protected for run in runs))


def save(checks: list[Check], to: Path) -> None:
    blocks = [block for each in checks for block in page(each)]
    groups = [each.groups.assign(target=each.manifest.target) for each in checks if each.groups is not None]
    table = pd.concat(groups).drop(columns="target" if len(checks) == 1 else []) if groups else None
    _FILES.save(to, content(checks), html(blocks, question(checks[0])), table)


def _check(
    run: StoredRun, model: str | None, source: Source, rival: StoredRun | None, references: list[str]
) -> Check:
    predictor, standing = run.predictor(model), run.standing(model)
    batches, monitor = NewRows(run, predictor.parser, source), Monitor(run, model, run.sliced_columns)
    seen, predictions = SeenRows(run), RandomRows(_COMPARED_PREDICTIONS)
    protected = _Protected(run, standing.threshold)
    for rows in batches:
        values = predictor.values(rows.features)
        weights = weights_of(run.settings.weight, predictor.parser, rows.cells, rows.derived)
        protected.add(protected_columns(predictor.parser, rows.cells, rows.derived), values, weights)
        monitor.add(rows, values)
        seen.add(rows.features, rows.cells.frame.index)
        predictions.add(pd.DataFrame(predictor.objective.as_rates(values, rows.features)))
    batches.require_rows()
    labelled, moved = monitor.labelled(), batches.changes(with_wild_values=False)
    if rival and not labelled:
        raise InputError(
            f"--against compares two models' scores, which needs the true values. Add the column "
            f"{run.manifest.target!r} to the rows."
        )
    warnings = [*run.cautions(model), *batches.reading_warnings()]
    is_flattered = False
    if labelled and seen.are_among(labelled):
        unseen = seen.left_out(model, source)
        warnings.append(seen.warning("This run's", are_left_out=bool(unseen)))
        monitor, labelled = unseen or (monitor, labelled)
        is_flattered = seen.are_many and not unseen
    wild = batches.changes(with_wild_values=True).items()
    warnings += [f"{name!r} {change}." for name, change in wild if name not in moved]
    warnings += labelled.warnings if labelled else []
    if absent := [
        repr(each.name) for each in predictor.parser.protected if each.name not in protected.columns
    ]:
        warnings.append(
            f"The rows lack the protected column {listing(absent)}, so there are no results by its groups."
        )
    held_out = run.held_out(standing, predictor.objective.given_columns)
    values = held_out.values[held_out.features.index] if len(held_out.features) else held_out.values
    old = pd.DataFrame(predictor.objective.as_rates(values, held_out.features))
    groups = monitor.group_rates(labelled) if labelled else protected.rates()
    warnings += _about_references(groups, references, run.settings.reference)
    return Check(
        run.manifest,
        run.name,
        standing.name,
        source.name if isinstance(source, Path) else None,
        batches.count,
        [
            Shift(name, change, _reliance(run, model, name), batches.is_misrecorded(name))
            for name, change in moved.items()
        ],
        bool(moved and Reference(old).changes(predictions.table(), {}, None)),
        labelled.validation if labelled else None,
        bool(labelled and labelled.is_sample),
        is_flattered,
        labelled.new_classes if labelled else [],
        labelled.new_class_share if labelled else 0.0,
        _lead_over_baseline(run, standing),
        _compared(labelled, run.manifest.goal, rival, source, warnings) if rival and labelled else None,
        redacted(warnings, run.manifest.roles),
        None if groups is None else with_gaps(groups, [*run.settings.reference, *references]),
    )


def _about_references(groups: pd.DataFrame | None, stated: list[str], of_run: list[str]) -> list[str]:
    """Refuse a `stated` reference group that the rows lack, and warn if they lack one of the run's own."""
    by_column = () if groups is None else groups.groupby("column")["value"]
    named = {str(name): list(values) for name, values in by_column}
    stated_references(stated, named, is_strict=True)
    if stated or not named:
        return []
    return [
        f"These rows lack the group of --reference {each}, so the others are compared with the largest."
        for each in of_run
        if not stated_references([each], named, is_strict=False)
    ]


def _lead_over_baseline(run: StoredRun, standing: Standing) -> float | None:
    """Return it as a share of the model's error, which holds at any exposure."""
    baseline = next((each.estimate for each in run.standings if each.name == "baseline"), None)
    perfect = run.rows.truth.score(run.rows.objective.perfect(run.rows.truth.y))
    if baseline is None or not abs(standing.estimate - perfect) > 0:
        return None
    return abs(baseline - perfect) / abs(standing.estimate - perfect) - 1


class _Protected:
    """A sample of the rows' protected columns and predictions, for the rates that need no true values."""

    def __init__(self, run: StoredRun, threshold: float | None) -> None:
        self._rows, self._threshold = run.rows, threshold
        self.columns: list[str] = []
        self._groups, self._values, self._weights = (RandomRows(_GROUPED_ROWS) for _ in range(3))

    def add(self, groups: pd.DataFrame, values: Array, weights: pd.Series | None) -> None:
        self.columns, self._shape = list(groups.columns), values.shape[1:]
        if self.columns:
            self._groups.add(groups)
            self._values.add(pd.DataFrame(values))
            usable = (
                1.0
                if weights is None
                else pd.to_numeric(weights, errors="coerce").fillna(0).clip(0).to_numpy()
            )
            self._weights.add(pd.DataFrame({"weight": usable}, groups.index))

    def rates(self) -> pd.DataFrame | None:
        if not self.columns:
            return None
        values = self._values.table().to_numpy().reshape(-1, *self._shape)
        rows = Rows(
            self._rows.goal,
            self._rows.y[:1].repeat(len(values), axis=0),
            np.zeros((1, len(values)), int),
            RowMetadata(self._weights.table()["weight"].to_numpy()),
        )
        found = group_rates(self._groups.table(), Predicted(rows, values, self._threshold, pd.DataFrame()))
        return found.filter(regex=f"^(column|value|rows|{'|'.join(WITHOUT_LABELS)})")


def _reliance(run: StoredRun, model: str | None, column: str) -> float | None:
    """Return the column's share of all columns' importance, if that was measured for this model."""
    standing, importance = run.standing(model), run.conclusion and run.conclusion.importance
    if standing.name == "baseline":
        return 0.0
    if not importance or importance.of != standing.members:
        return None
    losses = {name: max(loss, 0) for name, loss in importance.losses.items()}
    for group in (each for each in importance.groups if column in each.columns):  # They hide each other.
        losses[column] = max(losses[column], group.loss / len(group.columns))
    total = sum(losses.values())
    # A column that was not shuffled is one that goes little with the predictions, or the exposure.
    return losses.get(column, 0) / total if total else None


def _compared(labelled: Labelled, goal: Goal, rival: StoredRun, source: Source, warnings: list[str]) -> Rival:
    """The other model reads the rows in its own way, and is scored by this run's metric."""
    predictor, seen = rival.predictor(None), SeenRows(rival)
    parts = []
    for rows in NewRows(rival, predictor.parser, source):
        lines = rows.cells.frame.index
        if (is_scored := lines.isin(labelled.lines)).any():
            seen.add(rows.features[is_scored], lines[is_scored])
            parts.append(pd.DataFrame(predictor.values(rows.features[is_scored]), lines[is_scored]))
    if sum(map(len, parts)) < len(labelled.lines):
        raise InputError(
            "The two runs find different rows in this file. Save it as a plain table, with one header."
        )
    if is_flattered := seen.are_among(labelled):
        warnings.append(seen.warning("The other run's", are_left_out=False))
    ours, standing = labelled.predicted, rival.standing(None)
    values = pd.concat(parts).loc[labelled.lines].to_numpy()
    values = reader_of(goal).from_rival(predictor.objective, values, standing.threshold)

    theirs = replace(ours, values=values.reshape(ours.values.shape), threshold=None)
    errors = [goal.objective.calibration_error(each.values, ours.rows.truth) for each in (ours, theirs)]
    return Rival(
        standing.name,
        *Jackknife(ours).less(Jackknife(theirs)),
        errors[0],
        errors[1],
        is_flattered and seen.are_many,
    )
