"""Insertion of edges into the SPQR trees.

Within a block, the skeletons on the route are merged into one rigid skeleton. The
faces of the route become one face, which the new edge splits::

      .---.     .---.            .-------.
     x  A  |   |  B  y    ->    x---------y
      '---'     '---'            '-------'

An edge that crosses several blocks gets a separation pair in each by the same means.
These pairs and the edge then form a new cycle, attached to the block nearest the root.
"""

from ...utils._numba import kernel, subroutine
from ...utils._pair_index import unravel_pair_index
from ...utils._types import Bools, Ints
from .faces import find_boundary_arcs, label_face, link_corner, merge_face_labels
from .routing import find_block_crossings, find_route_in_block
from .spqr import (
    BLOCK_SET,
    CORNER,
    CROSSING_ENTRY,
    CROSSING_EXIT,
    CROSSING_PAIR,
    CUT_VERTEX,
    DEGREE,
    DEPTH,
    FACE,
    HAS_REAL_EDGE,
    IS_RIGID,
    MULTIPLICITY,
    N_EDGES,
    NONE,
    PARENT_EDGE,
    PROPER_HALF_EDGE,
    REFERENCE_EDGE,
    ROUTE_ENTRY,
    ROUTE_EXIT,
    SEPARATION_PAIR,
    SKELETON_SET,
    UNPAIRED_HALF_EDGE,
    VERTEX,
    create_edge,
    create_face,
    find_root,
)


@kernel
def initialize_forest(spqr: Ints, n_nodes: int, pair_indices: Ints) -> None:
    """Root a forest, and make each of its edges a block with only a root skeleton.

    Leaves are removed one at a time. Meanwhile ``CUT_VERTEX`` holds the XOR of a
    vertex's remaining neighbors, which for a leaf is its parent.
    """
    # The route lists are not yet in use, so they serve as scratch space.
    remaining_degree = spqr[ROUTE_ENTRY]
    removal_order = spqr[ROUTE_EXIT]
    for pair_index in pair_indices:
        source, target = unravel_pair_index(pair_index, n_nodes)
        for vertex, neighbor in (source, target), (target, source):
            spqr[CUT_VERTEX, vertex] ^= neighbor
            spqr[DEGREE, vertex] += 1
            remaining_degree[vertex] += 1

    n_removed = 0
    for vertex in range(n_nodes):
        spqr[BLOCK_SET, vertex] = vertex
        spqr[DEPTH, vertex] = NONE
        spqr[UNPAIRED_HALF_EDGE, vertex] = NONE
        spqr[PROPER_HALF_EDGE, vertex] = NONE
    for leaf in range(n_nodes):
        while remaining_degree[leaf] == 1:
            parent = spqr[CUT_VERTEX, leaf]
            spqr[CUT_VERTEX, parent] ^= leaf
            remaining_degree[leaf] = 0
            remaining_degree[parent] -= 1
            removal_order[n_removed] = leaf
            n_removed += 1
            leaf = parent

    for index in range(n_removed):
        vertex = removal_order[n_removed - 1 - index]
        spqr[DEPTH, vertex] = spqr[DEPTH, spqr[CUT_VERTEX, vertex]] + 1
        root_edge = create_edge(spqr, vertex, spqr[CUT_VERTEX, vertex], NONE)
        face = create_face(spqr, NONE)
        for half_edge in range(root_edge, root_edge + 4):
            spqr[CORNER, half_edge] = half_edge ^ 1
            spqr[FACE, half_edge] = face
        spqr[REFERENCE_EDGE, face] = spqr[PROPER_HALF_EDGE, vertex] = root_edge
        spqr[HAS_REAL_EDGE, spqr[SEPARATION_PAIR, root_edge]] = True
        spqr[MULTIPLICITY, spqr[SEPARATION_PAIR, root_edge]] += 1


@kernel
def insert_edges(
    spqr: Ints,
    n_nodes: int,
    pair_indices: Ints,
    is_added: Bools,
    n_remaining_edges: int,
) -> None:
    """Insert each feasible pair in order, and record it in ``is_added``.

    Stops after ``n_remaining_edges`` insertions.
    """
    for index in range(len(pair_indices)):
        source, target = unravel_pair_index(pair_indices[index], n_nodes)
        n_crossings = find_block_crossings(spqr, source, target)
        for crossing in range(n_crossings):
            n_steps = find_route_in_block(
                spqr, spqr[CROSSING_ENTRY, crossing], spqr[CROSSING_EXIT, crossing]
            )
            spqr[CROSSING_PAIR, crossing] = _ensure_separation_pair(spqr, n_steps)
        if n_crossings == 0:
            continue

        separation_pair = spqr[CROSSING_PAIR, 0]
        if n_crossings > 1:
            separation_pair = _merge_blocks(spqr, source, target, n_crossings)
        if not spqr[HAS_REAL_EDGE, separation_pair]:
            spqr[HAS_REAL_EDGE, separation_pair] = is_added[index] = True
            spqr[MULTIPLICITY, separation_pair] += 1
            spqr[DEGREE, source] += 1
            spqr[DEGREE, target] += 1
            n_remaining_edges -= 1
            if n_remaining_edges == 0:
                return


