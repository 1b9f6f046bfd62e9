"""Open3D's TSDF fusion, as a baseline. Open3D is optional."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recon3d.crops import Crop
from recon3d.fusion import TRUNCATION_DISTANCE
from recon3d.shape import GRID_SHAPE, GRID_SIZE, Box


def load_open3d() -> Any:
    """Return the open3d module, or None if it or one of its system libraries is missing."""
    try:
        import open3d
    except ImportError:
        return None
    return open3d


def fuse_depth(crops: Sequence[Crop], box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Do the same as `recon3d.fusion.fuse_depth` with Open3D, which must be installed."""
    open3d = load_open3d()
    integration = open3d.pipelines.integration
    volume = integration.UniformTSDFVolume(
        box.size,
        GRID_SIZE,
        TRUNCATION_DISTANCE * box.size / GRID_SIZE,
        integration.TSDFVolumeColorType.NoColor,
        np.asarray(box.origin, float),
    )
    for crop in crops:
        camera = crop.camera
        if crop.depth is None or camera is None or crop.pose is None:
            continue
        rgbd_image = open3d.geometry.RGBDImage()
        rgbd_image.depth = open3d.geometry.Image(crop.depth)
        intrinsics = open3d.camera.PinholeCameraIntrinsic(
            camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy
        )
        volume.integrate(rgbd_image, intrinsics, np.linalg.inv(crop.pose))
    tsdf, observation_counts = np.asarray(volume.extract_volume_tsdf(), np.float32).T
    return tsdf.reshape(GRID_SHAPE), observation_counts.reshape(GRID_SHAPE)
