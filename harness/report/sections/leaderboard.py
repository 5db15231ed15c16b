"""The sections that compare the models."""

from collections.abc import Iterator

import numpy as np

from harness.base.errors import listing
from harness.report.phrases import direction, interval, score
from harness.report.render.content import Block, Bullets, Gallery, Heading, Table, link, quoted
from harness.report.render.plots import Axis, Bar, Plot, Series, axis, bars
from harness.report.render.text import number, plain, shortened, text_width
from harness.report.sections.constraints import size_text, time_text
from harness.report.summary import NOT_ALLOWED, Entry, Summary

RANKING = ["#", "model", "estimate", "95% interval", "tied", "cv"]
_LEADERS, _DRAWN_FAMILIES = 5, 6
_SHORTCUTS = {
    "fold": "these use a model as it was scored, fitted without the held-out rows",
    "cut": "these use a final model that stopped before its last round",
}


def ranking_table(summary: Summary, header: list[str], entries: list[Entry], drawn: bool = False) -> Table:
    """Return these models' figures under these headers. With `drawn`, their intervals are bars too."""
    goal, lines, spans = summary.goal, [], []
    for place, (entry, standing) in enumerate(summary.ranked, 1):
        if entry not in entries:
            continue
        scores = {"estimate": standing.estimate, "cv": standing.cv, "train": entry.train, "test": entry.test}
        cells = {
            "#": str(place),
            "model": quoted(entry.name),
            **{name: score(goal, value) for name, value in scores.items()},
            "95% interval": interval(goal, standing.low, standing.high),
            "tied": "yes" if standing.tied else "no",
            **{name: number(rate) for name, rate in entry.cv_rates.items()},
            **{f"train {name}": number(entry.train_rates.get(name)) for name in entry.cv_rates},
            "size": size_text(entry.footprint.megabytes) if entry.footprint else "",
            "one row": time_text(entry.footprint.seconds) if entry.footprint else "",
            "kaggle": "" if entry.kaggle is None else f"{entry.kaggle:g}",
        }
        lines.append([cells[name] for name in header])
        spans.append(Bar(standing.estimate, standing.low, standing.high, standing.tied))
    shown = bars(spans, spans[0].value, _axis_limit(summary)) if drawn and spans else None
    return Table(header, lines, [header.index("model")], bars=shown)


def _axis_limit(summary: Summary) -> float:
    """Return where an axis of scores ends. One very poor model would compress the rest."""
    baseline = summary.baseline
    return 1.5 * baseline if baseline and baseline > 0 > summary.goal.metric.sign else np.inf


def leaders(summary: Summary) -> Iterator[Block]:

    always = [entry for entry in summary.entries if summary.is_own(entry) or entry.name == "baseline"]

    shown = [entry for entry, _ in summary.ranked if entry in [*summary.entries[:_LEADERS], *always]]
    notes = [
        "`estimate` is the score to expect on new rows. `cv` is the best cross-validation score that the "
        "search found, which is partly luck. The estimate is `cv` corrected for that luck.\n  The score at "
        "the top of this page also allows for the choice among models, so it can differ a little from the "
        "first row's.",
        "`tied` says whether the difference from the first row could be chance.",
    ]
    notes += filter(None, [summary.wording.rates_note, composition(summary)])
    if len(shown) < len(summary.ranked):
        notes.append(
            f"These are {len(shown)} of the {len(summary.ranked)} models. All are listed further down."
        )
    yield Heading(f"Leaderboard: {direction(summary.goal)}")
    yield ranking_table(summary, [*RANKING, *summary.entries[0].cv_rates], shown, drawn=True)
    yield Bullets([*(notes if summary.ranked else []), *missing_models(summary)])


def composition(summary: Summary) -> str:
    """Return what the ensemble is made of, or nothing if there is none."""
    members = [trial for entry in summary.entries if entry.name == "ensemble" for trial in entry.members]
    if len(members) == 1:
        return f"The ensemble is {quoted(members[0].family)} alone, since no other model added to it."
    families = dict.fromkeys(trial.family for trial in members)
    if len(families) == 1:
        return (
            f"The ensemble averages {len(members)} {quoted(members[0].family)} models with different "
            "settings."
        )
    return f"The ensemble is a blend of {quoted(listing(families, 12))}." if members else ""


def missing_models(summary: Summary) -> Iterator[str]:
    needed = summary.conclusion.time_needed
    entries = [entry for entry in summary.entries if entry.status != NOT_ALLOWED]
    waiting = sorted((e.name for e in entries if e.name in needed), key=needed.__getitem__)
    for entry in entries:
        if entry.reason and entry.name not in waiting:
            yield f"{quoted(entry.name)} ({entry.status}): {quoted(entry.reason)}"
    if waiting:
        budgets = ", ".join(f"{quoted(name)} ({needed[name]:,})" for name in waiting)
        yield (
            "The time budget ran out before these families were tried. To add one, and those before it, "
            f"repeat the command with about the --time in brackets: {budgets}."
        )
    if summary.conclusion.stopped_early:
        yield (
            "The search stopped before its time was up, since new trials no longer improved the result. On a "
            "table of this size, more time will not help, but more rows or better columns may."
        )
    for shortcut, what in _SHORTCUTS.items():
        if names := [entry.name for entry in summary.entries if shortcut in entry.shortcuts]:
            yield (
                f"For lack of time, {what}: {quoted(listing(names, 20))}. `harness search --out` with this "
                "folder trains them on all rows."
            )


