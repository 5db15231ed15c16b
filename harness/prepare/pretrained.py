"""Gets a pretrained model of text or of series, from a folder or from the Hugging Face Hub."""

import importlib.util
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.base.errors import InputError, describe, listing
from harness.base.setting_types import NO_EMBEDDINGS
from harness.recipes.encoder import INSTALLING, PACKAGES, Encoder
from harness.report.render.text import say
from harness.spaces.family import Family
from harness.spaces.space import Unavailable
from harness.spaces.syntax import WEIGHTS

_FORECASTER = ("config.json", "model.safetensors")
_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")


def with_weights(family: Family, stated: str | None) -> Family:
    """Return a pretrained forecaster's family once its weights are here, and any other as it is."""
    if not family.is_pretrained:
        return family
    name = stated or str(family.fixed[WEIGHTS])
    if name == NO_EMBEDDINGS:
        raise Unavailable("--chronos is none")
    folder = Path(name).expanduser()
    if not folder.is_dir():
        _download_forecaster(name)
    elif not all((folder / file).is_file() for file in _FORECASTER):
        raise Unavailable(f"the folder {folder.resolve().name} lacks one of the files {listing(_FORECASTER)}")
    return replace(family, fixed=family.fixed | {WEIGHTS: str(folder.resolve()) if folder.is_dir() else name})


def _download_forecaster(name: str) -> None:
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        if all(isinstance(hub.try_to_load_from_cache(name, file), str) for file in _FORECASTER):
            return
        hub.model_info(name, timeout=5)
        say(f"Downloading the forecaster {name} from the Hugging Face Hub. None of your data is sent.")
        with disable_progress_bars():
            for file in _FORECASTER:
                hub.hf_hub_download(name, file)
    except Exception as error:  # As in `_from_hub`.
        raise Unavailable(
            f"its weights, {name}, are no folder, and could not be downloaded from the Hugging Face Hub "
            f"({type(error).__name__}). Pass --chronos with a folder that holds them"
        ) from None


def fetch_encoder(name: str, max_tokens: int) -> Encoder:
    """`name` is a folder, or a model on the hub. An error gives the reason, as the end of a sentence."""
    for package in (*PACKAGES, "huggingface_hub"):
        if not importlib.util.find_spec(package):
            raise InputError(f"the package {package} is not installed. {INSTALLING}")
    folder = Path(name).expanduser()
    if folder.is_dir():
        files = _first_of_each(lambda file: folder / file)
        name = folder.resolve().name
    else:
        files = _from_hub(name)
    if not files:
        raise InputError(f"{name} lacks {_TOKENIZER}, or has none of the files {listing(_WEIGHTS)}.")
    try:
        weights, tokenizer = (np.fromfile(file, np.uint8) for file in files)
        encoder = Encoder(name, weights, tokenizer, max_tokens)
        encoder.embed("a text")
    except Exception as error:  # Both libraries raise plain exceptions.
        raise InputError(f"{name} cannot embed a text ({describe(error)}).") from None
    return encoder


def _first_of_each(path_of: Callable[[str], Path | None]) -> tuple[Path, Path] | None:
    """Return the files of the weights and of the tokenizer, if there are both."""
    weights = next((path for path in map(path_of, _WEIGHTS) if path and path.is_file()), None)
    tokenizer = weights and path_of(_TOKENIZER)
    return (weights, tokenizer) if weights and tokenizer and tokenizer.is_file() else None


def _from_hub(name: str) -> tuple[Path, Path] | None:
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    def cached(file: str) -> Path | None:
        found = hub.try_to_load_from_cache(name, file)
        return Path(found) if isinstance(found, str) else None

    def downloaded(file: str) -> Path | None:
        return Path(hub.hf_hub_download(name, file)) if file in listed else None

    with suppress(ValueError):  # A name that the hub does not allow gets its error below.
        if found := _first_of_each(cached):
            return found
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It would advise a token.
    try:
        # Unlike a download, this request gives up at once where there is no network.
        listed = {each.rfilename for each in hub.model_info(name, timeout=5).siblings or ()}
        say(f"Downloading the text model {name} from the Hugging Face Hub. None of your data is sent.")
        with disable_progress_bars():
            return _first_of_each(downloaded)
    except Exception as error:  # The hub's client, its HTTP library and the disk each have their own.
        raise InputError(
            f"{name} is no folder, and could not be downloaded from the Hugging Face Hub "
            f"({type(error).__name__}). Pass --embeddings with a folder that holds the model."
        ) from None
