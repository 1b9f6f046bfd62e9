import cv2
import numpy as np
from sensor_msgs.msg import CameraInfo, Image
from std_srvs.srv import SetBool, Trigger

from vv_control.supervisor import WATCHDOG_TIMEOUT
from vv_core.camera import Camera
from vv_core.frames import Frame, camera_from_info, color_from_image, stamp_to_seconds
from vv_core.recordings import write_recording

FRAME_COUNT = 11


def test_player_publishes_aligned_color_with_depth_calibration_and_header(harness, tmp_path):
    camera = Camera.from_focal_length(64, 48, 60)
    write_recording(tmp_path / "a", [Frame(np.full((48, 64), 700, np.uint16), camera, 0.0)])
    (tmp_path / "a/color").mkdir()
    cv2.imwrite(str(tmp_path / "a/color/000000.png"), np.zeros((48, 64, 3), np.uint8))
    harness.launch_system("player", f"source:={tmp_path / 'a'}", "speed:=0.2")
    depth_images = harness.record_topic(Image, "depth/image")
    color_images = harness.record_topic(Image, "color/image")
    infos = harness.record_topic(CameraInfo, "color/camera_info")

    def has_header(messages, header):
        return any(message.header == header for message in messages)

    harness.wait_until(
        lambda: any(
            has_header(depth_images, info.header) and has_header(color_images, info.header)
            for info in infos
        )
    )
    assert np.array_equal(camera_from_info(infos[0], "color").intrinsics, camera.intrinsics)


def test_paused_player_repeats_its_frame_and_steps_one_frame_at_a_time(harness, tmp_path):
    camera = Camera.from_focal_length(64, 48, 60)
    depths = [np.full((48, 64), 700 + index, np.uint16) for index in range(FRAME_COUNT)]
    write_recording(tmp_path / "a", [Frame(depth, camera, 0.0) for depth in depths])
    harness.launch_system("player", f"source:={tmp_path / 'a'}")
    images = harness.record_topic(Image, "depth/image")

    def get_indices(count):
        """Return the frame indices of the last `count` images."""
        return [int(np.frombuffer(image.data, np.uint16)[0]) - 700 for image in images[-count:]]

    harness.wait_until(lambda: images)
    assert harness.call_service(SetBool, "player/pause", data=True).success
    harness.wait_until(lambda: len(images) >= 5 and len(set(get_indices(5))) == 1)
    intervals = np.diff([stamp_to_seconds(image.header.stamp) for image in images])
    assert intervals.min() > 0
    (index,) = get_indices(1)
    for step_count in (1, 2):
        assert harness.call_service(Trigger, "player/step").success
        expected = [(index + step_count) % FRAME_COUNT] * 5
        harness.wait_until(lambda expected=expected: get_indices(5) == expected)
    # The gap after a step disarms a robot.
    stamps = [stamp_to_seconds(image.header.stamp) for image in images]
    last_change = np.flatnonzero(np.diff(get_indices(len(images))))[-1]
    assert stamps[last_change + 2] - stamps[last_change] > WATCHDOG_TIMEOUT
    harness.call_service(SetBool, "player/pause", data=False)
    harness.wait_until(lambda: len(set(get_indices(5))) == 5)


def test_simulated_person_has_aligned_color(harness):
    harness.launch_system("player", "speed:=0.2")
    images = harness.record_topic(Image, "color/image")
    harness.wait_until(lambda: images)
    assert images[0].header.frame_id == "camera_depth_optical_frame"
    red, _, blue = color_from_image(images[0])[300, 256]
    assert blue > red + 50  # The shirt.
