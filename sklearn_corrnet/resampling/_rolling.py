"""Networks and clusters on rolling windows of a time series."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ..network._centrality import Centrality
from ..network._edges import build_edge_table
from ..structure._structure import Structure, align_structures, get_final_step
from ..utils._estimator import TableEstimator
from ..utils._memory import check_memory
from ..utils._parameters import check_integer, check_real
from ..utils._time_index import find_last_index_at_or_before
from ..utils._types import MIN_DENOMINATOR, Data, Floats
from ._refit import generate_fit_batches, run_batches
from ._window_results import (
    WindowFitter,
    WindowResult,
    compute_edge_survival,
    match_labels_over_time,
)
from ._windows import MatrixSequence, Windows, is_matrix_sequence

# The peak bytes that a fit needs for each window, and for each node and edge in one.
_WINDOW_BYTES, _NODE_BYTES, _EDGE_BYTES = 2000, 150, 130
# The same for each feature in a window of a clusterer, which includes its tree.
_CLUSTERED_FEATURE_BYTES = 80


class RollingNetwork(TableEstimator):
    """Fit a filter or a clusterer on each trailing window of a time series.

    A window is labeled by its last row, and uses no later data. A window that would
    start before the first row is omitted. A feature with too few observed values in a
    window, such as a stock before its listing, is an isolated node or has the label -1
    in that window.

    Parameters
    ----------
    estimator : filter, clusterer or selector, or a Pipeline that ends in one
        The estimator that is cloned and fitted on each window.
    window : int, duration, "expanding" or None
        An int is a number of rows. A duration such as "180D", or a number of months
        such as "6ME" or "1YE", covers (end - window, end]. "expanding" covers all rows
        up to the end, and at least 20. With None, ``fit`` takes precomputed correlation
        matrices.
    step : int or frequency, default=1
        The number of rows (or matrices) between consecutive windows, counted backward
        from the last. With a frequency such as "ME", a window ends at the last row of
        each period, including an incomplete last period.
    halflife : float, optional
        The half-life, in rows, of exponential sample weights within each window.
    time_column : str, optional
        The column that contains the times, as an alternative to a pandas index.
    metrics : mapping of str to callable, optional
        Each function ``f(fitted, X_window)`` adds a column to ``summary_``.
    n_jobs : int, optional
        The number of joblib workers, which may be those of a Dask cluster.
    verbose : bool, default=False
        Whether to show a progress bar, which requires tqdm.

    Attributes
    ----------
    summary_ : DataFrame with a row per window
        For a filter: its ``summary()``, and ``edge_survival``, the fraction of the
        previous window's edges that remain. For a clusterer: ``n_nodes``,
        ``n_clusters``, and ``label_survival``, the fraction of the features clustered
        in both windows that keep their label.
    edges_ : DataFrame with a row per window and edge
        For a filter: ``time``, and the columns of each window's ``edges_``.
    centrality_ : DataFrame indexed by ``time`` and ``node``
        For a filter: each window's ``centrality()``.
    labels_ : DataFrame of shape (n_windows, n_features)
        For a clusterer: the cluster labels. A cluster has the label of its best match
        in the previous window, or a new label if it has no match.

    Examples
    --------
    >>> from sklearn_corrnet import MSTFilter, RollingNetwork
    >>> from sklearn_corrnet.datasets import make_hcbm
    >>> X, _ = make_hcbm(n_samples=100, n_features=12, random_state=0)
    >>> rolling = RollingNetwork(MSTFilter(), window=50, step=20).fit(X)
    >>> rolling.summary_.index.tolist(), len(rolling.at(79).edges_)
    ([59, 79, 99], 11)
    """

    def __init__(
        self,
        estimator: Any,
        *,
        window: Any,
        step: Any = 1,
        halflife: float | None = None,
        time_column: Any = None,
        metrics: Mapping[str, Callable[[Any, Data], Any]] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.window = window
        self.step = step
        self.halflife = halflife
        self.time_column = time_column
        self.metrics = metrics
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Data, y: Any = None, sample_weight: Data = None) -> Self:
        """Fit the estimator on every window.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features), or mapping
            Observations in ascending time order, of which a copy is stored for ``at``.
            The times are the index of a pandas DataFrame, or else the row numbers. With
            ``window=None``, a mapping of time to correlation matrix, or the stacked
            matrices from pandas' ``rolling().corr()``, ``ewm().corr()`` or
            ``groupby().corr()``; these are sorted by time.
        y : array-like of shape (n_samples,), optional
            Sliced with each window, and passed to the estimator.
        sample_weight : array-like of shape (n_samples,), optional
            Sliced with each window, and passed to each step that accepts it.

        Returns
        -------
        self
        """
        self._check_parameters(X, sample_weight)
        estimator = clone(self.estimator)
        windows = (
            MatrixSequence(self, X)
            if self.window is None
            else Windows(self, X, y, sample_weight)
        )
        last_table = windows.last_table
        fitter = WindowFitter(
            estimator,
            prototype=last_table.take_rows(slice(0)),
            metrics=dict(self.metrics or {}),
            store_estimators=self.window is None,
        )
        results = self._fit_windows(fitter, windows)

        self._delete_attributes("edges_", "centrality_", "labels_")
        if results[0].structure.network is not None:
            self._set_network_attributes(windows.times, results)
        else:
            structures = align_structures([result.structure for result in results])
            self._set_cluster_attributes(windows.times, structures)
        for index, name in enumerate(fitter.metrics):
            self.summary_[name] = [result.scores[index] for result in results]
        self._fitter = replace(fitter, metrics={})
        self._estimators = [result.fitted for result in results]
        self._windows = windows if isinstance(windows, Windows) else None
        self._set_input_features(last_table)
        return self

    def at(self, time: Any) -> Any:
        """Return the estimator fitted on the last window to end at or before ``time``.

        Parameters
        ----------
        time : label
            An entry of ``summary_.index``, or any date, which may be a string.

        Returns
        -------
        estimator
        """
        index = self._find_window_index(time)
        if (windows := self._windows) is None:
            return self._estimators[index]
        # Refitting is fast, and storing could take n_features**2 memory per window.
        return self._fitter.fit_window(windows.get_fit_input(index))

    def rows_at(self, time: Any) -> Data | None:
        """Return a copy of the rows of the last window to end at or before ``time``.

        Parameters
        ----------
        time : label
            An entry of ``summary_.index``, or any date, which may be a string.

        Returns
        -------
        ndarray or DataFrame of shape (n_window_samples, n_features), or None
            None if ``fit`` was given precomputed matrices.
        """
        index = self._find_window_index(time)
        return None if self._windows is None else self._windows.get_raw_window(index)

    def weights_at(self, time: Any) -> Floats | None:
        """Return the sample weights of the last window to end at or before ``time``.

        Parameters
        ----------
        time : label
            An entry of ``summary_.index``, or any date, which may be a string.

        Returns
        -------
        ndarray of shape (n_window_samples,), or None
            None if the window is unweighted.
        """
        index = self._find_window_index(time)
        if self._windows is None:
            return None
        return self._windows.get_fit_input(index).sample_weight

    def _find_window_index(self, time: Any) -> int:
        """Return the index of the last window that ends at or before ``time``."""
        check_is_fitted(self)
        times = self.summary_.index
        if (index := find_last_index_at_or_before(times, time)) < 0:
            raise KeyError(
                f"No window ends at or before time={time!r}. The windows end at the "
                f"entries of summary_.index, from {times[0]} to {times[-1]}."
            )
        return index

    def _check_parameters(self, X: Data, sample_weight: Data) -> None:
        """Validate the parameters, and their consistency with the type of ``X``."""
        get_final_step(self.estimator)  # This validates the estimator.
        check_real("halflife", self.halflife, MIN_DENOMINATOR, options=[None])
        metrics = {} if self.metrics is None else self.metrics
        if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
            raise ValueError(
                f"metrics must map names to functions f(fitted, X); got {metrics!r}."
            )
        has_matrices = is_matrix_sequence(X)
        if has_matrices != (self.window is None):
            contents = "matrices" if has_matrices else "observations"
            raise ValueError(
                f"window={self.window!r} is invalid when X contains {contents}. Pass "
                "observations with a window, or else window=None with a mapping of "
                "time to correlation matrix, or with a stack of matrices."
            )
        if self.window is not None:
            return
        check_integer("step", self.step, 1)
        row_parameters = {
            "sample_weight": sample_weight,
            "halflife": self.halflife,
            "time_column": self.time_column,
        }
        for name, value in row_parameters.items():
            if value is not None:
                raise ValueError(
                    f"{name} must be None when window=None, because X contains "
                    f"precomputed matrices; got {name}={reprlib.repr(value)}."
                )

    def _fit_windows(
        self, fitter: WindowFitter, windows: Windows | MatrixSequence
    ) -> list[WindowResult]:
        """Fit all windows in parallel batches, which are materialized on demand."""
        times = windows.times
        table = windows.last_table
        batches = generate_fit_batches(len(times), table.n_rows or 1, table.n_columns)
        indices = range(len(times))
        arguments = (
            (
                times[batch],
                [windows.get_fit_input(index) for index in indices[batch]],
                [
                    windows.get_raw_window(index) if fitter.metrics else None
                    for index in indices[batch]
                ],
            )
            for batch in batches
        )
        results: list[WindowResult] = []
        n_bytes = 0
        for result in run_batches(
            fitter.fit_batch, arguments, len(times), self.n_jobs, self.verbose
        ):
            results.append(result)
            n_bytes += _estimate_output_bytes(result.structure)
            # The number of edges is not known in advance, so extrapolate from the
            # first window, and again each time that the number of results doubles.
            if len(results).bit_count() == 1:
                check_memory(
                    n_bytes / len(results) * (len(times) - len(results)),
                    f"Storing the results of {len(times):,} windows",
                    f"Use a step larger than {self.step!r}, or fewer columns.",
                )
        return results

    def _set_network_attributes(
        self, times: pd.Index, results: list[WindowResult]
    ) -> None:
        """Set ``summary_``, ``edges_`` and ``centrality_`` from a filter's results."""
        structures = align_structures([result.structure for result in results])
        networks = [structure.require_network() for structure in structures]
        names = structures[0].names
        self.summary_ = pd.DataFrame(
            [result.summary for result in results], index=times
        )
        pair_indices = np.concatenate([network.codes for network in networks])
        n_edges = self.summary_["n_edges"].to_numpy()
        self.summary_["edge_survival"] = compute_edge_survival(pair_indices, n_edges)
        self.edges_ = build_edge_table(names, networks)
        self.edges_.insert(0, "time", times.to_flat_index().repeat(n_edges))

        # A window may have only some of the nodes, in its own order.
        all_indices = np.arange(len(names))
        node_indices = [
            all_indices
            if aligned is result.structure
            else names.get_indexer(result.structure.names)
            for aligned, result in zip(structures, results, strict=True)
        ]
        window_indices = np.repeat(range(len(times)), list(map(len, node_indices)))
        index = pd.MultiIndex(
            levels=[times.to_flat_index(), names.to_flat_index()],
            codes=[window_indices, np.concatenate(node_indices)],
            names=["time", "node"],
        )
        columns = map(
            np.concatenate, zip(*(result.centrality for result in results), strict=True)
        )
        self.centrality_ = pd.DataFrame(
            dict(zip(Centrality._fields, columns, strict=True)), index=index
        )

    def _set_cluster_attributes(
        self, times: pd.Index, structures: list[Structure]
    ) -> None:
        """Set ``labels_`` and ``summary_`` from a clusterer's aligned structures."""
        window_labels = np.array(
            [structure.require_partition().labels for structure in structures]
        )
        labels = match_labels_over_time(window_labels)
        is_in_both = (labels[1:] >= 0) & (labels[:-1] >= 0)
        n_unchanged = (is_in_both & (labels[1:] == labels[:-1])).sum(axis=1)
        n_in_both = np.where(is_in_both.any(axis=1), is_in_both.sum(axis=1), np.nan)
        self.labels_ = pd.DataFrame(labels, index=times, columns=structures[0].names)
        self.summary_ = pd.DataFrame(
            {
                "n_nodes": (window_labels >= 0).sum(axis=1),
                "n_clusters": window_labels.max(axis=1) + 1,
                "label_survival": [np.nan, *(n_unchanged / n_in_both)],
            },
            index=times,
        )


def _estimate_output_bytes(structure: Structure) -> int:
    """Estimate the memory that one window's result adds to the peak of a fit."""
    n_features = len(structure.names)
    if (network := structure.network) is None:
        return _WINDOW_BYTES + _CLUSTERED_FEATURE_BYTES * n_features
    edge_bytes = _EDGE_BYTES + 16 * len(network.extras)
    return _WINDOW_BYTES + _NODE_BYTES * n_features + edge_bytes * len(network.source)
