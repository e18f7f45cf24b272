"""Conversion of selected pairs to a ``Network``, and of that to tables and graphs."""

from typing import Any

import numpy as np
import pandas as pd
lazy import networkx as nx

from ..correlation._distances import Distances
from ..structure._network import Network
from ..utils._pair_index import argsort_pairs, ravel_pair_index
from ..utils._types import Floats, Ints

#: The source and target indices of the pairs, and optionally their attributes by name.
type Selection = tuple[Any, Any] | tuple[Any, Any, dict[str, Any]]


def build_network(distances: Distances, selection: Selection) -> Network:
    """Build the network of the selected pairs, sorted by increasing distance.

    Self-loops, duplicates and undefined pairs are dropped.
    """
    n_nodes = distances.size
    source, target = _validate_edge_ends(*selection[:2], n_nodes)
    extras = dict(selection[2]) if len(selection) > 2 else {}
    known_correlation = extras.pop("correlation", None)
    entries = distances.entries(source, target, known_correlation)
    sort_keys = distances.weight(*[values.copy() for values in entries])
    pair_indices = ravel_pair_index(source, target, n_nodes)
    order = argsort_pairs(sort_keys, pair_indices)
    is_edge = ((source < target) & ~np.isnan(sort_keys))[order]
    sorted_pair_indices = pair_indices[order]
    is_edge[1:] &= sorted_pair_indices[1:] != sorted_pair_indices[:-1]
    order = order[is_edge]

    correlation = entries[0][order]
    if distances.is_precomputed:
        correlation[:] = np.nan
    distance = distances.formula(*(values[order] for values in entries))
    # Tied pairs may differ by rounding error, but the distances must stay sorted.
    distance = np.minimum.accumulate(distance[::-1])[::-1].copy()
    extras = {name: np.asarray(values)[order] for name, values in extras.items()}
    return Network(n_nodes, source[order], target[order], correlation, distance, extras)


def build_edge_table(names: pd.Index, networks: list[Network]) -> pd.DataFrame:
    """Concatenate the edges of networks on the same nodes, labeled with ``names``."""
    tables = [
        {"source": network.source, "target": network.target}
        | _get_edge_attributes(network)
        for network in networks
    ]
    columns = {
        key: np.concatenate([table[key] for table in tables]) for key in tables[0]
    }
    flat_names = names.to_flat_index().infer_objects()
    end_names = {end: flat_names.take(columns[end]) for end in ("source", "target")}
    return pd.DataFrame(columns | end_names, copy=False)


def build_networkx_graph(names: pd.Index, network: Network) -> nx.Graph:
    """Build a graph with built-in Python values, which networkx can serialize."""
    nodes = np.fromiter(names.tolist(), dtype=object, count=len(names))
    standard_attributes = network.correlation, network.distance, network.strength
    edge_attributes = [
        {"correlation": correlation, "distance": distance, "weight": weight}
        for correlation, distance, weight in zip(
            *(values.tolist() for values in standard_attributes), strict=True
        )
    ]
    for name, values in network.extras.items():
        for attributes, value in zip(edge_attributes, values.tolist(), strict=True):
            attributes[name] = value
    graph = nx.Graph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(
        zip(nodes[network.source], nodes[network.target], edge_attributes, strict=True)
    )
    return graph


def _get_edge_attributes(network: Network) -> dict[str, Floats]:
    """Return the columns of the edge table that follow ``source`` and ``target``."""
    attributes = {"correlation": network.correlation, "distance": network.distance}
    return attributes | network.extras


def _validate_edge_ends(source: Any, target: Any, n_nodes: int) -> tuple[Ints, Ints]:
    """Check the indices returned by ``select``; return them with source <= target."""
    source, target = np.asarray(source), np.asarray(target)
    if source.ndim != 1 or source.shape != target.shape:
        raise ValueError(
            "select must return two 1-D arrays of equal length; got shapes "
            f"{source.shape} and {target.shape}."
        )
    source, target = np.minimum(source, target), np.maximum(source, target)
    if source.size and not (
        source.dtype.kind in "iu" and source.min() >= 0 and target.max() < n_nodes
    ):
        raise ValueError(
            f"select must return integer feature indices from 0 to {n_nodes - 1}; got "
            f"values from {source.min()} to {target.max()} of dtype {source.dtype}."
        )
    return source.astype(np.int64, copy=False), target.astype(np.int64, copy=False)
