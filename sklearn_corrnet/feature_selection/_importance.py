"""The permutation importance of clusters of features."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import Bunch, check_consistent_length, check_random_state
from sklearn.utils.parallel import Parallel, delayed

from ..structure._structure import get_final_step, structure_of
from ..utils._conversion import make_sample_weight_kwargs, validate_sample_weight
from ..utils._dataframes import (
    check_feature_names,
    convert_to_array,
    format_names,
    get_column_names,
    get_library_name,
    permute_column_rows,
    take_optional_rows,
)
from ..utils._parameters import check_integer, is_number
from ..utils._pipeline import get_steps
from ..utils._types import Data, Ints


def cluster_permutation_importance(
    model: Any,
    X: Data,
    y: Any,
    clustering: Any,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    random_state: Any = None,
    n_jobs: int | None = None,
    sample_weight: Data = None,
    max_samples: float = 1.0,
) -> Bunch | dict[str, Bunch]:
    """Compute the decrease in a model's score when each cluster is permuted.

    Permuting one feature at a time underestimates the importance of redundant features,
    because the model gets the same information from the correlated features. Here all
    features of a cluster receive the same permutation of the samples.

    Parameters
    ----------
    model : estimator
        A fitted predictor.
    X : array-like or DataFrame of shape (n_samples, n_features)
        The model's input, preferably held-out samples.
    y : array-like of shape (n_samples,)
        The target.
    clustering : CorrelationClustering, ClusterSelector or mapping
        The clusters of the features of ``X``. If an estimator is not fitted, a clone is
        fitted on ``X`` without ``y``. A mapping gives the feature names of each
        cluster, or the cluster of each feature name. A feature with the label -1 is a
        cluster of its own. If the estimator is a step of ``model`` and the earlier
        steps change the columns, as an encoder does, its own input is permuted.
    scoring : str, callable, list, tuple or dict, optional
        One or several scorers, as in ``permutation_importance``. By default, the
        model's ``score`` method.
    n_repeats : int, default=5
        The number of permutations.
    random_state : int or RandomState, optional
        Controls the permutations.
    n_jobs : int, optional
        The number of joblib workers.
    sample_weight : array-like of shape (n_samples,), optional
        Passed to the scorers.
    max_samples : int or float, default=1.0
        The number or the fraction of the samples to use, drawn without replacement. The
        scores with and without permutation are computed on the same samples.

    Returns
    -------
    Bunch or dict of Bunch
        ``importances`` of shape (n_clusters, n_repeats), ``importances_mean`` and
        ``importances_std``, all in the order of ``clusters``: a dict from each
        cluster's label to its feature names. With several scorers, a dict from each
        scorer's name to such a result.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sklearn_corrnet import CorrelationClustering
    >>> from sklearn_corrnet.metrics import cluster_permutation_importance
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DecisionTreeClassifier(random_state=0).fit(X, y)
    >>> result = cluster_permutation_importance(model, X, y, CorrelationClustering(2))
    >>> result.clusters[result.importances_mean.argmax()]
    [0, 2, 3]
    """
    check_integer("n_repeats", n_repeats, 1)
    if get_library_name(X) == "numpy" and not sparse.issparse(X):
        X = convert_to_array(X)
    if len(X.shape) != 2:
        raise ValueError(
            f"X must have shape (n_samples, n_features); got shape {X.shape}."
        )
    n_samples = X.shape[0]
    n_drawn = _resolve_max_samples(max_samples, n_samples)
    check_consistent_length(X, y)
    if sample_weight is not None:
        sample_weight = validate_sample_weight(sample_weight, n_samples)

    names = _get_feature_names(X)
    if isinstance(clustering, Mapping | pd.Series):
        clusters = _parse_cluster_mapping(clustering, names)
    else:
        if encoded := _encode_for_step(model, X, get_steps(clustering)[-1]):
            scoring = _get_search_scorer(model) if scoring is None else scoring
            model, X, names = encoded
        clusters = _get_estimator_clusters(clustering, X, names)

    rng = check_random_state(random_state)
    if n_drawn < n_samples:
        rows = np.sort(rng.choice(n_samples, n_drawn, replace=False))
        X, y, sample_weight = (
            take_optional_rows(data, rows) for data in (X, y, sample_weight)
        )
    permutations = [rng.permutation(n_drawn) for _ in range(n_repeats)]
    scorer = partial(
        check_scoring(model, scoring), **make_sample_weight_kwargs(sample_weight)
    )
    baseline = scorer(model, X, y)
    scores = Parallel(n_jobs=n_jobs)(
        delayed(_score_permutations)(scorer, model, X, y, members, permutations)
        for members in clusters.values()
    )

    def build_result(baseline_score: float, permuted_scores: list) -> Bunch:
        importances = baseline_score - np.reshape(permuted_scores, (-1, n_repeats))
        return Bunch(
            importances=importances,
            importances_mean=importances.mean(axis=1),
            importances_std=importances.std(axis=1),
            clusters={
                label: names[members].tolist() for label, members in clusters.items()
            },
        )

    if not isinstance(baseline, Mapping):
        return build_result(baseline, scores)
    return {
        name: build_result(baseline[name], [score[name] for score in chain(*scores)])
        for name in baseline
    }


def _resolve_max_samples(max_samples: Any, n_samples: int) -> int:
    """Convert ``max_samples`` to a number of samples, of which permuting needs two."""
    n_drawn = 0
    if is_number(max_samples, Integral):
        n_drawn = int(max_samples)
    elif is_number(max_samples, Real) and 0 < max_samples <= 1:
        n_drawn = int(max_samples * n_samples)
    if not min(2, n_samples) <= n_drawn <= n_samples:
        raise ValueError(
            "max_samples must be an integer or a fraction in (0, 1] that selects from "
            f"2 to n_samples={n_samples} samples; got {max_samples!r}."
        )
    return n_drawn


def _get_feature_names(X: Data) -> pd.Index:
    """Return the column names of ``X``, or else its column indices."""
    names = get_column_names(X)
    return pd.RangeIndex(X.shape[1]) if names is None else names


def _encode_for_step(
    model: Any, X: Data, step: Any
) -> tuple[Pipeline, Data, pd.Index] | None:
    """Return the steps of ``model`` from ``step`` on, their input, and its names.

    The result is None unless ``step`` is in ``model`` and has other columns than X.
    """
    steps = get_steps(getattr(model, "best_estimator_", model))
    index = next((index for index, other in enumerate(steps) if other is step), 0)
    # A sampler has no transform, and is applied during fit only.
    transformers = [other for other in steps[:index] if hasattr(other, "transform")]
    if not transformers:
        return None
    encoded, names = X, _get_feature_names(X)
    for transformer in transformers:
        encoded = transformer.transform(encoded)
    encoded_names = get_column_names(encoded)
    if encoded_names is None:
        try:
            output_names = make_pipeline(*transformers).get_feature_names_out()
            encoded_names = pd.Index(output_names.tolist())
        except AttributeError:  # A step has no get_feature_names_out.
            is_same_width = encoded.shape[1] == len(names)
            encoded_names = names if is_same_width else _get_feature_names(encoded)
    default_names = [f"x{column_index}" for column_index in range(len(names))]
    if encoded_names.equals(names) or (
        names.inferred_type != "string" and encoded_names.tolist() == default_names
    ):
        return None
    return make_pipeline(*steps[index:]), encoded, encoded_names


def _get_search_scorer(model: Any) -> Any:
    """Return the scorer behind the ``score`` of a fitted search; None for others."""
    scorer = getattr(model, "scorer_", None)
    return scorer[model.refit] if isinstance(scorer, dict) else scorer


def _get_estimator_clusters(
    clustering: Any, X: Data, names: pd.Index
) -> dict[Any, Ints]:
    """Return each cluster's feature indices, fitting a clone on ``X`` if necessary."""
    try:
        structure = get_final_step(clustering, "clustering").structure()
    except NotFittedError:
        clustering = clone(clustering).fit(X)
        structure = structure_of(clustering)
    step = get_steps(clustering)[-1]
    fitted_names = getattr(step, "names_in_", None)
    # A step of a ColumnTransformer is fitted on some of the columns.
    is_subset = fitted_names is not None and set(fitted_names) < set(names)
    if not is_subset:
        check_feature_names(step, X)
    input_names = pd.RangeIndex(len(names)) if fitted_names is None else fitted_names
    indices = np.arange(len(names))
    if len(structure.names) < len(names):
        indices = (names if is_subset else input_names).get_indexer(structure.names)
    clusters = [indices[members] for members in structure.require_partition().members()]
    # Features with the label -1, and those that were passed through, are singletons.
    is_remaining = np.ones(len(names), dtype=bool)
    for members in clusters:
        is_remaining[members] = False
    return dict(enumerate([*clusters, *np.flatnonzero(is_remaining)[:, None]]))


