"""The result of a fit, and the functions that get it from an estimator or Pipeline."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from ..correlation._base import BaseCorrelation
from ..correlation._settings import Settings, compute_correlations, validate_input
from ..utils._dataframes import check_feature_names
from ..utils._estimator import accepts_table
from ..utils._pipeline import get_steps, is_matrix_transformer
from ..utils._types import Bools, Data, Floats
from ._network import Network
from ._partition import Partition


@dataclass(frozen=True, eq=False)
class Structure:
    """The result of a fit: a network, a partition or a full correlation matrix.

    Any estimator whose method ``structure()`` returns an instance works with the plots,
    the resamplers and the metrics.

    Attributes
    ----------
    names : Index of shape (n_features,)
        The feature names, or else the feature indices.
    settings : Settings
        The values of ``distance``, ``theta`` and related parameters during the fit.
    measure : BaseCorrelation or None
        The correlation measure, or None if the input was a precomputed matrix.
    network : Network or None
    partition : Partition or None
    matrix : ndarray of shape (n_features, n_features) or None
    kept : ndarray of shape (n_features,) or None
        The mask of the features that a selector selects.
    co_occurrence : ndarray of shape (n_features, n_features) or None
        The fraction of resamples in which two features are in the same cluster.
    stability : ndarray of shape (n_clusters,) or None
        The stability of each cluster under resampling, from 0 to 1.
    weights : ndarray of shape (n_samples,) or None
        The sample weights with which a network or a matrix was computed.
    """

    names: pd.Index
    settings: Settings
    measure: BaseCorrelation | None = None
    network: Network | None = None
    partition: Partition | None = None
    matrix: Floats | None = None
    kept: Bools | None = None
    co_occurrence: Floats | None = None
    stability: Floats | None = None
    weights: Floats | None = None

    def require_network(self) -> Network:
        """Return ``network``, or raise ``ValueError`` if it is None."""
        if self.network is None:
            raise ValueError(
                "This operation needs a filter, or a Pipeline that ends in one; got an "
                "estimator that has no network."
            )
        return self.network

    def require_partition(self) -> Partition:
        """Return ``partition``, or raise ``ValueError`` if it is None."""
        if self.partition is None:
            raise ValueError(
                "This operation needs a CorrelationClustering, or a Pipeline that ends "
                "in one; got an estimator that has no clusters."
            )
        return self.partition

    def clusters(self) -> dict[int, list[Any]]:
        """Return the feature names of each cluster, by cluster label."""
        names = self.names.tolist()
        return {
            label: [names[index] for index in indices.tolist()]
            for label, indices in enumerate(self.require_partition().members())
        }

    def links(self, left: slice, right: slice) -> Bools:
        """Return the mask of the pairs that are edges, or are in the same cluster.

        ``left`` and ``right`` are the rows and the columns of a tile on or above the
        diagonal. Only the entries above the diagonal are meaningful.
        """
        return (self.network or self.require_partition()).links(left, right)

    def correlations(self, X: Data | None = None, sample_weight: Data = None) -> Floats:
        """Return the correlation matrix of ``X``, or the correlations of the fit.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features), optional
            The data on which to compute the measure of the fit. Without it, the result
            is ``matrix``, or else the correlations on the edges and NaN off them.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        if X is not None:
            self.settings.check_not_precomputed("A heatmap")
            table = validate_input(X, self.settings, sample_weight)
            return compute_correlations(table, self.settings).to_dense_array(1.0)
        if self.matrix is not None:
            return self.matrix
        if self.network is None:
            raise ValueError(
                "A clusterer does not store its correlations, so pass X; got X=None."
            )
        matrix = self.network.dense(self.network.correlation, np.nan)
        np.fill_diagonal(matrix, 1)
        return matrix

    def on(self, names: pd.Index) -> Self:
        """Reindex the network and the partition to ``names``, a superset of features.

        Unless the names are equal, ``matrix``, ``kept`` and ``co_occurrence`` are
        dropped.
        """
        if self.names is names or self.names.equals(names):
            return self
        new_indices = names.get_indexer(self.names)
        return replace(
            self,
            names=names,
            network=self.network and self.network.moved(new_indices, len(names)),
            partition=self.partition and self.partition.moved(new_indices, len(names)),
            matrix=None,
            kept=None,
            co_occurrence=None,
        )


def structure_of(estimator: Any) -> Structure:
    """Return the structure of a fitted estimator, or of the final step of a Pipeline.

    If the final step received an array, the feature names come from the preceding
    steps. If it received a correlation matrix from a preceding step, ``measure`` and
    ``weights`` are those of that step.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator with a method ``structure()``, or a Pipeline that ends in
        one. It may be frozen.

    Returns
    -------
    Structure
    """
    *transformers, final_step = get_steps(estimator)
    structure = get_final_step(final_step).structure()
    if not transformers:
        return structure
    if structure.measure is None and hasattr(transformers[-1], "structure"):
        upstream = structure_of(make_pipeline(*transformers))
        structure = replace(
            structure, measure=upstream.measure, weights=upstream.weights
        )
    if getattr(final_step, "names_in_", None) is None and all(
        hasattr(step, "get_feature_names_out") for step in transformers
    ):
        names = _get_transformed_names(transformers)
        if len(structure.names) < len(names):  # The final step dropped some features.
            names = names[structure.names]
        structure = replace(structure, names=names)
    return structure


def get_final_step(estimator: Any, parameter_name: str = "estimator") -> Any:
    """Return the estimator, or a Pipeline's final step, if it has ``structure()``.

    Otherwise raise a ``ValueError`` that names ``parameter_name``.
    """
    step = get_steps(estimator)[-1]
    if not hasattr(step, "structure"):
        raise ValueError(
            f"{parameter_name} must be a filter, a CorrelationClustering, a "
            f"ClusterSelector, or a Pipeline that ends in one; got {estimator!r}."
        )
    return step


def transform_to_final_step(
    estimator: Any, X: Data, is_subsample: bool = False
) -> Data:
    """Transform ``X`` with all but the last step, and check it against that step.

    ``is_subsample`` is passed to ``validate_table`` for the steps that detect matrices.
    """
    *transformers, final_step = get_steps(estimator)
    for step in transformers:
        if is_matrix_transformer(step) and accepts_table(step, "transform"):
            check_feature_names(step, X)
            X = step._validate_fit_input(X, is_subsample=is_subsample)
        X = step.transform(X)
    check_feature_names(final_step, X)
    return X


def align_structures(structures: list[Structure]) -> list[Structure]:
    """Reindex structures to the union of their features, in order of appearance."""
    names = structures[0].names
    for structure in structures:
        if not (structure.names is names or structure.names.equals(names)):
            names = names.append(structure.names[~structure.names.isin(names)])
    return [structure.on(names) for structure in structures]


def _get_transformed_names(steps: list[Any]) -> pd.Index:
    """Return the output feature names of consecutive transformers.

    Features without names get their input indices, because their output indices would
    vary between fits if a step selects features.
    """
    names = pd.Index(make_pipeline(*steps).get_feature_names_out().tolist())
    index_by_name = {f"x{index}": index for index in range(steps[0].n_features_in_)}
    if not hasattr(steps[0], "feature_names_in_") and names.isin(index_by_name).all():
        return names.map(index_by_name)
    return names
