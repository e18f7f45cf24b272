"""Colors and text properties that all plots share."""

from typing import Any

import matplotlib as mpl

FOREGROUND_COLOR = "#222222"  # Text and outlines.
NEUTRAL_COLOR = "#b4b8bd"  # Features without a group, and secondary markers.
NEGATIVE_COLOR = "#2166ac"  # Edges with a negative correlation.
DROPPED_COLOR = "#6b7178"  # Labels of the features that a selector drops.
DIVERGING_CMAP = "RdBu_r"  # Values of both signs.

# The dark colors of tab20, without its gray, which would resemble NEUTRAL_COLOR.
_DARK_INDICES = [0, 2, 4, 6, 8, 10, 12, 16, 18]
_PALETTE = [
    *(mpl.colors.to_hex(mpl.colormaps["tab20"](index)) for index in _DARK_INDICES),
    "#f2c500",
    "#1b2a5c",
    *(mpl.colors.to_hex(mpl.colormaps["tab20"](index + 1)) for index in _DARK_INDICES),
]
N_COLORS = len(_PALETTE)

#: Text properties that keep user labels from being parsed as mathtext or TeX.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def get_group_color(group_index: int) -> str:
    """Return the color of a group; the index -1 means no group."""
    return NEUTRAL_COLOR if group_index < 0 else _PALETTE[group_index % N_COLORS]