def _parse_cluster_mapping(mapping: Any, names: pd.Index) -> dict[Any, Ints]:
    """Return each cluster's feature indices, from {label: names} or {name: label}."""
    clusters: dict[Any, list[Any]] = {}
    for key, value in mapping.items():
        if pd.api.types.is_list_like(value):
            clusters[key] = list(value)
        elif not pd.isna(value):
            clusters.setdefault(value, []).append(key)
    unassigned_names = clusters.pop(-1, [])
    labels = [label for label in clusters if is_number(label, Real)]
    first_label = int(max(labels, default=-1)) + 1
    for label, name in enumerate(unassigned_names, max(first_label, 0)):
        clusters[label] = [name]
    index_by_name = {name: index for index, name in enumerate(names.tolist())}
    unknown_names = [
        name
        for members in clusters.values()
        for name in members
        if name not in index_by_name
    ]
    if unknown_names:
        raise ValueError(
            "clustering must contain only column names of X; got "
            f"{format_names(unknown_names)}."
        )
    return {
        label: np.unique([index_by_name[name] for name in members]).astype(np.intp)
        for label, members in clusters.items()
    }


def _score_permutations(
    scorer: Any, model: Any, X: Data, y: Any, members: Ints, permutations: list[Ints]
) -> list[Any]:
    """Return the model's score for each permutation of the columns ``members``."""
    return [
        scorer(model, permute_column_rows(X, members, permutation), y)
        for permutation in permutations
    ]
