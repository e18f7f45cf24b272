"""The default models, which both validate reductions and propose finer ones."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...correlation._centering import normalize_columns
from ...utils._threads import map_in_threads
from ...utils._types import Bools, Floats, Ints
from .boosting import MAX_FEATURES, BoostingResult, fit_predict_boosting
from .data import ValidationData
from .folds import sample_rows
from .refinement import Refinements
from .ridge import PENALTIES, RidgePath, TrainingSet, select_linear_splits
from .scoring import Evaluation, OutOfFoldScorer

#: The trees are trained on at most this many entries, but on no fewer rows than below.
_MAX_BOOSTING_ENTRIES = 2**19
_MIN_BOOSTING_ROWS = 2048
#: With more entries, folds are fitted one at a time to bound the memory.
MAX_CONCURRENT_ENTRIES = 2**23
#: Forward selection needs this many rows for each feature, or it selects noise.
_MIN_ROWS_PER_FEATURE = 2
#: The correlations of features with a reduction are estimated on this many rows.
_MAX_SIMILARITY_ROWS = 1024
#: A feature whose loss is a smaller fraction of the total importance is not proposed.
_MIN_IMPORTANCE = 1e-6


class Effort(NamedTuple):
    """How thoroughly candidates are validated."""

    n_folds: int
    n_trees: int
    max_boosting_rows: int


#: Finding a size must detect a small loss, but candidates of one size differ widely.
AUTOMATIC_SIZE_EFFORT = Effort(n_folds=5, n_trees=50, max_boosting_rows=8192)
FIXED_SIZE_EFFORT = Effort(n_folds=3, n_trees=25, max_boosting_rows=2048)
#: A few selected features depend on precise importances more than clusters do.
SELECTION_EFFORT = Effort(n_folds=5, n_trees=40, max_boosting_rows=4096)


def map_folds[Result](
    task: Callable[[int], Result], data: ValidationData
) -> list[Result]:
    """Return ``task(fold)`` for the index of each fold, in threads if memory allows."""
    folds = range(len(data.splits))
    if data.features.size > MAX_CONCURRENT_ENTRIES:
        return [task(fold) for fold in folds]
    return map_in_threads(task, folds)


class LinearModel:
    """Ridge regression, with the penalty that scores best on the held-out rows."""

    def __init__(self, data: ValidationData, scorer: OutOfFoldScorer) -> None:
        self._data, self._scorer = data, scorer
        self._training_sets = map_folds(
            lambda fold: TrainingSet.from_rows(data, data.splits[fold][0]), data
        )
        labels: list[Ints] = [np.arange(len(data.features))] * len(data.splits)
        self.baseline, self._penalty = data.memoize(
            "ridge", lambda: self._cross_validate(labels)
        )

    def evaluate(self, labels: list[Ints]) -> Evaluation:
        """Cross-validate a reduction, given its labels in each fold."""
        return self._cross_validate(labels)[0]

    def rank_splits(
        self,
        fold: int | None,
        refinements: Refinements,
        selected: Bools,
        n_splits: int,
        response_weights: Floats,
    ) -> Ints:
        """Return up to ``n_splits`` nodes in the order of forward selection."""
        max_clusters = len(self._data.rows) // _MIN_ROWS_PER_FEATURE
        n_splits = min(n_splits, max_clusters - refinements.count_clusters(selected))
        if n_splits <= 0:
            return np.empty(0, dtype=np.intp)
        training = self._all_rows if fold is None else self._training_sets[fold]
        return select_linear_splits(
            training, refinements, selected, n_splits, self._penalty, response_weights
        )

    @cached_property
    def _all_rows(self) -> TrainingSet:
        return TrainingSet.from_rows(self._data, np.arange(len(self._data.rows)))

    def _cross_validate(self, labels: list[Ints]) -> tuple[Evaluation, float]:
        """Return the evaluation under the best penalty, and that penalty."""
        data = self._data
        paths = map_folds(
            lambda fold: RidgePath(
                data, self._training_sets[fold], labels[fold], data.splits[fold][1]
            ),
            data,
        )

        def predict(penalty: float) -> Floats:
            return np.hstack([path.predict(penalty) for path in paths])

        scores = [self._scorer.compute_gain(predict(penalty)) for penalty in PENALTIES]
        penalty = PENALTIES[np.argmax(np.round(scores, 9))]
        return self._scorer.evaluate(predict(penalty)), penalty


class BoostingModel:
    """Gradient-boosted trees, which see interactions, curves and missing values."""

    def __init__(
        self, data: ValidationData, scorer: OutOfFoldScorer, effort: Effort
    ) -> None:
        self._data, self._scorer, self._n_trees = data, scorer, effort.n_trees
        n_features = len(data.features)
        max_rows = _MAX_BOOSTING_ENTRIES // min(n_features, MAX_FEATURES)
        self._max_rows = min(
            max(max_rows, _MIN_BOOSTING_ROWS), effort.max_boosting_rows
        )
        self._priority = data.weights * (1 + data.response_weights @ data.responses**2)
        order = np.argsort(data.columns)

        def fit_baseline() -> tuple[Evaluation, Floats]:
            """Return the score of all features, and importances in table order."""
            results = self._fit_folds([np.arange(n_features)] * len(data.splits))
            importances = np.array([result.importances[order] for result in results])
            return self._score_results(results), importances

        self.baseline, importances = data.memoize(("boosting", effort), fit_baseline)
        self._importances = importances[:, np.argsort(order)]

    def evaluate(self, labels: list[Ints]) -> Evaluation:
        """Cross-validate a reduction, given its labels in each fold."""
        return self._score_results(self._fit_folds(labels))

    def rank_splits(
        self,
        fold: int | None,
        refinements: Refinements,
        selected: Bools,
        n_splits: int,
        response_weights: Floats,
    ) -> Ints:
        """Return the nodes that the trees use most and the reduction retains least.

        The importances are those on all features, in one fold or summed over the folds.
        """
        data = self._data
        importances = (
            self._importances.sum(0) if fold is None else self._importances[fold]
        )
        smallest_nodes = refinements.find_smallest_candidates()
        used = np.flatnonzero((importances > 0) & (smallest_nodes >= 0))
        rows = slice(None, None, -(-len(data.rows) // _MAX_SIMILARITY_ROWS))
        features = normalize_columns(data.features[used, rows])
        pooled = data.pool_features(refinements.compute_labels(selected), rows)
        # The fraction of each feature's variance that no output feature explains.
        novelty = 1 - np.square(features @ normalize_columns(pooled).T).max(
            axis=1, initial=0
        )
        nodes: list[int] = []
        while len(nodes) < min(n_splits, len(used)):
            losses = importances[used] * novelty / importances.sum()
            best = np.argmax(losses.round(9))
            if losses[best] < _MIN_IMPORTANCE:
                break
            nodes.append(smallest_nodes[used[best]])
            novelty = np.minimum(novelty, 1 - np.square(features @ features[best]))
            novelty[best] = 0
        return np.array(nodes, dtype=np.intp)

    def _fit_folds(self, labels: list[Ints]) -> list[BoostingResult]:
        """Fit the trees on each fold's reduction."""
        data = self._data

        def fit_fold(fold: int) -> BoostingResult:
            train, test = data.splits[fold]
            sampled, probabilities = sample_rows(self._priority[train], self._max_rows)
            train = train[sampled]
            return fit_predict_boosting(
                data.pool_features(labels[fold], np.append(train, test)),
                data.responses[:, train] * np.sqrt(data.response_weights)[:, None],
                data.weights[train] / probabilities,
                data.units[train],
                data.projection[train],
                self._n_trees,
            )

        return map_folds(fit_fold, data)

    def _score_results(self, results: list[BoostingResult]) -> Evaluation:
        """Score the folds' predictions together."""
        return self._scorer.evaluate(
            np.hstack([result.predictions for result in results])
        )
