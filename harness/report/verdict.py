"""Words the decision: which model, what to expect of it, and how it compares with what the user has."""

from collections.abc import Iterator

from harness.base.errors import count, listing
from harness.report.phrases import Text, interval, score, title
from harness.report.summary import Entry, Summary
from harness.stats.ranking import Standing


def headline(summary: Summary, text: Text, bold: str) -> str:
    ranking, goal, first = summary.ranking, summary.goal, summary.entries[0]
    if not ranking or not summary.has_model:
        return f"{bold}No model could be fitted.{bold} The reasons are below."
    expectation = (
        f"Expect {title(goal)} {bold}{score(goal, ranking.estimate)}{bold} on new rows (95% interval "
        f"{interval(goal, ranking.low, ranking.high)}{'; lower is better' if goal.metric.sign < 0 else ''})."
    )
    if ranking.beats_baseline:
        return f"{bold}Use {text(first.name)}.{bold} {expectation}"
    return (
        f"{bold}NOTHING BEATS THE BASELINE. Rely on none of these models.{bold}\n"
        f"First is {text(first.name)}. {expectation}"
    )


def facts(summary: Summary, text: Text, bold: str) -> Iterator[str]:
    """Yields the lines below the headline."""
    if not summary.has_model:
        return
    goal, (first, standing) = summary.goal, summary.ranked[0]
    for own in summary.own:
        yield _against_own(summary, *own, text, bold)
    if goal.objective.costs:
        yield _against_constants(summary, text)
    elif summary.baseline is not None and first.name != "baseline":
        yield f"The baseline, which ignores every column, scores {score(goal, summary.baseline)}."
    if goal.objective.task == "binary":
        yield _operating_point(summary, first, standing.threshold, text)
    if (ties := [entry.name for entry, each in summary.ranked[1:] if each.tied]) and summary.cheapest_tie:
        cheapest = text(summary.cheapest_tie.name)
        yield f"Tied with it: {text(listing(ties, 5))}.\n  The cheapest of the tied models is {cheapest}."
    else:
        yield "No other model ties with it."
    if summary.passed_over:
        yield _why_not_first(summary, text)
    if span := summary.test_range:
        rows = count(summary.labelled_rows or summary.test_rows, "test row")
        line = f"On {rows}, expect {interval(goal, *span)}."
        if first.test is not None:
            side = "inside" if summary.test_is_in_range else f"{bold}outside{bold}"
            unweighted = " (not weighted)" * (goal.weighted and not summary.test_is_weighted)
            line += f" It scored {score(goal, first.test)}{unweighted}, {side} that range."
        yield line
    if summary.rows.folds.min() < 0 and summary.rows.metadata.times is None:
        yield f"Every model was scored on the same {len(summary.rows.predicted):,} held-out rows."


def _against_own(summary: Summary, entry: Entry, standing: Standing, text: Text, bold: str) -> str:
    goal, name, first = summary.goal, text(entry.name), summary.entries[0]
    if entry is first:
        line = f"{bold}Nothing beats {name}{bold} by more than chance: keep it."
    else:
        mean, *ends = (goal.metric.sign * each for each in standing.gap or (0, 0, 0))
        span = interval(goal, *sorted(each if mean >= 0 else -each for each in ends))
        gap = f"{'better' if mean >= 0 else 'worse'} by {score(goal, abs(mean))} (95% interval {span})"
        line = (
            f"{bold}Nothing clearly beats {name}:{bold} {text(first.name)} is {gap}, which could be chance."
        )
        line += f" Keeping {name} is reasonable."
        if summary.beats(standing):
            line = f"{bold}{text(first.name)} beats {name}:{bold} it is {gap}, which is more than chance."
    if (standing.threshold is not None or goal.objective.costs) and entry.members[0].kind == "probability":
        labels = "labels by cost" if standing.threshold is None else "a tuned threshold"
        line += (
            f"\n  That is with {labels} for {name} too, which then scores "
            f"{score(goal, standing.estimate)}. Predicting its likeliest class, it scores "
            f"{score(goal, summary.likeliest_class_score(entry))}."
        )
    return line


def _against_constants(summary: Summary, text: Text) -> str:
    goal, costs = summary.goal, summary.constant_costs
    cheapest = min(costs, key=costs.__getitem__)
    line = f"The cheapest single label, {text(cheapest)}, costs {score(goal, costs[cheapest])} a row."
    if goal.objective.task == "binary":
        nobody, everybody = (
            score(goal, costs[goal.objective.labels[n]])
            for n in (1 - goal.objective.positive, goal.objective.positive)
        )
        line = f"Flagging nobody costs {nobody} a row, and flagging everybody {everybody}."
    if summary.ranking and summary.ranking.beats_baseline:
        saving = score(goal, costs[cheapest] - summary.ranking.estimate)
        line += f" The model saves {saving} a row against {'the cheaper' if goal.objective.task == 'binary' else 'that'}."
    return line


def _operating_point(summary: Summary, first: Entry, threshold: float | None, text: Text) -> str:
    goal, truth = summary.goal, summary.rows.truth
    positive = text(goal.objective.positive_label)
    flagged = goal.objective.decide(first.out_of_fold(goal), threshold) == goal.objective.positive
    if flagged.all() or not flagged.any():
        return f"It predicts {positive} for {'every' if flagged.all() else 'no'} row."
    cut = "0.5" if threshold is None else f"{threshold:.3g}, a tuned threshold"
    return (
        f"It predicts {positive} from a probability of {cut}.\n  Out of fold{', weighted,' * goal.weighted} "
        f"that flags {truth.weights @ flagged / truth.weights.sum():.1%} of the rows, with precision "
        f"{first.cv_precision:.3f} and recall {first.cv_recall:.3f}."
    )


def _why_not_first(summary: Summary, text: Text) -> str:
    names, first = summary.passed_over, summary.entries[0].name
    reasons = {
        "baseline": "no model beats the baseline by more than chance, allowing for the choice among them",
        "ensemble": "the best of many is partly lucky, and picking it does not clearly beat the ensemble",
    }
    reason = reasons.get(first, f"the rule that the headline scores picks a family by `cv`: {text(first)}")
    verb = "has" if len(names) == 1 else "have"
    return f"{text(listing(names, 5))} {verb} a better estimate, but {reason}."
