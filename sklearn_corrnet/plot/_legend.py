"""The column of legends and colorbars beside a plot. Lengths are in points."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D

from ..utils._types import Floats, Ints
from ._axes import build_points_transform, measure_bbox
from ._scales import format_ticks
from ._style import NEUTRAL_COLOR, PLAIN_TEXT
from ._text import HINTING_FACTOR, LINE_HEIGHT, measure_text, truncate_label

_MARGIN = 8.0  # Between the plot and the column.
_FONT_SIZES = (9, 8, 7, 6, 5)  # Tried in this order.
_MAX_HEIGHT_FRACTION = 0.92  # Reserves height for a title that is added later.
_TITLE_LINE_LENGTH = 18  # In characters.

# These lengths are in units of the font size.
_HANDLE_LENGTH = 1.8
_HANDLE_TEXT_PAD = 0.6
_LABEL_SPACING = 0.35
_LEGEND_SPACING = 0.9
_COLORBAR_HEIGHT = 9


@dataclass(frozen=True)
class LegendSpec:
    """The content of a legend: ``(handle, label)`` entries and a title."""

    entries: list[tuple[Line2D, str]]
    title: str = ""


@dataclass(frozen=True)
class ColorbarSpec:
    """The content of a colorbar. If ``ticks`` is None, Matplotlib chooses them."""

    mappable: ScalarMappable
    title: str
    ticks: Floats | None = None


type Spec = LegendSpec | ColorbarSpec


class LegendColumn:
    """Legends and a colorbar, stacked in the largest font that fits the subplot.

    Empty legends are skipped. If the smallest font does not fit, entries are dropped.

    Attributes
    ----------
    legends : list of Legend
        The first is the one that ``ax.get_legend()`` returns.
    colorbar : Colorbar or None
    """

    def __init__(
        self, ax: Axes, specs: list[Spec], subplot_width: float, subplot_height: float
    ) -> None:
        self._ax = ax
        self._offset = Affine2D()
        self._transform = self._offset + build_points_transform(ax, 1, 0.5)
        self._subplot_width = subplot_width
        self.legends: list[Legend] = []
        self.colorbar: Colorbar | None = None

        specs = [
            spec for spec in specs if isinstance(spec, ColorbarSpec) or spec.entries
        ]
        max_height = _MAX_HEIGHT_FRACTION * subplot_height
        for fontsize in _FONT_SIZES:
            self._draw_specs(specs, fontsize)
            fits_width = fontsize <= 6 or subplot_width >= 42 * fontsize
            if self._height <= max_height and fits_width:
                break
        while self._height > max_height and specs:
            row_height = fontsize * (1 + _LABEL_SPACING)
            n_excess_rows = int(np.ceil((self._height - max_height) / row_height))
            specs = _truncate_specs(specs, n_excess_rows)
            self._draw_specs(specs, fontsize)

    @property
    def width(self) -> float:
        """The width, with the margin, of the parts that are not removed or hidden."""
        children = self._ax.get_children()
        widths = [
            width
            for artist, width in self._artist_widths
            if artist in children and artist.get_visible()
        ]
        return max(widths) + _MARGIN if widths else 0.0

    def set_offset(self, x: float, y: float = 0) -> None:
        """Place the column ``x`` right of the Axes, centered ``y`` above its center."""
        self._offset.clear().translate(x + _MARGIN, y + self._height / 2)

    def _draw_specs(self, specs: list[Spec], fontsize: float) -> None:
        """Draw ``specs`` from top to bottom, replacing any that were drawn before."""
        for artist in filter(None, [*self.legends, self.colorbar]):
            artist.remove()
        self.legends = []
        self.colorbar = None
        self._height = 0.0
        self._artist_widths: list[tuple[Any, float]] = []
        for spec in _merge_untitled_legends(specs):
            if self._artist_widths:
                self._height += _LEGEND_SPACING * fontsize
            if isinstance(spec, LegendSpec):
                self._add_legend(spec, fontsize)
            else:
                self._add_colorbar(spec, fontsize)

    def _add_legend(self, spec: LegendSpec, fontsize: float) -> None:
        """Draw a legend at the bottom of the column."""
        handles = [handle for handle, _ in spec.entries]
        handle_width = (_HANDLE_LENGTH + _HANDLE_TEXT_PAD) * fontsize
        max_label_width = self._compute_max_width(fontsize) - handle_width
        labels = [
            truncate_label(label, fontsize, max_label_width)
            for _, label in spec.entries
        ]
        marker_size = max(handle.get_markersize() for handle in handles) / fontsize
        kwargs: dict[str, Any] = {
            "title": self._wrap_title(spec.title, fontsize),
            "loc": "upper left",
            "bbox_to_anchor": (0, -self._height),
            "bbox_transform": self._transform,
            "alignment": "left",
            "frameon": False,
            "fontsize": fontsize,
            "title_fontsize": fontsize,
            "borderpad": 0,
            "borderaxespad": 0,
            "labelspacing": _LABEL_SPACING,
            "handlelength": max(_HANDLE_LENGTH, marker_size),
            "handleheight": max(0.7, marker_size),
            "handletextpad": _HANDLE_TEXT_PAD,
            # A titled legend is a scale, so its markers must keep their size.
            "markerscale": 1 if spec.title else fontsize / _FONT_SIZES[0],
        }
        if self.legends:
            legend = Legend(self._ax, handles, labels, **kwargs)
            self._ax.add_artist(legend).set_clip_on(False)
        else:
            legend = self._ax.legend(handles, labels, **kwargs)
        for text in legend.get_title(), *legend.get_texts():
            text.set(**PLAIN_TEXT)
        legend.set_in_layout(False)
        bbox = legend.get_window_extent()
        width, height = HINTING_FACTOR * measure_bbox(self._ax, bbox)
        self.legends.append(legend)
        self._artist_widths.append((legend, width))
        self._height += height

    def _add_colorbar(self, spec: ColorbarSpec, fontsize: float) -> None:
        """Draw a colorbar, with its title above it, at the bottom of the column."""
        title = self._wrap_title(spec.title, fontsize)
        title_height = ((title.count("\n") + 1) * LINE_HEIGHT + 1) * fontsize
        bar_height = _COLORBAR_HEIGHT * fontsize
        self._height += title_height + bar_height
        cax = self._ax.inset_axes(
            (1, -self._height, fontsize, bar_height), transform=self._transform
        )
        self._height += fontsize / 2  # The lowest tick label extends below the bar.
        colorbar = self.colorbar = self._ax.figure.colorbar(spec.mappable, cax=cax)
        if spec.ticks is not None:
            tick_labels = format_ticks(spec.ticks)
            colorbar.set_ticks(spec.ticks.tolist(), labels=tick_labels, **PLAIN_TEXT)
            colorbar.minorticks_off()
        colorbar.outline.set(edgecolor=NEUTRAL_COLOR, linewidth=0.5)
        cax.tick_params(labelsize=fontsize, length=2, pad=2)
        title_text = cax.set_ylabel(title, ha="left", va="bottom", **PLAIN_TEXT)
        title_text.set(rotation=0, fontsize=fontsize)
        cax.yaxis.set_label_coords(0, 1 + 0.9 / _COLORBAR_HEIGHT)
        widths = [
            measure_text(title_text)[0],
            *(measure_text(text)[0] + fontsize + 4 for text in cax.get_yticklabels()),
        ]
        self._artist_widths.append((cax, 1 + max(widths)))

    def _compute_max_width(self, fontsize: float) -> float:
        """Compute the maximum legend width, from 30% to 50% of the subplot's."""
        width = self._subplot_width
        return float(np.clip(17 * fontsize, 0.3 * width, 0.5 * width))

    def _wrap_title(self, title: str, fontsize: float) -> str:
        """Wrap a title into at most three lines that fit the column."""
        lines = textwrap.wrap(title, _TITLE_LINE_LENGTH, max_lines=3, placeholder="…")
        max_width = self._compute_max_width(fontsize)
        return "\n".join(truncate_label(line, fontsize, max_width) for line in lines)


