"""The verdict of `check`, as a page, for the terminal, and as the content of check.json."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from harness.base.errors import count, listing
from harness.report.phrases import called, interval, score
from harness.report.render.content import Block, Box, Bullets, Heading, Table, as_plain, quoted
from harness.report.render.json import as_records, defined
from harness.report.render.markdown import terminal
from harness.report.render.text import percentage
from harness.report.sections import fairness, validation
from harness.report.wording import wording_of
from harness.stats.validation import Validation
from harness.store.manifest import Manifest

_ENOUGH_LABELS = 200  # With fewer, a sound score does not excuse columns that moved.
_MIN_RELIANCE = 0.05  # Of all importance, the share that the moved columns must have to matter.
_MIN_NEW_CLASS_SHARE, _MIN_CALIBRATION_GAP = 0.01, 0.015
_LOST_LEAD = 0.5  # With so much of its lead over the baseline gone, other settings or columns may be needed.


@dataclass(frozen=True)
class Shift:
    column: str
    change: str
    reliance: float | None  # Its share of all columns' importance, if that is known.
    is_misrecorded: bool  # It is empty, or of quite another size.


@dataclass(frozen=True)
class Rival:
    """Another run's model. The difference is this run's score less that one's."""

    model: str
    difference: float
    low: float
    high: float
    own_calibration: float  # As `Objective.calibration_error` gives it.
    its_calibration: float
    is_flattered: bool  # It was trained on many of the scored rows.


@dataclass(frozen=True)
class Check:
    manifest: Manifest
    run: str | None
    model: str
    file: str | None
    rows: int
    shifts: list[Shift]
    predictions_moved: bool
    validation: Validation | None
    is_sample: bool  # Only some of the labelled rows were scored.
    is_flattered: bool  # The model was trained on many of the scored rows.
    new_classes: list[str]
    new_class_share: float
    lead: float | None  # How much more error the baseline had than the model, as a share of the model's.
    rival: Rival | None
    warnings: list[str]
    groups: pd.DataFrame | None  # The content of groups.csv.

    @property
    def labels_decide(self) -> bool:
        found = self.validation
        return bool(found and found.rows >= _ENOUGH_LABELS and np.isfinite(found.score))

    @property
    def holds(self) -> bool:
        return not any(_reasons(self))

    @property
    def advice(self) -> str:
        found = self.validation
        if self.misrecorded:
            return "mend the data"
        if self.holds:
            return "check again" if self.is_flattered else "keep"
        if found and found.is_worse and self.lead is not None and not (found.biased or self.new_classes):
            return "search again" if found.extra_error > _LOST_LEAD * self.lead else "refit"
        return "refit"

    @property
    def misrecorded(self) -> list[Shift]:
        return [each for each in self.shifts if each.is_misrecorded]

    @property
    def better_calibrated(self) -> str | None:
        """Whose probabilities are clearly nearer to what happened: "this" or "other"."""
        if not (self.rival and self.validation):
            return None
        gap = self.rival.its_calibration - self.rival.own_calibration
        if abs(gap) < max(_MIN_CALIBRATION_GAP, 0.7 / np.sqrt(self.validation.rows)):
            return None
        return self._unless_flattered("this" if gap > 0 else "other")

    @property
    def better(self) -> str | None:
        """Which run is better by more than chance: "this" or "other"."""
        if not self.rival or not (self.rival.low > 1e-12 or self.rival.high < -1e-12):
            return None
        is_ahead = self.manifest.goal.metric.sign * self.rival.difference > 0
        return self._unless_flattered("this" if is_ahead else "other")

    def _unless_flattered(self, winner: str) -> str | None:
        """A win on a model's own training rows shows nothing. A loss on them does."""
        is_flattered = self.is_flattered if winner == "this" else self.rival and self.rival.is_flattered
        return None if is_flattered else winner


def _reasons(check: Check) -> Iterator[str]:
    """Yield why the model does not hold."""
    goal, found = check.manifest.goal, check.validation
    if found and found.is_worse:
        yield (
            f"The score is worse than expected: {validation.metric_title(check.manifest, found)} is "
            f"{score(goal, found.score)}, and the expected range is {interval(goal, *found.expected)}."
        )
    if found:
        yield from validation.agreement_lines(check.manifest, found.biased)
    if check.new_class_share >= _MIN_NEW_CLASS_SHARE:
        yield _new_classes(check)
    reliance = sum(1 if each.reliance is None else each.reliance for each in check.shifts)
    if not check.labels_decide and (reliance >= _MIN_RELIANCE or check.predictions_moved):
        names = quoted(listing(each.column for each in _by_reliance(check)))
        effect = "and so have the predictions" if check.predictions_moved else "and the model relies on them"
        yield f"The values of {names} have moved since training, {effect}."


def _by_reliance(check: Check) -> list[Shift]:
    return sorted(check.shifts, key=lambda each: -(each.reliance or 0))


