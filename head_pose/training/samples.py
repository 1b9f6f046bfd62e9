"""Synthetic training samples: patches for the pose networks, and small frames for the detector."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from head_pose.crop import DETECTOR_SCALE, Crop
from head_pose.estimator import Estimator
from head_pose.head import CROP_CENTER_OFFSET, FRONTAL_ROTATION
from vv_core.camera import Camera
from vv_core.detector import Detector
from vv_core.geometry import compute_norm, make_orthonormal_basis
from vv_core.training.detector_frames import (
    ABSENT_COORDINATE,
    FRAME_CAMERA,
    DetectionTarget,
    make_frame_dtype,
)
from vv_sim import rig
from vv_sim.face_masks import make_face_mask
from vv_sim.gathering import generate_head_scenes
from vv_sim.mesh import Part
from vv_sim.patches import apply_random_crop, capture_patch, compute_visible_area, resample_patch
from vv_sim.scene import Scene
from vv_sim.training_scenes import (
    MINING_CAMERA,
    Assets,
    add_real_faults,
    capture_mining_frame,
    sample_training_scene,
)

PATCH_SIZE = 112  # pixels
# The field names are stored in shards. The pose is in the optical frame of the patch's camera.
PATCH_DTYPE = np.dtype(
    [
        ("depth", "u2", (PATCH_SIZE, PATCH_SIZE)),  # millimeters
        ("focal", "f4"),  # Focal length, in pixels.
        ("origin", "f4", 3),  # The face's origin, in meters.
        ("axes", "f4", (3, 3)),  # The face's rotation.
        ("present", "?"),  # True if the patch contains a face.
    ]
)
PatchRecord = tuple[np.ndarray, float, np.ndarray, np.ndarray, bool]

SLOT_COUNT = 4  # Heads per detector frame.
KEYPOINT_OFFSETS = (-0.04, 0.04)  # A head's detector keypoints along its up axis, in meters.
MIN_VISIBLE_AREA = 0.007  # Square meters; a fully visible head has 0.03.
HEAD_RADIUS = 0.14  # Meters from the crop center within which a pixel belongs to that head.
MIN_NEGATIVE_DISTANCE = 0.17  # Meters from a negative patch's center to any head.
MINING_SCALE_RANGE = (0.95, 1.4)  # Factor on a scene's size. An enlarged fist resembles a head.
SETTLING_STEP_COUNT = 4
MIN_SETTLING_LOGIT = -4.5  # A crop with a lower objectness logit is easy, and is not followed.
EASY_NEGATIVE_PROBABILITY = 0.15
MASK_PROBABILITY = 0.2
PATCH_BACKDROP_PROBABILITY = 0.08
FRAME_BACKDROP_PROBABILITY = 0.35
MIN_RANGE = 0.3  # meters
MAX_RANGE = 2.8  # meters
# A face turned less than 100 degrees from the camera is a positive, and one turned more than 125
# degrees is a negative. Those in between are not sampled.
MIN_POSITIVE_COSINE, MAX_NEGATIVE_COSINE = np.cos(np.radians([100, 125]))

HEAD_TARGET = DetectionTarget(
    bones=[(0, 1)],
    positive_radius=0.1,
    negative_radius=0.18,
    max_range=MAX_RANGE,
    scale=DETECTOR_SCALE,
)
_KNUCKLE = rig.WRIST + 9  # The base of the middle finger.
# Body joints on which negative patches are centered. The knuckle is sampled twice as often.
NEGATIVE_JOINTS = [rig.CHEST] + [
    side_start + bone
    for side_start in rig.SIDE_START
    for bone in (rig.UPPER_ARM, rig.FOREARM, rig.SHIN, rig.WRIST, _KNUCKLE, _KNUCKLE)
]


def compute_crop_centers(scene: Scene) -> np.ndarray:
    """Return the (N, 3) crop centers of the scene's heads in the optical frame, in meters."""
    origins, rotations = scene.get_face_poses()
    return origins + rotations @ CROP_CENTER_OFFSET


def compute_facing_cosines(scene: Scene) -> np.ndarray:
    """Return the (N,) cosines between each face's forward axis and its direction to the camera."""
    origins, rotations = scene.get_face_poses()
    return -(origins * rotations[:, :, 0]).sum(1) / np.linalg.norm(origins, axis=1)


def is_head_visible(
    depth: np.ndarray, part_labels: np.ndarray, camera: Camera, center: np.ndarray
) -> bool:
    """Return True if a head's visible area exceeds MIN_VISIBLE_AREA.

    Args:
        depth: (H, W) uint16 millimeters.
        part_labels: (H, W) `Part` value of each pixel.
        camera: The calibration of both images.
        center: (3,) crop center of the head in the optical frame, in meters.
    """
    mask = part_labels == Part.HEAD.value
    v, u = np.nonzero(mask)
    z = depth[mask] / 1000
    points = np.c_[(u - camera.cx) / camera.fx * z, (v - camera.cy) / camera.fy * z, z]
    mask[mask] = np.square(points - center).sum(1) < HEAD_RADIUS**2
    return compute_visible_area(depth, mask, camera.fx) > MIN_VISIBLE_AREA


