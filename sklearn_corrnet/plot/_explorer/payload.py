"""The JSON data that the page draws. page/data.js documents and reads its keys."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import AsinhNorm, Normalize
from scipy.spatial.distance import squareform

from ...cluster._tree import compute_leaf_order
from ...structure._network import Network
from ...utils._types import TIE_DECIMALS, Floats
from .._estimators import (
    build_ordering_linkage,
    compute_color_limit,
    format_times,
    get_measure_name,
)
from .._metadata import encode_groups, resolve_labels, resolve_node_values
from .._scales import build_norm, compute_ticks, format_ticks
from .._style import (
    DIVERGING_CMAP,
    FOREGROUND_COLOR,
    NEGATIVE_COLOR,
    NEUTRAL_COLOR,
    get_group_color,
)
from .coordinates import compute_window_coordinates
from .encoding import (
    MISSING_SENTINEL,
    encode_array,
    encode_row_deltas,
    quantize_correlations,
)
from .sequence import NetworkSequence

#: The page decodes one chunk of consecutive windows at a time. This number of heatmap
#: cells is decoded without a noticeable delay.
_MAX_CELLS_PER_CHUNK = 1_000_000
#: Limits the chunks of a network with few features.
_MAX_WINDOWS_PER_CHUNK = 64
#: The width levels of the weakest, the median and the strongest edge. The median is
#: below the midpoint, so that strong edges stand out.
_EDGE_WIDTH_LEVELS = (0, 95, 255)


def build_payload(
    sequence: NetworkSequence, *, groups: Any, labels: Any, color: Any, size: Any
) -> dict[str, Any]:
    """Return the page's data as a JSON-serializable dict.

    The keyword arguments are those of ``explore``.
    """
    return {
        **_serialize_nodes(sequence.feature_names, groups, labels),
        **_serialize_node_attributes(sequence, color, size),
        **_serialize_windows(sequence),
        **_serialize_summary(sequence.summary),
        "colors": {
            "foreground": FOREGROUND_COLOR,
            "neutral": NEUTRAL_COLOR,
            "negative": NEGATIVE_COLOR,
        },
        "heatmapColormap": _sample_colormap(DIVERGING_CMAP),
    }


def _serialize_nodes(names: pd.Index, groups: Any, labels: Any) -> dict[str, Any]:
    """Serialize the name, label and group of each node, and the groups' colors."""
    node_groups, group_names = encode_groups(names, groups)
    return {
        "names": resolve_labels(names, None),
        "labels": resolve_labels(names, labels),
        "nodeGroups": node_groups.tolist(),
        "groupNames": group_names,
        "groupColors": [
            get_group_color(group) for group in range(max(len(group_names), 1))
        ],
    }


def _serialize_node_attributes(
    sequence: NetworkSequence, color: Any, size: Any
) -> dict[str, Any]:
    """Serialize the centralities, and the values and scales of node color and size."""
    attributes = list(sequence.collect_centralities().items())
    result: dict[str, Any] = {"nCentralities": len(attributes)}
    for parameter, argument, serialize_scale in [
        ("color", color, _serialize_color_scale),
        ("size", size, _serialize_size_scale),
    ]:
        if argument is None:
            continue
        attribute_names = [name for name, _ in attributes]
        if isinstance(argument, str) and argument in attribute_names:
            index = attribute_names.index(argument)
        else:
            values, name = resolve_node_values(
                sequence.last_network, sequence.feature_names, argument, parameter
            )
            index = len(attributes)
            attributes.append((parameter if name == "value" else name, values[None]))
        scale = serialize_scale(attributes[index][1])
        result[f"{parameter}Scale"] = {"attributeIndex": index} | scale
    result["nodeAttributes"] = [
        {"name": name, "values": encode_array(values, "float64")}
        for name, values in attributes
    ]
    return result


def _serialize_size_scale(values: Floats) -> dict[str, Any]:
    """Serialize the scale of the node sizes, which spans the range of ``values``."""
    return _serialize_scale(values, np.nanmin(values), np.nanmax(values), max_skew=100)


