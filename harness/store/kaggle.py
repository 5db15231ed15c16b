"""Scores that Kaggle returned, kept by the content of the submission that earned them."""

import hashlib
import json

from harness.errors import InputError
from harness.store.folder import DAMAGE, Folder, write


def content_key(submission: bytes) -> str:
    return hashlib.sha256(submission).hexdigest()


def recorded_scores(folder: Folder) -> dict[str, float]:
    file = folder.path / "kaggle.json"
    try:
        return (
            {key: float(score) for key, score in json.loads(file.read_bytes())["scores"].items()}
            if file.exists()
            else {}
        )
    except (*DAMAGE, AttributeError):
        raise InputError(f"{file} is damaged. Mend it, or delete it and record the scores again.") from None


def record_score(folder: Folder, submission: bytes, score: float) -> None:
    scores = recorded_scores(folder) | {content_key(submission): score}
    write(
        folder.path / "kaggle.json",
        json.dumps({"format": 1, "scores": scores}, indent=1).encode(),
        durable=True,
    )
