"""Small depth images around one point of a scene, as training samples store them."""

import numpy as np

from vv_core.camera import Camera
from vv_core.geometry import compute_norm, make_look_at_rotation
from vv_sim.scene import Scene

PATCH_SPAN = 0.336  # Minimum width of a patch at the distance of its center, in meters.
MAX_PATCH_DEPTH = 30  # Meters. Keeps millimeters within int16.


def compute_visible_area(depth: np.ndarray, mask: np.ndarray, focal_length: float) -> float:
    """Compute the camera-facing area of the masked pixels that have valid depth.

    Args:
        depth: (H, W) depth in millimeters; 0 is invalid.
        mask: (H, W) bool.
        focal_length: In pixels.

    Returns:
        The area in square meters.
    """
    return float(np.square(depth[mask] / (1000 * focal_length)).sum())


def capture_patch(
    scene: Scene, center: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """Rotate the scene's camera towards `center` and capture a square patch.

    Args:
        scene: The scene to capture.
        center: (3,) point in the scene's camera frame, in meters.
        size: Width and height of the patch, in pixels.
        rng: Source of sensor noise.

    Returns:
        (size, size) uint16 depth in millimeters, (size, size) `Part` labels, the focal length in
        pixels, and the (3, 3) axes of the patch camera in the scene's camera frame.
    """
    focal_length = min(compute_norm(center) * size / PATCH_SPAN, scene.sensor.focal_length)
    axes = make_look_at_rotation(center, np.array([0.0, -1.0, 0.0]))
    camera = Camera.from_focal_length(size, size, focal_length)
    depth, parts = scene.capture_depth(camera, rng, scene.camera_axes @ axes)
    return depth, parts, focal_length, axes


def resample_patch(
    depth: np.ndarray, camera: Camera, center: np.ndarray, size: int
) -> tuple[np.ndarray, float, np.ndarray]:
    """Resample an existing (H, W) image of millimeters as `capture_patch` would capture it.

    Returns:
        (size, size) uint16 millimeters, the focal length in pixels, and the patch camera's axes.
    """
    focal_length = compute_norm(center) * size / PATCH_SPAN
    axes = make_look_at_rotation(center, np.array([0.0, -1.0, 0.0]))
    patch = camera.resample(depth, Camera.from_focal_length(size, size, focal_length), axes)
    return np.rint(1000 * patch.clip(0, MAX_PATCH_DEPTH)).astype(np.uint16), focal_length, axes


def apply_random_crop(
    depth: np.ndarray,
    camera: Camera,
    joints: np.ndarray,
    rng: np.random.Generator,
    probability: float = 0.17,
) -> np.ndarray:
    """Randomly keep only a box around the joints, or truncate one side as an image border does.

    Args:
        depth: (H, W) depth image.
        camera: Intrinsics of `depth`.
        joints: (N, 3) points in the camera frame, in meters.
        rng: Source of randomness.
        probability: Probability of cropping.

    Returns:
        `depth` itself, or an (H, W) copy that is 0 outside the crop.
    """
    selector = rng.random() / probability
    if selector > 1 or joints[:, 2].min() < 0.1:
        return depth
    pixels = camera.project(joints)
    pixels_per_meter = camera.fx / joints[:, 2].mean()
    margins = rng.uniform(0.002, 0.05, 4)  # Left, top, right and bottom, in meters.
    if selector > 0.65:
        margins[:] = 9  # Beyond the image.
        margin = rng.uniform(-0.06, 0.03)
        margins[rng.integers(4)] = margin
    left, top = (pixels.min(0) - margins[:2] * pixels_per_meter).clip(0).astype(int)
    right, bottom = (pixels.max(0) + margins[2:] * pixels_per_meter + 1.5).clip(0).astype(int)
    cropped = np.zeros_like(depth)
    cropped[top:bottom, left:right] = depth[top:bottom, left:right]
    return cropped
