"""Resolution of the per-feature parameters ``labels``, ``groups``, ``color``, ``size``.

Each is a mapping or Series indexed by feature name, or a sequence in feature order.
"""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..network._centrality import Centrality, compute_centrality
from ..structure._network import Network
from ..structure._structure import Structure, structure_of
from ..utils._parameters import check_option
from ..utils._pipeline import get_steps
from ..utils._types import Bools, Floats, Ints
from ._graph_layout import compute_degrees
from ._style import N_COLORS


def resolve_labels(names: pd.Index, labels: Any) -> list[str]:
    """Return each feature's entry in ``labels``, or else its name, as a string."""
    if labels is None:
        return list(map(str, names.tolist()))
    aligned_labels = _align_to_features(labels, names, "labels")
    return [
        str(name if _is_missing(label) else label)
        for name, label in zip(names.tolist(), aligned_labels, strict=True)
    ]


def encode_groups(
    names: pd.Index, groups: Any, max_groups: int = N_COLORS
) -> tuple[Ints, list[str]]:
    """Return the group index of each feature, and the names of the groups.

    ``groups`` may also be a fitted clusterer. The index is -1 for a feature that has
    no group, or whose group is not among the ``max_groups`` largest.
    """
    if groups is None:
        return np.full(len(names), -1), []
    structure = _get_groups_structure(groups)
    if structure is not None:
        cluster_labels = structure.require_partition().labels.tolist()
        groups = dict(zip(structure.names.tolist(), cluster_labels, strict=True))
    values = pd.Series(_align_to_features(groups, names, "groups"), dtype=object)
    counts = values.value_counts()
    if structure is not None or _has_noise_label(counts.index):
        counts = counts[counts.index != -1]
    group_indices, categories = pd.factorize(
        values.where(values.isin(counts.index[:max_groups])), sort=True
    )
    if structure is None:
        return group_indices, list(map(str, categories))
    return group_indices, [
        f"cluster {format_cluster_label(label, structure.stability)}"
        for label in categories
    ]


def encode_groups_consistently(
    names: pd.Index, groups: Any, max_groups: int = N_COLORS
) -> tuple[Ints, list[str]]:
    """Return group indices and names that do not depend on the plotted features.

    Unlike ``encode_groups``, this also numbers the groups of features outside
    ``names``, so that a group has the same color in plots of different features. It
    falls back to ``encode_groups`` if a plotted group would exceed ``max_groups``.
    """
    group_indices, group_names = encode_groups(names, groups, max_groups)
    structure = _get_groups_structure(groups)
    if structure is None and not isinstance(groups, Mapping | pd.Series):
        return group_indices, group_names
    all_names = pd.Index(list(groups.keys())) if structure is None else structure.names
    _, all_group_names = encode_groups(all_names, groups, max_groups)
    if len(set(group_names).intersection(all_group_names)) < len(group_names):
        return group_indices, group_names
    new_indices = np.array([*map(all_group_names.index, group_names), -1])
    return new_indices[group_indices], all_group_names


def format_cluster_label(label: int, stability: Floats | None) -> str:
    """Format a cluster label, followed by its stability if that is given."""
    return str(label) if stability is None else f"{label} ({stability[label]:.0%})"


def get_kept_mask(names: pd.Index, groups: Any) -> Bools | None:
    """Return the mask of the features that ``groups`` keeps; None if not a selector."""
    structure = _get_groups_structure(groups)
    if structure is None or structure.kept is None:
        return None
    return names.isin(structure.names[structure.kept])


def resolve_node_values(
    network: Network, names: pd.Index, values: Any, parameter_name: str
) -> tuple[Floats, str]:
    """Return a float for each node, NaN where it is missing, and a legend title.

    ``values`` is the name of a centrality, or a mapping, Series or sequence of numbers.
    ``parameter_name`` is used in error messages.
    """
    if isinstance(values, str):
        check_option(f"{parameter_name}, if a string,", values, Centrality._fields)
        if values == "degree":  # Avoids computing shortest paths.
            return compute_degrees(network).astype(float), values
        return getattr(compute_centrality(network), values).astype(float), values
    aligned_values = [
        np.nan if _is_missing(value) else value
        for value in _align_to_features(values, names, parameter_name)
    ]
    for name, value in zip(names.tolist(), aligned_values, strict=True):
        if not isinstance(value, Real | Decimal | np.bool_):
            raise ValueError(
                f"{parameter_name} must contain numbers; got {value!r} for {name!r}. "
                "To color by category, use groups."
            )
        if np.isinf(float(value)):
            raise ValueError(
                f"{parameter_name} must be finite; got {value} for {name!r}. Clip the "
                "value, or replace it with NaN."
            )
    node_values = np.array(aligned_values, dtype=float)
    if np.isnan(node_values).all():
        raise ValueError(
            f"{parameter_name} must contain at least one number; got missing values "
            f"for all {len(names)} features."
        )
    title = getattr(values, "name", None)
    return node_values, "value" if title in (None, "") else str(title)


def _align_to_features(values: Any, names: pd.Index, parameter_name: str) -> list[Any]:
    """Return one entry per feature: by name from a mapping or Series, else by index."""
    if isinstance(values, Mapping | pd.Series):
        values_by_name = dict(values.items())
        if not any(name in values_by_name for name in names):
            raise ValueError(
                f"{parameter_name} is indexed by feature name, but contains none of "
                f"the names, such as {names.tolist()[0]!r}. To align by position, pass "
                "a list."
            )
        return [values_by_name.get(name) for name in names]
    is_1d = getattr(values, "ndim", 1) == 1
    is_sequence = is_1d and pd.api.types.is_list_like(values, allow_sets=False)
    if not is_sequence or len(values) != len(names):
        if is_sequence:
            received = f"{len(values)} entries"
        elif hasattr(values, "shape"):
            received = f"shape {values.shape}"
        else:
            received = f"an object of type {type(values).__name__}"
        raise ValueError(
            f"{parameter_name} must be a mapping from feature names, or a sequence "
            f"with one entry for each of the {len(names)} features; got {received}."
        )
    return list(values)


def _get_groups_structure(groups: Any) -> Structure | None:
    """Return the fitted structure of ``groups``, or None if it is not an estimator."""
    # A Series exposes its index labels as attributes, so inspect the type.
    is_estimator = hasattr(type(get_steps(groups)[-1]), "structure")
    return structure_of(groups) if is_estimator else None


def _has_noise_label(categories: pd.Index) -> bool:
    """Return whether -1 means "no cluster", as in ``labels_``, and is not a sign."""
    is_numeric = categories.inferred_type in ("integer", "floating")
    return is_numeric and categories.min() == -1 and 0 in categories


def _is_missing(value: Any) -> bool:
    return value is np.ma.masked or (pd.api.types.is_scalar(value) and pd.isna(value))
