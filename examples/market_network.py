"""
A market network over time
==========================

Fit the PMFG of 30 simulated stocks on rolling windows that include a crisis, and write
the explorer to ``market_network.html``. To use your own prices, with dates in the first
column: ``python market_network.py prices.csv``.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_corrnet import (
    BootstrapNetwork,
    CorrelationClustering,
    Increments,
    PMFGFilter,
    RollingNetwork,
)
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.plot import NetworkDisplay, RollingDisplay, explore

if sys.argv[1:]:
    prices = pd.read_csv(sys.argv[1], index_col=0, parse_dates=True).sort_index()
    returns = Increments("log").fit_transform(prices)
else:
    X, _ = make_hcbm(750, 30, branching=[5], correlations=[0.15, 0.5], random_state=0)
    # The crisis is a heavy-tailed factor common to all stocks for 100 days.
    X[350:450] += 2 * np.random.default_rng(0).standard_t(4, (100, 1))
    X[:200, 0] = np.nan  # The first stock is listed 200 days after the others.
    dates = pd.bdate_range("2021-01-04", periods=len(X))
    returns = pd.DataFrame(X / 100, dates).add_prefix("S")

# %%
# During the crisis all correlations rise, so shortest paths get shorter and closeness
# centrality increases.
step = max(len(returns) // 100, 1)
rolling = RollingNetwork(PMFGFilter(), window=60, step=step).fit(returns)
RollingDisplay.from_estimator(rolling)

# %%
# A block bootstrap over the whole period estimates the reliability of each edge. The
# plot draws more reliable edges with wider lines.
bootstrap = BootstrapNetwork(PMFGFilter(), block_size=10, random_state=0).fit(returns)
print(bootstrap.edges_.nlargest(5, "reliability").round(2).to_string(index=False))

sectors = CorrelationClustering().fit(returns)
volatility = (returns.std() * np.sqrt(252)).rename("volatility")
NetworkDisplay.from_estimator(bootstrap, groups=sectors, size=volatility)
explore(rolling, groups=sectors).save("market_network.html")
plt.show()
