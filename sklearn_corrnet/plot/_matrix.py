"""The heatmap of a correlation matrix."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.transforms import blended_transform_factory

from ..cluster._tree import compute_leaf_order
from ..structure._structure import structure_of
from ..utils._labels import group_indices_by_label
from ..utils._parameters import check_real
from ..utils._types import Bools, Data, Floats, Ints
from ._axes import (
    Bounds,
    build_points_transform,
    get_or_create_axes,
    measure_subplot,
    set_layout_callback,
)
from ._estimators import (
    build_ordering_linkage,
    compute_color_limit,
    compute_estimator_correlations,
    get_measure_name,
    get_reliability_matrix,
)
from ._legend import (
    ColorbarSpec,
    LegendColumn,
    LegendSpec,
    Spec,
    build_group_legend,
    make_marker_handle,
)
from ._metadata import encode_groups_consistently, get_kept_mask, resolve_labels
from ._scales import compute_ticks
from ._style import DIVERGING_CMAP, FOREGROUND_COLOR, get_group_color
from ._tree_artists import (
    ClusterAnnotations,
    build_kept_legend,
    draw_dendrogram,
    draw_kept_markers,
    measure_leaf_labels,
    set_leaf_labels,
)

_MAX_ANNOTATED_FEATURES = 15  # Cell values are shown by default up to this size.
_FRACTION_CMAP = "YlGnBu"  # For reliability and co-occurrence.
_UNDEFINED_COLOR = "#dddddd"  # For NaN cells.
_ANNOTATION_WIDTH = 32  # In points, reserved for cluster labels and kept markers.
_STABILITY_WIDTH = 25  # In points, reserved for the stability percentages.

# These widths are fractions of the side of the largest square beside the legends.
_DENDROGRAM_FRACTION = 0.13
_STRIP_FRACTION = 0.022
_SPACING_FRACTION = 0.005
_LABEL_FRACTION = 0.27


class CorrelationMatrixDisplay:
    """Heatmap of correlations in dendrogram order, with the clusters outlined.

    Create it with ``from_estimator``. Undefined correlations are gray.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    dendrogram_ax_ : matplotlib Axes
    im_ : matplotlib AxesImage
        The heatmap.
    strip_ : matplotlib AxesImage or None
        The color strip that shows the group of each row.
    texts_ : list of matplotlib Text
        The cell values that are drawn.
    cluster_texts_ : list of matplotlib Text
        The cluster labels that are drawn.
    kept_marks_ : matplotlib Line2D or None
        The markers of the features that a selector keeps.
    legends_ : list of matplotlib Legend
    colorbar_ : matplotlib Colorbar or None
    """

    def __init__(
        self,
        matrix: Floats,
        linkage_matrix: Floats,
        *,
        captions: list[str],
        clusters: Ints,
        title: str,
        groups: Ints | None = None,
        group_names: Sequence[str] = (),
        kept: Bools | None = None,
        stability: Floats | None = None,
        is_share: bool = False,
    ) -> None:
        self.matrix = matrix
        self.linkage_matrix = linkage_matrix
        self.captions = captions
        self.clusters = clusters
        self.title = title
        self.groups = groups
        self.group_names = list(group_names)
        self.kept = kept
        self.stability = stability
        self.is_share = is_share

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data | None = None,
        *,
        sample_weight: Data = None,
        groups: Any = None,
        labels: Any = None,
        limit: float | None = None,
        show_values: bool | None = None,
        legend: bool = True,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the correlation matrix under the measure of a fitted estimator.

        Parameters
        ----------
        estimator : fitted clusterer, selector, filter or PartialCorrelation
            Or a ``BootstrapNetwork``, or a Pipeline that ends in one of these. A
            clusterer or selector provides the dendrogram and the outlines; otherwise
            the features are ordered by Ward linkage. Kept features are marked.
        X : array-like or DataFrame of shape (n_samples, n_features), optional
            The data; required for a clusterer or selector. Without it, a filter shows
            its edges, a ``PartialCorrelation`` its fitted matrix, and a
            ``BootstrapNetwork`` its edge reliability or its ``co_occurrence_``.
        sample_weight : array-like of shape (n_samples,), optional
            The weights of the samples in ``X``.
        groups : mapping, Series, sequence or fitted estimator, optional
            The group of each feature, as for ``NetworkDisplay``, shown in a color strip
            beside the rows. By default, the strip shows the estimator's clusters.
        labels : mapping, Series or sequence, optional
            The label of each feature, by name or by position.
        limit : float, optional
            The color scale is ``[-limit, limit]``, or ``[0, limit]`` for reliability
            and co-occurrence. The default is 1 or, for partial correlations, the
            largest absolute off-diagonal value.
        show_values : bool, optional
            Whether to show the cell values. By default, they are shown for up to 15
            features if they fit.
        legend : bool, default=True
            Whether to draw the legends and the colorbar.
        ax : matplotlib Axes, optional
            The Axes to plot on. By default, a new figure is created.

        Returns
        -------
        CorrelationMatrixDisplay
        """
        if X is None and sample_weight is not None:
            raise ValueError(
                "sample_weight applies to the samples of X, but X is None. Pass X too."
            )
        structure = structure_of(estimator)
        names, partition = structure.names, structure.partition
        reliability = get_reliability_matrix(structure) if X is None else None
        if reliability is None:
            matrix = compute_estimator_correlations(estimator, X, sample_weight)
            title = get_measure_name(structure)
            default_limit = compute_color_limit(matrix, structure)
        else:
            matrix = reliability
            title = "co-occurrence" if structure.network is None else "reliability"
            default_limit = 1.0
        if partition is not None and partition.tree is not None:
            linkage_matrix = partition.tree
            clusters = partition.labels
        else:
            linkage_matrix = build_ordering_linkage(matrix, structure)
            clusters = np.full(len(matrix), -1)
        group_indices, group_names = encode_groups_consistently(names, groups)
        kept_mask = structure.kept
        display = cls(
            matrix,
            linkage_matrix,
            captions=resolve_labels(names, labels),
            clusters=clusters,
            title=title,
            groups=None if groups is None else group_indices,
            group_names=group_names,
            kept=get_kept_mask(names, groups) if kept_mask is None else kept_mask,
            stability=structure.stability,
            is_share=reliability is not None,
        )
        limit = default_limit if limit is None else limit
        return display.plot(ax, limit=limit, show_values=show_values, legend=legend)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        limit: float = 1.0,
        show_values: bool | None = None,
        legend: bool = True,
    ) -> Self:
        """Plot on ``ax`` or a new figure. See ``from_estimator`` for the parameters."""
        check_real("limit", limit, 1e-12, 1)
        n_features = len(self.captions)
        order = compute_leaf_order(self.linkage_matrix)[0]
        kept_mask = None if self.kept is None else self.kept[order]
        ax = get_or_create_axes(ax, (8.5, 6) if n_features <= 10 else (11, 8.2))
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
        ax.yaxis.tick_right()
        width, height = measure_subplot(ax)

        cmap = colormaps[_FRACTION_CMAP if self.is_share else DIVERGING_CMAP]
        self.im_ = ax.imshow(
            self.matrix[np.ix_(order, order)],
            cmap=cmap.with_extremes(bad=_UNDEFINED_COLOR),
            norm=Normalize(0 if self.is_share else -limit, limit),
        )
        specs = self._build_legend_specs(kept_mask) if legend else []
        legend_column = LegendColumn(ax, specs, 0.8 * width, height)
        max_side = min(width - legend_column.width, height)
        left_margin = self._draw_side_panels(ax, order, max_side)

        reserved_width = left_margin + legend_column.width + _ANNOTATION_WIDTH
        if self.stability is not None:
            reserved_width += _STABILITY_WIDTH
        side = _fit_tick_labels(
            ax,
            [self.captions[feature] for feature in order],
            kept_mask,
            partial(_compute_side_length, ax, reserved_width, width, height),
            _LABEL_FRACTION * max_side,
        )
        cell_size = side / n_features
        self.kept_marks_ = draw_kept_markers(ax, kept_mask, side)
        cluster_labels = self.clusters[order]
        annotations = ClusterAnnotations(
            self.dendrogram_ax_,
            cluster_labels,
            self.stability,
            side,
            use_colors=self.groups is None,
        )
        _draw_cluster_outlines(ax, cluster_labels, cell_size)
        if show_values is None:
            show_values = n_features <= _MAX_ANNOTATED_FEATURES and cell_size >= 14
        self.texts_ = self._annotate_cells(ax, limit, cell_size) if show_values else []

        left_margin += annotations.width
        set_layout_callback(
            ax, self.im_, partial(_update_layout, ax, left_margin, legend_column)
        )
        self.cluster_texts_ = annotations.texts
        self.legends_ = legend_column.legends
        self.colorbar_ = legend_column.colorbar
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    def _build_legend_specs(self, kept_mask: Bools | None) -> list[Spec]:
        """Build the colorbar, and the legends of the groups and the kept features."""
        ticks = compute_ticks(Normalize(), *self.im_.get_clim(), 5)
        group_legend = LegendSpec([])
        if self.groups is not None:
            group_legend = build_group_legend(
                self.groups,
                self.group_names,
                lambda index: make_marker_handle(get_group_color(index), "s"),
            )
        colorbar = ColorbarSpec(self.im_, self.title, ticks)
        return [colorbar, group_legend, build_kept_legend(kept_mask)]

    def _draw_side_panels(self, ax: Axes, order: Ints, max_side: float) -> float:
        """Draw the color strip and the dendrogram on the left; return their width."""
        transform = blended_transform_factory(
            build_points_transform(ax, 0, 0), ax.transAxes
        )
        groups = self.clusters if self.groups is None else self.groups
        self.strip_ = None
        width = 0.0
        if (groups >= 0).any():
            width = (_SPACING_FRACTION + _STRIP_FRACTION) * max_side
            strip_ax = ax.inset_axes(
                (-width, 0, _STRIP_FRACTION * max_side, 1), transform=transform
            )
            colors = to_rgba_array([get_group_color(index) for index in groups[order]])
            self.strip_ = strip_ax.imshow(
                colors[:, None], aspect="auto", interpolation="nearest"
            )
            strip_ax.set_axis_off()
        width += (_SPACING_FRACTION + _DENDROGRAM_FRACTION) * max_side
        self.dendrogram_ax_ = ax.inset_axes(
            (-width, 0, _DENDROGRAM_FRACTION * max_side, 1), transform=transform
        )
        # If the strip shows other groups, colored branches would be ambiguous.
        clusters = self.clusters if self.groups is None else np.full(len(order), -1)
        draw_dendrogram(self.dendrogram_ax_, self.linkage_matrix, clusters)
        self.dendrogram_ax_.invert_xaxis()
        self.dendrogram_ax_.set_axis_off()
        return width

    def _annotate_cells(self, ax: Axes, limit: float, cell_size: float) -> list[Text]:
        """Draw the value of each cell that is not NaN, in a contrasting color."""
        values = np.asarray(self.im_.get_array())
        is_dark = np.abs(values) > 0.6 * limit
        return [
            ax.text(
                column,
                row,
                f"{values[row, column]:z.2f}",
                color="white" if is_dark[row, column] else FOREGROUND_COLOR,
                ha="center",
                va="center",
                fontsize=min(9, cell_size / 3.1),
                in_layout=False,
            )
            for row, column in np.argwhere(~np.isnan(values))
        ]


