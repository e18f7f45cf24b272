"""The features that mostly take one value, and the kurtosis of their sums.

A correlation between two such features is a sum of a few large products, so it is far
from normal under independence. The kurtosis tells how large those products are.
"""

from typing import Self

import numpy as np
from scipy import sparse

from ..correlation._sample import Sample
from ..utils._numba import kernel
from ..utils._storage import SparseColumns, to_dense_array
from ..utils._threads import CHUNK_ENTRIES, generate_slices, map_in_threads
from ..utils._types import MIN_DENOMINATOR, Floats, Ints

#: A feature is sparse if one value fills at least this fraction of its observed rows.
_MIN_MODE_FRACTION = 0.6


class SparseFeatures:
    """The deviations of the sparse features from their modes, scaled to variance 1.

    The other features, and missing values, have no deviations.

    Attributes
    ----------
    kurtoses : ndarray of shape (n_features,)
        Each feature's excess kurtosis, at least 0; 0 if it is not sparse.
    """

    def __init__(self, deviations: sparse.csr_array, row_weights: Floats) -> None:
        self._row_weights = row_weights / row_weights.sum()
        n_entries = np.diff(deviations.indptr)
        # Scaling by the maximum first keeps the squares from overflowing.
        deviations.data /= abs(deviations).max(axis=1).toarray().repeat(n_entries)
        means = deviations @ self._row_weights
        variances = deviations**2 @ self._row_weights - means**2
        deviations.data /= np.sqrt(variances.clip(MIN_DENOMINATOR)).repeat(n_entries)
        self._deviations = deviations
        indices, ones = np.arange(len(means)), np.ones(len(means))
        self.kurtoses = self.compute_kurtoses(indices, indices, indices + 1, ones, ones)

    @classmethod
    def from_sample(cls, sample: Sample, leaves: Ints) -> Self | None:
        """Extract the features ``leaves``; None unless two of them are sparse."""
        data = sample.held
        if isinstance(data, np.ndarray) and sample.gaps is None:
            # Each value other than the mode breaks at most two repeats of the mode.
            n_repeats = np.count_nonzero(data[:, 1:] == data[:, :-1], axis=1)
            if n_repeats.max() < (2 * _MIN_MODE_FRACTION - 1) * sample.n_rows - 2:
                return None
        is_stored_sparsely = np.zeros(len(leaves), dtype=bool)
        blocks = []
        if isinstance(data, SparseColumns):
            n_modes = sample.n_rows - np.diff(data.entries.indptr)[leaves]
            is_stored_sparsely = n_modes >= _MIN_MODE_FRACTION * sample.n_rows
            blocks = [data.entries[leaves[is_stored_sparsely]]]
        remaining = leaves[~is_stored_sparsely]
        blocks += map_in_threads(
            lambda batch: _extract_deviations(to_dense_array(data[remaining[batch]])),
            generate_slices(len(remaining), CHUNK_ENTRIES // sample.n_rows),
        )
        if not any(block.nnz for block in blocks):
            return None
        positions = np.argsort(np.argsort(~is_stored_sparsely, kind="stable"))
        deviations = sparse.vstack(blocks, format="csr")[positions]
        deviations.eliminate_zeros()
        if np.count_nonzero(np.diff(deviations.indptr)) < 2:
            return None
        weights = np.ones(sample.n_rows) if sample.weights is None else sample.weights
        return cls(deviations, weights)

    def estimate_null_row_variances(self) -> Floats:
        """Return each row's mean squared standardized value, as if by chance alone.

        Correlated features peak in the same rows, so the spread among the rows is
        reduced to what independent features with these kurtoses have.
        """
        deviations = self._deviations
        n_features = deviations.shape[0]
        means = deviations @ self._row_weights
        totals = (deviations**2).sum(axis=0) - 2 * (means @ deviations)
        totals -= totals @ self._row_weights
        variance = max(totals**2 @ self._row_weights, MIN_DENOMINATOR)
        totals *= np.sqrt(min(self.kurtoses.sum(), variance) / variance)
        return (1 + totals / n_features).clip(0) * self._row_weights

    def compute_kurtoses(
        self, order: Ints, starts: Ints, stops: Ints, signs: Floats, variances: Floats
    ) -> Floats:
        """Return the excess kurtosis, at least 0, of sums of features times ``signs``.

        Sum k is of the features ``order[starts[k] : stops[k]]``, and has the variance
        ``variances[k]``. The features that are not sparse count as normal. Sums with
        the same start share their work.
        """
        deviations = self._deviations
        moments = np.empty((len(starts), 4))
        _accumulate_moments(
            deviations.indptr.astype(np.int64),
            deviations.indices.astype(np.int64),
            deviations.data,
            self._row_weights,
            order,
            signs,
            starts,
            stops,
            np.lexsort((stops, starts)),
            moments,
        )
        mean, second, third, fourth = moments.T
        variance = second - mean**2
        fourth = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
        total_variance = np.fmax(variances, variance).clip(1e-9)
        return (fourth - 3 * variance**2).clip(0) / total_variance**2


def _extract_deviations(columns: Floats) -> sparse.csr_array:
    """Return each feature minus its mode, or an empty row if it is not sparse."""
    n_observed = np.count_nonzero(columns == columns, axis=1)
    medians = np.sort(columns)[np.arange(len(columns)), n_observed // 2]
    deviations = columns - medians[:, None]
    n_modes = np.count_nonzero(deviations == 0, axis=1)
    deviations[n_modes < _MIN_MODE_FRACTION * n_observed] = 0
    return sparse.csr_array(np.nan_to_num(deviations, copy=False))


@kernel
def _accumulate_moments(
    indptr: Ints,
    indices: Ints,
    values: Floats,
    row_weights: Floats,
    order: Ints,
    signs: Floats,
    starts: Ints,
    stops: Ints,
    sorted_sums: Ints,
    moments: Floats,
) -> None:
    """Write the first four raw moments of each sum of CSR rows to ``moments``.

    ``totals`` is the sum of the features ``order[start:stop]``. In a tree whose larger
    children come first, each feature is added at most about log2(n_features) times.
    """
    totals = np.zeros(len(row_weights))
    running = np.zeros(4)
    start = stop = 0
    for k in sorted_sums:
        if starts[k] != start:
            for feature in order[start:stop]:
                for entry in range(indptr[feature], indptr[feature + 1]):
                    totals[indices[entry]] = 0
            for power in range(4):
                running[power] = 0
            start = stop = starts[k]
        for feature in order[stop : stops[k]]:
            for entry in range(indptr[feature], indptr[feature + 1]):
                row = indices[entry]
                previous = totals[row]
                totals[row] += signs[feature] * values[entry]
                previous_term = term = row_weights[row]
                for power in range(4):
                    previous_term *= previous
                    term *= totals[row]
                    running[power] += term - previous_term
        stop = stops[k]
        for power in range(4):
            moments[k, power] = running[power]
