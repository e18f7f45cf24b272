"""Storage of column data: a dense array in any memory order, or ``SparseColumns``.

Both have shape (n_features, n_samples), so indexing the first axis selects features.
Computations on a large table pass one batch of features at a time to
``to_dense_array``, which avoids a copy of the whole table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ._memory import check_memory
from ._threads import CHUNK_ENTRIES, generate_slices, visit_row_batches
from ._types import Bools, Floats, Ints

# An array with at most this many entries fits in the CPU cache.
_CACHE_ENTRIES = 2**14
# The number of float64 entries in one cache line.
_CACHE_LINE_ENTRIES = 8
# The number of features per tile of a transposing copy, so that a tile stays in cache.
_TRANSPOSE_TILE_FEATURES = 256
# Sparse products are faster than BLAS up to about this fraction of non-zero entries.
_MAX_SPARSE_DENSITY = 0.1
# Sparse data with at most this many entries is converted to dense at any density.
_MIN_SPARSE_ENTRIES = 2**20
# Sparse data with more entries than this stays sparse at any density.
_MAX_DENSIFIED_ENTRIES = 2**27


@dataclass(frozen=True, eq=False)
class SparseColumns:
    """Column data without missing values, equal to ``entries + offset[:, None]``.

    Attributes
    ----------
    entries : csr_array of shape (n_features, n_samples)
        The differences from ``offset``. Converted to canonical format in place.
    offset : ndarray of shape (n_features,)
        The value of each feature wherever ``entries`` stores nothing.
    """

    entries: sparse.csr_array
    offset: Floats

    def __post_init__(self) -> None:
        # Otherwise SciPy would later sort, in place, indices that other arrays share.
        self.entries.sum_duplicates()

    @property
    def shape(self) -> tuple[int, int]:
        """The tuple (n_features, n_samples)."""
        return self.entries.shape

    @property
    def size(self) -> int:
        """The number of entries of the equivalent dense array, as ``ndarray.size``."""
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> SparseColumns:
        """Select features, or features and samples, as for a 2D array."""
        offset = self.offset[key[0] if isinstance(key, tuple) else key]
        return SparseColumns(self.entries[key], offset)


#: Dense or sparse data of shape (n_features, n_samples).
type ColumnData = Floats | SparseColumns


def optimize_storage(data: ColumnData) -> ColumnData:
    """Return ``data`` in the most efficient storage for its size and density.

    Sparse data becomes dense unless it is large and of low density, or very large.
    Dense data is returned read-only, and is made C-contiguous if it is small.
    """
    if isinstance(data, SparseColumns):
        has_low_density = data.entries.nnz <= _MAX_SPARSE_DENSITY * data.size
        if data.size > (
            _MIN_SPARSE_ENTRIES if has_low_density else _MAX_DENSIFIED_ENTRIES
        ):
            return data
        return to_dense_array(data)
    return to_dense_array(data) if data.size <= _CACHE_ENTRIES else make_read_only(data)


def to_dense_array(data: ColumnData) -> Floats:
    """Return ``data`` as a read-only, C-contiguous array, copying only if necessary."""
    if isinstance(data, np.ndarray) and data.flags.c_contiguous:
        return make_read_only(data)
    return make_read_only(copy_to_dense_array(data))


def copy_to_dense_array(data: ColumnData) -> Floats:
    """Return a writable, C-contiguous copy of ``data``."""
    if isinstance(data, SparseColumns):
        check_dense_memory(data.shape[::-1])
        result = data.entries.toarray()
        if data.offset.any():
            result += data.offset[:, None]
        return result
    if data.strides[1] == data.itemsize or data.size <= _CACHE_ENTRIES:
        return np.array(data, order="C")

    # The copy changes the memory order, which is faster in cache-sized tiles.
    result = np.empty(data.shape)
    n_features, n_samples = data.shape

    def copy_samples(sample_slice: slice) -> None:
        for feature_slice in generate_slices(n_features, _TRANSPOSE_TILE_FEATURES):
            result[feature_slice, sample_slice] = data[feature_slice, sample_slice]

    visit_row_batches(copy_samples, (n_samples, min(n_features, 1024)))
    return result


def map_columns(
    task: Callable[[slice, Floats, Floats], object], data: ColumnData
) -> Floats:
    """Compute a new array of the shape of ``data``, in threads, by batches of features.

    ``task(batch, columns, out)`` receives a slice of the features and their values as
    a dense, read-only array, and must write their results to ``out``.
    """
    if isinstance(data, SparseColumns):
        check_dense_memory(data.shape[::-1])
    if not _is_tall_and_strided(data):
        result = np.empty(data.shape)
        visit_column_batches(
            lambda batch, columns: task(batch, columns, result[batch]), data
        )
        return result

    # Copy all the data to C order once, and then overwrite the copy batch by batch.
    result = copy_to_dense_array(data)
    visit_column_batches(
        lambda batch, columns: task(
            batch, make_read_only(columns.copy()), result[batch]
        ),
        result,
    )
    return result


def visit_column_batches(
    task: Callable[[slice, Floats], object], data: ColumnData
) -> None:
    """Call ``task(batch, columns)`` in threads, for slices that cover the features.

    ``columns`` is ``data[batch]`` as a dense, read-only, C-contiguous array.
    """
    visit_row_batches(
        lambda batch: task(batch, to_dense_array(data[batch])), data.shape
    )


def take_samples(data: ColumnData, sample_indices: slice | Ints) -> ColumnData:
    """Select samples from column data. A dense array keeps its memory order."""
    if isinstance(data, np.ndarray) and not isinstance(sample_indices, slice):
        if data.flags.c_contiguous:
            return data.take(sample_indices, axis=1)
        return data.T[sample_indices].T
    return data[:, sample_indices]


def stack_columns(first: Any, second: Any) -> ColumnData:
    """Concatenate the features of two column data, both dense or both sparse."""
    if isinstance(first, SparseColumns) and isinstance(second, SparseColumns):
        entries = sparse.vstack([first.entries, second.entries], format="csr")
        return SparseColumns(entries, np.append(first.offset, second.offset))
    stacked = np.empty((len(first) + len(second), first.shape[1]))
    stacked[: len(first)] = first
    stacked[len(first) :] = second
    return stacked


def compute_missing_mask(data: ColumnData) -> Bools | None:
    """Return a C-contiguous mask of the missing values, or None if there are none."""
    if isinstance(data, SparseColumns) or is_all_finite(data):
        return None
    return np.ascontiguousarray(np.isnan(data))


def is_all_finite(values: Floats) -> bool:
    """Return whether a 2D array contains neither NaN nor infinity."""
    if values.size <= CHUNK_ENTRIES:
        return bool(np.isfinite(values).all())
    row_major = values.T if values.strides[0] < values.strides[1] else values
    batch_results: list[Any] = []
    visit_row_batches(
        lambda batch: batch_results.append(np.isfinite(row_major[batch]).all()),
        row_major.shape,
    )
    return all(batch_results)


def make_read_only(values: Floats) -> Floats:
    """Return a read-only view of an array.

    numba compiles a kernel separately for writable and for read-only arrays, so
    passing only read-only arrays also avoids a second compilation.
    """
    view = values.view()
    view.flags.writeable = False
    return view


def check_dense_memory(shape: tuple[int, ...]) -> None:
    """Raise ``MemoryError`` unless a float64 array of the input's ``shape`` fits."""
    operation = f"Converting input of shape {shape} to a dense float64 array"
    check_memory(8 * shape[0] * shape[1], operation, "Use fewer samples or features.")


def _is_tall_and_strided(data: ColumnData) -> bool:
    """Return whether reading one batch of features would waste most of a cache line.

    This is the case if the features are interleaved in memory, and there are so many
    samples that a batch has fewer features than a cache line has entries.
    """
    is_strided = isinstance(data, np.ndarray) and data.strides[1] > data.itemsize
    return is_strided and _CACHE_LINE_ENTRIES * data.shape[1] > CHUNK_ENTRIES
