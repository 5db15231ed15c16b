"""The Titanic case, and the two studies made on it."""

from pathlib import Path

BUILT_IN = "titanic"


def is_titanic(checks: Path | None) -> bool:
    return checks is not None and checks.name == "titanic.py"
