"""Matplotlib artists for a dendrogram: branches, cluster labels and leaf labels.

The dendrogram and the heatmap share them. Lengths are in points.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from ..cluster._tree import compute_leaf_order
from ..utils._labels import group_indices_by_label
from ..utils._types import Bools, Floats, Ints
from ._legend import LegendSpec, make_marker_handle
from ._metadata import format_cluster_label
from ._style import DROPPED_COLOR, FOREGROUND_COLOR, PLAIN_TEXT, get_group_color
from ._text import (
    LINE_HEIGHT,
    compute_max_fontsize,
    measure_max_width,
    select_spaced_indices,
    truncate_label,
)

_PAD = 3.0  # Between the Axes and its labels or markers.
_GRAY = "#777777"  # Of branches that join clusters, and of uncolored bands.
_MAX_FONT_SIZE = 9  # Of leaf labels.
_MIN_FONT_SIZE = 4  # Below this, only the kept leaves are labeled.
_FALLBACK_FONT_SIZE = 7  # Of leaf labels that are truncated or subsampled.
_KEPT_MARKER_SIZE = 5.0  # The maximum diameter.


def draw_dendrogram(
    ax: Axes, linkage_matrix: Floats, cluster_labels: Ints
) -> LineCollection:
    """Draw the branches, colored by cluster, with the leaves top to bottom at x = 0.

    Unlike SciPy's ``dendrogram``, this is not recursive, so it can draw long chains.
    """
    n_leaves = len(cluster_labels)
    node_y = compute_leaf_order(linkage_matrix)[1].astype(float)
    node_x = np.concatenate([np.zeros(n_leaves), linkage_matrix[:, 2]])
    node_labels = cluster_labels.tolist()
    children = linkage_matrix[:, :2].astype(int).tolist()
    segments = []
    for node, (left_child, right_child) in enumerate(children, n_leaves):
        node_y[node] = (node_y[left_child] + node_y[right_child]) / 2
        is_one_cluster = node_labels[left_child] == node_labels[right_child]
        node_labels.append(node_labels[left_child] if is_one_cluster else -1)
        x = node_x[[left_child, node, node, right_child]]
        y = node_y[[left_child, left_child, right_child, right_child]]
        segments.append(np.column_stack([x, y]))
    colors = [
        _GRAY if label < 0 else get_group_color(label)
        for label in node_labels[n_leaves:]
    ]
    branches = LineCollection(
        segments, colors=colors, linewidths=1.3 if n_leaves < 100 else 0.6
    )
    ax.add_collection(branches)
    ax.set(xlim=(0, 1.03 * node_x.max() or 1), ylim=(n_leaves - 0.5, -0.5))
    return branches


class ClusterAnnotations:
    """A band behind each cluster of a dendrogram, and its label beyond the root.

    ``cluster_labels`` is in leaf order, and ``height`` is that of the Axes. Where
    labels would overlap, only the larger cluster is annotated. If not ``use_colors``,
    the bands alternate between white and gray.
    """

    def __init__(
        self,
        ax: Axes,
        cluster_labels: Ints,
        stability: Floats | None,
        height: float,
        use_colors: bool = True,
    ) -> None:
        row_height = height / len(cluster_labels)
        members = group_indices_by_label(cluster_labels)
        self._ax = ax
        self._direction = -1 if ax.xaxis_inverted() else 1
        self._fontsize = float(np.clip(height / max(len(members), 28) / 1.3, 6, 9))

        labels = np.flatnonzero([len(rows) for rows in members])
        sizes = np.array([len(members[label]) for label in labels])
        centers = np.array([members[label].mean() for label in labels])
        largest_first = np.argsort(-sizes, kind="stable")
        selected = select_spaced_indices(
            centers * row_height, largest_first, 1.15 * self._fontsize
        )
        labels, sizes, centers = labels[selected], sizes[selected], centers[selected]
        self.texts = [
            self._add_text(format_cluster_label(label, stability), center)
            for label, center in zip(labels.tolist(), centers, strict=True)
        ]

        tops, bottoms = centers - 0.5 * sizes, centers + 0.5 * sizes
        if use_colors:
            colors = [get_group_color(label) for label in labels.tolist()]
        else:
            ranks = tops.argsort().argsort()
            colors = [_GRAY if rank % 2 else "white" for rank in ranks]
        for top, bottom, color in zip(tops, bottoms, colors, strict=True):
            ax.axhspan(top, bottom, color=color, alpha=0.13, linewidth=0, zorder=0)
        if self.texts:
            title = "cluster" if stability is None else "cluster (stability)"
            center = (len(cluster_labels) - 1) / 2
            offset = measure_max_width(self.texts) + _PAD
            self._add_text(title, center, offset).set_rotation(90)

    @property
    def width(self) -> float:
        """The width of the labels and their rotated title, outside the Axes."""
        if not self.texts:
            return 0.0
        return measure_max_width(self.texts) + LINE_HEIGHT * self._fontsize + 2 * _PAD

    def _add_text(self, string: str, row: float, offset: float = 0) -> Text:
        """Add a text at ``row``, ``offset`` outside the root's side of the Axes."""
        return self._ax.annotate(
            string,
            (max(self._direction, 0), row),
            (self._direction * (_PAD + offset), 0),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            ha="left" if self._direction > 0 else "right",
            va="center",
            fontsize=self._fontsize,
            color=FOREGROUND_COLOR,
            in_layout=False,
        )


