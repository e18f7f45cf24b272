"""Building blocks for screening pairs: a fast mask scan, and float32 dot products.

Mask scan
    To find the few entries of a tile's row that pass a test, a kernel writes the
    outcomes to a mask of one byte per entry, in a loop that vectorizes. The mask is
    then read eight bytes at a time, which leaves few branches to mispredict.

Error bound of float32 dot products
    They take half the time of float64 ones. Let x and y have n entries, and let
    u = 2^-24. Rounding both to float32 changes each product x_k y_k by a factor within
    (1 +- u)^2. Multiplying and summing in any order, fused or not, applies at most n
    more factors (1 +- u) to each. With g(m) = m u / (1 - m u), the absolute error is
    thus at most g(n + 2) sum |x_k y_k|, and by Cauchy-Schwarz at most g(n + 2) |x| |y|.
"""

from typing import Any

import numpy as np

from ._numba import subroutine
from ._tiled_matrix import GramMatrix
from ._types import Floats, Ints

#: The mask as bytes, the same memory as 64-bit words, and an output array of indices.
type MaskBuffer = tuple[Ints, Ints, Ints]

#: With more samples, the error bound is too large to exclude enough pairs.
MAX_FLOAT32_SAMPLES = 2**15
#: With fewer features, recomputing the candidates costs more than screening saves.
MIN_FLOAT32_FEATURES = 1500
#: If screening leaves more than one candidate per this many pairs, use exact tiles.
MIN_PAIRS_PER_CANDIDATE = 32

# Covers underflow, the float64 arithmetic on both sides of a comparison, and the few
# operations that turn a dot product into a sort key.
_N_EXTRA_ROUNDINGS = 14


class Float32GramMatrix(GramMatrix):
    """The dot products of float32 unit vectors. Those of a NaN vector are undefined."""

    def __init__(self, vectors: Floats) -> None:
        super().__init__(vectors)
        self.error_bound = compute_dot_product_error_bound(vectors.shape[1])


def compute_dot_product_error_bound(length: int, dtype: Any = np.float32) -> float:
    """Bound the rounding error of a dot product of two unit vectors of ``length``."""
    total_roundoff = (length + 2 + _N_EXTRA_ROUNDINGS) * float(np.finfo(dtype).eps) / 2
    return total_roundoff / (1 - total_roundoff)


def allocate_mask_buffer(width: int) -> MaskBuffer:
    """Allocate a zeroed mask for a row of ``width`` entries.

    Kernels receive it as an argument, because this would be slow to compile.
    """
    words = np.zeros(width // 8 + 1, dtype=np.uint64)
    return words.view(np.uint8), words, np.empty(8 * len(words), dtype=np.int64)


@subroutine
def find_mask_indices(mask_buffer: MaskBuffer) -> int:
    """Write the indices of the mask's true entries to the buffer; return the count."""
    mask, words, indices = mask_buffer
    n_indices = np.uint64(0)
    for word_index in range(len(words)):
        if words[word_index]:
            for index in range(8 * word_index, 8 * word_index + 8):
                indices[n_indices] = index
                n_indices += mask[np.uint64(index)]
    return np.int64(n_indices)  # type: ignore[return-value]
