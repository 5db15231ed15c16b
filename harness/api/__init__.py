"""The Python interface."""

from harness.api.comparing import compare
from harness.api.estimators import Classifier, Regressor
from harness.api.one_target import Run
from harness.api.opening import diff, load
from harness.api.scoring import score

__all__ = ["Classifier", "Regressor", "Run", "compare", "diff", "load", "score"]
