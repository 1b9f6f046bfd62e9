"""Time a tracker against MediaPipe and the paper-size network, on one core.

Usage: speed.py hands|heads MEDIAPIPE_PYTHON [RECORDING]. A recording must contain `color/*.jpg`
and show one hand or head. Without a recording, a simulated person is rendered.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import torch

from head_pose import HeadTracker
from head_pose.inputs import make_network_inputs
from head_pose.models import MODELS as HEAD_MODELS
from head_pose.training.presets import PRESETS as HEAD_PRESETS
from vv_core.frames import Frame
from vv_core.recordings import read_image
from vv_hand_pose import Camera, HandTracker, open_recording
from vv_hand_pose.models import MODELS as HAND_MODELS
from vv_hand_pose.training.presets import PRESETS as HAND_PRESETS
from vv_sim import rig
from vv_sim.mesh import render_depth
from vv_sim.shading import render_color
from vv_sim.two_hand_sequence import TwoHandSequence

ROUND_COUNT = 3
SIMULATED_FRAME_COUNT = 120
PAPER_REPEAT_COUNT = 3
TRACKER_CLASSES: dict[str, type] = {"hands": HandTracker, "heads": HeadTracker}
Timings = list[tuple[float, int]]  # Each frame's time in milliseconds, and its number of results.


def render_frames() -> tuple[list[Frame], list[np.ndarray]]:
    """Return depth frames and RGB images of one moving hand and a turning head."""
    camera = Camera.from_focal_length(640, 480, 580)
    sequence = TwoHandSequence(camera=camera, sides=(rig.RIGHT,))
    images = []
    for index in range(SIMULATED_FRAME_COUNT):
        scene = sequence.make_scene(index / 30)
        depth, parts = render_depth(
            scene.meshes[:1], camera, scene.camera_axes, scene.camera_position
        )
        background = np.full((camera.height, camera.width, 3), 90)
        images.append(render_color(depth, parts, camera, background, np.random.default_rng(3)))
    return [sequence.render_frame(index) for index in range(SIMULATED_FRAME_COUNT)], images


def read_frames(directory: Path) -> tuple[list[Frame], list[np.ndarray]]:
    """Return the depth frames and RGB images of a recording directory."""
    paths = sorted((directory / "color").glob("*.jpg"))
    return list(open_recording(directory)), [read_image(path)[..., ::-1] for path in paths]


def time_tracker(tracker: HandTracker | HeadTracker, frames: Sequence[Frame]) -> Timings:
    """Time one pass of `tracker` over `frames`."""
    tracker.warm_up(frames[0].camera)
    timings = []
    for frame in frames:
        start_time = time.perf_counter()
        results = tracker.track(frame.depth, frame.camera, frame.stamp)
        timings.append((1000 * (time.perf_counter() - start_time), len(results)))
    return timings


def build_paper_network(method: str) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    """Return the paper's network and its inputs: one view, or one already grouped point cloud."""
    if method == "hands":
        settings = HAND_PRESETS["paper"].networks["pose"]
        view = torch.zeros(1, 1, settings["size"], settings["size"])
        return HAND_MODELS.build_network("pose", **settings), [view]
    settings = HEAD_PRESETS["paper"].networks["hpenet"]
    points = np.random.default_rng(0).normal(0, 0.05, (9000, 3)).astype(np.float32)
    inputs = [torch.from_numpy(array[None]) for array in make_network_inputs(points, settings)]
    return HEAD_MODELS.build_network("hpenet", **settings), inputs


@torch.inference_mode()
def time_network(network: torch.nn.Module, inputs: list[torch.Tensor]) -> Timings:
    """Time `network` in eager torch, after one warm-up call."""
    network.eval()
    network(*inputs)
    timings = []
    for _ in range(PAPER_REPEAT_COUNT):
        start_time = time.perf_counter()
        network(*inputs)
        timings.append((1000 * (time.perf_counter() - start_time), 1))
    return timings


def pin_to_one_core() -> None:
    """Restrict this process and its subprocesses to one core."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


@contextmanager
def start_mediapipe(
    python_path: str, method: str, images: list[np.ndarray]
) -> Iterator[Callable[[str], Timings]]:
    """Run MediaPipe in a subprocess.

    Args:
        python_path: The interpreter of an environment in which MediaPipe is installed.
        method: "hands" or "heads".
        images: (H, W, 3) uint8 RGB images of equal size.

    Yields:
        A function that times one pass over `images`, in a mode of mediapipe_peer.py.
    """
    with tempfile.TemporaryDirectory() as directory:
        images_path = Path(directory) / "images.npy"
        np.save(images_path, np.array(images))
        script_path = Path(__file__).with_name("mediapipe_peer.py")
        command = [python_path, str(script_path), method, str(images_path)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:

            def time_mediapipe(mode: str) -> Timings:
                assert process.stdout is not None
                print(mode, file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield time_mediapipe


def main() -> None:
    """Interleave the measurements, and print mean times over the frames with exactly one result."""
    pin_to_one_core()
    method, python_path = sys.argv[1:3]
    frames, images = read_frames(Path(sys.argv[3])) if len(sys.argv) > 3 else render_frames()
    tracker_class = TRACKER_CLASSES[method]
    trackers: dict[str, HandTracker | HeadTracker] = {
        "tracking": tracker_class(device="cpu"),
        "detection_only": tracker_class(device="cpu", tracking=False),
    }
    paper_network, paper_inputs = build_paper_network(method)
    timings_by_name: dict[str, Timings] = defaultdict(list)
    with start_mediapipe(python_path, method, images) as time_mediapipe:
        for _ in range(ROUND_COUNT):
            for mode, tracker in trackers.items():
                timings_by_name[f"vv {mode}"] += time_tracker(tracker, frames)
                timings_by_name[f"MediaPipe {mode}"] += time_mediapipe(mode)
                if method == "hands":
                    timings_by_name[f"MediaPipe lite {mode}"] += time_mediapipe(f"{mode} lite")
            timings_by_name["paper-size network"] += time_network(paper_network, paper_inputs)

    print(f"\n{trackers['tracking'].runtime}\n\n| {method} | mean ms | 95% ms | one result in |")
    print("|---|---|---|---|")
    mean_ms = {}
    for name, timings in timings_by_name.items():
        times_ms = [time_ms for time_ms, result_count in timings if result_count == 1]
        mean_ms[name] = np.mean(times_ms)
        p95_ms = np.percentile(times_ms, 95)
        fraction = len(times_ms) / len(timings)
        print(f"| {name} | {mean_ms[name]:.2f} | {p95_ms:.2f} | {fraction:.0%} |")
    print()
    for mode in trackers:
        for peer in ("MediaPipe", "MediaPipe lite"):
            if f"{peer} {mode}" in mean_ms:
                ratio = mean_ms[f"vv {mode}"] / mean_ms[f"{peer} {mode}"]
                print(f"{mode}: {ratio:.2f} of {peer}'s time")
    speedup = mean_ms["paper-size network"] / mean_ms["vv tracking"]
    print(f"tracking: 1/{speedup:.0f} of the paper's time")


if __name__ == "__main__":
    main()
