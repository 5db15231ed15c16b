"""What workers send back: trials and final fits."""

from dataclasses import dataclass

from harness.metrics import Array
from harness.spaces.syntax import Config

FAILURES_IN_A_ROW = 4


@dataclass(frozen=True)
class Trial:
    family: str
    number: int
    config: Config
    status: str = "ok"  # Or "failed", "timeout", "crashed".
    reason: str = ""
    seconds: float = 0.0
    limit: float | None = None  # The time limit that it ran into.
    cv: float = float("nan")
    kind: str = ""  # What the estimator gave: "probability", "decision" or "number".
    rounds: int | None = None  # Where early stopping ended, on average.
    calibration: list[float] | None = None
    values: Array | None = None  # Probabilities or numbers, in the order of `Rows.predicted`.

    @property
    def key(self) -> str:
        return f"{self.family}#{self.number}"

    @property
    def predictions(self) -> Array:
        assert self.values is not None
        return self.values


def given_up_at(trials: dict[int, Trial]) -> int | None:
    """The last trial that counts. It follows from the numbers, so not from the order of finishing."""
    failures = 0
    for number in range(len(trials)):
        if number not in trials:
            break
        failures = 0 if trials[number].status == "ok" else failures + 1
        if failures == FAILURES_IN_A_ROW:
            return number
    return None


def counted(trials: dict[int, Trial]) -> list[Trial]:
    last = given_up_at(trials)
    return [trials[number] for number in sorted(trials) if last is None or number <= last]


@dataclass(frozen=True)
class Final:
    """What is kept of a final model, apart from the model itself."""

    train: Array
    test: Array | None
    weights: int | None  # Of a linear model.
    zero_weights: int | None
    seconds: float
