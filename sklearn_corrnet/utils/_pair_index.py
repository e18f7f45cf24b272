"""Flat indices of feature pairs.

The *pair index* of ``source < target`` is ``source * n_features + target``, so sorting
pair indices sorts the pairs lexicographically.
"""

from typing import Any

import numpy as np

from ._numba import subroutine
from ._types import Floats, Ints


@subroutine
def ravel_pair_index(source: Any, target: Any, n_features: int) -> Any:
    """Convert ``source < target`` to a pair index. Accepts scalars or arrays."""
    return source * n_features + target


@subroutine
def unravel_pair_index(pair_index: Any, n_features: int) -> tuple[Any, Any]:
    """Convert a pair index to ``(source, target)``. Accepts scalars or arrays."""
    source = pair_index // n_features
    return source, pair_index - source * n_features


def argsort_pairs(sort_keys: Floats, pair_indices: Ints) -> Ints:
    """Return the indices that sort pairs by sort key, with ties by pair index."""
    # An unstable sort, followed by a sort of the ties, is far faster than np.lexsort.
    order = sort_keys.argsort()
    sorted_keys = sort_keys[order]
    equals_next = sorted_keys[1:] == sorted_keys[:-1]
    if equals_next.any():
        is_run_start = np.append(True, ~equals_next)
        tied_ranks = np.flatnonzero(~is_run_start | np.append(equals_next, False))
        tied_pairs = order[tied_ranks]
        run_numbers = np.cumsum(is_run_start[tied_ranks])
        tie_keys = run_numbers * (pair_indices.max() + 1) + pair_indices[tied_pairs]
        order[tied_ranks] = tied_pairs[np.argsort(tie_keys)]
    return order
