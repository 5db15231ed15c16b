"""Stops a booster or a network at a deadline, so that it keeps the rounds that it has."""

import time
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from harness.spaces.syntax import EarlyStopping

# LightGBM's time to predict depends on its trees' shapes and on the processor's cache, so it is measured.
_PROBE_ROWS, _FIRST_PROBE, _PROBE_MARGIN = 300, 32, 1.3


@dataclass
class Deadline:
    at: float  # On the monotonic clock.
    rows: int = 0  # How many rows the model must also have predicted by then.
    rounds: int = 0  # How many were finished.
    passed: bool = False

    def share(self, part: float) -> "Deadline":
        """Return the deadline of a fit that may take this part of the time that is left."""
        return Deadline((now := time.monotonic()) + part * (self.at - now), self.rows)

    def after_round(self, predicting: float = 0.0) -> bool:
        """Return whether to stop, if each round adds so many seconds of `predicting`."""
        self.rounds += 1
        self.passed = time.monotonic() + self.rounds * predicting > self.at
        return self.passed

    def fit(self, stopping: EarlyStopping, model: Any, X: Any, y: Any, arguments: dict[str, Any]) -> None:
        if stopping.callback == "seconds":
            model.fit(X, y, **arguments, seconds=self.at - time.monotonic())
            self.rounds = getattr(model, stopping.best) or 0
            self.passed = bool(self.rounds)
        elif stopping.callback == "xgboost":
            own = model.callbacks
            model.set_params(callbacks=[*(own or ()), self._xgboost()]).fit(X, y, **arguments)
            model.callbacks = own  # Ours cannot be pickled.
        elif stopping.callback == "catboost":
            callback = SimpleNamespace(after_iteration=lambda _: not self.after_round())
            model.fit(X, y, **arguments, callbacks=[callback])
        else:
            model.fit(X, y, **arguments, callbacks=[self._lightgbm(X[:_PROBE_ROWS])])

    def _lightgbm(self, probe: Any) -> Any:
        from lightgbm import EarlyStopException

        rounds: list[tuple[float, int, Any]] = []  # Each one's validation loss, number and results.
        predicting, next_probe = 0.0, _FIRST_PROBE

        def callback(state: Any) -> None:
            nonlocal predicting, next_probe
            if self.rows and self.rounds == next_probe:
                start = time.monotonic()
                state.model.predict(probe, num_threads=1)
                per_row = (time.monotonic() - start) / probe.shape[0]
                predicting, next_probe = _PROBE_MARGIN * per_row * self.rows / self.rounds, 2 * next_probe
            loss = -state.iteration  # Without validation rows, the last round is the best.
            if results := state.evaluation_result_list:
                _, _, value, higher_is_better = results[0][:4]
                loss = -value if higher_is_better else value
            rounds.append((loss, state.iteration, results))
            if self.after_round(predicting):
                raise EarlyStopException(*min(rounds)[1:])

        return callback

    def _xgboost(self) -> Any:
        from xgboost.callback import TrainingCallback

        # XGBoost's own early stopping, which comes after this, must have seen a round to name the best.
        methods = {"after_iteration": lambda *_: self.after_round() and self.rounds > 1}
        return type("Callback", (TrainingCallback,), methods)()
