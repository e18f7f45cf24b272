"""Maximum-likelihood correlations of data with missing values, by the EM algorithm.

Inverting a matrix amplifies its errors. Pairwise-complete correlations come from
different rows and are slightly inconsistent, and mean imputation adds noise that the
other features then explain. Both produce spurious partial correlations.

With few observed values per feature, the unregularized maximum overfits or does not
exist. So prior pseudo-observations are added, in which the features are independent and
each has its residual variance.
"""

import ctypes
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from ...utils._numba import reduction_kernel
from ...utils._threads import generate_slices, limit_blas_threads, map_in_threads
from ...utils._types import Bools, Floats, Ints
from .._centering import Scaler
from .shrinkage import invert_shrunk_matrix

# The limit on EM iterations.
_MAX_ITER = 100
# The relative change of the residual variances at which to stop. It is multiplied by
# n_features / n_samples.
_TOLERANCE = 0.08
# Scales the number of pseudo-observations, which also grows with that ratio.
_PRIOR_STRENGTH = 0.9
# Lengthens the EM step, which is too short by the fraction of missing information.
_OVERRELAXATION = 0.6
# Keeps the matrix invertible if features are exactly collinear.
_RIDGE = 1e-10
# The smallest number of samples in one task of the thread pool.
_MIN_BATCH_SIZE = 256
# LAPACK's ``uplo``. Fortran's upper triangle is the lower triangle of a C array.
_UPPER = ord("U")


