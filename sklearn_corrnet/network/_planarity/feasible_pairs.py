"""Enumeration of exactly the feasible pairs, without testing each pair.

Each vertex, block, separation pair and skeleton has a *reach set*: the vertices from
which a new edge can reach it from below. From there the edge can continue to at most
one next part of the graph, so the reach sets are nested, and the vertices can be
ordered so that every reach set is an interval of *positions*.

A *visibility group* is a list of reach sets, between any two of which an edge can run:

* the reach sets of the elements around a face,
* the reach sets of the child skeletons of a separation pair, or
* a vertex itself and the reach sets of its child blocks.

A pair that is not an edge is feasible if and only if its vertices are in different
reach sets of some visibility group.
"""

from collections.abc import Iterator

import numpy as np

from ...utils._numba import kernel, subroutine
from ...utils._pair_index import unravel_pair_index
from ...utils._reporting import track_progress
from ...utils._threads import generate_slices
from ...utils._tiled_matrix import TiledMatrix
from ...utils._types import Bools, Floats, Ints
from .faces import find_common_face
from .graph import PlanarGraph
from .spqr import (
    BLOCK_SET,
    CORNER,
    CUT_VERTEX,
    DEPTH,
    FACE,
    HAS_REAL_EDGE,
    MULTIPLICITY,
    N_EDGES,
    N_FACES,
    NONE,
    PARENT_EDGE,
    PROPER_HALF_EDGE,
    REFERENCE_EDGE,
    SEPARATION_PAIR,
    SKELETON_SET,
    VERTEX,
    find_root,
)

# A reach set is identified by kind + N_KINDS * index. A SINGLETON is one vertex alone.
SINGLETON, VERTEX_REACH, BLOCK_REACH, PAIR_REACH, SKELETON_REACH = range(5)
N_KINDS = 5  # the number of kinds above


