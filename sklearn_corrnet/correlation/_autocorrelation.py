"""Detection of random walks, such as prices, that should have been differenced."""

import numpy as np

from ..utils._numba import reduction_kernel
from ..utils._reporting import warn_user
from ..utils._storage import to_dense_array
from ..utils._types import Floats
from ._sample import Sample
from ._serial_dependence import is_serially_dependent

# The lag-1 autocorrelation of a random walk of n steps is about 1 - 5 / n, and is
# rarely below 1 - 13 / n.
_RANDOM_WALK_MAX_BIAS = 13.0
# The lag-1 autocorrelation of white noise is rarely above 3 / sqrt(n).
_N_STANDARD_ERRORS = 3.0
# An autocorrelation above this indicates a random walk, whatever its length.
_MAX_THRESHOLD = 0.95
# Data with more entries than this is subsampled.
_MAX_ENTRIES = 2**17
# The subsample consists of at most this many of the latest rows.
_MAX_SAMPLES = 2**12


def warn_if_random_walk(sample: Sample) -> None:
    """Warn if the features' median lag-1 autocorrelation is that of a random walk."""
    data = sample.held
    if sample.is_text.any() or data.size > _MAX_ENTRIES:
        numeric_indices = np.flatnonzero(~sample.is_text)
        max_features = _MAX_ENTRIES // min(sample.n_rows, _MAX_SAMPLES)
        stride = len(numeric_indices) // max_features + 1
        data = data[numeric_indices[::stride], -_MAX_SAMPLES:]
    # Rows that are sorted by class or subject can have as high an autocorrelation.
    if _has_random_walk_majority(to_dense_array(data)) and is_serially_dependent(
        data, np.arange(len(data))
    ):
        warn_user(
            "The columns look like levels, such as prices: the median lag-1 "
            "autocorrelation in X is that of a random walk, and random walks have "
            "spurious correlations. If the rows are in time order, put Increments() "
            "first in a Pipeline, or Increments('log') for returns; or pass X.diff()."
        )


@reduction_kernel
def _has_random_walk_majority(columns: Floats) -> bool:
    """Return whether most features have the lag-1 autocorrelation of a random walk."""
    vote_margin = 0  # Features above the threshold minus features below it.
    for feature in range(len(columns)):
        values = columns[feature]
        count = total = 0.0
        for row in range(len(values)):
            count += values[row] == values[row]
            total += values[row] if values[row] == values[row] else 0.0
        mean = total / count

        variation = covariation = n_changes = 0.0
        for row in range(len(values) - 1):
            previous, current = values[row] - mean, values[row + 1] - mean
            # Repeated values are no evidence of a random walk, so they are skipped.
            is_change = abs(previous - current) > 0
            mean_square = (previous * previous + current * current) / 2
            variation += mean_square if is_change else 0.0
            covariation += previous * current if is_change else 0.0
            n_changes += is_change

        if n_changes > 0:
            n = n_changes + 1
            threshold = min(
                max(1 - _RANDOM_WALK_MAX_BIAS / n, _N_STANDARD_ERRORS / np.sqrt(n)),
                _MAX_THRESHOLD,
            )
            vote_margin += 1 if covariation > threshold * variation else -1
        if abs(vote_margin) >= len(columns) - feature:
            break  # The remaining features cannot change the result.
    return vote_margin > 0
