"""A thread pool for kernels, and thread-safe limits on the number of BLAS threads.

By default the pool has as many threads as BLAS would use, and BLAS is limited to one
thread while the pool runs.

MKL, and OpenBLAS built on OpenMP, have a thread-local limit (threadpoolctl 3.8). Other
builds, including those in the NumPy and SciPy wheels, have a process-wide limit. Two
threads that each save and restore a process-wide limit can cancel each other's limit,
or leave it at 1 permanently, so it is changed only while no other thread is active.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

#: The number of array entries per task: about a millisecond of work.
CHUNK_ENTRIES = 2**18

# joblib sets these in its workers. They are the fallback for a BLAS that threadpoolctl
# does not detect, such as Apple's Accelerate.
_THREAD_LIMIT_VARIABLES = (
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
# Up to this number of operations, BLAS uses one thread without being limited.
_MAX_SERIAL_BLAS_OPERATIONS = 1e5
# From this number of operations, BLAS threads save more time than they cost.
_MIN_PARALLEL_BLAS_OPERATIONS = 2e9

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed in a thread pool.

    Callers must split the work independently of the number of threads, so that no
    result depends on it. Each call should be short: ``KeyboardInterrupt`` propagates
    only after the running calls have returned.
    """
    if len(items) == 1:
        return [function(items[0])]
    n_threads = _n_jobs.get() or _get_blas_thread_count()
    if n_threads < 0:
        n_threads += joblib.cpu_count() + 1
    with _limit_blas_to_one_thread():
        if n_threads <= 1:
            return [function(item) for item in items]
        with ThreadPoolExecutor(n_threads, initializer=_initialize_worker) as pool:
            return list(pool.map(function, items))


def visit_row_batches(visit: Callable[[slice], object], shape: tuple[int, ...]) -> None:
    """Call ``visit(batch)`` in threads on slices that cover the rows of a 2D array."""
    if 0 < shape[0] * shape[1] <= CHUNK_ENTRIES:
        visit(slice(0, shape[0]))
    else:
        batch_size = CHUNK_ENTRIES // max(shape[1], 1)
        map_in_threads(visit, generate_slices(shape[0], batch_size))


def generate_slices(length: int, max_size: int) -> list[slice]:
    """Split ``range(length)`` into near-equal slices of at most ``max_size`` items."""
    if 0 < length <= max_size:
        return [slice(0, length)]
    n_slices = -(-length // max(max_size, 1))
    return [
        slice(length * index // n_slices, length * (index + 1) // n_slices)
        for index in range(n_slices)
    ]


@contextmanager
def set_n_jobs(n_jobs: int | None) -> Iterator[None]:
    """Set the thread count of ``map_in_threads`` in a block. None keeps the current."""
    check_n_jobs(n_jobs)
    token = _n_jobs.set(n_jobs or _n_jobs.get())
    try:
        yield
    finally:
        _n_jobs.reset(token)


def check_n_jobs(n_jobs: object) -> None:
    """Raise ``ValueError`` unless ``n_jobs`` is valid in joblib's convention."""
    is_integer = isinstance(n_jobs, Integral) and not isinstance(n_jobs, bool)
    if not (n_jobs is None or (is_integer and n_jobs != 0)):
        raise ValueError(f"n_jobs must be a non-zero integer or None; got {n_jobs!r}.")


def limit_blas_threads(n_operations: float) -> AbstractContextManager[object]:
    """Limit BLAS to one thread for a medium-sized computation, or if ``n_jobs`` is 1.

    NumPy and SciPy each bundle a BLAS whose threads busy-wait after a call. In a
    computation of milliseconds, they slow each other and ``map_in_threads`` down by far
    more than they save.
    """
    may_use_threads = n_operations > _MAX_SERIAL_BLAS_OPERATIONS
    if may_use_threads and (
        n_operations < _MIN_PARALLEL_BLAS_OPERATIONS or _n_jobs.get() == 1
    ):
        return _limit_blas_and_keep_pool_size()
    return nullcontext()


@contextmanager
def _limit_blas_and_keep_pool_size() -> Iterator[None]:
    """Limit BLAS to one thread in a block, without limiting ``map_in_threads``."""
    # The default pool size is the BLAS thread count, so it must be read first.
    token = _n_jobs.set(_n_jobs.get() or _get_blas_thread_count())
    try:
        with _limit_blas_to_one_thread():
            yield
    finally:
        _n_jobs.reset(token)


def _initialize_worker() -> None:
    """Disable nested parallelism in a thread of the pool."""
    _n_jobs.set(1)
    _limit_blas_to_one_thread()  # A thread-local limit ends with its thread.


def _get_blas_thread_count() -> int:
    """Return the number of threads that BLAS would use if this thread called it."""
    counts = [library.num_threads for library in _get_blas_controller().lib_controllers]
    if not any(counts):
        values = [os.environ.get(name, "") for name in _THREAD_LIMIT_VARIABLES]
        counts = [joblib.cpu_count(), *map(int, filter(str.isdigit, values))]
    return min(filter(None, counts))


def _limit_blas_to_one_thread() -> AbstractContextManager[object]:
    """Limit each BLAS library to one thread, unless that would affect other threads.

    The limit applies at once. Exiting the returned context manager restores it.
    """
    is_only_thread = _is_only_active_thread()
    controller = _get_blas_controller()
    paths = [
        library.filepath
        for library in controller.lib_controllers
        if (is_only_thread or _has_thread_local_limit(library))
        and library.num_threads != 1
    ]
    return controller.select(filepath=paths).limit(limits=1) if paths else nullcontext()


def _is_only_active_thread() -> bool:
    """Return whether this is the main thread and all others are background threads.

    Background threads are daemons, such as Jupyter's, and joblib's manager thread.
    """
    main_thread = threading.main_thread()
    return threading.current_thread() is main_thread and all(
        thread is main_thread
        or thread.daemon
        or type(thread).__module__.startswith("joblib.")
        for thread in threading.enumerate()
    )


def _has_thread_local_limit(library: Any) -> bool:
    """Return whether a BLAS library's limit applies to the calling thread alone."""
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp" and sys.platform != "win32"
    return library.internal_api == "mkl"


@cache
def _get_blas_controller() -> ThreadpoolController:
    """Return the threadpoolctl controller of the loaded BLAS libraries."""
    return ThreadpoolController().select(user_api="blas")
