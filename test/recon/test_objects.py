import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from helpers import make_camera_info_message, make_image_message, require_real_recording, write_bag
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from table_fixtures import (
    BOTTLE_INDEX,
    BOWL_INDEX,
    CAMERA,
    OBJECTS,
    TRUE_CENTERS,
    TRUE_MESHES,
    render_table,
)

from recon3d import ObjectScanner, SceneObject, View, open_views
from recon3d.scene.odometry import track_camera
from recon3d.scene.range_image import transform_points
from recon3d.scene.solid import make_single_piece
from recon3d.settings import ObjectSettings
from recon3d.training import object_evaluation as evaluation
from vv_cli.main import main
from vv_core.errors import InputError
from vv_core.frames import Frame
from vv_core.geometry import make_transform
from vv_core.recordings import write_recording
from vv_sim.tabletop import Tabletop


@pytest.fixture(scope="module")
def shared_scanner():
    return ObjectScanner(device="cpu")


@pytest.fixture
def scanner(shared_scanner):
    shared_scanner.reset()
    return shared_scanner


@pytest.fixture(scope="module")
def meshes(shared_scanner):
    """The result of one view, in the order of TRUE_MESHES."""
    shared_scanner.reset()
    shared_scanner.add_view(render_table())
    meshes = [item.mesh() for item in shared_scanner.complete_objects()]
    assert len(meshes) == len(TRUE_MESHES)
    return [meshes[index] for index in match_centers([mesh.bounds.mean(0) for mesh in meshes])]


def match_centers(centers, true_centers=TRUE_CENTERS):
    """Return the index of the center that is within 15 mm of each true center."""
    distances, indices = KDTree(centers).query(true_centers)
    assert distances.max() < 0.015
    return indices


def get_ids(scanner, true_centers=TRUE_CENTERS):
    scene_objects = scanner.complete_objects()
    assert len(scene_objects) == len(true_centers)
    indices = match_centers([item.pose[:3, 3] for item in scene_objects], true_centers)
    return [scene_objects[index].id for index in indices]


def test_touching_and_stacked_objects_are_single_watertight_pieces(meshes):
    assert np.diag(evaluation.score_meshes(meshes, TRUE_MESHES)).min() > 0.75
    for mesh in meshes:
        assert mesh.is_watertight
        assert mesh.body_count == 1
        assert mesh.volume > 0


def test_measured_surface_is_kept(meshes):
    view = render_table()
    points = transform_points(view.pose, CAMERA.unproject(view.depth / 1000).reshape(-1, 3))
    samples = np.concatenate([evaluation.sample_surface(mesh, 60000) for mesh in meshes])
    distances, _ = KDTree(samples).query(points[points[:, 2] > 0.01])
    assert np.median(distances) < 0.002
    assert np.mean(distances < 0.005) > 0.99


def test_measured_free_space_is_not_filled(meshes):
    view = render_table()
    nearest_depth = ndimage.minimum_filter(view.depth / 1000, 5)
    for mesh in meshes:
        points = transform_points(np.linalg.inv(view.pose), mesh.vertices)
        columns, rows = np.rint(CAMERA.project(points)).astype(int).T
        assert (nearest_depth[rows, columns] - points[:, 2]).max() < 0.005


def test_bowl_keeps_its_whole_rim_and_stays_open(meshes):
    angles = np.linspace(0, 2 * np.pi, 24)
    center = TRUE_CENTERS[BOWL_INDEX] * (1, 1, 0) + (0, 0, 0.052)
    rim = center + 0.067 * np.c_[np.cos(angles), np.sin(angles), 0 * angles]
    tree = KDTree(meshes[BOWL_INDEX].vertices)
    assert tree.query(rim)[0].max() < 0.006
    assert tree.query(center)[0] > 0.015


def test_ids_persist_while_an_object_is_removed_and_put_back(scanner):
    scanner.add_view(render_table(-0.3))
    ids = get_ids(scanner)
    scanner.add_view(render_table(0.0, OBJECTS[:BOTTLE_INDEX]))
    assert get_ids(scanner, TRUE_CENTERS[:BOTTLE_INDEX]) == ids[:BOTTLE_INDEX]
    scanner.add_view(render_table(0.3))
    assert get_ids(scanner) == [*ids[:BOTTLE_INDEX], max(ids) + 1]


@pytest.mark.parametrize("seed", range(4))
def test_registration_removes_pose_drift(scanner, seed):
    translation, rotation_vector = np.random.default_rng(seed).normal(size=(2, 3))
    rotation = Rotation.from_rotvec(0.02 * rotation_vector / np.linalg.norm(rotation_vector))
    drift = make_transform(rotation.as_matrix(), 0.02 * translation / np.linalg.norm(translation))
    first_view, second_view = render_table(-0.2), render_table(0.2)
    scanner.add_view(first_view)
    scanner.add_view(replace(second_view, pose=drift @ second_view.pose))
    first, second = scanner.scene_map.keyframes
    error = (
        first_view.pose @ np.linalg.solve(first.pose, second.pose) @ np.linalg.inv(second_view.pose)
    )
    assert np.abs(transform_points(error, TRUE_CENTERS) - TRUE_CENTERS).max() < 0.002


