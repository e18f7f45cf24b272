"""The upper triangle of a symmetric matrix, stored in float32.

The layout is that of SciPy's condensed distance matrices. It takes a quarter of the
memory of the square float64 matrix.
"""

import numpy as np

from ._numba import kernel, subroutine
from ._tiled_matrix import ElementwiseMatrix, TiledMatrix
from ._types import Floats, Ints


class CondensedMatrix(TiledMatrix):
    """A matrix that is filled tile by tile, and then read. Its diagonal is 1."""

    tile_height = 256
    tile_width = 2048
    error_bound = 2.0**-23  # The machine epsilon of float32.

    def __init__(self, n_features: int) -> None:
        self.n_features = n_features
        self._condensed = np.empty(n_features * (n_features - 1) // 2, dtype=np.float32)

    def store_tile(self, row_slice: slice, column_slice: slice, tile: Floats) -> None:
        """Store the entries of a tile that are above the diagonal of the matrix."""
        _write_tile(
            self._condensed, self.n_features, row_slice.start, column_slice.start, tile
        )

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        tile = np.ones((len(row_indices), len(column_indices)), dtype=np.float32)
        _read_tile(self._condensed, self.n_features, row_indices, column_indices, tile)
        return tile


class RecordingMatrix(ElementwiseMatrix):
    """A view of a matrix that also stores each computed tile in a ``CondensedMatrix``.

    Tiles must have consecutive indices, as those of ``map_upper_tiles`` do.
    """

    def __init__(self, matrix: TiledMatrix, destination: CondensedMatrix) -> None:
        super().__init__(lambda entries: entries, matrix)
        self._destination = destination

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        tile = super().compute_tile(row_indices, column_indices)
        self._destination.store_tile(
            slice(row_indices[0], None), slice(column_indices[0], None), tile
        )
        return tile


@subroutine
def _compute_row_offset(row: int, n_features: int) -> int:
    """Return the offset with which entry (row, column) is at ``offset + column``."""
    return row * (2 * n_features - row - 3) // 2 - 1


@kernel
def _write_tile(
    condensed: Floats, n_features: int, row_start: int, column_start: int, tile: Floats
) -> None:
    """Copy the entries of ``tile`` that are above the diagonal into ``condensed``."""
    for i in range(len(tile)):
        start = max(column_start, row_start + i + 1)
        values = tile[i, start - column_start :]
        output = condensed[_compute_row_offset(row_start + i, n_features) + start :]
        for j in range(len(values)):
            output[j] = values[j]


@kernel
def _read_tile(
    condensed: Floats,
    n_features: int,
    row_indices: Ints,
    column_indices: Ints,
    tile: Floats,
) -> None:
    """Copy the off-diagonal entries at the sorted indices from ``condensed``.

    One pass reads the entries above the diagonal, and a transposed pass those below it,
    so that both read ``condensed`` in memory order.
    """
    for rows, columns, is_upper in (
        (row_indices, column_indices, True),
        (column_indices, row_indices, False),
    ):
        start = 0  # The first of the columns that is above the diagonal in row i.
        for i in range(len(rows)):
            while start < len(columns) and columns[start] <= rows[i]:
                start += 1
            offset = _compute_row_offset(rows[i], n_features)
            for j in range(start, len(columns)):
                # Unsigned indices skip numba's wraparound of negative indices.
                value = condensed[np.uint64(offset + columns[j])]
                tile_row = np.uint64(i if is_upper else j)
                tile_column = np.uint64(j if is_upper else i)
                tile[tile_row, tile_column] = value
