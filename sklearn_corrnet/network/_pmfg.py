"""The exact planar maximally filtered graph (Tumminello et al., PNAS 102, 2005).

The definition takes all pairs in order of their sort keys, and adds each one that keeps
the graph planar. Three facts allow most pairs to be skipped without changing an edge:

* The result contains the minimum spanning forest, and until its turn a forest edge is
  only a bridge, which changes no planarity test. So the forest can be added first.
* A pair that is infeasible now remains so. So each round needs to read only the
  *feasible* pairs, and to sort and test only the first few of them, its *candidates*.
* The smallest key of a node's feasible pairs can only increase. So a round that stops
  at some upper bound can skip the nodes whose lower bound exceeds it.

Pairs are read through the float32 approximation of the keys, if there is one. Exact
keys are computed only for the candidates.
"""

import numpy as np

from ..correlation._distances import Distances
from ..structure._base import substitute_shared_docs
from ..utils._pair_index import ravel_pair_index, unravel_pair_index
from ..utils._reporting import track_progress
from ..utils._threads import generate_slices
from ..utils._tiled_matrix import TiledMatrix
from ..utils._top_k import TopKBuffer
from ..utils._types import Floats, Ints
from ._base import BaseFilter
from ._edges import Selection
from ._mst import scan_spanning_forest
from ._planarity.feasible_pairs import generate_feasible_strips
from ._planarity.graph import PlanarGraph

# These affect speed only: they trade the cost of reading pairs against testing them.
MIN_CANDIDATES = 2048  # per round
MIN_CANDIDATES_PER_NODE = 8  # per round
MAX_CANDIDATES = 2**21  # per round, unless the minimum is larger
_INITIAL_PAIRS_PER_CANDIDATE = 200  # pairs read per candidate, in the first two rounds
_LATER_PAIRS_PER_CANDIDATE = 32  # pairs read per candidate, in later rounds
_NODE_FRACTION_PER_ROUND = 1 / 16  # the nodes that each later round newly includes
_MIN_NODES_TO_ESTIMATE_BOUND = 2048  # below this, the first round has no upper bound
_SAMPLE_RANK_MARGIN = 8  # added to the sample rank, so the bound is rarely too low


@substitute_shared_docs
class PMFGFilter(BaseFilter):
    """The exact planar maximally filtered graph of the features.

    Pairs are taken in order of increasing distance, and each is kept if the graph stays
    planar. That gives ``3 * (n_features - 2)`` edges, which include the minimum
    spanning tree. The result is never an approximation, and large inputs are processed
    in tiles, without storing the full correlation matrix.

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
    Tumminello, Aste, Di Matteo and Mantegna, "A tool for filtering information in
    complex systems", PNAS 102, 2005.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_corrnet import PMFGFilter
    >>> pmfg = PMFGFilter("absolute").fit(load_wine(as_frame=True).data)
    >>> len(pmfg.edges_), pmfg.centrality()["strength"].idxmax()
    (33, 'flavanoids')
    """

    _reads_pairs_twice = True

    def select(self, distances: Distances) -> Selection:
        """Return the source and target indices of the PMFG's edges."""
        pair_indices = compute_pmfg(distances.weights())
        return unravel_pair_index(pair_indices, distances.size)


def compute_pmfg(sort_keys: TiledMatrix) -> Ints:
    """Return the pair indices of the PMFG's edges. A NaN key is never an edge."""
    n_nodes = sort_keys.n_features
    approximation = sort_keys.float32_approximation
    scanned_keys = approximation.with_cache() if approximation else sort_keys
    n_candidates = _clip_candidate_count(
        n_nodes * n_nodes // 2 // _INITIAL_PAIRS_PER_CANDIDATE, n_nodes
    )
    upper_bound = _estimate_initial_upper_bound(scanned_keys, n_candidates)
    candidates = TopKBuffer(
        n_nodes, n_candidates, upper_bound, scanned_keys.error_bound
    )
    forest_edges = scan_spanning_forest(
        sort_keys, scanned_keys, "PMFG", candidates.add_pairs
    )
    graph = PlanarGraph(n_nodes, forest_edges)

    lower_bounds = None
    while True:
        if not candidates.compute_exact_keys(sort_keys):
            scanned_keys = sort_keys  # The approximation cannot order these pairs.
        if not _insert_candidates(graph, sort_keys, candidates):
            return graph.edges
        error_bound = scanned_keys.error_bound
        if lower_bounds is None:
            candidates = TopKBuffer(n_nodes, n_candidates, np.inf, error_bound)
            minimum_keys = _scan_feasible_pairs(graph, scanned_keys, candidates)
            lower_bounds = minimum_keys - error_bound
        else:
            upper_bound = _choose_next_upper_bound(lower_bounds, candidates.cutoff_key)
            n_candidates = _clip_candidate_count(
                candidates.n_pairs_seen // _LATER_PAIRS_PER_CANDIDATE, n_nodes
            )
            candidates = TopKBuffer(n_nodes, n_candidates, upper_bound, error_bound)
            node_mask = lower_bounds <= upper_bound
            for strip in generate_feasible_strips(graph, scanned_keys, node_mask):
                candidates.add_pairs(*strip)


