"""Encoding ``y`` as standardized responses in which nothing rare is negligible."""

from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ...correlation._centering import normalize_columns
from ...utils._labels import build_membership_matrix
from ...utils._target import TargetColumn
from ...utils._types import MIN_DENOMINATOR, Bools, Floats, Ints

#: More classes get random codes of this length, so memory does not grow with them.
MAX_CLASS_RESPONSES = 48
#: Integers may be class labels if each occurs this many times on average.
_MIN_ROWS_PER_CLASS = 4
#: Up to this many integers are validated as classes even if their order matters.
_FEW_CLASSES = 20
#: The F ratio of a trend that arbitrary class labels reach less than once in 500 times.
_MIN_TREND_RATIO = 12.0
#: Added to each class's size, so that no single row dominates the balanced weights.
_CLASS_SIZE_SMOOTHING = 2
#: A quantity is linear up to about this many median absolute deviations, and beyond
#: that logarithmic, up to the limit below.
_LINEAR_RANGE = 5.0
_MAX_DEVIATION = 12.0


class Output(NamedTuple):
    """One interpretation of one column of ``y``.

    Attributes
    ----------
    column : int
        The index of the column of ``y``.
    values : ndarray of shape (n_samples,)
        Class indices or a quantity with compressed tails, with NaN for missing values.
    is_categorical : bool
    """

    column: int
    values: Floats
    is_categorical: bool


def interpret_target(
    target: list[TargetColumn], is_classification: bool | None = None
) -> list[Output]:
    """Return each column of ``y`` as a quantity, as classes, or as both.

    Repeated integers can be either, so both interpretations are validated, unless
    ``is_classification`` decides.
    """
    outputs = []
    for index, (values, classes) in enumerate(map(_list_interpretations, target)):
        if is_classification and values is not None:
            classes = _encode_classes(values)
            values = None
        elif values is not None and classes is not None:
            if is_classification is False:
                classes = None
            elif np.nanmax(classes) < 2:  # With two classes, both are the same.
                values = None
        if values is not None:
            outputs.append(Output(index, _compress_tails(values), False))
        if classes is not None:
            outputs.append(Output(index, classes, True))
    return outputs


def resolve_integer_outputs(
    outputs: list[Output], features: Floats, rows: Ints
) -> list[Output]:
    """Drop an interpretation of an integer column where the features make it needless.

    If the features follow the order of the integers, many distinct ones are a quantity.
    If they do not, a few are classes, whose indicators span any function of them.
    ``features`` are normalized, and hold the ``rows`` of the outputs.
    """
    resolved = []
    for _, group in groupby(outputs, attrgetter("column")):
        interpretations = list(group)
        if len(interpretations) == 2:
            quantity, classes = interpretations
            is_ordered = _has_trend(quantity.values[rows], features)
            if is_ordered == (np.nanmax(classes.values) >= _FEW_CLASSES):
                interpretations = [quantity if is_ordered else classes]
        resolved += interpretations
    return resolved


def sort_classes(output: Output, row_keys: Floats) -> Output:
    """Renumber the classes by mean row key, regardless of labels and row order."""
    if not output.is_categorical:
        return output
    is_observed = ~np.isnan(output.values)
    classes, values = output.values[is_observed].astype(np.intp), output.values.copy()
    sizes = np.bincount(classes)
    means = np.bincount(classes, row_keys[is_observed]) / sizes.clip(1)
    values[is_observed] = np.argsort(np.lexsort([sizes, means.round(12)]))[classes]
    return output._replace(values=values)


def compute_balanced_weights(outputs: list[Output]) -> Floats:
    """Return row weights under which the classes of an output count about equally."""
    weights = np.zeros(len(outputs[0].values))
    for output in outputs:
        is_observed = ~np.isnan(output.values)
        own_weights = is_observed.astype(float)
        if output.is_categorical:
            classes = output.values[is_observed].astype(np.intp)
            sizes = np.bincount(classes) + _CLASS_SIZE_SMOOTHING
            own_weights[is_observed] = 1 / sizes[classes]
        weights += own_weights / max(own_weights.sum(), MIN_DENOMINATOR)
    return weights


