"""Ward's linkage of points, without their distance matrix.

A cluster is represented by its centroid c and its size n. The *cost* of merging two is
their squared Ward distance, |c_a - c_b|^2 / (0.5 / n_a + 0.5 / n_b). As in SciPy, the
pair of minimum cost is always merged. The merged cluster is then no nearer to any third
than the nearer of its two children was, so lower bounds remain valid. Each cluster has

* a short, sorted *neighbor list*, with a lower bound on the cost of each neighbor, and
* an *unlisted bound*: a lower bound on the cost of any cluster that contains no
  neighbor from that list.

The smallest of all these bounds is processed next. For a neighbor, the exact cost is
computed, and the pair merges if that is still the smallest. An unlisted bound requires
a *scan* against all clusters, which is done as one matrix product for a batch of the
clusters with the smallest unlisted bounds.

With aligned signs, two clusters merge in the nearer of their two relative orientations,
which only replaces c_a.c_b by its absolute value. The bounds hold in each orientation
of the third cluster, and so for the nearer one.

Ranks break ties, as ``_ties`` describes. A tied neighbor is on the list unless the
unlisted bound is tied too. All clusters are then tried, in order of rank.

Scans only supply lower bounds, so they use float32 minus its error bound. A cluster
with more near-duplicates than its list holds is scanned again in float64.
"""

from typing import NamedTuple

import numpy as np

from ..utils._numba import kernel, reduction_kernel, reduction_subroutine, subroutine
from ..utils._reporting import track_progress
from ..utils._screening import (
    MaskBuffer,
    allocate_mask_buffer,
    compute_dot_product_error_bound,
    find_mask_indices,
)
from ..utils._threads import generate_slices, limit_blas_threads, map_in_threads
from ..utils._types import MIN_DENOMINATOR, TIE_TOLERANCE, Floats, Ints
from ._ties import COST_TOLERANCE, sort_tied_merges

# These three affect only speed: they trade the time of scans against that of lists.
#: The length of a neighbor list.
_N_NEIGHBORS = 16
#: The minimum number of clusters in a scan.
_MIN_SCAN_SIZE = 256
#: The fraction of the active clusters in each scan after the first.
_SCAN_FRACTION = 1 / 32

#: The maximum number of rows in a tile of dot products.
_TILE_HEIGHT = 512
#: The maximum number of columns in a tile of dot products.
_TILE_WIDTH = 512
#: The approximate number of multiplications in one thread task of a partial scan.
_MULTIPLICATIONS_PER_STRIP = 2e10
#: Limits the work per kernel call: KeyboardInterrupt is raised only between calls.
_ENTRIES_PER_CALL = 2**19
#: Likewise limits the coordinates that are read to break ties.
_TIE_ENTRIES_PER_CALL = 2**28


class _ClusterState(NamedTuple):
    """The state of the algorithm. A cluster is stored at the index of one member.

    Attributes
    ----------
    centroids : ndarray of shape (n_points, n_dimensions)
    sizes : ndarray of shape (n_points,)
    parents : ndarray of shape (n_points,)
        A union-find forest, whose roots are the active clusters.
    nodes : ndarray of shape (n_points,)
        The cluster's node in the tree.
    neighbors : ndarray of shape (n_points, _N_NEIGHBORS)
    lower_bounds : ndarray of shape (n_points, _N_NEIGHBORS)
        On the costs of ``neighbors``, in ascending order; infinite for an empty slot.
    unlisted_bounds : ndarray of shape (n_points,)
    ranks : ndarray of shape (n_points,)
    clusters_by_rank : ndarray of shape (n_points,)
        The active cluster of each rank, or -1.
    """

    centroids: Floats
    sizes: Floats
    parents: Ints
    nodes: Ints
    neighbors: Ints
    lower_bounds: Floats
    unlisted_bounds: Floats
    ranks: Ints
    clusters_by_rank: Ints


