"""Plots of fitted estimators, and an interactive explorer. Requires the plot extra."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "sklearn_corrnet.plot requires Matplotlib. In a clone of the project, run "
        'pip install ".[plot]"; or run pip install matplotlib.'
    ) from error

from ._dendrogram import DendrogramDisplay
from ._explorer.explore import Explorer, explore
from ._matrix import CorrelationMatrixDisplay
from ._network import NetworkDisplay
from ._rolling import RollingDisplay
from ._spectrum import SpectrumDisplay

__all__ = [
    "CorrelationMatrixDisplay",
    "DendrogramDisplay",
    "Explorer",
    "NetworkDisplay",
    "RollingDisplay",
    "SpectrumDisplay",
    "explore",
]