@subroutine
def _ensure_separation_pair(spqr: Ints, n_steps: int) -> int:
    """Return the separation pair of the current route's ends, creating it if needed."""
    last_step = n_steps - 1
    start = spqr[ROUTE_ENTRY, 0]
    end = spqr[ROUTE_EXIT, last_step]
    half_edge = (
        start if spqr[VERTEX, start ^ 2] == spqr[VERTEX, end] else spqr[CORNER, start]
    )
    if spqr[VERTEX, half_edge ^ 2] == spqr[VERTEX, end]:
        return spqr[SEPARATION_PAIR, half_edge]

    # The arcs of a cycle can still be flipped, so they must not become rigid.
    for step in range(n_steps):
        face_entry = spqr[ROUTE_ENTRY, step]
        face_exit = spqr[ROUTE_EXIT, step]
        if spqr[IS_RIGID, find_root(spqr, SKELETON_SET, spqr[FACE, face_entry])]:
            continue
        arcs = find_boundary_arcs(
            spqr, face_entry, step == 0, face_exit, step == last_step
        )
        for arc in range(2):
            arc_start, arc_end = arcs[2 * arc], arcs[2 * arc + 1]
            if arc_end != spqr[CORNER, arc_start] and arc_end != arc_start ^ 2:
                virtual_edge = _split_cycle(spqr, arc_start, arc_end)
                if n_steps == 1:
                    return spqr[SEPARATION_PAIR, virtual_edge]
                if step == 0:
                    start = virtual_edge
                if step == last_step:
                    end = virtual_edge ^ 2

    for step in range(last_step):
        _merge_skeletons(spqr, spqr[ROUTE_EXIT, step], spqr[ROUTE_ENTRY, step + 1])

    skeleton = find_root(spqr, SKELETON_SET, spqr[FACE, start])
    spqr[IS_RIGID, skeleton] = True
    arc_start, arc_end, longer_arc_start, longer_arc_end = find_boundary_arcs(
        spqr, start, True, end, True
    )
    chord = create_edge(spqr, spqr[VERTEX, start], spqr[VERTEX, end], NONE)
    link_corner(spqr, chord, arc_start)
    link_corner(spqr, chord ^ 2, arc_end)
    link_corner(spqr, chord ^ 1, longer_arc_start)
    link_corner(spqr, chord ^ 3, longer_arc_end)
    spqr[FACE, chord ^ 1] = spqr[FACE, chord ^ 3] = spqr[FACE, start]
    label_face(spqr, chord, create_face(spqr, skeleton))
    return spqr[SEPARATION_PAIR, chord]


@subroutine
def _split_cycle(spqr: Ints, arc_start: int, arc_end: int) -> int:
    """Split an arc off a cycle as a cycle of its own; return the edge that replaces it.

    The half-edge returned has the same vertex and side as ``arc_start``.
    """
    skeleton = find_root(spqr, SKELETON_SET, spqr[FACE, arc_start])
    reference = spqr[REFERENCE_EDGE, skeleton]
    arcs = find_boundary_arcs(spqr, arc_start, True, arc_end, True)
    source, target = spqr[VERTEX, arc_start], spqr[VERTEX, arc_end]
    # These two virtual edges close the shorter and the longer arc.
    short_chord = create_edge(spqr, source, target, NONE)
    long_chord = create_edge(spqr, source, target, spqr[SEPARATION_PAIR, short_chord])
    for side in range(2):
        for end in range(2):
            link_corner(spqr, short_chord + 2 * end + side, arcs[end] ^ side)
            link_corner(spqr, long_chord + 2 * end + side, arcs[2 + end] ^ side)
            spqr[FACE, long_chord + 2 * end + side] = spqr[FACE, arc_start ^ side]
    new_skeleton = create_face(spqr, NONE)
    label_face(spqr, short_chord, new_skeleton)
    label_face(spqr, short_chord ^ 1, create_face(spqr, new_skeleton))

    # The cycle that contains the old reference edge becomes the parent.
    if find_root(spqr, SKELETON_SET, spqr[FACE, reference]) == new_skeleton:
        parent_edge = short_chord
        spqr[REFERENCE_EDGE, new_skeleton] = reference
        spqr[REFERENCE_EDGE, skeleton] = long_chord
    else:
        parent_edge = long_chord
        spqr[REFERENCE_EDGE, new_skeleton] = short_chord
    spqr[PARENT_EDGE, spqr[SEPARATION_PAIR, parent_edge]] = parent_edge
    _set_proper_skeleton(spqr, parent_edge, reference)
    return long_chord if arcs[0] == arc_start else short_chord


@subroutine
def _set_proper_skeleton(spqr: Ints, edge: int, reference: int) -> None:
    """Make the skeleton of ``edge`` the proper skeleton of its ends, except for poles.

    ``reference`` is that skeleton's reference edge.
    """
    for end in range(2):
        vertex = spqr[VERTEX, edge ^ 2 * end]
        if vertex != spqr[VERTEX, reference] and vertex != spqr[VERTEX, reference ^ 2]:
            spqr[PROPER_HALF_EDGE, vertex] = edge ^ 2 * end


