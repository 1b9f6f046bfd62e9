"""The topics of the `objects` node."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Pose, Vector3
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from recon3d.scene.range_image import transform_points
from recon3d.scene.solid import SceneObject
from recon3d.segmentation import UNIT_CUBE_CORNERS
from vv_ros import convert
from vv_ros.node import LATCHED_QOS, TransformBroadcaster

COLORS = ((255, 170, 60), (90, 170, 255), (120, 210, 110), (240, 110, 130), (190, 140, 250))
LINE_WIDTH = 0.002  # Meters.
COLLISION_QUEUE_SIZE = 100
CLOUD_DTYPE = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("id", "<u4")])
# The ends of the 12 edges of a unit cube around the origin.
BOX_LINES = np.array(
    [
        end - 0.5
        for corner in UNIT_CUBE_CORNERS
        for axis in np.flatnonzero(corner == 0)
        for end in (corner, corner + np.eye(3)[axis])
    ]
)


def find_message_type(package: str, name: str) -> Any:
    """Return a message class, or None if it is not installed."""
    try:
        return getattr(import_module(f"{package}.msg"), name, None)
    except ImportError:
        return None


class ObjectPublisher:
    """Publishes the objects on every output, and withdraws those that are gone."""

    def __init__(self, node: Node) -> None:
        """Create the publishers on `node`; those of optional packages only if installed."""
        self._mesh_publisher = node.create_publisher(MarkerArray, "objects/meshes", LATCHED_QOS)
        self._box_publisher = node.create_publisher(MarkerArray, "objects/boxes", LATCHED_QOS)
        self._voxel_publisher = node.create_publisher(PointCloud2, "objects/voxels", LATCHED_QOS)
        self._broadcaster = TransformBroadcaster(node)
        detections_type = find_message_type("vision_msgs", "Detection3DArray")
        self._detection_publisher: Any = detections_type and node.create_publisher(
            detections_type, "objects/detections", LATCHED_QOS
        )
        collision_type = find_message_type("moveit_msgs", "CollisionObject")
        self._collision_publisher: Any = collision_type and node.create_publisher(
            collision_type, "collision_object", COLLISION_QUEUE_SIZE
        )
        self._name_prefix = f"{node.get_namespace()}/".lstrip("/")
        self._published_objects: Sequence[SceneObject] = []

    def publish_objects(
        self, header: Header, scene_objects: Sequence[SceneObject], *, is_shutdown: bool = False
    ) -> None:
        """Publish the current objects.

        Args:
            header: The newest view's timestamp, and the world frame.
            scene_objects: All objects, in the frame of `header`.
            is_shutdown: The node is ending. The objects are still there, so MoveIt keeps them.
        """
        current_ids = {item.id for item in scene_objects}
        removed_objects = [item for item in self._published_objects if item.id not in current_ids]
        self._published_objects = scene_objects
        coarse_objects = [item.coarsen() for item in scene_objects]
        self._broadcaster.send_poses(
            header, {item.name: _make_pose(item) for item in scene_objects}
        )
        self._voxel_publisher.publish(_make_voxel_cloud(header, coarse_objects))
        if self._detection_publisher:
            detections = [_make_detection(header, item) for item in scene_objects]
            publisher = self._detection_publisher
            publisher.publish(publisher.msg_type(header=header, detections=detections))
        if self._collision_publisher and not is_shutdown:
            self._publish_collision_objects(header, coarse_objects, removed_objects)
        for publisher, namespace, markers in (
            (self._box_publisher, "boxes", [_make_box(header, item) for item in scene_objects]),
            (self._mesh_publisher, "meshes", [_make_mesh(header, item) for item in coarse_objects]),
        ):
            for marker in markers:
                marker.lifetime = Duration()  # Zero: the marker stays until it is replaced.
            for item in removed_objects:
                markers += convert.make_delete_markers(header, [namespace], item.id, item.id + 1)
            publisher.publish(MarkerArray(markers=markers))

    def _publish_collision_objects(
        self,
        header: Header,
        scene_objects: Sequence[SceneObject],
        removed_objects: Sequence[SceneObject],
    ) -> None:
        """Add or replace each object in MoveIt's planning scene, then remove the others."""
        from shape_msgs.msg import Mesh, MeshTriangle

        publisher = self._collision_publisher
        if not publisher.get_subscription_count():
            return
        message_type = publisher.msg_type
        for item in scene_objects:
            mesh = item.mesh()
            vertices = transform_points(np.linalg.inv(item.pose), mesh.vertices)
            triangles = [MeshTriangle(vertex_indices=face) for face in mesh.faces.astype(np.uint32)]
            message = message_type(
                header=header,
                id=self._name_prefix + item.name,
                pose=_make_pose(item),
                meshes=[Mesh(vertices=convert.make_points(vertices), triangles=triangles)],
                mesh_poses=[Pose()],
                operation=message_type.ADD,
            )
            publisher.publish(message)
        for item in removed_objects:
            name = self._name_prefix + item.name
            publisher.publish(message_type(header=header, id=name, operation=message_type.REMOVE))


def _make_pose(item: SceneObject) -> Pose:
    pose = item.pose
    return convert.make_poses(pose[None, :3, 3], pose[None, :3, :3])[0]


def _make_box(header: Header, item: SceneObject) -> Marker:
    ends = transform_points(item.pose, BOX_LINES * item.size)
    color = COLORS[item.id % len(COLORS)]
    return convert.make_marker(
        header, ("boxes", item.id), Marker.LINE_LIST, ends, LINE_WIDTH, color
    )


def _make_mesh(header: Header, item: SceneObject) -> Marker:
    mesh = item.mesh()
    key, color = ("meshes", item.id), COLORS[item.id % len(COLORS)]
    marker = convert.make_marker(header, key, Marker.TRIANGLE_LIST, mesh.vertices, 1.0, color)
    vertices = marker.points  # Each vertex's message is shared by all of its triangles.
    marker.points = [vertices[index] for index in mesh.faces.ravel().tolist()]
    return marker


def _make_voxel_cloud(header: Header, scene_objects: Sequence[SceneObject]) -> PointCloud2:
    records = [np.zeros(0, CLOUD_DTYPE)]
    for item in scene_objects:
        centers = item.get_voxel_centers()
        records.append(np.rec.fromarrays([*centers.T, np.full(len(centers), item.id)], CLOUD_DTYPE))
    return convert.make_record_cloud_msg(header, np.concatenate(records)[None])


def _make_detection(header: Header, item: SceneObject) -> Any:
    from vision_msgs.msg import BoundingBox3D, Detection3D, ObjectHypothesisWithPose

    x, y, z = item.size.tolist()
    box = BoundingBox3D(center=_make_pose(item), size=Vector3(x=x, y=y, z=z))
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = "object", 1.0
    result.pose.pose = box.center
    return Detection3D(header=header, id=str(item.id), bbox=box, results=[result])
