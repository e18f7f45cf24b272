"""Estimators of correlation networks, with their graph algorithms."""

from ._base import BaseFilter
from ._graphical_lasso.estimator import GraphicalLassoFilter
from ._mst import MSTFilter
from ._partial_correlation import PartialCorrelation
from ._pmfg import PMFGFilter
from ._threshold import ThresholdFilter
from ._tmfg import TMFGFilter

__all__ = [
    "BaseFilter",
    "GraphicalLassoFilter",
    "MSTFilter",
    "PMFGFilter",
    "PartialCorrelation",
    "TMFGFilter",
    "ThresholdFilter",
]
