"""`vv eval hands`: evaluate on a recording, on synthetic scenes or on a published dataset.

Labels are only compared with the results. They are never passed to the tracker.
"""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from vv_core.camera import Camera
from vv_core.errors import InputError, validate_choice
from vv_core.recordings import open_recording, read_labels
from vv_hand_pose.estimator import Estimator
from vv_hand_pose.settings import HandSettings
from vv_hand_pose.skeleton import JOINT_COUNT, MIDDLE_MCP, WRIST
from vv_hand_pose.tracker import HandTracker
from vv_hand_pose.training.datasets import DATASETS, read_depth
from vv_hand_pose.training.metrics import HandMetrics
from vv_hand_pose.training.samples import is_hand_visible
from vv_hand_pose.views import Crop
from vv_sim.scene import random_scene

LABEL_SHAPES = {"hand_joints": (JOINT_COUNT, 3), "hand_centers": (2, 3), "fingers_straight": (4,)}
SIMULATION_IMAGE_SIZE = (640, 480)
SIMULATION_METRIC_NAMES = ("found", "joint_error_mm", "joint_error_when_found_mm")
MIN_EVALUATION_RANGE = 0.25  # Meters.
MAX_EVALUATION_RANGE = 1.5  # Meters.
CROP_REFINEMENT_ITERATIONS = 2


class GroundTruthHand(NamedTuple):
    """A hand in a synthetic frame.

    Attributes:
        joints: (21, 3) positions in the optical frame, in meters.
        is_free: True if the hand holds no object.
    """

    joints: np.ndarray
    is_free: bool


def evaluate_recording(
    path: Path, settings: HandSettings, topic: str = "", depth_scale: float | None = None
) -> dict[str, float]:
    """Evaluate a recording, against its `labels.npz` if it has one.

    Args:
        path: A recording directory or a rosbag2.
        settings: The tracker's settings.
        topic: The depth topic, for a bag that has several.
        depth_scale: Meters per unit of 16-bit depth; None for the recording's own unit.

    Returns:
        The metrics by name. A frame that cannot be read counts as a miss.
    """
    recording = open_recording(path, topic, depth_scale)
    labels = read_labels(path, len(recording), LABEL_SHAPES)
    tracker = HandTracker(**asdict(settings))
    metrics = HandMetrics()
    hands_by_frame = {}
    for frame in tqdm(recording, disable=None):
        hands = hands_by_frame[frame.index] = tracker.track(frame.depth, frame.camera, frame.stamp)
        metrics.add_plausibility(hands, frame, is_tracked=settings.tracking)
    for index in range(len(recording)):
        hands = hands_by_frame.get(index, [])
        metrics.add_frame(hands)
        if "hand_joints" in labels and np.isfinite(labels["hand_joints"][index]).all():
            metrics.add_hand_label(hands, labels["hand_joints"][index])
        if "hand_centers" in labels:
            metrics.add_points(hands, labels["hand_centers"][index])
        if "fingers_straight" in labels:
            metrics.add_finger_states(hands, labels["fingers_straight"][index])
    return metrics.summarize()


def generate_synthetic_frames(
    frame_count: int,
) -> Iterator[tuple[np.ndarray, Camera, list[GroundTruthHand]]]:
    """Render a fixed sequence of independent scenes with held-out bodies.

    Args:
        frame_count: Number of frames.

    Yields:
        The (480, 640) depth in millimeters, its camera, and the hands to evaluate: those that are
        within the evaluation range, are sufficiently visible, and have all joints in the image.
    """
    half_size = np.divide(SIMULATION_IMAGE_SIZE, 2)
    for index in range(frame_count):
        rng = np.random.default_rng([1, index])
        scene = random_scene(rng, held_out=True)
        camera = Camera.from_focal_length(*SIMULATION_IMAGE_SIZE, scene.sensor.focal_length)
        depth, parts = scene.capture_depth(camera, rng)
        hands = [
            GroundTruthHand(joints, is_free=not scene.is_holding[side])
            for side, joints in enumerate(scene.get_hand_joints())
            if MIN_EVALUATION_RANGE <= joints[:, 2].mean() <= MAX_EVALUATION_RANGE
            and (np.abs(camera.project(joints) - half_size) < half_size).all()
            and is_hand_visible(depth, parts, side, camera.fx)
        ]
        yield depth, camera, hands


def evaluate_simulation(frame_count: int, settings: HandSettings) -> dict[str, float]:
    """Evaluate synthetic frames, each independently.

    Args:
        frame_count: Number of frames.
        settings: The tracker's settings; `tracking` is ignored.

    Returns:
        The metrics by name. Those prefixed with `free_` exclude hands that hold an object.
    """
    tracker = HandTracker(**asdict(replace(settings, tracking=False)))
    all_metrics = HandMetrics()
    free_metrics = HandMetrics()
    frames = generate_synthetic_frames(frame_count)
    for depth, camera, targets in tqdm(frames, total=frame_count, disable=None):
        hands = tracker.track(depth, camera)
        all_metrics.add_frame(hands)
        predictions = [hand.joints for hand in hands]
        for target in targets:
            all_metrics.add_joints(predictions, target.joints)
            if target.is_free:
                free_metrics.add_joints(predictions, target.joints)
    return {"frames": frame_count, "hands": len(all_metrics.is_matched)} | {
        prefix + name: value
        for prefix, metrics in (("", all_metrics), ("free_", free_metrics))
        for name, value in metrics.summarize().items()
        if name in SIMULATION_METRIC_NAMES
    }


def evaluate_benchmark(
    dataset_name: str, directory: Path, settings: HandSettings
) -> dict[str, float]:
    """Evaluate weights that were trained on a published dataset, on its test split.

    The pretrained models detect the hands. The evaluated models then center their own crop and
    estimate the joints.

    Args:
        dataset_name: A key of DATASETS.
        directory: The dataset, in its published layout.
        settings: Settings whose `weights` predict the dataset's skeleton.

    Returns:
        The metrics by name.

    Raises:
        InputError: If the dataset is unknown, or the weights predict a different skeleton.
    """
    dataset = DATASETS[validate_choice("dataset", dataset_name, DATASETS)]
    tracker = HandTracker(device=settings.device, threads=settings.threads, tracking=False)
    estimator = Estimator(settings, tracker.runtime)
    if (estimator.joint_count, estimator.axis_joints) != (dataset.joint_count, dataset.axis_joints):
        raise InputError(
            f"{dataset_name} has {dataset.joint_count} joints with axis {dataset.axis_joints}, but "
            f"the weights predict {estimator.joint_count} with axis {estimator.axis_joints}; "
            f"pass --weights from `vv train hands --dataset {dataset_name}`"
        )
    metrics = HandMetrics()
    for path, target in tqdm(dataset.read_annotations(directory, test=True), disable=None):
        depth = read_depth(path)
        hands = tracker.track(depth, dataset.camera)
        metrics.add_frame(hands)
        predictions = []
        for hand in hands:
            direction = hand.joints[MIDDLE_MCP] - hand.joints[WRIST]
            crop = Crop.from_center(hand.joints.mean(0), direction, left=False)
            for _ in range(CROP_REFINEMENT_ITERATIONS):
                estimate = estimator.estimate_front_view(depth, dataset.camera, crop)
                crop = estimator.make_crop(estimate, left=False)
            estimate = estimator.estimate_pose(depth, dataset.camera, crop)
            predictions.append(estimator.add_views(estimate).joints)
        metrics.add_joints(predictions, target)
    return metrics.summarize()
