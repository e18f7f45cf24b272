"""Conversion of correlations to distances."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..utils._storage import SparseColumns
from ..utils._threads import generate_slices
from ..utils._tiled_matrix import ElementwiseMatrix, Submatrix, TiledMatrix
from ..utils._types import TIE_DECIMALS, TIE_TOLERANCE, Floats, Ints
from ._base import BaseCorrelation, CorrelationMatrix
from ._discounting import DiscountedMatrix, ShortSeriesDiscount
from ._sample import Sample

#: For each ``distance`` option, a function that converts correlations in place.
DISTANCE_FORMULAS: dict[str, Callable[[Floats], Floats]] = {
    "mantegna": lambda r: _compute_scaled_sqrt(2, _subtract_from_one(r)),
    "linear": lambda r: _subtract_from_one(r),
    "absolute": lambda r: _subtract_from_one(np.abs(r, out=r)),
    "squared": lambda r: _subtract_from_one(np.square(r, out=r)),
    "copula": lambda r: _compute_scaled_sqrt(0.5, _subtract_from_one(r)),
    "precomputed": lambda distances: distances,
}
#: The distances that ignore the sign of the correlation.
UNSIGNED_DISTANCES = ("absolute", "squared")


@dataclass(frozen=True)
class Distances:
    """The lazily evaluated distances between features.

    A filter's ``select`` method receives an instance, and reads it with ``strips`` or
    ``matrix``.

    Attributes
    ----------
    size : int
        The number of features.
    name : str
        The estimator's ``distance`` parameter.
    source : TiledMatrix
        The correlations or, with ``distance="precomputed"``, the distances. In the
        instance that ``select`` receives, the correlations of features with few
        observations are discounted.
    hellinger : TiledMatrix or None
        The squared Hellinger distances H^2, if ``theta`` is below 1.
    unrelated : float
        The value in ``source`` that means "uncorrelated": 0, or the largest
        precomputed distance.
    sample : Sample or None
        The observations, or None if the input was a matrix.
    align_signs : bool
        Whether each pair is oriented so that its correlation is not negative.
    """

    name: str
    source: TiledMatrix
    theta: float = 1.0
    hellinger: TiledMatrix | None = None
    unrelated: float = 0.0
    sample: Sample | None = None
    align_signs: bool = False
    _undiscounted_source: TiledMatrix | None = None
    _is_discount_enabled: bool = True

    @property
    def is_precomputed(self) -> bool:
        """Whether ``source`` contains distances rather than correlations."""
        return self.name == "precomputed"

    @property
    def is_signed(self) -> bool:
        """Whether the distance depends on the sign of the correlation."""
        return not (self.align_signs or self.name in UNSIGNED_DISTANCES)

    @property
    def size(self) -> int:
        return self.source.n_features

    @property
    def measure(self) -> BaseCorrelation | None:
        """The dependence measure, or None if the input was a matrix."""
        source = self.plain_source
        return source.measure if isinstance(source, CorrelationMatrix) else None

    @property
    def measured_sample(self) -> Sample | None:
        """The possibly ranked input of the measure, or None if there is none."""
        source = self.plain_source
        return source.sample if isinstance(source, CorrelationMatrix) else None

    @property
    def has_embedding(self) -> bool:
        """Whether the correlations are dot products of vectors worth computing.

        For sparse data with at least as many samples as features, the vectors need
        more memory than the correlation matrix.
        """
        source = self.source
        if not (isinstance(source, CorrelationMatrix) and source.has_embedding):
            return False
        is_sparse = isinstance(source.sample.held, SparseColumns)
        return not is_sparse or source.sample.n_rows < self.size

    @property
    def is_euclidean(self) -> bool:
        """Whether these are the Euclidean distances between the ``points``.

        With ``align_signs``, a point is the same as its negative.
        """
        if self.align_signs and self.hellinger is not None:
            return False
        return self.name in ("mantegna", "copula") and self.has_embedding

    @property
    def plain_source(self) -> TiledMatrix:
        """The ``source`` matrix without the discount for short series."""
        return self._undiscounted_source or self.source

    @property
    def sources(self) -> list[TiledMatrix]:
        """The matrices whose entries ``formula`` and ``weight`` convert."""
        if self.hellinger is None:
            return [self.source]
        return [self.source, self.hellinger]

    @cached_property
    def history(self) -> ShortSeriesDiscount | None:
        """The discount for features with few observations, or None if none applies."""
        if self.sample is None or not self._is_discount_enabled:
            return None
        return ShortSeriesDiscount.from_sample(self.sample)

    def strips(self) -> Iterator[tuple[Ints, Floats]]:
        """Iterate over blocks of rows of the distance matrix.

        Yields
        ------
        row_indices : ndarray of shape (batch_size,)
            The indices of a batch of features.
        strip : ndarray of shape (batch_size, n_features)
            Their distances to all features, with NaN on the diagonal of the matrix and
            for undefined pairs.
        """
        distances = self.values()
        all_indices = np.arange(self.size)
        for batch in generate_slices(self.size, distances.tile_height):
            strip = distances.compute_block(all_indices[batch], all_indices)
            np.fill_diagonal(strip[:, batch], np.nan)
            yield all_indices[batch], strip

    def matrix(self) -> Floats:
        """Compute the full distance matrix.

        Returns
        -------
        distances : ndarray of shape (n_features, n_features)
            The distances, with 0 on the diagonal.
        """
        return self.values().to_dense_array(0.0)

    def values(self) -> TiledMatrix:
        """Return the distances as a lazily evaluated matrix."""
        return ElementwiseMatrix(self.formula, *self.sources)

    def weights(self) -> TiledMatrix:
        """Return a matrix of sort keys: ordered like the distances, with exact ties."""
        scale = 10.0**TIE_DECIMALS
        # A float32 correlation can slightly exceed 1, where the slope of r^2 exceeds 2.
        lipschitz_constant = 2.1 * scale**2 if self.name == "squared" else scale
        return ElementwiseMatrix(
            self.weight, *self.sources, lipschitz_constant=lipschitz_constant
        )

    def points(self, kept: Ints) -> Floats | None:
        """Compute a Euclidean embedding of some features. Requires ``is_euclidean``.

        Parameters
        ----------
        kept : ndarray of shape (n_kept,)
            The indices of the features.

        Returns
        -------
        points : ndarray of shape (n_kept, n_dimensions) or None
            A new array, or None if the measure's vectors do not have unit norm.
        """
        assert isinstance(self.source, CorrelationMatrix)
        measure = self.source.measure
        # Sorting makes the rounding errors of the heights independent of row order.
        sample = self.source.sample.with_sorted_rows()
        vectors = measure.embed(measure.prepare(sample))
        del sample
        vectors = np.ascontiguousarray(vectors[kept], dtype=np.float64)
        squared_norms = np.einsum("ij,ij->i", vectors, vectors)
        if not np.allclose(squared_norms, 1, rtol=0, atol=100 * TIE_TOLERANCE):
            return None
        if self.name == "mantegna":
            return vectors
        hellinger: Any = self.hellinger
        return compute_copula_points(
            vectors, self.theta, hellinger and hellinger.sqrt_histograms[kept]
        )

    def entries(self, one: Ints, other: Ints, known: Any = None) -> list[Floats]:
        """Compute the entries of some pairs in each matrix of ``sources``.

        Parameters
        ----------
        one, other : ndarray of shape (n_pairs,)
            The indices of the two features of each pair.
        known : array-like of shape (n_pairs,), default=None
            The entries of the pairs in ``source``, if they are already computed.

        Returns
        -------
        entries : list of ndarray of shape (n_pairs,)
            One array for each matrix of ``sources``.
        """
        source_entries = (
            self.source.compute_pairs(one, other)
            if known is None
            else np.array(known, float)
        )
        return [
            source_entries,
            *(matrix.compute_pairs(one, other) for matrix in self.sources[1:]),
        ]

    def without_raw_values(self) -> Self:
        """Return a copy that shares the measure's (possibly ranked) ``sample``.

        The unranked observations can then be freed.
        """
        source = self.plain_source
        if isinstance(source, CorrelationMatrix):
            return replace(self, sample=source.sample)
        return self

    def without_discount(self) -> Self:
        """Return a copy in which the discount for short series is disabled."""
        return replace(self, _is_discount_enabled=False)

    def discounted(self) -> Self:
        """Apply the discount for short series, to select edges or to build a tree."""
        if (discount := self.history) is None:
            return self
        source = DiscountedMatrix(self.source, discount)
        return replace(self, source=source, _undiscounted_source=self.source)

    def buffered(self) -> Self:
        """Return a copy that caches ``source`` for repeated reads, if memory allows."""
        return replace(self, source=self.source.with_cache())

    def completed(self, kept: Ints, is_rounded: bool = True) -> Self:
        """Return the distances among the features ``kept``, with all pairs defined.

        Undefined pairs get the value ``unrelated``, and correlations are rounded.
        Unless ``is_rounded``, only those that round to 1 or -1 are.
        """

        def fill_and_round(tile: Floats) -> Floats:
            np.copyto(tile, self.unrelated, where=np.isnan(tile))
            if self.is_precomputed or tile.dtype == np.float32:
                return tile
            if is_rounded:
                return tile.round(TIE_DECIMALS, out=tile)
            is_perfect = np.abs(tile) > 1 - TIE_TOLERANCE / 2
            return np.sign(tile, out=tile, where=is_perfect)

        matrices = [
            ElementwiseMatrix(
                fill_and_round, Submatrix(matrix, kept), lipschitz_constant=1
            )
            for matrix in self.sources
        ]
        hellinger = None if self.hellinger is None else matrices[1]
        return type(self)(
            self.name,
            matrices[0],
            self.theta,
            hellinger,
            self.unrelated,
            align_signs=self.align_signs,
        )

    def formula(self, source: Floats, hellinger: Floats | None = None) -> Floats:
        """Convert entries of ``sources`` to distances, possibly overwriting them."""
        if self.align_signs:
            np.abs(source, out=source)
        if hellinger is not None:
            return DISTANCE_FORMULAS["copula"](self._mix_hellinger(source, hellinger))
        return DISTANCE_FORMULAS[self.name](source)

    def weight(self, source: Floats, hellinger: Floats | None = None) -> Floats:
        """Convert entries of ``sources`` to sort keys, in place.

        A sort key is a negative multiple of the rounded ``similarity``. A precomputed
        distance is used as a sort key unchanged.
        """
        if self.is_precomputed:
            return source
        if not self.is_signed:
            np.abs(source, out=source)
        if hellinger is not None:
            self._mix_hellinger(source, hellinger)
        source *= -(10.0**TIE_DECIMALS)
        np.rint(source, out=source)
        if self.name == "squared":
            source *= -source
        return source

    def similarity(self, distances: Floats) -> Floats:
        """Convert distances to similarities: 1 at distance 0, and 0 if uncorrelated.

        Depending on ``name``, the similarity is r, abs(r), r^2 or 1 - 2 d_theta^2.
        """
        if self.is_precomputed:
            return 1 - (distances / (self.unrelated or 1)) ** 2
        if self.name in ("mantegna", "copula"):
            return 1 - distances**2 * (0.5 if self.name == "mantegna" else 2)
        return 1 - distances

    def _mix_hellinger(self, correlation: Floats, hellinger: Floats) -> Floats:
        """Overwrite ``correlation`` with 1 - 2 d_theta^2, which is r at theta = 1."""
        correlation *= self.theta
        hellinger *= 2 * (self.theta - 1)
        hellinger += 1 - self.theta
        correlation += hellinger
        return correlation.clip(-1, 1, out=correlation)


def compute_copula_points(
    unit_vectors: Floats, theta: float, sqrt_histograms: Any
) -> Floats:
    """Compute points whose Euclidean distance is d_theta. Overwrites ``unit_vectors``.

    ``sqrt_histograms`` may be None if ``theta`` is 1.
    """
    unit_vectors *= np.sqrt(theta) / 2
    if theta == 1:
        return unit_vectors
    return np.hstack([unit_vectors, np.sqrt((1 - theta) / 2) * sqrt_histograms])


def _subtract_from_one(values: Floats) -> Floats:
    """Compute ``1 - values`` in place."""
    return np.subtract(1, values, out=values)


def _compute_scaled_sqrt(factor: float, values: Floats) -> Floats:
    """Compute ``sqrt(factor * values)`` in place."""
    values *= factor
    return np.sqrt(values, out=values)
