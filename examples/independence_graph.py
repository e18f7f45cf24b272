"""
An independence graph
=====================

A partial correlation graph has an edge between two features only if they remain
correlated after controlling for all others. To use your own numeric features:
``python independence_graph.py table.csv``.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import GraphicalLassoFilter, PartialCorrelation, ThresholdFilter
from sklearn_corrnet.plot import CorrelationMatrixDisplay, NetworkDisplay

X = pd.read_csv(sys.argv[1]) if sys.argv[1:] else load_iris(as_frame=True).frame

# %%
# In the iris dataset, nearly all pairs have a marginal correlation above the threshold,
# but fewer have a partial correlation above it.
network = ThresholdFilter(threshold=0.3, distance="absolute")
pipeline = make_pipeline(PartialCorrelation(), network).fit(X)
n_marginal_edges = len(ThresholdFilter(threshold=0.3).fit(X).edges_)
print(f"{n_marginal_edges} marginal edges, {len(network.edges_)} partial edges:")
print(network.edges_.round(2).to_string(index=False))

# %%
# The graphical lasso needs no threshold: its penalty sets the weak partial correlations
# to 0, and the extended BIC chooses the penalty.
lasso = GraphicalLassoFilter().fit(X)
print(f"{len(lasso.edges_)} edges of the graphical lasso at alpha = {lasso.alpha_:.3f}")

CorrelationMatrixDisplay.from_estimator(pipeline[0])
NetworkDisplay.from_estimator(pipeline)
plt.show()
