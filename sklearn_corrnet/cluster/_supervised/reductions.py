"""The entry points: refining clusters, and adding to a selection, as ``y`` requires."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...structure._partition import Partition
from ...utils._cache import TableCache
from ...utils._categorical import NUMERIC_KINDS
from ...utils._threads import limit_blas_threads
from ...utils._types import TIE_TOLERANCE, Bools, Floats, Ints
from ...utils._validation import Table
from .._tree import compute_leaf_order, compute_node_sizes, find_within_cluster_merges
from .data import ValidationData, prepare_validation_data, take_dense_block
from .models import (
    AUTOMATIC_SIZE_EFFORT,
    FIXED_SIZE_EFFORT,
    MAX_CONCURRENT_ENTRIES,
    SELECTION_EFFORT,
    Effort,
)
from .refinement import Refinements
from .search import ReductionSearch
from .supervision import Supervision

#: Any number of operations for which ``limit_blas_threads`` allows one thread.
_MEDIUM_OPERATION_COUNT = 1e8


class Reduction(NamedTuple):
    """The result of a supervised search.

    Attributes
    ----------
    labels : ndarray of shape (n_features,)
        Each feature's output feature, or -1 if it is dropped.
    signs : ndarray of shape (n_features,), or None
        The signs with which the features were pooled in the validation.
    cv_results : DataFrame, or None if nothing was validated
    """

    labels: Ints
    signs: Floats | None
    cv_results: pd.DataFrame | None


def refine_clusters(
    table: Table,
    partition: Partition,
    supervision: Supervision,
    n_clusters: int | None,
    cache: TableCache | None = None,
) -> Reduction:
    """Split the clusters of ``partition``: into ``n_clusters``, or as far as needed.

    A feature in no cluster can become a singleton if its missing values are
    informative.
    """
    assert partition.tree is not None
    order, starts = compute_leaf_order(partition.tree)
    is_informative = np.zeros(len(order), dtype=bool)
    if (missing_mask := table.compute_missing_mask()) is not None:
        n_observed = np.count_nonzero(~missing_mask, axis=1)
        is_informative = (n_observed > 0) & (
            n_observed < (~missing_mask).any(axis=0).sum()
        )
    del missing_mask
    refinements = _build_tree_refinements(partition, starts, is_informative)
    positions, signs = starts[: len(order)], None

    effort = AUTOMATIC_SIZE_EFFORT if n_clusters is None else FIXED_SIZE_EFFORT
    data = prepare_validation_data(table, order, supervision, effort.n_folds, cache)
    if data is not None:
        signs = _align_signs(data.features, partition.tree, starts)
        data.features[:] *= signs[:, None]
        is_copy = _compare_neighbors(data, data.features @ data.projection)
        refinements = refinements.without_separating(is_copy)
    labels, cv_results = _search(data, refinements, supervision, effort, n_clusters)
    return Reduction(
        labels[positions], None if signs is None else signs[positions], cv_results
    )


def extend_selection(
    table: Table,
    is_kept: Bools,
    candidates: Ints,
    supervision: Supervision,
    n_features: int | None,
    cache: TableCache | None = None,
) -> Reduction:
    """Add ``candidates`` to the kept features: up to ``n_features``, or as needed.

    Without the target, the candidates would be added in the order given.
    """
    columns = np.union1d(np.flatnonzero(is_kept), candidates)
    effort = AUTOMATIC_SIZE_EFFORT if n_features is None else SELECTION_EFFORT
    data = prepare_validation_data(table, columns, supervision, effort.n_folds, cache)
    indices = columns.searchsorted(candidates)
    if data is not None and n_features is None:
        order = np.append(np.flatnonzero(is_kept[columns]), indices)
        indices = indices[~_find_later_copies(data, order)[-len(indices) :]]
    refinements = Refinements.from_selection(is_kept[columns], indices)
    original_values = None
    if data is not None and supervision.estimator is not None:
        original_values = take_dense_block(table.data, columns, data.rows)
        is_text = np.isin(columns, table.find_unsupported_columns(NUMERIC_KINDS))
        original_values[is_text] = data.features[is_text] * np.sqrt(len(data.rows))
    labels = np.full(len(is_kept), -1)
    labels[columns], cv_results = _search(
        data, refinements, supervision, effort, n_features, original_values
    )
    return Reduction(labels, None, cv_results)


def _search(
    data: ValidationData | None,
    refinements: Refinements,
    supervision: Supervision,
    effort: Effort,
    size: int | None,
    original_values: Floats | None = None,
) -> tuple[Ints, pd.DataFrame | None]:
    """Return the chosen labels and the scores. Without evidence, nothing is merged."""
    selected, cv_results = None, None
    if data is not None:
        is_large = data.features.size > MAX_CONCURRENT_ENTRIES
        with limit_blas_threads(np.inf if is_large else _MEDIUM_OPERATION_COUNT):
            search = ReductionSearch(
                data, refinements, supervision, effort, original_values
            )
            selected = (
                search.find_smallest()
                if size is None
                else search.find_best_of_size(size)
            )
        cv_results = search.cv_results
    elif size is not None:
        selected = refinements.select_until(
            refinements.initial, refinements.default_order, size
        )
    if selected is None:
        selected = refinements.finest
    return refinements.compute_labels(selected), cv_results


def _build_tree_refinements(
    partition: Partition, starts: Ints, is_informative: Bools
) -> Refinements:
    """Return the refinements within the clusters, with leaves renumbered in order."""
    tree, labels = partition.tree, partition.labels
    assert tree is not None
    n_features, n_nodes = len(labels), len(starts)
    children = tree[:, :2].astype(np.intp)
    parents = np.arange(n_nodes)
    parents[children] = np.arange(n_features, n_nodes)[:, None]
    is_within = np.append(labels >= 0, find_within_cluster_merges(tree, labels))
    is_root = is_within & (~is_within[parents] | (parents == np.arange(n_nodes)))
    is_candidate = is_within & ~is_root
    unclustered = np.flatnonzero(is_informative & (labels < 0))
    # Undoing a merge is splitting off either of its children.
    default_order = children[::-1, 0][is_candidate[children[::-1, 0]]]
    is_candidate[unclustered] = True

    new_nodes = np.append(starts[:n_features], np.arange(n_features, n_nodes))
    old_nodes = np.argsort(new_nodes)
    return Refinements(
        starts[old_nodes],
        (starts + compute_node_sizes(tree))[old_nodes],
        new_nodes[parents][old_nodes],
        is_root[old_nodes],
        is_candidate[old_nodes],
        new_nodes[np.append(default_order, unclustered)],
    )


def _align_signs(features: Floats, tree: Floats, starts: Ints) -> Floats:
    """Return signs under which the sums of no merge's children correlate negatively.

    ``features`` and the result are in the order of the leaves.
    """
    sizes, flips = compute_node_sizes(tree), np.ones(len(features) + 1)
    sums = features.copy()  # The sum of a subtree is stored at its first leaf.
    for left, right in tree[:, :2].astype(int).tolist():
        first, second = sums[starts[left]], sums[starts[right]]
        if first @ second < 0:
            flips[[starts[right], starts[right] + sizes[right]]] *= -1
            first -= second
        else:
            first += second
    return np.cumprod(flips[:-1])


def _compare_neighbors(
    data: ValidationData, keys: Floats, order: Ints | slice = slice(None)
) -> Bools:
    """Return whether each feature in ``order`` but the last is a copy of the next.

    ``keys`` are the features' projections, in that order.
    """
    is_copy = (np.abs(np.diff(keys)) < TIE_TOLERANCE) & (keys[1:] != 0)
    if data.missing_mask is not None:
        mask = data.missing_mask[order]
        is_copy &= (mask[1:] == mask[:-1]).all(axis=1)
    return is_copy


def _find_later_copies(data: ValidationData, order: Ints) -> Bools:
    """Return whether each feature in ``order`` copies an earlier one, up to sign."""
    keys = np.abs(data.features @ data.projection)[order]
    by_key = np.argsort(keys, kind="stable")
    is_copy = _compare_neighbors(data, keys[by_key], order[by_key])
    groups = np.empty_like(order)
    groups[by_key] = np.append(0, np.cumsum(~is_copy))
    return pd.Index(groups).duplicated()