def _new_classes(check: Check) -> str:
    left_out = "" if check.manifest.goal.metric.scores_new_classes else " They are left out of the score."
    return (
        f"{percentage(check.new_class_share)} of the labelled rows have a new class, which the model can "
        f"never predict: {quoted(listing(check.new_classes))}.{left_out}"
    )


def _warnings(check: Check) -> list[str]:
    found, warnings = check.validation, list(map(quoted, check.warnings))
    warnings += [
        f"The column {quoted(each.column)} {quoted(each.change)}. It is probably recorded wrongly."
        for each in check.misrecorded
    ]
    if 0 < check.new_class_share < _MIN_NEW_CLASS_SHARE:
        warnings.append(_new_classes(check))
    if found and check.manifest.goal.weighted and not found.known.rows.goal.weighted:
        warnings.append(
            f"The rows have no column {quoted(check.manifest.settings['weight'])}, so their score is not "
            "weighted, while the expected one is. Add the weights for a fair check."
        )
    return warnings


def question(check: Check) -> str:
    return f"Does the model for {quoted(check.manifest.target)} still hold?"


def _headline(check: Check) -> str:
    rows = count(check.rows, "row" if check.is_flattered else "new row")
    rows += f" from {quoted(check.file)}" if check.file else ""
    verdict = "These rows cannot show whether the model holds." if check.is_flattered else "The model holds."
    verdict = verdict if check.holds else "THE MODEL DOES NOT HOLD."
    return f"**{verdict}** This is a check of {called(check.model)} on {rows}."


def _findings(check: Check) -> Iterator[str]:
    """Yield the reasons, and then what else a reader of the verdict needs."""
    found, goal = check.validation, check.manifest.goal
    yield from _reasons(check)
    if not found:
        yield (
            "The rows have no values of "
            f"{' with '.join(map(quoted, [check.manifest.target, *goal.objective.outcome_columns]))}, so "
            "the model could not be scored. Only the other columns were compared with the training rows."
        )
    elif not found.is_worse:
        line = validation.score_line(check.manifest, found, check.is_sample).replace("OUTSIDE", "outside")
        if np.isfinite(found.score) and not found.is_inside:
            is_better = goal.metric.sign * (found.score - found.estimate) > 0
            line += " That is better than expected." if is_better else " The change is too small to matter."
        yield line
    if found and not found.biased and len(found.agreements) == 1:
        yield from validation.agreement_lines(check.manifest, found.agreements)
    if found and found.rows < _ENOUGH_LABELS:
        yield f"With under {_ENOUGH_LABELS} labelled rows, only a large change in the score can show."
    if found and found.slices:
        names = listing((f"{each.column}: {each.value}" for each in found.slices), 3, "; ")
        yield f"Some slices of the rows got worse than the rest ({quoted(names)})."
    for each in [each for each in _by_reliance(check) if not each.is_misrecorded][:3]:
        yield f"The column {quoted(each.column)} {quoted(each.change)}."
    if not check.shifts:
        yield "No column has clearly moved since training."
    elif check.holds and not check.labels_decide:
        yield "The model hardly relies on what moved."
    if check.groups is not None:
        yield from fairness.facts(check.groups, wording_of(goal))
    if check.rival:
        yield _against(check, check.rival)
    if check.rival and check.better_calibrated:
        own, other = (
            f"{100 * each:.1f}" for each in (check.rival.own_calibration, check.rival.its_calibration)
        )
        yield (
            f"This run's probabilities are off by {own} percentage points on average, and the other run's by "
            f"{other}."
        )


def _against(check: Check, rival: Rival) -> str:
    goal = check.manifest.goal
    if not np.isfinite([rival.difference, rival.low]).all():
        return "The two runs cannot be compared on these rows, which lack a class or are too few."
    verdict = {
        "this": "This run's model is better than the other run's.",
        "other": "The other run's model is better than this run's.",
        None: (
            "These rows cannot show which model is better, since they hold training rows."
            if check.is_flattered or rival.is_flattered
            else "Neither run's model is clearly better."
        ),
    }[check.better]
    sign, side = (1, "higher") if rival.difference >= 0 else (-1, "lower")
    span = interval(goal, *sorted([sign * rival.low, sign * rival.high]))
    return (
        f"**{verdict}** On the same rows, this run's {goal.metric.title} is "
        f"{score(goal, abs(rival.difference))} {side} than the other's (95% interval {span})."
    )


