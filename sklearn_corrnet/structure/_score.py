"""The score of a network or a partition on held-out data.

Let A = abs(correlation), s its row sums, e = s / (n_features - 2) the *feature
effects*, and B_ij = A_ij - e_i - e_j. The score is the correlation, over the defined
pairs, of B with the indicator that a pair is linked. The sums in that correlation
expand into sums of A and of e, so one pass over the tiles is enough.
"""

from collections.abc import Callable
from math import comb
from typing import Any, NamedTuple

import numpy as np

from ..correlation._cached_matrix import load_correlations
from ..correlation._sample import Sample
from ..correlation._spearman import Spearman
from ..utils._cache import open_cache
from ..utils._numba import reduction_kernel
from ..utils._tiled_matrix import DenseMatrix, TiledMatrix
from ..utils._types import Bools, Floats
from ..utils._validation import Table

#: Returns the mask of the linked pairs of the upper tile ``(row_slice, column_slice)``.
type LinkMaskFunction = Callable[[slice, slice], Bools]
#: A tile's ``(row_slice, column_slice, np.packbits(mask))``.
type _PackedMask = tuple[slice, slice, Any]

# A difference that is this small relative to its terms is rounding error.
_CANCELLATION_TOLERANCE = 1e-13


class _PairSums(NamedTuple):
    """The sums of A = abs(correlation) over the defined pairs."""

    row_sums: Floats  # Of A, per feature.
    pair_counts: Floats  # The number of defined pairs, per feature.
    link_counts: Floats  # The number of defined linked pairs, per feature.
    sum_of_squares: float  # Of A, over all pairs.
    linked_sum: float  # Of A, over the linked pairs.
    undefined_masks: list[_PackedMask]  # Of the tiles that have undefined pairs.


def compute_structure_score(
    table: Table, get_link_mask: LinkMaskFunction, memory: Any = None
) -> float:
    """Compute the score of the linked pairs on the held-out data in ``table``."""
    correlations = _compute_held_out_correlations(table, memory)
    if correlations.n_features < 3:
        return 0.0
    sums = _sum_over_pairs(correlations, get_link_mask)
    n_pairs = sums.pair_counts.sum() / 2
    n_links = sums.link_counts.sum() / 2
    if not 0 < n_links < n_pairs:
        return 0.0

    # Over the defined pairs: the sums of B_ij, of e_i e_j and of (e_i + e_j)^2.
    effects = sums.row_sums / (correlations.n_features - 2)
    total = sums.row_sums.sum() / 2 - sums.pair_counts @ effects
    effect_products = (effects.sum() ** 2 - effects @ effects) / 2
    effect_products -= _sum_masked_products(effects, sums.undefined_masks)
    effect_squares = sums.pair_counts @ effects**2 + 2 * effect_products

    # n_pairs times the variance of B, and times its covariance with the indicator.
    variation = (
        sums.sum_of_squares
        - 2 * sums.row_sums @ effects
        + effect_squares
        - total**2 / n_pairs
    )
    if variation <= _CANCELLATION_TOLERANCE * (sums.sum_of_squares + effect_squares):
        return 0.0
    covariation = (
        sums.linked_sum - sums.link_counts @ effects - total * n_links / n_pairs
    )
    score = covariation / np.sqrt(variation * n_links * (1 - n_links / n_pairs))
    return float(np.clip(score, -1, 1))


def _compute_held_out_correlations(table: Table, memory: Any) -> TiledMatrix:
    """Return the Spearman correlations of observations, or a matrix as it is."""
    if table.is_matrix:
        return DenseMatrix(table.values)
    sample = Sample.of(table)
    if sample.is_text.any():
        # Text has no ranks. Making it constant leaves its pairs undefined.
        is_text = sample.is_text[:, None]
        sample = sample.with_columns(
            np.where(is_text, 0 * sample.columns, sample.columns)
        )
    return load_correlations(Spearman(), sample, open_cache(memory, table))


def _sum_over_pairs(
    correlations: TiledMatrix, get_link_mask: LinkMaskFunction
) -> _PairSums:
    """Accumulate the sums that the score needs, in one pass over the upper tiles."""

    def sum_tile(row_slice: slice, column_slice: slice, tile: Floats) -> tuple:
        is_diagonal = row_slice == column_slice
        is_linked = np.ascontiguousarray(get_link_mask(row_slice, column_slice))
        marginals = np.zeros((3, tile.shape[0])), np.zeros((3, tile.shape[1]))
        totals = _accumulate_tile_sums(tile, is_linked, is_diagonal, *marginals)
        packed_mask = None
        if marginals[0][1].sum() < (comb(len(tile), 2) if is_diagonal else tile.size):
            is_undefined = np.isnan(tile)
            packed_mask = np.packbits(
                np.triu(is_undefined, 1) if is_diagonal else is_undefined
            )
        return row_slice, column_slice, marginals, totals, packed_mask

    feature_sums = np.zeros((3, correlations.n_features))
    matrix_sums = np.zeros(2)
    undefined_masks = []
    tile_results = correlations.map_upper_tiles(sum_tile, "Score")
    for row_slice, column_slice, marginals, totals, packed_mask in tile_results:
        feature_sums[:, row_slice] += marginals[0]
        feature_sums[:, column_slice] += marginals[1]
        matrix_sums += totals
        if packed_mask is not None:
            undefined_masks.append((row_slice, column_slice, packed_mask))
    row_sums, pair_counts, link_counts = feature_sums
    sum_of_squares, linked_sum = matrix_sums
    return _PairSums(
        row_sums, pair_counts, link_counts, sum_of_squares, linked_sum, undefined_masks
    )


def _sum_masked_products(values: Floats, masks: list[_PackedMask]) -> float:
    """Sum ``values[i] * values[j]`` over the pairs (i, j) that are set in ``masks``."""
    total = 0.0
    for row_slice, column_slice, packed_mask in masks:
        row_values, column_values = values[row_slice], values[column_slice]
        shape = row_values.size, column_values.size
        mask = np.unpackbits(packed_mask, count=shape[0] * shape[1]).reshape(shape)
        total += float(row_values @ mask @ column_values)
    return total


@reduction_kernel
def _accumulate_tile_sums(
    tile: Floats,
    is_linked: Bools,
    is_diagonal: bool,
    row_marginals: Floats,
    column_marginals: Floats,
) -> tuple[float, float]:
    """Return the sum of A^2, and of the linked A, over the defined pairs of a tile.

    The three rows of the marginals receive each feature's sum of A, number of pairs and
    number of links. Of a tile on the diagonal, only the entries above it count.
    """
    sum_of_squares = linked_sum = 0.0
    for i in range(len(tile)):
        start = i + 1 if is_diagonal else 0
        values, links = tile[i, start:], is_linked[i, start:]
        column_sums = column_marginals[0, start:]
        column_pair_counts = column_marginals[1, start:]
        column_link_counts = column_marginals[2, start:]
        row_sum = n_pairs = n_links = 0.0
        for j in range(len(values)):
            is_defined = values[j] == values[j]
            magnitude = abs(values[j]) if is_defined else 0.0
            pair_count = 1.0 if is_defined else 0.0
            link_count = pair_count if links[j] else 0.0
            row_sum += magnitude
            n_pairs += pair_count
            n_links += link_count
            column_sums[j] += magnitude
            column_pair_counts[j] += pair_count
            column_link_counts[j] += link_count
            sum_of_squares += magnitude * magnitude
            linked_sum += magnitude * link_count
        row_marginals[0, i] = row_sum
        row_marginals[1, i] = n_pairs
        row_marginals[2, i] = n_links
    return sum_of_squares, linked_sum
