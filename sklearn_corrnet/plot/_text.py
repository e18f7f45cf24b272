"""Measurement and truncation of text. Lengths are in points."""

from functools import lru_cache

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from ..utils._types import Floats, Ints

LINE_HEIGHT = 1.2  # In units of the font size.
HINTING_FACTOR = 1.06  # Bound on the growth of text that is snapped to pixels.
_MAX_CHARACTERS = 60  # Length limit of a label that has to be truncated.


def measure_text(text: Text) -> Floats:
    """Return the width and height of a text artist before rotation."""
    string = text.get_text()
    font = text.get_fontproperties().copy()
    height = (string.count("\n") + 1) * LINE_HEIGHT * font.get_size_in_points()
    return np.array([_measure_width(string, font), height])


def measure_max_width(texts: list[Text]) -> float:
    """Return the maximum width of the visible text artists, or 0 if there are none."""
    widths = (measure_text(text)[0] for text in texts if text.get_visible())
    return max(widths, default=0.0)


def compute_max_fontsize(labels: list[str], max_width: float) -> float:
    """Compute the font size at which the longest label is ``max_width`` wide."""
    longest_label = max(labels, key=len, default="")
    width = HINTING_FACTOR * _measure_width(longest_label, FontProperties(size=10))
    return 10 * max_width / (width or max_width)


def truncate_label(label: str, fontsize: float, max_width: float) -> str:
    """Replace the middle of a label wider than ``max_width`` with an ellipsis.

    The end is kept because feature names often differ only in their suffix.
    """
    font = FontProperties(size=fontsize)
    truncated = label
    length = min(len(label), _MAX_CHARACTERS)
    while length > 2 and (width := _measure_width(truncated, font)) > max_width:
        length = max(min(length - 1, int(len(truncated) * max_width / width)), 2)
        suffix_length = length * 2 // 5
        prefix = label[: length - suffix_length]
        truncated = f"{prefix}…{label[len(label) - suffix_length :]}"
    return truncated


def count_fitting_labels(labels: list[str], fontsize: float, max_area: float) -> int:
    """Count the leading labels whose total area is at most ``max_area``."""
    widths = [_measure_width(label, FontProperties(size=fontsize)) for label in labels]
    return int(np.count_nonzero(np.cumsum(widths) * LINE_HEIGHT * fontsize <= max_area))


def select_spaced_indices(
    positions: Floats, candidates: Ints, min_spacing: float
) -> Ints:
    """Select indices whose ``positions`` are at least ``min_spacing`` apart.

    The selection is greedy in the order of ``candidates``, and is returned sorted.
    """
    is_available = np.ones(len(positions), bool)
    selected = []
    for candidate in candidates:
        if is_available[candidate]:
            selected.append(candidate)
            is_available &= np.abs(positions - positions[candidate]) >= min_spacing
    return np.sort(np.array(selected, dtype=np.int64))


@lru_cache(maxsize=4096)
def _measure_width(string: str, font: FontProperties) -> float:
    """Return the width of the widest line of ``string``, with a margin for hinting."""
    # Glyph outlines need no renderer, so the width is valid for any dpi and format.
    return HINTING_FACTOR * max(
        text_to_path.get_text_width_height_descent(line, font, False)[0]
        for line in string.split("\n")
    )
