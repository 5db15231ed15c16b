"""A run's text model, and a cache of its texts' embeddings."""

import io
from contextlib import suppress
from pathlib import Path

import pandas as pd

from harness.recipes.encoder import Embedded, Encoder
from harness.store.folder import DAMAGE, Folder, pack, reading, unpack
from harness.store.manifest import Manifest
from harness.store.writing import write


def keep_encoder(folder: Folder, encoder: Encoder) -> str:
    """Return its entry for `Manifest.copies`."""
    return folder.keep(pack(encoder.__getstate__()), "encoder.npz")


def encoder_from(content: bytes) -> Encoder:
    return Encoder(**unpack(io.BytesIO(content)))


def load_encoder(folder: Folder, manifest: Manifest) -> Encoder | None:
    if "encoder" not in manifest.copies:
        return None
    with reading(folder, manifest.copies["encoder"]) as path:
        return encoder_from(path.read_bytes())


def cache_file(folder: Folder) -> Path:
    return folder.store / "embeddings.npz"


def load_embedded(folders: list[Folder], encoder: Encoder) -> Embedded:
    """Return what the first of these runs that has a cache for this encoder has embedded."""
    for folder in folders:
        with suppress(*DAMAGE):
            found = unpack(cache_file(folder))
            if found["encoder"] == encoder.checksum:
                return Embedded(encoder, pd.Index(found["keys"]), found["matrix"])
    return Embedded.nothing(encoder)


def keep_embedded(folder: Folder, embedded: Embedded) -> None:
    facts = {
        "encoder": embedded.encoder.checksum,
        "keys": embedded.keys.to_numpy(),
        "matrix": embedded.matrix,
    }
    write(cache_file(folder), pack(facts))
