"""`vv eval shape`: intersection over union (IoU) of the model and of simpler baselines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from recon3d import features, fusion
from recon3d.crops import Crop
from recon3d.reconstructor import Reconstructor
from recon3d.settings import ShapeSettings
from recon3d.shape import GRID_SHAPE, GRID_SIZE, UNIT_BOX, Box
from recon3d.training import datasets, objects, open3d_baseline
from recon3d.training.samples import Example, InputMode, generate_example, render_depth_views
from recon3d.view_files import open_views
from vv_core.errors import InputError
from vv_sim.things import generate_object
from vv_sim.turntable import Turntable, make_orbit_pose, normalize_object
from vv_sim.voxels import voxelize

EVALUATION_SEED = 9
DEFAULT_VIEW_COUNT = 5
SURFACE_MARGIN = 0.5  # Voxels; a baseline's voxel is occupied this far outside its surface.
MEAN_SHAPE_OBJECT_COUNT = 200
MEAN_SHAPE_THRESHOLDS = (0.15, 0.2, 0.25, 0.3, 0.35, 0.4)
UNPOSED_OBJECT_COUNT = 300
UNPOSED_IMAGE_SIZE = 128  # Pixels.
DEPTH_OBJECT_COUNT = 40  # Generated objects, if no meshes are given.
DEPTH_OBJECT_SIZE = 0.2  # Meters.
DEPTH_IMAGE_SIZE = 256  # Pixels.
DEPTH_POSE_COUNT = 20
AZIMUTH_STEP = 2.4  # Radians; the golden angle, which spreads any number of views evenly.


def compute_iou(
    prediction: np.ndarray, ground_truth: np.ndarray, *, best_rotation: bool = False
) -> float:
    """Compute the intersection over union of two occupancy grids.

    Args:
        prediction: (32, 32, 32) boolean grid, indexed x, y, z.
        ground_truth: A grid of the same shape.
        best_rotation: Return the highest IoU over four quarter turns of `prediction` about z.

    Returns:
        The IoU, from 0 to 1; 0 if both grids are empty.
    """
    ious = []
    for quarter_turn_count in range(4 if best_rotation else 1):
        rotated = np.rot90(prediction, quarter_turn_count)
        union_count = max((rotated | ground_truth).sum(), 1)
        ious.append(float((rotated & ground_truth).sum() / union_count))
    return max(ious)


@cache
def compute_mean_shape() -> np.ndarray:
    """Return the mean (32, 32, 32) occupancy of generated furniture, at its best threshold."""
    rng = np.random.default_rng(0)
    occupancies = []
    for _ in range(MEAN_SHAPE_OBJECT_COUNT):
        colored_mesh = normalize_object(generate_object(rng, handheld=False), np.eye(3), 1)
        occupancies.append(voxelize(colored_mesh.mesh, UNIT_BOX.origin, 1, GRID_SIZE))
    mean_occupancy = np.array(occupancies).mean(0)
    return max(
        (mean_occupancy > threshold for threshold in MEAN_SHAPE_THRESHOLDS),
        key=lambda candidate: sum(compute_iou(candidate, occupancy) for occupancy in occupancies),
    )


def evaluate_examples(examples: Iterable[Example], settings: ShapeSettings) -> dict[str, float]:
    """Reconstruct each example and compare the result with its ground truth.

    Args:
        examples: The objects to evaluate.
        settings: The reconstructor's settings.

    Returns:
        `objects`, the number of examples; `iou`, the model's mean IoU; and the mean IoU of each
        baseline that applies, under its name.
    """
    reconstructor = Reconstructor(**asdict(settings))
    ious_by_name = defaultdict(list)
    for example in tqdm(examples, disable=None):
        box = example.box
        crops = [reconstructor.crop_view(view, box) for view in example.views]
        shape = reconstructor.reconstruct_crops(crops, box)
        for name, occupancy in {"iou": shape.occupancy, **_run_baselines(crops, box)}.items():
            iou = compute_iou(occupancy, example.occupancy, best_rotation=box is None)
            ious_by_name[name].append(iou)
    mean_ious = {name: round(float(np.mean(ious)), 3) for name, ious in ious_by_name.items()}
    return {"objects": len(ious_by_name["iou"]), **mean_ious}


def _run_baselines(crops: Sequence[Crop], box: Box | None) -> dict[str, np.ndarray]:
    """Return the occupancy grid of each baseline that applies to the crops, by its public name."""
    if box is None:
        return {"mean_shape": compute_mean_shape()}
    projections = [features.back_project_crop(crop, box) for crop in crops]
    visual_hull = np.all(
        [projection.silhouette_distances > -SURFACE_MARGIN for projection in projections], 0
    )
    baselines = {"carving": visual_hull}
    if any(crop.depth is not None for crop in crops) and open3d_baseline.load_open3d():
        tsdf, observation_counts = open3d_baseline.fuse_depth(crops, box)
        # Unobserved voxels have a TSDF of 0, so they are included.
        is_not_free = tsdf < SURFACE_MARGIN / fusion.TRUNCATION_DISTANCE
        baselines["open3d"] = is_not_free & (observation_counts > 0)
        baselines["open3d_unseen_solid_carved"] = is_not_free & visual_hull
    return baselines


def read_directory_examples(
    directories: Sequence[str], view_count: int, *, poses: bool
) -> Iterator[Example]:
    """Read labeled views directories.

    Args:
        directories: Views directories whose `labels.npz` contains `occupancy`.
        view_count: The number of views to read from each; 0 reads all.
        poses: False ignores the poses and the depth.

    Yields:
        One example per directory.

    Raises:
        InputError: If a directory is invalid, or its `occupancy` is missing or has another shape.
    """
    for directory in directories:
        views, box = open_views(directory, view_count, poses=poses)
        with np.load(Path(directory) / "labels.npz") as labels:
            occupancy = labels.get("occupancy")
        if np.shape(occupancy) != GRID_SHAPE:
            found = "is missing" if occupancy is None else f"has shape {occupancy.shape}"
            raise InputError(
                f"`occupancy` in labels.npz of {directory} {found}; expected shape {GRID_SHAPE}"
            )
        yield Example(views, box, occupancy > 0)


def read_benchmark_examples(
    dataset_name: str, directory: Path, view_count: int
) -> Iterator[Example]:
    """Read the test split of a published dataset.

    Args:
        dataset_name: "shapenet" or "pix3d".
        directory: The dataset's root.
        view_count: The maximum number of views per object; 0 means DEFAULT_VIEW_COUNT.

    Yields:
        One unposed example per item.
    """
    for item in datasets.list_items(dataset_name, directory, test_split=True):
        yield item.read_example(range(len(item.image_files))[: view_count or DEFAULT_VIEW_COUNT])


def generate_unposed_examples(view_count: int) -> Iterator[Example]:
    """Yield unseen generated objects, each in 1 to 4 unposed views; `view_count` > 0 caps that."""
    for index in range(UNPOSED_OBJECT_COUNT):
        rng = np.random.default_rng([EVALUATION_SEED, EVALUATION_SEED, index])
        example = generate_example((), (), UNPOSED_IMAGE_SIZE, rng, InputMode.UNPOSED)
        yield Example(example.views[: view_count or None], None, example.occupancy)


def generate_depth_examples(mesh_file: str, view_count: int) -> Iterator[Example]:
    """Render objects on a table with noisy depth and poses, and without masks.

    Args:
        mesh_file: An .npz file of meshes, whose held-out ones are used; "" generates objects.
        view_count: Views per object, at most DEPTH_POSE_COUNT; 0 means DEFAULT_VIEW_COUNT.

    Yields:
        One example per object, in a box that fits it exactly.
    """
    colored_meshes = objects.read_meshes(mesh_file, held_out=True)
    if not colored_meshes:
        rng = np.random.default_rng(EVALUATION_SEED)
        colored_meshes = [
            normalize_object(generate_object(rng, handheld=True), np.eye(3), DEPTH_OBJECT_SIZE)
            for _ in range(DEPTH_OBJECT_COUNT)
        ]
    for index, colored_mesh in enumerate(colored_meshes):
        rng = np.random.default_rng([EVALUATION_SEED, index])
        box = Box.from_center(np.zeros(3), float(np.ptp(colored_mesh.mesh.vertices, axis=0).max()))
        centered_mesh = normalize_object(colored_mesh, np.eye(3), box.size)
        azimuths = rng.uniform(0, 7) + AZIMUTH_STEP * np.arange(DEPTH_POSE_COUNT)
        elevations = rng.uniform(0.35, 1.05, DEPTH_POSE_COUNT)
        distances = rng.uniform(0.35, 0.65, DEPTH_POSE_COUNT) + box.size
        poses = [
            make_orbit_pose(box.center, azimuth, elevation, distance)
            for azimuth, elevation, distance in zip(azimuths, elevations, distances, strict=True)
        ]
        views = render_depth_views(
            Turntable(centered_mesh, has_table=True),
            box,
            poses[: view_count or DEFAULT_VIEW_COUNT],
            noise_level=1,
            rng=rng,
            include_masks=False,
            image_size=DEPTH_IMAGE_SIZE,
        )
        yield Example(views, box, voxelize(centered_mesh.mesh, box.origin, box.size, GRID_SIZE))
