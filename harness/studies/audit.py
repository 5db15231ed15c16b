"""Measures what preprocessing outside the folds does to the scores."""

from collections.abc import Iterator
from concurrent.futures import Future

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import TargetEncoder

from harness.base.arrays import Array
from harness.executors.calls import Call, Executor, Outcome
from harness.fitting.results import Proposal
from harness.fitting.trial import assemble, fit_fold, run_trial
from harness.fitting.workspace import PreparedFold, Problem, Workspace
from harness.report.phrases import direction
from harness.report.render.content import Block, Table, quoted
from harness.report.render.markdown import terminal
from harness.studies.published import published_columns
from harness.studies.reproduce import best_parameters, fold_matrices, trained
from harness.tables.files.cells import is_text
from harness.train.search.progress import FamilyProgress
from harness.train.search.proposer import LAG

_PUBLISHED_INSIDE = {"alpha": 0.0001, "class_weight": None, "penalty": "l2"}


def both_ways(workspace: Workspace, proposal: Proposal) -> tuple[float, float]:
    """Return a configuration's cv with its recipe fitted inside each fold, and fitted once on all rows."""
    matrix = workspace.fit_recipe(workspace.recipe(proposal), np.arange(len(workspace.problem.features)))[1]
    by_position = getattr(matrix, "iloc", matrix)
    results = []
    for fold, (_, predicted) in enumerate(workspace.splits):
        leaky = PreparedFold(by_position[workspace.training_rows(proposal, fold)], by_position[predicted])
        results.append(fit_fold(workspace, proposal, fold, leaky))
    return run_trial(workspace, proposal).cv, assemble(proposal, results, workspace.problem.rows.truth).cv


def _families(problem: Problem, executor: Executor, trials: int, limit: float) -> Iterator[Block]:
    goal = problem.rows.goal
    futures: dict[str, list[Future[Outcome]]] = {name: [] for name in problem.families}
    for name, family in problem.families.items():
        # Up to LAG configurations can be chosen before any has a score, so neither way steers the choice.
        progress = FamilyProgress(family, {}, min(trials, LAG), problem.seed, goal.metric.sign)
        while proposal := progress.propose():
            progress.running.add(proposal.number)
            futures[name].append(executor.submit(Call(both_ways, (proposal,), limit)))
    lines, gaps = [], []
    for name, started in futures.items():
        scores = np.array([outcome.value for each in started if (outcome := each.result()).status == "ok"])
        if not len(scores):
            lines.append([quoted(name), "0", "failed", "failed", "", ""])
            continue
        best = [f"{value:.4f}" for value in goal.metric.sign * (goal.metric.sign * scores).max(axis=0)]
        gap = scores[:, 1] - scores[:, 0]
        gaps += list(gap)
        lines.append([quoted(name), str(len(gap)), *best, f"{gap.mean():+.4f}", f"{max(gap, key=abs):+.4f}"])
    yield "# Each family: the same configurations, preprocessed inside and outside the folds"
    yield Table(["model", "configurations", "best inside", "best outside", "mean gap", "largest gap"], lines)
    if gaps:
        yield (
            f"Scores are {direction(goal)}; a gap is outside minus inside. Over {len(gaps)} configurations "
            f"the mean gap\nis {np.mean(gaps):+.4f}, and the largest {np.abs(gaps).max():.4f}."
        )


def _perceptron(raw: pd.DataFrame, y: Array) -> Iterator[Block]:
    train, lines = published_columns(raw), []
    alone = fold_matrices("perceptron", train, y, inside=True)
    fold_winners = [best_parameters("perceptron", [(X, part, X, part)]) for X, part, _, _ in alone]
    for way, inside, stated in (
        ("outside", False, None),
        ("inside", True, None),
        ("inside, as published", True, _PUBLISHED_INSIDE),
    ):
        folds = fold_matrices("perceptron", train, y, inside)
        found = trained("perceptron", stated or best_parameters("perceptron", folds), train, y)
        agree = fold_winners.count(found.parameters)
        lines.append([way, found.settings, *(f"{x:.4f}" for x in found.train), f"{agree} of {len(folds)}"])
    yield "# The published perceptron comparison"
    header = ["preprocessing", "winner", "train accuracy", "precision", "recall", "folds that agree"]
    yield Table(header, lines, (0, 1))
    yield (
        "A fold agrees if a search on its training rows alone, scored on those rows, picks the same "
        "winner. The last\nline sets the published winner instead of searching. Disagreement between folds "
        "is real variance:\npreprocessing outside the folds can hide it, but does not remove it."
    )


def _target_encoding(problem: Problem, raw: pd.DataFrame) -> Iterator[Block]:
    levels = raw[[name for name in raw.columns if is_text(raw[name])]].nunique()
    levels = levels[levels < 0.9 * len(raw)]
    yield "# One target-encoded column"
    if problem.rows.y.ndim > 1:
        yield "This comparison needs a target of one column."
        return
    if not len(levels):
        yield "The table has no column of categories to encode."
        return
    name = str(levels.idxmax())
    inside, outside = (_encoded_score(problem, raw[[name]].astype(object), way) for way in (True, False))
    line = [quoted(name), levels[name], f"{inside:.4f}", f"{outside:.4f}", f"{outside - inside:+.4f}"]
    yield Table(["column", "levels", "inside", "outside", "gap"], [line])
    yield (
        "A linear model on that column alone. Encoded outside the folds, each row's own label is part of "
        "its feature."
    )


def _encoded_score(problem: Problem, column: pd.DataFrame, in_folds: bool) -> float:
    rows, objective, parts = problem.rows, problem.rows.objective, []
    for train, held_out in rows.splits():
        encoder = TargetEncoder(target_type=objective.target_type, cv=problem.inner(train))
        if in_folds:
            matrix = encoder.fit_transform(column.iloc[train], rows.y[train])
        else:
            matrix = encoder.fit(column, rows.y).transform(column.iloc[train])
        encoded = encoder.transform(column.iloc[held_out])
        if objective.target_type != "continuous":
            model = LogisticRegression(max_iter=1_000).fit(matrix, rows.y[train])
            parts.append(model.predict_proba(encoded) @ objective.perfect(model.classes_))
        else:
            parts.append(Ridge().fit(matrix, rows.y[train]).predict(encoded))
    return rows.truth.best_score(np.concatenate(parts))


def audit_page(
    problem: Problem, executor: Executor, trials: int, limit: float, raw: pd.DataFrame, is_titanic: bool
) -> str:
    published = _perceptron(raw, problem.rows.y) if is_titanic else ()
    return terminal(
        [*_families(problem, executor, trials, limit), *published, *_target_encoding(problem, raw)]
    )
