"""The triangulated maximally filtered graph (Massara, Di Matteo and Aste, 2016).

The graph starts as a tetrahedron of four *seed* nodes. Each step inserts a node into a
triangular face and joins it to the three corners. It chooses the node and face of
least *cost*: the sum of the three new edges' sort keys.
"""

import heapq
from itertools import combinations

import numpy as np

from ..correlation._distances import Distances
from ..structure._base import substitute_shared_docs
from ..utils._numba import kernel, subroutine
from ..utils._pair_index import ravel_pair_index, unravel_pair_index
from ..utils._threads import generate_slices, visit_row_batches
from ..utils._types import Bools, Floats, Ints
from ._base import BaseFilter
from ._edges import Selection

# Limits the work per kernel call: KeyboardInterrupt is raised only between calls.
_MAX_KEYS_PER_CALL = 2**23


@substitute_shared_docs
class TMFGFilter(BaseFilter):
    """The triangulated maximally filtered graph of the features.

    A planar and chordal graph with ``3 * (n_features - 2)`` edges, built by inserting
    one feature at a time into the triangle where it adds the most similarity: r,
    abs(r), r^2, 1 - 2 d_theta^2 or minus the precomputed distance, according to
    ``distance``. It approximates the PMFG; choose it when you need a chordal graph.
    Fitting allocates one matrix of shape (n_features, n_features).

    Parameters
    ----------
    {filter_distance}
    {correlation}
    {theta_and_bins}
    {min_periods_and_execution}

    Attributes
    ----------
    {network}

    References
    ----------
    Massara, Di Matteo and Aste, "Network filtering for big data: triangulated
    maximally filtered graph", Journal of Complex Networks 5, 2016.

    Examples
    --------
    >>> import networkx as nx
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_corrnet import TMFGFilter
    >>> nx.is_chordal(TMFGFilter("squared").fit(load_wine().data).graph_)
    True
    """

    _reads_pairs_twice = True

    def select(self, distances: Distances) -> Selection:
        """Return the source and target indices of the TMFG's edges."""
        diagonal_entry = np.array([0.0 if distances.is_precomputed else 1.0])
        diagonal_key = distances.weight(diagonal_entry)[0]
        sort_keys = distances.weights().to_dense_array(diagonal_key)
        pair_indices = compute_tmfg(sort_keys)
        return unravel_pair_index(pair_indices, distances.size)


