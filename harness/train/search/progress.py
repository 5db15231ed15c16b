"""One family's search: what has finished, what is running, and what comes next."""

import numpy as np

from harness.fitting.results import Proposal, Trial, counted, given_up_at
from harness.spaces.family import Family
from harness.spaces.syntax import Config
from harness.train.search.proposer import Proposer

_CAUTIOUS_PERCENTILE = 70  # A trial that is abandoned costs more than one that is never started.


class FamilyProgress:
    def __init__(
        self, family: Family, trials: dict[int, Trial], quota: int | None, seed: int, sign: int
    ) -> None:
        self.family, self.trials = family, trials
        self.running: set[int] = set()
        self.over_budget: dict[int, float] = {}  # By number, the expected seconds of abandoned trials.
        self.proposer = Proposer(family, seed, sign)
        self.quota = min(limit for limit in (quota, self.proposer.size, 10**9) if limit is not None)
        self.is_counted = quota is not None  # The number of trials is given, and not left to a budget.
        self._configs: dict[int, Config] = {number: trial.config for number, trial in trials.items()}
        self._given_up = given_up_at(trials) is not None
        self._number = 0

    @property
    def successes(self) -> list[Trial]:
        return [trial for trial in counted(self.trials) if trial.status == "ok"]

    @property
    def remaining(self) -> int:
        return 0 if self._given_up else self.quota - sum(number < self.quota for number in self.trials)

    def next_number(self) -> int | None:
        """Return None if no trial can start now."""
        while self._number in self.trials or self._number in self.running:
            self._number += 1
        is_open = not self._given_up and self._number < self.quota
        return self._number if is_open and self.proposer.is_ready(self._number, self.trials) else None

    def propose(self) -> Proposal | None:
        """Return the same proposal until its number is added to `running`."""
        number = self.next_number()
        if number is None:
            return None
        if number not in self._configs:
            config = self.proposer.propose(number, self.trials, list(self._configs.values()))
            if config is None:
                self.quota = number
                return None
            self._configs[number] = config
        return Proposal(self.family.name, number, self._configs[number], sample=self.family.sample)

    def expected_seconds(self, config: Config) -> float:
        """Return a trial's likely time: declared at first, then scaled from the family's own trials."""
        family = self.family
        timed = [t for t in self.trials.values() if t.status != "failed" and t.sample == family.sample]
        rates = [trial.seconds / family.relative_cost(trial.config) for trial in timed]
        typical = float(np.percentile(rates, _CAUTIOUS_PERCENTILE)) if rates else family.first_trial_seconds
        return typical * family.relative_cost(config)

    def record(self, trial: Trial) -> None:
        self.running.remove(trial.number)
        if trial.status == "over budget":
            self.over_budget[trial.number] = trial.seconds
            self._number = min(self._number, trial.number)
        else:
            self.trials[trial.number] = trial
            # A success can end the search too, by filling the gap before failures that finished earlier.
            self._given_up = given_up_at(self.trials) is not None
