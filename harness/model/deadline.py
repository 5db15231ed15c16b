"""Stops a booster at a deadline, through its library's callbacks, so that it keeps the rounds that it has."""

import time
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any


@dataclass
class Deadline:
    at: float  # On the monotonic clock.
    rounds: int = 0  # How many were finished.
    passed: bool = False

    def share(self, part: float) -> "Deadline":
        """Return the deadline of a fit that may take this part of the time that is left."""
        return Deadline((now := time.monotonic()) + part * (self.at - now))

    def after_round(self) -> bool:
        """Return whether to stop."""
        self.rounds, self.passed = self.rounds + 1, time.monotonic() > self.at
        return self.passed

    def fit(self, library: str, booster: Any, X: Any, y: Any, arguments: dict[str, Any]) -> None:
        if library == "xgboost":
            own = booster.callbacks
            booster.set_params(callbacks=[*(own or ()), self._xgboost()]).fit(X, y, **arguments)
            booster.callbacks = own  # Ours cannot be pickled.
        elif library == "catboost":
            callback = SimpleNamespace(after_iteration=lambda _: not self.after_round())
            booster.fit(X, y, **arguments, callbacks=[callback])
        else:
            booster.fit(X, y, **arguments, callbacks=[self._lightgbm()])

    def _lightgbm(self) -> Any:
        from lightgbm import EarlyStopException

        rounds: list[tuple[float, int, Any]] = []  # Each one's validation loss, number and results.

        def callback(state: Any) -> None:
            loss = -state.iteration  # Without validation rows, the last round is the best.
            if results := state.evaluation_result_list:
                _, _, value, higher_is_better = results[0][:4]
                loss = -value if higher_is_better else value
            rounds.append((loss, state.iteration, results))
            if self.after_round():
                raise EarlyStopException(*min(rounds)[1:])

        return callback

    def _xgboost(self) -> Any:
        from xgboost.callback import TrainingCallback

        # XGBoost's own early stopping, which comes after this, must have seen a round to name the best.
        methods = {"after_iteration": lambda *_: self.after_round() and self.rounds > 1}
        return type("Callback", (TrainingCallback,), methods)()
