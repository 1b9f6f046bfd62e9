"""The base of `recon` and `objects`: a worker thread that takes views, and three services."""

import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from recon3d.inputs import ViewSynchronizer
from recon3d.settings import UP_AXES
from recon3d.views import View
from vv_core.errors import InputError
from vv_core.geometry import make_axis_rotation, make_transform
from vv_core.inference import Runtime
from vv_ros.camera_input import INPUT_TIMEOUT
from vv_ros.managed import ManagedNode, Status

POLL_PERIOD = 0.25  # Seconds between checks of the newest view.


class ControlRequest(Enum):
    """A request to the worker thread that carries no data."""

    POLL = auto()  # Check the newest view, if the node is active.
    RESET = auto()  # Drop all keyframes.
    PUBLISH = auto()  # Publish the result again, after a change of the settings.


@dataclass(frozen=True)
class CaptureRequest:
    """A request to keep a view however close it is to the other keyframes."""

    view: View
    header: Header


Request = ControlRequest | CaptureRequest


def make_z_up_transform(up: str) -> np.ndarray:
    """Return the (4, 4) rotation about x that turns the axis `up`, one of UP_AXES, into z."""
    rotation = make_axis_rotation(0, UP_AXES.index(up) * np.pi / 2).round()
    return make_transform(rotation, np.zeros(3))