def _fit_tick_labels(
    ax: Axes,
    labels: list[str],
    kept_mask: Bools | None,
    compute_side: Callable[[], float],
    max_width: float,
) -> float:
    """Label the rows and columns, and return the resulting side of the heatmap.

    The side determines the font size, and the labels reduce the side, so this iterates
    until the labels leave at least the side for which they were sized.
    """
    assumed_side = compute_side()
    while True:
        for axis in ax.xaxis, ax.yaxis:
            set_leaf_labels(axis, labels, kept_mask, assumed_side, max_width)
        if (side := compute_side()) >= assumed_side:
            return side
        assumed_side = max(side, 0.9 * assumed_side)


def _draw_cluster_outlines(ax: Axes, cluster_labels: Ints, cell_size: float) -> None:
    """Draw a square around the diagonal block of each cluster."""
    for members in group_indices_by_label(cluster_labels):
        start = members[0] - 0.5
        outline = Rectangle(
            (start, start),
            len(members),
            len(members),
            # A thick outline would cover a small cluster.
            linewidth=min(1.2, len(members) * cell_size / 6),
            fill=False,
            edgecolor=FOREGROUND_COLOR,
            clip_on=False,
            in_layout=False,
        )
        ax.add_patch(outline)


def _compute_side_length(
    ax: Axes, reserved_width: float, width: float, height: float
) -> float:
    """Compute the side of the largest heatmap that fits a subplot with its labels."""
    max_width = width - reserved_width - measure_leaf_labels(ax.yaxis)
    max_height = height - measure_leaf_labels(ax.xaxis)
    return max(min(max_width, max_height), min(width, height) / 10)


def _update_layout(
    ax: Axes,
    left_margin: float,
    legend_column: LegendColumn,
    width: float,
    height: float,
) -> Bounds:
    """Position the legends, and return the bounds that center the plot in a subplot."""
    right_margin = measure_leaf_labels(ax.yaxis)
    bottom_margin = measure_leaf_labels(ax.xaxis)
    side = _compute_side_length(ax, left_margin + legend_column.width, width, height)
    unused_width = width - left_margin - side - right_margin - legend_column.width
    legend_column.set_offset(right_margin, -bottom_margin / 2)
    x = unused_width / 2 + left_margin
    y = (height - side + bottom_margin) / 2
    return x, y, side, side
