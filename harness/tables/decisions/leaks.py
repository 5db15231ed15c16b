"""Tells a column that gives the target away from one that is merely strong."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from harness.base.arrays import Array
from harness.base.decision import Decision, keeping
from harness.tables.dataset.target import reader_of
from harness.tables.decisions.case import Case
from harness.tables.decisions.entities import Entities
from harness.tables.decisions.measures import correlations, rank_correlation, smoothness, unexplained
from harness.tables.files.cells import GAP_WORDS, as_text
from harness.tables.levels import ExplainedVariance, as_numbers, is_category, normal_scores
from harness.tables.parsing import names

# Shares of the target's variance that a column explains.
_STRONG, _RESTATES_CLASS, _RESTATES, _EXACT = 0.5, 0.85, 0.98, 0.995
_MOST_SUSPECTS, _MIN_ENTITIES, _MIN_ROWS_PER_LEVEL = 30, 50, 5
_MIN_FILLED, _MIN_COVERED, _BY_CHANCE = 10, 0.1, 1e-7
_MAX_LEVELS = 12
_FOREST_ROWS, _SERIES_ROWS = 1_500, 5_000
_EARLIER = names.vocabulary("lag lagged prev previous prior last yesterday baseline before forecast planned")


@dataclass(frozen=True)
class _Suspect:
    name: str
    explained: float
    is_by_gaps: bool  # Where it is filled gives the target away, whatever it holds.
    in_test: str  # "alike", "lacking", or "" with no test file.

    @property
    def finding(self) -> str:
        if self.is_by_gaps:
            return (
                "just knowing whether it is empty gives the target away, so it was probably recorded after "
                "the outcome"
            )
        if self.in_test == "lacking":
            return "it says much about the target, and the test file has no values for it"
        return "it almost exactly matches the target, so it is probably not known in advance"


def leaks(case: Case, entities: Entities | None, left_out: set[str | None]) -> Iterator[Decision]:
    case = _one_row_each(case, entities.codes if entities else case.data.metadata.groups)
    settled = {*left_out, *(each.column for each in case.earlier if each.kind == "leak")}
    ids = {entities.column} if entities and entities.is_id else set()
    suspects = [each for each in _suspects(case) if each.name not in {*left_out, *ids}]
    if not suspects:
        return
    excluded = {*left_out, *ids, *(each.name for each in suspects)}
    others = [name for name in case.strongest if name not in excluded]
    by_others, is_real = _explained_by(case, others)
    # The features file never sees the target. So what it makes is a leak only if a column of the table is.
    is_in_table = any(each.name in case.data.header for each in suspects)
    for suspect in (each for each in suspects if not case.is_kept(each.name) and each.name not in settled):
        name = suspect.name
        is_certain = suspect.in_test == "lacking" and len(suspects) < len(case.features)
        if not (is_certain or suspect.is_by_gaps) and _is_honest(case, suspect, others, by_others):
            continue
        if suspect.in_test == "alike" and suspect.explained < _RESTATES + (_EXACT - _RESTATES) * _are_numbers(
            case
        ):
            yield Decision("leak", name, _kept(suspect, "the test file has it too"))
        elif case.is_declared(name):
            case.warnings.append(_kept(suspect, "you declared its role"))
        elif not (is_in_table or suspect.is_by_gaps):
            case.warnings.append(_kept(suspect, "your features file makes it"))
        elif is_real or is_certain:
            yield Decision(
                "leak",
                name,
                f"Left out {name!r} as a leak: {suspect.finding}.",
                keeping(name),
                {"drop": [name]},
            )
        else:
            case.warnings.append(_kept(suspect, "no other column beats the baseline"))


def _kept(suspect: _Suspect, why: str) -> str:
    how = "by where it is missing" if suspect.is_by_gaps else "by itself"
    return (
        f"{suspect.name!r} gives the target away {how}, and may be a leak. It is used, since {why}. If it is "
        "not yet known when you need a prediction, the score is far too good: pass it to --drop."
    )


def _one_row_each(case: Case, codes: Array | None) -> Case:
    """Any column that tells entities apart would seem to restate their targets."""
    if codes is None:
        return case
    is_first = ~pd.Index(codes[case.rows]).duplicated() | (codes[case.rows] < 0)
    return replace(case, rows=case.rows[is_first]) if is_first.sum() >= _MIN_ENTITIES else case


def _are_numbers(case: Case) -> bool:
    return reader_of(case.data.target.goal).outcomes(case.data.y[case.rows]) is None


def _suspects(case: Case) -> Iterator[_Suspect]:
    numbers = case.numbers[case.features]
    explained = pd.Series(smoothness(numbers.to_numpy(), case.outcome), numbers.columns)
    strong = set(explained[explained > _STRONG].nlargest(_MOST_SUSPECTS).index)
    by_gaps = _filled_for_one_outcome(case)
    for name in (name for name in case.features if name in strong or name in by_gaps):
        share = _explained(case, name, explained[name])
        in_test = _in_test(case, name)
        if (
            name in by_gaps
            or _restates(case, name, share)
            or (in_test == "lacking" and share > _RESTATES_CLASS)
        ):
            yield _Suspect(name, max(share, by_gaps.get(name, 0)), name in by_gaps, in_test)


def _explained(case: Case, name: str, by_neighbours: float) -> float:
    values = case.numbers[name]
    codes = pd.factorize(values)[0] + 1
    if case.data.parser.roles[name] == "text":
        return 0.0
    if not is_category(case.data.features[name]):
        return by_neighbours
    return ExplainedVariance(case.outcome)(codes) if len(codes) >= _MIN_ROWS_PER_LEVEL * codes.max() else 0.0


def _restates(case: Case, name: str, share: float) -> bool:
    values = case.numbers[name]
    outcomes = reader_of(case.data.target.goal).outcomes(case.data.y[case.rows])
    is_year = name.isdigit() and len(name) == 4
    if is_year or names.is_period(name) or _EARLIER & {*names.words(name)}:
        return False
    if outcomes is None:
        is_date = case.data.parser.roles[name] == "date"
        return share >= _RESTATES and not is_date and not _only_shares_a_trend(case, name)
    # With many levels it is a finer description, as a country is of its continent.
    if is_category(case.data.features[name]) and values.nunique() > max(_MAX_LEVELS, 2 * outcomes.max() + 2):
        return False
    if share < _RESTATES_CLASS or np.sort(np.bincount(outcomes, minlength=2))[-2] < 8:
        return False
    # With some errors, it must be the target under another name: one value stands for a class.
    table = pd.crosstab(outcomes, values.fillna(np.inf).to_numpy()).to_numpy()
    is_renamed = (table.max(axis=1) >= 0.93 * table.sum(axis=1)).mean() >= 0.5
    return bool(share >= _RESTATES or is_renamed)


def _only_shares_a_trend(case: Case, name: str) -> bool:
    """Two series that both grow restate each other, but their steps from row to row do not."""
    y = pd.DataFrame(case.data.y[:_SERIES_ROWS])[0].to_numpy()
    steps = np.diff(y)
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    if is_sorted or rank_correlation(y[1:], y[:-1]) < 0.9:
        return False
    return rank_correlation(steps, np.diff(as_numbers(case.data.features[name][:_SERIES_ROWS]))) < 0.9


def _filled_for_one_outcome(case: Case) -> dict[str, float]:
    """Return those columns, each with the share of that outcome's rows which it marks."""
    outcomes = reader_of(case.data.target.goal).outcomes(case.data.y[case.rows])
    if outcomes is None:  # As with claims, many rows may have none.
        first = pd.Series(case.outcome[:, 0])
        outcomes = (first > first.min()).to_numpy(int)
        if outcomes.mean() > 0.8:
            return {}
    sizes = np.bincount(outcomes)
    blanks = case.numbers[case.features].isna()
    for name in (name for name in case.features if is_category(case.data.features[name])):
        levels = case.data.features[name].cat.categories
        blanks[name] |= case.numbers[name].isin(np.flatnonzero(levels.str.lower().isin(GAP_WORDS)))
    found = {}
    for name in blanks.columns[blanks.sum().between(_MIN_FILLED, len(blanks) - _MIN_FILLED)]:
        blank = blanks[name].to_numpy()
        for marked, least in ((~blank, _MIN_COVERED), (blank, 0.8)):
            counts = np.bincount(outcomes[marked], minlength=len(sizes))
            commonest, rows = counts.argmax(), counts.sum()
            usual, errors = 1 - sizes[commonest] / len(outcomes), rows - counts.max()
            is_pure = errors <= min(0.05, usual / 8) * rows
            chance = scipy.special.bdtr(errors, rows, usual)
            covered = counts.max() / sizes[commonest]
            if is_pure and chance < _BY_CHANCE and covered >= (least if usual > 0.25 else 0.8):
                found[name] = ExplainedVariance(np.eye(len(sizes))[outcomes][:, [commonest]])(
                    marked.astype(int)
                )
    return found


