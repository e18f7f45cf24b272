"""Selecting features so that no two of them correlate above a threshold."""

import numpy as np

from ..utils._threads import generate_slices
from ..utils._tiled_matrix import TiledMatrix
from ..utils._types import TIE_TOLERANCE, Bools, Floats, Ints

#: The number of features that are compared with the kept ones at a time.
_BATCH_SIZE = 512


def select_below_threshold(
    correlations: TiledMatrix,
    order: Ints,
    threshold: float,
    missing_mask: Bools | None,
    is_high_resolution: Bools,
) -> Ints:
    """Keep each feature in ``order`` unless a kept one represents it.

    A representative has abs(r) of at least ``threshold`` with the feature, is observed
    in at least half of its rows, and is of high resolution if the feature is. Returns
    each feature's most correlated representative: itself if it is kept, and -1 if it is
    not in ``order``.
    """
    representatives = np.full(correlations.n_features, -1)
    is_observed = None if missing_mask is None else (~missing_mask).astype(np.float32)

    def compute_strengths(features: Ints, candidates: Ints) -> Floats:
        """Return abs(r) where a candidate can represent a feature, and otherwise -1."""
        strengths = np.abs(compute_unsorted_block(correlations, features, candidates))
        is_allowed = strengths >= threshold - TIE_TOLERANCE
        is_allowed &= (
            is_high_resolution[candidates] | ~is_high_resolution[features, None]
        )
        if is_observed is not None:
            n_shared = is_observed[features] @ is_observed[candidates].T
            is_allowed &= 2 * n_shared >= is_observed[features].sum(
                axis=1, keepdims=True
            )
        return np.where(is_allowed, strengths, -1)

    kept: Ints = np.empty(0, dtype=np.intp)
    for batch in generate_slices(len(order), _BATCH_SIZE):
        features = order[batch]
        strengths = compute_strengths(features, np.append(kept, features))
        is_kept = np.arange(strengths.shape[1]) < len(kept)
        is_open = strengths[:, : len(kept)].max(axis=1, initial=-1) < 0
        for index in range(len(features)):
            if is_open[index]:
                is_kept[len(kept) + index] = True
                is_open &= strengths[:, len(kept) + index] < 0
        kept = np.append(kept, features)[is_kept]
        representatives[features] = kept[strengths[:, is_kept].round(12).argmax(axis=1)]
    representatives[kept] = kept
    return representatives


def find_most_correlated(correlations: TiledMatrix, kept: Ints) -> Ints:
    """Return each feature's most correlated one among ``kept``, or -1 if undefined."""
    features = np.arange(correlations.n_features)
    nearest = np.empty(len(features), dtype=np.intp)
    for batch in generate_slices(len(features), _BATCH_SIZE):
        strengths = np.fmax(
            np.abs(correlations.compute_block(features[batch], kept)), -1
        )
        nearest[batch] = np.where(
            strengths.max(axis=1) < 0, -1, kept[strengths.round(12).argmax(axis=1)]
        )
    nearest[kept] = kept
    return nearest


def compute_unsorted_block(
    matrix: TiledMatrix, row_indices: Ints, column_indices: Ints
) -> Floats:
    """Return a block of ``matrix`` for distinct indices in any order."""
    rows, columns = np.sort(row_indices), np.sort(column_indices)
    positions = np.ix_(
        rows.searchsorted(row_indices), columns.searchsorted(column_indices)
    )
    return matrix.compute_block(rows, columns)[positions]