@subroutine
def _merge_skeletons(spqr: Ints, child_edge: int, parent_edge: int) -> None:
    """Merge two skeletons at a separation pair, and the two half-edges' faces too.

    The half-edges, one in each skeleton, may be passed in either order.
    """
    if (
        spqr[REFERENCE_EDGE, find_root(spqr, SKELETON_SET, spqr[FACE, child_edge])] >> 2
        != child_edge >> 2
    ):
        child_edge, parent_edge = parent_edge, child_edge
    if spqr[VERTEX, child_edge] != spqr[VERTEX, parent_edge]:
        child_edge ^= 2
    child_skeleton = find_root(spqr, SKELETON_SET, spqr[FACE, child_edge])
    parent_skeleton = find_root(spqr, SKELETON_SET, spqr[FACE, parent_edge])
    spqr[SKELETON_SET, child_skeleton] = parent_skeleton
    merge_face_labels(spqr, child_edge, parent_edge)

    separation_pair = spqr[SEPARATION_PAIR, parent_edge]
    spqr[MULTIPLICITY, separation_pair] -= 1
    # The parent's edge is kept to represent any other components of the pair.
    is_edge_kept = spqr[MULTIPLICITY, separation_pair] > 1
    if is_edge_kept:
        outer_face = spqr[FACE, child_edge ^ 1]
        spqr[FACE, parent_edge] = spqr[FACE, parent_edge ^ 2] = outer_face
    else:
        spqr[MULTIPLICITY, separation_pair] = 0
        merge_face_labels(spqr, child_edge ^ 1, parent_edge ^ 1)

    for end in range(2):
        child_end = child_edge ^ 2 * end
        parent_end = parent_edge ^ 2 * end
        inner_partner = spqr[CORNER, parent_end]
        link_corner(spqr, spqr[CORNER, child_end], inner_partner)
        outer_partner = parent_end if is_edge_kept else spqr[CORNER, parent_end ^ 1]
        link_corner(spqr, spqr[CORNER, child_end ^ 1], outer_partner)
        if spqr[PROPER_HALF_EDGE, spqr[VERTEX, parent_end]] >> 2 == parent_end >> 2:
            spqr[PROPER_HALF_EDGE, spqr[VERTEX, parent_end]] = inner_partner


@subroutine
def _merge_blocks(spqr: Ints, source: int, target: int, n_crossings: int) -> int:
    """Join the crossed blocks by a cycle; return its new edge's separation pair."""
    last_crossing = n_crossings - 1
    merged_block = find_root(spqr, BLOCK_SET, spqr[CROSSING_ENTRY, last_crossing])
    skeleton = create_face(spqr, NONE)
    spqr[CROSSING_ENTRY, n_crossings] = source
    spqr[CROSSING_EXIT, n_crossings] = target
    spqr[CROSSING_PAIR, n_crossings] = NONE

    reference = 4 * (spqr[N_EDGES, 0] + last_crossing)
    for crossing in range(n_crossings + 1):
        edge = create_edge(
            spqr,
            spqr[CROSSING_ENTRY, crossing],
            spqr[CROSSING_EXIT, crossing],
            spqr[CROSSING_PAIR, crossing],
        )
        for end in range(2):
            half_edge = edge + 2 * end
            partner = spqr[UNPAIRED_HALF_EDGE, spqr[VERTEX, half_edge]]
            spqr[UNPAIRED_HALF_EDGE, spqr[VERTEX, half_edge]] = (
                half_edge if partner == NONE else NONE
            )
            if partner != NONE:
                link_corner(spqr, half_edge, partner)
                link_corner(spqr, half_edge ^ 1, partner ^ 1)
    label_face(spqr, reference, skeleton)
    label_face(spqr, reference ^ 1, create_face(spqr, skeleton))
    spqr[REFERENCE_EDGE, skeleton] = reference

    for crossing in range(last_crossing):
        edge = reference - 4 * (last_crossing - crossing)
        _reroot_block(spqr, edge)
        _set_proper_skeleton(spqr, edge, reference)
        spqr[BLOCK_SET, find_root(spqr, BLOCK_SET, spqr[VERTEX, edge])] = merged_block
    return spqr[SEPARATION_PAIR, reference + 4]


@subroutine
def _reroot_block(spqr: Ints, edge: int) -> None:
    """Make ``edge`` the parent edge of its separation pair.

    The path from that pair to the block's old root skeleton is reversed.
    """
    while True:
        separation_pair = spqr[SEPARATION_PAIR, edge]
        new_reference = spqr[PARENT_EDGE, separation_pair]
        spqr[PARENT_EDGE, separation_pair] = edge
        skeleton = find_root(spqr, SKELETON_SET, spqr[FACE, new_reference])
        edge = spqr[REFERENCE_EDGE, skeleton]
        spqr[REFERENCE_EDGE, skeleton] = new_reference
        if edge == new_reference:  # The old root skeleton, which is dropped.
            spqr[MULTIPLICITY, separation_pair] -= 1
            return
        _set_proper_skeleton(spqr, edge, new_reference)
