"""Run all five nodes on one 640x480 RGB-D stream: at 30 Hz, at 300 Hz, and deactivated.

Usage: load.py [FRAME_COUNT]. With FRAME_COUNT, publish that many frames at 600 Hz and report the
memory use instead.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path
from subprocess import Popen

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from probe import Probe, launch_nodes
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from vv_core.camera import Camera
from vv_core.drawing import colorize_depth
from vv_core.geometry import make_axis_rotation
from vv_ros import convert
from vv_sim.two_hand_sequence import TwoHandSequence

CAMERA = Camera.from_focal_length(640, 480, 580)
MEASUREMENT_DURATION = 15  # Seconds.
DIAGNOSTICS_WAIT = 1.2  # Seconds; longer than the nodes' diagnostics period.
SERVICE_TIMEOUT = 10  # Seconds.
MIN_SPIN_DURATION = 1e-4  # Seconds. Diagnostics are received even if publishing falls behind.
CAMERA_RATE_HZ = 30
OVERLOAD_RATE_HZ = 300
MEMORY_TEST_RATE_HZ = 600
MEMORY_REPORT_COUNT = 10
NODE_NAMES = {"hand_pose", "head_pose", "gestures", "signs", "recon"}
CAMERA_NODE_NAMES = ("hand_pose", "head_pose", "signs")
# The shape node scans the person's head, from an upright camera at the origin.
BOX_ARGUMENTS = ("box_y:=1", "box_z:=0.15", "box_size:=0.4")
RECON_LAUNCH_COMMAND = " ".join(["recon", *BOX_ARGUMENTS])
# The arguments of `vv up` for each process.
PROCESS_LAYOUTS = {
    "one process": [" ".join(["all", *(f"recon.{argument}" for argument in BOX_ARGUMENTS)])],
    "one process per node": [
        "hands",
        "heads",
        "gestures hands:=false",
        "signs",
        RECON_LAUNCH_COMMAND,
    ],
}


class RgbdPublisher:
    """A simulated RGB-D camera with a fixed pose, which also records the nodes' diagnostics.

    Attributes:
        probe: The node that publishes and subscribes.
        diagnostics: The key-value pairs of each received report, by node name.
    """

    def __init__(self, probe: Probe, camera: Camera = CAMERA, frame_count: int = 360) -> None:
        """Render `frame_count` frames in advance, as messages that share one header."""
        self.probe = probe
        self.diagnostics: dict[str, list[dict[str, str]]] = {}
        self._header = Header(frame_id="camera")
        image_pairs = [
            (
                convert.make_image_msg(self._header, frame.depth),
                convert.make_image_msg(self._header, colorize_depth(frame.depth / 1000)),
            )
            for frame in islice(TwoHandSequence(camera=camera), frame_count)
        ]
        self._image_pairs = cycle(image_pairs)
        (pose,) = convert.make_poses(np.zeros((1, 3)), make_axis_rotation(0, -np.pi / 2)[None])
        self._pose_message = PoseStamped(pose=pose)
        self._info_message = convert.make_camera_info_msg(self._header, camera)

        node = probe.node
        self._pose_publisher = node.create_publisher(PoseStamped, "camera_pose", 2)
        self._depth_info_publisher = node.create_publisher(CameraInfo, "depth/camera_info", 2)
        self._color_info_publisher = node.create_publisher(CameraInfo, "color/camera_info", 2)
        self._depth_publisher = node.create_publisher(Image, "depth/image", 2)
        self._color_publisher = node.create_publisher(Image, "color/image", 2)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)

    def publish_frames(self, frame_count: int, rate_hz: float) -> float:
        """Publish `frame_count` frames at up to `rate_hz`, and return the achieved rate in Hz."""
        start_time = time.monotonic()
        for published_count, (depth, color) in enumerate(islice(self._image_pairs, frame_count), 1):
            stamp = self.probe.node.get_clock().now().to_msg()
            self._header.stamp = stamp
            self._pose_message.header.stamp = stamp
            self._pose_publisher.publish(self._pose_message)
            self._depth_info_publisher.publish(self._info_message)
            self._color_info_publisher.publish(self._info_message)
            self._depth_publisher.publish(depth)
            self._color_publisher.publish(color)
            remaining = start_time + published_count / rate_hz - time.monotonic()
            self.probe.spin_for(max(remaining, MIN_SPIN_DURATION))
        return frame_count / (time.monotonic() - start_time)

    def deactivate_nodes(self) -> None:
        """Deactivate every node that has published diagnostics."""
        request = ChangeState.Request(transition=Transition(label="deactivate"))
        for node_name in self.diagnostics:
            client = self.probe.node.create_client(ChangeState, f"{node_name}/change_state")
            client.wait_for_service(SERVICE_TIMEOUT)
            self.probe.spin_until(client.call_async(request).done, SERVICE_TIMEOUT)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            values = {pair.key: pair.value for pair in status.values}
            self.diagnostics.setdefault(status.name.strip("/"), []).append(values)


def read_cpu_seconds(processes: list[Popen]) -> float:
    """Return the total user and system CPU time of `processes`."""
    tick_count = 0
    for process in processes:
        user_ticks, system_ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
        tick_count += int(user_ticks) + int(system_ticks)
    return tick_count / os.sysconf("SC_CLK_TCK")


def read_memory_mb(processes: list[Popen]) -> float:
    """Return the total proportional set size of `processes`, which counts shared pages once."""
    size_kb = 0
    for process in processes:
        rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        size_kb += int(rollup.split("Pss:")[1].split()[0])
    return size_kb / 1024


def measure_load(publisher: RgbdPublisher, processes: list[Popen], rate_hz: float) -> str:
    """Publish at `rate_hz`, and return a report of resource use, frame counts and latency."""
    frame_count = int(rate_hz * MEASUREMENT_DURATION)
    publisher.probe.spin_for(DIAGNOSTICS_WAIT)
    start_indices = {name: len(reports) for name, reports in publisher.diagnostics.items()}
    start_cpu_seconds = read_cpu_seconds(processes)
    start_time = time.monotonic()
    achieved_rate_hz = publisher.publish_frames(frame_count, rate_hz)
    core_count = (read_cpu_seconds(processes) - start_cpu_seconds) / (time.monotonic() - start_time)
    memory_mb = read_memory_mb(processes)
    publisher.probe.spin_for(DIAGNOSTICS_WAIT)

    lines = [f"{achieved_rate_hz:.0f} Hz: {core_count:.2f} cores, {memory_mb:.0f} MB"]
    for name in CAMERA_NODE_NAMES:
        reports = publisher.diagnostics[name]
        before = reports[start_indices[name] - 1]
        after = reports[-1]
        if "processed" not in after:  # The node is inactive.
            continue
        processed_count = int(after["processed"]) - int(before["processed"])
        dropped_count = int(after["dropped"]) - int(before["dropped"])
        latencies_ms = [float(report["latency_ms"]) for report in reports[start_indices[name] :]]
        lines.append(
            f"  {name}: {processed_count} of {frame_count}, {dropped_count} dropped; "
            f"{np.nanmedian(latencies_ms):.0f} ms, "
            f"in the worst second {np.nanmax(latencies_ms):.0f}"
        )
    return "\n".join(lines)


@contextmanager
def launch_layout(publisher: RgbdPublisher, layout: str) -> Iterator[list[Popen]]:
    """Launch the processes of `layout`, warm their nodes up, and yield the processes."""
    publisher.diagnostics.clear()
    with ExitStack() as stack:
        processes = [
            stack.enter_context(launch_nodes(command)) for command in PROCESS_LAYOUTS[layout]
        ]
        while not NODE_NAMES.issubset(publisher.diagnostics):
            publisher.publish_frames(30, CAMERA_RATE_HZ)
        publisher.publish_frames(120, CAMERA_RATE_HZ)
        print(layout, f"(recon: {publisher.diagnostics['recon'][-1]})")
        yield processes


def report_memory(publisher: RgbdPublisher, frame_count: int) -> None:
    """Print the memory use of the single-process layout while `frame_count` frames are sent."""
    with launch_layout(publisher, "one process") as processes:
        for report_number in range(1, MEMORY_REPORT_COUNT + 1):
            publisher.publish_frames(frame_count // MEMORY_REPORT_COUNT, MEMORY_TEST_RATE_HZ)
            sent_count = report_number * frame_count // MEMORY_REPORT_COUNT
            tracked_count = publisher.diagnostics["hand_pose"][-1]["processed"]
            print(f"{sent_count} sent, {tracked_count} tracked: {read_memory_mb(processes):.0f} MB")


def report_load(publisher: RgbdPublisher) -> None:
    """Print the measurements of each layout."""
    for layout in PROCESS_LAYOUTS:
        with launch_layout(publisher, layout) as processes:
            print(measure_load(publisher, processes, CAMERA_RATE_HZ))
            print(measure_load(publisher, processes, OVERLOAD_RATE_HZ))
            publisher.deactivate_nodes()
            print("paused,", measure_load(publisher, processes, CAMERA_RATE_HZ))


def main() -> None:
    """Run the measurement that the command line selects."""
    frame_count = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    publisher = RgbdPublisher(Probe())
    if frame_count:
        report_memory(publisher, frame_count)
    else:
        report_load(publisher)


if __name__ == "__main__":
    main()
