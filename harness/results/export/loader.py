"""Loads a model that harness exported. MLflow calls this file, which is copied into the model's folder."""

import pickle
import sys
from pathlib import Path
from typing import Any


class _Model:
    def __init__(self, served: Any) -> None:
        self._served = served

    def predict(self, rows: Any) -> Any:
        from mlflow.exceptions import MlflowException

        from harness.base.errors import InputError

        try:
            return self._served.predict(rows)
        except InputError as error:  # MLflow's server hides the message of any other error from its caller.
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _load_pyfunc(data_path: str) -> Any:
    path = Path(data_path).resolve()
    # Last on the path, so that the part of harness that is here never hides a whole, installed one.
    sys.path.append(str(path.parent / "code" / "library"))
    return _Model(pickle.loads(path.read_bytes()))
