"""Matplotlib artists and legends for the nodes and edges of a graph."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import Normalize, PowerNorm, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from ..structure._network import Network
from ..utils._types import Bools, Floats, Ints
from ._legend import (
    ColorbarSpec,
    LegendSpec,
    Spec,
    build_group_legend,
    make_marker_handle,
)
from ._scales import build_norm, compute_ticks, format_ticks, is_constant_range
from ._style import (
    DIVERGING_CMAP,
    FOREGROUND_COLOR,
    NEGATIVE_COLOR,
    NEUTRAL_COLOR,
    get_group_color,
)

#: The markers of the groups when color encodes a value. A circle means no group.
GROUP_MARKERS = "s^DvPX<p>dh*"
_OUTLINE_COLOR = "#555555"  # Of nodes whose color encodes a value.
_MISSING_COLOR = "#c8c8c8"  # Of nodes whose color value is missing.
_MAX_SIZE_SKEW = 100  # Node sizes switch to an asinh norm above this skew.
_MAX_COLOR_SKEW = 10  # Lower, because colors are harder to distinguish than areas.
_MAX_MEAN_AREA_FRACTION = 0.3  # Of the area range; larger nodes would overlap.

_POSITIVE_COLOR = "#59616b"  # Of edges whose correlation is not negative.
_NEGATIVE_LINESTYLE = (0, (3, 1.6))  # Dashes.
_EDGE_WIDTH_RANGE = (0.7, 3.6)  # In points, from the weakest edge to the strongest.
_EDGE_ALPHA_RANGE = (0.3, 0.7)  # From the weakest edge to the strongest.
_MEDIAN_EDGE_FRACTION = 0.35  # The position of the median edge in those ranges.
_PMFG_EDGES_PER_NODE = 3  # A denser graph gets thinner edges.


class NodeValues(NamedTuple):
    """A float for each node, NaN where it is missing, and a legend title."""

    values: Floats
    title: str

    @property
    def limits(self) -> tuple[float, float]:
        """The minimum and maximum of the values that are not missing."""
        return float(np.nanmin(self.values)), float(np.nanmax(self.values))


@dataclass(frozen=True, eq=False)
class NodeEncoding:
    """The data that the color, shape, size and ring of each node encode."""

    group_indices: Ints
    group_names: list[str]
    kept_mask: Bools | None
    sizes: NodeValues | None
    colors: NodeValues | None

    def sort_by_priority(self, degrees: Ints) -> Ints:
        """Return node indices: kept ones first, then by decreasing size and degree."""
        zeros = np.zeros(len(self.group_indices))
        sizes = zeros if self.sizes is None else self.sizes.values
        is_dropped = zeros if self.kept_mask is None else ~self.kept_mask
        return np.lexsort([-degrees, -sizes, is_dropped])

    def draw_nodes(
        self,
        ax: Axes,
        positions: Floats,
        area_range: tuple[float, float],
        cmap: Any,
        norm: Normalize | None,
    ) -> tuple[PathCollection, list[Spec], LegendSpec]:
        """Draw the nodes, with marker areas in ``area_range``.

        Return the collection, the legends of shapes and colors, and that of sizes.
        """
        areas, size_legend = _compute_areas(self.sizes, *area_range, len(positions))
        collection = ax.scatter(positions[:, 0], positions[:, 1], s=areas, zorder=2)
        linewidth = min(np.sqrt(area_range[0]) / 7, 1)
        specs: list[Spec]
        if self.colors is None:
            specs = [self._set_group_colors(collection)]
            collection.set(edgecolor="white", linewidth=linewidth)
        else:
            specs = [
                self._set_group_markers(collection),
                *_set_value_colors(collection, self.colors, cmap, norm),
            ]
            collection.set(edgecolor=_OUTLINE_COLOR, linewidth=linewidth / 2)
        return collection, specs, size_legend

    def draw_kept_rings(
        self, ax: Axes, positions: Floats, radii: Floats
    ) -> tuple[PathCollection | None, Floats, LegendSpec]:
        """Draw a ring around each kept node.

        Return the rings, the radii of all nodes including rings, and the legend.
        """
        if self.kept_mask is None:
            return None, radii, LegendSpec([])
        # Padding keeps the ring visible around a dark node.
        padding = float(np.clip(np.median(radii) / 2.2, 1, 2.4))
        # The corners of a polygonal marker extend beyond the circle of equal area.
        corner_factor = 1.3 if self.colors and self.group_names else 1
        radii = np.where(self.kept_mask, corner_factor * radii + padding, radii)
        rings = ax.scatter(
            positions[self.kept_mask, 0],
            positions[self.kept_mask, 1],
            s=(2 * radii[self.kept_mask]) ** 2,
            facecolors="white",
            edgecolors=FOREGROUND_COLOR,
            linewidths=padding / 2,
            zorder=1.9,
        )
        handle = make_marker_handle("white", mec=FOREGROUND_COLOR, markersize=7)
        return rings, radii, LegendSpec([(handle, "kept")])

    def _set_group_colors(self, collection: PathCollection) -> LegendSpec:
        """Color the nodes by group, and return the legend."""
        indices, names = self.group_indices, self.group_names
        collection.set_facecolor(
            [get_group_color(index if names else 0) for index in indices]
        )
        return build_group_legend(
            indices, names, lambda index: make_marker_handle(get_group_color(index))
        )

    def _set_group_markers(self, collection: PathCollection) -> LegendSpec:
        """Give the nodes a marker shape by group, and return the legend."""
        markers = [*GROUP_MARKERS[: len(self.group_names)], "o"]
        paths = list(map(_build_equal_area_path, markers))
        collection.set_paths([paths[index] for index in self.group_indices])
        return build_group_legend(
            self.group_indices,
            self.group_names,
            lambda index: make_marker_handle(
                "white", markers[index], mec=_OUTLINE_COLOR
            ),
        )


def _build_equal_area_path(marker: str) -> Path:
    """Build the path of a marker, scaled to the area of the circular marker."""
    style = MarkerStyle(marker)
    path = style.get_path().transformed(style.get_transform())
    if marker == "o":
        return path
    x, y = np.asarray(path.to_polygons()[0]).T
    area = abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2
    return path.transformed(Affine2D().scale(np.sqrt(np.pi / 4 / area)))


def _set_value_colors(
    collection: PathCollection, colors: NodeValues, cmap: Any, norm: Normalize | None
) -> list[Spec]:
    """Color the nodes by value. Return the colorbar and the missing-value legend."""
    vmin, vmax = colors.limits
    has_both_signs = vmin < 0 < vmax
    ticks = None
    if norm is None:
        if has_both_signs:
            vmin, vmax = min(vmin, -vmax), max(vmax, -vmin)
        norm = build_norm(colors.values, vmin, vmax, _MAX_COLOR_SKEW)
        ticks = compute_ticks(norm, vmin, vmax, 5)
    if cmap is None:
        cmap = DIVERGING_CMAP if has_both_signs else "viridis"
    collection.set_array(np.ma.masked_invalid(colors.values))
    collection.set_cmap(colormaps.get_cmap(cmap).with_extremes(bad=_MISSING_COLOR))
    collection.set_norm(deepcopy(norm))  # Autoscaling would modify the user's norm.
    collection.autoscale_None()
    handle = make_marker_handle(_MISSING_COLOR, mec=_OUTLINE_COLOR, mew=0.5)
    return [
        ColorbarSpec(collection, colors.title, ticks),
        LegendSpec([(handle, "no value")] if np.isnan(colors.values).any() else []),
    ]


def _compute_areas(
    sizes: NodeValues | None, min_area: float, max_area: float, n_nodes: int
) -> tuple[Floats, LegendSpec]:
    """Compute marker areas that increase with ``sizes``, and their legend."""
    default_area = min_area + (max_area - min_area) * _MAX_MEAN_AREA_FRACTION / 2
    if sizes is None:
        return np.full(n_nodes, default_area), LegendSpec([])
    vmin, vmax = sizes.limits
    norm = build_norm(sizes.values, vmin, vmax, _MAX_SIZE_SKEW)
    mean_fraction = np.nanmean(norm(sizes.values).data)
    slope = (max_area - min_area) / max(mean_fraction / _MAX_MEAN_AREA_FRACTION, 1)

    def map_to_areas(values: Floats) -> Floats:
        if is_constant_range(vmin, vmax):
            areas = np.full(len(values), default_area)
        else:
            areas = min_area + slope * norm(values).data
        return np.where(np.isnan(values), min_area / 4, areas)

    ticks = compute_ticks(norm, vmin, vmax, 4)
    integer_ticks = ticks[ticks == ticks.round()]
    is_integer = np.array_equal(sizes.values, sizes.values.round(), equal_nan=True)
    if len(integer_ticks) and is_integer:
        ticks = integer_ticks  # Avoids an entry such as a degree of 1.5.
    ticks = ticks[::-1]
    labels = format_ticks(ticks)
    if np.isnan(sizes.values).any():
        ticks = np.append(ticks, np.nan)
        labels.append("no value")
    handles = [
        make_marker_handle(NEUTRAL_COLOR, markersize=diameter, mew=0)
        for diameter in np.sqrt(map_to_areas(ticks))
    ]
    entries = list(zip(handles, labels, strict=True))
    return map_to_areas(sizes.values), LegendSpec(entries, sizes.title)


def draw_edges(
    ax: Axes,
    network: Network,
    positions: Floats,
    spacing_scale: float,
    edge_range: tuple[float, float] | None,
) -> tuple[LineCollection, LegendSpec, LegendSpec]:
    """Draw the edges. Return the collection and the legends of signs and of widths.

    ``spacing_scale``, in (0, 1], makes the edges thinner in a crowded plot.
    """
    values, title = _get_edge_values(network)
    if title == "reliability":
        edge_range = edge_range or (0, 1)
    if edge_range is None:
        norm = _build_edge_norm(values)
    else:
        norm = PowerNorm(1, *edge_range, clip=True)
    vmin, vmax = norm.vmin, norm.vmax
    assert vmin is not None and vmax is not None
    density = max(len(values) / (_PMFG_EDGES_PER_NODE * network.size), 0.5)
    width_scale = min(spacing_scale**0.5 / density**0.35, 1)

    def map_to_styles(values: Floats, is_negative: Bools) -> tuple[Floats, Floats]:
        """Return the RGBA colors and the line widths of edges with these values."""
        fractions = np.full(len(values), _MEDIAN_EDGE_FRACTION)
        if len(values) and not is_constant_range(vmin, vmax):
            fractions = 1 - norm(values) if title == "distance" else norm(values)
        palette = to_rgba_array([_POSITIVE_COLOR, NEGATIVE_COLOR])
        colors = palette[is_negative.astype(int)]
        colors[:, 3] = np.interp(fractions, (0, 1), _EDGE_ALPHA_RANGE)
        colors[is_negative, 3] += 0.3  # Thin dashes need more opacity to be visible.
        return colors, width_scale * np.interp(fractions, (0, 1), _EDGE_WIDTH_RANGE)

    is_negative = network.correlation < 0
    colors, widths = map_to_styles(values, is_negative)
    linestyles = [_NEGATIVE_LINESTYLE if dashed else "-" for dashed in is_negative]
    collection = LineCollection(
        list(positions[np.column_stack([network.source, network.target])]),
        colors=colors,
        linestyles=linestyles or "-",
        linewidths=widths,
        zorder=1,
    )
    ax.add_collection(collection)
    if not len(values):
        return collection, LegendSpec([]), LegendSpec([])

    dashed_handle = Line2D(
        [], [], linestyle=_NEGATIVE_LINESTYLE, color=NEGATIVE_COLOR, linewidth=1.2
    )
    sign_entries = (
        [(dashed_handle, "negative correlation")] if is_negative.any() else []
    )
    ticks = compute_ticks(norm, vmin, vmax, 4)[::-1]
    tick_styles = map_to_styles(ticks, np.zeros(len(ticks), bool))
    handles = [
        Line2D([], [], color=color, linewidth=width, solid_capstyle="butt")
        for color, width in zip(*tick_styles, strict=True)
    ]
    width_entries = list(zip(handles, format_ticks(ticks), strict=True))
    return collection, LegendSpec(sign_entries), LegendSpec(width_entries, title)


def _get_edge_values(network: Network) -> tuple[Floats, str]:
    """Return the values that the edge widths encode, and the legend title."""
    if "reliability" in network.extras:
        return network.extras["reliability"], "reliability"
    if np.isnan(network.correlation).all():
        return network.distance, "distance"
    has_negative = (network.correlation < 0).any()
    return network.strength, "|correlation|" if has_negative else "correlation"


def _build_edge_norm(values: Floats) -> PowerNorm:
    """Build a power norm that maps the median close to ``_MEDIAN_EDGE_FRACTION``."""
    vmin, median, vmax = np.quantile(values, [0, 0.5, 1]) if len(values) else (0, 0, 0)
    gamma = 1.0
    if vmin < median < vmax:
        gamma = np.log(_MEDIAN_EDGE_FRACTION) / np.log((median - vmin) / (vmax - vmin))
    return PowerNorm(np.clip(gamma, 0.5, 2), vmin, vmax, clip=True)
