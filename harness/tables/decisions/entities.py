"""Finds the rows that belong together: those of one patient or customer, and copies."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import count
from harness.tables.decisions.case import Case
from harness.tables.decisions.copies import find_copies
from harness.tables.decisions.measures import Resemblance, resemblance
from harness.tables.files.cells import as_text, even_sample
from harness.tables.levels import row_hashes
from harness.tables.parsing import names

_CLEAR, _MIN_SHARE = 4.0, 0.05  # Of the resemblance of their targets.
_MIN_PEOPLE, _MIN_IDS = 8, 20
_MAX_ROWS_EACH = 30  # Past this, a column that is not named as an id is a category.
_SAME = 0.8  # The resemblance of a feature that describes the entity, and not the row.
_TRIED = 8
_CODE = r"[A-Za-z]{1,12}[-_ #]?\d{1,12}|[0-9a-fA-F-]{12,}|\S+@\S+"


@dataclass(frozen=True)
class Entities:
    column: str | None  # None for copies.
    codes: Array  # For all rows. -1 where the column is blank.
    share: float  # Of the target's variance that rows of one entity have in common.
    known: float | None  # The share of the test rows whose entity is among the training rows.
    is_id: bool  # Or else the column is a feature whose values happen to tell them apart.

    @property
    def repeating(self) -> float:
        """The share of the rows whose entity has another row."""
        return float(((np.bincount(self.codes + 1)[self.codes + 1] > 1) & (self.codes >= 0)).mean())

    @property
    def are_known_in_test(self) -> bool:
        """Whether the test rows are more like a random holdout than like new entities."""
        return self.known is not None and self.known >= self.repeating / 2

    @property
    def finding(self) -> str:
        distinct = int(self.codes.max()) + 1
        if self.column is None:
            return (
                f"{count(len(self.codes) - distinct, 'row')} of {len(self.codes):,} have the same features "
                "as another, which is more than chance explains"
            )
        if not self.is_id:
            return "such rows agree in other columns too, so they probably describe the same person or thing"
        return f"its {distinct:,} values repeat, and rows that share a value have similar targets"

    def changes(self, case: Case) -> dict[str, Any]:
        """Return the settings that keep each in one fold."""
        if self.column is None:
            return {"together": True}
        is_row_id = self.column == case.data.parser.id  # The submission needs it.
        if not self.is_id or is_row_id:
            return {"together": [self.column]}
        if (self.codes < 0).any():
            return {"together": [self.column], "drop": [self.column]}
        return {"group": self.column}


def find_entities(case: Case) -> Entities | None:
    """Return None if the run has groups already, or the rows are independent."""
    if case.data.metadata.groups is not None:
        return None
    return next(_by_name(case), None) or _copies(case) or next(_by_features(case), None)


def _candidates(case: Case) -> list[str]:

    header = set(case.data.header)
    features = [name for name in case.features if name in header and case.data.parser.roles[name] != "date"]
    return [
        name
        for name in [*features, *case.unused]
        if names.subject(name) not in names.CATEGORIES and not names.is_moment(name)
    ]


def _by_name(case: Case) -> Iterator[Entities]:
    """The name, or cells such as P0017, say that it is an id. Then only the target need be alike."""
    people, ids, codes = [], [], []
    for name in _candidates(case):
        subject, role = names.subject(name), case.data.roles[name].name
        if subject in names.PEOPLE and "name" not in names.words(name):  # Strangers share names.
            people.append((name, _MIN_PEOPLE, np.inf, 0.1))
        elif names.is_id(name) and not names.is_period(name) and subject not in ("no", "index", "row"):
            ids.append((name, _MIN_IDS, np.inf, 0.1))
        elif role in ("high_cardinality", "categorical", "drop") or subject in names.PLACES:
            codes.append((name, _MIN_IDS, _MAX_ROWS_EACH, 0.6))
    codes = [each for each in codes[: 10 * _TRIED] if _holds_codes(case, each[0])]
    for name, least, most_rows, repeating in [*people, *ids, *codes][:_TRIED]:
        sample = _values(case, name).iloc[case.rows]
        if sample.dtype.kind == "f" and (sample.dropna() % 1).any():
            continue
        found = _entities(case, name, is_id=True)
        if found and _are_many(found, least, most_rows) and found.repeating >= repeating:
            yield found


def _values(case: Case, name: str) -> pd.Series:
    return case.data.features[name] if name in case.data.features else case.written(name)


def _holds_codes(case: Case, name: str) -> bool:
    sample = as_text(even_sample(_values(case, name), 100))
    pattern = rf"{_CODE}|\d+" if names.subject(name) in names.PLACES else _CODE
    return bool(len(sample) and sample.str.fullmatch(pattern).mean() > 0.9)


def _are_many(found: Entities, least: int, most_rows: float) -> bool:
    sizes = np.bincount(found.codes[found.codes >= 0])
    is_even = sizes.max() <= 0.2 * len(found.codes) and sizes.sum() >= len(found.codes) / 2
    return bool(len(sizes) >= least and sizes.mean() <= most_rows and is_even)


def _alike(case: Case, name: str) -> Resemblance | None:
    """Return the resemblance of the targets, or of what the features leave of them, if it is clear."""
    codes = pd.factorize(_values(case, name).iloc[case.rows])[0]
    if np.bincount(codes + 1)[1:].max(initial=0) < 2:
        return None
    outcomes = case.outcome_per_exposure, case.left_by(each for each in case.strongest if each != name)
    found = (resemblance(codes, outcome) for outcome in outcomes)
    return max((each for each in found if each.z > _CLEAR and each.share > _MIN_SHARE), default=None)


def _entities(case: Case, name: str, is_id: bool) -> Entities | None:
    alike = _alike(case, name)
    if not alike:
        return None
    new = case.test_column(name)
    known = None
    if new is not None and new.count():
        known = float(as_text(new.dropna()).isin(as_text(case.column(name).dropna()).unique()).mean())
    return Entities(name, pd.factorize(_values(case, name))[0], alike.share, known, is_id)


def _copies(case: Case) -> Entities | None:
    codes = find_copies(case.data.features, case.numbers)
    if codes is None:
        return None
    new, known = {name: case.test_column(name) for name in case.strongest}, None
    if new := {name: values for name, values in new.items() if values is not None}:
        old = case.data.features[list(new)]
        known = float(pd.Index(row_hashes(pd.DataFrame(new))).isin(row_hashes(old)).mean())
    return Entities(None, codes, 0.0, known, is_id=False)


def _by_features(case: Case) -> Iterator[Entities]:
    """With no name to go by, rows with the same value must also agree in features that it does not set."""
    ordered = np.sort(case.numbers.to_numpy(), axis=0)
    steps = np.diff(ordered, axis=0)
    distinct = pd.Series((steps > 0).sum(axis=0) + 1, case.numbers.columns)
    repeats = pd.Series((steps == 0).sum(axis=0), case.numbers.columns)
    least = max(_MIN_IDS, len(case.rows) / _MAX_ROWS_EACH)
    is_fine = (distinct >= least) & (repeats >= 0.25 * len(case.rows) ** 2 / len(case.data.y))
    candidates = set(_candidates(case))
    fine = [name for name in distinct[is_fine].sort_values(ascending=False).index if name in candidates]
    unused = [name for name in case.unused if name in candidates]
    texts = [name for name in fine if case.data.features[name].dtype.kind != "f"]
    for name in dict.fromkeys([*unused[:_TRIED], *texts[:_TRIED], *fine[:_TRIED]]):
        sample = case.numbers[name] if name in case.numbers else case.written(name).iloc[case.rows]
        codes, is_id = pd.factorize(sample, sort=True)[0], name in [*unused, *texts]
        described = _describing_features(case, name, codes)
        # An amount can imply a class or a place, as a fare does. It implies no other fine-grained value.
        is_telling = (
            is_id or _are_consecutive(sample) or any(_is_repeated(case, each, codes) for each in described)
        )
        if len(described) < 2 or not is_telling:
            continue
        found = _entities(case, name, is_id)
        if found and _are_many(found, _MIN_IDS, _MAX_ROWS_EACH) and found.repeating >= 0.6:
            yield found


def _describing_features(case: Case, name: str, codes: Array) -> list[str]:
    """Return the features that stay much the same within a code, and jump from one code to the next."""
    filled = codes >= 0
    sizes = np.bincount(codes[filled])
    if min(len(sizes), (sizes - 1).sum()) < _MIN_IDS:
        return []
    others = case.scores.drop(columns=name, errors="ignore")
    values, codes = others.to_numpy()[filled], codes[filled]  # (rows, features)
    means = pd.DataFrame(values).groupby(codes).mean().to_numpy()
    within = ((values - means[codes]) ** 2).sum(axis=0) / (sizes - 1).sum()
    spread = values[sizes[codes] > 1].var(axis=0)
    jumps = (np.diff(means, axis=0) ** 2).mean(axis=0) / 2
    return list(others.columns[(within < (1 - _SAME) * spread) & (jumps > 0.3 * spread)])


def _are_consecutive(numbers: pd.Series) -> bool:
    return bool(
        (numbers.dropna() % 1 == 0).all() and numbers.nunique() > 0.9 * (numbers.max() - numbers.min())
    )


def _is_repeated(case: Case, name: str, codes: Array) -> bool:
    """Whether it is a number with many values, and rows with the same code mostly have the very same."""
    values = case.numbers[name][codes >= 0]
    if name not in case.data.header or case.data.features[name].dtype.kind != "f":
        return False
    pairs = pd.DataFrame({"code": codes[codes >= 0], "value": values}).dropna()
    is_fine = values.nunique() >= _MIN_IDS and values.value_counts(normalize=True).iloc[0] < 0.2
    return bool(is_fine and pairs.duplicated().sum() >= _SAME * pairs.duplicated("code").sum())
