"""Random hand trajectories: the nine gestures among other strokes and everyday motion.

Positions and axes are in the person frame of `vv_sim.trajectory`.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from vv_core.geometry import compute_norm, make_axis_rotation
from vv_sim import hand_poses, strokes
from vv_sim.fidgeting import sample_fidget
from vv_sim.sampling import keep_or_zero, sample_log_uniform
from vv_sim.swiping import Swipe, sample_swipe
from vv_sim.trajectory import PALM_DOWN, PALM_IN, PALM_OUT, RIGHT, UP, HandTrajectory, perturb_axes

HELD_GESTURES = ("open_palm", "fist")
STROKE_GESTURES = ("circle", "triangle", "rectangle", "letter_b", "letter_m")
SWIPE_DIRECTIONS = {"swipe_up": UP, "swipe_right": RIGHT}
GESTURES = (*HELD_GESTURES, *STROKE_GESTURES, *SWIPE_DIRECTIONS)
# The probability of each action, given that it is not a gesture.
NON_GESTURE_PROBABILITIES = {
    "stroke": 0.41,
    "fidgeting": 0.18,
    "other_swipe": 0.16,
    "gesticulating": 0.1,
    "everyday": 0.08,
    "raising": 0.07,
}
ACTION_PROBABILITIES = {
    **dict.fromkeys(HELD_GESTURES, 0.02),
    **dict.fromkeys(STROKE_GESTURES, 0.05),
    "swipe_up": 0.03,
    "swipe_right": 0.11,
    **{name: 0.57 * probability for name, probability in NON_GESTURE_PROBABILITIES.items()},
}
AFTER_FIDGETING_PROBABILITIES = {"circle": 0.4, "swipe_right": 0.17, "other_swipe": 0.17}
WORKSPACE_HALF_EXTENT = np.array([0.16, 0.08, 0.14])  # Meters around the home position.
# A faster or smaller stroke is a gesture only with a pointing hand; otherwise it is fidgeting.
MIN_NON_POINTING_DURATION = 1.4  # seconds
MIN_NON_POINTING_SIZE = 0.14  # meters
MAX_APPROACH_SPEED_RATIO = 0.4  # The speed of a reach against a swipe, relative to the swipe's.


def sample_actions(
    count: int, rng: np.random.Generator, probabilities: dict[str, float] = ACTION_PROBABILITIES
) -> list[str]:
    """Sample action names. A stroke gesture is often repeated, as users repeat commands.

    A circle or a sideways swipe often follows fidgeting.

    Args:
        count: Number of actions.
        rng: Source of randomness.
        probabilities: Probability of each action name; the values sum to 1.
    """
    actions = rng.choice(list(probabilities), count, p=list(probabilities.values())).tolist()
    for index in range(1, count):
        if actions[index - 1] in STROKE_GESTURES and rng.random() < 0.25:
            actions[index] = actions[index - 1]
        elif rng.random() < AFTER_FIDGETING_PROBABILITIES.get(actions[index], 0):
            actions[index - 1] = "fidgeting"
    return actions


def generate_motion(
    rest_joints: np.ndarray,
    actions: Sequence[str],
    rng: np.random.Generator,
    *,
    is_left: bool = False,
) -> HandTrajectory:
    """Generate the trajectory of a hand that performs `actions`, each with random variation.

    Args:
        rest_joints: (21, 3) rest joints in the hand frame, in meters.
        actions: Keys of ACTION_PROBABILITIES.
        rng: Source of randomness.
        is_left: True if the hand axes will be mirrored into those of a left hand on the same path.
    """
    generator = MotionGenerator(rest_joints, rng, is_left=is_left)
    for action in actions:
        generator.append_action(action)
    generator.trajectory.append_pause(0.5)
    return generator.trajectory


class MotionGenerator:
    """Appends actions to a trajectory.

    Held gestures get no `GestureInterval`, because they are labeled from the hand's geometry.
    """

    def __init__(
        self, rest_joints: np.ndarray, rng: np.random.Generator, *, is_left: bool = False
    ) -> None:
        """Start a hand with (21, 3) `rest_joints` at a random position, in a random pose."""
        self._rng = rng
        self._rest_joints = rest_joints
        self._is_left = is_left
        # The path, size and center of the latest stroke of each name.
        self._previous_strokes: dict[str, tuple[np.ndarray, float, np.ndarray]] = {}
        self._previous_action = ""
        self._stroke_pose_name = ""  # The finger pose of the latest stroke.
        self._keep_pose_probability = rng.choice([0.3, 0.9, 1])
        self.trajectory = HandTrajectory(
            rest_joints,
            self._sample_position(),
            self.sample_finger_pose("any"),
            self._sample_axes(),
        )

    def append_action(self, action: str) -> None:
        """Append `action`, which is a key of ACTION_PROBABILITIES."""
        if action in HELD_GESTURES:
            self._append_held_gesture(action)
        elif action in STROKE_GESTURES:
            self._append_stroke(action)
        elif action in SWIPE_DIRECTIONS:
            self._append_swipe(action)
        else:
            non_gestures = {
                "stroke": self._append_stroke,
                "other_swipe": self._append_swipe,
                "fidgeting": self._append_fidget,
                "gesticulating": self._append_gesticulation,
                "everyday": self._append_everyday_motion,
                "raising": self._append_hand_raise,
            }
            non_gestures[action]()
        self._previous_action = action

    def sample_finger_pose(self, name: str) -> np.ndarray:
        """Sample a (5, 6) pose: `open_palm`, `fist`, `pointing`, `relaxed` or `any`."""
        if name == "any":
            return hand_poses.sample_free_pose(self._rest_joints, self._rng)
        return hand_poses.sample_named_pose(self._rest_joints, name, self._rng)

    def _sample_position(self, scale: float = 1.0) -> np.ndarray:
        """Sample a position in the workspace, scaled about the home position."""
        return self._rng.uniform(-WORKSPACE_HALF_EXTENT, WORKSPACE_HALF_EXTENT) * scale

    def _perturb_axes(self, axes: np.ndarray, std: float) -> np.ndarray:
        """Rotate `axes` by three Gaussian angles of `std` radians."""
        return perturb_axes(axes, std, self._rng)

    def _sample_axes(self) -> np.ndarray:
        """Sample hand axes near one of four common orientations."""
        orientations = PALM_OUT, PALM_DOWN, PALM_IN, make_axis_rotation(0, 0.8) @ PALM_DOWN
        return self._perturb_axes(orientations[self._rng.integers(4)], 0.4)

    def _sample_resting_axes(self) -> np.ndarray:
        """Sample the axes of a hand that points forward, up and inward, with the palm down."""
        elevation, yaw = self._rng.uniform((0, -0.1), (0.9, 0.9))
        axes = make_axis_rotation(2, yaw) @ make_axis_rotation(0, elevation) @ PALM_DOWN
        return self._perturb_axes(axes, 0.2)

    def _sample_open_pose(self, max_relaxation: float) -> np.ndarray:
        """Sample a (5, 6) pose between a flat hand (0) and a relaxed hand (1)."""
        flat_pose = self.sample_finger_pose("open_palm")
        relaxation = keep_or_zero(self._rng.uniform(0, max_relaxation), 0.75, self._rng)
        return flat_pose + relaxation * (self.sample_finger_pose("relaxed") - flat_pose)

    def _append_reach(
        self,
        position: np.ndarray,
        finger_pose: np.ndarray | None,
        axes: np.ndarray | None,
        min_duration: float = 0.0,
    ) -> None:
        """Move to `position` at a typical speed; None keeps the current finger pose or axes."""
        rng = self._rng
        distance = compute_norm(position - self.trajectory.position)
        duration = max(rng.uniform(0.3, 0.7) + distance * rng.uniform(1.2, 3.5), min_duration)
        arc_offset = rng.normal(0, rng.uniform(0, 0.11), 3) * distance
        self.trajectory.append_move(
            position, duration, finger_pose=finger_pose, axes=axes, arc_offset=arc_offset
        )

    def _append_optional_pause(self, skip_probability: float, max_duration: float) -> None:
        """Pause for up to `max_duration` seconds, except with `skip_probability`."""
        if self._rng.random() > skip_probability:
            self.trajectory.append_pause(self._rng.uniform(0.05, max_duration))

    def _append_held_gesture(self, name: str) -> None:
        """Move into the pose `name` and hold it."""
        rng = self._rng
        if name == "open_palm":
            axes = self._perturb_axes(PALM_OUT, 0.2)
            if rng.random() < 0.15:  # The palm faces the person.
                axes = make_axis_rotation(2, 2.9) @ axes
        else:
            axes = self._sample_axes()
        position = self.trajectory.position * 0.5 + self._sample_position(0.5)
        self._append_reach(position, self.sample_finger_pose(name), axes)
        duration = rng.uniform(1.15, 2.2)
        if rng.random() < 0.07:
            duration *= 4
        self.trajectory.append_pause(duration)

    def _append_stroke(self, name: str = "") -> None:
        """Draw the stroke gesture `name` in the air, or a non-gesture stroke if it is empty."""
        rng = self._rng
        path = strokes.sample_stroke(name, rng)
        size, duration = np.exp(rng.uniform(np.log((0.085, 0.85)), np.log((0.44, 5.5))))
        center = self._sample_position(1 - 2 * size)
        # Users repeat strokes, often at the same position. These repeats teach the model that
        # the return to the start does not close a shape.
        if name in self._previous_strokes and rng.random() < (0.7 if name else 0.35):
            path, previous_size, previous_center = self._previous_strokes[name]
            if rng.random() < 0.6:
                size = previous_size * rng.uniform(0.85, 1.15)
                center = previous_center
        self._previous_strokes[name] = path, size, center

        # Between bouts of fidgeting, a stroke is fast and starts where the hand is.
        is_hurried = self._previous_action == "fidgeting" and rng.random() < 0.75
        if is_hurried:
            size = sample_log_uniform(0.1, 0.36, rng)
            duration = sample_log_uniform(0.6, 1.6, rng) * (1 if name in ("", "circle") else 1.7)
            if name == "circle":
                path = strokes.sample_hurried_circle(rng)

        times = strokes.sample_timing(path, rng) * duration
        if rng.random() < 0.1:  # A pause within the stroke, most likely where the hand is slow.
            weights = np.diff(times)[15:-15] ** 3
            pause_index = 16 + rng.choice(len(weights), p=weights / weights.sum())
            times[pause_index:] += 0.2 + rng.beta(1, 1.6)
        depth = rng.normal(0, 0.15) * (path**2).sum(1) + rng.normal(0, 0.1) * times / times[-1]
        plane_axes = (
            self._perturb_axes(np.eye(3), 0.08)
            @ make_axis_rotation(0, rng.normal(0, 0.2))
            @ make_axis_rotation(2, rng.normal(0, 0.2))
        )
        unit_positions = np.c_[path[:, 0], depth, path[:, 1]] @ plane_axes.T

        pose_name = str(
            rng.choice(["pointing", "any", "open_palm", "relaxed"], p=[0.55, 0.2, 0.15, 0.1])
        )
        follows_stroke = self._previous_action in (*STROKE_GESTURES, "stroke")
        keeps_pose = follows_stroke and rng.random() < self._keep_pose_probability
        if not keeps_pose:
            self._stroke_pose_name = "pointing" if is_hurried else pose_name
        if self._stroke_pose_name != "pointing":
            times *= max(MIN_NON_POINTING_DURATION / duration, 1)
            size = max(size, MIN_NON_POINTING_SIZE)
        positions = size * unit_positions + center

        if is_hurried:
            positions += 0.8 * self.trajectory.position - positions[0] + rng.normal(0, 0.025, 3)
            self.trajectory.append_move(
                positions[0],
                rng.uniform(0.15, 0.7),
                finger_pose=self.sample_finger_pose("pointing"),
                axes=self._sample_resting_axes(),
            )
        elif keeps_pose:  # Only the path then distinguishes the approach from the stroke.
            self._append_reach(positions[0], None, None)
        else:
            self._append_reach(
                positions[0], self.sample_finger_pose(pose_name), self._sample_axes()
            )
        self._append_optional_pause(0.6 if is_hurried else 0.15, 0.95)
        self.trajectory.append_path(positions[1:], times[1:], name)
        self._append_optional_pause(0.15, 0.95)

    def _append_swipe(self, name: str = "") -> None:
        """Swipe with an open hand (left or down if `name` is empty), and usually move back."""
        rng = self._rng
        non_gesture_direction = -RIGHT if rng.random() < 0.75 else -UP
        direction = SWIPE_DIRECTIONS.get(name, non_gesture_direction)
        swipe = sample_swipe(direction, rng, is_left=self._is_left)
        start = self._sample_position(0.3) - swipe.displacement / 2
        self._append_swipe_approach(swipe, start)
        self.trajectory.append_move(
            start + swipe.displacement,
            swipe.duration,
            finger_pose=self._sample_open_pose(1.4) if rng.random() < 0.5 else None,
            axes=swipe.end_axes,
            arc_offset=swipe.arc_offset,
            harmonicity=swipe.harmonicity,
            name=name,
        )
        self._append_optional_pause(0.25 if swipe.needs_pause else 0.5, 0.9)
        if rng.random() < 0.8:
            self._append_swipe_return(swipe)

    def _append_swipe_approach(self, swipe: Swipe, start: np.ndarray) -> None:
        """Reach `start` and pause, or arrive there by a shorter and slower opposite movement."""
        rng = self._rng
        finger_pose = self._sample_open_pose(0.3 if swipe.needs_pause else 1.3)
        if swipe.needs_pause or rng.random() < 0.45:
            # After an opposite movement of similar length and speed, the swipe would be a return.
            reach = self.trajectory.position - start
            fraction = reach @ swipe.displacement / (swipe.displacement @ swipe.displacement)
            min_duration = fraction * swipe.duration / MAX_APPROACH_SPEED_RATIO
            self._append_reach(start, finger_pose, swipe.start_axes, min_duration)
            self.trajectory.append_pause(rng.uniform(0.1, 0.7))
            return
        fraction = rng.uniform(0.08, 0.65)
        origin = start + fraction * swipe.displacement + rng.normal(0, 0.012, 3)
        if rng.random() < 0.55:  # The hand rises from rest and opens during the wind-up.
            origin -= rng.uniform(0, 0.3) * compute_norm(swipe.displacement) * UP
            if self._previous_action == "fidgeting":
                start = start + self.trajectory.position - origin
            else:
                self._append_reach(origin, self._sample_open_pose(1.2), self._sample_resting_axes())
                self._append_optional_pause(0.3, 0.8)
        else:
            self._append_reach(origin, finger_pose, self._perturb_axes(swipe.start_axes, 0.25))
            self._append_optional_pause(0.15, 0.8)
        duration = np.clip(swipe.duration * fraction / rng.uniform(0.2, 0.6), 0.22, 1.4)
        self.trajectory.append_move(
            start,
            duration,
            finger_pose=finger_pose,
            axes=swipe.start_axes,
            arc_offset=rng.normal(0, 0.015, 3),
            harmonicity=swipe.harmonicity,
        )
        self._append_optional_pause(0.65, 0.4)

    def _append_swipe_return(self, swipe: Swipe) -> None:
        """Move back, at most slightly farther and faster than `swipe`, or sink to rest."""
        rng = self._rng
        fraction = rng.uniform(0.6, 1.2)
        end = self.trajectory.position - fraction * swipe.displacement + rng.normal(0, 0.015, 3)
        # A slow swipe may return as fast as it went; a fast one returns more slowly.
        max_speed_ratio = min(0.45 + 1.3 * swipe.duration, 1.6)
        duration = min(swipe.duration * fraction / rng.uniform(0.3, max_speed_ratio), 1.7)
        axes = self._perturb_axes(swipe.start_axes, 0.2)
        finger_pose = None
        if rng.random() < 0.3:
            end -= rng.uniform(0, 0.1) * UP
            axes = self._sample_resting_axes()
            finger_pose = self._sample_open_pose(1.2)
        self.trajectory.append_move(
            end,
            duration,
            finger_pose=finger_pose,
            axes=axes,
            arc_offset=rng.normal((0, 0, -0.01), 0.02),
            harmonicity=swipe.harmonicity,
        )
        self._append_optional_pause(0.3, 0.6)

    def _append_fidget(self) -> None:
        """Shake, circle or wave a hand that is usually relaxed, and move its fingers."""
        rng = self._rng
        pose_name = rng.choice(["open", "pointing", "any"], p=[0.75, 0.13, 0.12])
        if pose_name == "open":
            finger_pose = self._sample_open_pose(1.2)
        else:
            finger_pose = self.sample_finger_pose(str(pose_name))
        axes = self._sample_resting_axes() if rng.random() < 0.75 else self._sample_axes()
        position = 0.6 * self.trajectory.position + self._sample_position(0.3)
        self._append_reach(position, finger_pose, axes)
        self._append_optional_pause(0.5, 0.8)

        fidget = sample_fidget(rng, is_pointing=pose_name == "pointing")
        second_pose = self.sample_finger_pose(
            str(rng.choice(["relaxed", "open_palm", "any", "fist"], p=[0.4, 0.25, 0.2, 0.15]))
        )
        self.trajectory.append_keyframes(
            fidget.times,
            position + fidget.offsets,
            finger_pose + fidget.finger_weights[..., None] * (second_pose - finger_pose),
            Rotation.from_rotvec(fidget.rotation_vectors).as_matrix() @ axes,
        )
        self._append_optional_pause(0.55, 0.9)

    def _append_gesticulation(self) -> None:
        """Move an open hand with the palm down: slowly sideways, or quickly but not far upward."""
        rng = self._rng
        finger_pose = self._sample_open_pose(1.2)
        self._append_reach(self._sample_position(0.6), finger_pose, self._sample_resting_axes())
        for _ in range(rng.integers(2, 6)):
            self._append_optional_pause(0.6, 0.7)
            offset = rng.normal(0, 0.03, 3)
            axis = rng.choice(3, p=[0.5, 0.1, 0.4])
            distance = rng.uniform(0.03, 0.25 if axis == 0 else 0.16)
            offset[axis] = -np.copysign(distance, self.trajectory.position[axis])
            duration = rng.uniform(0.22, 0.6) + (distance * rng.uniform(1.5, 3) if axis == 0 else 0)
            self.trajectory.append_move(
                self.trajectory.position + offset,
                duration,
                finger_pose=self._sample_open_pose(1.5) if rng.random() < 0.3 else None,
                axes=self._sample_resting_axes() if rng.random() < 0.5 else None,
                arc_offset=rng.normal(0, 0.015, 3),
                harmonicity=rng.random(),
            )
        self._append_optional_pause(0.4, 0.8)

    def _append_hand_raise(self) -> None:
        """Raise a hanging or resting hand, as before any gesture."""
        rng = self._rng
        start = self._sample_position(0.5) - 0.2 * UP
        finger_pose = self.sample_finger_pose("relaxed")
        axes = self._perturb_axes(make_axis_rotation(0, -0.3) @ PALM_IN, 0.4)
        if rng.random() < 0.6:  # Unlike in `swipe_up`, the hand ends upright.
            start += rng.uniform(0, 0.1) * UP
            finger_pose, axes = self._sample_open_pose(1.2), self._sample_resting_axes()
        self._append_reach(start, finger_pose, axes)
        self._append_optional_pause(0.1, 1.5)
        finger_pose = self.sample_finger_pose(
            str(rng.choice(["open_palm", "open_palm", "pointing", "any"]))
        )
        end = self._sample_position(0.5) + 0.07 * UP
        axes = self._perturb_axes(make_axis_rotation(0, rng.uniform(-0.55, 0.1)) @ PALM_OUT, 0.2)
        self.trajectory.append_move(end, rng.uniform(0.3, 1.1), finger_pose=finger_pose, axes=axes)
        self._append_optional_pause(0.1, 1.2)

    def _append_everyday_motion(self) -> None:
        """Reach, fidget, rest and gesticulate."""
        rng = self._rng
        for _ in range(rng.integers(1, 6)):
            pose_name = str(
                rng.choice(["relaxed", "any", "pointing", ""], p=[0.35, 0.3, 0.1, 0.25])
            )
            finger_pose = self.sample_finger_pose(pose_name) if pose_name else None
            axes = self._sample_axes() if rng.random() < 0.6 else None
            if rng.random() < 0.5:
                self._append_reach(self._sample_position(1.2), finger_pose, axes)
            else:
                offset = rng.normal(0, rng.uniform(0.005, 0.06), 3)
                position = 0.9 * self.trajectory.position + offset
                self.trajectory.append_move(
                    position, rng.uniform(0.15, 0.7), finger_pose=finger_pose, axes=axes
                )
            self._append_optional_pause(0.4, 1.8)