def test_unaligned_depth_without_a_pose_gives_objects_in_the_color_frame(scanner):
    view = render_table()
    depth_to_color = make_transform(np.eye(3), np.array([0.04, 0, 0]))
    rng = np.random.default_rng(0)
    _, depth = Tabletop(OBJECTS).render_rgbd(CAMERA, view.pose @ depth_to_color, None, rng)
    scanner.add_view(View(view.rgb, CAMERA, depth=depth, depth_pose=depth_to_color))
    assert len(set(get_ids(scanner, transform_points(np.linalg.inv(view.pose), TRUE_CENTERS)))) == 5


def test_empty_table_and_missing_depth_give_no_objects(scanner):
    view = render_table(objects=[])
    assert scanner.add_view(view) == ""
    assert scanner.add_view(render_table(0.4, [])) == ""
    assert scanner.complete_objects() == []
    assert "no supporting surface" in scanner.add_view(replace(view, depth=0 * view.depth))
    with pytest.raises(InputError, match="depth or camera is None"):
        scanner.add_view(replace(view, depth=None))


@pytest.mark.parametrize("seed", range(6))
def test_make_single_piece_keeps_measured_voxels(seed):
    rng = np.random.default_rng(seed)
    distances = 8 * ndimage.gaussian_filter(rng.normal(size=(14, 12, 10)), 1) + 0.5
    is_measured = (distances < 0) & (rng.random(distances.shape) < 0.2)
    make_single_piece(distances, is_measured, distances > 1.5)
    scene_object = SceneObject(1, distances, np.eye(4), 0.003)
    assert (distances[is_measured] < 0).all()
    assert scene_object.mesh().is_watertight
    assert scene_object.mesh().body_count == 1
    coarse_centers = scene_object.coarsen().get_voxel_centers()
    assert KDTree(coarse_centers).query(scene_object.get_voxel_centers(), p=np.inf)[0].max() < 0.002


def test_f_score_is_harmonic_mean_of_precision_and_recall():
    true_points = np.arange(4)[:, None] * np.ones(3)
    assert evaluation.compute_f_score(true_points[:2] + 0.005, true_points) == pytest.approx(2 / 3)
    assert evaluation.compute_f_score(true_points + 0.006, true_points) == 0


@pytest.fixture
def rgbd_directory(tmp_path):
    """A recording directory with one frame of the table."""
    view = render_table()
    directory = tmp_path / "a table"
    write_recording(directory, [Frame(view.depth, CAMERA, 0.0)])
    (directory / "color").mkdir()
    cv2.imwrite(str(directory / "color/000000.png"), view.rgb[..., ::-1])
    return directory


def test_run_and_eval_objects_on_views_directory_without_box(rgbd_directory, tmp_path, capsys):
    np.savez(
        rgbd_directory / "views.npz", intrinsics=[CAMERA.matrix], camera_pose=[render_table().pose]
    )
    command = ["run", "objects", str(rgbd_directory), "--out", str(tmp_path / "out")]
    main(command)
    records = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [record["id"] for record in records] == [1, 2, 3, 4, 5]
    bottle = records[match_centers([record["center"] for record in records])[BOTTLE_INDEX]]
    assert bottle["size"] == pytest.approx(TRUE_MESHES[BOTTLE_INDEX].extents, abs=0.012)
    assert trimesh.load(bottle["mesh"]).is_watertight
    with pytest.raises(SystemExit, match="already contains objects"):
        main(command)

    labeled_meshes = TRUE_MESHES[:BOTTLE_INDEX]  # The unlabeled bottle is a false object.
    np.savez(
        rgbd_directory / "labels.npz",
        vertices=np.concatenate([mesh.vertices for mesh in labeled_meshes]),
        faces=np.concatenate([mesh.faces for mesh in labeled_meshes]),
        vertex_offsets=np.cumsum([0, *(len(mesh.vertices) for mesh in labeled_meshes)]),
        face_offsets=np.cumsum([0, *(len(mesh.faces) for mesh in labeled_meshes)]),
    )
    main(["eval", "objects", str(rgbd_directory)])
    metrics = json.loads(capsys.readouterr().out)
    assert (metrics["objects"], metrics["missed_objects"], metrics["false_objects"]) == (4, 0, 1)
    assert metrics["f_score"] > metrics["measured_points"] > 0.5


