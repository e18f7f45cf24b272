"""Least-squares regression on controls of which some are categorical.

Indicator variables are stored as a sparse matrix, so that time and memory do not grow
with the number of categories. Arrays have a row per variable, as in ``_factors``.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ..correlation._centering import Scaler
from ..utils._threads import CHUNK_ENTRIES, generate_slices, map_in_threads
from ..utils._types import Floats, Ints
from ._factors import compute_orthonormal_basis, compute_residual_scale

# A feature has converged when a step would explain less than this fraction of its sum
# of squares.
_CONVERGENCE_TOLERANCE = 1e-27
# Exact arithmetic needs at most one iteration per coefficient; rounding adds more.
_MAX_ITERATIONS_PER_COEFFICIENT = 10
# The minimum number of features per batch, which amortizes reading the sparse matrix.
_MIN_BATCH_FEATURES = 8


@dataclass(frozen=True, eq=False)
class ControlEncoder:
    """The conversion of controls to a sparse design matrix.

    Attributes
    ----------
    n_categories : ndarray of shape (n_controls,)
        The number of categories of each control, or 0 if it is numeric.
    scaler : Scaler
        Standardizes the numeric controls.
    to_basis : ndarray of shape (n_basis_vectors, n_numeric_controls)
        Orthogonalizes them, which removes their collinearity.
    """

    n_categories: Ints
    scaler: Scaler
    to_basis: Floats

    @classmethod
    def from_controls(cls, controls: Floats, n_categories: Ints) -> Self:
        """Fit on controls without missing values; categorical ones have their codes."""
        numeric_controls = controls[n_categories == 0]
        scaler = Scaler.from_data(numeric_controls)
        _, to_basis = compute_orthonormal_basis(scaler.transform(numeric_controls))
        return cls(n_categories, scaler, to_basis)

    def build_design_matrix(self, controls: Floats) -> sparse.csr_array:
        """Build the (n_samples, n_coefficients) matrix of controls without NaN."""
        is_numeric = self.n_categories == 0
        basis = self.to_basis @ self.scaler.transform(controls[is_numeric])
        blocks = [sparse.csr_array(basis.T)]
        for codes, n_categories in zip(
            controls[~is_numeric], self.n_categories[~is_numeric], strict=True
        ):
            blocks.append(
                sparse.eye_array(n_categories, format="csr")[codes.astype(int)]
            )
        return sparse.hstack(blocks, format="csr")


@dataclass(frozen=True, eq=False)
class CategoricalRegression:
    """A regression of each feature on numeric controls and on indicator variables.

    Attributes
    ----------
    scaler, residual_scale
        As in ``Regression``.
    encoder : ControlEncoder
    coefficients : ndarray of shape (n_coefficients, n_features)
        In standardized units. A category in which a feature was not observed has 0,
        which is the feature's overall mean.
    """

    scaler: Scaler
    encoder: ControlEncoder
    coefficients: Floats
    residual_scale: Floats

    @classmethod
    def from_data(
        cls,
        data: Floats,
        controls: Floats,
        n_categories: Ints,
        sample_weight: Floats | None,
    ) -> Self:
        """Fit on each feature's observed samples. No control may be missing."""
        scaler = Scaler.from_data(data, sample_weight)
        encoder = ControlEncoder.from_controls(controls, n_categories)
        design = encoder.build_design_matrix(controls)
        residuals = scaler.transform(data)
        if sample_weight is not None:
            sqrt_sample_weight = np.sqrt(sample_weight)
            design = sparse.diags_array(sqrt_sample_weight) @ design
            residuals *= sqrt_sample_weight
        coefficients = np.empty((design.shape[1], len(data)))

        def solve_batch(batch: slice) -> None:
            coefficients[:, batch] = _solve_sparse_least_squares(
                design, residuals[batch].T
            )
            residuals[batch] -= (design @ coefficients[:, batch]).T

        batch_size = max(CHUNK_ENTRIES // data.shape[1], _MIN_BATCH_FEATURES)
        map_in_threads(solve_batch, generate_slices(len(data), batch_size))
        return cls(
            scaler, encoder, coefficients, compute_residual_scale(residuals, scaler)
        )

    def compute_residuals(self, data: Floats, controls: Floats) -> Floats:
        """Compute the residuals of ``data``; they are NaN if a control is missing."""
        design = self.encoder.build_design_matrix(np.nan_to_num(controls))
        residuals = self.scaler.transform(data)
        residuals -= (design @ self.coefficients).T
        residuals *= self.residual_scale[:, None]
        residuals[:, np.isnan(controls).any(axis=0)] = np.nan
        return residuals


def _solve_sparse_least_squares(design: sparse.csr_array, targets: Floats) -> Floats:
    """Regress each column of ``targets`` on those of ``design``, omitting its NaNs.

    This is the method of conjugate gradients on the normal equations, with their
    diagonal as the preconditioner. With one categorical control they are diagonal, so
    the first step gives the group means. SciPy's solvers take one target at a time.
    """
    is_observed = np.ascontiguousarray(~np.isnan(targets))
    residuals = np.ascontiguousarray(np.where(is_observed, targets, 0))
    diagonal = design.power(2).T @ is_observed.astype(np.float64)
    preconditioner = _divide_or_zero(np.ones_like(diagonal), diagonal)
    tolerance = _CONVERGENCE_TOLERANCE * np.einsum("ij,ij->j", residuals, residuals)
    coefficients, direction = np.zeros((2, *diagonal.shape))
    previous_gain = np.zeros(targets.shape[1])
    is_active = np.ones(targets.shape[1], dtype=bool)
    for _ in range(_MAX_ITERATIONS_PER_COEFFICIENT * len(coefficients)):
        gradient = design.T @ residuals
        gain = np.einsum("ij,ij,ij->j", gradient, gradient, preconditioner)
        # Further steps on a singular system would amplify the rounding error.
        is_active &= gain > tolerance
        if not is_active.any():
            break
        direction *= _divide_or_zero(gain * is_active, previous_gain)
        direction += preconditioner * gradient
        change = design @ direction
        change *= is_observed
        step = _divide_or_zero(gain * is_active, np.einsum("ij,ij->j", change, change))
        coefficients += step * direction
        residuals -= step * change
        previous_gain = gain
    return coefficients


def _divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    """Divide elementwise, with the result 0 where ``denominator`` is 0."""
    result = np.zeros(numerator.shape)
    return np.divide(numerator, denominator, out=result, where=denominator > 0)
