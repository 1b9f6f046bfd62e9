"""A node's source of the camera's roll: the parameter `camera_roll`, or TF."""

import math
from importlib.util import find_spec

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Header

from vv_core.errors import InputError
from vv_core.frames import stamp_to_seconds
from vv_core.mounting import compute_camera_roll
from vv_core.settings import MountSettings
from vv_ros.transforms import TransformBuffer

MAX_ROLL_AGE = 0.5  # seconds for which a roll is reused while TF lags behind the images


class CameraMount:
    """Gives the camera's roll at the time of each image.

    Attributes:
        transform_buffer: The TF tree. It subscribes to TF only if `gravity_frame` is set.
    """

    def __init__(self, node: Node, settings: MountSettings) -> None:
        """Subscribe `node` to TF if `settings.gravity_frame` is set.

        Raises:
            InputError: `gravity_frame` is set, but tf2_msgs is not installed.
        """
        self._default_roll = settings.camera_roll
        self._gravity_frame = settings.gravity_frame.lstrip("/")
        if self._gravity_frame and not find_spec("tf2_msgs"):
            raise InputError(
                f"gravity_frame is {settings.gravity_frame}, but tf2_msgs is not installed; "
                "set camera_roll instead"
            )
        self.transform_buffer = TransformBuffer(node if self._gravity_frame else None, dynamic=True)
        self._last_up: np.ndarray | None = None
        self._last_stamp = -math.inf

    def lookup_roll(self, header: Header) -> float:
        """Return the roll of the optical frame of `header` at its stamp, in radians.

        Without `gravity_frame`, or if the camera looks straight up or down, it is `camera_roll`.

        Raises:
            InputError: As `lookup_up` does.
        """
        return self.compute_roll(self.lookup_up(header))

    def compute_roll(self, up: np.ndarray | None) -> float:
        """Return the roll in radians for a result of `lookup_up`."""
        roll = None if up is None else compute_camera_roll(up)
        return self._default_roll if roll is None else roll

    def lookup_up(self, header: Header) -> np.ndarray | None:
        """Return the (3,) z axis of `gravity_frame` in the frame of `header`; None without one.

        Raises:
            InputError: TF has had no transform from that frame to `gravity_frame` for MAX_ROLL_AGE.
        """
        if not self._gravity_frame:
            return None
        stamp = stamp_to_seconds(header.stamp)
        try:
            pose = self.transform_buffer.lookup_transform(
                header.frame_id.lstrip("/"), self._gravity_frame, stamp
            )
        except InputError as error:
            if abs(stamp - self._last_stamp) <= MAX_ROLL_AGE:
                return self._last_up
            raise InputError(
                f"the camera's roll in gravity_frame {self._gravity_frame} is unknown: {error}"
            ) from error
        self._last_up = pose[2, :3]
        self._last_stamp = stamp
        return self._last_up
