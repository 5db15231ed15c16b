"""Which model should I use on this table, and what will it really score?"""

from typing import TYPE_CHECKING, Any

from harness.base.errors import InputError, NoModelError
from harness.base.resources import VERSION
from harness.migration.pickles import register_old_modules

if TYPE_CHECKING:
    from harness.api import Classifier, Regressor, Run, compare, diff, load, score

__all__ = ["Classifier", "InputError", "NoModelError", "Regressor", "Run", "compare", "diff", "load", "score"]
__version__ = VERSION

register_old_modules()


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` and starting workers do not wait for scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    from harness import api

    return getattr(api, name)
