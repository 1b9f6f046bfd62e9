"""`vv eval heads`: compute metrics on a recording, on synthetic scenes or on Biwi.

Labels are only compared with the results; the tracker never receives them.
"""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from head_pose.head import Head
from head_pose.settings import HeadSettings
from head_pose.tracker import HeadTracker
from head_pose.training import biwi
from head_pose.training.metrics import HeadMetrics
from head_pose.training.samples import compute_crop_centers, is_head_visible
from vv_core.camera import Camera
from vv_core.errors import validate_choice
from vv_core.geometry import make_look_at_rotation
from vv_core.recordings import FRAME_RATE, open_recording, read_labels
from vv_sim.gathering import generate_head_scenes

LABEL_SHAPES = {"head_rotation": (3, 3), "head_center": (3,)}
IMAGE_SIZE = (640, 480)  # Width and height of a synthetic frame, in pixels.
# A synthetic head is evaluated only within these limits.
MAX_ANGLES = np.radians([45, 60, 80])  # Roll, pitch and yaw, relative to the line of sight.
MIN_DEPTH = 0.4  # meters
MAX_DEPTH = 2.5  # meters
NEAR_DEPTH = 1.2  # The `near_*` metrics cover heads nearer than this, in meters.
SIMULATION_METRICS = ("found", "error_deg", "turn_deg")


def evaluate_recording(
    path: Path, settings: HeadSettings, topic: str = "", depth_scale: float | None = None
) -> dict[str, float]:
    """Evaluate the tracker on a recording. A skipped frame counts as a miss.

    Args:
        path: A recording directory or a rosbag2. Its `labels.npz` is used if it exists.
        settings: The tracker's settings.
        topic: The depth topic, for a bag that has several.
        depth_scale: Meters per unit of 16-bit depth; None for the recording's own unit.

    Returns:
        The metrics of `HeadMetrics.summarize`.
    """
    recording = open_recording(path, topic, depth_scale)
    labels = read_labels(path, len(recording), LABEL_SHAPES)
    tracker = HeadTracker(**asdict(settings))
    heads_by_frame = {
        frame.index: tracker.track(frame.depth, frame.camera, frame.stamp)
        for frame in tqdm(recording, disable=None)
    }
    metrics = HeadMetrics()
    for index in range(len(recording)):
        heads = heads_by_frame.get(index, [])
        metrics.add_frame(heads)
        if "head_rotation" in labels and np.isfinite(labels["head_rotation"][index]).all():
            position = labels["head_center"][index] if "head_center" in labels else None
            metrics.add_label(heads, labels["head_rotation"][index], position)
    return metrics.summarize()


def generate_synthetic_frames(frame_count: int) -> Iterator[tuple[np.ndarray, Camera, list[Head]]]:
    """Render frames of held-out people; every fourth frame contains four people.

    Args:
        frame_count: Number of frames.

    Yields:
        (480, 640) uint16 depth in millimeters, its calibration, and the ground truth of each head
        that is visible and within the depth and angle limits.
    """
    image_center = np.array(IMAGE_SIZE) / 2
    for index in range(frame_count):
        rng = np.random.default_rng([1, index])
        scene = next(generate_head_scenes(rng, held_out=True, person_count=1 if index % 4 else 4))
        camera = Camera.from_focal_length(*IMAGE_SIZE, scene.sensor.focal_length)
        depth, part_labels = scene.capture_depth(camera, rng)
        origins, rotations = scene.get_face_poses()
        centers = compute_crop_centers(scene)
        heads = []
        for origin, rotation, center in zip(origins, rotations, centers, strict=True):
            line_of_sight_axes = make_look_at_rotation(origin, -np.eye(3)[1])
            angles = Head(0, 1, origin, line_of_sight_axes.T @ rotation).angles
            if (
                MIN_DEPTH <= origin[2] <= MAX_DEPTH
                and (np.abs(angles) <= MAX_ANGLES).all()
                and (np.abs(camera.project(origin[None]) - image_center) < image_center).all()
                and is_head_visible(depth, part_labels, camera, center)
            ):
                heads.append(Head(id=0, confidence=1, position=origin, rotation=rotation))
        yield depth, camera, heads


def evaluate_simulation(frame_count: int, settings: HeadSettings) -> dict[str, float]:
    """Evaluate the tracker on independent synthetic frames.

    Args:
        frame_count: Number of frames.
        settings: The tracker's settings; `tracking` is ignored.

    Returns:
        The counts, the mean position error, and SIMULATION_METRICS for all heads and, with the
        prefix `near_`, for those nearer than NEAR_DEPTH.
    """
    tracker = HeadTracker(**asdict(replace(settings, tracking=False)))
    all_metrics = HeadMetrics()
    near_metrics = HeadMetrics()
    position_errors_mm = []
    frames = generate_synthetic_frames(frame_count)
    for depth, camera, targets in tqdm(frames, total=frame_count, disable=None):
        heads = tracker.track(depth, camera)
        for target in targets:
            match = all_metrics.add_label(heads, target.rotation, target.position)
            if target.position[2] < NEAR_DEPTH:
                near_metrics.add_label(heads, target.rotation, target.position)
            if match:
                position_errors_mm.append(1000 * np.linalg.norm(match.position - target.position))
    summary = {
        "frames": frame_count,
        "heads": len(all_metrics.is_matched),
        "position_mm": np.mean(position_errors_mm).round(1),
    }
    return summary | {
        prefix + name: value
        for prefix, metrics in (("", all_metrics), ("near_", near_metrics))
        for name, value in metrics.summarize().items()
        if name in SIMULATION_METRICS
    }


def evaluate_benchmark(dataset: str, directory: Path, settings: HeadSettings) -> dict[str, float]:
    """Evaluate the tracker on the full frames of Biwi's test sequences, 11 and 12.

    Args:
        dataset: The dataset's name; only "biwi" is supported.
        directory: The dataset's `hpdb` directory, or its parent.
        settings: The tracker's settings.

    Returns:
        The metrics of `HeadMetrics.summarize`.

    Raises:
        InputError: `dataset` is unknown, or `directory` has no readable test sequence.
    """
    validate_choice("dataset", dataset, ["biwi"])
    tracker = HeadTracker(**asdict(settings))
    metrics = HeadMetrics()
    for sequence in biwi.read_sequences(directory, test_split=True):
        tracker.reset()
        for index, sample in enumerate(tqdm(sequence, disable=None)):
            depth, camera = sample.read_frame()
            heads = tracker.track(depth, camera, index / FRAME_RATE)
            metrics.add_frame(heads)
            metrics.add_label(heads, sample.rotation, sample.center)
    return metrics.summarize()
