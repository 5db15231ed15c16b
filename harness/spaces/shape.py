"""A table's size and kind, and the seconds that fitting on it should take, known before any fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from harness.question.forecast_rows import ANCHOR
from harness.recipes.text import MAX_CLASSES, ngrams_per_row

_TALL_ROWS, _MANY_CLASSES = 10_000, 6
_WIDE_COLUMNS, _WIDE_ROWS_PER_COLUMN = 100, 5  # Wide is at least so many columns, with fewer rows for each.
_FEWEST_SUMMARIES, _MOST_SUMMARIES = 10, 40
# Rough seconds of preprocessing, from profiles on two cores.
_CELL_SECONDS, _COLUMN_SECONDS, _NGRAM_SECONDS, _SCORE_SECONDS = 1.5e-7, 1e-4, 2e-7, 1.5e-7


def summaries_kept(rows: int) -> int:
    """Return how many of the summaries of events a model reads, on a table of so many rows."""
    return min(max(round(rows**0.5 / 3), _FEWEST_SUMMARIES), _MOST_SUMMARIES)


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int  # About how many a model sees in a dense matrix.
    ngrams: float  # The values a row that text adds to a sparse matrix.
    outputs: float  # What fitting a model for each class multiplies the time by.
    kinds: frozenset[str]  # Each is a `TableKind`.

    @classmethod
    def of(
        cls, features: pd.DataFrame, roles: dict[str, str], outputs: int, candidates: Sequence[str] = ()
    ) -> "Shape":
        surplus = set(candidates[summaries_kept(len(features)) :])
        roles = {name: role for name, role in roles.items() if name not in surplus}
        widths = {"given": 0, "text": 1 + 2 * min(outputs, MAX_CLASSES), "date": 7}
        columns = sum(
            min(4, len(features[name].cat.categories)) if role == "categorical" else widths.get(role, 1)
            for name, role in roles.items()
        )
        ngrams = sum(ngrams_per_row(features[name]) for name, role in roles.items() if role == "text")
        is_wide = len(roles) >= max(_WIDE_COLUMNS, len(features) / _WIDE_ROWS_PER_COLUMN)
        is_of_kind = {
            "text": "text" in roles.values(),
            "wide": is_wide,
            "tall": len(features) >= _TALL_ROWS,
            "many_classes": outputs >= _MANY_CLASSES,
        }
        if ANCHOR in roles:  # A forecast's rows overlap, so their number does not make the table tall.
            is_of_kind = {"text": is_of_kind["text"], "series": True}
        kinds = frozenset(kind for kind, holds in is_of_kind.items() if holds)
        return cls(len(features), columns, ngrams, max(1.0, 0.7 * outputs), kinds)

    def fit_seconds(self, seconds: float, growth: float, per_class: bool, columns: float) -> float:
        """Scale a fit's `seconds` on 1,000 rows by 20 columns, of which a quarter is taken as overhead."""
        size: float = (self.rows / 1_000) ** growth * (0.3 + 0.7 * columns / 20)
        return seconds * (0.25 + 0.75 * size) * (self.outputs if per_class else 1)

    @property
    def recipe_seconds(self) -> float:
        """The time to fit one recipe on one fold, but for its text."""
        return self.columns * (self.rows * _CELL_SECONDS + _COLUMN_SECONDS)

    def text_seconds(self, scores: bool) -> float:
        """The time for one fold's n-grams, and with `scores` for those too. All recipes share this work."""
        scoring = min(self.outputs, MAX_CLASSES) * _SCORE_SECONDS if scores else 0
        return self.rows * self.ngrams * (_NGRAM_SECONDS + scoring)
