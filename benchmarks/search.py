"""Grid search with `memory`, from an empty cache, against the same one without it."""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sklearn_corrnet import CorrelationClustering

from .inputs import make_sector_model
from .reporting import print_comparison_header, run_comparison

PARAM_GRID = {
    "distance": ["copula", "mantegna", "absolute"],
    "linkage": ["ward", "average", "complete"],
    "n_clusters": [3, 5, 10, 20, 40],
}
#: The label of each variant, and its keyword arguments for `run_search`.
VARIANTS = {
    "alone": {},
    "alone, `n_jobs=2`": {"n_jobs": 2},
    'in a Pipeline, `cut="height"`': {"cut": "height"},
    'in a Pipeline, `cut="height"`, `n_jobs=2`': {"cut": "height", "n_jobs": 2},
    "in a Pipeline, cut by `y`": {"cut": "auto"},
}


def run_search(X, y, n_folds, use_memory, cut=None, n_jobs=None):
    """Search PARAM_GRID: in a Pipeline if `cut` is given, and otherwise without `y`."""
    with TemporaryDirectory() as directory:
        estimator = CorrelationClustering(memory=directory if use_memory else None)
        param_grid = PARAM_GRID
        if cut is not None:
            steps = [("pool", estimator.set_params(cut=cut)), ("model", Ridge())]
            estimator = Pipeline(steps)
            param_grid = {f"pool__{name}": PARAM_GRID[name] for name in PARAM_GRID}
        search = GridSearchCV(
            estimator, param_grid, cv=n_folds, n_jobs=n_jobs, error_score="raise"
        )
        return search.fit(X, None if cut is None else y)


def run_benchmarks(options):
    """Print the times of a search of 45 candidates, on a small and a large table."""
    print_comparison_header()
    n_folds = 2 if options.quick else 5
    for shape in (300, 60), ((600, 500) if options.quick else (600, 1500)):
        X = make_sector_model(*shape)
        y = X[:, :20].sum(axis=1) + np.random.default_rng(0).normal(size=len(X))
        for variant, arguments in VARIANTS.items():
            search = partial(run_search, X, y, n_folds, **arguments)
            run_comparison(
                options,
                f"Grid search {variant}, {shape[0]:,} by {shape[1]:,}",
                partial(search, use_memory=True),
                "without `memory`",
                partial(search, use_memory=False),
            )
