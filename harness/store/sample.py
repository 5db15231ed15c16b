"""A sample of the training rows' features, for intervals, reasons, slices and the checks on new rows."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.base.arrays import Array
from harness.question.rows import Predicted, Rows
from harness.stats.clusters import Clusters
from harness.stats.drift import Reference
from harness.store.folder import Folder, reading
from harness.store.manifest import Manifest, own_features
from harness.tables.files.cells import find_name
from harness.tables.parsing.roles import PLACING, Role

_RANDOM_ROWS, _PREDICTED_ROWS = 5_000, 50_000
NEW_ROWS = 20_000  # Of labelled new rows, so many are sliced.
_CELLS, _MIN_ROWS = 2_000_000, 500  # A wide table keeps fewer rows.


@dataclass(frozen=True)
class Sample:
    table: pd.DataFrame  # Indexed by training row: random rows first, then more of the predicted ones.
    size: int  # How many are random.

    @classmethod
    def of(cls, features: pd.DataFrame, rows: Rows) -> "Sample":
        most = max(_MIN_ROWS, _CELLS // features.shape[1])
        order = np.random.default_rng(0).permutation(len(rows.y))
        random, predicted = order[: min(most, _RANDOM_ROWS)], order[rows.folds[0, order] >= 0]
        return cls(
            features.iloc[pd.unique(np.r_[random, predicted[: min(most, _PREDICTED_ROWS)]])], len(random)
        )

    @classmethod
    def of_test_rows(cls, features: pd.DataFrame) -> "Sample":
        size = min(NEW_ROWS, max(_MIN_ROWS, _CELLS // features.shape[1]))
        kept = np.sort(np.random.default_rng(0).permutation(len(features))[:size])
        return cls(features.iloc[kept], len(kept))

    @property
    def random(self) -> pd.DataFrame:
        return self.table.iloc[: self.size]

    def reference(self, roles: dict[str, Role], advancing: list[str], groups: Array | None) -> Reference:
        """Return what new rows are compared with. `groups` are those of all training rows."""
        features = own_features(roles)
        table = self.random[features]
        clusters = None if groups is None else Clusters(table, groups)
        moving = [find_name(name, features) for name in advancing]
        return Reference(table, moving, clusters, PLACING in roles.values())

    def positions(self, rows: Rows) -> Array:
        """Return those of the out-of-fold predictions, in the first repeat, whose rows are here."""
        return np.flatnonzero(np.isin(rows.predicted[: (rows.folds[0] >= 0).sum()], self.table.index))

    def beside(
        self, rows: Rows, predictions: Array, threshold: float | None, columns: list[str]
    ) -> Predicted:
        """Return out-of-fold predictions, with these features of the rows that are here."""
        positions = self.positions(rows)
        features = self.table.loc[rows.predicted[positions], columns]
        return Predicted(rows, predictions, threshold, features.set_axis(pd.Index(positions)))

    def keep(self, folder: Folder) -> str:
        """Return its entry for `Manifest.copies`."""
        return folder.keep(self.to_bytes(), "sample.parquet")

    def to_bytes(self) -> bytes:
        """The random rows are the file's first row group."""
        table, stream = pa.Table.from_pandas(self.table, preserve_index=True), io.BytesIO()
        with pq.ParquetWriter(stream, table.schema, write_statistics=False) as writer:
            writer.write_table(table[: self.size])
            if len(table) > self.size:
                writer.write_table(table[self.size :])
        return stream.getvalue()


def load_sample(folder: Folder, manifest: Manifest, only_random: bool, name: str = "sample") -> Sample | None:
    """Return None if the run has none."""
    if name not in manifest.copies:
        return None
    with (
        reading(folder, manifest.copies[name]) as path,
        path.open("rb") as stream,
        pq.ParquetFile(stream) as file,
    ):
        table = file.read_row_group(0) if only_random else file.read()
        return Sample(table.to_pandas(), file.metadata.row_group(0).num_rows)
