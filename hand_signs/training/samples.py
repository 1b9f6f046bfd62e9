"""Generated training samples: simulated signs, background patches and hard negatives."""

from collections.abc import Sequence

import cv2
import numpy as np

from hand_signs.boxes import compute_intersection_area, get_sizes, make_boxes, scale_boxes
from hand_signs.detector import SignDetector
from hand_signs.preprocessing import add_roi_margin, crop_image, get_image_size, resize_image
from hand_signs.training.augmentation import augment_image
from hand_signs.training.dataset import AnnotatedFile, AnnotatedImage
from vv_core.training.shards import ShardDataset
from vv_sim.signing import Signer

SIMULATED_IMAGE_SIZE = 160  # pixels
MIN_SIMULATED_BOX_SIDE = 15  # pixels
SIMULATION_SEED = 7

HARD_NEGATIVE_IMAGE_SIZE = 96  # pixels
MIN_HARD_NEGATIVE_BOX_SIDE = 4  # pixels
HARD_NEGATIVE_CONTEXT_SCALE = 1.2  # With the ROI margin, a patch spans 1.5 box sizes.
HARD_NEGATIVE_BOX = np.array([1, 1, 5, 5]) / 6 * HARD_NEGATIVE_IMAGE_SIZE
MINING_MIN_SCORE = 0.01
MINING_SEED = 8

MAX_BACKGROUND_OVERLAP = 0.2  # intersection with a hand, as a fraction of the smaller box
MAX_BACKGROUND_ATTEMPTS = 20


def sample_shard_image(shards: ShardDataset, rng: np.random.Generator) -> AnnotatedImage:
    """Return a random record of `shards` as an image with one box."""
    (record,) = shards.sample_records(1, rng)
    return AnnotatedImage(record["rgb"], record["box"][None], [str(record["label"])])


def sample_background_patch(files: Sequence[AnnotatedFile], rng: np.random.Generator) -> np.ndarray:
    """Return an (H, W, 3) uint8 crop without a hand from one of `files`.

    After MAX_BACKGROUND_ATTEMPTS failures, the result is a patch of one random color.
    """
    for _ in range(MAX_BACKGROUND_ATTEMPTS):
        image = files[int(rng.integers(len(files)))].load_image()
        box = _sample_hand_sized_box(image, rng)
        if _is_background(box, image):
            return crop_image(image.rgb, add_roi_margin(box))
    return np.full((8, 8, 3), rng.integers(256, size=3), np.uint8)


def generate_simulated_signs(
    files: Sequence[AnnotatedFile], labels: Sequence[str], indices: range
) -> list[np.ndarray]:
    """Render simulated people in front of background patches.

    Args:
        files: Source of the backgrounds.
        labels: Hand classes, which are sampled uniformly; repeat one to increase its weight.
        indices: Sample indices of the shard. The first one seeds the generator.

    Returns:
        A list of one array, with one record per index.
    """
    rng = np.random.default_rng([SIMULATION_SEED, indices.start])
    records: list[tuple] = []
    while len(records) < len(indices):
        label = str(rng.choice(labels))
        patch = sample_background_patch(files, rng)
        background = cv2.resize(patch, (SIMULATED_IMAGE_SIZE, SIMULATED_IMAGE_SIZE))
        signer = Signer.sample(label, rng)
        hand_size = rng.uniform(45, 85)  # pixels
        rgb, box = signer.render_image(background, hand_size, rng)
        if get_sizes(box).min() > MIN_SIMULATED_BOX_SIDE:
            records.append((rgb, box, label))
    return [np.array(records, _make_record_dtype(SIMULATED_IMAGE_SIZE))]


def mine_hard_negatives(
    files: Sequence[AnnotatedFile], weights_directory: str, indices: range
) -> list[np.ndarray]:
    """Collect the first stage's false positives in augmented training images.

    Args:
        files: The training images.
        weights_directory: Directory that contains detector.onnx.
        indices: One image is processed per index. The first index seeds the generator.

    Returns:
        A list of one array, with one record per false positive.
    """
    detector = SignDetector(
        device="cpu", weights=weights_directory, second_look=False, min_score=MINING_MIN_SCORE
    )
    rng = np.random.default_rng([MINING_SEED, indices.start])
    patch_size = (HARD_NEGATIVE_IMAGE_SIZE, HARD_NEGATIVE_IMAGE_SIZE)
    records = []
    for _ in indices:
        image = files[int(rng.integers(len(files)))].load_image()
        if rng.random() < 0.3:
            image = _flip_vertically(image)
        width, height = get_image_size(image.rgb)
        jitter = np.rint(rng.uniform(-0.2, 0.2, 4) * (width, height, width, height)).astype(int)
        window = jitter + (0, 0, width, height)
        rgb = augment_image(crop_image(image.rgb, window), rng)
        for detection in detector.sight(rgb):
            box = detection.box + np.tile(window[:2], 2)
            if _is_background(box, image) and min(get_sizes(box)) > MIN_HARD_NEGATIVE_BOX_SIDE:
                roi = add_roi_margin(scale_boxes(box, HARD_NEGATIVE_CONTEXT_SCALE))
                patch = resize_image(crop_image(image.rgb, roi), patch_size)
                records.append((patch, HARD_NEGATIVE_BOX, ""))
    return [np.array(records, _make_record_dtype(HARD_NEGATIVE_IMAGE_SIZE))]


def _make_record_dtype(image_size: int) -> np.dtype:
    """Return the dtype of a shard record with a square image."""
    return np.dtype(
        [("rgb", "u1", (image_size, image_size, 3)), ("box", "f4", 4), ("label", "U20")]
    )


def _sample_hand_sized_box(image: AnnotatedImage, rng: np.random.Generator) -> np.ndarray:
    """Return a random box inside `image` with the typical size and aspect ratio of a hand."""
    image_size = np.array(get_image_size(image.rgb))
    log_relative_size = rng.normal((-2.1, -1.8), 0.25) + rng.normal(0, 0.4)
    size = np.minimum(image_size.max() * np.exp(log_relative_size), image_size)
    return make_boxes(rng.uniform(size / 2, image_size - size / 2), size)


def _is_background(box: np.ndarray, image: AnnotatedImage) -> bool:
    """Return True if `box` overlaps each annotated box by less than MAX_BACKGROUND_OVERLAP."""
    smaller_areas = np.minimum(get_sizes(image.boxes).prod(1), get_sizes(box).prod())
    intersections = compute_intersection_area(box[None], image.boxes)[0]
    return bool((intersections < MAX_BACKGROUND_OVERLAP * smaller_areas).all())


def _flip_vertically(image: AnnotatedImage) -> AnnotatedImage:
    """Return `image` and its boxes mirrored from top to bottom."""
    height = image.rgb.shape[0]
    boxes = image.boxes[:, [0, 3, 2, 1]] * (1, -1, 1, -1) + (0, height, 0, height)
    return AnnotatedImage(image.rgb[::-1].copy(), boxes, image.labels)
