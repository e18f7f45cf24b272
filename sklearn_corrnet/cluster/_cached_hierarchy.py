"""Trees that fits share through the ``memory`` parameter."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..correlation._cached_matrix import CachedCorrelationMatrix
from ..correlation._distances import Distances
from ..utils._cache import TableCache
from ..utils._types import Bools
from ._hierarchy import Hierarchy, build_hierarchy
from ._tree import cut_at_height, cut_into_clusters


def load_hierarchy(
    get_distances: Callable[[], Distances],
    linkage: str,
    n_clusters: int | str | None,
    height: float | None,
    is_singleton: Bools,
    cache: TableCache | None,
    distances_key: Any,
) -> Hierarchy:
    """Return the result of ``build_hierarchy``, recutting a cached tree if possible.

    ``get_distances`` is called only if a tree has to be built. ``distances_key`` must
    determine its result, given the table of ``cache``.
    """
    if cache is None:
        return build_hierarchy(
            get_distances(), linkage, n_clusters, height, is_singleton
        )
    # A spectral tree depends on its cut, and the automatic cut reads the distances.
    can_recut = linkage != "spectral" and (height is not None or n_clusters != "auto")
    cut = (1, None) if can_recut else (n_clusters, height)

    def compute_hierarchy() -> Hierarchy:
        distances = get_distances()
        source = distances.source
        # The spanning tree is exact, but an automatic cut reads the approximation.
        is_exact = linkage == "single" and can_recut
        if is_exact and isinstance(source, CachedCorrelationMatrix):
            distances = replace(distances, source=source.with_exact_screening())
        return build_hierarchy(distances, linkage, *cut, is_singleton)

    key = "hierarchy", distances_key, linkage, cut, is_singleton
    hierarchy = cache(key, compute_hierarchy)
    if not can_recut:
        return hierarchy
    if height is not None:
        return hierarchy._replace(labels=cut_at_height(hierarchy.tree, height))
    labels = cut_into_clusters(hierarchy.tree, int(n_clusters or 1))
    return hierarchy._replace(labels=labels)
