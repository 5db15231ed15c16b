"""The warnings at the top of the report. Each gives its figures, and says what to do."""

from collections.abc import Iterator

import numpy as np

from harness.base.errors import count, listing
from harness.base.settings import FEATURE_ROLES
from harness.report.content import as_plain
from harness.report.phrases import called, interval, score
from harness.report.summary import NOT_ALLOWED, Summary
from harness.report.text import number
from harness.report.validation import agreement_lines
from harness.store.log import LOG_FILE

_HEAVY_TAIL_SHARE = 0.3  # Of the squared error, in the worst 1% of rows. Normal errors have 8% there.
_FEW_GROUPS = 20
_NOTABLE_BIAS, _LARGE_BIAS = 0.05, 0.1  # Shares of the total. The first must also be beyond chance.


def warnings_of(summary: Summary) -> list[str]:
    """Return them as plain text, which is how summary.json has them."""
    found = [
        *_of_verdict(summary),
        *_of_test_rows(summary),
        *_of_test_bias(summary),
        *_of_errors(summary),
        *_of_missing_results(summary),
    ]
    return [
        *map(as_plain, found),
        *summary.manifest.warnings,
        *summary.damage,
    ]


def _of_verdict(summary: Summary) -> Iterator[str]:
    if not summary.has_model:
        yield "No model could be fitted."
    elif summary.ranking and not summary.ranking.beats_baseline:
        advice = (
            "A longer search is unlikely to help. Look for columns that say more about the target, or for "
            "more rows."
        )
        if (free := summary.conclusion.unconstrained) and free.cost[1] > 0:
            advice = "Models that break the constraints do better, so loosen those if you may."
        elif summary.goal.metric.needs == "labels":
            advice = (
                "The models may still tell likelier rows from less likely ones: to see, run again with "
                f"--metric roc_auc. {advice}"
            )
        yield (
            "Nothing beats the baseline: no model is measurably better than a guess that ignores every "
            f"column. {advice}"
        )
    if offset := summary.conclusion.offset:
        change = (
            f"a shift of {number(offset.shift, True)}" if offset.shift else f"a scale of {offset.scale:.3g}"
        )
        figures = (score(summary.goal, each) for each in (offset.before, offset.score))
        yield (
            "The models were not fitted to your scorer, and it wants "
            f"{'higher' if offset.shift > 0 or offset.scale > 1 else 'lower'} predictions: {change} would "
            f"improve the cross-validation score from {' to '.join(figures)}. Apply that to the predictions "
            "or, if the scorer asks for a quantile, use --quantiles."
        )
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


def has_notable_bias(summary: Summary) -> bool:
    share, error = summary.total_bias or (0, 0)
    return abs(share) >= _LARGE_BIAS or abs(share) >= max(_NOTABLE_BIAS, 2 * error)


def total_line(summary: Summary) -> str:
    share, _ = summary.total_bias or (0, 0)
    gap = f"{abs(share):.{0 if abs(share) >= 0.1 else 1}%} {'more' if share > 0 else 'less'}"
    total = f"{gap} than the true values" if abs(share) >= 0.001 else "the true total, within 0.1%"
    return f"The predictions of {called(summary.entries[0].name)} add up to {total}."


def _of_errors(summary: Summary) -> Iterator[str]:
    if not summary.has_model:
        return
    goal, truth, first, slices = (
        summary.goal,
        summary.rows.truth,
        summary.entries[0],
        summary.conclusion.slices,
    )
    if has_notable_bias(summary):
        advice = "Allow for this bias wherever you add predictions up."
        if goal.objective.log_scale or goal.objective.baseline_strategy == "median":
            advice = (
                f"{goal.metric.title} aims at the typical row, and not at the total, which causes this "
                "bias. If you will add predictions up, run again with --metric rmse."
            )
        yield f"{total_line(summary)} {advice}"
    elif slices and slices.bias and not summary.total_bias and not goal.objective.costs:
        mean = slices.bias[0]
        yield (
            f"The {goal.objective.drawn_name} from {called(first.name)} is too "
            f"{'low' if mean > 0 else 'high'} by {number(abs(mean), True)} on average. Allow for this bias "
            "wherever you add predictions up."
        )
    if goal.metric.squares_errors:
        squares = np.sort(truth.weights * (first.out_of_fold(goal) - truth.y) ** 2)
        worst = max(2, len(squares) // 100)
        share = squares[-worst:].sum() / (squares.sum() or 1)
        if share > _HEAVY_TAIL_SHARE and len(squares) >= 50:
            yield (
                f"A few very large errors decide the score (they are heavy-tailed): the worst {worst:,} rows "
                f"make {share:.0%} of the squared error, so the score on new rows is uncertain. Check the "
                "extreme values of the target, or use --metric mae, which is steadier."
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
        withheld = [
            repr(name) for name, role in roles if role.name not in (*FEATURE_ROLES, "target", "exposure")
        ]
        hint = f" It is not given {listing(withheld)}. If it needs one, declare its role in `columns`."
        yield f"Nothing was compared with {entry.name}, which has no result.{hint if withheld else ''}"
    if failed := [entry for entry in entries if entry.test_failure]:
        yield (
            f"No submission from {listing(entry.name for entry in failed)}: predicting the test rows "
            f"failed with {failed[0].test_failure} (details in {LOG_FILE})."
        )
    if failure := summary.conclusion.importance_failure:
        yield f"Measuring importance failed for {failure} (details in {LOG_FILE})."
    if unfitted := [entry.name for entry, _ in summary.ranked if entry.refit is None]:
        yield (
            f"The final refit on all rows is missing for {listing(unfitted)}, for lack of time or after an "
            "interruption. To predict with such a model, first run `harness search --out` with this run's "
            "folder."
        )
