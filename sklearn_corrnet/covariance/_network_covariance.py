"""The Gaussian maximum likelihood covariance under a network's sparsity pattern."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import check_is_fitted

from ..correlation._base import CorrelationMatrix
from ..correlation._centering import Scaler
from ..correlation._distances import Distances
from ..correlation._pearson import Pearson
from ..correlation._sample import Sample
from ..correlation._settings import Settings
from ..network._base import NetworkMixin
from ..network._edges import build_network
from ..network._tmfg import TMFGFilter
from ..structure._structure import Structure, get_final_step, structure_of
from ..utils._categorical import NUMERIC_KINDS
from ..utils._conversion import validate_sample_weight
from ..utils._dataframes import format_names
from ..utils._estimator import TableEstimator
from ..utils._memory import check_memory
from ..utils._pipeline import fit_steps
from ..utils._threads import CHUNK_ENTRIES, generate_slices
from ..utils._types import Data, Floats
from ..utils._validation import MIN_SAMPLES, Table
from ._chordal import Completion, complete_chordal
from ._iterative import complete_iteratively

# The maximum abs(log10(std)), beyond which the covariance or precision could overflow.
_MAX_STD_EXPONENT = 140
# The peak bytes of a fit, for each entry of a matrix and for each edge.
_ENTRY_BYTES, _EDGE_BYTES = 3 * 8, 240


class NetworkCovariance(NetworkMixin, TableEstimator, EmpiricalCovariance):
    """The maximum likelihood Gaussian covariance whose inverse is 0 off a network.

    It equals the sample covariance (normalized by n_samples) on the edges and on the
    diagonal. It is positive definite even with more features than samples, so it can be
    inverted for portfolio optimization. On a chordal graph such as the TMFG it has a
    closed form, known as LoGo.

    With missing values, each edge has its pairwise-complete correlation, and each
    feature the variance of its observed values. A constant or entirely missing feature
    raises an error. In a window or a resample, it instead has NaN in ``covariance_``
    and 0 in ``precision_``, so a minimum-variance portfolio does not hold it.

    Parameters
    ----------
    filter : estimator, optional
        A filter, or a Pipeline that ends in one. It only selects the edges. By default
        ``TMFGFilter(distance="squared")``.

    Attributes
    ----------
    covariance_, precision_ : ndarray of shape (n_features, n_features)
        The estimated covariance matrix and its inverse.
    location_ : ndarray of shape (n_features,)
        The mean of each feature.
    shrinkage_ : ndarray of shape (n_features,)
        The shrinkage of each feature's correlations toward 0. It is 0 unless no
        positive definite matrix has those correlations, as with duplicated features.
    filter_ : estimator
        The fitted clone of ``filter``.
    edges_, adjacency_, graph_
        As for a filter: the edges of ``filter_``, with their Pearson correlations and
        Mantegna distances.

    References
    ----------
    Barfuss, Massara, Di Matteo and Aste, "Parsimonious modeling with information
    filtering networks", Physical Review E 94, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_corrnet import NetworkCovariance
    >>> fitted = NetworkCovariance().fit(load_wine().data)
    >>> print(np.count_nonzero(np.triu(fitted.precision_, 1)))
    33
    """

    # The parameters of EmpiricalCovariance, which its inherited methods read.
    store_precision = True
    assume_centered = False

    def __init__(self, filter: Any = None) -> None:
        self.filter = filter

    def fit(self, X: Data, y: Any = None, sample_weight: Data = None) -> Self:
        """Select the edges, and estimate the covariance.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Observations.
        y : array-like of shape (n_samples,), optional
            Passed to the filter.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._fit_table(self._validate_fit_input(X, sample_weight), y)
        return self

    def structure(self) -> Structure:
        """Return the fitted network, which plots, resamplers and metrics read.

        Returns
        -------
        sklearn_corrnet.base.Structure
        """
        check_is_fitted(self)
        return self._structure

    def score(self, X: Data, y: Any = None) -> float:
        """Compute the mean Gaussian log-likelihood of the samples in ``X``.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            A sample with missing values contributes the marginal likelihood of its
            observed values. One with no observed value is ignored.
        y : ignored

        Returns
        -------
        float
        """
        X_centered, precision = self._center_new_data(X)
        has_observed_value = ~np.isnan(X_centered).all(axis=1)
        squared_distances, log_determinants = _compute_likelihood_terms(
            X_centered, precision
        )
        deviances = squared_distances + log_determinants
        return float(-deviances[has_observed_value].mean() / 2)

    def mahalanobis(self, X: Data) -> Floats:
        """Compute the squared Mahalanobis distances of the samples in ``X``.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The distance of a sample with missing values is that of its observed values,
            under their marginal distribution.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return _compute_likelihood_terms(*self._center_new_data(X))[0]

    def _validate_fit_input(
        self, X: Data, sample_weight: Data = None, *, is_subsample: bool = False
    ) -> Table:
        """Validate the input, but keep the values of the samples that have weight 0.

        The steps of ``filter`` may accept neither ``sample_weight`` nor NaN.
        """
        table = super()._validate_fit_input(X, is_subsample=is_subsample)
        if sample_weight is None:
            return table
        sample_weight = validate_sample_weight(sample_weight, table.n_rows)
        return replace(table, sample_weight=sample_weight)

    def _fit_table(self, table: Table, y: Any = None) -> None:
        """Fit on validated input."""
        table.reject_columns(table.find_unsupported_columns(NUMERIC_KINDS))
        estimator = TMFGFilter("squared") if self.filter is None else self.filter
        get_final_step(estimator, "filter")  # Validates the parameter.
        _check_fit_memory(table.n_columns, n_edges=0)
        sample_weight = table.sample_weight
        sample = Sample.of(table.with_sample_weight(sample_weight), MIN_SAMPLES)
        scaler = Scaler.from_data(sample.held, sample.weights)
        _check_standard_deviations(scaler, table)

        self.filter_ = clone(estimator)
        unweighted = replace(table, sample_weight=None)
        fit_steps(self.filter_, unweighted, y, sample_weight, table.is_subsample)
        edges = structure_of(self.filter_).on(table.names).require_network()
        _check_fit_memory(table.n_columns, len(edges.source))

        correlations = CorrelationMatrix(Pearson(), sample)
        edge_correlations = correlations.compute_pairs(edges.source, edges.target)
        edges = replace(edges, correlation=np.nan_to_num(edge_correlations))
        completion = complete_chordal(edges) or complete_iteratively(
            edges, np.nan_to_num(correlations.to_dense_array(1.0), copy=False)
        )
        self._set_scaled_covariance(completion, scaler)

        selection = edges.source, edges.target, {"correlation": edge_correlations}
        network = build_network(Distances("mantegna", correlations), selection)
        self._structure = Structure(
            table.names,
            Settings(),
            correlations.measure,
            network,
            weights=sample_weight,
        )
        self._set_input_features(table)
        self._reset_network()

    def _set_scaled_covariance(self, completion: Completion, scaler: Scaler) -> None:
        """Scale ``completion`` in place to the features' units, and store it."""
        covariance, precision, self.shrinkage_ = completion
        n_features = len(covariance)
        for batch in generate_slices(n_features, CHUNK_ENTRIES // n_features):
            scale = np.outer(scaler.std[batch], scaler.std)
            covariance[batch] *= scale
            precision[batch] /= scale
        is_constant = ~scaler.is_nonconstant
        covariance[is_constant] = covariance[:, is_constant] = np.nan
        precision[is_constant] = precision[:, is_constant] = 0
        self.covariance_, self.precision_ = covariance, precision
        self.location_ = scaler.mean

    def _center_new_data(self, X: Data) -> tuple[Floats, Floats]:
        """Return the centered values and the precision of the features that vary."""
        X_centered = self._validate_new_data(X).values - self.location_
        if (is_nonconstant := self.precision_.diagonal() > 0).all():
            return X_centered, self.precision_
        block_index = np.ix_(is_nonconstant, is_nonconstant)
        return X_centered[:, is_nonconstant], self.precision_[block_index]


def _check_fit_memory(n_features: int, n_edges: int) -> None:
    """Raise ``MemoryError`` unless the matrices and the edges of a fit would fit."""
    check_memory(
        _ENTRY_BYTES * n_features**2 + _EDGE_BYTES * n_edges,
        f"The covariance of {n_features:,} columns",
        "Use fewer columns, or a filter with fewer edges.",
    )


def _check_standard_deviations(scaler: Scaler, table: Table) -> None:
    """Raise ``ValueError`` for features whose variance has no finite inverse."""
    if not (table.is_subsample or scaler.is_nonconstant.all()):
        raise ValueError(
            "These columns of X are constant or entirely missing, so they have no "
            f"variance to invert: {format_names(table.names[~scaler.is_nonconstant])}. "
            "Drop them."
        )
    is_out_of_range = np.abs(np.log10(scaler.std)) > _MAX_STD_EXPONENT
    if is_out_of_range.any():
        raise ValueError(
            f"The standard deviations of X must be in [1e-{_MAX_STD_EXPONENT}, "
            f"1e{_MAX_STD_EXPONENT}]. The variances of these columns, or their "
            "inverses, would overflow: "
            f"{format_names(table.names[is_out_of_range])}. Change their units."
        )


def _compute_likelihood_terms(
    X_centered: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Compute each sample's squared Mahalanobis distance and log det(2 pi covariance).

    Both are those of the marginal distribution of the sample's observed features, whose
    precision is the Schur complement of the missing features in ``precision``.
    """
    missing_mask = np.isnan(X_centered)
    X_centered = np.where(missing_mask, 0, X_centered)
    gradients = X_centered @ precision
    squared_distances = np.einsum("ij,ij->i", gradients, X_centered)
    n_observed = (~missing_mask).sum(axis=1)
    log_determinants = np.log(2 * np.pi) * n_observed - np.linalg.slogdet(precision)[1]
    for row in np.flatnonzero(missing_mask.any(axis=1)):
        is_missing = missing_mask[row]
        block = precision[np.ix_(is_missing, is_missing)]
        gradient = gradients[row, is_missing]
        squared_distances[row] -= gradient @ np.linalg.solve(block, gradient)
        log_determinants[row] += np.linalg.slogdet(block)[1]
    return squared_distances, log_determinants
