"""Agglomerative clustering of a distance matrix, with six Lance-Williams formulas.

This is the generic algorithm of Muellner (arXiv:1109.2378): each cluster keeps a lower
bound on the distance to its nearest neighbor of higher index, and searches again only
when that bound is the smallest. It runs on the square matrix, where searches and
updates read memory sequentially, which makes it several times faster than SciPy's. It
also needs no second copy of the matrix, and can be interrupted.
"""

import numpy as np

from ..utils._numba import kernel, subroutine
from ..utils._reporting import track_progress
from ..utils._threads import generate_slices
from ..utils._types import TIE_TOLERANCE, Floats, Ints
from ._ties import COST_TOLERANCE, sort_tied_merges

#: The order matters: the linkages up to "median" operate on squared distances.
LANCE_WILLIAMS_LINKAGES = (
    "ward",
    "centroid",
    "median",
    "average",
    "weighted",
    "complete",
)
WARD, CENTROID, MEDIAN, AVERAGE, WEIGHTED, COMPLETE = range(
    len(LANCE_WILLIAMS_LINKAGES)
)

#: Limits the work per kernel call: KeyboardInterrupt is raised only between calls.
_ENTRIES_PER_CALL = 2**22
#: The number of values that the argmin search tests in one vectorized loop.
_ARGMIN_CHUNK_SIZE = 128


