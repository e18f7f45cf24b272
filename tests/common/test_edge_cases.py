"""Edge cases of the input table, tested on every public function and estimator."""

import decimal
import inspect
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sklearn_corrnet as corrnet
from sklearn_corrnet.datasets import make_hcbm

from ..estimator_cases import ESTIMATOR_OUTPUTS, ESTIMATORS, EstimatorCase
from ..references import list_edges

N_FEATURES = 9


def parametrize_cases(predicate=lambda case: True):
    """Parametrize a test's `case` with the `ESTIMATORS` that satisfy `predicate`."""
    return pytest.mark.parametrize("case", list(filter(predicate, ESTIMATORS)), ids=str)


@pytest.fixture
def X_complete():
    """Integer values, so that every numeric dtype represents them exactly."""
    X, _ = make_hcbm(
        80, N_FEATURES, branching=[3], correlations=[0.1, 0.6], random_state=0
    )
    return pd.DataFrame((300 * X).round(), columns=list("abcdefghi"))


@pytest.fixture
def X_missing(X_complete, rng):
    """`X_complete` with 8% of its values missing at random."""
    return X_complete.mask(rng.random(X_complete.shape) < 0.08)


def assert_outputs_close(actual, expected, tolerance=1e-9):
    """Assert that two dicts of outputs have the same keys and close values."""
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_allclose(
            actual[name], expected[name], rtol=tolerance, atol=tolerance, err_msg=name
        )


def assert_outputs_finite(outputs, exclude=None):
    """Assert that all outputs, other than the one named `exclude`, are finite."""
    for name in outputs.keys() - {exclude}:
        assert np.isfinite(outputs[name]).all(), name


def convert_to_memmap(X, directory):
    """Save `X` in `directory`, and load it as a read-only memory map."""
    np.save(directory / "table.npy", X.to_numpy())
    return np.load(directory / "table.npy", mmap_mode="r")


# Each converter takes a dataframe and a temporary directory.
CONVERTERS = {
    "C order": lambda X, _: np.ascontiguousarray(X),
    "Fortran order": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X.to_numpy(), 2, axis=1)[:, ::2],
    "big-endian": lambda X, _: X.to_numpy().astype(">f8"),
    "read-only memory map": convert_to_memmap,
    "masked": lambda X, _: np.ma.array(X.fillna(9e9), mask=X.isna()),
    "lists with None": lambda X, _: (
        X.astype(object).where(X.notna(), None).to_numpy().tolist()
    ),
    "nullable": lambda X, _: X.convert_dtypes(),
    "arrow": lambda X, _: X.convert_dtypes(dtype_backend="pyarrow"),
    "objects with NA": lambda X, _: X.convert_dtypes().astype(object),
    "decimals": lambda X, _: X.map(decimal.Decimal, na_action="ignore"),
    "mixed dtypes": lambda X, _: X.astype(
        {"a": "Int32", "b": "float32", "c": object, "d": "Sparse"}
    ),
    "polars with NaN": lambda X, _: pl.from_pandas(X, nan_to_null=False),
    "polars with null": lambda X, _: pl.from_pandas(X).cast(
        {"a": pl.Int64, "b": pl.Decimal(9, 1)}
    ),
    "integer labels": lambda X, _: X.set_axis(range(N_FEATURES, 0, -1), axis=1),
    "tuple labels": lambda X, _: X.set_axis(
        pd.MultiIndex.from_product([["é"], X.columns]), axis=1
    ),
    "mixed labels": lambda X, _: X.rename(columns={"a": 7, "b": "株式", "c": (1, 2)}),
}


@parametrize_cases()
@pytest.mark.parametrize("input_format", CONVERTERS)
def test_outputs_are_independent_of_input_format(
    case, input_format, X_complete, X_missing, tmp_path
):
    X = X_complete if case.name == "copula_embedding" else X_missing
    assert_outputs_close(case.run(CONVERTERS[input_format](X, tmp_path)), case.run(X))


@parametrize_cases()
def test_integer_float32_and_boolean_input_match_float64(case, X_complete):
    expected = case.run(X_complete)
    assert_outputs_close(case.run(X_complete.astype(np.int16)), expected)
    assert_outputs_close(case.run(X_complete.astype(np.float32)), expected, 1e-4)
    X_boolean = X_complete > 0
    for X in X_boolean, X_boolean.astype("boolean"), pl.from_pandas(X_boolean):
        assert_outputs_close(case.run(X), case.run(X_boolean.astype(float)))


