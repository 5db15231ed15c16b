"""What a finished search concluded. It is removed when a search starts, so it is never stale."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from harness.migration.runs import updated_conclusion
from harness.stats.fairness import Proxy
from harness.stats.importance import Importance
from harness.stats.learning import LearningCurve
from harness.stats.ranking import Ranking
from harness.stats.slices import Slices
from harness.store.folder import DAMAGE, Folder
from harness.store.verdicts import Unconstrained
from harness.store.writing import write


@dataclass(frozen=True)
class Shuffled:
    """What a model scores on rows that are held out at random, in a run whose own folds are not."""

    model: str
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Contribution:
    """How much better a model scores with a related table's columns than without, and its 95% interval."""

    table: str
    model: str
    gain: float
    low: float
    high: float


class Conclusion(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    ranking: Ranking | None = None
    failures: dict[str, tuple[str, str]] = Field(default_factory=dict)  # Of final fits: status and reason.
    importance: Importance | None = None
    importance_failure: str = ""
    slices: Slices | None = None
    findings: dict[str, Any] = {}  # As `Objective.diagnosis` gives them.
    time_needed: dict[str, int] = Field(default_factory=dict)  # The --time at which a skipped family runs.
    stopped_early: bool = False  # Under --time, since more trials added nothing.
    unconstrained: Unconstrained | None = None
    proxies: list[Proxy] | None = None  # Of protected columns.
    curve: LearningCurve | None = None
    shuffled: Shuffled | None = None
    contributions: list[Contribution] = []
    warnings: list[str] = []
    groups: list[dict[str, Any]] | None = None  # Of groups.csv, in a run that no longer has the columns.

    def save(self, folder: Folder) -> None:
        write(folder.conclusion, self.model_dump_json().encode())


def load_conclusion(folder: Folder) -> Conclusion | None:
    try:
        return Conclusion.model_validate(updated_conclusion(json.loads(folder.conclusion.read_bytes())))
    except DAMAGE:
        return None
