"""The rows, features, responses and folds on which reductions are validated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from ...correlation._centering import normalize_columns
from ...correlation._serial_dependence import (
    estimate_typical_inflation,
    is_serially_dependent,
)
from ...utils._cache import TableCache
from ...utils._categorical import NUMERIC_KINDS
from ...utils._conversion import compute_effective_sample_size
from ...utils._labels import build_membership_matrix, renumber_labels
from ...utils._storage import ColumnData, take_samples, to_dense_array
from ...utils._threads import CHUNK_ENTRIES, generate_slices
from ...utils._types import Bools, Floats, Ints
from ...utils._validation import Table
from .folds import (
    Split,
    assign_contiguous_folds,
    assign_serial_blocks,
    assign_stratified_folds,
    build_splits,
    restrict_splits,
    sample_rows,
)
from .supervision import Supervision
from .target import (
    Output,
    compute_balanced_weights,
    compute_leverage,
    encode_responses,
    resolve_integer_outputs,
    sort_classes,
)

#: A long table is sampled down to this many entries, but not below the next constant.
_MAX_ENTRIES = 2**23
_MIN_SAMPLED_ROWS = 2560
#: With fewer labeled rows, no reduction can be validated.
_MIN_LABELED_ROWS = 10
#: Identical rows are replicates if at least this fraction of the rows is distinct.
#: Below it, the features are so discrete that new rows repeat the old ones too.
_MIN_DISTINCT_FRACTION = 0.2
#: The number of rows that a category's mean response is shrunk by.
_CATEGORY_SMOOTHING = 5


@dataclass(frozen=True, eq=False)
class ValidationData:
    """A sample of the labeled rows, in an order that depends only on their values.

    Attributes
    ----------
    features : ndarray of shape (n_features, n_rows)
        With mean 0 and length 1, and 0 for missing values. Text is target-encoded.
    missing_mask : ndarray of shape (n_features, n_rows), or None
    responses : ndarray of shape (n_responses, n_rows)
    response_weights : ndarray of shape (n_responses,)
        They sum to 1.
    is_class : ndarray of shape (n_responses,)
        Which responses encode classes, and not a quantity.
    weights : ndarray of shape (n_rows,)
        The product of ``sample_weight`` and the balanced class weights.
    sample_weight : ndarray of shape (n_rows,)
        The user's weights, divided by the probability of being sampled.
    units : ndarray of shape (n_rows,)
        Rows of different units are independent: a unit is a row, a group or a block.
    splits : list of (train, test)
    rows : ndarray of shape (n_rows,)
        The indices of the sampled rows in the table.
    outputs : list of Output
        The target on all rows of the table, with the classes as ``responses`` has them.
    columns : ndarray of shape (n_features,)
        The indices of the features in the table.
    cache : TableCache or None
    variance_inflation : float
        The number of rows of a time series that are worth one independent row.
    """

    features: Floats
    missing_mask: Bools | None
    responses: Floats
    response_weights: Floats
    is_class: Bools
    weights: Floats
    sample_weight: Floats
    units: Ints
    splits: list[Split]
    rows: Ints
    outputs: list[Output]
    columns: Ints
    cache: TableCache | None = None
    variance_inflation: float = 1.0

    @cached_property
    def test_rows(self) -> Ints:
        """The test rows of all folds, concatenated."""
        return np.concatenate([test for _, test in self.splits])

    @property
    def n_effective(self) -> float:
        """Kish's effective number of independent units."""
        return compute_effective_sample_size(np.bincount(self.units, self.weights))

    @cached_property
    def projection(self) -> Floats:
        """A fixed random vector, on which features are ordered and oriented."""
        return np.random.default_rng(0).standard_normal(len(self.rows))

    def memoize[Result](self, name: object, compute: Callable[[], Result]) -> Result:
        """Cache a result that is independent of the features' order and signs."""
        if self.cache is None:
            return compute()
        inputs = self.rows, self.responses, self.weights, self.units, self.splits
        return self.cache((name, np.sort(self.columns), inputs), compute)

    def pool_features(self, labels: Ints, rows: Ints | slice = slice(None)) -> Floats:
        """Return the mean of each label's observed features, and NaN if it has none."""
        membership = build_membership_matrix(labels)
        counts = membership.sum(axis=1)[:, None]
        if self.missing_mask is not None:
            counts = counts - membership @ self.missing_mask[:, rows].view(np.uint8)
        pooled = membership @ self.features[:, rows]
        pooled /= np.where(counts > 0, counts, np.nan)
        return pooled


