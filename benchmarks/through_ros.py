"""Publish 640x480 frames to nodes in other processes, and measure the latency of their results.

Usage: through_ros.py [RATE_HZ]
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from subprocess import Popen

import numpy as np
from probe import Probe, launch_nodes

from vv_core.camera import Camera
from vv_sim import rig
from vv_sim.two_hand_sequence import TwoHandSequence

DEFAULT_RATE_HZ = 90.0
MEASUREMENT_DURATION = 12  # Seconds.
STARTUP_TIMEOUT = 120  # Seconds.
DRAIN_DURATION = 0.3  # Seconds to wait for pending results.
ONE_HAND = (rig.RIGHT,)
TWO_HANDS = (rig.RIGHT, rig.LEFT)


def read_peak_memory_mb(process: Popen) -> float:
    """Return the peak resident set size of `process`."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def measure_latency(
    probe: Probe,
    latencies_by_launch: dict[str, list[float]],
    sides: Sequence[int],
    rate_hz: float,
    cpu_core: int | None = None,
) -> list[str]:
    """Launch nodes, publish frames to them, and return one table row per launch file.

    Args:
        probe: The node that publishes the frames.
        latencies_by_launch: The list from `Probe.record_latencies` for each launch file's name.
        sides: The hands that are visible: rig.RIGHT, rig.LEFT or both.
        rate_hz: The publishing rate.
        cpu_core: If given, the only core that the nodes may run on.
    """
    camera = Camera.from_focal_length(640, 480, 580)
    sequence_frames = list(TwoHandSequence(camera=camera, sides=tuple(sides)))
    frames = list(islice(cycle(sequence_frames), int(MEASUREMENT_DURATION * rate_hz)))
    rows = []
    with ExitStack() as stack:
        start_time = time.monotonic()
        processes = {
            name: stack.enter_context(launch_nodes(name, cpu_core)) for name in latencies_by_launch
        }
        deadline = start_time + STARTUP_TIMEOUT
        while not all(latencies_by_launch.values()) and time.monotonic() < deadline:
            probe.publish_frames(frames[:1], 30)
        startup_duration = time.monotonic() - start_time
        probe.spin_for(DRAIN_DURATION)
        for latencies_ms in latencies_by_launch.values():
            latencies_ms.clear()

        probe.publish_frames(frames, rate_hz)
        probe.spin_for(DRAIN_DURATION)
        for name, latencies_ms in latencies_by_launch.items():
            label = f"{name}, {len(sides)} in view" if name == "hands" else name
            if cpu_core is not None:
                label += ", sharing a core"
            median_ms, p95_ms = np.percentile(latencies_ms, [50, 95])
            rows.append(
                f"| {label} | {rate_hz:g} | {len(latencies_ms)} of {len(frames)} "
                f"| {median_ms:.1f} | {p95_ms:.1f} "
                f"| {read_peak_memory_mb(processes[name]):.0f} | {startup_duration:.1f} |"
            )
            latencies_ms.clear()
    return rows


def main() -> None:
    """Print a Markdown table of the latencies."""
    rate_hz = float(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_RATE_HZ
    probe = Probe()
    # The right hand's joints are published after the left hand's.
    hands = {"hands": probe.record_latencies("hands/right/joints")}
    heads = {"heads": probe.record_latencies("heads/poses")}
    measure_latency(probe, hands | heads, TWO_HANDS, 2)  # Fills the caches; not reported.
    rows = [
        *measure_latency(probe, hands, ONE_HAND, rate_hz),
        *measure_latency(probe, hands, TWO_HANDS, rate_hz),
        *measure_latency(probe, heads, TWO_HANDS, rate_hz),
        *measure_latency(probe, hands | heads, TWO_HANDS, 30, max(os.sched_getaffinity(0))),
    ]
    print("\n| Node | Hz | Results | Median ms | 95% ms | Peak MB | First result, s |")
    print("|---|---|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
