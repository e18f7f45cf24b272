"""Checks that consecutive rows of a table are consecutive observations of a series."""

import numpy as np
import pandas as pd

from ..utils._dataframes import Remedy, format_names
from ..utils._time_index import convert_to_dates
from ..utils._validation import Table

# The names of index levels that subdivide a time, as in (year, month).
_TIME_UNITS = {
    *("year", "half", "quarter", "month", "week", "day", "date"),
    *("time", "hour", "minute", "second"),
}
# A feature is misaligned if it would keep less than this fraction of its increments.
_MIN_RETAINED_FRACTION = 0.25
# Added to the retained increments, so that a short series does not fail by chance.
_RETAINED_MARGIN = 2

_PANEL_REMEDY = Remedy(
    "For a long panel, give each entity its own columns",
    pandas=", with X.unstack(level) or X.pivot, or compute the increments within each "
    "entity, with X.groupby(entity, group_keys=False).apply(Increments(kind).transform)"
    ". If the rows are one series in time order, pass X.reset_index(drop=True)",
    polars=", with X.pivot(entity, index=time), and then drop the times",
)
_ALIGNMENT_REMEDY = Remedy(
    "If sources have different time zones or closing times, label each by its local "
    "date before joining them. If they have different frequencies, keep the last value "
    "of each period of the lowest",
    pandas=". For the former use source.set_axis(source.index.date), and for the "
    "latter X.resample('W').last() or the like",
    polars=", as X.group_by_dynamic(time, every='1w')"
    ".agg(pl.all().drop_nulls().last()) does for weeks",
)


def check_single_series(table: Table) -> None:
    """Raise ``ValueError`` if the table is a long panel, with several rows per time."""
    for index, encoding in table.encodings.items():
        n_observed = np.count_nonzero(~np.isnan(table.values[:, index]))
        if encoding.kind == "date" and len(encoding.categories) < n_observed:
            name = format_names(table.names[[index]])
            raise _make_panel_error(f"column {name} repeats its dates", table)
    if (labels := table.index) is None:
        return
    # A missing label is no evidence of a panel; the check of the time order reports it.
    if not labels.is_unique and not (labels := labels.dropna()).is_unique:
        repeated = format_names(labels[labels.duplicated()].unique(), 3)
        raise _make_panel_error(f"these row labels are repeated: {repeated}", table)
    if isinstance(labels, pd.MultiIndex) and not _is_single_series_index(labels):
        reason = f"the index levels {format_names(labels.names)} contain several series"
        raise _make_panel_error(reason, table)


def check_common_calendar(table: Table) -> None:
    """Raise ``ValueError`` for features whose values are seldom in consecutive rows."""
    if table.is_complete or table.is_subsample:
        return
    indices = np.flatnonzero(np.isnan(table.values.min(axis=0)))
    is_observed = ~np.isnan(table.values[:, indices])
    n_possible = np.count_nonzero(is_observed, axis=0) - 1
    n_retained = np.count_nonzero(is_observed[1:] & is_observed[:-1], axis=0)
    is_misaligned = n_retained + _RETAINED_MARGIN <= _MIN_RETAINED_FRACTION * n_possible
    if is_misaligned.any():
        names = table.names[indices[is_misaligned]]
        raise ValueError(
            "These columns of X are not on the calendar of its rows: "
            f"{format_names(names)}. Their values are seldom in consecutive rows, so "
            f"only {n_retained[is_misaligned].sum():,} of their "
            f"{n_possible[is_misaligned].sum():,} increments would be defined. Align "
            f"or drop them. {_ALIGNMENT_REMEDY.format(table.library)}."
        )


def _is_single_series_index(labels: pd.MultiIndex) -> bool:
    """Return whether unique labels identify a time alone, and not also an entity."""
    levels = [labels.get_level_values(level) for level in range(labels.nlevels)]
    varying_levels = [level for level in levels if level.nunique() > 1]
    if not varying_levels or any(level.is_unique for level in varying_levels):
        return True
    first_level, *other_levels = varying_levels
    starts_with_dates = convert_to_dates(first_level) is not None
    if not (starts_with_dates or _is_time_unit(first_level)):
        return False
    # Grouping by the year and the month of an index gives two levels of one name.
    return all(
        _is_time_unit(level)
        or (
            level.name == first_level.name
            and level.dtype.kind == first_level.dtype.kind == "i"
            and level.max() <= 366
        )
        for level in other_levels
    )


def _is_time_unit(level: pd.Index) -> bool:
    """Return whether the type or the name of an index level shows it to be a time."""
    return (
        level.dtype.kind == "m"
        or level.inferred_type == "time"
        or str(level.name).lower() in _TIME_UNITS
    )


def _make_panel_error(reason: str, table: Table) -> ValueError:
    """Build the error for a table in which consecutive rows may be two entities."""
    return ValueError(
        f"Increments requires one row per time in X, but {reason}. "
        f"{_PANEL_REMEDY.format(table.library)}."
    )
