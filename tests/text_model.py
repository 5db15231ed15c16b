"""A tiny pretrained text model, and tables whose target follows from what only that model knows."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = np.array(["".join(each) for each in product("bdfgklmnprst", "aeiou", "bdfgklmnprst", "aeiou")])
MEANINGS = np.random.default_rng(0).normal(size=(len(WORDS) + 1, 4)).astype(np.float32)  # The last: unknown.


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number // 128)


def _message(*fields):
    """Return the Protocol Buffers encoding of pairs of a field's number and its value."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(8 * number), _varint(value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(8 * number + 2), _varint(len(content)), content]
    return b"".join(parts)


def write_model(folder, meanings=MEANINGS):
    """Its ONNX graph looks each token up in a table."""

    def port(name, element_type):
        return _message((1, name), (2, _message((1, _message((1, element_type))))))

    table = _message(*((1, size) for size in meanings.shape), (2, 1), (8, "table"), (9, meanings.tobytes()))
    node = _message((1, "table"), (1, "input_ids"), (2, "states"), (4, "Gather"))
    graph = _message((1, node), (2, "g"), (5, table), (11, port("input_ids", 7)), (12, port("states", 1)))
    Path(folder, "onnx").mkdir(parents=True, exist_ok=True)
    Path(folder, "onnx/model.onnx").write_bytes(_message((1, 8), (7, graph), (8, _message((2, 13)))))
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate([*WORDS.tolist(), "?"])}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(Path(folder, "tokenizer.json")))
    return str(folder)


def notes(rows, seed=0):
    """Return texts of four words, and their mean meaning. Few words occur twice."""
    words = np.random.default_rng(seed).integers(len(WORDS), size=(rows, 4))
    return [" ".join(each) for each in WORDS[words]], MEANINGS[words, 0].mean(axis=1)


def noted_table(rows=200, seed=0):
    texts, meaning = notes(rows, seed)
    return pd.DataFrame({"note": texts, "a": np.arange(rows) % 7, "y": meaning.round(3)})
