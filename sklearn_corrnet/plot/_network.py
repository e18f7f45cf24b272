"""The node-link diagram of a fitted network."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from ..structure._network import Network
from ..structure._structure import structure_of
from ..utils._parameters import check_integer, check_option, check_real
from ..utils._types import Floats
from ._axes import Bounds, get_or_create_axes, measure_subplot, set_layout_callback
from ._graph_artists import GROUP_MARKERS, NodeEncoding, NodeValues, draw_edges
from ._graph_layout import (
    compute_degrees,
    compute_force_layout,
    compute_planar_layout,
    extend_layout,
)
from ._legend import LegendColumn
from ._metadata import (
    encode_groups_consistently,
    get_kept_mask,
    resolve_labels,
    resolve_node_values,
)
from ._node_labels import NodeLabels
from ._style import N_COLORS
from ._text import (
    compute_max_fontsize,
    count_fitting_labels,
    measure_text,
    truncate_label,
)

_LAYOUTS = {"force": compute_force_layout, "planar": compute_planar_layout}
_MAX_FULLY_LABELED_NODES = 60  # All nodes of a graph up to this size are labeled.
_N_HUB_LABELS = 25  # The default number of labels in a larger graph.
_MAX_LARGE_FONT_LABELS = 12  # More labels get a smaller font.
_MAX_LABEL_AREA_FRACTION = 0.17  # Of the subplot; more would obscure the graph.
_REFERENCE_SIDE = 500  # In points. Nodes and fonts shrink in a smaller subplot.
_REFERENCE_SPACING = 95  # In points. Nodes and edges shrink if nodes are closer.
_MAX_ASPECT_RATIO = 1.4  # Stretching adds no crossing, and makes space for labels.


class NetworkDisplay:
    """Graph of a filter, with nodes colored and sized by groups or values.

    Create it with ``from_estimator``. Edges are thicker and darker if they are stronger
    or, for a ``BootstrapNetwork``, more reliable. Negative edges are dashed and blue.

    Attributes
    ----------
    positions : DataFrame of shape (n_features, 2)
        The ``x`` and ``y`` of each node. Pass it as ``layout`` to reuse the positions.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    nodes_ : matplotlib PathCollection
    edges_ : matplotlib LineCollection
    kept_marks_ : matplotlib PathCollection or None
        The rings around the features that a selector keeps.
    texts_ : list of matplotlib Text
        The node labels.
    legends_ : list of matplotlib Legend
    colorbar_ : matplotlib Colorbar or None
    """

    def __init__(
        self,
        network: Network,
        positions: pd.DataFrame,
        *,
        captions: list[str],
        nodes: NodeEncoding,
    ) -> None:
        self.network = network
        self.positions = positions
        self.captions = captions
        self.nodes = nodes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        groups: Any = None,
        labels: Any = None,
        color: Any = None,
        size: Any = "degree",
        layout: Any = "force",
        n_names: int | None = None,
        cmap: Any = None,
        norm: Normalize | None = None,
        edge_range: tuple[float, float] | None = None,
        legend: bool = True,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the graph of a fitted filter.

        Parameters
        ----------
        estimator : fitted filter or BootstrapNetwork of a filter
            Or a Pipeline that ends in either.
        groups : mapping, Series, sequence or fitted estimator, optional
            The group of each feature, by name or by position, or the clusters of a
            ``CorrelationClustering``, ``ClusterSelector`` or ``BootstrapNetwork``. The
            20 largest groups get a color or, if ``color`` is given, the 12 largest get
            a marker shape. The features that a selector keeps get a ring.
        labels : mapping, Series or sequence, optional
            The label of each feature, by name or by position.
        color : str, mapping, Series or sequence, optional
            A column of ``centrality()``, or a number for each feature. Values of both
            signs get a diverging colormap centered on 0. Missing values are gray.
        size : str, mapping, Series, sequence or None, default="degree"
            A column of ``centrality()``, or a number for each feature, that determines
            the node areas. Nodes with a missing value are the smallest.
        layout : {"force", "planar"}, mapping or DataFrame, default="force"
            "force" places related nodes together, and draws a tree without crossings.
            "planar" draws a PMFG or TMFG without crossings. A mapping or DataFrame
            gives each node's (x, y); a node without one is placed near its neighbors.
        n_names : int, optional
            The number of nodes to label: kept nodes first, then the largest. By default
            all nodes if there are at most 60, and otherwise 25, as far as they fit.
        cmap : str or matplotlib Colormap, optional
            The colormap for ``color``.
        norm : matplotlib Normalize, optional
            The normalization of ``color``. By default it spans the values, and is
            logarithmic away from 0 if they have large outliers.
        edge_range : tuple of (low, high), optional
            The values of the thinnest and thickest edges. The default is the range of
            the edges' values, or (0, 1) for reliability.
        legend : bool, default=True
            Whether to draw the legends and the colorbar.
        ax : matplotlib Axes, optional
            The Axes to plot on. By default, a new figure is created.

        Returns
        -------
        NetworkDisplay
        """
        structure = structure_of(estimator)
        if structure.network is None and structure.partition is not None:
            raise ValueError(
                "estimator must be a filter, or a Pipeline that ends in one; got "
                f"{estimator!r}. To show clusters or kept features on the graph of a "
                "filter, pass them as groups."
            )
        network, names = structure.require_network(), structure.names
        sizes, colors = (
            None
            if values is None
            else NodeValues(*resolve_node_values(network, names, values, parameter))
            for parameter, values in [("size", size), ("color", color)]
        )
        group_indices, group_names = encode_groups_consistently(
            names, groups, len(GROUP_MARKERS) if colors else N_COLORS
        )
        display = cls(
            network,
            pd.DataFrame(_resolve_layout(network, names, layout), names, ["x", "y"]),
            captions=resolve_labels(names, labels),
            nodes=NodeEncoding(
                group_indices, group_names, get_kept_mask(names, groups), sizes, colors
            ),
        )
        return display.plot(
            ax,
            n_names=n_names,
            cmap=cmap,
            norm=norm,
            edge_range=edge_range,
            legend=legend,
        )

    def plot(
        self,
        ax: Axes | None = None,
        *,
        n_names: int | None = None,
        cmap: Any = None,
        norm: Normalize | None = None,
        edge_range: tuple[float, float] | None = None,
        legend: bool = True,
    ) -> Self:
        """Plot on ``ax`` or a new figure. See ``from_estimator`` for the parameters."""
        check_integer("n_names", n_names, 0, [None])
        _check_scale_parameters(norm, edge_range)
        n_nodes = self.network.size
        positions = self.positions.to_numpy()
        figsize = (9, 6.5) if n_nodes <= _MAX_FULLY_LABELED_NODES else (12, 9)
        ax = get_or_create_axes(ax, figsize)
        ax.set_axis_off()
        ax.set_aspect("auto")
        width, height = measure_subplot(ax)
        side = np.sqrt(width * height)
        subplot_scale = min(side / _REFERENCE_SIDE, 1)
        spacing_scale = min(side / np.sqrt(n_nodes) / _REFERENCE_SPACING, 1)

        self.edges_, sign_legend, width_legend = draw_edges(
            ax, self.network, positions, spacing_scale, edge_range
        )
        min_area = 45 * spacing_scale
        max_area = min_area + 300 * np.sqrt(spacing_scale) * subplot_scale
        self.nodes_, node_specs, size_legend = self.nodes.draw_nodes(
            ax, positions, (min_area, max_area), cmap, norm
        )
        radii = np.sqrt(self.nodes_.get_sizes()) / 2
        self.kept_marks_, radii, kept_legend = self.nodes.draw_kept_rings(
            ax, positions, radii
        )
        specs = [*node_specs, kept_legend, sign_legend, width_legend, size_legend]
        legend_column = LegendColumn(ax, specs if legend else [], width, height)
        node_labels = self._draw_labels(ax, n_names, subplot_scale, width, height)
        viewport = _Viewport(ax, positions, radii, node_labels, legend_column)
        set_layout_callback(ax, self.nodes_, viewport.update_layout)
        self.texts_ = node_labels.texts
        self.legends_ = legend_column.legends
        self.colorbar_ = legend_column.colorbar
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    def _draw_labels(
        self,
        ax: Axes,
        n_names: int | None,
        subplot_scale: float,
        width: float,
        height: float,
    ) -> NodeLabels:
        """Choose the nodes to label and the font size, and create the labels."""
        n_nodes, kept_mask = self.network.size, self.nodes.kept_mask
        n_labels = n_names
        if n_labels is None:
            n_labels = n_nodes if n_nodes <= _MAX_FULLY_LABELED_NODES else _N_HUB_LABELS
        indices = self.nodes.sort_by_priority(compute_degrees(self.network))[:n_labels]
        labels = [self.captions[node] for node in indices]

        max_width = width / 3
        max_fontsize = 10 if len(labels) <= _MAX_LARGE_FONT_LABELS else 8.5
        fitting_fontsize = max(compute_max_fontsize(labels, max_width), 7)
        fontsize = min(1.3 * max_fontsize * subplot_scale, fitting_fontsize)
        fontsize = float(np.clip(fontsize, 6, max_fontsize))
        labels = [truncate_label(label, fontsize, max_width) for label in labels]
        if n_names is None:
            max_area = _MAX_LABEL_AREA_FRACTION * width * height
            n_labels = count_fitting_labels(labels, fontsize, max_area)
        return NodeLabels(
            ax,
            self.positions.to_numpy(),
            np.column_stack([self.network.source, self.network.target]),
            indices[:n_labels],
            labels[:n_labels],
            is_dropped=np.zeros(n_nodes, bool) if kept_mask is None else ~kept_mask,
            fontsize=fontsize,
            hide_overlapping=n_names is None,
        )


