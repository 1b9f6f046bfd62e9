"""`vv eval objects`: the F-score of each true object's best-matching mesh, and two baselines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from recon3d.scene.range_image import make_range_image, transform_points
from recon3d.scene.scanner import ObjectScanner
from recon3d.settings import ObjectSettings
from recon3d.training import objects
from recon3d.view_files import open_views
from recon3d.views import View
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.geometry import make_transform
from vv_sim.sensors import Sensor
from vv_sim.tabletop import arrange_objects, sample_arc_poses
from vv_sim.things import generate_object
from vv_sim.turntable import normalize_object

MATCH_DISTANCE = 0.01  # Meters.
SAMPLE_COUNT = 5000  # Points on each surface.
MIN_MATCH_SCORE = 0.25  # A true object whose best F-score is lower counts as missed.
SEGMENTATION_DISTANCE = 0.006  # Meters from a true surface within which a point belongs to it.
MIN_BASELINE_HEIGHT = 0.004  # Meters; lower points belong to the table.
MIN_BASELINE_POINT_COUNT = 10
LABEL_NAMES = ("vertices", "faces", "vertex_offsets", "face_offsets")

SIMULATION_SEED = 11
SIMULATED_SCENE_COUNT = 8
SIMULATED_OBJECT_COUNT = 5
SIMULATED_VIEW_COUNT = 10
SIMULATED_SIZE_RANGE = (0.08, 0.2)  # Meters.
SIMULATED_CAMERA = Camera.from_focal_length(640, 480, 580)


@dataclass(frozen=True)
class LabeledScene:
    """Posed views of a table at z = 0, and the true mesh of each object in the world frame."""

    views: list[View]
    meshes: list[trimesh.Trimesh]


def compute_f_score(points: np.ndarray, true_points: np.ndarray) -> float:
    """Return the harmonic mean of precision and recall at MATCH_DISTANCE for two (N, 3) sets."""
    precision, recall = (
        np.isfinite(KDTree(targets).query(sources, distance_upper_bound=MATCH_DISTANCE)[0]).mean()
        for sources, targets in ((points, true_points), (true_points, points))
    )
    return float(2 * precision * recall / max(precision + recall, 1e-9))


def sample_surface(mesh: trimesh.Trimesh, count: int = SAMPLE_COUNT) -> np.ndarray:
    """Return (count, 3) points that are uniformly distributed on a mesh, always the same."""
    return trimesh.sample.sample_surface(mesh, count, seed=0)[0]


def score_meshes(
    meshes: Sequence[trimesh.Trimesh], true_meshes: Sequence[trimesh.Trimesh]
) -> np.ndarray:
    """Return the (true objects, reported objects) matrix of F-scores."""
    scores = np.zeros((len(true_meshes), len(meshes)))
    samples = [sample_surface(mesh) for mesh in meshes]
    for row, true_points in enumerate(map(sample_surface, true_meshes)):
        lower, upper = true_points.min(0) - MATCH_DISTANCE, true_points.max(0) + MATCH_DISTANCE
        for column, points in enumerate(samples):
            if (points.max(0) > lower).all() and (points.min(0) < upper).all():
                scores[row, column] = compute_f_score(points, true_points)
    return scores


def evaluate_scenes(scenes: Iterable[LabeledScene], settings: ObjectSettings) -> dict[str, float]:
    """Scan each scene, and compare the result with its true meshes.

    Returns:
        `objects`, the number of true objects; their mean `f_score`; `missed_objects`;
        `false_objects`, the reported meshes that are no found object's best match; and the mean
        F-scores of the baselines `measured_points` and `convex_hull`.
    """
    scanner = ObjectScanner(**asdict(settings))
    scores_by_name: dict[str, list[float]] = defaultdict(list)
    false_count = 0
    for scene in tqdm(scenes, disable=None):
        scanner.reset()
        for view in scene.views:
            scanner.add_view(view)
        meshes = [scene_object.mesh() for scene_object in scanner.complete_objects()]
        scores = score_meshes(meshes, scene.meshes)
        scores_by_name["f_score"] += scores.max(1, initial=0).tolist()
        matches = {row.argmax() for row in scores if row.max(initial=0) >= MIN_MATCH_SCORE}
        false_count += len(meshes) - len(matches)
        for points_score, hull_score in _score_baselines(scene):
            scores_by_name["measured_points"].append(points_score)
            scores_by_name["convex_hull"].append(hull_score)
    return {
        "objects": len(scores_by_name["f_score"]),
        **{name: round(float(np.mean(scores)), 3) for name, scores in scores_by_name.items()},
        "missed_objects": sum(score < MIN_MATCH_SCORE for score in scores_by_name["f_score"]),
        "false_objects": false_count,
    }


def _score_baselines(scene: LabeledScene) -> Iterator[tuple[float, float]]:
    """Yield each object's F-scores for its truly segmented points, and for their convex hull."""
    clouds = []
    for view in scene.views:
        image, pose = make_range_image(view)
        clouds.append(transform_points(pose, image.camera.unproject(image.depth)[image.depth > 0]))
    points = np.concatenate(clouds)
    points = points[points[:, 2] > MIN_BASELINE_HEIGHT]
    distances = np.array(
        [
            KDTree(sample_surface(mesh, 4 * SAMPLE_COUNT)).query(
                points, distance_upper_bound=SEGMENTATION_DISTANCE
            )[0]
            for mesh in scene.meshes
        ]
    )
    for object_distances, mesh in zip(distances, scene.meshes, strict=True):
        own_points = points[np.isfinite(object_distances) & (object_distances == distances.min(0))]
        if len(own_points) < MIN_BASELINE_POINT_COUNT:
            yield 0.0, 0.0
            continue
        corners = np.r_[own_points, own_points * (1, 1, 0) + (0, 0, mesh.bounds[0, 2])]
        hull = trimesh.Trimesh(corners, ConvexHull(corners).simplices, process=False)
        true_points = sample_surface(mesh)
        yield (
            compute_f_score(own_points, true_points),
            compute_f_score(sample_surface(hull), true_points),
        )


