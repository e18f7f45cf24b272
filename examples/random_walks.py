"""
Random walks and theta
======================

These 200 series form 10 groups: 5 correlation clusters, each with 2 marginal
distributions of equal variance. Correlation alone (theta = 1) cannot separate the
distributions, and the distributions alone (theta = 0) cannot separate the clusters. The
copula distance with an intermediate theta separates all 10 groups.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

from sklearn_corrnet import CorrelationClustering, copula_embedding
from sklearn_corrnet.datasets import make_random_walks
from sklearn_corrnet.metrics import stability_score

walks, true_labels = make_random_walks(levels=True, random_state=0)
increments = np.diff(walks, axis=0)  # Random walks have spurious correlations.

# %%
# Without true labels, select the theta whose clusters are the most stable on held-out
# samples.
thetas = [0, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
search = GridSearchCV(
    CorrelationClustering(10), {"theta": thetas}, scoring=stability_score, cv=2
).fit(increments)
theta = search.best_params_["theta"]
ari = adjusted_rand_score(true_labels, search.best_estimator_.labels_)
print(f"theta = {theta} is the most stable; ARI with the true labels {ari:.2f}")

# %%
# ``copula_embedding`` represents these distances as coordinates, for estimators such as
# KMeans.
embedding = copula_embedding(increments, theta=theta)
kmeans = KMeans(10, n_init=10, random_state=0).fit(embedding)
ari = adjusted_rand_score(true_labels, kmeans.labels_)
print(f"KMeans on the embedding: ARI {ari:.2f}")

# %%
# Stability is high for the values of theta that recover the true labels.
models = [CorrelationClustering(10, theta=value).fit(increments) for value in thetas]
ari_scores = [adjusted_rand_score(true_labels, model.labels_) for model in models]
plt.plot(thetas, ari_scores, "o-", label="agreement with the true labels")
plt.plot(thetas, search.cv_results_["mean_test_score"], "s--", label="stability")
plt.gca().set(xlabel="theta", ylabel="adjusted Rand index")
plt.legend(frameon=False)
plt.show()
