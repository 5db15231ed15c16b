"""What a worker knows: the problem, and each fold's matrices, made once and shared through files."""

import hashlib
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from filelock import FileLock
from sklearn.pipeline import Pipeline

from harness.folds import InnerFolds, Rows
from harness.metrics import Array
from harness.recipes.recipe import Recipe
from harness.spaces.family import Family

PROBLEM_FILE = "problem.joblib"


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
        joblib.dump(self, folder / PROBLEM_FILE)

    def preprocessor(self, recipe: Recipe, inner: InnerFolds) -> Pipeline:
        target_type = "auto" if self.rows.goal.classifies else "continuous"
        return recipe.compile(
            self.roles, {"random_state": self.seed, "cv": inner, "target_type": target_type}
        )

    def weights(self, rows: Array) -> Array | None:
        return None if self.rows.weights is None else self.rows.weights[rows]


class Workspace:
    def __init__(self, folder: Path, start_clock: Callable[[], None] = lambda: None) -> None:
        self.folder = folder
        self.start_clock = start_clock  # Tells the coordinator that the time limit counts from now.
        self.deadline = float("inf")  # On the monotonic clock.
        self.problem: Problem = joblib.load(folder / PROBLEM_FILE, mmap_mode="r")

    @cached_property
    def splits(self) -> list[tuple[Array, Array]]:
        """The folds, and last the final fit, which predicts no row."""
        rows = self.problem.rows
        return [*rows.splits(), (np.arange(len(rows.y)), np.arange(0))]

    def reseed(self) -> None:
        """Makes code that draws from the global generators repeatable too."""
        random.seed(self.problem.seed)
        np.random.seed(self.problem.seed)

    def prepare(self, recipe: Recipe, fold: int) -> None:
        self.start_clock()
        file = self._file(recipe, fold)
        if not file.exists():
            # On a full disk nothing is cached, and `matrices` preprocesses again.
            with suppress(OSError), FileLock(file.with_suffix(".lock")):
                if not file.exists():
                    partial = file.with_suffix(".partial")
                    try:
                        joblib.dump(self.preprocess(recipe, fold)[1:], partial)
                        partial.replace(file)
                    finally:
                        partial.unlink(missing_ok=True)

    def matrices(self, recipe: Recipe, fold: int) -> tuple[Any, Any]:
        """The fold's training and predicted rows, ready for an estimator."""
        file = self._file(recipe, fold)
        # Copy-on-write: workers share the pages, and a model that changes its input harms only itself.
        fitted_on, predicted = (
            joblib.load(file, mmap_mode="c") if file.exists() else self.preprocess(recipe, fold)[1:]
        )
        return fitted_on, predicted

    def preprocess(self, recipe: Recipe, fold: int) -> tuple[Pipeline, Any, Any]:
        problem, (train, held_out) = self.problem, self.splits[fold]
        self.reseed()
        inner = problem.rows.inner(train, problem.seed)
        steps = problem.preprocessor(recipe, inner)
        fitted_on = steps.fit_transform(problem.features.iloc[train], problem.rows.y[train])
        inner.forget_rows()
        predicted = steps.transform(problem.features.iloc[held_out]) if len(held_out) else None
        if recipe.declared.output == "dense":
            fitted_on, predicted = (None if part is None else _array(part) for part in (fitted_on, predicted))
        return steps, fitted_on, predicted

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def _file(self, recipe: Recipe, fold: int) -> Path:
        content = recipe.text + "".join(code.source for code in recipe.modules.values())
        return self.folder / f"{hashlib.sha256(content.encode()).hexdigest()[:16]}-{fold}.joblib"


def _array(matrix: Any) -> Any:
    return matrix.to_numpy() if isinstance(matrix, pd.DataFrame) else matrix
