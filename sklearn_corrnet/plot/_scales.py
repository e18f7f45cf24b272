"""Normalization of values to [0, 1], and the choice and formatting of legend ticks."""

import numpy as np
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.ticker import MaxNLocator

from ..utils._types import TIE_TOLERANCE, Floats


def build_norm(values: Floats, vmin: float, vmax: float, max_skew: float) -> Normalize:
    """Build a linear norm, or an asinh norm if ``values`` are skewed.

    They are skewed if the largest nonzero magnitude exceeds ``max_skew`` times the
    upper quartile of the nonzero magnitudes.
    """
    if is_constant_range(vmin, vmax):
        margin = abs(vmax) / 2 or 1
        return Normalize(vmin - margin, vmax + margin)
    magnitudes = np.abs(values[np.abs(values) > 0])
    median, quartile, maximum = np.quantile(magnitudes, [0.5, 0.75, 1], method="lower")
    if maximum > max_skew * quartile:
        return AsinhNorm(median, vmin, vmax)
    return Normalize(vmin, vmax)


def is_constant_range(vmin: float, vmax: float) -> bool:
    """Return whether ``vmin`` and ``vmax`` are equal up to rounding error."""
    return vmax - vmin <= TIE_TOLERANCE * max(abs(vmin), abs(vmax))


def compute_ticks(norm: Normalize, vmin: float, vmax: float, max_ticks: int) -> Floats:
    """Compute up to ``max_ticks`` ascending round numbers in ``[vmin, vmax]``."""
    if is_constant_range(vmin, vmax):
        return np.array([vmax])
    if isinstance(norm, AsinhNorm):
        values = norm.inverse(np.linspace(norm(vmin), norm(vmax), max_ticks))
        return np.unique([_round_tick(value, vmin, vmax, norm) for value in values])
    tolerance = TIE_TOLERANCE * (vmax - vmin)
    for n_bins in range(2 * max_ticks, 0, -1):
        ticks = MaxNLocator(n_bins, steps=[1, 2, 5, 10]).tick_values(vmin, vmax)
        ticks_in_range = np.array(
            [tick for tick in ticks if vmin - tolerance <= tick <= vmax + tolerance]
        )
        if len(ticks_in_range) <= max_ticks:
            break
    return ticks_in_range


def format_ticks(ticks: Floats) -> list[str]:
    """Format numbers to 3 significant digits, or more if needed to distinguish them."""
    for n_digits in range(3, 17):
        labels = [_format_number(tick, n_digits) for tick in ticks.tolist()]
        if len(set(labels)) == len(labels):
            break
    return labels


def _format_number(value: float, n_digits: int) -> str:
    """Format a number with a thousands separator, or to ``n_digits`` digits."""
    needs_separator = 1000 <= abs(value) < 1e6 and value == round(value)
    text = f"{value:,.0f}" if needs_separator else f"{value:z.{n_digits}g}"
    for padded_exponent, short_exponent in ("e+0", "e"), ("e+", "e"), ("e-0", "e-"):
        text = text.replace(padded_exponent, short_exponent)
    return text.replace("-", "\N{MINUS SIGN}")


def _round_tick(value: float, vmin: float, vmax: float, norm: AsinhNorm) -> float:
    """Round ``value`` to one significant digit without leaving ``[vmin, vmax]``."""
    if vmin <= 0 <= vmax and abs(value) < norm.linear_width / 2:
        return 0.0
    unit = 10 ** np.floor(np.log10(abs(value)))
    candidates = (np.round(value / unit) + np.array([0, -1, 1])) * unit
    return next((tick for tick in candidates if vmin <= tick <= vmax), value)
