"""Parsing of row labels as times, and validation of their order.

Labels may be timestamps, periods, text, or numbers such as 20240301. pandas parses the
text. Text that has more than one reading, such as "01/02/2024", raises an error.
"""

from bisect import bisect_left
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from ._dataframes import Remedy, format_names
from ._types import Ints

# A year from 1600 to 2199.
_YEAR_PATTERN = r"(?:1[6-9]|2[01])\d\d"
# Text that can be a time without ambiguity: it has a year, or is a time of day.
_COMPLETE_TIME_PATTERN = rf"(?:^|\D){_YEAR_PATTERN}|^\d\d?:\d\d"
# The English name of a month, in full or abbreviated.
_MONTH_PATTERN = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# A date in which any two digits could be the year, such as "01/02/24" or "Jan-05".
_TWO_DIGIT_YEAR_PATTERN = (
    rf"(?:(?:\d\d?\W?)?{_MONTH_PATTERN}\W?|\d\d?[-/.]\d\d?[-/.])\d\d(?:\W|$)"
)
# Text with the shape of a full date, in any language.
_FULL_DATE_PATTERN = rf"\d\d?\W+\S+\W+{_YEAR_PATTERN}|{_YEAR_PATTERN}\D\d\d?\D\d"
# The day and the month, in either order, at the start of a date.
_DAY_AND_MONTH_PATTERN = r"^(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d{4}"
# A time of day followed by a UTC offset.
_UTC_OFFSET_PATTERN = r"(:\d\d(?:\.\d+)?)\s*(?:Z|[-+]\d\d(?::?\d\d)?)$"
# The formats of dates that are stored as numbers, by their number of digits.
_NUMERIC_FORMATS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d"}
# Numeric labels whose minimum is below this are row numbers, not times.
_MIN_NUMERIC_TIME = 1000
# The fraction of text labels that must parse for the labels to count as times.
_MIN_PARSED_FRACTION = 0.9

_SORT_REMEDY = Remedy(
    "Sort the rows by time",
    pandas=": convert the dates with pd.to_datetime and their format, make them the "
    "index, and pass X.sort_index(). Give a long panel one column per entity, with "
    "X.unstack or X.pivot. If the labels are not times, pass "
    "X.reset_index(drop=True)",
    polars=", with X.sort(name), after str.to_datetime if the times are text",
)


def parse_times(labels: pd.Index, *, is_local: bool = False) -> pd.Index | None:
    """Convert labels to an Index that sorts by time; None if they are not times.

    Text with UTC offsets gives UTC timestamps or, with ``is_local``, the local times
    without a time zone.
    """
    if isinstance(labels, pd.MultiIndex):
        levels = [labels.get_level_values(level) for level in range(labels.nlevels)]
        if all(level.dtype.kind in "iufM" for level in levels):  # As in (year, month).
            is_time_first = parse_times(levels[0]) is not None
            return labels if is_time_first else parse_times(levels[-1])
        parsed_levels = (parse_times(level, is_local=is_local) for level in levels)
        return next((times for times in parsed_levels if times is not None), None)
    if isinstance(labels, pd.IntervalIndex):
        return parse_times(labels.left)
    if labels.dtype == object or isinstance(
        labels.dtype, pd.CategoricalDtype | pd.ArrowDtype
    ):
        labels = pd.Index(labels.tolist(), tupleize_cols=False)
    if labels.dtype.kind in "mM" or labels.inferred_type in ("period", "time"):
        return labels
    if labels.dtype.kind in "iuf":
        return _parse_numbers(labels)
    # Datetime objects remain objects if their UTC offsets differ.
    if pd.api.types.infer_dtype(labels.dropna()) in ("string", "date", "datetime"):
        return _parse_text(labels.astype(str).str.strip(), is_local)
    return None


def check_time_order(labels: pd.Index, library: str = "pandas") -> None:
    """Raise a ValueError if ``labels`` are times that are not in ascending order."""
    if (times := parse_times(labels)) is None:
        return
    if not isinstance(times, pd.MultiIndex) and times.hasnans:
        invalid_labels = format_names(labels[times.isna()].unique())
        raise ValueError(
            "The row labels of X are times, so they must be in ascending time order, "
            f"but these labels are not valid times: {invalid_labels}. Drop those rows."
        )
    if not times.is_monotonic_increasing:
        violation = describe_order_violation(labels, times)
        raise make_time_order_error("The row labels of X", violation, library)


def make_time_order_error(subject: str, violation: str, library: str) -> ValueError:
    """Build the error for times in ``subject`` that are not in ascending order."""
    return ValueError(
        f"{subject} must be in ascending time order, but {violation}. "
        f"{_SORT_REMEDY.format(library)}."
    )


def describe_order_violation(labels: pd.Index, times: pd.Index) -> str:
    """Describe the first two consecutive ``labels`` whose ``times`` are not sorted."""
    index = bisect_left(
        range(len(times) - 2),
        True,
        key=lambda start: not times[: start + 2].is_monotonic_increasing,
    )
    values = format_names(labels[index : index + 2])
    return f"the values at positions {index} and {index + 1} are {values}"


def argsort_time_keys(keys: pd.Index) -> Ints:
    """Return the indices that sort ``keys`` if they are times, or else the identity."""
    times = keys if keys.dtype.kind in "iuf" else parse_times(keys)
    return np.arange(len(keys)) if times is None else times.argsort()