def make_marker_handle(color: Any, marker: str = "o", **kwargs: Any) -> Line2D:
    """Make a legend handle that shows a single marker."""
    return Line2D([], [], linestyle="", marker=marker, color=color, **kwargs)


def build_group_legend(
    group_indices: Ints, group_names: list[str], make_handle: Callable[[int], Line2D]
) -> LegendSpec:
    """Build the legend of the groups that occur, with "other" for the index -1."""
    entries = [
        (make_handle(index), name)
        for index, name in enumerate(group_names)
        if index in group_indices
    ]
    if group_names and (group_indices < 0).any():
        entries.append((make_handle(-1), "other"))
    return LegendSpec(entries)


def _merge_untitled_legends(specs: list[Spec]) -> list[Spec]:
    """Merge each run of consecutive legends without a title into one legend."""
    merged: list[Spec] = []
    for spec in specs:
        match merged[-1:], spec:
            case [LegendSpec(previous_entries, "")], LegendSpec(entries, ""):
                merged[-1] = LegendSpec(previous_entries + entries)
            case _:
                merged.append(spec)
    return merged


def _truncate_specs(specs: list[Spec], n_rows: int) -> list[Spec]:
    """Remove up to ``n_rows`` rows from the longest legend, and end it in an ellipsis.

    If no legend has more than six entries, remove the last spec instead.
    """
    long_legends = [
        spec for spec in specs if isinstance(spec, LegendSpec) and len(spec.entries) > 6
    ]
    if not long_legends:
        return specs[:-1]
    longest = max(long_legends, key=lambda spec: len(spec.entries))
    entries = longest.entries[: max(len(longest.entries) - n_rows - 1, 5)]
    truncated = replace(longest, entries=[*entries, (make_marker_handle("none"), "…")])
    return [truncated if spec is longest else spec for spec in specs]
