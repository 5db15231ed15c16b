"""Words the decision: which model, what to expect of it, and how it compares with what the user has."""

from collections.abc import Iterator

from harness.base.errors import count, listing
from harness.report.content import quoted
from harness.report.kinds import wording_of
from harness.report.phrases import expectation, interval, score
from harness.report.summary import Entry, Summary
from harness.stats.ranking import Standing


def headline(summary: Summary) -> str:
    ranking, goal, first = summary.ranking, summary.goal, summary.entries[0]
    if not ranking or not summary.has_model:
        return "**No model could be fitted.** The reasons are below."
    expected = expectation(goal, ranking.estimate, ranking.low, ranking.high)
    if ranking.beats_baseline:
        return f"**Use {quoted(first.name)}.** {expected}"
    return (
        f"**NOTHING BEATS THE BASELINE. Rely on none of these models.**\n"
        f"First is {quoted(first.name)}. {expected}"
    )


def facts(summary: Summary) -> Iterator[str]:
    """Yield the lines below the headline."""
    if not summary.has_model:
        return
    goal, first = summary.goal, summary.entries[0]
    for own in summary.own:
        yield _against_own(summary, *own)
    if summary.baseline is not None and first.name != "baseline" and not goal.objective.costs:
        yield f"The baseline, which ignores every column, scores {score(goal, summary.baseline)}."
    yield from wording_of(summary).facts(summary)
    if (ties := [entry.name for entry, each in summary.ranked[1:] if each.tied]) and summary.cheapest_tie:
        cheapest = quoted(summary.cheapest_tie.name)
        yield f"Tied with it: {quoted(listing(ties, 5))}.\n  The cheapest of the tied models is {cheapest}."
    else:
        yield "No other model ties with it."
    if summary.passed_over:
        yield _why_not_first(summary)
    if span := summary.test_range:
        rows = count(summary.labelled_rows or summary.test_rows, "test row")
        line = f"On {rows}, expect {interval(goal, *span)}."
        if first.test is not None:
            side = "inside" if summary.test_is_in_range else "**outside**"
            unweighted = " (not weighted)" if goal.weighted and not summary.test_is_weighted else ""
            line += f" It scored {score(goal, first.test)}{unweighted}, {side} that range."
        yield line
    if summary.rows.folds.min() < 0 and summary.rows.metadata.times is None:
        yield f"Every model was scored on the same {len(summary.rows.predicted):,} held-out rows."


def _against_own(summary: Summary, entry: Entry, standing: Standing) -> str:
    goal, name, first = summary.goal, quoted(entry.name), summary.entries[0]
    if entry is first:
        line = f"**Nothing beats {name}** by more than chance: keep it."
    else:
        mean, *ends = (goal.metric.sign * each for each in standing.gap or (0, 0, 0))
        span = interval(goal, *sorted(each if mean >= 0 else -each for each in ends))
        gap = f"{'better' if mean >= 0 else 'worse'} by {score(goal, abs(mean))} (95% interval {span})"
        line = f"**Nothing clearly beats {name}:** {quoted(first.name)} is {gap}, which could be chance."
        line += f" Keeping {name} is reasonable."
        if summary.beats(standing):
            line = f"**{quoted(first.name)} beats {name}:** it is {gap}, which is more than chance."
    if (standing.threshold is not None or goal.objective.costs) and entry.members[0].kind == "probability":
        labels = "labels by cost" if standing.threshold is None else "a tuned threshold"
        line += (
            f"\n  That is with {labels} for {name} too, which then scores "
            f"{score(goal, standing.estimate)}. Predicting its likeliest class, it scores "
            f"{score(goal, summary.likeliest_class_score(entry))}."
        )
    return line


def _why_not_first(summary: Summary) -> str:
    names, first = summary.passed_over, summary.entries[0].name
    reasons = {
        "baseline": "no model beats the baseline by more than chance, allowing for the choice among them",
        "ensemble": "the best of many is partly lucky, and picking it does not clearly beat the ensemble",
    }
    reason = reasons.get(first, f"the rule that the headline scores picks a family by `cv`: {quoted(first)}")
    verb = "has" if len(names) == 1 else "have"
    return f"{quoted(listing(names, 5))} {verb} a better estimate, but {reason}."
