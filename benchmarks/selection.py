"""Scores and times of pooling and selection by y, and of the limit on the VIF."""

import time
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from feature_engine.selection import MRMR, SmartCorrelatedSelection
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.feature_selection import (
    SelectFromModel,
    SelectKBest,
    f_classif,
    f_regression,
)
from sklearn.linear_model import Ridge, RidgeClassifierCV, RidgeCV, enet_path
from sklearn.metrics import adjusted_rand_score, get_scorer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelBinarizer, StandardScaler, scale
from statsmodels.stats.outliers_influence import variance_inflation_factor

from sklearn_corrnet import ClusterSelector, CorrelationClustering
from tests import real_data

from .inputs import make_sector_model
from .reporting import (
    format_duration,
    print_comparison_header,
    print_header,
    print_row,
    run_comparison,
)

N_SELECTED = 10
ALPHAS = np.logspace(-5, 4, 10)


def generate_tasks():
    """Yield the name, X and y of each available task. A float y is a quantity."""
    tasks = list(real_data.load_tasks()) if real_data.DATA_DIRECTORY.exists() else []
    tasks += [
        ("breast cancer", *load_breast_cancer(return_X_y=True)),
        ("digits", *load_digits(return_X_y=True)),
    ]
    for name, X, y in tasks:
        yield name, np.asarray(X, dtype=float), np.asarray(y)


def is_regression(y):
    return y.dtype.kind == "f"


def score_models(X, y, train, test):
    """Return the R^2, AUC or balanced accuracy of ridge and of boosted trees."""
    if is_regression(y):
        ridge, boosting, scoring = RidgeCV(ALPHAS), HistGradientBoostingRegressor, "r2"
    else:
        ridge = RidgeClassifierCV(ALPHAS, class_weight="balanced")
        boosting = HistGradientBoostingClassifier
        scoring = "roc_auc" if len(set(y)) == 2 else "balanced_accuracy"
    trees = boosting(
        max_iter=40,
        max_bins=63,
        max_leaf_nodes=15,
        l2_regularization=1.0,
        early_stopping=False,
    )
    return np.array(
        [
            get_scorer(scoring)(model.fit(X[train], y[train]), X[test], y[test])
            for model in (make_pipeline(StandardScaler(), ridge), trees)
        ]
    )


def make_forest_selector(y):
    """Return a selector by the importances of 30 extremely randomized trees."""
    forest_class = ExtraTreesRegressor if is_regression(y) else ExtraTreesClassifier
    forest = forest_class(30, min_samples_leaf=5, random_state=0)
    return SelectFromModel(forest, threshold=-np.inf, max_features=N_SELECTED)


def compute_lasso_entry_scores(X, y):
    """Score each feature by how early it enters the Lasso path of y or its classes."""
    targets = y if is_regression(y) else LabelBinarizer().fit_transform(y).squeeze()
    coefficients = enet_path(scale(X), scale(targets), l1_ratio=1, alphas=30, eps=0.01)[
        1
    ]
    sizes = np.abs(coefficients.reshape(-1, X.shape[1], 30)).sum(axis=0)
    return np.count_nonzero(sizes, axis=1) + sizes[:, -1] / (1 + sizes.max())


#: For each table, a function of y that returns each reducer.
REDUCERS = {
    "`CorrelationClustering()`": lambda y: CorrelationClustering(),
    "`ClusterSelector()`": lambda y: ClusterSelector(),
    "`SmartCorrelatedSelection`": lambda y: SmartCorrelatedSelection(
        method="spearman", selection_method="variance"
    ),
}
SELECTORS = {
    "`ClusterSelector(n_features_to_select=10)`": lambda y: ClusterSelector(
        n_features_to_select=N_SELECTED
    ),
    "`SelectFromModel`, 30 extra trees": make_forest_selector,
    "`SelectKBest`": lambda y: SelectKBest(
        f_regression if is_regression(y) else f_classif, k=N_SELECTED
    ),
    "mRMR (feature-engine, FCQ)": lambda y: MRMR(
        method="FCQ", max_features=N_SELECTED, regression=is_regression(y)
    ),
    "Lasso path": lambda y: SelectKBest(compute_lasso_entry_scores, k=N_SELECTED),
}


