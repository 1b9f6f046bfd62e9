"""Random scenes for hand pose: an optional person, a room, a cluttered table and a depth camera."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vv_core.camera import Camera
from vv_core.geometry import (
    compute_norm,
    make_axis_rotation,
    make_look_at_rotation,
    make_orthonormal_basis,
)
from vv_sim import arm, hand_poses, props, rig
from vv_sim.mesh import Mesh, Part, render_depth
from vv_sim.person import ArmPose, Person, PosedPerson
from vv_sim.sampling import keep_or_zero
from vv_sim.sensors import Sensor

UP = np.array([0.0, 0.0, 1.0])
FORWARD = np.array([0.0, -1.0, 0.0])  # The direction in which a person faces at rest.
ACTIVITY_PROBABILITIES = {"signing": 0.42, "table": 0.36, "any": 0.22}
# The probability that a hand holds an object, by activity.
GRASP_PROBABILITIES = {"signing": 0.03, "table": 0.6, "any": 0.2, "resting": 0.2}


@dataclass(frozen=True)
class Scene:
    """The geometry and the camera of one depth image, in the world frame."""

    meshes: list[Mesh]
    person: PosedPerson | None
    camera_position: np.ndarray  # (3,) in meters.
    camera_axes: np.ndarray  # (3, 3) axes of the optical frame, as columns.
    sensor: Sensor
    is_holding: tuple[bool, bool] = (False, False)  # Whether each hand holds an object.
    hands_only: bool = False  # Simulates input in which the hands are already segmented.
    other_people: tuple[PosedPerson, ...] = ()

    def capture_depth(
        self, camera: Camera, rng: np.random.Generator, camera_axes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Render the scene and apply the sensor's noise.

        Args:
            camera: Intrinsics and image size.
            rng: Source of noise.
            camera_axes: (3, 3) optical axes in the world frame that override the scene's.

        Returns:
            (H, W) uint16 depth in millimeters (0 is invalid), and (H, W) `Part` labels.
        """
        if camera_axes is None:
            camera_axes = self.camera_axes
        exact_depth, parts = render_depth(self.meshes, camera, camera_axes, self.camera_position)
        depth = self.sensor.measure_depth(exact_depth, parts == Part.DARK.value, camera.fx, rng)
        if self.hands_only:
            mask = (parts == Part.RIGHT_HAND.value) | (parts == Part.LEFT_HAND.value)
            if rng.random() < 0.6:
                mask |= parts == Part.WRIST.value
            # Real segmentation masks are misaligned, which erodes the fingers.
            mask_shift = np.rint(rng.normal(0, 0.003 * camera.fx, 2)).astype(int)
            depth *= mask & np.roll(mask, mask_shift, (0, 1))
        return depth, parts

    def get_hand_joints(self, camera_axes: np.ndarray | None = None) -> np.ndarray:
        """Return the ground-truth joints of the right and the left hand.

        Args:
            camera_axes: (3, 3) optical axes in the world frame that override the scene's.

        Returns:
            (2, 21, 3) joints in the camera frame, in meters; (0, 21, 3) without a person.
        """
        if self.person is None:
            return np.zeros((0, 21, 3))
        if camera_axes is None:
            camera_axes = self.camera_axes
        joints = np.stack([self.person.get_hand_joints(side) for side in (rig.RIGHT, rig.LEFT)])
        return (joints - self.camera_position) @ camera_axes

    def get_face_poses(self) -> tuple[np.ndarray, np.ndarray]:
        """Return all (N, 3) face origins in meters and (N, 3, 3) face axes, in the camera frame."""
        people = [self.person, *self.other_people] if self.person else []
        origins = np.reshape([person.face_origin for person in people], (-1, 3))
        axes = np.reshape([person.face_axes for person in people], (-1, 3, 3))
        return (origins - self.camera_position) @ self.camera_axes, self.camera_axes.T @ axes


