"""A run's folder as it was when it was opened. A later run there never shows through."""

import copy
import os
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, nearest
from harness.base.pickling import loads_with
from harness.base.settings import Settings
from harness.base.shell import command_line
from harness.base.table_paths import table_stem
from harness.fitting.results import Trial
from harness.migration.runs import training_features, training_rows
from harness.model.ranges import Ranges
from harness.question.rows import Predicted, Rows
from harness.recipes.encoder import Encoder, placeholder
from harness.report.phrases import baseline_phrase
from harness.stats.drift import Reference
from harness.stats.ranking import Standing
from harness.stats.resampling import Expectation
from harness.store import models
from harness.store.conclusion import load_conclusion
from harness.store.embeddings import encoder_from
from harness.store.folder import Folder, reading
from harness.store.manifest import Manifest, RowNames, load_manifest, load_rows
from harness.store.sample import Sample, load_sample
from harness.store.targets import load_targets
from harness.store.trials import load_trial, load_trials
from harness.tables.files.cells import Cells, find_name, name_key
from harness.tables.files.frames import Source, as_frame
from harness.tables.parsing.example import CANDIDATES, Example
from harness.tables.parsing.withholding import redacted, sendable_example

if TYPE_CHECKING:
    from harness.model.predictor import Predictor
    from harness.tables.parsing.parser import TableParser
    from harness.tables.related.plan import History

_SLICED, _SLICED_UNDER_SCORER = 10, 3
_REPORTED_ROLES = ("protected", "weight", "group")


