"""Spherical k-means on the rows of a spectral embedding.

Each row represents a feature. Normalized to unit length, it shows what the feature
correlates with, but not how strongly. Unless ``is_signed``, a direction and its
negation are equivalent.
"""

from typing import NamedTuple

import numpy as np

from ...utils._types import MIN_DENOMINATOR, TIE_DECIMALS, Floats, Ints
from .._linkage import build_linkage_matrix
from .._tree import cut_into_clusters

#: The minimum number of seeds: the features whose Ward tree initializes k-means.
_MIN_SEEDS = 500
#: The number of seeds per cluster, if that gives more.
_SEEDS_PER_CLUSTER = 8
#: The maximum number of k-means iterations.
_MAX_ITER = 30


class Assignment(NamedTuple):
    """An assignment of features to clusters.

    Attributes
    ----------
    labels : ndarray of shape (n_features,)
    signs : ndarray of shape (n_features,)
        -1 for a feature that is negated in its cluster, and otherwise 1.
    affinities : ndarray of shape (n_features, n_clusters)
        How well each feature fits each cluster.
    """

    labels: Ints
    signs: Floats
    affinities: Floats

    @classmethod
    def from_scores(cls, scores: Floats, is_signed: bool) -> Assignment:
        """Assign each row of ``scores`` to its argmax; by magnitude, if unsigned."""
        affinities = scores if is_signed else np.abs(scores)
        labels = affinities.argmax(axis=1)
        is_negative = scores[np.arange(len(labels)), labels] < 0
        signs = np.where(is_negative & (not is_signed), -1.0, 1.0)
        return cls(labels, signs, affinities)

    @property
    def signed_indicators(self) -> Floats:
        """The one-hot labels times the signs, of shape (n_features, n_clusters)."""
        indicators = np.zeros(self.affinities.shape)
        indicators[np.arange(len(indicators)), self.labels] = self.signs
        return indicators

    @property
    def has_empty_cluster(self) -> bool:
        """Whether any cluster has no member."""
        return not np.bincount(self.labels, minlength=self.affinities.shape[1]).all()


def select_seeds(communalities: Floats, n_clusters: int) -> Ints:
    """Return a systematic sample of the features, weighted by their communalities."""
    n_seeds = max(_MIN_SEEDS, _SEEDS_PER_CLUSTER * n_clusters)
    order = np.argsort(-communalities.round(TIE_DECIMALS), kind="stable")
    if n_seeds >= len(order):
        return order
    cumulative = np.cumsum(communalities[order])
    ranks = np.searchsorted(cumulative, np.arange(n_seeds) * cumulative[-1] / n_seeds)
    return order[np.maximum(ranks, np.arange(n_seeds))]


def cluster_directions(
    embedding: Floats, seeds: Ints, n_clusters: int, is_signed: bool
) -> Assignment:
    """Run spherical k-means, initialized by cutting Ward's tree of the ``seeds``."""
    directions = normalize_rows(embedding)
    cosines = directions[seeds] @ directions[seeds].T
    distances = 1 - (cosines if is_signed else np.abs(cosines)).round(TIE_DECIMALS - 2)
    seed_tree = build_linkage_matrix(np.sqrt(distances.clip(0)), "ward")
    seed_labels = cut_into_clusters(seed_tree, n_clusters)
    first_members = np.unique(seed_labels, return_index=True)[1][seed_labels]
    is_negative = cosines[np.arange(len(seeds)), first_members] < 0
    seed_signs = np.where(is_negative & (not is_signed), -1.0, 1.0)
    initial = Assignment(seed_labels, seed_signs, np.empty((len(seeds), n_clusters)))

    centers = normalize_rows(initial.signed_indicators.T @ directions[seeds])
    assignment = Assignment.from_scores(directions @ centers.T, is_signed)
    assignment.labels[seeds] = seed_labels
    assignment.signs[seeds] = seed_signs
    return _run_kmeans(directions, assignment, is_signed)


def _run_kmeans(
    directions: Floats, assignment: Assignment, is_signed: bool
) -> Assignment:
    """Run Lloyd iterations until no label changes or a cluster would become empty."""
    for _ in range(_MAX_ITER):
        centers = normalize_rows(assignment.signed_indicators.T @ directions)
        updated = Assignment.from_scores(directions @ centers.T, is_signed)
        if updated.has_empty_cluster:
            return assignment._replace(affinities=updated.affinities)
        if (updated.labels == assignment.labels).all():
            return updated
        assignment = updated
    return assignment


def normalize_rows(rows: Floats) -> Floats:
    """Scale each row to unit Euclidean norm."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(MIN_DENOMINATOR)
