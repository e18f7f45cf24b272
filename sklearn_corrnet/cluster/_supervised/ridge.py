"""Ridge regression on reductions: cross-validation, and forward selection of splits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from ...utils._labels import build_membership_matrix
from ...utils._threads import CHUNK_ENTRIES, generate_slices
from ...utils._types import Bools, Floats, Ints
from .data import ValidationData
from .refinement import Refinements

#: For features of length 1.
PENALTIES = np.logspace(-7, 2, 13)
#: A feature with a smaller squared length is constant up to rounding.
_MIN_SQUARED_NORM = 1e-16


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training rows of one fold, as a weighted least-squares problem.

    If there are more rows than features, they are replaced by the equivalent
    ``n_features`` rows of the Gram matrix's square root. Otherwise ``design`` is shared
    by all folds, and held-out rows have the weight 0.

    Attributes
    ----------
    design : ndarray of shape (n_features, n_rows)
    responses : ndarray of shape (n_responses, n_rows)
        Already centered and weighted.
    sqrt_weights : ndarray of shape (n_rows,)
    intercept : ndarray of shape (n_rows,)
        The weighted constant with length 1, or 0 if the design is centered.
    feature_means : ndarray of shape (n_features,)
    """

    design: Floats
    responses: Floats
    sqrt_weights: Floats
    intercept: Floats
    feature_means: Floats

    @classmethod
    def from_rows(cls, data: ValidationData, rows: Ints) -> Self:
        """Return the problem of some rows of ``data``."""
        features, weights = data.features, np.zeros(len(data.weights))
        weights[rows] = data.weights[rows]
        sqrt_weights, fractions = np.sqrt(weights), weights / weights.sum()
        means = features @ fractions
        responses = (
            data.responses - (data.responses @ fractions)[:, None]
        ) * sqrt_weights
        if len(rows) < 2 * len(features):
            return cls(features, responses, sqrt_weights, np.sqrt(fractions), means)

        gram = np.zeros((len(features), len(features)))
        for batch in generate_slices(
            len(rows), max(CHUNK_ENTRIES // len(features), 1024)
        ):
            block = features.take(rows[batch], axis=1) - means[:, None]
            block *= sqrt_weights[rows[batch]]
            gram += block @ block.T
        # Far below the smallest penalty, the jitter only makes the factor exist.
        gram.flat[:: len(gram) + 1] += 1e-12 * (1 + gram.diagonal())
        factor = np.linalg.cholesky(gram)
        products = features @ (responses * sqrt_weights).T
        responses = solve_triangular(factor, products, lower=True, check_finite=False).T
        return cls(factor, responses, np.ones(len(gram)), np.zeros(len(gram)), means)

    def center(self, vectors: Floats) -> Floats:
        """Weight and center some combinations of the rows of ``design``, in place."""
        if self.intercept.any():
            vectors *= self.sqrt_weights
            for batch in generate_slices(
                len(vectors), CHUNK_ENTRIES // vectors.shape[1]
            ):
                vectors[batch] -= np.outer(
                    vectors[batch] @ self.intercept, self.intercept
                )
        return vectors

    def correlate(self, centered: Floats) -> Floats:
        """Return the products of some centered vectors with all centered features."""
        return (centered * self.sqrt_weights) @ self.design.T


class RidgePath:
    """The test predictions of a fold's ridge regression, for any penalty."""

    def __init__(
        self, data: ValidationData, training: TrainingSet, labels: Ints, test: Ints
    ) -> None:
        membership = build_membership_matrix(labels)
        pooled = training.center(membership @ training.design)
        squared_norms = np.einsum("ij,ij->i", pooled, pooled)
        scales = (
            np.where(squared_norms > _MIN_SQUARED_NORM, squared_norms, np.inf) ** -0.5
        )
        pooled *= scales[:, None]
        held_out = membership @ data.features.take(test, axis=1)
        held_out -= (membership @ training.feature_means)[:, None]
        held_out *= scales[:, None]

        if len(pooled) <= np.count_nonzero(training.sqrt_weights):
            eigenvalues, vectors = np.linalg.eigh(pooled @ pooled.T)
            self._projections = training.responses @ pooled.T @ vectors
            self._held_out = vectors.T @ held_out
        else:
            is_training = training.sqrt_weights > 0
            eigenvalues, vectors = np.linalg.eigh(
                (pooled.T @ pooled)[is_training][:, is_training]
            )
            self._projections = training.responses[:, is_training] @ vectors
            self._held_out = vectors.T @ (pooled.T @ held_out)[is_training]
        self._eigenvalues = eigenvalues.clip(0)

    def predict(self, penalty: float) -> Floats:
        """Return the predictions without intercept, of shape (n_responses, n_test)."""
        return (self._projections / (self._eigenvalues + penalty)) @ self._held_out


def select_linear_splits(
    training: TrainingSet,
    refinements: Refinements,
    selected: Bools,
    n_splits: int,
    penalty: float,
    response_weights: Floats,
) -> Ints:
    """Return up to ``n_splits`` nodes, each of which lowers the ridge objective most.

    With G the Gram matrix plus the penalty, a reduction confines the coefficients to
    the span of its clusters' indicator vectors. We keep G times a G-orthonormal basis
    of that span. A step then costs one product with the design, and the gains of all
    nodes follow from cumulative sums over the features.
    """
    labels = refinements.compute_labels(selected)
    responses = training.responses * np.sqrt(response_weights)[:, None]
    basis, gradients = _orthonormalize(
        training, labels, responses[response_weights > 0], penalty
    )
    gradients = refinements.sum_over_nodes(gradients)
    # The squared G-norm of each node's indicator vector outside the span.
    norms = penalty * (refinements.stops - refinements.starts)
    norms += _compute_node_norms(refinements, training.design, training.sqrt_weights)
    means = training.correlate(training.intercept[None])[0]
    norms -= refinements.sum_over_nodes(means) ** 2
    norms -= _compute_node_norms(refinements, basis.T, np.ones(len(basis)))

    n_basis, basis = len(basis), np.vstack([basis, np.empty((n_splits, len(labels)))])
    is_open = refinements.is_candidate & ~selected
    nodes: list[int] = []
    while len(nodes) < n_splits and is_open.any():
        # A node that is not in the span yet has at least this norm.
        norms = np.maximum(norms, penalty / 2)
        gains = np.einsum("ij,ij->i", gradients, gradients) / norms
        node = int(np.argmax(np.where(is_open, gains, -1)))
        is_open[node] = False
        members = slice(refinements.starts[node], refinements.stops[node])
        if not _split_off(labels, members):
            continue
        nodes.append(node)

        total = training.center(training.design[members].sum(axis=0, keepdims=True))
        vector = training.correlate(total)[0]
        vector -= basis[:n_basis, members].sum(axis=1) @ basis[:n_basis]
        vector[members] += penalty
        basis[n_basis] = vector / np.sqrt(norms[node])
        overlaps = refinements.sum_over_nodes(basis[n_basis])
        gradients -= np.outer(overlaps, gradients[node] / np.sqrt(norms[node]))
        norms -= overlaps**2
        n_basis += 1
    return np.array(nodes, dtype=np.intp)


def _orthonormalize(
    training: TrainingSet, labels: Ints, responses: Floats, penalty: float
) -> tuple[Floats, Floats]:
    """Return G times a reduction's basis, and X's products with its residuals."""
    pooled = training.center(build_membership_matrix(labels) @ training.design)
    kept = np.flatnonzero(labels >= 0)
    products = training.correlate(pooled)
    products[labels[kept], kept] += penalty
    gram = pooled @ pooled.T + penalty * np.diag(np.bincount(labels[kept]))
    inverse_factor = np.linalg.inv(np.linalg.cholesky(gram))
    basis, explained = (
        inverse_factor @ products,
        inverse_factor @ (pooled @ responses.T),
    )
    return basis, training.correlate(responses).T - basis.T @ explained


def _compute_node_norms(
    refinements: Refinements, vectors: Floats, scales: Floats
) -> Floats:
    """Return the squared length of the sum of each node's vectors, times ``scales``."""
    norms = np.zeros(len(refinements.starts))
    for batch in generate_slices(
        vectors.shape[1], max(CHUNK_ENTRIES // len(vectors), 8)
    ):
        sums = refinements.sum_over_nodes(vectors[:, batch] * scales[batch])
        norms += np.einsum("ij,ij->i", sums, sums)
    return norms


def _split_off(labels: Ints, members: slice) -> bool:
    """Give a range of features a new label in place, and return whether that adds one.

    Clusters that were split off earlier lie entirely inside or outside the range, so
    only the outermost one can be divided.
    """
    totals = np.bincount(labels + 1)
    inside = np.bincount(labels[members] + 1, minlength=len(totals))
    is_divided = (inside > 0) & (inside < totals)
    is_divided[0] = inside[0] > 0  # The dropped features.
    if np.count_nonzero(is_divided) != 1:
        return False
    labels[members][is_divided[labels[members] + 1]] = len(totals) - 1
    return True
