"""A growing planar graph that rejects any edge that would make it nonplanar.

This is on-line planarity testing with SPQR trees, after Di Battista and Tamassia
(SIAM Journal on Computing 25, 1996). A pair of vertices is *feasible* if it is not an
edge and the graph stays planar when it is added. Read the modules in this order:

``spqr``            the data structure, its terms and its invariants
``faces``           traversing and editing the faces of one skeleton
``routing``         testing an edge, and finding the faces that it would pass through
``insertion``       updating the structure for a new edge
``graph``           ``PlanarGraph``, the interface that the PMFG uses
``feasible_pairs``  enumerating all feasible pairs
"""
