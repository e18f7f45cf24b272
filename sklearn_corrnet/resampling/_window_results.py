"""Fitting of windows in a worker, and comparison of consecutive windows' results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from ..network._centrality import (
    NetworkSummary,
    compute_centralities,
    summarize_network,
)
from ..structure._partition import Partition
from ..structure._structure import Structure
from ..utils._types import Data, Floats, Ints
from ..utils._validation import Table, TooFewSamplesError
from ._observations import FitInput
from ._refit import compute_structure, fit_clone, get_network_or_partition
from ._windows import make_constant_input


class WindowResult(NamedTuple):
    """The result of the fit on one window.

    Attributes
    ----------
    structure : Structure
    scores : list
        The value of each of the user's metrics.
    fitted : estimator or None
        None if the window can be refitted on demand.
    centrality : Centrality or None
        None for a clusterer.
    summary : NetworkSummary or None
        None for a clusterer.
    """

    structure: Structure
    scores: list[Any]
    fitted: Any
    centrality: Any = None
    summary: NetworkSummary | None = None


@dataclass(frozen=True, eq=False)
class WindowFitter:
    """The picklable state that a worker needs to fit windows.

    Attributes
    ----------
    estimator : unfitted estimator
    prototype : Table
        A table without rows that has the windows' feature names.
    metrics : dict of str to callable
    store_estimators : bool
        Whether the results include the fitted estimators.
    """

    estimator: Any
    prototype: Table
    metrics: dict[str, Any]
    store_estimators: bool

    def fit_window(self, fit_input: FitInput) -> Any:
        """Fit a clone of the estimator on one window, and return it."""
        return self._call_with_fallback(fit_clone, fit_input)

    def fit_batch(
        self, times: pd.Index, fit_inputs: list[FitInput], metric_inputs: list[Data]
    ) -> list[WindowResult]:
        """Fit several windows, and evaluate the metrics on their ``metric_inputs``."""
        results = []
        for index, fit_input in enumerate(fit_inputs):
            try:
                if self.store_estimators or self.metrics:
                    fitted = self.fit_window(fit_input)
                    structure = get_network_or_partition(fitted)
                else:
                    fitted = None
                    structure = self._call_with_fallback(compute_structure, fit_input)
            except ValueError as error:
                error.add_note(f"Raised for the window at time {times[index]}.")
                raise
            scores = [
                metric(fitted, metric_inputs[index]) for metric in self.metrics.values()
            ]
            stored = fitted if self.store_estimators else None
            results.append(WindowResult(structure, scores, stored))

        # One call for the whole batch is faster than one for each network.
        networks = [
            result.structure.network for result in results if result.structure.network
        ]
        centralities = compute_centralities(networks) if networks else []
        for index, centrality in enumerate(centralities):
            summary = summarize_network(networks[index], centrality)
            results[index] = results[index]._replace(
                centrality=centrality, summary=summary
            )
        return results

    def _call_with_fallback[Result](
        self, function: Callable[[Any, FitInput], Result], fit_input: FitInput
    ) -> Result:
        """Call ``function`` on a window, or on constants if it has too few samples."""
        try:
            return function(self.estimator, fit_input)
        except TooFewSamplesError:  # A Pipeline step may add missing values.
            constant_input = make_constant_input(self.prototype, fit_input)
            return function(self.estimator, constant_input)


def compute_edge_survival(pair_indices: Ints, n_edges: Ints) -> Floats:
    """Compute the fraction of the previous window's edges that each window retains.

    ``pair_indices`` are the concatenated edges of all windows, and ``n_edges`` is their
    number in each. The result is NaN where there is no previous edge.
    """
    n_windows = len(n_edges)
    stride = n_windows + 1
    window_indices = np.repeat(np.arange(n_windows), n_edges)
    # An edge that is in two consecutive windows has two consecutive keys.
    keys = np.sort(pair_indices * stride + window_indices)
    n_retained = np.bincount(keys[1:][np.diff(keys) == 1] % stride, minlength=n_windows)
    n_previous = np.append(0, n_edges[:-1])
    return n_retained / np.where(n_previous, n_previous, np.nan)


def match_labels_over_time(labels: Ints) -> Ints:
    """Relabel each window's clusters to maximize their overlap with the previous ones.

    ``labels`` has shape (n_windows, n_features). An unmatched cluster gets a label that
    has not been used before, and -1 stays -1.
    """
    matched_labels = labels.copy()
    label_map = np.arange(labels[0].max() + 1)
    next_label = len(label_map)
    for window in range(1, len(labels)):
        overlaps = Partition(labels[window - 1]).overlaps(Partition(labels[window]))
        previous, current = linear_sum_assignment(overlaps, maximize=True)
        is_match = overlaps[previous, current] > 0
        reused_labels = label_map[previous[is_match]]
        label_map = np.full(overlaps.shape[1], -1)
        label_map[current[is_match]] = reused_labels
        n_unmatched = len(label_map) - len(reused_labels)
        label_map[label_map < 0] = next_label + np.arange(n_unmatched)
        next_label += n_unmatched
        matched_labels[window] = np.append(label_map, -1)[labels[window]]
    return matched_labels