def generate_feasible_strips(
    graph: PlanarGraph, sort_keys: TiledMatrix, vertex_mask: Bools
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield ``(row_indices, column_indices, strip)`` for strips of ``sort_keys``.

    Each feasible pair with both ends in ``vertex_mask`` occurs in exactly one strip.
    All other entries are NaN.
    """
    n_nodes = graph.n_nodes
    positions, events, runs = _compute_interval_representation(graph)
    vertices = np.argsort(positions)
    is_included = vertex_mask[vertices]
    edge_ends = np.stack(unravel_pair_index(graph.edges, n_nodes))
    edge_positions = np.sort(positions[edge_ends], axis=0)
    edge_positions = edge_positions[:, np.argsort(edge_positions[0])]
    feasible_until = np.zeros(n_nodes, dtype=np.int32)

    batches = generate_slices(n_nodes, sort_keys.tile_height)
    for batch in track_progress(batches, "PMFG"):
        bounds = batch.start, batch.stop
        is_feasible = np.zeros((batch.stop - batch.start, n_nodes), dtype=bool)
        batch_events = events[slice(*np.searchsorted(events[:, 0], bounds))]
        _mark_feasible_pairs(
            is_feasible, batch.start, batch_events, runs, feasible_until
        )
        batch_edges = slice(*np.searchsorted(edge_positions[0], bounds))
        source_positions, target_positions = edge_positions[:, batch_edges]
        is_feasible[source_positions - batch.start, target_positions] = False
        is_feasible[~is_included[batch]] = False

        row_indices = np.sort(vertices[batch][is_feasible.any(axis=1)])
        column_indices = np.sort(vertices[is_feasible.any(axis=0) & is_included])
        if column_indices.size:
            strip = sort_keys.compute_block(row_indices, column_indices)
            _mask_infeasible_pairs(
                strip,
                is_feasible,
                positions[row_indices] - batch.start,
                positions[column_indices],
            )
            yield row_indices, column_indices, strip


def _compute_interval_representation(graph: PlanarGraph) -> tuple[Ints, Ints, Ints]:
    """Order the vertices so that reach sets are intervals, and describe the groups.

    Returns
    -------
    positions : ndarray of shape (n_nodes,)
        The position of each vertex in the order.
    events : ndarray of shape (n_events, 4)
        Rows ``(start, stop, first_run, stop_run)``, sorted by ``start``: the interval
        of a reach set, and the runs of one of its visibility groups from there on.
    runs : ndarray of shape (n_runs, 2)
        Intervals ``(start, stop)`` covered by consecutive reach sets of one group.
    """
    spqr, n_nodes = graph.spqr, graph.n_nodes
    n_sets = N_KINDS * max(n_nodes, spqr[N_EDGES, 0], spqr[N_FACES, 0])
    parents = np.full(n_sets, NONE)
    face_members = np.empty((6 * spqr[N_EDGES, 0], 2), dtype=np.int64)
    n_members = _collect_reach_sets(spqr, n_nodes, parents, face_members)
    face_groups, face_sets = face_members[:n_members].T
    set_starts, set_sizes = np.zeros((2, n_sets), dtype=np.int64)
    set_sizes[SINGLETON : N_KINDS * n_nodes : N_KINDS] = 1
    n_children = np.bincount(parents + 1, minlength=n_sets + 1)[1:]
    _assign_intervals(parents, n_children, set_starts, set_sizes)

    # The children of a vertex or of a separation pair form a group too.
    reach_sets = np.flatnonzero(set_sizes)
    reach_sets = reach_sets[parents[reach_sets] != NONE]
    parent_kinds = parents[reach_sets] % N_KINDS
    siblings = reach_sets[(parent_kinds == VERTEX_REACH) | (parent_kinds == PAIR_REACH)]
    is_nonempty = set_sizes[face_sets] > 0
    reach_sets = np.concatenate([face_sets[is_nonempty], siblings])
    groups = np.concatenate([face_groups[is_nonempty], n_sets + parents[siblings]])

    order = np.argsort(groups * n_nodes + set_starts[reach_sets])
    groups, reach_sets = groups[order], reach_sets[order]
    starts = set_starts[reach_sets]
    stops = set_starts[reach_sets] + set_sizes[reach_sets]
    is_group_end = np.append(groups[1:] != groups[:-1], True)
    is_run_end = is_group_end | np.append(starts[1:] != stops[:-1], True)
    first_runs = np.cumsum(is_run_end) - is_run_end
    stop_runs = first_runs[is_group_end][np.cumsum(is_group_end) - is_group_end] + 1

    runs = np.column_stack([starts[np.roll(is_run_end, 1)], stops[is_run_end]])
    event_indices = np.flatnonzero(~is_group_end)
    event_indices = event_indices[np.argsort(starts[event_indices])]
    events = np.column_stack(
        [field[event_indices] for field in (starts, stops, first_runs, stop_runs)]
    )
    return set_starts[SINGLETON : N_KINDS * n_nodes : N_KINDS], events, runs


@kernel
def _collect_reach_sets(
    spqr: Ints, n_nodes: int, parents: Ints, face_members: Ints
) -> int:
    """Write each reach set's parent, and list the reach sets around each face.

    Returns the number of rows ``(face, reach set)`` written to ``face_members``.
    """
    for vertex in range(n_nodes):
        parents[SINGLETON + N_KINDS * vertex] = VERTEX_REACH + N_KINDS * vertex
        if spqr[PROPER_HALF_EDGE, vertex] != NONE:
            parent = _find_parent_reach_set(spqr, spqr[PROPER_HALF_EDGE, vertex], True)
            parents[VERTEX_REACH + N_KINDS * vertex] = parent
            parents[BLOCK_REACH + N_KINDS * vertex] = (
                VERTEX_REACH + N_KINDS * spqr[CUT_VERTEX, vertex]
            )

    n_members = 0
    for edge in range(0, 4 * spqr[N_EDGES, 0], 4):
        separation_pair = spqr[SEPARATION_PAIR, edge]
        pair_reach_set = PAIR_REACH + N_KINDS * separation_pair
        multiplicity = spqr[MULTIPLICITY, separation_pair]
        skeleton = find_root(spqr, SKELETON_SET, spqr[FACE, edge])
        is_parent_edge = multiplicity > 0 and spqr[PARENT_EDGE, separation_pair] == edge
        if is_parent_edge and multiplicity > 1 + spqr[HAS_REAL_EDGE, separation_pair]:
            parents[pair_reach_set] = _find_parent_reach_set(spqr, edge, False)
        is_root = spqr[CORNER, edge] == edge ^ 1
        if is_root or not (is_parent_edge or spqr[REFERENCE_EDGE, skeleton] == edge):
            continue  # The edge borders no group, or was removed by a merge.
        if not is_parent_edge:
            parents[SKELETON_REACH + N_KINDS * skeleton] = pair_reach_set

        cut_vertex = spqr[CUT_VERTEX, _find_block(spqr, edge)]
        for half_edge in range(edge, edge + 4):
            if is_parent_edge and half_edge < edge + 2:
                face_members[n_members, 0] = spqr[FACE, half_edge]
                face_members[n_members, 1] = pair_reach_set
                n_members += 1
            # The cut vertex's reach set contains this block's. Its pairs with this
            # block are covered by the cut vertex's own group.
            vertex = spqr[VERTEX, half_edge]
            if half_edge < spqr[CORNER, half_edge] and vertex != cut_vertex:
                face_members[n_members, 0] = spqr[FACE, half_edge]
                face_members[n_members, 1] = VERTEX_REACH + N_KINDS * vertex
                n_members += 1
    return n_members


@subroutine
def _find_block(spqr: Ints, edge: int) -> int:
    """Return the block that contains ``edge``: the deeper of its ends' blocks."""
    source_block = find_root(spqr, BLOCK_SET, spqr[VERTEX, edge])
    target_block = find_root(spqr, BLOCK_SET, spqr[VERTEX, edge ^ 2])
    is_source_deeper = spqr[DEPTH, source_block] > spqr[DEPTH, target_block]
    return source_block if is_source_deeper else target_block


@subroutine
def _find_parent_reach_set(spqr: Ints, element: int, is_vertex: bool) -> int:
    """Return the reach set to which an edge can continue from an element, or NONE."""
    skeleton = find_root(spqr, SKELETON_SET, spqr[FACE, element])
    reference = spqr[REFERENCE_EDGE, skeleton]
    block = _find_block(spqr, reference)
    is_root = spqr[CORNER, reference] == reference ^ 1
    if (
        not is_root
        and find_common_face(spqr, element, is_vertex, reference, False)[0] != NONE
    ):
        return SKELETON_REACH + N_KINDS * skeleton
    cut_vertex = spqr[CUT_VERTEX, block]
    pole = reference if spqr[VERTEX, reference] == cut_vertex else reference ^ 2
    if spqr[VERTEX, pole] != cut_vertex:
        return NONE
    is_reachable = find_common_face(spqr, element, is_vertex, pole, True)[0] != NONE
    return BLOCK_REACH + N_KINDS * block if is_reachable else NONE


@kernel
def _assign_intervals(
    parents: Ints, n_children: Ints, starts: Ints, sizes: Ints
) -> None:
    """Accumulate the reach sets' ``sizes`` bottom-up, then their ``starts`` top-down.

    On entry, ``sizes`` is 1 for singletons and 0 otherwise. Overwrites ``n_children``.
    """
    bottom_up_order = np.empty(len(parents), dtype=np.int64)
    n_finished = next_position = 0
    for reach_set in range(len(parents)):
        while n_children[reach_set] == 0:
            n_children[reach_set] = NONE
            parent = parents[reach_set]
            if parent == NONE:
                starts[reach_set] = next_position
                next_position += sizes[reach_set]
            else:
                starts[reach_set] = sizes[parent]
                sizes[parent] += sizes[reach_set]
                n_children[parent] -= 1
                bottom_up_order[n_finished] = reach_set
                n_finished += 1
                reach_set = parent
    for index in range(n_finished):
        reach_set = bottom_up_order[n_finished - 1 - index]
        starts[reach_set] += starts[parents[reach_set]]


@kernel
def _mark_feasible_pairs(
    is_feasible: Bools,
    first_position: int,
    events: Ints,
    runs: Ints,
    feasible_until: Ints,
) -> None:
    """Sweep over a batch of positions, marking the later positions visible from each.

    ``feasible_until`` carries the state of the sweep from batch to batch: position j
    is visible from the current position while that is below ``feasible_until[j]``.
    """
    event = 0
    for position in range(first_position, first_position + len(is_feasible)):
        while event < len(events) and events[event, 0] == position:
            stop = np.int32(events[event, 1])
            for run in range(events[event, 2], events[event, 3]):
                run_limits = feasible_until[max(stop, runs[run, 0]) : runs[run, 1]]
                for index in range(len(run_limits)):
                    run_limits[index] = max(run_limits[index], stop)
            event += 1
        row_mask = is_feasible[position - first_position, position + 1 :]
        row_limits = feasible_until[position + 1 :]
        for index in range(len(row_mask)):
            row_mask[index] = row_limits[index] > np.int32(position)


@kernel
def _mask_infeasible_pairs(
    strip: Floats, is_feasible: Bools, row_indices: Ints, column_indices: Ints
) -> None:
    """Set ``strip`` to NaN where ``is_feasible`` is false at the given indices."""
    for i in range(len(row_indices)):
        row_mask, row = is_feasible[row_indices[i]], strip[i]
        for j in range(len(column_indices)):
            is_kept = row_mask[np.uint64(column_indices[j])]
            row[j] = row[j] + (0.0 if is_kept else np.nan)
