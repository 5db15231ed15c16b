"""The estimators and steps that the bundled spaces bring with them."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import check_estimator

from harness.base.resources import bundled
from harness.base.usercode import Code

# Training is stochastic, and the kernel's bandwidth comes from unweighted distances.
NOT_REPEATS = {"check_sample_weight_equivalence_on_dense_data": "weights are not exactly repeats"}


def make(name, **parameters):
    file, _, attribute = name.partition(".")
    return Code.read(bundled("search_spaces") / f"{file}.py").attribute(attribute)(**parameters)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("dual_perceptron.DualPerceptron", {}),
        ("dual_perceptron.DualPerceptron", {"kernel": "rbf", "average": True, "shuffle": True}),
        ("kernel_ridge.KernelRidgeClassifier", {}),
        ("kernel_ridge.KernelRidgeRegressor", {"smooth": True, "diagonal": False}),
        ("mlp.NetworkClassifier", {"width": 8, "depth": 1, "epochs": 1, "learning_rate": 0.03}),
        ("mlp.NetworkRegressor", {"width": 8, "depth": 1, "epochs": 1, "learning_rate": 0.03}),
        ("gaussian_process.ProcessClassifier", {"steps": 2}),
        ("gaussian_process.ProcessRegressor", {"steps": 2, "smooth": False}),
        ("ramps.AddRamps", {}),
        ("robust_scaling.TameTails", {}),
    ],
)
@pytest.mark.slow(one_in=5)
def test_an_estimator_passes_scikit_learns_checks(name, parameters):
    results = check_estimator(make(name, **parameters), expected_failed_checks=NOT_REPEATS, on_fail=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_the_networks_gradient_equals_finite_differences(kind):
    random = np.random.default_rng(0)
    X, y, weights = random.normal(size=(12, 3)), np.arange(12) % 3, random.random(12)
    network = make(f"mlp.Network{kind}", width=4, depth=2).fit(X, y)
    targets = np.eye(3)[y] if kind == "Classifier" else y[:, None]

    def loss(parameters):
        network.parameters_ = parameters
        outputs = network._outputs(X)
        losses = -targets * np.log(outputs) if kind == "Classifier" else (outputs - targets) ** 2 / 2
        return np.mean(weights * losses.sum(axis=1))

    point, gradient = random.normal(size=(2, len(network.parameters_)))
    no_dropout = [np.ones((12, 4))] * 2
    network._backpropagate(network._layers(point), X, targets, weights, no_dropout, network._layers(gradient))
    np.testing.assert_allclose(gradient, approx_fprime(point, loss), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("smooth", [True, False])
def test_the_process_gradient_is_that_of_the_marginal_likelihood(smooth):
    random = np.random.default_rng(0)
    X, y, weights = random.normal(size=(30, 3)), random.normal(size=30), random.uniform(0.5, 2, 30)
    process = make("gaussian_process.ProcessRegressor", steps=2, smooth=smooth).fit(X, y)

    def loss(logs):
        process.logs_ = logs
        return -multivariate_normal.logpdf(y, cov=process._kernel(X, X) + np.diag(np.exp(logs[-1]) / weights))

    point, gradient = process.logs_, process._gradient(X, y[:, None], weights)
    np.testing.assert_allclose(gradient, approx_fprime(point, loss, 1e-4), atol=5e-3)


def test_the_process_learns_to_ignore_idle_columns():
    X = np.random.default_rng(0).normal(size=(400, 12))
    y = np.sin(2 * X[:, 0]) * X[:, 1]
    fits = (make("gaussian_process.ProcessRegressor", steps=n).fit(X[:200], y[:200]) for n in (0, 30))
    unlearned, learned = (each.score(X[200:], y[200:]) for each in fits)
    assert unlearned < 0.3 and learned > 0.8


def test_ramps_give_each_of_a_few_values_its_own_effect_and_leave_flags_alone():
    level = np.arange(100.0) % 5
    found = make("ramps.AddRamps").fit_transform(np.column_stack([level, level > 2]))
    assert found.shape == (100, 2 + 4)
    assert LinearRegression().fit(found, level % 2).score(found, level % 2) == pytest.approx(1)


def test_the_dual_perceptron_ends_where_the_worked_example_does():
    X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    fitted = make("dual_perceptron.DualPerceptron").fit(X, y)
    assert fitted.alpha_.tolist() == [[2, 0, 5]] and fitted.intercept_.tolist() == [-3]
    with pytest.raises(ValueError, match="max_rows"):
        make("dual_perceptron.DualPerceptron", max_rows=2).fit(X, y)
