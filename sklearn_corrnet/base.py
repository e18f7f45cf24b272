"""The classes and functions for writing a custom measure, filter, plot or metric."""

from .correlation._base import Pairs
from .correlation._distances import Distances
from .correlation._sample import Sample
from .correlation._settings import Settings
from .network._base import NetworkMixin
from .structure._network import Network
from .structure._partition import Partition
from .structure._structure import Structure, structure_of

__all__ = [
    "Distances",
    "Network",
    "NetworkMixin",
    "Pairs",
    "Partition",
    "Sample",
    "Settings",
    "Structure",
    "structure_of",
]
