"""Time series of the summary statistics of a rolling network."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from ..utils._parameters import check_option
from ..utils._time_index import convert_to_dates
from ._axes import get_or_create_axes
from ._estimators import format_times, get_rolling_step
from ._style import PLAIN_TEXT, get_group_color

_DEFAULT_COLUMNS = [
    "mean_distance",
    "diameter",
    "mean_betweenness",
    "mean_closeness",
    "mean_eigenvector",
    "edge_survival",
    "n_clusters",
    "label_survival",
]


class RollingDisplay:
    """Summary statistics of a ``RollingNetwork`` over time, one per panel.

    Create it with ``from_estimator``.

    Attributes
    ----------
    axes_ : list of matplotlib Axes
        The panels, from top to bottom.
    ax_ : matplotlib Axes
        The first panel.
    figure_ : matplotlib Figure
    lines_ : list of matplotlib Line2D
    """

    def __init__(self, summary: pd.DataFrame) -> None:
        self.summary = summary

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, columns: Sequence[str] | None = None, ax: Any = None
    ) -> Self:
        """Plot the ``summary_`` of a fitted ``RollingNetwork``.

        Parameters
        ----------
        estimator : fitted RollingNetwork
        columns : list of str, optional
            The columns of ``summary_`` to plot. By default the mean distance, the
            diameter, the mean centralities and edge survival; for a clusterer, the
            number of clusters and label survival.
        ax : matplotlib Axes or sequence of Axes, optional
            One Axes to divide into panels, or one Axes for each of ``columns``.

        Returns
        -------
        RollingDisplay
        """
        if (rolling := get_rolling_step(estimator)) is None:
            raise ValueError(f"estimator must be a RollingNetwork; got {estimator!r}.")
        summary = rolling.summary_
        if columns is None:
            columns = [name for name in _DEFAULT_COLUMNS if name in summary]
        columns = [columns] if isinstance(columns, str) else list(columns)
        for name in columns:
            check_option("Each entry of columns", name, list(summary))
        return cls(summary[columns]).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Plot on ``ax`` or a new figure. See ``from_estimator`` for the parameter."""
        times: Any = self.summary.index
        if isinstance(times, pd.PeriodIndex):
            times = times.to_timestamp()
        if times.dtype.kind == "M" or times.inferred_type in ("date", "datetime"):
            times = convert_to_dates(times, is_local=True)
        is_categorical = times.dtype.kind not in "iufM"
        x = np.arange(len(times)) if is_categorical else times

        self.axes_ = _get_or_create_panels(ax, self.summary.shape[1])
        self.lines_ = []
        for panel, (name, values) in zip(self.axes_, self.summary.items(), strict=True):
            is_integer = values.dtype.kind == "i"
            self.lines_ += panel.plot(
                x,
                values.to_numpy(),
                color=get_group_color(0),
                linewidth=1.1,
                drawstyle="steps-post" if is_integer else "default",
                marker="." if len(times) < 30 else "",
            )
            panel.set_title(
                str(name).replace("_", " "),
                loc="left",
                fontsize=10,
                pad=3,
                **PLAIN_TEXT,
            )
            panel.yaxis.set_major_locator(MaxNLocator(4, integer=is_integer))
            panel.spines[["top", "right"]].set_visible(False)
            panel.grid(axis="y", color="#e8e8e8")
            panel.margins(x=0.01)
            if is_categorical:
                ticks = np.unique(np.linspace(0, len(times) - 1, 6).round().astype(int))
                panel.set_xticks(ticks, format_times(times[ticks]), **PLAIN_TEXT)
            elif times.dtype.kind == "M":
                locator: Any = panel.xaxis.get_major_locator()
                panel.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        self.ax_ = self.axes_[0]
        self.figure_ = self.ax_.figure
        return self


def _get_or_create_panels(ax: Any, n_panels: int) -> list[Axes]:
    """Return ``n_panels`` Axes: those given, or the rows of one divided subplot."""
    if ax is not None and not isinstance(ax, Axes):
        if np.size(ax) != n_panels:
            raise ValueError(
                f"ax must be one Axes or a sequence of {n_panels} Axes; got "
                f"{np.size(ax)}."
            )
        return list(np.ravel(ax))
    first_panel = get_or_create_axes(ax, (8, 0.6 + 1.35 * n_panels))
    if n_panels == 1:
        return [first_panel]
    subplot_spec = first_panel.get_subplotspec()
    if subplot_spec is None:
        raise ValueError(
            "ax must be a subplot to be divided into panels, but it has no "
            f"SubplotSpec. Pass a sequence of {n_panels} Axes as ax."
        )
    figure = first_panel.figure
    hspace = 0.04 if figure.get_constrained_layout() else 0.5
    grid = subplot_spec.subgridspec(n_panels, 1, hspace=hspace)
    first_panel.set_subplotspec(grid[0])
    panels = [first_panel]
    for row in range(1, n_panels):
        panels.append(figure.add_subplot(grid[row], sharex=first_panel))
    for panel in panels[:-1]:
        panel.tick_params(labelbottom=False)
    return panels
