"""The significance tests of ``ThresholdFilter``, for observations and for a matrix."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..correlation._base import CorrelationMatrix, Pairs
from ..correlation._partial.measure import PartialCorrelationMatrix
from ..correlation._pearson import Pearson
from ..correlation._ranks import rank_sample
from ..correlation._serial_dependence import VarianceInflation, resolve_serial_features
from ..correlation._significance.parametric import (
    compute_effective_counts,
    compute_serial_p_values,
    compute_t_p_values,
    compute_t_statistic,
)
from ..utils._types import Floats, Ints


class PairTest(Protocol):
    """A test in two stages: a cheap bound for all pairs, and p-values for a few."""

    def screen_tile(
        self, row_indices: Ints, column_indices: Ints, tile: Floats
    ) -> list[Floats]:
        """Return upper bounds on the z-scores, followed by the pairs' ``details``."""

    def compute_p_values(
        self, source: Ints, target: Ints, values: Floats, *details: Floats
    ) -> Floats:
        """Compute the two-sided p-values of pairs whose correlations are ``values``."""


@dataclass(frozen=True)
class MatrixTest:
    """Student's t test of a matrix of correlations on ``n_samples`` rows."""

    n_samples: int

    def screen_tile(
        self, row_indices: Ints, column_indices: Ints, tile: Floats
    ) -> list[Floats]:
        return [compute_t_statistic(tile, np.asarray(self.n_samples - 2.0))]

    def compute_p_values(
        self, source: Ints, target: Ints, values: Floats, *details: Floats
    ) -> Floats:
        return compute_t_p_values(values, np.asarray(self.n_samples - 2.0))


class MeasureTest:
    """The test that a measure defines, corrected for serial dependence.

    The ``details`` of a pair are its sample size and, if the rows are serially
    dependent, its variance inflation.
    """

    def __init__(
        self,
        correlations: CorrelationMatrix,
        ddof: int,
        correct_autocorrelation: bool | str,
    ) -> None:
        self._measure, self._sample = correlations.measure, correlations.sample
        self._prepared = correlations.prepared
        self._ddof = ddof
        self._inflation = None
        if isinstance(self._prepared, PartialCorrelationMatrix):
            # Its own test makes the correction, from the residuals.
            self._prepared = self._prepared.with_autocorrelation_correction(
                correct_autocorrelation
            )
            return
        is_serial = resolve_serial_features(self._sample, correct_autocorrelation)
        if is_serial.any():
            # Outliers lower an autocorrelation, but matter only to Pearson's measure.
            is_used_as_is = self._measure.on_ranks or isinstance(self._measure, Pearson)
            sample = self._sample if is_used_as_is else rank_sample(self._sample)
            self._inflation = VarianceInflation(sample.held, is_serial, sample.gaps)

    def screen_tile(
        self, row_indices: Ints, column_indices: Ints, tile: Floats
    ) -> list[Floats]:
        n_samples = self._sample.effective_counts(row_indices, column_indices)
        n_samples = n_samples - self._ddof
        details = [n_samples]
        if self._inflation is not None:
            inflation = self._inflation.compute_tile(
                row_indices, column_indices, tile, self._measure.is_signed
            )
            details.append(inflation)
            n_samples = compute_effective_counts(n_samples, inflation)
        pairs = Pairs(row_indices[:, None], column_indices, tile, n_samples, self._ddof)
        return [self._measure.largest_z(self._prepared, pairs), *details]

    def compute_p_values(
        self, source: Ints, target: Ints, values: Floats, *details: Floats
    ) -> Floats:
        def test_independent_rows(n_samples: Floats) -> Floats:
            pairs = Pairs(source, target, values, n_samples, self._ddof)
            return self._measure.p_values(self._prepared, pairs)

        if self._inflation is None:
            return test_independent_rows(*details)
        return compute_serial_p_values(test_independent_rows, *details)
