"""What a finished run knows of its training rows, for use on new ones."""

from functools import cached_property

import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.base.settings import FEATURE_ROLES
from harness.prepare.inputs import read_inputs
from harness.prepare.request import resolve_request
from harness.question.rows import Rows
from harness.stats.drift import Reference
from harness.stats.intervals import Intervals
from harness.store.folder import Folder
from harness.store.manifest import Manifest, load_rows
from harness.store.sample import Sample, load_sample
from harness.tables.files.cells import find_name


def reference_of(sample: Sample, names: list[str], time_column: str | None) -> Reference:
    return Reference(sample.random[names], [find_name(time_column or "", names)])


class Past:
    """Each part is loaded when it is first needed. Without `in_full`, only the sample's random rows are."""

    def __init__(self, folder: Folder, manifest: Manifest, in_full: bool) -> None:
        self._folder, self.manifest, self._in_full = folder, manifest, in_full

    @cached_property
    def rows(self) -> Rows:
        return load_rows(self._folder, self.manifest)[0]

    @cached_property
    def sample(self) -> Sample:
        if sample := load_sample(self._folder, self.manifest, not self._in_full):
            return sample
        request = resolve_request({"out": self._folder.path}, resume=True)  # Format 1 stored no sample.
        return Sample.of(read_inputs(request).data.features, self.rows)

    @cached_property
    def columns(self) -> list[str]:
        """The features, in the model's order."""
        return [
            str(name) for name in self.sample.table if self.manifest.roles[str(name)].name in FEATURE_ROLES
        ]

    @cached_property
    def reference(self) -> Reference:
        return reference_of(self.sample, self.columns, self.manifest.settings.get("time_column"))

    def intervals(self, out_of_fold: Array, level: float) -> Intervals:
        positions = self.sample.positions(self.rows)
        table: pd.DataFrame = self.sample.table.loc[self.rows.predicted[positions], self.columns]
        (intervals := Intervals(self.rows, positions, table, out_of_fold)).check(level)
        return intervals

    def load(self) -> tuple[Rows, Sample]:
        """After this, the folder is not read."""
        return self.rows, self.sample

    def refuse_classes(self) -> None:
        if bool(self.manifest.goal.objective.labels):
            raise InputError("Prediction intervals are for a regression. For classes, use the probabilities.")
