"""Words a model's size and speed, and the constraints: what they cost, and which one binds."""

from collections.abc import Iterator

from harness.base.errors import count, listing
from harness.question.constraints import Constraints, Footprint
from harness.question.truth import Goal
from harness.report.phrases import called, capitalised, interval, score
from harness.report.render.content import Block, Heading, Table, link, quoted
from harness.report.sections.printed import printed_entry
from harness.report.summary import NOT_ALLOWED, Entry, Summary

# A tied model is named if it takes so many times less, and saves so much.
_SMALLER, _SAVED_MEGABYTES, _FASTER, _SAVED_SECONDS = 10, 0.5, 3, 0.02


def size_text(megabytes: float) -> str:
    return f"{_rounded(megabytes):,g} MB" if megabytes >= 1 else f"{_rounded(1_000 * megabytes):,g} kB"


def time_text(seconds: float) -> str:
    return f"{_rounded(1_000 * seconds):,g} ms"


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def facts(summary: Summary) -> Iterator[str]:
    constraints, goal, name = summary.manifest.constraints, summary.goal, called(summary.entries[0].name)
    predicted = summary.wording.prediction_name(summary.manifest.target)
    if constraints.flags:
        yield f"The model was chosen under these constraints: {quoted('; '.join(constraints.flags))}."
    for sign, verb in ((1, "falls"), (-1, "rises")):
        if columns := [column for column, own in constraints.monotone.items() if own == sign]:
            which = " or ".join(map(quoted, columns))
            yield f"The {predicted} never {verb} when {which} rises and the other columns stay the same."
    if printed := printed_entry(summary):
        table = link("model_table.csv", "model_table.csv")
        yield f"{called(printed.name)} can be worked out by hand from {table}."
    if constraints.max_columns:
        columns = summary.manifest.columns
        yield f"New rows need only {count(len(columns), 'column')}: {quoted(listing(columns, 30))}."
    if summary.manifest.room and (own := summary.entries[0].footprint):
        yield (
            f"{capitalised(name)} takes {size_text(own.megabytes)}, and {time_text(own.seconds)} for one "
            "row: within your limits."
        )
    if free := summary.conclusion.unconstrained:
        yield _cost(goal, *free.cost)
    elif constraints and not summary.manifest.inheritance:
        yield "What the constraints cost is not known, since no unconstrained model has a result."


def _cost(goal: Goal, cost: float, low: float, high: float) -> str:
    span = f"95% interval {interval(goal, low, high)}"
    if low > 0:
        return (
            f"**The constraints cost {score(goal, cost)} {goal.metric.title}** ({span}), against the best "
            "that this run found without them. That is more than chance."
        )
    bound = (
        f" It is at most {score(goal, high)} {goal.metric.title}, with 95% confidence." if high > 0 else ""
    )
    return (
        f"**The constraints have no measurable cost:** no model that breaks them did clearly better.{bound}"
    )


def lighter_tie(summary: Summary) -> Iterator[str]:
    """Yield a line on the best tied model that is far smaller or faster, if there is one."""
    if not (first := summary.entries[0].footprint):
        return
    for entry, standing in summary.ranked[1:]:
        if not (standing.tied and entry.name != "baseline" and (own := entry.footprint)):
            continue
        is_smaller = own.megabytes <= min(first.megabytes / _SMALLER, first.megabytes - _SAVED_MEGABYTES)
        is_faster = own.seconds <= min(first.seconds / _FASTER, first.seconds - _SAVED_SECONDS)
        if is_smaller or is_faster:
            how = " and ".join(
                word for word, holds in (("smaller", is_smaller), ("faster", is_faster)) if holds
            )
            yield (
                f"{called(entry.name)} is tied and far {how}: it takes {size_text(own.megabytes)} and "
                f"{time_text(own.seconds)} a row, against {size_text(first.megabytes)} and "
                f"{time_text(first.seconds)}. To use it, pass its name to --model."
            )
            return


def past_limit(constraints: Constraints, footprint: Footprint) -> str:
    """Return why a family whose closest model has this footprint is not allowed."""
    found = []
    if constraints.max_size and footprint.megabytes > constraints.max_size:
        found.append(f"{size_text(footprint.megabytes)}, past --max-size {constraints.max_size:g}")
    if constraints.max_latency and 1_000 * footprint.seconds > constraints.max_latency:
        found.append(f"{time_text(footprint.seconds)} a row, past --max-latency {constraints.max_latency:g}")
    if not found:
        limits = [flag for flag in constraints.flags if flag.startswith(("--max-size", "--max-latency"))]
        return f"on all rows, it grew just past {' or '.join(limits)}"
    return f"it takes {', and '.join(found)}"


def unmet(summary: Summary) -> list[str]:
    """Return, for a run without an allowed model, which constraint binds and what came closest."""
    constraints, rivals = summary.manifest.constraints, _rivals(summary)
    if not rivals or any(each.status not in ("ok", "skipped", NOT_ALLOWED) for each in summary.entries):
        return []
    if excess := {each: constraints.excess(each.footprint) for each in rivals if each.footprint}:
        closest, remedy = min(excess, key=excess.__getitem__), "Raise that limit, and pass --fresh."
    elif any(each.status == "skipped" for each in summary.entries):
        return []
    else:
        closest, remedy = rivals[0], "Leave out --models, or add a family that can, such as additive."
    return [
        "No model meets the constraints.",
        f"The closest is {quoted(closest.name)}, but {quoted(closest.reason)}. {remedy}",
    ]


def _rivals(summary: Summary) -> list[Entry]:
    return [entry for entry in summary.entries if entry.status == NOT_ALLOWED]


def sections(summary: Summary) -> Iterator[Block]:
    if not (rivals := _rivals(summary)):
        return
    goal, free = summary.goal, summary.conclusion.unconstrained
    yield Heading("Models that break a constraint")
    best = (
        f" With them, the run would recommend {called(free.model)}, at {score(goal, free.estimate)}."
        if free
        else ""
    )
    yield (
        "These models only show what the constraints cost. They are never recommended or blended, and cannot "
        f"predict.{best} They get a shorter search, so the true cost can be a little higher."
        + ("" if all(each.rival for each in rivals) else " One with no result failed, or got no time.")
    )
    lines = [
        [
            quoted(entry.name),
            score(goal, entry.rival.estimate) if entry.rival else "no result",
            interval(goal, entry.rival.low, entry.rival.high) if entry.rival else "",
            quoted(entry.reason),
        ]
        for entry in rivals
    ]
    yield Table(["model", "estimate", "95% interval", "why it is not allowed"], lines, (0, 3))
