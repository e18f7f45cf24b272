"""The result objects of a fit, and the base class of the estimators that return one."""