@parametrize_cases()
def test_input_is_not_modified_or_aliased(case, X_complete):
    for X in np.array(X_complete, order="C"), np.array(X_complete, order="F"):
        outputs = case.run(X)
        assert_array_equal(X, X_complete)
        assert not any(np.shares_memory(X, output) for output in outputs.values())


# In RollingNetwork, an all-NaN row still counts toward the window length.
@parametrize_cases(lambda case: case.name != "RollingNetwork")
def test_all_nan_rows_are_ignored(case, X_complete):
    X_padded = X_complete.set_axis(range(0, 160, 2)).reindex(range(160))
    actual = case.run(X_padded)
    if "X_transformed" in actual:
        assert np.isnan(actual["X_transformed"][1::2]).all()
        actual["X_transformed"] = actual["X_transformed"][::2]
    assert_outputs_close(actual, case.run(X_complete))


@parametrize_cases(lambda case: "theta" not in case.params)
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e150, 0), (1e-150, 0), (1e300, 0), (1, 1e9)]
)
def test_outputs_are_invariant_to_scale_and_offset_of_a_column(
    case, scale, offset, X_complete, X_missing
):
    if case.name == "NetworkCovariance" and scale != 1:
        with pytest.raises(ValueError, match="would overflow: 'a'"):
            case.run(X_complete.assign(a=X_complete["a"] * scale**0.99))
        return
    tables = (
        [X_complete] if case.name == "copula_embedding" else [X_complete, X_missing]
    )
    for X in tables:
        actual = case.run(X.assign(a=X["a"] * scale + offset))
        expected = case.run(X)
        if case.name in ("FactorResidualizer", "ClusterSelector"):
            # These preserve the scale of the column, so it is excluded.
            actual["X_transformed"] = actual["X_transformed"][:, 1:]
            expected["X_transformed"] = expected["X_transformed"][:, 1:]
        assert_outputs_close(actual, expected, 1e-8)


@parametrize_cases()
@pytest.mark.parametrize("value", [1.81, 0.0, np.nan])
@pytest.mark.parametrize("column_index", [0, N_FEATURES])
def test_constant_or_all_nan_column_is_excluded(case, value, column_index, X_complete):
    X = X_complete.copy()
    X.insert(column_index, "constant", value)
    if case.name == "NetworkCovariance" or (
        case.name == "copula_embedding" and np.isnan(value)
    ):
        with pytest.raises(ValueError, match="'constant'"):
            case.run(X)
        return
    original_indices = np.delete(np.arange(N_FEATURES + 1), column_index)
    expected_outputs = case.run(X_complete)
    for name, actual in case.run(X).items():
        expected = expected_outputs[name]
        if name == "edges":
            assert_array_equal(actual, original_indices[expected])
        elif name in ("labels_", "support_"):
            excluded_value = -1 if name == "labels_" else False
            assert (actual[..., column_index] == excluded_value).all()
            assert_array_equal(actual[..., original_indices], expected)
        elif name in ("matrix", "distances", "precision_", "co_occurrence_"):
            submatrix = actual[np.ix_(original_indices, original_indices)]
            assert_allclose(submatrix, expected, atol=1e-9)
            uncorrelated_value = np.sqrt(0.5) if case.name == "copula_embedding" else 0
            row = np.nan_to_num(actual[column_index, original_indices])
            assert_allclose(row, uncorrelated_value)
        elif name in ("X_transformed", "edge_values"):
            if name == "X_transformed" and actual.shape[1] == N_FEATURES + 1:
                actual = actual[:, original_indices]
            assert_allclose(actual, expected, atol=1e-9)
        elif name == "centrality":
            assert not actual[column_index].any()


@parametrize_cases()
def test_duplicate_column_is_perfectly_correlated(case, X_complete):
    actual = case.run(X_complete.assign(duplicate=X_complete["a"]) / 7)
    duplicate_index = N_FEATURES
    assert_outputs_finite(actual)
    if "edges" in actual:
        assert actual["edges"][0].tolist() == [0, duplicate_index]
        assert case.is_penalized or actual["edge_values"][0, :2].tolist() == [1, 0]
    if "distances" in actual:
        assert actual["distances"][0, duplicate_index] == 0
    if "labels_" in actual:
        labels = actual["labels_"]
        assert_array_equal(labels[..., 0], labels[..., duplicate_index])
    if "support_" in actual:
        assert not actual["support_"][duplicate_index]


