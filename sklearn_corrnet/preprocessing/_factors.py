"""Principal component factors and least-squares regression, with missing values.

Arrays have a row per variable: ``data`` has shape (n_features, n_samples), and
``regressors`` has shape (n_regressors, n_samples).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..correlation._base import CorrelationMatrix
from ..correlation._centering import Scaler, standardize_columns
from ..correlation._pearson import Pearson
from ..correlation._sample import Sample
from ..correlation._spectrum import count_signal_eigenvalues
from ..utils._linalg import (
    compute_leading_eigenpairs,
    compute_principal_components,
    orient_vectors,
)
from ..utils._memory import check_memory
from ..utils._threads import generate_slices
from ..utils._tiled_matrix import ElementwiseMatrix
from ..utils._types import Bools, Floats
from ..utils._validation import MIN_SAMPLES

# Standardized residuals, eigenvalues and relative singular values below this are 0.
_ZERO_TOLERANCE = 1e-10
# Up to this fraction of missing values per feature, mean imputation has little bias.
_MAX_IMPUTED_FRACTION = 0.1
# A sample determines a factor if it observes this fraction of the squared loadings.
_MIN_COVERAGE = 0.2
# The size of the temporary array in which a batch of Gram matrices is computed.
_MAX_BATCH_ENTRIES = 2**22


@dataclass(frozen=True, eq=False)
class FactorModel:
    """The leading principal components of the standardized features.

    Attributes
    ----------
    scaler : Scaler
    loadings : ndarray of shape (n_factors, n_features)
        Orthonormal rows, except that a factor without variance is all 0.
    explained_variance_ratio : ndarray of shape (n_factors,)
    """

    scaler: Scaler
    loadings: Floats
    explained_variance_ratio: Floats

    @classmethod
    def from_data(
        cls, data: Floats, n_factors: int | str, sample_weight: Floats | None
    ) -> Self:
        """Fit ``n_factors`` factors: with "auto", those above the noise eigenvalues."""
        scaler, normalized_data = standardize_columns(data, sample_weight)
        is_nonconstant = scaler.is_nonconstant
        if n_factors == "auto":
            n_factors = count_signal_eigenvalues(data, sample_weight)
        n_factors = int(n_factors)
        eigenvalues: Floats = np.zeros(n_factors)
        loadings: Floats = np.zeros((n_factors, len(data)))
        if n_factors and is_nonconstant.any():
            missing_fractions = np.isnan(data).mean(axis=1)
            if missing_fractions[is_nonconstant].max() > _MAX_IMPUTED_FRACTION:
                eigenvalues, loadings = _compute_pairwise_complete_components(
                    Sample(data, MIN_SAMPLES, sample_weight), is_nonconstant, n_factors
                )
            else:
                eigenvalues, loadings = compute_principal_components(
                    normalized_data, n_factors
                )
            loadings[eigenvalues < _ZERO_TOLERANCE] = 0
        return cls(scaler, loadings, eigenvalues / max(is_nonconstant.sum(), 1))

    def compute_scores(self, data: Floats) -> Floats:
        """Compute the (n_factors, n_samples) factor scores from the observed values."""
        return _solve_least_squares(self.loadings, self.scaler.transform(data).T).T

    def compute_shrunk_scores(self, data: Floats) -> Floats:
        """Compute the factor scores, shrunk for samples with few observed values.

        The scores of such a sample absorb the noise of its observed features, which
        would leave their residuals negatively correlated. So in each direction of
        factor space with low coverage, the score is shrunk until the residual has the
        variance that noise alone would give it.
        """
        scores = self.compute_scores(data)
        observed_mask = ~np.isnan(data)
        degrees_of_freedom = self.scaler.is_nonconstant.sum() - len(self.loadings)
        if observed_mask.all() or degrees_of_freedom < 1:
            return scores
        factor_coverage = np.square(self.loadings) @ observed_mask
        affected_samples = np.flatnonzero((factor_coverage < _MIN_COVERAGE).any(axis=0))
        unexplained = max(1 - self.explained_variance_ratio.sum(), _ZERO_TOLERANCE)
        noise_variance = unexplained / degrees_of_freedom
        batch_size = _MAX_BATCH_ENTRIES // max(self.loadings.size, 1)
        for batch in generate_slices(len(affected_samples), batch_size):
            samples = affected_samples[batch]
            observed_loadings = self.loadings * observed_mask.T[samples, None, :]
            coverage, directions = np.linalg.eigh(observed_loadings @ self.loadings.T)
            signal_variance = coverage.clip(0) * (
                self.explained_variance_ratio @ np.square(directions)
            )
            # 1 without coverage, falling to 0 at _MIN_COVERAGE.
            taper = (1 - np.square(coverage / _MIN_COVERAGE)).clip(0)
            shrinkage = np.sqrt(taper / (1 + signal_variance / noise_variance))
            # The axes are k: factor, r: sample, d: direction.
            projections = np.einsum("kr,rkd->rd", scores[:, samples], directions)
            scores[:, samples] -= np.einsum(
                "rkd,rd->kr", directions, shrinkage * projections
            )
        return scores


@dataclass(frozen=True, eq=False)
class Regression:
    """A least-squares regression of each feature on shared regressors and an intercept.

    Attributes
    ----------
    scaler, regressor_scaler : Scaler
        Standardize the features and the regressors.
    coefficients : ndarray of shape (n_features, n_regressors + 1)
        In standardized units, with the intercept last.
    residual_scale : ndarray of shape (n_features,)
        Converts standardized residuals to the features' units. It is 0 for a feature
        that the regressors explain completely.
    """

    scaler: Scaler
    regressor_scaler: Scaler
    coefficients: Floats
    residual_scale: Floats

    @classmethod
    def from_data(
        cls, data: Floats, regressors: Floats, sample_weight: Floats | None
    ) -> Self:
        """Fit the regressions on the samples in which no regressor is missing."""
        is_complete = ~np.isnan(regressors).any(axis=0)
        if not is_complete.all():
            data = data.compress(is_complete, 1)
            regressors = regressors.compress(is_complete, 1)
            if sample_weight is not None:
                sample_weight = sample_weight[is_complete]
        scaler = Scaler.from_data(data, sample_weight)
        regressor_scaler = Scaler.from_data(regressors, sample_weight)
        design = _add_intercept(regressor_scaler.transform(regressors))
        residuals = scaler.transform(data)
        if sample_weight is not None:
            sqrt_sample_weight = np.sqrt(sample_weight)
            design *= sqrt_sample_weight
            residuals *= sqrt_sample_weight
        coefficients = _solve_least_squares(design, residuals)
        residuals -= coefficients @ design
        residual_scale = compute_residual_scale(residuals, scaler)
        return cls(scaler, regressor_scaler, coefficients, residual_scale)

    def compute_residuals(self, data: Floats, regressors: Floats) -> Floats:
        """Compute the residuals of ``data``, in the units of the features."""
        residuals = self.scaler.transform(data)
        design = _add_intercept(self.regressor_scaler.transform(regressors))
        residuals -= self.coefficients @ design
        residuals *= self.residual_scale[:, None]
        return residuals


def compute_residual_scale(residuals: Floats, scaler: Scaler) -> Floats:
    """Compute the factors that convert standardized residuals to the features' units.

    The factor of a completely explained feature is 0, because its residuals are
    rounding error, which would have spurious correlations.
    """
    is_explained = np.fmax.reduce(np.abs(residuals), axis=1) < _ZERO_TOLERANCE
    return np.where(is_explained & scaler.is_nonconstant, 0.0, scaler.std)


def compute_orthonormal_basis(design: Floats) -> tuple[Floats, Floats]:
    """Return a basis of the rows of ``design``, and the matrix that maps them to it."""
    U, singular_values, Vt = np.linalg.svd(design, full_matrices=False)
    is_nonzero = singular_values > _ZERO_TOLERANCE * singular_values.max(initial=0)
    return Vt[is_nonzero], (U[:, is_nonzero] / singular_values[is_nonzero]).T


def _compute_pairwise_complete_components(
    sample: Sample, is_nonconstant: Bools, n_components: int
) -> tuple[Floats, Floats]:
    """Compute the leading eigenvalues and loadings of pairwise-complete correlations.

    Mean imputation would underestimate the loading of a feature with many missing
    values, such as a recently listed stock, and leave part of the factor in the
    residuals of all features.
    """
    n_features = len(is_nonconstant)
    check_memory(
        8 * n_features**2,
        f"Computing the factors of {n_features:,} columns with missing values",
        "Impute the missing values first.",
    )
    correlations = ElementwiseMatrix(
        np.nan_to_num, CorrelationMatrix(Pearson(), sample)
    )
    matrix = correlations.to_dense_array(0.0)
    np.fill_diagonal(matrix, is_nonconstant)
    eigenvalues, loadings = compute_leading_eigenpairs(matrix, n_components)
    return eigenvalues.clip(0), orient_vectors(loadings)


def _solve_least_squares(design: Floats, targets: Floats) -> Floats:
    """Regress each row of ``targets`` on the rows of ``design``, omitting its NaNs.

    Returns the coefficients, of shape (len(targets), len(design)). Collinear regressors
    get the minimum-norm solution.
    """
    # Solve in an orthonormal basis of the regressors, where the solution for a complete
    # target is a projection.
    basis, basis_to_coefficients = compute_orthonormal_basis(design)
    missing_mask = np.isnan(targets)
    incomplete_rows = np.flatnonzero(missing_mask.any(axis=1))
    coordinates = (
        np.where(missing_mask, 0, targets) if incomplete_rows.size else targets
    ) @ basis.T

    # On the observed entries of an incomplete target, the basis is not orthonormal.
    batch_size = _MAX_BATCH_ENTRIES // max(basis.size, 1)
    for batch in generate_slices(len(incomplete_rows) if basis.size else 0, batch_size):
        rows = incomplete_rows[batch]
        gram_matrices = (basis * ~missing_mask[rows, None, :]) @ basis.T
        inverses = np.linalg.pinv(gram_matrices, _ZERO_TOLERANCE, hermitian=True)
        coordinates[rows] = (inverses @ coordinates[rows, :, None])[:, :, 0]
    return coordinates @ basis_to_coefficients


def _add_intercept(regressors: Floats) -> Floats:
    """Return ``regressors`` with a row of ones appended."""
    return np.vstack([regressors, np.ones(regressors.shape[1])])
