"""What a worker knows: the problem, and each fold's matrices, made once and shared through files."""

import io
import json
import random
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.base.arrays import Array
from harness.base.pickling import PortablePickler, loads_with
from harness.base.usercode import Code
from harness.fitting import mapped
from harness.fitting.cache import StepCache, cached
from harness.fitting.choosing import choose_columns, choose_summaries
from harness.fitting.footprints import footprint_of
from harness.fitting.results import Proposal, Timings
from harness.fitting.table import TrainingTable
from harness.model.base_learner import Learner
from harness.model.deadline import Deadline
from harness.question.constraints import Footprint
from harness.question.folds import InnerFolds
from harness.recipes.encoder import Embedded, SharedEncoder, placeholder
from harness.recipes.objects import resolve
from harness.recipes.recipe import Recipe
from harness.recipes.steps import NoCache
from harness.spaces.family import Family
from harness.spaces.syntax import WEIGHTS

PROBLEM_FILE = "problem.bin"


@dataclass(frozen=True, kw_only=True)
class Problem(TrainingTable):
    """All that is sent to workers."""

    seed: int
    families: dict[str, Family]
    keep_from: float  # From so many seconds, a trial's last fold sends back its model.
    train_rows: int  # How many rows a final model's `train` score is measured on.
    samples_are_tables: bool = False  # A proposal's sample then stands for a smaller table, of whole groups.
    embedded: Embedded | None = None  # The training and test texts.

    def save(self, folder: Path) -> None:
        mapped.save(self, folder / PROBLEM_FILE)

    def inner(self, rows: Array) -> InnerFolds:
        return self.rows.inner(rows, self.seed)

    def learner(self, proposal: Proposal, rows: Array) -> Learner:
        """Return the proposal's unfitted learner, whose inner folds are those of these training rows."""
        objective, family = self.rows.objective, self.families[proposal.family]
        made_by = resolve_name(objective.learner_of(proposal.config))
        learner: Learner = made_by(family, proposal.config, objective.learned, self.inner(rows))
        learner.asked = objective
        return learner

    def fit(self, learner: Learner, matrix: Any, rows: Array, deadline: Deadline | None) -> None:
        y, weights = self.rows.objective.fitted_on(self.rows.y[rows], self.rows.metadata.take(rows))
        learner.fit(matrix, y, weights, deadline)
        learner.inner.forget_rows()


