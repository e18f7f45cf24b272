"""Progress bars for ``verbose=True``, and warnings attributed to the user's code."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path

import joblib
import sklearn
lazy from tqdm.auto import tqdm

# Warnings are attributed to the first stack frame outside these directories.
_LIBRARY_DIRECTORIES = tuple(
    f"{directory}{os.sep}"
    for directory in (
        Path(__file__).parents[1],
        Path(sklearn.__file__).parent,
        Path(joblib.__file__).parent,
    )
)

_verbose: ContextVar[bool] = ContextVar("verbose", default=False)


@contextmanager
def show_progress(verbose: bool) -> Iterator[None]:
    """Enable or disable the progress bars of ``track_progress`` in a block."""
    if verbose not in (True, False) and not isinstance(verbose, int):
        raise ValueError(f"verbose must be True or False; got {verbose!r}.")
    if verbose and find_spec("tqdm") is None:
        raise ImportError(
            f"verbose={verbose!r} requires tqdm for its progress bars: pip install tqdm"
        )
    token = _verbose.set(bool(verbose))
    try:
        yield
    finally:
        _verbose.reset(token)


def is_progress_enabled() -> bool:
    """Return whether ``track_progress`` currently shows progress bars."""
    return _verbose.get()


def track_progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    """Wrap ``items`` in a progress bar, if progress bars are enabled."""
    if not _verbose.get():
        return items
    return tqdm(items, desc=description, total=total, leave=None)


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning, attributed to the nearest caller in the user's code."""
    warnings.warn(message, category, skip_file_prefixes=_LIBRARY_DIRECTORIES)