def _serialize_color_scale(values: Floats) -> dict[str, Any]:
    """Serialize the scale of the node colors, centered on 0 if both signs occur."""
    vmin, vmax, colormap = np.nanmin(values), np.nanmax(values), "viridis"
    if vmin < 0 < vmax:
        vmin, vmax, colormap = min(vmin, -vmax), max(vmax, -vmin), DIVERGING_CMAP
    scale = _serialize_scale(values, vmin, vmax, max_skew=10)
    return scale | {"colormap": _sample_colormap(colormap)}


def _serialize_scale(
    values: Floats, vmin: float, vmax: float, max_skew: float
) -> dict[str, Any]:
    """Serialize ``values`` normalized to [0, 1], on one scale for all windows.

    The scale is logarithmic if the largest magnitude exceeds ``max_skew`` times the
    upper quartile of the magnitudes.
    """
    vmin, vmax = float(vmin), float(vmax)
    norm = build_norm(values, vmin, vmax, max_skew)
    # A finer resolution would not be visible, and would compress less.
    normalized = np.round(norm(values.ravel()).data * 256) / 256
    return {
        "values": encode_array(normalized, "float32"),
        "min": vmin,
        "max": vmax,
        "isLogarithmic": isinstance(norm, AsinhNorm),
    }


def _sample_colormap(name: str) -> list[list[int]]:
    """Return 255 RGB triples of a colormap. The odd count includes its exact center."""
    return colormaps[name](np.linspace(0, 1, 255), bytes=True)[:, :3].tolist()


def _serialize_windows(sequence: NetworkSequence) -> dict[str, Any]:
    """Serialize the edges, heatmap cells and node coordinates of all windows."""
    n_features, n_windows = len(sequence.feature_names), len(sequence.edge_counts)
    max_strength = np.fmax.reduce(np.abs(sequence.edge_correlations), initial=0)
    decimals = 4 if 0 < max_strength < 0.1 else 3

    networks, cells, max_color_value = [], [], 0.0
    # The mean matrix over all windows determines the order of the heatmap.
    mean_matrix = np.zeros((n_features, n_features))
    valid_counts = np.zeros((n_features, n_features), np.int32)
    for structure, matrix in sequence.iter_windows():
        network = structure.require_network()
        networks.append(network)
        if matrix is None:
            matrix = structure.correlations()
        else:
            condensed = squareform(matrix, checks=False)
            cells.append(quantize_correlations(condensed, decimals))
        is_valid = ~np.isnan(matrix)
        np.add(mean_matrix, matrix, out=mean_matrix, where=is_valid)
        valid_counts += is_valid
        if len(network.source) or n_windows == 1:
            max_color_value = max(
                max_color_value, compute_color_limit(matrix, structure)
            )
    mean_matrix /= np.maximum(valid_counts, 1)
    heatmap_order = compute_leaf_order(build_ordering_linkage(mean_matrix, structure))[
        0
    ]

    has_correlations = structure.settings.distance != "precomputed"
    width_scale = _EdgeWidthScale(networks, has_correlations)
    coordinates, aspect_ratio = _fit_unit_square(compute_window_coordinates(networks))

    windows_per_chunk = _MAX_CELLS_PER_CHUNK // (n_features**2 // 2 + 1)
    windows_per_chunk = max(1, min(windows_per_chunk, _MAX_WINDOWS_PER_CHUNK))
    chunks = []
    for start in range(0, n_windows, windows_per_chunk):
        window_slice = slice(start, start + windows_per_chunk)
        chunk = _serialize_edges(networks[window_slice], width_scale, decimals)
        chunk["coordinates"] = encode_array(coordinates[window_slice], "float32")
        if cells:
            chunk["cells"] = encode_row_deltas(cells[window_slice])
        chunks.append(chunk)

    return {
        "measureName": get_measure_name(structure) if has_correlations else "distance",
        "hasCorrelations": has_correlations,
        "isSigned": has_correlations and getattr(structure.measure, "is_signed", True),
        "decimals": decimals,
        "missingSentinel": MISSING_SENTINEL,
        "colorLimit": max_color_value or 1.0,
        "heatmapOrder": heatmap_order.tolist(),
        "aspectRatio": aspect_ratio,
        "widthLegend": width_scale.get_legend_entries(),
        "windowsPerChunk": windows_per_chunk,
        "chunks": chunks,
    }


