"""Gathers everything that the pages say about a stored run. It renders nothing and fits nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from harness.errors import count, listing
from harness.fitting.results import Final, Trial, counted, given_up_at
from harness.folds import Rows
from harness.metrics import Array, Goal, Truth
from harness.scoring import Labels, load_labels
from harness.stats.ranking import Ranking, Standing, rank
from harness.stats.resampling import widening
from harness.store.finish import Finish, load_finish
from harness.store.folder import Folder
from harness.store.kaggle import content_key, recorded_scores
from harness.store.manifest import Manifest, TestRows, load_arrays, load_manifest, load_rows
from harness.store.models import load_final
from harness.store.trials import load_trials


@dataclass
class Entry:
    """A row of the leaderboard."""

    name: str
    status: str
    reason: str = ""
    trials: list[Trial] = field(default_factory=list)
    standing: Standing | None = None
    members: list[Trial] = field(default_factory=list)
    final: Final | None = None  # The first member's.
    train: float | None = None
    train_precision: float | None = None
    train_recall: float | None = None
    test: float | None = None
    kaggle: float | None = None
    submission: bytes | None = None

    @property
    def seconds(self) -> float:
        return sum(trial.seconds for trial in self.trials)

    def out_of_fold(self, goal: Goal) -> Array:
        assert self.standing
        return self.standing.combine(goal, {trial.key: trial.predictions for trial in self.members})


@dataclass(frozen=True)
class Summary:
    folder: Folder
    manifest: Manifest
    rows: Rows
    ids: Array | None
    finish: Finish
    entries: list[Entry]  # Best first; those with no score last.
    test_rows: int
    labels: Labels | None
    damage: list[str]

    @property
    def goal(self) -> Goal:
        return self.manifest.goal

    @property
    def ranking(self) -> Ranking | None:
        return self.finish.ranking

    @property
    def ranked(self) -> list[tuple[Entry, Standing]]:
        return [(entry, entry.standing) for entry in self.entries if entry.standing]

    @property
    def has_model(self) -> bool:
        return any(entry.name != "baseline" for entry, _ in self.ranked)

    @property
    def baseline(self) -> float | None:
        return next((standing.estimate for entry, standing in self.ranked if entry.name == "baseline"), None)

    @property
    def cheapest_tie(self) -> Entry | None:
        tied = [entry for entry, standing in self.ranked if standing.tied]
        return min(tied, key=lambda entry: sum(trial.seconds for trial in entry.members), default=None)

    @property
    def test_range(self) -> tuple[float, float] | None:
        """Where the first-ranked model's score on the test file's number of rows should fall."""
        if not (self.ranking and self.test_rows):
            return None
        factor = widening(
            len(np.unique(self.rows.predicted)), len(self.labels.rows) if self.labels else self.test_rows
        )
        ends = self.ranking.estimate + factor * (
            np.array([self.ranking.low, self.ranking.high]) - self.ranking.estimate
        )
        low, high = ends.clip(self.goal.metric.low, self.goal.metric.high).tolist()
        return low, high

    @cached_property
    def warnings(self) -> list[str]:
        return [*self._verdict_warnings(), *self.manifest.warnings, *self.damage]

    def _verdict_warnings(self) -> Iterator[str]:
        if not self.has_model:
            yield "No model could be fitted."
        elif self.ranking and not self.ranking.beats_baseline:
            yield (
                "Nothing beats the baseline: no model is measurably better than one that ignores every "
                "column."
            )
        span, test = self.test_range, self.entries[0].test
        if span and test is not None and not span[0] - 1e-9 <= test <= span[1] + 1e-9:
            yield (
                "The test score is outside the expected range. The test rows may differ from the training "
                "rows."
            )
        if self.ranked and self.goal.metric_name in ("rmse", "r2"):
            truth = self.rows.truth
            squares = np.sort(truth.weights * (self.entries[0].out_of_fold(self.goal) - truth.y) ** 2)
            worst = squares[-max(2, len(squares) // 100) :].sum() / (squares.sum() or 1)
            if worst > 0.3 and len(squares) >= 50:
                yield (
                    f"Errors are heavy-tailed: the worst few rows make {worst:.0%} of the squared error, so "
                    "the interval may be too narrow. --metric mae is steadier."
                )
        if self.rows.groups is not None and (groups := len(np.unique(self.rows.groups))) < 20:
            yield f"There are only {groups} groups, so the interval may be too narrow."
        if broken := [f"{e.name} ({e.status})" for e in self.entries if e.status not in ("ok", "skipped")]:
            yield f"No result for {listing(broken)}. The reasons are below the table."
        if unfitted := [entry.name for entry, _ in self.ranked if entry.final is None]:
            yield (
                f"Left out for lack of time, or not finished: the final fit of {listing(unfitted)}. "
                "`harness search --out` with this folder makes it."
            )

    def table(self) -> pd.DataFrame:
        """The content of leaderboard.csv."""
        table = pd.DataFrame([self._line(place, entry) for place, entry in enumerate(self.entries, 1)])
        types: dict[str, Any] = dict.fromkeys(table.loc[:, "train":"seconds"].columns, float)
        return table.astype(
            types | {"rank": "Int64", "trials": "Int64", "tied_with_best": "boolean", "zero_weights": "Int64"}
        )

    def _line(self, place: int, entry: Entry) -> dict[str, Any]:
        standing = entry.standing
        is_blend = entry.name == "ensemble"
        config = dict(entry.members[0].config) if entry.members and not is_blend else {}
        return {
            "rank": standing and place,
            "model": entry.name,
            "status": entry.status,
            "metric": self.goal.metric_name,
            "train": entry.train,
            "train_precision": entry.train_precision,
            "train_recall": entry.train_recall,
            "cv": standing and standing.cv,
            "estimate": standing and standing.estimate,
            "estimate_low": standing and standing.low,
            "estimate_high": standing and standing.high,
            "tied_with_best": standing and standing.tied,
            "test": entry.test,
            "kaggle": entry.kaggle,
            "trials": None if is_blend else len(entry.trials),
            "seconds": None if is_blend else round(entry.seconds, 3),
            "recipe": config.pop("preprocess", None),
            "parameters": ", ".join(f"{name}={value}" for name, value in config.items()) or None,
            "threshold": standing and standing.threshold,
            "zero_weights": entry.final.zero_weights if entry.final and not is_blend else None,
            "reason": entry.reason or None,
        }


def summarise(folder: Folder) -> Summary:
    manifest = load_manifest(folder)
    rows, ids = load_rows(folder, manifest)
    damage: list[str] = []
    stored = {name: load_trials(folder, record, damage.append) for name, record in manifest.families.items()}
    trials = {name: counted(family) for name, family in stored.items()}
    successes = {name: [trial for trial in family if trial.status == "ok"] for name, family in trials.items()}
    by_key = {trial.key: trial for family in successes.values() for trial in family}
    finish = load_finish(folder) or Finish()
    if (
        damage
        or not finish.ranking
        or any(s.members.keys() - by_key.keys() for s in finish.ranking.standings)
    ):
        usable = {
            n: f
            for n, f in successes.items()
            if n not in finish.failures and manifest.families[n].status == "ok"
        }
        finish = Finish(ranking=rank(usable, rows), failures=finish.failures)

    arrays = load_arrays(folder, manifest, "test_rows")
    test_rows = arrays and TestRows(arrays["ids"], arrays["submitted_ids"], arrays["order"])
    labels, recorded = load_labels(folder, manifest), recorded_scores(folder)
    entries = []
    for standing in finish.ranking.standings if finish.ranking else ():
        members = [by_key[key] for key in standing.members]
        entry = Entry(standing.name, "ok", "", trials.get(standing.name, []), standing, members)
        if given_up_at(stored.get(entry.name, {})) is not None:
            entry.reason = f"its search ended early, after failures in a row: {entry.trials[-1].reason}"
        finals = {key: final for key in standing.members if (final := load_final(folder, manifest, key))}
        if len(finals) == len(members):
            _score_final(entry, standing, finals, rows, labels)
            if test_rows and manifest.form:
                predictions = _test_predictions(standing, finals, rows.goal)[test_rows.order]
                table = manifest.form.fill(
                    rows.goal, test_rows.submitted_ids, predictions, standing.threshold
                )
                entry.submission = table.to_csv(index=False, lineterminator="\n").encode()
                entry.kaggle = recorded.get(content_key(entry.submission))
        entries.append(entry)
    ranked = {entry.name for entry in entries}
    entries += [_unranked(name, manifest, finish, trials[name]) for name in sorted(trials.keys() - ranked)]
    return Summary(
        folder, manifest, rows, ids, finish, entries, len(test_rows.ids) if test_rows else 0, labels, damage
    )


def _test_predictions(standing: Standing, finals: dict[str, Final], goal: Goal) -> Array:
    return standing.combine(
        goal, {key: final.test for key, final in finals.items() if final.test is not None}
    )


def _score_final(
    entry: Entry, standing: Standing, finals: dict[str, Final], rows: Rows, labels: Labels | None
) -> None:
    goal = rows.goal
    entry.final = next(iter(finals.values()))
    fitted = standing.combine(goal, {key: final.train for key, final in finals.items()})
    truth = Truth.plain(goal, rows.y, rows.weights)
    entry.train = truth.score(fitted, standing.threshold)
    if goal.classifies:
        entry.train_precision, entry.train_recall = truth.precision_and_recall(fitted, standing.threshold)
    if labels:
        entry.test = labels.score(goal, _test_predictions(standing, finals, goal), standing.threshold)


def _unranked(name: str, manifest: Manifest, finish: Finish, trials: list[Trial]) -> Entry:
    record = manifest.families[name]
    if record.status != "ok":
        return Entry(name, record.status, record.reason, trials)
    if name in finish.failures:
        return Entry(name, *finish.failures[name], trials)
    if trials:
        return Entry(
            name,
            trials[0].status,
            f"{count(len(trials), 'trial')}, none finished: {trials[0].reason}",
            trials,
        )
    return Entry(
        name,
        "skipped",
        "left out: the time budget ran out, or the search was stopped, before its first trial ended",
    )
