"""Networks of the pairs whose correlation is large or statistically significant."""

from collections.abc import Callable
from math import comb
from threading import Lock
from typing import Any

import numpy as np
from scipy import special

from ..correlation._base import CorrelationMatrix
from ..correlation._distances import Distances
from ..correlation._settings import Settings
from ..correlation._significance.parametric import (
    CORRECTIONS,
    adjust_p_values,
    compute_normal_p_values,
)
from ..structure._base import substitute_shared_docs
from ..utils._memory import check_memory
from ..utils._pair_index import unravel_pair_index
from ..utils._parameters import check_integer, check_option, check_real, is_auto
from ..utils._screening import MIN_PAIRS_PER_CANDIDATE
from ..utils._tiled_matrix import TiledMatrix, mask_lower_triangle
from ..utils._top_k import TopKBuffer
from ..utils._types import MIN_DENOMINATOR, TIE_DECIMALS, TIE_TOLERANCE, Floats, Ints
from ..utils._validation import MIN_SAMPLES
from ._adjacent_steps import has_partial_predecessor
from ._base import BaseFilter
from ._edges import Selection
from ._pair_tests import MatrixTest, MeasureTest, PairTest

_BYTES_PER_EDGE = 120  # peak memory use, reached while the edges are sorted
_MEMORY_REMEDY = "Raise the threshold, lower n_edges, or use MSTFilter or PMFGFilter."

#: Maps ``row_indices``, ``column_indices`` and their tile to a mask of the pairs to
#: keep, followed by any further arrays of the tile's shape to collect for those pairs.
type TileFilter = Callable[[Ints, Ints, Floats], tuple[Any, ...]]