def _fit_unit_square(coordinates: Floats) -> tuple[Floats, float]:
    """Scale coordinates of shape (n_windows, n_nodes, 2) into the unit square.

    Also returns the width-to-height ratio at which the square is undistorted. The
    shorter axis is padded to keep that ratio between 0.5 and 2.
    """
    minimum, extent = coordinates.min(axis=(0, 1)), np.ptp(coordinates, axis=(0, 1))
    padded_extent = np.maximum(extent, extent.max() / 2 or 1)
    scaled = (coordinates - minimum + (padded_extent - extent) / 2) / padded_extent
    return scaled, padded_extent[0] / padded_extent[1]


class _EdgeWidthScale:
    """Maps the strength of an edge to a width level from 0 to 255, in all windows."""

    def __init__(self, networks: list[Network], has_correlations: bool) -> None:
        self._has_correlations = has_correlations
        strengths = np.concatenate(list(map(self.get_strengths, networks)))
        self._has_edges = len(strengths) > 0
        self._quantiles = np.quantile(strengths if self._has_edges else 0, [0, 0.5, 1])

    def get_strengths(self, network: Network) -> Floats:
        """Return abs(correlation) per edge, or -distance for precomputed distances."""
        if self._has_correlations:
            # Rounding keeps floating-point error from breaking ties.
            return network.strength.round(TIE_DECIMALS)
        return -network.distance

    def compute_levels(self, strengths: Floats) -> Floats:
        """Return the width level of each strength, by linear interpolation."""
        return np.interp(strengths, self._quantiles, _EDGE_WIDTH_LEVELS).round()

    def get_legend_entries(self) -> list[tuple[str, float]]:
        """Return up to four round strengths or distances, as (text, width level)."""
        if not self._has_edges:
            return []
        vmin, _, vmax = self._quantiles
        ticks = compute_ticks(Normalize(vmin, vmax), vmin, vmax, 4)
        texts = format_ticks(np.abs(ticks))
        return list(zip(texts, self.compute_levels(ticks), strict=True))


def _serialize_edges(
    networks: list[Network], width_scale: _EdgeWidthScale, decimals: int
) -> dict[str, Any]:
    """Serialize the edges of a chunk, sorted by window and by decreasing strength."""
    union, n_nodes = Network.side_by_side(networks), networks[0].size
    strengths = width_scale.get_strengths(union)
    order = np.lexsort([-strengths, union.source // n_nodes])
    correlations = union.correlation[order]
    attributes = {
        name: np.concatenate([network.extras[name] for network in networks])
        for name in networks[0].extras
    }
    edge_counts = [len(network.source) for network in networks]
    return {
        "edgeOffsets": np.cumsum([0, *edge_counts]).tolist(),
        "edges": {
            "source": encode_array(union.source[order] % n_nodes, "uint16"),
            "target": encode_array(union.target[order] % n_nodes, "uint16"),
            "quantized": encode_array(
                quantize_correlations(correlations, decimals), "int16"
            ),
            "isNegative": encode_array(correlations < 0, "uint8"),
            "widthLevel": encode_array(
                width_scale.compute_levels(strengths[order]), "uint8"
            ),
        },
        "edgeAttributes": {
            str(name): encode_array(values[order], "float64")
            for name, values in attributes.items()
            if values.dtype.kind in "biuf"
        },
    }


def _serialize_summary(summary: pd.DataFrame | None) -> dict[str, Any]:
    """Serialize the window times and the numeric columns of a rolling ``summary_``."""
    if summary is None:
        return {"times": [], "summarySeries": []}
    numeric = summary.convert_dtypes().select_dtypes(["number", "bool"])
    return {
        "times": format_times(summary.index),
        "summarySeries": [
            {"name": str(name), "values": encode_array(values.astype(float), "float64")}
            for name, values in numeric.items()
        ],
    }
