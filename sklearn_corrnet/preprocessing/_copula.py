"""The empirical copula transform, which maps each feature to its normalized ranks."""

from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.utils.validation import check_is_fitted

from ..correlation._ranks import compute_midranks, lookup_ranked_values, search_midranks
from ..utils._categorical import NUMERIC_KINDS, decode_column
from ..utils._estimator import TableTransformer
from ..utils._parameters import check_option
from ..utils._threads import visit_row_batches
from ..utils._types import Bools, Data, Floats
from ..utils._validation import Table, validate_table


class CopulaRankTransformer(TableTransformer):
    """Map each value to its normalized rank in its feature's empirical distribution.

    On the training data the result is ``rankdata(x) / n``, where ties get their midrank
    and n is the feature's number of observed values. A new value gets the rank that it
    would have among the training values, independently of the other new samples.
    Missing values stay NaN. A feature that is float32 in either ``fit`` or
    ``transform`` is compared in that precision, which preserves its ties.

    Parameters
    ----------
    output_distribution : {"uniform", "normal"}, default="uniform"
        "normal" gives the normal scores ``norm.ppf(rank / (n + 1))``, which are finite.

    Attributes
    ----------
    n_samples_seen_ : ndarray of shape (n_features,)
        The number of observed values of each feature. The fitted transformer stores a
        sorted copy of them.

    Examples
    --------
    >>> from sklearn_corrnet import CopulaRankTransformer
    >>> CopulaRankTransformer().fit_transform([[10], [500], [20], [20]]).ravel()
    array([0.25 , 1.   , 0.625, 0.625])
    """

    def __init__(self, output_distribution: str = "uniform") -> None:
        self.output_distribution = output_distribution

    def fit(self, X: Data, y: Any = None) -> Self:
        """Compute the empirical distribution of each feature.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._fit_table(self._validate_fit_input(X))
        return self

    def fit_transform(self, X: Data, y: Any = None) -> Data:
        """Fit and transform ``X``, reusing the ranks that the fit computes.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
        """
        table = self._validate_fit_input(X)
        return self._transform_ranks(table, self._fit_table(table))

    def transform(self, X: Data) -> Data:
        """Map each value to its normalized rank among the training values.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
        """
        table = self._validate_new_data(X)
        sorted_values = _round_to_float32(
            self._sorted_values, table.is_float32, self._is_float32
        )
        columns = _round_to_float32(table.columns, self._is_float32, table.is_float32)
        ranks = search_midranks(sorted_values, columns)
        return self._transform_ranks(table, ranks)

    def inverse_transform(self, X: Data) -> Data:
        """Map each transformed value to the training value with the nearest rank.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        table = validate_table(X, "new_samples")
        has_names = table.column_names is not None and self.names_in_ is not None
        if has_names or table.n_columns != self.n_features_in_:
            self._check_feature_names(X)
        n_observed = self.n_samples_seen_[:, None]
        if self._is_normal:
            ranks = special.ndtr(table.columns) * (n_observed + 1)
        else:
            ranks = table.columns.clip(0, 1) * n_observed
        values = lookup_ranked_values(self._sorted_values, n_observed, ranks)
        for index, encoding in self._encodings.items():
            if (categories := encoding.numeric_categories) is not None:
                values[index] = decode_column(values[index], categories)
        return table.wrap_output(values.T, table.column_names, table.index)

    def _fit_table(self, table: Table, y: Any = None) -> Floats:
        """Fit on validated input. Return its ranks, shape (n_features, n_samples)."""
        options = ["uniform", "normal"]
        check_option("output_distribution", self.output_distribution, options)
        table.reject_columns(table.find_unsupported_columns(NUMERIC_KINDS))
        sorted_values: Floats = np.empty(table.columns.shape)
        ranks = compute_midranks(table.columns, sorted_values)
        self._sorted_values = sorted_values
        self._is_float32 = table.is_float32
        self._is_normal = self.output_distribution == "normal"
        self.n_samples_seen_ = np.full(len(sorted_values), table.n_rows)
        # Missing values are sorted last, as infinity.
        has_missing = np.isinf(sorted_values[:, -1])
        is_observed = np.isfinite(sorted_values[has_missing])
        self.n_samples_seen_[has_missing] = is_observed.sum(axis=1)
        self._set_input_features(table)
        return ranks

    def _transform_ranks(self, table: Table, ranks: Floats) -> Data:
        """Map ``ranks`` to the output distribution in place, and wrap the result."""
        n_observed = np.where(self.n_samples_seen_, self.n_samples_seen_, np.nan)

        def transform_batch(batch: slice) -> None:
            values = ranks[batch]
            values /= n_observed[batch, None] + self._is_normal
            if self._is_normal:
                special.ndtri(values, out=values)
            else:
                np.minimum(values, 1, out=values)

        visit_row_batches(transform_batch, ranks.shape)
        return self._wrap_output(
            table, ranks.T, self._get_output_names(table), table.index
        )


def _round_to_float32(
    data: Floats, is_required: Bools | None, is_rounded: Bools | None
) -> Floats:
    """Round the features in ``is_required`` to float32, unless they are already."""
    if is_required is None:
        return data
    mask = is_required if is_rounded is None else is_required & ~is_rounded
    if not mask.any():
        return data
    result = data.copy()
    limit = np.finfo(np.float32).max
    # Infinity marks a missing value, so a finite value must not overflow to it.
    values = data[mask]
    result[mask] = np.where(
        np.abs(values) > limit, values, values.clip(-limit, limit).astype(np.float32)
    )
    result.flags.writeable = data.flags.writeable  # Avoids a second compilation.
    return result