def compute_leverage(outputs: list[Output]) -> Floats:
    """Return 1 plus each row's largest squared standardized quantity.

    Sampling by it keeps the rare values of a quantity, such as the few non-zero claims.
    """
    leverage = np.ones(len(outputs[0].values))
    for output in outputs:
        if not output.is_categorical and np.nanvar(output.values) > 0:
            scores = stats.zscore(output.values, nan_policy="omit")
            leverage = np.fmax(leverage, 1 + scores**2)
    return leverage


def build_class_codes(output: Output) -> Floats:
    """Return the responses of each class, with shape (n_classes, n_responses)."""
    n_classes = int(np.nanmax(output.values, initial=0)) + 1
    if n_classes > MAX_CLASS_RESPONSES:
        shape = n_classes, MAX_CLASS_RESPONSES
        return np.random.default_rng(0).integers(2, size=shape, dtype=np.int8)
    return np.eye(n_classes)[:, 1:] if n_classes == 2 else np.eye(n_classes)


def encode_responses(
    outputs: list[Output], rows: Ints, weights: Floats
) -> tuple[Floats, Floats, Bools]:
    """Return the responses of some rows, their weights, and which stand for classes.

    The responses have shape (n_responses, n_rows), mean 0 and variance 1 under
    ``weights``, and 0 for missing values. Each output has the same total weight.
    """
    blocks, response_weights = [], []
    for output in outputs:
        values = output.values[rows]
        is_observed, block = ~np.isnan(values), np.nan_to_num(values)[None]
        if output.is_categorical:
            block = build_class_codes(output)[block[0].astype(np.intp)].T.astype(float)
        own_weights = weights * is_observed
        block -= (block @ own_weights / max(own_weights.sum(), MIN_DENOMINATOR))[
            :, None
        ]
        block *= is_observed
        std = np.sqrt(np.square(block) @ weights / weights.sum())
        is_nonconstant = std > 1e-9
        blocks.append(block / np.where(is_nonconstant, std, np.inf)[:, None])
        response_weights.append(is_nonconstant / max(is_nonconstant.sum(), 1))
    total = np.concatenate(response_weights)
    is_class = np.repeat(
        [output.is_categorical for output in outputs], [len(block) for block in blocks]
    )
    return (
        np.ascontiguousarray(np.vstack(blocks)),
        total / max(total.sum(), 1),
        is_class,
    )


def _list_interpretations(column: TargetColumn) -> tuple[Floats | None, Floats | None]:
    """Return a column as a quantity and as class indices, each None if implausible."""
    values, classes = column.values, column.class_indices
    if classes is not None:
        return values, np.where(classes < 0, np.nan, classes)
    assert values is not None
    observed = values[~np.isnan(values)]
    is_repeated = _MIN_ROWS_PER_CLASS * len(np.unique(observed)) <= len(observed)
    may_be_labels = observed.size and is_repeated and not (observed % 1).any()
    return values, _encode_classes(values) if may_be_labels else None


def _encode_classes(values: Floats) -> Floats:
    """Return the index of each value among the sorted distinct ones. NaN stays NaN."""
    return np.where(np.isnan(values), np.nan, pd.factorize(values, sort=True)[0])


def _compress_tails(values: Floats) -> Floats:
    """Standardize robustly, so that no outlier or tail dominates squared errors."""
    observed = values[~np.isnan(values)]
    deviations = values - (np.median(observed) if observed.size else 0)
    nonzero = np.abs(deviations[np.abs(deviations) > 0])
    scale = _LINEAR_RANGE * (np.median(nonzero) if nonzero.size else 1)
    compressed = _LINEAR_RANGE * np.arcsinh(deviations / scale)
    return compressed.clip(-_MAX_DEVIATION, _MAX_DEVIATION)


def _has_trend(values: Floats, features: Floats) -> bool:
    """Return whether a linear trend dominates the differences between classes."""
    classes = np.nan_to_num(_encode_classes(values), nan=-1).astype(np.intp)
    sizes = np.bincount(classes[classes >= 0])
    sums = build_membership_matrix(classes) @ features.T
    between = np.square(sums).sum(axis=1) @ (1 / sizes)
    trend = np.square(features @ normalize_columns(values[None])[0]).sum()
    return bool(trend * (len(sizes) - 2) > _MIN_TREND_RATIO * (between - trend))
