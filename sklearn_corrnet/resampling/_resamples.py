"""Resampling of blocks of rows, and the statistics that are computed from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..network._centrality import compute_centrality
from ..structure._partition import Partition
from ..structure._structure import Structure, align_structures
from ..utils._threads import visit_row_batches
from ..utils._tiled_matrix import TiledMatrix
from ..utils._types import Bools, Floats, Ints
from ..utils._validation import MIN_SAMPLES
from ._observations import Observations
from ._refit import (
    compute_structure_and_correlations,
    generate_fit_batches,
    run_batches,
)

#: A function of the reference structure, a resample's structure and, for a network,
#: that resample's correlations.
type Statistic[Result] = Callable[[Structure, Structure, TiledMatrix | None], Result]


@dataclass(frozen=True, eq=False)
class Resampler:
    """A reproducible sequence of bootstrap resamples, and the estimator to fit on them.

    Attributes
    ----------
    estimator : unfitted estimator
    observations : Observations
    row_indices : ndarray
        The rows that may be drawn.
    block_size : int
    seeds : ndarray of shape (n_resamples,)
    reference : Structure
        The result of the fit on all rows.
    quantiles : tuple of two floats
        The quantiles at the bounds of a confidence interval.
    scheme : {"bootstrap", "distinct", "half"}
        "bootstrap" is the circular block bootstrap, and "distinct" has the same rows
        without their repetitions. "half" draws half of the blocks without replacement,
        which varies a smooth statistic as much as the bootstrap does.
    """

    estimator: Any
    observations: Observations
    row_indices: Ints
    block_size: int
    seeds: Ints
    reference: Structure
    quantiles: tuple[float, float]
    scheme: Literal["bootstrap", "distinct", "half"] = "bootstrap"

    def evaluate_statistic[Result](
        self, statistic: Statistic[Result], n_jobs: int | None, verbose: bool
    ) -> Iterator[Result]:
        """Fit the estimator on each resample, and yield ``statistic`` of the result."""
        n_resamples = len(self.seeds)
        table = self.observations.table
        batches = generate_fit_batches(n_resamples, table.n_rows, table.n_columns)
        arguments = ((statistic, batch) for batch in batches)
        return run_batches(self._fit_batch, arguments, n_resamples, n_jobs, verbose)

    # Not generic: ``delayed`` would copy the type parameters, which cannot be pickled.
    def _fit_batch(self, statistic: Statistic[Any], batch: slice) -> list[Any]:
        """Evaluate ``statistic`` on the resamples of ``seeds[batch]``."""
        results = []
        for seed in self.seeds[batch]:
            fit_input = self.observations.get_fit_input(self._draw_rows(seed))
            results.append(
                statistic(
                    self.reference,
                    *compute_structure_and_correlations(self.estimator, fit_input),
                )
            )
        return results

    def _draw_rows(self, seed: int) -> Ints:
        """Draw the row indices of one resample, in circular blocks."""
        n_samples = len(self.row_indices)
        n_blocks = -(-n_samples // self.block_size)
        rng = np.random.default_rng(seed)
        if self.scheme == "half":
            blocks = np.roll(np.arange(n_samples), rng.integers(n_samples))
            sort_keys = rng.permutation(n_blocks)[blocks // self.block_size]
            indices = np.argsort(sort_keys, kind="stable")
            return np.sort(
                self.row_indices[indices[: max(n_samples // 2, MIN_SAMPLES)]]
            )
        starts = rng.integers(n_samples, size=n_blocks)
        indices = (starts[:, None] + np.arange(self.block_size)).ravel()[:n_samples]
        rows = self.row_indices[indices % n_samples]
        if (
            self.scheme == "distinct"
            and len(distinct := np.unique(rows)) >= MIN_SAMPLES
        ):
            return distinct
        return rows


def compare_edges(
    reference: Structure, resampled: Structure, correlations: TiledMatrix | None
) -> tuple[Bools, Floats]:
    """Return, for each reference edge, whether a resample has it, and its correlation.

    The correlation is that of the resample, or NaN if the resample does not give one.
    """
    reference_network, resampled_network = (
        structure.require_network()
        for structure in align_structures([reference, resampled])
    )
    edge_correlations = np.full(len(reference_network.source), np.nan)
    if correlations is not None and resampled.settings.distance != "precomputed":
        indices = resampled.names.get_indexer(reference.names)
        endpoints = np.stack([reference_network.source, reference_network.target])
        endpoints = np.sort(indices[endpoints], axis=0)
        has_endpoints = endpoints[0] >= 0
        edge_correlations[has_endpoints] = correlations.compute_pairs(
            *endpoints[:, has_endpoints]
        )
    is_selected = np.isin(
        reference_network.codes, resampled_network.codes, assume_unique=True
    )
    return is_selected, edge_correlations


def compute_aligned_centrality(
    reference: Structure, resampled: Structure, correlations: TiledMatrix | None
) -> Floats:
    """Compute a resample's centralities, with a column per reference node."""
    network = align_structures([reference, resampled])[1].require_network()
    return np.array(compute_centrality(network), dtype=float)[:, : len(reference.names)]


def get_aligned_labels(
    reference: Structure, resampled: Structure, correlations: TiledMatrix | None
) -> Ints:
    """Return a resample's cluster labels of the reference features."""
    partition = align_structures([reference, resampled])[1].require_partition()
    return partition.labels[: len(reference.names)]


def compute_co_occurrence(labels: Ints) -> Floats:
    """Compute the fraction of resamples in which each pair of features is co-clustered.

    ``labels`` has shape (n_resamples, n_features), with -1 for unclustered features.
    """
    n_resamples, n_features = labels.shape
    labels_by_feature = np.ascontiguousarray(labels.T, dtype=np.int32)
    co_occurrence = np.empty((n_features, n_features))

    def compute_batch(batch: slice) -> None:
        for feature in range(batch.start, batch.stop):
            row = labels_by_feature[feature]
            query = np.where(row < 0, -2, row)  # So that -1 does not match -1.
            n_matches = np.count_nonzero(labels_by_feature == query, axis=1)
            co_occurrence[feature] = n_matches / n_resamples

    visit_row_batches(compute_batch, (n_features, labels.size))
    np.fill_diagonal(co_occurrence, 1)
    return co_occurrence


def compute_cluster_stability(reference: Partition, labels: Ints) -> pd.Series:
    """Average each reference cluster's largest Jaccard index over the resamples.

    ``labels`` has shape (n_resamples, n_features), with -1 for unclustered features.
    """
    cluster_sizes = np.bincount(reference.labels[reference.labels >= 0])
    total = np.zeros(len(cluster_sizes))
    for row in labels:
        # Only the nonempty cells: with many small clusters, the table is quadratic.
        is_assigned = (reference.labels >= 0) & (row >= 0)
        cells, intersections = np.unique(
            reference.labels[is_assigned].astype(np.int64) * len(row)
            + row[is_assigned],
            return_counts=True,
        )
        clusters, matches = np.divmod(cells, len(row))
        match_sizes = np.bincount(row[row >= 0])[matches]
        unions = cluster_sizes[clusters] + match_sizes - intersections
        max_jaccard = np.zeros(len(cluster_sizes))
        np.maximum.at(max_jaccard, clusters, intersections / unions)
        total += max_jaccard
    return pd.Series(total / len(labels), name="stability").rename_axis("cluster")
