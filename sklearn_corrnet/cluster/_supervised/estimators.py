"""Validating reductions with the user's own estimator or scorer."""

from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import check_scoring
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ...utils._dataframes import convert_to_array, take_rows
from ...utils._types import Floats, Ints
from .data import ValidationData
from .scoring import Evaluation, OutOfFoldScorer
from .supervision import Supervision
from .target import build_class_codes


def make_default_estimators(supervision: Supervision) -> dict[str, Any]:
    """Return a linear model and boosted trees, as a scikit-learn scorer needs them."""
    outputs = supervision.outputs
    if outputs[0].is_categorical:
        linear, wrapper = LogisticRegression(max_iter=1000), MultiOutputClassifier
        boosting = HistGradientBoostingClassifier
    else:
        linear, wrapper = RidgeCV(np.logspace(-4, 4, 9)), MultiOutputRegressor
        boosting = HistGradientBoostingRegressor
    imputer = SimpleImputer(keep_empty_features=True)
    estimators = {
        "linear": make_pipeline(imputer, StandardScaler(), linear),
        "boosting": boosting(
            learning_rate=0.2,
            max_iter=30,
            max_leaf_nodes=15,
            max_bins=63,
            early_stopping=False,
        ),
    }
    if np.ndim(supervision.y) > 1 and np.shape(supervision.y)[1] > 1:
        return {name: wrapper(estimator) for name, estimator in estimators.items()}
    return estimators


class EstimatorModel:
    """Cross-validates a scikit-learn estimator on reductions.

    ``original_values`` has the shape of ``data.features``. If it is given, the
    estimator gets its selected rows, and otherwise the pooled, standardized features.
    """

    def __init__(
        self,
        estimator: Any,
        data: ValidationData,
        supervision: Supervision,
        original_values: Floats | None,
    ) -> None:
        self._estimator, self._data, self._supervision = estimator, data, supervision
        self._original_values = original_values
        y = convert_to_array(take_rows(supervision.y, data.rows))
        y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
        # Without its missing values, an object array may hold plain numbers.
        self._y = np.array(y.tolist()) if y.dtype == object else y
        self.baseline = self.evaluate(
            [np.arange(len(data.features))] * len(data.splits)
        )

    def evaluate(self, labels: list[Ints]) -> Evaluation:
        """Cross-validate a reduction, given its labels in each fold."""
        data, scoring = self._data, self._supervision.scoring
        dummy = (
            DummyClassifier() if is_classifier(self._estimator) else DummyRegressor()
        )
        results: list[Any] = []
        for fold_labels, (train, test) in zip(labels, data.splits, strict=True):
            X = self._build_features(fold_labels)
            fitted = self._fit(self._estimator, X, train)
            if scoring is None:
                results.append(self._predict_responses(fitted, X[test]))
            else:
                constant = self._fit(dummy, X, train)
                results.append(
                    [self._score(model, X, test) for model in (fitted, constant)]
                )
        if scoring is None:
            # Ranks make probabilities, decision values and quantities comparable.
            ranks = stats.rankdata(np.hstack(results), axis=1)
            return OutOfFoldScorer(data).evaluate(
                special.ndtri(ranks / (ranks.shape[1] + 1))
            )
        return _evaluate_fold_scores(np.array(results), scoring)

    def _build_features(self, labels: Ints) -> Floats:
        """Return what the reduction's ``transform`` gives, of shape (n_rows, k)."""
        if self._original_values is None:
            X = self._data.pool_features(labels).T * np.sqrt(len(self._data.rows))
        else:
            X = self._original_values[labels >= 0].T
        estimator = self._estimator
        if isinstance(estimator, Pipeline) or get_tags(estimator).input_tags.allow_nan:
            return X
        return (
            SimpleImputer(keep_empty_features=True)
            .set_output(transform="default")
            .fit_transform(X)
        )

    def _fit(self, estimator: Any, X: Floats, rows: Ints) -> Any:
        """Fit a clone of ``estimator``, with sample weights if it takes them."""
        weights = self._data.sample_weight[rows]
        is_weighted = np.ptp(weights) > 1e-9 and has_fit_parameter(
            estimator, "sample_weight"
        )
        options = {"sample_weight": weights} if is_weighted else {}
        return clone(estimator).fit(X[rows], self._y[rows], **options)

    def _score(self, fitted: Any, X: Floats, rows: Ints) -> float:
        """Apply the user's scorer. Only a named one is known to take sample weights."""
        scoring, weights = self._supervision.scoring, self._data.sample_weight[rows]
        is_weighted = np.ptp(weights) > 1e-9 and isinstance(scoring, str)
        options = {"sample_weight": weights} if is_weighted else {}
        return check_scoring(fitted, scoring)(fitted, X[rows], self._y[rows], **options)

    def _predict_responses(self, fitted: Any, X: Floats) -> Floats:
        """Return values increasing in each response, shape (n_responses, n_rows)."""
        outputs, y = self._data.outputs, self._y.reshape(len(self._y), -1)
        if not is_classifier(fitted):
            predictions = np.reshape(fitted.predict(X), (len(X), -1)).T
            return predictions[[output.column for output in outputs]]
        blocks = []
        for output in outputs:
            classes, first_rows = np.unique(y[:, output.column], return_index=True)
            indices = output.values[self._data.rows[first_rows]].astype(np.intp)
            codes = build_class_codes(output)[indices]
            if y.shape[1] == 1:
                codes = codes[np.searchsorted(classes, fitted.classes_)]
                blocks.append((_compute_class_scores(fitted, X) @ codes).T)
            else:
                predicted = fitted.predict(X)[:, output.column]
                blocks.append(codes[np.searchsorted(classes, predicted)].T)
        return np.vstack(blocks)


def _compute_class_scores(classifier: Any, X: Floats) -> Floats:
    """Return the finest available scores, of shape (n_rows, n_classes)."""
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(X)
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(X)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return (classifier.predict(X)[:, None] == classifier.classes_).astype(float)


def _evaluate_fold_scores(scores: Floats, scoring: Any) -> Evaluation:
    """Summarize each fold's scores of the estimator and of a constant prediction.

    A fold on which the constant's score is undefined, such as for lack of a class, is
    left out.
    """
    scores = scores[np.isfinite(scores[:, 1])]
    if not len(scores) or not np.isfinite(scores).all():
        raise ValueError(
            f"scoring={scoring!r} is not finite on validation folds. Choose a scorer "
            "that suits y, or a cv with fewer folds."
        )
    fold_weights = np.full(len(scores), 1 / len(scores))
    gains = (scores[:, 0] - scores[:, 1]) * fold_weights
    return Evaluation(
        float(scores[:, 0].mean()), gains[None], fold_weights, np.ones(1), np.ones(1)
    )
