"""The minimum spanning forest of a stream of pairs, in O(n_nodes) memory.

Pairs may come in any order. They are ranked by sort key and then by pair index, so the
forest is the one that Kruskal's algorithm would give. It is stored in the *pointer
representation* of Sibson's SLINK (The Computer Journal 16, 1973). Each node has a
fixed, pseudorandom *priority*, and stores

* its *merge edge*, at which its cluster first gains a node of higher priority, and
* its *pointer*, to a node of higher priority in the cluster which that edge creates.

Following the pointers whose merge edges precede some key thus leads to one
representative of each cluster at that key, in about log(n_nodes) steps::

    a --1--> b --4--> d     Following the pointers from two nodes, smaller key first,
             c --2--> d     passes their *bottleneck edge*: the largest of their path.

A pair enters the forest if and only if it precedes its bottleneck edge. That edge is at
most the larger of the two ends' bottleneck edges to any third node, the *pivot*, which
excludes most of a tile at once.
"""

from math import gcd

import numpy as np

from ..utils._numba import kernel, subroutine
from ..utils._pair_index import ravel_pair_index, unravel_pair_index
from ..utils._screening import MaskBuffer, allocate_mask_buffer, find_mask_indices
from ..utils._types import Floats, Ints

#: By node: the pointer, and the sort key and pair index of the merge edge.
type PointerRepresentation = tuple[Ints, Floats, Ints]

_MAX_PIVOT_CANDIDATES = 8  # the nodes compared when a pivot is chosen
_MIN_TILE_WIDTH_FOR_PIVOT = 48  # in a narrower tile, a pivot costs more than it saves
_NO_EDGE = -1  # the pair index of an absent edge
_PRIORITY_MULTIPLIER = 2654435761  # for Fibonacci hashing: about 2^32 / golden ratio


class IncrementalSpanningForest:
    """The minimum spanning forest of the pairs added so far. Not thread-safe."""

    def __init__(self, n_nodes: int) -> None:
        self._representation = (
            np.arange(n_nodes),
            np.full(n_nodes, np.inf),
            np.full(n_nodes, _NO_EDGE),
        )

    def add_tile(
        self,
        row_slice: slice,
        column_slice: slice,
        tile: Floats,
        tolerance: float = 0.0,
        max_candidates: int = 0,
    ) -> Ints | None:
        """Update the forest with a tile of sort keys, ignoring NaN.

        Returns the pair indices of the *candidates*, the pairs that would be edges if
        their keys were smaller by ``tolerance``, or None if listing them would take
        more than ``max_candidates`` entries.
        """
        # If the features are sorted, each row could displace the edges of the previous
        # one. A stride near the golden section visits the rows in a scattered order.
        row_stride = int(0.618 * len(tile))
        while gcd(row_stride, len(tile)) > 1:
            row_stride += 1
        candidates = np.empty(max_candidates, dtype=np.int64)
        n_candidates = _add_tile(
            row_slice.start,
            column_slice.start,
            tile,
            row_stride,
            tolerance,
            candidates,
            allocate_mask_buffer(tile.shape[1]),
            *self._representation,
        )
        return candidates[:n_candidates] if n_candidates <= max_candidates else None

    def add_pairs(self, pair_indices: Ints, sort_keys: Floats) -> None:
        """Update the forest with a list of pairs, ignoring NaN keys."""
        _add_pairs(pair_indices, sort_keys, *self._representation)

    def get_edges(self) -> Ints:
        """Return the pair indices of the forest's edges, in no particular order."""
        merge_edges = self._representation[2]
        return merge_edges[merge_edges != _NO_EDGE]


@kernel
def _add_pairs(
    pair_indices: Ints,
    sort_keys: Floats,
    pointers: Ints,
    merge_keys: Floats,
    merge_edges: Ints,
) -> None:
    """Update the pointer representation with each pair whose key is below infinity."""
    for index in range(len(pair_indices)):
        if sort_keys[index] < np.inf:
            source, target = unravel_pair_index(pair_indices[index], len(pointers))
            forest = pointers, merge_keys, merge_edges
            _insert_edge(forest, source, target, sort_keys[index], pair_indices[index])


