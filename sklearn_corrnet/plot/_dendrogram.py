"""The dendrogram of a hierarchical clustering."""

from functools import partial
from typing import Any, Self

from matplotlib.axes import Axes

from ..cluster._tree import compute_leaf_order
from ..structure._structure import structure_of
from ..utils._types import Bools, Floats, Ints
from ._axes import Bounds, get_or_create_axes, measure_subplot, set_layout_callback
from ._legend import LegendColumn
from ._metadata import resolve_labels
from ._style import FOREGROUND_COLOR
from ._tree_artists import (
    ClusterAnnotations,
    build_kept_legend,
    draw_dendrogram,
    draw_kept_markers,
    measure_leaf_labels,
    set_leaf_labels,
)

_DISTANCE_LABELS = {
    "mantegna": "Mantegna distance √(2(1 − r))",  # noqa: RUF001
    "linear": "linear distance 1 − r",  # noqa: RUF001
    "absolute": "absolute distance 1 − |r|",  # noqa: RUF001
    "squared": "unexplained variance 1 − r²",  # noqa: RUF001
    "precomputed": "distance",
}


class DendrogramDisplay:
    """Dendrogram of a clusterer, with colored and labeled clusters and the cut height.

    Create it with ``from_estimator``.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    branches_ : matplotlib LineCollection
    cut_line_ : matplotlib Line2D or None
        The line at the cut height.
    cluster_texts_ : list of matplotlib Text
        The cluster labels that are drawn.
    kept_marks_ : matplotlib Line2D or None
        The markers of the features that a selector keeps.
    """

    def __init__(
        self,
        linkage_matrix: Floats,
        *,
        captions: list[str],
        clusters: Ints,
        cut: float | None,
        axis_name: str,
        kept: Bools | None = None,
        stability: Floats | None = None,
    ) -> None:
        self.linkage_matrix = linkage_matrix
        self.captions = captions
        self.clusters = clusters
        self.cut = cut
        self.axis_name = axis_name
        self.kept = kept
        self.stability = stability

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        labels: Any = None,
        legend: bool = True,
        ax: Axes | None = None,
    ) -> Self:
        """Plot a fitted clusterer. Leaves are labeled if the labels would be legible.

        Parameters
        ----------
        estimator : fitted CorrelationClustering, ClusterSelector or BootstrapNetwork
            Or a Pipeline that ends in one. The features that a selector keeps are
            marked, and the clusters of a bootstrap show their stability.
        labels : mapping, Series or sequence, optional
            The label of each feature, by name or by position.
        legend : bool, default=True
            Whether to draw the legend of a selector's markers.
        ax : matplotlib Axes, optional
            The Axes to plot on. By default, a new figure is created.

        Returns
        -------
        DendrogramDisplay
        """
        structure = structure_of(estimator)
        partition = structure.require_partition()
        if partition.tree is None:
            raise ValueError(
                "estimator must provide a linkage matrix, but the clusters of "
                f"{estimator!r} have no tree."
            )
        settings = structure.settings
        copula_label = f"copula distance, θ = {settings.theta:g}"
        distance_label = _DISTANCE_LABELS.get(settings.distance, copula_label)
        return cls(
            partition.tree,
            captions=resolve_labels(structure.names, labels),
            clusters=partition.labels,
            cut=partition.height,
            axis_name=f"{distance_label} ({partition.linkage} linkage)",
            kept=structure.kept,
            stability=structure.stability,
        ).plot(ax, legend=legend)

    def plot(self, ax: Axes | None = None, *, legend: bool = True) -> Self:
        """Plot on ``ax`` or a new figure. See ``from_estimator`` for the parameters."""
        n_features = len(self.captions)
        order = compute_leaf_order(self.linkage_matrix)[0]
        kept_mask = None if self.kept is None else self.kept[order]
        figure_height = 1.2 + 0.17 * n_features if n_features <= 100 else 9
        ax = get_or_create_axes(ax, (8, figure_height))
        self.branches_ = draw_dendrogram(ax, self.linkage_matrix, self.clusters)
        self.cut_line_ = None
        if self.cut is not None:
            self.cut_line_ = ax.axvline(
                self.cut, color=FOREGROUND_COLOR, linestyle="--", linewidth=0.9
            )
        ax.set_yticks([])
        ax.set_xlabel(self.axis_name)
        ax.spines[["top", "right", "left"]].set_visible(False)

        width, height = measure_subplot(ax)
        labels = [self.captions[feature] for feature in order]
        set_leaf_labels(ax.yaxis, labels, kept_mask, height, 0.42 * width)
        self.kept_marks_ = draw_kept_markers(ax, kept_mask, height)
        annotations = ClusterAnnotations(
            ax, self.clusters[order], self.stability, height
        )
        legend_column = LegendColumn(
            ax, [build_kept_legend(kept_mask)] if legend else [], width, height
        )
        set_layout_callback(
            ax, self.branches_, partial(_update_layout, ax, annotations, legend_column)
        )
        self.cluster_texts_ = annotations.texts
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


def _update_layout(
    ax: Axes,
    annotations: ClusterAnnotations,
    legend_column: LegendColumn,
    width: float,
    height: float,
) -> Bounds:
    """Position the legend, and return Axes bounds that leave space for the labels."""
    left_margin = measure_leaf_labels(ax.yaxis)
    legend_column.set_offset(annotations.width)
    axes_width = width - left_margin - annotations.width - legend_column.width
    return left_margin, 0, max(axes_width, width / 10), height
