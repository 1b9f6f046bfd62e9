import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from vv_hand_pose.skeleton import BONES, INDEX_MCP, INDEX_TIP, THUMB_TIP, WRIST, Hand
from vv_sim.hand import (
    BASE_ABDUCTION,
    BASE_FLEXION,
    BASE_ROLL,
    END_FLEXION,
    MIDDLE_FLEXION,
    compute_finger_points,
)
from vv_sim.person import Person

REST_JOINTS = Person(np.random.default_rng(0)).hand_rest_joints
FLEXION_COLUMNS = [BASE_FLEXION, MIDDLE_FLEXION, END_FLEXION]


def compute_finger_joints(finger_index, finger_pose):
    return compute_finger_points(REST_JOINTS, finger_index, finger_pose)[::2]


@given(st.integers(0, 10**6), st.sampled_from(["left", "right"]))
def test_hand_recovers_angles_and_orientations_under_rigid_motion(seed, side):
    rng = np.random.default_rng(seed)
    pose = np.zeros((5, 6))
    pose[:, FLEXION_COLUMNS] = rng.uniform(-0.2, 1.4, (5, 3))
    pose[0, BASE_ABDUCTION] = rng.uniform(0, 1)
    pose[0, BASE_ROLL] = np.radians(-75)
    fingers = [compute_finger_joints(index, pose[index]) for index in range(5)]
    joints = np.concatenate([REST_JOINTS[[WRIST]], *fingers])
    if side == "left":
        joints = joints * (1, -1, 1)
    rotation = Rotation.random(random_state=seed).as_matrix()
    joints = joints @ rotation.T + rng.normal(size=3)
    hand = Hand(1, side, 1.0, joints)

    angles = np.reshape(list(hand.angles.values()), (5, 4))
    assert np.allclose(angles, pose[:, [BASE_ABDUCTION, *FLEXION_COLUMNS]], atol=1e-6)
    assert np.allclose(np.linalg.det(hand.orientations), 1)
    assert np.allclose(hand.orientations[WRIST], rotation, atol=1e-6)
    for parent, child in BONES:
        if parent != WRIST:
            bone = joints[child] - joints[parent]
            assert np.allclose(hand.orientations[parent, :, 0], bone / np.linalg.norm(bone))


def test_spread_is_positive_toward_thumb():
    joints = REST_JOINTS.copy()
    finger_pose = np.zeros(6)
    finger_pose[BASE_ABDUCTION] = 0.3
    joints[INDEX_MCP : INDEX_TIP + 1] = compute_finger_joints(1, finger_pose)
    assert Hand(1, "right", 1.0, joints).angles["index_spread"] == pytest.approx(0.3)


def test_pinch_is_distance_between_thumb_and_index_tips():
    joints = REST_JOINTS.copy()
    joints[THUMB_TIP] = joints[INDEX_TIP] + (0, 0.03, -0.04)
    assert Hand(1, "right", 1.0, joints).pinch == pytest.approx(0.05)
