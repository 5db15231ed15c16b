"""Renders the paired difference between two runs."""

from harness.report.phrases import direction, score
from harness.report.summary import Summary
from harness.report.text import page, plain, table


def diff_page(first: Summary, second: Summary, gap: tuple[float, float, float], is_clear: bool) -> str:
    goal, (mean, low, high) = first.goal, gap
    lines = [
        [name, plain(run.folder.path), plain(run.entries[0].name), score(goal, run.ranking.estimate)]
        for name, run in (("A", first), ("B", second))
        if run.ranking
    ]
    verdict = "No clear difference: the interval includes 0, so the gap could be chance."
    if is_clear:
        helped = mean * goal.metric.sign > 0
        verdict = (
            "B is better than A: the change helped." if helped else "B is worse than A: the change hurt."
        )
    interval = f"95% interval {low:+.4g} to {high:+.4g}"
    paired = f"Paired difference, B minus A: {mean:+.4g} ({interval}), in {direction(goal)}.\n{verdict}"
    return page([table(["run", "folder", "first model", "estimate"], lines, (0, 1, 2)), paired])
