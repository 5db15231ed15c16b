"""Figures as JSON has them, which knows no NaN."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def defined(names: Iterable[str], values: Iterable[float]) -> dict[str, Any]:
    return {
        name: float(value) if np.isfinite(value) else None for name, value in zip(names, values, strict=True)
    }


def as_records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
