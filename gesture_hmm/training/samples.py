"""Training samples from simulated performers.

A few sequences are rendered to depth and processed by the hand tracker. The rest are not rendered;
the tracker's recorded errors are added to their ground-truth joints.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from gesture_hmm.crops import CROP_LAGS, render_hand_crop, stack_crops
from gesture_hmm.features import FEATURE_COUNT, compute_features_at
from gesture_hmm.hmm import FINAL_PHASE, get_state_index
from gesture_hmm.kinds import BUILT_IN_KINDS, GestureKind
from gesture_hmm.resampling import MAX_INTERPOLATION_GAP, resample_descriptors
from gesture_hmm.skeleton import DORSAL_AXIS, FINGER_AXIS, POSITION, compute_pose_descriptors
from gesture_hmm.training.labels import (
    IGNORE_INDEX,
    HeldPoses,
    find_held_poses,
    label_held_poses,
    label_states,
)
from vv_control.hand_geometry import VIEWPOINT_ROTATIONS
from vv_core.camera import Camera
from vv_core.geometry import compute_palm_axes, make_axis_rotation
from vv_core.recordings import FRAME_RATE
from vv_hand_pose.tracker import HandTracker
from vv_sim import rig
from vv_sim.gesture_sequence import GestureSequence
from vv_sim.gesturing import generate_motion, sample_actions
from vv_sim.person import Person
from vv_sim.trajectory import DRAWING_JOINT, GestureInterval, perturb_axes

CAMERA = Camera.from_focal_length(352, 288, 340)
ACTIONS_PER_SEQUENCE = 8
MAX_TRACKING_ERROR = 0.08  # meters between the centroids of a tracked hand and the ground truth
MIN_TRACKED_FRAMES = 31  # Rendered sequences with fewer tracked frames give no time steps.
RENDERED_SAMPLING_PROBABILITY = 0.7  # per time step
SYNTHETIC_SAMPLING_PROBABILITY = 0.075  # per time step
LEFT_HAND_PROBABILITY = 0.3  # per synthetic sequence
APPEARANCE_PROBABILITY = 0.07  # That a track starts just before the end of a pause.
HARD_EXAMPLE_WEIGHT = 4  # The factor on the sampling probability of a hard example.

# The record types of the shards. The field names are stored in the shard files.
ERROR_FRAME_COUNT = 120
# `shift` has consecutive frames of joint errors in the palm frame, in meters.
ERROR_DTYPE = np.dtype([("shift", "f2", (ERROR_FRAME_COUNT, 21, 3))])
TIME_STEP_DTYPE = np.dtype([("features", "f2", FEATURE_COUNT), ("state", "i2")])


def make_rendered_dtype(crop_size: int) -> np.dtype:
    """Return the record type of a time step with crops of `crop_size` pixels."""
    crops_field = ("crops", "u1", (len(CROP_LAGS), crop_size, crop_size))
    return np.dtype([*TIME_STEP_DTYPE.descr, crops_field])


def to_performer_frame(joints: np.ndarray, side: int) -> np.ndarray:
    """Convert ground-truth joints to those of a right hand in the performer frame.

    Args:
        joints: (..., 21, 3) positions in the optical frame of a facing camera, in meters.
        side: `rig.LEFT` or `rig.RIGHT`. A left hand is mirrored.
    """
    rotated = joints @ VIEWPOINT_ROTATIONS["facing"].T
    return rotated * rig.MIRROR if side == rig.LEFT else rotated


def render_sequences(
    sequence_count: int, seed: Sequence[int], crop_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Render random sequences and run the hand tracker on them.

    Args:
        sequence_count: The number of sequences.
        seed: The random seed.
        crop_size: Width and height of the crops, in pixels.

    Returns:
        Time steps of `make_rendered_dtype(crop_size)`, and the tracker's errors as ERROR_DTYPE.
    """
    rng = np.random.default_rng(seed)
    tracker = HandTracker(device="cpu", max_hands=1)
    records: list[tuple] = []
    errors: list[np.ndarray] = []
    for _ in range(sequence_count):
        sequence_records, sequence_errors = _render_sequence(tracker, crop_size, rng)
        records += sequence_records
        errors += sequence_errors
    run_count = len(errors) // ERROR_FRAME_COUNT + 1
    error_runs = np.resize(np.array(errors), (run_count, ERROR_FRAME_COUNT, 21, 3))
    return (
        np.array(records, make_rendered_dtype(crop_size)),
        np.array([(run,) for run in error_runs], ERROR_DTYPE),
    )


