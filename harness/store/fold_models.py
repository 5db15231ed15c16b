"""The models of slow trials' last folds, kept in case the command has no time left for a final fit."""

import hashlib
from contextlib import suppress
from pathlib import Path

from harness.fitting.results import FoldModel, Proposal
from harness.store.folder import Folder


class FoldModels:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._files = folder.scratch, dict[str, list[Path]]()

    def __contains__(self, trial: object) -> bool:
        return isinstance(trial, Proposal) and trial.key in self._files

    def save(self, trial: Proposal, model: FoldModel) -> None:
        with suppress(OSError):  # On a full disk, the trial gets a final fit instead.
            self._files[trial.key] = [self._write(model.steps), self._write(model.learner)]

    def _write(self, content: bytes) -> Path:
        file = self._folder / f"{hashlib.sha256(content).hexdigest()}.pkl"  # Trials share a recipe's steps.
        if not any(file in files for files in self._files.values()):
            file.write_bytes(content)
        return file

    def load(self, trial: Proposal) -> FoldModel | None:
        return FoldModel(*(file.read_bytes() for file in self._files[trial.key])) if trial in self else None
