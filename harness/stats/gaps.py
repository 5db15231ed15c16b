"""Compares each group of groups.csv with its column's reference: by difference and by ratio.

The intervals are recovered from those of the two groups (Newcombe; Donner and Zou), and so keep their skew.
"""

from collections.abc import Mapping
from itertools import takewhile

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, listing, nearest
from harness.stats.resampling import t_value
from harness.tables.files.cells import find_name, label_key

CROSSED = " × "  # It joins two columns' names, and their values.
# Of the pages on which no group differs, the share that may say so. It is half of the 5% that is promised,
# since a small group's interval is only approximate so far into its tails.
_FALSE_ALARMS = 0.025
LEAST_ROWS = 10  # A smaller group's interval is too rough to claim a difference by.
_SIGNED = ("bias",)  # These lie on either side of 0, and so have no ratio.


def measures_in(groups: pd.DataFrame) -> list[str]:
    """Each has three columns: itself, and the ends of its interval. `units` and the comparisons follow."""
    return list(takewhile(lambda name: f"{name}_low" in groups, groups.columns[3::3]))


def stated_references(stated: list[str], groups: Mapping[str, list[str]], is_strict: bool) -> dict[str, str]:
    """Return --reference by column, in the table's own spelling. `groups` are each protected column's."""
    found = {}
    for item in stated:
        cuts = [(item[:place], item[place + 1 :]) for place, sign in enumerate(item) if sign == "="]
        pairs = [
            (column, value.strip()) for name, value in cuts if (column := find_name(name.strip(), groups))
        ]
        if not pairs and is_strict:
            raise InputError(
                f"--reference {item} must name a column of --protected and one of its groups, as in "
                f"race=White. The protected columns are: {listing(groups) or 'none'}."
            )
        for column, value in pairs[:1]:
            if own := next((each for each in groups[column] if label_key(each) == label_key(value)), None):
                found[column] = own
            elif is_strict:
                raise InputError(
                    f"--reference: {column!r} has no group {value!r}. {nearest(value, groups[column])}"
                )
    return found


def with_gaps(groups: pd.DataFrame, stated: list[str], models: int = 1) -> pd.DataFrame:
    """Return groups.csv. `differs` lists the figures whose gap is beyond chance, on a page of `models`."""
    names = measures_in(groups)
    units = groups.get("units", groups["rows"])  # A run may have stored its lines without them.
    groups = groups.iloc[:, : 3 + 3 * len(names)].assign(units=units).reset_index(drop=True)
    reference = groups.loc[_reference_lines(groups, stated)].reset_index(drop=True)
    is_other = (groups["value"] != reference["value"]).to_numpy()
    rows, fewest = (
        np.minimum(groups[name].to_numpy(), reference[name].to_numpy()) for name in ("rows", "units")
    )
    is_tested = is_other & (rows >= LEAST_ROWS)
    # A page makes many comparisons, so a claim needs a wider interval than any one of them does.
    tail = _FALSE_ALARMS / 2 / max(1, is_tested.sum() * len(names) * models)
    widening = np.array([t_value(each, tail) / t_value(each) for each in fewest])
    added, differs = {"reference": reference["value"].to_numpy()}, []
    for name in names:
        own, base = (
            each[[name, f"{name}_low", f"{name}_high"]].to_numpy(float).T for each in (groups, reference)
        )
        gap, low, high = _difference(own, base)
        differs.append(
            is_tested & (np.abs(gap) > 1e-12 + widening * np.where(gap > 0, gap - low, high - gap))
        )
        comparisons = {"difference": (gap, low, high)} | (
            {} if name in _SIGNED else {"ratio": _ratio(own, base)}
        )
        for kind, (value, *ends) in comparisons.items():
            added[f"{name}_{kind}"] = value
            for side, end in zip(("low", "high"), ends, strict=True):
                added[f"{name}_{kind}_{side}"] = np.where(is_other, end, value)
    added["differs"] = np.array(["; ".join(np.array(names)[line]) for line in np.transpose(differs)], object)
    return pd.concat([groups, pd.DataFrame(added)], axis=1)


def _reference_lines(groups: pd.DataFrame, stated: list[str]) -> list[int]:
    """Return the line of each line's reference: the stated group or, if the rows lack that, the largest."""
    by_column = {str(name): own for name, own in groups.groupby("column", sort=False)}
    named = stated_references(stated, {name: list(own["value"]) for name, own in by_column.items()}, False)
    values, lines = dict[str, str](), {}
    for column, own in by_column.items():  # Crossed columns come last, and cross their parts' references.
        wanted = named.get(column) or CROSSED.join(values.get(part, "") for part in column.split(CROSSED))
        is_wanted = own["value"] == wanted
        lines[column] = int(own.index[int((is_wanted if is_wanted.any() else own["rows"]).argmax())])
        values[column] = str(own["value"][lines[column]])
    return [lines[column] for column in groups["column"]]


def _difference(own: Array, base: Array) -> tuple[Array, Array, Array]:
    """Each is (3, groups): a figure, and the ends of its interval."""
    gap = own[0] - base[0]
    return (
        gap,
        gap - np.hypot(own[0] - own[1], base[2] - base[0]),
        gap + np.hypot(own[2] - own[0], base[0] - base[1]),
    )


def _ratio(own: Array, base: Array) -> tuple[Array, Array, Array]:
    """It is NaN unless both figures are positive amounts, as is an end that could be of any size."""
    is_defined = (own[0] >= 0) & (base[0] > 0)
    (a, a_low, a_high), (b, b_low, b_high) = (
        np.where(is_defined, each.clip(0), np.nan) for each in (own, base)
    )
    with np.errstate(all="ignore"):
        lower = a_low * (2 * a - a_low)
        low = lower / (a * b + np.sqrt((a * b) ** 2 - lower * b_high * (2 * b - b_high)))
        upper = b_low * (2 * b - b_low)
        high = (a * b + np.sqrt((a * b) ** 2 - upper * a_high * (2 * a - a_high))) / upper
    return a / b, np.where(a_low == 0, 0, low), np.where(np.isfinite(high), high, np.nan)
