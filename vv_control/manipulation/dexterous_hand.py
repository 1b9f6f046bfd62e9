"""A robot hand's palm frame, scale and side, derived from its kinematics alone.

The knuckles and the extended fingertips are first aligned with those of the mean human hand, once
as a right hand and once as a left one. Each alignment is refined by alternately retargeting
reference poses and fitting a similarity transform to the tips reached. The lower cost wins.
"""

from typing import NamedTuple

import numpy as np

from vv_control.manipulation.finger_solver import (
    CONTACT_DISTANCE,
    FingerModel,
    FingerTargets,
    locate_tips,
    solve_fingers,
)
from vv_control.manipulation.fingertips import Fingertips
from vv_control.manipulation.human_hand import FIRST_JOINTS, LAST_JOINTS, TIPS, make_reference_hands
from vv_core.geometry import compute_nearest_rotation
from vv_core.kinematics import FIXED

ALIGNMENT_ITERATION_COUNT = 6
COLD_ITERATION_COUNT = 30  # Solver steps without a previous frame.
WARM_ITERATION_COUNT = 8
# The solver follows the hand locally. If a fresh start gives a much lower cost, the joints are
# pulled to that solution.
ESCAPE_CHECK_INTERVAL = 6  # Frames.
MIN_ESCAPE_GAIN = 0.02**2  # Square meters.
ESCAPE_FACTOR = 0.1  # Meters of tip error per radian from the solution.
ESCAPE_TOLERANCE = 0.25  # Radians.
# Weights in the alignment, relative to one finger's tips over all the reference poses.
KNUCKLE_WEIGHT = 0.15
EXTENDED_TIP_WEIGHT = 0.3
THUMB_BASE_WEIGHT = 0.03
FINGER_WIDTH = 0.014  # Meters of the human hand. Tips other than the thumb's stay this far apart.
MAX_SEPARATION_FRACTION = 0.8  # Of the distance between two tips of the open robot hand.
# Meters of tip error that one radian away from the open hand costs, and the extra for spreading.
NEUTRAL_FACTOR = 0.001
SPREAD_FACTOR = 0.012
PRISMATIC_LEVER = 0.05  # Meters of a prismatic joint that count as one radian.
MIN_OPENING_GAIN = 0.06  # Of a finger's length. A joint that gains less stays at zero.
GRID_SIZE = 25  # Positions at which each joint is tried when the hand is opened.