@kernel
def _add_tile(
    row_start: int,
    column_start: int,
    tile: Floats,
    row_stride: int,
    tolerance: float,
    candidates: Ints,
    mask_buffer: MaskBuffer,
    pointers: Ints,
    merge_keys: Floats,
    merge_edges: Ints,
) -> int:
    """Update the pointer representation with a tile, and list its ``candidates``.

    Returns their number, which exceeds ``len(candidates)`` if the list overflowed.

    The bottleneck edges from the pivot to the columns are cached. Insertions can only
    decrease them, so stale values remain valid upper bounds.
    """
    forest = pointers, merge_keys, merge_edges
    n_nodes = len(pointers)
    height, width = tile.shape
    column_keys = np.empty(width)
    column_edges = np.empty(width, dtype=np.int64)
    for j in range(width):  # This compiles in a fraction of the time of np.full.
        column_keys[j], column_edges[j] = np.inf, 0
    mask, _, passed_columns = mask_buffer
    n_candidates = 0
    n_updates = width  # since the cache was last refreshed
    pivot = row_start

    for step in range(height):
        if 4 * n_updates >= width >= _MIN_TILE_WIDTH_FOR_PIVOT:
            n_updates = 0
            pivot = _choose_pivot(forest, column_start, width)
            for j in range(width):
                column_keys[j], column_edges[j] = _find_bottleneck_edge(
                    forest, pivot, column_start + j
                )
        source = row_start + step * row_stride % height
        row = tile[source - row_start]
        n_passed = 0
        row_key, row_edge = _find_bottleneck_edge(forest, pivot, source)
        for j in range(width):
            mask[j] = row[j] - tolerance <= (
                row_key if row_key > column_keys[j] else column_keys[j]
            )
        for index in range(find_mask_indices(mask_buffer)):
            j = passed_columns[index]
            lower_bound = row[j] - tolerance
            pair_index = ravel_pair_index(source, column_start + j, n_nodes)
            if _is_before(lower_bound, pair_index, row_key, row_edge) or _is_before(
                lower_bound, pair_index, column_keys[j], column_edges[j]
            ):
                passed_columns[n_passed] = j
                # Inserting the smallest key first excludes most of the others.
                if row[j] < row[passed_columns[0]]:
                    passed_columns[0], passed_columns[n_passed] = j, passed_columns[0]
                n_passed += 1

        for index in range(n_passed):
            j = passed_columns[index]
            target = column_start + j
            sort_key = np.float64(row[j])
            pair_index = ravel_pair_index(source, target, n_nodes)
            if _is_before_bottleneck(
                forest, source, target, sort_key - tolerance, pair_index
            ):
                n_updates += _insert_edge(forest, source, target, sort_key, pair_index)
                if n_candidates < len(candidates):
                    candidates[n_candidates] = pair_index
                n_candidates += 1
    if n_candidates > len(candidates):
        return n_candidates

    # Later rows may have excluded some of the earlier candidates.
    n_kept = 0
    for index in range(n_candidates):
        pair_index = candidates[index]
        source, target = unravel_pair_index(pair_index, n_nodes)
        candidates[n_kept] = pair_index
        lower_bound = tile[source - row_start, target - column_start] - tolerance
        n_kept += _is_before_bottleneck(forest, source, target, lower_bound, pair_index)
    return n_kept


@subroutine
def _is_before(
    first_key: float, first_pair_index: int, second_key: float, second_pair_index: int
) -> bool:
    """Return whether one pair precedes another, by sort key and then by pair index."""
    return first_key < second_key or (
        first_key == second_key and first_pair_index < second_pair_index
    )


@subroutine
def _find_representative(
    forest: PointerRepresentation, node: int, sort_key: float, pair_index: int
) -> int:
    """Return the representative of a node's cluster, using the edges before a pair."""
    pointers, merge_keys, merge_edges = forest
    while _is_before(merge_keys[node], merge_edges[node], sort_key, pair_index):
        node = pointers[node]
    return node


@subroutine
def _is_before_bottleneck(
    forest: PointerRepresentation,
    source: int,
    target: int,
    sort_key: float,
    pair_index: int,
) -> bool:
    """Return whether the edges that precede a pair leave its ends disconnected."""
    source_cluster = _find_representative(forest, source, sort_key, pair_index)
    target_cluster = _find_representative(forest, target, sort_key, pair_index)
    return source_cluster != target_cluster


@subroutine
def _insert_edge(
    forest: PointerRepresentation,
    source: int,
    target: int,
    sort_key: float,
    pair_index: int,
) -> bool:
    """Merge the clusters of a pair's ends; return whether the forest changed.

    Each merge edge that is displaced is reinserted further along the pointers.
    """
    pointers, merge_keys, merge_edges = forest
    is_changed = False
    while pair_index != _NO_EDGE:
        source = _find_representative(forest, source, sort_key, pair_index)
        target = _find_representative(forest, target, sort_key, pair_index)
        if source == target:
            break
        source_priority = source * _PRIORITY_MULTIPLIER % 2**32
        target_priority = target * _PRIORITY_MULTIPLIER % 2**32
        if source_priority > target_priority:
            source, target = target, source
        sort_key, merge_keys[source] = merge_keys[source], sort_key
        pair_index, merge_edges[source] = merge_edges[source], pair_index
        pointers[source], source = target, pointers[source]
        is_changed = True
    return is_changed


@subroutine
def _find_bottleneck_edge(
    forest: PointerRepresentation, source: int, target: int
) -> tuple[float, int]:
    """Return the sort key and pair index of the largest edge between two nodes.

    The key is infinite if the nodes are not connected.
    """
    pointers, merge_keys, merge_edges = forest
    sort_key, pair_index = -np.inf, _NO_EDGE
    while source != target and sort_key < np.inf:
        if _is_before(
            merge_keys[target],
            merge_edges[target],
            merge_keys[source],
            merge_edges[source],
        ):
            source, target = target, source
        if _is_before(sort_key, pair_index, merge_keys[source], merge_edges[source]):
            sort_key, pair_index = merge_keys[source], merge_edges[source]
        source = pointers[source]
    return sort_key, pair_index


@subroutine
def _choose_pivot(forest: PointerRepresentation, start: int, width: int) -> int:
    """Choose one of the ``width`` nodes from ``start`` that has small bottleneck edges.

    A few evenly spaced nodes are compared by their bottleneck edges to probe nodes.
    """
    pivot = start
    stride = width // _MAX_PIVOT_CANDIDATES + 1
    for node in range(start + stride, start + width, stride):
        score = 0
        for probe in range(start + stride // 2, start + width, stride):
            pivot_key, _ = _find_bottleneck_edge(forest, pivot, probe)
            node_key, _ = _find_bottleneck_edge(forest, node, probe)
            score += int(node_key < pivot_key) - int(pivot_key < node_key)
        pivot = node if score > 0 else pivot
    return pivot
