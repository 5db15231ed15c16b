"""A run's folder as it was when it was opened. A later run there never shows through."""

import pickle
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from harness.base.errors import InputError, nearest
from harness.base.settings import INPUT_ROLES
from harness.fitting.results import Trial
from harness.model.ranges import Ranges
from harness.question.rows import Rows
from harness.stats.drift import Reference
from harness.stats.intervals import Intervals
from harness.stats.outcomes import Predicted
from harness.stats.ranking import Standing
from harness.store import models
from harness.store.conclusion import load_conclusion
from harness.store.folder import Folder
from harness.store.manifest import RowNames, load_manifest, load_rows
from harness.store.sample import Sample, load_sample
from harness.store.targets import load_targets
from harness.store.trials import load_trial, load_trials
from harness.tables.files.cells import find_name

if TYPE_CHECKING:
    from harness.model.predictor import Predictor
    from harness.tables.dataset.table_parser import TableParser

_SLICED, _SLICED_UNDER_SCORER = 10, 3


class StoredRun:
    """Parts are read when first needed. Inputs are stored by content, and models are held to a checksum."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._checksums = models.checksums(folder)  # First, so that no model is newer than the ranking.
        self.manifest, self.conclusion = load_manifest(folder), load_conclusion(folder)
        self.damage: list[str] = []
        self._pickles: dict[str, bytes] = {}
        self._predictors: dict[str, Predictor] = {}
        self._intervals: dict[str, Intervals] = {}
        self._is_detached = False

    @cached_property
    def rows_and_names(self) -> tuple[Rows, RowNames]:
        return load_rows(self.folder, self.manifest)

    @property
    def rows(self) -> Rows:
        return self.rows_and_names[0]

    @cached_property
    def trials(self) -> dict[str, dict[int, Trial]]:
        """By family, then by number. Damaged ones are noted in `damage`."""
        records = self.manifest.families.items()
        return {name: load_trials(self.folder, record, self.damage.append) for name, record in records}

    @cached_property
    def sample(self) -> Sample:
        if sample := load_sample(self.folder, self.manifest, only_random=False):
            return sample
        # Format 1 stored no sample. Reading a table needs libraries that a report should not wait for.
        from harness.prepare.inputs import read_inputs
        from harness.prepare.request import resolve_request

        if load_manifest(self.folder).identity != self.manifest.identity:
            raise self._replaced()
        request = resolve_request({"out": self.folder.path}, resume=True)
        return Sample.of(read_inputs(request).data.features, self.rows)

    @cached_property
    def random_sample(self) -> Sample:
        """The sample's random rows, which are quicker to read than all of it."""
        is_loaded = "sample" in vars(self)
        return (not is_loaded and load_sample(self.folder, self.manifest, only_random=True)) or self.sample

    @cached_property
    def columns(self) -> list[str]:
        """The features, in the model's order."""
        roles = self.manifest.roles
        return [name for name in map(str, self.random_sample.table) if roles[name].name in INPUT_ROLES]

    @cached_property
    def reference(self) -> Reference:
        settings = self.manifest.settings
        groups = self.rows.metadata.groups if settings.get("group") else None
        return self.random_sample.reference(self.columns, settings.get("time_column"), groups)

    @cached_property
    def sliced_columns(self) -> list[str]:
        """The features whose slices of new rows are compared with those of the training rows."""
        importance = self.conclusion and self.conclusion.importance
        named = [
            find_name(name, self.columns)
            for item in self.manifest.settings.get("slices", ())
            for name in (item, *item.split(","))
        ]
        names = dict.fromkeys(
            [*filter(None, named), *(importance.losses if importance else ()), *self.columns]
        )
        most = _SLICED_UNDER_SCORER if self.manifest.goal.scorer else _SLICED
        return [name for name in names if self.manifest.roles[name].name != "text"][:most]

    @property
    def standings(self) -> list[Standing]:
        return self.conclusion.ranking.standings if self.conclusion and self.conclusion.ranking else []

    def standing(self, model: str | None) -> Standing:
        """Return a row of the leaderboard, by default the recommended one."""
        if self.conclusion is None:
            raise InputError(
                f"The search has not finished. To finish it, run: harness search --out {self.folder.path}"
            )
        standings = {each.name: each for each in self.standings}
        if model is None and not standings.keys() - {"baseline"}:
            raise InputError(f"{self.folder.path} has no fitted model. Its leaderboard gives the reasons.")
        name = model or next(iter(standings))
        if name not in standings:
            raise InputError(f"{self.folder.path} has no fitted model {name!r}. {nearest(name, standings)}")
        return standings[name]

    @property
    def home(self) -> Folder:
        """The folder that the user named: for one of several targets, that of them all."""
        is_one_of_several = (
            self.manifest.settings.get("other_targets") and self.folder.path.parent.name == "targets"
        )
        return Folder(self.folder.path.parent.parent) if is_one_of_several else self.folder

    def owns(self, path: Path) -> bool:
        return self.folder.owns(path) or self.home.owns(path)

    def cautions(self, model: str | None) -> list[str]:
        """Return what to tell someone who predicts with this model, and may not have read the report."""
        if model is not None or self.standing(model).name != "baseline":
            return []
        return [
            f"For {self.manifest.target!r}, nothing beat the baseline, so this is the baseline, which gives "
            "every row the same answer. To use another model anyway, name it with --model."
        ]

    def expected(self, model: str | None) -> tuple[float, float, float]:
        """Return a model's estimate and interval. The recommended one's allow for the choice among all."""
        standing = self.standing(model)
        assert self.conclusion and self.conclusion.ranking
        ranking = self.conclusion.ranking
        figures = ranking if standing is ranking.standings[0] else standing
        return figures.estimate, figures.low, figures.high

    def held_out(self, standing: Standing, columns: list[str]) -> Predicted:
        """Return a model's out-of-fold predictions, with these features of the sample's rows."""
        members = {key: self.trial(key).predictions for key in standing.members}
        features = pd.DataFrame()
        if columns:
            positions = self.sample.positions(self.rows)
            features = self.sample.table.loc[self.rows.predicted[positions], columns].set_axis(
                pd.Index(positions)
            )
        return Predicted(
            self.rows, standing.blend(self.rows.objective, members), standing.threshold, features
        )

    def parser(self) -> "TableParser":
        return cast("TableParser", self._unpickled(models.PARSER, "the run"))

    def predictor(self, model: str | None) -> "Predictor":
        from harness.model.pipeline_steps import assemble  # It loads scikit-learn.
        from harness.model.predictor import Predictor

        row = self.standing(model)
        if row.name not in self._predictors:
            members = [self._unpickled(key, row.name) for key in row.members]
            self._predictors[row.name] = Predictor(
                assemble(self.parser(), members, row, self.manifest.goal.objective)
            )
        return self._predictors[row.name]

    def ranges(self, model: str | None, level: float) -> Ranges:
        objective = self.manifest.goal.objective
        if objective.labels or objective.outputs > 1:
            raise InputError(
                "Prediction intervals are for a regression of one number. For classes, use the "
                "probabilities; for several quantiles, ask for both ends with --quantiles."
            )
        row = self.standing(model)
        if row.name not in self._intervals:
            old = self.held_out(row, self.columns)
            self._intervals[row.name] = Intervals(
                self.rows, old.features.index.to_numpy(), old.features, old.values
            )
        return self._intervals[row.name].at(level)

    def hold(self, names: list[str], detach: bool) -> None:
        """Read these models and the sample now. With `detach`, the folder is about to be deleted."""
        with suppress(InputError):
            if "sample" in self.manifest.copies:
                _ = self.sample
        for name in names:
            with suppress(InputError):  # The error comes again if the model is asked for.
                self._pickles |= {
                    key: self._pickle(key) for key in (models.PARSER, *self.standing(name).members)
                }
        self._is_detached = detach

    def trial(self, key: str) -> Trial:
        family, _, number = key.rpartition("#")
        if "trials" in vars(self) and (trial := self.trials[family].get(int(number))):
            return trial
        return load_trial(self.folder, self.manifest.families[family], int(number))

    def _unpickled(self, key: str, model: str) -> Any:
        if self._is_detached and key not in self._pickles:
            raise InputError(
                f"The time budget left {model} without a refit, or it was saved with other versions of its "
                "libraries. Compare again, with more time if that was short."
            )
        return pickle.loads(self._pickle(key))

    def _pickle(self, key: str) -> bytes:
        if key in self._pickles:
            return self._pickles[key]
        name = models.file_name(self.manifest, key)
        try:
            return models.checked_model(self.folder, self.manifest, key, self._checksums.get(name, ""))
        except InputError:
            if models.checksums(self.folder).get(name) != self._checksums.get(name):
                raise self._replaced() from None
            raise

    def require_unchanged(self) -> None:
        """For work that reads the folder as a whole."""
        if (
            models.checksums(self.folder) != self._checksums
            or load_manifest(self.folder).copies != self.manifest.copies
        ):
            raise self._replaced()

    def _replaced(self) -> InputError:
        return InputError(
            f"{self.folder.path} has changed since this run was opened. Open it again with harness.load, or "
            "give each run its own `out`."
        )


def runs_in(folder: Folder) -> list[StoredRun]:
    """Return the folder's run or, if it has several targets, the run of each."""
    targets = load_targets(folder)
    return [StoredRun(each) for each in (targets.folders(folder).values() if targets else [folder])]


def predictors_of(runs: list[StoredRun], model: str | None, level: float | None) -> list["Predictor"]:
    """Return each target's. With a `level`, those that it suits give prediction intervals too."""
    suits = [run.manifest.goal.objective.has_intervals for run in runs]
    return [
        replace(run.predictor(model), ranges=run.ranges(model, level))
        if level is not None and (is_suited or not any(suits))
        else run.predictor(model)
        for run, is_suited in zip(runs, suits, strict=True)
    ]
