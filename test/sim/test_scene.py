from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from vv_core.camera import Camera
from vv_sim import arm, props, rig
from vv_sim.hand import INDEX_KNUCKLE, LITTLE_KNUCKLE, MIDDLE_KNUCKLE, THUMB_BASE_JOINT, WRIST_JOINT
from vv_sim.mesh import Part, render_depth
from vv_sim.person import ArmPose, Person
from vv_sim.scene import random_scene
from vv_sim.sensors import SENSOR_TYPES, Sensor

CAMERA = Camera.from_focal_length(160, 120, 140)
random_generators = st.integers(0, 10**6).map(np.random.default_rng)


def capture_seeded_scene(**options):
    rng = np.random.default_rng(3)
    return random_scene(rng, **options).capture_depth(CAMERA, rng)


def test_render_depth_is_exact_for_a_floor_that_extends_behind_the_camera():
    floor = props.make_box((-9, 0.5, -9), (9, 0.6, 9))
    box = props.make_box((-0.1, -0.1, 1), (0.1, 0.1, 2))
    depth, parts = render_depth([floor, box], CAMERA, np.eye(3), np.zeros(3))
    assert depth[60, 80] == pytest.approx(1)
    assert parts[60, 80] == Part.PROP
    assert depth[119, 3] == pytest.approx(0.5 * 140 / 59.5)
    assert depth[0, 0] == 0
    assert parts[0, 0] == Part.BACKGROUND


@given(random_generators)
def test_random_scene_keeps_joints_inside_their_hand_and_preserves_bone_lengths(rng):
    person = random_scene(rng).person
    bone_lengths = []
    for side in (rig.RIGHT, rig.LEFT):
        joints = person.get_hand_joints(side)
        hand_vertices = person.mesh.vertices[person.mesh.parts == Part.RIGHT_HAND + side]
        distances, _ = KDTree(hand_vertices).query(joints)
        assert distances.max() < 0.032
        bone_lengths.append(np.linalg.norm(np.diff(joints[1:].reshape(5, 4, 3), axis=1), axis=2))
    assert np.allclose(*bone_lengths, atol=5e-4)


@given(random_generators)
def test_apply_pose_mirrors_the_left_arm(rng):
    arm_pose = ArmPose(
        rng.normal(0, 0.2, 3), rng.normal(size=3), rng.normal(size=3), rng.random((5, 6))
    )
    person = Person(rng).apply_pose(arm_pose, arm_pose, head_rotation=np.eye(3))
    mirrored_joints = person.get_hand_joints(rig.RIGHT) * rig.MIRROR
    errors = mirrored_joints - person.get_hand_joints(rig.LEFT)
    assert np.allclose(errors, errors[WRIST_JOINT], atol=1e-9)
    # The baked elbows are asymmetric by up to 2.6 mm, which can shift the hand by twice that.
    assert np.abs(errors[WRIST_JOINT]).max() < 0.0052


def test_person_varies_palm_proportions_and_pivots_the_thumb_near_the_wrist():
    hands = np.array([Person(np.random.default_rng(seed)).hand_rest_joints for seed in range(40)])

    def compute_distances(first_joint, second_joint):
        return np.linalg.norm(hands[:, first_joint] - hands[:, second_joint], axis=1)

    palm_lengths = compute_distances(MIDDLE_KNUCKLE, WRIST_JOINT)
    relative_widths = compute_distances(INDEX_KNUCKLE, LITTLE_KNUCKLE) / palm_lengths
    assert 0.04 < relative_widths.std() / relative_widths.mean() < 0.12
    assert (compute_distances(THUMB_BASE_JOINT, WRIST_JOINT) / palm_lengths).max() < 0.5


@given(random_generators)
def test_compute_limited_wrist_angles_keeps_valid_angles_and_clamps_excess_flexion(rng):
    forearm_axes = arm.apply_wrist_angles(np.eye(3), rng.normal(size=3))

    def round_trip(angles):
        hand_axes = arm.apply_wrist_angles(forearm_axes, angles)
        return arm.compute_limited_wrist_angles(forearm_axes, hand_axes)

    valid_angles = rng.uniform(arm.MIN_WRIST_ANGLES, arm.MAX_WRIST_ANGLES) * (1, 0.5, 0.5)
    assert np.allclose(round_trip(valid_angles), valid_angles, atol=1e-6)
    twist = valid_angles[0]
    excess_flexion = rng.choice([-1, 1]) * rng.uniform(1.4, 2)
    expected = twist, np.sign(excess_flexion) * arm.MAX_WRIST_ANGLES[1], 0
    assert np.allclose(round_trip(np.array([twist, excess_flexion, 0])), expected, atol=1e-6)


def test_random_scene_is_deterministic_and_shows_a_hand():
    depth, parts = capture_seeded_scene()
    repeated_depth, _ = capture_seeded_scene()
    assert np.array_equal(depth, repeated_depth)
    assert np.isin(parts, [Part.RIGHT_HAND, Part.LEFT_HAND]).any()


def test_random_scene_without_person_shows_no_body_part():
    _, parts = capture_seeded_scene(without_person=True)
    assert np.isin(parts, [Part.BACKGROUND, Part.PROP, Part.DARK]).all()


@pytest.mark.parametrize("sensor_type", SENSOR_TYPES)
def test_measure_depth_adds_unbiased_noise_and_drops_dark_surfaces(sensor_type):
    rng = np.random.default_rng(0)
    dark_mask = np.zeros((120, 160), bool)
    dark_mask[:, :40] = True
    exact_depth = np.tile(np.linspace(0.98, 1.02, 160, dtype=np.float32), (120, 1))
    sensor = replace(Sensor.sample(rng, sensor_type), dark_return=0)
    depth = sensor.measure_depth(exact_depth, dark_mask, 580, rng)
    errors = (depth - 1000 * exact_depth)[:, 60:][depth[:, 60:] > 0]
    assert not depth[:, :25].any()
    assert errors.mean() == pytest.approx(0, abs=2)
    assert 0.3 < errors.std() < 6
