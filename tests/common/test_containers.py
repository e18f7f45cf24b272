"""Arrow and polars containers, dtypes that change after fit, and failed refits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import sklearn_corrnet as corrnet
from sklearn_corrnet.utils._target import validate_target

from ..estimator_cases import ESTIMATORS, collect_outputs

TRANSFORMERS = [corrnet.Increments()] + [
    case.build()
    for case in ESTIMATORS
    if not case.params and hasattr(case.class_or_function, "transform")
]


@pytest.fixture
def X(returns):
    return returns.iloc[:90, :5].reset_index(drop=True)


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "convert",
    [pa.Table.from_pandas, pa.RecordBatch.from_pandas, pl.from_pandas, pd.DataFrame],
)
def test_set_output_converts_any_container_and_polars_has_nulls(
    convert, transformer, X
):
    X.iloc[3] = np.nan
    transformer = clone(transformer).set_output(transform="pandas")
    expected = transformer.fit_transform(X)
    assert_frame_equal(transformer.fit_transform(convert(X)), expected)
    actual = transformer.set_output(transform="polars").fit_transform(convert(X))
    assert actual.columns == list(expected)
    assert actual.null_count().row(0) == tuple(expected.isna().sum())
    assert_allclose(actual, expected)


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, pl.from_pandas])
def test_output_in_the_input_library_has_nulls_and_any_name(convert, X):
    X = X.rename(columns={"s0": "", "s1": "*"})
    actual = corrnet.Increments().fit_transform(convert(X))
    assert pa.table(actual).equals(pa.table(convert(X.diff())))


@pytest.mark.parametrize("has_categories", [False, True])
@pytest.mark.parametrize("is_arrow_backed", [False, True])
def test_arrow_types_match_pandas(is_arrow_backed, has_categories, X, rng):
    X["identifier"] = rng.integers(2**64, size=90, dtype=np.uint64)
    X["count"] = pd.array([None, *rng.integers(2**62, size=89)], dtype="Int64")
    X["indicator"] = pd.array([None, *(X["s0"][1:] > 0)], dtype="boolean")
    if has_categories:
        X["tercile"] = pd.qcut(X["s0"].shift(), 3)
        X["grade"] = pd.qcut(X["s1"], 3, labels=["low", "medium", "high"])
    table = pa.Table.from_pandas(X)
    table = pa.concat_tables([table[:40], table[40:]])
    actual = table.to_pandas(types_mapper=pd.ArrowDtype) if is_arrow_backed else table
    assert_allclose(corrnet.correlation_matrix(actual), corrnet.correlation_matrix(X))


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(pd.to_timedelta([1, 5, None, 2], unit="s")),
        pd.Series(pd.to_datetime(["2020-01-01", "2020-01-05", None, "2020-01-02"])),
        pd.Series([3, 1, None, 3], dtype="category"),
    ],
    ids=["durations", "dates", "categories"],
)
def test_arrow_target_matches_pandas(y):
    (expected,) = validate_target(y, 4)
    array = pa.chunked_array([pa.array(y)])
    for target in array, pd.Series(pd.arrays.ArrowExtensionArray(array)):
        (actual,) = validate_target(target, 4)
        assert_array_equal(actual.values, expected.values)
        assert_array_equal(actual.class_indices, expected.class_indices)


def test_values_that_cannot_be_matched_to_the_categories_of_fit_raise(X):
    for terciles in pd.qcut(X["s0"], 3), pd.qcut(X["s0"], 3, labels=list("abc")):
        categorical, codes = X.assign(s0=terciles), X.assign(s0=terciles.cat.codes)
        with pytest.raises(ValueError, match=r"'s0'.*not seen in fit"):
            corrnet.CopulaRankTransformer().fit(categorical).transform(codes)
        with pytest.raises(ValueError, match="'s0' of X was numeric in fit"):
            corrnet.CopulaRankTransformer().fit(codes).transform(categorical)


def test_batch_identifiers_that_float64_merges_must_stay_categorical(X):
    X["batch"] = 2**60 + np.arange(90) % 2
    categorical = X.astype({"batch": "category"})
    fitted = corrnet.FactorResidualizer(controls="batch").fit(categorical)
    with pytest.raises(ValueError, match="'batch' of X must be categorical"):
        fitted.transform(X)
    row = X[1:2].astype({"batch": "category"})
    assert_frame_equal(fitted.transform(row), fitted.transform(categorical)[1:2])


def test_one_row_of_plain_values_matches_float_categories_and_inverts(X):
    X["s0"] = pd.qcut(X["s0"], 3, labels=[0.7, 0.3, 0.1])
    fitted = corrnet.CopulaRankTransformer().fit(X)
    expected = fitted.transform(X)
    assert_allclose(fitted.transform(X[:1].astype("float32")), expected[:1], rtol=1e-6)
    assert_frame_equal(fitted.inverse_transform(expected), X.astype(float))


@pytest.mark.parametrize("text", ["#DIV/0!", "?", "1,5"])
def test_numeric_text_warns_if_it_is_skipped_or_treated_as_labels(text, X):
    X["s1"] = [text, *X["s1"][1:].astype(str)]
    for estimator in (
        corrnet.ClusterSelector(),
        corrnet.MSTFilter(correlation="mutual_information"),
    ):
        with pytest.warns(UserWarning, match="numbers as text.*'s1'"):
            estimator.fit(X)
    X["postcode"] = np.resize(["01234", "20500"], 90)
    assert corrnet.ClusterSelector().fit(X.astype({"s1": "category"})).support_[1]


@pytest.mark.parametrize(
    "case",
    [case for case in ESTIMATORS if case.is_estimator and not case.params],
    ids=str,
)
def test_refit_that_is_interrupted_at_its_end_keeps_the_previous_state(
    case, X, monkeypatch
):
    fitted = case.build().fit(X)
    expected = collect_outputs(fitted, X)

    def interrupt_fit(self, table):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(type(fitted), "_set_input_features", interrupt_fit)
        with pytest.raises(KeyboardInterrupt):
            fitted.fit(X.iloc[40:, :3])
    for name, actual in collect_outputs(fitted, X).items():
        assert_array_equal(actual, expected[name])
