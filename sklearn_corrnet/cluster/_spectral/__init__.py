"""Clustering by the leading eigenvectors, for ``linkage="spectral"``."""
