"""Time each method through Python, `vv run` and ROS, at two image sizes, including startup."""

import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
from load import RECON_LAUNCH_COMMAND, RgbdPublisher
from probe import Probe, launch_nodes

from vv_core.camera import Camera
from vv_core.drawing import colorize_depth
from vv_core.recordings import write_recording
from vv_sim.things import generate_object
from vv_sim.turntable import Turntable, make_orbit_pose, normalize_object
from vv_sim.two_hand_sequence import TwoHandSequence

CAMERAS = (Camera.from_focal_length(320, 240, 290), Camera.from_focal_length(1280, 720, 900))
FRAME_COUNT = 60
VIEW_COUNT = 5
OBJECT_SIZE = 0.2  # Meters.
MIN_DIAGNOSTICS_COUNT = 4  # Reports to receive from a node before its time is read.


class Method(NamedTuple):
    """How to run one method.

    Attributes:
        setup_code: Python statements that run before the loop.
        inputs_code: A Python expression that yields each `item`, given `path`.
        process_code: A Python statement that processes one `item`.
        launch_command: The arguments of `vv up`.
        node_name: The node whose diagnostics are read.
        diagnostics_key: The key of the time to report.
    """

    setup_code: str
    inputs_code: str
    process_code: str
    launch_command: str
    node_name: str
    diagnostics_key: str


METHODS = {
    "hands": Method(
        "from vv_hand_pose import HandTracker, open_recording; tracker = HandTracker()",
        "open_recording(path)",
        "tracker.track(item.depth, item.camera, item.stamp)",
        launch_command="hands",
        node_name="hand_pose",
        diagnostics_key="latency_ms",
    ),
    "heads": Method(
        "from head_pose import HeadTracker; from vv_hand_pose import open_recording; "
        "tracker = HeadTracker()",
        "open_recording(path)",
        "tracker.track(item.depth, item.camera, item.stamp)",
        launch_command="heads",
        node_name="head_pose",
        diagnostics_key="latency_ms",
    ),
    "gestures": Method(
        "from gesture_hmm import GestureRecogniser; "
        "from vv_hand_pose import HandTracker, open_recording; "
        "tracker = HandTracker(); recognizer = GestureRecogniser()",
        "open_recording(path)",
        "recognizer.update(tracker.track(item.depth, item.camera, item.stamp), item.stamp)",
        launch_command="gestures",
        node_name="gestures",
        diagnostics_key="processing_ms",
    ),
    "signs": Method(
        "from hand_signs import SignDetector, open_pictures; detector = SignDetector()",
        "open_pictures(path)",
        "detector.detect(item.rgb)",
        launch_command="signs",
        node_name="signs",
        diagnostics_key="latency_ms",
    ),
    "shape": Method(
        "from recon3d import Reconstructor, open_views; reconstructor = Reconstructor()",
        "[open_views(path)] * 5",
        "reconstructor.reconstruct(*item)",
        launch_command=RECON_LAUNCH_COMMAND,
        node_name="recon",
        diagnostics_key="processing_ms",
    ),
}
PROGRAM_TEMPLATE = """
import sys, time
path = sys.argv[1]
{method.setup_code}
for item in {method.inputs_code}:
    start_time = time.perf_counter()
    {method.process_code}
    print(time.time(), 1000 * (time.perf_counter() - start_time))
"""


def write_person_recording(directory: Path, camera: Camera) -> None:
    """Write a recording of a simulated person, whose color images are its colorized depth."""
    frames = list(islice(TwoHandSequence(3, camera=camera), FRAME_COUNT))
    write_recording(directory, frames)
    (directory / "color").mkdir()
    for frame in frames:
        cv2.imwrite(str(directory / "color" / f"{frame.index}.jpg"), colorize_depth(frame.depth))


def write_object_views(directory: Path, camera: Camera) -> None:
    """Write a views directory with masked and posed images of a simulated object."""
    (directory / "color").mkdir(parents=True)
    rng = np.random.default_rng(3)
    mesh = normalize_object(generate_object(rng, handheld=True), np.eye(3), OBJECT_SIZE)
    turntable = Turntable(mesh, has_table=True)
    poses = [make_orbit_pose(np.zeros(3), 2.4 * index, 0.6, 0.6) for index in range(VIEW_COUNT)]
    for index, pose in enumerate(poses):
        rgb, mask, _ = turntable.render_rgbd(camera, pose, rng)
        alpha = mask.astype(np.uint8) * 255
        cv2.imwrite(str(directory / "color" / f"{index}.png"), np.dstack([rgb, alpha]))
    np.savez(
        directory / "views.npz",
        intrinsics=[camera.matrix] * VIEW_COUNT,
        camera_pose=poses,
        box_origin=np.full(3, -OBJECT_SIZE / 2),
        box_size=OBJECT_SIZE,
    )


def run_python(*arguments: object) -> str:
    """Run Python in a subprocess, and return its standard output."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def time_without_ros(name: str, directory: Path) -> list[str]:
    """Return the seconds to Python's first result, its median ms, and the seconds of `vv run`."""
    path = directory / ("shape" if name == "shape" else "person")
    start_time = time.time()
    output = run_python("-c", PROGRAM_TEMPLATE.format(method=METHODS[name]), path)
    end_times, times_ms = np.loadtxt(output.splitlines()).T
    startup_duration = end_times[0] - start_time

    options = ["--out", directory / "shape.ply"] if name == "shape" else []
    start_time = time.time()
    run_python("-m", "vv_cli", "run", name, path, *options)
    cli_duration = time.time() - start_time
    return [f"{value:.1f}" for value in (startup_duration, np.median(times_ms), cli_duration)]


def time_through_ros(method: Method, publisher: RgbdPublisher) -> str:
    """Return the milliseconds that the method's node reports at 30 Hz."""
    publisher.diagnostics.clear()
    with launch_nodes(method.launch_command):
        while len(publisher.diagnostics.get(method.node_name, ())) < MIN_DIAGNOSTICS_COUNT:
            publisher.publish_frames(10, 30)
        return publisher.diagnostics[method.node_name][-1][method.diagnostics_key]


def main() -> None:
    """Print a Markdown table with one row per method and image size."""
    probe = Probe()
    rows = []
    for camera in CAMERAS:
        publisher = RgbdPublisher(probe, camera, FRAME_COUNT)
        image_size = f"{camera.width}x{camera.height}"
        with TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            write_person_recording(directory / "person", camera)
            write_object_views(directory / "shape", camera)
            for name, method in METHODS.items():
                times = [*time_without_ros(name, directory), time_through_ros(method, publisher)]
                rows.append([name, image_size, *times])
    print("\n| | Size | Python: first result, s | Python: ms | vv run: s | ROS: ms |")
    print("|---|---|---|---|---|---|")
    for row in sorted(rows):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
