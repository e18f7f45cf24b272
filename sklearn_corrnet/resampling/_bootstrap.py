"""Bootstrap estimates of the reliability of edges and clusters."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from ..cluster._clustering import CorrelationClustering
from ..correlation._measures import MEASURES_BY_NAME
from ..correlation._serial_dependence import choose_block_size
from ..feature_selection._selector import ClusterSelector
from ..network._centrality import compute_centrality
from ..network._edges import build_edge_table
from ..network._threshold import ThresholdFilter
from ..structure._structure import Structure, get_final_step
from ..utils._categorical import ALL_KINDS
from ..utils._dataframes import take_optional_rows
from ..utils._estimator import TableEstimator
from ..utils._memory import check_memory
from ..utils._parameters import check_integer, check_real
from ..utils._pipeline import fit_transformers, get_steps
from ..utils._storage import take_samples
from ..utils._tiled_matrix import check_matrix_memory
from ..utils._types import Data, Ints
from ..utils._validation import MIN_SAMPLES, check_min_samples, validate_table
from ._observations import FitInput, Observations
from ._refit import fit_clone, get_network_or_partition
from ._resamples import (
    Resampler,
    compare_edges,
    compute_aligned_centrality,
    compute_cluster_stability,
    compute_co_occurrence,
    get_aligned_labels,
)


class BootstrapNetwork(TableEstimator):
    """Estimate the reliability of edges or clusters by refitting on resampled rows.

    Parameters
    ----------
    estimator : filter, clusterer or selector, or a Pipeline that ends in one
        With ``n_clusters="auto"``, the resamples reuse the type of cut, the unrelated
        features and (except with ``linkage="dbht"``) the number of clusters of the fit
        on all rows. A Pipeline's leading stateless steps, such as a
        ``FunctionTransformer``, are applied once to the rows in their original order,
        and their output is resampled.
    n_resamples : int, default=200
        The number of bootstrap resamples.
    block_size : int or "auto", default="auto"
        Rows are drawn with replacement in blocks of this many consecutive rows, which
        wrap around at the end (the circular block bootstrap). "auto" is 1 unless the
        rows are serially dependent, and then grows with their autocorrelation.
    confidence_level : float, default=0.95
        The confidence level of the percentile intervals.
    random_state : int or RandomState, optional
        Determines the resamples. The result is independent of ``n_jobs``.
    n_jobs : int, optional
        The number of joblib workers, which may be those of a Dask cluster.
    verbose : bool, default=False
        Whether to show a progress bar, which requires tqdm.

    Attributes
    ----------
    estimator_ : estimator
        A clone of ``estimator``, fitted on all rows.
    block_size_ : int
        The block size that was used.
    edges_ : DataFrame with a row per edge
        For a filter: its ``edges_``, with three more columns. ``reliability`` is the
        fraction of resamples that contain the edge. ``correlation_low`` and
        ``correlation_high`` are the confidence interval of the pair's correlation over
        all resamples, including those in which it is not an edge.
    centrality_ : DataFrame with a row per node
        For a filter: its ``centrality()``, with confidence intervals named
        ``degree_low``, ``degree_high`` and so on. The first access refits the
        resamples.
    co_occurrence_ : ndarray or DataFrame of shape (n_features, n_features)
        For a clusterer: the fraction of resamples in which two features are in the same
        cluster. It is a pandas DataFrame if the features have names.
    cluster_stability_ : Series of shape (n_clusters,)
        For a clusterer: each cluster's Jaccard index with its best match in a resample,
        averaged over the resamples.

    Notes
    -----
    Mutual information and distance correlation would take a repeated row for
    dependence. With them, a resample is half of the blocks, drawn without replacement.
    A significance test would take it for evidence, so a ``ThresholdFilter`` tests each
    resample's distinct rows, which are about 63% of all rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_corrnet import BootstrapNetwork, MSTFilter
    >>> bootstrap = BootstrapNetwork(MSTFilter("absolute"), random_state=0)
    >>> bootstrap.fit(load_iris().data).edges_["reliability"].round(1).tolist()
    [1.0, 1.0, 1.0]
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_resamples: int = 200,
        block_size: int | str = "auto",
        confidence_level: float = 0.95,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_resamples = n_resamples
        self.block_size = block_size
        self.confidence_level = confidence_level
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Data, y: Any = None, sample_weight: Data = None) -> Self:
        """Fit the estimator on all rows, and on each resample.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Observations. Rows in which all values are missing are not drawn.
        y : array-like of shape (n_samples,), optional
            Resampled with the rows, and passed to the estimator.
        sample_weight : array-like of shape (n_samples,), optional
            Resampled with the rows, and passed to each step that accepts it.

        Returns
        -------
        self
        """
        check_integer("n_resamples", self.n_resamples, 1)
        check_integer("block_size", self.block_size, 1, ["auto"])
        check_real("confidence_level", self.confidence_level, 0, 1)
        final_step = get_final_step(self.estimator)  # This validates the estimator.
        observations = Observations(X, y, sample_weight, self.estimator)
        table = observations.table
        if isinstance(final_step, CorrelationClustering | ClusterSelector):
            _check_co_occurrence_memory(self.estimator, observations)

        fitted = fit_clone(self.estimator, observations.get_fit_input(slice(None)))
        resampler = self._build_resampler(fitted, observations)
        network = resampler.reference.network
        names = get_network_or_partition(fitted).names

        self._delete_attributes(
            "edges_", "centrality_", "co_occurrence_", "cluster_stability_"
        )
        self._resampler = resampler if network else None
        if network is not None:
            self.edges_ = build_edge_table(names, [network])
            self._bootstrap_edges(resampler)
        else:
            self._bootstrap_clusters(
                resampler, None if table.column_names is None else names
            )
        self.estimator_ = fitted
        self.block_size_ = resampler.block_size
        self._set_input_features(table)
        return self

    def structure(self) -> Structure:
        """Return the structure that was fitted on all rows, with its reliability.

        For a filter, the network's ``extras`` include each edge's ``reliability``. For
        a clusterer, ``co_occurrence`` and ``stability`` are set.

        Returns
        -------
        sklearn_corrnet.base.Structure
        """
        check_is_fitted(self)
        structure = get_network_or_partition(self.estimator_)
        if structure.network is None:
            return replace(
                structure,
                co_occurrence=np.asarray(self.co_occurrence_),
                stability=self.cluster_stability_.sort_index().to_numpy(),
            )
        extras = structure.network.extras | {"reliability": self._reliability}
        return replace(structure, network=replace(structure.network, extras=extras))

    @cached_property
    def centrality_(self) -> pd.DataFrame:
        # It is lazy because shortest paths cost more than most fits.
        check_is_fitted(self)
        if (resampler := self._resampler) is None:
            raise AttributeError(
                "centrality_ needs a filter, but the fitted estimator is a clusterer."
            )
        results = _adapt_to_tests(resampler).evaluate_statistic(
            compute_aligned_centrality, self.n_jobs, self.verbose
        )
        lower_bounds, upper_bounds = np.quantile(
            np.array(list(results)), resampler.quantiles, axis=0
        )
        centrality = compute_centrality(resampler.reference.require_network())
        columns: dict[str, Any] = {}
        for index, name in enumerate(centrality._fields):
            columns[name] = centrality[index]
            columns[f"{name}_low"] = lower_bounds[index]
            columns[f"{name}_high"] = upper_bounds[index]
        names = get_network_or_partition(self.estimator_).names
        return pd.DataFrame(columns, index=names)

    def _build_resampler(self, fitted: Any, observations: Observations) -> Resampler:
        """Draw the seeds, and set up the resampling of the steps that need a fit."""
        fitted, observations = _skip_stateless_steps(fitted, observations)
        estimator = _clone_for_resamples(fitted)
        row_indices = np.flatnonzero(observations.nonempty_mask)
        check_min_samples(len(row_indices))
        reference = get_network_or_partition(fitted)
        seeds = check_random_state(self.random_state).randint(
            2**63 - 1, size=self.n_resamples, dtype=np.int64
        )
        tail_probability = (1 - self.confidence_level) / 2
        resampler = Resampler(
            estimator,
            observations,
            row_indices,
            self._resolve_block_size(observations, row_indices),
            seeds,
            reference,
            quantiles=(tail_probability, 1 - tail_probability),
        )
        return _adapt_to_measures(resampler)

    def _resolve_block_size(self, observations: Observations, row_indices: Ints) -> int:
        """Return the block size, which is less than the number of ``row_indices``."""
        if isinstance(self.block_size, str):
            data = observations.table.data
            if len(row_indices) < observations.table.n_rows:
                data = take_samples(data, row_indices)
            return choose_block_size(data)
        if self.block_size >= len(row_indices):
            raise ValueError(
                f"block_size must be less than the {len(row_indices)} nonempty rows of "
                f"X, or every resample would equal X; got block_size={self.block_size}."
            )
        return self.block_size

    def _bootstrap_edges(self, resampler: Resampler) -> None:
        """Add the reliability and the confidence interval to ``edges_``."""
        n_resamples = len(resampler.seeds)
        n_edges = len(self.edges_)
        check_memory(
            16 * n_resamples * n_edges,
            f"Resampling {n_edges:,} edges {n_resamples:,} times",
            "Use fewer edges or resamples.",
        )
        n_selected = np.zeros(n_edges)
        correlations = np.empty((n_resamples, n_edges))
        if (tester := _adapt_to_tests(resampler)) is not resampler:
            for is_selected, _ in tester.evaluate_statistic(
                compare_edges, self.n_jobs, self.verbose
            ):
                n_selected += is_selected
            # The intervals need the repeated rows, but no edge: none is above 1.
            resampler = _replace_final_params(resampler, threshold=1.0)
        results = resampler.evaluate_statistic(compare_edges, self.n_jobs, self.verbose)
        for index, (is_selected, edge_correlations) in enumerate(results):
            n_selected += is_selected
            correlations[index] = edge_correlations
        self.edges_["reliability"] = self._reliability = n_selected / n_resamples
        # pandas skips NaN, and does not warn about an edge that has no other value.
        lower_bounds, upper_bounds = (
            pd.DataFrame(correlations, copy=False)
            .quantile(list(resampler.quantiles))
            .to_numpy()
        )
        self.edges_["correlation_low"] = lower_bounds
        self.edges_["correlation_high"] = upper_bounds

    def _bootstrap_clusters(self, resampler: Resampler, names: pd.Index | None) -> None:
        """Set ``co_occurrence_``, labeled by ``names``, and ``cluster_stability_``."""
        check_matrix_memory(len(resampler.reference.names))
        results = resampler.evaluate_statistic(
            get_aligned_labels, self.n_jobs, self.verbose
        )
        labels = np.array(list(results))
        self.co_occurrence_: Data = compute_co_occurrence(labels)
        if names is not None:
            self.co_occurrence_ = pd.DataFrame(
                self.co_occurrence_, index=names, columns=names, copy=False
            )
        self.cluster_stability_ = compute_cluster_stability(
            resampler.reference.require_partition(), labels
        )


