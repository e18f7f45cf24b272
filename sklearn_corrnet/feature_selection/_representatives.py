"""Selecting one original feature to represent each cluster."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from ..correlation._base import CorrelationMatrix
from ..correlation._centering import Scaler, normalize_columns
from ..correlation._distances import Distances
from ..correlation._pearson import Pearson
from ..correlation._sample import Sample
from ..utils._categorical import NUMERIC_KINDS
from ..utils._labels import group_indices_by_label
from ..utils._storage import ColumnData, to_dense_array
from ..utils._target import TargetColumn
from ..utils._threads import CHUNK_ENTRIES, generate_slices
from ..utils._tiled_matrix import TiledMatrix
from ..utils._types import MIN_DENOMINATOR, Bools, Floats, Ints
from ..utils._validation import MIN_SAMPLES, Table

#: A representative needs this fraction of its cluster's maximum number of observed
#: values. The same fraction defines high resolution.
MIN_FRACTION_OF_MAXIMUM = 0.9

#: Scores within this relative tolerance are tied.
_SCORE_TOLERANCE = 1e-10
#: A lower bound on 1 - R^2, which keeps F statistics finite.
_MIN_UNEXPLAINED_FRACTION = 1e-14


class Ranking(NamedTuple):
    """The clustered features in order of preference as representatives.

    Attributes
    ----------
    leaders : ndarray of shape (n_clusters,)
        The best member of each cluster.
    order : ndarray
        All clustered features: the leaders of the largest clusters first, and any with
        few observed values last.
    is_high_resolution : ndarray of shape (n_features,)
        A feature without it cannot represent one with it.
    """

    leaders: Ints
    order: Ints
    is_high_resolution: Bools


def rank_representatives(
    table: Table,
    missing_mask: Bools | None,
    labels: Ints,
    distances: Distances,
    target: list[TargetColumn] | None,
) -> Ranking:
    """Rank features by their F statistic for ``target`` if given, else as medoids."""
    scores, is_high_resolution = np.zeros(len(labels)), np.ones(len(labels), dtype=bool)
    text = table.find_unsupported_columns(NUMERIC_KINDS)
    for column in target or []:
        f_scores = compute_f_scores(table.data, column, table.sample_weight)
        f_scores[text] = [
            compute_categorical_f_score(
                table.columns[index], column, table.sample_weight
            )
            for index in text
        ]
        scores += f_scores
    if not scores.any():
        scores += compute_medoid_scores(
            distances.completed(np.arange(len(labels))).values(), labels
        )
        if distances.measure is not None and not distances.measure.is_signed:
            is_high_resolution = find_high_resolution_features(table.columns, labels)
            scores[~is_high_resolution] -= len(labels)

    clustered = np.flatnonzero(labels >= 0)
    n_observed = (
        np.ones(len(labels))
        if missing_mask is None
        else np.count_nonzero(~missing_mask, axis=1)
    )
    labels, n_observed = labels[clustered], n_observed[clustered]
    is_eligible = n_observed >= MIN_FRACTION_OF_MAXIMUM * _compute_cluster_maxima(
        n_observed, labels
    )
    scores = np.where(is_eligible, scores[clustered], -np.inf)
    best_scores = _compute_cluster_maxima(scores, labels)
    is_best = scores >= best_scores - _SCORE_TOLERANCE * np.abs(best_scores)
    by_cluster = np.lexsort((-n_observed, ~is_best, labels))
    leaders = by_cluster[np.unique(labels[by_cluster], return_index=True)[1]]

    # One step of completeness separates eligible members from the others.
    completeness = np.log(n_observed / n_observed.max(initial=1)) // np.log(
        MIN_FRACTION_OF_MAXIMUM
    )
    is_follower = ~np.isin(np.arange(len(labels)), leaders)
    preference = scores.round(9) if target else np.bincount(labels)[labels]
    keys = -scores.round(9), -preference, is_follower, completeness, ~is_eligible
    return Ranking(clustered[leaders], clustered[np.lexsort(keys)], is_high_resolution)


def assign_representatives(
    data: ColumnData, missing_mask: Bools | None, labels: Ints, ranking: Ranking
) -> Ints:
    """Return the index of each feature's representative, or -1 if it is uninformative.

    A feature represents itself if its cluster's representative is missing in most of
    the samples where it is observed, or has a lower resolution.
    So does an unclustered feature that is not
    constant or is partly missing, such as an indicator that is either 1 or NaN.
    """
    assigned = np.append(ranking.leaders, -1)[labels]
    is_finer = (
        ranking.is_high_resolution
        & ~ranking.is_high_resolution[assigned]
        & (labels >= 0)
    )
    assigned[is_finer] = np.flatnonzero(is_finer)
    if missing_mask is not None:
        is_observed = ~missing_mask
        n_observed = np.count_nonzero(is_observed, axis=1)
        n_samples = is_observed.any(axis=0).sum()
        n_both_observed = np.count_nonzero(is_observed & is_observed[assigned], axis=1)
        is_covered = 2 * n_both_observed >= n_observed
        is_partly_missing = (n_observed > 0) & (n_observed < n_samples)
        is_kept = np.where(labels < 0, is_partly_missing, ~is_covered)
        assigned[is_kept] = np.flatnonzero(is_kept)
    if (unassigned := np.flatnonzero(assigned < 0)).size:
        nonconstant = unassigned[Scaler.from_data(data[unassigned]).is_nonconstant]
        assigned[nonconstant] = nonconstant
    return assigned


def find_high_resolution_features(columns: Floats, labels: Ints) -> Bools:
    """Return a mask of the features whose resolution is near their cluster's maximum.

    The resolution is the entropy of the distinct values. It matters
    because an unsigned measure can rate an indicator variable as
    close to the feature it was derived from as a duplicate would be.
    """
    resolutions = np.zeros(len(labels))
    for feature in np.flatnonzero(np.bincount(labels + 1)[labels + 1] > 1):
        values = columns[feature]
        counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
        resolutions[feature] = stats.entropy(counts) if counts.size else 0
    max_resolutions = _compute_cluster_maxima(resolutions, labels)
    return resolutions >= MIN_FRACTION_OF_MAXIMUM * max_resolutions


def compute_medoid_scores(distances: TiledMatrix, labels: Ints) -> Floats:
    """Return minus each feature's total distance to the rest of its cluster.

    The score is 0 in clusters of one or two features, where all members tie.
    """
    scores = np.zeros(len(labels))
    is_scored = np.bincount(labels + 1)[labels + 1] > 2
    for members in group_indices_by_label(np.where(is_scored, labels, -1)):
        for strip in generate_slices(len(members), distances.tile_height):
            block = distances.compute_block(members[strip], members)
            np.fill_diagonal(block[:, strip], 0)
            scores[members[strip]] = -block.sum(axis=1)
    return scores


def compute_f_scores(
    data: ColumnData, target: TargetColumn, sample_weight: Floats | None = None
) -> Floats:
    """Return each feature's univariate F statistic, on pairwise-complete samples.

    It is that of ``f_classif`` for classes, and of ``f_regression`` otherwise.
    """
    batches = generate_slices(len(data), 16 * CHUNK_ENTRIES // data.shape[1])
    return np.concatenate(
        [
            _compute_dense_f_scores(to_dense_array(data[batch]), target, sample_weight)
            for batch in batches
        ]
    )


def compute_categorical_f_score(
    category_codes: Floats, target: TargetColumn, sample_weight: Floats | None
) -> float:
    """Return the one-way ANOVA F statistic of the target across a feature's categories.

    For a classification target, it is the mean over the class indicator variables.
    """
    if target.class_indices is None:
        assert target.values is not None
        responses = target.values[None]
    else:
        classes = np.arange(target.class_indices.max() + 1)
        indicators = target.class_indices == classes[:, None]
        responses = np.where(target.class_indices < 0, np.nan, indicators)
    categories = TargetColumn(None, np.nan_to_num(category_codes, nan=-1).astype(int))
    return float(compute_f_scores(responses, categories, sample_weight).mean())


def _compute_dense_f_scores(
    columns: Floats, target: TargetColumn, sample_weight: Floats | None
) -> Floats:
    """Return the F statistics of a dense array of shape (n_features, n_samples)."""
    if target.class_indices is None:
        assert target.values is not None
        is_observed = ~np.isnan(columns) & ~np.isnan(target.values)
        sample = Sample(np.vstack([columns, target.values]), MIN_SAMPLES, sample_weight)
        correlations = CorrelationMatrix(Pearson(), sample).compute_block(
            np.arange(len(columns)), np.array([len(columns)])
        )
        r2 = correlations[:, 0] ** 2
        degrees_of_freedom = 1
    else:
        order = np.argsort(target.class_indices, kind="stable")
        order = order[target.class_indices[order] >= 0]
        class_starts = np.unique(target.class_indices[order], return_index=True)[1]
        columns = columns.take(order, 1)
        is_observed = ~np.isnan(columns)
        sample_weight = None if sample_weight is None else sample_weight[order]
        observed_weights = is_observed * 1.0
        normalized = normalize_columns(columns, sample_weight)
        if sample_weight is not None:
            observed_weights = observed_weights * sample_weight
            normalized = normalized * np.sqrt(sample_weight)
        class_weights = np.add.reduceat(observed_weights, class_starts, axis=1)
        class_sums = np.add.reduceat(normalized, class_starts, axis=1)
        r2 = (class_sums**2 / np.maximum(class_weights, MIN_DENOMINATOR)).sum(axis=1)
        degrees_of_freedom = np.maximum(np.count_nonzero(class_weights, axis=1) - 1, 1)
    variance_ratio = r2 / np.maximum(1 - r2, _MIN_UNEXPLAINED_FRACTION)
    residual_degrees_of_freedom = is_observed.sum(axis=1) - degrees_of_freedom - 1
    return np.nan_to_num(
        variance_ratio * residual_degrees_of_freedom / degrees_of_freedom
    )


def _compute_cluster_maxima(values: Floats, labels: Ints) -> Floats:
    """Return, for each feature, the maximum of ``values`` over its cluster."""
    maxima = np.full(labels.max(initial=0) + 2, -np.inf)  # The last is for label -1.
    np.maximum.at(maxima, labels, values)
    return maxima[labels]
