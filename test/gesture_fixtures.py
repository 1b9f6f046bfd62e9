"""Idealized gesture trajectories, and the output that a hand tracker would give for them."""

import json

import numpy as np

from vv_control.hand_geometry import VIEWPOINT_ROTATIONS
from vv_hand_pose.skeleton import Hand
from vv_sim.hand_poses import sample_named_pose
from vv_sim.person import Person
from vv_sim.strokes import resample_path, sample_timing
from vv_sim.trajectory import PALM_DOWN, PALM_IN, PALM_OUT, HandTrajectory

REST_JOINTS = Person(np.random.default_rng(5), held_out=True).hand_rest_joints
POSES = {
    name: sample_named_pose(REST_JOINTS, name, np.random.default_rng(1))
    for name in ("open_palm", "fist", "pointing")
}
# Each swipe's end position in meters (it starts at the opposite one), and its hand orientation.
SWIPES = {
    "swipe_up": (np.array([0, 0, 0.14]), PALM_DOWN),
    "swipe_right": (np.array([0.14, 0, 0]), PALM_IN),
}
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 60)
_BOWL_ANGLES = np.linspace(np.pi, -0.75 * np.pi, 30)
_ARCH = np.c_[1 - np.cos(_CIRCLE_ANGLES[:30]), 2 + np.sin(_CIRCLE_ANGLES[:30])]
# Each stroke's (N, 2) points to the right and up, at any scale.
PATHS = {
    "circle": np.c_[np.sin(_CIRCLE_ANGLES), np.cos(_CIRCLE_ANGLES)],
    "triangle": np.array([[0, 1.7], [1, 0], [-1, 0], [0, 1.7]]),
    "rectangle": np.array([[0, 0], [0, 2], [3, 2], [3, 0], [0, 0]]),
    "letter_b": np.r_[[[-1, 3.5], [-1, -1]], np.c_[np.cos(_BOWL_ANGLES), np.sin(_BOWL_ANGLES)]],
    "letter_m": np.r_[[[0, 3], [0, 0]], _ARCH, [[2, 0]], _ARCH + (2, 0), [[4, 0]]],
    "zigzag": np.array([[0, 2], [2, 2], [0, 0], [2, 0]]),
    "hook": np.array([[0, 0], [0, 3], [2, 3], [2, 2]]),
}


def make_trajectory():
    """Return an empty trajectory of a pointing hand at the origin."""
    return HandTrajectory(REST_JOINTS, np.zeros(3), POSES["pointing"], PALM_DOWN)


def append_gesture(
    trajectory, name, size=0.22, duration=2.2, pause=0.0, path=None, start_pause=0.7
):
    """Append a held pose, a swipe or a stroke to `trajectory`, and return `trajectory`.

    Args:
        trajectory: The `HandTrajectory` to extend.
        name: A key of POSES, SWIPES or PATHS.
        size: The longer side of a stroke's bounding box, in meters.
        duration: The duration of a held pose or a stroke, in seconds.
        pause: An additional pause in the middle of a stroke, in seconds.
        path: (N, 2) points to draw instead of PATHS[name].
        start_pause: The pause between the approach and a stroke, in seconds.
    """
    if name in POSES:
        trajectory.append_move(np.zeros(3), 0.8, finger_pose=POSES[name], axes=PALM_OUT)
        trajectory.append_pause(duration)
    elif name in SWIPES:
        end_position, axes = SWIPES[name]
        trajectory.append_move(-end_position, 1, finger_pose=POSES["open_palm"], axes=axes)
        trajectory.append_pause(0.4)
        trajectory.append_move(end_position, 0.4, name=name)
        trajectory.append_pause(0.3)
        trajectory.append_move(-end_position, 0.5)
        trajectory.append_pause(0.5)
    else:
        points = resample_path(PATHS[name] if path is None else path)
        points = (points - points.mean(0)) * size / np.ptp(points, axis=0).max()
        rng = np.random.default_rng(len(trajectory.intervals))
        times = sample_timing(points, rng) * duration + 1e-3
        times[len(times) // 2 :] += pause
        positions = np.c_[points[:, 0], np.zeros(len(points)), points[:, 1]]
        trajectory.append_move(positions[0], 0.9, finger_pose=POSES["pointing"], axes=PALM_DOWN)
        trajectory.append_pause(start_pause)
        trajectory.append_path(positions, times, name)
        trajectory.append_pause(0.7)
    return trajectory


def simulate_tracker_output(
    trajectory, rate=30, side="right", viewpoint="facing", drop_probability=0.0
):
    """Return (stamp, Hand) pairs in the optical frame at `rate` Hz, with 1 mm of jitter."""
    rng = np.random.default_rng(0)
    times = np.arange(0, trajectory.duration, 1 / rate)
    joints = trajectory.compute_joints(times)
    if side == "left":  # Mirror the pose about the index knuckle, but not the path.
        joints[..., 0] = 2 * joints[:, 5:6, 0] - joints[..., 0]
    joints = joints @ VIEWPOINT_ROTATIONS[viewpoint] + (0, 0, 0.7)
    joints += rng.normal(0, 0.001, joints.shape)
    return [
        (stamp, Hand(1, side, 1.0, frame_joints))
        for stamp, frame_joints in zip(times.tolist(), joints, strict=True)
        if rng.random() >= drop_probability
    ]


# (21, 3) joints of a right hand in each held pose, in the optical frame.
OPEN_PALM, FIST, POINTING = (
    simulate_tracker_output(append_gesture(make_trajectory(), name))[-1][1].joints
    for name in ("open_palm", "fist", "pointing")
)


def write_hand_lines(path, frames):
    """Write (stamp, Hand) pairs in the format of `vv run hands`, and return `path` as a string."""
    records = [
        {"stamp": stamp, "hands": [{"id": 1, "side": hand.side, "joints": hand.joints.tolist()}]}
        for stamp, hand in frames
    ]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)
