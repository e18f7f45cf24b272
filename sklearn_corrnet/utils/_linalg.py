"""Eigendecompositions, Gram matrices and other operations on symmetric matrices.

``normalized_data`` is an array or a ``LinearOperator`` of shape (n_features,
n_samples). Each of its rows has mean 0 and norm 1, or is all 0, so that its Gram matrix
is the correlation matrix.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, lapack
from scipy.sparse.linalg import eigsh
from sklearn.utils.extmath import randomized_range_finder

from ._threads import limit_blas_threads, visit_row_batches
from ._tiled_matrix import GramMatrix
from ._types import MIN_DENOMINATOR, Bools, Floats

#: Matrices with up to this many rows use LAPACK, so they cannot be a LinearOperator.
MAX_DENSE_EIGEN_SIZE = 200

# The additional basis vectors of the randomized range finder.
_N_OVERSAMPLES = 16
# The power iterations of the randomized range finder.
_N_POWER_ITERATIONS = 5
# An entry or a sum up to this magnitude is 0 when the sign of a vector is chosen.
_SIGN_TOLERANCE = 1e-9
# OpenBLAS can crash on a Gram matrix with more rows than this.
_MAX_UNTILED_GRAM_SIZE = 2**13


def compute_leading_eigenpairs(
    matrix: Any, n_components: int, max_iter: int | None = None
) -> tuple[Floats, Floats]:
    """Compute the ``n_components`` largest eigenvalues of a symmetric matrix.

    Returns the eigenvalues in descending order, and the eigenvectors as rows.
    ``max_iter`` limits the Lanczos restarts of ARPACK, which large matrices use.
    """
    n_rows = matrix.shape[0]
    if n_rows > MAX_DENSE_EIGEN_SIZE and 20 * n_components < n_rows:
        initial_vector = np.random.default_rng(0).uniform(0.5, 1, n_rows)
        n_entries = getattr(matrix, "size", n_rows**2)
        with limit_blas_threads(100 * n_components * n_entries):
            eigenvalues, eigenvectors = eigsh(
                matrix,
                n_components,
                v0=initial_vector,
                which="LA",
                ncv=2 * n_components + 30,
                maxiter=max_iter or 100 * n_rows,
            )
    else:
        dense_matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
        with limit_blas_threads(n_rows**3):
            eigenvalues, eigenvectors, _, _, info = lapack.dsyevx(
                dense_matrix, range="I", il=n_rows - n_components + 1, iu=n_rows
            )
        if info:
            raise np.linalg.LinAlgError(
                f"The eigenvectors did not converge: LAPACK returned info={info}."
            )
    return eigenvalues[:n_components][::-1], eigenvectors[:, :n_components].T[::-1]


def approximate_eigenpairs(matrix: Floats, n_components: int) -> tuple[Floats, Floats]:
    """Approximate at least ``n_components`` leading eigenpairs by random projection.

    As in ``eigh``, the eigenvalues are ascending and the eigenvectors are columns. For
    a hundred eigenvectors, most of them noise, this is far faster than Lanczos.
    """
    basis = randomized_range_finder(
        matrix,
        size=n_components + _N_OVERSAMPLES,
        n_iter=_N_POWER_ITERATIONS,
        random_state=0,
    )
    eigenvalues, eigenvectors = eigh(basis.T @ matrix @ basis)
    return eigenvalues, basis @ eigenvectors


def compute_principal_components(
    normalized_data: Any, n_components: int
) -> tuple[Floats, Floats]:
    """Compute the leading principal components of the correlation matrix.

    Returns the eigenvalues in descending order, and the loadings as rows of norm 1.
    """
    n_features, n_samples = normalized_data.shape
    eigenvalues, eigenvectors = compute_leading_eigenpairs(
        compute_smaller_gram_matrix(normalized_data), n_components
    )
    if n_features > n_samples:  # The eigenvectors are in sample space.
        with limit_blas_threads(n_components * n_features * n_samples):
            eigenvectors = (normalized_data @ eigenvectors.T).T
        norms = np.linalg.norm(eigenvectors, axis=1, keepdims=True)
        eigenvectors /= norms.clip(MIN_DENOMINATOR)
    return eigenvalues.clip(0), orient_vectors(eigenvectors)


def orient_vectors(vectors: Floats) -> Floats:
    """Choose the sign of each row, so that its sum is positive.

    A row whose sum is 0 gets a positive first non-zero entry instead.
    """
    sums = vectors.sum(axis=1)
    first_nonzero_indices = np.argmax(np.abs(vectors) > _SIGN_TOLERANCE, axis=1)
    first_nonzeros = vectors[np.arange(len(vectors)), first_nonzero_indices]
    is_negative = np.where(np.abs(sums) > _SIGN_TOLERANCE, sums, first_nonzeros) < 0
    return np.where(is_negative[:, None], -vectors, vectors)


def compute_gram_matrix(vectors: Any) -> Any:
    """Compute ``vectors @ vectors.T``, in tiles if OpenBLAS could crash on its size."""
    if isinstance(vectors, np.ndarray) and len(vectors) > _MAX_UNTILED_GRAM_SIZE:
        matrix = GramMatrix(vectors).to_dense_array(0.0)
        np.fill_diagonal(matrix, np.einsum("ij,ij->i", vectors, vectors))
        return matrix
    with limit_blas_threads(vectors.shape[0] ** 2 * vectors.shape[1]):
        return vectors @ vectors.T


def compute_smaller_gram_matrix(normalized_data: Any) -> Any:
    """Compute the Gram matrix of the features or of the samples, whichever is smaller.

    Both have the non-zero eigenvalues of the correlation matrix.
    """
    n_features, n_samples = normalized_data.shape
    return compute_gram_matrix(
        normalized_data if n_features <= n_samples else normalized_data.T
    )


def scale_to_unit_diagonal(matrix: Floats, sign: int = 1) -> Floats:
    """Convert a covariance matrix to a correlation matrix, multiplied by ``sign``."""
    scale = 1 / np.sqrt(matrix.diagonal())
    result = np.empty(matrix.shape)

    def scale_batch(batch: slice) -> None:
        rows = np.multiply(sign * scale[batch, None], scale, out=result[batch])
        rows *= matrix[batch]
        rows.clip(-1, 1, out=rows)
        rows += 0.0  # Converts -0.0 to 0.0.

    visit_row_batches(scale_batch, matrix.shape)
    return result


def take_submatrix(matrix: Floats, mask: Bools) -> Floats:
    """Return the rows and columns in ``mask``, without a copy if that is all."""
    return matrix if mask.all() else matrix[np.ix_(mask, mask)]


def expand_to_identity(submatrix: Floats, mask: Bools) -> Floats:
    """Embed ``submatrix`` at the ``mask`` rows and columns of an identity matrix."""
    if mask.all():
        return submatrix
    matrix = np.eye(len(mask))
    matrix[np.ix_(mask, mask)] = submatrix
    return matrix
