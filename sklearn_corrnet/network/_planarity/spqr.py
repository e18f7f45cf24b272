r"""All embeddings of a planar graph, in one integer table ``spqr[FIELD, index]``.

Blocks
    The graph starts as a rooted spanning forest. Its *blocks* (biconnected
    components) then form a tree. A block's *cut vertex* is its vertex nearest the
    root, which attaches it to its parent block or is the root itself.

Skeletons and separation pairs
    A block is a tree of *skeletons*: each is a cycle, or *rigid* (triconnected, so it
    has one embedding). The ends of every skeleton edge form a *separation pair*, about
    which the attached components may be flipped and reordered; the term includes the
    ends of a single real edge. A separation pair joins any number of skeletons and at
    most one real edge, but never just two cycles. In SPQR terms, cycles are S nodes,
    rigid skeletons are R nodes, and separation pairs are P and Q nodes.

    A skeleton is attached to its parent by its *reference edge*, whose ends are its
    *poles*. A block's *root skeleton* is a single edge, incident to the cut vertex,
    that is its own reference edge. A vertex's *proper skeleton* is the only one in
    which it is not a pole, or else the root skeleton::

            a              root   a b
          / | \                    |    separation pair ab, with a real edge
         / ,c. \           rigid  a b c d    (proper skeleton of c and d)
        b-------d                  |    separation pair bd, with a real edge
         \     /           cycle  b d e      (proper skeleton of e)
          `-e-'

Half-edges
    Skeletons have no orientation, so none is ever flipped. Instead, each end of an
    edge is stored once per side: edge k has the four *half-edges*
    ``4 k + 2 end + side`` (the flags of a graph-encoded map). Each belongs to one
    vertex, one edge and one face, and can stand for any of them. ``CORNER`` pairs the
    two that meet in a corner of a face::

                 h          h ^ 2           CORNER[h] ^ 2  the next vertex of the face
        u  o------------------------o  v    CORNER[h] ^ 1  the next face at the vertex
                 h ^ 1      h ^ 3
"""

import numpy as np

from ...utils._numba import subroutine
from ...utils._types import Ints

NONE = -1  # the null index

# Fields indexed by half-edge.
CORNER = 0  # the other half-edge of the same corner
VERTEX = 1  # the incident vertex
FACE = 2  # the incident face
SEPARATION_PAIR = 3  # the separation pair formed by the ends of the edge

# Fields indexed by separation pair, which has the index of its first edge.
PARENT_EDGE = 4  # a half-edge of its edge in the parent skeleton
MULTIPLICITY = 5  # the number of skeletons and real edges that it joins
HAS_REAL_EDGE = 6  # whether its two vertices are adjacent in the graph

# Fields indexed by face. A skeleton is a set of faces, identified by its root face.
SKELETON_SET = 7  # union-find parent
REFERENCE_EDGE = 8  # a half-edge of the skeleton's reference edge
IS_RIGID = 9  # whether the skeleton is rigid
PATH_INDEX = 10  # the skeleton's index in the PATH_* lists; may be stale

# Fields indexed by vertex. A block is the set of its vertices, except its cut vertex.
PROPER_HALF_EDGE = 11  # a half-edge at the vertex, in its proper skeleton
DEGREE = 12  # the number of incident real edges
UNPAIRED_HALF_EDGE = 13  # while a cycle is built: a half-edge that has no corner yet
BLOCK_SET = 14  # union-find parent
CUT_VERTEX = 15  # the block's cut vertex
DEPTH = 16  # the depth of that cut vertex in the forest; -1 for a root

# Scratch lists of the two upward paths of a search within a block.
PATH_SKELETON = 17  # the skeleton visited
PATH_ARRIVAL = 18  # the half-edge at which the search arrived in it
PATH_ENTRY = 19  # a half-edge of that element, in a face shared with PATH_EXIT
PATH_EXIT = 20  # a half-edge of the reference edge

# Scratch lists of the route through one block, with one step per skeleton.
ROUTE_ENTRY = 21  # the half-edge at which the route enters a face
ROUTE_EXIT = 22  # the half-edge at which it leaves that face

# Scratch lists of the blocks that a new edge crosses.
CROSSING_ENTRY = 23  # the vertex at which it enters the block
CROSSING_EXIT = 24  # the vertex at which it leaves the block
CROSSING_PAIR = 25  # the separation pair formed by those two vertices

# Counters, stored at index 0.
N_EDGES = 26  # the number of skeleton edges allocated
N_FACES = 27  # the number of faces allocated

# Per vertex, over all insertions: 1 root edge, 3 edges in new cycles, 2 from splits
# and 4 chords.
_MAX_EDGES_PER_VERTEX = 10


def allocate_spqr_table(n_nodes: int) -> Ints:
    """Allocate a table large enough for any planar graph on ``n_nodes`` vertices."""
    return np.zeros((N_FACES + 1, 4 * _MAX_EDGES_PER_VERTEX * n_nodes), dtype=np.int64)


@subroutine
def find_root(spqr: Ints, field: int, element: int) -> int:
    """Return the root of ``element`` in the union-find forest stored in ``field``."""
    while spqr[field, element] != element:
        spqr[field, element] = spqr[field, spqr[field, element]]
        element = spqr[field, element]
    return element


@subroutine
def create_edge(spqr: Ints, source: int, target: int, separation_pair: int) -> int:
    """Create a skeleton edge, and return one of its half-edges at ``source``.

    The edge belongs to ``separation_pair``, or to a new one if that is ``NONE``.
    """
    edge_index = spqr[N_EDGES, 0]
    spqr[N_EDGES, 0] += 1
    if separation_pair == NONE:
        separation_pair = edge_index
        spqr[PARENT_EDGE, separation_pair] = 4 * edge_index
    spqr[MULTIPLICITY, separation_pair] += 1
    for offset in range(4):
        spqr[VERTEX, 4 * edge_index + offset] = source if offset < 2 else target
        spqr[SEPARATION_PAIR, 4 * edge_index + offset] = separation_pair
    return 4 * edge_index


@subroutine
def create_face(spqr: Ints, skeleton: int) -> int:
    """Create a face of ``skeleton``, and return its index.

    If ``skeleton`` is ``NONE``, the face becomes the root face of a new skeleton.
    """
    face = spqr[N_FACES, 0]
    spqr[N_FACES, 0] += 1
    spqr[SKELETON_SET, face] = face if skeleton == NONE else skeleton
    return face
