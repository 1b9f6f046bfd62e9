"""Time the object scanner on 640x480 views of five objects, beside Open3D, on one core."""

import time
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

import numpy as np
from speed import pin_to_one_core

from recon3d import ObjectScanner, View, open_views
from recon3d.scene.completion import MIN_VOXEL_SIZE
from recon3d.scene.surfels import SURFEL_SIZE
from recon3d.training.open3d_baseline import load_open3d
from vv_core.camera import Camera
from vv_sim.sensors import Sensor
from vv_sim.tabletop import Tabletop, make_kitchen_objects, sample_arc_poses

VIEW_COUNT = 10
REPEAT_COUNT = 5
MAX_DEPTH = 1.5  # Meters, for Open3D.
TSDF_RESOLUTION = 128  # Voxels per side of Open3D's volume.
TSDF_ORIGIN = np.array([-0.192, -0.192, -0.01])  # Meters.


def render_views() -> list[View]:
    """Render an arc of noisy views of the demo's table."""
    rng = np.random.default_rng(0)
    camera = Camera.from_focal_length(640, 480, 580)
    tabletop, sensor = Tabletop(make_kitchen_objects()), Sensor.sample(rng, "structured_light")
    views = []
    for pose in sample_arc_poses(VIEW_COUNT, rng):
        rgb, depth = tabletop.render_rgbd(camera, pose, sensor, rng)
        views.append(View(rgb, camera, pose, depth=depth))
    return views


def time_scanner(scanner: ObjectScanner, views: Sequence[View]) -> list[tuple[float, float]]:
    """Return the seconds that each view takes to segment, and then to complete and mesh."""
    scanner.reset()
    times = []
    for view in views:
        start_time = time.perf_counter()
        scanner.add_view(view)
        segmented_time = time.perf_counter()
        for scene_object in scanner.complete_objects():
            scene_object.mesh()
        times.append((segmented_time - start_time, time.perf_counter() - segmented_time))
    return times


def time_open3d(open3d: Any, views: Sequence[View]) -> list[tuple[float, float]]:
    """Return the seconds that each view takes for the plane and DBSCAN, and for the TSDF's mesh."""
    integration = open3d.pipelines.integration
    volume = integration.UniformTSDFVolume(
        TSDF_RESOLUTION * MIN_VOXEL_SIZE,
        TSDF_RESOLUTION,
        3 * MIN_VOXEL_SIZE,
        integration.TSDFVolumeColorType.NoColor,
        TSDF_ORIGIN,
    )
    times = []
    for view in views:
        camera = view.camera
        intrinsics = open3d.camera.PinholeCameraIntrinsic(
            camera.width, camera.height, camera.matrix
        )
        extrinsics = np.linalg.inv(view.pose)
        start_time = time.perf_counter()
        image = open3d.geometry.RGBDImage.create_from_color_and_depth(
            open3d.geometry.Image(view.rgb), open3d.geometry.Image(view.depth), 1000, MAX_DEPTH
        )
        cloud = open3d.geometry.PointCloud.create_from_rgbd_image(image, intrinsics, extrinsics)
        cloud = cloud.voxel_down_sample(SURFEL_SIZE)
        _, inliers = cloud.segment_plane(0.008, 3, 200)
        cloud.select_by_index(inliers, invert=True).cluster_dbscan(2 * SURFEL_SIZE, 5)
        segmented_time = time.perf_counter()
        volume.integrate(image, intrinsics, extrinsics)
        if volume.extract_triangle_mesh().is_empty():
            raise RuntimeError(f"no surface lies in Open3D's volume at {TSDF_ORIGIN}")
        times.append((segmented_time - start_time, time.perf_counter() - segmented_time))
    return times


def print_row(name: str, runs: list[list[tuple[float, float]]]) -> None:
    """Print the median times in ms of the first view and of the further ones."""
    times_ms = 1000 * np.median(runs, 0)
    print(
        f"| {name}", *np.r_[times_ms[0], np.median(times_ms[1:], 0)].round().astype(int), sep=" | "
    )


def main() -> None:
    """Print one table row for the scanner, and one for Open3D if it is installed."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("views", nargs="?", help="a views directory; by default a simulated table")
    directory = parser.parse_args().views
    pin_to_one_core()
    views = open_views(directory)[0] if directory else render_views()
    scanner = ObjectScanner(device="cpu")
    print(
        "| ms | First view: segment | First view: mesh | Further view: segment | Further view: mesh"
    )
    print_row("`ObjectScanner`", [time_scanner(scanner, views) for _ in range(REPEAT_COUNT)])
    if open3d := load_open3d():
        print_row("Open3D", [time_open3d(open3d, views) for _ in range(REPEAT_COUNT)])
    print(f"{len(scanner.scene_map.objects)} objects, {scanner.runtime}")


if __name__ == "__main__":
    main()
