"""Correlation eigenvalues of dense, sparse or incomplete data, and their noise edge."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import eigvalsh, lapack
from scipy.optimize import minimize_scalar

from ..utils._conversion import compute_effective_sample_size
from ..utils._linalg import compute_gram_matrix
from ..utils._storage import (
    ColumnData,
    SparseColumns,
    compute_missing_mask,
    take_samples,
    to_dense_array,
)
from ..utils._threads import generate_slices, limit_blas_threads
from ..utils._types import MIN_DENOMINATOR, Bools, Floats, Ints
from ._base import CorrelationMatrix
from ._centering import COUNT, Scaler, compute_moments, normalize_columns
from ._pearson import Pearson
from ._sample import Sample

# If n_samples and n_features both exceed this, this many samples are used.
_MAX_GRAM_SIZE = 2**13
# The mostly observed block includes the features with at least this fraction of the
# observation count that maximizes its area.
_MIN_COUNT_FRACTION = 0.8
# The number of entries that are normalized at a time.
_ENTRIES_PER_BATCH = 2**22


class Spectrum(NamedTuple):
    """Correlation eigenvalues in decreasing order, and the shape of the data used."""

    eigenvalues: Floats
    n_samples: int
    n_features: int

    @classmethod
    def from_data(cls, data: ColumnData) -> Self:
        """Compute the spectrum; of incomplete data, on a mostly observed block."""
        gram, n_features, n_samples = _compute_observed_gram(data, None)
        with limit_blas_threads(len(gram) ** 3):
            eigenvalues = eigvalsh(gram)[::-1].clip(0) if n_features else np.empty(0)
        return cls(eigenvalues[: n_samples - 1], n_samples, n_features)


def compute_marchenko_pastur_edge(n_features: float, n_samples: float) -> float:
    """Compute the asymptotic largest correlation eigenvalue of independent features."""
    return (1 + (n_features / n_samples) ** 0.5) ** 2


def compute_equivalent_sample_fraction(variances: Floats, aspect_ratio: float) -> float:
    """Return the factor on n_samples that adapts the edge to rows of unequal variance.

    With relative ``variances`` t and c = n_features / n_samples, the largest eigenvalue
    of noise is the minimum of c / u + mean(t / (1 - t u)) over 0 < u < 1 / max(t), by
    the Marchenko-Pastur equation.
    """
    variances = variances / variances.mean()
    upper_bound = 1 / variances.max()
    edge = minimize_scalar(
        lambda u: aspect_ratio / u + np.mean(variances / (1 - variances * u)),
        bounds=(0, upper_bound),
        options={"xatol": 1e-7 * upper_bound},
    ).fun
    return min(aspect_ratio / (edge**0.5 - 1) ** 2, 1.0)


def count_signal_eigenvalues(
    data: ColumnData, sample_weight: Floats | None = None, sample_fraction: float = 1.0
) -> int:
    """Count the correlation eigenvalues above the Marchenko-Pastur edge.

    The edge is that of ``sample_fraction`` times the number of samples.

    By Sylvester's law of inertia, this is the number of positive pivots in the LDL
    factorization of the shifted matrix. Computing the eigenvalues instead would make
    clustering 10% slower.
    """
    if min(data.shape) > _MAX_GRAM_SIZE:
        rows = np.arange(_MAX_GRAM_SIZE) * data.shape[1] // _MAX_GRAM_SIZE
        data = take_samples(data, rows)
        sample_weight = None if sample_weight is None else sample_weight[rows]
    gram, n_features, n_samples = _compute_observed_gram(data, sample_weight)
    if not n_features:
        return 0
    gram_size = len(gram)
    edge = compute_marchenko_pastur_edge(n_features, sample_fraction * n_samples)
    gram.flat[:: gram_size + 1] -= edge
    with limit_blas_threads(gram_size**3 / 3):
        factor, pivots, _ = lapack.dsytrf(
            gram.T, lwork=64 * gram_size, overwrite_a=True
        )
    is_scalar_pivot = pivots > 0
    n_positive_scalars = (factor.diagonal()[is_scalar_pivot] > 0).sum()
    n_block_pivots = (~is_scalar_pivot).sum() // 2
    # A 2 by 2 pivot has one eigenvalue of each sign.
    return int(n_positive_scalars + n_block_pivots)


def _compute_observed_gram(
    data: ColumnData, sample_weight: Floats | None
) -> tuple[Floats, int, int]:
    """Compute the smaller Gram matrix of the normalized nonconstant features.

    The Marchenko-Pastur edge assumes complete data. Of incomplete data, only about the
    largest mostly observed block is therefore used.

    Returns
    -------
    gram : ndarray
        The Gram matrix of the features or of the samples, whichever is smaller.
    n_features : int
        The number of features used.
    n_samples : int
        The effective number of samples used.
    """
    moments = compute_moments(data, sample_weight)
    is_nonconstant = Scaler.from_moments(moments).is_nonconstant
    missing_mask = compute_missing_mask(data)
    features: Ints = np.flatnonzero(is_nonconstant)
    rows: Ints = np.arange(data.shape[1])
    n_samples = len(rows)
    if sample_weight is not None:
        n_samples = round(compute_effective_sample_size(sample_weight))
    if missing_mask is not None and np.any(missing_mask.any(axis=1) & is_nonconstant):
        features, rows, n_samples = _find_observed_block(
            missing_mask, is_nonconstant, sample_weight
        )
    del missing_mask
    if not features.size:
        return np.empty((0, 0)), 0, n_samples
    n_features = len(features)
    sample_weight = None if sample_weight is None else sample_weight[rows]
    batch_size = _ENTRIES_PER_BATCH // len(rows)
    batches = [features[batch] for batch in generate_slices(n_features, batch_size)]

    def take_block(indices: Ints) -> ColumnData:
        subset = data if len(indices) == len(data) else data[indices]
        return take_samples(subset, rows) if len(rows) < data.shape[1] else subset

    gram: Any
    if n_features > len(rows):
        gram = sum(
            compute_gram_matrix(normalize_columns(take_block(batch), sample_weight).T)
            for batch in batches
        )
    elif isinstance(data, SparseColumns):
        sample = Sample(take_block(features), 1, sample_weight)
        gram = CorrelationMatrix(Pearson(), sample).to_dense_array(1.0)
    elif len(batches) == 1:
        normalized = normalize_columns(take_block(features), sample_weight)
        gram = compute_gram_matrix(normalized)
    else:
        moments = np.vstack(
            [compute_moments(take_block(batch), sample_weight) for batch in batches]
        )
        gram = _compute_tall_gram(data, features, rows, moments, sample_weight)
    return gram, n_features, n_samples


def _find_observed_block(
    missing_mask: Bools, is_nonconstant: Bools, sample_weight: Floats | None
) -> tuple[Ints, Ints, int]:
    """Find the features, rows and effective sample size of a mostly observed block."""
    n_missing = np.count_nonzero(missing_mask, axis=1)
    counts = is_nonconstant * (missing_mask.shape[1] - n_missing)
    decreasing_counts = np.sort(counts)[::-1]
    areas = decreasing_counts * np.arange(1, len(counts) + 1)
    is_long = counts >= _MIN_COUNT_FRACTION * decreasing_counts[np.argmax(areas)]
    features = np.flatnonzero(is_long)

    row_counts = is_long.sum() - missing_mask.sum(axis=0, where=is_long[:, None])
    is_mostly_observed = 2 * row_counts > row_counts.max()
    row_weights = is_mostly_observed * (1.0 if sample_weight is None else sample_weight)
    # The effective weight of a row is its fraction of a feature's observed weight,
    # summed over the features.
    effective_weights = np.zeros(len(row_weights))
    batch_size = _ENTRIES_PER_BATCH // 8 // len(row_weights)
    for batch in generate_slices(len(features), batch_size):
        observed_weights = ~missing_mask[features[batch]] * row_weights
        totals = observed_weights.sum(axis=1).clip(MIN_DENOMINATOR)
        effective_weights += (1 / totals) @ observed_weights
    n_samples = round(compute_effective_sample_size(effective_weights))
    return features, np.flatnonzero(is_mostly_observed), n_samples


def _compute_tall_gram(
    data: ColumnData,
    features: Ints,
    rows: Ints,
    moments: Floats,
    sample_weight: Floats | None,
) -> Floats:
    """Sum the Gram matrix of the normalized ``features`` over batches of rows."""
    scaler = Scaler.from_moments(moments)
    gram = np.zeros((len(features), len(features)))
    for batch in generate_slices(len(rows), _ENTRIES_PER_BATCH // len(data)):
        standardized = scaler.transform(
            to_dense_array(take_samples(data, rows[batch]))[features]
        )
        standardized[np.isnan(standardized)] = 0
        if sample_weight is not None:
            standardized *= np.sqrt(sample_weight[batch])
        gram += compute_gram_matrix(standardized)
    factors = scaler.is_nonconstant / np.sqrt(moments[:, COUNT].clip(MIN_DENOMINATOR))
    return gram * factors * factors[:, None]
