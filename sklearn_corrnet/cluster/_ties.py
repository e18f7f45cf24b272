"""Breaking ties between merges, independently of the order of features and samples.

Each leaf gets a *rank* that depends on its distances and not on its index. A cluster
has the lowest rank of its leaves. Among tied merges, the first is the one whose lower
rank is smallest, and then whose higher rank is.

The ranks come from color refinement. All leaves start in one class, and a class is
split by the sum of each leaf's distances, weighted by the class of the other leaf.
Leaves that remain in one class are duplicates, or are exchanged by a symmetry of the
distances. No rule for the latter is independent of both orders, so that of the samples
decides.

With aligned signs, two orthogonal clusters are equally near in both orientations. The
leaves therefore start with signs that do not depend on those of the features, a cluster
keeps the orientation of its leaf of lowest rank, and such a tie negates neither.

The linkage algorithms only merge clusters that are each other's first choice. That
gives the same subtrees as the rule above, which ``sort_tied_merges`` puts in order.
"""

from collections.abc import Callable

import numpy as np

from ..correlation._centering import normalize_columns
from ..correlation._sample import Sample
from ..utils._linalg import compute_gram_matrix
from ..utils._threads import (
    CHUNK_ENTRIES,
    generate_slices,
    limit_blas_threads,
    visit_row_batches,
)
from ..utils._tiled_matrix import TiledMatrix
from ..utils._types import TIE_DECIMALS, TIE_TOLERANCE, Floats, Ints
from ._tree import build_tree_from_edges

#: Costs within this relative difference are tied. It exceeds their rounding error.
COST_TOLERANCE = 1e-11

#: The limit on the rounds of refinement, each of which reads all distances.
_MAX_ROUNDS = 4
#: The limit on the leaves by whose correlations the others are oriented.
_MAX_REFERENCES = 32

#: Maps one weight per leaf to one key per leaf.
type KeyFunction = Callable[[Floats], Floats]


class PermutedMatrix(TiledMatrix):
    """A matrix whose feature k is the feature ``order[k]`` of another."""

    def __init__(self, matrix: TiledMatrix, order: Ints) -> None:
        self._matrix, self._order = matrix, order
        self.n_features, self.error_bound = matrix.n_features, matrix.error_bound
        self.tile_height, self.tile_width = matrix.tile_height, matrix.tile_width

    @property
    def float32_approximation(self) -> TiledMatrix | None:
        approximation = self._matrix.float32_approximation
        return approximation and PermutedMatrix(approximation, self._order)

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        rows, row_inverse = np.unique(self._order[row_indices], return_inverse=True)
        columns, column_inverse = np.unique(
            self._order[column_indices], return_inverse=True
        )
        tile = self._matrix.compute_tile(rows, columns)
        return tile[row_inverse].take(column_inverse, axis=1)

    def compute_pairs(self, source: Ints, target: Ints) -> Floats:
        return self._matrix.compute_pairs(self._order[source], self._order[target])


def rank_leaves(
    compute_keys: KeyFunction, leaves: Ints, sample: Sample | None = None
) -> Ints:
    """Return a distinct rank for each of the features ``leaves`` of ``sample``."""
    n_leaves = len(leaves)
    rng = np.random.default_rng(0)
    class_weights = rng.uniform(1, 2, n_leaves)
    classes: Ints = np.zeros(n_leaves, dtype=np.int64)
    for _ in range(_MAX_ROUNDS):
        previous = classes
        classes = _split_classes(classes, compute_keys(class_weights[classes]))
        is_tied = np.bincount(classes)[classes] > 1
        if not is_tied.any() or (classes == previous).all():
            break
    if sample is not None and is_tied.any():
        keys = np.zeros(n_leaves)
        keys[is_tied] = _project_features(sample, leaves[is_tied])
        classes = _split_classes(classes, keys)
    # Shuffled, so that a search in rank order finds one of many tied clusters early.
    ranks = np.empty(n_leaves, dtype=np.int64)
    ranks[np.argsort(classes, kind="stable")] = rng.permutation(n_leaves)
    return ranks