@substitute_shared_docs
class ThresholdFilter(BaseFilter):
    """The graph of the pairs whose correlation is large or statistically significant.

    Parameters
    ----------
    threshold : float, optional
        Keep the pairs with abs(r) above this. By default, keep the significant ones.
        A covariance estimator has no significance test, and neither has a correlation
        matrix without ``n_samples``, so they require this or ``n_edges``.
    n_edges : int, optional
        Keep this many pairs, those of largest abs(r), instead of using ``threshold``.
    alpha : float, default=0.05
        The significance level of the two-sided test, which uses the pairwise-complete
        samples. The test is also valid for sparse, skewed and heavy-tailed features.
    ddof : int, default=0
        The degrees of freedom that earlier steps used, such as the number of controls
        of a ``FactorResidualizer``.
    correction : "fdr_bh", "bonferroni" or None, default="fdr_bh"
        The multiple-testing correction, over all defined pairs.
    correct_autocorrelation : "auto" or bool, default="auto"
        Whether the test uses each pair's effective number of rows, from Bartlett's
        formula. "auto" does so if the rows are serially dependent, as in a time series,
        but not if they are only sorted by class or subject.
    n_samples : int, optional
        The number of independent rows behind ``X``, if it is a correlation matrix. Its
        entries then get Student's t test. Partial correlations need a ``ddof`` of
        ``n_features - 2``, which is the minimum if the previous step of a Pipeline
        computed them.
    distance : str, default="auto"
        The edges' lengths: "mantegna", "linear", "absolute", "squared" or "copula".
        "auto" is "absolute" for partial correlations, and otherwise "mantegna". All but
        "absolute" and "squared" give r = -1 the largest distance.
    {correlation}
    {min_periods_and_execution}

    Attributes
    ----------
    {network}

    Notes
    -----
    Tested edges also have a ``p_value``, and a ``q_value`` after ``correction``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_corrnet import ThresholdFilter
    >>> X = load_iris().data
    >>> len(ThresholdFilter().fit(X).edges_), len(ThresholdFilter(0.8).fit(X).edges_)
    (5, 3)
    """

    def __init__(
        self,
        threshold: float | None = None,
        *,
        n_edges: int | None = None,
        alpha: float = 0.05,
        ddof: int = 0,
        correction: str | None = "fdr_bh",
        correct_autocorrelation: bool | str = "auto",
        n_samples: int | None = None,
        distance: str = "auto",
        correlation: Any = "auto",
        min_periods: float | str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.threshold = threshold
        self.n_edges = n_edges
        self.alpha = alpha
        self.ddof = ddof
        self.correction = correction
        self.correct_autocorrelation = correct_autocorrelation
        self.n_samples = n_samples
        self.distance = distance
        self.correlation = correlation
        self.min_periods = min_periods
        self.n_jobs = n_jobs
        self.verbose = verbose

    def select(self, distances: Distances) -> Selection:
        """Return the pairs whose correlation is large or significant."""
        if self.n_samples is not None and distances.sample is not None:
            raise ValueError(
                "n_samples is the number of rows behind a correlation matrix, so it "
                f"must be None when X contains observations; got {self.n_samples}."
            )
        if self.n_edges is not None:
            return select_strongest_pairs(distances.source, self.n_edges)
        correlations = distances.plain_source
        if self.threshold is not None:
            return select_pairs_above_threshold(correlations, self.threshold)
        test: PairTest
        if self.n_samples is not None:
            n_controls = distances.size - 2 if has_partial_predecessor(self) else 0
            test = MatrixTest(self.n_samples - max(self.ddof, n_controls))
        elif (
            isinstance(correlations, CorrelationMatrix)
            and correlations.measure.has_test
        ):
            test = MeasureTest(correlations, self.ddof, self.correct_autocorrelation)
        else:
            raise ValueError(
                "threshold=None and n_edges=None require a significance test, but "
                "there is none for a correlation matrix with n_samples=None, for a "
                "covariance estimator or for a measure with has_test=False. Give a "
                "threshold or n_edges, as in ThresholdFilter(threshold=0.3), or the "
                "n_samples of the matrix."
            )
        return select_significant_pairs(correlations, test, self.alpha, self.correction)

    def _build_settings(self) -> Settings:
        check_real("threshold", self.threshold, 0, 1, [None])
        check_real("alpha", self.alpha, 0, 1)
        check_integer("n_edges", self.n_edges, 1, [None])
        check_integer("ddof", self.ddof, 0)
        check_integer("n_samples", self.n_samples, MIN_SAMPLES + self.ddof, [None])
        correct = self.correct_autocorrelation
        if not (is_auto(correct) or isinstance(correct, bool | np.bool_)):
            raise ValueError(
                "correct_autocorrelation must be 'auto', True or False; got "
                f"{correct!r}."
            )
        if self.threshold is not None and self.n_edges is not None:
            raise ValueError(
                "Set either threshold or n_edges, not both; got "
                f"threshold={self.threshold} and n_edges={self.n_edges}."
            )
        check_option("correction", self.correction, CORRECTIONS)
        if self.distance == "precomputed":
            raise ValueError(
                "ThresholdFilter selects pairs by correlation, so it does not support "
                "distance='precomputed'. Pass observations or a correlation matrix."
            )
        return super()._build_settings()


def select_pairs_above_threshold(
    correlations: TiledMatrix, threshold: float
) -> Selection:
    """Return the pairs with abs(r) > ``threshold``, and their correlations.

    If few pairs are expected to pass, they are screened in float32 first, with the
    cutoff lowered by the error bound, and only the candidates are computed exactly.
    """
    cutoff = threshold + TIE_TOLERANCE / 2
    scanned = correlations.float32_approximation or correlations
    if scanned.error_bound:
        is_candidate = np.abs(scanned.sample_entries()) > cutoff - scanned.error_bound
        fraction = np.mean(is_candidate)
        scanned = scanned if fraction * MIN_PAIRS_PER_CANDIDATE < 1 else correlations

    def screen_tile(
        row_indices: Ints, column_indices: Ints, tile: Floats
    ) -> tuple[Any, ...]:
        return (np.abs(tile) > cutoff - scanned.error_bound,)

    (source, target, values), _ = _collect_pairs(scanned, screen_tile)
    if scanned.error_bound:
        values = correlations.compute_pairs(source, target)
        is_kept = np.abs(values) > cutoff
        source, target, values = source[is_kept], target[is_kept], values[is_kept]
    return source, target, {"correlation": values}


def select_strongest_pairs(correlations: TiledMatrix, n_edges: int) -> Selection:
    """Return the ``n_edges`` pairs of largest abs(r), breaking ties by pair index."""
    n_features = correlations.n_features
    check_memory(
        _BYTES_PER_EDGE * min(n_edges, comb(n_features, 2)),
        f"A graph of {n_edges:,} edges",
        _MEMORY_REMEDY,
    )
    buffer = TopKBuffer(n_features, min(n_edges, n_features * n_features), np.inf, 0.0)
    lock = Lock()
    all_indices = np.arange(n_features)

    def add_tile(row_slice: slice, column_slice: slice, tile: Floats) -> None:
        sort_keys = -np.abs(tile, out=tile).round(TIE_DECIMALS)
        mask_lower_triangle(row_slice, column_slice, sort_keys)
        with lock:
            buffer.add_pairs(
                all_indices[row_slice], all_indices[column_slice], sort_keys
            )

    correlations.visit_upper_tiles(add_tile, "Threshold")
    return unravel_pair_index(buffer.get_sorted_pair_indices()[:n_edges], n_features)


def select_significant_pairs(
    correlations: TiledMatrix, test: PairTest, alpha: float, correction: str | None
) -> Selection:
    """Return the pairs that are significant at level ``alpha``, with their p-values.

    A cheap lower bound on the p-values leaves few pairs to be tested exactly.
    """
    critical_z = -special.ndtri(max(alpha / 2, MIN_DENOMINATOR))

    def screen_tile(
        row_indices: Ints, column_indices: Ints, tile: Floats
    ) -> tuple[Any, ...]:
        max_z, *details = test.screen_tile(row_indices, column_indices, tile)
        details = [np.broadcast_to(array, tile.shape) for array in details]
        return max_z >= critical_z, *details, max_z

    (*fields, max_z), n_tests = _collect_pairs(correlations, screen_tile)
    is_candidate = (
        adjust_p_values(compute_normal_p_values(max_z), n_tests, correction) <= alpha
    )
    source, target, values, *details = (field[is_candidate] for field in fields)
    p_values = np.empty(0)
    if is_candidate.any():
        p_values = np.fmin(test.compute_p_values(source, target, values, *details), 1.0)
    q_values = adjust_p_values(p_values, n_tests, correction)
    kept_indices = np.flatnonzero(q_values <= alpha)
    attributes = {
        "correlation": values[kept_indices],
        "p_value": p_values[kept_indices],
        "q_value": q_values[kept_indices],
    }
    return source[kept_indices], target[kept_indices], attributes


def _collect_pairs(
    correlations: TiledMatrix, tile_filter: TileFilter
) -> tuple[list[Any], int]:
    """Collect the defined pairs that pass ``tile_filter``.

    Returns their fields (source, target, correlation, then the filter's further
    arrays), and the number of all defined pairs.
    """
    all_indices = np.arange(correlations.n_features)

    def collect_tile(
        row_slice: slice, column_slice: slice, tile: Floats
    ) -> tuple[list[Any], int]:
        mask_lower_triangle(row_slice, column_slice, tile)
        is_kept, *extra_arrays = tile_filter(
            all_indices[row_slice], all_indices[column_slice], tile
        )
        is_defined = ~np.isnan(tile)
        i, j = np.divmod(np.flatnonzero(is_kept & is_defined), tile.shape[1])
        values = [array[i, j] for array in (tile, *extra_arrays)]
        fields = [i + row_slice.start, j + column_slice.start, *values]
        return fields, int(np.count_nonzero(is_defined))

    fields_by_tile = []
    n_kept = n_defined = 0
    for fields, n_in_tile in correlations.map_upper_tiles(collect_tile, "Threshold"):
        fields_by_tile.append(fields)
        n_kept += len(fields[0])
        n_defined += n_in_tile
        check_memory(
            _BYTES_PER_EDGE * n_kept,
            f"A graph of over {n_kept:,} edges",
            _MEMORY_REMEDY,
        )
    fields = [np.concatenate(parts) for parts in zip(*fields_by_tile, strict=True)]
    return fields, n_defined
