"""The shared distance parameters, and the matrices that they define for a table."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import special

from ..utils._categorical import NUMERIC_AND_TEXT_KINDS, NUMERIC_KINDS, ColumnKind
from ..utils._parameters import (
    check_integer,
    check_min_periods,
    check_option,
    check_real,
    is_auto,
)
from ..utils._reporting import warn_user
from ..utils._tiled_matrix import DenseMatrix, TiledMatrix
from ..utils._types import Data
from ..utils._validation import Table, validate_table
from ._autocorrelation import warn_if_random_walk
from ._base import BaseCorrelation, CorrelationMatrix
from ._distances import DISTANCE_FORMULAS, Distances
from ._hellinger import SquaredHellinger
from ._measures import MEASURES_BY_NAME, MatrixMeasure, resolve_measure
from ._partial.measure import PartialCorrelationMatrix, PartialMeasure
from ._pearson import Pearson
from ._ranks import compute_midranks
from ._sample import Sample

# All string options of the ``correlation`` parameter.
_ALL_MEASURES_BY_NAME = MEASURES_BY_NAME | {"partial": PartialMeasure}
# The relative tolerance for recognizing ranks that were stored in float32.
_FLOAT32_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Settings:
    """The validated parameters that define the distances between features.

    Attributes
    ----------
    distance : str
    measure : BaseCorrelation
        The dependence measure that is applied to observations.
    theta : float
    bins : "auto", int or ndarray
    min_periods : int, float or "auto"
    accepts_matrix : bool
        Whether ``X`` may be a correlation matrix. It is False if the user chose a
        measure, because a measure can only be applied to observations.
    is_input_partial : bool
        Whether ``X`` is known to be a matrix of partial correlations.
    """

    distance: str = "mantegna"
    measure: BaseCorrelation = field(default_factory=Pearson)
    theta: float = 1.0
    bins: Any = "auto"
    min_periods: float | str = "auto"
    accepts_matrix: bool = True
    is_input_partial: bool = False

    @classmethod
    def from_parameters(
        cls,
        distance: str = "mantegna",
        correlation: Any = "auto",
        theta: float = 1.0,
        bins: Any = "auto",
        min_periods: float | str = "auto",
    ) -> Self:
        """Validate the parameters of a function or an estimator, and copy them."""
        check_option("distance", distance, ["auto", *DISTANCE_FORMULAS])
        check_real("theta", theta, 0, 1)
        check_min_periods(min_periods)
        if theta < 1 and distance != "copula":
            raise ValueError(
                f"theta={theta} needs distance='copula'; got distance={distance!r}, "
                "for which theta must be 1."
            )
        accepts_matrix = is_auto(correlation)
        if distance == "copula" and is_auto(correlation):
            correlation = "spearman"
        measure = resolve_measure(correlation, _ALL_MEASURES_BY_NAME)
        bins = _validate_bins(bins)
        if distance == "auto":
            # A negative partial correlation is a dependence as much as a positive one.
            distance = "absolute" if measure.is_conditional else "mantegna"
        return cls(distance, measure, theta, bins, min_periods, accepts_matrix)

    @property
    def is_partial(self) -> bool:
        """Whether the correlations are partial correlations."""
        return self.is_input_partial or self.measure.is_conditional

    @property
    def column_kinds(self) -> tuple[ColumnKind, ...]:
        """The kinds of column that are accepted in addition to numeric ones."""
        if self.measure.takes_text and self.theta == 1:
            return NUMERIC_AND_TEXT_KINDS
        return NUMERIC_KINDS

    def check_not_precomputed(self, operation: str) -> None:
        """Raise ValueError, naming ``operation``, if ``distance="precomputed"``."""
        if self.distance == "precomputed":
            raise ValueError(
                f"{operation} needs correlations, which distance='precomputed' does "
                "not provide. Fit on observations or a correlation matrix to use it."
            )


def validate_input(X: Data, settings: Settings, sample_weight: Data = None) -> Table:
    """Convert ``X`` to a ``Table``, and check that ``settings`` apply to it."""
    is_precomputed = settings.distance == "precomputed"
    table = validate_table(
        X,
        "distances" if is_precomputed else "observations_or_matrix",
        settings.column_kinds,
    )
    table = table.with_sample_weight(sample_weight)
    if table.sample_weight is not None and not settings.measure.takes_weights:
        raise ValueError(
            f"The correlation measure {settings.measure._format_for_message()} cannot "
            "take sample_weight. Among the built-in measures, only Pearson, Spearman, "
            "polychoric and their partial correlations support it."
        )
    if table.is_matrix and not settings.accepts_matrix:
        raise ValueError(
            "X is already a matrix, so correlation must be 'auto'; got the measure "
            f"{settings.measure._format_for_message()}. Pass the observations, or "
            "leave correlation='auto'."
        )
    if table.is_matrix and settings.theta < 1:
        raise ValueError(
            f"theta={settings.theta} compares the distributions of the features, but X "
            "is a correlation matrix. Pass the observations, or theta=1."
        )
    return table


def compute_correlations(table: Table, settings: Settings) -> TiledMatrix:
    """Return the lazily evaluated correlation matrix of a validated table."""
    if not table.is_matrix:
        return _apply_measure(Sample.of(table, settings.min_periods), settings)
    if isinstance(settings.measure, PartialMeasure):
        return PartialCorrelationMatrix(
            DenseMatrix(table.values), settings.measure.shrinkage
        )
    if isinstance(settings.measure, MatrixMeasure):
        return settings.measure.apply_to_matrix(DenseMatrix(table.values))
    return DenseMatrix(table.values)


def compute_distances(table: Table, settings: Settings) -> Distances:
    """Return the lazily evaluated distances of a validated table."""
    if settings.distance == "precomputed":
        max_distance = np.fmax.reduce(table.values, None, initial=0.0)
        matrix = DenseMatrix(table.values, 0.0, np.inf)
        return Distances(settings.distance, matrix, unrelated=max_distance)
    if table.is_matrix:
        return Distances(settings.distance, compute_correlations(table, settings))
    sample = Sample.of(table, settings.min_periods)
    correlations = _apply_measure(sample, settings)
    hellinger = compute_hellinger(sample, settings) if settings.theta < 1 else None
    return Distances(
        settings.distance, correlations, settings.theta, hellinger, sample=sample
    )


def compute_hellinger(sample: Sample, settings: Settings) -> SquaredHellinger:
    """Compute squared Hellinger distances, and warn if all distributions are equal."""
    hellinger = SquaredHellinger(sample, settings.bins)
    if _has_identical_distributions(hellinger, sample):
        warn_user(
            f"theta={settings.theta} compares the distributions of the features, but "
            "all have the same histogram, as they do after CopulaRankTransformer. "
            "Pass the unranked data (distance='copula' ranks it), or use theta=1."
        )
    return hellinger


def _apply_measure(sample: Sample, settings: Settings) -> CorrelationMatrix:
    """Build the correlation matrix of a sample, with a warning for random walks."""
    warn_if_random_walk(sample)
    return CorrelationMatrix(settings.measure, sample)


def _has_identical_distributions(hellinger: SquaredHellinger, sample: Sample) -> bool:
    """Return whether the nonconstant features have equal histograms or are ranks."""
    sqrt_histograms = hellinger.sqrt_histograms[hellinger.is_nonconstant]
    if len(sqrt_histograms) < 2:
        return False
    if (sqrt_histograms == sqrt_histograms[0]).all():
        return True
    # Ties and missing values make the histograms of ranks differ slightly, so compare
    # the first and the last feature with their uniform and normal rank transforms.
    columns = sample.columns[np.flatnonzero(hellinger.is_nonconstant)[[0, -1]]]
    ranks = compute_midranks(columns)
    counts = np.isfinite(columns).sum(axis=1, keepdims=True)
    return any(
        np.allclose(columns, transformed, rtol=_FLOAT32_TOLERANCE, equal_nan=True)
        for transformed in (ranks / counts, special.ndtri(ranks / (counts + 1)))
    )


def _validate_bins(bins: Any) -> Any:
    """Check ``bins``, and return "auto", an integer, or a new array of bin edges."""
    if isinstance(bins, str) or np.ndim(bins) == 0:
        check_integer("bins", bins, 1, ["auto"])
        return bins
    edges = np.array(bins)
    is_numeric = edges.ndim == 1 and edges.size > 0 and edges.dtype.kind in "iuf"
    if not is_numeric or np.isnan(edges).any() or np.any(edges[1:] < edges[:-1]):
        raise ValueError(
            "bins must be 'auto', a positive integer, or a 1D array of increasing bin "
            f"edges; got {bins!r}."
        )
    return edges
