"""Whether a change helped: two runs' verdicts, paired on the same resamples."""

import numpy as np

from harness.errors import InputError
from harness.report.leaderboard import direction, score
from harness.report.summary import Summary
from harness.report.text import page, plain, table
from harness.stats.resampling import difference, differs


def diff(first: Summary, second: Summary) -> str:
    names, goal = [plain(summary.folder.path) for summary in (first, second)], first.goal
    if not (first.ranking and second.ranking):
        raise InputError(f"{names[bool(first.ranking)]} has no finished trial. Run its search first.")
    if unlike := _mismatch(first, second):
        raise InputError(
            f"{names[0]} and {names[1]} cannot be paired: {unlike}. Compare runs on the same rows and metric."
        )
    before, after = np.array(first.ranking.outside), np.array(second.ranking.outside)
    mean, low, high = difference(after, before)
    if not differs(after, before):
        verdict = "No clear difference: the interval includes 0, so the gap could be chance."
    else:
        helped = mean * goal.metric.sign > 0
        verdict = (
            "B is better than A: the change helped." if helped else "B is worse than A: the change hurt."
        )
    lines = [
        ["A", names[0], plain(first.entries[0].name), score(goal, first.ranking.estimate)],
        ["B", names[1], plain(second.entries[0].name), score(goal, second.ranking.estimate)],
    ]
    paired = (
        f"Paired difference, B minus A: {mean:+.4g} (95% interval {low:+.4g} to {high:+.4g}), in "
        f"{direction(goal)}."
    )
    return page(
        [table(["run", "folder", "first model", "estimate"], lines, (0, 1, 2)), f"{paired}\n{verdict}"]
    )


def _mismatch(first: Summary, second: Summary) -> str | None:
    a, b = first.rows, second.rows
    if a.goal.metric_name != b.goal.metric_name:
        return f"their metrics differ ({a.goal.metric_name} and {b.goal.metric_name})"
    same_ids = first.ids is None or second.ids is None or np.array_equal(first.ids, second.ids)
    if not (same_ids and np.array_equal(a.y, b.y)):
        return "their rows differ, or stand in another order, or have another target"
    if a.goal.metric_name in ("f1", "average_precision") and a.goal.positive != b.goal.positive:
        return "their positive classes differ"
    layouts = [set(zip(rows.predicted, rows.truth.block, rows.truth.weights, strict=True)) for rows in (a, b)]
    return None if layouts[0] == layouts[1] else "their rows have other groups, weights or order in time"
