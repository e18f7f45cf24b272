"""The validated observations from which windows and resamples are drawn."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_consistent_length

from ..structure._base import has_stateless_fit
from ..utils._categorical import ALL_KINDS
from ..utils._conversion import validate_sample_weight
from ..utils._dataframes import take_optional_rows, take_rows
from ..utils._storage import make_read_only
from ..utils._types import Bools, Data, Floats, Ints
from ..utils._validation import validate_table


class FitInput(NamedTuple):
    """The arguments of one call of ``fit``."""

    X: Data
    y: Data = None
    sample_weight: Floats | None = None


class Observations:
    """A private copy of ``X``, ``y`` and ``sample_weight``, to take subsamples from.

    If ``estimator`` is one of this package's filters or clusterers, it gets rows of the
    validated table. Any other estimator gets them in the container type of ``X``, with
    its string columns, its dtypes and its index.

    Attributes
    ----------
    table : Table
        The validated ``X``.
    """

    def __init__(self, X: Data, y: Data, sample_weight: Data, estimator: Any) -> None:
        table = validate_table(X, "observations", ALL_KINDS)
        check_consistent_length(range(table.n_rows), y)
        if isinstance(table.data, np.ndarray):  # Sparse data is already a copy.
            table = replace(table, data=make_read_only(table.values.copy().T))
        self.table = table
        self._y = copy.deepcopy(y)
        self._accepts_table = has_stateless_fit(estimator)
        self._X: Data = None
        self._sample_weight: Floats | None = None
        if sample_weight is not None:
            self._sample_weight = validate_sample_weight(sample_weight, table.n_rows)
        is_array = table.library == "numpy" and not sparse.issparse(X)
        if table.encodings or not (self._accepts_table or is_array):
            self._X = copy.deepcopy(take_rows(X, slice(None)))

    @property
    def nonempty_mask(self) -> Bools:
        """The mask of the rows with a positive weight and a value other than a date."""
        nonempty_mask = np.ones(self.table.n_rows, dtype=bool)
        if (missing_mask := self.table.compute_missing_mask()) is not None:
            date_indices = [
                index
                for index, encoding in self.table.encodings.items()
                if encoding.kind == "date"
            ]
            missing_mask[date_indices] = True
            nonempty_mask[:] = ~missing_mask.all(axis=0)
        if self._sample_weight is None:
            return nonempty_mask
        return nonempty_mask & (self._sample_weight > 0)

    def get_fit_input(self, rows: slice | Ints) -> FitInput:
        """Return ``X``, ``y`` and ``sample_weight`` for a fit on ``rows``."""
        X = self.table.take_rows(rows) if self._accepts_table else self.copy_rows(rows)
        return FitInput(
            X,
            take_optional_rows(self._y, rows),
            take_optional_rows(self._sample_weight, rows),
        )

    def copy_rows(self, rows: slice | Ints) -> Data:
        """Return a copy of ``rows`` of ``X``, in the container type of ``X``."""
        if self._X is not None:
            return copy.deepcopy(take_rows(self._X, rows))
        index = None if self.table.index is None else self.table.index[rows]
        return replace(self.table.take_rows(rows), index=index).to_input_container()
