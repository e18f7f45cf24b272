"""Type aliases and numerical tolerances that are shared across the package."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: An array of float64, or of float32 for an approximate matrix.
type Floats = NDArray[Any]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]

#: An array-like, or a pandas, polars or Arrow data frame.
type Data = Any

#: Sort keys are rounded to this many decimals, so that rounding error breaks no tie.
TIE_DECIMALS = 12
#: Values of order 1 that differ by less than this are treated as equal.
TIE_TOLERANCE = 10.0**-TIE_DECIMALS
#: Replaces a denominator of 0.
MIN_DENOMINATOR = 1e-300
