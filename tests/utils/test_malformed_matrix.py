"""Malformed matrices are not mistaken for observations, nor the reverse."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.stats import rankdata
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, minmax_scale

from sklearn_corrnet import (
    BootstrapNetwork,
    CopulaRankTransformer,
    MSTFilter,
    PartialCorrelation,
    RollingNetwork,
    correlation_matrix,
)
from sklearn_corrnet.utils._validation import validate_table

from ..strategies import seeds


def make_observations(n_features):
    """Sample a one-factor model, with unsorted integer ids as column names."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(150, n_features))
    X = noise + rng.normal(size=(150, 1)) * rng.normal(size=n_features)
    return pd.DataFrame(X, columns=10_000 + 7 * rng.permutation(n_features))


def parse_csv(text, **kwargs):
    return pd.read_csv(io.StringIO(text), **kwargs)


def keep_lower_triangle(matrix, k=0):
    """Replace the entries above the `k`-th diagonal with NaN."""
    return matrix.where(np.tri(len(matrix), k=k, dtype=bool))


def symmetrize_triangle(X):
    """Reconstruct a correlation matrix from one triangle, with NaN in the other."""
    X = X.fillna(0) * (1 - np.eye(len(X)))
    return X + X.T + np.eye(len(X))


# Each value is a tuple of:
# - a function that converts the correlation matrix C to malformed input X;
# - a substring of the expected error message;
# - the suggested remedy, as a function of C and X, or None.
MALFORMATIONS = {
    "ids as a column": (
        lambda C: parse_csv(C.to_csv()),
        "index_col=0",
        lambda C, X: parse_csv(C.to_csv(), index_col=0),
    ),
    "names as a column": (
        lambda C: parse_csv(C.rename(index="id{}".format).to_csv()),
        "index_col=0",
        lambda C, X: X.set_index(X.columns[0]),
    ),
    "ids in polars": (lambda C: pl.read_csv(C.to_csv().encode()), "matrix", None),
    "row numbers as a column": (
        lambda C: parse_csv(C.reset_index(drop=True).to_csv()).to_numpy(),
        "index_col=0",
        None,
    ),
    "first row as header": (
        lambda C: parse_csv(C.to_csv(index=False, header=False)),
        "header=None",
        lambda C, X: parse_csv(C.to_csv(index=False, header=False), header=None),
    ),
    "header as a row": (
        lambda C: parse_csv(C.to_csv(), header=None).to_numpy(),
        "matrix",
        None,
    ),
    "trailing commas": (
        lambda C: parse_csv(C.to_csv(index=False).replace("\n", ",\n")),
        "dropna(axis=1, how='all')",
        lambda C, X: X.dropna(axis=1, how="all"),
    ),
    "reversed rows": (
        lambda C: parse_csv(C.to_csv(), index_col=0).iloc[::-1],
        "the same labels",
        lambda C, X: X.rename(index=str),
    ),
    "permuted rows without labels": (
        lambda C: np.random.default_rng(0).permutation(C.to_numpy()),
        "matrix",
        None,
    ),
    "first rows": (lambda C: C.to_numpy()[:4], "slice", None),
    "every second row": (lambda C: C.to_numpy()[::-2], "slice", None),
    "subset of columns": (lambda C: C.to_numpy()[:, 1:5], "slice", None),
    "one asymmetric entry": (
        lambda C: C.to_numpy() + 1e-3 * np.eye(len(C), k=len(C) - 1),
        "(X + X.T) / 2",
        lambda C, X: (X + X.T) / 2,
    ),
    "p-values above the diagonal": (
        lambda C: keep_lower_triangle(C).fillna(0.001),
        "matrix",
        None,
    ),
    "lower triangle": (
        keep_lower_triangle,
        "triangle",
        lambda C, X: symmetrize_triangle(X),
    ),
    "strict upper triangle": (
        lambda C: np.triu(C, 1),
        "X + X.T + np.eye(len(X))",
        lambda C, X: X + X.T + np.eye(len(X)),
    ),
    "triangle without its empty row and column": (
        lambda C: keep_lower_triangle(C, -1).iloc[1:, :-1].to_numpy(),
        "triangle",
        None,
    ),
    "triangle with columns of means": (
        lambda C: np.c_[3 + C.iloc[0], 2 + C.iloc[1], keep_lower_triangle(C, -1)],
        "triangle",
        None,
    ),
    "NaN diagonal and ids": (
        lambda C: C.mask(np.eye(len(C), dtype=bool)).reset_index(),
        "matrix",
        None,
    ),
    "covariances and ids": (lambda C: (3 * C).reset_index(), "matrix", None),
    "long format": (
        lambda C: C.stack().reset_index(),
        "pivot",
        lambda C, X: X.pivot(index="level_0", columns="level_1", values=0).loc[
            C.index, C.index
        ],
    ),
    "stack": (
        lambda C: pd.concat({1: C * np.nan, 2: C**3, 3: C}),
        "X.loc[time]",
        lambda C, X: X.loc[3],
    ),
    "stack of covariances": (lambda C: pd.concat({1: 2 * C, 2: 3 * C}), "stack", None),
    "stack without labels": (lambda C: np.vstack([C**3, C]), "stack", None),
    "zero diagonal": (
        lambda C: C - np.eye(len(C)),
        "X + np.eye(len(X))",
        lambda C, X: X + np.eye(len(X)),
    ),
    "Fisher's z": (
        lambda C: np.arctanh(C.clip(upper=0.999999)),
        "np.tanh(X)",
        lambda C, X: np.tanh(X),
    ),
    "Fisher's z with infinity": (
        lambda C: np.arctanh(C.mask(C == 1, 0)).mask(C == 1, np.inf),
        "np.tanh(X)",
        lambda C, X: np.tanh(X),
    ),
    "percentages": (
        lambda C: 100 * C,
        "X / np.sqrt(np.outer(np.diag(X), np.diag(X)))",
        lambda C, X: X / np.sqrt(np.outer(np.diag(X), np.diag(X))),
    ),
}


