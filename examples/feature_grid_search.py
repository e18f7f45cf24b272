"""
Feature clustering with a grid search
=====================================

Pool redundant features inside a Pipeline, tune the clustering with the model, and
measure each cluster's importance. To use your own numeric features, with the class
label in the last column: ``python feature_grid_search.py table.csv``.
"""

import sys
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from sklearn_corrnet import CorrelationClustering
from sklearn_corrnet.metrics import cluster_permutation_importance

data = (
    pd.read_csv(sys.argv[1])
    if sys.argv[1:]
    else load_breast_cancer(as_frame=True).frame
)
X, y = data.iloc[:, :-1], data.iloc[:, -1]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

# %%
# Redundancy does not depend on the sign of a correlation, so use unsigned distances.
# With ``memory``, the candidates share each fold's correlations and trees.
pipeline = Pipeline(
    [("pool", CorrelationClustering()), ("model", LogisticRegression())]
)
param_grid = {
    "pool__distance": ["absolute", "squared"],
    "pool__linkage": ["ward", "average"],
    "pool__n_clusters": [3, 6, 10],
}
with TemporaryDirectory() as cache_directory:
    pipeline.set_params(pool__memory=cache_directory)
    search = GridSearchCV(pipeline, param_grid).fit(X_train, y_train)
print(search.best_params_, f"test accuracy {search.score(X_test, y_test):.3f}")

# %%
# Permuting all features of a cluster together measures the cluster's importance.
# Permuting one feature understates it, because correlated features compensate.
best_model = search.best_estimator_
result = cluster_permutation_importance(
    best_model, X_test, y_test, best_model["pool"], n_repeats=10, random_state=0
)
cluster_names = [
    f"{members[0]} ({len(members)} features)" for members in result.clusters.values()
]
importances = pd.Series(result.importances_mean, cluster_names).sort_values()
importances.plot.barh(xlabel="decrease in accuracy")
plt.tight_layout()
plt.show()
