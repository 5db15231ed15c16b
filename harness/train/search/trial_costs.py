"""The seconds that a trial should take, with the preprocessing that no earlier trial has done."""

from harness.fitting.results import Proposal, Trial
from harness.spaces.shape import Shape
from harness.train.search.progress import FamilyProgress

_AFTER_ABANDONING = 2  # A trial that ran out of time needs at least so many times what it had.


class TrialCosts:
    def __init__(self, shape: Shape, folds: int, fold_rows: float) -> None:
        self._shape, self._folds, self._fold_rows = shape, folds, fold_rows
        self._timed: dict[tuple[str, int | None], float] = {}  # The recipes that are ready, by sample too.
        self._abandoned: dict[tuple[str, int | None], float] = {}
        self._text_done: dict[int | None, float] = {}  # By sample, the seconds of the work on text.

    def record(self, progress: FamilyProgress, trial: Trial) -> None:
        recipe = trial.config["preprocess"], trial.sample
        if trial.status == "over budget":
            self._abandoned[recipe] = trial.seconds
        elif trial.status == "ok" and trial.family != "baseline":
            declared = progress.family.space.recipes[recipe[0]].declared
            self._timed[recipe] = trial.timings.recipe / declared.column_factor / self._part(trial)
            done = self._shape.text_seconds(declared.output != "sparse")
            self._text_done[trial.sample] = max(done, self._text_done.get(trial.sample, 0))

    def forget_recipes(self) -> None:
        """Their matrices are gone when the command ends."""
        self._timed.clear()
        self._text_done.clear()

    def recipe_seconds(self, progress: FamilyProgress, proposal: Proposal) -> float:
        recipe = proposal.config["preprocess"], proposal.sample
        if recipe in self._timed:
            return 0.0
        declared, timed = progress.family.space.recipes[recipe[0]].declared, self._timed.values()
        seconds = (sum(timed) / len(timed) if timed else self._shape.recipe_seconds) * declared.column_factor
        needed = self._shape.text_seconds(declared.output != "sparse")
        seconds += max(0, needed - self._text_done.get(proposal.sample, 0))
        return max(seconds * self._part(proposal) * self._folds, self._abandoned.get(recipe, 0))

    def fit_seconds(self, progress: FamilyProgress, proposal: Proposal) -> float:
        seconds = progress.expected_seconds(proposal.config)
        if proposal.sample:
            seconds *= proposal.sample / (progress.family.sample or self._fold_rows)
        return max(seconds, _AFTER_ABANDONING * progress.over_budget.get(proposal.number, 0))

    def _part(self, proposal: Proposal) -> float:
        return min(1, (proposal.sample or self._fold_rows) / self._fold_rows)
