"""Synthetic input data for the benchmarks, generated from fixed seeds."""

from itertools import cycle

import numpy as np
from scipy import sparse

N_CELL_TYPES = 20
#: The structures that `make_correlation_matrix` generates. The first is typical data.
MATRIX_STRUCTURES = (
    "sector model",
    "uniform random",
    "one exact factor",
    "chain",
    "ring",
    "all ties",
    "5% missing",
)


def make_sector_model(n_samples, n_features, seed=0):
    """Sample from a model with a market factor and 10 to 60 sector factors.

    Each feature has random loadings on the market and on one sector.
    """
    rng = np.random.default_rng(seed)
    n_sectors = int(np.clip(n_features // 100, 10, 60))
    sectors = rng.integers(n_sectors, size=n_features)
    X = rng.standard_normal((n_samples, n_features))
    X += rng.standard_normal((n_samples, 1)) * rng.uniform(0.2, 0.9, n_features)
    sector_factors = rng.standard_normal((n_samples, n_sectors))
    X += sector_factors[:, sectors] * rng.uniform(0.2, 1.0, n_features)
    return X


def make_sparse_counts(n_cells, n_genes, density=0.03, seed=0):
    """Simulate single-cell counts as a CSR array of shape (n_cells, n_genes).

    Each gene is expressed in random cells, and more often in cells of one type.
    """
    rng = np.random.default_rng(seed)
    cell_types = rng.integers(N_CELL_TYPES, size=n_cells)
    cells_by_type = [np.flatnonzero(cell_types == k) for k in range(N_CELL_TYPES)]
    draws_per_gene = rng.poisson(n_cells * density * rng.uniform(0.3, 1.5, n_genes))
    row_indices = [
        np.union1d(
            rng.integers(n_cells, size=n_draws), rng.choice(typed_cells, n_draws // 8)
        )
        for n_draws, typed_cells in zip(draws_per_gene, cycle(cells_by_type))
    ]
    indptr = np.append(0, np.cumsum([len(indices) for indices in row_indices]))
    counts = 1.0 + rng.poisson(0.5, indptr[-1])
    return sparse.csc_array(
        (counts, np.concatenate(row_indices), indptr), (n_cells, n_genes)
    ).tocsr()


def add_missing_values(X, fraction=0.05):
    """Return a copy of X in which each entry is NaN with probability `fraction`."""
    return np.where(np.random.default_rng(1).random(X.shape) < fraction, np.nan, X)


def make_correlation_matrix(structure, n_features):
    """Generate a symmetric matrix with a unit diagonal, for the PMFG benchmarks.

    `structure` is one of MATRIX_STRUCTURES.
    """
    rng = np.random.default_rng(2)
    shape = n_features, n_features
    positions = rng.permutation(n_features)
    match structure:
        case "sector model":
            matrix = np.corrcoef(make_sector_model(500, n_features), rowvar=False)
        case "uniform random":
            matrix = np.triu(rng.random(shape))
            matrix += matrix.T
        case "one exact factor":
            loadings = rng.uniform(0.2, 0.95, n_features)
            matrix = np.outer(loadings, loadings)
        case "chain":
            matrix = 0.99 ** np.abs(positions[:, None] - positions)
        case "ring":
            matrix = np.cos(2 * np.pi * (positions[:, None] - positions) / n_features)
        case "all ties":
            matrix = np.full(shape, 0.5)
        case "5% missing":
            matrix = make_correlation_matrix("sector model", n_features)
            missing_mask = np.triu(rng.random(shape) < 0.05)
            matrix[missing_mask | missing_mask.T] = np.nan
        case _:
            raise ValueError(
                f"structure must be one of {MATRIX_STRUCTURES}; got {structure!r}."
            )
    np.fill_diagonal(matrix, 1)
    return matrix
