"""Quantization and compression of the payload's arrays. page/data.js decodes them."""

import zlib
from base64 import b64encode

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...utils._types import Floats

#: The quantized correlation that represents NaN: the minimum of int16.
MISSING_SENTINEL = -(2**15)


def quantize_correlations(correlations: Floats, decimals: int) -> NDArray[np.int16]:
    """Convert correlations to integer multiples of ``10**-decimals``.

    The rounding equals that of Python's ``round``. NaN becomes ``MISSING_SENTINEL``.
    """
    scaled = correlations * 10.0**decimals
    quantized = np.rint(scaled)
    # The rounding error of the product can create a tie that the exact value does not
    # have, so ties are rounded again from the original values.
    is_tie = np.abs(scaled - quantized) == 0.5
    tied_values, inverse = np.unique(correlations[is_tie], return_inverse=True)
    rounded = np.array([round(value, decimals) for value in tied_values.tolist()])
    quantized[is_tie] = np.rint(rounded * 10.0**decimals)[inverse]
    return np.nan_to_num(quantized, copy=False, nan=MISSING_SENTINEL).astype(np.int16)


def encode_array(values: ArrayLike, dtype: str) -> dict[str, str]:
    """Flatten and compress an array, and return its ``dtype`` and ``base64`` text.

    The little-endian bytes are shuffled before compression, as in HDF5: byte 0 of all
    values, then byte 1, and so on. Bytes of equal significance compress better.
    """
    flat = np.ascontiguousarray(values, np.dtype(dtype).newbyteorder("<")).ravel()
    shuffled = flat.view(np.uint8).reshape(-1, flat.itemsize).T.tobytes()
    # The data has few repeated substrings, and Z_RLE skips the slow search for them.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    compressed = compressor.compress(shuffled) + compressor.flush()
    return {"dtype": dtype, "base64": b64encode(compressed).decode()}


def encode_row_deltas(rows: list[NDArray[np.int16]]) -> dict[str, str]:
    """Compress similar int16 rows, by storing each minus the preceding row."""
    # A difference that overflows wraps around, and so does the decoder's sum.
    deltas = np.diff(rows, axis=0, prepend=np.int16(0))
    # Zigzag encoding moves the sign to bit 0, so small deltas have a high byte of 0.
    return encode_array((deltas << 1) ^ (deltas >> 15), "int16")