def build_ward_tree_from_points(
    points: Floats, ranks: Ints, align_signs: bool = False
) -> Floats:
    """Return the SciPy linkage matrix of Ward's method. ``points`` is overwritten."""
    n_points, n_dimensions = points.shape
    # Smaller squared distances count as 0, like those of correlations that round to 1.
    tolerance = TIE_TOLERANCE * float(points[0] @ points[0])
    if not align_signs:
        points -= points.mean(axis=0)  # Rounding errors are proportional to the norms.
    state = _ClusterState(
        centroids=points,
        sizes=np.ones(n_points),
        parents=np.arange(n_points),
        nodes=np.arange(n_points),
        neighbors=np.zeros((n_points, _N_NEIGHBORS), np.int64),
        lower_bounds=np.full((n_points, _N_NEIGHBORS), np.inf),
        unlisted_bounds=np.zeros(n_points),
        ranks=ranks,
        clusters_by_rank=np.argsort(ranks),
    )
    tree = np.empty((n_points - 1, 4))
    n_merges = 0

    scanner = _NeighborScanner(state, tolerance, align_signs)
    scanner.scan_clusters(1.0)
    batches = generate_slices(n_points - 1, _ENTRIES_PER_CALL // n_dimensions)
    for batch in track_progress(batches, "Linkage"):
        while n_merges < batch.stop:
            n_merges = _merge_clusters(
                *state, tolerance, align_signs, tree, n_merges, batch.stop
            )
            if n_merges < batch.stop:
                scanner.scan_clusters(_SCAN_FRACTION)
    tree[:, 2] = np.sqrt(np.maximum.accumulate(tree[:, 2]))
    return sort_tied_merges(tree, ranks)


class _NeighborScanner:
    """Rebuilds neighbor lists and unlisted bounds from the centroids' dot products."""

    def __init__(
        self, state: _ClusterState, tolerance: float, align_signs: bool
    ) -> None:
        self._state = state
        self._align_signs = align_signs
        self._tolerance = tolerance
        centroids = state.centroids
        # Shuffled, because in sorted input every candidate could cause an insertion.
        self._active_indices = np.random.default_rng(0).permutation(len(centroids))
        self._float32_centroids = centroids.astype(np.float32)
        self._squared_norms = np.einsum("ij,ij->i", centroids, centroids)
        self._cached_nodes = state.nodes.copy()  # The nodes that those two describe.

    def scan_clusters(self, fraction: float) -> None:
        """Scan this fraction of the clusters: those of smallest unlisted bound."""
        self._refresh_cache()
        state, active = self._state, self._active_indices
        n_scanned = max(int(fraction * len(active)), _MIN_SCAN_SIZE)
        unlisted_bounds = state.unlisted_bounds[active]
        has_candidate = state.lower_bounds[active, 0] <= unlisted_bounds
        scanned = active[np.lexsort((has_candidate, unlisted_bounds))[:n_scanned]]

        costs = self._rebuild_lists(scanned, self._float32_centroids)
        costs = costs * (1 + TIE_TOLERANCE)
        unresolved = scanned[state.unlisted_bounds[scanned] < costs]
        if unresolved.size:
            # What float64 cannot resolve is a tie, which another scan would not break.
            costs = self._rebuild_lists(unresolved, state.centroids)
            costs = costs * (1 + TIE_TOLERANCE) + MIN_DENOMINATOR
            state.unlisted_bounds[unresolved] = np.maximum(
                state.unlisted_bounds[unresolved], costs
            )

    def _refresh_cache(self) -> None:
        """Apply the merges since the last scan to the indices, centroids and norms."""
        state, active = self._state, self._active_indices
        active = self._active_indices = active[state.parents[active] == active]
        changed = active[self._cached_nodes[active] != state.nodes[active]]
        centroids = state.centroids[changed]
        self._cached_nodes[changed] = state.nodes[changed]
        self._float32_centroids[changed] = centroids
        self._squared_norms[changed] = np.einsum("ij,ij->i", centroids, centroids)

    def _rebuild_lists(self, scanned: Ints, centroids: Floats) -> Floats:
        """Rebuild the lists of ``scanned``; return each first neighbor's exact cost.

        ``centroids`` are those of all clusters, in float32 or float64.
        """
        state, active = self._state, self._active_indices
        n_dimensions = centroids.shape[1]
        state.lower_bounds[scanned] = state.unlisted_bounds[scanned] = np.inf
        # The error of 2 x.y is at most error_bound * (|x|^2 + |y|^2).
        error_bound = compute_dot_product_error_bound(n_dimensions, centroids.dtype)
        squared_norms = self._squared_norms * (1 - error_bound)
        half_inverse_sizes = 0.5 / state.sizes

        def scan_block(
            row_indices: Ints, candidates: Ints, update_columns: bool = False
        ) -> None:
            """Compare ``row_indices`` with ``candidates``, one tile at a time."""
            row_centroids = centroids[row_indices]
            for batch in generate_slices(len(candidates), _TILE_WIDTH):
                column_indices = candidates[batch]
                with limit_blas_threads(row_centroids.size * len(column_indices)):
                    dot_products = row_centroids @ centroids[column_indices].T
                if self._align_signs:
                    np.abs(dot_products, out=dot_products)
                _insert_tile_pairs(
                    dot_products,
                    row_indices,
                    column_indices,
                    update_columns,
                    allocate_mask_buffer(len(column_indices)),
                    squared_norms,
                    half_inverse_sizes,
                    state.neighbors,
                    state.lower_bounds,
                    state.unlisted_bounds,
                )

        if len(scanned) == len(active) > _TILE_WIDTH:
            # Each dot product updates both its clusters. The tiles of one antidiagonal
            # have no cluster in common, so threads can process them concurrently.
            groups = [
                active[batch] for batch in generate_slices(len(active), _TILE_HEIGHT)
            ]
            n_groups = len(groups)

            def scan_group_pair(pair: tuple[int, int]) -> None:
                i, j = pair
                scan_block(groups[i], groups[j], update_columns=i != j)

            for antidiagonal in track_progress(range(n_groups), "Neighbors"):
                pairs = [(i, (antidiagonal - i) % n_groups) for i in range(n_groups)]
                map_in_threads(scan_group_pair, [(i, j) for i, j in pairs if i <= j])
        else:
            height = int(_MULTIPLICATIONS_PER_STRIP // (len(active) * n_dimensions))
            height = min(max(height, 64), _TILE_HEIGHT, -(-len(scanned) // 2))
            map_in_threads(
                lambda strip: scan_block(scanned[strip], active),
                generate_slices(len(scanned), height),
            )
        first_neighbors = state.neighbors[scanned, 0]
        return _compute_costs(
            state.centroids,
            state.sizes,
            scanned,
            first_neighbors,
            self._tolerance,
            self._align_signs,
        )


@kernel
def _insert_tile_pairs(
    dot_products: Floats,
    row_indices: Ints,
    column_indices: Ints,
    update_columns: bool,
    mask_buffer: MaskBuffer,
    squared_norms: Floats,
    half_inverse_sizes: Floats,
    neighbors: Ints,
    lower_bounds: Floats,
    unlisted_bounds: Floats,
) -> None:
    """Insert the low-cost pairs of a tile into the neighbor lists of its rows.

    With ``update_columns``, they are also inserted into the lists of its columns.
    """
    n_columns = len(column_indices)
    mask, _, mask_indices = mask_buffer
    column_norms = np.empty(n_columns)
    column_terms = np.empty(n_columns)  # Their terms in the denominator of the cost.
    column_bounds = np.empty(n_columns)
    for j in range(n_columns):
        target = column_indices[j]
        column_norms[j] = squared_norms[target]
        column_terms[j] = half_inverse_sizes[target]
        column_bounds[j] = unlisted_bounds[target] if update_columns else -np.inf
    for i in range(len(row_indices)):
        source, row = row_indices[i], dot_products[i]
        row_norm = squared_norms[source]
        row_term = half_inverse_sizes[source]
        row_bound = unlisted_bounds[source]
        for j in range(n_columns):
            squared_distance = row_norm + column_norms[j] - 2.0 * row[j]
            threshold = row_bound if row_bound > column_bounds[j] else column_bounds[j]
            mask[j] = squared_distance < threshold * (row_term + column_terms[j])
        for k in range(find_mask_indices(mask_buffer)):
            j = mask_indices[k]
            target = column_indices[j]
            squared_distance = row_norm + column_norms[j] - 2.0 * row[j]
            lower_bound = squared_distance / (row_term + column_terms[j])
            if lower_bound < row_bound and target != source:
                row_bound = _insert_neighbor(
                    neighbors, lower_bounds, source, target, lower_bound
                )
            if lower_bound < column_bounds[j]:
                unlisted_bounds[target] = column_bounds[j] = _insert_neighbor(
                    neighbors, lower_bounds, target, source, lower_bound
                )
        unlisted_bounds[source] = row_bound


@subroutine
def _insert_neighbor(
    neighbors: Ints, lower_bounds: Floats, source: int, target: int, lower_bound: float
) -> float:
    """Insert ``target`` into the sorted neighbor list of ``source``.

    Return the lower bound of the entry that no longer fits, which may be the new one.
    """
    slot = lower_bounds.shape[1] - 1
    evicted_bound = max(lower_bounds[source, slot], lower_bound)
    if lower_bound < evicted_bound:
        while slot and lower_bounds[source, slot - 1] > lower_bound:
            lower_bounds[source, slot] = lower_bounds[source, slot - 1]
            neighbors[source, slot] = neighbors[source, slot - 1]
            slot -= 1
        lower_bounds[source, slot] = lower_bound
        neighbors[source, slot] = target
    return evicted_bound


@reduction_kernel
def _compute_costs(
    centroids: Floats,
    sizes: Floats,
    source: Ints,
    target: Ints,
    tolerance: float,
    align_signs: bool,
) -> Floats:
    """Return the exact cost of merging each pair of clusters (source, target)."""
    costs = np.empty(len(source))
    for k in range(len(source)):
        costs[k] = _compute_cost(
            centroids, sizes, source[k], target[k], tolerance, align_signs
        )
    return costs


@reduction_subroutine
def _compute_cost(
    centroids: Floats,
    sizes: Floats,
    source: int,
    target: int,
    tolerance: float,
    align_signs: bool,
) -> float:
    """Return the cost of a merge; 0 if the squared distance is below ``tolerance``."""
    sign = (
        _find_orientation(centroids, source, target, tolerance) if align_signs else 1.0
    )
    squared_distance = 0.0
    for axis in range(centroids.shape[1]):
        squared_distance += (
            centroids[source, axis] - sign * centroids[target, axis]
        ) ** 2
    if squared_distance < tolerance:
        return 0.0
    return squared_distance / (0.5 / sizes[source] + 0.5 / sizes[target])


@reduction_subroutine
def _find_orientation(
    centroids: Floats, source: int, target: int, tolerance: float
) -> float:
    """Return -1 if the dot product of two centroids is below -tolerance, or else 1."""
    product = 0.0
    for axis in range(centroids.shape[1]):
        product += centroids[source, axis] * centroids[target, axis]
    return -1.0 if product < -tolerance else 1.0


@reduction_kernel
def _merge_clusters(
    centroids: Floats,
    sizes: Floats,
    parents: Ints,
    nodes: Ints,
    neighbors: Ints,
    lower_bounds: Floats,
    unlisted_bounds: Floats,
    ranks: Ints,
    clusters_by_rank: Ints,
    tolerance: float,
    align_signs: bool,
    tree: Floats,
    step: int,
    stop: int,
) -> int:
    """Fill ``tree[step:stop]`` until a scan is needed, and return the next step.

    The key of a cluster is the smallest of its bounds. ``argmin_tree`` is a tournament
    tree on the keys: position ``n_points + i`` holds cluster i, position k holds the
    cluster of smaller key among positions 2k and 2k + 1, and position 1 is the root.
    """
    n_points, n_neighbors = lower_bounds.shape
    keys = np.empty(n_points)
    argmin_tree = np.empty(2 * n_points, dtype=np.int64)
    for cluster in range(n_points):
        keys[cluster] = min(lower_bounds[cluster, 0], unlisted_bounds[cluster])
        argmin_tree[n_points + cluster] = cluster
    for position in range(n_points - 1, 0, -1):
        _update_tournament_node(keys, argmin_tree, position)
    candidates = np.empty(2 * n_neighbors, dtype=np.int64)
    last_seen_step = np.full(n_points, -1)
    n_tie_entries = 0

    while step < stop and n_tie_entries < _TIE_ENTRIES_PER_CALL:
        source = argmin_tree[1]
        if unlisted_bounds[source] < lower_bounds[source, 0]:
            break
        target = _find_root(parents, neighbors[source, 0])
        lower_bound = lower_bounds[source, 0]
        cost = _compute_cost(centroids, sizes, source, target, tolerance, align_signs)
        if cost > lower_bound:  # Reinsert the first neighbor with its exact cost.
            for slot in range(n_neighbors - 1):
                lower_bounds[source, slot] = lower_bounds[source, slot + 1]
                neighbors[source, slot] = neighbors[source, slot + 1]
            lower_bounds[source, n_neighbors - 1] = np.inf
            _insert_neighbor(neighbors, lower_bounds, source, target, cost)
            key = min(lower_bounds[source, 0], unlisted_bounds[source])
            _set_key(keys, argmin_tree, source, key)
            continue

        # Follow tied neighbors until two clusters are each other's of lowest rank.
        # Duplicates need not be, because sort_tied_merges rebuilds their subtrees.
        max_cost = cost * (1 + COST_TOLERANCE)
        n_confirmed = 0 if cost > 0 else 2
        while n_confirmed < 2:
            n_confirmed += 1
            is_list_complete = unlisted_bounds[source] > max_cost
            for k in range(n_neighbors if is_list_complete else n_points):
                if is_list_complete and lower_bounds[source, k] <= max_cost:
                    neighbor = _find_root(parents, neighbors[source, k])
                elif not is_list_complete and k < ranks[target]:
                    neighbor = clusters_by_rank[k]
                else:
                    break
                if neighbor in (-1, source) or ranks[neighbor] >= ranks[target]:
                    continue
                n_tie_entries += centroids.shape[1]
                neighbor_cost = _compute_cost(
                    centroids, sizes, source, neighbor, tolerance, align_signs
                )
                if neighbor_cost <= max_cost:
                    target, cost, n_confirmed = neighbor, neighbor_cost, 1
            source, target = target, source
        # The merged cluster keeps the index, rank and orientation of the source.
        if ranks[target] < ranks[source]:
            source, target = target, source
        clusters_by_rank[ranks[target]] = -1

        merged_size = sizes[source] + sizes[target]
        tree[step, 0] = min(nodes[source], nodes[target])
        tree[step, 1] = max(nodes[source], nodes[target])
        tree[step, 2] = cost
        tree[step, 3] = merged_size
        # The Lance-Williams update, in its worst case: a third cluster of size 1.
        source_term = (sizes[source] + 1) * unlisted_bounds[source]
        target_term = (sizes[target] + 1) * unlisted_bounds[target]
        unlisted_bound = (source_term + target_term - cost) / (merged_size + 1)
        fraction = sizes[target] / merged_size
        sign = (
            _find_orientation(centroids, source, target, tolerance)
            if align_signs
            else 1.0
        )
        for axis in range(centroids.shape[1]):
            centroids[source, axis] += fraction * (
                sign * centroids[target, axis] - centroids[source, axis]
            )
        sizes[source] = merged_size
        parents[target] = source
        nodes[source] = n_points + step

        # The new neighbor list is the best of the union of the two old lists.
        n_candidates = 0
        last_seen_step[source] = step
        for cluster in source, target:
            for slot in range(n_neighbors):
                neighbor = _find_root(parents, neighbors[cluster, slot])
                is_occupied = lower_bounds[cluster, slot] < np.inf
                if is_occupied and last_seen_step[neighbor] != step:
                    candidates[n_candidates] = neighbor
                    last_seen_step[neighbor] = step
                    n_candidates += 1
                lower_bounds[cluster, slot] = np.inf
        for k in range(n_candidates):
            cost = _compute_cost(
                centroids, sizes, source, candidates[k], tolerance, align_signs
            )
            evicted_bound = _insert_neighbor(
                neighbors, lower_bounds, source, candidates[k], cost
            )
            unlisted_bound = min(unlisted_bound, evicted_bound)
        unlisted_bounds[source] = unlisted_bound
        unlisted_bounds[target] = np.inf
        key = min(lower_bounds[source, 0], unlisted_bound)
        _set_key(keys, argmin_tree, source, key)
        _set_key(keys, argmin_tree, target, np.inf)
        step += 1
    return step


@subroutine
def _find_root(parents: Ints, index: int) -> int:
    """Return the active cluster that contains ``index``, with path halving."""
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index


@subroutine
def _set_key(keys: Floats, argmin_tree: Ints, cluster: int, key: float) -> None:
    """Set the key of a cluster, and update its ancestors in the tournament tree."""
    keys[cluster] = key
    position = (len(keys) + cluster) // 2
    while position:
        _update_tournament_node(keys, argmin_tree, position)
        position //= 2


@subroutine
def _update_tournament_node(keys: Floats, argmin_tree: Ints, position: int) -> None:
    """Store at ``position`` the child with the smaller key, or the first in a tie."""
    first, second = argmin_tree[2 * position], argmin_tree[2 * position + 1]
    argmin_tree[position] = second if keys[second] < keys[first] else first