def random_scene(
    rng: np.random.Generator,
    *,
    meshes: Sequence[Mesh] = (),
    held_out: bool = False,
    without_person: bool = False,
) -> Scene:
    """Sample a scene whose camera views one of the person's hands from 0.25 to 1.5 m.

    Args:
        rng: Source of randomness.
        meshes: Additional clutter, as returned by `props.load_meshes`.
        held_out: Use the bodies that are excluded from training.
        without_person: Remove the person after the scene is laid out, for a negative sample.
    """
    activity = str(
        rng.choice(list(ACTIVITY_PROBABILITIES), p=list(ACTIVITY_PROBABILITIES.values()))
    )
    unposed_person = Person(rng, held_out=held_out)
    target_side = int(rng.integers(2))
    arm_poses = []
    hand_frame_objects = []
    for side in (rig.RIGHT, rig.LEFT):
        arm_activity = activity if side == target_side or rng.random() < 0.6 else "resting"
        finger_pose, mesh = sample_grasp(unposed_person, GRASP_PROBABILITIES[arm_activity], rng)
        arm_poses.append(sample_arm_pose(arm_activity, finger_pose, rng))
        hand_frame_objects.append(mesh)
    return compose_scene(
        unposed_person,
        arm_poses,
        hand_frame_objects,
        target_side,
        activity,
        meshes,
        rng,
        without_person=without_person,
    )


def compose_scene(
    unposed_person: Person,
    arm_poses: Sequence[ArmPose],
    hand_frame_objects: Sequence[Mesh | None],
    target_side: int,
    activity: str,
    meshes: Sequence[Mesh],
    rng: np.random.Generator,
    *,
    without_person: bool,
) -> Scene:
    """Pose a person, and sample the room, the table and the camera around them.

    Args:
        unposed_person: The body.
        arm_poses: The poses of the right and the left arm.
        hand_frame_objects: What each hand holds, in its hand frame.
        target_side: The hand that the camera views.
        activity: `signing`, `table` or `any`.
        meshes: Additional clutter, as returned by `props.load_meshes`.
        rng: Source of randomness.
        without_person: Remove the person after the scene is laid out.
    """
    lean = rng.normal(0.25 if activity == "table" else 0.03, 0.12)
    head_yaw = rng.normal(0, 0.4)
    head_pitch = rng.normal(0.1, 0.25)
    person = unposed_person.apply_pose(
        *arm_poses,
        lean=lean,
        head_rotation=make_axis_rotation(2, head_yaw) @ make_axis_rotation(0, head_pitch),
        hip_flexion=rng.uniform(1.2, 1.6) if rng.random() < 0.4 else 0.0,
    )
    held_objects = {
        side: mesh.transform(person.hand_axes[side], person.get_hand_joints(side)[0])
        for side, mesh in enumerate(hand_frame_objects)
        if mesh is not None
    }

    target_joints = person.get_hand_joints(target_side)
    camera_position, camera_axes = _sample_camera_pose(activity, target_joints.mean(0), person, rng)
    environment = props.generate_room(camera_position, person.floor_height, meshes, rng)
    if activity == "table" or rng.random() < 0.2:
        contact_height = target_joints[:, 2].min() - hand_poses.FINGER_RADIUS
        if target_side in held_objects:
            contact_height = min(contact_height, held_objects[target_side].vertices[:, 2].min())
        clearance = keep_or_zero(rng.exponential(0.07), 0.7, rng) if activity == "table" else 0.25
        table_height = min(contact_height - clearance, camera_position[2] - 0.05)
        environment += generate_table(table_height, person.floor_height, person, meshes, rng)
    environment = [
        mesh.with_dark_material() if rng.random() < 0.12 else mesh for mesh in environment
    ]
    environment += held_objects.values()

    sensor = Sensor.sample(rng)
    if without_person:
        return Scene(environment, None, camera_position, camera_axes, sensor)
    return Scene(
        [person.mesh, *environment],
        person,
        camera_position,
        camera_axes,
        sensor,
        is_holding=(rig.RIGHT in held_objects, rig.LEFT in held_objects),
        hands_only=rng.random() < 0.12,
    )


def sample_grasp(
    person: Person, probability: float, rng: np.random.Generator
) -> tuple[np.ndarray, Mesh | None]:
    """Return a finger pose and, with `probability`, a held object in the hand frame."""
    if rng.random() > probability:
        return hand_poses.sample_free_pose(person.hand_rest_joints, rng), None
    half_size = rng.uniform((0.008, 0.008, 0.015), (0.05, 0.042, 0.1))
    if rng.random() < 0.5:
        half_size[0] = half_size[1]
    pose, axes, center = hand_poses.sample_grasp_pose(person.hand_rest_joints, half_size, rng)
    mesh = props.sample_primitive_shape(rng).transform(axes * half_size, center)
    return pose, mesh.with_dark_material() if rng.random() < 0.1 else mesh


