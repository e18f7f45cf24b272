"""Pooling each cluster of features into one new feature."""

from dataclasses import astuple, dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import aslinearoperator

from ..correlation._centering import (
    CenteredColumns,
    Scaler,
    center_columns,
    compute_normalization,
    normalize_columns,
    standardize_columns,
)
from ..utils._cache import TableCache, can_store_array
from ..utils._labels import build_membership_matrix, group_indices_by_label
from ..utils._linalg import (
    MAX_DENSE_EIGEN_SIZE,
    compute_principal_components,
    orient_vectors,
)
from ..utils._numba import kernel
from ..utils._storage import ColumnData, SparseColumns, to_dense_array
from ..utils._threads import (
    CHUNK_ENTRIES,
    generate_slices,
    limit_blas_threads,
    map_in_threads,
)
from ..utils._types import MIN_DENOMINATOR, TIE_TOLERANCE, Floats, Ints
from ..utils._validation import Table

#: The minimum number of samples that one thread pools at a time.
_MIN_BATCH_SAMPLES = 64
#: Up to this number of members, LAPACK is faster than power iteration.
_MAX_LAPACK_MEMBERS = 16
#: The number of power iterations after which LAPACK or ARPACK takes over.
_MAX_POWER_ITERATIONS = 20
#: Power iteration stops at this ratio of its step to the loading nearest to 0.
_SIGN_CONVERGENCE_RATIO = 1e-4


class StandardizedTable(NamedTuple):
    """Observations in the form that both the pooling and the memberships read.

    Dense data has ``normalized``, with centered rows of unit norm, and sparse data has
    ``centered``.
    """

    table: Table
    scaler: Scaler
    normalized: Floats | None
    centered: CenteredColumns | None

    @classmethod
    def from_table(cls, table: Table, cache: TableCache | None) -> Self:
        """Standardize the features of ``table``, or read them from its ``cache``."""
        if isinstance(table.data, np.ndarray):
            standardize = partial(standardize_columns, table.data, table.sample_weight)
            if cache is None or not can_store_array(table.data.size):
                return cls(table, *standardize(), None)
            scaler, normalized = cache.load_read_only("standardized", standardize)
            # The scaler becomes a fitted attribute, which must not map a cache file.
            scaler = Scaler(*map(np.array, astuple(scaler)))
            return cls(table, scaler, np.asarray(normalized), None)
        centered = center_columns(table.data, table.sample_weight)
        return cls(table, Scaler.from_moments(centered.moments), None, centered)

    def take_normalized(self, members: Ints) -> Any:
        """Return centered rows of unit norm: an array, or a LinearOperator if large."""
        if self.normalized is not None:
            return self.normalized[members]
        assert self.centered is not None
        return _normalize_sparse_columns(self.table, self.centered, members)


