"""Covariance estimation under the sparsity pattern of a network."""

from ._network_covariance import NetworkCovariance

__all__ = ["NetworkCovariance"]
