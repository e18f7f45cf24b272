"""Discounting of the correlations of features that have few observations.

A short series is correlated over its few samples, and the other features over all of
theirs. Its correlations are noisier, and higher if it covers only a crisis, so without
a discount it would become a hub of the network.
"""

from typing import Self

import numpy as np

from ..utils._tiled_matrix import TiledMatrix
from ..utils._types import Bools, Floats, Ints
from ._sample import Sample

# A feature is short if it has less than this fraction of the median observation count.
_SHORT_SERIES_FRACTION = 0.75
# A pair with this fraction of the typical pairwise-complete count is not discounted.
_FULL_OVERLAP_FRACTION = 0.9
# A perfect correlation on this many samples indicates a duplicate feature.
_MIN_DUPLICATE_SAMPLES = 20


class ShortSeriesDiscount:
    """The factor min(1, sqrt(overlap / full overlap)) for pairs with a short feature.

    The overlap of a pair is the total weight of its pairwise-complete samples.

    Attributes
    ----------
    is_short : ndarray of shape (n_features,)
        Which features are short, but have at least ``min_periods`` observations.
    """

    def __init__(self, sample: Sample, is_short: Bools, is_long: Bools) -> None:
        assert sample.gaps is not None
        self._sample = sample
        self.is_short = is_short
        observed_fractions = 1 - sample.gaps.mean(axis=0, where=is_long[:, None])
        self._full_overlap = (
            _FULL_OVERLAP_FRACTION
            * np.average(observed_fractions**2, weights=sample.weights)
            * sample.n_effective
        )

    @classmethod
    def from_sample(cls, sample: Sample) -> Self | None:
        """Build the discount of a sample, or return None if no feature is short."""
        if sample.gaps is None:
            return None
        counts = (
            sample.counts if sample.weights is None else ~sample.gaps @ sample.weights
        )
        is_long = counts >= _SHORT_SERIES_FRACTION * np.median(counts[counts > 0])
        is_short = ~is_long & (sample.counts >= sample.min_periods)
        return cls(sample, is_short, is_long) if is_short.any() else None

    def discount_tile(
        self, tile: Floats, row_indices: Ints, column_indices: Ints
    ) -> Floats:
        """Return a discounted copy of a tile. Pairs of duplicates are unchanged."""
        sample = self._sample
        overlap = sample.shared_totals(row_indices, column_indices, sample.weights)
        is_duplicate = (np.abs(tile) == 1) & (overlap >= _MIN_DUPLICATE_SAMPLES)
        factors = np.sqrt((overlap / self._full_overlap).clip(0, 1))
        return np.where(is_duplicate, tile, tile * factors)


class DiscountedMatrix(TiledMatrix):
    """A correlation matrix whose pairs with a short feature are discounted."""

    def __init__(
        self, correlations: TiledMatrix, discount: ShortSeriesDiscount
    ) -> None:
        self._correlations = correlations
        self._discount = discount
        self.n_features = correlations.n_features
        self.tile_height = correlations.tile_height
        self.tile_width = correlations.tile_width

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        tile = self._correlations.compute_tile(row_indices, column_indices)
        is_short = self._discount.is_short
        for row_mask, column_mask in (
            (is_short[row_indices], np.ones(len(column_indices), dtype=bool)),
            (~is_short[row_indices], is_short[column_indices]),
        ):
            if row_mask.any() and column_mask.any():
                block = np.ix_(row_mask, column_mask)
                tile[block] = self._discount.discount_tile(
                    tile[block], row_indices[row_mask], column_indices[column_mask]
                )
        return tile
