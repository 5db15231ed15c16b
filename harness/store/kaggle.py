"""Scores that Kaggle returned, kept by the content of the submission that earned them."""

import hashlib
import json

from harness.base.errors import InputError
from harness.store.folder import DAMAGE, Folder
from harness.store.writing import write


def content_key(submission: bytes) -> str:
    return hashlib.sha256(submission).hexdigest()


def recorded_scores(folder: Folder) -> dict[str, float]:
    file = folder.path / "kaggle.json"
    try:
        scores = json.loads(file.read_bytes())["scores"] if file.exists() else {}
        return {key: float(score) for key, score in scores.items()}
    except DAMAGE:
        raise InputError(f"{file} is damaged. Repair it, or delete it and record the scores again.") from None


def record_score(folder: Folder, submission: bytes, score: float) -> None:
    scores = recorded_scores(folder) | {content_key(submission): score}
    content = json.dumps({"format": 1, "scores": scores}, indent=1)
    write(folder.path / "kaggle.json", content.encode(), durable=True)