def sample_arm_pose(activity: str, finger_pose: np.ndarray, rng: np.random.Generator) -> ArmPose:
    """Sample an arm pose that is typical of an activity.

    Args:
        activity: `signing`, `table`, `resting` or `any`.
        finger_pose: (5, 6) angles, in radians.
        rng: Source of randomness.
    """
    elbow_direction = rng.normal((-0.5, 0.2, -1), (0.35, 0.25, 0.2))
    angle_range = arm.MAX_WRIST_ANGLES - arm.MIN_WRIST_ANGLES
    wrist_orientation = rng.beta(2, 2, 3) * angle_range + arm.MIN_WRIST_ANGLES
    if activity == "signing":
        wrist_offset = rng.uniform((-0.25, -0.48, -0.22), (0.17, -0.15, 0.18))
        if rng.random() < 0.8:  # Fingers up, usually with the palm towards the camera.
            hand_axes = make_orthonormal_basis(rng.normal((0.05, -0.2, 1), 0.3), -FORWARD)
            roll = rng.normal(0.15, 0.45) if rng.random() < 0.8 else 2.4
            wrist_orientation = hand_axes @ make_axis_rotation(0, roll)
    elif activity == "table":
        wrist_offset = rng.uniform((-0.25, -0.58, -0.4), (0.2, -0.22, -0.05))
        elbow_direction[0] -= rng.exponential(0.5)
        wrist_orientation = rng.normal((-0.85, -0.1, -0.1), (0.55, 0.4, 0.2))
    elif activity == "resting":
        wrist_offset = rng.normal((-0.08, -0.08, -0.52), 0.05)
        elbow_direction = rng.normal((-0.3, 1, 0), 0.2)
        wrist_orientation = rng.normal((-0.3, 0, 0), (0.5, 0.2, 0.1))
    else:
        wrist_offset = rng.uniform((-0.55, -0.55, -0.45), (0.2, -0.12, 0.5))
    return ArmPose(wrist_offset, elbow_direction, wrist_orientation, finger_pose)


def _sample_camera_pose(
    activity: str, target: np.ndarray, person: PosedPerson, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3,) position and (3, 3) axes of a camera that has `target` in view."""
    if activity == "signing":
        azimuth = rng.normal(0, 0.35)
        elevation = rng.normal(0.05, 0.25)
    elif activity == "table":
        azimuth = rng.uniform(-2.3, 2.3)
        elevation = rng.uniform(0.1, 1.35)
    else:
        azimuth = rng.normal(0, 1.1)
        elevation = rng.uniform(-0.9, 1.2)
    direction = make_axis_rotation(2, azimuth) @ make_axis_rotation(0, -elevation) @ FORWARD
    position = target + direction * (0.25 + 1.3 * rng.beta(1.7, 2.3))
    egocentric_position = person.joints[rig.HEAD] + rng.normal((0, -0.17, 0.06), 0.015)
    if rng.random() < 0.08 and compute_norm(egocentric_position - target) > 0.25:
        position = egocentric_position
    roll = rng.normal(0, 0.1) if rng.random() < 0.85 else rng.uniform(-np.pi, np.pi)
    axes = (
        make_look_at_rotation(target - position, UP)
        @ make_axis_rotation(1, rng.uniform(-0.42, 0.42))
        @ make_axis_rotation(0, rng.uniform(-0.3, 0.3))
        @ make_axis_rotation(2, roll)
    )
    return position, axes


def generate_table(
    height: float,
    floor_height: float,
    person: PosedPerson,
    meshes: Sequence[Mesh],
    rng: np.random.Generator,
) -> list[Mesh]:
    """Generate a table in front of the person, with clutter that is clear of their joints.

    Args:
        height: The z coordinate of the tabletop, in meters.
        floor_height: The z coordinate of the floor, in meters.
        person: The person at the table.
        meshes: Additional clutter, as returned by `props.load_meshes`.
        rng: Source of randomness.
    """
    half_size = rng.uniform((0.35, 0.3), (0.9, 0.6))
    top_center = np.array([rng.normal(0, 0.12), -half_size[1] - rng.uniform(0.15, 0.3), height])
    table = props.generate_empty_table(top_center, half_size, floor_height, rng)
    for _ in range(rng.integers(10)):
        position = top_center + (*(half_size * rng.uniform(-0.9, 0.9, 2)), 0)
        size = rng.uniform(0.025, 0.1)
        joint_distance = np.linalg.norm(person.joints - position - (0, 0, size), axis=1).min()
        if joint_distance <= 1.4 * size + 0.01:
            continue
        if rng.random() < 0.15:
            table += props.generate_compound_object(position, size, rng)
        else:
            table.append(props.generate_standing_object(position, size, meshes, rng))
    return table
