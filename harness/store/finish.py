"""What a finished search concluded. It is removed when a search starts, so it is never stale."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from harness.stats.ranking import Ranking
from harness.store.folder import DAMAGE, Folder, write


class Importance(BaseModel):
    of: dict[str, float]  # The members of the model that it describes.
    measured_on: list[str]
    rows: int
    losses: dict[str, float]  # By column, how much worse the score is when it is shuffled.


class Finish(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    ranking: Ranking | None = None
    failures: dict[str, tuple[str, str]] = Field(default_factory=dict)  # Of final fits: status and reason.
    importance: Importance | None = None

    def save(self, folder: Folder) -> None:
        write(_file(folder), self.model_dump_json().encode())


def _file(folder: Folder) -> Path:
    return folder.store / "finish.json"


def load_finish(folder: Folder) -> Finish | None:
    try:
        return Finish.model_validate_json(_file(folder).read_bytes())
    except DAMAGE:
        return None


def reopen(folder: Folder) -> None:
    _file(folder).unlink(missing_ok=True)
