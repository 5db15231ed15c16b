"""The command `check`: whether a model still holds on new rows, and whether another run's is better."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.question.rows import Predicted, Rows
from harness.question.truth import Goal
from harness.report.pages.check import Check, Rival, Shift, content, page, question
from harness.report.render.html import html
from harness.report.sections.fairness import csv_text
from harness.results.monitoring import Labelled, Monitor
from harness.results.new_rows import NewRows, RandomRows
from harness.results.stored import StoredRun
from harness.stats.drift import Reference
from harness.stats.fairness import WITHOUT_LABELS, group_rates
from harness.stats.overlap import Overlap
from harness.stats.validation import paired_difference
from harness.store.folder import write
from harness.tables.dataset.restricting import protected_columns
from harness.tables.dataset.target import reader_of
from harness.tables.files.cells import name_key

Source = Path | pd.DataFrame
_COMPARED_PREDICTIONS, _GROUPED_ROWS = 5_000, 250_000


def check(runs: list[StoredRun], model: str | None, source: Source, rivals: list[StoredRun]) -> list[Check]:
    """Return one for each target. `rivals` are another run's targets, or none."""
    by_target = {name_key(each.manifest.target): each for each in rivals}
    for run in runs if rivals else ():
        if (rival := by_target.get(name_key(run.manifest.target))) is None:
            theirs = listing(repr(each.manifest.target) for each in rivals)
            raise InputError(
                f"The other run predicts {theirs}, and not {run.manifest.target!r}. Compare runs of one "
                "target."
            )
        run.manifest.goal.objective.refuse_rival(rival.manifest.goal.objective)
    return [_check(run, model, source, by_target.get(name_key(run.manifest.target))) for run in runs]


def refuse_overwriting(runs: list[StoredRun], source: Path, to: Path) -> None:
    if to.is_file():
        raise InputError(f"--to {to} is a file. Name a folder.")
    has_groups = any("protected" in run.manifest.copies for run in runs)  # Its groups.csv would be replaced.
    if any(run.owns(to) or (has_groups and run.owns(to / "groups.csv")) for run in runs):
        raise InputError(f"--to {to} is a part of the run. Name another folder.")
    if source.resolve() in (to.resolve() / name for name in ("check.json", "check.html", "groups.csv")):
        raise InputError(f"--to {to} would overwrite {source}. Name another folder.")


def save(checks: list[Check], to: Path) -> None:
    blocks = [block for each in checks for block in page(each)]
    write(to / "check.html", html(blocks, question(checks[0])).encode(errors="replace"))
    if groups := [
        each.groups.assign(target=each.manifest.target) for each in checks if each.groups is not None
    ]:
        table = pd.concat(groups).drop(columns="target" if len(checks) == 1 else [])
        write(to / "groups.csv", csv_text(table).encode(errors="replace"))
    text = json.dumps(content(checks), indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    write(to / "check.json", text.encode(errors="replace"))


def _check(run: StoredRun, model: str | None, source: Source, rival: StoredRun | None) -> Check:
    predictor, standing = run.predictor(model), run.standing(model)
    batches, monitor = NewRows(run, predictor.parser, source), Monitor(run, model, run.sliced_columns)
    overlap, predictions = Overlap(run.sample.table[run.manifest.features]), RandomRows(_COMPARED_PREDICTIONS)
    protected = _Protected(run, standing.threshold)
    for rows in batches:
        values = predictor.values(rows.features)
        protected.add(protected_columns(predictor.parser, rows.cells, rows.derived), values)
        monitor.add(rows, values)
        overlap.add(rows.features)
        predictions.add(pd.DataFrame(values))
    batches.require_rows()
    labelled, moved = monitor.labelled(), batches.changes(with_wild_values=False)
    if rival and not labelled:
        raise InputError(
            f"--against compares two models' scores, which needs the true values. Add the column "
            f"{run.manifest.target!r} to the rows."
        )
    warnings = [*run.cautions(model), *_trained_on(overlap, "This run's"), *batches.reading_warnings()]
    wild = batches.changes(with_wild_values=True).items()
    warnings += [f"{name!r} {change}." for name, change in wild if name not in moved]
    warnings += labelled.warnings if labelled else []
    if absent := [
        repr(each.name) for each in predictor.parser.protected if each.name not in protected.columns
    ]:
        warnings.append(
            f"The rows lack the protected column {listing(absent)}, so there are no results by its groups."
        )
    old = pd.DataFrame(run.held_out(standing, []).values)
    return Check(
        run.manifest,
        standing.name,
        source.name if isinstance(source, Path) else None,
        batches.count,
        [Shift(name, change, _reliance(run, model, name)) for name, change in moved.items()],
        bool(moved and Reference(old).changes(predictions.table(), {}, None)),
        labelled.validation if labelled else None,
        bool(labelled and labelled.is_sample),
        labelled.new_classes if labelled else [],
        labelled.new_class_share if labelled else 0.0,
        next((each.estimate for each in run.standings if each.name == "baseline"), None),
        _compared(labelled, run.manifest.goal, rival, source, warnings) if rival and labelled else None,
        warnings,
        monitor.group_rates(labelled) if labelled else protected.rates(),
    )


class _Protected:
    """A sample of the rows' protected columns and predictions, for the rates that need no true values."""

    def __init__(self, run: StoredRun, threshold: float | None) -> None:
        self._rows, self._threshold = run.rows, threshold
        self.columns: list[str] = []
        self._groups, self._values = RandomRows(_GROUPED_ROWS), RandomRows(_GROUPED_ROWS)

    def add(self, groups: pd.DataFrame, values: Array) -> None:
        self.columns, self._shape = list(groups.columns), values.shape[1:]
        if self.columns:
            self._groups.add(groups)
            self._values.add(pd.DataFrame(values))

    def rates(self) -> pd.DataFrame | None:
        if not self.columns:
            return None
        values = self._values.table().to_numpy().reshape(-1, *self._shape)
        rows = Rows(
            self._rows.goal, self._rows.y[:1].repeat(len(values), axis=0), np.zeros((1, len(values)), int)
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


def _trained_on(overlap: Overlap, whose: str) -> list[str]:
    if not overlap.rows:
        return []
    return [
        f"{whose} model was trained on at least {count(overlap.rows, 'row')} among these, so its score here "
        "is too good. Check it on rows that it has not seen."
    ]


def _compared(labelled: Labelled, goal: Goal, rival: StoredRun, source: Source, warnings: list[str]) -> Rival:
    """The other model reads the rows in its own way, and is scored by this run's metric."""
    predictor, overlap = rival.predictor(None), Overlap(rival.sample.table[rival.manifest.features])
    parts = []
    for rows in NewRows(rival, predictor.parser, source):
        overlap.add(rows.features)
        lines = rows.cells.frame.index
        if (is_scored := lines.isin(labelled.lines)).any():
            parts.append(pd.DataFrame(predictor.values(rows.features[is_scored]), lines[is_scored]))
    if sum(map(len, parts)) < len(labelled.lines):
        raise InputError(
            "The two runs find different rows in this file. Save it as a plain table, with one header."
        )
    warnings += _trained_on(overlap, "The other run's")
    ours, standing = labelled.predicted, rival.standing(None)
    values = pd.concat(parts).loc[labelled.lines].to_numpy()
    values = reader_of(goal).from_rival(predictor.objective, values, standing.threshold)

    theirs = replace(ours, values=values.reshape(ours.values.shape), threshold=None)
    return Rival(standing.name, *paired_difference(ours, theirs))
