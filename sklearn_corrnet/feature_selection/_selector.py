"""The estimator that selects original features from clusters of redundant ones."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ..cluster._clustering import CUT_OPTIONS, CorrelationClustering
from ..cluster._supervised.reductions import extend_selection
from ..cluster._supervised.supervision import (
    DEFAULT_TOL,
    Supervision,
    build_supervision,
    check_validation_parameters,
)
from ..correlation._distances import Distances
from ..correlation._settings import Settings, compute_distances
from ..structure._base import substitute_shared_docs
from ..structure._structure import Structure
from ..utils._cache import open_cache
from ..utils._categorical import ALL_KINDS, NUMERIC_AND_TEXT_KINDS, NUMERIC_KINDS
from ..utils._conversion import make_sample_weight_kwargs
from ..utils._dataframes import (
    check_feature_names,
    convert_to_array,
    convert_to_library,
    take_columns,
)
from ..utils._estimator import TableTransformer, accepts_table
from ..utils._parameters import (
    check_integer,
    check_option,
    check_real,
    is_auto,
    is_number,
)
from ..utils._reporting import show_progress
from ..utils._target import TargetColumn, validate_optional_target, validate_target
from ..utils._types import Bools, Data, Floats, Ints
from ..utils._validation import Table, validate_table
from ._representatives import assign_representatives, rank_representatives
from ._threshold import find_most_correlated, select_below_threshold
from ._vif import limit_variance_inflation

_DEFAULT_THRESHOLD = 0.8


@substitute_shared_docs
class ClusterSelector(SelectorMixin, TableTransformer):
    """Keep one feature of each group of redundant features, and those that ``y`` needs.

    Given ``y``, dropped features are added back until cross-validation shows that the
    selection costs neither a linear model nor gradient-boosted trees more than ``tol``
    of its accuracy. Features that the measure does not support, such as text and dates,
    are kept unchanged.

    Parameters
    ----------
    clustering : CorrelationClustering, optional
        It is cloned and fitted, and one feature of each cluster is kept. Use
        ``distance="absolute"`` or ``"squared"``, because the others are largest for x
        and -x. By default, the groups are defined by ``threshold``.
    threshold : float, default=0.8
        Without ``clustering``: no two kept features have abs(r) above this, unless
        ``y`` needs them, and each dropped one has a kept one with abs(r) of at least
        this, or is constant. A mostly missing feature never replaces a complete one.
    n_features_to_select : int, optional
        Keep exactly this many of the features that the measure supports, instead of
        applying ``threshold``: with ``y``, those that predict it best together, and
        otherwise one from each of this many clusters.
    max_vif : float, optional
        Afterwards, repeatedly drop the numeric feature with the largest variance
        inflation factor, until none exceeds this. This step ignores ``y``.
    correlation : str, callable or estimator, default="auto"
        Without ``clustering``: the measure, as in ``correlation_matrix``, except that
        "auto" is Spearman.
    cut : {{"auto", "height", "target"}}, default="auto"
        "target" adds back the features that ``y`` needs, and "height" ignores ``y``.
        "auto" is "target" if there is a ``y``, with two exceptions: a ``clustering``
        with an integer ``n_clusters`` keeps that number and is itself fitted with
        ``y``, and one with a ``distance_threshold`` ignores ``y``.
    keep : {{"medoid", "target"}}, default="medoid"
        Prefer the member with the least total distance to the rest of its cluster, or
        the one with the highest univariate F statistic for ``y``. For the latter, text
        and integers with at most max(20, sqrt(n_samples)) distinct values are classes.
        A member needs 90% as many observed values as the most complete one. Ties go to
        the most complete member, and then by name.
    {validation}
    memory : str or joblib.Memory, optional
        A directory in which to cache the correlations, the tree and the validation of
        all features, which the candidates of a grid search then share.
    verbose : bool, default=False
        Whether to show progress bars, which requires tqdm.

    Attributes
    ----------
    clustering_ : CorrelationClustering or None
        The clustering of the features that the measure supports, if there are any.
    support_ : ndarray of shape (n_features,)
        Which features are kept.
    representatives_ : dict
        The name (or index) of the feature that represents each cluster label.
    cv_results_ : DataFrame or None
        ``n_features`` and each model's cross-validated score: first with all features,
        and then for each candidate. None if nothing was validated against ``y``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_corrnet import ClusterSelector
    >>> ClusterSelector().fit(load_iris(as_frame=True).data).get_feature_names_out()
    array(['sepal width (cm)', 'petal length (cm)'], dtype=object)
    """

    # As for a group-aware splitter, metadata routing passes groups by default.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        clustering: Any = None,
        *,
        threshold: float = _DEFAULT_THRESHOLD,
        n_features_to_select: int | None = None,
        max_vif: float | None = None,
        correlation: Any = "auto",
        cut: str = "auto",
        keep: str = "medoid",
        estimator: Any = None,
        scoring: Any = None,
        cv: Any = None,
        tol: float = DEFAULT_TOL,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        self.clustering = clustering
        self.threshold = threshold
        self.n_features_to_select = n_features_to_select
        self.max_vif = max_vif
        self.correlation = correlation
        self.cut = cut
        self.keep = keep
        self.estimator = estimator
        self.scoring = scoring
        self.cv = cv
        self.tol = tol
        self.memory = memory
        self.verbose = verbose

    def fit(
        self, X: Data, y: Any = None, sample_weight: Data = None, groups: Data = None
    ) -> Self:
        """Select the features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Observations.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            Quantities, durations or classes, which may have missing values.
        sample_weight : array-like of shape (n_samples,), optional
            Supported by Pearson, Spearman and their partial correlations.
        groups : array-like of shape (n_samples,), optional
            Labels of dependent rows, such as a subject's, which the folds keep
            together.

        Returns
        -------
        self
        """
        self._fit_table(self._validate_fit_input(X, sample_weight), y, groups)
        return self

    def transform(self, X: Data) -> Data:
        """Return the features that are kept.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_selected_features)
            Use ``set_output`` for a data frame.
        """
        self._check_feature_names(X)
        kept = np.flatnonzero(self.support_)
        if sparse.issparse(X):
            return take_columns(X, kept)
        table = validate_table(X, "new_samples", ALL_KINDS)
        table = table.align_encodings({}, ignored_indices=self._encodings)
        table.reject_columns(
            [index for index in table.encodings if index not in self._encodings]
        )
        # Data frames, integers and non-numeric values keep their dtypes.
        library = self._output_library
        has_non_numeric = self.support_[list(table.encodings)].any()
        is_frame_to_frame = table.column_names is not None and library != "default"
        if table.library == library or (has_non_numeric and is_frame_to_frame):
            return convert_to_library(take_columns(X, kept), library)
        is_integer = isinstance(X, np.ndarray) and X.dtype.kind in "biu"
        if has_non_numeric or (is_integer and not np.ma.is_masked(X)):
            return convert_to_array(take_columns(X, kept))
        return self._wrap_array(table, table.values[:, kept])

    def inverse_transform(self, X: Data) -> Data:
        """Return an array with columns of zeros instead of the dropped features."""
        check_is_fitted(self)
        table = validate_table(X, "new_samples", ALL_KINDS)
        if table.n_columns != self.support_.sum():
            raise ValueError(
                f"X has {table.n_columns} columns, but {self.support_.sum()} were kept."
            )
        shape = table.n_rows, self.n_features_in_
        result: Any = np.zeros(shape, object if table.encodings else table.dtype)
        result[:, self.support_] = (
            convert_to_array(X) if table.encodings else table.values
        )
        return result

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the features that are kept."""
        return self._get_input_names(input_features)[self.support_]

    def summary(self) -> pd.DataFrame:
        """Return whether each feature is kept, and which kept one represents it.

        Returns
        -------
        DataFrame with a row per feature
            ``kept``; ``representative``, which is the feature itself if it is kept and
            None if it is constant; and the ``correlation`` with that representative.
            With ``max_vif``, also the ``vif`` of each kept numeric feature.
        """
        names = self._names
        choices = [*names.tolist(), None]
        representatives = [choices[index] for index in self._representatives]
        columns = {
            "kept": self.support_,
            "representative": pd.Series(representatives, names, dtype=object),
            "correlation": self._correlations,
        }
        if self._vifs is not None:
            columns["vif"] = self._vifs
        return pd.DataFrame(columns, index=names)

    def structure(self) -> Structure:
        """Return the clusters that the features were selected from, and which are kept.

        Returns
        -------
        sklearn_corrnet.base.Structure
        """
        check_is_fitted(self)
        if self.clustering_ is None:
            raise ValueError(
                "There are no clusters, because the measure supports no column of X."
            )
        return replace(self.clustering_.structure(), kept=self.support_[self._measured])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.target_tags.required = "target" in (self.keep, self.cut)
        return tags

    def _get_support_mask(self) -> Bools:  # SelectorMixin's documented hook.
        check_is_fitted(self)
        return self.support_

    def _fit_table(self, table: Table, y: Any = None, groups: Data = None) -> None:
        """Cluster, keep representatives, add what ``y`` needs, and limit the VIFs."""
        self._check_parameters()
        clustering = self._make_clustering()
        target = self._validate_target(y, table.n_rows)
        table.warn_if_numeric_text()
        measured = self._find_measured_features(table, clustering)
        # Until the end, the measured features are in this order, so names decide ties.
        subtable = (
            replace(table, column_names=table.names).take_columns(measured)
            if len(measured) < table.n_columns
            else table
        )
        reordered, order = subtable.sort_by_name()
        features = measured[order]

        representatives = np.arange(table.n_columns)
        correlations = np.ones(table.n_columns)
        vifs = None if self.max_vif is None else np.full(table.n_columns, np.nan)
        leaders: Ints = np.empty(0, dtype=np.intp)
        cv_results = None
        if measured.size:
            with show_progress(self.verbose):
                distances = self._fit_clustering(
                    clustering, subtable, y, groups, reordered, order
                )
                labels = clustering.structure().partition.labels[order]
                assigned, leaders = self._select_representatives(
                    reordered, labels, distances, target
                )
                supervision = (
                    target
                    and self._uses_target
                    and build_supervision(self, y, target, groups)
                )
                if supervision:
                    assigned, cv_results = self._add_needed_features(
                        table, features, assigned, distances, supervision
                    )
            if vifs is not None:
                assigned, vifs[features] = self._limit_vifs(
                    reordered, assigned, distances
                )
            representatives[features] = np.append(features, -1)[assigned]
            correlations[features] = _compute_assigned_correlations(assigned, distances)
            leaders = np.where(assigned[leaders] < 0, leaders, assigned[leaders])

        self.clustering_ = clustering if measured.size else None
        self.support_ = representatives == np.arange(table.n_columns)
        self.representatives_ = dict(enumerate(table.names[features[leaders]].tolist()))
        self.cv_results_ = cv_results
        self._measured, self._representatives = measured, representatives
        self._correlations, self._vifs = correlations, vifs
        self._set_input_features(table)

    def _fit_clustering(
        self,
        clustering: Any,
        table: Table,
        y: Any,
        groups: Data,
        reordered: Table,
        order: Ints,
    ) -> Distances:
        """Fit ``clustering`` on ``table``; return the distances of ``reordered``."""
        uses_target = self.cut == "auto" and self._has_given_count
        y = y if uses_target or get_tags(clustering).target_tags.required else None
        if isinstance(clustering, CorrelationClustering) and accepts_table(clustering):
            return clustering._fit_reordered(table, y, groups, reordered, order)
        X = table.to_input_container()
        clustering.fit(X, y, **make_sample_weight_kwargs(table.sample_weight))
        structure = clustering.structure()
        if structure.partition is None:
            raise _make_clustering_error(self.clustering)
        if not structure.names.equals(table.names):  # It was frozen on other features.
            check_feature_names(clustering, X)
        return compute_distances(reordered, structure.settings)

    def _select_representatives(
        self,
        table: Table,
        labels: Ints,
        distances: Distances,
        target: list[TargetColumn] | None,
    ) -> tuple[Ints, Ints]:
        """Return the unsupervised representatives, and each cluster's best member."""
        missing_mask = table.compute_missing_mask()
        ranking = rank_representatives(
            table,
            missing_mask,
            labels,
            distances,
            target if self.keep == "target" else None,
        )
        if (n_features := self.n_features_to_select) is not None:
            # Constant features are in no cluster, and only make up the number.
            kept = np.append(ranking.leaders, np.flatnonzero(labels < 0))[:n_features]
            nearest = find_most_correlated(distances.source, np.sort(kept))
            return nearest, ranking.leaders
        assigned = assign_representatives(table.data, missing_mask, labels, ranking)
        if self.clustering is None:
            assigned[ranking.order] = select_below_threshold(
                distances.source,
                ranking.order,
                self.threshold,
                missing_mask,
                ranking.is_high_resolution,
            )[ranking.order]
        return assigned, ranking.leaders

    def _add_needed_features(
        self,
        table: Table,
        features: Ints,
        assigned: Ints,
        distances: Distances,
        supervision: Supervision,
    ) -> tuple[Ints, pd.DataFrame | None]:
        """Return the representatives selected by ``y``, and the validation scores.

        ``assigned`` and ``distances`` index ``features``, which are columns of
        ``table``.
        """
        is_own = assigned == np.arange(len(assigned))
        strengths = np.abs(_compute_assigned_correlations(assigned, distances))
        candidates = np.argsort(strengths.round(12), kind="stable")
        # The model also gets the text that is not measured.
        is_kept = np.ones(table.n_columns, dtype=bool)
        is_kept[table.find_unsupported_columns(NUMERIC_AND_TEXT_KINDS)] = False
        is_kept[features], size = is_own, None
        if self.n_features_to_select is not None:
            is_kept[features] = False
            candidates = np.append(
                np.flatnonzero(is_own), candidates[~is_own[candidates]]
            )
            size = self.n_features_to_select + int(is_kept.sum())
        else:
            candidates = candidates[(~is_own & (assigned >= 0))[candidates]]
            if not candidates.size:
                return assigned, None
        reduction = extend_selection(
            table,
            is_kept,
            features[candidates],
            supervision,
            size,
            open_cache(self.memory, table),
        )
        kept = np.flatnonzero(reduction.labels[features] >= 0)
        if size is not None:
            return find_most_correlated(distances.source, kept), reduction.cv_results
        assigned[kept] = kept
        return assigned, reduction.cv_results

    def _limit_vifs(
        self, table: Table, assigned: Ints, distances: Distances
    ) -> tuple[Ints, Floats]:
        """Return the representatives after applying ``max_vif``, and the VIFs."""
        is_kept = assigned == np.arange(len(assigned))
        vifs = np.full(len(assigned), np.nan)
        numeric = np.setdiff1d(
            np.flatnonzero(is_kept), table.find_unsupported_columns(NUMERIC_KINDS)
        )
        if numeric.size and self.max_vif is not None:
            remaining, vifs_of_remaining = limit_variance_inflation(
                table, numeric, self.max_vif
            )
            is_kept[numeric] = np.isin(numeric, remaining)
            vifs[remaining] = vifs_of_remaining
            if (is_orphan := (assigned >= 0) & ~is_kept[assigned]).any():
                nearest = find_most_correlated(
                    distances.source, np.flatnonzero(is_kept)
                )
                assigned = np.where(is_orphan, nearest, assigned)
        return assigned, vifs

    @property
    def _has_given_count(self) -> bool:
        """Whether the number of clusters of ``clustering`` is the number to select."""
        n_clusters = getattr(self.clustering, "n_clusters", None)
        return self.n_features_to_select is None and is_number(n_clusters, Integral)

    @property
    def _uses_target(self) -> bool:
        """Whether features are added according to ``y``, if there is one."""
        if self.cut != "auto":
            return self.cut == "target"
        has_threshold = getattr(self.clustering, "distance_threshold", None) is not None
        return not (has_threshold or self._has_given_count)

    def _validate_target(self, y: Any, n_samples: int) -> list[TargetColumn] | None:
        """Return the columns of ``y``, if they are required or would be used."""
        if "target" in (self.keep, self.cut):
            return validate_target(y, n_samples)
        return validate_optional_target(y, n_samples) if self._uses_target else None

    def _find_measured_features(self, table: Table, clustering: Any) -> Ints:
        """Return the feature indices that the measure of ``clustering`` supports."""
        settings = Settings.from_parameters(
            correlation=getattr(clustering, "correlation", "auto")
        )
        unsupported = table.find_unsupported_columns(settings.column_kinds)
        measured = np.delete(np.arange(table.n_columns), unsupported)
        if (self.n_features_to_select or 0) > len(measured):
            raise ValueError(
                f"n_features_to_select={self.n_features_to_select} exceeds the "
                f"{len(measured)} feature(s) of X that the measure supports."
            )
        return measured

    def _make_clustering(self) -> Any:
        """Return the default clusterer, or an unfitted clone of ``clustering``."""
        if self.clustering is None:
            clustering = CorrelationClustering(
                cut="height",
                distance="absolute",
                linkage="complete",
                distance_threshold=1 - self.threshold,
                correlation="spearman"
                if is_auto(self.correlation)
                else self.correlation,
                verbose=self.verbose,
            )
        else:
            clustering = clone(self.clustering)
        if self.n_features_to_select is not None:
            clustering.set_params(
                n_clusters=self.n_features_to_select,
                distance_threshold=None,
                min_cluster_size=1,
            )
        if self.memory is not None and isinstance(clustering, CorrelationClustering):
            clustering.set_params(memory=self.memory)
        return clustering

    def _check_parameters(self) -> None:
        """Raise ``ValueError`` for an invalid parameter or combination."""
        check_real("threshold", self.threshold, 0, 1)
        check_integer("n_features_to_select", self.n_features_to_select, 1, [None])
        check_real("max_vif", self.max_vif, 1, options=[None])
        check_option("keep", self.keep, ["medoid", "target"])
        check_option("cut", self.cut, CUT_OPTIONS)
        check_validation_parameters(self)
        if self.clustering is None:
            return
        if isinstance(self.clustering, type) or not hasattr(
            self.clustering, "structure"
        ):
            raise _make_clustering_error(self.clustering)
        if get_tags(self.clustering).input_tags.pairwise:
            raise _make_clustering_error(self.clustering)
        if self.threshold != _DEFAULT_THRESHOLD or not is_auto(self.correlation):
            raise ValueError(
                f"threshold={self.threshold!r} and correlation={self.correlation!r} "
                "define the default clustering, so they cannot be given with a "
                "clustering. Set the parameters of that clustering."
            )


def _compute_assigned_correlations(assigned: Ints, distances: Distances) -> Floats:
    """Return each feature's correlation with its representative; NaN if it has none."""
    correlations = np.where(assigned < 0, np.nan, 1)
    dropped = np.flatnonzero((assigned >= 0) & (assigned != np.arange(len(assigned))))
    correlations[dropped] = distances.source.compute_pairs(assigned[dropped], dropped)
    return correlations


def _make_clustering_error(clustering: Any) -> ValueError:
    """Return the error for a ``clustering`` that is no clusterer of observations."""
    remedy = ""
    if is_number(clustering, Real):
        parameter = (
            "n_features_to_select" if is_number(clustering, Integral) else "threshold"
        )
        remedy = f" Did you mean ClusterSelector({parameter}={clustering!r})?"
    return ValueError(
        "clustering must be None or a CorrelationClustering that takes observations; "
        f"got {clustering!r}.{remedy}"
    )