def orient_leaves(correlations: TiledMatrix, ranks: Ints) -> Ints:
    """Return int8 signs with which the leaves agree with the leaf of lowest rank.

    Those that are uncorrelated with it agree with the next oriented leaf, and so on.
    """
    order = np.argsort(ranks)
    signs = np.zeros(len(ranks), dtype=np.int8)
    signs[order[0]] = 1
    for reference in order[:_MAX_REFERENCES]:
        undecided = np.flatnonzero(signs == 0)
        if signs[reference] and undecided.size:
            row = correlations.compute_block(np.array([reference]), undecided)[0]
            signs[undecided] = signs[reference] * np.sign(row.round(TIE_DECIMALS))
    return signs + (signs == 0)


def compute_matrix_keys(
    distances: Floats, orthogonal_distance: float | None, weights: Floats
) -> Floats:
    """Return the weighted sum of each leaf's squared distances.

    For points with aligned signs, ``orthogonal_distance`` is the distance at a dot
    product of 0, and the squared dot products are summed instead.
    """
    keys = np.empty(len(distances))

    def fill_keys(batch: slice) -> None:
        terms = np.square(distances[batch])
        if orthogonal_distance is not None:
            terms -= orthogonal_distance**2
            terms *= terms
        keys[batch] = np.einsum("ij,j->i", terms, weights)

    visit_row_batches(fill_keys, distances.shape)
    return keys


def compute_point_keys(points: Floats, align_signs: bool, weights: Floats) -> Floats:
    """Return the result of ``compute_matrix_keys`` for points of equal norm."""
    if not align_signs:
        with limit_blas_threads(points.size):
            products = points @ (weights @ points)
        return 2 * (points[0] @ points[0] * weights.sum() - products)
    batches = generate_slices(len(points), 16 * CHUNK_ENTRIES // points.shape[1])
    gram = sum(
        compute_gram_matrix(points[batch].T * np.sqrt(weights[batch]))
        for batch in batches
    )
    with limit_blas_threads(points.size * points.shape[1]):
        return 4 * np.concatenate(
            [np.vecdot(points[batch] @ gram, points[batch]) for batch in batches]
        )


def sort_tied_merges(tree: Floats, ranks: Ints) -> Floats:
    """Return the tree with each run of merges of equal height in the order of ranks."""
    heights = tree[:, 2]
    starts_run = np.abs(np.diff(heights)) > COST_TOLERANCE / 2 * heights[1:]
    if starts_run.all():
        return tree
    n_leaves = len(ranks)
    runs = np.append(0, np.cumsum(starts_run)).tolist()
    children = tree[:, :2].astype(int).tolist()
    node_ranks = ranks.tolist()
    edges = []  # For each merge, the ranks of its two children in ascending order.
    for left_child, right_child in children:
        edges.append(sorted([node_ranks[left_child], node_ranks[right_child]]))
        node_ranks.append(edges[-1][0])
    # Duplicates were merged in any order. Each now joins the one of lowest rank.
    n_duplicates = len(heights) - len(np.trim_zeros(heights, "f"))
    for step in reversed(range(n_duplicates)):
        edges[step][0] = node_ranks[n_leaves + step]
        for child in children[step]:
            node_ranks[child] = edges[step][0]

    # The maximum keeps a merge after its children, also in a linkage with inversions.
    keys: list[tuple[int, ...]] = [()] * n_leaves
    for step, pair in enumerate(children):
        child_keys = [keys[child] for child in pair if step >= n_duplicates]
        keys.append(max([(runs[step], *edges[step]), *child_keys]))
    order = sorted(range(len(tree)), key=keys[n_leaves:].__getitem__)
    source, target = np.argsort(ranks)[np.array(edges)[order]].T
    return build_tree_from_edges(source, target, heights)


def _split_classes(classes: Ints, keys: Floats) -> Ints:
    """Split each class by ``keys``. A class is named by its first sorted position."""
    order = np.lexsort((keys, classes))
    starts_class = np.diff(keys[order]) > TIE_TOLERANCE * np.abs(keys).max()
    starts_class |= np.diff(classes[order]) > 0
    starts = np.append(0, starts_class * np.arange(1, len(order)))
    result = np.empty_like(classes)
    result[order] = np.maximum.accumulate(starts)
    return result


def _project_features(sample: Sample, features: Ints) -> Floats:
    """Return the absolute product of each standardized feature with a fixed vector."""
    direction = np.random.default_rng(0).normal(size=sample.n_rows)
    batches = generate_slices(len(features), CHUNK_ENTRIES // sample.n_rows)
    products = [
        np.vecdot(normalize_columns(sample.held[features[batch]]), direction)
        for batch in batches
    ]
    return np.abs(np.concatenate(products))
