"""Everything that the pages say about a run."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from harness.base.arrays import Array
from harness.base.settings import FEATURE_ROLES
from harness.fitting.results import FinalFit, Trial
from harness.question.constraints import Footprint
from harness.question.rows import Rows
from harness.question.truth import Goal
from harness.report.phrases import baseline_phrase
from harness.report.wording import Wording, wording_of
from harness.stats.ranking import Ranking, Standing
from harness.stats.resampling import comparable
from harness.stats.validation import Validation
from harness.store.conclusion import Conclusion
from harness.store.folder import Folder
from harness.store.manifest import Manifest, RowNames

NOT_ALLOWED = "unconstrained"  # The status of a row that breaks a constraint.


@dataclass(eq=False)
class Entry:
    """A row of the leaderboard."""

    name: str
    status: str
    reason: str = ""
    trials: list[Trial] = field(default_factory=list)
    standing: Standing | None = None
    members: list[Trial] = field(default_factory=list)
    final_fit: FinalFit | None = None  # The first member's.
    shortcuts: frozenset[str] = frozenset()  # Those of all its members' final fits.
    train: float | None = None
    train_rates: dict[str, float] = field(default_factory=dict)  # As the objective's `rates` gives them.
    cv_rates: dict[str, float] = field(default_factory=dict)
    test: float | None = None
    test_failure: str = ""
    kaggle: float | None = None
    submission: bytes | None = None
    footprint: Footprint | None = None
    rival: Standing | None = None  # In place of `standing`, if it breaks a constraint.

    @property
    def seconds(self) -> float:
        return sum(trial.seconds for trial in self.trials)

    def out_of_fold(self, goal: Goal) -> Array:
        assert self.standing
        return self.standing.blend(goal.objective, {trial.key: trial.predictions for trial in self.members})


@dataclass(frozen=True)
class Summary:
    folder: Folder
    manifest: Manifest
    rows: Rows
    names: RowNames
    conclusion: Conclusion
    entries: list[Entry]  # The recommended one first; those with no score last.
    test_rows: int
    labelled_rows: int
    test_range: tuple[float, ...] | None  # Where the first row's test score should fall.
    damage: list[str]
    test_is_weighted: bool
    is_competition: bool
    validation: Validation | None = None  # Of the first row, on labelled test rows.
    groups: pd.DataFrame | None = None  # The content of groups.csv.

    @property
    def goal(self) -> Goal:
        return self.manifest.goal

    @cached_property
    def wording(self) -> Wording:
        return wording_of(self.goal)

    @property
    def ranking(self) -> Ranking | None:
        return self.conclusion.ranking

    @property
    def ranked(self) -> list[tuple[Entry, Standing]]:
        return [(entry, entry.standing) for entry in self.entries if entry.standing]

    @property
    def features(self) -> list[str]:
        return [name for name, role in self.manifest.roles.items() if role.name in FEATURE_ROLES]

    @property
    def has_model(self) -> bool:
        return any(entry.name != "baseline" for entry, _ in self.ranked)

    @property
    def baseline(self) -> float | None:
        return next((standing.estimate for entry, standing in self.ranked if entry.name == "baseline"), None)

    @property
    def baseline_is(self) -> str:
        """What the baseline does, as a phrase."""
        chosen = [trial for entry in self.entries if entry.name == "baseline" for trial in entry.members]
        return baseline_phrase(chosen[0].config if chosen else {}, self.manifest)

    @property
    def own(self) -> list[tuple[Entry, Standing]]:
        """The rows of the models that the user brought."""
        return [(entry, standing) for entry, standing in self.ranked if self.is_own(entry)]

    def is_own(self, entry: Entry) -> bool:
        return entry.name in self.manifest.families and self.manifest.families[entry.name].is_own

    def beats(self, standing: Standing) -> bool:
        """Whether the recommendation is better than this row by more than chance."""
        is_first = standing.name == self.entries[0].name
        return not is_first and min(self.goal.metric.sign * end for end in standing.gap or (0,)) > 0

    @property
    def advised(self) -> tuple[Entry, Standing]:
        """The model of the verdict: the first row or, if that does not beat it, the user's own."""
        is_useful = self.entries[0].name != "baseline"
        return next((row for row in self.own if is_useful and not self.beats(row[1])), self.ranked[0])

    @property
    def passed_over(self) -> list[str]:
        """The rows with a better estimate than the recommended one."""
        values = {entry.name: comparable(s.estimate, self.goal.metric.sign) for entry, s in self.ranked}
        return [name for name, value in values.items() if value > values[self.entries[0].name]]

    @property
    def cheapest_tie(self) -> Entry | None:
        tied = [entry for entry, standing in self.ranked if standing.tied]
        return min(tied, key=lambda entry: sum(trial.seconds for trial in entry.members), default=None)

    @property
    def train_rows(self) -> int:
        """How many rows the `train` scores were measured on."""
        return min((len(e.final_fit.train) for e in self.entries if e.final_fit), default=len(self.rows.y))

    @property
    def test_is_in_range(self) -> bool:
        span, test = self.test_range, self.entries[0].test
        return span is None or test is None or span[0] - 1e-9 <= test <= span[1] + 1e-9

    @property
    def test_is_worse(self) -> bool:
        """Whether the first row's test score is worse than its expected range, by enough to matter."""
        return bool(self.validation and self.validation.is_worse and self.entries[0].test is not None)

    @property
    def baseline_test(self) -> float | None:
        return next((each.test for each in self.entries[1:] if each.name == "baseline"), None)

    @property
    def fails_on_test_rows(self) -> bool:
        """Whether that score is also no better than the baseline's."""
        test, baseline = self.entries[0].test, self.baseline_test
        return (
            self.test_is_worse
            and baseline is not None
            and self.goal.metric.sign * ((test or 0) - baseline) <= 0
        )
