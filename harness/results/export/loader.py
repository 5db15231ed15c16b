"""Loads a model that harness exported. MLflow calls this file, which is copied into the model's folder."""

import csv
import io
import json
import pickle
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

_SWAPPING = threading.RLock()
_signatures: list[list[Any]] = []  # The input names of each model that this module has loaded.


class _OwnModules:
    """The user's modules in one export. They are importable only while it works, since another export, or
    the program that loads it, can have others of the same names."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._modules = folder, dict[str, ModuleType]()
        self._names = {file.name.partition(".")[0] for file in folder.glob("*")}

    def _take_out(self) -> dict[str, ModuleType]:
        # A features or space file is a module too, which holds on to what it imported.
        is_own = [
            name
            for name in list(sys.modules)
            if name.partition(".")[0] in self._names or "harness_user_" in name
        ]
        return {name: sys.modules.pop(name) for name in is_own}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if not self._names:
            yield
            return
        with _SWAPPING:
            others = self._take_out()
            sys.modules.update(self._modules)
            sys.path.insert(0, str(self._folder))
            try:
                yield
            finally:
                sys.path.remove(str(self._folder))
                self._modules = self._take_out()
                sys.modules.update(others)


class _Model:
    def __init__(self, path: Path) -> None:
        self._own = _OwnModules(path.parent / "code" / "own")
        with self._own.in_use():
            self._predictor = pickle.loads(path.read_bytes())

    def predict(self, rows: Any) -> Any:
        from harness.base.errors import InputError

        try:
            with self._own.in_use():
                return self._predictor.predict(rows)
        except InputError as error:
            raise _refusal(str(error)) from None


def _refusal(message: str) -> Exception:
    """MLflow's server hides the message of any other error from its caller."""
    from mlflow.exceptions import MlflowException

    error: Exception = MlflowException.invalid_parameter_value(message)
    return error


def _csv_request(text: str) -> Any:
    """Return the cells as they are written. Plain whole numbers become numbers, so that ids come back so."""
    import pandas as pd

    try:
        header, *rows = filter(None, csv.reader(io.StringIO(text.removeprefix("\ufeff")), strict=True))
    except csv.Error as error:
        raise _refusal(f"The request is not valid CSV: {error}.") from None
    except ValueError:
        raise _refusal("The request is empty. Send a header and rows.") from None
    for number, row in enumerate(rows, 1):
        if len(row) != len(header):
            raise _refusal(
                f"Row {number} of the request has {len(row)} fields, and its header {len(header)}."
            )
    if len(set(named := list(filter(None, header)))) < len(named):
        raise _refusal("Two columns of the request have the same header. Remove one.")
    columns: dict[str, Any] = {}
    for place, name in enumerate(header):
        cells = [row[place] for row in rows]
        is_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", cell) for cell in cells)
        columns[name] = list(map(int, cells)) if is_whole else [cell or None for cell in cells]
    return pd.DataFrame(columns)


def _take_over_csv_requests(names: list[Any]) -> None:
    """MLflow's server would turn 007 into 7, and NA and None into gaps, before any model sees them.

    It has no setting for that, so its parser is wrapped. Other models' requests go to it as before.
    """
    from mlflow.pyfunc import scoring_server

    usual = scoring_server.parse_csv_input

    def parse(csv_input: Any, schema: Any = None) -> Any:
        if schema is None or schema.input_names() not in _signatures:
            return usual(csv_input, schema)
        # The server gives a stream, and `mlflow models predict` a path.
        content = csv_input.read() if hasattr(csv_input, "read") else Path(csv_input).read_bytes()
        return _csv_request(content if isinstance(content, str) else content.decode())

    if not _signatures:
        scoring_server.parse_csv_input = parse
    _signatures.append(names)


def _load_pyfunc(data_path: str) -> Any:
    path = Path(data_path).resolve()
    # Last on the path, so that the part of harness that is here never hides a whole, installed one.
    sys.path.append(str(path.parent / "code" / "library"))
    _take_over_csv_requests(json.loads((path.parent / "code" / "inputs.json").read_bytes()))
    return _Model(path)
