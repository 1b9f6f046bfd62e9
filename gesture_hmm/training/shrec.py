"""SHREC 2021's streams and SHREC 2017's clips, in the layout that docs/training.md describes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from gesture_hmm.hmm import IDLE_STATE
from gesture_hmm.resampling import resample_descriptors
from gesture_hmm.skeleton import POSITION, compute_pose_descriptors
from gesture_hmm.training.labels import label_states
from gesture_hmm.training.samples import sample_time_steps
from vv_core.errors import validate_choice
from vv_core.geometry import make_axis_rotation
from vv_sim.trajectory import GestureInterval

DATASET_NAMES = ("shrec21", "shrec17")
# Each dataset's joint index for each of the 21 joints. SHREC 2021 has no wrist and a shorter thumb.
JOINT_INDICES = {"shrec21": [0, 1, *range(1, 20)], "shrec17": [0, *range(2, 22)]}
FRAME_RATES = {"shrec21": 50.0, "shrec17": 30.0}  # Hz
PADDING_FRAMES = 12  # repetitions of a clip's last frame
MAX_COORDINATE = 9  # meters; larger values are clipped
LARGE_DATASET_SIZE = 500  # sequences; larger datasets are sampled more sparsely
# The published results were measured without oversampling the final states of these labels.
LABELS_WITHOUT_OVERSAMPLING = ("CIRCLE", "CROSS", "expand", "grab")


@dataclass(frozen=True)
class LabeledSequence:
    """One stream or clip.

    Attributes:
        times: (T,) frame times, in seconds from 0.
        joints: (T, 21, 3) positions in the performer frame, in meters.
        intervals: The ground-truth gestures.
    """

    times: np.ndarray
    joints: np.ndarray
    intervals: list[GestureInterval]


def read_packed_sequences(path: Path) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """Read an .npz file; return its `points` split at its `offsets`, and all its arrays by key."""
    with np.load(path) as archive:
        arrays = dict(archive)
    return np.split(arrays["points"].astype(float), arrays["offsets"][1:-1]), arrays


def read_sequences(dataset: str, directory: Path, split: str) -> list[LabeledSequence]:
    """Read one split of a dataset.

    Args:
        dataset: One of DATASET_NAMES.
        directory: The directory that contains the dataset's files.
        split: "train" or "test".

    Raises:
        InputError: If `dataset` is unknown.
    """
    validate_choice("dataset", dataset, DATASET_NAMES)
    read_split = _read_shrec17 if dataset == "shrec17" else _read_shrec21
    sequences = []
    for points, intervals in read_split(directory, split):
        times = np.arange(len(points)) / FRAME_RATES[dataset]
        joints = points[:, JOINT_INDICES[dataset]][..., [0, 2, 1]]  # The files have y up.
        joints = np.nan_to_num(joints).clip(-MAX_COORDINATE, MAX_COORDINATE)
        sequences.append(LabeledSequence(times, np.ascontiguousarray(joints), intervals))
    return sequences


def _read_shrec17(
    directory: Path, split: str
) -> Iterator[tuple[np.ndarray, list[GestureInterval]]]:
    clips, arrays = read_packed_sequences(directory / "shrec17.npz")
    for clip, label, clip_split in zip(clips, arrays["label"], arrays["split"], strict=True):
        if clip_split == split:
            padded = np.pad(clip, ((0, PADDING_FRAMES), (0, 0), (0, 0)), "edge")
            yield padded, [GestureInterval(str(label), 0, len(clip) / FRAME_RATES["shrec17"])]


def _read_shrec21(
    directory: Path, split: str
) -> Iterator[tuple[np.ndarray, list[GestureInterval]]]:
    streams, arrays = read_packed_sequences(directory / f"shrec21_{split}.npz")
    frame_rate = FRAME_RATES["shrec21"]
    intervals_by_id = {}
    for line in (directory / f"shrec21_{split}.txt").read_text().split():
        sequence_id, *fields = line.split(";")
        # Frame numbers start at 1, and the last one is inclusive.
        intervals_by_id[int(sequence_id)] = [
            GestureInterval(label, (int(first) - 1) / frame_rate, int(last) / frame_rate)
            for label, first, last in zip(fields[::3], fields[1::3], fields[2::3], strict=False)
        ]
    for stream, sequence_id in zip(streams, arrays["seq_id"], strict=True):
        yield stream, intervals_by_id[sequence_id]


def list_gesture_names(sequences: Sequence[LabeledSequence]) -> list[str]:
    """Return the distinct labels of `sequences`, sorted."""
    return sorted({interval.name for sequence in sequences for interval in sequence.intervals})


def sample_augmented_time_steps(
    sequences: Sequence[LabeledSequence], seed: Sequence[int]
) -> np.ndarray:
    """Augment every sequence once and sample its time steps.

    Args:
        sequences: The training split.
        seed: The random seed.

    Returns:
        Records of TIME_STEP_DTYPE, with states in the order of `list_gesture_names`.
    """
    rng = np.random.default_rng(seed)
    names = list_gesture_names(sequences)
    oversampled_gestures = [
        index for index, name in enumerate(names) if name not in LABELS_WITHOUT_OVERSAMPLING
    ]
    gesture_probability = 0.3 if len(sequences) > LARGE_DATASET_SIZE else 1.0
    all_records = []
    for sequence in sequences:
        descriptors = _augment_joints(sequence.joints, rng)
        times, intervals = _warp_time(sequence, rng)
        step_times, step_descriptors = resample_descriptors(times, descriptors)
        states = label_states(step_times, intervals, names)
        probability = np.where(states > IDLE_STATE, gesture_probability, 0.15)
        _, records = sample_time_steps(
            step_descriptors, states, probability, oversampled_gestures, rng
        )
        all_records.append(records)
    return np.concatenate(all_records)


def _augment_joints(joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the descriptors of (T, 21, 3) joints after a random rotation, scaling and noise."""
    x, y, z = rng.normal(0, 0.17, 3)
    rotation = make_axis_rotation(0, x) @ make_axis_rotation(1, y) @ make_axis_rotation(2, z)
    linear = rotation * rng.normal(1, 0.06, 3)
    joints = (joints + rng.normal(0, 0.003, (21, 3))) @ linear
    jitter = rng.normal(0, rng.uniform(0, 0.0015), joints.shape)
    descriptors = compute_pose_descriptors(joints + jitter, False)
    descriptors[:, POSITION] *= np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.1, 3))
    return descriptors


def _warp_time(
    sequence: LabeledSequence, rng: np.random.Generator
) -> tuple[np.ndarray, list[GestureInterval]]:
    """Return the frame times and the valid intervals after a smooth random change of speed."""
    mean_log_stretch = rng.normal(0, 0.18)
    variation = gaussian_filter1d(rng.normal(size=len(sequence.times)), 15)
    times = np.exp(mean_log_stretch + 2 * variation).cumsum() * sequence.times[1]
    times -= times[0]
    intervals = [
        GestureInterval(
            interval.name, *np.interp([interval.start, interval.end], sequence.times, times)
        )
        for interval in sequence.intervals
        if interval.start < interval.end and interval.start < sequence.times[-1]
    ]
    return times, intervals
