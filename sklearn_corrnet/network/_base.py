"""The base class of the filters, and the interface shared by all network estimators."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
lazy import networkx as nx

from ..correlation._distances import Distances
from ..correlation._settings import (
    compute_correlations,
    compute_distances,
    validate_input,
)
from ..structure._base import StructureEstimator, substitute_shared_docs
from ..structure._network import Network
from ..structure._structure import Structure
from ..utils._conversion import make_sample_weight_kwargs
from ..utils._estimator import accepts_table
from ..utils._parameters import check_option, is_auto
from ..utils._tiled_matrix import TiledMatrix, check_matrix_memory
from ..utils._types import Data, Floats
from ..utils._validation import Table
from ._adjacent_steps import (
    check_no_supervised_successor,
    receives_partial_correlations,
)
from ._centrality import compute_centrality, summarize_network
from ._edges import Selection, build_edge_table, build_network, build_networkx_graph


class NetworkMixin(ABC):
    """Mixin for estimators whose result is a network, however it is computed.

    A subclass implements ``structure``, and calls ``_reset_network`` in ``fit``.

    Attributes
    ----------
    edges_ : DataFrame
        ``source, target, correlation, distance``, sorted by increasing distance.
    adjacency_ : csr_array of shape (n_features, n_features)
        The edges' correlations, symmetric.
    graph_ : networkx.Graph
        All nodes, and the edges with their attributes.
    """

    @abstractmethod
    def structure(self) -> Structure:
        """Return the fitted network, with the names of its nodes."""

    @cached_property
    def edges_(self) -> pd.DataFrame:
        """The table of edges, sorted by increasing distance."""
        return build_edge_table(self.structure().names, [self._network])

    @cached_property
    def adjacency_(self) -> csr_array:
        """The symmetric sparse matrix of the edges' correlations."""
        return self._network.sparse(self._network.correlation)

    @cached_property
    def graph_(self) -> nx.Graph:
        """The network as a networkx graph."""
        return build_networkx_graph(self.structure().names, self._network)

    def centrality(self, path_length: str = "auto") -> pd.DataFrame:
        """Return the centralities of the nodes.

        Parameters
        ----------
        path_length : {"auto", "distance", "inverse"}, default="auto"
            The length of an edge in shortest paths: max(distance, 1e-9), or
            1 / abs(correlation) as in R's qgraph. "auto" is "inverse" for partial
            correlations, whose distances are all near 1, and otherwise "distance".

        Returns
        -------
        DataFrame of shape (n_features, 7)
            ``degree`` counts edges and ``strength`` sums their abs(correlation), which
            also weights ``eigenvector`` (that of the leading component, 0 elsewhere).
            ``betweenness`` and ``closeness`` are normalized as in networkx.
            ``eccentricity`` counts hops. ``expected_influence`` sums the edges'
            correlations with their signs.
        """
        check_option("path_length", path_length, ["auto", "distance", "inverse"])
        names = self.structure().names
        with self._configure_execution():
            centrality = compute_centrality(self._network, path_length)
        return pd.DataFrame(centrality._asdict(), index=names)

    def summary(self) -> pd.Series:
        """Return summary statistics of the whole network.

        Returns
        -------
        Series
            ``n_nodes`` (those not isolated), ``n_edges``, ``total_distance``,
            ``mean_distance``, ``diameter`` in hops, and ``mean_betweenness``,
            ``mean_closeness`` and ``mean_eigenvector`` over those nodes.
        """
        with self._configure_execution():
            centrality = compute_centrality(self._network)
            summary = summarize_network(self._network, centrality)
        return pd.Series(summary._asdict(), dtype=float)

    @property
    def _network(self) -> Network:
        return self.structure().require_network()

    def _configure_execution(self) -> AbstractContextManager[object]:
        """Return the context in which computations run; by default, an empty one."""
        return nullcontext()

    def _reset_network(self) -> None:
        """Discard the attributes that were computed lazily from an earlier fit."""
        for name in "edges_", "adjacency_", "graph_":
            vars(self).pop(name, None)


