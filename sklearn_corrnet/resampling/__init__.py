"""Meta-estimators that refit on rolling windows or bootstrap resamples."""

from ._bootstrap import BootstrapNetwork
from ._rolling import RollingNetwork

__all__ = ["BootstrapNetwork", "RollingNetwork"]
