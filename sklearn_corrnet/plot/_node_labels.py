"""Placement of node labels without overlaps. Lengths are in points.

Every label has the same candidate positions around its node: eight directions on each
of five rings. A candidate has a fixed cost for its distance and for the nodes and edges
that it covers, and is unavailable while another label blocks it. Labels are assigned
greedily, and a local search then improves the worst ones.

Placement runs whenever the subplot is resized or zoomed. textalloc and adjustText place
labels only once, and are too slow to be called on every draw.
"""

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ..utils._types import Bools, Floats, Ints
from ._style import DROPPED_COLOR, FOREGROUND_COLOR, PLAIN_TEXT
from ._text import measure_text

# The directions from a node to its label, in order of preference.
_ANGLES = np.radians([90, 270, 0, 180, 45, 135, 315, 225])
# The distance of each ring from the node. Beyond the first, a leader line is drawn.
_RING_DISTANCES = np.array([1, 7, 14, 24, 36])
# The ring index, the unit direction, and its signs, of each candidate.
_RING_INDICES = np.arange(len(_RING_DISTANCES)).repeat(len(_ANGLES))
_DIRECTIONS = np.resize(
    np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_RING_INDICES), 2)
)
_DIRECTION_SIGNS = np.sign(_DIRECTIONS.round(3))
_INFEASIBLE_COST = 1000.0  # For overlapping a label or leaving the plot area.
_MAX_IMPROVED_LABELS = 40  # Limits the time of the local search.


