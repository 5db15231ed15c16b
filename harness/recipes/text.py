"""Recipe steps for text: n-grams for linear models, and a linear model's scores for the others.

N-grams are hashed with NumPy, since scikit-learn's vectorisers are several times slower.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import check_cv
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from harness.base.arrays import Array
from harness.recipes.encoder import Encoder
from harness.recipes.steps import NoCache, Step, target_columns
from harness.tables.files.cells import UNSPACED_LETTER

MAX_CLASSES = 12  # With more, the commonest get scores.
_PRIOR_ROWS = 12  # An n-gram's mean target is shrunk as if it had so many more rows at the overall mean.
_PENALTY, _ITERATIONS = 2, 8  # Of the ridge regressions. So few iterations regularise further.
_EMBEDDING_PENALTY = 3
_BITS = 22  # Of a hash: enough that few n-grams share one.
_BATCH_CHARACTERS = 500_000
# Character n-grams far outnumber words, so they are for short cells or a short column.
_SHORT_CELL, _SHORT_COLUMN = 25, 3_000_000
_SPACE, _LETTER, _SYMBOL = range(3)
_FACTORS = np.random.RandomState(0).randint(2**31, size=64, dtype=np.uint32) * 2 + 1  # A frozen generator.

Hashes = Iterator[tuple[Array, Array]]  # For each length of n-gram: the row of each, and its hash.
Folds = list[tuple[Array, Array]]
Vocabulary = tuple[Array, Array]  # The hashes that are kept, and their inverse document frequencies.


def _takes_characters(texts: pd.Series) -> bool:
    return bool(texts.str.len().sum() <= max(_SHORT_CELL * len(texts), _SHORT_COLUMN))


def ngrams_per_row(texts: pd.Series) -> float:
    """Return about how many values `NGrams` gives for a row."""
    return float(texts.str.len().mean() * (0.35 + 2.5 * _takes_characters(texts)))


@cache
def _character_kinds() -> Array:
    """By code point. A symbol is a word by itself, and so is a letter of a script without spaces."""

    def kind(character: str) -> int:
        if unicodedata.category(character)[0] in "LMN" and not unspaced.match(character):
            return _LETTER
        return _SPACE if character.isspace() else _SYMBOL

    unspaced = re.compile(UNSPACED_LETTER)
    return np.array([kind(chr(code)) for code in range(2**16)], np.uint8)


def _mixed(hashes: Array) -> Array:
    return np.asarray((hashes ^ (hashes >> 15)) * _FACTORS[0])


def _words_and_pairs(codes: Array) -> Hashes:
    kinds = _character_kinds().take(codes, mode="clip")
    begins = np.r_[True, (kinds[1:] != _LETTER) | (kinds[:-1] != _LETTER)][kinds != _SPACE]
    codes, starts = codes[kinds != _SPACE], np.flatnonzero(begins)
    places = np.arange(len(codes)) - starts.repeat(np.diff(starts, append=len(codes)))
    words = _mixed(np.add.reduceat(codes * _FACTORS.take(places, mode="clip"), starts, dtype=np.uint32))
    rows = np.cumsum(codes[starts[:-1]] == 0) - 1
    yield rows, words[:-1]
    yield rows, _mixed(_mixed(words[:-1] + 1) + words[1:])


def _characters(codes: Array) -> Hashes:
    rows, hashes = np.cumsum(codes == 0) - 1, _mixed(codes + 1)
    for length in (2, 3, 4):
        hashes = _mixed(hashes[:-1] + codes[length - 1 :])
        in_one_cell = rows[: len(hashes)] == rows[length - 2 : -1]
        yield rows[: len(hashes)][in_one_cell], hashes[in_one_cell]


_PARTS = (_words_and_pairs, _characters)


def _counts(texts: pd.Series, ngrams: Callable[[Array], Hashes]) -> sparse.csr_matrix:
    """Return (rows, hashes). `ngrams` gets code points, with a 0 before, between and after the cells."""
    parts, mean_length = [], 1 + texts.str.len().mean()
    for batch in gen_batches(len(texts), max(1, int(_BATCH_CHARACTERS / mean_length))):
        cells = [cell.replace("\0", " ").lower() for cell in texts.iloc[batch].tolist()]
        codes = np.frombuffer("\0".join(["", *cells, ""]).encode("utf-32-le"), np.uint32)
        rows, hashes = map(np.concatenate, zip(*ngrams(codes), strict=True))
        entries = np.ones(len(rows), np.float32), (rows, hashes >> (32 - _BITS))
        parts.append(sparse.csr_matrix(entries, (len(cells), 2**_BITS)))
    return sparse.vstack(parts, format="csr")


def _content(texts: pd.Series) -> int:
    return hash(tuple(texts.tolist()))  # Workers have the same hash seed.


class NGrams(Step):
    """One text column as sparse TF-IDF: words and word pairs and, for short text, 2 to 4 characters.

    Each of the two parts keeps its `max_features` commonest n-grams, of those that two rows have.
    """

    def __init__(self, max_features: int = 150_000, shared_cache: NoCache | None = None) -> None:
        self.max_features = max_features
        self.shared_cache = shared_cache

    def fit(self, X: pd.Series, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: pd.Series, y: Any = None) -> sparse.csr_matrix:
        self.key_ = (_content(X), self.max_features)
        self.vocabularies_, matrix = (self.shared_cache or NoCache()).get(self.key_, lambda: self._fit(X))
        return matrix

    def _fit(self, X: pd.Series) -> tuple[list[Vocabulary], sparse.csr_matrix]:
        parts, vocabularies = [_counts(X, ngrams) for ngrams in _PARTS[: 1 + _takes_characters(X)]], []
        for counts in parts:
            rows = np.bincount(counts.indices, minlength=1)
            shared = np.flatnonzero(rows >= min(2, rows.max()))
            kept = np.sort(shared[np.argsort(-rows[shared], kind="stable")[: self.max_features]])
            idf = 1 + np.log((1 + len(X)) / (1 + rows[kept]), dtype=np.float32)
            vocabularies.append((kept.astype(np.int32), idf))
        return vocabularies, _weighted(parts, vocabularies)

    def transform(self, X: pd.Series) -> sparse.csr_matrix:
        parts = (_counts(X, ngrams) for ngrams in _PARTS[: len(self.vocabularies_)])
        cache = self.shared_cache or NoCache()
        return cache.get((self.key_, _content(X)), lambda: _weighted(parts, self.vocabularies_))


def _weighted(parts: Iterable[sparse.csr_matrix], vocabularies: list[Vocabulary]) -> sparse.csr_matrix:
    weighted = []
    for counts, (hashes, idf) in zip(parts, vocabularies, strict=True):
        kept = counts[:, hashes]
        kept.data = (1 + np.log(kept.data)) * idf[kept.indices]
        weighted.append(normalize(kept, copy=False))
    return sparse.hstack(weighted, format="csr")


def _ridge(matrix: Any, targets: Array) -> Array:
    """Return ridge weights, (n-grams, targets), by conjugate gradients.

    It takes all targets in each product, which is twice as fast as scikit-learn's solvers on eight classes.
    """
    residual = matrix.T @ targets
    weights, direction, size = np.zeros_like(residual), residual.copy(), _column_dots(residual, residual)
    for _ in range(_ITERATIONS):
        product = matrix.T @ (matrix @ direction) + _PENALTY * direction
        step = size / _column_dots(direction, product)
        weights += step * direction
        residual -= step * product
        earlier, size = size, _column_dots(residual, residual)
        direction = residual + size / earlier * direction
    return np.asarray(weights)


def _column_dots(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", left, right) + 1e-20)


def _emphasised_ridge(matrix: Any, targets: Array) -> Array:
    """Return the same, with each n-gram scaled by how far the targets' means are from 0 in its rows.

    This is the idea of NBSVM (Wang and Manning, 2012). It helps where few n-grams matter.
    """
    scaled = matrix.copy()
    scaled.data[:] = 1
    rows = np.bincount(matrix.indices, minlength=matrix.shape[1])
    scale = (np.linalg.norm(scaled.T @ targets, axis=1) / (rows + _PRIOR_ROWS)).astype(np.float32)
    scaled.data = matrix.data * scale[matrix.indices]
    size = np.linalg.norm(scaled.data) / np.sqrt(len(targets), dtype=np.float32) or 1
    scaled.data /= size
    return np.asarray(_ridge(scaled, targets) * scale[:, None] / size)


def _cross_fitted(matrix: Any, targets: Array, folds: Folds) -> tuple[Array, Array]:
    """Return each row's scores from a fit on the other folds, and the mean weights, (n-grams, scores)."""
    scores, fits = np.zeros((len(targets), 2 * targets.shape[1])), []
    for train, rest in folds:
        part = matrix[train], targets[train]
        fits.append(np.hstack([_ridge(*part), _emphasised_ridge(*part)]))
        scores[rest] = matrix[rest] @ fits[-1]
    return scores, np.asarray(np.mean(fits, axis=0), np.float32)


