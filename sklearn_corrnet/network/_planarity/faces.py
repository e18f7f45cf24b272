"""Traversal and editing of the faces of a skeleton.

An *element* of a skeleton is a vertex or an edge. It is passed as one of its
half-edges, with a Boolean that is true if the vertex is meant.
"""

from ...utils._numba import subroutine
from ...utils._types import Ints
from .spqr import CORNER, DEGREE, FACE, NONE, VERTEX


@subroutine
def link_corner(spqr: Ints, half_edge: int, partner: int) -> None:
    """Link two half-edges at the same vertex into a corner."""
    spqr[CORNER, half_edge] = partner
    spqr[CORNER, partner] = half_edge


@subroutine
def label_face(spqr: Ints, start: int, face: int) -> None:
    """Assign the index ``face`` to the face that contains the half-edge ``start``."""
    half_edge = start
    while True:
        spqr[FACE, half_edge] = spqr[FACE, half_edge ^ 2] = face
        half_edge = spqr[CORNER, half_edge] ^ 2
        if half_edge == start:
            return


@subroutine
def merge_face_labels(spqr: Ints, first: int, second: int) -> None:
    """Relabel the shorter of two half-edges' faces with the index of the longer."""
    # Traversing the faces alternately bounds the cost by the length of the shorter.
    first_cursor, second_cursor = spqr[CORNER, first] ^ 2, second
    while first_cursor != first:
        first, second = second, first
        first_cursor, second_cursor = spqr[CORNER, second_cursor] ^ 2, first_cursor
    label_face(spqr, first, spqr[FACE, second])


@subroutine
def find_common_face(
    spqr: Ints, first: int, first_is_vertex: bool, second: int, second_is_vertex: bool
) -> tuple[int, int]:
    """Return a half-edge of each element in a face that they share, or ``NONE, NONE``.

    Each face of the element with fewer faces is traversed in lockstep with a rotation
    about the other element, so neither a high degree nor a long face slows the search.
    """
    is_swapped = first_is_vertex and (
        not second_is_vertex
        or spqr[DEGREE, spqr[VERTEX, first]] > spqr[DEGREE, spqr[VERTEX, second]]
    )
    if is_swapped:
        first, second = second, first
        first_is_vertex, second_is_vertex = second_is_vertex, first_is_vertex
    second_vertex = spqr[VERTEX, second] if second_is_vertex else NONE

    first_cursor = first
    while True:
        face_cursor, second_cursor = first_cursor, second
        while spqr[FACE, second_cursor] != spqr[FACE, first_cursor]:
            face_cursor = spqr[CORNER, face_cursor] ^ 2
            if spqr[VERTEX, face_cursor] == second_vertex:
                second_cursor = face_cursor
            else:
                second_cursor = (
                    spqr[CORNER, second_cursor] if second_is_vertex else second_cursor
                ) ^ 1
                if face_cursor == first_cursor or second_cursor == second:
                    break
        else:
            return (
                (second_cursor, first_cursor)
                if is_swapped
                else (first_cursor, second_cursor)
            )
        first_cursor = (
            spqr[CORNER, first_cursor] if first_is_vertex else first_cursor
        ) ^ 1
        if first_cursor == first:
            return NONE, NONE


@subroutine
def find_boundary_arcs(
    spqr: Ints, first: int, first_is_vertex: bool, second: int, second_is_vertex: bool
) -> tuple[int, int, int, int]:
    """Return the two arcs of a face's boundary that lead from one element to another.

    The result is the start and end half-edge of the shorter arc, then of the longer.
    An empty arc, between two adjacent edges, has ``CORNER[start] == end``.
    """
    start = spqr[CORNER, first] if first_is_vertex else first ^ 2
    opposite_start = first
    end = second if second_is_vertex else spqr[CORNER, second ^ 2]
    opposite_end = spqr[CORNER, second]

    cursor, opposite_cursor = start, opposite_start
    while cursor != end and cursor != opposite_end:
        start, opposite_start = opposite_start, start
        cursor, opposite_cursor = opposite_cursor, spqr[CORNER, cursor] ^ 2
    longer_end = opposite_end if cursor == end else end
    return spqr[CORNER, start], cursor, spqr[CORNER, opposite_start], longer_end
