"""Opens the run folders of earlier formats. Each function returns one stored record as it is written today.

A run that was resumed holds trials of several formats, so all but the manifest are known by their keys.
"""

import re
from ast import literal_eval
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from harness.base.errors import InputError
from harness.base.hashing import digest
from harness.base.settings import FEATURE_ROLES
from harness.base.toml_files import parse_toml, read_source
from harness.migration.pickles import State, corrections_of, objective_of
from harness.tables.files.cells import Cells, as_text, label_key

if TYPE_CHECKING:
    from harness.tables.parsing.parser import TableParser

_BUNDLED_SINCE = {"lasso": 2, "gaussian_process": 2, "glm": 3, "additive": 3}
# Where formats up to 3 kept what is among a run's inputs today. Only a pickled run had an example.
_OLD_PLACES = {"parser": "store/models/reader.pkl", "example": "store/example.json"}
_MOST_TOTALS = 12


def updated_manifest(keys: State, folder: Path) -> State:
    if keys["format"] > 3:
        return keys
    if keys["format"] < 3:
        objective = objective_of(keys["goal"], keys["label_type"])
        keys["goal"]["objective"] = vars(objective) | {"kind": type(objective).__name__}
        keys["goal"]["weighted"] = bool(keys["settings"].get("weight"))
        keys["rules"] = {"format": 1 if keys.get("legacy_reading", True) else 2}
        keys["columns"] = [name for name, role in keys["roles"].items() if role["name"] in FEATURE_ROLES]
    folds, began_in = keys["identity"]["folds"], keys["rules"]["format"]
    for name, record in keys["families"].items():
        record.setdefault("version", "0.1.0")
        _hash_without_cost_hints(
            record, folder / "store/families" / str(record["folder"]) / "space" / f"{name}.toml"
        )
    return keys | {
        "format": 4,
        "fold_plan": keys.get("fold_plan") or {"folds": folds, "predicted": folds},
        "identity": {name: value for name, value in keys["identity"].items() if value is not None},
        "copies": keys["copies"]
        | {key: place for key, place in _OLD_PLACES.items() if (folder / place).is_file()},
        "newer_families": [name for name, since in _BUNDLED_SINCE.items() if since > began_in],
        "keeps_bundled_code": began_in == 1,  # The Titanic's features file has changed since.
    }


def _hash_without_cost_hints(record: State, file: Path) -> None:
    """Format 1 hashed the whole space file."""
    with suppress(InputError):
        part, declared = f"the file {file.name}", parse_toml(read_source(file), file)
        if record["parts"].get(part) == digest(declared):
            record["parts"][part] = digest({key: value for key, value in declared.items() if key != "cost"})


def updated_conclusion(keys: State) -> State:
    if "findings" in keys:
        return keys
    ranking, importance = keys.get("ranking") or {}, keys.get("importance") or {}
    if "outside" in ranking:  # Format 1.
        ranking["out_of_bag"] = ranking["outside"]
    for standing in [*ranking.get("standings", ()), *(keys.get("unconstrained") or {}).get("standings", ())]:
        standing["corrections"] = corrections_of(standing)
    if importance and not importance.get("margins"):  # Format 1. As a timed one, it is measured again.
        importance |= {"margins": dict.fromkeys(importance["losses"], np.nan), "is_timed": True}
        importance |= {"groups": [], "effects": []}
    importance.setdefault("is_timed", False)
    return keys | {"findings": {"coverage": keys.get("coverage")}, "warnings": _of_offset(keys.get("offset"))}


def _of_offset(offset: State | None) -> list[str]:
    """Format 3 found the shift or scale that a user's scorer prefers, and did not apply it."""
    if not offset:
        return []
    change = f"a shift of {offset['shift']:.3g}" if offset["shift"] else f"a scale of {offset['scale']:.3g}"
    return [
        f"Your scorer prefers other predictions: {change} would improve the cross-validation score from "
        f"{offset['before']:.3g} to {offset['score']:.3g}. A new run applies that: pass --fresh."
    ]


def updated_trial(facts: State) -> State:
    return {"timings": facts.pop("costs", ()), "footprint": None} | facts


def updated_final_fit(facts: State) -> State:
    return {"footprint": None, "lines": [], "is_whole": False} | facts


def updated_arrays(name: str, arrays: State) -> State:
    added: dict[str, State] = {"rows": {"numbers": None}, "labels": {"new_classes": []}}
    return added.get(name, {}) | arrays


def training_rows(file: Path, parser: "TableParser", notes: list[str], labels: tuple[str, ...]) -> Cells:
    """Return the rows of a run's training file that have a target, for a run that did not store its table.

    Today's reader is pointed at what the run read: format 1 took hidden sheets, and let stray quotes pass.
    """
    from harness.tables.files.formats import read_table  # A report should not wait for the readers.

    def noted(pattern: str) -> str | None:
        return next(
            (found[1] for note in notes if (found := re.match(re.escape(file.name) + pattern, note))), None
        )

    sheet = noted(r" has the sheets .*; (.+) was read\.")
    dialect = parser.dialect.model_copy(update={"sheet": sheet and literal_eval(sheet)})
    # Format 1 made a column of an index level that has no name.
    source = (
        pd.read_parquet(file).reset_index()
        if file.suffix == ".parquet" and "level_0" in parser.names
        else file
    )
    try:
        cells = read_table(source, dialect, parser.expected)
    except InputError as error:
        if "stray quote" not in str(error):
            raise
        encoding = dialect.encoding or noted(r" was read as (\S+);")
        table = pd.read_csv(file, sep=None, engine="python", dtype=str, na_filter=False, encoding=encoding)
        cells = read_table(table, dialect, parser.expected)
    target = as_text(cells.frame[cells.find(parser.target)]).dropna()
    keys = set(map(label_key, labels))
    has_target = target.map(label_key).isin(keys) if keys else target.str.contains(r"\d")
    return replace(cells, frame=cells.frame.loc[target.index[has_target]])


def training_features(cells: Cells, parser: "TableParser", rows: int) -> pd.DataFrame:
    """Return the features of a run of format 1, which stored none."""
    features = parser.read(cells).features
    # Today's reader leaves out more kinds of totals at a table's foot. The row above stands in for those.
    if not 0 <= rows - len(features) <= _MOST_TOTALS:
        raise InputError(
            f"The run has {rows:,} training rows, and its table is now read as {len(features):,}. To use the "
            "table as it is read now, run `harness refit`."
        )
    return features.iloc[np.arange(rows).clip(max=len(features) - 1)].reset_index(drop=True)
