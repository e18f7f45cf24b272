"""The base class of dependence measures, and the tiled matrix that evaluates one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from math import isqrt
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from ..utils._malformed_matrix import ROUNDING_TOLERANCE
from ..utils._threads import generate_slices, map_in_threads
from ..utils._tiled_matrix import TiledMatrix
from ..utils._types import Floats, Ints
from ._centering import Scaler
from ._ranks import rank_sample
from ._sample import Sample

# The intended duration of a tile: KeyboardInterrupt is raised only between tiles.
_NANOSECONDS_PER_TILE = 3e7
#: The minimum height and width of a tile.
MIN_TILE_SIZE = 4
#: The maximum height and width of a tile.
MAX_TILE_SIZE = 384
# The number of pairs in a batch times the number of samples.
_ENTRIES_PER_PAIR_BATCH = 2**21
# The symmetry of a measure is checked on at most this many features.
_SYMMETRY_CHECK_SIZE = 16

#: Maps ``(source, target)`` feature indices to results with pairs on the last axis.
type PairFunction = Callable[[Ints, Ints], Floats]


class BaseCorrelation(BaseEstimator, ABC):
    """Base class for dependence measures. Pass an instance as ``correlation``.

    A subclass implements ``tile``. Tiles are computed in threads, in any order, and the
    full matrix is not necessarily stored. Parameters follow scikit-learn's conventions,
    so a grid search sets them as ``correlation__name``.

    Attributes
    ----------
    name : str
        The label of the measure in plots.
    is_signed : bool, default=True
        Whether values lie in [-1, 1] rather than in [0, 1].
    has_test : bool, default=False
        Whether the subclass implements ``p_values``. Without it, ``ThresholdFilter``
        needs a threshold.
    has_embedding : bool, default=False
        Whether the subclass implements ``embed``.
    on_ranks : bool, default=False
        Whether ``prepare`` receives the ranks of each feature instead of its values.
    takes_weights : bool, default=False
        Whether the measure uses ``sample.weights``. If False, passing ``sample_weight``
        raises an error.
    takes_text : bool, default=False
        Whether features may contain text or unordered categories. ``sample.is_text``
        then marks the features whose values are category indices.
    is_conditional : bool, default=False
        Whether the value of a pair depends on the other features, as a partial
        correlation does.
    allows_repeated_rows : bool, default=True
        Whether the value remains unbiased if rows are repeated. If False,
        ``BootstrapNetwork`` draws half of the rows without replacement.
    marks_undefined : bool, default=False
        Whether ``tile`` returns a new float64 array with all values in range, and with
        NaN for constant features and for pairs with fewer than ``sample.min_periods``
        pairwise-complete samples. If False, each tile is post-processed to that effect.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_corrnet import BaseCorrelation, correlation_matrix
    >>> class SignAgreement(BaseCorrelation):
    ...     def tile(self, X, row_indices, column_indices):
    ...         signs = np.sign(X)
    ...         return signs[:, row_indices].T @ signs[:, column_indices] / len(X)
    >>> X = [[1, 2], [-1, -3], [2, 1], [-2, 5]]
    >>> print(correlation_matrix(X, SignAgreement())[0, 1])
    0.5
    """

    name = "correlation"
    is_signed = True
    has_test = False
    has_embedding = False
    on_ranks = False
    takes_weights = False
    takes_text = False
    is_conditional = False
    allows_repeated_rows = True
    marks_undefined = False

    def prepare(self, sample: Sample) -> Any:
        """Precompute the state that all tiles share. Called once for each data set.

        Parameters
        ----------
        sample : Sample
            The observations.

        Returns
        -------
        prepared : object
            The first argument of the other methods. By default ``sample.values``: a
            read-only array of shape (n_samples, n_features), with NaN for missing
            values.
        """
        return sample.values

    @abstractmethod
    def tile(self, prepared: Any, row_indices: Ints, column_indices: Ints) -> Floats:
        """Compute a rectangular block of the correlation matrix.

        Parameters
        ----------
        prepared : object
            The result of ``prepare``.
        row_indices, column_indices : ndarray of int
            The increasing indices of the features along the two axes of the tile.

        Returns
        -------
        tile : ndarray of shape (len(row_indices), len(column_indices))
            The value of a pair must not depend on the order of its two features.
        """

    def cost(self, sample: Sample) -> float:
        """Estimate the nanoseconds per pair and sample, which set the tile size."""
        return 0.3

    def noise_level(self, sample: Sample) -> float:
        """Return a value that an unsigned measure rarely exceeds under independence.

        Unsigned noise does not cancel in a sum, so many independent features would
        appear to form a cluster. Smaller values count as 0 when the number of clusters
        is chosen.
        """
        return 4 / sample.typical_overlap() ** 0.5

    def embed(self, prepared: Any) -> Floats:
        """Return one vector per feature, such that dot products are the correlations.

        Called only for data without missing values. If the vectors have unit norm,
        Ward linkage of wide data does not need the correlation matrix.
        """
        raise NotImplementedError

    def dot_products(self, prepared: Any) -> Any:
        """Return the fast path of a built-in measure for pairs and float32 tiles.

        Called only for data without missing values. None means that there is none.
        """
        return None

    def p_values(self, prepared: Any, pairs: Pairs) -> Floats:
        """Compute the two-sided p-value of each pair under independence."""
        raise NotImplementedError

    def largest_z(self, prepared: Any, pairs: Pairs) -> Floats:
        """Compute an upper bound on the z-score of each p-value in a tile.

        With a cheap bound, ``p_values`` is not called for pairs that cannot be
        significant. Here the arrays of ``pairs`` broadcast to the shape of the tile.
        """
        return np.full(pairs.correlation.shape, np.inf)

    def _clone_for_subsamples(self, fraction: float) -> Self:
        """Return a measure that has, on ``fraction`` of the rows, the bias of all."""
        return clone(self)

    def _format_for_message(self) -> str:
        """Identify the measure in an error message without naming a private class."""
        is_private = type(self).__module__.startswith(f"{__package__}.")
        return repr(self.name if is_private else self)


class Pairs(NamedTuple):
    """Pairs of features to be tested for independence.

    Attributes
    ----------
    one, other : ndarray of shape (n_pairs,)
        The indices of the two features of each pair.
    correlation : ndarray of shape (n_pairs,)
        The value of the measure for each pair.
    n_rows : ndarray of shape (n_pairs,)
        The number of pairwise-complete samples (Kish's effective sample size if they
        are weighted), minus ``ddof``. For serially dependent rows, the effective
        number of those.
    ddof : int
        The degrees of freedom that earlier steps consumed.
    """

    one: Ints
    other: Ints
    correlation: Floats
    n_rows: Floats
    ddof: int = 0


class CorrelationMatrix(TiledMatrix):
    """The lazily evaluated matrix of a dependence measure on a sample.

    Attributes
    ----------
    measure : BaseCorrelation
    sample : Sample
        The input of ``measure.prepare``: ranks if ``measure.on_ranks`` is True.
    prepared : object
        The result of ``measure.prepare``.
    """

    def __init__(self, measure: BaseCorrelation, sample: Sample) -> None:
        self.measure = measure
        self.n_features = sample.n_columns
        self.sample = rank_sample(sample) if measure.on_ranks else sample
        self.prepared = measure.prepare(self.sample)
        pairs_per_tile = _NANOSECONDS_PER_TILE / (measure.cost(sample) * sample.n_rows)
        tile_size = min(max(isqrt(int(pairs_per_tile)), MIN_TILE_SIZE), MAX_TILE_SIZE)
        self.tile_height = self.tile_width = tile_size
        if not measure.marks_undefined:
            self._is_nonconstant = Scaler.from_data(sample.held).is_nonconstant
            self._check_symmetry()

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        tile = self.measure.tile(self.prepared, row_indices, column_indices)
        if self.measure.marks_undefined:
            return tile
        return self._validate_tile(tile, row_indices, column_indices)

    def compute_pairs(self, source: Ints, target: Ints) -> Floats:
        if dot_products := self._dot_products:
            return dot_products.compute_pairs(source, target)
        return super().compute_pairs(source, target)

    @cached_property
    def float32_approximation(self) -> TiledMatrix | None:
        return self._dot_products and self._dot_products.build_float32_approximation()

    @property
    def has_embedding(self) -> bool:
        """Whether ``compute_embedding`` is available."""
        return self.measure.has_embedding and self.sample.gaps is None

    def compute_embedding(self) -> Floats:
        """Compute one vector per feature, whose dot products are the correlations."""
        return self.measure.embed(self.prepared)

    @property
    def _dot_products(self) -> Any:
        """The measure's fast path; None if it has none or values are missing."""
        is_complete = self.sample.gaps is None
        return self.measure.dot_products(self.prepared) if is_complete else None

    def _validate_tile(
        self, tile: Floats, row_indices: Ints, column_indices: Ints
    ) -> Floats:
        """Check a tile's shape and range, and copy it with NaN for undefined pairs."""
        tile = np.array(tile, dtype=np.float64, order="C")
        expected_shape = len(row_indices), len(column_indices)
        if tile.shape != expected_shape:
            raise ValueError(
                f"The correlation measure {self.measure._format_for_message()} must "
                f"return a tile of shape {expected_shape}; got shape {tile.shape}."
            )
        tile[row_indices[:, None] == column_indices] = 1
        is_defined = (
            ~self.sample.is_too_short(row_indices, column_indices)
            & self._is_nonconstant[row_indices, None]
            & self._is_nonconstant[column_indices]
        )
        tile[~is_defined] = np.nan
        lower_bound = -1 if self.measure.is_signed else 0
        clipped = tile.clip(lower_bound, 1)
        if (is_out_of_range := np.abs(tile - clipped) > ROUNDING_TOLERANCE).any():
            raise ValueError(
                "The values of the correlation measure "
                f"{self.measure._format_for_message()} must lie in [{lower_bound}, 1]; "
                f"got {tile[is_out_of_range][0]:.6g}. For any other scale, pass a "
                "distance matrix with distance='precomputed'."
            )
        return clipped

    def _check_symmetry(self) -> None:
        """Check that the first tile is symmetric: algorithms read either triangle."""
        indices = np.arange(
            min(self.n_features, self.tile_height, _SYMMETRY_CHECK_SIZE)
        )
        tile = self.compute_tile(indices, indices)
        if not np.allclose(tile, tile.T, 0, ROUNDING_TOLERANCE, equal_nan=True):
            raise ValueError(
                f"The correlation measure {self.measure._format_for_message()} is not "
                "symmetric: it must return the same value for (x, y) and (y, x)."
            )


