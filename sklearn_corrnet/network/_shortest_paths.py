"""All-pairs shortest paths, and the centralities that are derived from them."""

from typing import Any

import numpy as np

from ..structure._network import Network
from ..utils._numba import kernel, subroutine
from ..utils._screening import MaskBuffer, allocate_mask_buffer, find_mask_indices
from ..utils._threads import generate_slices, map_in_threads
from ..utils._types import Floats, Ints

#: Gives the edges between duplicate features a positive length.
MIN_EDGE_LENGTH = 1e-9

_EDGE_VISITS_PER_BATCH = 2**17  # determines the number of sources per kernel call
_MIN_DENSE_ENTRIES = 100**2  # a dense matrix of lengths must exceed this to be faster


class ShortestPaths:
    """Shortest paths in a network, with its distances as edge lengths.

    Parameters
    ----------
    network : Network
    n_subgraphs : int, default=1
        The number of equally sized networks of which ``network`` is the disjoint union.
        Each is evaluated separately, but they share kernel calls and threads, which is
        faster for many small networks.

    Attributes
    ----------
    indptr, neighbors, edge_indices : ndarray
        The adjacency lists in compressed sparse row form.
    """

    def __init__(self, network: Network, n_subgraphs: int = 1) -> None:
        self._n_nodes = network.size
        self._n_subgraph_nodes = network.size // n_subgraphs
        self.indptr, self.neighbors, self.edge_indices = network.neighbours()
        edge_lengths = np.maximum(network.distance, MIN_EDGE_LENGTH)[self.edge_indices]
        subgraph_neighbors = self.neighbors % np.uint32(self._n_subgraph_nodes)
        self._adjacency_lists = self.indptr, subgraph_neighbors, edge_lengths
        n_half_edges = len(edge_lengths)
        batch_size = _EDGE_VISITS_PER_BATCH // (n_half_edges // n_subgraphs + 1)
        # In a dense graph, scanning rows of a matrix is faster than adjacency lists.
        self._dense_lengths = np.empty((0, 0))
        if (
            n_subgraphs == 1
            and _MIN_DENSE_ENTRIES < self._n_nodes**2 < 6 * n_half_edges
        ):
            self._dense_lengths = np.full((self._n_nodes, self._n_nodes), np.nan)
            row_indices = np.repeat(np.arange(self._n_nodes), np.diff(self.indptr))
            self._dense_lengths[row_indices, self.neighbors] = edge_lengths
        self._batches = generate_slices(self._n_nodes, max(batch_size, 8))

    def compute_lengths(self) -> Floats:
        """Return the shortest path lengths, of shape (n_nodes, n_nodes)."""
        path_lengths = np.empty((self._n_nodes, self._n_nodes))

        def fill_batch(batch: slice) -> None:
            arguments = self._build_kernel_arguments()
            _fill_path_lengths(*arguments, batch.start, path_lengths[batch])

        map_in_threads(fill_batch, self._batches)
        return path_lengths

    def compute_node_statistics(self) -> tuple[Floats, Floats, Ints, Ints]:
        """Return each node's betweenness, closeness, eccentricity and component label.

        The first two are normalized as in networkx. Eccentricity counts hops. The label
        of a component is the index of its first node within its subgraph.
        """
        n_nodes = self._n_nodes
        betweenness = np.zeros(n_nodes)
        closeness = np.zeros(n_nodes)
        eccentricity, component_labels = np.zeros((2, n_nodes), dtype=np.int64)

        def process_batch(batch: slice) -> Floats:
            partial_betweenness = np.zeros(n_nodes)
            _accumulate_node_statistics(
                *self._build_kernel_arguments(),
                self._n_subgraph_nodes,
                batch.start,
                batch.stop,
                partial_betweenness,
                closeness,
                eccentricity,
                component_labels,
            )
            return partial_betweenness

        # Grouping the batches bounds the number of partial sums in memory.
        for group in generate_slices(len(self._batches), 64):
            for partial_sum in map_in_threads(process_batch, self._batches[group]):
                betweenness += partial_sum
        n_ordered_pairs = (self._n_subgraph_nodes - 1) * (self._n_subgraph_nodes - 2)
        betweenness /= max(n_ordered_pairs, 1)
        return betweenness, closeness, eccentricity, component_labels

    def _build_kernel_arguments(self) -> tuple[Ints, Ints, Floats, Floats, MaskBuffer]:
        """Return the graph's arrays, and a new mask buffer for the calling thread."""
        mask_buffer = allocate_mask_buffer(len(self._dense_lengths))
        return *self._adjacency_lists, self._dense_lengths, mask_buffer


