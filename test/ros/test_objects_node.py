from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
from geometry_msgs.msg import PoseStamped
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from table_fixtures import BOTTLE_INDEX, CAMERA, OBJECTS, TRUE_CENTERS, TRUE_MESHES, render_table
from visualization_msgs.msg import Marker, MarkerArray

from recon3d.scene.outputs import CLOUD_DTYPE, find_message_type
from recon3d.scene.range_image import transform_points
from vv_core.frames import Frame
from vv_core.geometry import make_axis_rotation, make_transform
from vv_core.recordings import write_recording
from vv_ros import convert

SCENE_TO_WORLD = make_transform(make_axis_rotation(0, np.pi / 2), np.array([1.0, -2, 0.5]))


def to_array(point):
    return np.array([point.x, point.y, point.z])


def get_box_centers(box_arrays):
    """Return the center of each box in the latest message, by id."""
    return {
        marker.id: np.mean([to_array(point) for point in marker.points], 0)
        for message in box_arrays[-1:]
        for marker in message.markers
        if marker.action == Marker.ADD
    }


class TableCamera:
    """Publishes posed RGB-D views in a world frame that has -y up."""

    def __init__(self, harness):
        self._harness = harness
        self._publishers = {
            topic: harness.node.create_publisher(message_type, topic, 5)
            for topic, message_type in {
                "camera_pose": PoseStamped,
                "depth/camera_info": CameraInfo,
                "color/camera_info": CameraInfo,
                "depth/image": Image,
                "color/image": Image,
            }.items()
        }

    def publish_until(self, view, condition):
        world_pose = SCENE_TO_WORLD @ view.pose
        (pose,) = convert.make_poses(world_pose[None, :3, 3], world_pose[None, :3, :3])

        def publish_and_check():
            stamp = self._harness.node.get_clock().now().to_msg()
            pose_message = PoseStamped(header=Header(stamp=stamp, frame_id="world"), pose=pose)
            self._publishers["camera_pose"].publish(pose_message)
            header = Header(stamp=stamp, frame_id="camera")
            for stream, pixels in (("depth", view.depth), ("color", view.rgb)):
                info = convert.make_camera_info_msg(header, CAMERA)
                self._publishers[f"{stream}/camera_info"].publish(info)
                self._publishers[f"{stream}/image"].publish(convert.make_image_msg(header, pixels))
            self._harness.spin_for(0.2)
            return condition()

        self._harness.wait_until(publish_and_check)


def test_objects_are_published_saved_and_removed_in_world_frame(harness, tmp_path):
    harness.launch_system("objects", "world_frame:=world", "up:=-y", f"folder:={tmp_path}")
    camera = TableCamera(harness)
    boxes = harness.record_topic(MarkerArray, "objects/boxes")
    meshes = harness.record_topic(MarkerArray, "objects/meshes")
    clouds = harness.record_topic(PointCloud2, "objects/voxels")
    assert "no object" in harness.call_service(Trigger, "objects/save").message

    camera.publish_until(render_table(), lambda: len(get_box_centers(boxes)) == 5)
    centers = get_box_centers(boxes)
    true_centers = transform_points(SCENE_TO_WORLD, TRUE_CENTERS)
    distances, indices = KDTree(list(centers.values())).query(true_centers)
    assert distances.max() < 0.015
    bottle_id = list(centers)[indices[BOTTLE_INDEX]]
    camera.publish_until(
        render_table(), lambda: clouds and clouds[-1].width and meshes and meshes[-1].markers
    )
    assert set(np.frombuffer(clouds[-1].data, CLOUD_DTYPE)["id"]) == set(centers)
    assert {marker.type for marker in meshes[-1].markers} == {Marker.TRIANGLE_LIST}
    assert clouds[-1].header.frame_id == "world"
    output_directory = Path(harness.call_service(Trigger, "objects/save").message)
    bottle = trimesh.load(output_directory / f"object_{bottle_id}.ply")
    assert bottle.is_watertight
    assert bottle.bounds.mean(0) == pytest.approx(true_centers[BOTTLE_INDEX], abs=0.015)

    remaining_ids = set(centers) - {bottle_id}
    view = render_table(0.3, OBJECTS[:BOTTLE_INDEX])
    camera.publish_until(view, lambda: set(get_box_centers(boxes)) == remaining_ids)
    deleted_ids = [
        marker.id for array in boxes for marker in array.markers if marker.action == Marker.DELETE
    ]
    assert deleted_ids == [bottle_id]


def test_objects_reach_tf_vision_msgs_and_moveit(harness):
    message_types = [
        find_message_type("tf2_msgs", "TFMessage"),
        find_message_type("vision_msgs", "Detection3DArray"),
        find_message_type("moveit_msgs", "CollisionObject"),
    ]
    if not all(message_types):
        pytest.skip("tf2_msgs, vision_msgs or moveit_msgs is not installed")
    harness.launch_system("objects", "world_frame:=world", "up:=-y")
    camera = TableCamera(harness)
    topics = ("/tf", "objects/detections", "collision_object")
    transforms, detections, collisions = map(harness.record_topic, message_types, topics)
    camera.publish_until(
        render_table(),
        lambda: transforms and detections and detections[-1].detections and len(collisions) >= 5,
    )
    true_center = transform_points(SCENE_TO_WORLD, TRUE_CENTERS)[BOTTLE_INDEX]
    (bottle,) = (
        detection
        for detection in detections[-1].detections
        if np.linalg.norm(to_array(detection.bbox.center.position) - true_center) < 0.015
    )
    assert to_array(bottle.bbox.size) == pytest.approx(TRUE_MESHES[BOTTLE_INDEX].extents, abs=0.012)
    name = f"{harness.namespace}/object_{bottle.id}"
    frames = {item.child_frame_id: item for message in transforms for item in message.transforms}
    assert to_array(frames[name].transform.translation) == pytest.approx(true_center, abs=0.015)
    collision = next(message for message in collisions if message.id == name)
    rotation = Rotation.from_quat(
        [*to_array(collision.pose.orientation), collision.pose.orientation.w]
    )
    vertices = rotation.apply([to_array(point) for point in collision.meshes[0].vertices])
    center = (vertices.min(0) + vertices.max(0)) / 2 + to_array(collision.pose.position)
    assert center == pytest.approx(true_center, abs=0.015)
    camera.publish_until(
        render_table(0.3, OBJECTS[:BOTTLE_INDEX]),
        lambda: any(item.id == name and item.operation == item.REMOVE for item in collisions),
    )


@pytest.mark.parametrize("has_color", [True, False])
def test_played_recording_needs_no_pose(harness, tmp_path, has_color):
    view = render_table(objects=OBJECTS[BOTTLE_INDEX:])
    source = tmp_path / "table"
    write_recording(source, [Frame(view.depth, CAMERA, 0.0)])
    if has_color:
        (source / "color").mkdir()
        cv2.imwrite(str(source / "color/000000.png"), view.rgb[..., ::-1])
    harness.launch_system("player", f"source:={source}", "speed:=0.2")
    harness.launch_system("objects")
    boxes = harness.record_topic(MarkerArray, "objects/boxes")
    (center,) = harness.wait_until(lambda: get_box_centers(boxes)).values()
    assert boxes[-1].markers[0].header.frame_id == "camera_depth_optical_frame"
    assert transform_points(view.pose, center) == pytest.approx(
        TRUE_CENTERS[BOTTLE_INDEX], abs=0.015
    )