def compute_stability(reducers):
    """Return the mean agreement of fits: ARI of clusters, Jaccard of selections."""
    if hasattr(reducers[0], "labels_"):
        return np.mean(
            [
                adjusted_rand_score(a.labels_, b.labels_)
                for a, b in combinations(reducers, 2)
            ]
        )
    supports = [np.array(reducer.get_support()) for reducer in reducers]
    return np.mean(
        [(a & b).sum() / (a | b).sum() for a, b in combinations(supports, 2)]
    )


def evaluate_reducer(make_reducer, X, y, splits, baseline):
    """Return the mean losses, fraction of features kept, stability and fit time."""
    reducers, folds = [], []
    for train, test in splits:
        start = time.perf_counter()
        reducers.append(make_reducer(y).fit(X[train], y[train]))
        seconds = time.perf_counter() - start
        reduced = np.asarray(reducers[-1].transform(X))
        losses = baseline - score_models(reduced, y, train, test)
        folds.append([*losses, reduced.shape[1] / X.shape[1], seconds])
    return [*np.mean(folds, axis=0), compute_stability(reducers)]


def report_losses(options):
    """Print each reducer's loss of score against all features, over the tasks."""
    reducers = {
        label: make
        for label, make in (REDUCERS | SELECTORS).items()
        if options.is_row_selected(label)
    }
    results = {label: {} for label in reducers}
    for name, X, y in generate_tasks() if reducers else []:
        cv = (KFold if is_regression(y) else StratifiedKFold)(
            5, shuffle=True, random_state=0
        )
        splits = list(cv.split(X, y))[: 2 if options.quick else 5]
        baseline = np.mean([score_models(X, y, *split) for split in splits], axis=0)
        for label, make_reducer in reducers.items():
            if label in REDUCERS or X.shape[1] > 2 * N_SELECTED:
                results[label][name] = evaluate_reducer(
                    make_reducer, X, y, splits, baseline
                )

    print_header(
        "reducer", "mean loss", "worst loss", "columns kept", "stability", "fit time"
    )
    for label, by_task in results.items():
        table = pd.DataFrame(
            by_task, ["linear", "trees", "fraction", "seconds", "stability"]
        ).T
        losses = table[["linear", "trees"]]
        print_row(
            label,
            ", ".join(f"{loss:.3f}" for loss in losses.mean()),
            ", ".join(
                f"{losses[model].max():.3f} ({losses[model].idxmax()})"
                for model in losses
            ),
            f"{np.exp(np.log(table['fraction']).mean()):.0%}",
            f"{table['stability'].mean():.2f}",
            format_duration(table["seconds"].mean()),
        )


def drop_by_statsmodels_vif(X, max_vif):
    """Drop the column with the largest VIF until none exceeds `max_vif`."""
    X = X - X.mean(axis=0)
    while (
        max(
            vifs := [variance_inflation_factor(X, index) for index in range(X.shape[1])]
        )
        > max_vif
    ):
        X = np.delete(X, np.argmax(vifs), axis=1)
    return X


def report_times(options):
    """Time the selector alone, in a Pipeline and in a search, and with `max_vif`."""
    print_comparison_header()
    wrappers = {
        "alone": lambda selector: selector,
        "in a Pipeline": lambda selector: make_pipeline(selector, Ridge()),
        "in a search": lambda selector: GridSearchCV(
            make_pipeline(selector, Ridge()), {"ridge__alpha": [1, 100]}, cv=2
        ),
    }
    for n_samples, n_features in [(300, 40)] + [(3000, 600)] * (not options.quick):
        X = make_sector_model(n_samples, n_features)
        y = X[:, :20].sum(axis=1) + np.random.default_rng(0).normal(size=n_samples)
        for context, wrap in wrappers.items():
            run_comparison(
                options,
                f"Ten columns {context}, {n_samples:,} by {n_features:,}",
                partial(
                    wrap(ClusterSelector(n_features_to_select=N_SELECTED)).fit, X, y
                ),
                "`SelectFromModel`, 30 extra trees",
                partial(wrap(make_forest_selector(y)).fit, X, y),
            )
    for n_features in [30] + [100] * (not options.quick):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(1000, n_features // 2)) @ rng.normal(
            size=(n_features // 2, n_features)
        )
        X += rng.normal(size=X.shape)
        run_comparison(
            options,
            f"`max_vif=5`, 1,000 by {n_features}",
            partial(ClusterSelector(threshold=1, max_vif=5).fit, X),
            "statsmodels loop",
            partial(drop_by_statsmodels_vif, X, 5),
        )


def run_benchmarks(options):
    """Print the table of losses, and the table of times."""
    report_losses(options)
    report_times(options)
