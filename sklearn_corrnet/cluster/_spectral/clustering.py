"""Spectral clustering of a similarity matrix, with a given or automatic n_clusters."""

import numpy as np

from ...correlation._significance.parametric import adjust_p_values
from ...utils._labels import renumber_labels
from ...utils._types import TIE_TOLERANCE, Bools, Floats, Ints
from .._null_model import NullModel
from .directions import Assignment, cluster_directions, normalize_rows, select_seeds
from .n_clusters import list_candidate_n_clusters, select_n_clusters
from .similarity import SimilarityOperator

#: The embedding has this many eigenvectors per cluster, with decreasing weights, so
#: that a cluster just beyond the first n_clusters eigenvectors can still be found.
EIGENVECTORS_PER_CLUSTER = 1.5
#: The false discovery rate of the test that a feature belongs to its cluster.
ALPHA = 0.05

#: The automatic search starts with this many eigenpairs, and doubles it as needed.
_INITIAL_N_EIGENPAIRS = 128
#: The ridge penalty of the regression that refines the assignment.
_RIDGE_PENALTY = 0.3
#: The maximum number of those refinements.
_MAX_REFINEMENTS = 3


def cluster_spectrally(
    similarity: SimilarityOperator, n_clusters: int, is_signed: bool
) -> Ints:
    """Return the labels of exactly ``min(n_clusters, n_features)`` clusters."""
    if n_clusters >= similarity.n_features:
        return np.arange(similarity.n_features)
    eigenpairs = similarity.compute_eigenpairs(_count_required_eigenpairs(n_clusters))
    assignment = _assign_features(similarity, *eigenpairs, n_clusters, is_signed)
    return renumber_labels(assignment.labels)


def compute_directions(
    similarity: SimilarityOperator, n_clusters: int, is_signed: bool
) -> Floats:
    """Return unit vectors whose cosines are the correlations without unique variance.

    Unless ``is_signed``, they are oriented so that similar features agree.
    """
    eigenvalues, eigenvectors = similarity.compute_eigenpairs(
        _count_required_eigenpairs(n_clusters)
    )
    embedding = _weight_eigenvectors(eigenvalues, eigenvectors, n_clusters)
    directions = normalize_rows(embedding * np.sqrt(eigenvalues[: embedding.shape[1]]))
    if is_signed:
        return directions
    assignment = _assign_features(
        similarity, eigenvalues, eigenvectors, n_clusters, is_signed
    )
    centers = normalize_rows(assignment.signed_indicators.T @ directions)
    center_signs = np.ones(n_clusters)
    for label in range(1, n_clusters):
        cosines = centers[:label] @ centers[label] * center_signs[:label]
        center_signs[label] = np.copysign(1, cosines[np.abs(cosines).argmax()])
    return directions * (assignment.signs * center_signs[assignment.labels])[:, None]


def cluster_automatically(
    similarity: SimilarityOperator, null_model: NullModel, is_signed: bool
) -> Ints:
    """Select n_clusters and return the labels. Unrelated features are singletons."""
    n_samples, is_n_samples_known = null_model.n_samples, null_model.sample is not None
    spectral_fraction = null_model.compute_spectral_fraction()
    n_features = similarity.n_features
    n_requested = _INITIAL_N_EIGENPAIRS
    while True:
        eigenvalues, eigenvectors = similarity.compute_eigenpairs(n_requested)
        n_positive = len(eigenvalues)
        if not is_n_samples_known and n_positive < min(n_requested, n_features / 2):
            n_samples = min(n_samples, n_positive + 1)  # The rank is n_samples - 1.
        candidates = list_candidate_n_clusters(
            eigenvalues,
            eigenvectors,
            n_samples * spectral_fraction,
            similarity.is_signed,
        )
        if not candidates:
            return np.arange(n_features)
        n_required = _count_required_eigenpairs(2 * candidates[0])
        if n_positive < n_requested or n_required <= n_requested:
            break
        n_requested *= 2

    # Each end of an axis may be a cluster, so the signs are separated last.
    n_clusters = select_n_clusters(candidates, eigenvalues, eigenvectors)
    assignment = _assign_features(
        similarity, eigenvalues, eigenvectors, n_clusters, is_signed=False
    )
    labels = 2 * assignment.labels + (is_signed & (assignment.signs < 0))
    is_member, p_values = _test_membership(
        similarity, assignment, null_model, n_samples
    )
    # A cluster needs one highly significant member. Otherwise a few false discoveries,
    # for example at the negative end of an axis, would form a cluster.
    is_member &= np.isin(
        labels, labels[is_member & (p_values * len(labels) <= ALPHA**2)]
    )
    return renumber_labels(np.where(is_member, labels, -1 - np.arange(len(labels))))


