"""Exports a readable model as SQL, under a header that says what it needs."""

import re
from collections.abc import Iterator
from pathlib import Path

from harness.base.errors import InputError, listing
from harness.base.resources import VERSION, bundled
from harness.base.shell import command_line
from harness.question.output import free_name, row_header
from harness.report.phrases import called, expectation, score
from harness.report.render.content import as_plain
from harness.report.render.text import say
from harness.report.sections.printed import lines_of, printed_entry
from harness.report.summary import Entry, Summary
from harness.results.collecting import collect
from harness.results.export.sql_inputs import Date
from harness.results.export.sql_query import Query, comment
from harness.results.stored import StoredRun
from harness.spaces.family import copies_of_rows
from harness.spaces.space import load_space, space_files
from harness.store.writing import is_stream, output
from harness.tables.dataset.target import reader_of

_MARK = "-- Written by harness"


def export_sql(runs: list[StoredRun], model: str | None, to: Path) -> str:
    _refuse_overwriting(runs, to)
    parser = runs[0].parser
    query, header, names = Query(parser.id), [f"{_MARK} {VERSION}."], []
    results = {parser.id or row_header(parser.target): query.id}
    for run in runs:
        summary, standing = collect(run), run.standing(model)
        entry = next(each for each in summary.entries if each.name == standing.name)
        if not (entry.final_fit and entry.final_fit.is_whole):
            raise InputError(_refusal(run, summary, entry))
        printed = query.add_model(run.parser, lines_of(entry))
        values, answer = reader_of(summary.goal).in_sql(printed, standing.threshold)
        for name, holds in summary.goal.objective.columns(run.parser.target).items():
            results[free_name(name, results, "predicted")] = values[int(holds)] if holds.isdigit() else answer
        sentences = [
            f"The model is {entry.name}, for {run.parser.target}.",
            expectation(summary.goal, *run.expected(model)[:3], "on new rows"),
        ]
        header += [
            comment(as_plain(each)) for each in [*sentences, *summary.wording.decision(standing.threshold)]
        ]
        names.append(entry.name)
    _refuse_alike_names(runs, query)
    header += map(comment, _needs(runs, query))
    with output(to) as stream:
        stream.write("\n".join([*header, "", query.text(results), ""]))
    if otherwise := [
        f"{name!r} as {each.holds}" for name, each in query.inputs.items() if each.is_written_otherwise
    ]:
        say(
            "Warning: The query cannot read every cell as the training table writes it. Store "
            f"{listing(otherwise, 5, '; ')}."
        )
    exported = listing(dict.fromkeys(names))
    return f"Exported {exported} to {to}. Its first lines say what the table `rows` must hold."


def _needs(runs: list[StoredRun], query: Query) -> Iterator[str]:
    parser = runs[0].parser
    generated = {name for run in runs for name in run.parser.generated}
    yield ""
    yield "It reads a table or a view named rows, with these columns. NULL is a gap."
    if parser.id:
        yield f"  {parser.id}: the id"
    for name, each in query.inputs.items():
        origin = ""
        if name in generated:
            origin = ". It is made from related tables, as `harness features` writes it"
        elif not any(name in run.parser.names for run in runs):
            origin = ". The features file makes it, and here it is an input"
        yield f"  {name}: {each.holds}{origin}"
    if parser.features:
        file = Path(parser.features.path).name
        yield f"This query does not run the features file {file}. Give every column as that file returns it."
        for column in (each for each in parser.columns if each.codes):
            yield f"That file was given a gap wherever {column.name} held a code for one."
    for name, low, high in parser.bounds:
        yield f"That file was given {name} within {low:g} and {high:g}, which keeps the model monotone."
    yield "A row gets NULL if one of its numbers or dates is written in another way."
    yield "A category that training lacks gets the points for any other value."
    if any(isinstance(each, Date) for each in query.inputs.values()):
        yield "Write times in UTC if the training times had a zone."


def _refuse_alike_names(runs: list[StoredRun], query: Query) -> None:
    """DuckDB would read one of the two for both, and give no error."""
    names = {*query.inputs, *(name for run in runs for name in run.parser.names)}
    for name in query.inputs:
        for other in (each for each in names if each != name and each.lower() == name.lower()):
            raise InputError(
                f"The columns {name!r} and {other!r} differ only in letter case, which most databases "
                "ignore. Rename one in the table, and run the comparison again."
            )


def _refusal(run: StoredRun, summary: Summary, entry: Entry) -> str:
    if run.parser.reads_rows_together:
        return "A forecast cannot be written as SQL. Leave out --format, and export it as an MLflow folder."
    if run.manifest.constraints.readable:
        printed = printed_entry(summary)
        return f"SQL needs a model that is printed whole, and {as_plain(called(entry.name))} is not. " + (
            f"Pass {command_line(['--model', printed.name])}."
            if printed
            else "No readable model has a final fit here."
        )
    command = re.sub(r" --(out|models) ('[^']*'|\S+)", "", run.manifest.command)
    folder = command_line([f"{run.home.path}_readable"]) if run.name else "FOLDER"
    way = (
        f"{command} --readable --out {folder}"
        if command.startswith("harness all") and run.name
        else "the same comparison with --readable"
    )
    return f"Only a run with --readable can be written as SQL. {_cost(summary)} To get one, run: {way}"


def _cost(summary: Summary) -> str:
    """The families that can be printed were fitted without that constraint, so their score is a guide."""
    folder, goal = bundled("search_spaces"), summary.goal
    spaces = [load_space(path, [folder]) for path in space_files([folder]).values()]
    names = {each.name for each in spaces if each.declared.readable and copies_of_rows(each, goal) == 1}
    entry, standing = next((pair for pair in summary.ranked if pair[0].name in names), (None, None))
    if not (entry and standing and standing.gap and summary.ranking):
        return "What --readable costs is not known yet, and the new run will say."
    if entry is summary.entries[0]:
        return f"--readable should cost little, since {entry.name} has a readable form."
    return (
        f"As a rough guide, --readable costs {score(goal, max(goal.metric.sign * standing.gap[0], 0))} "
        f"{goal.metric.title}: {entry.name}, the best family here with a readable form, has "
        f"{score(goal, standing.estimate)} against {score(goal, summary.ranking.estimate)}. That form may do "
        "better or worse, and the new run will say."
    )


def _refuse_overwriting(runs: list[StoredRun], to: Path) -> None:
    if to.is_dir() or any(run.owns(to) for run in runs):
        raise InputError(f"--to {to} is a folder, or a part of the run. Name a file, such as model.sql.")
    if to.exists() and not is_stream(to):
        with to.open("rb") as stream:
            if (start := stream.read(len(_MARK))) and start != _MARK.encode():
                raise InputError(f"--to {to} exists, and is not an earlier export. Name a new file.")
