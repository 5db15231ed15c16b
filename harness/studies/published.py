"""The published Titanic table: its figures, models and preprocessing."""

from typing import Any

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

FOLDS = StratifiedKFold(5, shuffle=True, random_state=2)
_WEIGHTS = {"class_weight": ["balanced", None]}
_DECADES = {"C": [1e-4, 1e-3, 1e-2, 0.1, 1, 10], **_WEIGHTS}

# Each model's estimator and grid. The grids of the first and third were not published, so these are set.
MODELS: dict[str, tuple[Any, Any]] = {
    "naive Bayes": (GaussianNB(), {}),
    "perceptron": (
        Perceptron(),
        {"penalty": ["l2", "l1", "elasticnet", None], "alpha": [0.002, 0.005, 0.0001], **_WEIGHTS},
    ),
    "logistic regression": (LogisticRegression(solver="liblinear", random_state=0), {"C": [0.1]}),
    "linear SVM": (
        LinearSVC(tol=1e-4, max_iter=10_000, random_state=0),
        [
            {"penalty": ["l1"], "loss": ["squared_hinge"], "dual": [False], **_DECADES},
            {"penalty": ["l2"], "loss": ["hinge", "squared_hinge"], "dual": [True], **_DECADES},
        ],
    ),
    "RBF SVM": (
        SVC(tol=1e-4),
        {"C": [0.1, 0.5, 0.75, 1, 2.5, 5, 10], "gamma": ["scale", "auto", 2e-4, 2e-3, 2e-2]},
    ),
}
# Train accuracy, precision and recall, and Kaggle accuracy, as printed.
PUBLISHED = {
    "naive Bayes": (0.790, 0.731, 0.716, 0.756),
    "perceptron": (0.771, 0.694, 0.722, 0.722),
    "logistic regression": (0.807, 0.781, 0.690, 0.768),
    "linear SVM": (0.801, 0.772, 0.684, 0.773),
    "RBF SVM": (0.834, 0.817, 0.731, 0.785),
}


def published_preprocessor(model: str) -> ColumnTransformer:
    def fill(strategy: str = "most_frequent") -> SimpleImputer:
        return SimpleImputer(strategy=strategy)

    if model == "naive Bayes":
        numbers = [fill("mean"), fill()]
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    else:
        numbers = [make_pipeline(StandardScaler(), fill("mean")), make_pipeline(StandardScaler(), fill())]
        levels = [[1, 2, 3], ["female", "male"], ["C", "Q", "S"]]
        encoder = OneHotEncoder(handle_unknown="ignore", categories=levels)
    steps = [*numbers, make_pipeline(fill(), encoder)]
    columns = [["Age", "Fare"], ["SibSp", "Parch"], ["Pclass", "Sex", "Embarked"]]
    # The matrix is sparse, which changes how the perceptron updates its intercept.
    return ColumnTransformer(list(zip("abc", steps, columns, strict=True)), sparse_threshold=1)


def published_columns(raw: pd.DataFrame) -> pd.DataFrame:
    sex, port = raw["Sex"].str.lower(), raw["Embarked"].str.upper()
    return raw.assign(Sex=sex.astype(object), Embarked=port.astype(object))
