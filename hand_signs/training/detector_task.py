"""Training task of the detector: random crops of images, with copy-paste augmentation."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from hand_signs.anchors import (
    ANCHORS_PER_CELL,
    BOX_CHANNELS,
    FIRST_SIGN_CHANNEL,
    OBJECTNESS_CHANNEL,
    STRIDES,
    AnchorSizes,
    flatten_predictions,
    make_anchor_boxes,
)
from hand_signs.boxes import (
    compute_intersection_area,
    compute_iou,
    encode_boxes,
    get_centers,
    get_sizes,
    make_boxes,
    transform_boxes,
)
from hand_signs.networks.yolo import YoloDetector
from hand_signs.preprocessing import DETECTOR_INPUT_AREA, add_roi_margin, get_image_size
from hand_signs.training.augmentation import (
    GLOVE_PROBABILITY,
    add_random_glove,
    augment_image,
    paste_patch,
)
from hand_signs.training.dataset import CROP_TO_ROI_SCALE, AnnotatedImage, SignDataset
from hand_signs.training.samples import sample_background_patch, sample_shard_image
from vv_core.training.loop import Task
from vv_core.training.shards import ShardDataset

CROP_SIZE = 160  # pixels
SIMULATED_PROBABILITY = 0.08  # of a crop from a simulated image
HAND_CROP_PROBABILITY = 0.7  # of a crop near a hand
DEFAULT_BOX_SHAPE = (0.7, 1)  # width and height that weight an image without a box
SIGN_LOSS_WEIGHT = 0.3
ROTATION_STD = 9  # degrees
TILT_PROBABILITY = 0.25  # of a rotation that is uniform up to MAX_TILT
MAX_TILT = 60  # degrees
DISTANT_PROBABILITY = 0.1  # of a crop that is scaled to a hand of DISTANT_HAND_SIZES
DISTANT_HAND_SIZES = (13, 24)  # range of the box's longer side, in pixels
MIN_WARP_SCALE = 0.5  # Larger reductions are prefiltered, to avoid aliasing.

# Anchor assignments.
IGNORED = -1
NEGATIVE = 0
POSITIVE = 1
MAX_ANCHOR_DISTANCE = 0.8  # strides between the centers of a positive anchor and its box
IGNORE_RADIUS = 0.4  # box sizes from a box's center within which no anchor is negative
MIN_VISIBLE_FRACTION = 0.7  # of a box's area inside the crop, for it to have positive anchors
POSITIVE_SHAPE_IOU = 0.5
POSITIVE_RELATIVE_SHAPE_IOU = 0.9  # of the best anchor's IoU; applies if that is the lower bound


def compute_detector_scale(image: AnnotatedImage) -> float:
    """Return the factor by which inference resizes `image` for the detector."""
    width, height = get_image_size(image.rgb)
    return (DETECTOR_INPUT_AREA / (width * height)) ** 0.5


def _rotate_crop(crop: AnnotatedImage, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Rotate a hand crop by `angle` degrees; return its image and the (2,) size of its box."""
    affine = cv2.getRotationMatrix2D((0, 0), angle, 1)
    extent = transform_boxes(np.array([0, 0, *get_image_size(crop.rgb)]), affine)
    affine[:, 2] -= extent[:2]
    size = np.ceil(get_sizes(extent)).astype(int).tolist()
    rgb = cv2.warpAffine(crop.rgb, affine, size, borderMode=cv2.BORDER_REPLICATE)
    return rgb, get_sizes(transform_boxes(crop.boxes[0], affine))