def _check_co_occurrence_memory(estimator: Any, observations: Observations) -> None:
    """Raise ``MemoryError`` before a long fit if ``co_occurrence_`` would not fit."""
    try:
        check_matrix_memory(observations.table.n_columns)
    except MemoryError:
        # Earlier steps may leave few enough features.
        transformers = get_steps(clone(estimator), unwrap_frozen=False)[:-1]
        if not transformers:
            raise
        X, _ = fit_transformers(
            transformers, *observations.get_fit_input(slice(None)), is_subsample=True
        )
        check_matrix_memory(np.shape(X)[1])


def _adapt_to_measures(resampler: Resampler) -> Resampler:
    """Switch to half-samples if repeated rows would bias the measure of any step."""
    measures = {}
    for name, value in resampler.estimator.get_params().items():
        if name.rpartition("__")[2] == "correlation":
            is_name = isinstance(value, str) and value in MEASURES_BY_NAME
            measure = MEASURES_BY_NAME[value]() if is_name else value
            if not getattr(measure, "allows_repeated_rows", True):
                measures[name] = measure._clone_for_subsamples(0.5)
    if not measures:
        return resampler
    estimator = clone(resampler.estimator).set_params(**measures)
    return _scale_n_samples(replace(resampler, estimator=estimator, scheme="half"), 0.5)


