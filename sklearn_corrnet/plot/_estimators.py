"""Extraction of the data to plot from fitted estimators and Pipelines."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from ..cluster._linkage import build_linkage_matrix
from ..correlation._distances import DISTANCE_FORMULAS, UNSIGNED_DISTANCES
from ..structure._structure import Structure, structure_of, transform_to_final_step
from ..utils._categorical import ALL_KINDS
from ..utils._dataframes import take_columns
from ..utils._pipeline import get_steps, is_matrix_transformer
from ..utils._types import TIE_DECIMALS, Data, Floats
from ..utils._validation import validate_table


def compute_estimator_correlations(
    estimator: Any,
    X: Data | None,
    sample_weight: Floats | None = None,
    *,
    is_subsample: bool = False,
) -> Floats:
    """Compute the correlation matrix of ``X`` with the measure of the final step.

    If ``X`` is None, return the correlations that the final step stored in ``fit``.
    ``is_subsample`` states that ``X`` is a
    subset of validated samples, so that any resemblance to a malformed correlation
    matrix is a coincidence and not an error.
    """
    estimator = unwrap_resampler(estimator)
    structure = structure_of(estimator)
    matrix_steps = list(filter(is_matrix_transformer, get_steps(estimator)[:-1]))
    if sample_weight is not None and matrix_steps:
        # The transform method of that step takes no weights, but its fit used them.
        return structure_of(matrix_steps[-1]).correlations()
    if X is None:
        return structure.correlations(None, sample_weight)
    X = compute_final_step_input(estimator, X, is_subsample)
    if is_subsample:
        X = validate_table(X, "observations_or_matrix", ALL_KINDS, is_subsample=True)
    return structure.correlations(X, sample_weight)


def unwrap_resampler(estimator: Any) -> Any:
    """Replace a final resampling step by its estimator fitted on all samples."""
    *transformers, final_step = get_steps(estimator, unwrap_frozen=False)
    *frozen_transformers, final_step = get_steps(final_step)
    if hasattr(final_step, "structure") and hasattr(final_step, "estimator_"):
        steps = *transformers, *frozen_transformers, final_step.estimator_
        return unwrap_resampler(make_pipeline(*steps))
    return estimator


def compute_final_step_input(
    estimator: Any, X: Data, is_subsample: bool = False
) -> Data:
    """Transform ``X`` up to the final step, and keep the features that it measures.

    A selector does not measure text columns, for example.
    """
    X = transform_to_final_step(estimator, X, is_subsample)
    final_step = get_steps(estimator)[-1]
    if not hasattr(final_step, "structure"):
        return X
    measured_names = final_step.structure().names
    if len(measured_names) >= getattr(final_step, "n_features_in_", 0):
        return X
    input_names = getattr(final_step, "names_in_", None)
    if input_names is None:
        return take_columns(X, measured_names.to_numpy())
    return take_columns(X, input_names.get_indexer(measured_names))


def get_reliability_matrix(structure: Structure) -> Floats | None:
    """Return the fraction of resamples in which each pair is linked or co-clustered.

    Return None if the fit was not resampled.
    """
    network = structure.network
    if network is None or "reliability" not in network.extras:
        return structure.co_occurrence
    return network.dense(network.extras["reliability"], np.nan)


def build_ordering_linkage(matrix: Floats, structure: Structure) -> Floats:
    """Build a Ward linkage matrix whose leaf order groups correlated features."""
    is_unsigned = structure.settings.distance in UNSIGNED_DISTANCES
    distance = "absolute" if is_unsigned else "mantegna"
    correlations = np.nan_to_num(matrix.astype(np.float64)).round(TIE_DECIMALS)
    return build_linkage_matrix(
        DISTANCE_FORMULAS[distance](correlations.clip(-1, 1)), "ward"
    )


def get_measure_name(structure: Structure) -> str:
    """Return the display name of the fitted dependence measure."""
    return "correlation" if structure.measure is None else structure.measure.name


def compute_color_limit(matrix: Floats, structure: Structure) -> float:
    """Compute the upper limit of the symmetric color scale of a heatmap.

    It is 1, except for partial correlations, which are often all small: then it is
    the largest absolute off-diagonal value.
    """
    if structure.measure is None or not structure.measure.is_conditional:
        return 1.0
    return float(np.fmax.reduce(np.abs(np.triu(matrix, 1)), None)) or 1.0


def get_rolling_step(estimator: Any) -> Any:
    """Return the final step if it is a fitted rolling estimator, and otherwise None."""
    final_step = get_steps(estimator)[-1]
    if not hasattr(final_step, "rows_at"):
        return None
    check_is_fitted(final_step)
    return final_step


def format_times(times: pd.Index) -> list[str]:
    """Format the times of rolling windows as labels."""
    is_datetime = isinstance(times, pd.DatetimeIndex)
    return list(map(str, times.astype(str) if is_datetime else times))
