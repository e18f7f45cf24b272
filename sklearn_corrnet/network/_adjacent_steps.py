"""Checks on the Pipeline steps before and after an estimator that outputs a matrix.

A Pipeline passes only arrays between its steps, and a matrix of partial correlations is
indistinguishable from any other correlation matrix. The Pipeline that is being fitted
is therefore looked up on the call stack, which works for every container type.
"""

import inspect
from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from ..utils._dataframes import convert_to_array
from ..utils._pipeline import get_steps
from ..utils._validation import Table

_PACKAGE_PREFIX = f"{__name__.partition('.')[0]}."


def receives_partial_correlations(estimator: Any, table: Table) -> bool:
    """Return whether ``table`` holds the partial correlations of the previous step."""
    return table.is_matrix and has_partial_predecessor(estimator)


def has_partial_predecessor(estimator: Any) -> bool:
    """Return whether the previous step outputs partial correlations."""
    previous_steps, _ = _split_enclosing_pipeline(estimator)
    if not (previous_steps and hasattr(previous_steps[-1], "structure")):
        return False
    return previous_steps[-1].structure().settings.is_partial


def check_no_supervised_successor(estimator: Any, table: Table, y: Any) -> None:
    """Raise ValueError if a later step would pair the output's rows with ``y``."""
    if y is None:
        return
    for step in _split_enclosing_pipeline(estimator)[1]:
        requires_y = (
            isinstance(step, BaseEstimator) and get_tags(step).target_tags.required
        )
        # A target with one value per feature does match the rows of the matrix.
        if requires_y and convert_to_array(y).shape[:1] != (table.n_columns,):
            raise ValueError(
                f"{type(estimator).__name__} cannot precede {type(step).__name__} in "
                "a Pipeline: it outputs a feature-by-feature correlation matrix of "
                f"shape {table.n_columns, table.n_columns}, not one row per sample of "
                "y. To reduce the features before a model, use ClusterSelector or "
                "CorrelationClustering."
            )


def _split_enclosing_pipeline(estimator: Any) -> tuple[list[Any], list[Any]]:
    """Return the steps before and after ``estimator`` in the outermost Pipeline."""
    previous_steps: list[Any] = []
    next_steps: list[Any] = []
    for pipeline in _generate_calling_pipelines():
        steps = get_steps(pipeline)
        is_match = [step is estimator for step in steps]
        if not any(is_match) and pipeline.memory is not None:  # It fits clones.
            is_match = [repr(step) == repr(estimator) for step in steps]
        if any(is_match):
            index = is_match.index(True)
            previous_steps, next_steps = steps[:index], steps[index + 1 :]
    return previous_steps, next_steps


def _generate_calling_pipelines() -> Iterator[Pipeline]:
    """Yield the Pipelines that run a method, or that this package fits step by step."""
    frame = inspect.currentframe()
    while frame is not None:
        module_name = frame.f_globals.get("__name__") or ""
        if module_name.startswith(_PACKAGE_PREFIX) and module_name != __name__:
            candidates = list(frame.f_locals.values())
        else:
            candidates = [frame.f_locals.get("self")]
        yield from (value for value in candidates if isinstance(value, Pipeline))
        frame = frame.f_back
