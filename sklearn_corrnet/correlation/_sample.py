"""Observations in the layout that the dependence measures use."""

import copy
from functools import cached_property
from math import ceil
from typing import Any, Self

import numpy as np

from ..utils._conversion import compute_effective_sample_size
from ..utils._storage import (
    ColumnData,
    compute_missing_mask,
    optimize_storage,
    take_samples,
    to_dense_array,
)
from ..utils._threads import CHUNK_ENTRIES, generate_slices
from ..utils._types import MIN_DENOMINATOR, TIE_TOLERANCE, Bools, Floats, Ints
from ..utils._validation import MIN_SAMPLES, Table, check_min_samples

# Pairwise-complete samples are counted in batches of this many rows.
_SAMPLES_PER_BATCH = 2**13


class Sample:
    """The observations of all features, with their missing values and sample weights.

    Rows in which all values are missing are dropped.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features)
        The observations: float64 and read-only, with NaN for missing values.
    columns : ndarray of shape (n_features, n_samples)
        The transpose of ``values``, which is C-contiguous.
    held : ndarray or SparseColumns of shape (n_features, n_samples)
        The observations in their original storage, which avoids a dense copy.
    gaps : ndarray of shape (n_features, n_samples) or None
        The boolean mask of the missing values, or None if there are none.
    min_periods : int
        The minimum number of pairwise-complete samples for a pair to be defined.
    weights : ndarray of shape (n_samples,) or None
        Positive sample weights that sum to ``n_effective``, or None if all are equal.
    n_effective : float
        Kish's effective sample size, sum(w)**2 / sum(w**2).
    is_text : ndarray of shape (n_features,)
        Which features contain the indices of unordered categories.
    is_ordered : ndarray of shape (n_features,)
        Which features contain the indices of ordered categories.
    """

    def __init__(
        self,
        held: ColumnData,
        min_periods: float | str = "auto",
        weights: Floats | None = None,
        is_complete: bool = False,
    ) -> None:
        missing_mask = None if is_complete else compute_missing_mask(held)
        if missing_mask is not None and (is_empty := missing_mask.all(axis=0)).any():
            rows = np.flatnonzero(~is_empty)
            # A contiguous copy also serves as ``columns``, which avoids a second copy.
            held = to_dense_array(take_samples(held, rows))
            missing_mask = missing_mask.take(rows, 1)
            missing_mask = missing_mask if missing_mask.any() else None
            weights = None if weights is None else weights[rows]
        self.n_columns, self.n_rows = held.shape
        check_min_samples(self.n_rows)
        self.held = optimize_storage(held)
        self.gaps = missing_mask
        self.min_periods = _resolve_min_periods(min_periods, self.n_rows)
        self.is_text = np.zeros(self.n_columns, dtype=bool)
        self.is_ordered = np.zeros(self.n_columns, dtype=bool)
        self.given_weights = weights
        self.weights = None
        self.n_effective: float = self.n_rows
        if weights is not None and weights.min() < weights.max():
            self.n_effective = compute_effective_sample_size(weights)
            relative_weights = weights / weights.max()
            rescaled = relative_weights * self.n_effective / relative_weights.sum()
            self.weights = rescaled.clip(MIN_DENOMINATOR)

    @classmethod
    def of(cls, table: Table, min_periods: float | str = "auto") -> Self:
        """Build a sample from a validated table of observations."""
        sample = cls(table.data, min_periods, table.sample_weight, table.is_complete)
        if table.encodings:
            sample.is_text[table.find_unsupported_columns(["ordered"])] = True
            sample.is_ordered[table.find_unsupported_columns(["text"])] = True
        return sample

    @cached_property
    def columns(self) -> Floats:
        return to_dense_array(self.held)

    @property
    def values(self) -> Floats:
        return self.columns.T

    @cached_property
    def counts(self) -> Ints:
        """The number of observed values of each feature."""
        if self.gaps is None:
            return np.full(self.n_columns, self.n_rows)
        return self.n_rows - np.count_nonzero(self.gaps, axis=1)

    def with_columns(self, columns: ColumnData) -> Self:
        """Return a copy with new values, which must have the same missing pattern."""
        sample = copy.copy(self)
        sample.held = optimize_storage(columns)
        vars(sample).pop("columns", None)
        return sample

    def with_sorted_rows(self) -> Self:
        """Return a copy whose row order depends only on the values and the weights.

        The rows are sorted by a hash of their values. No value may be missing.
        """
        hashes = np.zeros(self.n_rows, dtype=np.uint64)
        rng = np.random.default_rng(0)
        multipliers: Any = rng.integers(2**63, size=self.n_columns, dtype=np.uint64)
        for batch in generate_slices(self.n_columns, CHUNK_ENTRIES // self.n_rows):
            # Adding 0.0 converts -0.0 to 0.0.
            bits = (to_dense_array(self.held[batch]) + 0.0).view(np.uint64)
            hashes += ((bits ^ bits >> 32) * (multipliers[batch, None] | 1)).sum(axis=0)
        sample_weight = self.given_weights
        rows = np.lexsort(
            [hashes] if sample_weight is None else [sample_weight, hashes]
        )
        sample_weight = None if sample_weight is None else sample_weight[rows]
        data = take_samples(self.held, rows)
        return type(self)(data, self.min_periods, sample_weight, is_complete=True)

    def with_min_periods(self, min_periods: float | str) -> Self:
        """Return a copy with a different ``min_periods``."""
        sample = copy.copy(self)
        sample.min_periods = _resolve_min_periods(min_periods, self.n_rows)
        return sample

    def shared_counts(self, left: Ints, right: Ints) -> Floats:
        """Count the pairwise-complete samples of each pair in a tile.

        Parameters
        ----------
        left, right : ndarray of int
            The indices of the features along the two axes of the tile.

        Returns
        -------
        counts : ndarray broadcastable to shape (len(left), len(right))
            The unweighted counts.
        """
        return self.shared_totals(left, right, None)

    def shared_totals(self, left: Ints, right: Ints, by_row: Floats | None) -> Floats:
        """Sum a vector over the pairwise-complete samples of each pair in a tile.

        Parameters
        ----------
        left, right : ndarray of int
            The indices of the features along the two axes of the tile.
        by_row : ndarray of shape (n_samples,) or None
            The value of each sample. None means 1 for all samples.

        Returns
        -------
        totals : ndarray broadcastable to shape (len(left), len(right))
            The sums.
        """
        if self.gaps is None:
            total = self.n_rows if by_row is None else by_row.sum()
            return np.full((1, 1), float(total))
        totals = np.zeros((len(left), len(right)))
        # The counts within a batch are exact in float32.
        dtype: Any = np.float32 if by_row is None else np.float64
        for batch in generate_slices(self.n_rows, _SAMPLES_PER_BATCH):
            source_observed = (~self.gaps[left, batch]).astype(dtype)
            target_observed = (~self.gaps[right, batch]).astype(dtype)
            if by_row is not None:
                source_observed = source_observed * by_row[batch]
            totals += source_observed @ target_observed.T
        return totals

    def effective_counts(self, left: Ints, right: Ints) -> Floats:
        """Compute Kish's effective sample size, sum(w)**2 / sum(w**2), for each pair.

        Parameters
        ----------
        left, right : ndarray of int
            The indices of the features along the two axes of a tile.

        Returns
        -------
        counts : ndarray broadcastable to shape (len(left), len(right))
            The effective number of pairwise-complete samples.
        """
        totals = self.shared_totals(left, right, self.weights)
        if self.weights is None:
            return totals
        sums_of_squares = self.shared_totals(left, right, self.weights**2)
        return totals**2 / sums_of_squares.clip(MIN_DENOMINATOR)

    def is_too_short(self, left: Ints, right: Ints) -> Bools:
        """Find the pairs with fewer than ``min_periods`` pairwise-complete samples.

        Parameters
        ----------
        left, right : ndarray of int
            The indices of the features along the two axes of a tile.

        Returns
        -------
        mask : ndarray of shape (len(left), len(right))
            True for each pair that has too few samples.
        """
        shape = len(left), len(right)
        lower_bound = self.counts[left].min() + self.counts[right].min() - self.n_rows
        if lower_bound >= self.min_periods:
            return np.zeros(shape, dtype=bool)
        return np.broadcast_to(
            self.shared_counts(left, right) < self.min_periods, shape
        )

    def typical_overlap(self) -> float:
        """Estimate the mean effective sample size of a pair of nonempty features."""
        if self.gaps is None:
            return self.n_effective
        n_observed = self.n_columns - self.gaps.sum(axis=0)
        fractions = n_observed / np.count_nonzero(self.counts)
        return float(np.average(fractions**2, weights=self.weights) * self.n_effective)

    def gap_patterns(self) -> Ints:
        """Label the features so that equal labels mean equal missing patterns."""
        if self.gaps is None:
            return np.zeros(self.n_columns, dtype=np.int64)
        packed = np.packbits(self.gaps, axis=1)
        patterns = packed.view(f"V{packed.shape[1]}")[:, 0]
        return np.unique(patterns, return_inverse=True)[1]


def compress_mask(mask: Bools) -> tuple[Ints, Ints]:
    """Convert a mask of shape (n_features, n_samples) to CSR ``(indptr, indices)``.

    Feature j is True for the samples ``indices[indptr[j]:indptr[j + 1]]``.
    """
    n_features, n_samples = mask.shape
    indptr = np.append(0, np.cumsum(np.count_nonzero(mask, axis=1)))
    indices = np.empty(indptr[-1], dtype=np.uint32)
    for batch in generate_slices(n_features, CHUNK_ENTRIES // n_samples):
        start, stop = indptr[batch.start], indptr[batch.stop]
        indices[start:stop] = np.flatnonzero(mask[batch]) % n_samples
    return indptr, indices


def _resolve_min_periods(min_periods: float | str, n_samples: int) -> int:
    """Convert ``min_periods`` from "auto" or a fraction to a number of samples."""
    if isinstance(min_periods, str):
        return max(MIN_SAMPLES, min(20, n_samples // 2))
    if isinstance(min_periods, float | np.floating):
        return max(MIN_SAMPLES, ceil(min_periods * n_samples * (1 - TIE_TOLERANCE)))
    return int(min_periods)
