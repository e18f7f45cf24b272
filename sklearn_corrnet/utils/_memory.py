"""Memory checks that raise before an allocation could get the process killed."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Allocations up to this size are assumed to fit, which avoids reading the limits.
_MAX_UNCHECKED_BYTES = 2**26
# Lists the control groups of this process.
_PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")
# Lists the memory use of this process, in pages.
_PROCESS_MEMORY_FILE = Path("/proc/self/statm")
# The mount point of the control group hierarchies.
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def check_memory(n_bytes: float, description: str, remedy: str = "") -> None:
    """Raise ``MemoryError`` unless this process can allocate ``n_bytes`` more.

    ``description`` is the subject of the error message, and ``remedy`` ends it.
    """
    if n_bytes > _MAX_UNCHECKED_BYTES and n_bytes > (
        available := _get_available_bytes()
    ):
        remedy = remedy or (
            "Use fewer columns, or the edges_ of MSTFilter, PMFGFilter or "
            "ThresholdFilter, which need no (n_features, n_features) matrix."
        )
        raise MemoryError(
            f"{description} needs {n_bytes / 2**30:,.1f} GiB of memory, but the limit "
            f"of this process is {get_memory_limit() / 2**30:,.1f} GiB, of which "
            f"{max(available, 0) / 2**30:,.1f} GiB is available. {remedy}"
        )


def get_memory_limit() -> float:
    """Return the minimum of physical memory, rlimits and cgroup limits, in bytes."""
    if sys.platform == "win32":  # Windows does not overcommit: the allocation fails.
        return math.inf
    import resource

    limits = [
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        resource.getrlimit(resource.RLIMIT_AS)[0],
        resource.getrlimit(resource.RLIMIT_DATA)[0],
        *_read_cgroup_limits(),
    ]
    return min(limit for limit in limits if limit > 0)


def _get_available_bytes() -> float:
    """Return the memory limit, less the part that this process uses, if it is known."""
    if sys.platform != "linux" or not _PROCESS_MEMORY_FILE.exists():
        return get_memory_limit()
    import resource

    virtual, resident, file_backed, _, _, data, _ = (
        int(n_pages) * resource.getpagesize()
        for n_pages in _PROCESS_MEMORY_FILE.read_text().split()
    )
    # An rlimit also counts the pages that are mapped but not resident.
    used_by_rlimit = {resource.RLIMIT_AS: virtual, resource.RLIMIT_DATA: data}
    available = get_memory_limit() - (resident - file_backed)
    for rlimit, used in used_by_rlimit.items():
        if (limit := resource.getrlimit(rlimit)[0]) > 0:
            available = min(available, limit - used)
    return available


def _read_cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's control group and of its ancestors.

    Slurm and systemd set the limit on an intermediate ancestor, which neither joblib
    nor psutil reads.
    """
    if not _PROCESS_CGROUP_FILE.exists():
        return
    for line in _PROCESS_CGROUP_FILE.read_text().splitlines():
        _, controllers, cgroup_name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            # cgroup v1 lists its controllers, and cgroup v2 does not.
            filename = "memory.limit_in_bytes" if controllers else "memory.max"
            cgroup = Path(cgroup_name.lstrip("/"))
            for directory in cgroup, *cgroup.parents:
                path = _CGROUP_ROOT / controllers / directory / filename
                with suppress(OSError, ValueError):  # Not mounted here, or "max".
                    yield int(path.read_text())
