"""Selection of representative features from clusters."""

from ._selector import ClusterSelector

__all__ = ["ClusterSelector"]
