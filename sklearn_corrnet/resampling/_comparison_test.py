"""A permutation test for the difference between the networks of two groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch, check_random_state, get_tags
lazy from scipy import stats

from ..network._comparison import tabulate_edge_changes
from ..structure._structure import Structure, align_structures, get_final_step
from ..utils._categorical import ALL_KINDS
from ..utils._dataframes import (
    convert_to_array,
    format_names,
    get_library_name,
    wrap_with_narwhals,
)
from ..utils._parameters import check_integer
from ..utils._pipeline import get_steps, is_matrix_transformer
from ..utils._types import Data, Floats, Ints
from ..utils._validation import Table, validate_table
from ._observations import Observations
from ._refit import compute_structure, generate_fit_batches, run_batches

# A permuted statistic this far below the observed one is a tie, up to rounding error.
_TIE_TOLERANCE = 1e-9


def run_network_comparison_test(
    estimator: Any,
    X_a: Data,
    X_b: Data,
    *,
    n_permutations: int = 1000,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Bunch:
    """Test whether two groups of independent samples have the same network.

    The rows are repeatedly reassigned to two groups of the original sizes, and the
    filter is refitted on both, with its automatic choices. A pair that is not an edge
    has the correlation 0. Leading steps of a Pipeline that need no fit, such as
    ``Increments``, are applied to each group before its rows are permuted.

    Parameters
    ----------
    estimator : estimator
        A filter, or a Pipeline that ends in one. It is cloned.
    X_a, X_b : array-like or DataFrame of shape (n_samples, n_features)
        The observations of the groups, with the same features. The sizes may differ.
    n_permutations : int, default=1000
        No p-value is below 1 / (n_permutations + 1).
    random_state : int or RandomState, optional
        Controls the permutations.
    n_jobs : int, optional
        The number of joblib workers. No result depends on it.
    verbose : bool, default=False
        Whether to show a progress bar, which requires tqdm.

    Returns
    -------
    Bunch
        ``max_difference`` is the largest absolute difference of a pair's correlation,
        and ``strength_difference`` the absolute difference of the sums of abs(r) over
        the edges. Their p-values are ``max_difference_p_value`` and
        ``strength_p_value``. ``edges`` is the table of ``compare_networks``, with each
        edge's ``p_value``, and its Benjamini-Hochberg ``q_value`` among all pairs.

    References
    ----------
    van Borkulo et al., "Comparing network structures on three aspects: a permutation
    test", Psychological Methods 28, 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_corrnet import GraphicalLassoFilter
    >>> from sklearn_corrnet.metrics import run_network_comparison_test
    >>> X = load_iris().data
    >>> network = GraphicalLassoFilter(0.1)
    >>> result = run_network_comparison_test(
    ...     network, X[:50], X[100:], n_permutations=99, random_state=0
    ... )
    >>> result.max_difference_p_value < 0.05
    True
    """
    check_integer("n_permutations", n_permutations, 1)
    get_final_step(estimator)  # Validates the parameter.
    estimator, X_a, X_b = _apply_stateless_steps(clone(estimator), X_a, X_b)
    observations = Observations(_stack_groups(X_a, X_b), None, None, estimator)
    rows = np.flatnonzero(observations.nonempty_mask)
    fitter = _GroupFitter(
        estimator, observations, int(np.count_nonzero(rows < np.shape(X_a)[0]))
    )
    structures = fitter.fit_groups(rows)
    edges = tabulate_edge_changes(*structures)
    reference = align_structures(structures)[0]
    pair_indices = edges.index.to_numpy()
    observed = _compute_statistics(reference, pair_indices, structures)

    seeds = check_random_state(random_state).randint(
        2**63 - 1, size=n_permutations, dtype=np.int64
    )
    batches = generate_fit_batches(n_permutations, len(rows), len(reference.names))
    arguments = ((reference, pair_indices, rows, seeds[batch]) for batch in batches)
    n_extreme = np.ones(len(observed))  # The observed assignment counts as one.
    for statistics in run_batches(
        fitter.fit_permutations, arguments, n_permutations, n_jobs, verbose
    ):
        n_extreme += statistics >= observed - _TIE_TOLERANCE
    p_values = n_extreme / (n_permutations + 1)
    return Bunch(
        max_difference=float(observed[0]),
        max_difference_p_value=float(p_values[0]),
        strength_difference=float(observed[1]),
        strength_p_value=float(p_values[1]),
        edges=edges.reset_index(drop=True).assign(
            p_value=p_values[2:],
            q_value=_compute_q_values(p_values[2:], len(reference.names)),
        ),
    )


@dataclass(frozen=True, eq=False)
class _GroupFitter:
    """The picklable state that a worker needs to fit the networks of two groups."""

    estimator: Any
    observations: Observations
    n_rows_a: int

    def fit_groups(self, rows: Ints) -> list[Structure]:
        """Fit the first ``n_rows_a`` of ``rows``, and the rest."""
        return [
            compute_structure(self.estimator, self.observations.get_fit_input(group))
            for group in (rows[: self.n_rows_a], rows[self.n_rows_a :])
        ]

    def fit_permutations(
        self, reference: Structure, pair_indices: Ints, rows: Ints, seeds: Ints
    ) -> list[Floats]:
        """Return the statistics of the permutation of ``rows`` for each seed."""
        permutations: Iterator[Ints] = (
            np.random.default_rng(seed).permutation(rows) for seed in seeds
        )
        return [
            _compute_statistics(reference, pair_indices, self.fit_groups(permutation))
            for permutation in permutations
        ]


def _compute_statistics(
    reference: Structure, pair_indices: Ints, structures: list[Structure]
) -> Floats:
    """Return the maximum and strength differences, then those of ``pair_indices``.

    ``pair_indices`` refer to the features of ``reference``.
    """
    _, a, b = (
        structure.require_network()
        for structure in align_structures([reference, *structures])
    )
    # A selecting step can add features, which changes the flat indices.
    source, target = np.divmod(pair_indices, len(reference.names))
    all_indices = np.concatenate([a.codes, b.codes, source * a.size + target])
    inverse = np.unique(all_indices, return_inverse=True)[1]
    signed = np.concatenate([a.correlation, -b.correlation, np.zeros(len(source))])
    differences = np.abs(np.bincount(inverse, signed))
    return np.concatenate(
        [
            [differences.max(initial=0), abs(a.strength.sum() - b.strength.sum())],
            differences[inverse[len(inverse) - len(source) :]],
        ]
    )


def _compute_q_values(p_values: Floats, n_features: int) -> Floats:
    """Adjust the edges' p-values for all pairs, of which the others have p = 1.

    An adjustment among the edges alone would ignore that the data selected them.
    """
    if not len(p_values):
        return p_values
    n_pairs = n_features * (n_features - 1) // 2
    q_values = stats.false_discovery_control(p_values) * n_pairs / len(p_values)
    return q_values.clip(max=1)


def _apply_stateless_steps(
    estimator: Any, X_a: Data, X_b: Data
) -> tuple[Any, Data, Data]:
    """Apply the leading steps that need no fit, and may depend on the row order."""
    steps = get_steps(estimator, unwrap_frozen=False)
    while (
        len(steps) > 1
        and hasattr(steps[0], "__sklearn_tags__")
        and not (get_tags(steps[0]).requires_fit or is_matrix_transformer(steps[0]))
    ):
        step, *steps = steps
        transformed = step.transform(X_a), step.transform(X_b)
        if validate_table(transformed[0], supported_kinds=ALL_KINDS).is_matrix:
            break
        X_a, X_b = transformed
        estimator = make_pipeline(*steps) if len(steps) > 1 else steps[0]
    return estimator, X_a, X_b


def _stack_groups(X_a: Data, X_b: Data) -> Data:
    """Concatenate the rows of both groups, in their container type."""
    tables = [validate_table(X, supported_kinds=ALL_KINDS) for X in (X_a, X_b)]
    _check_groups(*tables)
    if get_library_name(X_a) == "pandas":
        return pd.concat([X_a, X_b], ignore_index=True)
    if get_library_name(X_a) != "numpy":
        frames = [wrap_with_narwhals(X) for X in (X_a, X_b)]
        # A column can have integers in one frame and floats in the other.
        if frames[0].schema != frames[1].schema:
            numeric_names = tables[0].names.delete(list(tables[0].encodings))
            as_float = nw.col(*numeric_names).cast(nw.Float64)
            frames = [frame.with_columns(as_float) for frame in frames]
        return nw.concat(frames).to_native()
    if sparse.issparse(X_a) or sparse.issparse(X_b):
        return sparse.vstack([sparse.csr_array(X) for X in (X_a, X_b)])
    return np.concatenate([convert_to_array(X_a), convert_to_array(X_b)])


def _check_groups(a: Table, b: Table) -> None:
    """Raise ValueError unless both tables are observations of the same features."""
    if a.is_matrix or b.is_matrix:
        raise ValueError(
            "X_a and X_b must be observations, because the test permutes their rows; "
            "got a correlation matrix."
        )
    if a.library != b.library:
        raise ValueError(
            "X_a and X_b must have the same container type; got "
            f"{a.library} and {b.library}."
        )
    if not a.names.equals(b.names):
        raise ValueError(
            "X_a and X_b must have the same features in the same order; got "
            f"{format_names(a.names)} in X_a, and {format_names(b.names)} in X_b."
        )
    mismatched_indices = [
        index
        for index in sorted({*a.encodings, *b.encodings})
        if _describe_column(a, index) != _describe_column(b, index)
    ]
    if mismatched_indices:
        raise ValueError(
            "These columns have different types or ordered categories in X_a and X_b: "
            f"{format_names(a.names[mismatched_indices])}. Give them the same dtype."
        )


def _describe_column(table: Table, index: int) -> Any:
    """Return a column's ordered categories, or else its kind, or None for numbers."""
    if (encoding := table.encodings.get(index)) is None:
        return None
    return encoding.categories.tolist() if encoding.kind == "ordered" else encoding.kind