@subroutine
def _allocate_workspace(
    n_nodes: int, n_half_edges: int, mask_buffer: MaskBuffer
) -> Any:
    """Allocate the scratch arrays of ``_run_dijkstra``."""
    capacity = n_half_edges // 2 + 3
    heap = np.empty(capacity), np.empty(capacity, np.uint64)
    relaxations = (
        np.empty(capacity, np.uint64),
        np.empty(capacity, np.uint64),
        np.empty(capacity),
    )
    node_arrays = np.empty(n_nodes, np.uint64), np.empty(n_nodes, np.bool_)
    return node_arrays, heap, relaxations, mask_buffer


@subroutine
def _run_dijkstra(
    indptr: Ints,
    neighbors: Ints,
    edge_lengths: Floats,
    dense_lengths: Floats,
    source: int,
    path_lengths: Floats,
    workspace: Any,
) -> tuple[Ints, Ints, Ints]:
    """Fill ``path_lengths`` with the lengths of the shortest paths from ``source``.

    Returns the nodes reached, nearest first, and the tails and heads of the edges that
    lie on shortest paths, in the order of their tails.

    The binary heap starts at index 1. A node is pushed again when its path gets
    shorter, and outdated entries are skipped. If ``dense_lengths`` is not empty, it is
    used instead of the adjacency lists.
    """
    node_arrays, heap, relaxations, mask_buffer = workspace
    settled_nodes, is_unsettled = node_arrays
    heap_keys, heap_nodes = heap
    tails, heads, relaxed_lengths = relaxations
    mask, _, passed_nodes = mask_buffer
    ONE = np.uint64(1)  # Keeps index arithmetic unsigned, which avoids sign checks.
    path_lengths[:] = np.inf
    is_unsettled[:] = True
    path_lengths[source] = heap_keys[1] = 0.0
    heap_nodes[1] = source
    heap_size = ONE
    n_settled = 0
    n_relaxations = 0

    while heap_size:
        # Pop the nearest node, and sift the last entry down.
        key, node = heap_keys[1], heap_nodes[1]
        last_key, last_node = heap_keys[heap_size], heap_nodes[heap_size]
        heap_index = ONE
        heap_size -= ONE
        while heap_index + heap_index <= heap_size:
            child = heap_index + heap_index
            child += np.uint64(heap_keys[child + ONE] < heap_keys[child])
            if last_key <= heap_keys[child]:
                break
            heap_keys[heap_index] = heap_keys[child]
            heap_nodes[heap_index] = heap_nodes[child]
            heap_index = child
        heap_keys[heap_index], heap_nodes[heap_index] = last_key, last_node
        if key > path_lengths[node]:
            continue

        settled_nodes[n_settled] = node
        is_unsettled[node] = False
        n_settled += 1
        start, stop = np.uint64(indptr[node]), np.uint64(indptr[node + ONE])
        if len(dense_lengths):
            for target in range(len(path_lengths)):
                mask[target] = key + dense_lengths[node, target] <= path_lengths[target]
            start, stop = np.uint64(0), np.uint64(find_mask_indices(mask_buffer))
        for index in range(start, stop):
            neighbor = np.uint64(
                passed_nodes[index] if len(dense_lengths) else neighbors[index]
            )
            length = key + (
                dense_lengths[node, neighbor]
                if len(dense_lengths)
                else edge_lengths[index]
            )
            if length <= path_lengths[neighbor] and is_unsettled[neighbor]:
                tails[n_relaxations] = node
                heads[n_relaxations] = neighbor
                relaxed_lengths[n_relaxations] = length
                n_relaxations += 1
                if length < path_lengths[neighbor]:
                    # Push the neighbor, and sift it up.
                    path_lengths[neighbor] = length
                    heap_index = heap_size = heap_size + ONE
                    while heap_index > ONE and heap_keys[heap_index >> ONE] > length:
                        heap_keys[heap_index] = heap_keys[heap_index >> ONE]
                        heap_nodes[heap_index] = heap_nodes[heap_index >> ONE]
                        heap_index >>= ONE
                    heap_keys[heap_index], heap_nodes[heap_index] = length, neighbor

    n_path_edges = 0
    for index in range(n_relaxations):
        tails[n_path_edges], heads[n_path_edges] = tails[index], heads[index]
        n_path_edges += relaxed_lengths[index] == path_lengths[heads[index]]
    return settled_nodes[:n_settled], tails[:n_path_edges], heads[:n_path_edges]