def _in_test(case: Case, name: str) -> str:
    if case.test is None or not case.cells.find(name):
        return ""
    new = case.test_column(name)
    if new is None:
        return "" if case.test.find(name) else "lacking"
    usual = case.numbers[name].fillna(np.inf).value_counts(normalize=True).iloc[0]
    is_one_value = as_text(new).nunique(dropna=False) == 1
    return "lacking" if is_one_value and usual ** len(new) < 1e-4 else "alike"


def _explained_by(case: Case, others: list[str]) -> tuple[float, bool]:
    """Return the share that the other columns explain together, and whether that is more than chance."""
    from sklearn.ensemble import ExtraTreesRegressor  # Few tables get this far.

    matrix, outcome = case.matrix(others), case.outcome
    if not matrix.shape[1]:
        return 0.0, False
    total, size = (outcome**2).mean(), min(len(outcome), _FOREST_ROWS)
    linear = 1 - (unexplained(matrix, outcome) ** 2).mean() / total
    forest = ExtraTreesRegressor(
        40,
        min_samples_leaf=2,
        max_features=min(matrix.shape[1], 10),
        bootstrap=True,
        oob_score=True,
        random_state=0,
    )
    guesses = forest.fit(matrix[:size], outcome[:size].squeeze()).oob_prediction_.reshape(size, -1)
    trees = 1 - ((outcome[:size] - guesses) ** 2).mean() / (outcome[:size] ** 2).mean()
    strongest = correlations(matrix, outcome).max()
    chance = 2 * scipy.special.ndtr(-strongest * np.sqrt(len(outcome))) * matrix.shape[1] * outcome.shape[1]
    return max(linear, trees), bool((chance < 1e-3 and strongest > 0.1) or trees > 0.05 + 2 / np.sqrt(size))