def _clip_candidate_count(n_candidates: int, n_nodes: int) -> int:
    """Clip the number of candidates of a round to the efficient range."""
    return max(
        min(n_candidates, MAX_CANDIDATES),
        MIN_CANDIDATES_PER_NODE * n_nodes,
        MIN_CANDIDATES,
    )


def _estimate_initial_upper_bound(sort_keys: TiledMatrix, n_candidates: int) -> float:
    """Estimate the key of rank ``n_candidates``. A poor estimate only costs time."""
    if sort_keys.n_features < _MIN_NODES_TO_ESTIMATE_BOUND:
        return np.inf
    sampled_keys = sort_keys.sample_entries()
    fraction = 2 * n_candidates / sort_keys.n_features**2
    rank = int(fraction * len(sampled_keys)) + _SAMPLE_RANK_MARGIN
    estimate = np.sort(sampled_keys)[min(rank, len(sampled_keys) - 1)]
    return float(np.fmin(estimate, np.inf))  # NaN becomes infinity.


def _scan_feasible_pairs(
    graph: PlanarGraph, sort_keys: TiledMatrix, candidates: TopKBuffer
) -> Floats:
    """Pass all feasible pairs to ``candidates``; return each node's smallest key."""
    minimum_keys = np.full(graph.n_nodes, np.inf)
    node_mask = np.ones(graph.n_nodes, dtype=bool)
    strips = generate_feasible_strips(graph, sort_keys, node_mask)
    for row_indices, column_indices, strip in strips:
        candidates.add_pairs(row_indices, column_indices, strip)
        minimum_keys[row_indices] = np.fmin(
            minimum_keys[row_indices], np.fmin.reduce(strip, axis=1)
        )
        minimum_keys[column_indices] = np.fmin(
            minimum_keys[column_indices], np.fmin.reduce(strip, axis=0)
        )
    return minimum_keys


def _choose_next_upper_bound(lower_bounds: Floats, cutoff_key: float) -> float:
    """Return a bound that includes a fixed fraction more nodes than ``cutoff_key``."""
    remaining_bounds = np.sort(lower_bounds[lower_bounds > cutoff_key])
    rank = int(_NODE_FRACTION_PER_ROUND * len(lower_bounds))
    return remaining_bounds[rank] if rank < len(remaining_bounds) else np.inf


def _insert_candidates(
    graph: PlanarGraph, sort_keys: TiledMatrix, candidates: TopKBuffer
) -> bool:
    """Add the feasible candidates in order; return whether another round is needed."""
    pair_indices = candidates.get_sorted_pair_indices()
    graph.add_feasible_edges(pair_indices)
    if candidates.is_truncated_in_long_tie():
        first_node, _ = unravel_pair_index(pair_indices[-1], graph.n_nodes)
        _insert_tied_pairs(graph, sort_keys, candidates.cutoff_key, first_node)
    return graph.n_remaining_edges > 0 and candidates.cutoff_key < np.inf


def _insert_tied_pairs(
    graph: PlanarGraph, sort_keys: TiledMatrix, tied_key: float, first_node: int
) -> None:
    """Add the feasible pairs with key ``tied_key`` among the nodes from ``first_node``.

    Ties are ordered by pair index, so they need no buffering or sorting.
    """
    n_nodes = sort_keys.n_features
    nodes = np.arange(first_node, n_nodes)
    batches = generate_slices(len(nodes), sort_keys.tile_height)
    for batch in track_progress(batches, "PMFG"):
        if graph.n_remaining_edges:
            row_indices, column_indices = nodes[batch], nodes[batch.start :]
            is_tied = sort_keys.compute_block(row_indices, column_indices) == tied_key
            is_tied &= row_indices[:, None] < column_indices
            graph.add_feasible_edges(
                ravel_pair_index(row_indices[:, None], column_indices, n_nodes)[is_tied]
            )