def convert_to_dates(labels: pd.Index, *, is_local: bool = False) -> pd.Index | None:
    """Convert labels to timestamps or timedeltas, or else return None.

    ``is_local`` is as in ``parse_times``.
    """
    times = (
        labels if labels.dtype.kind in "iuf" else parse_times(labels, is_local=is_local)
    )
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    if times is not None and times.dtype.kind in "iuf":
        times = _parse_numeric_dates(times)
    if not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        return None
    # pandas cannot search or resample an index with a duration finer than its unit.
    return times if times.unit == "ns" else times.as_unit("us")


def find_last_index_at_or_before(labels: pd.Index, time: Any) -> int:
    """Return the index of the last label at or before ``time``, or -1 if none is.

    A ``time`` without a time zone is compared with the local times of the labels.
    """
    is_date_string = isinstance(time, str) and labels.dtype.kind == "M"
    is_label = not is_date_string and not isinstance(labels.dtype, pd.ArrowDtype)
    if (
        is_label
        and time in labels
        and isinstance(index := labels.get_loc(time), Integral)
    ):
        return int(index)
    dates: Any = labels
    if not (isinstance(time, Real) and labels.dtype.kind in "iuf"):
        dates = convert_to_dates(labels, is_local=True)
        if dates is None or isinstance(time, Real):
            return next((i for i, label in enumerate(labels) if label == time), -1)
        try:
            time = pd.Timedelta(time) if dates.dtype.kind == "m" else pd.Timestamp(time)
        except ValueError:
            return -1
        if dates.dtype.kind == "M":
            dates = dates if time.tz is None else convert_to_dates(labels)
            if time.tz is None or dates.tz is None:
                dates, time = dates.tz_localize(None), time.tz_localize(None)
    return int(np.flatnonzero(dates <= time).max(initial=-1))


def _is_descending(times: pd.Index) -> bool:
    """Return whether ``times`` are non-increasing and not all equal."""
    return times.is_monotonic_decreasing and not times.is_monotonic_increasing


def _parse_numbers(numbers: pd.Index) -> pd.Index | None:
    """Parse large numbers as times: unchanged if monotonic, and otherwise as dates."""
    if not numbers.dropna().size or numbers.min() < _MIN_NUMERIC_TIME:
        return None
    # Unsorted epoch seconds cannot be told from identifiers.
    if numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing:
        return numbers
    dates = _parse_numeric_dates(numbers)
    if (
        dates is None
        and numbers.astype(str).str.fullmatch(rf"\d{{3,4}}{_YEAR_PATTERN}").all()
    ):
        raise _make_unreadable_dates_error(numbers, "have an ambiguous day and month")
    return dates


def _parse_numeric_dates(numbers: pd.Index) -> pd.Index | None:
    """Parse numbers such as 2024, 202403 or 20240301; None unless all are dates."""
    strings = numbers.fillna(numbers.max()).astype(np.int64).astype(str)
    date_format = _NUMERIC_FORMATS.get(len(strings[0]))
    if date_format is None or not strings.str.match(_YEAR_PATTERN).all():
        return None
    dates = pd.to_datetime(strings, format=date_format, errors="coerce")
    return None if dates.hasnans else dates


def _parse_text(strings: pd.Index, is_local: bool) -> pd.Index | None:
    """Parse text as times, or return None if most of it is something else."""
    if strings.dropna().str.fullmatch(r"\d+(\.\d+)?").all():
        return _parse_numbers(pd.to_numeric(strings))
    if strings.str.fullmatch(rf"{_YEAR_PATTERN}-?Q[1-4]").all():
        return pd.PeriodIndex(strings, freq="Q")
    if strings.str.contains(_COMPLETE_TIME_PATTERN).mean() < _MIN_PARSED_FRACTION:
        is_date = strings.str.match(_TWO_DIGIT_YEAR_PATTERN, case=False)
        if is_date.mean() >= _MIN_PARSED_FRACTION:
            raise _make_unreadable_dates_error(strings, "have an ambiguous year")
        return None

    # A field above 12 in any label is the day, in all of them.
    is_year_first = strings.str.match(_YEAR_PATTERN)
    fields = strings[~is_year_first].str.extract(_DAY_AND_MONTH_PATTERN).dropna()
    is_day_first, is_month_first = fields.astype(int).max() > 12
    local_strings = strings.str.replace(_UTC_OFFSET_PATTERN, r"\1", regex=True)
    times = pd.to_datetime(
        local_strings if is_local else strings,
        format="mixed",
        dayfirst=is_day_first,
        errors="coerce",
        utc=True,
    )
    if times.notna().mean() < _MIN_PARSED_FRACTION:
        if strings.str.match(_FULL_DATE_PATTERN).mean() >= _MIN_PARSED_FRACTION:
            raise _make_unreadable_dates_error(strings, "have an unknown format")
        # pandas does not parse weeks, but text that starts with the year sorts by time.
        is_sortable = is_year_first.all() and strings.str.len().nunique() == 1
        return strings if is_sortable and _is_descending(strings) else None
    if len(fields) and is_day_first == is_month_first:
        raise _make_unreadable_dates_error(strings, "have an ambiguous day and month")
    return (
        times.tz_localize(None) if is_local or local_strings.equals(strings) else times
    )


def _make_unreadable_dates_error(labels: pd.Index, reason: str) -> ValueError:
    """Build the error for labels that look like dates, but have no unique reading."""
    return ValueError(
        f"The row labels or keys of X look like dates, but {reason}: "
        f"{format_names(labels, 3)}. Convert them to datetimes with an explicit "
        "format, such as format='%d/%m/%y', or else remove them."
    )
