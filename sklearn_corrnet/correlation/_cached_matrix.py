"""Correlation matrices that fits share through the ``memory`` parameter."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..utils._cache import TableCache, can_store_array
from ..utils._tiled_matrix import DenseMatrix, write_symmetric_tile
from ..utils._types import Floats, Ints
from ..utils._validation import Table
from ._base import BaseCorrelation, CorrelationMatrix
from ._distances import Distances
from ._pearson import Pearson
from ._ranks import rank_sample
from ._sample import Sample
from ._settings import Settings, compute_distances

# The approximate time to store the correlation of one pair and to read it.
_STORAGE_NANOSECONDS_PER_PAIR = 4


class _StoredCorrelations(NamedTuple):
    """The cache entry of a ``CorrelationMatrix``."""

    values: Floats
    tile_size: int
    has_dot_products: bool
    has_approximation: bool


class CachedCorrelationMatrix(CorrelationMatrix):
    """A ``CorrelationMatrix`` that reads its tiles from a cache.

    It has the tile size and the fast paths of the original, so that algorithms take the
    same steps with both. ``measure.prepare`` is called only if a fast path is used.
    """

    def __init__(
        self, measure: BaseCorrelation, sample: Sample, cache: TableCache
    ) -> None:
        self.measure = measure
        self.n_features = sample.n_columns
        self._unranked_sample, self._cache = sample, cache
        stored = cache.load_read_only(
            ("correlations", measure, sample.min_periods), self._compute_entry
        )
        self._values = DenseMatrix(np.asarray(stored.values), -np.inf, np.inf)
        self._has_dot_products = stored.has_dot_products
        self._has_approximation = stored.has_approximation
        self.tile_height = self.tile_width = stored.tile_size

    @cached_property
    def sample(self) -> Sample:  # type: ignore[override]
        sample = self._unranked_sample
        if not self.measure.on_ranks:
            return sample
        if not (
            isinstance(sample.held, np.ndarray) and can_store_array(sample.held.size)
        ):
            return rank_sample(sample)
        ranks = self._cache.load_read_only("ranks", lambda: rank_sample(sample).held)
        return sample.with_columns(np.asarray(ranks))

    @cached_property
    def prepared(self) -> Any:
        return self.measure.prepare(self.sample)

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        return self._values.compute_tile(row_indices, column_indices)

    def with_exact_screening(self) -> Self:
        """Return a copy whose ``float32_approximation`` is the stored matrix itself.

        That is faster for an algorithm whose result does not depend on the error bound.
        """
        matrix = copy.copy(self)
        if self._has_approximation:
            matrix.float32_approximation = self._values
        return matrix

    @property
    def _dot_products(self) -> Any:
        return super()._dot_products if self._has_dot_products else None

    def _compute_entry(self) -> _StoredCorrelations:
        """Compute the full matrix, with the diagonal that the measure gives it."""
        matrix = CorrelationMatrix(self.measure, self._unranked_sample)
        self.sample, self.prepared = matrix.sample, matrix.prepared
        values = np.empty((self.n_features, self.n_features))
        matrix.visit_upper_tiles(partial(write_symmetric_tile, values))
        return _StoredCorrelations(
            values,
            matrix.tile_height,
            has_dot_products=bool(matrix._dot_products),
            has_approximation=bool(matrix.float32_approximation),
        )


def load_correlations(
    measure: BaseCorrelation, sample: Sample, cache: TableCache | None
) -> CorrelationMatrix:
    """Return the correlations of ``sample``, by way of its table's cache if faster."""
    is_cheap = (
        isinstance(measure, Pearson)
        and measure.cost(sample) * sample.n_rows < _STORAGE_NANOSECONDS_PER_PAIR
    )
    if cache is None or is_cheap or not can_store_array(sample.n_columns**2):
        return CorrelationMatrix(measure, sample)
    return CachedCorrelationMatrix(measure, sample, cache)


def defer_distances(
    table: Table, settings: Settings, cache: TableCache | None
) -> Callable[[], Distances]:
    """Return a function that computes the distances of ``table``, using ``cache``.

    With a cache the function may never be called, so the warnings about the data are
    issued at once, and only the measure is deferred.
    """
    if cache is None or table.is_matrix:
        return partial(compute_distances, table, settings)
    distances = compute_distances(table, replace(settings, measure=_DeferredMeasure()))
    sample = distances.sample
    assert sample is not None
    return lambda: replace(
        distances, source=load_correlations(settings.measure, sample, cache)
    )


class _DeferredMeasure(BaseCorrelation):
    """A placeholder for a measure, which is replaced before any tile is read."""

    marks_undefined = True

    def prepare(self, sample: Sample) -> None:
        return None

    def tile(self, prepared: Any, row_indices: Ints, column_indices: Ints) -> Floats:
        raise NotImplementedError