class NodeLabels:
    """The text artists and leader lines of the labeled nodes.

    ``node_indices`` is in order of priority, and ``edges`` has shape (n_edges, 2). If
    ``hide_overlapping``, a label without a feasible position is hidden.
    """

    def __init__(
        self,
        ax: Axes,
        positions: Floats,
        edges: Ints,
        node_indices: Ints,
        labels: list[str],
        *,
        is_dropped: Bools,
        fontsize: float,
        hide_overlapping: bool,
    ) -> None:
        self.edges = edges
        self.node_indices = node_indices
        self.hide_overlapping = hide_overlapping
        halo = patheffects.withStroke(linewidth=0.3 * fontsize, foreground="white")
        self.texts = [
            ax.annotate(
                label,
                tuple(positions[node]),
                xytext=(0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=fontsize,
                color=DROPPED_COLOR if is_dropped[node] else FOREGROUND_COLOR,
                path_effects=[halo],
                snap=False,  # Snapping distorts a label without curves, such as "TEL".
                zorder=5,
                in_layout=False,
                **PLAIN_TEXT,
            )
            for node, label in zip(node_indices, labels, strict=True)
        ]
        self.leader_lines = LineCollection(
            [],
            colors=FOREGROUND_COLOR,
            linewidths=0.5,
            transform=ax.transAxes,
            in_layout=False,
        )
        ax.add_collection(self.leader_lines, autolim=False)

    def update_positions(
        self, centers: Floats, radii: Floats, plot_size: Floats, axes_size: Floats
    ) -> None:
        """Move each label to its best position within the plot area.

        The node ``centers`` and the plot area start at the lower left of the Axes.
        """
        text_sizes = np.reshape(list(map(measure_text, self.texts)), (-1, 2))
        half_sizes = text_sizes / 2 + [1, 0]
        placement = _LabelPlacement(
            centers, radii, self.edges, self.node_indices, half_sizes, plot_size
        )
        is_in_view = ((centers >= 0) & (centers <= axes_size)).all(axis=1)
        is_visible = is_in_view[self.node_indices]
        if self.hide_overlapping:
            is_visible &= placement.is_feasible
        for index, text in enumerate(self.texts):
            text.xyann = tuple(placement.offsets[index])
            text.set_visible(bool(is_visible[index]))
        segments = placement.leader_segments[is_visible] / axes_size
        self.leader_lines.set_segments(list(segments))


class _LabelPlacement:
    """The assignment of a candidate position to each label.

    Attributes
    ----------
    offsets : ndarray of shape (n_labels, 2)
        The vector from each node to the center of its label.
    leader_segments : ndarray of shape (n_labels, 2, 2)
        The line from each node to its label; NaN if they are adjacent.
    is_feasible : ndarray of shape (n_labels,)
        Whether the label is within the plot area and overlaps no feasible label.
    """

    def __init__(
        self,
        centers: Floats,
        radii: Floats,
        edges: Ints,
        node_indices: Ints,
        half_sizes: Floats,
        plot_size: Floats,
    ) -> None:
        # These broadcast to (n_labels, n_candidates, 2).
        margins = half_sizes[:, None]
        node_radii = radii[node_indices, None, None]
        leader_starts = centers[node_indices, None] + _DIRECTIONS * node_radii
        leader_ends = leader_starts + _DIRECTIONS * _RING_DISTANCES[_RING_INDICES, None]
        candidates = leader_ends + _DIRECTION_SIGNS * margins
        # A label above or below its node may shift horizontally into the plot area.
        shifts = np.clip(candidates, margins, plot_size - margins) - candidates
        candidates += shifts.clip(-margins, margins) * (_DIRECTION_SIGNS == 0) * [1, 0]
        segments = np.stack([leader_starts, leader_ends], axis=2)
        segments[:, _RING_INDICES == 0] = np.nan
        self._candidates = candidates
        self._half_sizes = half_sizes
        self._leader_centers = segments.mean(axis=2)
        self._leader_half_sizes = np.abs(leader_ends - leader_starts) / 3

        max_offsets = plot_size / 2 - margins + 0.01
        is_outside = (np.abs(candidates - plot_size / 2) > max_offsets).any(axis=2)
        is_diagonal = _DIRECTION_SIGNS.all(axis=1)
        self._costs = (
            1.5 * _RING_INDICES + 0.5 * is_diagonal + _INFEASIBLE_COST * is_outside
        )
        self._costs += _compute_edge_costs(centers, edges)[node_indices]
        for label, node in enumerate(node_indices):
            # Covering a small unlabeled node matters less.
            weights = np.minimum((radii / radii[node]) ** 2, 1)
            weights[node_indices] = 1
            weights[node] = 0
            self._costs[label] += self._compute_node_costs(
                label, centers, radii, weights
            )

        labels = np.arange(len(node_indices))
        self._assignments = np.zeros(len(labels), int)
        self.is_feasible = np.zeros(len(labels), bool)
        for label in range(len(labels)):
            self._assign_best_candidate(label)
        worst_first = np.argsort(-self._get_current_costs(labels), kind="stable")
        for label in worst_first[:_MAX_IMPROVED_LABELS]:
            self._improve_assignment(label)

        self.offsets = candidates[labels, self._assignments] - centers[node_indices]
        self.leader_segments = segments[labels, self._assignments]

    def _compute_node_costs(
        self, label: int, centers: Floats, radii: Floats, weights: Floats
    ) -> Floats:
        """Compute each candidate's cost for covering or adjoining other nodes."""
        candidates, half_size = self._candidates[label], self._half_sizes[label]
        is_near = _is_near_points(candidates, half_size + radii[:, None] + 8, centers)
        offsets = np.abs(candidates[:, None] - centers[is_near])
        distances = np.linalg.norm(np.maximum(offsets - half_size, 0), axis=2)
        clearances = distances - radii[is_near]
        overlap_costs = 10 * np.clip(-clearances / 3, 0, 1)
        ambiguity_costs = 2 * np.clip(1.2 - clearances / 6, 0, 1)
        costs = (overlap_costs + ambiguity_costs) @ weights[is_near]
        return np.minimum(costs, _INFEASIBLE_COST / 2)

    def _find_conflicts(self, label: int) -> tuple[Ints, Bools]:
        """Find the feasible labels near ``label``, and the candidates that they block.

        The mask has shape (n_candidates, n_neighbors). Leader lines also block.
        """
        neighbors = np.flatnonzero(self.is_feasible)
        neighbors = neighbors[neighbors != label]
        candidates, half_size = self._candidates[label], self._half_sizes[label]
        neighbor_centers = self._candidates[neighbors, self._assignments[neighbors]]
        margins = half_size + self._half_sizes[neighbors] + _RING_DISTANCES[-1]
        neighbors = neighbors[_is_near_points(candidates, margins, neighbor_centers)]
        assigned = neighbors, self._assignments[neighbors]
        text_boxes = self._candidates[assigned], self._half_sizes[neighbors]
        leader_boxes = self._leader_centers[assigned], self._leader_half_sizes[assigned]
        return neighbors, (
            _compute_overlaps(candidates, half_size, *text_boxes)
            | _compute_overlaps(candidates, half_size, *leader_boxes)
            | _compute_overlaps(
                self._leader_centers[label], self._leader_half_sizes[label], *text_boxes
            )
        )

    def _assign_best_candidate(self, label: int) -> None:
        """Assign ``label`` its cheapest candidate, given the other labels."""
        _, conflicts = self._find_conflicts(label)
        costs = self._costs[label] + _INFEASIBLE_COST * conflicts.sum(axis=1)
        self._assignments[label] = costs.argmin()
        self.is_feasible[label] = costs.min() < _INFEASIBLE_COST

    def _get_current_costs(self, labels: Ints) -> Floats:
        """Return the cost of the candidate that is assigned to each of ``labels``."""
        costs = self._costs[labels, self._assignments[labels]]
        return np.where(self.is_feasible[labels], costs, _INFEASIBLE_COST)

    def _improve_assignment(self, label: int) -> None:
        """Move ``label`` to a cheaper candidate, and reassign the labels that block it.

        The first move that is feasible and lowers their total cost is kept.
        """
        neighbors, conflicts = self._find_conflicts(label)
        for candidate in np.argsort(self._costs[label], kind="stable"):
            affected = np.append(label, neighbors[conflicts[candidate]])
            old_costs = self._get_current_costs(affected)
            if self._costs[label, candidate] >= old_costs[0]:
                return
            old_state = self._assignments[affected], self.is_feasible[affected]
            self._assignments[label] = candidate
            self.is_feasible[affected] = affected == label
            for neighbor in affected[1:]:
                self._assign_best_candidate(neighbor)
            if (
                self.is_feasible[affected].all()
                and self._get_current_costs(affected).sum() < old_costs.sum()
            ):
                return
            self._assignments[affected], self.is_feasible[affected] = old_state


def _compute_edge_costs(centers: Floats, edges: Ints) -> Floats:
    """Compute the cost, in [0, 1), of each candidate for lying on its node's edges.

    The result has shape (n_nodes, n_candidates).
    """
    source, target = np.vstack([edges, edges[:, ::-1]]).T
    vectors = centers[target] - centers[source]
    angles = np.arctan2(vectors[:, 1], vectors[:, 0])
    alignment = np.zeros((len(centers), len(_ANGLES)))
    np.add.at(alignment, source, np.maximum(np.cos(angles[:, None] - _ANGLES), 0) ** 2)
    return np.tile(alignment / (1 + alignment), len(_RING_DISTANCES))


def _compute_overlaps(
    centers_a: Floats, half_sizes_a: Floats, centers_b: Floats, half_sizes_b: Floats
) -> Bools:
    """Compute the mask, of shape (n_a, n_b), of the pairs of boxes that overlap."""
    min_offsets = np.reshape(half_sizes_a, (-1, 1, 2)) + half_sizes_b
    return np.all(np.abs(centers_a[:, None] - centers_b) < min_offsets, axis=2)


def _is_near_points(points: Floats, margins: Floats, queries: Floats) -> Bools:
    """Return whether each query is in the bounding box of ``points``, plus a margin."""
    lower_bounds = points.min(axis=0) - margins
    upper_bounds = points.max(axis=0) + margins
    return ((queries > lower_bounds) & (queries < upper_bounds)).all(axis=1)
