"""
A dendrogram of redundant features
==================================

With the distance 1 - r², a merge height is the fraction of one feature's variance that
another leaves unexplained. To use your own numeric features:
``python feature_dendrogram.py table.csv``.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_breast_cancer

from sklearn_corrnet import ClusterSelector, CorrelationClustering
from sklearn_corrnet.plot import CorrelationMatrixDisplay, DendrogramDisplay

X = pd.read_csv(sys.argv[1]) if sys.argv[1:] else load_breast_cancer(as_frame=True).data

# %%
# With complete linkage and a distance threshold of 0.4, each feature explains at least
# 60% of the variance of any other in its cluster, so one can represent the cluster.
clustering = CorrelationClustering(
    distance="squared", linkage="complete", distance_threshold=0.4
)
selector = ClusterSelector(clustering).fit(X)
print("Selected features:", *selector.get_feature_names_out(), sep="\n  ")

# %%
# Both plots number the clusters, and mark each selected feature with a dot.
DendrogramDisplay.from_estimator(selector)
CorrelationMatrixDisplay.from_estimator(selector, X)
plt.show()
