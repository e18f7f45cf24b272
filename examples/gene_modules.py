"""
Gene modules with missing values
================================

Find modules, their hub genes and their correlation with a trait, in simulated data in
which half the genes are noise and almost all have missing values. To use your own data,
with a row per gene and its name in the first column: ``python gene_modules.py
expression.csv``. The trait is then the row named ``trait``, or else the first row.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_corrnet import CorrelationClustering, PMFGFilter
from sklearn_corrnet.plot import NetworkDisplay

if sys.argv[1:]:
    expression = pd.read_csv(sys.argv[1], index_col=0).T  # Genes must be the columns.
    trait = expression.pop("trait" if "trait" in expression else expression.columns[0])
else:
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(120, 5))
    module_sizes = [110, 80, 50, 35, 25]
    signal = factors.repeat(module_sizes, axis=1) * rng.uniform(0.6, 2, 300)
    X = np.hstack([signal, np.zeros((120, 300))]) + rng.normal(size=(120, 600))
    expression = pd.DataFrame(X).add_prefix("g").mask(rng.random(X.shape) < 0.05)
    trait = pd.Series(factors[:, 1] - factors[:, 3] / 2 + rng.normal(size=120))
n_complete = expression.notna().all().sum()
print(f"{n_complete} of {expression.shape[1]} genes have no missing values")

# %%
# Each correlation uses the pairwise-complete samples of its two genes. Genes that
# belong to no module get the label -1.
modules = CorrelationClustering(
    distance="absolute", correlation="bicor", linkage="spectral", min_cluster_size=5
).set_output(transform="pandas")
eigengenes = modules.fit_transform(expression)
genes = modules.summary().query("cluster >= 0")
print(f"{len(genes)} genes are in {modules.n_clusters_} modules")

# %%
# Plot the network twice with one layout: colored by module, and by each gene's
# correlation with the trait.
network = PMFGFilter("absolute", correlation="bicor").fit(expression[genes.index])
trait_correlation = expression[genes.index].corrwith(trait)
trait_correlation.name = "correlation with trait"
_, (module_ax, trait_ax) = plt.subplots(1, 2, figsize=(13, 5.5), layout="constrained")
module_display = NetworkDisplay.from_estimator(
    network, groups=modules, size="strength", n_names=12, ax=module_ax
)
NetworkDisplay.from_estimator(
    network,
    color=trait_correlation,
    size=None,
    layout=module_display.positions,
    n_names=0,
    ax=trait_ax,
)
plt.show()

# %%
# A module's hub is the gene with the highest absolute module membership: its
# correlation with the module's eigengene (kME in WGCNA).
membership = genes["membership"].abs().groupby(genes["cluster"].rename("module"))
module_summary = membership.agg(genes="size", hub="idxmax", membership="max")
module_summary["correlation with trait"] = eigengenes.corrwith(trait).to_numpy()
print(module_summary.round(2))
