"""Reading a fitted estimator as a sequence of windows, and validating ``X`` against it.

A window has a network and, if it can be computed, a complete correlation matrix. A
filter or a ``BootstrapNetwork`` is a sequence of one window.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...network._centrality import compute_centrality
from ...resampling._windows import (
    Windows,
    convert_to_matrix_mapping,
    is_matrix_sequence,
)
from ...structure._structure import Structure, structure_of
from ...utils._categorical import ALL_KINDS
from ...utils._dataframes import get_column_names, take_columns, take_rows
from ...utils._pipeline import get_steps
from ...utils._types import Data, Floats
from ...utils._validation import TooFewSamplesError, validate_table
from .._estimators import compute_estimator_correlations, get_rolling_step

#: Above this n_nodes * n_edges, the shortest paths of the centralities are too slow.
_MAX_SHORTEST_PATH_COST = 3e8
#: Maximum difference between the correlation of an edge in the fit and in X: half a
#: unit of the third decimal, plus a margin for float32.
_CORRELATION_TOLERANCE = 5.1e-4

#: Both classes have the same methods, and these attributes:
#:
#: feature_names : Index of shape (n_features,)
#:     The union of the features of all windows.
#: last_network : Network
#:     The network of the last window.
#: edge_counts : ndarray of shape (n_windows,)
#:     The number of edges in each window.
#: edge_correlations : ndarray of shape (edge_counts.sum(),)
#:     The correlations of the edges of all windows.
#: summary : DataFrame with n_windows rows, or None
#:     The ``summary_`` of a ``RollingNetwork``.
type NetworkSequence = StaticSequence | RollingSequence


class StaticSequence:
    """The single network of a filter, or of a ``BootstrapNetwork`` on all samples."""

    summary = None

    def __init__(self, fitted: Any, X: Data | None) -> None:
        structure = structure_of(fitted)
        network = structure.require_network()
        edge_attributes = {"distance": network.distance} | network.extras
        if "reliability" in edge_attributes:
            # The bootstrap's statistics of each correlation, such as its interval.
            statistics = get_steps(fitted)[-1].edges_.filter(like="correlation_")
            edge_attributes |= dict(statistics.items())
        self.feature_names = structure.names
        self.last_network = replace(network, extras=edge_attributes)
        self.edge_counts = np.array([len(network.source)])
        self.edge_correlations = network.correlation
        self._structure = replace(structure, network=self.last_network)
        self._fitted, self._X = fitted, X

    def collect_centralities(self) -> dict[str, Floats]:
        """Return the centralities by name, each of shape (1, n_features).

        For a network above ``_MAX_SHORTEST_PATH_COST``, only strength is computed.
        """
        network = self.last_network
        if network.size * len(network.source) > _MAX_SHORTEST_PATH_COST:
            return {"strength": network.sparse(network.strength).sum(axis=0)[None]}
        centralities = compute_centrality(network)._asdict()
        return {name: values[None] for name, values in centralities.items()}

    def iter_windows(self) -> Iterator[tuple[Structure, Floats | None]]:
        """Yield the structure and its correlation matrix, which is None without X."""
        yield self._structure, _compute_heatmap(self._fitted, self._structure, self._X)


class RollingSequence:
    """The networks of a ``RollingNetwork``, or of a ``Pipeline`` that ends in one."""

    def __init__(self, fitted: Any, X: Data | None) -> None:
        *self._transformers, self._rolling = get_steps(fitted)
        self._X = X
        self.summary = self._rolling.summary_
        last_estimator = self._rolling.at(self.summary.index[-1])
        self.last_network = structure_of(last_estimator).require_network()
        self.feature_names = self._rolling.centrality_.index.unique("node")
        self.edge_counts = self.summary["n_edges"].to_numpy()
        self.edge_correlations = self._rolling.edges_["correlation"].to_numpy()

    def collect_centralities(self) -> dict[str, Floats]:
        """Return the centralities by name, each of shape (n_windows, n_features).

        A feature that is absent from a window has NaN there.
        """
        frame, names = self._rolling.centrality_, self.feature_names
        times = self.summary.index.to_flat_index()
        window_indices = times.get_indexer(frame.index.get_level_values("time"))
        node_indices = names.get_indexer(frame.index.get_level_values("node"))
        values = np.full((frame.shape[1], len(times), len(names)), np.nan)
        values[:, window_indices, node_indices] = frame.to_numpy(float).T
        return dict(zip(frame.columns, values, strict=True))

    def iter_windows(self) -> Iterator[tuple[Structure, Floats | None]]:
        """Yield each window's structure and matrix, reindexed to ``feature_names``.

        The correlation matrix is None if the window's input is not available.
        """
        for time, X in zip(self.summary.index, self._iter_inputs(), strict=True):
            estimator = self._rolling.at(time)
            structure = structure_of(estimator)
            network = structure.require_network()
            # Other edge attributes are dropped to limit the size of the page.
            is_precomputed = structure.settings.distance == "precomputed"
            attributes = {"distance": network.distance} if is_precomputed else {}
            structure = replace(structure, network=replace(network, extras=attributes))
            try:
                matrix = _compute_heatmap(estimator, structure, X, is_subsample=True)
            except ValueError as error:
                error.add_note(f"The error occurred in the window at {time}.")
                raise
            if matrix is not None:
                matrix = _expand_matrix(matrix, structure.names, self.feature_names)
            yield structure.on(self.feature_names), matrix

    def _iter_inputs(self) -> Iterator[Data | None]:
        """Iterate over each window's samples or matrix, or None if not available."""
        rolling, X, times = self._rolling, self._X, self.summary.index
        if X is None:
            return map(rolling.rows_at, times)
        if self._transformers:
            X = _select_fitted_features(self._transformers[0], X)
        for transformer in self._transformers:
            X = transformer.transform(X)
        if is_matrix_sequence(X):
            X = convert_to_matrix_mapping(X)
            matrices = pd.Series(list(X.values()), pd.Index(list(X)))
            is_present = times.isin(matrices.index)
            if is_present.all():
                return iter(matrices.loc[times])
            received = f"no matrix for {times[~is_present].tolist()[0]!r}"
        elif rolling.window is None:
            received = "a single table instead of a matrix per window"
        else:
            windows = Windows(rolling, X, None, None)
            if len(windows.times) == len(times):
                return map(windows.get_raw_window, range(len(times)))
            received = f"{len(windows.times):,}"
        raise ValueError(
            f"X must contain the {len(times):,} fitted windows; got {received}. Pass "
            "the X that was passed to fit, or X=None."
        )


