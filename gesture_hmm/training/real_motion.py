"""Evaluate the built-in gestures on real people's skeletons from SHREC 2017 and SHREC 2021."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gesture_hmm.kinds import GestureKind, get_default_kind
from gesture_hmm.recogniser import GestureRecogniser
from gesture_hmm.resampling import SAMPLE_PERIOD
from gesture_hmm.spotter import Gesture
from gesture_hmm.training import shrec
from vv_core.errors import InputError
from vv_sim.trajectory import GestureInterval

GESTURE_BY_STREAM_LABEL = {"CIRCLE": "circle", "RIGHT": "swipe_right"}
SWIPE_LABELS = ("swipe_right", "swipe_up", "swipe_left", "swipe_down")  # Of SHREC 2017.
WHOLE_HAND = 2  # The value of SHREC 2017's `finger` for a gesture of the whole hand.
CLIP_PADDING = (6, 18)  # Repetitions of a clip's first and last frame.
EARLY_MARGIN = 0.3  # seconds before a gesture's interval in which a detection matches it
LATE_MARGIN = 1.0  # seconds after it
_WRIST_EXTRAPOLATION = 0.9  # Palm to wrist, relative to the middle knuckle to the palm.


def read_clips(directory: Path, split: str) -> list[shrec.LabeledSequence]:
    """Read SHREC 2017's whole-hand clips of one split, as a right hand in the performer frame."""
    clips, arrays = shrec.read_packed_sequences(directory / "shrec17.npz")
    sequences = []
    for index in np.flatnonzero((arrays["split"] == split) & (arrays["finger"] == WHOLE_HAND)):
        joints = clips[index][:, shrec.JOINT_INDICES["shrec17"]][..., [0, 2, 1]] * (1, -1, 1)
        joints = np.ascontiguousarray(np.pad(joints, (CLIP_PADDING, (0, 0), (0, 0)), "edge"))
        times = np.arange(len(joints)) * SAMPLE_PERIOD
        label = str(arrays["label"][index])
        interval = GestureInterval(label, times[CLIP_PADDING[0]], times[-1 - CLIP_PADDING[1]])
        sequences.append(shrec.LabeledSequence(times, joints, [interval]))
    return sequences


def read_streams(directory: Path, split: str) -> list[shrec.LabeledSequence]:
    """Read SHREC 2021's streams of one split at 30 Hz, with a wrist extrapolated from the palm."""
    sequences = []
    for stream in shrec.read_sequences("shrec21", directory, split):
        times = np.arange(0, stream.times[-1], SAMPLE_PERIOD)
        joints = stream.joints[np.rint(times * shrec.FRAME_RATES["shrec21"]).astype(int)]
        joints[:, 0] += _WRIST_EXTRAPOLATION * (joints[:, 0] - joints[:, 9])
        sequences.append(shrec.LabeledSequence(times, joints, stream.intervals))
    return sequences


def detect_motion_gestures(
    sequence: shrec.LabeledSequence, recogniser: GestureRecogniser
) -> list[Gesture]:
    """Return the strokes and swipes that `recogniser` detects in `sequence`, without held poses."""
    spotter = recogniser.create_spotter()
    return [
        gesture
        for time, joints in zip(sequence.times.tolist(), sequence.joints, strict=True)
        for gesture in spotter.add_frame(joints, "right", time)
        if get_default_kind(gesture.name) is not GestureKind.HELD
    ]


def matches_stream_interval(detection: Gesture, interval: GestureInterval) -> bool:
    """Return True if `detection` is the gesture that a SHREC 2021 interval shows."""
    return (
        detection.name == GESTURE_BY_STREAM_LABEL.get(interval.name)
        and interval.start - EARLY_MARGIN <= detection.stamp <= interval.end + LATE_MARGIN
    )


def evaluate_real_motion(
    directory: Path, split: str, recogniser: GestureRecogniser
) -> dict[str, dict]:
    """Evaluate `recogniser` on each of the two datasets that `directory` contains.

    Args:
        directory: The directory of `shrec17.npz`, `shrec21_SPLIT.npz` or both.
        split: "train" or "test".
        recogniser: A recognizer of the built-in gestures.

    Returns:
        The metrics by name, under the keys `shrec17` and `shrec21`.

    Raises:
        InputError: If `directory` contains neither file.
    """
    metrics = {}
    if (directory / "shrec17.npz").exists():
        metrics["shrec17"] = _evaluate_clips(read_clips(directory, split), recogniser)
    if (directory / f"shrec21_{split}.npz").exists():
        metrics["shrec21"] = _evaluate_streams(read_streams(directory, split), recogniser)
    if not metrics:
        raise InputError(
            f"directory {directory} contains neither shrec17.npz nor shrec21_{split}.npz"
        )
    return metrics


def _evaluate_clips(clips: Sequence[shrec.LabeledSequence], recogniser: GestureRecogniser) -> dict:
    """Count each swipe's clips that trigger exactly their own gesture, and those with another."""
    counts: dict[str, dict[str, int]] = defaultdict(lambda: {"clips": 0, "correct": 0, "false": 0})
    for clip in tqdm(clips, disable=None):
        label = clip.intervals[0].name
        names = [gesture.name for gesture in detect_motion_gestures(clip, recogniser)]
        group = counts[label if label in SWIPE_LABELS else "other"]
        group["clips"] += 1
        group["correct"] += names == ([label] if label in recogniser.names else [])
        group["false"] += any(name != label for name in names)
    return dict(sorted(counts.items()))


def _evaluate_streams(
    streams: Sequence[shrec.LabeledSequence], recogniser: GestureRecogniser
) -> dict:
    """Count the detected circles and swipes, and the detections that match neither."""
    counts = {name: {"gestures": 0, "detected": 0} for name in GESTURE_BY_STREAM_LABEL.values()}
    delays = []
    false_count = 0
    for stream in tqdm(streams, disable=None):
        detections = detect_motion_gestures(stream, recogniser)
        for interval in stream.intervals:
            if name := GESTURE_BY_STREAM_LABEL.get(interval.name):
                matches = [item for item in detections if matches_stream_interval(item, interval)]
                counts[name]["gestures"] += 1
                counts[name]["detected"] += bool(matches)
                delays += [item.stamp - interval.end for item in matches[:1]]
        false_count += sum(
            not any(matches_stream_interval(item, interval) for interval in stream.intervals)
            for item in detections
        )
    minutes = sum(stream.times[-1] for stream in streams) / 60
    return {
        **counts,
        "delay_s": round(float(np.median(delays or [np.nan])), 3),
        "minutes": round(float(minutes), 1),
        "false_per_minute": round(float(false_count / minutes), 3),
    }
