"""Row samples and cross-validation folds that do not depend on the order of rows."""

import numpy as np

from ...utils._types import Floats, Ints

#: The training rows and the test rows of one fold.
type Split = tuple[Ints, Ints]

#: Serially dependent rows are taken to be independent between this many blocks.
_N_SERIAL_BLOCKS = 40


def sample_rows(priority: Floats, max_rows: int) -> tuple[Ints, Floats]:
    """Draw a systematic sample, and return its rows and their inclusion probabilities.

    The probabilities are proportional to ``priority``, but at most 1. Under balanced
    weights, every row of a rare class is therefore kept.
    """
    if len(priority) <= max_rows:
        return np.arange(len(priority)), np.ones(len(priority))
    descending = np.sort(priority)[::-1]
    remaining_totals = np.cumsum(descending[::-1])[::-1][:max_rows]
    scales = (max_rows - np.arange(max_rows)) / remaining_totals
    scale = scales[np.argmax(scales * descending[:max_rows] <= 1)]
    probabilities = np.minimum(scale * priority, 1)
    counts = np.floor(np.cumsum(probabilities) + 0.5 + 1e-7)
    rows = np.flatnonzero(np.diff(counts, prepend=0))
    return rows, probabilities[rows]


def assign_serial_blocks(n_rows: int) -> Ints:
    """Return the contiguous block of each of ``n_rows`` rows in time order."""
    return np.arange(n_rows) * min(_N_SERIAL_BLOCKS, n_rows) // n_rows


def assign_contiguous_folds(strata: Ints, n_folds: int) -> Ints:
    """Return each row's fold, where a fold is one contiguous run of each stratum."""
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    ranks = np.argsort(order) - (np.cumsum(sizes) - sizes)[strata]
    return ranks * n_folds // sizes[strata]


def assign_stratified_folds(groups: Ints, n_folds: int) -> Ints:
    """Return each row's fold, given rows that are sorted by target.

    Whole groups are dealt out in the order of their mean position, which stratifies.
    """
    positions = np.bincount(groups, np.arange(len(groups))) / np.bincount(groups)
    return (np.argsort(np.argsort(positions, kind="stable")) % n_folds)[groups]


def build_splits(folds: Ints) -> list[Split]:
    """Return the training and test rows of each fold, given each row's fold."""
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in np.unique(folds)
    ]


def restrict_splits(splits: list[Split], rows: Ints, n_samples: int) -> list[Split]:
    """Express splits of all ``n_samples`` rows as indices into the sample ``rows``."""
    positions = np.full(n_samples, -1)
    positions[rows] = np.arange(len(rows))

    def locate_rows(indices: Ints) -> Ints:
        located = positions[indices]
        return np.sort(located[located >= 0])

    restricted = [(locate_rows(train), locate_rows(test)) for train, test in splits]
    return [(train, test) for train, test in restricted if train.size and test.size]
