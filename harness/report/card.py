"""Renders the model card of an exported model."""

import platform
from collections.abc import Iterable

from harness.base.errors import listing
from harness.report import notes
from harness.report.diagnosis import weaknesses
from harness.report.phrases import interval, score, title
from harness.report.summary import Summary
from harness.report.text import bullets, escape, fenced, page

_USE = """pip install -r requirements.txt
mlflow models serve -m . --env-manager local --host 127.0.0.1 --port 5000
curl 127.0.0.1:5000/invocations -H 'Content-Type: application/json' -d @serving_input_example.json"""


def model_card(summary: Summary, name: str, kinds: dict[str, str], outputs: Iterable[object]) -> str:
    """`kinds` says what each column that the model reads holds."""
    goal, (entry, standing) = summary.goal, next(row for row in summary.ranked if row[0].name == name)
    is_first = entry is summary.entries[0]
    figures = summary.ranking if is_first and summary.ranking else standing
    facts = [
        "It is the run's recommended model."
        if is_first
        else f"The run recommends {escape(summary.entries[0].name)} instead.",
        *[notes.composition(summary, escape)] * (name == "ensemble"),
        *list(notes.reading(summary, escape))[:3],
    ]
    if summary.baseline is not None:
        facts.append(f"The baseline, which ignores every column, scores {score(goal, summary.baseline)}.")
    if entry.test is not None:
        facts.append(f"On the test rows it scored {score(goal, entry.test)}.")
    if goal.objective.task == "binary":
        cut = 0.5 if standing.threshold is None else standing.threshold
        facts.append(f"It predicts {escape(goal.objective.positive_label)} from a probability of {cut:.4g}.")
    by_kind = {
        kind: [each for each in kinds if kinds[each] == kind] for kind in dict.fromkeys(kinds.values())
    }
    slices = summary.conclusion.slices if is_first else None
    limits = [
        "The score holds for rows like the training rows. `harness predict` checks that; this does not.",
        *["For lack of time, its final fit was not completed on all rows."] * any(entry.shortcuts),
        *map(escape, summary.warnings),
        *(weaknesses(goal, slices, escape, "**") if slices else ()),
        "model.pkl runs code when it is loaded. It and the example hold cells of the training table.",
    ]
    return page(
        [
            f"# Model card: {escape(name)} predicts {escape(summary.manifest.target)}",
            f"Expect {title(goal)} **{score(goal, figures.estimate)}** on new rows (95% interval "
            f"{interval(goal, figures.low, figures.high)}{'; lower is better' * (goal.metric.sign < 0)}).",
            bullets(facts),
            "## Input and output",
            "It takes the table's own columns. Gaps and unseen categories are allowed, unless the run's "
            "schema forbids them.",
            bullets(
                [
                    *(f"{kind}: {escape(listing(names, 30))}" for kind, names in by_kind.items()),
                ]
            ),
            f"It returns {escape(listing(outputs, 30))}.",
            "## Limits",
            bullets(limits),
            "## Use",
            f"With Python {platform.python_version().rpartition('.')[0]}, in this folder:",
            fenced(_USE, "sh"),
            "In Python, `mlflow.pyfunc.load_model(FOLDER).predict(frame)` returns a DataFrame.",
            notes.provenance(summary, escape),
        ]
    )
