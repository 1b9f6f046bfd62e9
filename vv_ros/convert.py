"""Conversion from NumPy arrays to ROS messages. `vv_core.frames` decodes image messages."""

import array
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, PoseArray, TransformStamped, Vector3
from sensor_msgs.msg import CameraInfo, Image, JointState, PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.geometry import matrices_to_quaternions

ENCODING_BY_DTYPE = {"uint16": "16UC1", "float32": "32FC1", "uint8": "mono8"}
POINT_FIELD_TYPES = {"<f4": PointField.FLOAT32, "<u4": PointField.UINT32, "|u1": PointField.UINT8}
LINE_MARKER_TYPES = (Marker.LINE_LIST, Marker.LINE_STRIP)
MARKER_LIFETIME_NS = 500_000_000
ID_NAMESPACE = "ids"
TEXT_HEIGHT = 0.04  # Meters.


def make_image_msg(header: Header, pixels: np.ndarray) -> Image:
    """Create an image message.

    Args:
        header: The timestamp and the optical frame.
        pixels: (H, W) depth in uint16 millimeters or float32 meters, (H, W) uint8 intensities,
            or (H, W, 3) uint8 RGB.
    """
    data = array.array("B")
    data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
    height, width = pixels.shape[:2]
    encoding = "rgb8" if pixels.ndim == 3 else ENCODING_BY_DTYPE[pixels.dtype.name]
    step = len(data) // height
    return Image(header=header, height=height, width=width, encoding=encoding, step=step, data=data)


def make_camera_info_msg(header: Header, camera: Camera) -> CameraInfo:
    """Create the calibration message of the unrectified images of `camera`."""
    return CameraInfo(
        header=header,
        width=camera.width,
        height=camera.height,
        distortion_model=camera.distortion_model,
        d=camera.padded_distortion,
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
    )


def make_point_cloud_msg(
    header: Header, positions: np.ndarray, field_name: str, values: np.ndarray
) -> PointCloud2:
    """Create a point cloud with one scalar field.

    Args:
        header: The timestamp and the frame.
        positions: (N, 3) positions in the header's frame, in meters.
        field_name: The name of the scalar field.
        values: (N,) values of the scalar field.
    """
    dtype = np.dtype([(name, "<f4") for name in ("x", "y", "z", field_name)])
    columns = np.ascontiguousarray(np.c_[positions, values], "<f4")
    return make_record_cloud_msg(header, columns.view(dtype).reshape(1, -1))


def make_record_cloud_msg(header: Header, records: np.ndarray) -> PointCloud2:
    """Create a point cloud from (H, W) records whose fields have types in POINT_FIELD_TYPES."""
    height, width = records.shape
    return PointCloud2(
        header=header,
        height=height,
        width=width,
        fields=_make_point_fields(records.dtype),
        point_step=records.itemsize,
        row_step=width * records.itemsize,
        data=array.array("B", records.tobytes()),
        is_dense=True,
    )


def read_record_cloud(message: PointCloud2, dtype: np.dtype, width: int) -> np.ndarray:
    """Return the (H, `width`) records of a cloud from `make_record_cloud_msg`.

    Raises:
        InputError: The cloud's fields are not those of `dtype`, or its rows have another size.
    """
    has_fields = list(message.fields) == _make_point_fields(dtype) and not message.is_bigendian
    if not has_fields or len(message.data) != message.height * width * dtype.itemsize:
        raise InputError(f"expected rows of {width} points with the fields {dtype.names}")
    return np.frombuffer(message.data, dtype).reshape(message.height, width)


@cache
def _make_point_fields(dtype: np.dtype) -> list[PointField]:
    return [
        PointField(name=name, offset=field[1], datatype=POINT_FIELD_TYPES[field[0].str], count=1)
        for name, field in (dtype.fields or {}).items()
    ]


def make_points(positions: np.ndarray) -> list[Point]:
    """Convert (N, 3) positions in meters to point messages."""
    return [Point(x=x, y=y, z=z) for x, y, z in positions.tolist()]


def make_poses(
    positions: np.ndarray, rotations: np.ndarray, reusable_poses: Sequence[Pose] = ()
) -> list[Pose]:
    """Convert positions and rotations to pose messages.

    Args:
        positions: (N, 3) positions in meters.
        rotations: (N, 3, 3) rotations from each pose's frame to the frame of `positions`.
        reusable_poses: N messages to overwrite, which is faster than allocating them.
    """
    poses = list(reusable_poses) or [Pose() for _ in positions]
    quaternions = matrices_to_quaternions(np.asarray(rotations, float)).tolist()
    for pose, xyz, xyzw in zip(poses, positions.tolist(), quaternions, strict=True):
        position = pose.position
        position.x, position.y, position.z = xyz
        orientation = pose.orientation
        orientation.x, orientation.y, orientation.z, orientation.w = xyzw
    return poses


def get_positions(message: PoseArray) -> np.ndarray:
    """Return the (N, 3) positions of the poses in the message's frame, in meters."""
    points = [pose.position for pose in message.poses]
    return np.array([(point.x, point.y, point.z) for point in points]).reshape(-1, 3)