def _adapt_to_tests(resampler: Resampler) -> Resampler:
    """Drop the repeated rows if the final step selects its edges by a test."""
    step = get_steps(resampler.estimator, unwrap_frozen=False)[-1]
    is_test = (
        isinstance(step, ThresholdFilter)
        and step.threshold is None
        and step.n_edges is None
    )
    if not is_test or resampler.scheme != "bootstrap":
        return resampler
    return _scale_n_samples(replace(resampler, scheme="distinct"), 1 - np.exp(-1))


def _scale_n_samples(resampler: Resampler, fraction: float) -> Resampler:
    """Multiply the final step's ``n_samples``, if it has one, by ``fraction``."""
    step = get_steps(resampler.estimator, unwrap_frozen=False)[-1]
    if not (isinstance(step, ThresholdFilter) and step.n_samples):
        return resampler
    n_samples = max(round(fraction * step.n_samples), MIN_SAMPLES + step.ddof)
    return _replace_final_params(resampler, n_samples=n_samples)


def _replace_final_params(resampler: Resampler, **params: Any) -> Resampler:
    """Return a copy in which the estimator's final step has ``params``."""
    estimator = clone(resampler.estimator)
    get_steps(estimator, unwrap_frozen=False)[-1].set_params(**params)
    return replace(resampler, estimator=estimator)


