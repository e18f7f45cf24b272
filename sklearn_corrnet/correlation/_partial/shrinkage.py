"""Inversion of a correlation matrix R after shrinking it to (1 - s) R + s I."""

import numpy as np
from scipy.linalg import eigvalsh, lapack, solve_triangular

from ...utils._linalg import compute_gram_matrix, compute_smaller_gram_matrix
from ...utils._threads import limit_blas_threads
from ...utils._tiled_matrix import DenseMatrix
from ...utils._types import TIE_TOLERANCE, Floats


def compute_analytic_shrinkage(normalized: Floats, n_samples: float) -> float:
    """Compute Schaefer and Strimmer's shrinkage, sum Var(r_ij) / sum r_ij^2 for i != j.

    ``normalized`` has one centered vector of unit norm for each feature.
    """
    n_features = len(normalized)
    sum_squares = np.square(compute_smaller_gram_matrix(normalized)).sum() - n_features
    if sum_squares <= TIE_TOLERANCE * n_features:
        return 1.0
    squares = np.square(normalized)
    fourth_moments = np.square(squares.sum(axis=0)).sum() - np.square(squares).sum()
    variance = (n_samples * fourth_moments - sum_squares) / max(
        n_samples - 1, TIE_TOLERANCE
    )
    return float(np.clip(variance / sum_squares, 0, 1))


def compute_min_shrinkage(matrix: Floats) -> float:
    """Compute a shrinkage, in steps of 0.01, that makes a matrix positive definite."""
    min_eigenvalue = min(eigvalsh(matrix, subset_by_index=[0, 0])[0], 0)
    return min(np.ceil(100 * -min_eigenvalue / (1 - min_eigenvalue) + 0.5) / 100, 1)


def invert_shrunk_matrix(
    matrix: Floats, shrinkage: float, max_condition_number: float
) -> Floats | None:
    """Shrink and invert a correlation matrix.

    Return None if the shrunk matrix is not positive definite, or if its condition
    number reaches ``max_condition_number``.
    """
    shrunk = matrix * (1 - shrinkage)
    np.fill_diagonal(shrunk, 1)
    norm = lapack.dlange("1", shrunk.T)
    with limit_blas_threads(len(matrix) ** 3):
        factor, info = lapack.dpotrf(
            shrunk.T, lower=True, overwrite_a=True, clean=False
        )
        if info:
            return None
        triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    inverse = DenseMatrix(triangle, -np.inf, np.inf).to_dense_array(0.0)
    np.fill_diagonal(inverse, triangle.diagonal())
    # The product of the 1-norms is an upper bound, which usually avoids eigvalsh.
    if not norm * lapack.dlange("1", inverse.T) < max_condition_number:
        min_eigenvalue, max_eigenvalue = (
            eigvalsh(matrix)[[0, -1]] * (1 - shrinkage) + shrinkage
        )
        if min_eigenvalue <= max_eigenvalue / max_condition_number:
            return None
    return inverse


def invert_shrunk_gram_matrix(embedding: Floats, shrinkage: float) -> Floats:
    """Shrink and invert ``embedding @ embedding.T`` by the Woodbury identity.

    It takes O(n_samples n_features^2) time, and needs n_features > n_samples.
    """
    n_features, n_samples = embedding.shape
    sample_gram = compute_smaller_gram_matrix(embedding)
    capacitance = (1 - shrinkage) * sample_gram + shrinkage * np.eye(n_samples)
    with limit_blas_threads(embedding.size * n_samples):
        whitened = solve_triangular(
            np.linalg.cholesky(capacitance), embedding.T, lower=True
        )
    inverse = compute_gram_matrix(whitened.T)
    inverse *= (shrinkage - 1) / shrinkage
    inverse.flat[:: n_features + 1] += 1 / shrinkage
    return inverse


def is_positive_definite(matrix: Floats) -> bool:
    """Return whether a symmetric matrix has a Cholesky factorization."""
    return not lapack.dpotrf(matrix)[1]
