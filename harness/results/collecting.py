"""Collects a stored run's results for the report: the ranking, the test scores and the submissions."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count
from harness.fitting.results import FinalFit, Trial, counted, given_up_at, joint_footprint
from harness.prepare.labels import load_labels
from harness.prepare.titanic import is_titanic
from harness.question.truth import Truth
from harness.report.render.csv import csv_text
from harness.report.sections.constraints import past_limit
from harness.report.summary import NOT_ALLOWED, Entry, Summary
from harness.results.stored import StoredRun
from harness.stats.fairness import group_rates
from harness.stats.gaps import with_gaps
from harness.stats.ranking import Standing
from harness.stats.resampling import Expectation, expected_range
from harness.stats.validation import Validation, validate
from harness.store.conclusion import Conclusion
from harness.store.kaggle import content_key, recorded_scores
from harness.store.log import Log
from harness.store.manifest import load_arrays
from harness.store.models import load_final_fit
from harness.store.sample import load_sample
from harness.store.verdicts import rank_allowed


def collect(run: StoredRun) -> Summary:
    return _Collector(run).summary()


class _Collector:
    def __init__(self, run: StoredRun) -> None:
        self.run, self.folder, self.manifest = run, run.folder, run.manifest
        self.rows, self.trials = run.rows, run.trials
        self.test = load_arrays(run.folder, run.manifest, "test_rows")
        self.labels, self.recorded = load_labels(run.folder, run.manifest), recorded_scores(run.folder)
        counted_trials = (trial for family in self.trials.values() for trial in counted(family))
        self.successes = {trial.key: trial for trial in counted_trials if trial.status == "ok"}
        self._test_predictions: dict[str, Array] = {}

    def summary(self) -> Summary:
        conclusion, metric = self._conclusion(), self.rows.goal.metric
        ranking = conclusion.ranking
        entries = [self._ranked(standing) for standing in ranking.standings] if ranking else []
        unranked = sorted(self.trials.keys() - {entry.name for entry in entries})
        others = [
            self._not_allowed(name, conclusion) or self._unranked(name, conclusion) for name in unranked
        ]
        entries += sorted(
            others, key=lambda each: -metric.sign * each.rival.estimate if each.rival else np.inf
        )
        test_rows, test_range, validation = len(self.test["ids"]) if self.test else 0, None, None
        scored_rows = len(self.labels.rows) if self.labels else test_rows
        if ranking and test_rows:
            figures = ranking.expected(ranking.standings[0])
            validation = self._validation(ranking.standings[0], figures)
            trained = self.rows.interval_rows
            test_range = (
                validation.expected if validation else expected_range(figures, metric, trained, scored_rows)
            )
        return Summary(
            self.folder,
            self.run.sendable_manifest,
            self.rows,
            self.run.rows_and_names[1],
            conclusion,
            entries,
            test_rows,
            scored_rows if self.labels else 0,
            test_range,
            self.run.damage,
            bool(self.labels and self.labels.weights is not None),
            self._is_competition(),
            validation,
            self._groups(ranking.standings[0]) if ranking else None,
        )

    def _groups(self, first: Standing) -> pd.DataFrame | None:
        protected = load_sample(self.folder, self.manifest, only_random=False, name="protected")
        if protected:
            return with_gaps(
                group_rates(protected.table, self.run.held_out(first, [])), self.run.settings.reference
            )
        lines = self.run.conclusion and self.run.conclusion.groups
        return with_gaps(pd.DataFrame(lines), self.run.settings.reference) if lines else None

    def _not_allowed(self, name: str, conclusion: Conclusion) -> Entry | None:
        record, trials = self.manifest.families[name], counted(self.trials[name])
        free, constraints = conclusion.unconstrained, self.manifest.constraints
        rival = next((each for each in free.standings if each.name == name), None) if free else None
        if record.why_not_allowed:
            return Entry(name, NOT_ALLOWED, record.why_not_allowed, trials, rival=rival)
        sizes, overhead = [trial.footprint for trial in trials if trial.footprint], self.manifest.overhead
        if not (sizes and overhead and self.manifest.room) or name in conclusion.failures:
            return None
        closest = min(map(overhead.plus, sizes), key=constraints.excess)
        return Entry(
            name, NOT_ALLOWED, past_limit(constraints, closest), trials, rival=rival, footprint=closest
        )

    def _validation(self, first: Standing, figures: Expectation) -> Validation | None:
        if not self.labels or first.name not in self._test_predictions:
            return None
        features = pd.DataFrame()
        with suppress(InputError):  # Only the slices need the samples.
            sample = load_sample(self.folder, self.manifest, only_random=False, name="test_sample")
            features = sample.table[self.run.sliced_columns] if sample and self.run.sample else features
        new = self.labels.beside(
            self.rows.goal, self._test_predictions[first.name], first.threshold, features
        )
        return validate(self.run.held_out(first, list(features.columns)), figures, new)

    def _is_competition(self) -> bool:
        checks = self.manifest.settings.get("checks")
        return bool(
            self.recorded
            or "sample_submission" in self.manifest.copies
            or is_titanic(checks and Path(checks))
        )

    def _conclusion(self) -> Conclusion:
        """Return the stored one; after an interrupted search or damage, a ranking of the trials at hand."""
        stored = self.run.conclusion or Conclusion()
        members = (
            {key for each in stored.ranking.standings for key in each.members} if stored.ranking else set()
        )
        if members and members <= self.successes.keys() and not self.run.damage:
            return stored
        usable: dict[str, list[Trial]] = {}
        for trial in self.successes.values():
            if trial.family not in stored.failures and self.manifest.families[trial.family].status == "ok":
                usable.setdefault(trial.family, []).append(trial)
        return Conclusion(ranking=rank_allowed(usable, self.rows, self.manifest), failures=stored.failures)

    def _ranked(self, standing: Standing) -> Entry:
        goal, threshold, trials = self.rows.goal, standing.threshold, self.trials.get(standing.name, {})
        members = [self.successes[key] for key in standing.members]
        entry = Entry(standing.name, "ok", "", counted(trials), standing, members)
        entry.cv_rates = goal.objective.rates(self.rows.truth, entry.out_of_fold(goal), threshold)
        if given_up_at(trials) is not None:
            entry.reason = self._traced(
                f"its search ended after failures in a row: {entry.trials[-1].reason}"
            )
        fits = {
            key: found
            for key in standing.members
            if (found := load_final_fit(self.folder, self.manifest, key))
        }
        if len(fits) < len(members):
            return entry
        entry.final_fit = fits[members[0].key]
        if self.manifest.overhead and all(each.footprint for each in fits.values()):
            entry.footprint = self.manifest.overhead.plus(joint_footprint(fits.values()))
            shared = self.manifest.text_model and self.manifest.text_model.footprint
            if shared and any(each.embeds for each in fits.values()):
                entry.footprint = entry.footprint.plus(shared)
        entry.shortcuts = frozenset(each.shortcut for each in fits.values())
        truth, train = self._on_training_rows(standing, fits)
        entry.train = score if np.isfinite(score := truth.score(train, threshold)) else None
        entry.train_rates = goal.objective.rates(truth, train, threshold)
        entry.test_failure = next((each.test_failure for each in fits.values() if each.test_failure), "")
        if self.test and self.manifest.form and not entry.test_failure:
            test = self._test_predictions[standing.name] = standing.blend(
                goal.objective, {key: np.asarray(fit.test) for key, fit in fits.items()}
            )
            entry.test = self.labels.score(goal, test, threshold) if self.labels else None
            table = self.manifest.form.fill(
                goal.objective, self.test["submitted_ids"], test[self.test["order"]], threshold
            )
            # A competition needs its exact headers. As objects, numbers are written the same, and faster.
            is_dictated = "sample_submission" in self.manifest.copies
            entry.submission = csv_text(
                table.astype(object), as_read=table.columns, keeps_header=is_dictated
            ).encode()
            entry.kaggle = self.recorded.get(content_key(entry.submission))
        return entry

    def _on_training_rows(self, standing: Standing, fits: dict[str, FinalFit]) -> tuple[Truth, Array]:
        rows, size = self.rows, min(len(fit.train) for fit in fits.values())
        sample = rows.train_sample(size)
        # Members that different commands fitted can have samples of different sizes.
        parts = {
            key: fit.train[np.searchsorted(rows.train_sample(len(fit.train)), sample)]
            for key, fit in fits.items()
        }
        return rows.unsplit_truth.take(sample), standing.blend(rows.objective, parts)

    def _unranked(self, name: str, conclusion: Conclusion) -> Entry:
        record, trials = self.manifest.families[name], counted(self.trials[name])
        if record.status != "ok":
            status, reason = record.status, record.reason
        elif name in conclusion.failures:
            status, reason = conclusion.failures[name]
        elif trials:
            status = trials[0].status
            reason = f"{count(len(trials), 'trial')}, none finished: {trials[0].reason}"
        elif name in conclusion.time_needed:
            status = "skipped"
            reason = f"left out: the time budget ran out; about --time {conclusion.time_needed[name]} adds it"
        else:
            status = "skipped"
            reason = (
                "left out: the time budget ran out, or the search was stopped, before its first trial ended"
            )
        return Entry(name, status, reason if status == "skipped" else self._traced(reason), trials)

    def _traced(self, reason: str) -> str:
        log = Log(self.folder.path).path
        return f"{reason} (details in {log.name})" if log.exists() else reason
