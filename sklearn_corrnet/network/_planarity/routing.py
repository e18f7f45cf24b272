"""The planarity test for a new edge, and its *route*: the faces it would pass through.

An edge is feasible if it can cross each block between its ends. It can cross a block
if, in each skeleton between the vertices where it enters and leaves, the element by
which it enters and the element by which it leaves lie on a common face.
"""

from ...utils._numba import subroutine
from ...utils._types import Ints
from .faces import find_common_face
from .spqr import (
    BLOCK_SET,
    CROSSING_ENTRY,
    CROSSING_EXIT,
    CUT_VERTEX,
    DEPTH,
    FACE,
    NONE,
    PARENT_EDGE,
    PATH_ARRIVAL,
    PATH_ENTRY,
    PATH_EXIT,
    PATH_INDEX,
    PATH_SKELETON,
    PROPER_HALF_EDGE,
    REFERENCE_EDGE,
    ROUTE_ENTRY,
    ROUTE_EXIT,
    SEPARATION_PAIR,
    SKELETON_SET,
    VERTEX,
    find_root,
)


@subroutine
def find_block_crossings(spqr: Ints, source: int, target: int) -> int:
    """List the blocks that an edge must cross; return their number, or 0 if it cannot.

    Each crossing is a pair of vertices, written to ``CROSSING_ENTRY`` and
    ``CROSSING_EXIT``. The last crossing lies in a block nearest the root.
    """
    n_crossings = 0
    while source != target:
        source_block = find_root(spqr, BLOCK_SET, source)
        target_block = find_root(spqr, BLOCK_SET, target)
        if spqr[DEPTH, source_block] < spqr[DEPTH, target_block]:
            source, target = target, source
            source_block, target_block = target_block, source_block
        exit_vertex = (
            target if source_block == target_block else spqr[CUT_VERTEX, source_block]
        )
        if find_route_in_block(spqr, source, exit_vertex) == 0:
            return 0
        spqr[CROSSING_ENTRY, n_crossings] = source
        spqr[CROSSING_EXIT, n_crossings] = exit_vertex
        n_crossings += 1
        source = exit_vertex
    return n_crossings


@subroutine
def find_route_in_block(spqr: Ints, source: int, target: int) -> int:
    """List the faces between two vertices of a block; return their number, or 0.

    Each step of the route is two half-edges of one face, written to ``ROUTE_ENTRY``
    and ``ROUTE_EXIT``. The first and the last half-edge stand for the two vertices, in
    either order; the rest stand for edges. ``source`` must not be the cut vertex.

    Two searches ascend alternately from the vertices' proper skeletons. One records
    its path at the even indices of the ``PATH_*`` lists and the other at the odd
    indices, so an index below 2 denotes a vertex. A search stops where no face leads
    to the reference edge. The two meet when one reaches the other's path, or a
    skeleton in which the other's vertex is a pole.
    """
    is_cut_vertex = spqr[CUT_VERTEX, find_root(spqr, BLOCK_SET, source)] == target
    source_cursor = spqr[PROPER_HALF_EDGE, source]
    source_index = 0
    target_cursor = NONE if is_cut_vertex else spqr[PROPER_HALF_EDGE, target]
    target_index = 1

    while source_cursor != NONE:
        skeleton = find_root(spqr, SKELETON_SET, spqr[FACE, source_cursor])
        reference = spqr[REFERENCE_EDGE, skeleton]
        path_index = spqr[PATH_INDEX, skeleton]
        if (
            (path_index ^ source_index) & 1
            and path_index < target_index
            and spqr[PATH_SKELETON, path_index] == skeleton
        ):
            arrival = spqr[PATH_ARRIVAL, path_index]
            return _join_paths(spqr, source_cursor, source_index, arrival, path_index)
        pole = reference if spqr[VERTEX, reference] == target else reference ^ 2
        if spqr[VERTEX, pole] == target:
            return _join_paths(
                spqr, source_cursor, source_index, pole, target_index & 1
            )

        face_entry, face_exit = find_common_face(
            spqr, source_cursor, source_index < 2, reference, False
        )
        spqr[PATH_INDEX, skeleton] = source_index
        spqr[PATH_SKELETON, source_index] = skeleton
        spqr[PATH_ARRIVAL, source_index] = source_cursor
        spqr[PATH_ENTRY, source_index] = face_entry
        spqr[PATH_EXIT, source_index] = face_exit
        source_index += 2
        source_cursor = spqr[PARENT_EDGE, spqr[SEPARATION_PAIR, reference]]
        if face_entry == NONE or source_cursor == reference:
            source_cursor = NONE

        if target_cursor != NONE:
            source, target = target, source
            source_cursor, target_cursor = target_cursor, source_cursor
            source_index, target_index = target_index, source_index
    return 0


@subroutine
def _join_paths(
    spqr: Ints,
    source_arrival: int,
    source_index: int,
    target_arrival: int,
    target_index: int,
) -> int:
    """Write the route formed by two paths that meet; return its length, or 0.

    Each path is given by the half-edge at which it arrives in the common skeleton, and
    by the index that this skeleton would have in the ``PATH_*`` lists.
    """
    n_steps = source_index >> 1
    # Paths that arrive by the same edge meet at its separation pair, one level below.
    if source_index < 2 or target_index < 2 or source_arrival != target_arrival:
        face_entry, face_exit = find_common_face(
            spqr, source_arrival, source_index < 2, target_arrival, target_index < 2
        )
        if face_entry == NONE:
            return 0
        spqr[ROUTE_ENTRY, n_steps] = face_entry
        spqr[ROUTE_EXIT, n_steps] = face_exit
        n_steps += 1
    while source_index >= 2:
        source_index -= 2
        spqr[ROUTE_ENTRY, source_index >> 1] = spqr[PATH_ENTRY, source_index]
        spqr[ROUTE_EXIT, source_index >> 1] = spqr[PATH_EXIT, source_index]
    while target_index >= 2:
        target_index -= 2
        spqr[ROUTE_ENTRY, n_steps] = spqr[PATH_EXIT, target_index]
        spqr[ROUTE_EXIT, n_steps] = spqr[PATH_ENTRY, target_index]
        n_steps += 1
    return n_steps
