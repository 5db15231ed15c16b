"""A toy kind of question, whole in one file: a number that is known only to lie between two columns.

The target has two parts, `y` and `high`. A prediction is right if it lies between them.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from harness.model.base_learner import Learner
from harness.question.kind import Objective
from harness.question.metrics import loss_metric, mean_of_sums
from harness.question.truth import Goal
from harness.report.render.content import Heading
from harness.report.wording import Wording
from harness.tables.dataset.target import Target, TargetReader
from harness.tables.typed.columns import Column


def _misses(truth, predictions):
    return truth.sums(np.abs(truth.objective.residuals(predictions, truth.y)), 1)


@dataclass(frozen=True)
class Bracket(Objective):
    metrics: ClassVar = {
        "miss": loss_metric("miss", "numbers", _misses, mean_of_sums, meaning="is how far out")
    }
    reader = f"{__name__}.BracketReader"
    learner = f"{__name__}.MiddleLearner"
    wording = f"{__name__}.BracketWording"
    outcome_columns = ("high",)

    def recipe_target(self, y, metadata):
        return y.mean(axis=1)

    def perfect(self, y):
        return y.mean(axis=1)

    def columns(self, target):
        return {f"{target}_inside": "number"}

    def residuals(self, predictions, y):
        return predictions.clip(y[:, 0], y[:, 1]) - predictions

    def blend_errors(self, predictions, y):
        return self.residuals(predictions, y)[:, None]

    def predicted_and_observed(self, predictions, y):
        return {"middle": (predictions, y.mean(axis=1))}

    def by_group(self, predictions, y, threshold):
        return {"share_inside": self.residuals(predictions, y) == 0}


def _ends(cells, name):
    columns = [Column(each, "number").read(cells, None, []) for each in (name, "high")]
    return pd.concat(columns, axis=1).dropna()


class BracketReader(TargetReader):
    @classmethod
    def read(cls, asked):
        return Target(Goal(Bracket(), "miss"), _ends(asked.cells, asked.name), asked.reason)

    def true_values(self, cells, parser, warnings):
        return _ends(cells, parser.target)


class MiddleLearner(Learner):
    kind_ = "number"

    def _encode(self, y):
        return y.mean(axis=1)

    def _decoded_output(self, X):
        return self._output("predict", X)


class BracketWording(Wording):
    def sections(self, summary):
        residuals = self.objective.residuals(summary.entries[0].out_of_fold(self.goal), summary.rows.truth.y)
        yield Heading(f"{np.mean(residuals == 0):.0%} of the predictions lie inside")
