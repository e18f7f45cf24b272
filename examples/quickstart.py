"""
Quickstart
==========

Pool redundant features before a model, list the clusters of correlated features, and
build correlation networks, on scikit-learn's breast cancer dataset. To use your own
numeric features: ``python quickstart.py table.csv``. The model is fitted only if a
column is named ``target``.
"""

import sys

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_corrnet import (
    CopulaRankTransformer,
    CorrelationClustering,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
)

if sys.argv[1:]:
    X = pd.read_csv(sys.argv[1])
else:
    X = load_breast_cancer(as_frame=True).frame
y = X.pop("target") if "target" in X else None

# %%
# In a Pipeline, the clusterer uses the target to choose the number of clusters. With
# ``distance="absolute"``, a strong negative correlation gives a small distance.
if y is not None:
    is_regression = pd.api.types.is_numeric_dtype(y) and y.nunique() > 10
    ridge = RidgeCV() if is_regression else RidgeClassifierCV()
    metric_name = "R2" if is_regression else "accuracy"
    X_train, X_test, y_train, y_test = train_test_split(
        X[y.notna()], y.dropna(), random_state=0
    )
    pool = CorrelationClustering()
    for name, step in ("features", StandardScaler()), ("pooled features", pool):
        model = make_pipeline(step, SimpleImputer(), ridge).fit(X_train, y_train)
        test_score = model.score(X_test, y_test)
        print(f"{ridge.n_features_in_} {name}: test {metric_name} {test_score:.3f}")

# %%
# Without a target, the clusters depend on the correlations alone.
clustering = CorrelationClustering(distance="absolute").fit(X)
print(f"\n{clustering.n_clusters_} clusters of correlated features:")
for label, names in clustering.clusters_.items():
    print(f"{label:3}  {', '.join(names)}")

# %%
# The minimum spanning tree connects all features with the smallest total distance.
mst = MSTFilter(distance="absolute").fit(X)
print(f"\nMinimum spanning tree, {len(mst.edges_)} edges:")
print(mst.edges_.head().round(3).to_string(index=False))

# %%
# Ranks are robust to outliers, and partial correlations control for the other features.
# The planar maximally filtered graph (PMFG) then keeps the strongest edges that form a
# planar graph.
steps = CopulaRankTransformer(), PartialCorrelation(), PMFGFilter(distance="absolute")
pmfg = make_pipeline(*steps).fit(X)[-1]
print(f"\nPMFG of partial rank correlations, {len(pmfg.edges_)} edges:")
print(pmfg.edges_.head().round(3).to_string(index=False))