def _is_honest(case: Case, suspect: _Suspect, others: list[str], by_others: float) -> bool:
    """A leak comes from the target, so it is far ahead of the other columns, and they add nothing."""
    values, left = case.numbers[suspect.name], max(1 - suspect.explained, 0)
    are_numbers = _are_numbers(case)
    is_renamed = not are_numbers and values.nunique() <= case.outcome.shape[1] + 1
    # A quick fit blurs a sharp boundary between classes, and so understates what the others explain.
    slack = 0.005 if are_numbers or is_renamed else 0.15
    if 1 - by_others <= 3 * left + slack and not (is_renamed and left < 1 - _EXACT):
        return True
    if not others or left < 1e-4:
        return False
    # Each row is compared with the next one by the suspect's value.
    order = np.argsort(values.to_numpy(), kind="stable")
    pairs = len(order) // 2
    first, second = order[: 2 * pairs : 2], order[1 : 2 * pairs : 2]
    matrix, differences = case.matrix(others), case.outcome[first] - case.outcome[second]
    if are_numbers:  # The tails would drown the rest.
        differences = normal_scores(differences)
    added = correlations(matrix[first] - matrix[second], differences).max(initial=0)
    return bool(added > 0.25 + 2 / np.sqrt(pairs) and added * np.sqrt(pairs) > 4)
