"""Takes a user's own estimator as scikit-learn would in the user's process."""

from copy import deepcopy
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object

from harness.recipes.objects import DEFAULT_CONFIG, weight_argument

_ATTRIBUTE = "_harness_config"


def unfitted_copy(estimator: Any) -> Any:
    try:
        return clone(estimator, safe=False)
    except RuntimeError:  # CatBoost copies its parameters, such as class_weights, which `clone` forbids.
        return deepcopy(estimator)


def keep_caller_config(estimator: Any) -> None:
    """Note this process's settings on the estimator, since they reach no worker."""
    config = get_config()
    if changed := {key: config[key] for key, default in DEFAULT_CONFIG.items() if config[key] != default}:
        setattr(estimator, _ATTRIBUTE, changed)


def caller_config(estimator: Any) -> dict[str, Any]:
    return dict(getattr(estimator, _ATTRIBUTE, {}))


def own_weight_argument(estimator: Any, config: dict[str, Any]) -> str | None:
    """Under metadata routing, a meta-estimator's parts have to ask for the weights."""
    if not config.get("enable_metadata_routing"):
        return weight_argument(estimator)
    with config_context(**config):
        routing = get_routing_for_object(estimator)
        if routing.consumes("fit", ["sample_weight"]):
            return "sample_weight"
        return None if hasattr(routing, "route_params") else weight_argument(estimator)
