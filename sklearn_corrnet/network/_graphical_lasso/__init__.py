"""The graphical lasso: the filter, the choice of its penalty, and its solver."""
