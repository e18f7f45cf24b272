"""The row ranges of rolling windows, from row counts, durations or frequencies."""

from datetime import timedelta
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from ..utils._dataframes import format_names
from ..utils._parameters import check_integer, is_number
from ..utils._time_index import convert_to_dates
from ..utils._types import Ints
from ..utils._validation import MIN_SAMPLES

# The number of rows of the shortest window under window="expanding".
_MIN_EXPANDING_SAMPLES = 20
# The offsets that have a constant duration.
_FIXED_OFFSETS = pd.offsets.Tick, pd.offsets.Day
# The offsets that are anchored to the end of a period, and its length in months.
_MONTHS_BY_END_OFFSET = {
    **dict.fromkeys([pd.offsets.MonthEnd, pd.offsets.BMonthEnd], 1),
    **dict.fromkeys([pd.offsets.QuarterEnd, pd.offsets.BQuarterEnd], 3),
    **dict.fromkeys([pd.offsets.HalfYearEnd, pd.offsets.BHalfYearEnd], 6),
    **dict.fromkeys([pd.offsets.YearEnd, pd.offsets.BYearEnd], 12),
}
# The same, with the offsets that are anchored to the start of a period.
_MONTHS_BY_OFFSET = {
    **_MONTHS_BY_END_OFFSET,
    **dict.fromkeys([pd.offsets.MonthBegin, pd.offsets.BMonthBegin], 1),
    **dict.fromkeys([pd.offsets.QuarterBegin, pd.offsets.BQuarterBegin], 3),
    **dict.fromkeys([pd.offsets.HalfYearBegin, pd.offsets.BHalfYearBegin], 6),
    **dict.fromkeys([pd.offsets.YearBegin, pd.offsets.BYearBegin], 12),
}
# The offsets, other than durations and months, whose length is the same at each date.
_UNANCHORED_OFFSETS = pd.offsets.BusinessDay, pd.offsets.BusinessHour
_WINDOW_OPTIONS = (
    "a number of rows, a duration such as '180D', a number of months such as '6ME', "
    "'expanding' or None"
)


def compute_window_bounds(
    labels: pd.Index, window: Any, step: Any
) -> tuple[Ints, Ints]:
    """Compute the start row and the exclusive stop row of each complete window.

    ``labels`` are the row labels. ``window`` and ``step`` are as in ``RollingNetwork``.
    """
    n_samples = len(labels)
    if is_number(step, Integral):
        check_integer("step", step, 1)
        stops = np.arange(n_samples, 0, -step)[::-1]
    else:
        frequency = _parse_offset(
            "step", step, "a number of rows or a frequency such as 'ME'"
        )
        dates = _validate_dates("step", step, labels, is_local=True)
        row_stops = pd.Series(np.arange(1, n_samples + 1), index=dates)
        stops = row_stops.resample(frequency).max().dropna().to_numpy(dtype=np.int64)

    # A negative start marks a window that is incomplete.
    if is_number(window, Integral):
        check_integer("window", window, MIN_SAMPLES)
        starts = stops - window
    elif isinstance(window, str) and window == "expanding":
        starts = np.where(stops >= _MIN_EXPANDING_SAMPLES, 0, -1)
    else:
        starts = _find_starts_by_time(labels, window, stops - 1)
    if starts[-1] < 0:
        raise ValueError(f"window={window!r} is longer than the {n_samples} rows of X.")
    return starts[starts >= 0], stops[starts >= 0]


