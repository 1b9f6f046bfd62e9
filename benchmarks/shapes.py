"""Time reconstruction from 640x480 views, and the paper-size networks, on one core."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from speed import pin_to_one_core

from recon3d import Box, Reconstructor, View
from recon3d.features import FEATURE_CHANNEL_COUNT, VIEW_DIRECTION_SIZE
from recon3d.models import MODELS
from recon3d.training.presets import PRESETS
from vv_core.camera import Camera
from vv_sim.things import generate_object
from vv_sim.turntable import Turntable, make_orbit_pose, normalize_object

VIEW_COUNTS = (1, 5, 10, 20)
OBJECT_SIZE = 0.2  # Meters.


def measure_median_ms(function: Callable[[], object], repeat_count: int = 7) -> float:
    """Return the median time of `repeat_count` calls of `function`, after one warm-up call."""
    function()
    times_ms = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        times_ms.append(1000 * (time.perf_counter() - start_time))
    return float(np.median(times_ms))


def render_object_views(box: Box, view_count: int) -> list[View]:
    """Render posed and masked RGB-D views of a simulated object in `box`."""
    rng = np.random.default_rng(0)
    camera = Camera.from_focal_length(640, 480, 580)
    mesh = normalize_object(generate_object(rng, handheld=True), np.eye(3), OBJECT_SIZE)
    turntable = Turntable(mesh, has_table=True)
    views = []
    for index in range(view_count):
        pose = make_orbit_pose(box.center, 2.4 * index, 0.6, 0.6)
        rgb, mask, depth = turntable.render_rgbd(camera, pose, rng)
        views.append(View(rgb, camera, pose, mask, depth))
    return views


def time_paper_networks() -> float:
    """Return the milliseconds that the paper-size networks take for five views in eager torch."""
    settings = PRESETS["paper"].networks
    view_network = MODELS.build_network("view", attention=True, **settings["view"]).eval()
    refiner = MODELS.build_network("refiner", **settings["refiner"]).eval()
    images = torch.zeros(5, 4, 224, 224)
    view_directions = torch.zeros(5, VIEW_DIRECTION_SIZE)
    feature_volume = torch.zeros(1, FEATURE_CHANNEL_COUNT, 16, 16, 16)

    def run_networks() -> None:
        predictions = view_network(images, view_directions)[0]
        # The first view's occupancy channels substitute for the fused prediction.
        refiner(predictions[:1, :8], feature_volume)

    return measure_median_ms(run_networks, repeat_count=3)


@torch.inference_mode()
def main() -> None:
    """Print a table row for each type of input, then the time of the paper-size networks."""
    pin_to_one_core()
    box = Box.from_center(np.zeros(3), OBJECT_SIZE)
    views = render_object_views(box, max(VIEW_COUNTS))
    cases = {
        "masks, no poses": (views, None),
        "masks and poses": ([replace(view, depth=None) for view in views], box),
        "depth and poses": ([replace(view, mask=None) for view in views], box),
        "color and poses": ([replace(view, mask=None, depth=None) for view in views], box),
    }
    reconstructor = Reconstructor(device="cpu")
    print(f"\n{reconstructor.runtime}\n| ms for views", *VIEW_COUNTS, sep=" | ")
    for name, (case_views, case_box) in cases.items():
        times_ms = [
            measure_median_ms(partial(reconstructor.reconstruct, case_views[:view_count], case_box))
            for view_count in VIEW_COUNTS
        ]
        print(f"| {name}", *map(round, times_ms), sep=" | ")
    print(f"paper-size networks only, five views, eager torch: {time_paper_networks():.0f} ms")


if __name__ == "__main__":
    main()
