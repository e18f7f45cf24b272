"""Random inputs, for Hypothesis and for the differential test in fuzz_pmfg.py."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import strategies as st
from scipy import sparse

seeds = st.integers(0, 2**32 - 1)


def _mirror_upper_triangle(matrix):
    upper_triangle = np.triu(matrix, 1)
    return upper_triangle + upper_triangle.T


def _make_uniform_distances(rng, n_nodes):
    return rng.random((n_nodes, n_nodes))


def _make_tied_distances(rng, n_nodes):
    """Return distances with at most four distinct values."""
    return rng.integers(rng.integers(1, 5), size=(n_nodes, n_nodes))


def _make_chain_distances(rng, n_nodes):
    return np.abs(np.subtract.outer(np.arange(n_nodes), np.arange(n_nodes)))


def _make_ring_distances(rng, n_nodes):
    chain_distances = _make_chain_distances(rng, n_nodes)
    return np.minimum(chain_distances, n_nodes - chain_distances)


def _make_grid_distances(rng, n_nodes):
    """Return the Manhattan distances in a grid of 2 to 6 columns."""
    points = np.column_stack(np.divmod(np.arange(n_nodes), rng.integers(2, 7)))
    return np.abs(points[:, None] - points).sum(axis=2)


def _make_geometric_distances(rng, n_nodes):
    """Return the Euclidean distances between random points in 1 to 4 dimensions."""
    points = rng.random((n_nodes, rng.integers(1, 5)))
    return np.linalg.norm(points[:, None] - points, axis=2)


def _make_hub_distances(rng, n_nodes):
    """Return distances in which 1 to 4 nodes are close to all others."""
    offsets = np.where(np.arange(n_nodes) < rng.integers(1, 5), 0, 1.0)
    return np.add.outer(offsets, offsets) + rng.random((n_nodes, n_nodes))


def _make_one_factor_distances(rng, n_nodes):
    loadings = rng.random(n_nodes)
    return 1 - np.outer(loadings, loadings)


def _make_near_bipartite_distances(rng, n_nodes):
    """Return distances that are mostly smaller between two groups than within them."""
    labels = np.arange(n_nodes) < rng.integers(1, max(n_nodes // 2, 1) + 1)
    return (labels[:, None] == labels) + 1.2 * rng.random((n_nodes, n_nodes))


def _make_nested_block_distances(rng, n_nodes):
    """Return the noisy distances of a hierarchy of depth 3."""
    labels = rng.integers(3, size=(3, n_nodes))
    is_same_block = labels[:, :, None] == labels[:, None, :]
    common_depth = np.cumprod(is_same_block, axis=0).sum(axis=0)
    return 3 - common_depth + rng.random((n_nodes, n_nodes))


DISTANCE_GENERATORS = {
    "uniform": _make_uniform_distances,
    "tied": _make_tied_distances,
    "chain": _make_chain_distances,
    "ring": _make_ring_distances,
    "grid": _make_grid_distances,
    "geometric": _make_geometric_distances,
    "hubs": _make_hub_distances,
    "one factor": _make_one_factor_distances,
    "near bipartite": _make_near_bipartite_distances,
    "nested blocks": _make_nested_block_distances,
}


def make_random_distances(generator_name, n_nodes, seed):
    """Return a distance matrix, at random with noise, NaN or permuted nodes."""
    rng = np.random.default_rng(seed)
    shape = n_nodes, n_nodes
    distances = DISTANCE_GENERATORS[generator_name](rng, n_nodes).astype(float)
    distances += rng.choice([0, 0, 0.01, 1.5]) * rng.random(shape)
    distances[rng.random(shape) < rng.choice([0, 0, 0, 0.1, 0.6, 0.9])] = np.nan
    order = rng.permutation(n_nodes) if rng.random() < 0.7 else np.arange(n_nodes)
    return _mirror_upper_triangle(distances)[np.ix_(order, order)]


distance_matrices = st.builds(
    make_random_distances,
    st.sampled_from(list(DISTANCE_GENERATORS)),
    st.integers(1, 45),
    seeds,
)


@st.composite
def draw_table(
    draw,
    n_samples_range=(25, 70),
    n_features_range=(2, 9),
    ties=False,
    missing_values=False,
):
    """Draw correlated observations, optionally with ties and missing values.

    The numbers of samples and features are drawn from the given inclusive ranges. The
    array is never square, so it cannot be mistaken for a correlation matrix.
    """
    n_samples = draw(st.integers(*n_samples_range))
    n_features = draw(st.integers(*n_features_range))
    rng = np.random.default_rng(draw(seeds))
    X = rng.normal(size=(n_samples + (n_samples == n_features), n_features))
    X = X @ (np.eye(n_features) + rng.normal(size=(n_features, n_features)) / 2)
    if ties:
        X /= X.std(axis=0)  # so that rounding leaves no feature constant
        is_rounded = rng.random(n_features) < 0.6
        X = np.where(is_rounded, (X * draw(st.sampled_from([0.6, 3]))).round(), X)
    if missing_values:
        X[rng.random(X.shape) < rng.choice([0, 0.05, 0.3, 0.6], n_features)] = np.nan
    return X


def _convert_to_ordered_categorical(X):
    """Convert codes 0 to 3 to ordered categories whose names sort in reverse."""
    categories = [f"level {9 - code}" for code in range(4)]
    return X.apply(pd.Categorical.from_codes, args=[categories, True])


CONTAINER_CONVERTERS = [
    sparse.csr_array,
    sparse.csc_matrix,
    np.ma.array,
    pa.Table.from_pandas,
    pl.from_pandas,
    _convert_to_ordered_categorical,
    lambda X: pa.Table.from_pandas(_convert_to_ordered_categorical(X)),
    lambda X: X.astype(pd.SparseDtype(int, 0)),
]


@st.composite
def draw_containers(draw, n_samples_range):
    """Draw a DataFrame of small counts, and the same data in another container."""
    counts = draw(draw_table(n_samples_range)).round().clip(0, 3).astype(int)
    X = pd.DataFrame(counts).add_prefix("c")
    return X, draw(st.sampled_from(CONTAINER_CONVERTERS))(X)


def _convert_to_arrow_backed(X):
    return pa.Table.from_pandas(X).to_pandas(types_mapper=pd.ArrowDtype)


def _convert_to_polars(X):
    """Convert a DataFrame to polars, which has no categoricals of numbers."""
    return pl.from_pandas(X.astype({"dose": float}))


# Each function converts a pandas DataFrame.
CONTAINERS = {
    "pandas": lambda X: X,
    "Arrow-backed pandas": _convert_to_arrow_backed,
    "Arrow table": pa.Table.from_pandas,
    "Arrow record batch": pa.RecordBatch.from_pandas,
    "polars": _convert_to_polars,
    "array": lambda X: X.to_numpy(X["c0"].to_numpy().dtype, na_value=np.nan),
    "sparse matrix": lambda X: sparse.csr_array(CONTAINERS["array"](X)),
}
# Each function converts a DatetimeIndex.
INDEX_TYPES = {
    "range": lambda dates: pd.RangeIndex(len(dates)),
    "identifiers": lambda dates: [f"row {index}" for index in range(len(dates))],
    "timestamps": lambda dates: dates.as_unit("s"),
    "Arrow timestamps": lambda dates: dates.astype("timestamp[us][pyarrow]"),
    "periods": lambda dates: dates.to_period("D"),
    "UTC offsets": lambda dates: dates.tz_localize("Europe/Berlin").astype(str),
    "month and day": lambda dates: pd.MultiIndex.from_arrays(
        [dates.month, dates.day], names=["month", "day"]
    ),
}


class TableFormat(NamedTuple):
    """How to store a table that has float columns, and "dose" with three values."""

    container: str
    float_dtype: str
    dose_dtype: object
    index_type: str

    @property
    def has_ordered_categories(self):
        supports_categories = "pandas" in self.container or "Arrow" in self.container
        return supports_categories and isinstance(self.dose_dtype, pd.CategoricalDtype)


table_formats = st.builds(
    TableFormat,
    st.sampled_from(list(CONTAINERS)),
    st.sampled_from(["float64", "float32", "Float64", "float32[pyarrow]"]),
    st.sampled_from(
        [
            "float32",
            "Int16",
            "uint64[pyarrow]",
            pd.CategoricalDtype([10, 20, 50], ordered=True),
            pd.CategoricalDtype([10.0, 20.0, 50.0, 99.0], ordered=True),
        ]
    ),
    st.sampled_from(list(INDEX_TYPES)),
)


def convert_table(X, table_format):
    """Return the DataFrame `X` in a `TableFormat`."""
    dates = pd.date_range("2024-03-01", periods=len(X))
    dtypes = dict.fromkeys(X, table_format.float_dtype) | {
        "dose": table_format.dose_dtype
    }
    X = X.astype(dtypes).set_axis(INDEX_TYPES[table_format.index_type](dates))
    return CONTAINERS[table_format.container](X)


def make_near_duplicates(rng, n_samples, n_features, group_size):
    """Return groups of features whose correlations are within about 1e-8 of 1."""
    n_groups = n_features // group_size
    X = rng.normal(size=(n_samples, n_groups))[:, np.arange(n_features) % n_groups]
    return X + 1e-4 * rng.normal(size=(n_samples, n_features))
