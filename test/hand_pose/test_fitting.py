from itertools import islice

import numpy as np
import pytest
from helpers import compute_error_mm
from scipy.spatial.transform import Rotation

from vv_core.crops import DepthPatch
from vv_core.geometry import make_transform
from vv_core.kinematics import compute_link_poses
from vv_hand_pose import Hand, HandTracker
from vv_hand_pose.fitting import fit_hand_model, measure_support
from vv_hand_pose.hand_model import (
    FINGER_LIMITS,
    JOINT_LINKS,
    MEAN_DIMENSIONS,
    NOMINAL_ROLLS,
    ROLL,
    HandModel,
    measure_dimensions,
)
from vv_hand_pose.skeleton import BONES, INDEX_TIP
from vv_hand_pose.views import Crop
from vv_sim import rig
from vv_sim.two_hand_sequence import TwoHandSequence

MODEL = HandModel.from_dimensions(MEAN_DIMENSIONS)
# A surface in front of everything, which neither attracts a joint nor leaves one in free space.
OCCLUDING_PATCH = DepthPatch(np.full((128, 128), 0.1, "f4"), np.zeros((0, 3), "f4"), 300.0, 0.6)


def measure_bone_lengths(joints):
    return np.linalg.norm(np.diff(joints[np.array(BONES)], axis=1)[:, 0], axis=1)


def sample_model_joints(rng):
    low, high = FINGER_LIMITS.transpose(2, 0, 1)
    angles = low + (high - low) * rng.uniform(0.25, 0.75, (5, 6))
    angles[:, ROLL] = NOMINAL_ROLLS
    pose = make_transform(
        Rotation.from_rotvec(rng.normal(size=3)).as_matrix(), rng.normal(0, 0.02, 3)
    )
    values = np.r_[np.zeros(6), angles.ravel()]
    return compute_link_poses(MODEL.tree, pose, values)[JOINT_LINKS, :, 3].copy()


@pytest.mark.parametrize("seed", range(20))
def test_fit_recovers_pose_of_the_model_itself(seed):
    joints = sample_model_joints(np.random.default_rng(seed))
    fit = fit_hand_model(MODEL, joints, np.full(21, 0.001), OCCLUDING_PATCH)
    assert compute_error_mm(fit.joints, joints) < 0.5


@pytest.mark.parametrize("seed", range(20))
def test_fit_to_random_points_keeps_bone_lengths_and_joint_limits(seed):
    rng = np.random.default_rng(seed)
    fit = fit_hand_model(MODEL, rng.normal(0, 0.05, (21, 3)), np.full(21, 0.01), OCCLUDING_PATCH)
    assert np.allclose(
        measure_bone_lengths(fit.joints), measure_bone_lengths(sample_model_joints(rng))
    )
    low, high = FINGER_LIMITS[:, [0, 1, 3, 5]].reshape(20, 2).T
    assert ((low <= fit.angles) & (fit.angles <= high)).all()
    assert np.allclose(np.linalg.det(fit.orientations), 1)


def test_fit_pulls_floating_fingertip_onto_the_surface():
    sequence = TwoHandSequence(sides=(rig.RIGHT,))
    frame = sequence.render_frame(0)
    true_joints = sequence.make_scene(0).get_hand_joints()[rig.RIGHT]
    crop = Crop.from_center(true_joints.mean(0), true_joints[9] - true_joints[0])
    patch = crop.extract_patch(frame.depth, frame.camera, 64)
    joints = crop.from_camera(true_joints)
    model = HandModel.from_dimensions(measure_dimensions(joints))
    joints[INDEX_TIP, 2] -= 0.03  # Towards the camera.
    assert measure_support(joints, patch)[1][INDEX_TIP]
    fit = fit_hand_model(model, joints, np.full(21, 0.01), patch)
    assert not measure_support(fit.joints, patch)[1].any()


@pytest.mark.parametrize("fitting", [True, False])
def test_bone_lengths_are_constant_after_two_seconds_only_with_fitting(frames, fitting):
    tracker = HandTracker(fitting=fitting)
    results = [tracker.track(frame.depth, frame.camera, frame.index / 10) for frame in frames]
    lengths = np.array([measure_bone_lengths(hands[0].joints) for hands in results[20:]])
    assert np.allclose(lengths, lengths[0]) == fitting


def test_model_angles_and_orientations_follow_the_conventions_of_plain_joints(frames):
    tracker = HandTracker()
    for frame in islice(frames, 0, None, 5):
        hands = tracker.track(frame.depth, frame.camera)
        assert len(hands) == 2
        for hand in hands:
            plain = Hand(hand.id, hand.side, hand.confidence, hand.joints)
            assert hand.angles == pytest.approx(plain.angles, abs=0.25)
            assert np.allclose(np.linalg.det(hand.orientations), 1)
            cosines = np.einsum("jki,jki->ji", hand.orientations, plain.orientations)
            assert cosines.min() > 0.85


def test_joint_confidence_marks_occluded_joints_as_inferred(two_hand_sequence, frames):
    frame = frames[0]
    tracker = HandTracker(max_hands=1, tracking=False)
    (hand,) = tracker.track(frame.depth, frame.camera)
    tip = 4 + 4 * np.argmax(hand.joint_confidence[4::4])
    assert hand.joint_confidence[tip] > 0.75
    u, v = frame.camera.project(hand.joints[[tip]])[0].astype(int)
    depth = frame.depth.copy()
    depth[v - 9 : v + 10, u - 9 : u + 10] = 1000 * hand.joints[tip, 2] - 200
    (hand,) = tracker.track(depth, frame.camera)
    assert hand.joint_confidence[tip] <= 0.5
    assert (hand.joint_confidence > 0.5).sum() >= 5