def build_linkage_matrix(
    distances: Floats,
    linkage: str,
    orientations: tuple[Ints, Floats] | None = None,
    ranks: Ints | None = None,
) -> Floats:
    """Return the SciPy linkage matrix of square ``distances``, overwriting them.

    With ``orientations``, Ward's linkage treats a point and its negative as the same.
    They are the int8 signs of the points' dot products, and their squared norms, which
    are overwritten too. ``distances`` are then those in the nearer orientation.

    The ``ranks`` of the leaves break ties, as ``_ties`` describes. By default, the
    indices do.
    """
    n_leaves = len(distances)
    ranks = np.arange(n_leaves) if ranks is None else ranks
    method = LANCE_WILLIAMS_LINKAGES.index(linkage)
    is_squared = method <= MEDIAN
    if is_squared:
        distances *= distances

    cluster_sizes = np.ones(n_leaves)
    lower_bounds = np.full(n_leaves, -np.inf)
    lower_bounds[-1] = np.inf
    penalties = np.zeros(n_leaves)
    nodes = np.arange(n_leaves)
    neighbors = np.arange(n_leaves)
    signs, squared_norms = orientations or (np.empty((0, 0), np.int8), np.empty(0))
    state = (
        cluster_sizes,
        lower_bounds,
        penalties,
        nodes,
        neighbors,
        ranks * n_leaves + np.arange(n_leaves),
        signs,
        squared_norms,
    )

    tree = np.empty((n_leaves - 1, 4))
    batches = generate_slices(n_leaves - 1, _ENTRIES_PER_CALL // n_leaves)
    for batch in track_progress(batches, "Linkage"):
        _merge_clusters(distances, method, *state, n_leaves + batch.start, tree[batch])
    if is_squared:
        tree[:, 2] = np.sqrt(tree[:, 2].clip(0))
    if method not in (CENTROID, MEDIAN):  # Any inversion is then a rounding error.
        tree[:, 2] = np.maximum.accumulate(tree[:, 2])
    return sort_tied_merges(tree, ranks)


@kernel
def _merge_clusters(
    distances: Floats,
    method: int,
    cluster_sizes: Floats,
    lower_bounds: Floats,
    penalties: Floats,
    nodes: Ints,
    neighbors: Ints,
    tie_keys: Ints,
    signs: Ints,
    squared_norms: Floats,
    first_node: int,
    tree: Floats,
) -> None:
    """Fill ``tree`` with the next merges, whose nodes are numbered from ``first_node``.

    A cluster is stored at the index of its last leaf. For each index i:

    * ``penalties[i]`` is 0 if the cluster is active, and infinite after it was merged.
    * ``lower_bounds[i]`` is at most the distance to any active cluster j > i, and
      ``neighbors[i]`` is the candidate for the nearest such j.
    * ``nodes[i]`` is the cluster's node in the tree.
    * ``tie_keys[i]`` is the cluster's rank times ``n_leaves``, plus i.
    """
    n_leaves = len(nodes)
    active_indices = np.flatnonzero(penalties == 0).astype(np.uint64)
    for step in range(len(tree)):
        source = _find_active_argmin(lower_bounds, penalties)
        target = neighbors[source]
        while penalties[target] or distances[source, target] != lower_bounds[source]:
            row, start = distances[source], source + 1
            offset = _find_active_argmin(row[start:], penalties[start:])
            neighbors[source] = start + offset
            lower_bounds[source] = row[neighbors[source]]
            source = _find_active_argmin(lower_bounds, penalties)
            target = neighbors[source]
        max_distance = lower_bounds[source] + COST_TOLERANCE * abs(lower_bounds[source])
        source, target = _break_tie(
            distances, penalties, tie_keys, source, target, max_distance
        )

        merged_size = cluster_sizes[source] + cluster_sizes[target]
        tree[step, 0] = min(nodes[source], nodes[target])
        tree[step, 1] = max(nodes[source], nodes[target])
        tree[step, 2] = distances[source, target]
        tree[step, 3] = merged_size
        merged_row = distances[target]
        if len(signs):
            _update_aligned_distances(
                distances, signs, squared_norms, cluster_sizes, tie_keys, source, target
            )
            for index in active_indices:
                signs[index, target] = signs[target, index]
        else:
            _update_distances(
                method, distances[source], merged_row, cluster_sizes, source, target
            )
        cluster_sizes[target] = merged_size
        nodes[target] = first_node + step
        tie_keys[target] = min(tie_keys[source] - source + target, tie_keys[target])
        penalties[source] = np.inf
        if target < n_leaves - 1:
            lower_bounds[target] = -np.inf

        n_active = 0
        for index in active_indices:
            active_indices[n_active] = index
            n_active += index != source
            distances[index, target] = merged_row[index]
            if merged_row[index] < lower_bounds[index] and index < target:
                lower_bounds[index] = merged_row[index]
                neighbors[index] = target
        active_indices = active_indices[:n_active]


@subroutine
def _break_tie(
    distances: Floats,
    penalties: Floats,
    tie_keys: Ints,
    source: int,
    target: int,
    max_distance: float,
) -> tuple[int, int]:
    """Follow tied neighbors until two clusters are each other's of lowest rank.

    Start from the pair (source, target), and return a pair in ascending order.
    """
    n_confirmed = 0
    while n_confirmed < 2:
        row, min_key = distances[source], tie_keys[target]
        no_key, source_key = min_key, tie_keys[source]
        for k in range(len(row)):
            key = tie_keys[k]
            is_tied = (row[k] + penalties[k] <= max_distance) & (key != source_key)
            min_key = min(min_key, key if is_tied else no_key)
        n_confirmed = n_confirmed + 1 if min_key == no_key else 1
        source, target = min_key % len(row), source
    return min(source, target), max(source, target)


@subroutine
def _update_distances(
    method: int,
    source_row: Floats,
    target_row: Floats,
    cluster_sizes: Floats,
    source: int,
    target: int,
) -> None:
    """Overwrite ``target_row`` with the distances to the union of the two clusters."""
    distance = source_row[target]
    merged_size = cluster_sizes[source] + cluster_sizes[target]
    if method == WARD:
        source_size, target_size = cluster_sizes[source], cluster_sizes[target]
        for k in range(len(target_row)):
            source_term = (source_size + cluster_sizes[k]) * source_row[k]
            target_term = (target_size + cluster_sizes[k]) * target_row[k]
            numerator = source_term + target_term - cluster_sizes[k] * distance
            target_row[k] = numerator / (merged_size + cluster_sizes[k])
    elif method == COMPLETE:
        for k in range(len(target_row)):
            target_row[k] = (
                source_row[k] if source_row[k] > target_row[k] else target_row[k]
            )
    else:
        is_size_weighted = method in (CENTROID, AVERAGE)
        fraction = cluster_sizes[source] / merged_size if is_size_weighted else 0.5
        correction = fraction * (1 - fraction) * distance if method <= MEDIAN else 0.0
        for k in range(len(target_row)):
            target_row[k] += fraction * (source_row[k] - target_row[k]) - correction


@subroutine
def _update_aligned_distances(
    distances: Floats,
    signs: Ints,
    squared_norms: Floats,
    cluster_sizes: Floats,
    tie_keys: Ints,
    source: int,
    target: int,
) -> None:
    """Update row ``target`` for Ward's linkage with aligned signs.

    The squared distance of centroids a and b is (|a|^2 + |b|^2 - 2 |a.b|) / h, with
    h = 0.5 / n_a + 0.5 / n_b. So a row and its signs give the dot products, which are
    linear in the centroids. If the product of the two clusters is negative, the one of
    higher rank is negated.
    """
    source_row, target_row = distances[source], distances[target]
    source_signs, target_signs = signs[source], signs[target]
    source_norm, target_norm = squared_norms[source], squared_norms[target]
    source_term, target_term = 0.5 / cluster_sizes[source], 0.5 / cluster_sizes[target]
    merged_size = cluster_sizes[source] + cluster_sizes[target]
    fraction = cluster_sizes[source] / merged_size
    separation = source_row[target] * (source_term + target_term)
    merged_norm = target_norm + fraction * (source_norm - target_norm)
    merged_norm -= fraction * (1 - fraction) * separation
    is_orthogonal = source_norm + target_norm - separation <= TIE_TOLERANCE
    sign = 1.0 if is_orthogonal else source_signs[target]
    is_source_first = tie_keys[source] < tie_keys[target]
    source_factor = fraction * (1.0 if is_source_first else sign)
    target_factor = (1 - fraction) * (sign if is_source_first else 1.0)
    for k in range(len(target_row)):
        norm, term = squared_norms[k], 0.5 / cluster_sizes[k]
        source_product = source_norm + norm - source_row[k] * (source_term + term)
        target_product = target_norm + norm - target_row[k] * (target_term + term)
        product = source_factor * source_signs[k] * source_product
        product += target_factor * target_signs[k] * target_product
        squared_distance = merged_norm + norm - abs(product)
        # Cancellation must not separate exact copies.
        squared_distance = squared_distance if squared_distance > 1e-14 else 0.0
        target_row[k] = squared_distance / (0.5 / merged_size + term)
        target_signs[k] = -1 if product < 0 else 1
    squared_norms[target] = merged_norm


@subroutine
def _find_active_argmin(values: Floats, penalties: Floats) -> int:
    """Return the first index of the smallest value whose penalty is 0, not infinite."""
    argmin, minimum = 0, np.inf
    for start in range(0, len(values), _ARGMIN_CHUNK_SIZE):
        # The counting loop vectorizes, and most chunks contain no smaller value.
        chunk = values[start : start + _ARGMIN_CHUNK_SIZE]
        chunk_penalties = penalties[start : start + _ARGMIN_CHUNK_SIZE]
        n_smaller = 0
        for offset in range(len(chunk)):
            n_smaller += chunk[offset] + chunk_penalties[offset] < minimum
        for offset in range(len(chunk) if n_smaller else 0):
            if chunk[offset] + chunk_penalties[offset] < minimum:
                argmin, minimum = start + offset, chunk[offset]
    return argmin
