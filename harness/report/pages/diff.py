"""The paired difference between two runs, and its wording."""

from dataclasses import dataclass, field

from harness.report.phrases import direction, score
from harness.report.render.content import Table, quoted
from harness.report.render.markdown import terminal
from harness.report.summary import Summary


@dataclass(frozen=True)
class Difference:
    """The second run's headline less the first's, with its 95% interval."""

    difference: float
    low: float
    high: float
    better: str | None  # "A" or "B", or None if the gap could be chance.
    _page: str = field(compare=False)

    def __repr__(self) -> str:
        return self._page


def worded(
    runs: dict[str, Summary], places: list[str], gap: tuple[float, float, float], is_clear: bool
) -> Difference:
    """`runs` are A and B, and `places` their folders."""
    goal, (mean, low, high) = runs["A"].goal, gap
    lines = [
        [name, quoted(place), quoted(run.entries[0].name), score(goal, run.ranking.estimate)]
        for (name, run), place in zip(runs.items(), places, strict=True)
        if run.ranking
    ]
    better = ("B" if mean * goal.metric.sign > 0 else "A") if is_clear else None
    verdicts = {
        None: "No clear difference: the interval includes 0, so the gap could be chance.",
        "A": "B is worse than A: the change hurt.",
        "B": "B is better than A: the change helped.",
    }
    interval = f"95% interval {_signed(low)} to {_signed(high)}"
    paired = (
        f"Paired difference, B minus A: {_signed(mean)} ({interval}), in "
        f"{direction(goal)}.\n{verdicts[better]}"
    )
    if len(unbeaten := [name for name, run in runs.items() if run.entries[0].name == "baseline"]) == 1:
        paired += (
            f"\nIn run {unbeaten[0]} nothing beat the baseline, so this is the difference from the baseline."
        )
    return Difference(
        *gap,
        better,
        terminal([Table(["run", "folder", "first model", "estimate"], lines, (0, 1, 2)), paired]),
    )


def _signed(value: float) -> str:
    return f"{value:+,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:+.4g}"
