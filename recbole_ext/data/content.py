"""A fixed vector for each item, from its title, its categories and any vectors that the user brings."""

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.words import tf_idf

CATEGORY_WEIGHT = 0.6  # the length of an item's categories, beside a title of length 1


def content_vectors(catalogue: Catalogue, size: int) -> np.ndarray:
    """[N, size]: a truncated SVD, whose columns are orthogonal. An item of which nothing is known has zeros."""
    vectors = _reduced(_described(catalogue), size)
    if catalogue.vectors is not None:
        given = normalize(catalogue.vectors)
        present = given.any(1)
        given[present] = normalize(given[present] - given[present].mean(0))  # embedding models lean one way
        vectors = _reduced(np.hstack([vectors, given]), size)
    return vectors


def folded_in(catalogue: Catalogue, items: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Vectors for the whole catalogue, in the space in which `items` have theirs, which they keep."""
    described, vectors = _described(catalogue), vectors.astype(np.float32)
    of_words = described[items].T @ vectors / np.maximum((vectors**2).sum(0), 1e-6)
    every = np.asarray(described @ of_words)
    every[items] = vectors
    return every


def _described(catalogue: Catalogue) -> sp.csr_array:
    return sp.csr_array(sp.hstack([catalogue.title_words, CATEGORY_WEIGHT * tf_idf(catalogue.category_weights)]))


def _reduced(matrix: sp.csr_array | np.ndarray, size: int) -> np.ndarray:
    vectors = np.zeros((matrix.shape[0], size), dtype=np.float32)
    if rank := min(size, *matrix.shape):
        left, values, _ = randomized_svd(matrix, rank, n_iter=2, power_iteration_normalizer="LU", random_state=0)
        vectors[:, :rank] = left * np.where(values > 1e-3, values, 0)
    return vectors * (abs(matrix).sum(1) > 0)[:, None]
