"""A pretrained text model, run by ONNX Runtime, which turns a text into a vector: its embedding."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.base.resources import usable_cores

PACKAGES = ("onnxruntime", "tokenizers")
INSTALLING = 'In the project folder, run: pip install ".[embeddings]"'
_CHARACTERS_PER_TOKEN = 20  # At most. The rest of a long text is cut off before it is tokenised.


@dataclass(frozen=True, eq=False)
class Encoder:
    name: str
    weights: Array  # The bytes of the ONNX file.
    tokenizer: Array  # The bytes of tokenizer.json.
    max_tokens: int

    def __repr__(self) -> str:
        return f"Encoder({self.name!r})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the session, and the texts that were seen last."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def checksum(self) -> str:
        found = hashlib.sha256(self.weights.data)
        found.update(self.tokenizer.data)
        return f"{found.hexdigest()[:16]}-{self.max_tokens}"

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        try:
            import onnxruntime
            from tokenizers import Tokenizer
        except ImportError as error:
            raise InputError(f"Embedding text needs the package {error.name}. {INSTALLING}") from None
        tokenizer = Tokenizer.from_buffer(self.tokenizer.tobytes())
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Errors are raised too.
        return tokenizer, onnxruntime.InferenceSession(
            self.weights.tobytes(), options, ["CPUExecutionProvider"]
        )

    def embed(self, text: str) -> Array:
        """Return the mean of the tokens' vectors, at a length of 1.

        Texts go one at a time. A quantised model scales by its whole batch, which would make a row's
        prediction depend on the other rows.
        """
        tokenizer, session = self._loaded
        tokens = tokenizer.encode(text[: _CHARACTERS_PER_TOKEN * self.max_tokens]).ids or [0]
        ids = np.array([tokens], np.int64)  # (1, tokens)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = session.run(None, {each.name: known[each.name] for each in session.get_inputs()})[0]
        mean = output.reshape(-1, output.shape[-1]).mean(axis=0)
        return np.asarray(mean / (np.linalg.norm(mean) or 1), np.float32)

    def embed_all(self, texts: list[str], threads: int | None = None) -> Array:
        """Return (texts, dimensions)."""
        first = self.embed(texts[0])  # It loads the model, which several threads would each do.
        if len(texts) == 1:
            return first[None]
        with ThreadPoolExecutor(threads or usable_cores()) as pool:
            return np.stack([first, *pool.map(self.embed, texts[1:])])

    @cached_property
    def _last(self) -> dict[Any, "Embedded"]:
        """By column. An ensemble's members ask for the same texts in turn."""
        return {}

    def vectors(self, texts: pd.Series) -> Array:
        """Return (rows, dimensions)."""
        known = self._last.get(texts.name) or Embedded.nothing(self)
        known = self._last[texts.name] = known.only(texts)
        return known.vectors(texts)


def _keys_of(texts: pd.Series) -> Array:
    return pd.util.hash_array(texts.to_numpy(object))


def placeholder() -> None:
    """What a stored model has for its encoder. The run keeps one copy of that for all its models."""
    raise InputError("This model needs its run's text model. Load it with harness.load.")


@dataclass(frozen=True, eq=False)
class Embedded:
    """Texts whose embeddings are known, by the texts' hashes."""

    encoder: Encoder
    keys: pd.Index  # Each text's hash.
    matrix: Array  # (texts, dimensions)

    @classmethod
    def nothing(cls, encoder: Encoder) -> "Embedded":
        return cls(encoder, pd.Index([], dtype=np.uint64), np.zeros((0, 0), np.float32))

    def only(self, texts: pd.Series, threads: int | None = None) -> "Embedded":
        """Return the embeddings of just these texts. A text that is not known yet is embedded now."""
        keys, firsts = np.unique(_keys_of(texts), return_index=True)
        places = self.keys.get_indexer(pd.Index(keys))
        is_new = places < 0
        parts = [] if is_new.all() else [self.matrix[places[~is_new]]]
        if is_new.any():
            parts.append(self.encoder.embed_all(texts.iloc[firsts[is_new]].tolist(), threads))
        return Embedded(self.encoder, pd.Index(np.r_[keys[~is_new], keys[is_new]]), np.vstack(parts))

    def vectors(self, texts: pd.Series) -> Array:
        places = self.keys.get_indexer(pd.Index(_keys_of(texts)))
        if (places < 0).any():
            return self.only(texts, threads=1).vectors(texts)
        return np.asarray(self.matrix[places])


class SharedEncoder:
    """What steps get for an encoder in a worker. It is pickled as a `placeholder`."""

    def __init__(self, embedded: Embedded) -> None:
        self._embedded = embedded
        self.calls = 0

    def vectors(self, texts: pd.Series) -> Array:
        self.calls += 1
        return self._embedded.vectors(texts)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, tuple[()]]:
        return placeholder, ()
