"""Transform lookup and pose interpolation, from TF or from a pose topic."""

from bisect import bisect
from collections import deque
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import Pose, Quaternion, Transform, TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation

from vv_core.errors import InputError
from vv_core.frames import stamp_to_seconds
from vv_core.geometry import compute_nearest_rotation, make_transform
from vv_ros import convert
from vv_ros.node import TF_QUEUE_SIZE

STAMP_TOLERANCE = 0.02  # Seconds by which a pose's stamp may differ from the requested one.
MAX_INTERPOLATION_GAP = 0.5  # Seconds between two poses that may be interpolated.
MAX_HISTORY_LENGTH = 1000  # Poses.


class _PoseSample(NamedTuple):
    stamp: float
    position: Any
    orientation: Quaternion


class PoseHistory:
    """The most recent poses of a moving frame."""

    def __init__(self) -> None:
        """Create an empty history."""
        self._samples: deque[_PoseSample] = deque(maxlen=MAX_HISTORY_LENGTH)

    def add_pose(self, stamp: float, position: Any, orientation: Quaternion) -> None:
        """Append a pose. A stamp earlier than the previous one clears the history first.

        Args:
            stamp: Time in seconds.
            position: A Point or Vector3 message in the parent frame, in meters.
            orientation: The orientation in the parent frame.
        """
        if self._samples and stamp < self._samples[-1].stamp:
            self._samples.clear()
        self._samples.append(_PoseSample(stamp, position, orientation))

    def interpolate_pose(self, stamp: float) -> np.ndarray:
        """Return the (4, 4) pose in the parent frame, in meters, at `stamp` seconds.

        Raises:
            InputError: No pose is close enough to `stamp`, or the pose is invalid.
        """
        samples = list(self._samples)
        next_index = bisect(samples, stamp, key=lambda sample: sample.stamp)
        neighbors = samples[max(next_index - 1, 0) : next_index + 1]
        if len(neighbors) == 2:
            before, after = neighbors
            interval = after.stamp - before.stamp
            if interval < MAX_INTERPOLATION_GAP:
                start = _pose_to_matrix(before.position, before.orientation)
                end = _pose_to_matrix(after.position, after.orientation)
                blend = start + (end - start) * (stamp - before.stamp) / interval
                return make_transform(compute_nearest_rotation(blend[:3, :3]), blend[:3, 3])
        for sample in neighbors:
            if abs(sample.stamp - stamp) <= STAMP_TOLERANCE:
                return _pose_to_matrix(sample.position, sample.orientation)
        # A constant text, because repeated warnings are rate-limited by their text.
        raise InputError(
            f"there is no pose at the image's timestamp; expected one within {STAMP_TOLERANCE} s, "
            f"or one before and one after it less than {MAX_INTERPOLATION_GAP} s apart"
        )


class TransformBuffer:
    """A TF tree that does not depend on tf2_ros. Without tf2_msgs it receives no transforms."""

    def __init__(self, node: Node | None = None, *, dynamic: bool = False) -> None:
        """Create an empty tree.

        Args:
            node: The node that subscribes to `/tf_static`; None for no subscription.
            dynamic: Subscribe to `/tf` too.
        """
        self._parent_by_child: dict[str, str] = {}
        self._transform_by_child: dict[str, Transform | PoseHistory] = {}
        if node and find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            qos = QoSProfile(depth=TF_QUEUE_SIZE, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            node.create_subscription(TFMessage, "/tf_static", self._on_static_tf, qos)
            if dynamic:
                node.create_subscription(TFMessage, "/tf", self._on_dynamic_tf, TF_QUEUE_SIZE)

    def add_transforms(
        self, transforms: Iterable[TransformStamped], *, dynamic: bool = False
    ) -> None:
        """Store `transforms`: in each frame's history if `dynamic`, otherwise as constants."""
        for message in transforms:
            child = message.child_frame_id.removeprefix("/")  # tf2 ignores a leading slash.
            parent = message.header.frame_id.removeprefix("/")
            transform = message.transform
            if dynamic:
                history = self._transform_by_child.get(child)
                if not isinstance(history, PoseHistory) or self._parent_by_child[child] != parent:
                    history = PoseHistory()
                stamp = stamp_to_seconds(message.header.stamp)
                history.add_pose(stamp, transform.translation, transform.rotation)
                transform = history
            self._transform_by_child[child] = transform
            self._parent_by_child[child] = parent

    def lookup_transform(
        self, source_frame: str, target_frame: str, stamp: float = 0.0
    ) -> np.ndarray:
        """Return the (4, 4) pose of `source_frame` in `target_frame`, in meters.

        Args:
            source_frame: The frame to transform from.
            target_frame: The frame to transform to.
            stamp: Time in seconds. Static transforms ignore it.

        Raises:
            InputError: The frames are not connected, or there is no valid pose at `stamp`.
        """
        source_path = self._get_path_to_root(source_frame)
        target_path = self._get_path_to_root(target_frame)
        if source_path[-1] != target_path[-1]:
            raise InputError(
                f"frame {source_frame} is not connected to {target_frame} in the TF tree"
            )
        source_pose = self._compose_transforms(source_path, target_path, stamp)
        target_pose = self._compose_transforms(target_path, source_path, stamp)
        return np.linalg.solve(target_pose, source_pose)

    def transform_pose(self, pose: Pose, source_frame: str, target_frame: str) -> Pose:
        """Convert `pose` from `source_frame` to `target_frame`, using static transforms.

        Raises:
            InputError: The frames are not connected, or a pose is invalid.
        """
        transform = self.lookup_transform(source_frame, target_frame)
        matrix = transform @ _pose_to_matrix(pose.position, pose.orientation)
        return convert.make_poses(matrix[None, :3, 3], matrix[None, :3, :3])[0]

    def _on_static_tf(self, message: Any) -> None:
        self.add_transforms(message.transforms)

    def _on_dynamic_tf(self, message: Any) -> None:
        self.add_transforms(message.transforms, dynamic=True)

    def _get_path_to_root(self, frame_id: str) -> list[str]:
        """Return the frame and its ancestors, stopping before a cycle repeats."""
        frame_id = frame_id.removeprefix("/")
        path: list[str] = []
        while frame_id not in path:
            path.append(frame_id)
            frame_id = self._parent_by_child.get(frame_id, frame_id)
        return path

    def _compose_transforms(
        self, path: list[str], other_path: list[str], stamp: float
    ) -> np.ndarray:
        """Return the (4, 4) pose of `path[0]` in the closest frame that both paths contain."""
        pose = np.eye(4)
        for frame_id in path:
            if frame_id in other_path:
                continue
            transform = self._transform_by_child[frame_id]
            if isinstance(transform, PoseHistory):
                pose = transform.interpolate_pose(stamp) @ pose
            else:
                pose = _pose_to_matrix(transform.translation, transform.rotation) @ pose
        return pose


def _pose_to_matrix(position: Any, orientation: Quaternion) -> np.ndarray:
    """Convert a Point or Vector3 and a quaternion to a (4, 4) matrix, or raise InputError."""
    translation = np.array([position.x, position.y, position.z])
    quaternion = [orientation.x, orientation.y, orientation.z, orientation.w]
    if not (np.isfinite(translation).all() and 0.5 < np.linalg.norm(quaternion) < 2):
        raise InputError("invalid pose; expected a finite position and a quaternion of length 1")
    return make_transform(Rotation.from_quat(quaternion).as_matrix(), translation)
