"""Forecasts with a pretrained Chronos model. A saved model holds the name of the weights, and not them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from harness.base.arrays import Array
from harness.recipes.series import History

_BATCH = 64  # In series and columns.


@cache
def _pipeline(weights: str) -> Any:
    import transformers
    from chronos import BaseChronosPipeline

    transformers.logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return BaseChronosPipeline.from_pretrained(weights, device_map="cpu", local_files_only=True)
    except OSError:  # An exported model can be the first on its machine to need them.
        return BaseChronosPipeline.from_pretrained(weights, device_map="cpu")


@dataclass
class Chronos:
    weights: str = "amazon/chronos-2"
    context: int = 336  # In steps: two weeks of hours. 512 took half as long again, and was no better.

    load = staticmethod(_pipeline)  # harness calls it first, so that a trial's time is that of forecasting.

    def forecast(self, histories: list[History], horizon: int, quantiles: Sequence[float] = ()) -> Array:
        """Return the medians, (series, horizon), or the quantiles as a last axis."""
        import torch

        pipeline, levels = _pipeline(self.weights), list(quantiles) or [0.5]
        takes_columns = type(pipeline).__name__ == "Chronos2Pipeline"
        size = max(1, _BATCH // (1 + takes_columns * len(histories[0].past)))
        # A batch takes as long as its longest series does.
        order = np.argsort([len(each.values) for each in histories], kind="stable")
        found = np.empty((len(histories), horizon, len(levels)))
        for batch in np.split(order, range(size, len(order), size)):
            inputs = [self._input(histories[each], takes_columns) for each in batch]
            with torch.inference_mode():
                forecasts = pipeline.predict_quantiles(
                    inputs, prediction_length=horizon, quantile_levels=levels
                )[0]
            found[batch] = np.stack([each.numpy().reshape(horizon, -1) for each in forecasts])
        return found if quantiles else found[:, :, 0]

    def _input(self, history: History, takes_columns: bool) -> Any:
        import torch

        values = torch.tensor(history.values[-self.context :], dtype=torch.float32)
        if not (takes_columns and history.past):
            return values
        past = {name: each[-self.context :] for name, each in history.past.items()}
        return {"target": values, "past_covariates": past, "future_covariates": history.future}
