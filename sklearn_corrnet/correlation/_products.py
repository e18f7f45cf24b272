"""Dot products of centered features, dense or sparse, by tile or by pair."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..utils._numba import kernel, reduction_kernel
from ..utils._storage import make_read_only, to_dense_array
from ..utils._threads import (
    CHUNK_ENTRIES,
    generate_slices,
    limit_blas_threads,
    map_in_threads,
)
from ..utils._types import Floats, Ints
from ._centering import (
    SCALE,
    SHIFT,
    assemble_moments,
    compute_moments,
    compute_sqrt_sample_weight,
)

#: With more samples than this, a matrix product is split into batches of samples.
MAX_SAMPLES_PER_PRODUCT = 2**14
# The number of samples in each of those batches.
_SAMPLES_PER_BATCH = 2**12
# The number of batches whose partial products are in memory at the same time.
_MAX_PENDING_BATCHES = 64
# The number of multiplications in one batch of pairs.
_PRODUCTS_PER_BATCH = 16 * CHUNK_ENTRIES

# The shift and the scale of tall data are estimated from this many samples.
_N_PILOT_SAMPLES = 512
# If the variation is a smaller fraction of the sum of squares, cancellation is likely.
_MIN_VARIATION_FRACTION = 1 / 16
# A smaller sum of squares may have underflowed.
_MIN_SUM_OF_SQUARES = 1e-100
# A larger sum of squares may contain clipped values.
_MAX_SUM_OF_SQUARES = 1e100
# Shifted values are clipped to this magnitude, so that no sum overflows.
_MAX_SHIFTED_VALUE = 1e60


def compute_dense_products(
    get_block: Callable[[Ints, slice], Floats],
    n_samples: int,
    row_indices: Ints,
    column_indices: Ints,
) -> Floats:
    """Compute a tile of dot products of dense features.

    ``get_block(feature_indices, sample_slice)`` returns a block of their values.
    """
    is_diagonal = np.array_equal(row_indices, column_indices)

    def multiply_blocks(sample_slice: slice) -> Floats:
        block = get_block(row_indices, sample_slice)
        if is_diagonal:  # NumPy halves the work if both operands are the same array.
            return block @ block.T
        return block @ get_block(column_indices, sample_slice).T

    with limit_blas_threads(len(row_indices) * len(column_indices) * n_samples):
        if n_samples <= MAX_SAMPLES_PER_PRODUCT:
            return multiply_blocks(slice(0, n_samples))
        # Tall data may have a single tile, so the samples are split among the threads.
        batches = generate_slices(n_samples, _SAMPLES_PER_BATCH)
        tile: Floats = np.zeros((len(row_indices), len(column_indices)))
        for pending in generate_slices(len(batches), _MAX_PENDING_BATCHES):
            tile = sum(map_in_threads(multiply_blocks, batches[pending]), tile)
    return tile


def compute_sparse_products(
    values: sparse.csr_array, row_indices: Ints, column_indices: Ints
) -> Floats:
    """Compute a tile of dot products, in time proportional to the nonzero products."""
    targets = values[column_indices].tocsc()
    tile = np.zeros((len(row_indices), len(column_indices)))
    _add_sparse_products(
        values.indptr,
        values.indices,
        values.data,
        row_indices,
        targets.indptr,
        targets.indices,
        targets.data,
        tile,
    )
    return tile


def compute_paired_products(values: Any, source: Ints, target: Ints) -> Floats:
    """Compute ``values[source[k]] @ values[target[k]]`` for each k, in threads."""
    is_sparse = sparse.issparse(values)
    # In this order, the features of consecutive pairs stay in the CPU cache.
    order = np.argsort((source // 64) * values.shape[0] + target)
    products = np.empty(len(source))

    def multiply_batch(batch: slice) -> None:
        indices = order[batch]
        sources, targets = source[indices], target[indices]
        if is_sparse:
            products[indices] = values[sources].multiply(values[targets]).sum(axis=1)
        else:
            products[indices] = _compute_dot_products(values, sources, targets)

    pair_cost = 4 * values.nnz // values.shape[0] + 1 if is_sparse else values.shape[1]
    batches = generate_slices(len(source), _PRODUCTS_PER_BATCH // pair_cost)
    map_in_threads(multiply_batch, batches)
    return products


def compute_tall_products(
    columns: Floats, sample_weight: Floats | None
) -> tuple[Floats, Floats]:
    """Compute all dot products of tall, complete data, usually in one pass over it.

    Pearson's formula corrects for any residual mean. So the shift and the scale can be
    estimated from a pilot subsample, and each batch of samples is shifted only while it
    is multiplied. If the estimate proves inaccurate, the products are recomputed.

    Returns
    -------
    product_sums : ndarray of shape (n_features, n_features)
        The Gram matrix of the shifted and scaled features.
    moments : ndarray of shape (n_features, N_MOMENTS)
        Their moments, as in ``CenteredColumns``.
    """
    stride = columns.shape[1] // _N_PILOT_SAMPLES + 1
    pilot_moments = compute_moments(to_dense_array(columns[:, ::stride]))
    # These are views, so they follow the update of pilot_moments below.
    shift, scale = pilot_moments[:, SHIFT], pilot_moments[:, SCALE]
    gram = _compute_augmented_gram(columns, shift, scale, sample_weight)
    count, total, squares = gram[-1, -1], gram[-1, :-1], gram.diagonal()[:-1]
    is_accurate = total**2 / count < (1 - _MIN_VARIATION_FRACTION) * squares
    is_accurate &= (squares > _MIN_SUM_OF_SQUARES) & (squares < _MAX_SUM_OF_SQUARES)
    if not is_accurate.all():  # The pilot is unrepresentative or a feature is constant.
        exact_moments = compute_moments(columns[~is_accurate], sample_weight)
        estimates = pilot_moments[~is_accurate][:, [SHIFT, SCALE]]
        if (exact_moments[:, [SHIFT, SCALE]] != estimates).any():
            pilot_moments[~is_accurate] = exact_moments
            gram = _compute_augmented_gram(columns, shift, scale, sample_weight)
    count, total, squares = gram[-1, -1], gram[-1, :-1], gram.diagonal()[:-1]
    return gram[:-1, :-1], assemble_moments(count, total, squares, shift, scale)


def _compute_augmented_gram(
    columns: Floats, shift: Floats, scale: Floats, sample_weight: Floats | None
) -> Floats:
    """Compute the Gram matrix of the shifted features and a final feature of ones.

    Its last row therefore contains the sums of the features, and then their count.
    """
    shift, scale = shift.copy(), scale.copy()  # The kernel needs contiguous arrays.
    sqrt_sample_weight = compute_sqrt_sample_weight(sample_weight)

    def compute_block(_: Ints, batch: slice) -> Floats:
        block = np.empty((batch.stop - batch.start, len(columns) + 1))
        X_batch = make_read_only(columns.T[batch])
        _fill_augmented_block(X_batch, shift, scale, sqrt_sample_weight[batch], block)
        return block.T

    all_indices = np.arange(len(columns) + 1)
    return compute_dense_products(
        compute_block, columns.shape[1], all_indices, all_indices
    )


@kernel
def _fill_augmented_block(
    X: Floats, shift: Floats, scale: Floats, sqrt_sample_weight: Floats, block: Floats
) -> None:
    """Write ``[X * scale - shift, 1]``, each row times its ``sqrt_sample_weight``."""
    for row in range(len(X)):
        sqrt_weight = sqrt_sample_weight[row] if len(sqrt_sample_weight) else 1.0
        block[row, len(shift)] = sqrt_weight
        for feature in range(len(shift)):
            value = (X[row, feature] * scale[feature] - shift[feature]) * sqrt_weight
            block[row, feature] = min(
                max(value, -_MAX_SHIFTED_VALUE), _MAX_SHIFTED_VALUE
            )


@reduction_kernel
def _compute_dot_products(values: Floats, source: Ints, target: Ints) -> Floats:
    """Compute ``values[source[k]] @ values[target[k]]`` for each k, on one thread."""
    products = np.empty(len(source))
    for pair in range(len(source)):
        x, y = values[source[pair]], values[target[pair]]
        total = 0.0
        for row in range(len(x)):
            total += x[row] * y[row]
        products[pair] = total
    return products


@kernel
def _add_sparse_products(
    source_indptr: Ints,
    source_indices: Ints,
    source_data: Floats,
    row_indices: Ints,
    target_indptr: Ints,
    target_indices: Ints,
    target_data: Floats,
    tile: Floats,
) -> None:
    """Add ``source[row_indices] @ target.T`` to a dense tile.

    Both matrices have a row for each feature. ``source`` is CSR and ``target`` is CSC.
    """
    for i in range(len(row_indices)):
        tile_row = tile[i]
        feature = row_indices[i]
        for entry in range(source_indptr[feature], source_indptr[feature + 1]):
            sample_index = np.uint64(source_indices[entry])
            value = source_data[entry]
            stop = np.uint64(target_indptr[sample_index + np.uint64(1)])
            for k in range(np.uint64(target_indptr[sample_index]), stop):
                tile_row[np.uint64(target_indices[k])] += value * target_data[k]