def test_run_shape_on_recording_gives_central_object_in_meters(rgbd_directory, tmp_path):
    main(["run", "shape", str(rgbd_directory), "--out", str(tmp_path / "a.ply")])
    mesh = trimesh.load(tmp_path / "a.ply").apply_transform(render_table().pose)
    assert evaluation.score_meshes([mesh], TRUE_MESHES).max() > 0.75


def run_objects(input_path, output_directory, capsys, *options):
    """Run `vv run objects`, and return the saved meshes and the standard error."""
    main(["run", "objects", str(input_path), "--out", str(output_directory), *options])
    output = capsys.readouterr()
    files = [json.loads(line)["mesh"] for line in output.out.splitlines()]
    return [trimesh.load(file) for file in files], output.err


def test_run_objects_fuses_frames_of_bag_in_last_optical_frame(tmp_path, capsys):
    views = [render_table(azimuth) for azimuth in np.linspace(-0.3, 0.3, 13)]
    messages = [("/depth/camera_info", make_camera_info_message(CAMERA))]
    for index, view in enumerate(views):
        color = make_image_message(view.rgb.reshape(CAMERA.height, -1), "rgb8", stamp=index / 10)
        messages.append(("/color/image_raw", replace(color, width=CAMERA.width)))
        messages.append(("/depth/image_raw", make_image_message(view.depth, stamp=index / 10)))
    meshes, log = run_objects(write_bag(tmp_path / "bag", messages), tmp_path / "out", capsys)
    assert int(log.split("views: ")[1].split()[0]) >= 5
    meshes = [mesh.apply_transform(views[-1].pose) for mesh in meshes]
    assert len(meshes) == len(TRUE_MESHES)
    assert evaluation.score_meshes(meshes, TRUE_MESHES).max(1).min() > 0.75


def test_track_camera_recovers_motion_and_restarts_after_jump():
    true_views = [render_table(azimuth) for azimuth in (2.0, *np.linspace(0, 0.4, 9))]
    views = track_camera((replace(view, pose=None) for view in true_views), 3)
    assert len(views) == 3
    assert views[0].depth is true_views[1].depth
    assert views[-1].depth is true_views[-1].depth
    motion = np.linalg.solve(views[0].pose, views[-1].pose)
    assert motion == pytest.approx(
        np.linalg.solve(true_views[1].pose, true_views[-1].pose), abs=0.01
    )


@pytest.mark.parametrize("has_poses", [False, True])
@pytest.mark.parametrize("method", ["objects", "shape"])
def test_depth_scale_gives_result_of_millimeters(rgbd_directory, tmp_path, method, has_poses):
    view = render_table()
    if has_poses:
        np.savez(rgbd_directory / "views.npz", intrinsics=[CAMERA.matrix], camera_pose=[view.pose])
    bounds = []
    for units_per_mm in (1, 4):
        cv2.imwrite(str(rgbd_directory / "depth/000000.png"), units_per_mm * view.depth)
        output = tmp_path / f"{units_per_mm}.ply"
        scale = str(0.001 / units_per_mm)
        main(["run", method, str(rgbd_directory), "--out", str(output), "--depth-scale", scale])
        bounds.append(trimesh.load(output / "object_1.ply" if output.is_dir() else output).bounds)
    assert bounds[1] == pytest.approx(bounds[0], abs=0.004)


@pytest.mark.parametrize(
    ("matrix", "expected_error"),
    [
        (CAMERA.matrix.T, "principal point is cx=0, cy=0.*column-major"),
        (CAMERA.matrix * [[2], [2], [1]], "principal point is cx=319.*another resolution"),
    ],
)
def test_implausible_matrix_in_views_file_is_rejected(rgbd_directory, matrix, expected_error):
    np.savez(rgbd_directory / "views.npz", intrinsics=[matrix], camera_pose=[np.eye(4)])
    with pytest.raises(InputError, match=expected_error):
        open_views(rgbd_directory)


def test_cropped_flag_allows_off_center_principal_point(rgbd_directory):
    arrays = {"intrinsics": [CAMERA.matrix * [[2], [2], [1]]], "camera_pose": [np.eye(4)]}
    np.savez(rgbd_directory / "views.npz", **arrays, cropped=True)
    assert open_views(rgbd_directory)[0][0].camera.cx == 2 * CAMERA.cx


def test_run_objects_rejects_too_many_views(rgbd_directory, tmp_path):
    with pytest.raises(SystemExit, match="contains 1 frames"):
        main(["run", "objects", str(rgbd_directory), "--views", "2", "--out", str(tmp_path / "b")])


def test_f_score_on_real_scenes_exceeds_measured_points():
    directories = sorted(require_real_recording("", "scenes").glob("ycbv*"))
    scenes = evaluation.read_labeled_scenes(directories, 1)
    metrics = evaluation.evaluate_scenes(scenes, ObjectSettings())
    assert metrics["f_score"] > metrics["measured_points"] + 0.05
