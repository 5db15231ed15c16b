"""Gives the reasons for each prediction: Shapley values on the user's own columns."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.console import progress_bar
from harness.base.errors import InputError, count, listing
from harness.question.output import free_name
from harness.report.render.csv import csv_text
from harness.report.render.text import say
from harness.report.wording import wording_of
from harness.results.new_rows import NewRows
from harness.results.predicting import refuse_overwriting
from harness.results.stored import StoredRun
from harness.stats import shapley
from harness.store.writing import output


def reasons(run: StoredRun, model: str | None, source: Path | pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield, a batch at a time: the id, `base`, `prediction`, and a column for each feature."""
    predictor, seed = run.predictor(model), run.manifest.identity["seed"]
    names = list(predictor.parser.roles)
    if predictor.parser.reads_rows_together:
        raise InputError(
            "A forecast has no reasons by column, since it rests on its series' whole history. "
            "importance.csv says which columns the model needs."
        )
    if len(names) > shapley.MAX_COLUMNS:
        raise InputError(
            f"The model has {len(names):,} features, past the limit of {shapley.MAX_COLUMNS:,} for "
            "reasons. Keep the leading ones in importance.csv, and run again."
        )
    batches = NewRows(run, predictor.parser, source)
    background = shapley.background_of(run.random_sample.random[names], predictor.values)
    with progress_bar("Explaining", " rows", None) as bar:
        for rows in batches:
            bar.total, ids, values = batches.count, batches.ids(rows), predictor.values(rows.features)
            outputs, parts = predictor.objective.explained_outputs(values), []
            for part in shapley.shapley_values(rows.features, outputs, background, predictor.values, seed):
                parts.append(part)
                bar.update(len(part))
            base, *columns = np.vstack(parts).T
            prediction = values.reshape(len(ids), -1)[np.arange(len(ids)), outputs]
            table = {str(ids.name): ids.to_numpy()}
            table |= {
                free_name("base", table, "mean"): base,
                free_name("prediction", table, "model"): prediction,
            }
            by_name = dict(zip(names, columns, strict=True))
            for name in (name for name in run.manifest.roles if name in by_name):  # In the table's order.
                table[free_name(name, table, "feature")] = by_name[name]
            yield pd.DataFrame(table)
    for warning in batches.warnings():
        say(f"Warning: {warning}")


def reasons_by_target(
    runs: list[StoredRun], model: str | None, source: Path | pd.DataFrame
) -> Iterator[pd.DataFrame]:
    """Yield the same for each target in turn. With several, a last column names the target."""
    names = list(dict.fromkeys(name for run in runs for name in run.predictor(model).parser.roles))
    header: list[str] = []
    for run in runs:
        for table in reasons(run, model, source):
            if len(runs) > 1:
                header = header or [*table, *(name for name in names if name not in table)]
                table = table.reindex(columns=header, fill_value=0.0)
                table[free_name("target", header, "explained")] = run.manifest.target
            yield table


def explain_file(runs: list[StoredRun], model: str | None, source: Path, to: Path) -> str:
    predictors, rows = [run.predictor(model) for run in runs], 0
    for run in runs:
        refuse_overwriting(run, [source], to)
    with output(to) as stream:
        for table in reasons_by_target(runs, model, source):
            stream.write(csv_text(table, as_read=table.columns[:1], has_header=not rows))
            rows += len(table)
    models = listing(dict.fromkeys(each.name for each in predictors))
    explained = " or the ".join(dict.fromkeys(wording_of(run.manifest.goal).explained_name for run in runs))
    return (
        f"Wrote the reasons for {count(rows, 'prediction')} by {models} to {to}. "
        f"In each row, `base` and the columns' parts add up to the {explained}."
    )
