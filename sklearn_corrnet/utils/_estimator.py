"""Base classes that handle input validation, feature names and scikit-learn's tags."""

import inspect
from collections.abc import Callable, Collection
from functools import cached_property, wraps
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._categorical import ALL_KINDS, NUMERIC_KINDS, ColumnKind
from ._dataframes import check_feature_names, make_container
from ._types import Data, Floats
from ._validation import InputKind, Table, validate_table


class TableEstimator(BaseEstimator):
    """Base class for estimators that record their input features, of any dtype.

    ``fit`` validates its input with ``_validate_fit_input`` and calls ``_fit_table``.
    Meta-estimators that already have a validated ``Table`` call the latter directly.
    If ``fit`` or ``fit_transform`` raises, the attributes are restored to those of the
    previous fit, provided that they were rebound and not modified in place.

    Attributes
    ----------
    names_in_ : Index or None
        The column names of a data frame. Unlike ``feature_names_in_``, they need not be
        strings.
    """

    n_features_in_: int
    feature_names_in_: Any
    names_in_: pd.Index | None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        for name in "fit", "fit_transform":
            if inspect.isfunction(method := vars(cls).get(name)):
                setattr(cls, name, _restore_state_on_error(method))
        super().__init_subclass__(**kwargs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "names_in_" in vars(self)

    def __dir__(self) -> list[str]:
        # scikit-learn's __dir__ and HTML repr read every listed attribute, which would
        # compute the cached properties.
        return [
            name
            for name in object.__dir__(self)
            if name in vars(self)
            or (not self._is_cached_property(name) and hasattr(self, name))
        ]

    @property
    def _expected_input(self) -> InputKind:
        """The kind of input that ``fit`` accepts."""
        return "observations"

    @property
    def _names(self) -> pd.Index:
        """The feature names seen in ``fit``, or the feature indices if it saw none."""
        check_is_fitted(self)
        names = self.names_in_
        return pd.RangeIndex(self.n_features_in_) if names is None else names

    def _validate_fit_input(
        self, X: Data, sample_weight: Data = None, *, is_subsample: bool = False
    ) -> Table:
        """Convert the arguments of ``fit`` to a ``Table``, with ``validate_table``."""
        table = validate_table(
            X, self._expected_input, ALL_KINDS, is_subsample=is_subsample
        )
        return table.with_sample_weight(sample_weight)

    def _validate_new_data(
        self, X: Data, allowed_kinds: Collection[ColumnKind] = NUMERIC_KINDS
    ) -> Table:
        """Convert new samples to a ``Table`` with the categorical codes of ``fit``."""
        self._check_feature_names(X)
        table = validate_table(X, "new_samples", ALL_KINDS).align_encodings(
            self._encodings
        )
        table.reject_columns(table.find_unsupported_columns(allowed_kinds))
        return table

    def _validate_new_correlation_input(self, X: Data) -> Table:
        """Convert new observations or a matrix to a ``Table``, to correlate anew.

        Ordered categories and numbers are represented as in ``fit``. The codes of text
        are arbitrary, so it may have new categories.
        """
        self._check_feature_names(X)
        table = validate_table(X, "observations_or_matrix", ALL_KINDS)
        if table.is_matrix or self._is_fitted_on_matrix:
            return table
        unordered_indices = [
            index
            for index, encoding in self._encodings.items()
            if encoding.kind not in NUMERIC_KINDS
        ]
        return table.align_encodings(self._encodings, unordered_indices)

    def _check_feature_names(self, X: Data) -> None:
        """Raise scikit-learn's errors unless ``X`` has the features seen in ``fit``."""
        check_is_fitted(self)
        if not isinstance(X, Table):  # The caller has then checked the original.
            check_feature_names(self, X)

    def _set_input_features(self, table: Table) -> None:
        """Record the features of ``table``, which marks the estimator as fitted."""
        self.names_in_ = table.column_names
        self.n_features_in_ = table.n_columns
        self._encodings = table.encodings
        self._is_fitted_on_matrix = table.is_matrix
        self._delete_attributes("feature_names_in_")
        if table.feature_names is not None:
            self.feature_names_in_ = table.feature_names

    def _get_input_names(self, input_features: Any) -> Any:
        """Return the names of the input features, for ``get_feature_names_out``."""
        if input_features is not None:
            input_features = np.fromiter(input_features, dtype=object)
        elif getattr(self, "names_in_", None) is not None:
            return self._names.to_numpy(dtype=object, copy=True)
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def _delete_attributes(self, *names: str) -> None:
        """Delete the named attributes, if a previous fit has set them."""
        for name in names:
            self.__dict__.pop(name, None)

    def _is_cached_property(self, name: str) -> bool:
        return isinstance(getattr(type(self), name, None), cached_property)


class TableTransformer(TransformerMixin, TableEstimator):
    """Base class for transformers that preserve float32 and, by default, the names."""

    # The argument of set_output, of which scikit-learn's own record is private.
    _transform_output: str | None = None

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that ``transform`` returns, as in scikit-learn."""
        if transform is not None:
            self._transform_output = transform
        return super().set_output(transform=transform)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the output features.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), optional
            The names of the input features. By default, those seen in ``fit``.

        Returns
        -------
        ndarray of objects
        """
        return self._get_input_names(input_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._transform_output)

    @property
    def _output_library(self) -> str:
        """The output container: that of ``set_output``, or else the global one."""
        return self._transform_output or get_config()["transform_output"]

    def _get_input_names(self, input_features: Any) -> Any:
        names = super()._get_input_names(input_features)
        if self._output_library == "polars":  # Its column names must be strings.
            return np.array(list(map(str, names)), dtype=object)
        return names

    def _get_output_names(self, table: Table) -> Any:
        """Return the column names of an output that has the features of ``table``."""
        if self.names_in_ is None and table.column_names is not None:
            return self._get_input_names(None)
        return table.column_names

    def _wrap_matrix(self, table: Table, matrix: Any) -> Data:
        """Wrap an (n_features, n_features) array in the container type of ``table``."""
        names = self._get_output_names(table)
        return self._wrap_output(table, matrix, names, names)

    def _wrap_output(
        self, table: Table, values: Floats, names: Any, index: Any
    ) -> Data:
        """Wrap ``values`` in the container of ``set_output``, or else of ``table``.

        scikit-learn cannot convert an Arrow table, and would leave NaN in polars. Its
        estimator checks require that it converts the output for an array itself.
        """
        library = self._output_library
        if library == "default" or table.library == "numpy":
            library = table.library
        return make_container(
            library, values.astype(table.dtype, copy=False), names, index
        )

    def _wrap_array(self, table: Table, values: Floats) -> Data:
        """Wrap transformed samples in the container of ``set_output``, if it is set."""
        if self._output_library == "default":
            return values.astype(table.dtype, copy=False)
        return self._wrap_output(table, values, None, table.index)


def accepts_table(estimator: Any, method: str = "fit") -> bool:
    """Return whether ``method`` only validates its input and calls ``_fit_table``.

    This is False for a third-party estimator, and if a subclass overrides ``method``.
    """
    for cls in type(estimator).__mro__:
        if method in vars(cls):
            return "_fit_table" in vars(cls)
    return False


def _restore_state_on_error(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method so that an exception leaves the instance's attributes unchanged."""

    @wraps(method)
    def call_method(self: Any, *args: Any, **kwargs: Any) -> Any:
        state = vars(self).copy()
        try:
            return method(self, *args, **kwargs)
        except BaseException:  # Includes KeyboardInterrupt.
            self.__dict__ = state
            raise

    return call_method
