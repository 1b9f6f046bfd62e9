"""Random scenes for head pose: one to four people, 0.3 to 2.8 m from the camera."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from vv_core.geometry import (
    compute_norm,
    make_axis_rotation,
    make_look_at_rotation,
    make_orthonormal_basis,
)
from vv_sim import hand_poses, props, rig
from vv_sim.detailed_person import DetailedPerson
from vv_sim.mesh import Mesh
from vv_sim.person import ArmPose, PosedPerson
from vv_sim.scene import FORWARD, UP, Scene, generate_table, sample_arm_pose
from vv_sim.sensors import Sensor

MAX_HEAD_ANGLES = np.radians([78, 55, 42])  # Yaw, pitch and roll.


def generate_head_scenes(
    rng: np.random.Generator,
    *,
    meshes: Sequence[Mesh] = (),
    held_out: bool = False,
    person_count: int = 1,
) -> Iterator[Scene]:
    """Sample a group of people once, and yield it endlessly with new cameras, rooms and sensors.

    Args:
        rng: Source of randomness.
        meshes: Additional clutter, as returned by `props.load_meshes`.
        held_out: Use the bodies that are excluded from training.
        person_count: Number of people, from 1 to 4.

    Yields:
        Scenes whose camera has the first person's face in view.
    """
    person = _sample_person(rng, held_out)
    other_people = tuple(
        _move_person(_sample_person(rng, held_out), position, rng)
        for position in _sample_positions(person_count - 1, rng)
    )
    floor_height = person.floor_height
    bodies = [posed_person.mesh for posed_person in (person, *other_people)]
    furniture = _generate_nearby_furniture(person, floor_height, meshes, rng)
    while True:
        camera_position, camera_axes = _sample_camera_pose(person, rng)
        environment = []
        if rng.random() < 0.8:
            environment = furniture + props.generate_room(
                camera_position, floor_height, meshes, rng
            )
        yield Scene(
            [*bodies, *environment],
            person,
            camera_position,
            camera_axes,
            Sensor.sample(rng),
            other_people=other_people,
        )


def _sample_person(rng: np.random.Generator, held_out: bool) -> PosedPerson:
    """Sample and pose a person at the origin."""
    person = DetailedPerson(rng, held_out=held_out)
    angles = rng.uniform(-1, 1, 3) * np.where(rng.random(3) < (0.65, 0.5, 0.35), 1, 0.35)
    yaw, pitch, roll = angles * MAX_HEAD_ANGLES
    arm_poses = []
    for _ in range(2):
        finger_pose = hand_poses.sample_free_pose(person.hand_rest_joints, rng)
        selector = rng.random()
        if selector < 0.16:  # In front of the face, or at the chin, the ear or the hair.
            wrist_offset = rng.uniform((-0.02, -0.55, -0.08), (0.24, -0.12, 0.2))
            hand_axes = make_orthonormal_basis(
                rng.normal((0.2, 0, 1), 0.4), rng.normal(size=3) - FORWARD
            )
            elbow_direction = rng.normal((-0.4, -0.2, -1), 0.2)
            arm_poses.append(ArmPose(wrist_offset, elbow_direction, hand_axes, finger_pose))
        elif selector < 0.65:
            arm_poses.append(sample_arm_pose("resting", finger_pose, rng))
        else:
            activity = str(rng.choice(["signing", "table", "any"]))
            arm_poses.append(sample_arm_pose(activity, finger_pose, rng))
    head_rotation = (
        make_axis_rotation(2, yaw) @ make_axis_rotation(0, pitch) @ make_axis_rotation(1, roll)
    )
    return person.apply_pose(
        *arm_poses,
        lean=rng.normal(0.03, 0.14),
        head_rotation=head_rotation,
        hip_flexion=rng.uniform(1.2, 1.6) if rng.random() < 0.4 else 0.0,
    )


def _sample_positions(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (count, 3) positions beside the origin, shoulder to shoulder at the closest."""
    slots = rng.permutation([-1, 1, -2, 2][: max(count, 2)])[:count]
    x = slots * rng.uniform(0.33, 0.6)
    return np.c_[x, rng.uniform(-0.3, 0.9, count), rng.normal(0, 0.15, count)]


def _move_person(
    person: PosedPerson, position: np.ndarray, rng: np.random.Generator
) -> PosedPerson:
    """Rotate `person` by a random yaw and translate them to `position`."""
    rotation = make_axis_rotation(2, rng.normal(0, 0.6))
    return replace(
        person,
        mesh=person.mesh.transform(rotation, position),
        joints=person.joints @ rotation.T + position,
        hand_axes=rotation @ person.hand_axes,
        face_origin=rotation @ person.face_origin + position,
        face_axes=rotation @ person.face_axes,
    )


def _generate_nearby_furniture(
    person: PosedPerson, floor_height: float, meshes: Sequence[Mesh], rng: np.random.Generator
) -> list[Mesh]:
    """Return an optional desk, and an optional headrest or wall directly behind the head."""
    furniture = []
    x, y, z = person.joints[rig.HEAD]
    if rng.random() < 0.3:
        furniture += generate_table(z - rng.uniform(0.4, 0.65), floor_height, person, meshes, rng)
    if rng.random() < 0.2:
        half_width = rng.uniform(0.1, 0.6)
        front_y = y + rng.uniform(0.09, 0.2)
        min_corner = x - half_width, front_y, z - 0.7
        max_corner = x + half_width, front_y + 0.1, z + half_width - 0.05
        furniture.append(props.make_box(min_corner, max_corner))
    return furniture


def _sample_camera_pose(
    person: PosedPerson, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3,) position and (3, 3) axes of a camera that has the face in view."""
    target = person.face_origin
    azimuth = rng.normal(0, 0.25 if rng.random() < 0.75 else 0.9)
    elevation = rng.normal(-0.03, 0.28)
    direction = make_axis_rotation(2, azimuth) @ make_axis_rotation(0, -elevation) @ FORWARD
    for side in (rig.RIGHT, rig.LEFT):  # Often align the camera so that a hand occludes the face.
        hand_offset = person.get_hand_joints(side).mean(0) + rng.normal(0, 0.04, 3) - target
        hand_distance = compute_norm(hand_offset)
        if hand_offset @ FORWARD > 0.8 * hand_distance and rng.random() < 0.4:
            direction = hand_offset / hand_distance
    position = target + direction * (0.33 + 2.45 * rng.beta(1.35, 2.5))
    roll = rng.normal(0, 0.08) if rng.random() < 0.92 else rng.uniform(-np.pi, np.pi)
    axes = (
        make_look_at_rotation(target - position, UP)
        @ make_axis_rotation(1, rng.uniform(-0.45, 0.45))
        @ make_axis_rotation(0, rng.uniform(-0.36, 0.25))
        @ make_axis_rotation(2, roll)
    )
    return position, axes