def read_network_sequence(fitted: Any, X: Data | None) -> NetworkSequence:
    """Wrap a fitted estimator as a sequence of windows.

    No correlation matrix is computed, and ``X`` is not validated, until
    ``iter_windows`` is called.
    """
    if get_rolling_step(fitted) is None:
        return StaticSequence(fitted, X)
    return RollingSequence(fitted, X)


def _compute_heatmap(
    estimator: Any, structure: Structure, X: Data | None, *, is_subsample: bool = False
) -> Floats | None:
    """Compute the correlation matrix of ``X`` as in the fit; None if ``X`` is None.

    ``is_subsample`` states that ``X`` is a rolling window, which is not checked for
    resemblance to a malformed correlation matrix. Raises ValueError if the matrix
    contradicts the edges of ``structure``.
    """
    if X is None:
        return None
    network = structure.require_network()
    matrix = np.full((network.size, network.size), np.nan)
    # A window with too few samples has no edges, and its matrix stays NaN.
    with suppress(TooFewSamplesError):
        X = _select_fitted_features(estimator, X, is_subsample)
        sample_weight = structure.weights
        if sample_weight is not None and _is_matrix_input(X, is_subsample):
            sample_weight = None
        matrix = np.array(
            compute_estimator_correlations(
                estimator, X, sample_weight, is_subsample=is_subsample
            )
        )
    _check_edge_correlations(matrix, structure)
    # A difference within the tolerance could still change the last displayed digit,
    # and the heatmap must show the same values as the network.
    matrix[network.source, network.target] = network.correlation
    matrix[network.target, network.source] = network.correlation
    return matrix


def _is_matrix_input(X: Data, is_subsample: bool) -> bool:
    """Return whether ``X`` is a precomputed matrix rather than samples."""
    return validate_table(
        X, "observations_or_matrix", ALL_KINDS, is_subsample=is_subsample
    ).is_matrix


def _select_fitted_features(
    estimator: Any, X: Data, is_subsample: bool = False
) -> Data:
    """Select the columns of ``X`` that were seen in ``fit``, in the order of ``fit``.

    The rows of a precomputed matrix are selected too. ``X`` is returned unchanged if
    its columns cannot all be matched by name.
    """
    first_step, input_names = get_steps(estimator)[0], get_column_names(X)
    fitted_names = getattr(
        first_step, "names_in_", getattr(first_step, "feature_names_in_", None)
    )
    if fitted_names is None or input_names is None or not input_names.is_unique:
        return X
    indices = input_names.get_indexer(fitted_names)
    if (indices < 0).any() or np.array_equal(indices, np.arange(len(input_names))):
        return X
    if np.shape(X)[0] == len(input_names) and _is_matrix_input(X, is_subsample):
        X = take_rows(X, indices)
    return take_columns(X, indices)


def _check_edge_correlations(matrix: Floats, structure: Structure) -> None:
    """Raise ValueError unless ``matrix`` has the fitted correlation at every edge."""
    network = structure.require_network()
    actual = matrix[network.source, network.target]
    errors = np.nan_to_num(np.abs(actual - network.correlation), nan=np.inf)
    n_mismatches = np.count_nonzero(errors > _CORRELATION_TOLERANCE)
    if n_mismatches:
        edge = errors.argmax()
        endpoints = [network.source[edge], network.target[edge]]
        source_name, target_name = structure.names[endpoints].tolist()
        raise ValueError(
            f"X contradicts {n_mismatches:,} of the {len(errors):,} fitted edges: the "
            f"correlation of {source_name!r} and {target_name!r} is "
            f"{network.correlation[edge]:.4f} in the fit, but {actual[edge]:.4f} in X. "
            "Pass the X that was passed to fit, or X=None."
        )


def _expand_matrix(matrix: Floats, names: pd.Index, all_names: pd.Index) -> Floats:
    """Reindex a square matrix from ``names`` to their superset, filling with NaN."""
    if names.equals(all_names):
        return matrix
    indices = all_names.get_indexer(names)
    expanded = np.full((len(all_names), len(all_names)), np.nan)
    expanded[np.ix_(indices, indices)] = matrix
    return expanded
