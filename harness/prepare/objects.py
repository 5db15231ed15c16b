"""Saves what `compare` is given as the files that a command would name, so that both take one path."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
from sklearn.base import is_classifier, is_regressor

from harness.base.errors import InputError, describe
from harness.base.settings import TABLE_KEYS, related_keys
from harness.base.usercode import object_source
from harness.spaces.own import keep_caller_config, unfitted_copy
from harness.tables.files.frames import as_frame, large_arrow_table, storable

_FUNCTIONS = {"features": ("derive", "The features function"), "metric": ("SCORER", "The scorer")}
_NAME = re.compile(r"\w([\w .+()-]{0,58}[\w)+])?")  # It names files too.
_SPACE = 'preprocess = ["raw"]\n{estimators}cost.promise = 0.1\n'


def as_files(flags: Mapping[str, Any], folder: Path) -> tuple[dict[str, Any], dict[Path, str]]:
    """Return the flags with a file in place of each object, and what messages should call those files."""
    files, titles = dict[str, Any](), {}
    for key, value in flags.items():
        if isinstance(value, str | os.PathLike | None):
            continue
        if key in TABLE_KEYS:
            is_stack = key == "train" and isinstance(value, list | tuple) and all(map(_is_table, value))
            paths = []
            for number, table in enumerate(value if is_stack and value else [value], 1):
                if not isinstance(table, str | os.PathLike):
                    name = key if number == 1 else f"{key} {number}"
                    path = folder / f"{name}.parquet"
                    titles[path] = f"The {name} DataFrame"
                    storable(as_frame(table, f"`{key}`"), titles[path]).to_parquet(path)
                    table = path
                paths.append(table)
            files[key] = paths if len(paths) > 1 else paths[0]
        elif key == "related":
            tables = {}
            for number, (name, keys) in enumerate(related_objects(value).items()):
                if not isinstance(keys.get("file", ""), str | os.PathLike):
                    path = (
                        folder
                        / f"related {number}"
                        / f"{name if str(name).isidentifier() else 'table'}.parquet"
                    )
                    titles[path] = f"the table {name!r}"
                    _save_related(as_frame(keys["file"], f"`related[{name!r}]`"), path, titles[path])
                    keys = {**keys, "file": path}
                tables[name] = keys
            files[key] = tables
        elif key in _FUNCTIONS:
            if not callable(value):
                raise InputError(f"`{key}` must be a function or a file, not {type(value).__name__}.")
            path = files[key] = folder / f"{key}.py"
            name, titles[path] = _FUNCTIONS[key]
            path.write_text(object_source(value, name, titles[path]), "utf-8")
    if (estimators := flags.get("estimators")) is not None:
        if not isinstance(estimators, Mapping):
            raise InputError('`estimators` must be a dict by name, as in estimators={"mine": pipeline}.')
        places = {name: folder / f"estimator{number}" for number, name in enumerate(estimators)}
        files["estimators"] = {name: _space(name, estimators[name], place) for name, place in places.items()}
    return {**flags, **files, "from_objects": bool(titles or estimators is not None)}, titles


def related_objects(related: Any) -> dict[str, dict[str, Any]]:
    """Return the keys of each related table. Its `file` may be a table in memory."""
    if related is None:
        return {}
    if isinstance(related, Mapping):
        return {
            name: dict(each) if isinstance(each, Mapping) else {"file": each}
            for name, each in related.items()
        }
    paths = related if isinstance(related, list | tuple) else [related]
    if not all(isinstance(each, str | os.PathLike) for each in paths):
        raise InputError('`related` must be a dict by name, as in related={"orders": table}.')
    return dict(related_keys(list(paths)))


def _save_related(table: pd.DataFrame, path: Path, title: str) -> None:
    path.parent.mkdir()
    large = large_arrow_table(table)
    if large is None:
        storable(table, title).to_parquet(path)
    else:
        pq.write_table(large, path)


def _is_table(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) or hasattr(value, "columns")


def _space(name: Any, estimator: Any, folder: Path) -> Path:
    """Write a space of one configuration: an unfitted copy of the estimator, on the raw columns."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name an estimator. Use up to 60 letters, digits, spaces and _ . + -"
        )
    title = f"The estimator {name!r}"
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise InputError(
            f"{title} is not a scikit-learn estimator. Give an object that has get_params, as in "
            "LogisticRegression(), with the brackets."
        )
    try:
        keep_caller_config(unfitted := unfitted_copy(estimator))
        kinds = {"classification": is_classifier(unfitted), "regression": is_regressor(unfitted)}
    except Exception as error:
        raise InputError(f"{title} is not a scikit-learn estimator: {describe(error)}") from None
    if not (hasattr(unfitted, "fit") and hasattr(unfitted, "predict")):
        raise InputError(
            f"{title} lacks `fit` or `predict`. End a Pipeline with a classifier or a regressor."
        )
    tasks = [kind for kind in kinds if kinds[kind]] or kinds
    source = object_source(unfitted, "ESTIMATOR", title) + "def estimator():\n    return ESTIMATOR\n"
    folder.mkdir()
    (folder / "own.py").write_text(source, "utf-8")
    lines = "".join(f'estimator.{task} = "own.estimator"\n' for task in tasks)
    (folder / f"{name}.toml").write_text(_SPACE.format(estimators=lines), "utf-8")
    return folder
