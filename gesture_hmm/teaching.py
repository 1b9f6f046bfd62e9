"""`vv teach`: extract the examples of a new gesture from a user's demonstration."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from gesture_hmm.kinds import GestureKind
from gesture_hmm.matching import HOLD_STEPS, MATCH_THRESHOLD, STROKE_END_STEPS
from gesture_hmm.recogniser import GestureRecogniser
from gesture_hmm.resampling import MAX_INTERPOLATION_GAP, SAMPLE_PERIOD, resample_descriptors
from gesture_hmm.skeleton import compute_pose_descriptors
from gesture_hmm.sources import HandsFrame
from gesture_hmm.templates import Example
from gesture_hmm.trajectory import AGE, ARC_LENGTH, extract_trajectory
from vv_control.hand_geometry import VIEWPOINT_ROTATIONS
from vv_core.errors import InputError
from vv_core.mounting import remove_camera_roll

MIN_EXAMPLE_COUNT = 5
# Stationary time steps that separate strokes. Each is tried, since some people pause in corners.
PAUSE_THRESHOLDS = (13, 18, 25)
CLUSTER_RADIUS = 1.4 * MATCH_THRESHOLD  # The template distance between examples of one gesture.
_STROKE_MARGIN = STROKE_END_STEPS * SAMPLE_PERIOD  # seconds added at each end of a stroke
_HOLD_MARGIN = 0.15  # seconds removed from each end of a held pose
# The stationary time steps added before and after an example to replay it. A stroke's are too few
# to be detected as a held pose.
_REPLAY_PADDING = {GestureKind.HELD: (0, 20), GestureKind.STROKE: (8, 5)}


def segment_motion(
    hand_frames: Iterable[HandsFrame], viewpoint: str, *, held: bool, camera_roll: float = 0.0
) -> list[Example]:
    """Split each hand's motion into candidate examples.

    Args:
        hand_frames: The demonstration, with joints in the optical frame.
        viewpoint: "facing" or "worn".
        held: If True, the candidates are the pauses; otherwise the strokes between them.
        camera_roll: The camera's roll, in radians. The examples are stored upright.

    Returns:
        The candidates. Strokes may overlap, because each of PAUSE_THRESHOLDS is applied.
    """
    kind = GestureKind.HELD if held else GestureKind.STROKE
    frames_by_hand = defaultdict(list)
    for hands, stamp, _ in hand_frames:
        for hand in hands:
            upright_joints = remove_camera_roll(hand.joints, camera_roll)
            performer_joints = upright_joints @ VIEWPOINT_ROTATIONS[viewpoint].T
            frames_by_hand[hand.id, hand.side].append((stamp, performer_joints))
    candidates: list[Example] = []
    for (_, side), frames in frames_by_hand.items():
        times, joints = map(np.array, zip(*frames, strict=True))
        intervals = np.diff(times)
        is_continuous = (intervals > 0) & (intervals < MAX_INTERPOLATION_GAP)
        splits = np.flatnonzero(~is_continuous) + 1
        for run_times, run_joints in zip(
            np.split(times, splits), np.split(joints, splits), strict=True
        ):
            candidates += _split_at_pauses(run_times, run_joints, side, kind)
    return [candidate for candidate in candidates if candidate.template]


def _split_at_pauses(
    times: np.ndarray, joints: np.ndarray, side: str, kind: GestureKind
) -> Iterator[Example]:
    """Yield the candidates of one continuous sequence, as views of `times` and `joints`."""
    descriptors = compute_pose_descriptors(joints, side == "left")
    step_times, history = resample_descriptors(times, descriptors)
    point_times = step_times[-1] - SAMPLE_PERIOD * extract_trajectory(history)[::-1, AGE]
    is_held = kind is GestureKind.HELD
    thresholds = (HOLD_STEPS,) if is_held else PAUSE_THRESHOLDS
    bounds = set()
    for threshold in thresholds:
        pauses = np.flatnonzero(np.diff(point_times) > SAMPLE_PERIOD * threshold)
        if is_held:
            starts = point_times[pauses] + _HOLD_MARGIN
            ends = point_times[pauses + 1] - _HOLD_MARGIN
        else:
            starts = point_times[np.r_[0, pauses + 1]] - _STROKE_MARGIN
            ends = point_times[np.r_[pauses, -1]] + _STROKE_MARGIN
        bounds |= set(zip(times.searchsorted(starts), times.searchsorted(ends), strict=True))
    for start, end in sorted(bounds):
        if end - start > 2:
            yield Example(times[start:end], joints[start:end], side, kind)


def select_examples(candidates: Sequence[Example]) -> list[Example]:
    """Select the demonstrated gesture: the cluster of similar candidates with the longest path.

    The return movements between examples also form a cluster, but their path is shorter.

    Args:
        candidates: The result of `segment_motion`.

    Returns:
        At least MIN_EXAMPLE_COUNT examples that do not overlap.

    Raises:
        InputError: If no cluster has MIN_EXAMPLE_COUNT examples.
    """
    clusters = []
    for center in candidates:
        distance_to = partial(_compute_example_distance, center)
        neighbors = [other for other in candidates if distance_to(other) < CLUSTER_RADIUS]
        clusters.append(_remove_overlaps(sorted(neighbors, key=distance_to)))
    complete_clusters = [cluster for cluster in clusters if len(cluster) >= MIN_EXAMPLE_COUNT]
    if not complete_clusters:
        max_count = max(map(len, clusters), default=0)
        raise InputError(
            f"found {max_count} similar examples; expected at least {MIN_EXAMPLE_COUNT}: "
            "keep the hand still for a second before and after each"
        )
    return max(complete_clusters, key=_score_cluster)


def _compute_example_distance(first: Example, second: Example) -> float:
    if first.template and second.template:
        return first.template.compute_distance(second.template)
    return np.inf


def _remove_overlaps(examples: Sequence[Example]) -> list[Example]:
    """Drop each example that shares frames with one that is kept before it."""
    disjoint: list[Example] = []
    for example in examples:
        if not any(np.may_share_memory(example.times, other.times) for other in disjoint):
            disjoint.append(example)
    return disjoint


def _score_cluster(cluster: Sequence[Example]) -> float:
    """Return the total duration of held poses, or the count times the median length of strokes."""
    if cluster[0].kind is GestureKind.HELD:
        return sum(np.ptp(example.times) for example in cluster)
    path_lengths = [
        extract_trajectory(compute_pose_descriptors(example.joints, False))[-1, ARC_LENGTH]
        for example in cluster
    ]
    return len(cluster) * float(np.median(path_lengths))


def find_conflicting_gestures(
    examples: Sequence[Example], recogniser: GestureRecogniser
) -> list[str]:
    """Return the names of the gestures that `recogniser` detects in two or more `examples`."""
    counts: Counter[str] = Counter()
    for example in examples:
        before, after = _REPLAY_PADDING[example.kind]
        start_time = example.times[0] - before * SAMPLE_PERIOD
        end_time = example.times[-1] + after * SAMPLE_PERIOD
        times = np.pad(
            example.times, (before, after), "linear_ramp", end_values=(start_time, end_time)
        )
        joints = np.pad(example.joints, ((before, after), (0, 0), (0, 0)), "edge")
        spotter = recogniser.create_spotter()
        detected_names = {
            gesture.name
            for time, frame_joints in zip(times, joints, strict=True)
            for gesture in spotter.add_frame(frame_joints, example.side, time)
        }
        counts.update(detected_names)
    return [name for name, count in counts.items() if count > 1]