def prepare_validation_data(
    table: Table,
    columns: Ints,
    supervision: Supervision,
    n_folds: int,
    cache: TableCache | None,
) -> ValidationData | None:
    """Sample, encode and split the rows of some columns of ``table``, in that order.

    ``n_folds`` applies unless ``supervision`` has a ``cv``. Returns None if there are
    too few labeled rows or groups to be split.
    """
    text = table.find_unsupported_columns(NUMERIC_KINDS)
    numeric = np.setdiff1d(columns, text)
    compute_keys = partial(_compute_row_keys, table.data, numeric)
    row_keys = cache(("row keys", numeric), compute_keys) if cache else compute_keys()
    outputs = _prepare_outputs(table.data, numeric, supervision.outputs, row_keys)
    class_weights = compute_balanced_weights(outputs)
    weights = class_weights.copy()
    if table.sample_weight is not None:
        weights *= table.sample_weight / table.sample_weight.max()
    if (missing_mask := table.compute_missing_mask()) is not None:
        weights[missing_mask.all(axis=0)] = 0
    rows = np.flatnonzero(weights)
    if len(rows) < _MIN_LABELED_ROWS:
        return None

    groups = supervision.groups
    is_serial = groups is None and is_serially_dependent(table.data, numeric)
    keys = np.vstack([row_keys, *(output.values for output in outputs[::-1])])
    keys = np.nan_to_num(keys, copy=False, nan=np.inf)
    if not is_serial:
        rows = rows[np.lexsort(keys[:, rows])]
    max_rows = max(_MIN_SAMPLED_ROWS, _MAX_ENTRIES // len(columns))
    sampled, probabilities = sample_rows(
        (weights * compute_leverage(outputs))[rows], max_rows
    )
    rows, weights = rows[sampled], weights[rows[sampled]] / probabilities
    weights /= weights.mean()
    sample_weight = weights / class_weights[rows]

    responses, response_weights, is_class = encode_responses(outputs, rows, weights)
    if is_serial:
        units = assign_serial_blocks(len(rows))
    elif groups is not None:
        units = renumber_labels(groups[rows])
    else:
        units = _group_replicates(keys[:, rows])
    splits = _split_rows(
        table, supervision._replace(outputs=outputs), n_folds, rows, units, is_serial
    )
    if not response_weights.any() or not splits:
        return None

    values = take_dense_block(table.data, columns, rows)
    inflation = 1.0
    if is_serial:
        inflation = estimate_typical_inflation(values, ~np.isin(columns, text))
    for index in np.flatnonzero(np.isin(columns, text)):
        values[index] = _encode_categories(values[index], responses, weights, splits)
    return ValidationData(
        normalize_columns(values),
        None if missing_mask is None else np.isnan(values),
        responses,
        response_weights,
        is_class,
        weights,
        sample_weight / sample_weight.mean(),
        units,
        splits,
        rows,
        outputs,
        columns,
        cache,
        inflation,
    )


def take_dense_block(data: ColumnData, columns: Ints, rows: Ints) -> Floats:
    """Copy some columns and rows into a new contiguous array, a batch at a time."""
    block, sampled = np.empty((len(columns), len(rows))), data
    is_long = data.shape[1] > len(rows)
    if is_long:
        sampled = take_samples(data, rows)
    for batch in generate_slices(len(columns), CHUNK_ENTRIES // len(rows)):
        values = to_dense_array(sampled[columns[batch]])
        block[batch] = values if is_long else values[:, rows]
    return block


def _prepare_outputs(
    data: ColumnData, columns: Ints, outputs: list[Output], row_keys: Floats
) -> list[Output]:
    """Resolve ambiguous integer targets, and put the classes in a canonical order."""
    if columns.size and len({output.column for output in outputs}) < len(outputs):
        max_rows = max(_MIN_SAMPLED_ROWS, _MAX_ENTRIES // len(columns))
        rows = np.argsort(row_keys)[:: -(-len(row_keys) // max_rows)]
        features = normalize_columns(take_dense_block(data, columns, rows))
        outputs = resolve_integer_outputs(outputs, features, rows)
    return [sort_classes(output, row_keys) for output in outputs]


def _compute_row_keys(data: ColumnData, columns: Ints) -> Floats:
    """Return a number per row that ignores the order, units and signs of the columns.

    It is equal for identical rows, and almost surely differs for others.
    """
    keys = np.zeros(data.shape[1])
    for batch in generate_slices(len(columns), 16 * CHUNK_ENTRIES // data.shape[1]):
        scores = np.abs(normalize_columns(data[columns[batch]]))
        # Without this weight, all indicator variables would be interchangeable.
        keys += scores.sum(axis=1) @ scores
    return (keys / max(keys.max(), 1)).round(10)


def _group_replicates(sorted_keys: Floats) -> Ints:
    """Return a group per row, shared by identical rows such as a bootstrap draws."""
    is_new = (sorted_keys[:, 1:] != sorted_keys[:, :-1]).any(axis=0)
    if is_new.mean() < _MIN_DISTINCT_FRACTION:
        is_new[:] = True
    return np.append(0, np.cumsum(is_new))


def _split_rows(
    table: Table,
    supervision: Supervision,
    n_folds: int,
    rows: Ints,
    units: Ints,
    is_serial: bool,
) -> list[Split]:
    """Return the folds that ``cv`` asks for, as positions among ``rows``."""
    cv = n_folds if supervision.cv is None else supervision.cv
    outputs = supervision.outputs
    if not isinstance(cv, Integral):
        index = range(table.n_rows) if table.index is None else table.index
        placeholder = pd.DataFrame(index=index)
        splits = check_cv(cv).split(placeholder, supervision.y, supervision.groups)
        return restrict_splits(list(splits), rows, table.n_rows)
    if not is_serial:
        folds = assign_stratified_folds(units, int(cv))
    elif outputs[0].is_categorical:
        classes = renumber_labels(np.nan_to_num(outputs[0].values[rows], nan=-1))
        folds = assign_contiguous_folds(classes, int(cv))
    else:
        folds = assign_contiguous_folds(np.zeros(len(rows), dtype=np.intp), int(cv))
    return build_splits(folds) if folds.any() else []


def _encode_categories(
    codes: Floats, responses: Floats, weights: Floats, splits: list[Split]
) -> Floats:
    """Replace each category by its mean response among the fold's training rows.

    Several responses are first projected on the direction in which categories differ
    most. A missing value is a category of its own.
    """
    membership = build_membership_matrix(renumber_labels(np.nan_to_num(codes, nan=-1)))

    def compute_means(values: Floats, row_weights: Floats) -> Floats:
        totals = membership @ row_weights + _CATEGORY_SMOOTHING
        return (membership @ (values * row_weights).T).T / totals @ membership

    means = compute_means(responses, weights)
    response = np.linalg.eigh((means * weights) @ means.T)[1][:, -1] @ responses
    encoded = compute_means(response, weights)
    for train, test in splits:
        training_weights = np.zeros(len(weights))
        training_weights[train] = weights[train]
        encoded[test] = compute_means(response, training_weights)[test]
    return encoded
