"""Move an arm's end effector by the motion of the operator's wrist."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from vv_control.hand_geometry import VIEWPOINT_ROTATIONS
from vv_control.manipulation.arm_solver import (
    compute_rotation_vector,
    make_rotation,
    measure_singular_value,
    solve_arm,
)
from vv_control.manipulation.robot import Robot
from vv_control.manipulation.settings import ArmSettings
from vv_core.errors import InputError
from vv_core.filters import OneEuroFilter
from vv_core.geometry import (
    compute_geodesic_angle,
    compute_norm,
    compute_palm_axes,
    make_axis_rotation,
    make_orthonormal_basis,
)
from vv_core.mounting import compute_camera_roll
from vv_hand_pose.skeleton import WRIST, Hand

SMOOTHING_PARAMETERS = {"cutoff": 1.5, "gain": 60.0}  # Hz at rest, and Hz per m/s.
AXIS_LENGTH = 0.08  # Meters. The palm's orientation is filtered as two points at this distance.
FULL_POSE_JOINT_COUNT = 6
# Meters of position error that count as one radian, with and without enough joints for both.
FULL_ORIENTATION_FACTOR = 0.2
PARTIAL_ORIENTATION_FACTOR = 0.005
POSITION_TOLERANCE = 0.0005  # Meters. A step with a larger residual is out of reach.
ORIENTATION_TOLERANCE = 0.005  # Radians.
MIN_SINGULAR_VALUE = 0.04  # Of the Jacobian, with lengths in units of the arm's reach.
PRISMATIC_SPEED_RATIO = 0.2  # The speed limit in m/s for each rad/s of `max_joint_speed`.
MAX_SHORTENING_COUNT = 4


class ArmFollower:
    """Follows the wrist within the workspace and the speed limits, by inverse kinematics.

    Attributes:
        base_link: The frame of `pose` and of the workspace.
        end_effector: The link that follows the wrist.
        joint_names: The V actuated joints between the two.
        velocity_limits: (V,) in rad/s or m/s.
        pose: (3, 4) commanded pose of the end effector, in meters.
        hold_reason: Why the latest step did not move the arm, or an empty string.
    """

    def __init__(self, urdf: str | Path | Robot, **settings: Any) -> None:
        """Extract the arm from a URDF file or a parsed model.

        Args:
            urdf: The robot.
            **settings: Fields of `ArmSettings`.

        Raises:
            InputError: The URDF or a setting is invalid.
        """
        self._settings = options = ArmSettings(**settings)
        robot = urdf if isinstance(urdf, Robot) else Robot.from_file(urdf)
        self.base_link = robot.validate_link(options.base_link or robot.root, "base_link")
        self.end_effector = robot.validate_link(
            options.end_effector or find_end_effector(robot), "end_effector"
        )
        self._mechanism = mechanism = robot.make_mechanism(self.base_link, [self.end_effector])
        self.joint_names = mechanism.joint_names
        ratios = np.where(mechanism.is_prismatic, PRISMATIC_SPEED_RATIO, 1.0)
        self.velocity_limits = np.minimum(
            mechanism.velocity_limits, options.max_joint_speed * ratios
        )
        self._has_full_pose = len(self.joint_names) >= FULL_POSE_JOINT_COUNT
        self._reach = max(np.linalg.norm(mechanism.tree.origins[1:, :3, 3], axis=1).sum(), 0.1)
        self._workspace = np.array(options.parse_workspace())
        self._camera_to_base = compute_camera_rotation(options)
        self._filter: OneEuroFilter | None = None
        self._positions = np.zeros(len(self.joint_names))
        self.pose = self._wrist_anchor = self._anchor = self._compute_pose(self._positions)
        self._bounding_box = self._expand_workspace()
        self.hold_reason = ""
        self._step_towards(self.pose + 0.001 * np.eye(3, 4, 3), 0.01)  # Loads the kernels.
        self._measure_singular_value(self._positions)
        self._get_wrist_pose(_get_palm_points(Hand(0, "right", 1.0, np.zeros((21, 3)))))

    def engage(
        self, hand: Hand, positions: Mapping[str, float], camera_up: np.ndarray | None = None
    ) -> None:
        """Pair the current wrist pose with the end effector's pose at the measured `positions`.

        `camera_up` is as for `compute_camera_rotation`, and applies until the next call.
        """
        self._camera_to_base = compute_camera_rotation(self._settings, camera_up)
        self._positions = np.array([positions[name] for name in self.joint_names], float)
        self.pose = self._anchor = self._compute_pose(self._positions)
        self._filter = OneEuroFilter(_get_palm_points(hand), **SMOOTHING_PARAMETERS)
        self._wrist_anchor = self._get_wrist_pose(self._filter.value)
        self._bounding_box = self._expand_workspace()
        self.hold_reason = ""

    def follow(self, hand: Hand, elapsed: float) -> dict[str, float]:
        """Move for `elapsed` seconds towards the wrist's target, and return the joint positions.

        Raises:
            RuntimeError: `engage` has not been called.
        """
        if self._filter is None:
            raise RuntimeError("call engage before follow")
        points = _get_palm_points(hand)
        if elapsed > 0 and np.isfinite(points).all():
            wrist = self._get_wrist_pose(self._filter.update(points, elapsed))
            target = np.empty((3, 4))
            target[:, :3] = wrist[:, :3] @ self._wrist_anchor[:, :3].T @ self._anchor[:, :3]
            offset = self._settings.scale * (wrist[:, 3] - self._wrist_anchor[:, 3])
            target[:, 3] = self._anchor[:, 3] + offset
            self.hold_reason = self._step_towards(target, elapsed)
        return dict(zip(self.joint_names, self._positions.tolist(), strict=True))

    def compute_pose(self, positions: Mapping[str, float]) -> np.ndarray:
        """Return the end effector's (3, 4) pose in `base_link`, for joint positions by name."""
        return self._compute_pose(np.array([positions[name] for name in self.joint_names], float))

    def _compute_pose(self, positions: np.ndarray) -> np.ndarray:
        return self._mechanism.compute_poses(positions)[-1]

    def _expand_workspace(self) -> np.ndarray:
        """Return the (2, 3) workspace, extended to an end effector that starts outside it."""
        lower, upper = self._workspace
        position = self.pose[:, 3]
        return np.array(
            [
                np.where(position < lower, position - POSITION_TOLERANCE, lower),
                np.where(position > upper, position + POSITION_TOLERANCE, upper),
            ]
        )

    def _get_wrist_pose(self, points: np.ndarray) -> np.ndarray:
        """Convert the result of `_get_palm_points` to a (3, 4) pose with the base's axes."""
        wrist, forward, up = points
        axes = make_orthonormal_basis(forward, up)
        return self._camera_to_base @ np.column_stack([axes, wrist])

    def _step_towards(self, target: np.ndarray, elapsed: float) -> str:
        """Take one step towards the (3, 4) `target`, or return why the arm holds still."""
        settings, tree = self._settings, self._mechanism.tree
        position, rotation = self.pose[:, 3], self.pose[:, :3]
        lower, upper = self._bounding_box
        goal = np.clip(target[:, 3], lower + POSITION_TOLERANCE, upper - POSITION_TOLERANCE)
        # A joint that starts outside its limits may only move inwards.
        bounds = np.array(
            [
                np.minimum(tree.lower_limits, self._positions),
                np.maximum(tree.upper_limits, self._positions),
            ]
        )
        max_distance = settings.max_speed * elapsed
        max_angle = settings.max_angular_speed * elapsed
        translation = _limit_norm(goal - position, 0.99 * max_distance)
        turn = _limit_norm(compute_rotation_vector(target[:, :3] @ rotation.T), 0.99 * max_angle)
        factor = FULL_ORIENTATION_FACTOR if self._has_full_pose else PARTIAL_ORIENTATION_FACTOR

        for _ in range(MAX_SHORTENING_COUNT):
            waypoint = np.column_stack([make_rotation(turn) @ rotation, position + translation])
            positions, pose = solve_arm(tree, waypoint, self._positions, bounds, factor)
            excess = max(
                (abs(positions - self._positions) / (self.velocity_limits * elapsed)).max(),
                compute_norm(pose[:, 3] - position) / max_distance,
            )
            if max_angle and not self._has_full_pose:
                excess = max(excess, compute_geodesic_angle(pose[:, :3], rotation) / max_angle)
            if excess <= 1:
                break
            translation, turn = translation * (0.9 / excess), turn * (0.9 / excess)
        else:
            return "the arm is at a singularity"

        angle_error = compute_geodesic_angle(pose[:, :3], waypoint[:, :3])
        if compute_norm(pose[:, 3] - waypoint[:, 3]) > POSITION_TOLERANCE or (
            self._has_full_pose and angle_error > ORIENTATION_TOLERANCE
        ):
            return "the target is out of reach"
        if (pose[:, 3] < lower).any() or (pose[:, 3] > upper).any():
            return "the target is outside the workspace"
        singular_value = self._measure_singular_value(positions)
        is_near = singular_value < MIN_SINGULAR_VALUE
        if is_near and singular_value < self._measure_singular_value(self._positions):
            return "the arm is near a singularity"
        self._positions, self.pose = positions, pose
        return ""

    def _measure_singular_value(self, positions: np.ndarray) -> float:
        row_count = 6 if self._has_full_pose else 3
        return measure_singular_value(self._mechanism.tree, positions, self._reach, row_count)