def estimate_correlation_em(
    data: Floats, sample_weight: Floats | None
) -> tuple[Floats, Floats]:
    """Estimate the correlation matrix of Gaussian data with missing values.

    Parameters
    ----------
    data : ndarray of shape (n_features, n_samples)
    sample_weight : ndarray of shape (n_samples,) or None

    Returns
    -------
    correlation : ndarray of shape (n_features, n_features)
    efficiency : ndarray of shape (n_features,)
        The fraction of its information on partial correlations that an observed value
        retains, given that correlated features may be missing from its row.
    """
    X = Scaler.from_data(data, sample_weight).transform(data).T
    order = np.flatnonzero(~np.isnan(X).all(axis=1))
    # Consecutive rows with the same missingness pattern share one factorization.
    order = order[np.lexsort(np.packbits(np.isnan(X[order]), axis=1).T)]
    missing_mask = np.ascontiguousarray(np.isnan(X[order]))
    X = np.ascontiguousarray(np.where(missing_mask, 0, X[order]))
    sample_weight = (
        np.ones(len(order)) if sample_weight is None else sample_weight[order]
    )
    sqrt_sample_weight = np.sqrt(sample_weight)[:, None]
    n_samples = sample_weight.sum()
    n_features = len(data)

    # A feature with few observed values could be fitted exactly, so pad it with noise.
    n_observed = sample_weight @ ~missing_mask
    n_padding = np.maximum(
        np.minimum(2 * n_features, np.median(n_observed)) - n_observed, 0
    )
    # The mean number of pairwise-complete samples.
    n_complete = sample_weight @ np.square(1 - missing_mask.mean(axis=1))
    aspect_ratio = n_features / n_complete
    n_prior = _PRIOR_STRENGTH * (n_samples - n_complete) * min(aspect_ratio, 1) ** 2
    batches = generate_slices(len(X), max(_MIN_BATCH_SIZE, len(X) // 8 + 1))
    dpotrf = _get_lapack_routine("dpotrf")
    dpotri = _get_lapack_routine("dpotri")

    def impute_batch(batch: slice) -> Floats:
        """Run the E step on a batch, and return its summed conditional covariance."""
        covariance = np.zeros((n_features, n_features))
        observed_products = np.where(missing_mask[batch], 0, X[batch]) @ precision
        _impute_conditional_means(
            X[batch],
            missing_mask[batch],
            sample_weight[batch],
            observed_products,
            precision,
            covariance,
            dpotrf,
            dpotri,
        )
        return covariance

    precision: Floats = np.eye(n_features)
    correlation = precision
    conditional_covariance = np.diag(n_samples - n_observed).astype(float)
    with limit_blas_threads(X.size * n_features):
        for iteration in range(_MAX_ITER):
            # M step.
            X -= sample_weight @ X / n_samples
            weighted = X * sqrt_sample_weight
            update = weighted.T @ weighted + conditional_covariance
            update.flat[:: n_features + 1] += n_padding + n_prior / precision.diagonal()
            scale = np.sqrt(n_samples / update.diagonal())
            X *= scale
            update *= np.outer(scale, scale / n_samples)
            for overrelaxation in [_OVERRELAXATION, 0] if iteration else [0]:
                proposal = update + overrelaxation * (update - correlation)
                inverse = invert_shrunk_matrix(proposal, _RIDGE, np.inf)
                if inverse is not None:
                    break
            else:
                break
            change = np.abs(precision.diagonal() / inverse.diagonal() - 1).mean()
            correlation = proposal
            precision = inverse
            if iteration and change < _TOLERANCE * min(aspect_ratio, 0.5):
                break
            # E step.
            triangle = np.sum(map_in_threads(impute_batch, batches), axis=0)
            conditional_covariance = triangle + np.tril(triangle, -1).T
        n_lost = (precision @ conditional_covariance * precision).sum(axis=1)
        n_lost /= precision.diagonal()
    efficiency = ((n_samples - n_lost) / n_observed).clip(0, 1)
    return (correlation + correlation.T) / 2, efficiency


def _get_lapack_routine(name: str) -> Any:
    """Return SciPy's LAPACK routine ``name(uplo, n, a, lda, info)`` for a kernel."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)


@reduction_kernel
def _impute_conditional_means(
    X: Floats,
    missing_mask: Bools,
    sample_weight: Floats,
    observed_products: Floats,
    precision: Floats,
    covariance: Floats,
    dpotrf: Any,
    dpotri: Any,
) -> None:
    """Write the conditional mean of each missing value to ``X`` (the E step).

    With P the precision, and m and o a row's missing and observed features, x[m] has
    the conditional covariance C = inv(P[m, m]) and the mean -C P[m, o] x[o].

    * ``observed_products[row, m]`` is P[m, o] x[o].
    * Consecutive rows with the same ``missing_mask`` share C.
    * The weighted sum of C is added to the lower triangle of ``covariance``.
    """
    block_size = np.empty(1, np.int32)
    info = np.empty(1, np.int32)
    uplo = np.full(1, _UPPER, np.uint8)
    start = 0
    while start < len(X):
        stop = start + 1
        while stop < len(X) and (missing_mask[stop] == missing_mask[start]).all():
            stop += 1
        missing: Ints = np.flatnonzero(missing_mask[start]).astype(np.uint64)
        total_weight = sample_weight[start:stop].sum()
        block_size[0] = n_missing = len(missing)
        block = np.empty((n_missing, n_missing))
        for i in range(n_missing):
            block_row = block[i]
            precision_row = precision[missing[i]]
            for j in range(i + 1):
                block_row[j] = precision_row[missing[j]]
        if n_missing:
            dpotrf(
                uplo.ctypes,
                block_size.ctypes,
                block.ctypes,
                block_size.ctypes,
                info.ctypes,
            )
            dpotri(
                uplo.ctypes,
                block_size.ctypes,
                block.ctypes,
                block_size.ctypes,
                info.ctypes,
            )
        for i in range(n_missing):
            block_row = block[i]
            covariance_row = covariance[missing[i]]
            for j in range(i + 1):
                covariance_row[missing[j]] += total_weight * block_row[j]

        # means = -C @ products, reading only the lower triangle of C.
        products = np.empty(n_missing)
        means = np.empty(n_missing)
        for row in range(start, stop):
            for i in range(n_missing):
                block_row = block[i]
                product = observed_products[row, missing[i]]
                total = 0.0
                for j in range(i):
                    total += block_row[j] * products[j]
                    means[j] -= block_row[j] * product
                products[i] = product
                means[i] = -total - block_row[i] * product
            for i in range(n_missing):
                X[row, missing[i]] = means[i]
        start = stop