def compute_tmfg(sort_keys: Floats) -> Ints:
    """Return the pair indices of the TMFG's edges, overwriting the square matrix.

    Undefined pairs are avoided where possible, and otherwise dropped at the end.
    """
    n_nodes = len(sort_keys)
    diagonal_key = sort_keys[0, 0]
    np.fill_diagonal(sort_keys, np.nan)
    nodes, penalty = _rank_nodes_and_fill_undefined(sort_keys, diagonal_key)
    seed_nodes = nodes[:4]
    pending_nodes = np.sort(nodes[4:])
    edges = np.array(list(combinations(seed_nodes, 2)), dtype=np.int64).reshape(-1, 2)

    if len(pending_nodes):
        faces = np.empty((2 * len(nodes) - 4, 3), dtype=np.int64)
        faces[:4] = list(combinations(seed_nodes, 3))
        best_nodes = np.full(len(faces), seed_nodes[0])
        costs = np.full(len(faces), -np.inf)
        is_pending = np.zeros(n_nodes, dtype=bool)
        is_pending[pending_nodes] = True
        new_edges = np.empty((len(pending_nodes), 3, 2), dtype=np.int64)
        for batch in generate_slices(len(pending_nodes), _MAX_KEYS_PER_CALL // n_nodes):
            n_faces = 4 + 2 * batch.start
            _insert_nodes(
                sort_keys,
                is_pending,
                faces,
                n_faces,
                best_nodes,
                costs,
                new_edges[batch],
            )
        edges = np.concatenate([edges, new_edges.reshape(-1, 2)])

    source, target = np.sort(edges, axis=1).T
    is_defined = sort_keys[source, target] < penalty
    return ravel_pair_index(source, target, n_nodes)[is_defined]


def _rank_nodes_and_fill_undefined(
    sort_keys: Floats, diagonal_key: float
) -> tuple[Ints, float]:
    """Rank the nodes as seeds, and replace NaN in ``sort_keys`` by a large penalty.

    Returns the nodes that have a defined pair, seeds first, and the penalty.

    As in the authors' code, the seeds have the largest sums of above-average
    similarity, and the average includes the diagonal. Ties go to the larger sum of all
    similarities. Similarity is minus the key, or for precomputed distances the maximum
    key minus the key.
    """
    counts, totals, minimums, maximums = np.empty((4, len(sort_keys)))

    def summarize_rows(batch: slice) -> None:
        strip = sort_keys[batch]
        is_defined = ~np.isnan(strip)
        counts[batch] = np.count_nonzero(is_defined, axis=1)
        totals[batch] = strip.sum(axis=1, where=is_defined)
        minimums[batch] = np.fmin.reduce(strip, axis=1, initial=np.inf)
        maximums[batch] = np.fmax.reduce(strip, axis=1, initial=-np.inf)

    visit_row_batches(summarize_rows, sort_keys.shape)
    min_key, max_key = minimums.min(), maximums.max()
    nodes = np.flatnonzero(counts)
    if not nodes.size:
        return nodes, np.inf
    mean_key = (totals.sum() + len(nodes) * diagonal_key) / (counts.sum() + len(nodes))
    offset = max_key if diagonal_key == 0 else 0.0
    penalty = 4 * (abs(min_key) + abs(max_key)) + 1
    scores = np.empty(len(sort_keys))

    def score_rows(batch: slice) -> None:
        strip = np.fmin(sort_keys[batch], penalty, out=sort_keys[batch])
        is_below = strip < mean_key
        scores[batch] = (strip * is_below).sum(axis=1) - offset * is_below.sum(axis=1)

    visit_row_batches(score_rows, sort_keys.shape)
    return nodes[np.lexsort((totals[nodes], scores[nodes]))], penalty


@kernel
def _insert_nodes(
    sort_keys: Floats,
    is_pending: Bools,
    faces: Ints,
    n_faces: int,
    best_nodes: Ints,
    costs: Floats,
    new_edges: Ints,
) -> None:
    """Insert ``len(new_edges)`` nodes, and write the three edges of each.

    ``best_nodes`` and ``costs`` hold each face's cheapest insertion. If that node is no
    longer pending, the cost is only a lower bound, and it is recomputed when the face
    reaches the top of the heap.
    """
    heap = [(costs[face], face) for face in range(n_faces)]
    heapq.heapify(heap)
    exclusion_costs = np.where(is_pending, 0.0, np.inf)
    for step in range(len(new_edges)):
        face = heapq.heappop(heap)[1]
        while not is_pending[best_nodes[face]]:
            best_nodes[face], costs[face] = _find_cheapest_node(
                sort_keys, faces[face], exclusion_costs
            )
            face = heapq.heappushpop(heap, (costs[face], face))[1]

        node = best_nodes[face]
        is_pending[node] = False
        exclusion_costs[node] = np.inf
        for corner in range(3):
            new_edges[step, corner, 0] = node
            new_edges[step, corner, 1] = faces[face, corner]
        for corner in range(3):
            new_face = n_faces + corner if corner < 2 else face
            for index in range(3):
                faces[new_face, index] = node if index == corner else faces[face, index]
            best_nodes[new_face] = node
            costs[new_face] = -np.inf
            heapq.heappush(heap, (costs[new_face], new_face))
        n_faces += 2


@subroutine
def _find_cheapest_node(
    sort_keys: Floats, corners: Ints, exclusion_costs: Floats
) -> tuple[int, float]:
    """Return the first node of least cost for the face with ``corners``, and the cost.

    ``exclusion_costs`` is 0 for pending nodes and infinite for all others.
    """
    keys_0 = sort_keys[corners[0]]
    keys_1 = sort_keys[corners[1]]
    keys_2 = sort_keys[corners[2]]
    n_nodes = len(exclusion_costs)
    best_node, min_cost = 0, np.inf
    for start in range(0, n_nodes, 128):
        # Counting vectorizes, and most batches contain no cheaper node.
        batch = range(np.uint64(start), np.uint64(min(start + 128, n_nodes)))
        n_cheaper = 0
        for node in batch:
            n_cheaper += (
                keys_0[node] + keys_1[node] + keys_2[node] + exclusion_costs[node]
                < min_cost
            )
        for node in range(start, min(start + 128, n_nodes) if n_cheaper else 0):
            cost = keys_0[node] + keys_1[node] + keys_2[node] + exclusion_costs[node]
            if cost < min_cost:
                best_node, min_cost = node, cost
    return best_node, min_cost
