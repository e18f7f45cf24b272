"""
Two portfolios with skfolio
===========================

Use ``NetworkCovariance`` in a minimum-variance portfolio, and DBHT clustering in
hierarchical risk parity. This example needs ``pip install skfolio``. To use your own
prices, with dates in the first column: ``python portfolios.py prices.csv``. skfolio
rejects missing values, so only the days on which every asset has a return are used.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from skfolio.cluster import HierarchicalClustering
from skfolio.moments import BaseCovariance
from skfolio.optimization import EqualWeighted, HierarchicalRiskParity, MeanRisk
from skfolio.prior import EmpiricalPrior
from skfolio.seriation import HierarchicalSeriation

from sklearn_corrnet import CorrelationClustering, Increments, NetworkCovariance
from sklearn_corrnet.datasets import make_hcbm

if sys.argv[1:]:
    prices = pd.read_csv(sys.argv[1], index_col=0, parse_dates=True).sort_index()
else:
    X, _ = make_hcbm(750, 30, branching=[5], correlations=[0.15, 0.5], random_state=0)
    dates = pd.bdate_range("2021-01-04", periods=len(X))
    log_returns = X * np.linspace(0.006, 0.025, 30)
    prices = pd.DataFrame(100 * np.exp(log_returns.cumsum(axis=0)), dates)
    prices = prices.add_prefix("S")
returns = Increments("simple").fit_transform(prices).dropna()
train, test = returns[: len(returns) // 2], returns[len(returns) // 2 :]


# %%
# skfolio accepts only subclasses of its own estimators, so each of ours has an adapter.
class NetworkCovarianceAdapter(BaseCovariance):
    def fit(self, X, y=None):
        """Estimate a covariance matrix with a sparse inverse from the returns X."""
        self.covariance_ = NetworkCovariance().fit(X).covariance_
        return self


class DBHTAdapter(HierarchicalClustering):
    def fit(self, X, y=None):
        """Cluster the assets from X, the distance matrix that skfolio computes."""
        super().fit(X)
        dbht = CorrelationClustering(distance="precomputed", linkage="dbht").fit(X)
        self.linkage_matrix_ = dbht.linkage_matrix_
        self.labels_, self.n_clusters_ = dbht.labels_, dbht.n_clusters_
        return self


prior = EmpiricalPrior(covariance_estimator=NetworkCovarianceAdapter())
seriation = HierarchicalSeriation(hierarchical_clustering_estimator=DBHTAdapter())
models = {
    "minimum variance": MeanRisk(prior_estimator=prior),
    "hierarchical risk parity": HierarchicalRiskParity(
        prior_estimator=prior, seriation_estimator=seriation
    ),
    "equal weights": EqualWeighted(),
}
weights = pd.DataFrame(
    {name: model.fit(train).weights_ for name, model in models.items()}, returns.columns
)
print("Annualized volatility in the test period:")
print(((test @ weights).std() * np.sqrt(252)).round(3).to_string())
weights.plot.barh(xlabel="weight", figsize=(7, 8))
plt.show()