def compute_tile_by_pairs(
    compute_pairs: PairFunction, row_indices: Ints, column_indices: Ints
) -> Floats:
    """Compute a tile of a measure that is not a matrix product, pair by pair.

    Of a tile on the diagonal, only the upper triangle is evaluated.
    """
    is_diagonal = np.array_equal(row_indices, column_indices)
    full_mask = np.ones((len(row_indices), len(column_indices)), dtype=bool)
    tile_rows, tile_columns = np.nonzero(
        np.triu(full_mask) if is_diagonal else full_mask
    )
    source, target = row_indices[tile_rows], column_indices[tile_columns]
    tile = np.empty(full_mask.shape)
    # A canonical order within each pair gives both triangles the same rounding.
    values = compute_pairs(np.minimum(source, target), np.maximum(source, target))
    tile[tile_rows, tile_columns] = values
    if is_diagonal:
        tile[tile_columns, tile_rows] = values
    return tile


def map_pair_batches(
    compute_pairs: PairFunction, source: Ints, target: Ints, n_samples: int
) -> Floats:
    """Apply ``compute_pairs`` to batches of pairs in threads, and join the results."""
    batches = generate_slices(len(source), _ENTRIES_PER_PAIR_BATCH // n_samples)
    results = map_in_threads(
        lambda batch: compute_pairs(source[batch], target[batch]), batches
    )
    return np.hstack(results)
