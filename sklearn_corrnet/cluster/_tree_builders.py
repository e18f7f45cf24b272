"""The tree builder of each linkage: from the distance matrix, points or a graph."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from ..correlation._base import CorrelationMatrix
from ..correlation._distances import Distances
from ..network._mst import compute_minimum_spanning_forest
from ..network._pmfg import compute_pmfg
from ..structure._network import Network
from ..utils._condensed_matrix import CondensedMatrix, RecordingMatrix
from ..utils._memory import check_memory
from ..utils._pair_index import argsort_pairs, unravel_pair_index
from ..utils._threads import generate_slices
from ..utils._tiled_matrix import (
    DenseMatrix,
    ElementwiseMatrix,
    Submatrix,
    TiledMatrix,
    write_symmetric_tile,
)
from ..utils._types import Bools, Floats, Ints
from ._dbht import build_bubble_hierarchy
from ._linkage import LANCE_WILLIAMS_LINKAGES, build_linkage_matrix
from ._ties import (
    PermutedMatrix,
    compute_matrix_keys,
    compute_point_keys,
    orient_leaves,
    rank_leaves,
)
from ._tree import build_tree_from_edges
from ._ward import build_ward_tree_from_points

#: From this n_features on, Ward's tree of a very wide table is faster from points.
_MIN_FEATURES_FOR_POINTS = 5000
#: From this n_features on, points are used for dense data if they need less memory.
_LARGE_DENSE_FEATURES = 12_000
#: From this n_features on, points are used for sparse data if they need less memory.
_LARGE_SPARSE_FEATURES = 24_000
#: The memory per entry of the distance matrix, with the similarities and the signs.
_BYTES_PER_MATRIX_ENTRY = 11
#: The memory per coordinate of the points, including their working copies.
_BYTES_PER_POINT_ENTRY = 24
#: Single linkage caches the similarities up to this n_features, where they take 1 GiB.
_MAX_CACHED_FEATURES = 23_000
#: Ends the MemoryError for a distance matrix that does not fit.
_MEMORY_REMEDY = (
    "CorrelationClustering does not store the (n_features, n_features) matrix with "
    "linkage='single'. Nor does it with the default parameters or linkage='spectral', "
    "if X has no missing values and n_features >= 3 * n_samples. ClusterSelector "
    "accepts such an estimator as its clustering parameter."
)


class LinkageResult(NamedTuple):
    """The output of a tree builder.

    Attributes
    ----------
    tree : ndarray of shape (n_leaves - 1, 4)
        The linkage matrix.
    similarities : TiledMatrix or None
        The similarities of the leaves. It may be None unless they were requested.
    n_clusters : int or None
        The number of clusters, if the linkage method determines one.
    """

    tree: Floats
    similarities: TiledMatrix | None
    n_clusters: int | None = None


def check_linkage_memory(distances: Distances, linkage: str) -> None:
    """Raise ``MemoryError`` if building the tree would exceed the memory limit."""
    if linkage == "ward" and _should_use_points(distances):
        sample = cast(CorrelationMatrix, distances.source).sample
        n_features, n_samples = sample.held.shape
        check_memory(
            _BYTES_PER_POINT_ENTRY * n_features * n_samples,
            f"Clustering {n_features:,} columns of {n_samples:,} rows",
            "Use fewer rows or columns.",
        )
    elif linkage not in ("single", "spectral"):  # SimilarityOperator checks "spectral".
        _check_matrix_memory(distances.size)


def build_tree(
    distances: Distances, leaves: Ints, linkage: str, return_similarities: bool
) -> LinkageResult:
    """Build the tree of the features ``leaves``, of which there are at least two."""
    # Rounded correlations would break ties of Ward's costs that points preserve.
    leaf_distances = distances.discounted().completed(leaves, linkage != "ward")
    builder = TREE_BUILDERS[linkage]
    return builder(distances, leaf_distances, leaves, return_similarities)


def _build_dbht_tree(
    distances: Distances,
    leaf_distances: Distances,
    leaves: Ints,
    return_similarities: bool,
) -> LinkageResult:
    """Build the PMFG, and from it the Directed Bubble Hierarchical Tree."""
    leaf_distances = leaf_distances.buffered()
    n_nodes = leaf_distances.size
    # Both algorithms break ties by index, so they receive the leaves in order of rank.
    compute_keys = partial(compute_matrix_keys, leaf_distances.matrix(), None)
    order = np.argsort(rank_leaves(compute_keys, leaves, distances.measured_sample))
    del compute_keys
    weights = PermutedMatrix(leaf_distances.weights(), order)
    source, target = unravel_pair_index(compute_pmfg(weights), n_nodes)
    lengths = leaf_distances.values().compute_pairs(order[source], order[target])
    pmfg = Network(n_nodes, source, target, np.full(len(source), np.nan), lengths)
    tree, n_clusters = build_bubble_hierarchy(pmfg, leaf_distances.similarity(lengths))
    nodes = np.append(order, np.arange(n_nodes, 2 * n_nodes))
    tree[:, :2] = np.sort(nodes[tree[:, :2].astype(int)])
    similarities = _get_lazy_similarities(distances, leaf_distances, leaves)
    return LinkageResult(tree, similarities, n_clusters)


def _build_single_tree(
    distances: Distances,
    leaf_distances: Distances,
    leaves: Ints,
    return_similarities: bool,
) -> LinkageResult:
    """Build the single-linkage tree, caching similarities that are expensive."""
    leaf_distances = leaf_distances.buffered()
    matrix = leaf_distances.source
    is_slow = not (matrix.float32_approximation or isinstance(matrix, DenseMatrix))
    is_slow &= distances.measure is not None
    if return_similarities and is_slow and leaf_distances.size <= _MAX_CACHED_FEATURES:
        cache = CondensedMatrix(leaf_distances.size)
        recording = replace(leaf_distances, source=RecordingMatrix(matrix, cache))
        return LinkageResult(_build_tree_from_mst(recording), cache)
    return LinkageResult(
        _build_tree_from_mst(leaf_distances),
        _get_lazy_similarities(distances, leaf_distances, leaves),
    )


def _build_ward_tree(
    distances: Distances,
    leaf_distances: Distances,
    leaves: Ints,
    return_similarities: bool,
) -> LinkageResult:
    """Build Ward's tree: from points for a wide table, and else from the matrix."""
    if _should_use_points(distances):
        if (points := distances.points(leaves)) is not None:
            compute_keys = partial(compute_point_keys, points, distances.align_signs)
            ranks = rank_leaves(compute_keys, leaves, distances.measured_sample)
            if distances.align_signs:
                points *= orient_leaves(leaf_distances.source, ranks)[:, None]
            tree = build_ward_tree_from_points(points, ranks, distances.align_signs)
            del points, compute_keys  # Frees memory for the similarities.
            if not return_similarities:
                return LinkageResult(tree, None)
            return LinkageResult(
                tree, _get_lazy_similarities(distances, leaf_distances, leaves)
            )
        _check_matrix_memory(distances.size)
    # Only these distances are between points on a sphere, which can be negated.
    signs = None
    if (
        distances.align_signs
        and distances.name in ("mantegna", "copula")
        and distances.theta == 1
    ):
        signs = np.empty((len(leaves), len(leaves)), np.int8)
    matrix, similarities = _compute_distance_matrix(
        leaf_distances, return_similarities, signs
    )
    squared_norms = np.full(len(leaves), 1.0 if distances.name == "mantegna" else 0.25)
    orthogonal_distance = None if signs is None else np.sqrt(2 * squared_norms[0])
    compute_keys = partial(compute_matrix_keys, matrix, orthogonal_distance)
    ranks = rank_leaves(compute_keys, leaves, distances.measured_sample)
    if discount := distances.history:
        squared_norms += _shift_short_series(
            matrix, distances.completed(leaves), discount.is_short[leaves]
        )
    orientations = None
    if signs is not None:
        leaf_signs = orient_leaves(leaf_distances.source, ranks)
        signs *= leaf_signs
        signs *= leaf_signs[:, None]
        orientations = signs, squared_norms
    return LinkageResult(
        build_linkage_matrix(matrix, "ward", orientations, ranks), similarities
    )


