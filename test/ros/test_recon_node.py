import time

import numpy as np
import pytest
import trimesh
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Point, PoseStamped, Quaternion, TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from shape_fixtures import BOOT, BOX, GROUND_TRUTH, REMOVED_BOOT, render_view
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from recon3d.shape import GRID_SIZE
from recon3d.training.evaluation import compute_iou
from vv_core.errors import InputError
from vv_core.geometry import make_axis_rotation, make_transform
from vv_ros import convert
from vv_ros.transforms import PoseHistory, TransformBuffer

BOX_CENTER = np.array([1.0, -2, 0.5])
BOX_ARGUMENTS = ["box_x:=1", "box_y:=-2", "box_z:=0.5", "box_size:=0.2"]
OPTICAL_FRAME = "camera_optical_frame"


class FakeMovingCamera:
    """Publishes posed RGB-D views of a box at BOX_CENTER, and records recon/voxels in `clouds`."""

    def __init__(self, harness, world_tilt=0.0, tf_message_type=None):
        """Rotate the scene by `world_tilt` rad about x; use /tf if `tf_message_type` is given."""
        self._harness = harness
        self._scene_to_world = make_transform(make_axis_rotation(0, world_tilt), BOX_CENTER)
        self._tf_message_type = tf_message_type
        node = harness.node
        self._image_publishers = {}
        self._camera_info_publishers = {}
        for stream in ("color", "depth"):
            self._image_publishers[stream] = node.create_publisher(Image, f"{stream}/image", 5)
            self._camera_info_publishers[stream] = node.create_publisher(
                CameraInfo, f"{stream}/camera_info", 5
            )
        if tf_message_type:
            self._pose_publisher = node.create_publisher(tf_message_type, "/tf", 5)
        else:
            self._pose_publisher = node.create_publisher(PoseStamped, "camera_pose", 5)
        self.clouds = []
        latched_qos = QoSProfile(depth=9, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(PointCloud2, "recon/voxels", self.clouds.append, latched_qos)

    def publish_view(self, view):
        stamp = self._harness.node.get_clock().now().to_msg()
        image_header = Header(stamp=stamp, frame_id=OPTICAL_FRAME)
        world_header = Header(stamp=stamp, frame_id="world")
        world_pose = self._scene_to_world @ view.pose
        (pose,) = convert.make_poses(world_pose[None, :3, 3], world_pose[None, :3, :3])
        if self._tf_message_type:
            transform = convert.make_transform_msg(world_header, OPTICAL_FRAME, pose)
            self._pose_publisher.publish(self._tf_message_type(transforms=[transform]))
        else:
            self._pose_publisher.publish(PoseStamped(header=world_header, pose=pose))
        camera_info = convert.make_camera_info_msg(image_header, view.camera)
        for stream, pixels in (("depth", view.depth), ("color", view.rgb)):
            self._image_publishers[stream].publish(convert.make_image_msg(image_header, pixels))
            self._camera_info_publishers[stream].publish(camera_info)
        time.sleep(0.05)

    def publish_until(self, view, condition):
        def publish_and_check():
            self.publish_view(view)
            return condition()

        self._harness.wait_until(publish_and_check)

    def publish_until_kept(self, view):
        cloud_count = len(self.clouds)
        self.publish_until(view, lambda: len(self.clouds) > cloud_count and self.clouds[-1].width)

    def get_occupancy(self):
        """Convert the latest cloud to an occupancy grid in the scene's frame."""
        points = np.frombuffer(self.clouds[-1].data, "<f4").reshape(-1, 4)
        positions, probabilities = points[:, :3], points[:, 3]
        assert ((probabilities > 0.3) & (probabilities <= 1)).all()
        scene_positions = (positions - BOX_CENTER) @ self._scene_to_world[:3, :3]
        voxel_indices = ((scene_positions - BOX.origin) * GRID_SIZE / BOX.size).astype(int)
        occupancy = np.zeros_like(GROUND_TRUTH)
        occupancy[tuple(voxel_indices.T)] = True
        return occupancy


def call_recon_service(harness, name):
    return harness.call_service(Trigger, f"recon/{name}")


def render_rgbd_view(index, colored_mesh=BOOT):
    return render_view(index, with_mask=False, with_depth=True, colored_mesh=colored_mesh)


def test_recon_publishes_saves_and_clears_shape_in_world_frame(harness, tmp_path):
    harness.launch_system("recon", *BOX_ARGUMENTS, "up:=-y", f"folder:={tmp_path}/out")
    camera = FakeMovingCamera(harness, world_tilt=np.pi / 2)
    cube_arrays = harness.record_topic(MarkerArray, "recon/cubes")
    mesh_arrays = harness.record_topic(MarkerArray, "recon/mesh")
    marker_topics = (cube_arrays, mesh_arrays)
    assert "no shape" in call_recon_service(harness, "save").message
    assert not call_recon_service(harness, "capture").success

    for index in range(4):
        camera.publish_until_kept(render_rgbd_view(index))
    assert compute_iou(camera.get_occupancy(), GROUND_TRUTH) > 0.85
    assert camera.clouds[-1].header.frame_id == "world"
    harness.wait_until(
        lambda: all(arrays and arrays[-1].markers[0].points for arrays in marker_topics)
    )
    assert cube_arrays[-1].markers[0].type == Marker.CUBE_LIST
    assert mesh_arrays[-1].markers[0].type == Marker.TRIANGLE_LIST

    saved_paths = {call_recon_service(harness, "save").message for _ in range(2)}
    assert len(saved_paths) == 2
    mesh = trimesh.load(min(saved_paths))
    assert mesh.is_watertight
    assert mesh.bounds.mean(0) == pytest.approx(BOX_CENTER, abs=0.02)

    camera.publish_until(render_rgbd_view(3, REMOVED_BOOT), lambda: not camera.clouds[-1].width)
    harness.wait_until(
        lambda: all(arrays[-1].markers[0].action == Marker.DELETE for arrays in marker_topics)
    )


@pytest.mark.parametrize("pose_source", ["topic", "tf"])
def test_recon_with_zero_min_angle_keeps_views_only_on_capture(harness, pose_source):
    tf_message_type = None
    if pose_source == "tf":
        tf2_msgs = pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs is not installed")
        tf_message_type = tf2_msgs.TFMessage
    harness.launch_system("recon", *BOX_ARGUMENTS, "min_angle:=0")
    camera = FakeMovingCamera(harness, tf_message_type=tf_message_type)
    diagnostics = harness.record_topic(DiagnosticArray, "/diagnostics")
    view = render_rgbd_view(0)

    def has_rejected_a_view():
        return any(
            (entry.key, entry.value)
            == ("last_view", "min_angle is 0 or the view is too close to a kept view")
            for message in diagnostics
            for status in message.status
            if f"/{harness.namespace}/recon" in status.name
            for entry in status.values
        )

    harness.wait_until(lambda: camera.clouds)
    camera.publish_until(view, has_rejected_a_view)
    assert not any(cloud.width for cloud in camera.clouds)

    camera.publish_until(view, lambda: call_recon_service(harness, "capture").success)
    harness.wait_until(lambda: camera.clouds[-1].width)
    assert compute_iou(camera.get_occupancy(), GROUND_TRUTH) > 0.7
    assert call_recon_service(harness, "reset").success
    harness.wait_until(lambda: not camera.clouds[-1].width)


def test_demo_reconstructs_orbited_object(harness):
    disabled_features = ("viewer", "rviz", "heads", "gestures", "monitor")
    harness.launch_system("demo", *(f"{name}:=false" for name in disabled_features))
    clouds = harness.record_topic(PointCloud2, "recon/voxels")
    harness.wait_until(lambda: sum(cloud.width > 1000 for cloud in clouds) >= 3)


def test_pose_history_interpolates_and_does_not_extrapolate():
    history = PoseHistory()
    history.add_pose(1.0, Point(), Quaternion())
    history.add_pose(1.2, Point(x=1.0), Quaternion(z=np.sin(0.1), w=np.cos(0.1)))
    expected_pose = make_transform(make_axis_rotation(2, 0.1), (0.5, 0, 0))
    assert history.interpolate_pose(1.1) == pytest.approx(expected_pose)
    with pytest.raises(InputError, match="no pose at"):
        history.interpolate_pose(1.3)


def test_transform_buffer_does_not_extrapolate_dynamic_transforms():
    transform = TransformStamped(child_frame_id=OPTICAL_FRAME)
    transform.header.frame_id = "world"
    transform.header.stamp.sec = 5
    transform.transform.translation.y = 2.0
    buffer = TransformBuffer()
    buffer.add_transforms([transform], dynamic=True)
    assert buffer.lookup_transform("world", OPTICAL_FRAME, 5.0)[1, 3] == -2
    with pytest.raises(InputError, match="no pose at"):
        buffer.lookup_transform("world", OPTICAL_FRAME, 6.0)
