"""The disk cache behind the ``memory`` parameter."""

import os
from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import Any

from joblib import Memory
from sklearn.utils.validation import check_memory

from ._digest import compute_digest
from ._memory import get_memory_limit
from ._validation import Table

# A larger array is not stored, so that matrix-free algorithms remain matrix-free.
_MAX_STORED_BYTES = 2**30
# A stored array may take this fraction of the memory limit while it is computed.
_MAX_MEMORY_FRACTION = 1 / 8
# A smaller array is always storable, which avoids reading the memory limit.
_MAX_UNCHECKED_BYTES = 2**25


class TableCache:
    """Memoizes the results that are derived from one table, in a ``joblib.Memory``.

    ``cache(key, compute)`` returns ``compute()``. Apart from the table, ``key`` must
    contain everything on which that depends. An unpicklable key disables caching.
    """

    def __init__(self, memory: Any, table: Table) -> None:
        self._memory, self._table = memory, table
        self._cached_functions: dict[str | None, Callable[..., Any]] = {}

    def __call__[Result](self, key: Any, compute: Callable[[], Result]) -> Result:
        return self._load_or_compute(key, compute, None)

    def load_read_only[Result](self, key: Any, compute: Callable[[], Result]) -> Result:
        """Return ``compute()``, with stored arrays memory-mapped instead of copied."""
        return self._load_or_compute(key, compute, "r")

    def _load_or_compute[Result](
        self, key: Any, compute: Callable[[], Result], mmap_mode: str | None
    ) -> Result:
        key_digest = compute_digest(key)
        if self._table_digest is None or key_digest is None:
            return compute()
        if mmap_mode not in self._cached_functions:
            self._cached_functions[mmap_mode] = self._build_cached_function(mmap_mode)
        cached_function = self._cached_functions[mmap_mode]
        return cached_function(self._table_digest, key_digest, compute)

    @cached_property
    def _table_digest(self) -> str | None:
        table = self._table
        # The digest of the class includes the version of this package.
        return compute_digest(
            [Table, *(getattr(table, field.name) for field in fields(table))]
        )

    def _build_cached_function(self, mmap_mode: str | None) -> Callable[..., Any]:
        """Return ``_compute_entry``, memoized and read with ``mmap_mode``."""
        memory = self._memory
        if type(memory) is Memory and not memory.compress:
            # Only the constructor's mmap_mode decides how entries are read. With None
            # in cache(), a new entry is not read back, which a full disk would prevent.
            memory = Memory(
                memory.location,
                memory.backend,
                mmap_mode=mmap_mode,
                verbose=0,
                backend_options=memory.backend_options,
            )
        return memory.cache(_compute_entry, ignore=["compute"], mmap_mode=None)


def open_cache(memory: Any, table: Table) -> TableCache | None:
    """Validate the ``memory`` parameter, and return its cache for ``table``, if any."""
    if memory is None:
        return None
    memory = check_memory(
        os.fspath(memory) if isinstance(memory, os.PathLike) else memory
    )
    is_disabled = getattr(memory, "location", "") is None
    return None if is_disabled else TableCache(memory, table)


def can_store_array(n_entries: int) -> bool:
    """Return whether a float64 array with ``n_entries`` is small enough to cache."""
    n_bytes = 8 * n_entries
    return n_bytes <= _MAX_UNCHECKED_BYTES or n_bytes <= min(
        _MAX_STORED_BYTES, _MAX_MEMORY_FRACTION * get_memory_limit()
    )


def _compute_entry(
    table_digest: str, key_digest: str, compute: Callable[[], Any]
) -> Any:
    """Return ``compute()``. The other arguments identify the entry to joblib."""
    return compute()
