"""Synthetic examples: rendered views with mask, pose and depth noise, and ground-truth voxels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from recon3d.crops import make_crop_camera
from recon3d.shape import GRID_SIZE, Box
from recon3d.views import View
from vv_core.camera import Camera
from vv_core.geometry import make_axis_rotation, make_transform
from vv_sim.sensors import Sensor
from vv_sim.things import ColoredMesh, generate_object, sample_palette
from vv_sim.turntable import Turntable, make_orbit_pose, normalize_object
from vv_sim.voxels import voxelize

Choice = TypeVar("Choice")


class InputMode(Enum):
    """What an example's views provide. Each value is the mode's key in the training log."""

    UNPOSED = "photos"  # Color and masks.
    POSED = "poses"  # Color, masks and poses.
    DEPTH = "depth"  # Color, poses and depth, and sometimes masks.


class ObjectSource(Enum):
    """Where an example's mesh comes from."""

    SCANNED = auto()
    LIBRARY_FURNITURE = auto()
    GENERATED_FURNITURE = auto()
    GENERATED_HANDHELD = auto()


# Relative sampling weights. The order of the entries determines what a seed generates.
INPUT_MODE_WEIGHTS = {InputMode.UNPOSED: 0.2, InputMode.POSED: 0.45, InputMode.DEPTH: 0.35}
OBJECT_SOURCE_WEIGHTS = {
    InputMode.UNPOSED: dict(zip(ObjectSource, (4, 14, 76, 6), strict=True)),
    InputMode.POSED: dict(zip(ObjectSource, (22, 14, 36, 28), strict=True)),
    InputMode.DEPTH: dict(zip(ObjectSource, (66, 8, 4, 22), strict=True)),
}
VIEW_COUNT_WEIGHTS = {1: 20, 2: 12, 3: 16, 4: 12, 5: 30, 8: 7, 16: 3}
MAX_UNPOSED_VIEW_COUNT = 4

RECOLOR_PROBABILITY = 0.3
TIP_OVER_PROBABILITY = 0.2  # That a handheld object lies on its side or upside down.
LOOSE_BOX_PROBABILITY = 0.25  # That the box is larger than the object, and off center.
TABLE_PROBABILITY = 0.85  # In examples with depth.
DEPTH_MASK_PROBABILITY = 0.3  # That an example with depth also has masks.
COLOR_NOISE_PROBABILITY = 0.35  # That an example without depth has noisy masks and poses.


@dataclass(frozen=True)
class Example:
    """One object's views and ground truth.

    Attributes:
        views: The views.
        box: The bounding volume; None if the poses must not be used.
        occupancy: (32, 32, 32) boolean ground truth, indexed x, y, z, with z up.
    """

    views: list[View]
    box: Box | None
    occupancy: np.ndarray


ExampleSampler = Callable[[np.random.Generator], Example]


