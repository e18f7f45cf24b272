"""Symmetric matrices that are computed tile by tile, and need not fit in memory.

An *upper tile* is a square block on or above the diagonal. One that is on the diagonal
(D) has equal row and column slices, and includes entries below the diagonal::

    D U U
    . D U
    . . D
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import combinations_with_replacement, islice, pairwise, product
from math import comb

import numpy as np

from ._memory import check_memory
from ._numba import kernel
from ._reporting import track_progress
from ._storage import make_read_only
from ._threads import generate_slices, map_in_threads
from ._types import Bools, Floats, Ints

#: A matrix up to this size is cached for algorithms that read it more than once.
MAX_CACHE_BYTES = 2**28

# The maximum number of rows of a block from which compute_pairs reads entries.
_MAX_LOOKUP_ROWS = 32
# The approximate number of rows, and of columns, that sample_entries reads.
_SAMPLE_GRID_SIZE = 256
# The number of tiles whose results map_upper_tiles buffers before it yields them.
_TILES_PER_BATCH = 256


class TiledMatrix(ABC):
    """A symmetric matrix with an entry per feature pair, NaN if that is undefined.

    Subclasses implement ``compute_tile``, on which all other methods are built.

    Attributes
    ----------
    n_features : int
        The number of rows and of columns.
    tile_height, tile_width : int
        The shape of a tile that is large enough to be efficient, and small enough not
        to delay a ``KeyboardInterrupt``.
    error_bound : float
        The maximum absolute error of an entry. It is 0 unless the entries are float32.
    """

    n_features: int
    tile_height: int
    tile_width: int
    error_bound = 0.0

    @property
    def float32_approximation(self) -> TiledMatrix | None:
        """The same matrix in float32 if that is faster to compute, and otherwise None.

        A matrix that has an approximation also has a fast ``compute_pairs``.
        """
        return None

    @abstractmethod
    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        """Compute the entries at increasing indices as a new array, on one thread."""

    def compute_block(self, row_indices: Ints, column_indices: Ints) -> Floats:
        """Compute the entries at increasing indices as a new array, in threads.

        The block may have any shape: it is split into tiles.
        """
        tile_slices = list(
            product(
                generate_slices(len(row_indices), self.tile_height),
                generate_slices(len(column_indices), self.tile_width),
            )
        )
        if len(tile_slices) == 1:
            return self.compute_tile(row_indices, column_indices)
        block: Floats = np.empty((len(row_indices), len(column_indices)), self._dtype)

        def fill_tile(slices: tuple[slice, slice]) -> None:
            row_slice, column_slice = slices
            block[slices] = self.compute_tile(
                row_indices[row_slice], column_indices[column_slice]
            )

        map_in_threads(fill_tile, tile_slices)
        return block

    def compute_pairs(self, source: Ints, target: Ints) -> Floats:
        """Compute the entry at ``(source[k], target[k])`` for each k."""
        entries = np.empty(len(source))
        order = np.argsort(source)
        row_starts = np.flatnonzero(np.diff(source[order], prepend=-1))
        rows_per_batch = min(_MAX_LOOKUP_ROWS, self.tile_height)
        batch_bounds = [*row_starts[::rows_per_batch], len(source)]

        def compute_batch(bounds: tuple[int, int]) -> None:
            pairs = order[slice(*bounds)]
            rows, row_inverse = np.unique(source[pairs], return_inverse=True)
            columns, column_inverse = np.unique(target[pairs], return_inverse=True)
            block = self.compute_block(rows, columns)
            entries[pairs] = block[row_inverse, column_inverse]

        map_in_threads(compute_batch, list(pairwise(batch_bounds)))
        return entries

    def map_upper_tiles[Result](
        self, function: Callable[[slice, slice, Floats], Result], description: str
    ) -> Iterator[Result]:
        """Yield ``function(row_slice, column_slice, tile)`` for each upper tile.

        The calls run in threads, and their results are yielded in a fixed order.
        ``description`` labels the progress bar.
        """
        all_indices = np.arange(self.n_features)
        # With a single tile, scheduling would take longer than the computation.
        if 0 < self.n_features <= self.tile_height:
            full_slice = slice(0, self.n_features)
            for _ in track_progress(range(1), description):
                yield function(
                    full_slice, full_slice, self.compute_tile(all_indices, all_indices)
                )
            return
        axis_slices = generate_slices(self.n_features, self.tile_height)
        tile_slices = combinations_with_replacement(axis_slices, 2)
        n_tiles = comb(len(axis_slices) + 1, 2)

        def process_tile(slices: tuple[slice, slice]) -> Result:
            row_slice, column_slice = slices
            tile = self.compute_tile(all_indices[row_slice], all_indices[column_slice])
            return function(row_slice, column_slice, tile)

        for _ in track_progress(range(0, n_tiles, _TILES_PER_BATCH), description):
            batch = list(islice(tile_slices, _TILES_PER_BATCH))
            yield from map_in_threads(process_tile, batch)

    def visit_upper_tiles(
        self,
        visit: Callable[[slice, slice, Floats], None],
        description: str = "Correlations",
    ) -> None:
        """Call ``visit(row_slice, column_slice, tile)`` in threads on upper tiles."""
        deque(self.map_upper_tiles(visit, description), maxlen=0)

    def to_dense_array(self, diagonal: float, dtype: type = np.float64) -> Floats:
        """Compute the full, exactly symmetric matrix, with a constant ``diagonal``."""
        check_matrix_memory(self.n_features, dtype)
        matrix: Floats = np.empty((self.n_features, self.n_features), dtype=dtype)
        self.visit_upper_tiles(partial(write_symmetric_tile, matrix))
        np.fill_diagonal(matrix, diagonal)
        return matrix

    def sample_entries(self) -> Floats:
        """Compute a flat sample of off-diagonal entries, from a regular grid."""
        step = max(self.n_features // _SAMPLE_GRID_SIZE, 2)
        row_indices = np.arange(0, self.n_features, step)
        column_indices = np.arange(step // 2, self.n_features, step)
        return self.compute_block(row_indices, column_indices).ravel()

    def has_defined_pair(self) -> Bools:
        """Return a mask of the features with an off-diagonal entry that is not NaN."""
        all_indices = np.arange(self.n_features)
        result = np.zeros(self.n_features, dtype=bool)

        def scan_rows(row_indices: Ints) -> None:
            is_defined = ~np.isnan(self.compute_block(row_indices, all_indices))
            is_defined[np.arange(len(row_indices)), row_indices] = False
            result[row_indices] |= is_defined.any(axis=1)
            result[is_defined.any(axis=0)] = True

        # Three evenly spaced rows usually have a defined entry for most features.
        scan_rows(all_indices[:: -(-self.n_features // 3)])
        remaining_indices = all_indices[~result]
        for batch in generate_slices(len(remaining_indices), self.tile_height):
            scan_rows(remaining_indices[batch])
        return result

    def with_cache(self) -> TiledMatrix:
        """Return the same matrix, precomputed if it fits in ``MAX_CACHE_BYTES``.

        A matrix with a ``float32_approximation`` is not precomputed, because algorithms
        reread the approximation instead.
        """
        n_bytes = np.dtype(self._dtype).itemsize * self.n_features**2
        if n_bytes > MAX_CACHE_BYTES or self.float32_approximation:
            return self
        return DenseMatrix(
            self.to_dense_array(np.nan, self._dtype), -np.inf, np.inf, self.error_bound
        )

    @property
    def _dtype(self) -> type:
        return np.float32 if self.error_bound else np.float64


class DenseMatrix(TiledMatrix):
    """A matrix in memory, whose entries are clipped to two bounds as they are read."""

    tile_height = 384
    tile_width = 1536

    def __init__(
        self,
        matrix: Floats,
        lower_bound: float = -1.0,
        upper_bound: float = 1.0,
        error_bound: float = 0.0,
    ) -> None:
        self.n_features = len(matrix)
        self.error_bound = error_bound
        self._matrix = make_read_only(matrix)
        self._bounds = lower_bound, upper_bound

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        tile: Floats = np.empty((len(row_indices), len(column_indices)), self._dtype)
        _gather_tile(self._matrix, row_indices, column_indices, *self._bounds, tile)
        return tile

    def compute_pairs(self, source: Ints, target: Ints) -> Floats:
        return self._matrix[source, target].clip(*self._bounds)

    def with_cache(self) -> TiledMatrix:
        return self


class GramMatrix(TiledMatrix):
    """The matrix ``vectors @ vectors.T``."""

    tile_height = 512
    tile_width = 512

    def __init__(self, vectors: Floats) -> None:
        self.n_features = len(vectors)
        self._vectors = vectors

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        row_vectors = take_sorted(self._vectors, row_indices)
        return row_vectors @ take_sorted(self._vectors, column_indices).T


class ElementwiseMatrix(TiledMatrix):
    """An elementwise function of other matrices.

    Parameters
    ----------
    function : callable
        Takes an array of entries from each operand, and may overwrite them.
    *operands : TiledMatrix
    lipschitz_constant : float, default=0
        The Lipschitz constant of ``function`` in its first argument, which scales the
        error bound. With 0, the matrix has no ``float32_approximation``.
    """

    def __init__(
        self,
        function: Callable[..., Floats],
        *operands: TiledMatrix,
        lipschitz_constant: float = 0,
    ) -> None:
        self._function = function
        self._operands = operands
        self._lipschitz_constant = lipschitz_constant
        first_operand = operands[0]
        self.n_features = first_operand.n_features
        self.error_bound = lipschitz_constant * first_operand.error_bound
        self.tile_height = first_operand.tile_height
        self.tile_width = first_operand.tile_width

    @property
    def float32_approximation(self) -> TiledMatrix | None:
        first_operand, *remaining_operands = self._operands
        if self._lipschitz_constant and first_operand.float32_approximation:
            return ElementwiseMatrix(
                self._function,
                first_operand.float32_approximation,
                *remaining_operands,
                lipschitz_constant=self._lipschitz_constant,
            )
        return None

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        tiles = [
            operand.compute_tile(row_indices, column_indices)
            for operand in self._operands
        ]
        return self._function(*tiles)

    def compute_pairs(self, source: Ints, target: Ints) -> Floats:
        entries = [operand.compute_pairs(source, target) for operand in self._operands]
        return self._function(*entries)


class Submatrix(TiledMatrix):
    """The rows and columns of another matrix at increasing ``indices``."""

    def __init__(self, matrix: TiledMatrix, indices: Ints) -> None:
        self._matrix = matrix
        self._indices = indices
        self.n_features = len(indices)
        self.error_bound = matrix.error_bound
        self.tile_height = matrix.tile_height
        self.tile_width = matrix.tile_width

    @property
    def float32_approximation(self) -> TiledMatrix | None:
        return self._matrix.float32_approximation and Submatrix(
            self._matrix.float32_approximation, self._indices
        )

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        return self._matrix.compute_tile(
            self._indices[row_indices], self._indices[column_indices]
        )

    def compute_pairs(self, source: Ints, target: Ints) -> Floats:
        return self._matrix.compute_pairs(self._indices[source], self._indices[target])


def write_symmetric_tile(
    matrix: Floats, row_slice: slice, column_slice: slice, tile: Floats
) -> None:
    """Write an upper tile into ``matrix``, and its transpose below the diagonal."""
    _write_tile_and_transpose(matrix, row_slice.start, column_slice.start, tile)


def mask_lower_triangle(row_slice: slice, column_slice: slice, tile: Floats) -> None:
    """Set the entries of an upper tile on and below the matrix diagonal to NaN."""
    if row_slice == column_slice:
        tile[_get_lower_triangle_mask(len(tile))] = np.nan


def check_matrix_memory(n_features: int, dtype: type = np.float64) -> None:
    """Raise ``MemoryError`` if an (n_features, n_features) array would not fit."""
    check_memory(
        np.dtype(dtype).itemsize * n_features**2,
        f"A {n_features:,} by {n_features:,} matrix",
    )


def take_sorted(array: Floats, indices: Ints) -> Floats:
    """Return the rows at increasing ``indices``, as a view if they are consecutive."""
    if indices[-1] - indices[0] + 1 == len(indices):
        return array[indices[0] : indices[-1] + 1]
    return array[indices]


@lru_cache(maxsize=4)
def _get_lower_triangle_mask(n_rows: int) -> Bools:
    """Return a cached square mask of the entries on and below the diagonal."""
    return np.tri(n_rows, dtype=bool)


@kernel
def _gather_tile(
    matrix: Floats,
    row_indices: Ints,
    column_indices: Ints,
    lower_bound: float,
    upper_bound: float,
    tile: Floats,
) -> None:
    """Copy the entries at increasing indices into ``tile``, clipped to the bounds."""
    for i in range(len(row_indices)):
        matrix_row, tile_row = matrix[row_indices[i]], tile[i]
        # Consecutive columns are a contiguous copy, which vectorizes.
        if column_indices[-1] - column_indices[0] == len(column_indices) - 1:
            matrix_row = matrix_row[column_indices[0] :]
            for j in range(len(column_indices)):
                tile_row[j] = matrix_row[j]
        else:
            for j in range(len(column_indices)):
                tile_row[j] = matrix_row[np.uint64(column_indices[j])]
        for j in range(len(column_indices)):
            value = tile_row[j]
            tile_row[j] = (
                lower_bound
                if value < lower_bound
                else (upper_bound if value > upper_bound else value)
            )


@kernel
def _write_tile_and_transpose(
    matrix: Floats, row_start: int, column_start: int, tile: Floats
) -> None:
    """Write ``tile`` at ``(row_start, column_start)``, and mirror it in the diagonal.

    In a tile on the diagonal, the upper triangle overwrites the lower triangle.
    """
    for i in range(tile.shape[0]):
        matrix_row = matrix[row_start + i, column_start:]
        for j in range(tile.shape[1]):
            matrix_row[j] = tile[i, j]
    for j in range(tile.shape[1]):
        matrix_row = matrix[column_start + j, row_start:]
        for i in range(j if row_start == column_start else tile.shape[0]):
            matrix_row[i] = tile[i, j]
