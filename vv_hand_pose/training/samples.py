"""Training samples from synthetic scenes: patches around hands, and low-resolution frames."""

from collections.abc import Sequence

import numpy as np

from vv_core.camera import Camera
from vv_core.detector import FOCAL_LENGTH, compute_cell_points
from vv_core.geometry import compute_norm
from vv_core.training.detector_frames import (
    ABSENT_COORDINATE,
    FRAME_CAMERA,
    DetectionTarget,
    make_frame_dtype,
)
from vv_hand_pose.skeleton import INDEX_MCP, JOINT_COUNT, LITTLE_MCP, MIDDLE_MCP, RING_MCP, WRIST
from vv_sim import rig
from vv_sim.mesh import Part
from vv_sim.patches import apply_random_crop, capture_patch, compute_visible_area
from vv_sim.scene import Scene
from vv_sim.training_scenes import Assets, add_real_faults, sample_training_scene

Patch = tuple[np.ndarray, float, np.ndarray, int]  # The fields of `make_patch_dtype`.

NO_HAND = -1  # The `side` of a negative patch.
SIDE_INDICES = (rig.RIGHT, rig.LEFT)
MIN_VISIBLE_AREA = 0.002  # Square meters. An open palm has 0.013.
MIN_RANGE = 0.18  # Meters.
MAX_RANGE = 1.65  # Meters.
MIN_VIEWING_COSINE = 0.5  # Patches are taken within 60 degrees of the optical axis.
HAND_DETECTION_TARGET = DetectionTarget(
    bones=[(WRIST, MIDDLE_MCP), (WRIST, INDEX_MCP), (WRIST, RING_MCP), (WRIST, LITTLE_MCP)],
    positive_radius=0.026,
    negative_radius=0.045,
    max_range=MAX_RANGE,
    has_handedness=True,
)

EMPTY_SCENE_PROBABILITY = 0.05  # Probability of a scene without a person.
FRAME_PROBABILITY = 0.45  # Probability that a scene with a person also yields a frame.
NEGATIVE_PATCH_PROBABILITY = 0.3  # Probability that a frame also yields a negative patch.
NEGATIVE_CROP_PROBABILITY = 0.35  # Probability that a negative patch is randomly cropped.
NEGATIVE_EXTENT_STD = 0.03  # Meters. Extent of the region that such a crop is fitted to.

PATCH_BACKDROP_PROBABILITY = 0.15  # Of a real backdrop close behind the hand.
FRAME_BACKDROP_PROBABILITY = 0.35

NEGATIVE_MIN_HAND_DISTANCE = 0.16  # Meters between a random negative and every hand.
BODY_PART_THRESHOLD = 0.35  # A uniform sample below this selects a body part as the negative.
OBJECT_THRESHOLD = 0.8  # Otherwise, one below this selects an object.
DISTRACTOR_RADIUS = 0.1  # Meters around a body part or an object.
DENSITY_RADIUS = 0.15  # Meters within which the neighbors of a point are counted.
# Body parts that resemble a hand. The forearm is listed twice to double its probability.
DISTRACTOR_JOINTS = [rig.HEAD, rig.NECK] + [
    side_start + bone
    for side_start in rig.SIDE_START
    for bone in (rig.FOREARM, rig.FOREARM, rig.FOREARM_TWIST, rig.UPPER_ARM, rig.SHIN, rig.FOOT)
]


def make_patch_dtype(joint_count: int, patch_size: int) -> np.dtype:
    """Make the record type of a patch. The field names are stored in shards.

    Args:
        joint_count: Number of joints.
        patch_size: Width and height of the depth image, in pixels.

    Returns:
        A dtype with `depth` in millimeters, as seen by a camera that points at the hand; that
        camera's `focal` length in pixels; the `joints` in its frame, in meters; and the `side`,
        which is rig.RIGHT, rig.LEFT or NO_HAND.
    """
    return np.dtype(
        [
            ("depth", "u2", (patch_size, patch_size)),
            ("focal", "f4"),
            ("joints", "f4", (joint_count, 3)),
            ("side", "i1"),
        ]
    )