class StoredRun:
    """Parts are read when first needed. Inputs are stored by content, and models are held to a checksum."""

    def __init__(self, folder: Folder, can_retrain: bool = True) -> None:
        """A run that cannot train its models again uses them under any version of their libraries."""
        self.folder, self._can_retrain = folder, can_retrain
        self._checksums = models.checksums(folder)  # First, so that no model is newer than the ranking.
        self.manifest, self.conclusion = load_manifest(folder), load_conclusion(folder)
        self.damage: list[str] = []
        self._held: dict[str, bytes] = {}  # Inputs by their name, and models by their trial's key.
        self._predictors: dict[str, Predictor] = {}
        self._intervals: dict[str, Callable[[float], Ranges]] = {}
        self._is_detached = False
        self.related: Mapping[str, Source] = {}  # Today's related tables, by name.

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
        stored = load_sample(self.folder, self.manifest, only_random=False)
        return stored or Sample.of(training_features(self._cells(), self.parser, len(self.rows.y)), self.rows)

    @property
    def example(self) -> Example:
        if "example" in self.manifest.copies:
            example = Example.model_validate_json(self._input("example"))
        else:
            cells = self._cells()
            cells = replace(cells, frame=cells.frame.iloc[:CANDIDATES])
            example = Example.of(cells, self.parser.read(cells).raw, self.manifest.roles, self.parser)
        example = sendable_example(example, self.parser, self.manifest.roles)
        return example.model_copy(update={"cells": self.parser.example_request(example.cells)})

    @cached_property
    def sendable_manifest(self) -> Manifest:
        roles = self.manifest.roles
        messages = {key: redacted(getattr(self.manifest, key), roles) for key in ("warnings", "notes")}
        return self.manifest.model_copy(update=messages)

    def _cells(self) -> Cells:
        self.require_unchanged()
        manifest = self.manifest
        return training_rows(
            self.folder.path / manifest.copies["train"],
            self.parser,
            manifest.notes,
            manifest.goal.objective.labels,
        )

    @cached_property
    def parser(self) -> "TableParser":
        return cast("TableParser", pickle.loads(self._input("parser")))

    @cached_property
    def history(self) -> "History | None":
        """The plan for the generated columns that the models read."""
        if "history" not in self.manifest.copies:
            return None
        # A check needs these too. A pickled run has no copy of them.
        reported = [name for name, role in self.manifest.roles.items() if role.name in _REPORTED_ROLES]
        return self.whole_history.only([*self.parser.names, *(reported if self._can_retrain else ())])

    @property
    def whole_history(self) -> "History":
        return cast("History", pickle.loads(self._input("history")))

    @cached_property
    def _encoder(self) -> Encoder:
        return encoder_from(self._input("encoder"))

    def _input(self, name: str) -> bytes:
        if name not in self._held:
            try:
                with reading(self.folder, self.manifest.copies.get(name, name)) as path:
                    self._held[name] = path.read_bytes()
            except InputError:
                self.require_unchanged()
                raise
        return self._held[name]

    @cached_property
    def random_sample(self) -> Sample:
        """The sample's random rows, which are quicker to read than all of it."""
        is_loaded = "sample" in vars(self)
        return (not is_loaded and load_sample(self.folder, self.manifest, only_random=True)) or self.sample

    @cached_property
    def settings(self) -> Settings:
        return self.manifest.acted_on

    @cached_property
    def reference(self) -> Reference:
        groups = self.rows.metadata.groups if self.settings.group else None
        return self.random_sample.reference(self.manifest.roles, self.manifest.advancing, groups)

    @cached_property
    def sliced_columns(self) -> list[str]:
        """The features whose slices of new rows are compared with those of the training rows."""
        importance = self.conclusion and self.conclusion.importance
        features = self.manifest.own_features
        named = [name for name in self.manifest.sliced if name in features]
        names = dict.fromkeys([*named, *(importance.losses if importance else ()), *features])
        most = _SLICED_UNDER_SCORER if self.manifest.goal.scorer else _SLICED
        roles = self.manifest.roles
        return [name for name in names if name in features and roles[name].name != "text"][:most]

    @property
    def standings(self) -> list[Standing]:
        return self.conclusion.ranking.standings if self.conclusion and self.conclusion.ranking else []

    def standing(self, model: str | None) -> Standing:
        """Return a row of the leaderboard, by default the recommended one."""
        if self.conclusion is None:
            raise InputError(
                "The search has not finished. To finish it, run: harness search --out "
                f"{command_line([self.folder.path])}"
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

    @property
    def name(self) -> str | None:
        """What a page calls the run. One without a folder of its own has no name."""
        return self.home.path.resolve().name if self._can_retrain and not self._is_detached else None

    def owns(self, path: Path) -> bool:
        return self.folder.owns(path) or self.home.owns(path)

    def cautions(self, model: str | None) -> list[str]:
        """Return what to tell someone who predicts with this model, and may not have read the report."""
        if model is not None or self.standing(model).name != "baseline":
            return []
        rule = baseline_phrase(self.trial(next(iter(self.standing(model).members))).config, self.manifest)
        return [
            f"For {self.manifest.target!r}, nothing beat the baseline, so this is the baseline: {rule}. To "
            "use another model anyway, name it with --model."
        ]

    def expected(self, model: str | None) -> Expectation:
        standing = self.standing(model)
        assert self.conclusion and self.conclusion.ranking
        return self.conclusion.ranking.expected(standing)

    def out_of_fold(self, standing: Standing) -> Array:
        members = {key: self.trial(key).predictions for key in standing.members}
        return standing.blend(self.rows.objective, members)

    def held_out(self, standing: Standing, columns: list[str]) -> Predicted:
        """Return a model's out-of-fold predictions, with these features of the sample's rows."""
        values = self.out_of_fold(standing)
        if not columns:
            return Predicted(self.rows, values, standing.threshold, pd.DataFrame())
        return self.sample.beside(self.rows, values, standing.threshold, columns)

    def predictor(self, model: str | None) -> "Predictor":
        from harness.model.assembly import assemble  # It loads scikit-learn.
        from harness.model.predictor import Predictor

        row, objective = self.standing(model), self.manifest.goal.objective
        if row.name not in self._predictors:
            stand_ins = {placeholder: lambda: self._encoder}
            code, members = zip(
                *(loads_with(self._model(key, row.name), stand_ins) for key in row.members), strict=True
            )
            blend = resolve_name(objective.final_step)(
                row.name, list(members), list(row.members.values()), row.corrections, row.threshold, objective
            )
            self._predictors[row.name] = Predictor(assemble(self.parser, chain(*code), blend))
        return self._predictors[row.name]

    def ranges(self, model: str | None, level: float) -> Ranges:
        row = self.standing(model)
        if row.name not in self._intervals:
            self._intervals[row.name] = self.rows.objective.intervals(
                self.held_out(row, self.manifest.features)
            )
        return self._intervals[row.name](level)

    def hold(self, names: list[str], detach: bool) -> None:
        """Read these models and the sample now. With `detach`, the folder is about to be deleted."""
        with suppress(InputError):  # Each error comes again if the part is asked for.
            self._input("parser")
            if "sample" in self.manifest.copies:
                _ = self.sample
            for name in self.manifest.copies.keys() & {"encoder", "history"}:
                self._input(name)
        for name in names:
            with suppress(InputError):
                self._held |= {key: self._model(key, name) for key in self.standing(name).members}
        self._is_detached = detach

    def _model(self, key: str, name: str) -> bytes:
        if key in self._held:
            return self._held[key]
        if self._is_detached:
            raise InputError(
                f"The time budget left {name} without a final model, or it was saved with other versions of "
                "its libraries. Compare again, with more time if that was short."
            )
        file = models.file_name(self.manifest, key)
        try:
            return models.checked_model(
                self.folder, self.manifest, key, self._checksums.get(file, ""), self._can_retrain
            )
        except InputError:
            if models.checksums(self.folder).get(file) != self._checksums.get(file):
                raise self._replaced() from None
            raise

    def trial(self, key: str) -> Trial:
        family, _, number = key.rpartition("#")
        if "trials" in vars(self) and (trial := self.trials[family].get(int(number))):
            return trial
        return load_trial(self.folder, self.manifest.families[family], int(number))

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
    if targets and targets.state != "finished":
        raise InputError(
            f"The run of several targets in {folder.path} has not finished. To finish it, repeat its "
            f"command: {targets.command}"
        )
    return [StoredRun(each) for each in (targets.folders(folder).values() if targets else [folder])]


def by_known_names(tables: Mapping[str, dict[str, Any]], runs: list[StoredRun]) -> dict[str, dict[str, Any]]:
    """Return the keys of today's related tables, under the names that the runs know them by."""
    known = list(dict.fromkeys(name for run in runs for name in run.settings.related))
    unnamed = [name for name in known if not find_name(name, tables)]
    found = {}
    for name, keys in tables.items():
        own = find_name(name, known)
        file = keys.get("file")
        # Today's file of a table may be called anything, as orders_march.csv is.
        if not own and isinstance(file, str | Path) and table_stem(Path(file)) == name:
            alike = [each for each in unnamed if name_key(each) in name_key(name)] or unnamed
            own = alike[0] if len(alike) == 1 else None
        if not own or own in found:
            remedy = (
                f"Name it as in --related NAME=FILE. {nearest(name, known)}" if known else "Leave it out."
            )
            raise InputError(f"The run has no related table {name!r}. {remedy}")
        found[own] = keys
    return found


def with_related(runs: list[StoredRun], tables: Mapping[str, dict[str, Any]]) -> list[StoredRun]:
    """Return the runs so that they read new rows with these tables, which have a dataset file's keys."""
    if not tables:
        return runs
    sources = {name: keys["file"] for name, keys in by_known_names(tables, runs).items()}
    copies = list(map(copy.copy, runs))
    for run in copies:
        run.related = {name: source_of(source) for name, source in sources.items()}
    return copies


def source_of(rows: Any) -> Source:
    return Path(rows) if isinstance(rows, str | os.PathLike) else as_frame(rows, "Rows")


def for_those_that_suit(option: float | None, suits: list[bool]) -> list[float | None]:
    """Return an option's value for each target. If it suits none, all get it, and so refuse it."""
    return [option if each or not any(suits) else None for each in suits]


def predictors_of(runs: list[StoredRun], model: str | None, level: float | None) -> list["Predictor"]:
    """Return each target's. With a `level`, those that it suits give prediction intervals too."""
    levels = for_those_that_suit(level, [run.manifest.goal.objective.has_intervals for run in runs])
    return [
        replace(run.predictor(model), ranges=None if own is None else run.ranges(model, own))
        for run, own in zip(runs, levels, strict=True)
    ]
