"""Measures what preprocessing outside the folds does to the scores."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import TargetEncoder

from harness.executors.calls import Call, Executor, Outcome
from harness.fitting.calibration import cross_calibrated
from harness.fitting.learner import Learner
from harness.fitting.results import Trial
from harness.fitting.trial import ready_family, run_trial
from harness.fitting.workspace import Problem, Workspace
from harness.metrics import Array
from harness.report.leaderboard import direction
from harness.report.text import page, plain, table
from harness.search.lane import Lane
from harness.search.proposer import LAG
from harness.studies.reproduce import best_parameters, fold_matrices, refit
from harness.studies.titanic import published_columns
from harness.tables.cells import is_text

_PUBLISHED_INSIDE = {"alpha": 0.0001, "class_weight": None, "penalty": "l2"}


def both_ways(workspace: Workspace, trial: Trial) -> tuple[float, float]:
    """A configuration's cv with its recipe fitted inside each fold, and fitted once on all rows."""
    problem, family = workspace.problem, ready_family(workspace, trial.family)
    rows = problem.rows
    matrix = workspace.preprocess(family.space.recipes[trial.config["preprocess"]], -1)[1]
    by_position = getattr(matrix, "iloc", matrix)
    parts = []
    for train, held_out in workspace.splits[:-1]:
        learner = Learner(family, trial.config, rows.goal, rows.inner(train, problem.seed))
        parts.append(
            learner.fit(by_position[train], rows.y[train], problem.weights(train)).raw(by_position[held_out])
        )
    values = np.concatenate(parts)
    values = cross_calibrated(values, rows.truth)[0] if learner.kind_ == "decision" else values
    return run_trial(workspace, trial).cv, rows.truth.tuned(values)[0]


def _families(problem: Problem, executor: Executor, trials: int, limit: float) -> Iterator[str]:
    goal = problem.rows.goal
    futures: dict[str, list[Future[Outcome]]] = {}
    for name, family in problem.families.items():
        # Up to LAG configurations can be chosen before any has a score, so neither way steers the choice.
        lane, futures[name] = Lane(family, {}, min(trials, LAG), problem.seed, goal.metric.sign), []
        while trial := lane.next_trial():
            lane.running.add(trial.number)
            futures[name].append(executor.submit(Call(both_ways, (trial,), limit)))
    lines, gaps = [], []
    for name, started in futures.items():
        scores = np.array(
            [outcome.value for future in started if (outcome := future.result()).status == "ok"]
        )
        if not len(scores):
            lines.append([plain(name), "0", "failed", "failed", "", ""])
            continue
        inside, outside = goal.metric.sign * (goal.metric.sign * scores).max(axis=0)
        gap = scores[:, 1] - scores[:, 0]
        gaps += list(gap)
        lines.append(
            [
                plain(name),
                str(len(gap)),
                f"{inside:.4f}",
                f"{outside:.4f}",
                f"{gap.mean():+.4f}",
                f"{gap[np.abs(gap).argmax()]:+.4f}",
            ]
        )
    yield "# Each family: the same configurations, preprocessed inside and outside the folds"
    yield table(["model", "configurations", "best inside", "best outside", "mean gap", "largest gap"], lines)
    if gaps:
        yield (
            f"Scores are {direction(goal)}; a gap is outside minus inside. Over {len(gaps)} configurations "
            f"the mean gap\nis {np.mean(gaps):+.4f}, and the largest {np.abs(gaps).max():.4f}."
        )


def _perceptron(raw: pd.DataFrame, y: Array) -> Iterator[str]:
    train, lines = published_columns(raw), []
    alone = fold_matrices("perceptron", train, y, inside=True)
    fold_winners = [best_parameters("perceptron", [(X, part, X, part)]) for X, part, _, _ in alone]
    for way, inside, stated in (
        ("outside", False, None),
        ("inside", True, None),
        ("inside, as published", True, _PUBLISHED_INSIDE),
    ):
        folds = fold_matrices("perceptron", train, y, inside)
        found = refit("perceptron", stated or best_parameters("perceptron", folds), train, y)
        agree = fold_winners.count(found.parameters)
        lines.append(
            [way, found.settings, *(f"{value:.4f}" for value in found.train), f"{agree} of {len(folds)}"]
        )
    yield "# The published perceptron comparison"
    yield table(
        ["preprocessing", "winner", "train accuracy", "precision", "recall", "folds that agree"],
        lines,
        (0, 1),
    )
    yield (
        "A fold agrees if a search on its training rows alone, scored on those rows, picks the same "
        "winner. The last\nline sets the published winner instead of searching. Disagreement between folds "
        "is real variance:\npreprocessing outside the folds can hide it, but does not remove it."
    )


def _target_encoding(problem: Problem, raw: pd.DataFrame) -> Iterator[str]:
    levels = raw[[name for name in raw.columns if is_text(raw[name])]].nunique()
    levels = levels[levels < 0.9 * len(raw)]
    yield "# One target-encoded column"
    if not len(levels):
        yield "The table has no column of categories to encode."
        return
    name, rows = str(levels.idxmax()), problem.rows
    column, classifies = raw[[name]].astype(object), rows.goal.classifies
    scores = []
    for inside in (True, False):
        parts = []
        for train, held_out in rows.splits():
            encoder = TargetEncoder(
                target_type="auto" if classifies else "continuous", cv=rows.inner(train, problem.seed)
            )
            if inside:
                fitted_on = encoder.fit_transform(column.iloc[train], rows.y[train])
            else:
                fitted_on = encoder.fit(column, rows.y).transform(column.iloc[train])
            model = (LogisticRegression(max_iter=1_000) if classifies else Ridge()).fit(
                fitted_on, rows.y[train]
            )
            encoded = encoder.transform(column.iloc[held_out])
            if classifies:
                parts.append(model.predict_proba(encoded) @ np.eye(len(rows.goal.labels))[model.classes_])
            else:
                parts.append(model.predict(encoded))
        scores.append(rows.truth.tuned(np.concatenate(parts))[0])
    yield table(
        ["column", "levels", "inside", "outside", "gap"],
        [
            [
                plain(name),
                levels[name],
                f"{scores[0]:.4f}",
                f"{scores[1]:.4f}",
                f"{scores[1] - scores[0]:+.4f}",
            ]
        ],
    )
    yield (
        "A linear model on that column alone. Encoded outside the folds, each row's own label is part of "
        "its feature."
    )


def audit(
    problem: Problem, executor: Executor, trials: int, limit: float, raw: pd.DataFrame, is_titanic: bool
) -> str:
    models = replace(
        problem, families={name: f for name, f in problem.families.items() if name != "baseline"}
    )
    parts = list(_families(models, executor, trials, limit))
    if is_titanic:
        parts += _perceptron(raw, problem.rows.y)
    return page([*parts, *_target_encoding(problem, raw)])
