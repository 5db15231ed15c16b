"""Words the decision: which model, what to expect of it, and how it compares with what the user has."""

from collections.abc import Iterator

from harness.base.errors import count, listing
from harness.report.phrases import called, capitalised, expectation, interval, score, title
from harness.report.render.content import quoted
from harness.report.sections import constraints, fairness
from harness.report.summary import Entry, Summary
from harness.stats.ranking import Standing


def headline(summary: Summary) -> str:
    ranking, goal, first = summary.ranking, summary.goal, summary.entries[0]
    if not ranking or not summary.has_model:
        first_line, *rest = constraints.unmet(summary) or [
            "No model could be fitted.",
            "The reasons are below.",
        ]
        return " ".join([f"**{first_line}**", *rest])
    entry, standing = summary.advised
    figures = ranking if entry is first else standing
    expected = expectation(goal, figures.estimate, figures.low, figures.high, summary.wording.new_rows)
    if first.name == "baseline":
        return (
            "**NOTHING BEATS THE BASELINE. Rely on none of these models.**\n"
            f"The baseline is {summary.baseline_is}. From that guess, e{expected[1:]}"
        )
    line = f"**{'Keep' if summary.is_own(entry) else 'Use'} {quoted(entry.name)}.** {expected}"
    if entry is first and not ranking.beats_baseline:
        line += " **It is probably better than the baseline, but that could be chance.**"
    if entry is first and summary.fails_on_test_rows:
        return (
            f"{line} **That holds only for rows like the training rows: on your test rows, the model "
            "failed.**"
        )
    if entry is first and summary.test_is_worse:
        return f"{line} On your test rows it scored only {score(goal, first.test)}: see the warning."
    return line


def terms(summary: Summary) -> str:
    """Explain the headline's words."""
    if not summary.has_model:
        return ""
    entry, standing = summary.advised
    metric, sentences = summary.goal.metric, []
    if entry.name == "ensemble":
        sentences.append(f"The ensemble averages the predictions of {len(entry.members)} models.")
    elif summary.is_own(entry):
        sentences.append(f"{called(entry.name)} is your own model, and nothing beats it by more than chance.")
    name = f"The metric, {metric.title}," if summary.goal.scorer else capitalised(metric.title)
    sentences.append(f"{name} {metric.meaning}.")
    if any(standing.margins):
        sentences.append(summary.wording.wide_interval)
    elif standing.low < standing.high:
        sentences.append(
            "Over many rows like the training rows, the score very likely lies inside the 95% interval."
        )
    return " ".join(sentences)


def facts(summary: Summary) -> Iterator[str]:
    """Yield the lines below the headline. Each names the model that it is about."""
    if not summary.has_model:
        return

    yield from _if_shuffled(summary)
    yield from _of_refit(summary)
    for own in summary.own:
        yield from _against_own(summary, *own)
    yield from summary.wording.facts(summary)
    yield from constraints.facts(summary)
    if summary.groups is not None:
        yield from fairness.facts(summary.groups, summary.wording)
        yield from fairness.proxy_facts(summary.conclusion.proxies or [])
    if summary.advised[0] is summary.entries[0]:
        yield from _rivals(summary)
        yield from constraints.lighter_tie(summary)
    yield from _on_test_rows(summary)
    if summary.rows.folds.min() < 0 and summary.rows.metadata.times is None:
        yield f"Every model was scored on the same {len(summary.rows.predicted):,} held-out rows."


def _if_shuffled(summary: Summary) -> Iterator[str]:
    """The headline is the cautious one of two scores that are both true. This is the other."""
    shuffled = summary.conclusion.shuffled
    if not shuffled:
        return
    decision = next(each for each in summary.manifest.decisions if each.is_of_folds)
    rows = "new rows among which copies of training rows are as common as duplicates are in the table"
    if "time_column" in decision.changes:
        rows = "rows from the same period as the table"
    elif decision.column:
        rows = f"rows whose {quoted(decision.column)} is already in the table"
    yield (
        f"For {rows}, expect {title(summary.goal)} {score(summary.goal, shuffled.estimate)} from "
        f"{called(shuffled.model)} (95% interval {interval(summary.goal, shuffled.low, shuffled.high)}). If "
        "you will predict such rows, run again with --shuffle, to choose the best model for them."
    )


def _of_refit(summary: Summary) -> Iterator[str]:
    if not (inheritance := summary.manifest.inheritance):
        return
    line = (
        f"This is a refit: {called(inheritance.model)} of an earlier run was trained again on this table, "
        "with no new search."
    )
    if optimism := inheritance.optimism.get(summary.entries[0].name):
        line += (
            f" It was chosen on a table that had {inheritance.shared:.0%} of these rows, which flatters its "
            f"score on them. So the estimate is made worse by {optimism:.2g}."
        )
    yield line