class Embeddings(Step):
    """One text column as its embedding by the run's pretrained model. A run without one gets no columns."""

    def __init__(self, encoder: Encoder | None = None) -> None:
        self.encoder = encoder

    def fit(self, X: pd.Series, y: Any = None) -> Self:
        self.width_ = self.transform(X.iloc[:1]).shape[1]
        return self

    def transform(self, X: pd.Series) -> Array:
        return self.encoder.vectors(X) if self.encoder else np.zeros((len(X), 0), np.float32)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        name = "text" if input_features is None else input_features[0]
        return np.array([f"{name}_embedding_{number}" for number in range(self.width_)], dtype=object)


def _cross_fitted_dense(vectors: Array, targets: Array, folds: Folds) -> tuple[Array, Array]:
    """As `_cross_fitted`, with one exact ridge regression. The last row of its weights is the intercept."""
    scores, fits = np.zeros(targets.shape), []
    for train, rest in folds:
        mean = vectors[train].mean(axis=0)
        centred = vectors[train] - mean
        gram = centred.T @ centred + _EMBEDDING_PENALTY * np.eye(len(mean))
        weights = np.linalg.solve(gram, centred.T @ targets[train])
        scores[rest] = (vectors[rest] - mean) @ weights
        fits.append(np.vstack([weights, -mean @ weights]))
    return scores, np.mean(fits, axis=0)


