"""Fitting of an estimator's clones on subsamples, in parallel batches.

A subsample comes from observations that have been validated already. It is validated
with ``is_subsample=True``, so that it is not rejected if it happens to resemble a
malformed correlation matrix.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from joblib import effective_n_jobs
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from ..correlation._settings import compute_distances, validate_input
from ..structure._base import has_stateless_fit
from ..structure._structure import Structure, structure_of
from ..utils._pipeline import fit_step, fit_steps, fit_transformers, get_steps
from ..utils._reporting import show_progress, track_progress
from ..utils._threads import check_n_jobs, generate_slices
from ..utils._tiled_matrix import TiledMatrix
from ._observations import FitInput

# The number of batches per worker in one call of joblib.
_BATCHES_PER_WORKER = 16


def fit_clone(estimator: Any, fit_input: FitInput) -> Any:
    """Fit a clone of ``estimator`` on a subsample, and return it."""
    fitted = clone(estimator)
    fit_steps(fitted, *fit_input, is_subsample=True)
    return fitted


def compute_structure(estimator: Any, fit_input: FitInput) -> Structure:
    """Compute the network or the partition that ``estimator`` finds in a subsample."""
    if has_stateless_fit(estimator):
        return _call_function_form(estimator, fit_input)[0]
    return get_network_or_partition(fit_clone(estimator, fit_input))


def compute_structure_and_correlations(
    estimator: Any, fit_input: FitInput
) -> tuple[Structure, TiledMatrix | None]:
    """Compute the structure of a subsample and, for a network, its correlations."""
    if has_stateless_fit(estimator):
        return _call_function_form(estimator, fit_input)
    fitted = clone(estimator)
    *transformers, final_step = get_steps(fitted, unwrap_frozen=False)
    X, sample_weight = fit_transformers(transformers, *fit_input, is_subsample=True)
    correlations = fit_step(
        final_step, X, fit_input.y, sample_weight, is_subsample=True
    )
    structure = get_network_or_partition(fitted)
    if correlations is None and structure.network is not None:
        table = validate_input(X, structure.settings, sample_weight)
        correlations = compute_distances(table, structure.settings).source
    return structure, correlations


def _call_function_form(estimator: Any, fit_input: FitInput) -> tuple[Structure, Any]:
    """Call ``estimator._compute_structure`` on a subsample, which needs no clone."""
    table = estimator._validate_fit_input(
        fit_input.X, fit_input.sample_weight, is_subsample=True
    )
    return estimator._compute_structure(table, fit_input.y)


def get_network_or_partition(fitted: Any) -> Structure:
    """Return a fitted estimator's structure, which must have edges or clusters."""
    structure = structure_of(fitted)
    if structure.network is None and structure.partition is None:
        raise ValueError(f"estimator must find edges or clusters; got {fitted!r}.")
    return structure


def generate_fit_batches(n_fits: int, n_samples: int, n_features: int) -> list[slice]:
    """Split fits into batches just large enough to amortize joblib's overhead."""
    batch_size = min(2**22 // (n_samples * n_features**2), n_fits // 8, 64)
    return generate_slices(n_fits, batch_size)


def run_batches[Result](
    fit_batch: Callable[..., list[Result]],
    batch_arguments: Iterable[tuple[Any, ...]],
    n_fits: int,
    n_jobs: int | None,
    verbose: bool,
) -> Iterator[Result]:
    """Call ``fit_batch`` through joblib, and yield the results of all fits in order.

    A limited number of batches is dispatched at a time, because not every joblib
    backend can return a generator.
    """
    check_n_jobs(n_jobs)

    def generate_results() -> Iterator[Result]:
        tasks = (delayed(fit_batch)(*arguments) for arguments in batch_arguments)
        with Parallel(n_jobs=n_jobs) as parallel:
            n_workers = effective_n_jobs(n_jobs)
            max_pending = 1 if n_workers == 1 else _BATCHES_PER_WORKER * n_workers
            while pending := list(islice(tasks, max_pending)):
                for results in parallel(pending):
                    yield from results

    with show_progress(verbose):
        return iter(track_progress(generate_results(), "Fits", n_fits))
