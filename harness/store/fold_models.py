"""The models of slow trials' last folds, kept until the command ends in case no time is left to refit."""

import pickle
from contextlib import suppress
from pathlib import Path

from harness.fitting.results import FoldModel, Proposal
from harness.store.folder import Folder


class FoldModels:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._files = folder.scratch, dict[str, Path]()

    def __contains__(self, trial: object) -> bool:
        return isinstance(trial, Proposal) and trial.key in self._files

    def save(self, trial: Proposal, model: FoldModel) -> None:
        file = self._folder / f"model-{len(self._files)}.pkl"
        with suppress(OSError):  # On a full disk, the trial is refitted instead.
            file.write_bytes(pickle.dumps(model))
            self._files[trial.key] = file

    def load(self, trial: Proposal) -> FoldModel | None:
        return pickle.loads(self._files[trial.key].read_bytes()) if trial in self else None
