"""The warnings at the top of the report. Each gives its figures, and says what to do."""

from collections.abc import Iterator

import numpy as np

from harness.base.errors import count, listing
from harness.base.settings import INPUT_ROLES
from harness.report.phrases import called, interval, score
from harness.report.render.content import as_plain
from harness.report.sections.validation import agreement_lines
from harness.report.summary import NOT_ALLOWED, Summary
from harness.store.log import LOG_FILE

_FEW_GROUPS = 20


def warnings_of(summary: Summary) -> list[str]:
    """Return them as plain text, which is how summary.json has them."""
    found = [
        *_of_verdict(summary),
        *_of_test_rows(summary),
        *_of_test_bias(summary),
        *(summary.wording.warnings(summary) if summary.has_model else ()),
        *_of_missing_results(summary),
    ]
    return [
        *map(as_plain, found),
        *summary.conclusion.warnings,
        *summary.manifest.warnings,
        *summary.damage,
    ]


def _of_verdict(summary: Summary) -> Iterator[str]:
    if not summary.has_model:
        yield "No model could be fitted."
    elif summary.ranking and not summary.ranking.beats_baseline and summary.entries[0].name != "baseline":
        yield (
            "There is too little data, or it changes too much, to show that any model beats the baseline "
            "by more than chance. Once you have newer rows, run `harness check` on them, with and without "
            "--model baseline."
        )
    elif summary.ranking and not summary.ranking.beats_baseline:
        advice = summary.wording.other_metric + (
            "A longer search is unlikely to help. Look for columns that say more about the target, or for "
            "more rows."
        )
        if (free := summary.conclusion.unconstrained) and free.cost[1] > 0:
            advice = "Models that break the constraints do better, so loosen those if you may."
        finding = f"no model is measurably better than {summary.baseline_is}"
        yield f"Nothing beats the baseline: {finding}. {advice}"
    groups = summary.rows.metadata.groups
    if groups is not None and (distinct := len(np.unique(groups))) < _FEW_GROUPS:
        yield (
            f"There are only {distinct} groups, so the interval may be too narrow. Treat the score as rough "
            f"until you have {_FEW_GROUPS} groups or more."
        )


def _of_test_rows(summary: Summary) -> Iterator[str]:
    goal, first, shifts = summary.goal, summary.entries[0], summary.manifest.test_shifts
    differences = (
        f"The test rows differ from the training rows: {listing(shifts or (), 20, '; ')}. Check that these "
        "columns are recorded in the same way in both tables."
    )
    if not summary.test_is_worse or not summary.test_range:
        yield from [differences] if shifts else []
        return
    value, cause = score(goal, first.test), differences
    if shifts is None:
        cause = "To compare the two tables' columns, run `harness search --out` with this run's folder."
    elif not shifts:
        cause = (
            "No column differs clearly between the training and the test table, so the test rows may just "
            "be harder to predict."
        )
    advice = f"If your future rows are like the test rows, plan for about {value}."
    if summary.fails_on_test_rows:
        advice = (
            f"Even the baseline scored {score(goal, summary.baseline_test)} there, so do not use this "
            "model's predictions for the test rows."
        )
    yield (
        f"The test score is worse than expected: {called(first.name)} scored "
        f"{value} on {count(summary.labelled_rows, 'test row')}, outside the expected range of "
        f"{interval(goal, *summary.test_range)}. {cause} {advice}"
    )


def _of_test_bias(summary: Summary) -> Iterator[str]:
    if summary.has_model and summary.validation and summary.validation.biased:
        lines = " ".join(agreement_lines(summary.manifest, summary.validation.biased))
        yield (
            f"On the test rows, predictions and outcomes differ by more than chance. {lines} If your future "
            "rows are like the test rows, train on such rows too."
        )


def _of_missing_results(summary: Summary) -> Iterator[str]:
    entries = summary.entries
    if broken := [
        f"{each.name} ({each.status})"
        for each in entries
        if each.status not in ("ok", "skipped", NOT_ALLOWED)
    ]:
        yield (
            f"No result for {count(len(broken), 'model')}: {listing(broken)}. The other models' scores "
            f"still hold. The reasons are below the leaderboard, and in {LOG_FILE}."
        )
    for entry in (each for each in entries if summary.is_own(each) and not each.standing):
        if entry.status == NOT_ALLOWED:
            yield (
                f"Your model, {entry.name}, is not allowed, since {entry.reason}. It is scored for "
                "comparison only."
            )
            continue
        roles = summary.manifest.roles.items()
        withheld = [repr(name) for name, role in roles if role.name not in (*INPUT_ROLES, "target")]
        hint = f" It is not given {listing(withheld)}. If it needs one, declare its role in `columns`."
        yield f"Nothing was compared with {entry.name}, which has no result.{hint if withheld else ''}"
    if failed := [entry for entry in entries if entry.test_failure]:
        yield (
            f"No submission from {listing(entry.name for entry in failed)}: predicting the test rows "
            f"failed with {failed[0].test_failure} (details in {LOG_FILE})."
        )
    if failure := summary.conclusion.importance_failure:
        yield f"Measuring importance failed for {failure} (details in {LOG_FILE})."
    if unfitted := [entry.name for entry, _ in summary.ranked if entry.final_fit is None]:
        yield (
            f"The final model, trained on all rows, is missing for {listing(unfitted)}, for lack of time or "
            "after an interruption. To predict with such a model, first run `harness search --out` with this "
            "run's folder."
        )
