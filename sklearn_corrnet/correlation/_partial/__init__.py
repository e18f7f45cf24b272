"""Partial correlation, as a measure that is derived from a marginal correlation."""