class ScanNode(ManagedNode):
    """Builds a result from views in a worker thread. Its capture and reset services queue requests.

    Attributes:
        settings: The settings in effect, of the class that `start_worker` was given.
        world_to_z_up: (4, 4) rotation from `world_frame` to the frame of the views' poses.
        is_closing: True once the node is being destroyed.
    """

    def __init__(self, name: str, **node_options: Any) -> None:
        """Create the node. A subclass's constructor ends with a call to `start_worker`."""
        super().__init__(name, **node_options)
        self._service_namespace = name
        self._synchronizer: ViewSynchronizer | None = None  # None while the node is inactive.
        self._synchronizer_lock = threading.Lock()
        # Not `settings_lock`: a live parameter must not block the executor for a whole view.
        self._worker_lock = threading.Lock()
        self._requests = SimpleQueue[Request]()
        self._last_header = Header()
        self._rejection_reason = ""
        self._last_error = ""
        self._processing_ms = 0.0
        self._last_success_time = time.monotonic()

        self.is_closing = False

    @abstractmethod
    def load_models(self) -> Runtime:
        """Load the models for `settings`, with no views, or raise InputError."""

    @abstractmethod
    def create_synchronizer(self) -> ViewSynchronizer:
        """Subscribe to the inputs."""

    @abstractmethod
    def add_view(self, view: View, header: Header, *, force: bool) -> str | None:
        """Return "" if the view was kept, the reason if it was not, or None if it was skipped."""

    @abstractmethod
    def reset_views(self) -> None:
        """Drop all views, which empties the result."""

    @abstractmethod
    def get_result(self) -> object:
        """Return the result, which must be a new object whenever it has changed."""

    @abstractmethod
    def publish_result(self, header: Header) -> None:
        """Publish the result."""

    @abstractmethod
    def save_result(self, directory: Path, timestamp: str) -> Path:
        """Save the result under `directory` and return its path, or raise InputError."""

    @abstractmethod
    def get_result_values(self) -> dict[str, object]:
        """Return the result's diagnostic values."""

    def start_worker(self, settings_class: type, live_names: Collection[str]) -> None:
        """Declare the parameters, create the services, start the worker thread and activate.

        Args:
            settings_class: The node's parameters.
            live_names: Those that the subclass reads from `settings` whenever it uses them.
        """
        self.manage_settings(settings_class, self._load_settings, self._update_settings, live_names)
        handlers = {
            "capture": self._request_capture,
            "reset": self._request_reset,
            "save": self._save,
        }
        for name, handler in handlers.items():
            service_name = f"{self._service_namespace}/{name}"
            self.create_service(Trigger, service_name, _make_trigger_callback(handler))
        self._thread_pool = ThreadPoolExecutor(1, self._service_namespace)
        self._worker_future = self._thread_pool.submit(self._run_worker)
        self.finish_setup(f"running on {self._runtime}")

    def activate_inputs(self) -> None:
        """Create the subscriptions and wake the worker thread."""
        self._last_success_time = time.monotonic()
        self._synchronizer = self.create_synchronizer()
        self._requests.put(ControlRequest.POLL)

    def deactivate_inputs(self) -> None:
        """Stop taking views. The result stays published and can still be saved."""
        with self._synchronizer_lock:
            self._synchronizer = None

    def destroy_node(self) -> None:
        """Wait for the worker thread to finish, then publish an empty result."""
        self.is_closing = True
        self._requests.put(ControlRequest.POLL)
        self._thread_pool.shutdown()
        self.reset_views()
        self._publish()
        super().destroy_node()

    def get_status(self) -> Status:
        """Return the input error, if there is one, and the diagnostic values."""
        if self._worker_future.done():
            self._worker_future.result()  # Re-raise the worker's exception, which ends the node.
        error = ""
        if self._synchronizer and time.monotonic() - self._last_success_time > INPUT_TIMEOUT:
            error = self._synchronizer.get_input_error() or self._last_error
        return error, {
            **self.get_result_values(),
            "max_views": self.settings.max_views,
            "last_view": self._rejection_reason or "kept",
            "processing_ms": f"{self._processing_ms:.0f}",
            "device": self._runtime,
        }

    def _load_settings(self, settings: Any) -> None:
        with self._worker_lock:
            self.settings = settings
            self._runtime = self.load_models()
            self.world_to_z_up = make_z_up_transform(settings.up)
        self._requests.put(ControlRequest.PUBLISH)

    def _update_settings(self, **changes: Any) -> None:
        self.settings = replace(self.settings, **changes)
        self._requests.put(ControlRequest.PUBLISH)

    def _request_capture(self) -> str:
        """Handle the capture service: queue the newest view."""
        if not self._synchronizer:
            raise InputError("the node is paused (lifecycle state inactive); activate it first")
        queued_count = self._requests.qsize()
        if queued_count > self.settings.max_views:
            raise InputError(
                f"{queued_count} earlier requests are still queued, which exceeds max_views "
                f"({self.settings.max_views}); try again later"
            )
        with self._synchronizer_lock:
            view, header = self._synchronizer.get_latest_view(self.world_to_z_up)
            self._requests.put(CaptureRequest(view, header))
        return "the view is queued, and is kept if it shows the object"

    def _request_reset(self) -> str:
        """Handle the reset service."""
        self._requests.put(ControlRequest.RESET)
        return "all views are dropped"

    def _save(self) -> str:
        """Handle the save service: write the result and return its path."""
        if not self._requests.empty():
            raise InputError("there is no shape yet: a request is queued")
        directory = Path(self.settings.folder).expanduser().absolute()
        return str(self.save_result(directory, f"{datetime.now():%Y%m%d_%H%M%S_%f}"))

    def _run_worker(self) -> None:
        """Handle requests until the node closes, and publish the result whenever it changes."""
        while not self.is_closing:
            try:
                request = self._requests.get(timeout=POLL_PERIOD if self._synchronizer else None)
            except Empty:
                request = ControlRequest.POLL
            with self._worker_lock:
                self._process_request(request)

    def _process_request(self, request: Request) -> None:
        if request is ControlRequest.PUBLISH:
            self._publish()
            return
        previous_result = self.get_result()
        start_time = time.monotonic()
        try:
            self._handle_request(request)
            self._last_success_time = start_time
            self._last_error = ""
        except InputError as error:
            self._last_error = str(error)
        if self.get_result() is not previous_result:
            self._processing_ms = 1000 * (time.monotonic() - start_time)
            self._publish()

    def _handle_request(self, request: Request) -> None:
        if isinstance(request, CaptureRequest):
            self._add_view(request.view, request.header, force=True)
            if self._rejection_reason:
                self.diagnostics.warn(f"the captured view was not kept: {self._rejection_reason}")
        elif request is ControlRequest.RESET:
            self.reset_views()
        else:
            self._poll_latest_view()

    def _poll_latest_view(self) -> None:
        """Pass the newest view to `add_view`, unless it was already processed."""
        with self._synchronizer_lock:
            if not self._synchronizer:
                return
            view, header = self._synchronizer.get_latest_view(self.world_to_z_up)
        if header is not self._last_header:
            self._add_view(view, header, force=False)

    def _add_view(self, view: View, header: Header, *, force: bool) -> None:
        reason = self.add_view(view, header, force=force)
        if reason is not None:
            self._rejection_reason = reason
            self._last_header = header

    def _publish(self) -> None:
        frame_id = self.settings.world_frame or self._last_header.frame_id
        self.publish_result(Header(stamp=self._last_header.stamp, frame_id=frame_id))


def _make_trigger_callback(
    handler: Callable[[], str],
) -> Callable[[Trigger.Request, Trigger.Response], Trigger.Response]:
    """Wrap a handler that returns the success message, or raises InputError or OSError."""

    def handle_trigger(_request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            response.message = handler()
            response.success = True
        except (InputError, OSError) as error:
            response.message = str(error)
        return response

    return handle_trigger