class _Viewport:
    """The draw-time layout of a graph: its axis limits, legends and label positions.

    The graph is fitted into the plot area, which is the part of the Axes left of the
    legends, until the user sets the axis limits. Lengths are in points.
    """

    def __init__(
        self,
        ax: Axes,
        positions: Floats,
        radii: Floats,
        node_labels: NodeLabels,
        legend_column: LegendColumn,
    ) -> None:
        self.ax = ax
        self.positions = positions
        self.radii = radii
        self.node_labels = node_labels
        self.legend_column = legend_column
        self._automatic_limits = ax.axis()
        self._cache_key: tuple[float, ...] = ()

    def update_layout(self, width: float, height: float) -> Bounds:
        """Update the layout for a subplot of this size, which the Axes fills."""
        axes_size = np.array([width, height])
        plot_size = np.array([max(width - self.legend_column.width, width / 2), height])
        if self._get_cache_key(axes_size, plot_size) != self._cache_key:
            self.legend_column.set_offset(-self.legend_column.width)
            if self.ax.axis() == self._automatic_limits:
                limits = self._compute_limits(axes_size, plot_size)
                self._automatic_limits = self.ax.axis(limits)
            lower, upper = np.reshape(self.ax.axis(), (2, 2)).T
            centers = (self.positions - lower) / (upper - lower) * axes_size
            self.node_labels.update_positions(centers, self.radii, plot_size, axes_size)
            self._cache_key = self._get_cache_key(axes_size, plot_size)
        return 0, 0, width, height

    def _get_cache_key(self, axes_size: Floats, plot_size: Floats) -> tuple[float, ...]:
        """Return the sizes and axis limits on which the layout depends."""
        return *axes_size.round(1), *plot_size.round(1), *self.ax.axis()

    def _compute_limits(
        self, axes_size: Floats, plot_size: Floats
    ) -> tuple[float, float, float, float]:
        """Compute the axis limits that center the graph in the plot area."""
        margin = np.full(2, self.radii.max() + 2)
        texts = self.node_labels.texts
        if len(texts) == len(self.positions):  # The outermost nodes are labeled too.
            margin += np.median(list(map(measure_text, texts)), axis=0) * [0.4, 1]
        graph_size = np.maximum(plot_size - 2 * margin, 0.7 * plot_size)
        lower, upper = self.positions.min(axis=0), self.positions.max(axis=0)
        units_per_point = (upper - lower) / graph_size
        units_per_point = np.maximum(
            units_per_point, (units_per_point.max() or 1) / _MAX_ASPECT_RATIO
        )
        xmin, ymin = origin = (lower + upper - units_per_point * plot_size) / 2
        xmax, ymax = origin + units_per_point * axes_size
        return xmin, xmax, ymin, ymax


