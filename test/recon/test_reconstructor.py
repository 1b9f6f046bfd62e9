import json
import weakref
from dataclasses import replace

import numpy as np
import pytest
from helpers import require_real_recording
from shape_fixtures import BOOT, BOX, CAMERA, GROUND_TRUTH, REMOVED_BOOT, render_view, write_views

from recon3d import Reconstructor, View, features, fusion
from recon3d.keyframes import KeyframeBuffer
from recon3d.settings import ShapeSettings
from recon3d.training import open3d_baseline
from recon3d.training.evaluation import compute_iou, evaluate_examples, read_directory_examples
from recon3d.view_files import stream_views
from vv_cli.main import main
from vv_core.errors import InputError
from vv_core.geometry import make_axis_rotation, make_transform
from vv_core.inference import Runtime
from vv_sim.turntable import Turntable

# Options of render_view that select each segmentation method.
BY_MASK = {}
BY_DEPTH = {"with_mask": False, "with_depth": True}
BY_COLOR = {"with_mask": False}


@pytest.fixture(scope="module")
def reconstructor():
    return Reconstructor(device="cpu")


@pytest.mark.parametrize(
    ("view_count", "view_options", "min_iou"),
    [
        (5, BY_MASK, 0.8),
        (20, BY_MASK, 0.85),
        (1, BY_DEPTH, 0.7),
        (5, BY_DEPTH, 0.87),
        (5, BY_COLOR, 0.75),
    ],
)
def test_reconstruct_is_accurate_with_each_segmentation(
    reconstructor, view_count, view_options, min_iou
):
    views = [render_view(index, **view_options) for index in range(view_count)]
    assert compute_iou(reconstructor.reconstruct(views, BOX).occupancy, GROUND_TRUTH) > min_iou


@pytest.mark.parametrize("box", [BOX, None])
def test_reconstruct_is_view_order_invariant(reconstructor, box):
    views = [render_view(index, with_depth=True) for index in range(4)]
    forward_shape = reconstructor.reconstruct(views, box)
    reversed_shape = reconstructor.reconstruct(views[::-1], box)
    assert compute_iou(forward_shape.occupancy, reversed_shape.occupancy) > 0.99


def test_reconstruct_registers_depth_from_an_offset_camera(reconstructor):
    depth_to_color = make_transform(make_axis_rotation(1, 0.05), (0.05, 0.01, 0))
    scene = Turntable(BOOT, has_table=True)
    aligned_views = [render_view(index, **BY_DEPTH) for index in range(3)]
    offset_views = []
    for view in aligned_views:
        depth_pose = view.pose @ depth_to_color
        _, _, depth = scene.render_rgbd(CAMERA, depth_pose, np.random.default_rng(0))
        offset_views.append(replace(view, depth=depth, depth_pose=depth_pose))
    aligned_shape = reconstructor.reconstruct(aligned_views, BOX)
    offset_shape = reconstructor.reconstruct(offset_views, BOX)
    assert compute_iou(aligned_shape.occupancy, offset_shape.occupancy) > 0.88


def test_reconstructor_uses_the_given_runtime(reconstructor):
    runtime = Runtime("cpu", 1)
    shared_reconstructor = Reconstructor(runtime=runtime)
    assert shared_reconstructor.runtime is runtime
    views = [render_view(0)]
    assert np.array_equal(
        shared_reconstructor.reconstruct(views, BOX).probabilities,
        reconstructor.reconstruct(views, BOX).probabilities,
    )


@pytest.mark.parametrize(
    ("box", "with_depth", "expected_flags"),
    [(None, True, (0, 0)), (BOX, False, (1, 0)), (BOX, True, (1, 1))],
)
def test_feature_volume_flags_poses_and_depth(reconstructor, box, with_depth, expected_flags):
    crop = reconstructor.crop_view(render_view(0, with_depth=with_depth), box)
    projections = [features.back_project_crop(crop, box)] if box else []
    volume = features.build_feature_volume([crop], projections, box)
    expected_has_poses, expected_has_depth = expected_flags
    assert volume.shape == (features.FEATURE_CHANNEL_COUNT, 16, 16, 16)
    assert (volume[features.HAS_POSES_CHANNEL] == expected_has_poses).all()
    assert (volume[features.HAS_DEPTH_CHANNEL] == expected_has_depth).all()


@pytest.mark.parametrize("view_options", [BY_MASK, BY_DEPTH, BY_COLOR])
def test_keyframe_buffer_spaces_views_and_resets_when_object_is_removed(
    reconstructor, view_options
):
    buffer = KeyframeBuffer(reconstructor, BOX, max_keyframe_count=3, min_angle=0.3)
    reasons = [buffer.add_view(render_view(index, **view_options)) for index in (0, 0, 1, 2, 3)]
    assert reasons == ["", "min_angle is 0 or the view is too close to a kept view", "", "", ""]
    assert buffer.add_view(render_view(3, **view_options), force=True) == ""
    assert len(buffer.keyframes) == 3

    empty_view = render_view(3, colored_mesh=REMOVED_BOOT, **view_options)
    buffer.add_view(empty_view)
    assert buffer.shape.occupancy.any()
    for _ in range(3):
        reason = buffer.add_view(empty_view)
    assert "no object" in reason
    assert not buffer.shape.occupancy.any()