def _advice(check: Check) -> str:
    first = (
        "First make sure that the columns which moved are still recorded as they were. "
        if check.shifts
        else ""
    )
    if check.misrecorded:
        names = quoted(listing(each.column for each in check.misrecorded))
        return (
            f"**Advice: mend the data first.** Find out why {names} differs so much from training, correct "
            "it, and check again. Do not refit on these rows as they are."
        )
    if check.advice == "search again":
        text = (
            f"**Advice: search again.** {first}The model has lost most of its lead over a plain guess, so "
            "what it learned no longer applies. Run `harness all` on recent rows."
        )
    elif check.advice == "refit":
        rows = "these rows" if check.validation else "such rows, once their outcomes are known"
        text = (
            f"**Advice: refit.** {first}Train the same models again with `harness refit`, on a table that "
            f"includes {rows}. If the change will last, leave out the oldest rows."
        )
    elif check.advice == "check again":
        text = "**Advice: check again,** on rows that the model was not trained on."
    elif check.labels_decide:
        text = "**Advice: keep the model.**"
    else:
        text = "**Advice: keep the model,** and check again when more outcomes are known."
    if check.better != "other":
        return text
    if check.better_calibrated == "this":
        return (
            f"{text} The other run's model has the better score, but its probabilities are further off. "
            "Switch to it only if you use nothing but their order."
        )
    return f"{text} Or switch to the other run's model."


def _about(check: Check) -> str:
    """Return what a reader needs who has only this page."""
    metric, run = check.manifest.goal.metric, f"the run {quoted(check.run)}" if check.run else "a run"
    return (
        f"Checked on {date.today()}. The model is from {run} (data hash {check.manifest.data_hash}). It is "
        f"scored by {metric.title}, which {metric.meaning}."
    )


def page(check: Check) -> Iterator[Block]:
    yield Heading(question(check), 1)
    is_sound = check.holds and not check.is_flattered
    yield Box("decision" if is_sound else "caution", "", [_headline(check), _advice(check)])
    yield _about(check)
    if warnings := _warnings(check):
        yield Box("warnings", "Warnings", [Bullets(warnings)])
    yield Bullets(list(_findings(check)))
    if check.validation:
        yield from validation.sections(check.manifest, check.validation, level=2)
    if check.groups is not None:
        yield from fairness.sections(check.groups, wording_of(check.manifest.goal), "the new rows", None)
    if check.shifts:
        yield Heading("Columns that moved")
        yield (
            "Reliance is how much the model leans on a column: its share of the importance of all columns, "
            "as measured in training."
        )
        lines = [
            [
                quoted(each.column),
                "not measured" if each.reliance is None else f"{each.reliance:.0%}",
                quoted(each.change),
            ]
            for each in _by_reliance(check)
        ]
        yield Table(["column", "reliance", "change"], lines, (0, 2))
    yield Heading("What to do")
    yield _advice(check)


def for_terminal(checks: list[Check]) -> str:
    blocks: list[Block] = []
    for each in checks:
        warnings = [f"Warning: {warning}" for warning in _warnings(each)]
        prefix = f"{quoted(each.manifest.target)}: " if len(checks) > 1 else ""
        blocks += [prefix + _headline(each), Bullets([*_findings(each), *warnings]), _advice(each)]
    return terminal(blocks)


def content(checks: list[Check]) -> dict[str, Any]:
    """Return the content of check.json. With several targets, each one's is under `targets`."""
    each = {check.manifest.target: _content(check) for check in checks}
    if len(checks) == 1:
        return next(iter(each.values()))
    return {
        "holds": all(check.holds for check in checks),
        "reasons": [f"{name}: {reason}" for name in each for reason in each[name]["reasons"]],
        "rows": checks[0].rows,
        "shifted": list(dict.fromkeys(column for name in each for column in each[name]["shifted"])),
        "warnings": list(dict.fromkeys(warning for name in each for warning in each[name]["warnings"])),
        "targets": each,
    }


def _content(check: Check) -> dict[str, Any]:
    keys: dict[str, Any] = {
        "holds": check.holds,
        "advice": check.advice,
        "reasons": list(map(as_plain, _reasons(check))),
        "warnings": list(map(as_plain, _warnings(check))),
        "model": check.model,
        "metric": check.manifest.goal.metric_name,
        "rows": check.rows,
        "shifted": [each.column for each in _by_reliance(check)],
        "reliance": {each.column: each.reliance for each in _by_reliance(check)},
    }
    if found := check.validation:
        scores = (found.score, found.low, found.high, *found.expected)
        keys["scored_rows"] = found.rows
        keys |= defined(("score", "score_low", "score_high", "expected_low", "expected_high"), scores)
        for side in ("predicted", "observed"):
            means = {each.name: getattr(each, side) for each in found.agreements}
            keys[f"mean_{side}"] = means if len(means) > 1 else next(iter(means.values()))
        keys["worse_slices"] = [vars(each) for each in found.slices or ()]
    if check.groups is not None:
        keys["groups"] = as_records(check.groups)
    if rival := check.rival:
        figures = defined(("difference", "low", "high"), (rival.difference, rival.low, rival.high))
        keys["against"] = figures | {
            "better": check.better,
            "better_calibrated": check.better_calibrated,
            "model": rival.model,
        }
    return keys
