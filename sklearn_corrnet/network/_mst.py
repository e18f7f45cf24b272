"""The minimum spanning forest, in one pass over the tiles and O(n_features) memory.

If the sort keys have a float32 approximation with error bound e, a forest of the
approximate keys screens the pairs. A pair whose approximate key exceeds that of every
edge on its path in that forest by more than 2 e has the largest exact key of that
cycle, and so is in no minimum forest. Only the remaining pairs are computed exactly.
"""

from collections.abc import Callable
from threading import Lock

import numpy as np

from ..correlation._distances import Distances
from ..structure._base import substitute_shared_docs
from ..utils._pair_index import unravel_pair_index
from ..utils._screening import MIN_PAIRS_PER_CANDIDATE
from ..utils._tiled_matrix import TiledMatrix, mask_lower_triangle
from ..utils._types import Floats, Ints
from ._base import BaseFilter
from ._edges import Selection
from ._spanning_forest import IncrementalSpanningForest

#: Receives ``row_indices``, ``column_indices`` and the tile of their sort keys.
type TileCallback = Callable[[Ints, Ints, Floats], None]


@substitute_shared_docs
class MSTFilter(BaseFilter):
    """The minimum spanning tree of the features.

    It has ``n_features - 1`` edges, or is a forest if undefined pairs disconnect the
    graph. Ties are broken by feature index. Memory use is linear in ``n_features``.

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
    Mantegna, "Hierarchical structure in financial markets", European Physical Journal
    B 11, 1999.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_corrnet import MSTFilter
    >>> MSTFilter("absolute").fit(load_iris(as_frame=True).data).edges_.round(2)
                  source             target  correlation  distance
    0  petal length (cm)   petal width (cm)         0.96      0.04
    1  sepal length (cm)  petal length (cm)         0.87      0.13
    2   sepal width (cm)  petal length (cm)        -0.43      0.57
    """

    def select(self, distances: Distances) -> Selection:
        """Return the source and target indices of the tree's edges."""
        pair_indices = compute_minimum_spanning_forest(distances.weights())
        return unravel_pair_index(pair_indices, distances.size)


def compute_minimum_spanning_forest(sort_keys: TiledMatrix) -> Ints:
    """Return the pair indices of the forest's edges. A NaN key is never an edge."""
    scanned_keys = sort_keys.float32_approximation or sort_keys
    return scan_spanning_forest(sort_keys, scanned_keys, "MST")


def scan_spanning_forest(
    sort_keys: TiledMatrix,
    scanned_keys: TiledMatrix,
    description: str,
    tile_callback: TileCallback | None = None,
) -> Ints:
    """Compute the minimum spanning forest in one pass over ``scanned_keys``.

    Parameters
    ----------
    sort_keys : TiledMatrix
        The exact keys, which define the forest.
    scanned_keys : TiledMatrix
        Either ``sort_keys`` or its float32 approximation.
    description : str
        The label of the progress bar.
    tile_callback : callable, optional
        Receives each pair of ``scanned_keys`` once. The calls come in any order, but
        never concurrently.

    Returns
    -------
    ndarray of shape (n_edges,)
        The pair indices of the edges, in ascending order.
    """
    n_nodes = sort_keys.n_features
    is_exact = not scanned_keys.error_bound
    lock = Lock()
    nodes = np.arange(n_nodes)
    forest = IncrementalSpanningForest(n_nodes)
    screening_forest = forest if is_exact else IncrementalSpanningForest(n_nodes)
    tolerance = 2.0 * scanned_keys.error_bound

    def process_tile(row_slice: slice, column_slice: slice, tile: Floats) -> None:
        mask_lower_triangle(row_slice, column_slice, tile)
        max_candidates = 0 if is_exact else tile.size // MIN_PAIRS_PER_CANDIDATE
        with lock:
            if tile_callback:
                tile_callback(nodes[row_slice], nodes[column_slice], tile)
            candidates = screening_forest.add_tile(
                row_slice, column_slice, tile, tolerance, max_candidates
            )
        if is_exact:
            return
        if candidates is None:
            tile = sort_keys.compute_tile(nodes[row_slice], nodes[column_slice])
            mask_lower_triangle(row_slice, column_slice, tile)
            with lock:
                forest.add_tile(row_slice, column_slice, tile)
        elif candidates.size:
            sources, targets = unravel_pair_index(candidates, n_nodes)
            exact_keys = sort_keys.compute_pairs(sources, targets)
            with lock:
                forest.add_pairs(candidates, exact_keys)

    scanned_keys.visit_upper_tiles(process_tile, description)
    return np.sort(forest.get_edges())
