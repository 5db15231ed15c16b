"""A run's folder as it was when it was opened. A later run there never shows through."""

import pickle
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness.base.arrays import Array
from harness.base.errors import InputError, nearest
from harness.base.settings import INPUT_ROLES
from harness.fitting.results import Trial
from harness.question.rows import Rows
from harness.stats.drift import Reference
from harness.stats.intervals import Intervals
from harness.stats.ranking import Ranking, Standing
from harness.store import models
from harness.store.conclusion import load_conclusion
from harness.store.folder import Folder
from harness.store.manifest import RowNames, load_manifest, load_rows
from harness.store.sample import Sample, load_sample
from harness.store.targets import load_targets
from harness.store.trials import load_predictions, load_trials

if TYPE_CHECKING:
    from harness.model.predictor import Predictor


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
        return self.random_sample.reference(self.columns, self.manifest.settings.get("time_column"))

    def standing(self, model: str | None) -> Standing:
        """Return a row of the leaderboard, by default the recommended one."""
        if self.conclusion is None:
            raise InputError(
                f"The search has not finished. To finish it, run: harness search --out {self.folder.path}"
            )
        ranking = self.conclusion.ranking
        standings = {each.name: each for each in ranking.standings} if ranking else {}
        if model is None and not standings.keys() - {"baseline"}:
            raise InputError(f"{self.folder.path} has no fitted model. Its leaderboard gives the reasons.")
        name = model or next(iter(standings))
        if name not in standings:
            raise InputError(f"{self.folder.path} has no fitted model {name!r}. {nearest(name, standings)}")
        return standings[name]

    def cautions(self, model: str | None) -> list[str]:
        """Return what to tell someone who predicts with this model, and may not have read the report."""
        if model is not None or self.standing(model).name != "baseline":
            return []
        return [
            f"For {self.manifest.target!r}, nothing beat the baseline, so this is the baseline, which gives "
            "every row the same answer. To use another model anyway, name it with --model."
        ]

    def expected(self, model: str | None) -> Ranking | Standing:
        """Return a model's estimate and interval. The recommended one's allow for the choice among all."""
        standing = self.standing(model)
        assert self.conclusion and self.conclusion.ranking
        ranking = self.conclusion.ranking
        return ranking if standing is ranking.standings[0] else standing

    def predictor(self, model: str | None) -> "Predictor":
        from harness.model.pipeline_steps import assemble  # It loads scikit-learn.
        from harness.model.predictor import Predictor

        row = self.standing(model)
        if row.name not in self._predictors:
            members = [self._unpickled(key, row.name) for key in row.members]
            parser = self._unpickled(models.PARSER, row.name)
            self._predictors[row.name] = Predictor(
                assemble(parser, members, row, self.manifest.goal.objective)
            )
        return self._predictors[row.name]

    def intervals(self, model: str | None, level: float) -> Intervals:
        objective = self.manifest.goal.objective
        if objective.labels or objective.outputs > 1:
            raise InputError(
                "Prediction intervals are for a regression of one number. For classes, use the "
                "probabilities; for several quantiles, ask for both ends with --quantiles."
            )
        row = self.standing(model)
        if row.name not in self._intervals:
            out_of_fold = row.blend(objective, {key: self._out_of_fold(key) for key in row.members})
            positions = self.sample.positions(self.rows)
            table = self.sample.table.loc[self.rows.predicted[positions], self.columns]
            self._intervals[row.name] = Intervals(self.rows, positions, table, out_of_fold)
        self._intervals[row.name].check(level)
        return self._intervals[row.name]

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

    def _out_of_fold(self, key: str) -> Array:
        family, _, number = key.rpartition("#")
        if "trials" in vars(self) and (trial := self.trials[family].get(int(number))):
            return trial.predictions
        return load_predictions(self.folder, self.manifest.families, key)

    def _unpickled(self, key: str, model: str) -> Any:
        if self._is_detached and key not in self._pickles:
            raise InputError(f"The time budget left {model} without a refit. Compare with more time.")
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

    def _replaced(self) -> InputError:
        return InputError(
            f"{self.folder.path} has changed since this run was opened. Open it again with harness.load, or "
            "give each run its own `out`."
        )


def runs_in(folder: Folder) -> list[StoredRun]:
    """Return the folder's run or, if it has several targets, the run of each."""
    targets = load_targets(folder)
    return [StoredRun(each) for each in (targets.folders(folder).values() if targets else [folder])]