class Similarity(NamedTuple):
    """The map from the canonical human frame to the frame of the robot's palm link."""

    axes: np.ndarray  # (3, 3) orthogonal, with determinant -1 for a left robot hand.
    origin: np.ndarray  # (3,) in meters.
    scale: float

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 3) canonical points."""
        return self.scale * points @ self.axes.T + self.origin


class DexterousHand:
    """Maps human hands to a robot hand whose fingers move independently.

    Attributes:
        similarity: The palm's frame and the scale.
        side: "left" or "right".
    """

    def __init__(self, fingertips: Fingertips) -> None:
        """Align the robot hand with the mean human hand."""
        self._fingertips = fingertips
        self._finger_count = len(fingertips.offsets)
        self._open_positions = _find_open_positions(fingertips)
        self._references = make_reference_hands()
        _, self.similarity, self._reference_positions = min(
            (self._align_palm(is_left) for is_left in (False, True)), key=lambda result: result[0]
        )
        self.side = "left" if np.linalg.det(self.similarity.axes) < 0 else "right"
        self._model = self._make_model(self.similarity)
        self._escape_goal: np.ndarray | None = None  # Set while leaving a local minimum.
        self._frame_count = 0

    def solve_positions(
        self, hand: np.ndarray, is_seen: np.ndarray, previous: np.ndarray | None, bounds: np.ndarray
    ) -> np.ndarray:
        """Return the (V,) joint positions that best reproduce a hand.

        Args:
            hand: (21, 3) canonical joints.
            is_seen: (F,) mask of the fingers to follow.
            previous: (V,) current positions of the robot, if they are known.
            bounds: (2, V) lower and upper bounds of the result.
        """
        targets = self._make_targets(self.similarity, hand, is_seen)
        if previous is None:
            self._escape_goal, self._frame_count = None, 0
            return self._solve_from_reference(hand, targets, bounds)[0]
        limits = np.where(bounds[0] == bounds[1], bounds, self._fingertips.limits)
        model = self._model
        if self._escape_goal is not None:
            goal, _ = solve_fingers(
                model, targets, self._escape_goal, limits, True, WARM_ITERATION_COUNT
            )
            has_arrived = (abs(goal - previous) * model.radians_per_unit).max() < ESCAPE_TOLERANCE
            self._escape_goal = None if has_arrived else goal
            model = model._replace(
                neutral_positions=goal, neutral_factors=np.full(len(goal), ESCAPE_FACTOR)
            )
        positions, cost = solve_fingers(
            model, targets, previous, bounds, True, WARM_ITERATION_COUNT
        )
        self._frame_count += 1
        is_check_due = self._escape_goal is None and self._frame_count % ESCAPE_CHECK_INTERVAL == 0
        if is_check_due and cost > MIN_ESCAPE_GAIN:
            goal, goal_cost = self._solve_from_reference(hand, targets, limits)
            if cost > 2 * goal_cost + MIN_ESCAPE_GAIN:
                # Solving without the velocity limits tells a local minimum from mere lag.
                _, cost = solve_fingers(
                    self._model, targets, positions, limits, False, COLD_ITERATION_COUNT
                )
                self._escape_goal = goal if cost > 2 * goal_cost + MIN_ESCAPE_GAIN else None
        return positions

    def get_open_positions(self) -> np.ndarray:
        """Return the (V,) joint positions for a flat, open human hand."""
        return self._reference_positions[0]

    def _solve_from_reference(
        self, hand: np.ndarray, targets: FingerTargets, bounds: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Return the (V,) positions and their cost, starting from the nearest reference pose."""
        distances = np.nansum(np.square(self._references - hand), axis=(1, 2))
        positions = self._reference_positions[distances.argmin()]
        for _ in range(2):  # The aperture term acts only from a start that is nearly right.
            positions, cost = solve_fingers(
                self._model, targets, positions, bounds, False, WARM_ITERATION_COUNT
            )
        return positions, cost

    def _make_targets(
        self, similarity: Similarity, hand: np.ndarray, is_seen: np.ndarray
    ) -> FingerTargets:
        """Map a (21, 3) canonical hand into the robot's palm frame."""
        tips = hand[TIPS][: self._finger_count]
        bones = (tips - hand[LAST_JOINTS][: self._finger_count]) @ similarity.axes.T
        directions = bones / (np.sqrt(np.square(bones).sum(axis=1, keepdims=True)) + 1e-9)
        return FingerTargets(similarity.transform_points(tips), directions, is_seen)

    def _make_model(self, similarity: Similarity) -> FingerModel:
        """Describe the hand to the solver, given its alignment with the mean human hand."""
        fingertips, mechanism, scale = (
            self._fingertips,
            self._fingertips.mechanism,
            similarity.scale,
        )
        # A joint that does not turn about the line of the knuckles spreads or twists a finger.
        tree, poses = mechanism.tree, mechanism.compute_poses(self._open_positions)
        hinge_axes = np.einsum("lij,lj->li", poses[:, :, :3], tree.axes)
        is_hinge = (tree.variables != FIXED) & ~tree.is_prismatic
        spreads = np.zeros(len(self._open_positions))
        spreads[tree.variables[is_hinge]] = 1 - (hinge_axes[is_hinge] @ similarity.axes[:, 1]) ** 2
        spreads[fingertips.variable_masks[0]] = 0
        separations = np.full((self._finger_count,) * 2, FINGER_WIDTH * scale)
        separations[0] = separations[:, 0] = CONTACT_DISTANCE * scale
        tips = fingertips.compute_positions(self._open_positions)
        open_distances = np.linalg.norm(tips[:, None] - tips, axis=2)
        return FingerModel(
            mechanism.tree,
            mechanism.tip_indices,
            fingertips.offsets,
            fingertips.directions,
            np.minimum(separations, MAX_SEPARATION_FRACTION * open_distances),
            self._open_positions,
            NEUTRAL_FACTOR + SPREAD_FACTOR * spreads,
            np.where(mechanism.is_prismatic, 1 / (PRISMATIC_LEVER * scale), 1.0),
            scale,
        )

    def _align_palm(self, is_left: bool) -> tuple[float, Similarity, np.ndarray]:
        """Return the cost, the alignment and the (N, V) reference solutions for one side."""
        count, fingertips = self._finger_count, self._fingertips
        flat_hand = self._references[0]
        human_anchors = np.r_[flat_hand[FIRST_JOINTS][:count], flat_hand[TIPS][1:count]]
        robot_anchors = np.r_[
            fingertips.compute_knuckles(self._open_positions),
            fingertips.compute_positions(self._open_positions)[1:],
        ]
        weights = np.r_[
            THUMB_BASE_WEIGHT, np.repeat([KNUCKLE_WEIGHT, EXTENDED_TIP_WEIGHT], count - 1)
        ]
        similarity = fit_similarity(human_anchors, robot_anchors, weights, is_left)

        human_tips = self._references[:, TIPS][:, :count].reshape(-1, 3)
        human_points = np.r_[human_anchors, human_tips]
        weights = np.r_[weights, np.full(len(human_tips), 1 / len(self._references))]
        is_seen = np.ones(count, bool)
        for _ in range(ALIGNMENT_ITERATION_COUNT):
            model = self._make_model(similarity)
            solutions, robot_points, cost = [self._open_positions], [robot_anchors], 0.0
            for hand in self._references:
                targets = self._make_targets(similarity, hand, is_seen)
                positions, hand_cost = min(
                    (
                        solve_fingers(
                            model, targets, start, fingertips.limits, False, COLD_ITERATION_COUNT
                        )
                        for start in (solutions[-1], fingertips.limits.mean(axis=0))
                    ),
                    key=lambda result: result[1],
                )
                solutions.append(positions)
                poses = fingertips.mechanism.compute_poses(positions)
                robot_points.append(locate_tips(model, poses)[0])
                cost += hand_cost
            similarity = fit_similarity(
                human_points, np.concatenate(robot_points), weights, is_left
            )
        return cost, similarity, np.array(solutions[1:])


