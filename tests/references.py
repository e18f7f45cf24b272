"""Naive reference implementations, which share no code with the package."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd

from .optional_dependencies import import_or_skip


def list_edges(estimator):
    """Return the edges of a fitted estimator as ``(source, target)`` tuples."""
    ends = estimator.edges_[["source", "target"]]
    return list(ends.itertuples(index=False, name=None))


def sort_pairs(sort_keys):
    """Return the defined pairs of a square matrix, by sort key and then by index."""
    source, target = np.triu_indices(len(sort_keys), 1)
    values = np.asarray(sort_keys)[source, target]
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    return zip(source[order].tolist(), target[order].tolist(), strict=True)


def compute_naive_pmfg(sort_keys):
    """Return the PMFG's edges in order, running a full planarity test on each pair."""
    planarity = import_or_skip("planarity")
    n_nodes = len(sort_keys)
    edges = []
    # Copying into a scratch graph is the fastest way to repeat tests in this library.
    graph, scratch_graph = planarity.Graph(), planarity.Graph()
    graph.gp_EnsureVertexCapacity(n_nodes)
    scratch_graph.gp_EnsureVertexCapacity(n_nodes)
    offset = graph.gp_LowerBoundVertices()
    for source, target in sort_pairs(sort_keys):
        scratch_graph.gp_CopyGraph(graph)
        scratch_graph.gp_AddEdge(offset + source, 0, offset + target, 0)
        if scratch_graph.gp_Embed(planarity.EMBEDFLAGS_PLANAR) == planarity.OK:
            graph.gp_AddEdge(offset + source, 0, offset + target, 0)
            edges.append((source, target))
            if len(edges) == 3 * (n_nodes - 2):
                break
    return edges


def certify_pmfg(edges, get_sort_key, n_checks, seed=0):
    """Check a PMFG that is too large for the naive algorithm.

    ``edges`` must be maximal planar and sorted by ``get_sort_key(source, target)``. Of
    ``n_checks`` random pairs, each that is not an edge must be nonplanar together with
    the edges that precede it.
    """
    planarity = import_or_skip("planarity")
    graph = nx.Graph(edges)
    assert len(edges) == graph.number_of_edges() == 3 * (len(graph) - 2)
    assert planarity.is_planar(edges)
    keyed_edges = [(get_sort_key(*edge), edge) for edge in edges]
    assert keyed_edges == sorted(keyed_edges)

    rng = np.random.default_rng(seed)
    for check_index in range(n_checks):
        source = target = int(rng.integers(len(graph)))
        for _ in range(2):  # Pairs two hops apart are the most likely to be feasible.
            target = int(rng.choice(list(graph[target])))
        if check_index % 4 == 0:
            target = int(rng.integers(len(graph)))
        if source != target and not graph.has_edge(source, target):
            pair = min(source, target), max(source, target)
            keyed_pair = get_sort_key(*pair), pair
            earlier_edges = [keyed[1] for keyed in keyed_edges if keyed < keyed_pair]
            assert not planarity.is_planar([*earlier_edges, pair])


def compute_kruskal_forest(sort_keys):
    """Return the minimum spanning forest's edges in order, by Kruskal's algorithm."""
    components = nx.utils.UnionFind()
    edges = []
    for source, target in sort_pairs(sort_keys):
        if components[source] != components[target]:
            components.union(source, target)
            edges.append((source, target))
    return edges


def compute_naive_tmfg(similarity):
    """Return the TMFG's edge set, evaluating every node in every face at every step."""
    n_nodes = len(similarity)
    gains = np.where(np.eye(n_nodes, dtype=bool), np.nan, similarity)
    strength = np.where(gains > np.mean(similarity), gains, 0).sum(axis=1)
    ranking = np.lexsort((-np.nansum(gains, axis=1), -strength.round(11)))
    seed_nodes = ranking[:4].tolist()
    edges = list(combinations(seed_nodes, 2))
    faces = list(combinations(seed_nodes, 3))
    pending_nodes = set(range(n_nodes)) - set(seed_nodes)
    while pending_nodes:
        _, node, face = max(
            (gains[node, list(face)].sum(), node, face)
            for node in pending_nodes
            for face in faces
        )
        pending_nodes.remove(node)
        faces.remove(face)
        faces += [(*edge, node) for edge in combinations(face, 2)]
        edges += [(corner, node) for corner in face]
    return {tuple(sorted(edge)) for edge in edges}