def every_model(summary: Summary) -> Iterator[Block]:
    header = ["model", "estimate", "train", *(f"train {name}" for name in summary.entries[0].cv_rates)]
    notes = list(_score_notes(summary))
    if summary.labelled_rows:
        header.append("test")
    if summary.is_competition and summary.test_rows:
        header.append("kaggle")
        notes.append(
            "`kaggle` is blank until you upload a submission and run `harness record MODEL SCORE`. It shows "
            "while that file is unchanged."
        )
    if summary.manifest.overhead:
        header += ["size", "one row"]
        notes.append(
            "`size` is that of the pickled model, and `one row` the time that `run.predict` takes for a "
            "single row on this machine."
        )
    yield Heading("Every model: train, test and Kaggle" if "kaggle" in header else "Every model")
    yield ranking_table(summary, header, summary.entries)
    yield Bullets(notes)
    yield Gallery(
        "models", [_estimates(summary), *([] if summary.manifest.inheritance else [_progress(summary)])]
    )


def model_links(summary: Summary) -> Iterator[Block]:
    links = ", ".join(link(entry.name, f"models/{entry.name}.md") for entry in summary.entries)
    yield f"Each model's parameters are on its page, in the run's folder: {links}."


def _score_notes(summary: Summary) -> Iterator[str]:
    """Yield what the training and test scores are, or why one is absent."""
    entries, rows = [entry for entry, _ in summary.ranked], summary.train_rows
    which = "of the latest" if summary.rows.truth.crossed else "random"
    sampled = f" It is measured on {rows:,} {which} rows." if rows < len(summary.rows.y) else ""
    yield (
        f"`train` is the final model's score on its own training rows. It flatters flexible models.{sampled}"
    )
    if not summary.test_rows:
        yield "There is no `test` score, since no test file was given. Pass one with `--test`."
    elif not summary.labelled_rows:
        yield "There is no `test` score, since the test rows have no labels. Pass them with `--test-labels`."
    else:
        yield (
            f"`test` is computed here, from {quoted(summary.manifest.labels_origin)}. "
            f"{'It is not a Kaggle score, and no' if summary.is_competition else 'No'} choice used it."
        )
        if any(entry.test is None and entry.final_fit and not entry.test_failure for entry in entries):
            yield (
                "A blank `test` is undefined: the test rows lack a class, or have one that training lacks. "
                "Give test rows with the training classes."
            )
    if unfitted := [entry.name for entry in entries if entry.final_fit is None]:
        yield (
            f"Without a final model, there are only out-of-fold scores for {quoted(listing(unfitted))}. "
            "`harness search --out` with this folder adds the rest."
        )
    if summary.goal.weighted:
        is_plain = summary.labelled_rows and not summary.test_is_weighted
        test = ", but for `test`, whose rows have no weights" if is_plain else ""
        yield f"Every score is weighted by {quoted(summary.manifest.settings['weight'])}{test}."


def _estimates(summary: Summary) -> Plot:
    figures = [(s.estimate, s.low, s.high, entry.train, entry.test) for entry, s in summary.ranked]
    (estimate, low, high, train, test), rows = np.array(figures, float).T, -np.arange(len(figures))
    # A shortened name gets the model's rank, which keeps it distinct.
    short = [
        (entry.name, shortened(entry.name, int(19 * len(entry.name) / text_width(entry.name)) - 3))
        for entry, _ in summary.ranked
    ]
    names = [
        (-n, plain(name) if text_width(name) <= 22 else f"{n + 1}. {cut}")
        for n, (name, cut) in enumerate(short)
    ]
    series = [
        Series("estimate", estimate, rows, "points"),
        *(Series(name, x, rows, "points") for name, x in (("test", test), ("train", train))),
        Series("95% interval", np.c_[low, high].ravel(), rows.repeat(2), "spans"),
    ]
    return Plot(
        "Estimates",
        "Each model's estimate and interval, beside its training and test scores."
        + (
            " A mark at the right edge lies beyond it."
            if np.nanmax(np.array(figures, float)) > _axis_limit(summary)
            else ""
        ),
        axis(np.minimum(np.array(figures, float), _axis_limit(summary)), direction(summary.goal), steps=3),
        Axis(0.5 - len(names), 0.5, "", names),
        [each for each in series if np.isfinite(each.x).any()],
        has_named_rows=True,
    )


def _progress(summary: Summary) -> Plot:
    sign, series = summary.goal.metric.sign, []
    searched = [entry for entry, _ in summary.ranked if entry.name not in ("baseline", "ensemble")]
    for entry in searched[:_DRAWN_FAMILIES]:
        best = sign * np.fmax.accumulate([sign * trial.cv for trial in entry.trials])
        series.append(Series(plain(entry.name), np.arange(len(best)) + 1, best, "line points"))
    which = (
        f"the {len(series)} leading model families" if len(series) < len(searched) else "each model family"
    )
    return Plot(
        "Progress of the search",
        f"The best `cv` so far, for {which}. A trial is one choice of settings. A family "
        "that still improves may gain from more.",
        axis([0, 4, *(len(each.x) for each in series)], "trials", steps=3),
        axis([value for each in series for value in each.y], direction(summary.goal)),
        series,
    )
