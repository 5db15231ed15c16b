"""What a worker knows: the problem, and each fold's matrices, made once and shared through files."""

import hashlib
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from sklearn.pipeline import Pipeline

from harness.fitting import mapped
from harness.fitting.results import Proposal
from harness.folds import InnerFolds, Rows
from harness.metrics import Array
from harness.recipes.objects import resolve
from harness.recipes.recipe import Recipe
from harness.spaces.family import Family

PROBLEM_FILE = "problem.bin"


@dataclass(frozen=True)
class Problem:
    """All that is sent to workers. It holds no test labels."""

    features: pd.DataFrame
    roles: dict[str, str]
    rows: Rows
    seed: int
    families: dict[str, Family]
    test: pd.DataFrame | None = None

    def save(self, folder: Path) -> None:
        mapped.save(self, folder / PROBLEM_FILE)

    def inner(self, rows: Array) -> InnerFolds:
        return self.rows.inner(rows, self.seed)

    def weights(self, rows: Array) -> Array | None:
        return None if self.rows.weights is None else self.rows.weights[rows]


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.start_clock: Callable[[], None] = lambda: None  # The time limit counts from its last call.
        self.deadline = float("inf")  # On the monotonic clock.
        self.problem: Problem = mapped.load(folder / PROBLEM_FILE)
        self.splits = list(self.problem.rows.splits())

    def recipe(self, proposal: Proposal) -> Recipe:
        """Returns its recipe, and imports its estimator, so that the import counts against no time limit."""
        family = self.problem.families[proposal.family]
        resolve(family.estimator, family.space.modules)
        return family.space.recipes[proposal.config["preprocess"]]

    def reseed(self) -> None:
        """Makes code that draws from the global generators repeatable too."""
        random.seed(self.problem.seed)
        np.random.seed(self.problem.seed)

    def prepare(self, recipe: Recipe, fold: int) -> None:
        """Caches the fold's matrices, unless another worker has."""
        self.start_clock()
        file = self._file(recipe, fold)
        if not file.exists():
            # On a full disk nothing is cached, and `matrices` preprocesses again.
            with suppress(OSError), FileLock(file.with_suffix(".lock")):
                if not file.exists():
                    partial = file.with_suffix(".partial")
                    try:
                        mapped.save(self._preprocess(recipe, fold), partial)
                        partial.replace(file)
                    finally:
                        partial.unlink(missing_ok=True)

    def matrices(self, recipe: Recipe, fold: int) -> tuple[Any, Any]:
        """Returns the fold's training and predicted rows, ready for an estimator."""
        file = self._file(recipe, fold)
        return mapped.load(file) if file.exists() else self._preprocess(recipe, fold)

    def fit_recipe(self, recipe: Recipe, train: Array) -> tuple[Pipeline, Any]:
        """Returns the steps fitted on these rows, and the rows' matrix."""
        problem, inner = self.problem, self.problem.inner(train)
        self.reseed()
        target_type = "auto" if problem.rows.goal.classifies else "continuous"
        offered = {"random_state": problem.seed, "cv": inner, "target_type": target_type}
        steps = recipe.compile(problem.roles, offered)
        matrix = steps.fit_transform(problem.features.iloc[train], problem.rows.y[train])
        inner.forget_rows()
        return steps, _as_declared(recipe, matrix)

    def _preprocess(self, recipe: Recipe, fold: int) -> tuple[Any, Any]:
        train, predicted = self.splits[fold]
        steps, matrix = self.fit_recipe(recipe, train)
        return matrix, _as_declared(recipe, steps.transform(self.problem.features.iloc[predicted]))

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def _file(self, recipe: Recipe, fold: int) -> Path:
        content = recipe.text + "".join(code.source for code in recipe.modules.values())
        return self.folder / f"{hashlib.sha256(content.encode()).hexdigest()[:16]}-{fold}.bin"


def _as_declared(recipe: Recipe, matrix: Any) -> Any:
    is_dense = recipe.declared.output == "dense"
    return matrix.to_numpy() if is_dense and isinstance(matrix, pd.DataFrame) else matrix
