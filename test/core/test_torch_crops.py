import numpy as np
import pytest
import torch

from head_pose.crop import render_depth_image
from head_pose.training.pose_task import render_depth_images
from vv_core.camera import Camera
from vv_core.torch_crops import extract_crop_points, make_crop_axes
from vv_hand_pose.networks.render import render_point_batch
from vv_hand_pose.views import VIEW_ROTATIONS, Crop, render_views


@pytest.mark.parametrize("seed", range(6))
def test_batched_crop_and_renderers_match_those_of_inference(seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((112, 112))
    depth = (600 + 40 * np.sin(rows / 9) + columns).astype(np.uint16) * (rows + columns > 70)
    camera = Camera.from_focal_length(112, 112, 210)
    center, direction, is_left = rng.normal((0, 0, 0.65), 0.02), rng.normal(size=3), seed % 2 == 1
    crop = Crop.from_center(center, direction, left=is_left)
    expected_points = crop.extract_patch(depth, camera, 64).points

    centers, directions = torch.tensor(np.array([[center], [direction]]), dtype=torch.float32)
    axes = make_crop_axes(centers, directions, torch.tensor([is_left]))
    assert np.allclose(axes[0], crop.axes, atol=1e-5)
    batch = torch.from_numpy(depth.astype(np.int16))[None]
    points = extract_crop_points(batch, torch.tensor([210.0]), centers, axes, Crop, 64)
    views = render_point_batch(points, torch.tensor(VIEW_ROTATIONS).float()[None], 64)[0].numpy()
    expected_views = render_views(expected_points, VIEW_ROTATIONS, 64)
    assert np.isclose(views, expected_views, atol=1e-3).mean() > 0.998
    image = render_depth_images(points, 64, 0.24)[0, 0].numpy()
    assert np.isclose(image, render_depth_image(expected_points, 64, 0.24), atol=1e-3).mean() > 0.99
