"""Gives the reasons for each prediction: Shapley values on the user's own columns."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.base.console import progress_bar
from harness.base.errors import InputError
from harness.report.text import say, spreadsheet_safe
from harness.results.past import Past
from harness.results.predicting import NewRows, refuse_overwriting, saved_pipeline, values_of
from harness.stats import shapley
from harness.store.folder import Folder, output
from harness.store.manifest import load_manifest


def reasons(pipeline: Pipeline, past: Past, source: Path | pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yields, a batch at a time: the id, `base`, `prediction`, and a column for each feature."""
    parser, head, model = pipeline[0].parser, pipeline[-1], partial(values_of, pipeline)
    if len(parser.roles) > shapley.MAX_COLUMNS:
        raise InputError(
            f"The model has {len(parser.roles):,} features, past the limit of {shapley.MAX_COLUMNS:,} for "
            "reasons. Keep the leading ones in importance.csv, and run again."
        )
    rows, seed = NewRows(parser, source), past.manifest.identity["seed"]
    background = shapley.background_of(past.sample.random[list(parser.roles)], model)
    with progress_bar("Explaining", " rows", None) as bar:
        for _, features, ids in rows:
            bar.total = rows.count
            values = model(features)
            outputs = head.objective.explained_outputs(values)
            parts = []
            for part in shapley.shapley_values(features, outputs, background, model, seed):
                parts.append(part)
                bar.update(len(part))
            base, *columns = np.vstack(parts).T
            prediction = values.reshape(len(features), -1)[np.arange(len(features)), outputs]
            table = {str(ids.name): ids.to_numpy(), "base": base, "prediction": prediction}
            by_name = dict(zip(parser.roles, columns, strict=True))
            for name in (name for name in past.manifest.roles if name in by_name):  # In the table's order.
                table[f"{name} (feature)" if name in table else name] = by_name[name]
            yield pd.DataFrame(table)
    for warning in rows.warnings():
        say(f"Warning: {warning}")


def explain_file(folder: Folder, model: str | None, source: Path, to: Path) -> str:
    refuse_overwriting(folder, source, to)
    pipeline, rows = saved_pipeline(folder, model), 0
    with output(to) as stream:
        for table in reasons(pipeline, Past(folder, load_manifest(folder), False), source):
            table.rename(columns=spreadsheet_safe).to_csv(
                stream, index=False, header=not rows, lineterminator="\n"
            )
            rows += len(table)
    explained = f" They explain the {pipeline[-1].objective.explained_name}."
    return f"Wrote the reasons for {rows:,} predictions by {pipeline[-1].name} to {to}.{explained}"
