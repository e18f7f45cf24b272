"""Private infrastructure: input validation, tiled matrices, threads and numba."""
