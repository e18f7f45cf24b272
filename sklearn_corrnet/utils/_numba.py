"""Decorators that compile numerical loops with numba.

A *kernel* is called from Python. A *subroutine* is inlined into kernels.
"""

import sys
import zlib
from collections.abc import Callable
from functools import cache, wraps
from pickle import UnpicklingError
from typing import Any, cast

from numba import njit
from numba.extending import register_jitable

# Lets the compiler reassociate floating-point sums, and no other fast-math rewrite.
_REDUCTION_OPTIONS = {"fastmath": {"reassoc"}}

# The name of the module that defines each subroutine, by the subroutine's id().
_subroutine_modules: dict[int, str] = {}


def kernel[Function: Callable[..., Any]](
    function: Function, **options: Any
) -> Function:
    """Compile a function that is called from Python, with positional arguments.

    The compiled function releases the GIL. Its machine code is cached on disk if a
    cache directory is writable.
    """
    # numba invalidates its cache only when the kernel's own file changes, so a checksum
    # of the kernel's other dependencies goes into the name of the cache file.
    function.__qualname__ += f"_{_compute_module_checksum(function.__module__):08x}"
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        dispatcher = njit(cache=True, **options)(function)
    except RuntimeError:  # No cache directory is writable.
        dispatcher = njit(**options)(function)

    @wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        nonlocal dispatcher
        try:
            return dispatcher(*arguments)
        except EOFError, UnpicklingError:
            # A cache file is corrupt, and recompile() clears the cache index. A new
            # dispatcher does it, because other threads may be running this one's code.
            njit(cache=True, **options)(function).recompile()
        except OSError:  # A full disk, or a zipped install with no writable directory.
            dispatcher = njit(**options)(function)
        return dispatcher(*arguments)

    return cast(Function, call_kernel)


def reduction_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel whose sums may be reassociated, so that they vectorize."""
    return kernel(function, **_REDUCTION_OPTIONS)


def subroutine[Function: Callable[..., Any]](
    function: Function, **options: Any
) -> Function:
    """Make a function callable from kernels. Calls from Python run it uncompiled."""
    _subroutine_modules[id(function)] = function.__module__
    return register_jitable(error_model="numpy", forceinline=True, **options)(function)


def reduction_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a function callable from kernels, and let its sums be reassociated."""
    return subroutine(function, **_REDUCTION_OPTIONS)


@cache
def _compute_module_checksum(module_name: str) -> int:
    """Compute a CRC-32 of everything that the kernels of a module can depend on.

    It covers the module's source, its numeric globals, this module, and recursively the
    modules whose subroutines it imports. A frozen application has no source; there
    numba checks the executable instead.
    """
    module: Any = sys.modules[module_name]
    global_values = list(vars(module).values())
    dependencies = {
        _subroutine_modules.get(id(value), __name__) for value in global_values
    } - {module_name}
    constants = [value for value in global_values if isinstance(value, int | float)]
    source = getattr(module.__loader__, "get_source", lambda _: None)(module_name)
    checksums = [_compute_module_checksum(name) for name in sorted(dependencies)]
    return zlib.crc32(repr((source, constants, checksums)).encode())
