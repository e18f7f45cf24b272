"""The estimator that clusters features and pools each cluster."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from ..correlation._cached_matrix import defer_distances
from ..correlation._distances import UNSIGNED_DISTANCES, Distances
from ..correlation._settings import (
    Settings,
    compute_correlations,
    validate_input,
)
from ..structure._base import StructureEstimator, substitute_shared_docs
from ..structure._structure import Structure
from ..utils._cache import TableCache, open_cache
from ..utils._categorical import NUMERIC_KINDS
from ..utils._dataframes import format_names, get_column_names
from ..utils._labels import renumber_labels
from ..utils._memory import check_memory
from ..utils._parameters import check_integer, check_option, check_real, is_auto
from ..utils._storage import copy_to_dense_array
from ..utils._target import validate_optional_target, validate_target
from ..utils._types import Bools, Data, Floats, Ints
from ..utils._validation import Table
from ._cached_hierarchy import load_hierarchy
from ._hierarchy import LINKAGES, Hierarchy, build_partition
from ._membership import (
    Memberships,
    compute_complete_memberships,
    compute_matrix_memberships,
    compute_memberships,
)
from ._pooling import Pooling, StandardizedTable
from ._supervised.reductions import Reduction, refine_clusters
from ._supervised.supervision import (
    DEFAULT_TOL,
    Supervision,
    build_supervision,
    check_validation_parameters,
)
from ._tree import compute_leaf_order

CUT_OPTIONS = "auto", "height", "target"
#: With more entries than this, ``components_`` is sparse.
_MAX_DENSE_COMPONENT_ENTRIES = 2**20
#: For a table with at most this many entries, pooling is faster than a cache lookup.
_MAX_UNCACHED_POOLING_ENTRIES = 2**16


class _Clusters(NamedTuple):
    """The result of clustering, before ``min_cluster_size`` and pooling are applied."""

    structure: Structure
    is_aligned: bool
    reduction: Reduction | None


@substitute_shared_docs
class CorrelationClustering(StructureEstimator):
    """Cluster the features hierarchically, and pool each cluster into one feature.

    Given ``y``, clusters are split until cross-validation shows that pooling them costs
    neither a linear model nor gradient-boosted trees more than ``tol`` of its accuracy.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        An integer gives exactly that many clusters, if there are that many features.
        "auto" finds the number as ``cut`` describes, and leaves a feature that is
        unrelated to the others in a cluster of its own.
    cut : {{"auto", "height", "target"}}, default="auto"
        "height" cuts the tree and ignores ``y``; with ``n_clusters="auto"``, it cuts
        where features are best predicted by the rest of their cluster. "target" splits
        off the subtrees that ``y`` needs; with ``n_clusters="auto"``, it only splits
        the clusters of the cut by height. "auto" is "target" if numeric observations
        come with a ``y`` and there is no ``distance_threshold``, and else "height".
    distance : str, default="copula"
        {distances}
    align_signs : bool or "auto", default="auto"
        Whether to orient the features, so that x and -x are at distance 0 under the
        signed distances too. Ward's linkage then merges two clusters in the nearer of
        their two relative orientations. "auto" is True if the cut uses ``y`` and
        ``theta`` is 1.
    linkage : str, default="ward"
        "ward", "average", "complete", "single", "weighted", "centroid" or "median", as
        in SciPy; "dbht", the Directed Bubble Hierarchical Tree on the exact PMFG; or
        "spectral", which clusters the leading eigenvectors and builds a tree around the
        result, and is the best at finding sectors, scales and gene modules.
    min_cluster_size : int, default=1
        After the cut, the features of smaller clusters get the label -1.
    distance_threshold : float, optional
        Cut the tree at this height, instead of into ``n_clusters``.
    singletons : collection of feature names or indices, optional
        Features that are left out of the tree. Each is a cluster of its own, in
        addition to an integer ``n_clusters``. Names that ``X`` lacks are ignored.
    pooling : {{"mean", "pca"}}, default="mean"
        How ``transform`` pools a cluster's standardized members: their mean with signs
        aligned, so that x and -x do not cancel, or their first principal component.
    {validation}
    {correlation}
    {theta_and_bins}
    {min_periods_and_execution}
    memory : str, path or joblib.Memory, optional
        The directory of a cache, through which the candidates of a grid search share
        correlations among distances and linkages, and trees among cuts. ``score`` uses
        it too. Entries are keyed on the content of the data and of the measure.

    Attributes
    ----------
    labels_ : ndarray of shape (n_features,)
        Each feature's cluster, numbered by first appearance. A feature with no defined
        pair, such as a constant one, has -1 and belongs to no cluster, as do those that
        ``min_cluster_size`` excludes.
    n_clusters_ : int
        The number of clusters.
    cut_ : {{"height", "target"}}
        The kind of cut that was made.
    clusters_ : dict
        The feature names (or indices) of each label.
    linkage_matrix_ : ndarray of shape (n_features - 1, 4)
        The tree in SciPy's format, in which each cluster is a subtree. Features with no
        defined pair join it last.
    order_ : ndarray of shape (n_features,)
        The feature indices in the order of the tree's leaves.
    components_ : ndarray or csr_array of shape (n_clusters, n_features)
        On complete rows, ``transform(X)`` is ``(X - mean_) @ components_.T``. It is
        sparse above 2^20 entries, and requires a fit on numeric observations.
    mean_ : ndarray of shape (n_features,)
        The weighted mean of each feature's observed values.
    cv_results_ : DataFrame or None
        ``n_features`` and each model's cross-validated score: first with all features,
        and then for each candidate. None if nothing was validated against ``y``.

    References
    ----------
    Donnat, Marti and Very, "Toward a generic representation of random variables for
    machine learning", arXiv:1506.00976.

    Song, Di Matteo and Aste, "Hierarchical information clustering by means of
    topologically embedded graphs", PLoS ONE 7, e31929, 2012.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_corrnet import CorrelationClustering
    >>> X = load_iris(as_frame=True).data
    >>> clustering = CorrelationClustering(2, distance="absolute").fit(X)
    >>> clustering.clusters_[0]
    ['sepal length (cm)', 'petal length (cm)', 'petal width (cm)']
    >>> clustering.transform(X).shape
    (150, 2)
    """

    # As for a group-aware splitter, metadata routing passes groups by default.
    __metadata_request__fit: ClassVar = {"groups": True}

    _pooling: Pooling | None
    _memberships: Memberships | None

    def __init__(
        self,
        n_clusters: int | str | None = "auto",
        *,
        cut: str = "auto",
        distance: str = "copula",
        align_signs: bool | str = "auto",
        linkage: str = "ward",
        min_cluster_size: int = 1,
        distance_threshold: float | None = None,
        singletons: Collection[Any] | None = None,
        pooling: str = "mean",
        estimator: Any = None,
        scoring: Any = None,
        cv: Any = None,
        tol: float = DEFAULT_TOL,
        correlation: Any = "auto",
        theta: float = 1.0,
        bins: Any = "auto",
        min_periods: float | str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
        memory: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.cut = cut
        self.distance = distance
        self.align_signs = align_signs
        self.linkage = linkage
        self.min_cluster_size = min_cluster_size
        self.distance_threshold = distance_threshold
        self.singletons = singletons
        self.pooling = pooling
        self.estimator = estimator
        self.scoring = scoring
        self.cv = cv
        self.tol = tol
        self.correlation = correlation
        self.theta = theta
        self.bins = bins
        self.min_periods = min_periods
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.memory = memory

    def fit(
        self, X: Data, y: Any = None, sample_weight: Data = None, groups: Data = None
    ) -> Self:
        """Cluster the features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features, n_features)
            Observations, or a correlation matrix.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            Quantities, durations or classes, which may have missing values.
        sample_weight : array-like of shape (n_samples,), optional
            Supported by Pearson, Spearman and their partial correlations.
        groups : array-like of shape (n_samples,), optional
            Labels of dependent rows, such as a subject's, which folds keep together.

        Returns
        -------
        self
        """
        with self._configure_execution():
            self._fit_table(self._validate_fit_input(X, sample_weight), y, groups)
        return self

    def transform(self, X: Data) -> Data:
        """Pool each cluster into one feature, skipping the members that are missing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Observations.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            With ``set_output``, a frame with the columns ``cluster_0, cluster_1, ...``.
        """
        pooling = self._get_pooling("transform")
        with self._configure_execution():
            table = self._validate_new_data(X)
            pooled = pooling.transform(table.data)
        if not isinstance(pooled, np.ndarray):
            pooled = copy_to_dense_array(pooled)
        return self._wrap_array(table, pooled.T)

    def inverse_transform(self, X: Data) -> Floats:
        """Estimate each feature from its cluster's pooled value, by least squares.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_clusters)
            Pooled values, as returned by ``transform``.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The estimates in the units of each feature, or NaN where the pooled value is
            missing. A feature with the label -1 is estimated by its mean.
        """
        pooling = self._get_pooling("inverse_transform")
        names, expected_names = get_column_names(X), self.get_feature_names_out()
        pooled = check_array(
            X,
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
            ensure_min_features=0,
            input_name="X",
        )
        if pooled.shape[1] != self.n_clusters_:
            raise ValueError(
                f"X must have one column for each of the {self.n_clusters_} clusters, "
                f"as the output of transform does; got {pooled.shape[1]} columns."
            )
        if names is not None and set(names) == set(expected_names):
            pooled = pooled[:, names.get_indexer(pd.Index(expected_names))]
        check_memory(
            pooled.itemsize * len(pooled) * self.n_features_in_,
            f"inverse_transform of {len(pooled):,} rows",
            "Pass fewer rows at a time.",
        )
        return pooling.inverse_transform(pooled)

    @property
    def components_(self) -> Any:
        """The coefficients with which ``transform`` pools the centered features."""
        components = self._get_pooling("components_", AttributeError).build_components()
        is_large = self.n_clusters_ * self.n_features_in_ > _MAX_DENSE_COMPONENT_ENTRIES
        return components if is_large else components.toarray()

    @property
    def mean_(self) -> Floats:
        """The mean of each feature, which ``transform`` subtracts."""
        return self._get_pooling("mean_", AttributeError).scaler.mean.copy()

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the output names ``cluster_0, cluster_1, ...``."""
        self._get_input_names(input_features)
        names = [f"cluster_{label}" for label in range(self.n_clusters_)]
        return np.array(names, dtype=object)

    def summary(self, X: Data | None = None) -> pd.DataFrame:
        """Return each feature's correlation with its cluster, and with the next best.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), optional
            The rows on which to measure that. By default those of ``fit``, except for
            the ``clustering_`` of a selector, which requires ``X``.

        Returns
        -------
        DataFrame with a row per feature
            ``cluster``; ``membership``, the Pearson correlation with that cluster's
            pooled feature (WGCNA's kME); and ``next_cluster`` and ``next_membership``,
            for the other cluster with which it correlates most.
        """
        settings, memberships = self.structure().settings, self._memberships
        settings.check_not_precomputed("summary")
        if X is not None:
            X = self._validate_new_correlation_input(X)
            with self._configure_execution():
                memberships = self._compute_memberships(validate_input(X, settings))
        if memberships is None:
            raise ValueError(
                "X must not be None, because the clustering_ of a ClusterSelector does "
                "not store memberships; pass X too."
            )
        return pd.DataFrame(memberships._asdict(), index=self._names)

    def for_resamples(self) -> Self:
        """Return an unfitted clone that keeps the automatic choices of this fit.

        In a bootstrap resample, repeated rows would look like more clusters and like
        related features. The clone therefore fixes the kind of cut, the number of
        clusters and the singletons. It has no ``memory``, as resamples do not repeat.
        """
        check_is_fitted(self)
        template = self.__sklearn_clone__().set_params(cut=self.cut_, memory=None)
        if self._is_count_automatic:
            labels = self._unfiltered_labels
            sizes = np.bincount(labels + 1)[1:]
            singletons = self._names[np.append(sizes, 0)[labels] == 1].tolist()
            template.set_params(singletons=singletons)
            if self.linkage != "dbht" or self.cut_ == "target":
                template.set_params(n_clusters=max(int(np.sum(sizes > 1)), 1))
        return template

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.cut == "target"
        return tags

    def _fit_table(self, table: Table, y: Any = None, groups: Data = None) -> None:
        """Fit on validated input."""
        with self._configure_execution():
            cache = open_cache(self.memory, table)
            clusters = self._cluster_features(table, y, groups, cache)
            self._store_clusters(table, clusters, cache, with_memberships=True)

    def _compute_structure(self, table: Table, y: Any) -> tuple[Structure, None]:
        """Return the clusters of validated input, without changing the estimator."""
        with self._configure_execution():
            structure = self._cluster_features(table, y, None, None).structure
        return self._drop_small_clusters(structure), None

    def _fit_reordered(
        self, table: Table, y: Any, groups: Data, reordered: Table, order: Ints
    ) -> Distances:
        """Fit without memberships, and return the distances of ``reordered``.

        That table holds the features ``order`` of ``table``, and so decides any ties.
        """
        settings = self._build_settings()
        with self._configure_execution():
            reordered = validate_input(reordered, settings)
            cache = open_cache(self.memory, reordered)
            distances = defer_distances(reordered, settings, cache)()
            structure, is_aligned, reduction = self._cluster_features(
                reordered, y, groups, cache, distances
            )
            partition = structure.require_partition().unsorted(order)
            structure = replace(structure, names=table.names, partition=partition)
            if reduction is not None and reduction.signs is not None:
                reduction = reduction._replace(signs=reduction.signs[np.argsort(order)])
            clusters = _Clusters(structure, is_aligned, reduction)
            self._store_clusters(table, clusters, None, with_memberships=False)
        return distances

    def _cluster_features(
        self,
        table: Table,
        y: Any,
        groups: Data,
        cache: TableCache | None,
        selector_distances: Distances | None = None,
    ) -> _Clusters:
        """Build the tree, cut it by height, and refine the cut as ``y`` requires."""
        settings, height = self._build_settings(), self.distance_threshold
        supervision = self._validate_supervision(
            validate_input(table, settings), y, groups
        )
        is_aligned = bool(self.align_signs)
        if is_auto(self.align_signs):
            is_aligned = supervision is not None and self.theta == 1

        hierarchy = self._load_hierarchy(
            table, settings, is_aligned, cache, selector_distances
        )
        reduction = None
        if supervision is not None:
            hierarchy, reduction = self._cut_by_target(
                hierarchy, table, supervision, cache
            )
        partition = build_partition(hierarchy, self.linkage, height)
        measure = None if table.is_matrix else settings.measure
        structure = Structure(table.names, settings, measure, partition=partition)
        return _Clusters(structure, is_aligned, reduction)

    def _load_hierarchy(
        self,
        table: Table,
        settings: Settings,
        is_aligned: bool,
        cache: TableCache | None,
        selector_distances: Distances | None,
    ) -> Hierarchy:
        """Build the tree or read it from ``cache``, and cut it without ``y``."""
        height, is_selector = self.distance_threshold, selector_distances is not None
        # A selector's threshold applies to the correlations without any discount.
        is_discounted = not is_selector or height is None
        compute_distances = (
            None if is_selector else defer_distances(table, settings, cache)
        )

        def get_distances() -> Distances:
            distances = selector_distances
            if compute_distances is not None:
                distances = compute_distances().without_raw_values()
            assert distances is not None
            distances = distances if is_discounted else distances.without_discount()
            return replace(distances, align_signs=is_aligned)

        return load_hierarchy(
            get_distances,
            self.linkage,
            self.n_clusters,
            height,
            self._find_singletons(table),
            cache,
            distances_key=(settings, is_aligned, is_selector, is_discounted),
        )

    def _cut_by_target(
        self,
        hierarchy: Hierarchy,
        table: Table,
        supervision: Supervision,
        cache: TableCache | None,
    ) -> tuple[Hierarchy, Reduction]:
        """Return the hierarchy with the clusters that ``y`` needs, and their scores."""
        n_clusters = None
        if not isinstance(self.n_clusters, str | None):
            # A given number of clusters is distributed freely, from a single one.
            n_singletons = np.count_nonzero(hierarchy.is_usable & ~hierarchy.is_leaf)
            n_clusters = self.n_clusters + int(n_singletons)
            hierarchy = hierarchy._replace(labels=np.zeros_like(hierarchy.labels))
        start = build_partition(hierarchy, self.linkage, None)
        reduction = refine_clusters(table, start, supervision, n_clusters, cache=cache)
        labels = renumber_labels(reduction.labels[hierarchy.is_leaf])
        return hierarchy._replace(
            labels=labels, is_usable=reduction.labels >= 0
        ), reduction

    def _store_clusters(
        self,
        table: Table,
        clusters: _Clusters,
        cache: TableCache | None,
        with_memberships: bool,
    ) -> None:
        """Fit the pooling, and set the fitted attributes."""
        structure, reduction = (
            self._drop_small_clusters(clusters.structure),
            clusters.reduction,
        )
        partition = structure.require_partition()
        assert partition.tree is not None
        settings, labels = structure.settings, partition.labels
        is_signed = settings.measure.is_signed and not (
            clusters.is_aligned or settings.distance in UNSIGNED_DISTANCES
        )
        pooling, memberships = None, None
        if _is_numeric_data(table):
            signs = None if reduction is None else reduction.signs
            arguments = labels, self.pooling, signs, is_signed, with_memberships
            cache = cache if table.data.size > _MAX_UNCACHED_POOLING_ENTRIES else None
            fit_pooling = partial(_fit_pooling, table, cache, *arguments)
            pooling, memberships = (
                cache(("pooling", arguments), fit_pooling) if cache else fit_pooling()
            )
        elif with_memberships and self.distance != "precomputed":
            correlations = defer_distances(table, settings, cache)().source
            memberships = compute_matrix_memberships(correlations, labels, is_signed)

        self._structure = structure
        self._pooling, self._memberships = pooling, memberships
        self._unfiltered_labels = clusters.structure.require_partition().labels
        self._is_signed = is_signed
        self.labels_ = partition.labels
        self.n_clusters_ = partition.n_clusters
        self.cut_ = "height" if reduction is None else "target"
        self.clusters_ = structure.clusters()
        self.linkage_matrix_ = partition.tree
        self.order_ = compute_leaf_order(partition.tree)[0]
        self.cv_results_ = None if reduction is None else reduction.cv_results
        self._set_input_features(table)

    @property
    def _is_count_automatic(self) -> bool:
        return self.n_clusters == "auto" and self.distance_threshold is None

    def _drop_small_clusters(self, structure: Structure) -> Structure:
        """Give the label -1 to the members of clusters below ``min_cluster_size``."""
        partition = structure.require_partition().without_small(self.min_cluster_size)
        return replace(structure, partition=partition)

    def _compute_memberships(self, table: Table) -> Memberships:
        """Correlate each feature of ``table`` with the fitted clusters."""
        settings, is_signed = self._structure.settings, self._is_signed
        if table.is_matrix or self._pooling is None:
            labels = self._structure.require_partition().labels
            correlations = compute_correlations(table, settings)
            return compute_matrix_memberships(correlations, labels, is_signed)
        return compute_memberships(table, self._pooling, is_signed)

    def _get_pooling(
        self, operation: str, error_type: type[Exception] = ValueError
    ) -> Pooling:
        """Return the fitted pooling, or raise an error that says why there is none."""
        settings = self.structure().settings
        if error_type is ValueError:
            settings.check_not_precomputed(operation)
        encodings = self._encodings
        if text := [index for index in encodings if encodings[index].kind == "text"]:
            raise error_type(
                f"Text cannot be pooled: {format_names(self._names[text])}. To keep "
                "one column of each cluster, use "
                "ClusterSelector(correlation='mutual_information')."
            )
        if self._pooling is None:
            raise error_type(
                f"{operation} requires a fit on observations, but this "
                "CorrelationClustering was fitted on a matrix."
            )
        return self._pooling

    def _find_singletons(self, table: Table) -> Bools:
        """Return a mask of the features that ``singletons`` names."""
        if self.singletons is None:
            return np.zeros(table.n_columns, dtype=bool)
        singletons = set(self.singletons)
        return np.array([name in singletons for name in table.names])

    def _validate_supervision(
        self, table: Table, y: Any, groups: Data
    ) -> Supervision | None:
        """Return what the cut is validated against, or None if it is by height."""
        target = None
        if self.cut == "target":
            if not _is_numeric_data(table):
                raise ValueError(
                    "cut='target' requires numeric observations, but X is a matrix or "
                    "contains text. For text, use ClusterSelector."
                )
            target = validate_target(y, table.n_rows)
        elif (
            self.cut == "auto"
            and self.distance_threshold is None
            and _is_numeric_data(table)
        ):
            target = validate_optional_target(y, table.n_rows)
        return build_supervision(self, y, target, groups) if target else None

    def _build_settings(self) -> Settings:
        check_option("cut", self.cut, CUT_OPTIONS)
        check_option("linkage", self.linkage, LINKAGES)
        check_integer("min_cluster_size", self.min_cluster_size, 1)
        check_option("pooling", self.pooling, ["mean", "pca"])
        check_real("distance_threshold", self.distance_threshold, 0, options=[None])
        check_validation_parameters(self)
        if not (
            is_auto(self.align_signs) or isinstance(self.align_signs, bool | np.bool_)
        ):
            raise ValueError(
                f"align_signs must be True, False or 'auto'; got {self.align_signs!r}."
            )
        if not (self.singletons is None or pd.api.types.is_list_like(self.singletons)):
            raise ValueError(
                "singletons must be None or a collection of column names; got "
                f"{self.singletons!r}."
            )
        if self.distance_threshold is None:
            check_integer("n_clusters", self.n_clusters, 1, ["auto"])
        elif self.n_clusters not in ("auto", None):
            raise ValueError(
                f"Give either n_clusters={self.n_clusters!r} or "
                f"distance_threshold={self.distance_threshold!r}, not both."
            )
        elif self.cut == "target":
            raise ValueError(
                "distance_threshold must be None with cut='target', which does not cut "
                f"at one height; got {self.distance_threshold!r}. Give n_clusters, or "
                "use cut='height'."
            )
        return super()._build_settings()


def _fit_pooling(
    table: Table,
    cache: TableCache | None,
    labels: Ints,
    method: str,
    signs: Floats | None,
    is_signed: bool,
    with_memberships: bool,
) -> tuple[Pooling, Memberships | None]:
    """Fit the pooling and any memberships, from one standardization of ``table``."""
    data = StandardizedTable.from_table(table, cache)
    pooling = Pooling.from_standardized(data, labels, method, signs)
    if not with_memberships:
        return pooling, None
    if data.normalized is not None and table.compute_missing_mask() is None:
        return pooling, compute_complete_memberships(data, pooling, is_signed)
    del data  # Frees a copy of the table.
    return pooling, compute_memberships(table, pooling, is_signed)


def _is_numeric_data(table: Table) -> bool:
    """Return whether ``table`` holds observations that can all be pooled."""
    return not table.is_matrix and not table.find_unsupported_columns(NUMERIC_KINDS)