def _named(models: list[str]) -> str:
    """Return them as the subject of a sentence."""
    names = [*map(called, models[:3]), *([count(len(models) - 3, "more model")] if len(models) > 3 else [])]
    return capitalised(" and ".join(filter(None, [", ".join(names[:-1]), names[-1]])))


def _rivals(summary: Summary) -> Iterator[str]:
    first, name = summary.entries[0], called(summary.entries[0].name)
    # An ensemble of one model only repeats that model's row.
    others = [row for row in summary.ranked[1:] if row[0].name != "ensemble" or len(row[0].members) > 1]
    ties = [entry.name for entry, standing in others if standing.tied]
    if first.name != "baseline" and not ties:
        kind = "allowed model" if summary.manifest.constraints else "model"
        repeats = [entry for entry, standing in summary.ranked[1:] if standing.tied]
        same = "".join(
            " The row `ensemble` is tied, but holds only one model, of the family "
            f"{quoted(entry.members[0].family)}."
            for entry in repeats
        )
        yield (
            f"No other {'family' if same else kind} is close enough to be statistically tied with "
            f"{name}.{same}"
        )
    elif first.name != "baseline":
        line = (
            f"{_named(ties)} {'is' if len(ties) == 1 else 'are'} statistically tied with {name}: "
            "the difference could be chance."
        )
        if (fastest := summary.cheapest_tie) and fastest is not first and fastest.name != "baseline":
            line += f" If training time matters, {called(fastest.name)} is the fastest to train."
        yield line
    if names := summary.passed_over:
        reason = "But the best of many scores is partly luck, and an average of models is the safer choice."
        if first.name != "ensemble":
            reason = "But that lead could be luck, so it does not change the verdict."
        yield (
            f"In the leaderboard, {count(len(names), 'model')} {'has' if len(names) == 1 else 'have'} a "
            f"better estimate (expected score) than {name}: {quoted(listing(names, 3))}. {reason}"
        )


def _on_test_rows(summary: Summary) -> Iterator[str]:
    goal, (entry, _) = summary.goal, summary.advised
    rows, name = count(summary.labelled_rows or summary.test_rows, "test row"), called(entry.name)
    unweighted = " (not weighted)" if goal.weighted and not summary.test_is_weighted else ""
    scored = f"On {rows}, {name} scored {score(goal, entry.test)}{unweighted}"
    if entry is not summary.entries[0] or not summary.test_range:
        yield from [] if entry.test is None else [f"{scored}."]
    elif entry.test is None:
        yield f"On {rows}, expect {name} to score {interval(goal, *summary.test_range)}."
    elif summary.test_is_in_range:
        yield (
            f"{scored}. That is inside the range to expect on so many rows, "
            f"{interval(goal, *summary.test_range)}."
        )
    elif goal.metric.sign * (entry.test - summary.test_range[0]) < 0:
        if not summary.test_is_worse:  # That gets a warning.
            yield (
                f"{scored}. That is outside the range to expect on so many rows, "
                f"{interval(goal, *summary.test_range)}, but by too little to matter."
            )
    else:
        cause = "The test rows may be easier than most."
        if "fold" not in entry.shortcuts and entry.name != "baseline":
            trained = round(summary.rows.fold_rows)
            cause = (
                f"There are two possible reasons. The final model had all {len(summary.rows.y):,} rows, "
                f"while the estimate comes from models that were trained on about {trained:,} rows. Or the "
                "test rows are easier than most."
            )
        yield (
            f"{scored}. That is better than the range to expect on so many rows, "
            f"{interval(goal, *summary.test_range)}. {cause}"
        )


def _against_own(summary: Summary, entry: Entry, standing: Standing) -> Iterator[str]:
    goal, name, first = summary.goal, called(entry.name), summary.entries[0]
    if entry is not first:
        mean, *ends = (goal.metric.sign * each for each in standing.gap or (0, 0, 0))
        span = interval(goal, *sorted(each if mean >= 0 else -each for each in ends))
        gap, rival = f"by {score(goal, abs(mean))} (95% interval {span})", called(first.name)
        if summary.beats(standing):
            yield f"**{capitalised(rival)} beats your model, {name},** {gap}. That is more than chance."
        else:
            side = "better" if mean >= 0 else "worse"
            yield (
                f"{capitalised(rival)} scores {side} than your model, {name}, {gap}. The interval includes "
                "0, so that could be chance."
            )
        if entry is summary.advised[0]:
            yield (
                f"**To predict with {name}, name it: `harness predict --model NAME`.** Otherwise, "
                f"predictions come from {rival}, the best model that the search found. The sections below "
                f"describe {rival} too."
            )
    yield from summary.wording.own_model_facts(summary, entry, standing)