def _count_required_eigenpairs(n_clusters: int) -> int:
    """Return the dimension of the embedding, plus one for the baseline eigenvalue."""
    return int(EIGENVECTORS_PER_CLUSTER * n_clusters + 0.5) + 1


def _weight_eigenvectors(
    eigenvalues: Floats, eigenvectors: Floats, n_clusters: int
) -> Floats:
    """Return the embedding, in which eigenvectors near the baseline count less."""
    n_components = _count_required_eigenpairs(n_clusters) - 1
    baseline = eigenvalues[n_components] if n_components < len(eigenvalues) else 0.0
    component_weights = np.sqrt(
        (1 - baseline / eigenvalues[:n_components]).clip(TIE_TOLERANCE)
    )
    return eigenvectors[:, :n_components] * component_weights


def _assign_features(
    similarity: SimilarityOperator,
    eigenvalues: Floats,
    eigenvectors: Floats,
    n_clusters: int,
    is_signed: bool,
) -> Assignment:
    """Cluster the spectral embedding, and refine the result by ridge regression."""
    communalities = np.square(eigenvectors[:, :n_clusters]) @ eigenvalues[:n_clusters]
    assignment = cluster_directions(
        _weight_eigenvectors(eigenvalues, eigenvectors, n_clusters),
        select_seeds(communalities, n_clusters),
        n_clusters,
        is_signed,
    )

    # Regressing a feature on all pooled clusters at once removes what they have in
    # common. The feature's unique variance is subtracted from its own cluster.
    for _ in range(_MAX_REFINEMENTS):
        indicators = assignment.signed_indicators
        covariances = similarity.multiply_vectors(indicators)
        gram = indicators.T @ covariances
        scales = 1 / np.sqrt(gram.diagonal().clip(TIE_TOLERANCE))
        gram = gram * np.outer(scales, scales) + _RIDGE_PENALTY * np.eye(n_clusters)
        correlations = (
            covariances - (1 - communalities[:, None]) * indicators
        ) * scales
        updated = Assignment.from_scores(
            correlations @ np.linalg.pinv(gram, hermitian=True), is_signed
        )
        if updated.has_empty_cluster or (updated.labels == assignment.labels).all():
            break
        assignment = updated
    return assignment


def _test_membership(
    similarity: SimilarityOperator,
    assignment: Assignment,
    null_model: NullModel,
    n_samples: float,
) -> tuple[Bools, Floats]:
    """Test the correlation of each feature with the rest of its cluster.

    Return a mask of the significant features, and the p-values of the t test alone. The
    test runs twice: the second time, the cluster means exclude the first's failures.
    """
    n_features, n_clusters = assignment.affinities.shape
    assigned_entries = np.arange(n_features), assignment.labels
    is_member = np.ones(n_features, dtype=bool)
    for _ in range(2):
        indicators = assignment.signed_indicators * is_member[:, None]
        covariances = similarity.multiply_vectors(indicators)
        rest_covariances = covariances[assigned_entries] * assignment.signs - is_member
        variances = np.einsum("ij,ij->j", indicators, covariances)[assignment.labels]
        rest_variances = variances - is_member * (2 * rest_covariances + 1)
        correlations = np.where(
            rest_variances > TIE_TOLERANCE,
            rest_covariances / np.sqrt(rest_variances.clip(TIE_TOLERANCE)),
            0,
        )
        t_p_values, coincidence_p_values = null_model.test_memberships(
            correlations,
            assignment.labels,
            assignment.signs * is_member,
            variances,
            n_samples,
        )
        p_values = n_clusters * np.maximum(t_p_values, coincidence_p_values)
        is_member = adjust_p_values(p_values.clip(0, 1), n_features, "fdr_bh") <= ALPHA
    return is_member, n_clusters * t_p_values