def generate_example(
    scanned_meshes: Sequence[ColoredMesh],
    furniture_meshes: Sequence[ColoredMesh],
    image_size: int,
    rng: np.random.Generator,
    input_mode: InputMode | None = None,
) -> Example:
    """Sample an object, a bounding volume and camera poses, and render the views.

    Args:
        scanned_meshes: Handheld objects. If empty, generated objects take their place.
        furniture_meshes: Library furniture. If empty, generated furniture takes its place.
        image_size: Width and height of the views, in pixels.
        rng: The random number generator.
        input_mode: What the views provide; None samples it from INPUT_MODE_WEIGHTS.

    Returns:
        The example.
    """
    input_mode = input_mode or _sample_weighted(INPUT_MODE_WEIGHTS, rng)
    has_poses = input_mode is not InputMode.UNPOSED
    has_depth = input_mode is InputMode.DEPTH

    source = _sample_weighted(OBJECT_SOURCE_WEIGHTS[input_mode], rng)
    is_furniture = source in (ObjectSource.LIBRARY_FURNITURE, ObjectSource.GENERATED_FURNITURE)
    meshes_by_source = {
        ObjectSource.SCANNED: scanned_meshes,
        ObjectSource.LIBRARY_FURNITURE: furniture_meshes,
    }
    source_meshes = meshes_by_source.get(source)
    if source_meshes:
        colored_mesh = source_meshes[int(rng.integers(len(source_meshes)))]
    else:
        colored_mesh = generate_object(rng, handheld=not is_furniture)
    if source is ObjectSource.LIBRARY_FURNITURE or rng.random() < RECOLOR_PROBABILITY:
        colored_mesh = ColoredMesh(colored_mesh.mesh, sample_palette(rng))
    colored_mesh, box = _place_object(colored_mesh, is_furniture, has_poses, rng)

    view_count = _sample_weighted(VIEW_COUNT_WEIGHTS, rng)
    if not has_poses:
        view_count = min(view_count, MAX_UNPOSED_VIEW_COUNT)
    poses = _sample_camera_poses(view_count, box, is_furniture, has_depth, rng)
    if has_depth:
        scene = Turntable(colored_mesh, has_table=rng.random() < TABLE_PROBABILITY)
        include_masks = rng.random() < DEPTH_MASK_PROBABILITY
        noise_level = rng.random() * 1.5
        views = render_depth_views(
            scene, box, poses, noise_level, rng, include_masks=include_masks, image_size=image_size
        )
    else:
        noise_level = rng.exponential(0.8)
        if rng.random() >= COLOR_NOISE_PROBABILITY:
            noise_level = 0.0
        views = [
            _render_color_view(colored_mesh, box, pose, noise_level, image_size, rng)
            for pose in poses
        ]
    occupancy = voxelize(colored_mesh.mesh, box.origin, box.size, GRID_SIZE)
    return Example(views, box if has_poses else None, occupancy)


def _sample_weighted(weights: Mapping[Choice, float], rng: np.random.Generator) -> Choice:
    """Sample a key of `weights` with a probability proportional to its value."""
    probabilities = np.divide(list(weights.values()), sum(weights.values()))
    return list(weights)[int(rng.choice(len(weights), p=probabilities))]


def _place_object(
    colored_mesh: ColoredMesh, is_furniture: bool, has_poses: bool, rng: np.random.Generator
) -> tuple[ColoredMesh, Box]:
    """Randomly stretch, mirror and scale an object at the origin, and sample its box.

    Without poses the object keeps its canonical orientation and fills the box, because the
    network could infer neither from the images.
    """
    axis_scales = rng.normal(1, 0.09, 3)
    mirror_sign = float(rng.choice([-1, 1]))
    linear_transform = np.diag(axis_scales * (mirror_sign, 1, 1))
    object_size = rng.uniform(0.08, 0.35)  # Meters.
    if has_poses:
        if not is_furniture and rng.random() < TIP_OVER_PROBABILITY:
            horizontal_axis = int(rng.integers(2))
            tip_angle = np.pi / 2 * rng.integers(1, 4)
            linear_transform = make_axis_rotation(horizontal_axis, tip_angle) @ linear_transform
        yaw_offset = rng.uniform(0, 7)
        unaligned_probability = 0.15 if is_furniture else 0.3
        if rng.random() >= unaligned_probability:
            yaw_offset = 0.0
        yaw = np.pi / 2 * rng.integers(4) + yaw_offset
        linear_transform = make_axis_rotation(2, yaw) @ linear_transform
    colored_mesh = normalize_object(colored_mesh, linear_transform, object_size)

    if has_poses and rng.random() < LOOSE_BOX_PROBABILITY:
        box_size = object_size * rng.uniform(1.05, 2)
        margins = (box_size - np.ptp(colored_mesh.mesh.vertices, axis=0)) / 2
        box_center = margins * rng.uniform((-0.7, -0.7, -0.3), (0.7, 0.7, 1))
        return colored_mesh, Box.from_center(box_center, box_size)
    return colored_mesh, Box.from_center(np.zeros(3), object_size)