@kernel
def _fill_path_lengths(
    indptr: Ints,
    neighbors: Ints,
    edge_lengths: Floats,
    dense_lengths: Floats,
    mask_buffer: MaskBuffer,
    first_source: int,
    path_lengths: Floats,
) -> None:
    """Fill row i of ``path_lengths`` with the lengths from ``first_source + i``."""
    workspace = _allocate_workspace(len(indptr) - 1, len(neighbors), mask_buffer)
    for i in range(len(path_lengths)):
        _run_dijkstra(
            indptr,
            neighbors,
            edge_lengths,
            dense_lengths,
            first_source + i,
            path_lengths[i],
            workspace,
        )


@kernel
def _accumulate_node_statistics(
    union_indptr: Ints,
    neighbors: Ints,
    edge_lengths: Floats,
    dense_lengths: Floats,
    mask_buffer: MaskBuffer,
    n_nodes: int,
    start: int,
    stop: int,
    betweenness: Floats,
    closeness: Floats,
    eccentricity: Ints,
    component_labels: Ints,
) -> None:
    """Run Brandes' algorithm and a breadth-first search from nodes ``start:stop``.

    Adds their contributions to ``betweenness``, and sets their entries of the other
    outputs. These indices refer to the disjoint union of the subgraphs, whereas
    ``n_nodes`` and the values of ``neighbors`` refer to a single subgraph.
    """
    ONE = np.uint64(1)  # Keeps index arithmetic unsigned, which avoids sign checks.
    path_lengths = np.empty(n_nodes)
    n_paths = np.empty(n_nodes)
    dependency = np.empty(n_nodes)
    n_hops = np.empty(n_nodes, dtype=np.int64)
    queue = np.empty(n_nodes + 1, dtype=np.uint64)
    workspace = _allocate_workspace(n_nodes, len(neighbors), mask_buffer)

    for union_index in range(start, stop):
        source = union_index % n_nodes
        indptr = union_indptr[union_index - source :]
        subgraph_betweenness = betweenness[union_index - source :]
        reached_nodes, tails, heads = _run_dijkstra(
            indptr,
            neighbors,
            edge_lengths,
            dense_lengths,
            source,
            path_lengths,
            workspace,
        )
        n_paths[:] = 0.0
        dependency[:] = 0.0
        n_hops[:] = n_nodes  # not yet visited
        total_length = 0.0
        n_path_edges = len(tails)
        component_labels[union_index] = source
        for node in reached_nodes:
            total_length += path_lengths[node]
            component_labels[union_index] = min(
                component_labels[union_index], np.int64(node)
            )
        if total_length > 0:
            closeness[union_index] = (
                (len(reached_nodes) - 1) ** 2 / total_length / (n_nodes - 1)
            )

        n_paths[source] = 1
        for index in range(n_path_edges):
            n_paths[heads[index]] += n_paths[tails[index]]
        for index in range(n_path_edges - 1, -1, -1):
            fraction = n_paths[tails[index]] / n_paths[heads[index]]
            dependency[tails[index]] += fraction * (1 + dependency[heads[index]])
        dependency[source] = 0
        for node in reached_nodes:
            subgraph_betweenness[node] += dependency[node]

        n_hops[source] = 0
        queue[0] = source
        n_queued = 1
        for index in range(len(reached_nodes)):
            if n_queued == len(reached_nodes):
                break
            node = queue[index]
            for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + ONE])):
                neighbor = queue[n_queued] = neighbors[edge]
                n_queued += n_hops[neighbor] == n_nodes
                n_hops[neighbor] = min(n_hops[neighbor], n_hops[node] + 1)
        eccentricity[union_index] = n_hops[queue[len(reached_nodes) - 1]]