def _check_scale_parameters(norm: Any, edge_range: Any) -> None:
    """Raise a ValueError if ``norm`` or ``edge_range`` is invalid."""
    if not isinstance(norm, Normalize | None):
        raise ValueError(f"norm must be a matplotlib Normalize; got {norm!r}.")
    if edge_range is not None:
        if np.shape(edge_range) != (2,):
            raise ValueError(f"edge_range must be (low, high); got {edge_range!r}.")
        check_real("edge_range[0]", edge_range[0], 0)
        check_real("edge_range[1]", edge_range[1], edge_range[0])


def _resolve_layout(network: Network, names: pd.Index, layout: Any) -> Floats:
    """Convert the ``layout`` parameter to positions of shape (n_nodes, 2)."""
    if isinstance(layout, pd.DataFrame):
        layout = dict(zip(layout.index, layout.to_numpy(), strict=True))
    if not isinstance(layout, Mapping):
        check_option("layout", layout, _LAYOUTS)
        return _LAYOUTS[layout](network)
    positions = np.full((network.size, 2), np.nan)
    for node, name in enumerate(names.tolist()):
        position = np.asarray(layout.get(name, positions[node]), dtype=float)
        if position.shape != (2,) or np.isinf(position).any():
            raise ValueError(
                f"layout must map each node to a finite (x, y); got {layout[name]!r} "
                f"for {name!r}."
            )
        positions[node] = np.nan if np.isnan(position).any() else position
    if np.isnan(positions).all():
        raise ValueError(
            "layout contains no position for any of the features, such as "
            f"{names.tolist()[0]!r}."
        )
    return extend_layout(network, positions)
