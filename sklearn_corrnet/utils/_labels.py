"""Operations on arrays of cluster labels, in which -1 means unassigned."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from ._types import Floats, Ints


def intersect_labels(first_labels: Ints, second_labels: Ints) -> Ints:
    """Label the groups of features that have equal labels in both arrays.

    Here -1 is a label like any other.
    """
    return renumber_labels(first_labels * (second_labels.max() + 2) + second_labels + 1)


def renumber_labels(labels: Ints) -> Ints:
    """Renumber all labels, -1 included, as 0, 1, ... in order of first appearance."""
    _, first_indices, inverse = np.unique(
        labels, return_index=True, return_inverse=True
    )
    return np.argsort(np.argsort(first_indices))[inverse]


def group_indices_by_label(labels: Ints) -> list[Ints]:
    """Return the sorted indices of each label 0, 1, ..., omitting the label -1."""
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max(initial=-1) + 2))
    return [order[start:stop] for start, stop in pairwise(starts.tolist())]


def build_membership_matrix(
    labels: Ints, coefficients: Floats | None = None
) -> csr_array:
    """Build the (n_clusters, n_features) matrix that sums each cluster's features.

    Each feature is multiplied by its entry of ``coefficients``, by default 1.
    """
    indices = np.flatnonzero(labels >= 0)
    values = np.ones(len(indices)) if coefficients is None else coefficients[indices]
    shape = labels.max() + 1, len(labels)
    return csr_array((values, (labels[indices], indices)), shape)
