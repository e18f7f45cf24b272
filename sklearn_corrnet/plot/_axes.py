"""Positioning of an Axes so that its labels and legends stay inside its subplot.

Matplotlib's layout engines cannot do this for the Axes of a figure that has none, nor
for an inset. The size of a subplot is final only at draw time, because a layout engine,
a title or a resized window changes it. So font sizes are chosen once, and an axes
locator divides the subplot again on every draw. Lengths are in points.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import (
    Affine2D,
    Bbox,
    BboxBase,
    BboxTransformTo,
    ScaledTranslation,
    Transform,
)

from ..utils._types import Floats

#: The left, bottom, width and height of an Axes within its subplot.
type Bounds = tuple[float, float, float, float]
#: Positions the parts of a plot for a subplot's width and height.
type LayoutCallback = Callable[[float, float], Bounds]


def get_or_create_axes(ax: Axes | None, figsize: tuple[float, float]) -> Axes:
    """Return ``ax`` or, if it is None, the Axes of a new figure of size ``figsize``."""
    if ax is None:
        import matplotlib.pyplot as plt  # Deferred, because pyplot selects a backend.

        _, ax = plt.subplots(figsize=figsize, layout="constrained")
    return ax


def measure_subplot(ax: Axes) -> tuple[float, float]:
    """Run the figure's layout engine, and return the subplot's width and height."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
    subplot_bbox = _get_subplot_bbox(ax, _get_original_locator(ax), None)
    width, height = subplot_bbox.size * measure_bbox(ax, ax.figure.bbox)
    return width, height


def measure_bbox(ax: Axes, bbox: BboxBase) -> Floats:
    """Return the width and height, in points, of a box in display coordinates."""
    return np.array(bbox.size) * 72 / ax.figure.dpi


def build_points_transform(ax: Axes, x: float, y: float) -> Transform:
    """Build a transform from points, with its origin at axes coordinates (x, y)."""
    points_to_pixels = Affine2D().scale(1 / 72) + ax.figure.dpi_scale_trans
    return points_to_pixels + ScaledTranslation(x, y, BboxTransformTo(ax.bbox))


def set_layout_callback(ax: Axes, artist: Artist, callback: LayoutCallback) -> None:
    """Position ``ax`` with ``callback`` now, and on each draw of ``artist``."""
    locator = _CallbackLocator(ax, artist, callback)
    ax.set_axes_locator(locator)
    ax.apply_aspect(locator(ax, None))


class _CallbackLocator:
    """An axes locator that places the Axes at the bounds that a callback returns.

    Once ``artist`` is removed, as by ``ax.clear()``, the Axes fills its subplot again.
    """

    def __init__(self, ax: Axes, artist: Artist, callback: LayoutCallback) -> None:
        self.ax = ax
        self.artist = artist
        self.callback = callback
        self.original_locator = _get_original_locator(ax)

    def __call__(self, _: Any, renderer: Any) -> Bbox:
        subplot_bbox = _get_subplot_bbox(self.ax, self.original_locator, renderer)
        if self.artist not in self.ax.get_children():
            return subplot_bbox
        figure_size = measure_bbox(self.ax, self.ax.figure.bbox)
        bounds = self.callback(*subplot_bbox.size * figure_size)
        origin, size = np.reshape(bounds, (2, 2)) / figure_size
        return Bbox.from_bounds(*subplot_bbox.p0 + origin, *size)

    def get_subplotspec(self) -> Any:
        """Return the SubplotSpec, which ``tight_layout`` reads from the locator."""
        return self.ax.get_subplotspec()


def _get_original_locator(ax: Axes) -> Any:
    """Return the locator that ``ax`` had before any display, such as an inset's."""
    locator = ax.get_axes_locator()
    if isinstance(locator, _CallbackLocator):
        return locator.original_locator
    return locator


def _get_subplot_bbox(ax: Axes, locator: Any, renderer: Any) -> Bbox:
    """Return the region, in figure coordinates, that is allocated to ``ax``."""
    return ax.get_position(original=True) if locator is None else locator(ax, renderer)
