"""p-values of correlations, and corrections for multiple testing."""
