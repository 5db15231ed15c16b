"""Saves objects so that workers share their arrays' memory, at one open file an object."""

import mmap
import pickle
from pathlib import Path
from typing import Any

_ALIGNMENT, _LENGTH_BYTES = 64, 8


def save(value: Any, path: Path) -> None:
    """Write the arrays' bytes, then the pickle that refers to them, then where that starts."""
    buffers: list[pickle.PickleBuffer] = []
    pickled, spans = pickle.dumps(value, protocol=5, buffer_callback=buffers.append), []
    with path.open("wb") as stream:
        for buffer in buffers:
            stream.write(bytes(-stream.tell() % _ALIGNMENT))
            spans.append((stream.tell(), stream.write(buffer.raw())))
        stream.write(pickle.dumps((spans, pickled)) + stream.tell().to_bytes(_LENGTH_BYTES))


def load(path: Path) -> Any:
    """The arrays are copy-on-write, so a model that changes its input harms only itself."""
    with path.open("rb") as stream:
        content = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
    spans, pickled = pickle.loads(content[int.from_bytes(content[-_LENGTH_BYTES:]) :])
    return pickle.loads(pickled, buffers=[content[start : start + size] for start, size in spans])