def read_labeled_scenes(directories: Sequence[str], view_count: int) -> Iterator[LabeledScene]:
    """Read the first `view_count` views (0 for all) and the true meshes of each views directory.

    Raises:
        InputError: If a directory is invalid, or its `labels.npz` has no meshes.
    """
    for directory in directories:
        views, _ = open_views(directory, view_count)
        with np.load(Path(directory).expanduser() / "labels.npz") as labels:
            missing_names = [name for name in LABEL_NAMES if name not in labels]
            if missing_names:
                raise InputError(f"labels.npz of {directory} lacks {', '.join(missing_names)}")
            vertices = np.split(labels["vertices"], labels["vertex_offsets"][1:-1])
            faces = np.split(labels["faces"], labels["face_offsets"][1:-1])
        meshes = [
            trimesh.Trimesh(*arrays, process=False) for arrays in zip(vertices, faces, strict=True)
        ]
        yield LabeledScene(views, meshes)


def generate_scenes(
    mesh_file: str, view_count: int, pose_error: float = 0.0, seed: int = SIMULATION_SEED
) -> Iterator[LabeledScene]:
    """Render cluttered tables from short arcs, each with a random depth sensor.

    Args:
        mesh_file: An .npz file of meshes, whose held-out ones are used; "" generates objects.
        view_count: The number of views from the start of each arc; 0 for all.
        pose_error: The RMS displacement of the table's center by each pose's error, in meters.
        seed: Selects the scenes.
    """
    colored_meshes = objects.read_meshes(mesh_file, held_out=True)
    for scene_index in range(SIMULATED_SCENE_COUNT):
        rng = np.random.default_rng([seed, scene_index])
        scene_objects = []
        for index in SIMULATED_OBJECT_COUNT * scene_index + np.arange(SIMULATED_OBJECT_COUNT):
            if colored_meshes:
                colored_mesh = colored_meshes[index % len(colored_meshes)]
            else:
                colored_mesh = generate_object(rng, handheld=True)
            size = rng.uniform(*SIMULATED_SIZE_RANGE)
            scene_objects.append(normalize_object(colored_mesh, np.eye(3), size))
        tabletop = arrange_objects(scene_objects, rng)
        sensor = Sensor.sample(rng)
        views = []
        for pose in sample_arc_poses(SIMULATED_VIEW_COUNT, rng)[: view_count or None]:
            rgb, depth = tabletop.render_rgbd(SIMULATED_CAMERA, pose, sensor, rng)
            # The rotation vector, in radians, gives the same displacement at one meter.
            rotation_vector, translation = rng.normal(0, pose_error / 3**0.5, (2, 3))
            error = make_transform(Rotation.from_rotvec(rotation_vector).as_matrix(), translation)
            views.append(View(rgb, SIMULATED_CAMERA, error @ pose, depth=depth))
        meshes = [
            trimesh.Trimesh(item.mesh.vertices, item.mesh.faces, process=False)
            for item in tabletop.objects
        ]
        yield LabeledScene(views, meshes)
