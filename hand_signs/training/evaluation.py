"""`vv eval signs`: accuracy on held-out images, its robustness, and false positives."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from hand_signs.boxes import compute_iou, make_boxes
from hand_signs.detector import HandDetection, SignDetector
from hand_signs.preprocessing import add_roi_margin, get_image_size
from hand_signs.settings import SignSettings
from hand_signs.tracker import SignTracker
from hand_signs.training import scenarios
from hand_signs.training.augmentation import (
    BLACK_GLOVE_COLOR,
    BLUE_GLOVE_COLOR,
    add_noise,
    adjust_gain_gamma,
    paste_patch,
    scale_skin_brightness,
)
from hand_signs.training.dataset import AnnotatedImage, read_dataset
from hand_signs.training.metrics import compute_average_precision, is_top1_correct
from hand_signs.training.samples import sample_background_patch
from vv_core.clock import DEFAULT_FRAME_PERIOD

ImageTransform = Callable[[np.ndarray], np.ndarray]

AVERAGE_PRECISION_MIN_SCORE = 0.01
PASTED_BOX_SIZE = np.array([0.12, 0.18])  # relative to the square root of the image area
TILT_ANGLES = (-45, 45)  # degrees
STOP_TILT_ANGLES = (-55, -45, -35, 35, 45, 55)  # degrees
SIDEWAYS_ANGLES = (-90, 90)  # degrees
MIN_RETAINED_IOU = 0.1  # with the box of a removed hand
# Each key is the suffix of a `map_*` output key.
PERTURBATIONS: dict[str, ImageTransform] = {
    "dim": lambda rgb: add_noise(adjust_gain_gamma(rgb, 0.3), 4, np.random.default_rng(0)),
    "warm": lambda rgb: adjust_gain_gamma(rgb, np.array([1.3, 0.95, 0.55])),
    "cold": lambda rgb: adjust_gain_gamma(rgb, np.array([0.6, 0.9, 1.3])),
    "darker_skin": lambda rgb: scale_skin_brightness(rgb, 0.4),
    "grey": lambda rgb: rgb.mean(2, keepdims=True).repeat(3, 2).astype(np.uint8),
}


def evaluate_dataset(layout: str, directory: Path, settings: SignSettings) -> dict[str, Any]:
    """Evaluate the detector on the held-out split of a dataset.

    Args:
        layout: "yolo" or "hagrid".
        directory: Root directory of the dataset.
        settings: Detector settings. Average precision ignores `min_score`, and counts
            detections down to AVERAGE_PRECISION_MIN_SCORE.

    Returns:
        The metrics that docs/signs.md describes, by name.
    """
    dataset = read_dataset(layout, directory, held_out=True)
    images = [file.load_image(full_size=True) for file in dataset.files]
    low_threshold_settings = replace(settings, min_score=AVERAGE_PRECISION_MIN_SCORE)
    low_threshold_detector = SignDetector(**asdict(low_threshold_settings))
    detector = SignDetector(**asdict(settings))
    names = [name for name in dataset.sign_names if any(name in image.labels for image in images)]
    sign_images = [image for image in images if set(image.labels) & set(names)]
    other_images = [image.rgb for image in images if not set(image.labels) & set(names)]

    def compute_class_precisions(
        subset: list[AnnotatedImage], transform: ImageTransform = np.asarray
    ) -> list[float]:
        detections = [low_threshold_detector.detect(transform(image.rgb)) for image in subset]
        return [compute_average_precision(name, detections, subset) for name in names]

    def count_false_positives(negatives: list[np.ndarray]) -> list[int]:
        return [sum(bool(detector.detect(rgb)) for rgb in negatives), len(negatives)]

    class_precisions = compute_class_precisions(images)
    values_by_metric: dict[str, Any] = {
        "map": class_precisions,
        "map_in_photos_of_signs": compute_class_precisions(sign_images),
        "best_right": [is_top1_correct(detector.detect(image.rgb), image) for image in sign_images],
    }
    for name, perturbation in PERTURBATIONS.items():
        values_by_metric[f"map_{name}"] = compute_class_precisions(images, perturbation)

    rng = np.random.default_rng(0)
    backgrounds = [rgb for image in images for rgb in crop_background_strips(image)]
    pasted_backgrounds = [
        _paste_at_random_position(rgb, sample_background_patch(dataset.files, rng), rng)
        for rgb in backgrounds
    ]
    tracked_count = sum(
        any(hand.is_confident for hand in detector.sight(rgb)) for rgb in backgrounds
    )
    reordered_images = [_move_sign_first(image, names) for image in sign_images]
    patches = [sample_background_patch(dataset.files, rng) for _ in reordered_images]
    return {
        "photos": len(images),
        **{name: round(float(np.mean(values)), 3) for name, values in values_by_metric.items()},
        **evaluate_scenarios(reordered_images, settings),
        "tracked_on_hand_free": [tracked_count, len(backgrounds)],
        "tracked_after_removal": count_retained_tracks(reordered_images, patches, settings),
        "fired_on_other_hands": count_false_positives(other_images),
        "fired_on_hand_free": count_false_positives(backgrounds),
        "fired_on_empty_pastes": count_false_positives(pasted_backgrounds),
        "average_precision": dict(zip(names, np.round(class_precisions, 3).tolist(), strict=True)),
    }


def evaluate_scenarios(images: list[AnnotatedImage], settings: SignSettings) -> dict[str, Any]:
    """Return the metrics of distant, gloved and rotated hands. Each first box must be a sign."""
    detector = SignDetector(**asdict(settings))

    def count_outcomes(changed_images: Iterable[AnnotatedImage]) -> dict[str, int]:
        counts = {"right": 0, "wrong": 0, "total": 0}
        for image in changed_images:
            signs = detector.detect(image.rgb)
            counts["right"] += is_top1_correct(signs, image)
            counts["wrong"] += any(sign.label not in image.labels for sign in signs)
            counts["total"] += 1
        return counts

    def count_rotated(subset: list[AnnotatedImage], angles: Sequence[float]) -> dict[str, int]:
        return count_outcomes(
            scenarios.rotate_image(image, angle) for image in subset for angle in angles
        )

    rng = np.random.default_rng(0)
    metrics = {
        "distant": count_outcomes(scenarios.make_distant_image(image, rng) for image in images)
    }
    for name, color in (("blue_glove", BLUE_GLOVE_COLOR), ("black_glove", BLACK_GLOVE_COLOR)):
        metrics[name] = count_outcomes(scenarios.dye_hand(image, color, rng) for image in images)
    metrics["tilted"] = count_rotated(images, TILT_ANGLES)
    stop_images = [image for image in images if image.labels[0] == "stop"]
    metrics["tilted_stop"] = count_rotated(stop_images, STOP_TILT_ANGLES)
    metrics["sideways"] = count_rotated(images, SIDEWAYS_ANGLES)
    detector.camera_roll += math.pi / 2
    metrics["sideways_with_roll"] = count_rotated(images, [90])
    return metrics


def count_retained_tracks(
    images: list[AnnotatedImage], patches: list[np.ndarray], settings: SignSettings
) -> list[int]:
    """Count the tracks that survive one frame in which a background patch replaces their hand.

    Args:
        images: Images whose first box is the hand to replace.
        patches: One (H, W, 3) uint8 background patch per image.
        settings: Tracker settings.

    Returns:
        The number of surviving tracks, and the number of hands that were tracked before.
    """
    tracker = SignTracker(**asdict(settings))

    def is_tracked(hands: list[HandDetection], image: AnnotatedImage) -> bool:
        boxes = np.reshape([hand.box for hand in hands if hand.is_confident], (-1, 4))
        return bool((compute_iou(boxes, image.boxes[:1]) > MIN_RETAINED_IOU).any())

    outcomes = []
    for image, patch in zip(images, patches, strict=True):
        # The stamp runs backwards between images, which resets the tracker.
        if is_tracked(tracker.track_hands(image.rgb, 0.0), image):
            hands = tracker.track_hands(scenarios.replace_hand(image, patch), DEFAULT_FRAME_PERIOD)
            outcomes.append(is_tracked(hands, image))
    return [sum(outcomes), len(outcomes)]


def _move_sign_first(image: AnnotatedImage, sign_names: list[str]) -> AnnotatedImage:
    """Reorder the annotations of `image` so that the boxes of signs come first."""
    order = np.argsort([label not in sign_names for label in image.labels], kind="stable")
    return AnnotatedImage(image.rgb, image.boxes[order], [image.labels[index] for index in order])


def crop_background_strips(image: AnnotatedImage) -> list[np.ndarray]:
    """Return the strips left of, right of, above and below all hands, as (H, W, 3) images.

    Strips that cover less than a third of the image are omitted.
    """
    if not len(image.boxes):
        return []
    rois = add_roi_margin(image.boxes).clip(0)
    left, top = rois[:, :2].min(0)
    right, bottom = rois[:, 2:].max(0)
    rgb = image.rgb
    strips = rgb[:, :left], rgb[:, right:], rgb[:top], rgb[bottom:]
    return [strip.copy() for strip in strips if 3 * strip.size >= rgb.size]


def _paste_at_random_position(
    rgb: np.ndarray, patch: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a copy of `rgb` with `patch` pasted near its center, at the size of a hand."""
    image_size = np.array(get_image_size(rgb))
    center = image_size * rng.uniform(0.3, 0.7, 2)
    box = make_boxes(center, image_size.prod() ** 0.5 * PASTED_BOX_SIZE)
    canvas = rgb.copy()
    paste_patch(canvas, patch, add_roi_margin(box), rng)
    return canvas
