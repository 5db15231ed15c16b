"""Hashes that tell whether something has changed."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd


def digest(content: Any) -> str:
    if isinstance(content, pd.DataFrame | pd.Series):
        content = pd.util.hash_pandas_object(content, index=False).to_numpy()
    if isinstance(content, np.ndarray):
        return hashlib.sha256(content.tobytes()).hexdigest()[:16]
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:16]
