"""Cross-validated scores, and the rule that accepts a reduction."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ...utils._labels import build_membership_matrix
from ...utils._types import MIN_DENOMINATOR, Floats
from .data import ValidationData

#: The best model's loss must stay within the tolerance by this many standard errors.
N_STANDARD_ERRORS = 0.5
#: A loss may exceed the tolerance by this many on a short, persistent time series, and
#: for a clearly weaker model on few rows.
_MAX_EXCESS_STANDARD_ERRORS = 1.0
#: A gain of this many standard errors is significant. For a squared correlation, that
#: is a correlation of about 2.5 standard errors.
_MIN_GAIN_STANDARD_ERRORS = 1.25
#: The probability that chance alone makes one of the responses reject a reduction.
_RESPONSE_ALPHA = 0.05
#: With fewer independent rows, a target that no model predicts is no evidence that
#: there is nothing to lose, and the weaker model's estimates are mostly noise.
_FEW_ROWS = 200
#: From this variance inflation on, a row of a time series nearly repeats its neighbors.
_MIN_PERSISTENT_INFLATION = 4


class Evaluation(NamedTuple):
    """How much better than a constant one model predicts held-out rows.

    Attributes
    ----------
    score : float
        The value for ``cv_results_``.
    gains : ndarray of shape (n_responses, n_units)
        The contribution of each independent unit to the gain on each response.
    unit_weights : ndarray of shape (n_units,)
    response_weights : ndarray of shape (n_responses,)
        Both kinds of weights sum to 1.
    exponents : ndarray of shape (n_responses,)
        A response's gain is its score to this power.
    """

    score: float
    gains: Floats
    unit_weights: Floats
    response_weights: Floats
    exponents: Floats

    @property
    def is_significant(self) -> bool:
        """Whether the model predicts significantly better than a constant."""
        gain, error = self.estimate_total(self.response_weights @ self.gains)
        return bool(gain > _MIN_GAIN_STANDARD_ERRORS * error)

    def estimate_total(self, contributions: Floats) -> tuple[Floats, Floats]:
        """Return the sum over the units, and its standard error."""
        totals = contributions.sum(axis=-1)
        deviations = contributions - totals[..., None] * self.unit_weights
        n_units = len(self.unit_weights)
        return totals, np.linalg.norm(deviations, axis=-1) * np.sqrt(
            n_units / max(n_units - 1, 1)
        )


class OutOfFoldScorer:
    """Scores out-of-fold predictions by their correlation r with the responses.

    The score is r^2 for a quantity, which is the R^2 after the best rescaling. For a
    class it is r, which like the area under the ROC curve is linear in a weak signal.
    Neither depends on how far a model shrinks its predictions.
    """

    def __init__(self, data: ValidationData) -> None:
        rows = data.test_rows
        self._weights = data.weights[rows] / data.weights[rows].sum()
        self._responses = data.responses[:, rows]
        self._responses -= (self._responses @ self._weights)[:, None]
        self._weighted_responses = self._responses * self._weights
        self._response_weights = data.response_weights
        self._exponents = 1.0 + data.is_class
        units = np.unique(data.units[rows], return_inverse=True)[1]
        self._membership = build_membership_matrix(units, self._weights)
        self._bounds = 2 * np.abs(self._responses).max(axis=1, keepdims=True)

    def compute_gain(self, predictions: Floats) -> float:
        """Return the mean r^2 of predictions for ``data.test_rows``."""
        _, slopes, covariances = self._calibrate(predictions)
        return float(self._response_weights @ (slopes * covariances))

    def evaluate(self, predictions: Floats) -> Evaluation:
        """Return the score of predictions for ``data.test_rows``, unit by unit."""
        predictions, slopes, _ = self._calibrate(predictions)
        predictions *= slopes[:, None]
        gains = (
            self._membership @ (predictions * (2 * self._responses - predictions)).T
        ).T
        score = float(
            self._response_weights @ gains.sum(axis=1).clip(0) ** (1 / self._exponents)
        )
        return Evaluation(
            score,
            gains,
            self._membership.sum(axis=1),
            self._response_weights,
            self._exponents,
        )

    def _calibrate(self, predictions: Floats) -> tuple[Floats, Floats, Floats]:
        """Return centered predictions, their best slopes and covariances with y."""
        # An outlier in X must not hide the predictions for all other rows.
        predictions = predictions.clip(-self._bounds, self._bounds)
        predictions -= (predictions @ self._weights)[:, None]
        covariances = np.einsum("ij,ij->i", predictions, self._weighted_responses)
        variances = np.square(predictions) @ self._weights
        return (
            predictions,
            covariances.clip(0) / variances.clip(MIN_DENOMINATOR),
            covariances,
        )


def find_deficits(
    baselines: dict[str, Evaluation],
    candidates: dict[str, Evaluation],
    tol: float,
    data: ValidationData,
) -> dict[str, Floats]:
    """Return the models that reject a reduction, with a weight per response.

    A model that predicts from all features accepts if its mean loss, plus a margin for
    the uncertainty, is within ``tol`` times its gain. Any model rejects if one response
    loses significantly more than that.
    """
    deficits = {}
    has_few_rows = data.n_effective < _FEW_ROWS
    # On a short, persistent series, keeping features is not the safe choice: a model
    # that is tuned on shuffled rows overfits each one. Only a clear loss rejects.
    is_short_series = data.variance_inflation > max(
        _MIN_PERSISTENT_INFLATION, len(data.rows) / _FEW_ROWS
    )
    min_margin = -_MAX_EXCESS_STANDARD_ERRORS if has_few_rows else 0.0
    best = max(baselines.values(), key=lambda baseline: baseline.score)
    for name, baseline in baselines.items():
        required_gains = (1 - tol) ** baseline.exponents[:, None] * baseline.gains
        shortfalls = required_gains - candidates[name].gains
        shortfall, error = baseline.estimate_total(
            baseline.response_weights @ shortfalls
        )
        totals, errors = baseline.estimate_total(shortfalls)
        is_worse = (
            totals > -special.ndtri(_RESPONSE_ALPHA / len(totals)) * errors + 1e-9
        )
        is_worse &= baseline.gains.sum(axis=1) > 0
        margin = max(_compute_margin(baseline, best), min_margin)
        if is_short_series:
            margin = -_MAX_EXCESS_STANDARD_ERRORS
        if baseline.is_significant and shortfall + margin * error > 1e-9:
            deficits[name] = baseline.response_weights
        elif is_worse.any():
            deficits[name] = is_worse / is_worse.sum()

    evaluations = [*baselines.values(), *candidates.values()]
    has_signal = any(evaluation.is_significant for evaluation in evaluations)
    if has_few_rows and not has_signal:
        return {name: baseline.response_weights for name, baseline in baselines.items()}
    return deficits


def _compute_margin(baseline: Evaluation, best: Evaluation) -> float:
    """Return the number of standard errors that is added to a model's estimated loss.

    The best model needs evidence that it loses nothing. The margin shrinks with the
    evidence that another model is weaker, since that one is less likely to be used.
    """
    difference, error = best.estimate_total(
        best.response_weights @ (best.gains - baseline.gains)
    )
    n_errors = max(float(difference), 0) / max(float(error), MIN_DENOMINATOR)
    return N_STANDARD_ERRORS - n_errors