def generate_samples(
    scene_count: int, seed: Sequence[int], assets: Assets
) -> tuple[np.ndarray, np.ndarray]:
    """Render the training samples of random scenes.

    Args:
        scene_count: Number of scenes.
        seed: Seed of the random generator.
        assets: Real meshes and backgrounds to mix in.

    Returns:
        The PATCH_DTYPE records, and the detector's frame records.
    """
    rng = np.random.default_rng(seed)
    patches = []
    frames = []
    for scene in islice(_generate_scenes(assets, rng), scene_count):
        if scene.person and not scene.hands_only:
            patches += _make_head_patch(scene, assets, rng)
        if scene.person and rng.random() < 0.04:
            joint = scene.person.joints[rng.choice(NEGATIVE_JOINTS)]
            center = (joint - scene.camera_position) @ scene.camera_axes
            if _is_negative(center, scene):
                depth, _, focal_length, axes = capture_patch(scene, center, PATCH_SIZE, rng)
                patch = depth, focal_length, axes
                patches.append(_make_negative_patch(patch, center, rng.normal(size=3), rng))
        if not scene.person or scene.other_people or scene.hands_only or rng.random() < 0.35:
            frames.append(_make_detector_frame(scene, assets, rng))
    frame_dtype = make_frame_dtype(SLOT_COUNT, len(KEYPOINT_OFFSETS))
    return np.array(patches, PATCH_DTYPE), np.array(frames, frame_dtype)


def mine_hard_negatives(
    scene_count: int, seed: Sequence[int], assets: Assets, detector: Detector, estimator: Estimator
) -> np.ndarray:
    """Render negative patches of hands, of false detections, and of where their tracks settle.

    Args:
        scene_count: Number of scenes.
        seed: Seed of the random generator.
        assets: Real meshes and backgrounds to mix in.
        detector: A trained head detector.
        estimator: A trained pose estimator, which moves each crop as a track would.

    Returns:
        PATCH_DTYPE records.
    """
    rng = np.random.default_rng(seed)
    patches = []
    for _ in range(scene_count):
        depth, scene = capture_mining_frame(assets, rng)
        hands = scene.get_hand_joints() if scene else np.zeros((0, 21, 3))
        depth = _crop_around_hand(depth, MINING_CAMERA, hands, rng)
        scale = rng.uniform(*MINING_SCALE_RANGE)
        depth = (depth * scale).clip(max=2**16 - 1).astype(np.uint16)
        candidates = detector.detect(depth, MINING_CAMERA, min_score=0.05)
        crops = [(candidate.center, candidate.direction) for candidate in candidates]
        for joints in scale * hands:
            # A point on the hand or the forearm, and up to 6 cm behind it, as behind a face.
            point = joints.mean(0) + (joints[0] - joints[9]) * max(rng.uniform(-1.5, 2), 0)
            center = point * (1 + rng.uniform(0, 0.06) / compute_norm(point))
            crops.append((center, rng.normal((0, -1, 0), 0.7)))
        for center, up in crops:
            for _ in range(SETTLING_STEP_COUNT):
                if not _is_negative(center / scale, scene):
                    break
                crop = Crop.from_center(center, up)
                estimate = estimator.estimate_pose(depth, MINING_CAMERA, crop)
                is_hard = estimate.objectness_logit > MIN_SETTLING_LOGIT
                if len(estimate.points) and (is_hard or rng.random() < EASY_NEGATIVE_PROBABILITY):
                    patch = resample_patch(depth, MINING_CAMERA, center, PATCH_SIZE)
                    patches.append(_make_negative_patch(patch, center, up, rng))
                if not is_hard:
                    break
                center, up = estimate.center, estimate.rotation[:, 2].copy()
    return np.array(patches, PATCH_DTYPE)


def _generate_scenes(assets: Assets, rng: np.random.Generator) -> Iterator[Scene]:
    """Yield an infinite mixture of mostly head scenes and some hand scenes."""
    while True:
        if rng.random() < 0.35:
            yield sample_training_scene(rng, assets, without_person=rng.random() < 0.3)
            continue
        person_count = int(rng.integers(2, SLOT_COUNT + 1)) if rng.random() < 0.1 else 1
        scenes = generate_head_scenes(rng, meshes=assets.meshes, person_count=person_count)
        for scene in islice(scenes, 2 + person_count):
            if scene.person and rng.random() < MASK_PROBABILITY:
                scene = replace(scene, meshes=[*scene.meshes, make_face_mask(scene.person, rng)])
            yield scene


def _is_negative(center: np.ndarray, scene: Scene | None) -> bool:
    """Return True if `center` is in range and away from every head of `scene`."""
    head_centers = compute_crop_centers(scene) if scene else np.zeros((0, 3))
    head_distances = np.linalg.norm(head_centers - center, axis=1)
    return _is_in_range(center) and bool((head_distances > MIN_NEGATIVE_DISTANCE).all())


