"""The search for a reduction: the default models propose, and the validators decide.

Each fold makes its own proposals from its training rows, so a reduction's score
includes the cost of choosing it. The accepted sequence of steps is then repeated on all
rows.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from ...utils._reporting import track_progress
from ...utils._types import Bools, Floats, Ints
from .data import ValidationData
from .estimators import EstimatorModel, make_default_estimators
from .models import BoostingModel, Effort, LinearModel, map_folds
from .refinement import Refinements
from .scoring import Evaluation, OutOfFoldScorer, find_deficits
from .supervision import Supervision

#: A candidate is at most this much larger than the previous one, unless more than the
#: number of steps below would then be needed to reach all features.
_GROWTH_FACTOR = 1.15
_MAX_GROWTH_STEPS = 10
#: For a given size, the fractions of the splits that the linear model and the trees
#: propose in each candidate. The rest are made without the target.
_FIXED_SIZE_MIXES = (0.0, 0.0), (0.5, 0.0), (1.0, 0.0), (0.5, 0.5)
#: A selection that starts empty has no use for splits without the target.
_SELECTION_MIXES = (1.0, 0.0), (0.7, 0.3), (0.4, 0.6), (0.0, 1.0)


class Validator(Protocol):
    """A model that scores reductions. ``baseline`` is its score on all features."""

    baseline: Evaluation

    def evaluate(self, labels: list[Ints]) -> Evaluation:
        """Cross-validate a reduction, given its labels in each fold."""


class Step(NamedTuple):
    """One refinement: each proposer's number of splits and response weights."""

    proposals: list[tuple[LinearModel | BoostingModel, int, Floats]]
    n_clusters: int