def _build_matrix_tree(
    linkage: str,
    distances: Distances,
    leaf_distances: Distances,
    leaves: Ints,
    return_similarities: bool,
) -> LinkageResult:
    """Build the tree of a Lance-Williams linkage from the dense distance matrix."""
    matrix, similarities = _compute_distance_matrix(leaf_distances, return_similarities)
    compute_keys = partial(compute_matrix_keys, matrix, None)
    ranks = rank_leaves(compute_keys, leaves, distances.measured_sample)
    tree = build_linkage_matrix(matrix, linkage, ranks=ranks)
    return LinkageResult(tree, similarities)


#: Each builder takes the distances of all features, the discounted distances of the
#: leaves, the feature indices of the leaves, and ``return_similarities``.
TREE_BUILDERS: dict[
    str, Callable[[Distances, Distances, Ints, bool], LinkageResult]
] = {
    **{
        linkage: partial(_build_matrix_tree, linkage)
        for linkage in LANCE_WILLIAMS_LINKAGES
    },
    "ward": _build_ward_tree,
    "single": _build_single_tree,
    "dbht": _build_dbht_tree,
}


def _check_matrix_memory(n_features: int) -> None:
    """Raise ``MemoryError`` if the dense distance matrix would not fit in memory."""
    check_memory(
        _BYTES_PER_MATRIX_ENTRY * n_features**2,
        f"Clustering {n_features:,} columns",
        _MEMORY_REMEDY,
    )


