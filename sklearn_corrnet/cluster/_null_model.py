"""What chance alone produces among independent features, for ``n_clusters="auto"``."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..correlation._sample import Sample
from ..correlation._serial_dependence import VarianceInflation, find_serial_features
from ..correlation._significance.parametric import compute_t_p_values
from ..correlation._spectrum import compute_equivalent_sample_fraction
from ..utils._threads import generate_slices
from ..utils._types import Floats, Ints
from ._sparse_features import SparseFeatures

#: The n_samples assumed for matrix input, whose sample size is unknown.
ASSUMED_N_SAMPLES = 250
#: The number of frequency bands in which the spectrum of a time series is evaluated.
_N_FREQUENCY_BANDS = 64
#: With more expected coincidences than this, a correlation is normal.
_MAX_POISSON_MEAN = 1e6
#: The size of the tiles whose diagonals are the features' own variance inflations.
_INFLATION_TILE_SIZE = 64


class Marginals(NamedTuple):
    """The properties of variables that widen a correlation's null distribution.

    Attributes
    ----------
    serial_excess : ndarray of shape (n_variables,)
        The fraction by which serial dependence raises the variance of the correlation
        with an independent copy of the variable.
    kurtosis : ndarray of shape (n_variables,)
        The excess kurtosis that is due to sparse features.
    """

    serial_excess: Floats
    kurtosis: Floats

    def take(self, indices: Ints) -> Marginals:
        """Select some of the variables."""
        return Marginals(self.serial_excess[indices], self.kurtosis[indices])


class NullModel:
    """The null distributions of the correlations and eigenvalues of ``leaves``.

    Attributes
    ----------
    sample : Sample or None
        The input of the measure, or None if the input was a matrix.
    n_samples : float
        The number of pairwise-complete samples behind a typical correlation, times the
        measure's relative ``efficiency``.
    features : Marginals
        Those of the leaves.
    """

    def __init__(
        self, sample: Sample | None, leaves: Ints, efficiency: float = 1.0
    ) -> None:
        self.sample = sample
        self.n_samples: float = ASSUMED_N_SAMPLES
        self.features = Marginals(*np.zeros((2, len(leaves))))
        self._sparse_features = None
        if sample is None:
            return
        self.n_samples = efficiency * sample.typical_overlap()
        if (is_serial := find_serial_features(sample.held)).any():
            inflation = VarianceInflation(sample.held, is_serial, sample.gaps)
            for batch in generate_slices(len(leaves), _INFLATION_TILE_SIZE):
                tile = inflation.compute_tile(leaves[batch], leaves[batch], np.ones(1))
                self.features.serial_excess[batch] = tile.diagonal() - 1
        self._sparse_features = SparseFeatures.from_sample(sample, leaves)
        if self._sparse_features is not None:
            self.features.kurtosis[:] = self._sparse_features.kurtoses

    @property
    def effective_n_samples(self) -> float:
        """The number of independent samples that a typical correlation is worth."""
        return self.n_samples / (1 + np.sqrt(self.features.serial_excess).mean() ** 2)

    def describe_sums(
        self, order: Ints, starts: Ints, stops: Ints, signs: Floats, variances: Floats
    ) -> Marginals:
        """Return the marginals of sums of features times their ``signs``.

        Sum k is of ``order[starts[k] : stops[k]]``, and has variance ``variances[k]``.
        """
        prefix_sums = np.cumulative_sum(
            self.features.serial_excess[order], include_initial=True
        )
        serial_excess = (prefix_sums[stops] - prefix_sums[starts]) / (stops - starts)
        kurtosis = np.zeros(len(starts))
        if self._sparse_features is not None:
            kurtosis = self._sparse_features.compute_kurtoses(
                order, starts, stops, signs, variances
            )
        return Marginals(serial_excess, kurtosis)

    def test_memberships(
        self,
        correlations: Floats,
        labels: Ints,
        signs: Floats,
        variances: Floats,
        max_n_samples: float,
    ) -> tuple[Floats, Floats]:
        """Test each feature's correlation with the rest of its cluster.

        Return the results of ``test_correlations`` and of ``test_coincidences``.
        For each feature, ``variances`` has that of the sum of its cluster.
        """
        order = np.argsort(labels, kind="stable")
        starts = labels[order].searchsorted(labels, "left")
        stops = labels[order].searchsorted(labels, "right")
        pairs = (
            self.features,
            self.describe_sums(order, starts, stops, signs, variances),
        )
        return (
            self.test_correlations(correlations, *pairs, max_n_samples),
            self.test_coincidences(correlations, *pairs),
        )

    def test_correlations(
        self,
        correlations: Floats,
        source: Marginals,
        target: Marginals,
        max_n_samples: float,
    ) -> Floats:
        """Return two-sided t test p-values; 1 for a negative correlation."""
        n_samples = self._compute_sample_sizes(source, target).clip(
            3, max(max_n_samples, 3)
        )
        return compute_t_p_values(correlations.clip(0, 1), n_samples - 2)

    def test_coincidences(
        self, correlations: Floats, source: Marginals, target: Marginals
    ) -> Floats:
        """Return two-sided p-values of correlations between sparse variables.

        Under permutation, the correlation is modeled as a Poisson number of
        coincidences, with the jump size that matches its variance and its kurtosis. The
        result is 0 where an excess kurtosis is 0, because the t test then suffices.
        """
        p_values = np.zeros(len(correlations))
        if self.sample is None:
            return p_values
        n_samples = self._compute_sample_sizes(source, target)
        jumps = np.sqrt(source.kurtosis * target.kurtosis) / self.sample.n_effective
        # In a time series, the coincidences come in runs.
        jumps *= self.n_samples / n_samples
        is_poisson = n_samples * jumps**2 > 1 / _MAX_POISSON_MEAN
        is_poisson &= ~np.isnan(correlations)
        jumps = jumps[is_poisson]
        means = 1 / (n_samples[is_poisson] * jumps**2)
        counts = means + correlations[is_poisson].clip(0) / jumps
        p_values[is_poisson] = 2 * special.gammainc(counts, means)
        return p_values

    def compute_spectral_fraction(self) -> float:
        """Return the factor on ``n_samples`` in the Marchenko-Pastur edge.

        Noise has larger eigenvalues if its variance is unequal among frequencies, as in
        a time series, or among rows, as in sparse data.
        """
        excess = self.features.serial_excess
        aspect_ratio = len(excess) / self.n_samples
        fraction = 1.0
        if serial_fraction := np.mean(excess > 0):
            # The spectral distribution of the AR(1) process with the same mean excess.
            mean_excess = excess.mean() / serial_fraction
            phi = np.sqrt(mean_excess / (mean_excess + 2))
            half_angles = np.linspace(0, np.pi / 2, _N_FREQUENCY_BANDS + 1)
            cumulative = np.arctan((1 + phi) / (1 - phi) * np.tan(half_angles))
            ratio = 1 / compute_equivalent_sample_fraction(
                np.diff(cumulative), serial_fraction * aspect_ratio
            )
            fraction /= 1 + serial_fraction * (ratio - 1)
        if self._sparse_features is not None:
            fraction *= compute_equivalent_sample_fraction(
                self._sparse_features.estimate_null_row_variances(), aspect_ratio
            )
        return fraction

    def _compute_sample_sizes(self, source: Marginals, target: Marginals) -> Floats:
        """Return each pair's effective sample size, by Bartlett's formula.

        The geometric mean is exact for equal autocorrelations, and otherwise a bound.
        """
        return self.n_samples / (
            1 + np.sqrt(source.serial_excess * target.serial_excess)
        )
