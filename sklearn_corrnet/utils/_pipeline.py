"""Fitting an estimator or a Pipeline on behalf of a meta-estimator.

The steps are fitted one at a time. Each step whose ``fit`` accepts ``sample_weight``
receives it, regardless of its metadata requests, and each step from this package
receives a validated ``Table``. ``is_subsample`` is passed on to ``validate_table``.
"""

from typing import Any

from sklearn.base import TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ._conversion import make_sample_weight_kwargs
from ._estimator import accepts_table
from ._types import Data, Floats
from ._validation import Table


def get_steps(estimator: Any, *, unwrap_frozen: bool = True) -> list[Any]:
    """Return the steps of a possibly nested Pipeline, or else ``[estimator]``."""
    if unwrap_frozen and isinstance(estimator, FrozenEstimator):
        return get_steps(estimator.estimator)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [
        step
        for _, child in estimator.steps
        if child not in (None, "passthrough")
        for step in get_steps(child, unwrap_frozen=unwrap_frozen)
    ]


def is_matrix_transformer(estimator: Any) -> bool:
    """Return whether ``estimator`` outputs a feature-by-feature matrix, not samples."""
    return any(getattr(step, "_outputs_matrix", False) for step in get_steps(estimator))


def fit_steps(
    estimator: Any,
    X: Data,
    y: Data,
    sample_weight: Floats | None,
    is_subsample: bool = False,
) -> None:
    """Fit an estimator, or all steps of a Pipeline, in place."""
    *transformers, final_step = get_steps(estimator, unwrap_frozen=False)
    if sample_weight is None and not all(
        hasattr(step, "transform") for step in transformers
    ):
        # A Pipeline subclass with samplers, which only its own fit can apply.
        estimator.fit(_to_input_container(X), y)
        return
    X, sample_weight = fit_transformers(transformers, X, y, sample_weight, is_subsample)
    fit_step(final_step, X, y, sample_weight, is_subsample)


def fit_transformers(
    steps: list[Any], X: Data, y: Data, sample_weight: Floats | None, is_subsample: bool
) -> tuple[Data, Floats | None]:
    """Fit and apply consecutive steps. Return their output and its sample weights."""
    for step in steps:
        X = _fit_transform_step(step, X, y, sample_weight, is_subsample)
        sample_weight = None if is_matrix_transformer(step) else sample_weight
    return X, sample_weight


def fit_step(
    step: Any, X: Data, y: Data, sample_weight: Floats | None, is_subsample: bool
) -> Any:
    """Fit one step. Return the result of its ``_fit_table``, if that was called."""
    sample_weight = _route_sample_weight(step, sample_weight)
    if accepts_table(step):
        table = step._validate_fit_input(X, sample_weight, is_subsample=is_subsample)
        return step._fit_table(table, y)
    step.fit(_to_input_container(X), y, **make_sample_weight_kwargs(sample_weight))
    return None


def _fit_transform_step(
    step: Any, X: Data, y: Data, sample_weight: Floats | None, is_subsample: bool
) -> Data:
    """Fit one step, and return its output for ``X``."""
    sample_weight = _route_sample_weight(step, sample_weight)
    if accepts_table(step) and accepts_table(step, "fit_transform"):
        table = step._validate_fit_input(X, sample_weight, is_subsample=is_subsample)
        return step.fit_transform(table, y)
    X = _to_input_container(X)
    default_method = TransformerMixin.fit_transform
    if getattr(type(step), "fit_transform", default_method) is not default_method:
        return step.fit_transform(X, y, **make_sample_weight_kwargs(sample_weight))
    fit_step(step, X, y, sample_weight, is_subsample)
    return step.transform(X)


def _route_sample_weight(step: Any, sample_weight: Floats | None) -> Floats | None:
    """Return ``sample_weight`` if ``step.fit`` accepts it, and otherwise None."""
    is_accepted = sample_weight is not None and has_fit_parameter(step, "sample_weight")
    return sample_weight if is_accepted else None


def _to_input_container(X: Data) -> Data:
    """Convert a ``Table`` to the container type that the user passed."""
    return X.to_input_container() if isinstance(X, Table) else X