def find_end_effector(robot: Robot) -> str:
    """Return the link at the end of the arm: where its joints branch into fingers, or else end.

    Raises:
        InputError: The joints branch into several arms.
    """
    moving_links = [joint.child for joint in robot.joints.values() if joint.type != "fixed"]
    inner_links = {link for name in moving_links for link in robot.get_ancestors(name)[:-1]}
    ends = [link for link in moving_links if link not in inner_links] or [robot.root]
    link = robot.find_common_ancestor(ends)
    joint_count = robot.count_movable_joints(link)
    if max(map(robot.count_movable_joints, ends)) - joint_count >= FULL_POSE_JOINT_COUNT:
        raise InputError(f"{robot.source} has several arms; set end_effector to one of its links")
    if len(ends) > 1:
        return link
    fixed_links = [name for name in robot.links if link in robot.get_ancestors(name)]
    return max(fixed_links, key=lambda name: len(robot.get_ancestors(name)))


def compute_camera_rotation(
    settings: ArmSettings, camera_up: np.ndarray | None = None
) -> np.ndarray:
    """Return the (3, 3) rotation from the camera's optical frame to the arm's base frame.

    Args:
        settings: The camera's mount and the operator's heading.
        camera_up: (3,) unit vector against gravity in the optical frame. It replaces
            `camera_pitch`, and `camera_roll` unless the camera looks straight up or down.
    """
    if camera_up is None:
        level_camera = make_axis_rotation(0, -settings.camera_pitch)
        level_camera = level_camera @ make_axis_rotation(2, settings.camera_roll)
    else:
        roll = compute_camera_roll(camera_up)
        right = make_axis_rotation(2, settings.camera_roll if roll is None else roll)[0]
        forward = np.cross(camera_up, right)
        forward /= compute_norm(forward)
        level_camera = np.array([np.cross(forward, camera_up), -camera_up, forward])
    operator_to_base = make_axis_rotation(2, settings.operator_yaw - np.pi / 2)
    return operator_to_base @ VIEWPOINT_ROTATIONS[settings.viewpoint] @ level_camera


def _get_palm_points(hand: Hand) -> np.ndarray:
    """Return (3, 3) rows: the wrist, and the palm's x and z axes at AXIS_LENGTH."""
    joints = np.ascontiguousarray(hand.joints, float)
    axes = AXIS_LENGTH * compute_palm_axes(joints)
    return np.array([joints[WRIST], axes[:, 0], axes[:, 2]])


def _limit_norm(vector: np.ndarray, max_norm: float) -> np.ndarray:
    norm = compute_norm(vector)
    return vector if norm <= max_norm else vector * (max_norm / norm)