class DetectorTask(Task):
    """Learn to detect hands of any class, and to classify their signs."""

    def __init__(
        self,
        network: YoloDetector,
        anchor_sizes: AnchorSizes,
        dataset: SignDataset,
        simulated_signs: ShardDataset,
    ) -> None:
        """Create the task.

        Args:
            network: The detector to train.
            anchor_sizes: Width and height of each anchor, in pixels.
            dataset: The real training images.
            simulated_signs: The simulated training images.
        """
        super().__init__()
        self.network = network
        self._dataset = dataset
        self._simulated_signs = simulated_signs
        # Most signs are tall, so images of wide hands are oversampled.
        images = (file.load_image() for file in dataset.files)
        box_sizes = np.array(
            [get_sizes(image.boxes[0]) if image.labels else DEFAULT_BOX_SHAPE for image in images]
        )
        weights = (box_sizes[:, 0] / box_sizes[:, 1]).clip(0.6, 1) ** 1.5
        self._file_probabilities = weights / weights.sum()
        self._anchor_boxes = make_anchor_boxes(CROP_SIZE, CROP_SIZE, anchor_sizes)
        anchor_counts = [ANCHORS_PER_CELL * (CROP_SIZE // stride) ** 2 for stride in STRIDES]
        self._anchor_strides = np.repeat(STRIDES, anchor_counts)

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return the arguments of `forward` for a random batch."""
        images = [self._paste_hands(self._sample_crop(rng), rng) for _ in range(batch_size)]
        for image in images:
            # Dye a random box too, so that the dye is not a cue.
            decoy_box = make_boxes(rng.uniform(0, CROP_SIZE, 2), rng.uniform(12, 60, 2))
            for box in (*image.boxes, decoy_box):
                if rng.random() < GLOVE_PROBABILITY:
                    add_random_glove(image.rgb, box, rng)
        assignments, offsets, signs = zip(*map(self._assign_targets, images), strict=True)
        return {
            "rgb": np.stack([augment_image(image.rgb, rng) for image in images]),
            "assignments": np.stack(assignments),
            "offsets": np.stack(offsets),
            "signs": np.stack(signs),
        }

    def forward(
        self, rgb: Tensor, assignments: Tensor, offsets: Tensor, signs: Tensor
    ) -> dict[str, Tensor]:
        """Compute the losses, normalized by the number of positive anchors.

        Args:
            rgb: (B, CROP_SIZE, CROP_SIZE, 3) uint8 images.
            assignments: (B, A) IGNORED, NEGATIVE or POSITIVE for each anchor.
            offsets: (B, A, 4) target box offsets.
            signs: (B, A, C) one-hot target signs; all zero for a hand without a sign.
        """
        outputs = self.network(rgb)
        predictions = torch.cat([flatten_predictions(output) for output in outputs], 1).float()
        is_positive = assignments == POSITIVE
        normalizer = is_positive.sum() + 1
        objectness_sum = binary_cross_entropy_with_logits(
            predictions[..., OBJECTNESS_CHANNEL],
            is_positive.float(),
            weight=(assignments != IGNORED).float(),
            reduction="sum",
        )
        positives = predictions[is_positive]
        box_sum = (positives[:, BOX_CHANNELS] - offsets[is_positive]).abs().sum()
        sign_sum = binary_cross_entropy_with_logits(
            positives[:, FIRST_SIGN_CHANNEL:], signs[is_positive], reduction="sum"
        )
        objectness_loss = objectness_sum / normalizer
        box_loss = box_sum / normalizer
        sign_loss = sign_sum / normalizer
        return {
            "loss": objectness_loss + box_loss + SIGN_LOSS_WEIGHT * sign_loss,
            "objectness": objectness_loss,
            "box": box_loss,
            "sign": sign_loss,
        }

    def _sample_crop(self, rng: np.random.Generator) -> AnnotatedImage:
        """Return a randomly scaled, rotated and mirrored crop of a random image."""
        if rng.random() < SIMULATED_PROBABILITY:
            image = sample_shard_image(self._simulated_signs, rng)
            scale = np.exp(rng.uniform(-0.4, 0.7))
        else:
            index = rng.choice(len(self._file_probabilities), p=self._file_probabilities)
            image = self._dataset.files[index].load_image()
            log_scale = rng.normal(0, 0.25) + rng.exponential(0.1)
            scale = compute_detector_scale(image) * np.exp(log_scale)
        if len(image.boxes) and rng.random() < DISTANT_PROBABILITY:
            scale = min(scale, rng.uniform(*DISTANT_HAND_SIZES) / get_sizes(image.boxes[0]).max())
        if scale < MIN_WARP_SCALE and min(image.rgb.shape[:2]) > 1:
            rgb = cv2.resize(image.rgb, None, fx=0.5, fy=0.5)
            image = AnnotatedImage(rgb, image.boxes / 2, image.labels)
            scale *= 2

        image_size = np.array(get_image_size(image.rgb))
        half_extent = CROP_SIZE / scale / 2  # in pixels of the source image
        center = rng.uniform(0, image_size)
        if len(image.boxes) and rng.random() < HAND_CROP_PROBABILITY:
            center = get_centers(rng.choice(image.boxes)) + rng.uniform(-0.8, 0.8, 2) * half_extent
        margin = np.minimum(half_extent, image_size / 2)
        center = center.clip(margin, image_size - margin)

        affine = cv2.getRotationMatrix2D((0, 0), self._sample_angle(rng), scale)
        x_direction = float(rng.choice([-1, 1]))
        affine = affine * rng.normal((x_direction, 1), 0.06)[:, None]
        affine[:, 2] = CROP_SIZE / 2 - affine[:, :2] @ center
        rgb = cv2.warpAffine(
            image.rgb, affine, (CROP_SIZE, CROP_SIZE), borderMode=cv2.BORDER_REPLICATE
        )
        return AnnotatedImage(rgb, transform_boxes(image.boxes, affine), list(image.labels))

    def _sample_angle(self, rng: np.random.Generator) -> float:
        """Return a random rotation of a hand, in degrees."""
        if self._dataset.has_builtin_signs and rng.random() < TILT_PROBABILITY:
            return rng.uniform(-MAX_TILT, MAX_TILT)
        return rng.normal(0, ROTATION_STD)

    def _paste_hands(self, image: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
        """Paste hand crops and, equally often, backgrounds, so that a seam is not a cue."""
        boxes = list(image.boxes)
        labels = list(image.labels)
        crops = self._dataset.crops
        paste_count = rng.choice([0, 2, 4, 5]) if crops else 0
        for _ in range(paste_count):
            crop = crops[rng.integers(len(crops))].load_image(full_size=True)
            patch, source_size = _rotate_crop(crop, self._sample_angle(rng))
            patch = patch[:, :: rng.choice([-1, 1])]
            mean_side = np.exp(rng.normal(3.3, 0.46)).clip(11, 110)  # geometric mean, in pixels
            size = source_size / source_size.prod() ** 0.5 * mean_side
            box = make_boxes(rng.uniform(0.08, 0.92, 2) * CROP_SIZE, size)
            roi = add_roi_margin(make_boxes(get_centers(box), size * CROP_TO_ROI_SCALE))
            if compute_intersection_area(roi[None], np.reshape(boxes, (-1, 4))).any():
                continue
            if rng.random() < 0.5:
                patch = sample_background_patch(self._dataset.files, rng)
            else:
                boxes.append(box)
                labels.extend(crop.labels)
            paste_patch(image.rgb, np.ascontiguousarray(patch), roi, rng)
        return AnnotatedImage(image.rgb, np.reshape(boxes, (-1, 4)), labels)

    def _assign_targets(self, image: AnnotatedImage) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (A,) assignments, (A, 4) offsets and (A, C) signs for the A anchors.

        Anchors near a hand are positive if their shape is similar, and otherwise ignored.
        """
        anchors = self._anchor_boxes
        sign_names = self._dataset.sign_names
        assignments = np.full(len(anchors), NEGATIVE)
        offsets = np.zeros(anchors.shape, np.float32)
        signs = np.zeros((len(anchors), len(sign_names)), np.float32)
        centered_anchors = make_boxes(np.zeros(2), get_sizes(anchors))
        for box, label in zip(image.boxes, image.labels, strict=True):
            size = get_sizes(box)
            distances = np.abs(get_centers(anchors) - get_centers(box))
            is_near = distances.max(1) < MAX_ANCHOR_DISTANCE * self._anchor_strides
            is_inside = (distances < IGNORE_RADIUS * size).all(1)
            assignments[(is_near | is_inside) & (assignments == NEGATIVE)] = IGNORED
            visible_area = get_sizes(box.clip(0, CROP_SIZE)).prod()
            if label and visible_area > MIN_VISIBLE_FRACTION * size.prod():
                shape_ious = compute_iou(make_boxes(np.zeros(2), size)[None], centered_anchors)[0]
                min_iou = min(POSITIVE_SHAPE_IOU, POSITIVE_RELATIVE_SHAPE_IOU * shape_ious.max())
                is_positive = is_near & (shape_ious > min_iou)
                assignments[is_positive] = POSITIVE
                offsets[is_positive] = encode_boxes(box, anchors[is_positive])
                signs[is_positive] = [name == label for name in sign_names]
        return assignments, offsets, signs
