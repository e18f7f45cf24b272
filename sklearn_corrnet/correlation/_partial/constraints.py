"""Partial correlations under a linear constraint on all features, such as a zero sum.

Each feature is then determined by the others, so every ordinary partial correlation is
-1. The pseudo-inverse of the covariance gives the partial correlations within the
subspace that the samples span (Erb, "Partial correlations in compositional data
analysis", 2020).
"""

import numpy as np
from scipy.linalg import eigh

from ...utils._threads import limit_blas_threads
from ...utils._types import TIE_TOLERANCE, Floats
from .._centering import Scaler
from .shrinkage import invert_shrunk_matrix

# A constraint's eigenvalue is below this, even in data rounded to two or three digits.
_MAX_NULL_EIGENVALUE = 2e-3
# The next eigenvalue is at least this many times larger.
_MIN_EIGENVALUE_RATIO = 50.0
# The relative range below which a constraint's coefficients are equal, as in a sum.
_COEFFICIENT_TOLERANCE = 0.02
# The largest number of decimals at which data are tested for having been rounded.
_MAX_DECIMALS = 4
# Below this ratio of standard deviations, rounding errors dominate the covariance.
_MIN_STD_RATIO = 1e-6
# Two features with a larger absolute correlation are duplicates.
_DUPLICATE_THRESHOLD = 1 - 1e-9
# A feature that is the sum of some others has a leverage of 0.5 in the null space.
_MAX_LEVERAGE = 0.45
# The fraction of pairs that must be constrained. A factor may omit some features.
_MIN_CONSTRAINED_FRACTION = 0.8


def find_global_constraints(
    matrix: Floats, inverse: Floats | None, data: Floats | None = None
) -> Floats | None:
    """Find the linear constraints that involve all standardized features.

    An approximate constraint counts only if it is an unweighted sum, or if the rounding
    of ``data`` explains its residual. Any other is ordinary collinearity.

    Parameters
    ----------
    matrix : ndarray of shape (n_features, n_features)
        The correlation matrix.
    inverse : ndarray of shape (n_features, n_features) or None
        The inverse of ``matrix``, or None if it is singular.
    data : ndarray of shape (n_features, n_samples), optional

    Returns
    -------
    ndarray of shape (n_features, n_constraints) or None
        An orthonormal basis of the null space, or None if there is no such constraint.
    """
    n_features = len(matrix)
    if n_features < 3 or (
        inverse is not None and inverse.trace() < 1 / _MAX_NULL_EIGENVALUE
    ):
        return None
    if (
        inverse is not None
        and np.square(inverse).sum() < 2 * inverse.trace() ** 2 / n_features
    ):
        return None  # No small group of eigenvalues dominates the inverse.
    if np.count_nonzero(np.abs(matrix) > _DUPLICATE_THRESHOLD) > n_features:
        return None

    with limit_blas_threads(n_features**3):
        eigenvalues, eigenvectors = eigh(matrix, driver="evd")
    eigenvalues = eigenvalues.clip(TIE_TOLERANCE)
    is_null = eigenvalues[:-1] < _MAX_NULL_EIGENVALUE
    ratios = (eigenvalues[1:] / eigenvalues[:-1]) * is_null
    nullity = int(np.argmax(ratios)) + 1
    if ratios[nullity - 1] < _MIN_EIGENVALUE_RATIO or 2 * nullity >= n_features:
        return None
    is_weighted_sum = nullity == 1 and abs(np.sign(eigenvectors[:, 0]).mean()) == 1
    if inverse is not None and not (
        is_weighted_sum
        if data is None
        else _is_sum_or_rounded(data, eigenvectors[:, 0], eigenvalues[nullity - 1])
    ):
        return None

    # Under local constraints, as in one-hot encoding, most of the projector is zero.
    null_space = eigenvectors[:, :nullity]
    if np.square(null_space).sum(axis=1).max() > _MAX_LEVERAGE and not is_weighted_sum:
        return None
    tolerance = (
        np.sqrt(eigenvalues[nullity - 1] / eigenvalues[nullity])
        * nullity
        / n_features**1.5
    )
    constrained_fraction = np.mean(np.abs(null_space @ null_space.T) > tolerance)
    return null_space if constrained_fraction > _MIN_CONSTRAINED_FRACTION else None


def _is_sum_or_rounded(data: Floats, constraint: Floats, eigenvalue: float) -> bool:
    """Return whether a constraint is an unweighted sum, or is exact up to rounding."""
    std = Scaler.from_data(data).std
    coefficients = constraint / std
    if np.ptp(coefficients) < _COEFFICIENT_TOLERANCE * np.abs(coefficients).max():
        return True
    for decimals in range(_MAX_DECIMALS + 1):
        if np.allclose(data[:, :64].round(decimals), data[:, :64], rtol=1e-7, atol=0):
            rounding_variance = (10.0**-decimals / std.min()) ** 2 / 12
            return eigenvalue < 2 * rounding_variance
    return False


def compute_pseudo_inverse(
    matrix: Floats, constraints: Floats, std: Floats
) -> Floats | None:
    """Compute the covariance's pseudo-inverse, rescaled to standardized features.

    The covariance is the correlation ``matrix`` scaled by ``std``. ``constraints`` are
    projected out first, so ``matrix`` may be a rank correlation. Return None if the
    result would be numerically unstable.
    """
    std = std / std.max()
    if std.min() < _MIN_STD_RATIO:
        return None
    null_space = np.linalg.qr(constraints / std[:, None])[0]
    std_products = np.outer(std, std)
    covariance = matrix * std_products
    covariance -= null_space @ (null_space.T @ covariance)
    covariance -= (covariance @ null_space) @ null_space.T
    # Given any positive variance, the null space is inverted independently of the rest.
    null_variance = covariance.diagonal() @ np.square(null_space).mean(axis=1)
    covariance += null_variance * (null_space @ null_space.T)
    projected_std = np.sqrt(covariance.diagonal())
    scale = np.outer(projected_std, projected_std)
    inverse = invert_shrunk_matrix(covariance / scale, 0, 1 / TIE_TOLERANCE)
    if inverse is None:
        return None
    return (inverse / scale - null_space @ null_space.T / null_variance) * std_products
