"""Decides whether a run embeds its free text, and with which model. It is decided once, for the whole run."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.errors import InputError
from harness.base.resources import usable_cores
from harness.base.setting_types import NO_EMBEDDINGS
from harness.base.settings import DEFAULT_EMBEDDINGS
from harness.prepare.inputs import Inputs
from harness.prepare.pretrained import fetch_encoder
from harness.prepare.request import Request
from harness.question.constraints import Footprint
from harness.recipes.encoder import Encoder
from harness.store.embeddings import load_encoder
from harness.store.manifest import TextModel, load_manifest

_MAX_TOKENS = (256, 128, 64)  # Of a text. The first that is quick enough is used.
_TIME_SHARE = 0.3
_UNTIMED_SECONDS = 300  # Of one core. It is never measured, so that every machine decides alike.
_TEXT_SECONDS, _TOKEN_SECONDS, _TOKEN_CHARACTERS = 3e-4, 6e-5, 4  # For the default model.
_TIMED_TEXTS, _LEEWAY = 24, 1.3  # The measured time may pass the share by so much.


def with_encoder(request: Request, inputs: Inputs, cores: int) -> Inputs:
    """A table with no free text is returned as it is, and the network is not touched."""
    if inputs.text_model or "text" not in inputs.data.parser.roles.values():
        return inputs
    asked = request.settings.embeddings
    folder, earlier = request.folder, request.earlier
    if request.origin:
        folder, earlier = request.origin, load_manifest(request.origin)
    if earlier and earlier.settings.get("embeddings") == request.settings_to_store().get("embeddings"):
        with suppress(InputError):  # A damaged copy is fetched again.
            return replace(inputs, encoder=load_encoder(folder, earlier), text_model=earlier.text_model)
    if asked == NO_EMBEDDINGS or inputs.data.constraints.readable:
        return inputs
    try:
        encoder, seconds = _affordable_encoder(request, inputs, min(cores, usable_cores()))
    except InputError as error:
        if asked:
            raise InputError(f"--embeddings {asked} cannot be used, because {error}") from None
        note = f"Free text is read by its words alone, with no pretrained model, because {error}"
        return replace(inputs, text_model=TextModel(note=note))
    note = (
        f"Free text is read by its words, and by the pretrained model {encoder.name}, which takes the first "
        f"{encoder.max_tokens} tokens (words or parts of words) of each cell. To do without that model, pass "
        f"--embeddings {NO_EMBEDDINGS}."
    )
    columns = sum(role == "text" for role in inputs.table.roles.values())
    footprint = Footprint((encoder.weights.size + encoder.tokenizer.size) / 1e6, columns * seconds)
    return replace(inputs, encoder=encoder, text_model=TextModel(note=note, footprint=footprint))


def _affordable_encoder(request: Request, inputs: Inputs, cores: int) -> tuple[Encoder, float]:
    """Return it with its seconds for one text, or raise the reason why there is none."""
    settings, constraints = request.settings, inputs.data.constraints
    if constraints.max_size or constraints.max_latency:
        raise InputError("such a model is too large and slow for --max-size or --max-latency.")
    texts = inputs.table.texts.drop_duplicates()
    allowed = _TIME_SHARE * settings.time * cores if settings.time else _UNTIMED_SECONDS
    if settings.embeddings and not settings.time:
        allowed = np.inf
    encoder = None
    for max_tokens in _MAX_TOKENS:
        needed = _expected_seconds(texts, max_tokens)
        if needed > allowed:
            continue
        encoder = encoder or fetch_encoder(settings.embeddings or DEFAULT_EMBEDDINGS, max_tokens)
        if encoder.max_tokens != max_tokens:
            encoder = replace(encoder, max_tokens=max_tokens)
        seconds = _measured_seconds(texts, encoder)
        needed = seconds * len(texts) / _LEEWAY
        if not settings.time or needed <= allowed:
            return encoder, seconds
    budget = np.ceil(_LEEWAY * needed / cores / _TIME_SHARE / 10) * 10
    raise InputError(
        f"it would take too long on these {len(texts):,} texts. To allow for that, pass --time {budget:.0f}."
    )


def _measured_seconds(texts: pd.Series, encoder: Encoder) -> float:
    sample = texts.sample(min(_TIMED_TEXTS, len(texts)), random_state=0).tolist()
    encoder.embed("")  # It loads the model.
    start = time.thread_time()
    for text in sample:
        encoder.embed(text)
    return (time.thread_time() - start) / len(sample)


def _expected_seconds(texts: pd.Series, max_tokens: int) -> float:
    tokens = (texts.str.len() / _TOKEN_CHARACTERS + 2).clip(upper=max_tokens)
    return float(len(texts) * _TEXT_SECONDS + tokens.sum() * _TOKEN_SECONDS)
