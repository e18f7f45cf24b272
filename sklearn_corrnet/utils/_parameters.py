"""Validation of scalar parameters. Unlike ``check_scalar``, rejects NaN and True."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_option(name: str, value: Any, options: Collection[str | None]) -> None:
    """Raise ``ValueError`` unless the parameter ``name`` is one of ``options``."""
    if not _is_option(value, options):
        formatted_options = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {formatted_options}; got {value!r}.")


def check_integer(
    name: str, value: Any, minimum: int, options: Collection[str | None] = ()
) -> None:
    """Require the parameter ``name`` to be an integer >= ``minimum``, or an option."""
    if not (is_number(value, Integral) and value >= minimum):
        _raise_unless_option(name, value, f"an integer of at least {minimum}", options)


def check_real(
    name: str,
    value: Any,
    minimum: float,
    maximum: float = math.inf,
    options: Collection[str | None] = (),
) -> None:
    """Require the parameter ``name`` to be in ``[minimum, maximum]``, or an option."""
    if not (is_number(value, Real) and minimum <= value <= maximum):
        constraint = f"a number in [{minimum}, {maximum}]"
        _raise_unless_option(name, value, constraint, options)


def check_min_periods(value: Any) -> None:
    """Require ``min_periods`` to be a sample count, a fraction in (0, 1], or "auto"."""
    if is_auto(value):
        return
    is_fraction = isinstance(value, float | np.floating) and 0 < value <= 1
    if not is_fraction and not (is_number(value, Integral) and value >= 1):
        constraint = "an integer of at least 1, a fraction in (0, 1]"
        _raise_unless_option("min_periods", value, constraint, ["auto"])


def is_number(value: Any, number_type: type) -> bool:
    """Return whether ``value`` is a ``number_type``, but not a bool or timedelta64."""
    if type(value) is int or (type(value) is float and number_type is Real):
        return True  # Fast path: isinstance is slow for abstract base classes.
    return isinstance(value, number_type) and not isinstance(
        value, bool | np.timedelta64
    )


def is_auto(value: Any) -> bool:
    """Return whether ``value``, which may be of any type, is the string "auto"."""
    return _is_option(value, ["auto"])


def _is_option(value: Any, options: Collection[str | None]) -> bool:
    """Return whether ``value`` is in ``options``; safe for arrays and unhashables."""
    return (value is None or isinstance(value, str)) and value in options


def _raise_unless_option(
    name: str, value: Any, constraint: str, options: Collection[str | None]
) -> None:
    """Raise ``ValueError`` for a violated ``constraint``, unless in ``options``."""
    if not _is_option(value, options):
        alternatives = " or ".join([constraint, *map(repr, options)])
        raise ValueError(f"{name} must be {alternatives}; got {value!r}.")
