import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from sklearn_corrnet.correlation._base import CorrelationMatrix
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.utils import _tiled_matrix

# The first call of a kernel compiles it, so deadlines would measure the compiler.
no_deadline = settings(
    deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("quick", no_deadline, derandomize=True, max_examples=60)
settings.register_profile("long", no_deadline, derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def returns():
    """Daily returns of four correlated blocks of six stocks."""
    X, _ = make_hcbm(300, 24, branching=[4], correlations=[0.15, 0.55], random_state=0)
    dates = pd.bdate_range("2020-01-01", periods=len(X))
    return pd.DataFrame(X / 100, dates, [f"s{index}" for index in range(24)])


@pytest.fixture
def use_small_tiles(monkeypatch):
    """A function that sets the tile shape, so that small inputs span many tiles."""
    original_init = CorrelationMatrix.__init__

    def set_tile_shape(height, width):
        def initialize_matrix(self, measure, sample):
            original_init(self, measure, sample)
            self.tile_height, self.tile_width = height, width

        monkeypatch.setattr(CorrelationMatrix, "__init__", initialize_matrix)
        monkeypatch.setattr(_tiled_matrix.DenseMatrix, "tile_height", height)
        monkeypatch.setattr(_tiled_matrix.DenseMatrix, "tile_width", width)
        monkeypatch.setattr(_tiled_matrix, "MAX_CACHE_BYTES", 0)

    return set_tile_shape
