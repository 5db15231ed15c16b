"""Fits one peer on one table, inside that peer's own environment, and saves its predictions."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd


def five_lines(train, test, target, task, metric, seconds):
    """Default LightGBM. On a table that is mainly text, logistic regression on words and word pairs."""
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    X, words = train.drop(columns=target), list(test.select_dtypes("str"))
    texts = [name for name in words if X[name].str.count(" ").mean() > 8]
    if texts:
        X, test = (table[texts].fillna("") for table in (X, test))
        parts = [(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), name) for name in texts]
        model = make_pipeline(make_column_transformer(*parts), LogisticRegression(C=10, max_iter=1_000))
    else:
        X = X.astype(dict.fromkeys(words, "category"))
        test = test.assign(**{name: test[name].astype("category") for name in words})
        model = (LGBMRegressor if task == "regression" else LGBMClassifier)(verbose=-1)
    model.fit(X, train[target])
    return np.nan, model.predict(test) if task == "regression" else model.predict_proba(test)


def flaml(train, test, target, task, metric, seconds):
    from flaml import AutoML

    automl = AutoML()
    automl.fit(
        train.drop(columns=target),
        train[target],
        task="regression" if task == "regression" else "classification",
        metric=metric,
        time_budget=seconds,
        n_jobs=2,
        verbose=0,
    )
    own = 1 - automl.best_loss if metric in ("roc_auc", "accuracy") else automl.best_loss
    return own, automl.predict(test) if task == "regression" else automl.predict_proba(test)


def autogluon(train, test, target, task, metric, seconds, preset="best_quality"):
    from autogluon.tabular import TabularPredictor

    levels = {"quantile_levels": [0.1, 0.5, 0.9]} if task == "quantile" else {}
    predictor = TabularPredictor(target, problem_type=task, eval_metric=metric, verbosity=0, **levels)
    predictor.fit(
        train,
        presets=preset,
        time_limit=seconds,
        dynamic_stacking=False,
        num_cpus=2,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    own = abs(predictor.leaderboard().set_index("model").score_val[predictor.model_best])
    if task in ("regression", "quantile"):
        return own, predictor.predict(test)
    return own, predictor.predict_proba(test).reindex(columns=sorted(train[target].unique()))


def mljar(train, test, target, task, metric, seconds):
    from supervised import AutoML

    automl = AutoML(
        mode="Compete",
        total_time_limit=seconds,
        eval_metric={"roc_auc": "auc", "log_loss": "logloss"}.get(metric, metric),
        ml_task=task if task == "regression" else f"{task}_classification",
        n_jobs=2,
        verbose=0,
    )
    automl.fit(train.drop(columns=target), train[target])
    values = automl.get_leaderboard(original_metric_values=True).metric_value
    own = values.max() if metric == "roc_auc" else values.min()
    return own, automl.predict(test) if task == "regression" else automl.predict_proba(test)


def main():
    from contextlib import chdir

    peer, folder, target, task, metric, seconds, result = sys.argv[1:]
    train = pd.read_csv(Path(folder, "train.csv"))
    test = pd.read_csv(Path(folder, "test.csv")).drop(columns=target)
    peers = {"five_lines": five_lines, "flaml": flaml, "autogluon": autogluon, "mljar": mljar}
    fit = partial(autogluon, preset="best_quality_v150") if peer == "autogluon_v150" else peers[peer]
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        own, predictions = fit(train, test, target, task, metric, int(seconds))
    Path(result).write_text(json.dumps({"own": float(own), "values": np.asarray(predictions).tolist()}))


if __name__ == "__main__":
    main()