def _should_use_points(distances: Distances) -> bool:
    """Return whether Ward's tree is cheaper from points than from the matrix."""
    n_features = distances.size
    if n_features < _MIN_FEATURES_FOR_POINTS or not distances.is_euclidean:
        return False
    data = cast(CorrelationMatrix, distances.source).sample.held
    is_dense = isinstance(data, np.ndarray)
    threshold = _LARGE_DENSE_FEATURES if is_dense else _LARGE_SPARSE_FEATURES
    min_features_per_sample = 3 if n_features >= threshold else 20
    return n_features >= min_features_per_sample * data.shape[1]


def _get_lazy_similarities(
    distances: Distances, leaf_distances: Distances, leaves: Ints
) -> TiledMatrix:
    """Return the similarities of the leaves as a matrix that is computed on demand."""
    if approximation := distances.source.float32_approximation:
        # This exists only without missing values, so no pair of leaves is undefined.
        return Submatrix(approximation, leaves)
    if leaf_distances.is_precomputed:
        return ElementwiseMatrix(leaf_distances.similarity, leaf_distances.source)
    return leaf_distances.source


def _build_tree_from_mst(distances: Distances) -> Floats:
    """Return the single-linkage matrix, by way of the minimum spanning tree."""
    pair_indices = compute_minimum_spanning_forest(distances.weights())
    source, target = unravel_pair_index(pair_indices, distances.size)
    heights = distances.values().compute_pairs(source, target)
    order = argsort_pairs(heights, pair_indices)
    return build_tree_from_edges(source[order], target[order], heights[order])


def _compute_distance_matrix(
    distances: Distances, return_similarities: bool, signs: Ints | None = None
) -> tuple[Floats, CondensedMatrix | None]:
    """Return the dense distance matrix, and any similarities from the same pass.

    ``signs``, if given, is filled with the signs of the correlations.
    """
    similarities = CondensedMatrix(distances.size) if return_similarities else None
    all_indices = np.arange(distances.size)
    matrix = np.empty((distances.size, distances.size))

    def store_tile(row_slice: slice, column_slice: slice, tile: Floats) -> None:
        if similarities:
            values = distances.similarity(tile) if distances.is_precomputed else tile
            similarities.store_tile(row_slice, column_slice, values)
        if signs is not None:
            tile_signs = 1 - 2 * (tile < 0).view(np.int8)
            signs[row_slice, column_slice] = tile_signs
            signs[column_slice, row_slice] = tile_signs.T
        extra_tiles = [
            source.compute_tile(all_indices[row_slice], all_indices[column_slice])
            for source in distances.sources[1:]
        ]
        distance_tile = distances.formula(tile, *extra_tiles)
        write_symmetric_tile(matrix, row_slice, column_slice, distance_tile)

    distances.source.visit_upper_tiles(store_tile)
    np.fill_diagonal(matrix, 0)
    return matrix, similarities


def _shift_short_series(
    matrix: Floats, undiscounted: Distances, is_short: Bools
) -> Floats:
    """Replace the per-pair discount of short series in ``matrix`` by a constant shift.

    All squared distances of a short series increase by as much as the discount added to
    its nearest one. With a per-pair discount, short series would be about equally far
    from all features, and Ward's method would cluster them together. A constant shift
    preserves the order of their neighbors. Returns each feature's shift.
    """
    short_indices = np.flatnonzero(is_short)
    all_indices = np.arange(len(matrix))
    shifts = np.zeros(len(matrix))
    strips = [
        short_indices[batch]
        for batch in generate_slices(
            len(short_indices), undiscounted.source.tile_height
        )
    ]
    for strip in strips:
        discounted = matrix[strip]
        block = undiscounted.values().compute_block(strip, all_indices)
        discounted[np.arange(len(strip)), strip] = np.inf
        nearest = np.arange(len(strip)), discounted.argmin(axis=1)
        shifts[strip] = (discounted[nearest] ** 2 - block[nearest] ** 2).clip(0)
        matrix[strip] = block
    for strip in strips:
        matrix[strip] = np.sqrt(matrix[strip] ** 2 + (shifts[strip, None] + shifts))
    for strip in strips:
        matrix[:, strip] = matrix[strip].T
    return shifts
