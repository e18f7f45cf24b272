"""Dropping features until no variance inflation factor (VIF) exceeds a limit.

The VIFs are the diagonal of the inverse correlation matrix, and the inverse without one
feature is a Schur complement of that inverse. Repeatedly dropping the feature with the
largest VIF is therefore a Cholesky factorization of the inverse with diagonal pivoting,
which LAPACK stops at the limit.
"""

import numpy as np
from scipy.linalg import eigh, lapack

from ..correlation._base import CorrelationMatrix
from ..correlation._pearson import Pearson
from ..correlation._sample import Sample
from ..utils._memory import check_memory
from ..utils._threads import limit_blas_threads
from ..utils._types import Floats, Ints
from ..utils._validation import Table

#: Eigenvalues are at least this, so that exact dependencies have finite VIFs. These are
#: then ordered by each feature's coefficient in the dependency.
_MIN_EIGENVALUE = 1e-10
#: The inverse is recomputed after its largest entry has fallen by this factor, which
#: bounds the cancellation error.
_MAX_CANCELLATION = 1e4


def limit_variance_inflation(
    table: Table, features: Ints, max_vif: float
) -> tuple[Ints, Floats]:
    """Return those of ``features`` that remain, and their VIFs.

    The VIFs are those of the pairwise-complete Pearson correlations. Among equal ones,
    the feature that comes first in ``features`` is dropped.
    """
    check_memory(
        4 * 8 * len(features) ** 2,
        f"max_vif on {len(features):,} columns",
        "Lower threshold, or set n_features_to_select.",
    )
    sample = Sample.of(table.take_columns(features))
    matrix = np.nan_to_num(
        CorrelationMatrix(Pearson(), sample).to_dense_array(1.0), copy=False
    )
    while True:
        with limit_blas_threads(len(matrix) ** 3):
            inverse = _invert_regularized(matrix)
            vifs = inverse.diagonal().copy()
            if vifs.max() <= max_vif * (1 + 1e-9):
                return features, vifs
            limit = max(max_vif * (1 + 1e-9), vifs.max() / _MAX_CANCELLATION)
            # Rounding error must not decide between equal VIFs.
            inverse.flat[:: len(inverse) + 1] *= 1 - 1e-13 * np.arange(len(inverse))
            _, pivots, n_dropped, _ = lapack.dpstrf(
                inverse, tol=limit, lower=True, overwrite_a=True
            )
        remaining = np.sort(pivots[min(n_dropped, len(pivots) - 1) :] - 1)
        features, matrix = features[remaining], matrix[np.ix_(remaining, remaining)]


def _invert_regularized(matrix: Floats) -> Floats:
    """Return the lower triangle of the inverse, with small eigenvalues clipped."""
    for jitter in 0, _MIN_EIGENVALUE:
        factor, info = lapack.dpotrf(
            matrix + jitter * np.eye(len(matrix)), lower=True, overwrite_a=True
        )
        if not info and (
            jitter or factor.diagonal().min() ** 2 > 100 * _MIN_EIGENVALUE
        ):
            return lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    # Pairwise-complete correlations can contradict each other.
    eigenvalues, vectors = eigh(matrix, driver="evd")
    return np.asfortranarray((vectors / eigenvalues.clip(_MIN_EIGENVALUE)) @ vectors.T)
