"""Sampling of the classifier's training inputs: jittered regions of interest (ROIs)."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from hand_signs.boxes import (
    decode_boxes,
    encode_boxes,
    get_centers,
    get_sizes,
    scale_boxes,
    transform_boxes,
)
from hand_signs.preprocessing import (
    CLASSIFIER_INPUT_SIZE,
    add_roi_margin,
    crop_image,
    get_image_size,
    remove_roi_margin,
    resize_image,
)
from hand_signs.training.augmentation import GLOVE_PROBABILITY, add_random_glove, augment_image
from hand_signs.training.dataset import (
    CROP_TO_ROI_SCALE,
    AnnotatedFile,
    AnnotatedImage,
    SignDataset,
)
from hand_signs.training.samples import sample_background_patch, sample_shard_image
from vv_core.training.shards import ShardDataset
from vv_sim.signing import IDLE

# Returns an image with one box, which is labeled "" if it is background.
SampleSource = Callable[[np.random.Generator], AnnotatedImage]

BOX_JITTER_STD = (0.06, 0.05, 0.1, 0.08)  # in the units of `encode_boxes`
LARGE_JITTER_SCALE = 1.8
HAND_ROTATION_STD = 9  # degrees
BACKGROUND_ROTATION_STD = 40  # degrees
SHEAR_STD = 0.05
TILT_PROBABILITY = 0.45  # of a rotation from one of TILT_RANGES
# Tilted and sideways, in degrees. Beyond 110, `like` turns into `dislike`.
TILT_RANGES = ((25, 65), (25, 65), (75, 110))  # A repeated range is sampled more often.
MAX_READABLE_TILT = 70  # degrees; a hand that is rotated further may be classified as no sign


def sample_jittered_roi(
    image: AnnotatedImage, angle: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate an imprecise first-stage proposal, and crop and augment its ROI.

    Args:
        image: An image with exactly one box.
        angle: Rotation of the image about the box, in degrees.
        rng: Samples the jitter and the augmentation.

    Returns:
        The uint8 RGB image of CLASSIFIER_INPUT_SIZE, and the (4,) offsets from the proposal to
        the ground-truth box.
    """
    rgb = image.rgb
    (box,) = image.boxes

    # Dataset crops end just outside the hand. Crop other sources too, so that the replicated
    # border does not identify the source.
    if rng.random() < 0.4:
        tight_roi = add_roi_margin(scale_boxes(box, CROP_TO_ROI_SCALE))
        rgb = crop_image(rgb, tight_roi)
        box = box - np.tile(tight_roi[:2], 2)

    center = get_centers(box)
    affine = cv2.getRotationMatrix2D(center.tolist(), angle, 1)
    affine[0] += rng.normal(0, SHEAR_STD) * (affine[1] - (0, 0, center[1]))
    box = transform_boxes(box, affine)
    jitter = rng.normal(0, BOX_JITTER_STD)
    if rng.random() >= 0.8:
        jitter *= LARGE_JITTER_SCALE
    roi = add_roi_margin(decode_boxes(box, jitter))
    roi_size = get_sizes(roi)
    affine[:, 2] -= roi[:2]
    rgb = cv2.warpAffine(rgb, affine, roi_size.tolist(), borderMode=cv2.BORDER_REPLICATE)

    # Dataset crops are sharper than hands in full images, so randomize the resolution.
    resolution = np.exp(rng.normal(4.15, 0.4)).clip(20, 110)  # square root of the area, in pixels
    scale = min(resolution / roi_size.prod() ** 0.5, 1)
    rgb = resize_image(rgb, np.ceil(roi_size * scale).astype(int).tolist())
    if rng.random() < GLOVE_PROBABILITY:
        add_random_glove(rgb, (box - np.tile(roi[:2], 2)) * scale, rng)
    rgb = augment_image(rgb, rng)

    x_direction = rng.choice([-1, 1])
    offsets = encode_boxes(box, remove_roi_margin(roi)) * (x_direction, 1, 1, 1)
    return resize_image(rgb, CLASSIFIER_INPUT_SIZE)[:, ::x_direction], offsets


class RoiSampler:
    """A weighted mixture of real hands, simulated hands, backgrounds and hard negatives."""

    def __init__(
        self,
        dataset: SignDataset,
        simulated_signs: ShardDataset,
        hard_negatives: ShardDataset | None,
    ) -> None:
        """Compute the sampling probability of each available source."""
        hands = [
            (file, index)
            for file in dataset.files
            for index, label in enumerate(file.labels)
            if label
        ]
        signs = [(file, index) for file, index in hands if file.labels[index] in dataset.sign_names]
        other_hands = [
            (file, index) for file, index in hands if file.labels[index] not in dataset.sign_names
        ]
        crops = [(file, 0) for file in dataset.crops]
        weighted_sources: list[tuple[float, SampleSource]] = [
            (0.48 if crops else 0.0, partial(_sample_hand, crops, full_size=True)),
            (0.16 if crops else 0.55, partial(_sample_hand, signs, full_size=False)),
            (0.12 if other_hands else 0.0, partial(_sample_hand, other_hands, full_size=False)),
            (0.07 if crops else 0.12, partial(sample_shard_image, simulated_signs)),
            (0.07, partial(_sample_background, dataset.files)),
        ]
        if hard_negatives:
            weighted_sources.append((0.15, partial(sample_shard_image, hard_negatives)))
        weights, self._sources = zip(*weighted_sources, strict=True)
        self._probabilities = np.divide(weights, sum(weights))
        self._tilt_probability = TILT_PROBABILITY if dataset.has_builtin_signs else 0.0

    def sample_rois(
        self, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, list[set[str]]]:
        """Return (count, H, W, 3) uint8 ROIs, (count, 4) box offsets and the valid labels of each.

        A sideways hand has two valid labels: its own and IDLE.
        """
        source_indices = rng.choice(len(self._sources), count, p=self._probabilities)
        images = [self._sources[index](rng) for index in source_indices]
        samples = []
        valid_labels = []
        for image in images:
            (label,) = image.labels
            angle = rng.normal(0, HAND_ROTATION_STD if label else BACKGROUND_ROTATION_STD)
            if rng.random() < self._tilt_probability:
                direction = rng.choice([-1, 1])
                angle = direction * rng.uniform(*TILT_RANGES[rng.integers(len(TILT_RANGES))])
            samples.append(sample_jittered_roi(image, angle, rng))
            is_sideways = label and abs(angle) > MAX_READABLE_TILT
            valid_labels.append({label, IDLE} if is_sideways else {label})
        rois, offsets = zip(*samples, strict=True)
        return np.stack(rois), np.array(offsets, np.float32), valid_labels


def _sample_hand(
    hands: Sequence[tuple[AnnotatedFile, int]], rng: np.random.Generator, *, full_size: bool
) -> AnnotatedImage:
    """Select one (file, box index) pair, and return the image with only that box."""
    file, index = hands[int(rng.integers(len(hands)))]
    image = file.load_image(full_size=full_size)
    return AnnotatedImage(image.rgb, image.boxes[index : index + 1], [image.labels[index]])


def _sample_background(files: Sequence[AnnotatedFile], rng: np.random.Generator) -> AnnotatedImage:
    """Return a background patch with a box whose ROI is the whole patch."""
    rgb = sample_background_patch(files, rng)
    return AnnotatedImage(rgb, remove_roi_margin(np.array([[0, 0, *get_image_size(rgb)]])), [""])
