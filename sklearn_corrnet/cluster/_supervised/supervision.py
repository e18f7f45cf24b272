"""The target of a supervised fit, and the parameters that say how to validate it."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from ...utils._dataframes import convert_to_array
from ...utils._parameters import check_integer, check_real
from ...utils._target import TargetColumn
from ...utils._types import Data, Ints
from .target import Output, interpret_target

DEFAULT_TOL = 0.015

#: The parts of the names of scikit-learn's regression scorers.
_REGRESSION_SCORER_PARTS = "r2", "error", "variance", "deviance"


class Supervision(NamedTuple):
    """The validated ``y`` and ``groups``, with the validation parameters."""

    y: Data
    outputs: list[Output]
    groups: Ints | None
    estimator: Any
    scoring: Any
    cv: Any
    tol: float


def check_validation_parameters(reducer: Any) -> None:
    """Check the parameters ``estimator``, ``scoring``, ``cv`` and ``tol``."""
    estimator, scoring, cv = reducer.estimator, reducer.scoring, reducer.cv
    check_real("tol", reducer.tol, 0, 1)
    if estimator is not None and (
        isinstance(estimator, type) or not hasattr(estimator, "fit")
    ):
        raise ValueError(
            f"estimator must be None, a classifier or a regressor; got {estimator!r}."
        )
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(
            f"scoring must be None, a scorer's name or a callable; got {scoring!r}."
        )
    if scoring is not None:
        check_scoring(scoring=scoring)
    if (
        isinstance(cv, Integral)
        or not (hasattr(cv, "split") or np.iterable(cv))
        or isinstance(cv, str)
    ):
        check_integer("cv, unless it is a splitter or a list of splits,", cv, 2, [None])


def build_supervision(
    reducer: Any, y: Data, target: list[TargetColumn], groups: Data
) -> Supervision | None:
    """Combine the arguments of ``fit`` with the validation parameters of ``reducer``.

    Returns None if ``y`` is constant, since no reduction can then lose anything.
    """
    outputs = interpret_target(target, _infer_is_classification(reducer, target))
    outputs = [output for output in outputs if pd.Series(output.values).nunique() > 1]
    if not outputs:
        return None
    groups = None if groups is None else _encode_groups(groups, len(outputs[0].values))
    return Supervision(
        y, outputs, groups, reducer.estimator, reducer.scoring, reducer.cv, reducer.tol
    )


def _infer_is_classification(reducer: Any, target: list[TargetColumn]) -> bool | None:
    """Return the task of the user's estimator or scorer, or None without either."""
    if reducer.estimator is not None:
        return is_classifier(reducer.estimator)
    if reducer.scoring is None:
        return None
    if isinstance(reducer.scoring, str):
        return not any(part in reducer.scoring for part in _REGRESSION_SCORER_PARTS)
    return all(column.class_indices is not None for column in target)


def _encode_groups(groups: Data, n_samples: int) -> Ints:
    """Return an integer for each row's group label."""
    labels = convert_to_array(groups)
    if labels.shape != (n_samples,):
        raise ValueError(
            f"groups must have shape ({n_samples},), one label per row of X; got shape "
            f"{labels.shape}."
        )
    indices = pd.factorize(labels)[0]
    if n_missing := np.count_nonzero(indices < 0):
        raise ValueError(
            f"groups must not contain missing values; got {n_missing}. Give each such "
            "row a label of its own, or drop it."
        )
    return indices
