"""The model card of an exported model."""

import platform
from collections.abc import Iterable, Iterator

from harness.base.errors import column_listing, listing
from harness.report.pages.main_page import data_facts, provenance
from harness.report.phrases import expectation, score
from harness.report.render.content import Block, Bullets, Code, Heading, quoted
from harness.report.sections import fairness
from harness.report.sections.diagnosis import weaknesses
from harness.report.sections.leaderboard import composition
from harness.report.sections.warnings import warnings_of
from harness.report.summary import Summary

_USE = """pip install -r requirements.txt
mlflow models serve -m . --env-manager local --host 127.0.0.1 --port 5000
curl 127.0.0.1:5000/invocations -H 'Content-Type: application/json' -d @serving_input_example.json"""


def needs_files(files: list[str]) -> str:
    return (
        f"The model reads {listing(files)}, which the export does not hold. Put the same files at the same "
        "paths wherever it is served, or open them from the features file by a relative path."
    )


def model_card(
    summary: Summary,
    name: str,
    inputs: dict[str, list[str]],
    outputs: Iterable[object],
    outside: list[str],
    level: float | None,
    sql_file: str,
) -> Iterator[Block]:
    """`inputs` lists the columns that the model reads, by what they hold; `outside`, the files it needs."""
    goal, (entry, standing) = summary.goal, next(row for row in summary.ranked if row[0].name == name)
    first = summary.entries[0]
    figures = summary.ranking if entry is first and summary.ranking else standing
    facts = [
        "It is the run's recommended model."
        if entry is first
        else f"The run recommends {quoted(first.name)} instead."
    ]
    if name == "ensemble":
        facts.append(composition(summary))
    facts += data_facts(summary)
    if flags := summary.manifest.constraints.flags:
        facts.append(f"It was chosen under these constraints: {quoted('; '.join(flags))}.")
    if entry is first and summary.groups is not None:
        facts += fairness.facts(summary.groups, summary.wording)
    if summary.baseline is not None:
        facts.append(f"The baseline, {summary.baseline_is}, scores {score(goal, summary.baseline)}.")
    if entry.test is not None:
        facts.append(f"On the test rows, the model scored {score(goal, entry.test)}.")
    facts += summary.wording.decision(standing.threshold)
    limits = ["The score holds for rows like the training rows. `harness check` tests that; this does not."]
    if any(entry.shortcuts):
        limits.append("For lack of time, its final fit was not completed on all rows.")
    if outside:
        limits.append(quoted(needs_files(outside)))
    limits += map(quoted, warnings_of(summary))
    if entry is first and summary.conclusion.slices:
        limits += weaknesses(summary, summary.conclusion.slices)
    limits.append(
        "model.pkl runs code when it is loaded. It holds the features' categories and words and, for a model "
        "such as knn, training rows' features. The example request is made up."
    )
    yield Heading(f"Model card: {quoted(name)} predicts {quoted(summary.manifest.target)}", 1)
    yield expectation(goal, figures.estimate, figures.low, figures.high, summary.wording.new_rows)
    yield Bullets(facts)
    yield Heading("Input and output")
    yield "It takes these columns, with missing values and unseen categories unless a schema forbids them."
    yield Bullets([f"{kind}: {quoted(column_listing(names, 30))}" for kind, names in inputs.items()])
    if summary.manifest.generated.keys() & set(summary.manifest.columns):
        yield (
            f"Some of these columns are made from related tables, and a request must bring them. {sql_file} "
            "in this folder makes them in DuckDB, from a table named `rows` and the related tables under "
            f"their own names ({quoted(listing(summary.manifest.related))}). "
            "Those must be up to date. `harness features` makes them too, and checks that."
        )
    yield from summary.wording.serving(summary)
    yield f"It returns {quoted(listing(outputs, 30))}."
    if level is not None:
        yield (
            f"The columns that end in `_low` and `_high` give a range that should hold {100 * level:g}% of "
            "the true values."
        )
    yield Heading("Limits")
    yield Bullets(limits)
    yield Heading("Use")
    yield f"With Python {platform.python_version().rpartition('.')[0]}, in this folder:"
    yield Code(_USE, "sh")
    yield "In Python, `mlflow.pyfunc.load_model(FOLDER).predict(frame)` returns a DataFrame."
    yield provenance(summary)