@pytest.mark.parametrize(
    "filter_class", [corrnet.MSTFilter, corrnet.PMFGFilter, corrnet.TMFGFilter]
)
def test_edge_order_is_preserved_for_tiny_distances(filter_class, X_complete):
    distances = corrnet.distance_matrix(X_complete)
    expected = filter_class("precomputed").fit(distances)
    actual = filter_class("precomputed").fit(distances * 1e-14)
    assert list_edges(actual) == list_edges(expected)


@parametrize_cases(lambda case: case.name != "copula_embedding")
@pytest.mark.parametrize("n_shared", [0, 1, 2])
def test_pair_with_too_few_shared_samples_is_undefined(case, n_shared, X_complete):
    # "a" and "b" belong to different blocks. They are equal on the shared rows, so a
    # correlation that was computed from those rows would be 1.
    X = X_complete.copy()
    X.loc[:39, "b"] = X.loc[:39, "a"]
    X.loc[40:, "a"] = X.loc[: 39 - n_shared, "b"] = np.nan
    actual = case.run(X)
    if "edges" in actual:
        assert len(actual["edges"]) > 0
        assert [0, 1] not in actual["edges"].tolist()
        assert "matrix" not in actual or actual["matrix"][0, 1] == 0
    elif "matrix" in actual:
        assert np.isnan(actual["matrix"][0, 1])
    elif "distances" in actual:
        assert np.isnan(actual["distances"][0, 1])
    elif "labels_" in actual:
        assert (actual["labels_"][..., 0] != actual["labels_"][..., 1]).all()
    elif "co_occurrence_" in actual:
        assert actual["co_occurrence_"][0, 1] == 0
    elif "support_" in actual:
        assert actual["support_"][:2].all()
    elif case.name == "NetworkCovariance":
        assert case.build().fit(X).precision_[0, 1] == 0
        assert np.isfinite(actual["mahalanobis"]).all()
    else:
        assert_array_equal(np.isfinite(actual["X_transformed"]), X.notna())


@parametrize_cases(lambda case: case.name not in ("copula_embedding", "RollingNetwork"))
def test_indefinite_pairwise_complete_correlations_give_valid_outputs(case, rng):
    x = rng.normal(size=30)
    missing = np.full(30, np.nan)
    X = np.column_stack([[*x, *x, *missing], [*x, *missing, *x], [*missing, *x, *-x]])
    actual = case.run(X)
    if "precision_" in actual:
        assert np.linalg.eigvalsh(actual["precision_"]).min() > 0
    if "edges" in actual and not case.is_penalized:
        n_edges = len(actual["edges"])
        assert actual["edge_values"][:, 0].tolist() == [1, 1, -1][:n_edges]
    assert_outputs_finite(actual, exclude="X_transformed")


@parametrize_cases()
@pytest.mark.parametrize("kind", ["wide", "collinear", "one-hot"])
def test_singular_correlation_matrix_gives_finite_outputs(case, kind, X_complete, rng):
    X = {
        "wide": rng.normal(size=(10, 20)),
        "collinear": X_complete.assign(z=X_complete["a"] + X_complete["b"]),
        "one-hot": pd.get_dummies(rng.integers(4, size=80)),
    }[kind]
    if case.name == "RollingNetwork":
        case = case.with_params(window=10)
    assert_outputs_finite(case.run(X), exclude="summary")
    if case.name == "PartialCorrelation":
        assert case.build().fit(X).shrinkage_ > 0


@pytest.mark.parametrize("pooling", ["mean", "pca"])
def test_anticorrelated_columns_do_not_cancel_in_pooling(pooling, X_complete):
    X = pd.DataFrame({"x": X_complete["a"], "minus x": -X_complete["a"]})
    pooled = corrnet.CorrelationClustering(1, pooling=pooling).fit_transform(X)
    assert np.corrcoef(pooled[:, 0], X["x"])[0, 1] == pytest.approx(1)
    assert pooled.std() > 0.999


