"""What harness decided about a table by itself, and the settings that carry it out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from harness.base.settings import Settings
from harness.base.shell import command_line


@dataclass(frozen=True)
class Decision:
    """One with no `changes` records why a trap was left alone. It is kept too, and shown as a note."""

    kind: str
    column: str | None
    reason: str  # What was done and why, as whole sentences. It quotes no id, since reports get shared.
    undo: str = ""  # The flags that reverse it.
    changes: dict[str, Any] = field(default_factory=dict)  # Keys of a dataset file.

    @property
    def line(self) -> str:
        return f"{self.reason} To undo this, pass {self.undo}." if self.changes else self.reason

    @property
    def is_of_folds(self) -> bool:
        return self.undo == SHUFFLE


SHUFFLE = "--shuffle"


def keeping(column: str) -> str:
    return command_line(["--keep", column])


def with_decisions(settings: Settings, decisions: Iterable[Decision]) -> Settings:
    """Return the settings that a run acts on. Lists and tables grow, and what the user stated stays."""
    keys = dict(settings)
    for decision in decisions:
        for key, value in decision.changes.items():
            if isinstance(value, dict):
                keys[key] = value | keys[key]
            elif isinstance(value, list):
                keys[key] = [*(keys[key] or []), *value]
            else:
                keys[key] = keys[key] or value
    return Settings(**keys)
