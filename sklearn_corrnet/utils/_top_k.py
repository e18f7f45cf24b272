"""Selection of the k pairs with the smallest sort keys from a stream of tiles."""

import numpy as np

from ._numba import kernel
from ._pair_index import argsort_pairs, ravel_pair_index, unravel_pair_index
from ._screening import MaskBuffer, allocate_mask_buffer, find_mask_indices
from ._tiled_matrix import TiledMatrix
from ._types import Floats, Ints


class TopKBuffer:
    """Retains at least the first ``k`` pairs added, by sort key and then pair index.

    Parameters
    ----------
    n_features : int
        The number of features, which defines the pair indices.
    k : int
        The number of pairs that remain when the buffer is truncated.
    upper_bound : float
        Pairs with a larger key are discarded, even if fewer than ``k`` remain.
    error_bound : float
        The maximum error of the keys added, until ``compute_exact_keys`` is called.

    Attributes
    ----------
    n_pairs_seen : int
        The number of defined pairs added, whether retained or not.
    cutoff_key : float
        All pairs with a smaller key are retained. If it is infinite, all pairs are.
    """

    def __init__(
        self, n_features: int, k: int, upper_bound: float, error_bound: float
    ) -> None:
        self.k = k
        self.n_pairs_seen = 0
        self._upper_bound = float(upper_bound)
        self._error_bound = error_bound
        self.cutoff_key = self._upper_bound + error_bound
        # Breaks ties at cutoff_key. It exceeds all pair indices until a truncation.
        self._cutoff_pair_index = n_features * n_features
        self._n_features = n_features
        self._n_stored = 0
        self._sort_keys: Floats = np.empty(2 * k + n_features)
        self._pair_indices = np.empty(2 * k + n_features, dtype=np.int64)

    def add_pairs(self, row_indices: Ints, column_indices: Ints, tile: Floats) -> None:
        """Add the pairs of a tile of sort keys, ignoring NaN."""
        while len(row_indices):
            n_rows_read, n_pairs_seen, self._n_stored = _append_pairs(
                row_indices,
                column_indices,
                tile,
                self._n_features,
                self.cutoff_key,
                self._cutoff_pair_index,
                self._sort_keys,
                self._pair_indices,
                self._n_stored,
                allocate_mask_buffer(len(column_indices)),
            )
            self.n_pairs_seen += n_pairs_seen
            row_indices, tile = row_indices[n_rows_read:], tile[n_rows_read:]
            if len(row_indices):
                self._truncate_to_k()

    def compute_exact_keys(self, sort_keys: TiledMatrix) -> bool:
        """Replace approximate keys by exact ones, after the last pair has been added.

        The exact key of a discarded pair can be up to ``error_bound`` below the cutoff,
        so the cutoff is lowered by that much, and the pairs above it are dropped.

        Returns False if that drops half or more of a truncated buffer, which means that
        the approximation is too coarse for these pairs.
        """
        if self._n_stored > 1.25 * self.k:
            self._truncate_to_k()
        if not self._error_bound:
            return True
        was_truncated = self._is_truncated()
        if was_truncated:
            self.cutoff_key = min(
                self.cutoff_key - self._error_bound, self._upper_bound
            )
        else:
            self.cutoff_key = self._upper_bound
        self._cutoff_pair_index = self._n_features**2
        pair_indices = self._pair_indices[: self._n_stored]
        sources, targets = unravel_pair_index(pair_indices, self._n_features)
        exact_keys = sort_keys.compute_pairs(sources, targets)
        kept_indices = np.flatnonzero(exact_keys <= self.cutoff_key)
        self._sort_keys = exact_keys[kept_indices]
        self._pair_indices = pair_indices[kept_indices]
        self._n_stored = len(kept_indices)
        return not was_truncated or 2 * len(kept_indices) > len(pair_indices)

    def get_sorted_pair_indices(self) -> Ints:
        """Return the indices of the retained pairs, by sort key and then pair index."""
        pair_indices = self._pair_indices[: self._n_stored]
        order = argsort_pairs(self._sort_keys[: self._n_stored], pair_indices)
        return pair_indices[order]

    def is_truncated_in_long_tie(self) -> bool:
        """Return whether the buffer was truncated in a tie of over ``k / 2`` pairs."""
        n_tied = np.count_nonzero(self._sort_keys[: self._n_stored] == self.cutoff_key)
        return bool(2 * n_tied > self.k) and self._is_truncated()

    def _is_truncated(self) -> bool:
        return self._cutoff_pair_index < self._n_features**2

    def _truncate_to_k(self) -> None:
        """Keep only the first ``k`` pairs, and move the cutoff to the last of them."""
        sort_keys = self._sort_keys[: self._n_stored]
        pair_indices = self._pair_indices[: self._n_stored]
        self.cutoff_key = np.partition(sort_keys, self.k - 1)[self.k - 1]
        is_below = sort_keys < self.cutoff_key
        is_tied = sort_keys == self.cutoff_key
        rank = self.k - np.count_nonzero(is_below) - 1
        self._cutoff_pair_index = np.partition(pair_indices[is_tied], rank)[rank]
        kept_indices = np.flatnonzero(
            is_below | (is_tied & (pair_indices <= self._cutoff_pair_index))
        )
        self._n_stored = len(kept_indices)
        sort_keys[: self._n_stored] = sort_keys[kept_indices]
        pair_indices[: self._n_stored] = pair_indices[kept_indices]


@kernel
def _append_pairs(
    row_indices: Ints,
    column_indices: Ints,
    tile: Floats,
    n_features: int,
    cutoff_key: float,
    cutoff_pair_index: int,
    sort_keys: Floats,
    pair_indices: Ints,
    n_stored: int,
    mask_buffer: MaskBuffer,
) -> tuple[int, int, int]:
    """Append a tile's pairs up to the cutoff, while the buffer can hold another row.

    Returns the number of rows read, the number of defined pairs in them, and the new
    ``n_stored``.
    """
    i = n_pairs_seen = 0
    mask, _, passed_columns = mask_buffer
    while i < len(row_indices) and n_stored + len(column_indices) <= len(pair_indices):
        row = tile[i]
        for j in range(len(row)):
            n_pairs_seen += row[j] == row[j]  # false for NaN
            mask[j] = row[j] <= cutoff_key
        for index in range(find_mask_indices(mask_buffer)):
            sort_key = row[passed_columns[index]]
            source, target = row_indices[i], column_indices[passed_columns[index]]
            pair_index = ravel_pair_index(
                min(source, target), max(source, target), n_features
            )
            sort_keys[n_stored], pair_indices[n_stored] = sort_key, pair_index
            n_stored += sort_key < cutoff_key or pair_index <= cutoff_pair_index
        i += 1
    return i, n_pairs_seen, n_stored