def _sample_camera_poses(
    view_count: int, box: Box, is_furniture: bool, has_depth: bool, rng: np.random.Generator
) -> list[np.ndarray]:
    """Sample (4, 4) poses that face the box's center, from all around it or from one side."""
    mean_azimuth = rng.uniform(0, 7)
    azimuth_offsets = rng.uniform(-1, 1, view_count)
    azimuth_half_range = rng.choice([0.8, 1.6, np.pi, np.pi, np.pi])
    azimuths = mean_azimuth + azimuth_offsets * azimuth_half_range
    if is_furniture and rng.random() < 0.7:  # Viewpoints like those of ShapeNet's renders.
        elevations = rng.uniform(0.35, 0.6, view_count)
        relative_distance = rng.uniform(1.5, 2.6)  # Box sides.
    else:
        min_elevation = 0.25 if has_depth or rng.random() < 0.8 else -0.3
        elevations = rng.uniform(min_elevation, 1.25, view_count)
        relative_distance = max(rng.uniform(0.35, 1.0) / box.size, 1.4)
    distances = box.size * relative_distance * rng.uniform(0.85, 1.15, view_count)
    return [
        make_orbit_pose(box.center, azimuth, elevation, distance)
        for azimuth, elevation, distance in zip(azimuths, elevations, distances, strict=True)
    ]


def _make_framing_camera(box: Box, pose: np.ndarray, image_size: int) -> Camera:
    """Create a camera at `pose` whose field of view just contains the box."""
    distance = float(np.linalg.norm(pose[:3, 3] - box.center))
    return make_crop_camera(distance / box.size, image_size)


def _perturb_pose(
    pose: np.ndarray, rotation_std_deg: float, translation_std: float, rng: np.random.Generator
) -> np.ndarray:
    """Add per-axis Gaussian noise, in degrees and meters, about the object at the origin."""
    rotation = Rotation.from_rotvec(rng.normal(0, rotation_std_deg, 3), degrees=True).as_matrix()
    return make_transform(rotation, rng.normal(0, translation_std, 3)) @ pose


def _render_color_view(
    colored_mesh: ColoredMesh,
    box: Box,
    pose: np.ndarray,
    noise_level: float,
    image_size: int,
    rng: np.random.Generator,
) -> View:
    """Render a blurred color image, with mask and pose errors proportional to `noise_level`."""
    camera = _make_framing_camera(box, pose, image_size)
    rgb, mask, _ = Turntable(colored_mesh).render_rgbd(camera, pose, rng)
    if noise_level:
        # Thresholding the blurred mask at a smoothly varying level displaces its edge.
        threshold_noise = cv2.resize(rng.normal(0, 0.12 * noise_level, (12, 12)), mask.shape)
        threshold_noise = threshold_noise + rng.normal(0, 0.1)
        blurred_mask = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.5 + noise_level / 2)
        mask = blurred_mask > 0.5 + threshold_noise.clip(-0.4, 0.4)
    rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.3, 1.2))
    noisy_pose = _perturb_pose(pose, 0.6 * noise_level, 0.008 * noise_level * box.size, rng)
    return View(rgb, camera, noisy_pose, mask.astype(np.uint8) * np.uint8(255))


def render_depth_views(
    scene: Turntable,
    box: Box,
    poses: Sequence[np.ndarray],
    noise_level: float,
    rng: np.random.Generator,
    *,
    include_masks: bool,
    image_size: int,
) -> list[View]:
    """Render RGB-D views with one randomly sampled depth sensor.

    Args:
        scene: The object, with or without a table.
        box: The bounding volume, which each view frames.
        poses: The true (4, 4) transforms from the optical frame to the world frame, in meters.
        noise_level: Scale of the pose noise; 1 is a standard deviation of 0.5 degrees and 2 mm
            per axis.
        rng: The random number generator.
        include_masks: Whether the views get exact object masks.
        image_size: Width and height of the views, in pixels.

    Returns:
        One view per pose, with noisy depth and a noisy pose.
    """
    sensor = Sensor.sample(rng)
    views = []
    for pose in poses:
        camera = _make_framing_camera(box, pose, image_size)
        rgb, mask, exact_depth = scene.render_rgbd(camera, pose, rng)
        depth = sensor.measure_depth(exact_depth, np.zeros_like(mask), camera.fx, rng)
        noisy_pose = _perturb_pose(pose, 0.5 * noise_level, 0.002 * noise_level, rng)
        views.append(View(rgb, camera, noisy_pose, mask if include_masks else None, depth))
    return views
