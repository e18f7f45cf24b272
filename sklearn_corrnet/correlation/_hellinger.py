"""The squared Hellinger distance between feature histograms with common bins."""

import numpy as np

from ..utils._memory import check_memory
from ..utils._numba import kernel
from ..utils._threads import CHUNK_ENTRIES, map_in_threads, visit_row_batches
from ..utils._tiled_matrix import TiledMatrix, take_sorted
from ..utils._types import MIN_DENOMINATOR, Floats, Ints
from ._products import compute_paired_products
from ._sample import Sample

# A smaller squared distance is rounding error on identical histograms.
_ZERO_TOLERANCE = 1e-14


class SquaredHellinger(TiledMatrix):
    """H^2 = 1 - sum_k sqrt(a_k b_k) of histograms a and b, as a matrix product.

    Attributes
    ----------
    sqrt_histograms : ndarray of shape (n_features, n_bins)
        The square roots of the fractions of each feature's values in each bin. A bin
        includes its lower edge.
    is_nonconstant : ndarray of shape (n_features,)
        Which features are neither constant nor entirely missing. Only these determine
        the bin edges.
    """

    tile_height = tile_width = 384

    def __init__(self, sample: Sample, bins: object) -> None:
        self.n_features = sample.n_columns
        sorted_columns = np.empty(sample.columns.shape)
        self.is_nonconstant = np.empty(self.n_features, dtype=bool)

        def sort_batch(batch: slice) -> None:
            columns = sorted_columns[batch]
            columns[:] = sample.columns[batch]
            columns.sort()
            self.is_nonconstant[batch] = np.fmax.reduce(columns, 1) > columns[:, 0]

        visit_row_batches(sort_batch, sorted_columns.shape)
        if isinstance(bins, str):
            bins = round(2 * sample.n_effective ** (1 / 3))
        sorted_weights = _sort_weights_by_value(sample)
        if isinstance(bins, int | np.integer):
            bin_edges = _compute_quantile_edges(
                int(bins),
                sorted_columns[self.is_nonconstant].ravel(),
                sorted_weights[self.is_nonconstant].ravel()
                if sorted_weights.size
                else None,
            )
        else:
            bin_edges = np.array(bins, dtype=np.float64)

        n_bins = len(bin_edges) + 1
        check_memory(16 * self.n_features * n_bins, "The histograms", "Use fewer bins.")
        counts = np.zeros((self.n_features, n_bins))

        def count_batch(batch: slice) -> None:
            _fill_histograms(
                sorted_columns[batch], sorted_weights[batch], bin_edges, counts[batch]
            )

        visit_row_batches(count_batch, sorted_columns.shape)
        totals = np.maximum(counts.sum(axis=1, keepdims=True), MIN_DENOMINATOR)
        self.sqrt_histograms = np.sqrt(counts / totals)

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        return _convert_to_squared_hellinger(
            take_sorted(self.sqrt_histograms, row_indices)
            @ take_sorted(self.sqrt_histograms, column_indices).T
        )

    def compute_pairs(self, source: Ints, target: Ints) -> Floats:
        return _convert_to_squared_hellinger(
            compute_paired_products(self.sqrt_histograms, source, target)
        )


def _convert_to_squared_hellinger(coefficients: Floats) -> Floats:
    """Convert Bhattacharyya coefficients to squared Hellinger distances, in place."""
    distances = np.subtract(1, coefficients, out=coefficients)
    distances[distances < _ZERO_TOLERANCE] = 0
    return distances


def _sort_weights_by_value(sample: Sample) -> Floats:
    """Order the sample weights, as frequencies, by the values of each feature.

    The shape is (n_features, n_samples), or (n_features, 0) without sample weights.
    """
    if sample.given_weights is None or sample.weights is None:
        return np.empty((sample.n_columns, 0))
    is_integral = (sample.given_weights % 1 == 0).all()
    sample_weight = sample.given_weights if is_integral else sample.weights
    return sample_weight[np.argsort(sample.columns)]


def _compute_quantile_edges(
    n_bins: int, values: Floats, sample_weight: Floats | None
) -> Floats:
    """Compute the inner edges of ``n_bins`` quantile bins. Sorts ``values`` in place.

    Each edge is the smallest value at or above the interpolated quantile. That gives
    the same bins, and commutes exactly with an increasing transformation. A value that
    equals several quantiles gets a separate bin: otherwise rare events would be in the
    same bin as the zeros.
    """
    if sample_weight is not None:
        sample_weight = sample_weight[values.argsort()]
    partitions = [values]
    if len(values) > CHUNK_ENTRIES:  # A single-threaded sort would slow d_theta down.
        values.partition(len(values) // 2)
        partitions = np.split(values, [len(values) // 2])
    map_in_threads(np.ndarray.sort, partitions)
    n_observed = int(np.searchsorted(values, np.inf))
    n_bins = min(n_bins, n_observed)  # Additional bins would be empty.
    count = n_observed if sample_weight is None else sample_weight[:n_observed].sum()
    indices = -(-np.arange(1, n_bins) * (count - 1) // n_bins)  # Ceiling division.
    if sample_weight is not None:
        indices = np.searchsorted(np.cumsum(sample_weight), indices, "right")
        indices = indices.clip(0, n_observed - 1)
    bin_edges = values[indices]
    is_repeated = np.diff(bin_edges, prepend=-np.inf) == 0
    return np.where(is_repeated, np.nextafter(bin_edges, np.inf), bin_edges)


@kernel
def _fill_histograms(
    sorted_columns: Floats, sorted_weights: Floats, bin_edges: Floats, counts: Floats
) -> None:
    """Write each feature's bin counts, weighted unless ``sorted_weights`` is empty."""
    for feature in range(len(sorted_columns)):
        values = sorted_columns[feature]
        stop = 0
        for bin_index in range(len(bin_edges) + 1):
            start = stop
            upper_edge = bin_edges[bin_index] if bin_index < len(bin_edges) else np.inf
            while stop < len(values) and values[stop] < upper_edge:
                stop += 1
            counts[feature, bin_index] = (
                sorted_weights[feature, start:stop].sum()
                if sorted_weights.size
                else stop - start
            )