def test_keyframe_buffer_keeps_keyframes_when_box_is_out_of_view(reconstructor):
    buffer = KeyframeBuffer(reconstructor, BOX, max_keyframe_count=3, min_angle=0.3)
    first_view = render_view(0)
    buffer.add_view(first_view)
    rotated_view = replace(
        first_view,
        pose=first_view.pose @ make_transform(make_axis_rotation(1, 2.0), np.zeros(3)),
        mask=np.zeros_like(first_view.mask),
    )
    assert {buffer.add_view(rotated_view) for _ in range(5)} == {
        "the box is occluded or outside the image"
    }
    assert len(buffer.keyframes) == 1


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"pose": np.eye(4) * 2}, "rigid transform"),
        ({"pose": np.eye(4) * np.nan}, "rigid transform"),
        ({"camera": None}, "a pose needs a camera"),
        ({"mask": np.ones((2, 2), bool)}, "mask has shape"),
        ({"rgb": np.zeros((9, 9, 3), np.uint8)}, "rgb is 9x9, but its calibration is for 240x180"),
        ({"depth": np.zeros((180, 240), np.uint8)}, "uint16"),
    ],
)
def test_invalid_view_field_is_named_in_error(reconstructor, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        reconstructor.reconstruct([replace(render_view(0), **overrides)], BOX)


def test_reconstruct_rejects_too_many_views(reconstructor):
    with pytest.raises(InputError, match="65 views"):
        reconstructor.reconstruct([View(render_view(0).rgb)] * 65)


@pytest.fixture
def views_directory(tmp_path):
    views = [render_view(index, with_depth=index < 3) for index in range(5)]
    return write_views(tmp_path / "a boot", views)


def test_reconstruct_releases_streamed_views(reconstructor, views_directory):
    views, box = stream_views(views_directory)
    references, live_counts = [], []

    def record_view(view):
        references.append(weakref.ref(view.rgb))
        live_counts.append(sum(reference() is not None for reference in references))
        return view

    reconstructor.reconstruct(map(record_view, views), box)
    assert len(live_counts) == 5
    assert max(live_counts) <= 2


def test_fuse_depth_agrees_with_open3d(reconstructor):
    pytest.importorskip("open3d", reason="Open3D is not installed", exc_type=ImportError)
    crops = [reconstructor.crop_view(render_view(index, **BY_DEPTH), BOX) for index in range(3)]
    tsdf, counts = fusion.fuse_depth(crops, BOX)
    expected_tsdf, expected_counts = open3d_baseline.fuse_depth(crops, BOX)
    assert np.mean(counts == expected_counts) > 0.999
    assert np.mean(np.abs(tsdf - expected_tsdf) < 0.01) > 0.999


def test_run_shape_writes_posed_shape(views_directory, tmp_path, capsys):
    output_file = tmp_path / "a.npz"
    main(["run", "shape", str(views_directory), "--views", "4", "--out", str(output_file)])
    saved = np.load(output_file)
    assert json.loads(capsys.readouterr().out)["views"] == 4
    assert saved["occupancy"].dtype == bool
    assert compute_iou(saved["occupancy"], GROUND_TRUTH) > 0.85
    assert saved["box_size"] == BOX.size


def test_run_shape_accepts_plain_image_directory(views_directory, tmp_path):
    output_file = tmp_path / "b.npz"
    main(["run", "shape", str(views_directory / "color"), "--out", str(output_file)])
    assert compute_iou(np.load(output_file)["occupancy"], GROUND_TRUTH, best_rotation=True) > 0.3


def test_run_shape_rejects_invalid_options(views_directory, tmp_path):
    command = ["run", "shape", str(views_directory)]
    with pytest.raises(SystemExit, match="contains 5 images"):
        main([*command, "--out", str(tmp_path / "c.npz"), "--views", "9"])
    with pytest.raises(SystemExit, match="file extension"):
        main([*command, "--out", str(views_directory)])


def test_eval_shape_reports_iou_above_baselines(views_directory, capsys):
    main(["eval", "shape", str(views_directory)])
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["iou"] > max(metrics["carving"], metrics.get("open3d", 0))


@pytest.mark.parametrize(
    ("dataset_name", "use_poses", "baseline"),
    [
        ("linemod", True, "carving"),
        ("shapenet", True, "carving"),
        ("shapenet", False, "mean_shape"),
    ],
)
def test_iou_on_real_objects_exceeds_baseline(dataset_name, use_poses, baseline):
    directories = sorted(require_real_recording("", "shapes").glob(f"{dataset_name}*"))
    examples = read_directory_examples(directories, 5, poses=use_poses)
    metrics = evaluate_examples(examples, ShapeSettings())
    assert metrics["iou"] > metrics[baseline] + 0.08
