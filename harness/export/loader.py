"""Loads a model that harness exported. MLflow calls this file, which is copied into the model's folder."""

import pickle
import sys
from pathlib import Path
from typing import Any


def _load_pyfunc(data_path: str) -> Any:
    path = Path(data_path).resolve()
    # Last on the path, so that the part of harness that is here never hides a whole, installed one.
    sys.path.append(str(path.parent / "code" / "library"))
    return pickle.loads(path.read_bytes())
