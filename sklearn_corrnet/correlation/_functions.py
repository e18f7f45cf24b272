"""The public functions that compute correlations, distances and embeddings."""

from typing import Any

import numpy as np

from ..utils._dataframes import format_names
from ..utils._memory import check_memory
from ..utils._threads import set_n_jobs
from ..utils._tiled_matrix import check_matrix_memory
from ..utils._types import Data
from ..utils._validation import validate_table
from ._autocorrelation import warn_if_random_walk
from ._centering import Scaler, normalize_columns
from ._distances import compute_copula_points
from ._ranks import compute_midranks
from ._sample import Sample
from ._settings import (
    Settings,
    compute_correlations,
    compute_distances,
    compute_hellinger,
    validate_input,
)


def correlation_matrix(
    X: Data,
    correlation: Any = "auto",
    *,
    min_periods: float | str = "auto",
    sample_weight: Data = None,
    n_jobs: int | None = None,
) -> Data:
    """Compute the correlations between the features (columns) of ``X``.

    Each pair uses its pairwise-complete samples, as in ``DataFrame.corr``.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_features, n_features)
        Observations, or a correlation matrix, which is validated and corrected for
        rounding error. A DataFrame is accepted.
    correlation : str, callable or estimator, default="auto"
        "pearson" (also "auto"), "spearman", "kendall" (tau-b), "bicor", "polychoric",
        "distance_correlation", "mutual_information", "partial", a callable ``f(x, y)``,
        a ``BaseCorrelation`` such as ``PartialCorrelation()``, or a covariance
        estimator such as ``LedoitWolf()``.
    min_periods : int, float or "auto", default="auto"
        The minimum number of pairwise-complete samples for a pair to be defined. A
        float is a fraction of ``n_samples``. "auto" is ``min(20, n_samples // 2)``,
        and at least 3.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights, supported by Pearson, Spearman and their partial correlations.
        Integer weights are equivalent to repeating rows.
    n_jobs : int, default=None
        The number of threads. None means as many as BLAS uses.

    Returns
    -------
    correlations : ndarray or DataFrame of shape (n_features, n_features)
        Exactly symmetric, with a unit diagonal, and labeled if ``X`` is. A pair is NaN
        if it has fewer than ``min_periods`` pairwise-complete samples, or if either
        feature is constant on them.

    Examples
    --------
    >>> from sklearn_corrnet import correlation_matrix
    >>> correlation_matrix([[1, 1], [2, 8], [3, 27], [4, None]], "spearman")
    array([[1., 1.],
           [1., 1.]])
    """
    settings = Settings.from_parameters(
        correlation=correlation, min_periods=min_periods
    )
    with set_n_jobs(n_jobs):
        table = validate_input(X, settings, sample_weight)
        check_matrix_memory(table.n_columns, table.dtype)
        matrix = compute_correlations(table, settings).to_dense_array(1.0, table.dtype)
    return table.wrap_output(matrix, table.column_names, table.column_names)