def make_pose_array_msg(header: Header, poses: Sequence[Pose]) -> PoseArray:
    """Create a pose array from `poses` in the header's frame."""
    return PoseArray(header=header, poses=poses)


def make_transform_msg(header: Header, child_frame_id: str, pose: Pose) -> TransformStamped:
    """Create the transform that gives `child_frame_id` the `pose` in the header's frame."""
    message = TransformStamped(header=header, child_frame_id=child_frame_id)
    position = pose.position
    message.transform.translation = Vector3(x=position.x, y=position.y, z=position.z)
    message.transform.rotation = pose.orientation
    return message


def make_detection_msg(
    header: Header, label: str, score: float, center: np.ndarray, size: np.ndarray
) -> Any:
    """Create a vision_msgs/Detection2D. That package must be installed.

    Args:
        header: The image's header.
        label: The class name.
        score: The confidence, from 0 to 1.
        center: (2,) x and y of the bounding box's center, in pixels.
        size: (2,) width and height of the bounding box, in pixels.
    """
    from vision_msgs.msg import Detection2D, ObjectHypothesis, ObjectHypothesisWithPose

    result = ObjectHypothesisWithPose(hypothesis=ObjectHypothesis(class_id=label, score=score))
    message = Detection2D(header=header, results=[result])
    box = message.bbox
    box.center.position.x, box.center.position.y = center.tolist()
    box.size_x, box.size_y = size.tolist()
    return message


def make_joint_state_msg(header: Header, positions: Mapping[str, float]) -> JointState:
    """Create a joint state from positions in radians or meters, by joint name."""
    return JointState(header=header, name=list(positions), position=list(positions.values()))


def make_marker(
    header: Header,
    marker_key: tuple[str, int],
    marker_type: int,
    positions: np.ndarray,
    size: float,
    rgb: Sequence[int],
) -> Marker:
    """Create a marker that expires after MARKER_LIFETIME_NS unless it is published again.

    Args:
        header: The timestamp and the frame.
        marker_key: The marker's namespace and id.
        marker_type: A constant of `Marker`, such as `Marker.SPHERE_LIST`.
        positions: (N, 3) points in the header's frame, in meters.
        size: The line width, or the size of each shape, in meters.
        rgb: The color, from 0 to 255 per channel.
    """
    namespace, marker_id = marker_key
    red, green, blue = (channel / 255 for channel in rgb)
    message = Marker(
        header=header, ns=namespace, id=marker_id, type=marker_type, points=make_points(positions)
    )
    # rviz2 warns if a line has a nonzero y or z scale.
    yz_scale = 0.0 if marker_type in LINE_MARKER_TYPES else size
    message.scale = Vector3(x=size, y=yz_scale, z=yz_scale)
    message.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
    message.lifetime = Duration(nanosec=MARKER_LIFETIME_NS)
    return message


def make_text_marker(
    header: Header,
    marker_key: tuple[str, int],
    text: str,
    position: np.ndarray,
    rgb: Sequence[int],
    lifetime_seconds: float,
) -> Marker:
    """Create a text marker that faces the viewer.

    Args:
        header: The timestamp and the frame.
        marker_key: The marker's namespace and id.
        text: The text to display.
        position: (3,) position in the header's frame, in meters.
        rgb: The color, from 0 to 255 per channel.
        lifetime_seconds: How long the text is displayed.
    """
    message = make_marker(header, marker_key, Marker.TEXT_VIEW_FACING, np.zeros((0, 3)), 0.0, rgb)
    message.text = text
    message.scale.z = TEXT_HEIGHT
    message.lifetime = Duration(sec=int(lifetime_seconds), nanosec=int(lifetime_seconds % 1 * 1e9))
    message.pose.position = make_points(position[None])[0]
    return message


def make_id_marker(
    header: Header, marker_id: int, track_id: int, position: np.ndarray, rgb: Sequence[int]
) -> Marker:
    """Create a text marker in ID_NAMESPACE that shows `track_id` at a (3,) position in meters."""
    marker_key = (ID_NAMESPACE, marker_id)
    lifetime = MARKER_LIFETIME_NS / 1e9
    return make_text_marker(header, marker_key, f"#{track_id}", position, rgb, lifetime)


def make_delete_markers(
    header: Header, namespaces: Sequence[str], start_id: int, end_id: int
) -> list[Marker]:
    """Create DELETE markers for the ids in `range(start_id, end_id)` of each namespace."""
    return [
        Marker(header=header, ns=namespace, id=marker_id, action=Marker.DELETE)
        for marker_id in range(start_id, end_id)
        for namespace in namespaces
    ]


def make_diagnostics_msg(
    header: Header, node_name: str, error: str, values: Mapping[str, object], state: str
) -> DiagnosticArray:
    """Create one node's diagnostic status.

    Args:
        header: The timestamp.
        node_name: The node's fully qualified name.
        error: The status message at level WARN, or an empty string for level OK.
        values: The key-value pairs. The value of `device` is also the hardware id.
        state: The status message at level OK.
    """
    status = DiagnosticStatus(
        level=DiagnosticStatus.WARN if error else DiagnosticStatus.OK,
        name=node_name,
        message=error or state,
        hardware_id=str(values.get("device", "")),
        values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
    )
    return DiagnosticArray(header=header, status=[status])
