"""One family's search: what has finished, what is running, and what comes next."""

from harness.fitting.results import Trial, counted, given_up_at
from harness.search.proposer import Proposer
from harness.spaces.family import Family
from harness.spaces.syntax import Config


class Lane:
    def __init__(
        self, family: Family, trials: dict[int, Trial], most: int | None, seed: int, sign: int
    ) -> None:
        self.family = family
        self.trials = trials
        self.running: set[int] = set()
        self.late: dict[int, float] = {}  # By number, the expected seconds of trials that ran out of time.
        self.proposer = Proposer(family, seed, sign)
        self.most = min(limit for limit in (most, self.proposer.size, 10**9) if limit is not None)
        self._configs: dict[int, Config] = {number: trial.config for number, trial in trials.items()}
        self._given_up = given_up_at(trials) is not None
        self._number = 0

    @property
    def successes(self) -> list[Trial]:
        return [trial for trial in counted(self.trials) if trial.status == "ok"]

    @property
    def remaining(self) -> int:
        return 0 if self._given_up else self.most - sum(number < self.most for number in self.trials)

    def next_number(self) -> int | None:
        """None if nothing can start now."""
        while self._number in self.trials or self._number in self.running:
            self._number += 1
        if (
            self._given_up
            or self._number >= self.most
            or not self.proposer.is_ready(self._number, self.trials)
        ):
            return None
        return self._number

    def next_trial(self) -> Trial | None:
        number = self.next_number()
        if number is None:
            return None
        if number not in self._configs:
            config = self.proposer.propose(number, self.trials, list(self._configs.values()))
            if config is None:
                self.most = number
                return None
            self._configs[number] = config
        return Trial(self.family.name, number, self._configs[number])

    def finish(self, trial: Trial) -> None:
        self.running.remove(trial.number)
        if trial.status == "late":
            self.late[trial.number] = trial.seconds
            self._number = min(self._number, trial.number)
        else:
            self.trials[trial.number] = trial
            # A success can settle it too, by filling the gap before failures that finished earlier.
            self._given_up = given_up_at(self.trials) is not None