class TextScores(Step):
    """One text column as its length and the scores of ridge regressions, standardised.

    Two regressions read its n-grams. A third reads its embedding, if the run has a pretrained model. A
    training row is scored by fits on the other inner folds, and a new row by the mean of those fits.
    """

    encoder: Encoder | None = None

    def __init__(
        self,
        cv: Any = 5,
        target_type: str = "auto",
        shared_cache: NoCache | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.cv = cv
        self.target_type = target_type
        self.shared_cache = shared_cache
        self.encoder = encoder

    def fit(self, X: pd.Series, y: Any) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: pd.Series, y: Any) -> Array:
        self.ngrams_ = NGrams(shared_cache=self.shared_cache)
        matrix, folds = self.ngrams_.fit_transform(X), list(check_cv(self.cv).split(X, y))
        targets = target_columns(y, self.target_type, MAX_CLASSES).astype(np.float32)
        key = (self.ngrams_.key_, targets.tobytes(), [rest.tobytes() for _, rest in folds])
        cache = self.shared_cache or NoCache()
        scores, self.weights_ = cache.get(key, lambda: _cross_fitted(matrix, targets, folds))
        if encoder := self.encoder:
            embedded, self.embedding_weights_ = cache.get(
                ("embedded", key), lambda: _cross_fitted_dense(encoder.vectors(X), targets, folds)
            )
            scores = np.hstack([scores, embedded])
        columns = self._with_length(X, scores)
        self.mean_, self.scale_ = columns.mean(axis=0), columns.std(axis=0) + 1e-3
        return np.asarray((columns - self.mean_) / self.scale_)

    def transform(self, X: pd.Series) -> Array:
        scores = self.ngrams_.transform(X) @ self.weights_
        if self.encoder:
            embedded = self.encoder.vectors(X) @ self.embedding_weights_[:-1] + self.embedding_weights_[-1]
            scores = np.hstack([scores, embedded])
        return np.asarray((self._with_length(X, scores) - self.mean_) / self.scale_)

    def _with_length(self, X: pd.Series, scores: Array) -> Array:
        return np.column_stack([np.log1p(X.str.len().to_numpy(float)), scores])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        name = "text" if input_features is None else input_features[0]
        parts = ["length", *(f"score_{number}" for number in range(len(self.mean_) - 1))]
        return np.array([f"{name}_{part}" for part in parts], dtype=object)