def distance_matrix(
    X: Data,
    distance: str = "mantegna",
    *,
    correlation: Any = "auto",
    theta: float = 1.0,
    bins: Any = "auto",
    min_periods: float | str = "auto",
    sample_weight: Data = None,
    n_jobs: int | None = None,
) -> Data:
    """Compute the correlation distances between the features (columns) of ``X``.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_features, n_features)
        Observations or a correlation matrix. A DataFrame is accepted.
    distance : str, default="mantegna"
        "mantegna" is sqrt(2 (1 - r)), "linear" 1 - r, "absolute" 1 - abs(r), "squared"
        1 - r^2, and "copula" sqrt(theta (1 - r) / 2 + (1 - theta) H^2). With
        "precomputed", ``X`` contains the distances. For redundant features and partial
        correlations use "absolute" or "squared": the others are largest at r = -1.
    correlation : str, callable or estimator, default="auto"
        The dependence measure, as in ``correlation_matrix``, except that "auto" is
        "spearman" if ``distance="copula"``.
    theta : float, default=1.0
        With ``distance="copula"``, the mixing coefficient between dependence (1) and
        distribution (0). Values below 1 are intended for features in a common unit,
        such as returns.
    bins : "auto", int or array-like, default="auto"
        The histogram bins of the squared Hellinger distance H^2: a number of quantile
        bins of the pooled values ("auto" is about 2 n_samples^(1/3)), or the inner bin
        edges.
    min_periods : int, float or "auto", default="auto"
        The minimum number of pairwise-complete samples, as in ``correlation_matrix``.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights, as in ``correlation_matrix``.
    n_jobs : int, default=None
        The number of threads. None means as many as BLAS uses.

    Returns
    -------
    distances : ndarray or DataFrame of shape (n_features, n_features)
        Exactly symmetric, with a zero diagonal and NaN for undefined pairs.

    References
    ----------
    Donnat, Marti and Very, "Toward a generic representation of random variables for
    machine learning", arXiv:1506.00976.

    Examples
    --------
    >>> from sklearn_corrnet import distance_matrix
    >>> distance_matrix([[1, 3], [2, 2], [3, 1]])
    array([[0., 2.],
           [2., 0.]])
    """
    settings = Settings.from_parameters(distance, correlation, theta, bins, min_periods)
    with set_n_jobs(n_jobs):
        table = validate_input(X, settings, sample_weight)
        check_matrix_memory(table.n_columns, table.dtype)
        matrix = (
            compute_distances(table, settings).values().to_dense_array(0.0, table.dtype)
        )
    return table.wrap_output(matrix, table.column_names, table.column_names)


def copula_embedding(X: Data, *, theta: float = 1.0, bins: Any = "auto") -> Data:
    """Embed the features of ``X`` so that Euclidean distance is the copula distance.

    Use it to cluster features with ``KMeans``, or any method that needs coordinates.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features)
        Observations without missing values. Rows that are entirely NaN are ignored.
    theta : float, default=1.0
        The mixing coefficient between dependence (1) and distribution (0), as in
        ``distance_matrix``.
    bins : "auto", int or array-like, default="auto"
        The histogram bins of the distributions, as in ``distance_matrix``.

    Returns
    -------
    points : ndarray or DataFrame of shape (n_features, n_dimensions)
        A pandas DataFrame indexed by the feature names if ``X`` is one, and otherwise
        an array. A constant feature is embedded as if uncorrelated with all others.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_corrnet import copula_embedding
    >>> points = copula_embedding([[1, 30], [2, 20], [3, 10]])
    >>> print(np.linalg.norm(points[0] - points[1]).round(9))
    1.0
    """
    settings = Settings.from_parameters("copula", theta=theta, bins=bins)
    table = validate_table(X, "observations")
    sample = Sample.of(table)
    if sample.gaps is not None:
        incomplete_names = table.names[sample.gaps.any(axis=1)]
        raise ValueError(
            "copula_embedding does not accept missing values, but X contains NaN in "
            f"{format_names(incomplete_names)}. Drop or impute them, or use "
            "distance_matrix, which uses pairwise-complete samples."
        )
    warn_if_random_walk(sample)
    # A separate axis makes each constant feature orthogonal to all others.
    constant_indices = np.flatnonzero(~Scaler.from_data(sample.held).is_nonconstant)
    n_features, n_samples = sample.held.shape
    n_constant = len(constant_indices)
    n_copies = 2 if theta < 1 or table.dtype != np.float64 else 1
    check_memory(
        8 * n_features * (2 * n_samples + n_copies * n_constant),
        f"Embedding {n_features:,} columns in {n_samples + n_constant:,} dimensions",
        f"Each of the {n_constant:,} constant columns adds a dimension. Drop them, or "
        "use fewer rows or columns.",
    )
    unit_vectors = normalize_columns(compute_midranks(sample.held))
    if n_constant:
        unit_vectors = np.pad(unit_vectors, [(0, 0), (0, n_constant)])
        unit_vectors[constant_indices, n_samples + np.arange(n_constant)] = 1
    sqrt_histograms = (
        compute_hellinger(sample, settings).sqrt_histograms if theta < 1 else None
    )
    points = compute_copula_points(unit_vectors, theta, sqrt_histograms)
    points = points.astype(table.dtype, copy=False)
    if table.library == "pandas":
        return table.wrap_output(points, None, table.column_names)
    return points
