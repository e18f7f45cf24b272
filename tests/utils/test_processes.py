"""Cloning, pickling, concurrent fits, forks, memory limits and interrupts."""

import multiprocessing
import os
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_info

import sklearn_corrnet as corrnet
from sklearn_corrnet.utils import _memory

from ..common.test_edge_cases import assert_outputs_close
from ..estimator_cases import ESTIMATORS, collect_outputs
from .subprocesses import run_python

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux")

# Attributes that are cached on first access, which a refit must invalidate.
CACHED_ATTRIBUTES = {
    "MSTFilter": ("graph_", "adjacency_"),
    "NetworkCovariance": ("graph_", "adjacency_"),
    "PMFGFilter": ("graph_", "adjacency_"),
    "PartialCorrelation": ("p_values_",),
    "TMFGFilter": ("graph_", "adjacency_"),
    "ThresholdFilter": ("graph_", "adjacency_"),
}


def run_all_cases(X):
    """Return the outputs of every public function and estimator on `X`."""
    return [case.run(X) for case in ESTIMATORS]


@pytest.mark.parametrize(
    "case", [case for case in ESTIMATORS if case.is_estimator], ids=str
)
def test_pickle_and_clone_preserve_outputs_and_refit_replaces_them(case, returns):
    fitted = case.build().fit(returns)
    expected = collect_outputs(fitted, returns)
    unpickled = pickle.loads(pickle.dumps(fitted))
    assert_outputs_close(collect_outputs(unpickled, returns), expected, 0)
    assert_outputs_close(
        collect_outputs(clone(fitted).fit(returns), returns), expected, 0
    )
    assert fitted.feature_names_in_.tolist() == list(returns)

    cached_attributes = CACHED_ATTRIBUTES.get(case.name, ())
    for name in cached_attributes:
        getattr(fitted, name)  # Populates the cache.
    X_new = returns.to_numpy()[::2, 3:]
    assert_outputs_close(collect_outputs(fitted.fit(X_new), X_new), case.run(X_new), 0)
    assert not hasattr(fitted, "feature_names_in_")
    for name in cached_attributes:
        value = getattr(fitted, name)
        assert (len(value) if name == "graph_" else value.shape[0]) == 21


def test_concurrent_fits_equal_sequential_fits(returns, use_small_tiles):
    use_small_tiles(8, 8)
    datasets = [returns.iloc[start:] for start in range(3)]
    initial_info = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run_all_cases, datasets))
        for X, outputs in zip(datasets, results, strict=True):
            for actual, expected in zip(outputs, run_all_cases(X), strict=True):
                assert_outputs_close(actual, expected)
    assert threadpool_info()[: len(initial_info)] == initial_info


@requires_linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fits_in_a_forked_process_equal_those_of_its_parent(returns, use_small_tiles):
    use_small_tiles(8, 8)
    parent_outputs = run_all_cases(returns)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        child_outputs = pool.apply_async(run_all_cases, [returns]).get(timeout=300)
    for actual, expected in zip(child_outputs, parent_outputs, strict=True):
        assert_outputs_close(actual, expected)


@requires_linux
def test_exceeding_the_memory_limit_raises_before_allocating():
    output = run_python(
        """
import resource, numpy as np, sklearn_corrnet as corrnet
X = np.random.default_rng(0).normal(size=(30, 60_000))
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
for function in [
    corrnet.correlation_matrix,
    corrnet.distance_matrix,
    corrnet.PartialCorrelation().fit,
    corrnet.TMFGFilter().fit,
    corrnet.CorrelationClustering(linkage="average").fit,
    corrnet.ClusterSelector().fit,
    corrnet.MSTFilter().fit_transform,
    corrnet.BootstrapNetwork(corrnet.CorrelationClustering()).fit,
    corrnet.ThresholdFilter(0).fit,
]:
    try:
        function(X)
    except MemoryError as error:
        print(error)
""",
        env=os.environ | {"OPENBLAS_NUM_THREADS": "2"},
    )
    messages = output.splitlines()
    assert len(messages) == 9
    assert all("limit of this process is 3.0 GiB" in message for message in messages)
    assert "60,000 by 60,000 matrix needs 26.8 GiB" in messages[0]


@requires_linux
@pytest.mark.parametrize(
    ("process_cgroups", "limit_by_directory"),
    [
        (
            "0::/slurm/job/step",
            {"slurm/job/step": "max", "slurm/job": "5000", "": "9000"},
        ),
        ("4:memory:/slurm/job\n1:cpu:/", {"memory/slurm": "5000", "memory": "9000"}),
        ("4:memory:/docker/unmounted", {"memory": "5000"}),
    ],
)
def test_memory_limit_includes_ancestor_cgroups(
    process_cgroups, limit_by_directory, tmp_path, monkeypatch
):
    is_cgroup_v2 = process_cgroups.startswith("0")
    filename = "memory.max" if is_cgroup_v2 else "memory.limit_in_bytes"
    for directory, limit in limit_by_directory.items():
        (tmp_path / directory).mkdir(parents=True, exist_ok=True)
        (tmp_path / directory / filename).write_text(limit + "\n")
    (tmp_path / "cgroup").write_text(process_cgroups)
    monkeypatch.setattr(_memory, "_PROCESS_CGROUP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(_memory, "_CGROUP_ROOT", tmp_path)
    assert _memory.get_memory_limit() == 5000


@requires_linux
@pytest.mark.parametrize(
    "statement",
    [
        "PMFGFilter(correlation='kendall').fit(normal(size=(2000, 5000)))",
        "BootstrapNetwork(PMFGFilter(), n_resamples=10**6).fit(normal(size=(99, 50)))",
    ],
)
def test_sigint_interrupts_a_long_running_fit(statement):
    output = run_python(f"""
import os, threading
from numpy.random import normal
from sklearn_corrnet import *
PMFGFilter(correlation="kendall").fit(normal(size=(20, 5)))
threading.Timer(1.5, os.kill, [os.getpid(), {int(signal.SIGINT)}]).start()
try:
    {statement}
except KeyboardInterrupt:
    print("interrupted")
""")
    assert output == "interrupted\n"


def test_progress_bars_are_shown_only_if_verbose(capsys):
    X = np.random.default_rng(0).normal(size=(30, 20))
    corrnet.PMFGFilter().fit(X)
    assert not capsys.readouterr().err
    corrnet.PMFGFilter(verbose=True).fit(X)
    assert "PMFG" in capsys.readouterr().err