def _skip_stateless_steps(
    fitted: Any, observations: Observations
) -> tuple[Any, Observations]:
    """Return the steps after a Pipeline's leading stateless ones, and their input."""
    steps = get_steps(fitted, unwrap_frozen=False)
    n_applied, fit_input = _apply_stateless_steps(steps[:-1], observations)
    if not n_applied:
        return fitted, observations
    remaining = steps[n_applied:]
    estimator = make_pipeline(*remaining) if len(remaining) > 1 else remaining[0]
    return estimator, Observations(*fit_input, estimator)


def _apply_stateless_steps(
    steps: list[Any], observations: Observations
) -> tuple[int, FitInput]:
    """Apply the leading steps that need no fit and that output observations.

    Such a step may depend on the row order, as differencing does. Return the number of
    steps applied, and their output.
    """
    fit_input = observations.get_fit_input(slice(None))
    for n_applied, step in enumerate(steps):
        if not hasattr(step, "__sklearn_tags__") or get_tags(step).requires_fit:
            return n_applied, fit_input
        transformed = step.transform(fit_input.X)
        if _is_symmetric_matrix(transformed):
            return n_applied, fit_input
        fit_input = _align_with_transformed(fit_input, transformed)
    return len(steps), fit_input


def _is_symmetric_matrix(X: Data) -> bool:
    """Return whether ``X`` is square and equal to its transpose."""
    if np.shape(X)[0] != np.shape(X)[1]:
        return False
    values = validate_table(X, "new_samples", ALL_KINDS).values
    return np.allclose(values, values.T, equal_nan=True)


def _align_with_transformed(fit_input: FitInput, transformed: Data) -> FitInput:
    """Replace X by ``transformed``, and keep y and sample_weight for its rows only."""
    X, y, sample_weight = fit_input
    n_input_rows = np.shape(X)[0]
    n_output_rows = np.shape(transformed)[0]
    if n_output_rows == n_input_rows or (y is None and sample_weight is None):
        return fit_input._replace(X=transformed)
    if not (isinstance(X, pd.DataFrame) and isinstance(transformed, pd.DataFrame)):
        raise ValueError(
            f"A stateless step of estimator transforms {n_input_rows} rows into "
            f"{n_output_rows}, which cannot be aligned with y or sample_weight. Fill "
            "rows with NaN instead of dropping them."
        )
    rows = X.index.get_indexer(transformed.index)
    return FitInput(
        transformed,
        take_optional_rows(y, rows),
        take_optional_rows(sample_weight, rows),
    )


def _clone_for_resamples(fitted: Any) -> Any:
    """Return an unfitted clone in which each step's automatic choices are fixed."""
    if isinstance(fitted, Pipeline):
        steps = [(name, _clone_for_resamples(step)) for name, step in fitted.steps]
        return clone(fitted).set_params(steps=steps)
    if hasattr(type(fitted), "for_resamples"):
        return fitted.for_resamples()
    return clone(fitted, safe=False)
