import re
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
from browser import RENDER_TIMEOUT, open_page, requires_chromium
from ros_helpers import FakeCamera
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from visualization_msgs.msg import Marker
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from vv_core.camera import Camera
from vv_core.frames import Frame
from vv_ros import convert
from vv_viewer.markers import MarkerScene
from vv_viewer.server import start_server

HAND_HUES = (75, 16)  # On OpenCV's scale of 0 to 180.
MAGENTA_HUE = 150


def wait_for_viewer_url(harness):
    return harness.wait_until(lambda: re.search(r"viewer at (\S+)", harness.log))[1]


def count_pixels_with_hue(page, hue):
    """Count in the 3D view, without the panels."""
    png = page.screenshot(style="body * { visibility: hidden } canvas { visibility: visible }")
    hsv = cv2.cvtColor(cv2.imdecode(np.frombuffer(png, "u1"), cv2.IMREAD_COLOR), cv2.COLOR_BGR2HSV)
    return np.count_nonzero(cv2.inRange(hsv, (hue - 8, 110, 90), (hue + 8, 255, 255)))


def click_text(page, text):
    page.get_by_text(text, exact=True).first.dispatch_event("click")


@pytest.mark.timed
@requires_chromium
def test_demo_prints_joints_and_renders_them_in_chromium(harness, recording_directory):
    # The recording loops with both hands visible, so the browser's startup time is irrelevant.
    disabled = (f"{name}:=false" for name in ("rviz", "heads", "recon", "gestures", "arm"))
    harness.launch_system(
        "demo", "port:=0", f"source:={recording_directory}", "speed:=0.12", *disabled
    )
    url = wait_for_viewer_url(harness)
    harness.wait_until(lambda: re.search(r"frames/s.*\n +left +wrist [-+]0\.\d+", harness.log))
    marker_publisher = harness.node.create_publisher(Marker, "anything", 1)
    header = Header(frame_id="camera_depth_optical_frame")
    cube = convert.make_marker(
        header, ("a", 0), Marker.CUBE_LIST, np.array([[0, 0.1, 0.6]]), 0.06, (255, 0, 255)
    )
    cube.lifetime.nanosec = 0
    requested_urls = []
    with open_page(700, 300) as page:

        def wait_for_pixels(hue, condition):
            harness.wait_until(
                lambda: (
                    marker_publisher.publish(cube) or condition(count_pixels_with_hue(page, hue))
                ),
                RENDER_TIMEOUT,
            )

        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(url)
        page.get_by_text(re.compile(r"^conf\. [01]\.\d\d$")).nth(1).wait_for(state="attached")
        for hue in (*HAND_HUES, MAGENTA_HUE):
            wait_for_pixels(hue, lambda count: count > 100)
        page.get_by_text("Layers", exact=True).click(force=True)  # A tab needs pointer events.
        click_text(page, "Hands")
        wait_for_pixels(HAND_HUES[0], lambda count: count == 0)
        click_text(page, "Pause")
        position = page.get_by_text("paused, frame")
        index = int(re.search(r"frame (\d+) of 12", position.inner_text())[1])
        click_text(page, "Step")
        page.get_by_text(f"paused, frame {(index + 1) % 12} of 12").wait_for()
    local_prefixes = (url, "blob:", "data:")
    assert [request for request in requested_urls if not request.startswith(local_prefixes)] == []


@pytest.mark.timed
@requires_chromium
def test_phone_is_filled_by_ar_overlay_and_shows_commands_as_text(harness):
    harness.launch_system("viewer", "port:=0")
    overlay_publisher = harness.node.create_publisher(Image, "ar/overlay", 1)
    command_publisher = harness.node.create_publisher(String, "gesture/command", 1)
    overlay = convert.make_image_msg(Header(), np.full((48, 64, 3), (255, 0, 255), np.uint8))
    camera = FakeCamera(harness)
    wall = Frame(np.full((48, 64), 700, np.uint16), Camera.from_focal_length(64, 48, 60), 0.0)
    stop_event = threading.Event()

    def publish_inputs():
        while not stop_event.wait(0.3):
            camera.publish_frame(wall)
            overlay_publisher.publish(overlay)
            command_publisher.publish(String(data="<b>jump</b>"))

    url = wait_for_viewer_url(harness)
    publisher_thread = threading.Thread(target=publish_inputs)
    publisher_thread.start()
    try:
        with open_page(240, 480) as page:
            page.goto(url)
            page.get_by_text("Status · Layers").click(force=True)
            page.get_by_text("<b>jump</b>").wait_for()
            harness.wait_until(
                lambda: count_pixels_with_hue(page, MAGENTA_HUE) > 0.98 * 240 * 480, RENDER_TIMEOUT
            )
            click_text(page, "3D")
            harness.wait_until(lambda: not count_pixels_with_hue(page, MAGENTA_HUE), RENDER_TIMEOUT)
    finally:
        stop_event.set()
        publisher_thread.join()


def test_viewer_binds_to_loopback_and_rejects_other_origins(harness):
    harness.launch_system("viewer", "port:=0")
    url = wait_for_viewer_url(harness)
    port = int(url.rpartition(":")[2])
    assert f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
    websocket_url = url.replace("http", "ws")
    with connect(websocket_url, origin=url, proxy=None, open_timeout=60) as websocket:
        assert websocket.response.status_code == 101
    with pytest.raises(InvalidStatus, match="403"):
        connect(websocket_url, origin="http://elsewhere.invalid", proxy=None, open_timeout=60)


def test_player_starts_viewer_and_keeps_recorded_frame(harness, recording_directory, frames):
    harness.launch_system("player", f"source:={recording_directory}", "viewer:=true", "port:=0")
    images = harness.record_topic(Image, "depth/image")
    assert wait_for_viewer_url(harness).startswith("http://127.0.0.1:")
    harness.wait_until(lambda: images)
    assert images[0].header.frame_id == frames[0].frame_id


def test_marker_scene_adds_replaces_expires_and_deletes_markers():
    server = start_server("127.0.0.1", 0)
    scene = MarkerScene(server.scene)
    points = np.eye(3).repeat(2, 0)
    for marker_type in [*range(10), Marker.TRIANGLE_LIST] * 2:
        key = ("a", marker_type)
        marker = convert.make_marker(Header(), key, marker_type, points, 0.1, (9, 9, 9))
        marker.lifetime.nanosec = 1 if marker_type == Marker.ARROW else 0  # 0 never expires.
        scene.apply_marker("topic", marker)
    assert len(scene) == 11
    scene.remove_expired_markers()
    scene.apply_marker("topic", Marker(ns="a", id=1, action=Marker.DELETE))
    scene.apply_marker("another", Marker(action=Marker.DELETEALL))
    assert len(scene) == 9
    with pytest.raises(ValueError, match="type 10"):
        scene.apply_marker("topic", Marker(type=Marker.MESH_RESOURCE))
    scene.apply_marker("topic", Marker(action=Marker.DELETEALL))
    assert len(scene) == 0
    server.stop()
