"""The base class and the shared docstring sections of filters and clusterers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar

from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..correlation._settings import Settings
from ..utils._estimator import TableTransformer, accepts_table
from ..utils._reporting import is_progress_enabled, show_progress
from ..utils._threads import set_n_jobs
from ..utils._types import Data
from ..utils._validation import InputKind, validate_table
from ._score import compute_structure_score
from ._structure import Structure

# The text of each placeholder of substitute_shared_docs.
_SHARED_DOCS = {
    "distances": """\
"mantegna" is sqrt(2 (1 - r)), "linear" 1 - r, "absolute" 1 - abs(r), "squared"
    1 - r^2, and "copula" Marti's d_theta. With "precomputed", ``X`` is a distance
    matrix. For redundant features and partial correlations use "absolute" or
    "squared", because the others are largest at r = -1.""",
    "filter_distance": """\
distance : str, default="auto"
    "auto" is "absolute" for partial correlations, also those of the previous step of a
    Pipeline, and otherwise "mantegna". "mantegna" is sqrt(2 (1 - r)), "linear" 1 - r,
    "absolute" 1 - abs(r), "squared" 1 - r^2, and "copula" Marti's d_theta. Only
    "absolute" and "squared" treat r = -1 as near. With "precomputed", ``X`` is a
    distance matrix.""",
    "correlation": """\
correlation : str, callable or estimator, default="auto"
    "auto" (Spearman with ``distance="copula"``, otherwise Pearson), "pearson",
    "spearman", "kendall", "bicor", "polychoric", "distance_correlation",
    "mutual_information", "partial", a function ``f(x, y)``, a ``BaseCorrelation`` such
    as ``PartialCorrelation()``, or a covariance estimator such as ``LedoitWolf()``. It
    must be "auto" if ``X`` is a precomputed matrix.""",
    "theta_and_bins": """\
theta : float, default=1.0
    With ``distance="copula"``, the weight of the dependence term, and 1 - theta that of
    the distribution term. Values below 1 are for features in a common unit, such as
    returns.
bins : "auto", int or array-like, default="auto"
    The histogram bins on which distributions are compared: a number of pooled quantile
    bins ("auto" is about 2 n_samples^(1/3)), or the edges between the bins.""",
    "min_periods_and_execution": """\
min_periods : int, float or "auto", default="auto"
    The minimum number of pairwise-complete samples for a pair to be defined or, as a
    float, their minimum fraction of all samples. "auto" is min(20, n_samples // 2), and
    at least 3.
n_jobs : int, optional
    The number of threads. By default, as many as BLAS uses. No result depends on it.
verbose : bool, default=False
    Whether to show progress bars, which requires tqdm.""",
    "validation": """\
estimator : estimator, optional
    The classifier or regressor that validates a reduction by ``y``. By default, both a
    ridge regression and gradient-boosted trees must accept it.
scoring : str or callable, optional
    The scorer of the validation. By default, the R^2 of the optimally rescaled
    out-of-fold predictions, with balanced classes and compressed outliers, which is
    also checked for each class and each output.
cv : int, cross-validation generator or iterable, optional
    The validation folds, or their number. By default they are stratified; they keep
    groups together if ``groups`` is given, and are contiguous blocks if the rows are
    serially dependent.
tol : float, default=0.015
    The fraction of the all-features model's gain over a constant prediction that a
    reduction may lose.""",
    "network": """\
edges_ : DataFrame with a row per edge
    The columns ``source, target, correlation, distance``, sorted by increasing
    distance. Nodes are the feature names, or else the feature indices.
adjacency_ : csr_array of shape (n_features, n_features)
    The symmetric matrix of the correlations on the edges.
graph_ : networkx.Graph
    A node for every feature, and edges with the attributes ``correlation``,
    ``distance`` and ``weight``, which is abs(correlation). Built on first access.""",
}


class StructureEstimator(TableTransformer):
    """Base class for estimators that link feature pairs, by an edge or by a cluster."""

    # The defaults for the parameters that a subclass's __init__ omits.
    distance: str = "mantegna"
    correlation: Any = "auto"
    theta: float = 1.0
    bins: Any = "auto"
    min_periods: float | str = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    memory: Any = None

    _structure: Structure
    # Metadata routing weights held-out samples by default, as it would in fit.
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def structure(self) -> Structure:
        """Return the fitted structure, which plots, resamplers and metrics read.

        Returns
        -------
        sklearn_corrnet.base.Structure
        """
        check_is_fitted(self)
        return self._structure

    def score(self, X: Data, y: Any = None, sample_weight: Data = None) -> float:
        """Score how well the fitted structure identifies the dependent pairs of ``X``.

        Let A be the absolute Spearman correlations of ``X`` (or abs(X) for a matrix), s
        the row sums of A, and B_ij = A_ij - (s_i + s_j) / (n_features - 2). The score
        is the correlation, over the defined pairs, of B with the indicator that a pair
        is an edge or is in one cluster. Its scale is independent of ``distance`` and
        ``correlation``, so a grid search needs no ``y``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features, n_features)
            Held-out observations, or their correlation matrix.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
            From -1 to 1, and 0 if no pair or every pair is linked.
        """
        self.structure().settings.check_not_precomputed("score")
        with self._configure_execution():
            X = self._validate_new_correlation_input(X)
            table = validate_table(
                X, "observations_or_matrix", self._structure.settings.column_kinds
            )
            return compute_structure_score(
                table.with_sample_weight(sample_weight),
                self._structure.links,
                self.memory,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.distance == "precomputed"
        return tags

    @property
    def _expected_input(self) -> InputKind:
        return (
            "distances" if self.distance == "precomputed" else "observations_or_matrix"
        )

    def _build_settings(self) -> Settings:
        """Validate the parameters that define the distances, and return them."""
        return Settings.from_parameters(
            self.distance, self.correlation, self.theta, self.bins, self.min_periods
        )

    def _configure_execution(self) -> AbstractContextManager[object]:
        """Return a context manager that applies ``n_jobs`` and ``verbose``."""
        if self.n_jobs is None and self.verbose is False and not is_progress_enabled():
            return nullcontext()
        return _set_execution_options(self.n_jobs, self.verbose)


def substitute_shared_docs[Class: type](cls: Class) -> Class:
    """Replace the ``{placeholders}`` in a class docstring with the shared sections."""
    if cls.__doc__:
        cls.__doc__ = cls.__doc__.format(**_SHARED_DOCS)
    return cls


def has_stateless_fit(estimator: Any) -> bool:
    """Return whether ``_compute_structure`` is equivalent to fitting a clone.

    That method sets no attribute, so it avoids ``clone``, which takes longer than a
    small fit.
    """
    return isinstance(estimator, StructureEstimator) and accepts_table(estimator)


@contextmanager
def _set_execution_options(n_jobs: int | None, verbose: bool) -> Iterator[None]:
    """Set the number of threads, and enable or disable progress bars, in a block."""
    with set_n_jobs(n_jobs), show_progress(verbose):
        yield
