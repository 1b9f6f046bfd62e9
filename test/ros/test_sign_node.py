import time

import cv2
import numpy as np
import pytest
import rclpy
from rclpy.time import Time
from sensor_msgs.msg import CompressedImage, Image
from sign_fixtures import render_sign
from std_msgs.msg import Header, String

from vv_ros import convert

FRAME_RATE = 20  # Hz


class FakeWebcam:
    """An uncalibrated color camera whose timestamps advance by one period per frame."""

    def __init__(self, harness, compressed=False):
        self._harness = harness
        self._is_compressed = compressed
        self._frame_count = 0
        message_type = CompressedImage if compressed else Image
        topic = "color/image/compressed" if compressed else "color/image"
        self._publisher = harness.node.create_publisher(message_type, topic, 2)

    def publish_frame(self, label):
        """Publish one image of a sign, or a black image for "", and return its stamp."""
        rgb = render_sign(label)[0] if label else np.zeros((240, 320, 3), np.uint8)
        self._frame_count += 1
        stamp = Time(nanoseconds=self._frame_count * 10**9 // FRAME_RATE).to_msg()
        header = Header(stamp=stamp, frame_id="webcam")
        if self._is_compressed:
            jpeg = cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()
            self._publisher.publish(CompressedImage(header=header, format="jpeg", data=jpeg))
        else:
            self._publisher.publish(convert.make_image_msg(header, rgb))
        return stamp

    def stream_sign(self, label, duration=1 / FRAME_RATE):
        """Publish frames in real time, spinning the test node in between. Returns None."""
        for _ in range(round(FRAME_RATE * duration)):
            self.publish_frame(label)
            deadline = time.monotonic() + 1 / FRAME_RATE
            while (timeout := deadline - time.monotonic()) > 0:
                rclpy.spin_once(self._harness.node, timeout_sec=timeout)

    def step_sign(self, label, duration, outputs):
        """Publish each frame only after the result of the previous one is in `outputs`."""
        for _ in range(round(FRAME_RATE * duration)):
            stamp = self.publish_frame(label)
            self._harness.wait_until(lambda stamp=stamp: outputs[-1].header.stamp == stamp)


def test_each_held_sign_is_published_once_from_compressed_images(harness):
    harness.launch_system("signs")
    signs = harness.record_topic(String, "sign")
    commands = harness.record_topic(String, "sign/command")
    overlays = harness.record_topic(Image, "signs/overlay")
    camera = FakeWebcam(harness, compressed=True)
    harness.wait_until(lambda: camera.stream_sign("") or overlays)
    camera.step_sign("ok", 1.5, overlays)
    camera.step_sign("one", 0.15, overlays)  # shorter than a hold
    camera.step_sign("like", 0.5, overlays)
    harness.wait_until(lambda: len(signs) > 1 and commands)
    assert [message.data for message in signs] == ["ok", "like"]
    assert [message.data for message in commands] == ["winpose"]


def test_detections_are_published_and_cleared_when_the_camera_stops(harness):
    vision_msgs = pytest.importorskip("vision_msgs.msg", reason="vision_msgs is not installed")
    harness.launch_system("signs")
    messages = harness.record_topic(vision_msgs.Detection2DArray, "signs/detections")
    camera = FakeWebcam(harness)
    harness.wait_until(lambda: camera.stream_sign("palm") or messages)
    (detection,) = messages[0].detections
    _, expected_box = render_sign("palm")
    assert detection.results[0].hypothesis.class_id == "palm"
    assert messages[0].header.frame_id == "webcam"
    assert detection.bbox.center.position.x == pytest.approx(expected_box[::2].mean(), abs=6)
    harness.wait_until(lambda: not messages[-1].detections)


def test_signs_animate_the_character_over_the_webcam_image(harness):
    harness.launch_system("ar", "input:=signs")
    animations = harness.record_topic(String, "ar/animation")
    overlays = harness.record_topic(Image, "ar/overlay")
    camera = FakeWebcam(harness)

    def show_character_and_run():
        camera.stream_sign("palm", 0.7)
        camera.stream_sign("peace", 0.7)
        return len(animations) > 1

    def has_webcam_overlay():
        camera.stream_sign("peace")
        return overlays and overlays[-1].header.frame_id == "webcam"

    harness.wait_until(show_character_and_run)
    assert {message.data for message in animations} == {"idle", "run"}
    harness.wait_until(has_webcam_overlay)
