"""
The network of a questionnaire
==============================

From ordinal answers to a sparse network of partial correlations, its central items, its
stable edges and a comparison of two groups. The answers are simulated, so the true
network is known: a ring of items, plus one edge that only the second group has.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_corrnet import BootstrapNetwork, GraphicalLassoFilter
from sklearn_corrnet.metrics import run_network_comparison_test
from sklearn_corrnet.plot import NetworkDisplay

ITEMS = [
    "worry",
    "tension",
    "insomnia",
    "fatigue",
    "apathy",
    "sadness",
    "guilt",
    "fear",
]
rng = np.random.default_rng(0)


def simulate_answers(n_respondents, extra_partial_correlation):
    """Return answers from 0 to 4, which are latent normal variables cut into levels."""
    partial = 0.3 * np.roll(np.eye(8), 1, axis=1)
    partial[0, 3] = extra_partial_correlation
    covariance = np.linalg.inv(np.eye(8) - partial - partial.T)
    latent = rng.multivariate_normal(np.zeros(8), covariance, n_respondents)
    return pd.DataFrame(np.digitize(latent, [-1, 0, 0.8, 1.6]), columns=ITEMS)


controls, patients = simulate_answers(900, 0), simulate_answers(600, 0.35)

# %%
# Polychoric correlations estimate those of the latent variables, and the extended BIC
# chooses the penalty.
network = GraphicalLassoFilter(correlation="polychoric").fit(patients)
print(f"{len(network.edges_)} edges at alpha = {network.alpha_:.3f}")
NetworkDisplay.from_estimator(network, size="strength")

# %%
# The two ends of the extra edge are the most central items.
centrality = network.centrality()[["strength", "expected_influence", "closeness"]]
print(centrality.nlargest(3, "strength").round(2))

# %%
# ``reliability`` is the fraction of bootstrap resamples that have an edge.
bootstrap = BootstrapNetwork(network, random_state=0).fit(patients)
print(bootstrap.edges_.drop(columns="distance").round(2).to_string(index=False))

# %%
# Two fitted networks always differ. The test asks whether these differ by more than
# those of randomly reassigned respondents.
result = run_network_comparison_test(
    network, controls, patients, n_permutations=99, random_state=0
)
print(f"largest difference: {result.max_difference:.2f}")
print(f"p-value: {result.max_difference_p_value}")
edges = result.edges.fillna(0)
changes = (edges["correlation_b"] - edges["correlation_a"]).abs()
print(edges.loc[changes.nlargest(3).index].round(2).to_string(index=False))
plt.show()