def set_leaf_labels(
    axis: Axis,
    labels: list[str],
    kept_mask: Bools | None,
    axis_length: float,
    max_width: float,
) -> None:
    """Set a tick label, at most ``max_width`` wide, for each leaf.

    If the font would be illegible, label only the kept leaves, or none.
    """
    spacing = axis_length / len(labels)
    indices: Ints = np.arange(len(labels))
    max_fontsize = max(compute_max_fontsize(labels, max_width), _FALLBACK_FONT_SIZE)
    fontsize = min(_MAX_FONT_SIZE, 0.9 * spacing, max_fontsize)
    if fontsize < _MIN_FONT_SIZE:
        fontsize = _FALLBACK_FONT_SIZE
        candidates = indices[:0] if kept_mask is None else indices[kept_mask]
        indices = select_spaced_indices(indices * spacing, candidates, 1.3 * fontsize)
        if 2 * len(indices) < len(candidates):  # They could be mistaken for all.
            indices = indices[:0]
    axis.set_ticks(
        indices,
        [truncate_label(labels[index], fontsize, max_width) for index in indices],
        fontsize=fontsize,
        rotation=90 if axis is axis.axes.xaxis else 0,
        **PLAIN_TEXT,
    )
    axis.set_tick_params(length=0, pad=_PAD)
    if kept_mask is not None:
        texts = axis.get_ticklabels()
        for text, is_kept in zip(texts, kept_mask[indices], strict=True):
            text.set(
                color=FOREGROUND_COLOR if is_kept else DROPPED_COLOR,
                fontweight="bold" if is_kept else "normal",
            )


def measure_leaf_labels(axis: Axis) -> float:
    """Return how far the tick labels, with their padding, extend from the axis."""
    padding: float = axis.get_tick_params().get("pad", _PAD)
    return measure_max_width(axis.get_ticklabels()) + padding


def draw_kept_markers(
    ax: Axes, kept_mask: Bools | None, height: float
) -> Line2D | None:
    """Draw a marker between each kept leaf and its label, if there is a mask."""
    if kept_mask is None:
        return None
    is_on_right = ax.yaxis.get_ticks_position() == "right"
    rows = np.flatnonzero(kept_mask)
    offset = (_PAD + _KEPT_MARKER_SIZE / 2) * (1 if is_on_right else -1)
    figure = ax.get_figure(root=True)
    # Markers that would overlap are shrunk, so that their density remains visible.
    diameter = np.clip(0.7 * height / len(kept_mask), 2.5, _KEPT_MARKER_SIZE)
    diameter = min(diameter, max(height / max(len(rows), 1) / 1.5, 0.6))
    markers = Line2D(
        np.full(len(rows), float(is_on_right)),
        rows,
        linestyle="",
        marker="o",
        markersize=float(diameter),
        markeredgewidth=0,
        color=FOREGROUND_COLOR,
        transform=offset_copy(ax.get_yaxis_transform(), figure, offset / 72),
        clip_on=False,
        in_layout=False,
    )
    ax.add_artist(markers)
    ax.yaxis.set_tick_params(pad=2 * _PAD + _KEPT_MARKER_SIZE)
    return markers


def build_kept_legend(kept_mask: Bools | None) -> LegendSpec:
    """Build the legend of the kept leaves' markers; it is empty without a mask."""
    handle = make_marker_handle(FOREGROUND_COLOR, markersize=_KEPT_MARKER_SIZE)
    return LegendSpec([] if kept_mask is None else [(handle, "kept")])
