"""A run of several targets: `targets.json`, and a run of its own for each under `targets/`."""

import re
from typing import Literal

from pydantic import BaseModel

from harness.base.errors import InputError
from harness.store.folder import DAMAGE, Folder
from harness.store.writing import write

FILE = "targets.json"


class Targets(BaseModel):
    names: list[str]
    command: str
    sample_header: list[str] = []  # The order of the submission's columns, if a sample gave one.
    # While it restarts, some targets may still be those of the run before. Only a finished run predicts.
    state: Literal["restarting", "searching", "finished"] = "finished"

    def folders(self, folder: Folder) -> dict[str, Folder]:
        """A name that could be no folder's, or that differs from another only in case, gets its position."""
        found: dict[str, Folder] = {}
        for number, name in enumerate(self.names, 1):
            safe = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$', "_", name)[:80]
            is_taken = safe.casefold() in {each.path.name.casefold() for each in found.values()}
            found[name] = Folder(
                folder.path / "targets" / (f"{safe}-{number}" if safe != name or is_taken else name)
            )
        return found

    def discard_others(self, folder: Folder) -> None:
        """Remove the runs of the targets that the folder had before."""
        own = {each.path.name.casefold() for each in self.folders(folder).values()}
        for path in (folder.path / "targets").glob("*"):
            if path.name.casefold() not in own:
                Folder(path).discard()

    def save(self, folder: Folder, state: Literal["restarting", "searching", "finished"]) -> None:
        self.state = state
        write(folder.path / FILE, self.model_dump_json(indent=1).encode(), durable=True)


def load_targets(folder: Folder) -> Targets | None:
    """Return None unless the folder holds a run of several targets."""
    if not (file := folder.path / FILE).is_file():
        return None
    try:
        return Targets.model_validate_json(file.read_bytes())
    except DAMAGE:
        raise InputError(f"{file} is damaged. Delete it, and repeat the run's command.") from None