def fit_similarity(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray, is_mirrored: bool
) -> Similarity:
    """Fit a similarity transform to two (N, 3) point sets with (N,) weights.

    The scale is the ratio of their spreads (Horn 1987), which does not shrink with the residual.
    """
    mirror = np.diag([1.0, 1.0, -1.0 if is_mirrored else 1.0])
    source_center, target_center = (np.average(points, 0, weights) for points in (source, target))
    source, target = source - source_center, target - target_center
    axes = compute_nearest_rotation((target.T * weights) @ source @ mirror) @ mirror
    scale = float(
        np.sqrt((weights @ np.square(target)).sum() / (weights @ np.square(source)).sum())
    )
    return Similarity(axes, target_center - scale * axes @ source_center, scale)


def _find_open_positions(fingertips: Fingertips) -> np.ndarray:
    """Return (V,) positions with straight fingers, as near to the URDF's zero as that allows."""
    positions = np.clip(0.0, *fingertips.limits)
    # First, each tip moves away from its knuckle, which leaves the knuckle's own angles alone.
    # Then it moves away from the thumb's base, except by joints that move both ways from zero.
    for is_from_thumb in (False, False, True):
        for variable, limits in enumerate(fingertips.limits.T):
            if is_from_thumb and min(-limits[0], limits[1]) > np.ptp(limits) / 4:
                continue
            candidates = np.tile(positions, (GRID_SIZE + 1, 1))
            candidates[1:, variable] = np.linspace(limits[0], limits[1], GRID_SIZE)
            tips = np.array([fingertips.compute_positions(row) for row in candidates])
            knuckles = fingertips.compute_knuckles(positions)
            lengths = np.linalg.norm(tips - knuckles, axis=2)
            distances = np.linalg.norm(tips - knuckles[0], axis=2) if is_from_thumb else lengths
            gains = ((distances - distances[0]) / (lengths.max(axis=0) + 1e-9)).sum(axis=1)
            if gains.max() > MIN_OPENING_GAIN * (3 if is_from_thumb else 1):
                positions = candidates[gains.argmax()]
    return positions