@parametrize_cases()
@pytest.mark.parametrize("n_features", range(1, 6))
def test_few_features_give_valid_outputs(case, n_features, X_complete):
    actual = case.run(X_complete.iloc[:, :n_features])
    n_planar_edges = max(3 * n_features - 6, n_features - 1)
    expected_edge_counts = {
        "MSTFilter": n_features - 1,
        "PMFGFilter": n_planar_edges,
        "TMFGFilter": n_planar_edges,
    }
    if case.name in expected_edge_counts:
        assert len(actual["edges"]) == expected_edge_counts[case.name]
    if "labels_" in actual:
        assert actual["labels_"].min() == 0
    assert_outputs_finite(actual, exclude="summary")


def test_threshold_above_all_correlations_gives_empty_network(X_complete):
    fitted = corrnet.ThresholdFilter(0.99).fit(X_complete)
    assert fitted.edges_.shape == (0, 4)
    assert len(fitted.graph_) == N_FEATURES
    assert fitted.adjacency_.nnz == 0
    assert not fitted.centrality().to_numpy().any()
    assert fitted.summary()[["n_nodes", "n_edges", "diameter"]].tolist() == [0, 0, 0]
    assert_array_equal(fitted.transform(X_complete), np.eye(N_FEATURES))


@parametrize_cases(lambda case: case.name != "CopulaRankTransformer")
@pytest.mark.parametrize("n_samples", [0, 1, 2])
def test_too_few_samples_raise(case, n_samples, X_complete):
    X_short = X_complete.iloc[:n_samples]
    for X in X_short, X_short.reindex(range(50)):
        with pytest.raises(ValueError, match=f"{n_samples} sample"):
            case.run(X)


@parametrize_cases(lambda case: case.accepts_matrix)
def test_outputs_are_independent_of_correlation_matrix_format(case, X_complete):
    matrix = X_complete.corr()
    run_on_matrix = partial(case.run, is_matrix=True)
    expected = run_on_matrix(matrix)
    indices = range(N_FEATURES)
    integer_labeled = matrix.set_axis(indices).set_axis(indices, axis=1)
    for X in (
        matrix.iloc[::-1],
        integer_labeled.iloc[::-1],
        matrix.to_numpy(),
        pl.from_pandas(matrix),
    ):
        assert_outputs_close(run_on_matrix(X), expected)
    assert_outputs_close(run_on_matrix(matrix.astype(np.float32)), expected, 1e-5)
    asymmetry = np.triu(np.full(matrix.shape, 1e-8))
    assert_outputs_close(run_on_matrix(matrix + asymmetry), expected, 1e-6)


@parametrize_cases(lambda case: case.accepts_matrix)
def test_nan_entries_of_correlation_matrix_are_excluded(case, X_complete):
    matrix = X_complete.corr().round(2)
    matrix.iloc[0, 1] = matrix.iloc[1, 0] = np.nan
    matrix.iloc[-1] = matrix.iloc[:, -1] = np.nan
    actual = case.run(matrix, is_matrix=True)
    if "edges" in actual:
        expected = matrix.to_numpy()[tuple(actual["edges"].T)]
        assert case.is_penalized or (actual["edge_values"][:, 0] == expected).all()
        assert np.isfinite(expected).all()
    if "labels_" in actual:
        assert actual["labels_"][-1] == -1


@parametrize_cases(lambda case: not case.accepts_matrix)
def test_correlation_matrix_raises_if_observations_are_required(case, X_complete):
    with pytest.raises(ValueError, match=r"observations|Give a threshold"):
        case.run(X_complete.corr())