def compute_networkx_centrality(graph):
    """Return the table of ``centrality()`` for a ``graph_``, using networkx."""
    graph = graph.copy()
    for *_, edge in graph.edges(data=True):
        edge["length"] = max(edge["distance"], 1e-9)
        edge["weight"] = (
            1.0 if np.isnan(edge["correlation"]) else abs(edge["correlation"])
        )
        edge["signed"] = np.nan_to_num(edge["correlation"], nan=1)
    eccentricity, eigenvector = {}, {}
    max_eigenvalue = 0
    for nodes in nx.connected_components(graph):
        component = graph if len(nodes) == len(graph) else graph.subgraph(nodes)
        eccentricity |= nx.eccentricity(component)
        eigenvalues, eigenvectors = np.linalg.eigh(nx.to_numpy_array(component))
        if eigenvalues[-1] > max_eigenvalue + 1e-12:
            max_eigenvalue = eigenvalues[-1]
            eigenvector = dict(zip(component, abs(eigenvectors[:, -1]), strict=True))
    columns = {
        "degree": dict(graph.degree),
        "strength": dict(graph.degree(weight="weight")),
        "betweenness": nx.betweenness_centrality(graph, weight="length"),
        "closeness": nx.closeness_centrality(graph, distance="length"),
        "eigenvector": dict.fromkeys(graph, 0.0) | eigenvector,
        "eccentricity": eccentricity,
        "expected_influence": dict(graph.degree(weight="signed")),
    }
    return pd.DataFrame(columns).loc[list(graph)]


def compute_pairwise_correlation(X, method, min_periods):
    """Return the matrix of ``method(x, y)`` on the pairwise-complete samples."""
    n_features = X.shape[1]
    matrix = np.eye(n_features)
    for i, j in combinations(range(n_features), 2):
        x, y = X[~np.isnan(X[:, [i, j]]).any(axis=1)][:, [i, j]].T
        is_defined = len(x) >= min_periods and np.ptp(x) > 0 and np.ptp(y) > 0
        matrix[i, j] = matrix[j, i] = method(x, y) if is_defined else np.nan
    return matrix


def compute_d_theta(X, theta, bin_edges=None):
    """Return Marti's d_theta, a blend of Spearman's rho and the Hellinger distance."""
    n_bins = round(2 * len(X) ** (1 / 3))
    if bin_edges is None:
        bin_edges = np.nanquantile(X, np.arange(1, n_bins) / n_bins) - 1e-11
    bins = [-np.inf, *bin_edges, np.inf]
    counts = np.array([np.histogram(x[~np.isnan(x)], bins)[0] for x in X.T])
    sqrt_frequencies = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    hellinger = ((sqrt_frequencies[:, None] - sqrt_frequencies) ** 2).sum(axis=2) / 2
    spearman = pd.DataFrame(X).corr("spearman").to_numpy()
    return np.sqrt((theta * (1 - spearman) / 2 + (1 - theta) * hellinger).clip(0))


def compute_residuals(Y, X):
    """Return the residuals of the least-squares fit of Y on X and an intercept."""
    design = np.column_stack([np.ones(len(Y)), X])
    return Y - design @ np.linalg.lstsq(design, Y, rcond=None)[0]


def compute_naive_structure_score(correlation, is_linked):
    """Correlate ``is_linked`` with the double-centered absolute correlations."""
    n_features = len(correlation)
    strength = np.where(np.eye(n_features, dtype=bool), 0, np.abs(correlation))
    row_sums = np.nansum(strength, axis=1)
    centered = strength - (row_sums[:, None] + row_sums) / (n_features - 2)
    pair_mask = np.triu(~np.isnan(centered), 1)
    return np.corrcoef(centered[pair_mask], is_linked[pair_mask])[0, 1]


def compute_squared_distance_correlation(x, y, unbiased=False):
    """Return the cosine between the double-centered distance matrices of x and y."""

    def compute_centered_distances(values):
        n_samples = len(values)
        distances = np.abs(np.subtract.outer(values, values))
        means = distances.sum(axis=1) / (n_samples - 2 * unbiased)
        grand_mean = means.sum() / (n_samples - unbiased)
        centered = distances - means - means[:, None] + grand_mean
        return (centered * (1 - unbiased * np.eye(n_samples))).ravel()

    a, b = compute_centered_distances(x), compute_centered_distances(y)
    return a @ b / np.sqrt((a @ a) * (b @ b))