@dataclass(frozen=True, eq=False)
class Pooling:
    """A fitted linear map from standardized features to one feature per cluster.

    The coefficients w are signs for a mean, or principal component loadings. A sample's
    pooled value is the least-squares score sum(w z) / sum(w^2) over the members that
    are not missing. For signs, that is their mean. ``slopes`` and ``intercepts`` are
    those of each standardized feature's regression on its cluster's pooled value.
    """

    labels: Ints
    scaler: Scaler
    coefficients: Floats
    slopes: Floats
    intercepts: Floats

    @classmethod
    def from_standardized(
        cls, data: StandardizedTable, labels: Ints, method: str, signs: Floats | None
    ) -> Self:
        """Fit on observations. ``method="mean"`` uses ``signs``, if they are given."""
        table = data.table
        coefficients, intercepts = np.ones(len(labels)), np.zeros(len(labels))
        slopes = (labels >= 0).astype(np.float64)
        missing_mask = table.compute_missing_mask()
        clusters = [
            members for members in group_indices_by_label(labels) if len(members) > 1
        ]

        def fit_batch(batch: slice) -> None:
            for members in clusters[batch]:
                normalized = data.take_normalized(members)
                if method == "mean" and signs is not None:
                    weights = orient_vectors(signs[None, members])[0]
                else:
                    weights = _fit_coefficients(normalized, method)
                coefficients[members] = weights
                if missing_mask is None or not missing_mask[members].any():
                    slopes[members] = _fit_complete_slopes(normalized, weights)
                else:
                    del normalized
                    slopes[members], intercepts[members] = _fit_incomplete_regressions(
                        data, members, weights
                    )

        n_entries = table.data.size
        batch_size = 1 + CHUNK_ENTRIES * len(clusters) // n_entries
        with limit_blas_threads(n_entries):
            map_in_threads(fit_batch, generate_slices(len(clusters), batch_size))
        return cls(labels.copy(), data.scaler, coefficients, slopes, intercepts)

    def build_components(self) -> csr_array:
        """Build the (n_clusters, n_features) matrix that pools centered features."""
        squared_norms = np.bincount(self.labels + 1, self.coefficients**2)
        factors = self.coefficients / self.scaler.std / squared_norms[self.labels + 1]
        return build_membership_matrix(self.labels, factors)

    def inverse_transform(self, pooled: Floats) -> Floats:
        """Estimate the features from an array of shape (n_samples, n_clusters)."""
        # The label -1 selects the appended column of zeros, which yields the mean.
        estimates = np.pad(pooled, [(0, 0), (0, 1)]).take(self.labels, axis=1)
        estimates *= self.slopes * self.scaler.std
        estimates += self.scaler.mean + self.intercepts * self.scaler.std
        return estimates

    def transform(self, data: ColumnData) -> ColumnData:
        """Return an (n_clusters, n_samples) array, which is sparse if ``data`` is."""
        if isinstance(data, SparseColumns):
            return self._transform_sparse(data)
        n_features, n_samples = data.shape
        pooled = np.empty((self.labels.max() + 1, n_samples))

        def pool_batch(batch: slice) -> None:
            numerators, denominators = np.zeros(
                (2, len(pooled), batch.stop - batch.start)
            )
            _accumulate_pooled_sums(
                to_dense_array(data[:, batch]),
                self.labels,
                self.scaler.mean,
                self.scaler.std,
                self.coefficients,
                numerators,
                denominators,
            )
            denominators[denominators == 0] = np.nan
            np.divide(numerators, denominators, out=pooled[:, batch])

        batch_size = max(CHUNK_ENTRIES // n_features, _MIN_BATCH_SAMPLES)
        map_in_threads(pool_batch, generate_slices(n_samples, batch_size))
        return pooled

    def _transform_sparse(self, data: SparseColumns) -> SparseColumns:
        """Pool sparse data. The centering goes into the offset, to keep it sparse."""
        projection = self.build_components()
        offset = projection @ (data.offset - self.scaler.mean)
        return SparseColumns(projection @ data.entries, offset)


def _normalize_sparse_columns(
    table: Table, centered: CenteredColumns, members: Ints
) -> Any:
    """Return centered columns of unit norm: an array, or a LinearOperator if large."""
    if min(len(members), table.n_rows) <= MAX_DENSE_EIGEN_SIZE:
        return normalize_columns(table.data[members], table.sample_weight)
    residual_means, factors = compute_normalization(centered.moments[members])
    sqrt_sample_weight = (
        np.ones(table.n_rows)
        if table.sample_weight is None
        else np.sqrt(table.sample_weight)
    )
    scaled = aslinearoperator(diags_array(factors) @ centered.values[members])
    means = aslinearoperator((residual_means * factors)[:, None])
    return scaled - means @ aslinearoperator(sqrt_sample_weight[None])


def _fit_coefficients(normalized: Any, method: str) -> Floats:
    """Return a cluster's first principal component for "pca", or its signs for "mean".

    ``normalized`` has shape (n_members, n_samples), with centered rows of unit norm.
    """
    # If every member is within 45 degrees of the mean, no correlation is negative.
    signs = np.ones(normalized.shape[0])
    total = normalized.T @ signs
    if method == "mean" and (normalized @ total).min() > np.sqrt(total @ total / 2):
        return signs
    if method == "mean" and (result := _iterate_signs(normalized)) is not None:
        return result
    loadings = compute_principal_components(normalized, 1)[1][0]
    if method == "mean":
        return np.where(loadings < -TIE_TOLERANCE, -1.0, 1.0)
    return loadings


def _fit_complete_slopes(normalized: Any, coefficients: Floats) -> Floats:
    """Regress the standardized members on their pooled value, if none is missing."""
    covariances = normalized @ (normalized.T @ coefficients)
    variance = coefficients @ covariances
    if variance <= TIE_TOLERANCE:
        return np.zeros(len(coefficients))
    return covariances * (coefficients @ coefficients) / variance


def _fit_incomplete_regressions(
    data: StandardizedTable, members: Ints, coefficients: Floats
) -> tuple[Floats, Floats]:
    """Return the slope and the intercept of each member, on its observed rows."""
    table, scaler = data.table, data.scaler
    standardized = table.values.T[members] - scaler.mean[members, None]
    standardized /= scaler.std[members, None]
    is_observed = ~np.isnan(standardized)
    np.nan_to_num(standardized, copy=False)
    squared_norms = np.einsum("i,ij->j", coefficients**2, is_observed)
    pooled = coefficients @ standardized / squared_norms.clip(MIN_DENOMINATOR)

    weights = np.ones(table.n_rows)
    if table.sample_weight is not None:
        weights = table.sample_weight / table.sample_weight.max()
    counts, totals, squares = (
        np.einsum("ij,j->i", is_observed, weights * pooled**power) for power in range(3)
    )
    pooled_means = totals / counts.clip(MIN_DENOMINATOR)
    variations = squares - totals * pooled_means
    # A standardized feature has mean 0 on its observed rows.
    slopes = np.divide(
        standardized @ (weights * pooled),
        variations,
        out=np.zeros(len(members)),
        where=variations > TIE_TOLERANCE * counts,
    )
    return slopes, -slopes * pooled_means


def _iterate_signs(normalized: Any) -> Floats | None:
    """Return the signs of the first principal component, or None if they are unclear.

    Signs converge long before loadings do, so power iteration needs no Gram matrix.
    """
    if (n_members := normalized.shape[0]) <= _MAX_LAPACK_MEMBERS:
        return None
    # An irregular start is not orthogonal to the component, even with x and -x present.
    loadings = 1 + np.sqrt(np.arange(n_members) * np.pi) % 1
    for _ in range(_MAX_POWER_ITERATIONS):
        previous, loadings = loadings, normalized @ (loadings @ normalized)
        loadings /= max(np.sqrt(loadings @ loadings), MIN_DENOMINATOR)
        step = loadings - previous
        tolerance = np.sqrt(step @ step) / _SIGN_CONVERGENCE_RATIO + TIE_TOLERANCE
        if np.abs(loadings).min() > tolerance:
            total = loadings.sum()
            return np.sign(loadings * total) if abs(total) > tolerance else None
    return None


@kernel
def _accumulate_pooled_sums(
    columns: Floats,
    labels: Ints,
    means: Floats,
    stds: Floats,
    coefficients: Floats,
    numerators: Floats,
    denominators: Floats,
) -> None:
    """Add w z to ``numerators`` and w^2 to ``denominators``, skipping missing values.

    Both have shape (n_clusters, n_samples).
    """
    for feature in range(len(columns)):
        label = labels[feature]
        if label >= 0:
            values, mean = columns[feature], means[feature]
            coefficient = coefficients[feature]
            numerator, denominator = numerators[label], denominators[label]
            factor = coefficient / stds[feature]
            for row in range(len(values)):
                is_observed = values[row] == values[row]
                numerator[row] += (values[row] - mean) * factor if is_observed else 0.0
                denominator[row] += coefficient * coefficient if is_observed else 0.0