@parametrize_cases()
def test_non_correlation_matrices_raise(case, X_complete):
    matrix = X_complete.corr()
    lower_mask = np.tri(N_FEATURES, dtype=bool)
    for X, message in [
        (X_complete.cov(), "covariance"),
        (X_complete.cov().to_numpy() * 1e-12, "covariance"),
        (np.sqrt(2 - 2 * matrix), "precomputed"),
        (np.triu(matrix), "one triangle"),
        (matrix.where(lower_mask), "one triangle"),
        (np.tril(matrix, -1), "one triangle"),
        (matrix.iloc[:5], "slice"),
        (matrix.iloc[:, :5], "slice"),
        (matrix + 0.1 * ~lower_mask, "not symmetric"),
        (3 * matrix - 2 * np.eye(N_FEATURES), r"outside \[-1, 1\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            case.run(X)


# ClusterSelector passes non-numeric columns through.
@parametrize_cases(lambda case: case.name != "ClusterSelector")
def test_error_names_invalid_columns_and_remedy(case, X_complete):
    X = X_complete
    dates = pd.date_range("2020", periods=80)
    decimal_commas = (X["c"] / 7).astype(str).str.replace(".", ",")
    for X_invalid, message in [
        (X.assign(day=dates), "'day'.*set_index"),
        (X.assign(day=dates.date, ticker="ABC"), "'day', 'ticker'.*set_index"),
        (X.assign(c=decimal_commas), "'c'.*decimal=','"),
        (X.assign(c=X["c"].astype(str).astype(object)), "'c'.*to_numeric"),
        (X.assign(c=X["c"].astype("category")), "'c'.*get_dummies"),
        (pl.from_pandas(X.assign(day=dates, ticker="ABC")), "'day', 'ticker'"),
        (X.assign(d=X["d"].replace(X["d"][3], -np.inf)), "infinity: 'd'.*NaN"),
        (X.rename(columns={"b": "a"}), "duplicates: 'a'.*rename"),
        (pl.from_pandas(X).lazy(), "collect"),
        (X["a"], "2D.*Reshape"),
    ]:
        with pytest.raises(ValueError, match=message):
            case.run(X_invalid)


@parametrize_cases(
    lambda case: {"matrix", "X_transformed"} & {*ESTIMATOR_OUTPUTS.get(case.name, ())}
)
@pytest.mark.parametrize(
    "column_names", [list("abcdefghi"), range(N_FEATURES)], ids=["strings", "integers"]
)
def test_feature_names_must_match_those_seen_in_fit(case, column_names, X_complete):
    X = X_complete.set_axis(column_names, axis=1)
    fitted = case.build().fit(X)
    has_score = "score" in ESTIMATOR_OUTPUTS[case.name]
    for method in ["transform", "score"] if has_score else ["transform"]:
        for X_mismatched in (
            X.iloc[:, ::-1],
            X.rename(columns={column_names[0]: "z"}),
            X.iloc[:, 1:],
        ):
            with pytest.raises(ValueError, match="feature names should match"):
                getattr(fitted, method)(X_mismatched)


@parametrize_cases(lambda case: case.name != "CopulaRankTransformer")
def test_random_walks_warn_at_the_call_site(case, rng):
    prices = 100 + rng.normal(size=(1000, 5)).cumsum(axis=0)
    with pytest.warns(UserWarning, match=r"diff\(\)") as records:
        case.run(prices)
    assert records[0].filename == inspect.getfile(EstimatorCase)


def test_square_table_of_tiny_values_is_treated_as_observations(rng):
    X = rng.normal(size=(12, 12))
    assert_allclose(corrnet.correlation_matrix(X * 1e-9), np.corrcoef(X.T))


@pytest.mark.parametrize("output_distribution", ["uniform", "normal"])
@pytest.mark.parametrize("kind", ["continuous", "ties", "missing values"])
def test_theta_warns_on_rank_transformed_input(output_distribution, kind, returns, rng):
    X = {
        "continuous": returns,
        "ties": returns.round(3),
        "missing values": returns.mask(rng.random(returns.shape) < 0.1),
    }[kind]
    ranks = corrnet.CopulaRankTransformer(output_distribution).fit_transform(X)
    with pytest.warns(UserWarning, match="same histogram"):
        corrnet.CorrelationClustering(theta=0.5).fit(ranks)


@pytest.mark.parametrize("n_samples", [25, 60, 120])
def test_short_random_walks_warn_but_their_increments_do_not(n_samples, rng):
    def has_warning(X):
        with warnings.catch_warnings(record=True, action="always") as records:
            corrnet.correlation_matrix(X)
        return bool(records)

    noise = rng.normal(size=(40, n_samples, 30))
    increment_tables = noise + rng.normal(size=(40, n_samples, 1))
    assert sum(has_warning(100 + X.cumsum(axis=0)) for X in increment_tables) >= 36
    assert not any(map(has_warning, increment_tables))
