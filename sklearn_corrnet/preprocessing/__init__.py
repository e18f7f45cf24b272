"""Transformers that prepare observations for measuring dependence."""

from ._copula import CopulaRankTransformer
from ._increments import Increments
from ._residualizer import FactorResidualizer

__all__ = ["CopulaRankTransformer", "FactorResidualizer", "Increments"]
