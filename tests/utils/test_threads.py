"""The thread pool and the BLAS limits, alongside the threads of an application."""

import os
import threading
from types import SimpleNamespace

import pytest
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from sklearn_corrnet.utils import _threads
from sklearn_corrnet.utils._threads import map_in_threads, set_n_jobs

from .subprocesses import run_python

SETUP_SCRIPT = """
import os, threading
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from sklearn_corrnet.utils._threads import map_in_threads

def get_blas_limits():
    libraries = [info for info in threadpool_info() if info["user_api"] == "blas"]
    return {info["num_threads"] for info in libraries}

with threadpool_limits(2):
    pass
initial_limits = get_blas_limits()
pool = ThreadPoolExecutor(2)
map_started, map_released = threading.Event(), threading.Event()

def run_blocking_map():
    map_in_threads(lambda _: (map_started.set(), map_released.wait()), [0, 1])
"""
# An external limit is one that the application sets.
SCENARIO_SCRIPTS = {
    "no other thread is active": """
assert map_in_threads(lambda _: get_blas_limits(), [0, 1]) == [{1}, {1}]
def get_limits_under_external_limit():
    with threadpool_limits(1):
        return get_blas_limits()
assert pool.submit(get_limits_under_external_limit).result() == {1}
""",
    "two maps overlap": """
future = pool.submit(run_blocking_map)
map_started.wait()
map_in_threads(lambda _: (map_released.set(), future.result()), [0, 1])
""",
    "external limit starts during a map in a worker thread": """
future = pool.submit(run_blocking_map)
map_started.wait()
with threadpool_limits(1):
    map_released.set()
    future.result()
    assert get_blas_limits() == {1}
""",
    "external limit starts during a map in the main thread": """
map_finished = threading.Event()
def get_limits_after_map():
    map_started.wait()
    with threadpool_limits(1):
        map_released.set()
        map_finished.wait()
        return get_blas_limits()
future = pool.submit(get_limits_after_map)
run_blocking_map()
map_finished.set()
assert future.result() == {1}
""",
    "external limit ends during a map": """
with threadpool_limits(1):
    future = pool.submit(run_blocking_map)
    map_started.wait()
map_released.set()
future.result()
""",
    "process forks during a map": """
future = pool.submit(run_blocking_map)
map_started.wait()
if hasattr(os, "fork"):
    if not (child_pid := os.fork()):
        results = map_in_threads(abs, [-1, 2])
        os._exit(results != [1, 2] or get_blas_limits() != initial_limits)
    assert os.waitpid(child_pid, 0)[1] == 0
map_released.set()
future.result()
""",
}
CHECK_SCRIPT = "print(get_blas_limits() == initial_limits)"


def is_thread_pool_used():
    """Return whether `map_in_threads` runs its calls outside the calling thread."""
    thread_ids = map_in_threads(lambda _: threading.get_ident(), range(8))
    return threading.get_ident() not in thread_ids


@pytest.mark.parametrize("scenario", SCENARIO_SCRIPTS)
def test_blas_limits_are_restored(scenario):
    script = SETUP_SCRIPT + SCENARIO_SCRIPTS[scenario] + CHECK_SCRIPT
    assert run_python(script, timeout=120) == "True\n"


def test_pool_size_follows_the_blas_limit_unless_n_jobs_is_set():
    with threadpool_limits(1, "blas"):
        assert not is_thread_pool_used()
        with set_n_jobs(2):
            assert is_thread_pool_used()
    with threadpool_limits(2, "blas"):
        assert is_thread_pool_used()
        with set_n_jobs(1):
            assert not is_thread_pool_used()


def test_joblib_workers_do_not_oversubscribe():
    n_jobs = max(os.cpu_count() // 2 + 1, 2)
    assert not any(Parallel(n_jobs)(delayed(is_thread_pool_used)() for _ in range(2)))


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"])
def test_environment_limits_the_pool_if_no_blas_is_detected(variable, monkeypatch):
    empty_controller = SimpleNamespace(lib_controllers=[])
    monkeypatch.setattr(_threads, "_get_blas_controller", lambda: empty_controller)
    monkeypatch.setenv(variable, "1")
    assert not is_thread_pool_used()