def _render_sequence(
    tracker: HandTracker, crop_size: int, rng: np.random.Generator
) -> tuple[list[tuple], list[np.ndarray]]:
    """Return one sequence's (features, state, crops) records and its (21, 3) tracking errors."""
    actions = sample_actions(ACTIONS_PER_SEQUENCE, rng)
    sequence = GestureSequence.sample(actions, rng, CAMERA, held_out=False)
    is_left = sequence.side == rig.LEFT
    frame_indices = range(0, len(sequence), rng.choice([1, 2, 2, 3]))
    ground_truth, times, tracked_joints, crops, errors = [], [], [], [], []
    tracker.reset()
    for frame, true_joints in map(sequence.render_frame, frame_indices):
        ground_truth.append(true_joints)
        for hand in tracker.track(frame.depth, CAMERA, frame.stamp):
            if np.linalg.norm(hand.joints.mean(0) - true_joints.mean(0)) < MAX_TRACKING_ERROR:
                times.append(frame.stamp)
                tracked_joints.append(hand.joints)
                crops.append(
                    render_hand_crop(
                        frame.depth, CAMERA, hand.joints, is_left=is_left, image_size=crop_size
                    )
                )
                error, reference = to_performer_frame(
                    np.array([hand.joints - true_joints, true_joints]), sequence.side
                )
                errors.append(error @ compute_palm_axes(reference))
    if len(times) < MIN_TRACKED_FRAMES:
        return [], errors

    held_poses = find_held_poses(
        np.array(frame_indices) / FRAME_RATE,
        to_performer_frame(np.array(ground_truth), sequence.side),
    )
    descriptors = compute_pose_descriptors(
        np.array(tracked_joints) @ VIEWPOINT_ROTATIONS["facing"].T, is_left
    )
    step_times, records = _sample_sequence(
        np.array(times),
        descriptors,
        sequence.trajectory.intervals,
        held_poses,
        RENDERED_SAMPLING_PROBABILITY,
        rng,
    )
    stacks = [stack_crops(times, crops, step_time) for step_time in step_times]
    return list(zip(records["features"], records["state"], stacks, strict=True)), errors