class ReductionSearch:
    """Validates reductions of one data set, and records their scores.

    ``original_values`` is that of ``EstimatorModel``.
    """

    def __init__(
        self,
        data: ValidationData,
        refinements: Refinements,
        supervision: Supervision,
        effort: Effort,
        original_values: Floats | None = None,
    ) -> None:
        self._data, self._refinements, self._tol = data, refinements, supervision.tol
        scorer = OutOfFoldScorer(data)
        self._proposers: dict[str, LinearModel | BoostingModel] = {
            "linear": LinearModel(data, scorer),
            "boosting": BoostingModel(data, scorer, effort),
        }
        estimators = {}
        if supervision.estimator is not None:
            estimators = {"estimator": supervision.estimator}
        elif supervision.scoring is not None:
            estimators = make_default_estimators(supervision)
        self._validators: dict[str, Validator] = {
            name: EstimatorModel(estimator, data, supervision, original_values)
            for name, estimator in estimators.items()
        } or dict(self._proposers)
        self._baselines = {
            name: model.baseline for name, model in self._validators.items()
        }
        self._records = [_make_record(refinements.n_features, self._baselines)]

    @property
    def cv_results(self) -> pd.DataFrame:
        """The size and the scores of the baseline, and then of each candidate."""
        return pd.DataFrame(self._records)

    def find_smallest(self) -> Bools | None:
        """Return the first accepted reduction, from coarse to fine, or None."""
        refinements, data = self._refinements, self._data
        selections, steps = [refinements.initial] * len(data.splits), list[Step]()
        sizes = list(_generate_sizes(refinements))
        deficits: dict[str, Floats] = {}
        for index in track_progress(range(len(sizes)), "Validation"):
            if index:
                steps.append(self._plan_step(deficits, sizes[index - 1], sizes[index]))
                selections = self._apply_to_folds(steps[-1], selections)
            candidates = self._evaluate(selections, sizes[index])
            deficits = find_deficits(self._baselines, candidates, self._tol, data)
            if not deficits:
                selected = refinements.initial
                for step in steps:
                    selected = self._apply_step(step, selected, None)
                return selected
        return None

    def find_best_of_size(self, n_clusters: int) -> Bools:
        """Return the reduction to ``n_clusters`` features with the best mean score."""
        refinements, data = self._refinements, self._data
        initial, weights = refinements.initial, data.response_weights
        n_splits = n_clusters - refinements.count_clusters(initial)
        fractions = _SELECTION_MIXES if refinements.is_selection else _FIXED_SIZE_MIXES
        counts = [(int(n_splits * a), int(n_splits * (a + b))) for a, b in fractions]
        mixes = list(dict.fromkeys((first, total - first) for first, total in counts))
        linear, boosting = self._proposers.values()

        def rank_linear_splits(fold: int | None, count: int = n_splits) -> Ints:
            return linear.rank_splits(fold, refinements, initial, count, weights)

        def build_mix(fold: int | None, linear_nodes: Ints, n_boosting: int) -> Bools:
            selected = refinements.select_all(initial, linear_nodes)
            step = Step([(boosting, n_boosting, weights)], n_clusters)
            return self._apply_step(step, selected, fold)

        rankings = map_folds(rank_linear_splits, data)

        def score_mix(n_linear: int, n_boosting: int) -> float:
            selections = map_folds(
                lambda fold: build_mix(fold, rankings[fold][:n_linear], n_boosting),
                data,
            )
            results = self._evaluate(selections, n_clusters).values()
            return round(sum(result.score for result in results), 9)

        scores = [score_mix(*mix) for mix in track_progress(mixes, "Validation")]
        n_linear, n_boosting = mixes[int(np.argmax(scores))]
        return build_mix(None, rank_linear_splits(None, n_linear), n_boosting)

    def _plan_step(
        self, deficits: dict[str, Floats], n_before: int, n_after: int
    ) -> Step:
        """Divide the new splits among the models that rejected the last candidate."""
        if self._validators != self._proposers:
            deficits = dict.fromkeys(self._proposers, self._data.response_weights)
        # Dividing the running total lets the models take turns at single splits.
        turns = np.arange(n_before, n_after) % len(deficits)
        proposals = [
            (self._proposers[name], int(np.sum(turns == index)), weights)
            for index, (name, weights) in enumerate(deficits.items())
        ]
        return Step(proposals, n_after)

    def _apply_to_folds(self, step: Step, selections: list[Bools]) -> list[Bools]:
        """Refine each fold's reduction, using its training rows only."""
        return map_folds(
            lambda fold: self._apply_step(step, selections[fold], fold), self._data
        )

    def _apply_step(self, step: Step, selected: Bools, fold: int | None) -> Bools:
        """Refine a reduction, using the training rows of ``fold`` or else all rows."""
        refinements = self._refinements
        for model, n_splits, weights in step.proposals:
            if n_splits:
                nodes = model.rank_splits(
                    fold, refinements, selected, n_splits, weights
                )
                selected = refinements.select_all(selected, nodes)
        return refinements.select_until(
            selected, refinements.default_order, step.n_clusters
        )

    def _evaluate(
        self, selections: list[Bools], n_clusters: int
    ) -> dict[str, Evaluation]:
        """Score each fold's reduction with every validator, and record the result."""
        labels = [self._refinements.compute_labels(selected) for selected in selections]
        results = {
            name: model.evaluate(labels) for name, model in self._validators.items()
        }
        self._records.append(_make_record(n_clusters, results))
        return results


def _generate_sizes(refinements: Refinements) -> Iterator[int]:
    """Yield the sizes to try: the split count triples, then grows linearly."""
    first = size = refinements.count_clusters(refinements.initial)
    last = refinements.count_clusters(refinements.finest)
    growth = max(_GROWTH_FACTOR, (last / max(first, 1)) ** (1 / _MAX_GROWTH_STEPS)) - 1
    while size < last:
        yield size
        size += max(1, int(min(max(2 * (size - first), size / 32), growth * size)))


def _make_record(n_features: int, results: dict[str, Evaluation]) -> dict[str, float]:
    """Return one row of ``cv_results_``."""
    scores = {f"{name}_score": result.score for name, result in results.items()}
    return {"n_features": n_features} | scores
