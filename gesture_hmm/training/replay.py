"""Replay real people's strokes as the trajectory of a simulated pointing hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gesture_hmm.resampling import SAMPLE_PERIOD
from gesture_hmm.sources import HandsFrame
from gesture_hmm.training.shrec import read_packed_sequences
from vv_control.hand_geometry import VIEWPOINT_ROTATIONS
from vv_core.geometry import compute_norm, make_axis_rotation
from vv_hand_pose.skeleton import Hand
from vv_sim.hand_poses import sample_named_pose
from vv_sim.person import Person
from vv_sim.trajectory import PALM_DOWN, GestureInterval, HandTrajectory


class StrokeFormat(NamedTuple):
    """The coordinate conventions of a stroke dataset.

    Attributes:
        right_sign: The sign of the x axis relative to the performer's right.
        up_sign: The sign of the y axis relative to up.
        is_metric: True for strokes in the air, in meters and seconds; False for those on a screen.
    """

    right_sign: int
    up_sign: int
    is_metric: bool


STROKE_DATASETS = {
    "strokes_shapes": StrokeFormat(1, -1, is_metric=False),
    "strokes_letters": StrokeFormat(1, 1, is_metric=False),
    "strokes_air": StrokeFormat(1, 1, is_metric=True),
    "shrec19_clips": StrokeFormat(-1, 1, is_metric=True),
}
GESTURE_BY_LABEL = {
    "circle": "circle",
    "triangle": "triangle",
    "rectangle": "rectangle",
    "Circle": "circle",
    "Square": "rectangle",
    "b": "letter_b",
    "m": "letter_m",
}
AMBIGUOUS_LABELS = ("o", "0")  # Neither positive nor negative examples of a circle.
JITTER_STD = 0.0015  # meters, per joint and frame
CAMERA_DISTANCE = 0.7  # meters


@dataclass(frozen=True)
class Stroke:
    """One recorded stroke.

    Attributes:
        label: The dataset's class label.
        subject: The id of the person who drew it.
        positions: (N, 3) zero-mean positions in the performer frame, in meters.
        times: (N,) increasing times, in seconds from 0.
    """

    label: str
    subject: int
    positions: np.ndarray
    times: np.ndarray


def read_strokes(directory: Path, dataset: str) -> list[Stroke]:
    """Read a stroke dataset. Strokes from a screen are scaled to 10 to 40 cm and 1 to 5 s.

    Args:
        directory: The directory that contains the dataset's .npz file.
        dataset: A key of STROKE_DATASETS.
    """
    right_sign, up_sign, is_metric = STROKE_DATASETS[dataset]
    rng = np.random.default_rng(0)
    all_points, arrays = read_packed_sequences(directory / f"{dataset}.npz")
    all_times = np.split(arrays["t"].astype(float), arrays["offsets"][1:-1])
    strokes = []
    for index, (points, times) in enumerate(zip(all_points, all_times, strict=True)):
        if points.ndim == 3:  # A whole skeleton per frame.
            points = points[:, list(arrays["joints"]).index("Palm")]
        forward = points[:, 2] if is_metric else np.zeros(len(points))
        positions = np.c_[points[:, 0] * right_sign, forward, points[:, 1] * up_sign]
        times = np.maximum.accumulate(times - times[0]) + 1e-4 * np.arange(len(times))
        if not is_metric:
            positions *= rng.uniform(0.1, 0.4) / np.ptp(positions, axis=0).max(initial=1e-9)
            times *= rng.uniform(1, 5) / max(times[-1], 1e-4)
        label = str(arrays["label"][index])
        subject = int(arrays["subject"][index]) if "subject" in arrays else index
        strokes.append(Stroke(label, subject, positions - positions.mean(0), times))
    return strokes


def replay_strokes(
    strokes: Sequence[Stroke], rng: np.random.Generator
) -> tuple[Iterator[HandsFrame], list[GestureInterval]]:
    """Simulate a right hand that moves to each stroke, pauses, draws it and pauses again.

    Args:
        strokes: The strokes, in the order in which they are drawn.
        rng: Samples the hand, the pauses and the jitter.

    Returns:
        The frames that a facing camera's tracker would report, and each stroke's interval.
    """
    rest_joints = Person(rng, held_out=True).hand_rest_joints
    finger_pose = sample_named_pose(rest_joints, "pointing", rng)
    axes = make_axis_rotation(0, 0.7) @ PALM_DOWN
    trajectory = HandTrajectory(rest_joints, np.zeros(3), finger_pose, axes)
    for stroke in strokes:
        distance = compute_norm(stroke.positions[0] - trajectory.position)
        trajectory.append_move(stroke.positions[0], 0.5 + 2 * distance)
        trajectory.append_pause(rng.uniform(0.5, 0.9))
        trajectory.append_path(stroke.positions, stroke.times + 1e-3, stroke.label)
        trajectory.append_pause(rng.uniform(0.5, 0.9))
    times = np.arange(0, trajectory.duration, SAMPLE_PERIOD)
    joints = trajectory.compute_joints(times) @ VIEWPOINT_ROTATIONS["facing"]
    joints += (0, 0, CAMERA_DISTANCE)
    joints += rng.normal(0, JITTER_STD, joints.shape)
    hand_frames = (
        HandsFrame([Hand(1, "right", 1.0, frame_joints)], time)
        for time, frame_joints in zip(times.tolist(), joints, strict=True)
    )
    return hand_frames, trajectory.intervals
