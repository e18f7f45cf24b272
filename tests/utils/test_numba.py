"""The disk cache of compiled kernels: unusual installs, corruption and invalidation."""

import os
import shutil
from pathlib import Path

import pytest

import sklearn_corrnet

from .subprocesses import run_python

# Calls one kernel, and prints the path of the package and the result 0.5.
RUN_KERNEL_SCRIPT = """
import sklearn_corrnet as corrnet
print(corrnet.__file__, corrnet.CopulaRankTransformer().fit_transform([[2], [1]])[1, 0])
"""
PRINT_CACHE_KEY_SCRIPT = """
from sklearn_corrnet.network._planarity.insertion import insert_edges
print(insert_edges.__qualname__)
"""


@pytest.fixture
def package_copy(tmp_path):
    """The directory of a copy of the package, without cache files."""
    return shutil.copytree(
        Path(sklearn_corrnet.__file__).parent,
        tmp_path / "sklearn_corrnet",
        ignore=shutil.ignore_patterns("__pycache__"),
    )


def make_environment(cache_directory):
    """Return an environment in which all user caches are in `cache_directory`."""
    names = ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"]
    return os.environ | dict.fromkeys(names, str(cache_directory))


def test_kernels_run_without_a_writable_cache_directory(package_copy):
    # Unlike permissions, a file with the directory's name also blocks root.
    for module_path in package_copy.rglob("__init__.py"):
        (module_path.parent / "__pycache__").touch()
    environment = make_environment(package_copy / "__pycache__" / "cache")
    output = run_python(RUN_KERNEL_SCRIPT, cwd=package_copy.parent, env=environment)
    assert output == f"{package_copy / '__init__.py'} 0.5\n"


@pytest.mark.parametrize("cache_path", ["cache", "app.zip/unwritable"])
def test_kernels_run_from_a_zip_archive(cache_path, package_copy, tmp_path):
    archive = shutil.make_archive(tmp_path / "app", "zip", tmp_path, package_copy.name)
    environment = make_environment(tmp_path / cache_path) | {"PYTHONPATH": archive}
    shutil.rmtree(package_copy)
    output = run_python(RUN_KERNEL_SCRIPT, cwd=tmp_path, env=environment)
    assert output.startswith(archive)
    assert output.endswith(" 0.5\n")


def test_truncated_cache_file_is_replaced(tmp_path):
    environment = make_environment(tmp_path)
    run_python(RUN_KERNEL_SCRIPT, env=environment)
    for pattern, n_bytes in ("*.nbi", 0), ("*.nbc", 100):
        (cache_file,) = tmp_path.rglob(pattern)
        os.truncate(cache_file, n_bytes)
        assert run_python(RUN_KERNEL_SCRIPT, env=environment).endswith(" 0.5\n")
        assert cache_file.stat().st_size > 100


def test_cache_key_changes_only_with_the_dependencies_of_a_kernel(package_copy):
    keys = [run_python(PRINT_CACHE_KEY_SCRIPT, cwd=package_copy.parent)]
    # An unrelated module, the decorators, and a subroutine that the kernel calls.
    for module_path in "metrics.py", "utils/_numba.py", "utils/_pair_index.py":
        with (package_copy / module_path).open("a") as file:
            file.write("# changed\n")
        keys.append(run_python(PRINT_CACHE_KEY_SCRIPT, cwd=package_copy.parent))
    assert keys[0] == keys[1] != keys[2] != keys[3]