def add_tracking_errors(
    joints: np.ndarray, errors: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Add recorded tracker errors, a constant joint bias, jitter and body sway to joints.

    Args:
        joints: (T, 21, 3) positions of a right hand in the performer frame, in meters.
        errors: Records of ERROR_DTYPE to sample from.
        rng: The random generator.

    Returns:
        (T, 21, 3) perturbed positions.
    """
    frame_count = len(joints)
    runs = errors["shift"][rng.integers(len(errors), size=frame_count // ERROR_FRAME_COUNT + 1)]
    offsets = runs.reshape(-1, 21, 3)[:frame_count] * max(rng.uniform(-0.2, 1.3), 0)
    bias = rng.normal(0, 0.002, (21, 3))
    jitter = rng.normal(0, rng.exponential(8e-4), offsets.shape)
    descriptors = compute_pose_descriptors(joints, False)
    finger_axis = descriptors[:, FINGER_AXIS]
    dorsal_axis = descriptors[:, DORSAL_AXIS]
    palm_axes = np.stack([finger_axis, np.cross(dorsal_axis, finger_axis), dorsal_axis], 1)
    sway = gaussian_filter1d(rng.normal(size=(frame_count, 1, 3)), 12, axis=0)
    sway *= rng.uniform(0, 0.025)
    return joints + (offsets + bias + jitter) @ palm_axes + sway


def synthesize_sequences(
    sequence_count: int, seed: Sequence[int], errors: np.ndarray
) -> np.ndarray:
    """Sample time steps from random sequences without rendering them.

    Args:
        sequence_count: The number of sequences.
        seed: The random seed.
        errors: The hand tracker's errors, as records of ERROR_DTYPE.

    Returns:
        Records of TIME_STEP_DTYPE.
    """
    rng = np.random.default_rng(seed)
    return np.concatenate([_synthesize_sequence(errors, rng) for _ in range(sequence_count)])


def _synthesize_sequence(errors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rest_joints = Person(rng).hand_rest_joints
    is_left = rng.random() < LEFT_HAND_PROBABILITY
    actions = sample_actions(ACTIONS_PER_SEQUENCE, rng)
    trajectory = generate_motion(rest_joints, actions, rng, is_left=is_left)
    frame_rate = rng.choice([10, 15, 20, 30, 30, 30, 45])
    times = np.arange(0, trajectory.duration, 1 / frame_rate)
    joints = trajectory.compute_joints(times)
    held_poses = find_held_poses(times, joints)
    is_stationary = np.abs(np.diff(joints[:, DRAWING_JOINT], axis=0)).max(1) < 1e-9
    pause_ends = times[1:-1][is_stationary[:-1] & ~is_stationary[1:]]

    joints = _add_tracking_failures(_add_wrist_rotation(joints, rng), times, rng)
    pitch, roll, yaw = rng.normal(0, (0.15, 0.05, 0.17))  # The camera's misalignment, in radians.
    rotation = make_axis_rotation(0, pitch) @ make_axis_rotation(1, roll)
    joints = add_tracking_errors(joints, errors, rng) @ (rotation @ make_axis_rotation(2, yaw))
    if is_left:  # Mirror the pose, but not the path.
        joints[..., 0] = 2 * joints[:, DRAWING_JOINT, None, 0] - joints[..., 0]
    is_tracked = np.ones(len(times), bool)
    for dropout_start in rng.uniform(0, trajectory.duration, rng.poisson(3)):
        dropout_end = dropout_start + rng.exponential(0.15)
        is_tracked &= (times < dropout_start) | (times > dropout_end)
    for appearance_time in pause_ends[rng.random(len(pause_ends)) < APPEARANCE_PROBABILITY]:
        gap_end = appearance_time - rng.uniform(0.1, 0.5)
        is_tracked &= (times < gap_end - 1.1 * MAX_INTERPOLATION_GAP) | (times > gap_end)
    descriptors = compute_pose_descriptors(joints[is_tracked], is_left)
    descriptors[:, POSITION] *= rng.uniform(0.9, 1.1)
    _, records = _sample_sequence(
        times[is_tracked],
        descriptors,
        trajectory.intervals,
        held_poses,
        SYNTHETIC_SAMPLING_PROBABILITY,
        rng,
    )
    return records


def _add_wrist_rotation(joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In 40% of calls, rotate (T, 21, 3) joints about the wrist toward the hand's displacement."""
    gain = rng.uniform(0, 3)
    if rng.random() >= 0.4:
        return joints
    wrist = joints[:, :1]
    index_knuckle = joints[:, 5:6]
    rotation_vector = np.cross((0, 1, 0), gain * (index_knuckle - index_knuckle.mean(0)))
    return joints + np.cross(rotation_vector, joints - wrist) * 0.7


def _add_tracking_failures(
    joints: np.ndarray, times: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """In 40% of calls, add episodes with a wrong position, orientation and finger pose.

    Depth trackers fail in this way when they see a hand edge-on, as in the middle of a swipe.
    """
    if rng.random() >= 0.4:
        return joints
    joints = joints.copy()
    velocities = np.gradient(joints[:, DRAWING_JOINT], times, axis=0)
    weights = np.abs(velocities[:, 0]).clip(0.03, 0.5)
    episode_count = rng.poisson(times[-1] * rng.uniform(0.1, 0.9))
    for start in rng.choice(times, episode_count, p=weights / weights.sum()):
        frames = slice(*times.searchsorted([start, start + rng.exponential(0.22)]))
        episode = joints[frames]
        fingers = episode[:, 1:].reshape(-1, 5, 4, 3)  # A view of `joints`.
        contraction = rng.random() * rng.uniform(0.3, 1, (5, 1, 1)) * (rng.random((5, 1, 1)) < 0.6)
        fingers[:, :, 2:] += contraction * (fingers[:, :, :1] - fingers[:, :, 2:])
        center = episode[:, DRAWING_JOINT, None]
        rotation = perturb_axes(np.eye(3), rng.uniform(0, 0.5), rng)
        offset = rng.normal(0, 0.004 + 0.035 * weights[frames.start], 3)
        joints[frames] = (episode - center) @ rotation + center + offset
    return joints


def sample_time_steps(
    descriptors: np.ndarray,
    states: np.ndarray,
    probability: np.ndarray | float,
    oversampled_gestures: Sequence[int],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample a sequence's time steps, with more where the hand decelerates or a gesture ends.

    Args:
        descriptors: (T, DESCRIPTOR_SIZE) pose descriptors, one per time step.
        states: (T,) HMM states. Time steps with IGNORE_INDEX are never sampled.
        probability: The base sampling probability: a scalar or (T,).
        oversampled_gestures: The indices of the gestures whose final state is a hard example.
        rng: The random generator.

    Returns:
        The (N,) indices of the sampled time steps, and their records of TIME_STEP_DTYPE.
    """
    positions = descriptors[:, POSITION]
    speed = np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1)
    earlier_speed = np.convolve(speed, np.r_[np.zeros(3), np.ones(10) / 10])[: len(speed)]
    is_slowing = (gaussian_filter1d(speed, 1.5) < 0.5 * earlier_speed) & (earlier_speed > 0.002)
    final_states = np.array([get_state_index(index, FINAL_PHASE) for index in oversampled_gestures])
    is_hard_example = is_slowing | np.isin(states, final_states)
    weights = np.where(is_hard_example, HARD_EXAMPLE_WEIGHT, 1)
    is_sampled = rng.random(len(descriptors)) < probability * weights
    indices = np.flatnonzero(is_sampled & (states != IGNORE_INDEX))
    records = np.empty(len(indices), TIME_STEP_DTYPE)
    records["features"] = compute_features_at(descriptors, indices)
    records["state"] = states[indices]
    return indices, records


def _sample_sequence(
    times: np.ndarray,
    descriptors: np.ndarray,
    intervals: Sequence[GestureInterval],
    held_poses: HeldPoses,
    probability: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Label and sample the built-in gestures' time steps; return their times and records.

    The frames are split at the gaps at which a `Spotter` would start a new sequence.
    """
    names = list(BUILT_IN_KINDS)
    # The final state of a held pose lasts as long as the pose, so it is frequent enough.
    oversampled_gestures = [
        index for index, kind in enumerate(BUILT_IN_KINDS.values()) if kind is not GestureKind.HELD
    ]
    splits = np.flatnonzero(np.diff(times) > MAX_INTERPOLATION_GAP) + 1
    sampled_times = []
    sampled_records = []
    for run_times, run_descriptors in zip(
        np.split(times, splits), np.split(descriptors, splits), strict=True
    ):
        step_times, step_descriptors = resample_descriptors(run_times, run_descriptors)
        states = label_states(step_times, intervals, names)
        label_held_poses(states, step_times, held_poses, names)
        indices, records = sample_time_steps(
            step_descriptors, states, probability, oversampled_gestures, rng
        )
        sampled_times.append(step_times[indices])
        sampled_records.append(records)
    return np.concatenate(sampled_times), np.concatenate(sampled_records)
