"""Content hashes for cache keys.

``joblib.hash`` identifies a function or a class by its name. A measure that the user
has edited, or a closure over another value, would then read a stale cache entry. Here
only installed code is identified by name and version, and all other code by value.
"""

import dis
import hashlib
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from ._threads import generate_slices, map_in_threads

# The number of bytes of an array that one thread hashes at a time.
_BYTES_PER_BATCH = 2**21
# The modules in these directories change only together with their package's version.
_INSTALLATION_DIRECTORIES = (
    f"{Path(__file__).parents[1]}{os.sep}",
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)


def compute_digest(value: Any) -> str | None:
    """Compute the SHA-256 digest of ``value``, or return None if it is unpicklable."""
    digest = hashlib.sha256()
    try:
        _ContentPickler(SimpleNamespace(write=digest.update)).dump(value)
    except Exception:  # A __reduce__ method may raise any exception.
        return None
    return digest.hexdigest()


class _ContentPickler(pickle.Pickler):
    """A pickler whose output depends on content only. It cannot be unpickled."""

    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self.fast = True  # Disables the memo, which depends on object identity.
        self._visit_order: dict[Any, int] = {}

    def persistent_id(self, obj: Any) -> Any:
        """Return the value to pickle instead of ``obj``, or None to pickle ``obj``."""
        match obj:
            case np.ndarray() if type(obj) in (np.ndarray, np.memmap):
                return _describe_array(obj)
            case pd.Index() if obj.dtype.kind == "O":
                return obj.tolist()
            case CodeType():
                return obj.co_code, obj.co_consts, obj.co_names, obj.co_exceptiontable
            case ModuleType():
                return _describe_module(obj.__name__)
            case staticmethod() | classmethod():
                return [obj.__func__]
            case property():
                return [obj.fget]
            case cached_property():
                return [obj.func]
            case FunctionType() | type():
                return self._describe_definition(obj)
        return None

    def _describe_definition(self, definition: Any) -> tuple:
        """Describe a function or a class: by name if it is installed, else by value."""
        name = _describe_module(definition.__module__), definition.__qualname__
        if _is_installed(definition.__module__) and _has_unique_name(definition):
            return name
        if definition in self._visit_order:  # Definitions may refer to themselves.
            return name, self._visit_order[definition]
        self._visit_order[definition] = len(self._visit_order)
        if isinstance(definition, type):
            return name, _describe_class(definition)
        return name, _describe_function(definition)


def _describe_array(array: Any) -> tuple | None:
    """Return the layout and the digest of an array, or None if it holds objects."""
    if array.dtype.hasobject:
        return None
    is_transposed = array.flags.f_contiguous
    data = np.ravel(array.T if is_transposed else array).view(np.uint8)
    digests = map_in_threads(
        lambda batch: hashlib.sha256(data[batch]).digest(),
        generate_slices(max(len(data), 1), _BYTES_PER_BATCH),
    )
    return array.dtype.descr, array.shape, is_transposed, digests


def _describe_module(module_name: str | None) -> tuple:
    """Return the name of a module and the version of its top-level package."""
    package = sys.modules.get(str(module_name).partition(".")[0])
    return module_name, str(getattr(package, "__dict__", {}).get("__version__"))


def _describe_function(function: FunctionType) -> tuple:
    """Return the code of a function, and the values of all variables that it reads."""
    code = function.__code__
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    namespace = dict(zip(code.co_freevars, values, strict=True))
    if not _is_installed(function.__globals__.get("__name__")):
        for name in _find_operands(code, "LOAD_GLOBAL") & function.__globals__.keys():
            namespace[f"global {name}"] = function.__globals__[name]
    assigned_names = _find_operands(code, "STORE_DEREF") | {
        f"global {name}" for name in _find_operands(code, "STORE_GLOBAL")
    }
    variables = _select_variables(namespace, set(namespace), assigned_names)
    attribute_names = _find_operands(code, "LOAD_ATTR")
    module_variables = [
        _select_variables(vars(value), attribute_names, set())
        for _, value in variables
        if isinstance(value, ModuleType) and not _is_installed(value.__name__)
    ]
    defaults = function.__defaults__, function.__kwdefaults__
    return code, defaults, variables, module_variables


def _describe_class(cls: type) -> tuple:
    """Return the bases, the methods and the other attributes of a class."""
    names, assigned_names = set(), set()
    for name, value in vars(cls).items():
        if isinstance(value, FunctionType) and not name.startswith("__annotate"):
            names.add(name)
            assigned_names |= _find_operands(value.__code__, "STORE_ATTR")
        # Python and scikit-learn generate the excluded attributes for each subclass.
        elif not (name.startswith(("__", "_abc_")) or name.endswith("_request")):
            names.add(name)
    return cls.__bases__, _select_variables(vars(cls), names, assigned_names)


def _select_variables(
    namespace: Any, names: set[str], assigned_names: set[str]
) -> list[tuple[str, Any]]:
    """Return the items of ``namespace`` that are in ``names``, sorted by name.

    An integer that the code itself assigns is a call counter, and is omitted.
    """
    return [
        (name, namespace[name])
        for name in sorted(names & namespace.keys())
        if not (name in assigned_names and type(namespace[name]) is int)
    ]


def _has_unique_name(definition: Any) -> bool:
    """Return False for a lambda, a local definition or a wrapper with a copied name."""
    if isinstance(definition, type):
        return "<locals>" not in definition.__qualname__
    named: Any = sys.modules[definition.__module__]
    for name in definition.__qualname__.split("."):
        named = getattr(named, name, None)
    return named is definition


def _find_operands(code: CodeType, operation: str) -> set[str]:
    """Return the names to which ``code`` applies a bytecode ``operation``."""
    return {
        instruction.argval
        for instruction in _iterate_instructions(code)
        if instruction.opname == operation
    }


def _iterate_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of ``code`` and of the functions nested in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_instructions(constant)


def _is_installed(module_name: str | None) -> bool:
    """Return whether a module is part of Python or of an installed package."""
    if module_name in sys.builtin_module_names:
        return True
    path = getattr(sys.modules.get(str(module_name)), "__file__", None) or ""
    return module_name != "__main__" and path.startswith(_INSTALLATION_DIRECTORIES)
