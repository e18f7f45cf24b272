"""The similarity matrix of spectral clustering, in explicit or factored form."""

from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from ...correlation._base import CorrelationMatrix
from ...correlation._distances import Distances
from ...utils._linalg import approximate_eigenpairs, compute_smaller_gram_matrix
from ...utils._memory import check_memory
from ...utils._threads import limit_blas_threads
from ...utils._tiled_matrix import ElementwiseMatrix
from ...utils._types import Floats, Ints

#: Up to this matrix order, the full eigendecomposition is cheap enough.
_MAX_FULL_EIGH_SIZE = 1200
#: An eigenvalue below this fraction of the largest counts as 0.
_EIGENVALUE_TOLERANCE = 1e-9
#: Ends the MemoryError for a similarity matrix that does not fit.
_MEMORY_REMEDY = (
    "The matrix is not stored for Pearson, Spearman or bicor with no "
    "missing values, so impute any missing values first."
)


class SimilarityOperator:
    """The similarity matrix of the features ``leaves``, for products and eigenpairs.

    If the measure has an embedding E, the matrix is E @ E.T and only E is stored.
    Otherwise the matrix is stored, with 0 for the entries below ``noise_level``, which
    is positive only if the measure is not ``is_signed``.
    """

    def __init__(self, distances: Distances, leaves: Ints, noise_level: float) -> None:
        self.n_features = len(leaves)
        self.is_signed = noise_level <= 0
        is_correlation = not distances.is_precomputed
        self._is_explicit = not (is_correlation and distances.has_embedding)
        if not self._is_explicit:
            assert isinstance(distances.source, CorrelationMatrix)
            embedding = distances.source.compute_embedding()
            is_complete = len(embedding) == len(leaves)
            self._values = embedding if is_complete else embedding[leaves]
            return
        check_memory(
            8 * self.n_features**2,
            f"The similarity matrix of {self.n_features:,} columns for "
            "linkage='spectral'",
            _MEMORY_REMEDY,
        )
        leaf_distances = distances.discounted().completed(leaves)
        similarities = (
            leaf_distances.source
            if is_correlation
            else ElementwiseMatrix(leaf_distances.similarity, leaf_distances.values())
        )
        self._values = similarities.to_dense_array(1.0)
        if noise_level > 0:
            self._values[self._values < noise_level] = 0

    def multiply_vectors(self, vectors: Floats) -> Floats:
        """Return the matrix times ``vectors``, of shape (n_features, n_vectors)."""
        values = self._values
        with limit_blas_threads(2 * values.size * vectors.shape[1]):
            return values @ (vectors if self._is_explicit else values.T @ vectors)

    def compute_eigenpairs(self, n_eigenpairs: int) -> tuple[Floats, Floats]:
        """Return up to this many positive eigenvalues, descending, and eigenvectors."""
        matrix = self._symmetric_matrix
        if len(matrix) <= max(_MAX_FULL_EIGH_SIZE, 3 * n_eigenpairs):
            eigenvalues, eigenvectors = self._full_eigendecomposition
        else:
            eigenvalues, eigenvectors = approximate_eigenpairs(matrix, n_eigenpairs)
        is_positive = eigenvalues > _EIGENVALUE_TOLERANCE * eigenvalues[-1]
        n_eigenpairs = min(n_eigenpairs, int(np.count_nonzero(is_positive)))
        eigenvalues = eigenvalues[::-1][:n_eigenpairs]
        eigenvectors = eigenvectors[:, ::-1][:, :n_eigenpairs]
        if len(matrix) < self.n_features:  # From eigenvectors of E.T @ E to E @ E.T.
            eigenvectors = self._values @ (eigenvectors / np.sqrt(eigenvalues))
        return eigenvalues, eigenvectors

    @cached_property
    def _symmetric_matrix(self) -> Floats:
        """The matrix, or E.T @ E if smaller, which has the same nonzero eigenvalues."""
        if self._is_explicit:
            return self._values
        return compute_smaller_gram_matrix(self._values)

    @cached_property
    def _full_eigendecomposition(self) -> tuple[Floats, Floats]:
        """All eigenpairs of ``_symmetric_matrix``, in ascending order."""
        with limit_blas_threads(4 * len(self._symmetric_matrix) ** 3):
            return eigh(self._symmetric_matrix, driver="evd")
