"""Input from files and other libraries, non-numeric columns, and their errors."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import (
    BootstrapNetwork,
    ClusterSelector,
    CorrelationClustering,
    FactorResidualizer,
    MSTFilter,
    RollingNetwork,
    correlation_matrix,
)
from sklearn_corrnet.metrics import cluster_permutation_importance

from ..estimator_cases import ESTIMATORS

# Ordered categories whose order is not alphabetical.
CATEGORIES = ["never", "seldom", "often", "always"]


@pytest.fixture
def counts(returns):
    """Correlated integers from 0 to 3, which are valid codes of `CATEGORIES`."""
    return (200 * returns.iloc[:120, :12]).clip(0, 3).round().reset_index(drop=True)


@pytest.fixture
def X_mixed(returns, rng):
    """Numeric, date, string and categorical columns; "copy" is the negation of "s0"."""
    X = returns.iloc[:, :6].rename_axis("day").reset_index()
    X.insert(3, "town", rng.choice(["Ayr", "Bath", None], len(X)))
    return X.assign(copy=-X["s0"], shop=pd.Categorical(rng.integers(4, size=len(X))))


def discretize_columns(X):
    """Bin each column by quartile into an ordered categorical of `CATEGORIES`."""
    return X.apply(lambda column: pd.qcut(column, 4, labels=CATEGORIES))


def convert_codes_to_categorical(X):
    """Convert columns of codes to ordered categoricals of `CATEGORIES`."""
    return X.apply(
        lambda codes: pd.Categorical.from_codes(
            codes.astype(int), CATEGORIES, ordered=True
        )
    )


def convert_to_polars_enums(X):
    """Convert columns of `CATEGORIES` to a polars dataframe of enums."""
    return pl.DataFrame(
        {name: pl.Series(list(X[name]), dtype=pl.Enum(CATEGORIES)) for name in X}
    )


def parse_csv(text, **kwargs):
    return pd.read_csv(io.StringIO(text), **kwargs)


def get_not_numeric_message(X):
    """Assert that `X` is rejected as not numeric, and return the error message."""
    with pytest.raises(ValueError, match="not numeric") as exc_info:
        correlation_matrix(X)
    return str(exc_info.value)


CONVERTERS = {
    "csr matrix": sparse.csr_matrix,
    "coo array": sparse.coo_array,
    "dok array": lambda X: sparse.dok_array(X.to_numpy()),
    "Arrow": pa.Table.from_pandas,
    "ordered categorical": convert_codes_to_categorical,
    "Arrow ordered categorical": lambda X: pa.Table.from_pandas(
        convert_codes_to_categorical(X)
    ),
    "polars enums": lambda X: convert_to_polars_enums(convert_codes_to_categorical(X)),
}


@pytest.mark.parametrize("input_format", CONVERTERS)
@pytest.mark.parametrize("case", ESTIMATORS, ids=str)
def test_outputs_match_those_of_numeric_dataframe(case, input_format, counts):
    expected = case.run(counts)
    actual = case.run(CONVERTERS[input_format](counts))
    if case.name == "ClusterSelector":  # It returns the selected columns unconverted.
        del expected["X_transformed"]
    for name in expected:
        assert_allclose(
            actual[name].astype(float), expected[name].astype(float), atol=1e-7
        )


def test_transform_uses_category_codes_from_fit(returns):
    X = discretize_columns(returns)
    fitted = CorrelationClustering(4).fit(X)
    X_new = X.iloc[:2].apply(lambda column: column.cat.remove_unused_categories())
    assert_allclose(fitted.transform(X_new), fitted.transform(X)[:2])
    assert_allclose(fitted.transform(X_new.astype(str)[:1]), fitted.transform(X)[:1])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_selector_passes_through_non_numeric_columns(X_mixed, library):
    X_mixed["shop"] = X_mixed["shop"].astype(str).astype("category")
    X = X_mixed if library == "pandas" else pl.from_pandas(X_mixed)
    selector = ClusterSelector().set_output(transform=library).fit(X, X_mixed["s1"])
    expected_columns = [name for name in X_mixed if name != "s0"]
    assert selector.transform(X).equals(X[expected_columns])
    representatives = selector.summary()["representative"].tolist()
    assert representatives[:4] == ["day", "copy", "s1", "town"]
    assert ClusterSelector().fit(X_mixed[["day", "town"]]).get_support().all()


def test_selector_preserves_object_and_sparse_arrays(X_mixed, counts):
    selector = ClusterSelector().fit(X_mixed.to_numpy())
    actual = selector.transform(X_mixed.to_numpy())
    expected = X_mixed.drop(columns="copy").to_numpy()
    assert_frame_equal(pd.DataFrame(actual), pd.DataFrame(expected))
    assert selector.inverse_transform(actual)[0, 0] == X_mixed.loc[0, "day"]
    X_sparse = sparse.csr_array(np.hstack([counts, counts]))
    assert_array_equal(ClusterSelector().fit_transform(X_sparse).toarray(), counts)


def test_selector_preserves_dtypes_across_libraries(X_mixed):
    X = X_mixed.drop(columns=["shop", "copy"]).dropna(ignore_index=True)
    selector = ClusterSelector().set_output(transform="pandas")
    assert_frame_equal(selector.fit_transform(pl.from_pandas(X)), X)
    selector.set_output(transform="polars")
    assert selector.fit_transform(X).equals(pl.from_pandas(X))


@pytest.mark.parametrize(
    "dtype", [str, "category", pd.CategoricalDtype(list("cab"), ordered=True)]
)
def test_categorical_control_removes_group_means(dtype, returns, rng):
    groups = pd.Series(rng.choice(list("abc"), len(returns)), returns.index)
    X = returns.add(groups.map({"a": 0, "b": 5, "c": 1}), axis=0)
    expected = X - X.groupby(groups).transform("mean")
    X["group"] = groups.astype(dtype)
    fitted = FactorResidualizer(0, controls="group").fit(X)
    assert_frame_equal(fitted.transform(X), expected, atol=1e-9)
    assert_frame_equal(
        fitted.transform(X[groups == "c"]), expected[groups == "c"], atol=1e-9
    )
    with pytest.raises(ValueError, match=r"'group' of X contains categories.*'d'"):
        fitted.transform(X.assign(group="d"))
    with pytest.raises(ValueError, match="has 300 categories"):
        fitted.fit(X.assign(group=X["s0"].astype(str)))


def test_resamplers_pass_categorical_columns_to_pipeline(X_mixed):
    X = X_mixed.drop(columns=["day", "town"])
    pipeline = make_pipeline(FactorResidualizer(0, controls="shop"), MSTFilter())
    rolling = RollingNetwork(pipeline, window=100, step=100).fit(X)
    assert_frame_equal(rolling.at(299)[-1].edges_, pipeline.fit(X[200:])[-1].edges_)
    assert_frame_equal(rolling.rows_at(299), X[200:])
    edges = BootstrapNetwork(pipeline, n_resamples=3).fit(X).edges_
    assert_frame_equal(edges.iloc[:, :4], pipeline.fit(X)[-1].edges_)


@pytest.mark.parametrize(
    "converter",
    [lambda X: np.ma.masked_equal(np.nan_to_num(X, nan=-9), -9), sparse.csr_array],
    ids=["masked", "sparse"],
)
def test_permutation_importance_is_independent_of_container(converter, returns, rng):
    X = returns.mask(rng.random(returns.shape) < 0.1).to_numpy()
    y = returns["s0"]
    model = make_pipeline(CorrelationClustering(4, cut="height"), Ridge()).fit(X, y)
    actual, expected = (
        cluster_permutation_importance(model, table, y, model[0], random_state=0)
        for table in (converter(X), X)
    )
    assert_allclose(actual.importances, expected.importances)


@pytest.mark.parametrize("marker", [".", "?", "<0.01", "-"])
def test_error_quotes_missing_value_marker(marker, returns):
    X = returns.iloc[:, :3].reset_index(drop=True)
    X.loc[70, "s1"] = np.nan
    text = X.to_csv(index=False, na_rep=marker)
    for X_invalid in parse_csv(text), pl.read_csv(text.encode()):
        message = get_not_numeric_message(X_invalid)
        assert f"'s1' contains {marker!r}" in message
        assert ("na_values" in message) == isinstance(X_invalid, pd.DataFrame)
    for X_fixed in (
        parse_csv(text, na_values=marker),
        parse_csv(text).apply(pd.to_numeric, errors="coerce"),
    ):
        assert_frame_equal(correlation_matrix(X_fixed), X.corr())


def test_remedy_for_decimal_commas_is_valid(returns):
    X = returns.iloc[:, :3].reset_index(drop=True)
    text = X.to_csv(index=False, sep=";", decimal=",")
    assert "decimal=','" in get_not_numeric_message(parse_csv(text, sep=";"))
    X_fixed = parse_csv(text, sep=";", decimal=",")
    assert_frame_equal(correlation_matrix(X_fixed), X.corr())


def test_remedy_for_date_column_is_valid(returns):
    X = returns.iloc[:, :3].reset_index(drop=True)
    X_with_dates = X.assign(day=returns.index)
    assert "set_index" in get_not_numeric_message(X_with_dates)
    assert_frame_equal(correlation_matrix(X_with_dates.set_index("day")), X.corr())


def test_remedies_for_string_columns_are_valid(returns):
    X_categorical = discretize_columns(returns.iloc[:, :3].reset_index(drop=True))
    X_strings = X_categorical.astype(str)
    message = get_not_numeric_message(X_strings)

    assert "pd.get_dummies" in message
    indicators = pd.get_dummies(X_strings)
    assert_frame_equal(correlation_matrix(indicators), indicators.corr())

    assert "ordered=True" in message
    X_ordered = X_strings.apply(pd.Categorical, args=[CATEGORIES], ordered=True)
    expected = X_categorical.apply(lambda column: column.cat.codes).corr()
    assert_frame_equal(correlation_matrix(X_ordered), expected)


class FakeAnnData:
    """Like an AnnData, it returns an object of its own type for any index."""

    def __len__(self):
        return 50

    def __getitem__(self, index):
        return self

    def to_df(self):
        return pd.DataFrame([[1, 2], [2, 1], [3, 5]])


def test_error_for_unsupported_type_suggests_conversion():
    for X in FakeAnnData(), {"a": [1, 2, 3]}, "table.csv", iter([[1, 2]]), None:
        with pytest.raises(TypeError, match=r"must be an array-like.*to_df\(\)"):
            MSTFilter().fit(X)
    assert len(MSTFilter().fit(FakeAnnData().to_df()).edges_) == 1


def test_pandas_index_stored_in_arrow_table_is_not_a_feature(returns):
    expected = MSTFilter().fit(returns).edges_
    for index in returns.index, np.arange(300) ** 2:
        table = pa.Table.from_pandas(returns.set_axis(index))
        assert_frame_equal(MSTFilter().fit(table).edges_, expected)
    with pytest.raises(ValueError, match="time order"):
        RollingNetwork(MSTFilter(), window=50).fit(pa.Table.from_pandas(returns[::-1]))
