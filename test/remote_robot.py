"""Publish a recording as compressed depth, and print the latency of each right hand, in seconds.

Usage: remote_robot.py NAMESPACE RECORDING
"""

import sys
import time
from itertools import cycle

import rclpy
from geometry_msgs.msg import PoseArray
from helpers import make_compressed_depth_message
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import Header

from vv_core.frames import stamp_to_seconds
from vv_core.recordings import open_recording
from vv_ros import convert
from vv_ros.runner import spin_nodes

FRAME_RATE = 15  # Hz


def create_robot_node():
    node = rclpy.create_node("robot", namespace=sys.argv[1])
    recording = open_recording(sys.argv[2])
    image_publisher = node.create_publisher(CompressedImage, "depth/image/compressedDepth", 10)
    info_publisher = node.create_publisher(CameraInfo, "depth/camera_info", 10)
    images = cycle([make_compressed_depth_message(frame.depth) for frame in recording])

    def publish_frame():
        header = Header(stamp=node.get_clock().now().to_msg())
        image = next(images)
        info_publisher.publish(convert.make_camera_info_msg(header, recording.camera))
        image_publisher.publish(
            CompressedImage(header=header, format=image.format, data=bytes(image.data))
        )

    def on_joints(message):
        if message.poses:
            print(time.time() - stamp_to_seconds(message.header.stamp), flush=True)

    node.create_timer(1 / FRAME_RATE, publish_frame)
    node.create_subscription(PoseArray, "hands/right/joints", on_joints, 10)
    return node


spin_nodes([create_robot_node], [])