@dataclass(frozen=True)
class PreparedFold:
    train: Any  # The matrices, ready for an estimator.
    predicted: Any
    timings: Timings = field(default_factory=Timings)
    steps: bytes | None = None
    footprint: Footprint | None = None  # Of the fitted steps.


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.start_clock: Callable[[], None] = lambda: None  # The time limit counts from its last call.
        self.deadline = float("inf")  # On the monotonic clock.
        self.problem: Problem = mapped.load(folder / PROBLEM_FILE)
        self.splits = list(self.problem.rows.splits())
        self.step_cache = StepCache(folder)
        self.encoder = self.problem.embedded and SharedEncoder(self.problem.embedded)

    def loads(self, pickled: bytes) -> Any:
        """Unpickle fitted steps, so that they share their work again."""
        return loads_with(pickled, {NoCache: lambda: self.step_cache, placeholder: lambda: self.encoder})

    def recipe(self, proposal: Proposal) -> Recipe:
        """Return its recipe, and import its estimator, so that the import counts against no time limit."""
        family = self.problem.families[proposal.family]
        made_by = resolve(family.estimator, family.space.modules)
        if family.is_pretrained and hasattr(made_by, "load"):
            made_by.load(family.fixed[WEIGHTS])
        return family.space.recipes[proposal.config["preprocess"]]

    def reseed(self) -> None:
        """Make code that draws from the global generators repeatable too."""
        random.seed(self.problem.seed)
        np.random.seed(self.problem.seed)

    def training_rows(self, proposal: Proposal, fold: int | None) -> Array:
        """Return the rows of the fold, or without one all rows, that the proposal is fitted on."""
        rows = self.problem.rows
        available = np.arange(len(rows.y)) if fold is None else self.splits[fold][0]
        sample = rows.smaller_table if self.problem.samples_are_tables else rows.sample
        return sample(available, proposal.sample, self.problem.seed)

    def columns(self, proposal: Proposal, fold: int | None) -> list[str]:
        """Return the features that the proposal may read. Within a fold, all allowed models read the same."""
        origins = self.problem.limits.origins
        return [
            name for name in self._chosen(proposal, fold) if proposal.without not in origins.get(name, ())
        ]

    def _chosen(self, proposal: Proposal, fold: int | None) -> list[str]:
        problem, constraints = self.problem, self.problem.families[proposal.family].constraints
        most, limits = constraints and constraints.max_columns, problem.limits
        if not (most or limits.candidates):
            return list(problem.roles)
        if fold is None:
            return limits.final_columns
        train = self.training_rows(proposal, fold) if problem.samples_are_tables else self.splits[fold][0]

        def choose() -> list[str]:
            if most:
                return choose_columns(
                    problem.features, problem.rows, train, limits.sources, most, problem.seed
                )
            return choose_summaries(problem.features, problem.rows, train, limits.candidates, problem.seed)

        return list(cached(self.folder, ("columns", most, fold, len(train)), choose))

    def signs(self, proposal: Proposal, fold: int | None) -> dict[str, int]:
        """Return those of its monotone features."""
        constraints = self.problem.families[proposal.family].constraints
        signs = constraints.signs if constraints else {}
        return {name: signs[name] for name in self.columns(proposal, fold) if name in signs} if signs else {}

    def learner(self, proposal: Proposal, fold: int | None, train: Array) -> Learner:
        learner = self.problem.learner(proposal, train)
        learner.signs = list(self.signs(proposal, fold).values())
        return learner

    def prepared(self, proposal: Proposal, fold: int) -> PreparedFold:
        """Return the fold as the proposal's recipe makes it."""
        recipe = self.recipe(proposal)
        self.start_clock()  # Choosing the columns has a time limit of its own.
        code = [code.source for code in recipe.modules.values()]
        key = json.dumps(
            [
                recipe.text,
                code,
                proposal.sample,
                fold,
                self.columns(proposal, fold),
                self.signs(proposal, fold),
                bool(
                    self.signs(proposal, fold)
                    and self.problem.families[proposal.family].space.declared.readable
                ),
            ]
        )
        self.start_clock()
        prepared: PreparedFold = cached(self.folder, key, lambda: self._preprocess(proposal, fold))
        return prepared

    def fit_steps(self, proposal: Proposal, fold: int | None, train: Array) -> tuple[Pipeline, Any]:
        # A model that can be printed gives a gap points of its own.
        marks_gaps = not self.problem.families[proposal.family].space.declared.readable
        monotone = list(self.signs(proposal, fold))
        return self.fit_recipe(
            self.recipe(proposal), train, self.columns(proposal, fold), monotone, marks_gaps
        )

    def fit_recipe(
        self,
        recipe: Recipe,
        train: Array,
        columns: list[str] | None = None,
        monotone: Sequence[str] = (),
        marks_gaps: bool = False,
    ) -> tuple[Pipeline, Any]:
        """Return the steps fitted on these rows, and the rows' matrix. By default they read every feature."""
        problem, inner = self.problem, self.problem.inner(train)
        self.reseed()
        target_type = problem.rows.objective.target_type
        offered = {"random_state": problem.seed, "cv": inner, "target_type": target_type}
        offered |= {"time_ordered": problem.rows.metadata.times is not None, "shared_cache": self.step_cache}
        offered["encoder"] = self.encoder
        allowed = set(columns or problem.roles)
        roles = {name: role for name, role in problem.roles.items() if name in allowed}
        own_types = {name: each for name, each in problem.own_types.items() if name in roles or each.constant}
        steps = recipe.compile(roles, offered | {"own_types": own_types, "marks_gaps": marks_gaps}, monotone)
        table = problem.features if len(roles) == len(problem.roles) else problem.features[list(roles)]
        matrix = steps.fit_transform(table.iloc[train], problem.rows.recipe_target(train))
        inner.forget_rows()
        return steps, _as_declared(recipe, matrix)

    def _preprocess(self, proposal: Proposal, fold: int) -> PreparedFold:
        recipe = self.recipe(proposal)
        predicted = self.splits[fold][1]
        train = self.training_rows(proposal, fold)
        (steps, matrix), seconds, shared = self._timed(lambda: self.fit_steps(proposal, fold, train))
        features = self.problem.tables_for(proposal)[0]
        held_out, *row_seconds = self._timed(lambda: steps.transform(features.iloc[predicted]))
        own_row, shared_row = (each / len(predicted) for each in row_seconds)
        is_kept = fold == len(self.splits) - 1 and self.problem.keep_from < float("inf")
        kept = try_pickle(recipe.modules.values(), steps) if is_kept else None
        timings = Timings(seconds, own_row, shared, shared_row)
        footprint, row = None, features.iloc[:1]
        if self.measures(fold):
            footprint = footprint_of(try_pickle((), steps), lambda: steps.transform(row))
        return PreparedFold(matrix, _as_declared(recipe, held_out), timings, kept, footprint)

    def measures(self, fold: int) -> bool:
        """Whether this fold's models are measured, for a limit on size or time."""
        return self.problem.limits.room is not None and fold == len(self.splits) - 1

    def _timed(self, function: Callable[[], Any]) -> tuple[Any, float, float]:
        """Return the result, the seconds of its own work, and those of the work that recipes share."""
        cache, start = self.step_cache, time.monotonic()
        cache.cost = cache.spent = 0.0
        return function(), time.monotonic() - start - cache.spent, cache.cost

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()


def pickled(code: Iterable[Code], value: Any) -> bytes:
    """The code goes first, so that unpickling imports it before it meets objects of its classes."""
    stream = io.BytesIO()
    PortablePickler(stream, protocol=5).dump((list(code), value))
    return stream.getvalue()


def try_pickle(code: Iterable[Code], value: Any) -> bytes | None:
    """Return None for what cannot be pickled, which the final fit then reports."""
    with suppress(Exception):
        return pickled(code, value)
    return None


def _as_declared(recipe: Recipe, matrix: Any) -> Any:
    is_dense = recipe.declared.output == "dense"
    return matrix.to_numpy() if is_dense and isinstance(matrix, pd.DataFrame) else matrix
