"""Removal of control variables and common factors by linear regression."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..correlation._autocorrelation import warn_if_random_walk
from ..correlation._sample import Sample
from ..correlation._spectrum import Spectrum
from ..utils._categorical import (
    ALL_KINDS,
    NUMERIC_AND_TEXT_KINDS,
    NUMERIC_KINDS,
)
from ..utils._dataframes import format_names
from ..utils._estimator import TableTransformer
from ..utils._parameters import check_integer, is_number
from ..utils._threads import limit_blas_threads
from ..utils._types import Data, Floats, Ints
from ..utils._validation import MIN_SAMPLES, Table
from ._controls import CategoricalRegression
from ._factors import FactorModel, Regression


class FactorResidualizer(TableTransformer):
    """Remove control variables and common factors from the features, by regression.

    Each feature is regressed on the ``controls``, and then on the leading principal
    components of the standardized residuals: for stock returns, the market mode. The
    residuals have the units of the features and mean 0. Missing values stay NaN, and a
    sample with a missing control is all NaN. If more than 10% of any feature is
    missing, the components are those of the pairwise-complete correlations, which
    allocates one (n_features, n_features) matrix.

    Removing a component constrains a weighted sum of the residuals to 0. They are
    therefore slightly negatively correlated, by about -1 / (n_features - 1) on average,
    and their correlation matrix is singular, which ``PartialCorrelation`` handles. The
    factors are removed only partially from a sample that has too few observed values to
    distinguish them from noise.

    Parameters
    ----------
    n_factors : int or "auto", default=1
        The number of components to remove. "auto" removes those above the
        Marchenko-Pastur edge, and 0 removes only the controls.
    controls : column name, column index or list of them, optional
        The columns to regress out and drop, such as a market index. A text or
        categorical column is a batch effect: each category has its own mean.

    Attributes
    ----------
    n_factors_ : int
        The number of components that are removed.
    n_samples_ : int
        The number of samples that the regressions were fitted on.
    components_ : ndarray of shape (n_factors, n_features - n_controls)
        The loadings on the standardized features, as rows of norm 1.
    explained_variance_ratio_ : ndarray of shape (n_factors,)
        The fraction of the standardized features' variance that each component
        explains.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_corrnet import FactorResidualizer
    >>> FactorResidualizer(2).fit(load_wine().data).explained_variance_ratio_.round(2)
    array([0.36, 0.19])
    """

    def __init__(self, n_factors: int | str = 1, *, controls: Any = None) -> None:
        self.n_factors = n_factors
        self.controls = controls

    def fit(self, X: Data, y: Any = None, sample_weight: Data = None) -> Self:
        """Fit the principal components and the regressions.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._fit_table(self._validate_fit_input(X, sample_weight))
        return self

    def transform(self, X: Data) -> Data:
        """Compute the residuals of each sample, independently of the other samples.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features - n_controls)
        """
        table = self._validate_data_with_controls(X)
        n_regressors = len(self._control_indices) + self.n_factors_
        with limit_blas_threads(table.values.size * n_regressors):
            data = self._regress_out_controls(table.columns)
            scores = self._factor_model.compute_shrunk_scores(data)
            residuals = self._factor_regression.compute_residuals(data, scores)
        names = None
        if table.column_names is not None:
            names = self._get_output_names(table)[self._output_indices]
        return self._wrap_output(table, residuals.T, names, table.index)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the input features that are not controls.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), optional
            The names of the input features. By default, those seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_features - n_controls,)
        """
        return self._get_input_names(input_features)[self._output_indices]

    def spectrum(self, X: Data | None = None) -> Spectrum:
        """Return the eigenvalues of the correlation matrix, with the controls removed.

        These are the eigenvalues that ``SpectrumDisplay`` plots.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features), optional
            Without it, only the eigenvalues of the removed components are returned.

        Returns
        -------
        named tuple of ``eigenvalues``, ``n_samples`` and ``n_features``
        """
        check_is_fitted(self)
        if X is None:
            n_features = int(self._factor_model.scaler.is_nonconstant.sum())
            eigenvalues = self.explained_variance_ratio_ * n_features
            return Spectrum(eigenvalues, self.n_samples_, n_features)
        data = self._regress_out_controls(self._validate_data_with_controls(X).columns)
        return Spectrum.from_data(Sample(data).columns)

    def _fit_table(self, table: Table, y: Any = None) -> None:
        """Fit on validated input."""
        check_integer("n_factors", self.n_factors, 0, ["auto"])
        control_indices = self._get_control_indices(table)
        output_indices = np.setdiff1d(np.arange(table.n_columns), control_indices)
        _check_categorical_columns(table, control_indices)
        sample = Sample.of(table)
        warn_if_random_walk(sample)
        data, sample_weight = sample.columns, sample.weights
        has_all_controls = ~np.isnan(data[control_indices]).any(axis=0)
        self._check_dimensions(table, control_indices, int(has_all_controls.sum()))

        control_regression: Regression | CategoricalRegression | None = None
        with limit_blas_threads(data.size * min(data.shape)):
            if control_indices.size:
                data = data.compress(has_all_controls, 1)
                if sample_weight is not None:
                    sample_weight = sample_weight[has_all_controls]
                controls, data = data[control_indices], data[output_indices]
                n_categories = _count_categories(table, control_indices)
                control_regression = (
                    CategoricalRegression.from_data(
                        data, controls, n_categories, sample_weight
                    )
                    if n_categories.any()
                    else Regression.from_data(data, controls, sample_weight)
                )
                data = control_regression.compute_residuals(data, controls)
            factor_model = FactorModel.from_data(data, self.n_factors, sample_weight)
            self._factor_regression = Regression.from_data(
                data, factor_model.compute_scores(data), sample_weight
            )
        self._control_regression = control_regression
        self._factor_model = factor_model
        self._control_indices = control_indices
        self._output_indices = output_indices
        self.n_factors_ = len(factor_model.loadings)
        self.components_ = factor_model.loadings
        self.n_samples_ = data.shape[1]
        self.explained_variance_ratio_ = factor_model.explained_variance_ratio
        self._set_input_features(table)

    def _regress_out_controls(self, data: Floats) -> Floats:
        """Return the residuals of the output features on the controls in ``data``."""
        if self._control_regression is None:
            return data
        return self._control_regression.compute_residuals(
            data[self._output_indices], data[self._control_indices]
        )

    def _validate_data_with_controls(self, X: Data) -> Table:
        """Validate new samples, in which only categorical controls may be text."""
        table = self._validate_new_data(X, ALL_KINDS)
        non_numeric_indices = table.find_unsupported_columns(NUMERIC_KINDS)
        table.reject_columns(
            [index for index in non_numeric_indices if index not in self._encodings]
        )
        return table

    def _get_control_indices(self, table: Table) -> Ints:
        """Validate ``controls``, and return their sorted column indices.

        An integer is a column name if any column name is an integer, and otherwise a
        column index.
        """
        index_by_key = {name: index for index, name in enumerate(table.names.tolist())}
        if not any(is_number(name, Integral) for name in index_by_key):
            index_by_key |= {index: index for index in range(table.n_columns)}
        keys = [] if self.controls is None else self.controls
        is_tuple_name = isinstance(keys, tuple) and keys in index_by_key
        if is_tuple_name or not pd.api.types.is_list_like(keys):
            keys = [keys]
        unknown_keys = [
            key
            for key in keys
            if not pd.api.types.is_hashable(key)
            or isinstance(key, bool | np.bool_)
            or key not in index_by_key
        ]
        if unknown_keys:
            raise ValueError(
                "controls must be names or indices of columns of X; got "
                f"{format_names(unknown_keys)}."
            )
        return np.unique([index_by_key[key] for key in keys]).astype(np.intp)

    def _check_dimensions(
        self, table: Table, control_indices: Ints, n_samples: int
    ) -> None:
        """Check that the controls leave enough samples and features for the factors."""
        n_features = table.n_columns - len(control_indices)
        if n_features == 0:
            raise ValueError(
                "controls must leave at least one column of X to transform; got all "
                f"{table.n_columns} columns as controls."
            )
        if n_samples < MIN_SAMPLES:
            raise ValueError(
                f"X must have at least {MIN_SAMPLES} rows without a missing value in "
                f"the controls ({format_names(table.names[control_indices])}); got "
                f"{n_samples}."
            )
        max_factors = min(n_samples, n_features)
        if not isinstance(self.n_factors, str) and self.n_factors > max_factors:
            raise ValueError(
                f"n_factors must be at most {max_factors}, because X has {n_samples} "
                f"usable rows and {n_features} columns that are not controls; got "
                f"n_factors={self.n_factors}."
            )


def _check_categorical_columns(table: Table, control_indices: Ints) -> None:
    """Check that each non-numeric column is a control with few enough categories."""
    categorical_indices = [
        index
        for index in control_indices.tolist()
        if index in table.encodings
        and table.encodings[index].kind in NUMERIC_AND_TEXT_KINDS
    ]
    non_numeric_indices = table.find_unsupported_columns(NUMERIC_KINDS)
    table.reject_columns(
        [index for index in non_numeric_indices if index not in categorical_indices]
    )
    for index in categorical_indices:
        column = table.values[:, index]
        observed_values = column[~np.isnan(column)]
        n_categories = len(np.unique(observed_values))
        if 2 * n_categories > len(observed_values):
            raise ValueError(
                "Categorical controls must average at least 2 rows per category, but "
                f"{format_names(table.names[[index]])} has {n_categories} categories "
                f"in {len(observed_values)} rows, so the category means would absorb "
                "most of the variance. If the column is numeric, give it a numeric "
                "dtype."
            )


def _count_categories(table: Table, column_indices: Ints) -> Ints:
    """Return the number of categories of each column, or 0 if it is numeric."""
    return np.array(
        [
            len(table.encodings[index].categories) if index in table.encodings else 0
            for index in column_indices.tolist()
        ]
    )