def _is_in_range(center: np.ndarray) -> bool:
    """Return True if `center` is within the range limits and 60 degrees of the optical axis."""
    distance = compute_norm(center)
    return MIN_RANGE < distance < MAX_RANGE and center[2] > 0.5 * distance


def _crop_around_head(
    depth: np.ndarray, camera: Camera, center: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Randomly keep only a box around `center`, like the crop of a face detector."""
    half_size = rng.uniform(0.7, 1.3) * np.array([0.085, 0.11, 0])
    corners = np.array([center - half_size, center + half_size])
    return apply_random_crop(depth, camera, corners, rng, probability=0.25)


def _crop_around_hand(
    depth: np.ndarray, camera: Camera, hands: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Randomly keep only a box around the most central hand; an isolated fist resembles a head."""
    if not len(hands):
        return depth
    pixel_offsets = np.abs(camera.project(hands.mean(1)) - (camera.cx, camera.cy)).max(1)
    if pixel_offsets.min() < camera.height / 2:
        return apply_random_crop(depth, camera, hands[pixel_offsets.argmin()], rng, probability=0.4)
    return depth


def _make_head_patch(scene: Scene, assets: Assets, rng: np.random.Generator) -> list[PatchRecord]:
    """Return the patch of the scene's first head, or an empty list if that head is unsuitable."""
    center = compute_crop_centers(scene)[0]
    facing_cosine = compute_facing_cosines(scene)[0]
    if not _is_in_range(center) or MAX_NEGATIVE_COSINE < facing_cosine < MIN_POSITIVE_COSINE:
        return []
    depth, part_labels, focal_length, patch_axes = capture_patch(scene, center, PATCH_SIZE, rng)
    camera = Camera.from_focal_length(PATCH_SIZE, PATCH_SIZE, focal_length)
    backdrop_distance = None
    if rng.random() < PATCH_BACKDROP_PROBABILITY:
        backdrop_distance = compute_norm(center) + rng.uniform(0.08, 0.16)
    depth = add_real_faults(depth, part_labels, camera, backdrop_distance, assets, rng)
    depth = _crop_around_head(depth, camera, center @ patch_axes, rng)
    if not is_head_visible(depth, part_labels, camera, center @ patch_axes):
        return []
    origins, rotations = scene.get_face_poses()
    is_face = facing_cosine > MIN_POSITIVE_COSINE
    return [(depth, focal_length, origins[0] @ patch_axes, patch_axes.T @ rotations[0], is_face)]


def _make_negative_patch(
    patch: tuple[np.ndarray, float, np.ndarray],
    center: np.ndarray,
    up: np.ndarray,
    rng: np.random.Generator,
) -> PatchRecord:
    """Make a record without a head from the result of `resample_patch`.

    The record's placeholder pose only gives its crop the center `center` and the direction `up`.
    """
    depth, focal_length, patch_axes = patch
    camera = Camera.from_focal_length(PATCH_SIZE, PATCH_SIZE, focal_length)
    depth = _crop_around_head(depth, camera, center @ patch_axes, rng)
    rotation = make_orthonormal_basis(FRONTAL_ROTATION[:, 0].copy(), up @ patch_axes)
    origin = center @ patch_axes - rotation @ CROP_CENTER_OFFSET
    return depth, focal_length, origin, rotation, False


def _make_detector_frame(
    scene: Scene, assets: Assets, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a detector record: the depth, and each slot's keypoints and visibility."""
    depth, part_labels = scene.capture_depth(FRAME_CAMERA, rng)
    backdrop_distance = rng.uniform(0.5, 2.6) if rng.random() < FRAME_BACKDROP_PROBABILITY else None
    depth = add_real_faults(depth, part_labels, FRAME_CAMERA, backdrop_distance, assets, rng)
    centers = compute_crop_centers(scene)
    if len(centers) == 1:
        is_central = abs(centers[0, :2]).max() < 0.45 * centers[0, 2]
        if is_central:
            depth = _crop_around_head(depth, FRAME_CAMERA, centers[0], rng)
        else:
            depth = _crop_around_hand(depth, FRAME_CAMERA, scene.get_hand_joints(), rng)
    _, rotations = scene.get_face_poses()
    is_facing = compute_facing_cosines(scene) > MIN_POSITIVE_COSINE
    keypoints = np.full((SLOT_COUNT, len(KEYPOINT_OFFSETS), 3), ABSENT_COORDINATE)
    is_visible = np.zeros(SLOT_COUNT, bool)
    for slot, (center, rotation) in enumerate(zip(centers, rotations, strict=True)):
        keypoints[slot] = center + np.outer(KEYPOINT_OFFSETS, rotation[:, 2])
        if is_facing[slot]:
            is_visible[slot] = is_head_visible(depth, part_labels, FRAME_CAMERA, center)
    return depth, keypoints, is_visible
