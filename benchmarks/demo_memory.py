"""Print the resident memory of every process under `ros2 launch vv_hand_pose demo.launch.py`.

Usage: demo_memory.py [NAME:=VALUE ...]. ROS 2 and the built package must be sourced, and Chromium
installed. A browser keeps the viewer's subscriptions active, and is not counted.
"""

import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import NamedTemporaryFile

from playwright.sync_api import sync_playwright

MEASUREMENT_DURATION = 60  # Seconds; longer than a loop of the simulated person.
SAMPLE_PERIOD = 2.0  # Seconds.
STARTUP_TIMEOUT = 600  # Seconds, which allows for compiling the kernels.


def read_rss_mb(pid: int) -> float:
    """Return a process's resident set size, in units of 10^6 bytes."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6


def wait_for_viewer_url(log_path: Path) -> str:
    """Return the viewer's address, once hand tracking runs too."""
    deadline = time.monotonic() + STARTUP_TIMEOUT
    while time.monotonic() < deadline:
        log = log_path.read_text()
        if (match := re.search(r"viewer at (\S+)", log)) and "frames/s" in log:
            return match[1]
        time.sleep(SAMPLE_PERIOD)
    sys.exit(f"the demo did not start within {STARTUP_TIMEOUT} s:\n{log_path.read_text()}")


def measure_memory(launch_pid: int, log_path: Path) -> dict[str, float]:
    """Return each process's megabytes by name, from the sample with the largest sum."""
    url = wait_for_viewer_url(log_path)
    processes = re.findall(r"\[(\S+)\]: process started with pid \[(\d+)\]", log_path.read_text())
    pid_by_name = {"ros2 launch": launch_pid} | {name: int(pid) for name, pid in processes}
    samples = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        browser.new_page(viewport={"width": 200, "height": 150}).goto(url, timeout=0)
        for _ in range(round(MEASUREMENT_DURATION / SAMPLE_PERIOD)):
            time.sleep(SAMPLE_PERIOD)
            samples.append({name: read_rss_mb(pid) for name, pid in pid_by_name.items()})
    return max(samples, key=lambda sample: sum(sample.values()))


def main() -> None:
    """Run the demo, and print one row per process and the sum."""
    command = ["ros2", "launch", "vv_hand_pose", "demo.launch.py", "rviz:=false", *sys.argv[1:]]
    with NamedTemporaryFile() as log_file:
        launch = subprocess.Popen(command, stdout=log_file, stderr=subprocess.STDOUT)
        try:
            memory_by_name = measure_memory(launch.pid, Path(log_file.name))
        finally:
            launch.send_signal(signal.SIGINT)
            launch.wait()
    for name, memory_mb in {**memory_by_name, "sum": sum(memory_by_name.values())}.items():
        print(f"{name:20} {memory_mb:5.0f} MB")


if __name__ == "__main__":
    main()