@substitute_shared_docs
class BaseFilter(StructureEstimator, NetworkMixin):
    """Base class of the filters, which select pairs of features as edges.

    A subclass implements ``select``. Its ``__init__`` may accept any of the
    parameters below; the rest keep their defaults.

    Parameters
    ----------
    {filter_distance}
    {correlation}
    {theta_and_bins}
    {min_periods_and_execution}

    Attributes
    ----------
    {network}

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_corrnet import BaseFilter
    >>> class NearPairs(BaseFilter):
    ...     def select(self, distances):
    ...         return np.nonzero(distances.matrix() < 0.55)
    >>> len(NearPairs().fit(load_iris().data).edges_)
    2
    """

    distance: str = "auto"
    _outputs_matrix = True
    _reads_pairs_twice = False  # If true, the correlations are cached when they fit.

    def __init__(
        self,
        distance: str = "auto",
        *,
        correlation: Any = "auto",
        theta: float = 1.0,
        bins: Any = "auto",
        min_periods: float | str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.distance = distance
        self.correlation = correlation
        self.theta = theta
        self.bins = bins
        self.min_periods = min_periods
        self.n_jobs = n_jobs
        self.verbose = verbose

    @abstractmethod
    def select(self, distances: Distances) -> Selection:
        """Select the pairs of features that become edges.

        Parameters
        ----------
        distances : sklearn_corrnet.base.Distances
            The distances between the features.

        Returns
        -------
        source, target : array-like of int of shape (n_pairs,)
            The feature indices of the two ends, in any order. Duplicates, self-loops
            and undefined pairs are dropped.
        attributes : dict of array-like of shape (n_pairs,), optional
            Additional columns for ``edges_``.
        """

    def fit(self, X: Data, y: Any = None, sample_weight: Data = None) -> Self:
        """Build the network of the features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features, n_features)
            Observations, or a correlation matrix.
        y : Ignored
            Not used, present for API consistency by convention.
        sample_weight : array-like of shape (n_samples,), optional
            Supported for Pearson, Spearman, polychoric and their partial correlations.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._configure_execution():
            self._fit_table(self._validate_fit_input(X, sample_weight))
        return self

    def transform(self, X: Data) -> Data:
        """Return the correlations of ``X`` on the fitted edges.

        This matrix is rarely positive definite. For one that can be inverted, as for a
        portfolio, use ``NetworkCovariance``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features, n_features)
            Observations, or a correlation matrix.

        Returns
        -------
        ndarray or DataFrame of shape (n_features, n_features)
            The correlations, with 0 for pairs that are not edges and 1 on the diagonal.
        """
        settings = self.structure().settings
        settings.check_not_precomputed("transform")
        with self._configure_execution():
            table = validate_input(self._validate_new_correlation_input(X), settings)
            check_matrix_memory(table.n_columns, table.dtype)
            correlations = compute_correlations(table, settings)
            edge_correlations = correlations.compute_pairs(
                self._network.source, self._network.target
            )
        return self._build_filtered_matrix(table, edge_correlations)

    def fit_transform(self, X: Data, y: Any = None, sample_weight: Data = None) -> Data:
        """Fit, and return ``transform(X)`` without recomputing the correlations."""
        if not accepts_table(self):  # A subclass that overrides fit must have it run.
            fit_params = make_sample_weight_kwargs(sample_weight)
            return self.fit(X, y, **fit_params).transform(X)
        with self._configure_execution():
            table = self._validate_fit_input(X, sample_weight)
            self._build_settings().check_not_precomputed("transform")
            check_no_supervised_successor(self, table, y)
            check_matrix_memory(table.n_columns, table.dtype)
            self._fit_table(table)
        return self._build_filtered_matrix(table, self._network.correlation)

    def _fit_table(self, table: Table, y: Any = None) -> TiledMatrix:
        """Fit on validated input, and return its correlations."""
        self._structure, correlations = self._compute_structure(table, y)
        self._set_input_features(table)
        self._reset_network()
        return correlations

    def _compute_structure(self, table: Table, y: Any) -> tuple[Structure, TiledMatrix]:
        """Return the network and the correlations, without changing the estimator."""
        settings = self._build_settings()
        if receives_partial_correlations(self, table):
            distance = "absolute" if is_auto(self.distance) else settings.distance
            settings = replace(settings, distance=distance, is_input_partial=True)
        with self._configure_execution():
            distances = compute_distances(validate_input(table, settings), settings)
            edge_distances = (
                distances.buffered() if self._reads_pairs_twice else distances
            )
            selection = self.select(edge_distances.discounted())
            network = build_network(edge_distances, selection)
        structure = Structure(
            table.names,
            settings,
            distances.measure,
            replace(network, is_partial=True) if settings.is_partial else network,
            weights=table.sample_weight,
        )
        return structure, distances.source

    def _build_filtered_matrix(self, table: Table, edge_correlations: Floats) -> Data:
        """Build the output of ``transform`` from the correlations of the edges."""
        matrix = self._network.dense(edge_correlations, 0.0, table.dtype)
        np.fill_diagonal(matrix, 1)
        return self._wrap_matrix(table, matrix)
