"""The base class of the nodes that process one camera stream frame by frame."""

import time
from abc import abstractmethod
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import ColorFrame, Frame, color_from_image, frame_from_image, stamp_to_seconds
from vv_ros.camera_input import CameraInput
from vv_ros.managed import ManagedNode, Status

RESULT_TIMEOUT = 0.5  # Seconds without a valid frame before empty results are published.
POLL_TIMEOUT = 0.1  # Seconds that the worker waits for an image before it checks for deactivation.


class CameraNode(ManagedNode):
    """Processes the newest frame in a worker thread, so that frames never queue up.

    Attributes:
        device: The argument of `finish_camera_setup`. Replace it when the models are loaded again.
    """

    def __init__(self, name: str, stream_type: str, **options: Any) -> None:
        """Create the node. A subclass's constructor ends with a call to `finish_camera_setup`.

        Args:
            name: The node name.
            stream_type: `depth` or `color`.
            **options: Keyword arguments of rclpy's `Node`.
        """
        super().__init__(name, **options)
        self._stream_type = stream_type
        self._worker_pool = ThreadPoolExecutor(1, name)
        self._worker: Future[None] | None = None
        self._is_worker_enabled = False
        # (processing time, latency) in seconds, of each frame since the last status.
        self._frame_timings: deque[tuple[float, float]] = deque()
        self._processed_count = 0
        self._dropped_count = 0
        self._bad_frame_count = 0

    @abstractmethod
    def process_frame(self, frame: Any, header: Header) -> None:
        """Compute and publish the results of one frame. Runs in the worker thread.

        Args:
            frame: A `Frame` for the depth stream, or a `ColorFrame` for the color stream.
            header: The image's header, for the output messages.
        """

    @abstractmethod
    def publish_empty_results(self, header: Header) -> None:
        """Publish that the previous results are no longer valid. Runs in the worker thread.

        Args:
            header: The header of the last valid frame.
        """

    def finish_camera_setup(self, device: object) -> None:
        """Call `finish_setup`, reporting `str(device)` in the log and the diagnostics.

        The text is read again after frames are processed, and logged again if it has changed, as
        that of a `Runtime` does once it has compared CUDA with the CPU.
        """
        self.device = device
        self._logged_device = str(device)
        self.finish_setup(f"running on {device}")

    def activate_inputs(self) -> None:
        """Subscribe to the camera and start the worker."""
        self._camera_input = CameraInput(self, self._stream_type)
        self._last_status_time = time.monotonic()
        self._is_worker_enabled = True
        self._worker = self._worker_pool.submit(self._run_worker)

    def deactivate_inputs(self) -> None:
        """Wait for the worker to finish its current frame and publish empty results."""
        self._is_worker_enabled = False
        if self._worker:
            wait([self._worker])

    def destroy_node(self) -> None:
        """Stop the worker, then destroy the node."""
        self.deactivate_inputs()
        self._worker_pool.shutdown()
        super().destroy_node()

    def get_status(self) -> Status:
        """Return the input error, the frame rate, the median timings and the frame counts."""
        if self._worker and self._worker.done():
            self._worker.result()  # Re-raises the worker's exception, which terminates the node.
        timings = [self._frame_timings.popleft() for _ in range(len(self._frame_timings))]
        processing_ms, latency_ms = 1000 * np.median(timings or [(np.nan, np.nan)], axis=0)
        now = time.monotonic()
        values = {
            "rate_hz": f"{len(timings) / (now - self._last_status_time):.1f}",
            "latency_ms": f"{latency_ms:.1f}",
            "processing_ms": f"{processing_ms:.1f}",
            "processed": self._processed_count,
            "dropped": self._dropped_count,
            "bad": self._bad_frame_count,
            "device": self._describe_device(),
        }
        self._last_status_time = now
        return self._camera_input.get_error(), values

    def _describe_device(self) -> str:
        """Return the device's current description, and log it if it has changed."""
        description = str(self.device)
        if description != self._logged_device:
            self._logged_device = description
            self.get_logger().info(f"running on {description}")
        return description

    def _run_worker(self) -> None:
        last_header: Header | None = None  # None while no results are valid.
        last_result_time = 0.0
        initial_dropped_count = self._dropped_count
        while self._is_worker_enabled:
            for image, camera in self._camera_input.take_images(POLL_TIMEOUT):
                if self._process_image(image, camera):
                    last_header = image.header
                    last_result_time = time.monotonic()
            self._dropped_count = initial_dropped_count + self._camera_input.dropped_count
            if last_header and time.monotonic() - last_result_time > RESULT_TIMEOUT:
                self.publish_empty_results(last_header)
                last_header = None
        if last_header:
            self.publish_empty_results(last_header)

    def _process_image(self, image: Image, camera: Camera) -> bool:
        """Decode and process an image. Return False if it is invalid."""
        start_time = time.monotonic()
        stamp = stamp_to_seconds(image.header.stamp)
        frame: Frame | ColorFrame
        try:
            if self._stream_type == "depth":
                frame = frame_from_image(image, camera, self._processed_count)
            else:
                frame = ColorFrame(color_from_image(image), stamp, self._processed_count)
        except InputError as error:
            self._bad_frame_count += 1
            self.diagnostics.warn(f"bad frame: {error}", f"; skipped the frame at {stamp:.3f}")
            return False
        with self.settings_lock:
            self.process_frame(frame, image.header)
        self._processed_count += 1
        latency = self.get_clock().now().nanoseconds / 1e9 - stamp
        self._frame_timings.append((time.monotonic() - start_time, latency))
        return True
