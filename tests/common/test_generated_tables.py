"""Property-based tests: any table gives valid outputs or an informative error."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ..estimator_cases import ESTIMATORS, EstimatorCase, collect_outputs
from ..strategies import convert_table, draw_containers, seeds, table_formats

pytestmark = pytest.mark.filterwarnings(
    "ignore:The columns look like levels", "ignore:.*same histogram"
)

# Substrings of the errors that the library raises deliberately.
EXPECTED_ERROR_MESSAGES = (
    "requires at least 3 samples",
    "copula_embedding does not accept missing values",
    "X is a symmetric matrix",
    "X is a correlation matrix",
    "X is already a matrix",
    "one triangle of a matrix",
    "is longer than the",
    "Pass the observations",
    "Give a threshold",
    "would overflow",
)
# Each case must return a result for at least this fraction of the generated tables.
MIN_ACCEPTED_FRACTION = 0.1
# Each generator takes a random generator, `n_samples` and the previous column.
COLUMN_GENERATORS = {
    "normal": lambda rng, n_samples, previous: rng.normal(size=n_samples),
    "binary": lambda rng, n_samples, previous: rng.random(n_samples) < 0.2,
    "counts": lambda rng, n_samples, previous: rng.poisson(1, n_samples),
    "constant": lambda rng, n_samples, previous: np.full(n_samples, 1.81),
    "outliers": lambda rng, n_samples, previous: rng.standard_cauchy(n_samples) ** 5,
    "duplicate": lambda rng, n_samples, previous: previous,
    "negated": lambda rng, n_samples, previous: -previous,
    "near duplicate": lambda rng, n_samples, previous: (
        previous + 1e-8 * rng.normal(size=n_samples)
    ),
}
column_specs = st.tuples(
    st.sampled_from(list(COLUMN_GENERATORS)),
    st.sampled_from([1, 1, 1e-150, 1e150]),  # scale
    st.sampled_from([0, 0, 1e9]),  # offset
    st.sampled_from([0, 0, 0, 0.1, 0.6, 1]),  # fraction of missing values
)


@st.composite
def draw_degenerate_table(draw):
    """Draw a table with degenerate columns, extreme scales and missing values."""
    n_samples = draw(st.integers(1, 50))
    rng = np.random.default_rng(draw(seeds))
    columns = []
    values = rng.normal(size=n_samples)
    specs = draw(st.lists(column_specs, min_size=1, max_size=10))
    for kind, scale, offset, missing_fraction in specs:
        values = COLUMN_GENERATORS[kind](rng, n_samples, values).astype(float)
        missing_mask = rng.random(n_samples) < missing_fraction
        columns.append(np.where(missing_mask, np.nan, (values + offset) * scale))
    return np.column_stack(columns)


def check_invariants(case, X, outputs):
    """Assert the properties that the `outputs` of `case` must have for any `X`."""
    n_samples, n_features = X.shape
    # A square X may be interpreted as a matrix, in which a constant column is valid.
    is_constant = (pd.DataFrame(X).nunique() < 2).to_numpy() & (n_samples != n_features)
    assert not any(np.isinf(output).any() for output in outputs.values())
    for name in {"matrix", "distances", "precision_", "co_occurrence_"} & set(outputs):
        assert_array_equal(outputs[name], outputs[name].T)
    if "matrix" in outputs:
        matrix = outputs["matrix"]
        assert (matrix.diagonal() == 1).all()
        assert np.nanmax(np.abs(matrix)) <= 1
        assert not np.nan_to_num(matrix - np.eye(n_features))[is_constant].any()
    if "distances" in outputs:
        distances = outputs["distances"]
        assert (distances.diagonal() == 0).all()
        assert 0 <= np.nanmin(distances) <= np.nanmax(distances) <= 2
    if "precision_" in outputs:
        eigenvalues = np.linalg.eigvalsh(outputs["precision_"])
        assert eigenvalues[0] > -1e-9 * eigenvalues[-1]
    if "edges" in outputs:
        assert np.isfinite(outputs["edge_values"]).all()
        assert not is_constant[outputs["edges"]].any()
    if "centrality" in outputs:
        assert (outputs["centrality"][:, :-1] >= 0).all()  # The last one is signed.
        if case.name not in ("GraphicalLassoFilter", "ThresholdFilter"):
            assert nx.is_planar(nx.Graph(outputs["edges"].tolist()))
    if "labels_" in outputs:
        assert (outputs["labels_"][..., is_constant] == -1).all()
    if "score" in outputs:
        assert -1 <= outputs["score"] <= 1
    if case.name in ("CopulaRankTransformer", "FactorResidualizer"):
        assert_array_equal(np.isnan(outputs["X_transformed"]), np.isnan(X))


@pytest.mark.parametrize("case", ESTIMATORS, ids=str)
def test_degenerate_table_gives_valid_outputs_or_expected_error(case):
    if case.name == "RollingNetwork":
        case = case.with_params(window=12, step=9)
    is_accepted = []

    @given(X=draw_degenerate_table())
    def check_table(X):
        if case.name == "NetworkCovariance":  # It rejects any constant column.
            X = X[:, pd.DataFrame(X).nunique() > 1]
            assume(X.size)
        try:
            outputs = case.run(X)
        except ValueError as error:
            if not any(message in str(error) for message in EXPECTED_ERROR_MESSAGES):
                raise
            is_accepted.append(False)
        else:
            check_invariants(case, X, outputs)
            is_accepted.append(True)

    check_table()
    assert np.mean(is_accepted) >= MIN_ACCEPTED_FRACTION


@pytest.mark.parametrize("case", ESTIMATORS, ids=str)
@settings(max_examples=settings().max_examples // 4)
@given(containers=draw_containers((45, 60)))
def test_outputs_are_independent_of_container(case, containers):
    assume(case.name != "NetworkCovariance" or containers[0].nunique().min() > 1)
    expected, actual = map(case.run, containers)
    if case.name == "ClusterSelector":  # It returns the selected columns unconverted.
        del expected["X_transformed"]
    for name in expected:
        assert_allclose(actual[name], expected[name], atol=1e-7)


def compute_outputs(case, X_fit, X_new):
    """Return the outputs for `X_new` of a fit on `X_fit`, as arrays of floats."""
    if not case.is_estimator:
        return case.run(X_fit)
    fitted = case.build().fit(X_fit)
    outputs = collect_outputs(fitted, X_new)
    return {
        name: np.where(pd.isna(output), np.nan, output).astype(float)
        for name, output in outputs.items()
    }


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    "case",
    [case for case in ESTIMATORS if not case.params] + [EstimatorCase("Increments")],
    ids=str,
)
@settings(max_examples=settings().max_examples // 4)
@given(fit_format=table_formats, new_format=table_formats)
def test_outputs_are_independent_of_the_formats_of_fit_and_transform(
    case, fit_format, new_format
):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(110, 5)) + rng.normal(size=(110, 1))
    X = pd.DataFrame(values.round(1)).add_prefix("c")  # Has ties that float32 rounds.
    X["dose"] = np.array([10.0, 20.0, 50.0])[np.digitize(values[:, 0], [-0.5, 0.5])]
    if case.name != "copula_embedding":
        X = X.mask(rng.random(X.shape) < 0.03)
    X_fit, X_new = X[:60], X[60:]
    actual = compute_outputs(
        case, convert_table(X_fit, fit_format), convert_table(X_new, new_format)
    )
    # A fit on ordered categories uses their codes, and so must its transform.
    if fit_format.has_ordered_categories and case.name != "ClusterSelector":
        X = X.assign(dose=X["dose"].map({10: 0, 20: 1, 50: 2}))
    expected = compute_outputs(case, X[:60], X[60:])
    for name in expected:
        assert_allclose(actual[name], expected[name], atol=1e-4, err_msg=name)