@pytest.mark.parametrize("n_features", [7, 12, 130])
@pytest.mark.parametrize("decimals", [2, 15])
@pytest.mark.parametrize("malformation", MALFORMATIONS)
def test_malformed_matrix_raises_with_valid_remedy(malformation, decimals, n_features):
    corrupt_matrix, expected_message, apply_remedy = MALFORMATIONS[malformation]
    matrix = make_observations(n_features).corr().round(decimals)
    with pytest.raises(ValueError, match="matri") as exc_info:
        MSTFilter().fit(corrupt_matrix(matrix))
    assert expected_message in str(exc_info.value)
    if apply_remedy:
        X_fixed = apply_remedy(matrix, corrupt_matrix(matrix))
        assert_allclose(correlation_matrix(X_fixed), matrix, atol=1e-3)


# Each generator takes a random generator and the shape (n_samples, n_features).
OBSERVATION_GENERATORS = {
    "rounded returns": lambda rng, shape: (rng.normal(size=shape) / 50).round(3),
    "indicators": lambda rng, shape: rng.random(shape) < rng.random(),
    "one-hot": lambda rng, shape: np.eye(shape[1])[
        np.arange(sum(shape) + 1) % shape[1]
    ],
    "counts": lambda rng, shape: rng.poisson(3 * rng.random(), shape),
    "ranks": lambda rng, shape: rankdata(rng.random(shape), axis=0),
    "uniform ranks": lambda rng, shape: rankdata(rng.random(shape), axis=0) / shape[0],
    "row ranks": lambda rng, shape: rankdata(rng.random(shape), axis=1) / shape[1],
    "min-max scaled": lambda rng, shape: minmax_scale(rng.lognormal(0, 2, shape)),
    "Likert scale": lambda rng, shape: rng.integers(5, size=shape) / 4,
    "lagged series": lambda rng, shape: sliding_window_view(
        rng.random(sum(shape) - 1), shape[1]
    ),
    "zero rows": lambda rng, shape: (
        rng.normal(size=shape) * (rng.random((shape[0], 1)) < rng.random() ** 3)
    ),
    "constant": lambda rng, shape: np.full(shape, rng.random()),
}


@pytest.mark.parametrize("kind", OBSERVATION_GENERATORS)
@given(
    seed=seeds,
    n_samples=st.integers(4, 14) | st.integers(15, 70),
    n_extra_features=st.sampled_from([0, 0, 1, -1, 9]),
)
def test_nearly_square_observations_are_accepted(
    kind, seed, n_samples, n_extra_features
):
    shape = (n_samples, n_samples + n_extra_features)
    X = OBSERVATION_GENERATORS[kind](np.random.default_rng(seed), shape)
    is_matrix = len(X) == X.shape[1] and (X == X.T).all() and (X.diagonal() == 1).all()
    table = validate_table(X)
    assert is_matrix or not table.is_matrix


def test_symmetry_of_discrete_values_raises_only_if_significant(rng):
    assert not validate_table([[1, 1, 0], [1, 1, 1], [0, 1, 1]]).is_matrix
    assert not validate_table([[1, 2, 3], [2, 1, 3], [3, 3, 1]]).is_matrix
    upper_adjacency = np.triu(rng.random((30, 30)) < 0.2, 1)
    with pytest.raises(ValueError, match="symmetric matrix"):
        validate_table(upper_adjacency | upper_adjacency.T)


def test_subsamples_of_observations_are_not_mistaken_for_matrices(rng):
    X = rng.normal(size=(40, 10))
    # Two windows are square and symmetric: a covariance matrix, and all ones.
    X[10:20] = np.cov(X.T)
    X[20:30] = 1
    identity_pipeline = make_pipeline(FunctionTransformer(), MSTFilter())
    expected = RollingNetwork(MSTFilter(), window=10).fit(X).edges_
    assert RollingNetwork(identity_pipeline, window=10).fit(X).edges_.equals(expected)
    assert 29 not in set(expected["time"])

    # A matrix that a pipeline step returns must still be detected as one.
    steps = CopulaRankTransformer(), PartialCorrelation(), MSTFilter("absolute")
    rolling = RollingNetwork(make_pipeline(*steps), window=10, step=10).fit(X)
    expected = make_pipeline(*steps).fit(X[30:])[-1].edges_
    assert rolling.at(39)[-1].edges_.equals(expected)
    bootstrap = BootstrapNetwork(make_pipeline(*steps), n_resamples=3)
    assert len(bootstrap.fit(X[:10]).edges_) == 9
