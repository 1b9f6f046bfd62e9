import numpy as np
import pytest

from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import Frame
from vv_core.recordings import write_recording
from vv_sim import hand_poses
from vv_sim.backgrounds import load_backgrounds, sample_background
from vv_sim.dropout import degrade_depth
from vv_sim.hand import compute_finger_points
from vv_sim.person import Person
from vv_sim.recorded_poses import load_finger_poses
from vv_sim.training_scenes import Assets, sample_training_scene

CAMERA = Camera.from_focal_length(64, 48, 60)


def compute_joints(rest_joints, pose):
    fingers = [compute_finger_points(rest_joints, finger, pose[finger])[::2] for finger in range(5)]
    return np.concatenate([rest_joints[:1], *fingers])


@pytest.mark.parametrize("mirror", [1, -1])
def test_recorded_poses_of_either_side_reproduce_their_joints(tmp_path, mirror):
    rng = np.random.default_rng(0)
    rest_joints = Person(rng).hand_rest_joints
    poses = [hand_poses.sample_named_pose(rest_joints, "relaxed", rng) for _ in range(20)]
    joints = np.array([compute_joints(rest_joints, pose) for pose in poses])
    np.savez(tmp_path / "poses.npz", hand_joints=joints * (mirror, 1, 1))
    loaded = [
        compute_joints(rest_joints, pose) for pose in load_finger_poses([tmp_path / "poses.npz"])
    ]
    assert np.linalg.norm(loaded - joints, axis=2).mean() < 0.001


def test_unusable_assets_are_named_in_the_error(tmp_path):
    np.savez(tmp_path / "poses.npz", other=np.zeros(3))
    with pytest.raises(InputError, match="poses.npz has no hand_joints"):
        load_finger_poses([tmp_path / "poses.npz"])
    with pytest.raises(InputError, match="contains no recordings"):
        load_backgrounds(tmp_path)


def test_background_appears_at_the_requested_distance(tmp_path):
    write_recording(tmp_path / "wall", [Frame(np.full((48, 64), 1500, np.uint16), CAMERA, 0.0)])
    frames = load_backgrounds(tmp_path)
    for seed in range(10):
        depth = sample_background(frames, CAMERA, 0.8, np.random.default_rng(seed))
        assert int(depth[24, 32]) == pytest.approx(800, abs=60)


def test_dropout_removes_background_but_keeps_the_subject():
    depth = np.full((48, 64), 1200, np.uint16)
    depth[10:30, 20:40] = 600
    is_subject = depth == 600
    results = np.array(
        [degrade_depth(depth, is_subject, 60, np.random.default_rng(seed)) for seed in range(40)]
    )
    assert np.abs(results[:, is_subject].astype(int) - 600).max() < 25
    assert 0.05 < (results[:, ~is_subject] == 0).mean() < 0.5


def test_training_scenes_keep_a_hand_in_front_of_the_camera():
    rng = np.random.default_rng(0)
    for _ in range(60):
        centers = sample_training_scene(rng, Assets()).get_hand_joints().mean(1)
        assert (centers[:, 2] > 0.6 * np.linalg.norm(centers, axis=1)).any()
