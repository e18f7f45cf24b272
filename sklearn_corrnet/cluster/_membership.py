"""The correlation of each feature with its pooled cluster, and with the next best."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..correlation._base import CorrelationMatrix
from ..correlation._pearson import Pearson
from ..correlation._sample import Sample
from ..utils._labels import build_membership_matrix, group_indices_by_label
from ..utils._storage import stack_columns
from ..utils._threads import generate_slices, limit_blas_threads, map_in_threads
from ..utils._tiled_matrix import TiledMatrix
from ..utils._types import TIE_TOLERANCE, Floats, Ints
from ..utils._validation import MIN_SAMPLES, Table, TooFewSamplesError
from ._pooling import Pooling, StandardizedTable

#: The number of data entries in a batch of features, and in a batch of clusters.
_BATCH_ENTRIES = 2**22
#: The number of features that one thread correlates with all clusters at a time.
_STRIP_FEATURES = 512


class Memberships(NamedTuple):
    """The columns of ``CorrelationClustering.summary``, each of shape (n_features,).

    Where there is no such cluster, the label is -1 and the correlation is NaN.
    """

    cluster: Ints
    membership: Floats
    next_cluster: Ints
    next_membership: Floats

    @classmethod
    def from_labels(cls, labels: Ints) -> Memberships:
        """Return memberships whose correlations are all still NaN."""
        membership, next_membership = np.full((2, len(labels)), np.nan)
        return cls(labels, membership, np.full(len(labels), -1), next_membership)

    def add_block(
        self, features: slice, first_cluster: int, block: Floats, is_signed: bool
    ) -> None:
        """Update the memberships in place from a block of correlations.

        The rows of ``block`` are ``features``, and its columns are the clusters from
        ``first_cluster`` on. It is overwritten.
        """
        if not block.size:
            return
        offsets = self.cluster[features] - first_cluster
        rows = np.flatnonzero((offsets >= 0) & (offsets < block.shape[1]))
        self.membership[features][rows] = block[rows, offsets[rows]]
        block[rows, offsets[rows]] = np.nan

        def compute_scores(correlations: Floats) -> Floats:
            """Return the values to maximize, in which NaN is below any correlation."""
            return np.fmax(correlations if is_signed else np.abs(correlations), -2)

        best_offsets = compute_scores(block).argmax(axis=1)
        best_correlations = block[np.arange(len(block)), best_offsets]
        previous_scores = compute_scores(self.next_membership[features])
        is_better = compute_scores(best_correlations) > previous_scores
        self.next_cluster[features][is_better] = first_cluster + best_offsets[is_better]
        self.next_membership[features][is_better] = best_correlations[is_better]


def compute_complete_memberships(
    data: StandardizedTable, pooling: Pooling, is_signed: bool
) -> Memberships:
    """Compute the memberships on the dense, complete data of the fit of ``pooling``."""
    table, normalized = data.table, data.normalized
    assert normalized is not None
    memberships = Memberships.from_labels(pooling.labels)
    pooled = build_membership_matrix(pooling.labels, pooling.coefficients) @ normalized
    norms = np.sqrt(np.einsum("ij,ij->i", pooled, pooled))
    pooled /= np.where(norms > TIE_TOLERANCE, norms, np.nan)[:, None]

    def add_strip(strip: slice) -> None:
        block = normalized[strip] @ pooled.T
        block[~data.scaler.is_nonconstant[strip]] = np.nan
        # As in the measures, a value within rounding error of 1 or -1 is exactly that.
        np.rint(block, out=block, where=np.abs(block) > 1 - TIE_TOLERANCE)
        memberships.add_block(strip, 0, block, is_signed)

    with limit_blas_threads(pooled.size * table.n_columns):
        map_in_threads(add_strip, generate_slices(table.n_columns, _STRIP_FEATURES))
    return memberships


def compute_memberships(table: Table, pooling: Pooling, is_signed: bool) -> Memberships:
    """Compute the Pearson correlations of the features with the pooled clusters."""
    memberships = Memberships.from_labels(pooling.labels)
    pooled = pooling.transform(table.data)

    def correlate_batches(features: slice, clusters: slice) -> None:
        """Add the correlations of a batch of features with a batch of clusters."""
        data = stack_columns(table.data[features], pooled[clusters])
        try:
            sample = Sample(data, MIN_SAMPLES, table.sample_weight)
        except TooFewSamplesError:  # Nearly all values of this batch are missing.
            return
        correlations = CorrelationMatrix(Pearson(), sample)
        n_features = features.stop - features.start
        column_indices = np.arange(n_features, len(data))

        def add_strip(strip: slice) -> None:
            row_indices = np.arange(strip.start, strip.stop)
            block = correlations.compute_block(row_indices, column_indices)
            rows = slice(features.start + strip.start, features.start + strip.stop)
            memberships.add_block(rows, clusters.start, block, is_signed)

        map_in_threads(add_strip, generate_slices(n_features, correlations.tile_height))

    if isinstance(pooled, np.ndarray):
        batch_size = max(_BATCH_ENTRIES // table.n_rows, table.n_columns // 8)
    else:
        batch_size = table.n_columns
    for features, clusters in product(
        generate_slices(table.n_columns, batch_size),
        generate_slices(len(pooled), batch_size),
    ):
        correlate_batches(features, clusters)
    return memberships


def compute_matrix_memberships(
    matrix: TiledMatrix, labels: Ints, is_signed: bool
) -> Memberships:
    """Derive each feature's correlations with the cluster means from a matrix.

    Unless ``is_signed``, the members' signs are aligned with the cluster's first one.
    """
    signs = np.ones(matrix.n_features)
    for members in group_indices_by_label(labels):
        if len(members) > 1 and not is_signed:
            first_row = matrix.compute_block(members[:1], members)[0]
            signs[members] = np.where(first_row < 0, -1, 1)

    # The covariance of each feature with the signed sum of each cluster.
    covariances = np.empty((matrix.n_features, labels.max() + 1))
    membership_matrix = build_membership_matrix(labels, signs)
    all_indices = np.arange(matrix.n_features)
    for strip in generate_slices(matrix.n_features, matrix.tile_height):
        covariances[strip] = (
            membership_matrix
            @ np.nan_to_num(matrix.compute_block(all_indices, all_indices[strip]))
        ).T
    clustered = np.flatnonzero(labels >= 0)
    variances = np.bincount(
        labels[clustered], signs[clustered] * covariances[clustered, labels[clustered]]
    )
    covariances /= np.sqrt(np.where(variances > 0, variances, np.nan))
    covariances[labels < 0] = np.nan
    correlations = covariances.clip(-1, 1, out=covariances)

    memberships = Memberships.from_labels(labels)
    memberships.add_block(slice(None), 0, correlations, is_signed)
    return memberships