def _find_starts_by_time(labels: pd.Index, window: Any, end_indices: Ints) -> Ints:
    """Return the first row within ``window`` of each end row, or -1 if incomplete."""
    offset = _parse_offset("window", window, _WINDOW_OPTIONS)
    if isinstance(offset, pd.offsets.Week):  # A duration is not anchored to a weekday.
        offset = pd.offsets.Day(7 * offset.n)
    if isinstance(offset, _FIXED_OFFSETS):
        dates = _validate_dates("window", window, labels, is_local=False)
        # Nanoseconds would limit the dates to the years 1678 to 2261.
        unit = "ns" if isinstance(offset, pd.offsets.Nano) else "us"
        start_times = dates[end_indices] - pd.Timedelta(offset.nanos).as_unit(unit)
        return _search_starts(dates.as_unit(start_times.unit), start_times)

    dates = _validate_dates("window", window, labels, is_local=True)
    if not isinstance(dates, pd.DatetimeIndex):
        raise ValueError(
            f"window={window!r} needs dates, but the row labels of X are durations."
        )
    # Local time repeats an hour when daylight saving time ends.
    dates = pd.DatetimeIndex(np.maximum.accumulate(dates.tz_localize(None).to_numpy()))
    end_times = dates[end_indices]
    if n_months := _count_months(offset):
        starts = _search_starts(dates, end_times - pd.DateOffset(months=n_months))
        # Months differ in length, so 6 months before June 30 is not a month's end.
        # Whole months are counted if the rows are monthly, or if the offset asks for
        # the end of a month and no weekday of the last month remains.
        months = pd.Index(12 * dates.year + dates.month)
        is_whole = np.full(len(starts), months.is_unique)
        if type(offset) in _MONTHS_BY_END_OFFSET:
            is_whole |= (end_times + pd.offsets.BDay()).month != end_times.month
        whole_starts = _search_starts(months, months[end_indices] - n_months)
        return np.where(is_whole, whole_starts, starts)
    if type(offset) is not pd.DateOffset and not isinstance(
        offset, _UNANCHORED_OFFSETS
    ):
        raise ValueError(
            f"window={window!r} is anchored to dates, so its length would vary. It "
            f"must be {_WINDOW_OPTIONS}."
        )
    return _search_starts(dates, end_times.map(lambda end_time: end_time - offset))


def _search_starts(times: pd.Index, start_times: pd.Index) -> Ints:
    """Return the first row after each start time, or -1 if that precedes all rows."""
    starts = times.searchsorted(start_times, side="right")
    return np.where(starts > 0, starts, -1)


def _count_months(offset: Any) -> int:
    """Return the length of ``offset`` in months, or 0 if that is not a whole number."""
    if type(offset) is pd.DateOffset and offset.kwds.keys() <= {"years", "months"}:
        return offset.n * (
            12 * offset.kwds.get("years", 0) + offset.kwds.get("months", 0)
        )
    return offset.n * _MONTHS_BY_OFFSET.get(type(offset), 0)


def _parse_offset(name: str, value: Any, expected: str) -> Any:
    """Convert a parameter that is a positive frequency or duration to an offset."""
    error = ValueError(f"{name} must be {expected}; got {value!r}.")
    if not isinstance(value, str | timedelta | np.timedelta64 | pd.offsets.BaseOffset):
        raise error
    if isinstance(value, np.timedelta64):
        unit, _ = np.datetime_data(value.dtype)
        if unit in ("Y", "M"):  # A Timedelta cannot represent these.
            value = pd.DateOffset(months=int(value / np.timedelta64(1, "M")))
    try:
        is_timedelta = isinstance(value, np.timedelta64) or (
            isinstance(value, str) and " " in value  # As in "91 days".
        )
        offset = to_offset(pd.Timedelta(value) if is_timedelta else value)
    except ValueError as cause:
        raise error from cause
    if pd.Timestamp(0) + offset <= pd.Timestamp(0):
        raise error
    return offset


def _validate_dates(
    name: str, value: Any, labels: pd.Index, is_local: bool
) -> pd.Index:
    """Convert ``labels`` to the dates that the parameter ``name`` needs, or raise."""
    if (dates := convert_to_dates(labels, is_local=is_local)) is None:
        raise ValueError(
            f"{name}={value!r} needs dates, but the row labels of X start with "
            f"{format_names(labels[:3])}. Make the dates the index of X, or name their "
            "column with time_column."
        )
    return dates