def is_hand_visible(depth: np.ndarray, parts: np.ndarray, side: int, focal_length: float) -> bool:
    """Return True if the hand's visible area exceeds MIN_VISIBLE_AREA.

    Args:
        depth: (H, W) depth in millimeters.
        parts: (H, W) `Part` labels.
        side: rig.RIGHT or rig.LEFT.
        focal_length: In pixels.
    """
    mask = _make_hand_mask(parts, side)
    return compute_visible_area(depth, mask, focal_length) > MIN_VISIBLE_AREA


def generate_samples(
    scene_count: int, seed: Sequence[int], assets: Assets, patch_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Generate training samples from random scenes.

    Args:
        scene_count: Number of scenes.
        seed: Seed of the random number generator.
        assets: Real meshes, backgrounds and finger poses to mix in.
        patch_size: Width and height of each patch, in pixels.

    Returns:
        The pose network's patch records and the detector's frame records.
    """
    rng = np.random.default_rng(seed)
    patches = []
    frames = []
    for _ in range(scene_count):
        without_person = rng.random() < EMPTY_SCENE_PROBABILITY
        scene = sample_training_scene(rng, assets, without_person=without_person)
        hands = scene.get_hand_joints()
        for side, joints in enumerate(hands):
            patch = _capture_hand_patch(scene, joints, side, patch_size, assets, rng)
            if patch is not None:
                patches.append(patch)
        if scene.person is None or rng.random() < FRAME_PROBABILITY:
            depth, parts = scene.capture_depth(FRAME_CAMERA, rng)
            if rng.random() < NEGATIVE_PATCH_PROBABILITY:
                center = _sample_negative_center(scene, depth, rng)
                if center is not None:
                    patches.append(_capture_negative_patch(scene, center, patch_size, assets, rng))
            backdrop_distance = None
            if rng.random() < FRAME_BACKDROP_PROBABILITY or (
                scene.hands_only and rng.random() < 0.3
            ):
                backdrop_distance = rng.uniform(0.35, 1.8)
            depth = add_real_faults(depth, parts, FRAME_CAMERA, backdrop_distance, assets, rng)
            frames.append(_make_frame_record(depth, parts, hands, rng))
    return (
        np.array(patches, make_patch_dtype(JOINT_COUNT, patch_size)),
        np.array(frames, make_frame_dtype(len(SIDE_INDICES), JOINT_COUNT)),
    )


def make_negative_patch(
    patch: tuple[np.ndarray, float, np.ndarray],
    center: np.ndarray,
    direction: np.ndarray,
    rng: np.random.Generator,
) -> Patch:
    """Make a record without a hand. Its placeholder joints only position and orient its crop.

    It is randomly cropped like a hand patch; otherwise a cropped edge would indicate a hand.

    Args:
        patch: Depth, focal length and axes, as `resample_patch` returns them.
        center: (3,) center of the crop in the frame's optical frame, in meters.
        direction: (3,) up direction of the crop there, in meters; zero for a random one.
        rng: The random number generator.
    """
    depth, focal_length, axes = patch
    joints = np.tile(center, (JOINT_COUNT, 1))
    joints[WRIST] -= direction / 2
    joints[MIDDLE_MCP] += direction / 2
    extent_points = center @ axes + rng.normal(0, NEGATIVE_EXTENT_STD, (4, 3))
    camera = Camera.from_focal_length(len(depth), len(depth), focal_length)
    depth = apply_random_crop(
        depth, camera, extent_points, rng, probability=NEGATIVE_CROP_PROBABILITY
    )
    return depth, focal_length, joints @ axes, NO_HAND


def _make_hand_mask(parts: np.ndarray, side: int) -> np.ndarray:
    """Return the (H, W) mask of one hand in an image of `Part` labels."""
    return parts == Part.RIGHT_HAND.value + side


def _capture_hand_patch(
    scene: Scene,
    joints: np.ndarray,
    side: int,
    patch_size: int,
    assets: Assets,
    rng: np.random.Generator,
) -> Patch | None:
    """Return the patch of the hand with these joints, or None if it is out of range or hidden."""
    center = joints.mean(0)
    distance = compute_norm(center)
    if not (MIN_RANGE < distance < MAX_RANGE and center[2] > MIN_VIEWING_COSINE * distance):
        return None
    depth, parts, focal_length, axes = capture_patch(scene, center, patch_size, rng)
    patch_joints = joints @ axes
    camera = Camera.from_focal_length(patch_size, patch_size, focal_length)
    backdrop_distance = None
    if rng.random() < PATCH_BACKDROP_PROBABILITY:
        backdrop_distance = distance + rng.uniform(0.04, 0.16)
    depth = add_real_faults(depth, parts, camera, backdrop_distance, assets, rng)
    depth = apply_random_crop(depth, camera, patch_joints, rng)
    if not is_hand_visible(depth, parts, side, focal_length):
        return None
    return depth, focal_length, patch_joints, side


def _make_frame_record(
    depth: np.ndarray, parts: np.ndarray, hands: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[bool]]:
    """Randomly crop a frame around its largest hand; return the fields of `make_frame_dtype`."""
    if len(hands):
        largest_side = np.argmax([_make_hand_mask(parts, side).sum() for side in SIDE_INDICES])
        depth = apply_random_crop(depth, FRAME_CAMERA, hands[largest_side], rng)
    else:
        hands = np.full((len(SIDE_INDICES), JOINT_COUNT, 3), ABSENT_COORDINATE)
    is_visible = [is_hand_visible(depth, parts, side, FOCAL_LENGTH) for side in SIDE_INDICES]
    return depth, hands, is_visible


def _capture_negative_patch(
    scene: Scene, center: np.ndarray, patch_size: int, assets: Assets, rng: np.random.Generator
) -> Patch:
    """Capture a patch without a hand around the (3,) `center`, in the optical frame."""
    depth, parts, focal_length, axes = capture_patch(scene, center, patch_size, rng)
    camera = Camera.from_focal_length(patch_size, patch_size, focal_length)
    depth = add_real_faults(depth, parts, camera, None, assets, rng)
    return make_negative_patch((depth, focal_length, axes), center, np.zeros(3), rng)


def _sample_negative_center(
    scene: Scene, depth: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Sample a position without a hand: on a body part, an object or an isolated surface.

    Args:
        scene: The scene.
        depth: Its depth image from FRAME_CAMERA, in millimeters.
        rng: The random number generator.

    Returns:
        (3,) position in the optical frame, in meters, or None if no surface is in range.
    """
    points = compute_cell_points(depth[None].astype(np.float32) / 1000, FRAME_CAMERA).reshape(-1, 3)
    points = points[(points[:, 2] > MIN_RANGE) & (points[:, 2] < MAX_RANGE)]
    for joints in scene.get_hand_joints():
        hand_distances = np.linalg.norm(points - joints.mean(0), axis=1)
        points = points[hand_distances > NEGATIVE_MIN_HAND_DISTANCE]
    category_sample = rng.random()
    if not len(points):
        return None

    if category_sample < OBJECT_THRESHOLD:
        if scene.person is not None and category_sample < BODY_PART_THRESHOLD:
            world_positions = scene.person.joints[DISTRACTOR_JOINTS]
        else:
            world_positions = np.array([mesh.vertices[::7].mean(0) for mesh in scene.meshes])
        positions = (world_positions - scene.camera_position) @ scene.camera_axes
        distances = np.linalg.norm(points - positions[:, None], axis=2)
        visible_indices = np.flatnonzero(distances.min(1) < DISTRACTOR_RADIUS)
        if len(visible_indices):
            points = points[distances[rng.choice(visible_indices)] < DISTRACTOR_RADIUS]
            # Halfway between a random point and the centroid, and 1 cm behind the surface.
            return points[rng.integers(len(points))] / 2 + points.mean(0) / 2 + (0, 0, 0.01)

    # Of six random points, choose the one with the least surface area around it.
    candidates = points[rng.integers(len(points), size=6)]
    neighbor_counts = (np.linalg.norm(points - candidates[:, None], axis=2) < DENSITY_RADIUS).sum(1)
    surface_areas = neighbor_counts * candidates[:, 2] ** 2
    return candidates[surface_areas.argmin()].astype(float)
