"""The teleop node with this package's own trackers, from depth and color images."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from gesture_fixtures import OPEN_PALM, POSES, REST_JOINTS
from helpers import require_real_recording
from ros_helpers import FakeCamera
from ros_simulation import FRAME_PERIOD
from sensor_msgs.msg import Image, PointCloud2
from sign_fixtures import BACKGROUND_COLOR, render_sign
from std_msgs.msg import Header, String

from hand_signs import node as sign_node
from hand_signs.detector import HandDetection, Sign
from vv_core.recordings import open_recording
from vv_hand_pose.skeleton import Hand
from vv_hand_pose.track_table import JOINT_DTYPE, make_track_table, read_hand
from vv_ros import convert
from vv_sim.gesture_sequence import GestureSequence
from vv_sim.person import Person
from vv_sim.trajectory import PALM_OUT, HandTrajectory
from vv_sim.two_hand_sequence import TwoHandSequence

COLOR_PERIOD = 1 / 20  # seconds


class SteppedCamera:
    """Publishes one image per step, and waits for the tracker's result."""

    def __init__(self, system, stream_type):
        self._system = system
        self._tracker = system.nodes[0]
        self._frame_count = 0
        self._rng = np.random.default_rng(0)
        harness = system.harness
        if stream_type == "depth":
            self._camera = FakeCamera(harness)
            self.results = harness.record_topic(PointCloud2, "hands/tracks")
        else:
            self._publisher = harness.node.create_publisher(Image, "color/image", 2)
            self.results = harness.record_topic(DiagnosticArray, "signs/tracks")

    def step_depth(self, frames):
        for frame in frames:
            self._system.advance_time(FRAME_PERIOD)
            stamp = self._system.make_header().stamp
            self._camera.publish_frame(frame, stamp=stamp, delay=0)
            self._wait_for_result()

    def step_color(self, rgb, duration, drift=0.0):
        """Show `rgb` with sensor noise, swaying by `drift` pixels as a steady hand does."""
        for _ in range(round(duration / COLOR_PERIOD)):
            self._system.advance_time(COLOR_PERIOD)
            matrix = np.array([[1, 0, drift * np.sin(4 * self._system.now)], [0, 1, 0]])
            image = cv2.warpAffine(rgb, matrix, rgb.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
            image = (image + self._rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)
            header = self._system.make_header()
            self._publisher.publish(convert.make_image_msg(header, image))
            self._wait_for_result()

    def _wait_for_result(self):
        """Wait until the tracker has published all its outputs to all their subscribers."""
        self._frame_count += 1
        self._system.wait_until(lambda: self._tracker._processed_count == self._frame_count)


@cache
def render_palm_frames():
    """Return 1.5 s of depth frames of a simulated person who holds up a steady open palm."""
    trajectory = HandTrajectory(REST_JOINTS, np.zeros(3), POSES["open_palm"], PALM_OUT)
    trajectory.append_pause(1.5)
    reference = TwoHandSequence()
    person = Person(np.random.default_rng(5), held_out=True)
    return list(
        GestureSequence(person, trajectory, camera=reference.camera, sensor=reference.sensor)
    )


def start_walking_by_depth(system):
    system.launch("teleop")
    camera = SteppedCamera(system, "depth")
    frames = render_palm_frames()
    camera.step_depth(frames)
    system.publish_command("walk")
    camera.step_depth(frames[:15])
    assert system.get_speed() == pytest.approx(0.15)
    return camera


def start_walking_by_signs(system, *arguments):
    system.launch("teleop", "input:=signs", *arguments)
    camera = SteppedCamera(system, "color")
    camera.step_color(render_sign("palm")[0], 1.0, drift=3)
    camera.step_color(render_sign("one")[0], 0.8)
    assert system.get_speed() == pytest.approx(0.15)
    return camera


def is_armed(system):
    return system.nodes[-1].supervisors["base"].get_operator(system.now) is not None


def rotate_about_hand(rgb, box, degrees):
    matrix = cv2.getRotationMatrix2D(((box[:2] + box[2:]) / 2).tolist(), degrees, 1)
    return cv2.warpAffine(rgb, matrix, rgb.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def test_still_depth_image_of_a_palm_does_not_arm(system):
    system.launch("teleop")
    commands = system.harness.record_topic(String, "gesture/command")
    SteppedCamera(system, "depth").step_depth(render_palm_frames()[:1] * 45)
    assert [message.data for message in commands] == ["on"]
    assert not system.velocities


@pytest.mark.parametrize("replacement", ["ball", "wall"])
def test_object_or_wall_in_place_of_the_hand_stops(system, replacement):
    camera = start_walking_by_depth(system)
    frame = render_palm_frames()[0]
    table = convert.read_record_cloud(camera.results[-1], JOINT_DTYPE, 21)
    center = read_hand(table[np.argmin(table["z"][:, 9])]).joints[9]
    column, row, _ = frame.camera.matrix @ center / center[2]
    rows, columns = np.indices(frame.depth.shape)
    radii = np.hypot(rows - row, columns - column) * center[2] / frame.camera.matrix[0, 0]
    depth = frame.depth.copy()
    if replacement == "ball":
        depth[radii < 0.13] = 2000
        depth[radii < 0.06] = 1000 * (
            center[2] + 0.04 - np.sqrt(0.06**2 - radii[radii < 0.06] ** 2)
        )
    else:
        depth[radii < 0.3] = 1000 * center[2]
    start_time = system.now
    camera.step_depth([replace(frame, depth=depth)] * 12)
    system.assert_stopped_within(start_time)


@pytest.mark.parametrize("change", ["low_confidence", "nearer_hand", "restarted_tracker"])
def test_doubtful_track_or_change_of_identity_stops(system, change):
    system.launch("teleop", "hands:=false")
    publisher = system.harness.node.create_publisher(PointCloud2, "hands/tracks", 1)
    rng = np.random.default_rng(0)

    def publish_hands(duration, confidence=0.9, primary_index=0, source=1):
        for _ in range(round(duration / FRAME_PERIOD)):
            system.advance_time()
            joints = OPEN_PALM + rng.normal(0, 0.001, OPEN_PALM.shape)
            hands = [Hand(track_id, "right", confidence, joints) for track_id in (1, 2)]
            table = make_track_table(hands, [hands[primary_index]], source, is_repeated=False)
            publisher.publish(convert.make_record_cloud_msg(system.make_header(), table))

    publish_hands(1.5)
    system.publish_command("walk")
    publish_hands(0.6)
    assert system.get_speed() == pytest.approx(0.15)
    start_time = system.now
    options = {
        "low_confidence": {"confidence": 0.65},
        "nearer_hand": {"primary_index": 1},
        "restarted_tracker": {"source": 2},
    }
    publish_hands(0.5, **options[change])
    system.assert_stopped_within(start_time, 0.2)


def test_real_steady_palm_arms_and_its_fist_stops(system):
    frames = list(open_recording(require_real_recording("kinect2_person")))
    system.launch("teleop")
    camera = SteppedCamera(system, "depth")
    # The palm is shown for too short a time for the gesture `open_palm`, so its start is looped.
    camera.step_depth((frames[:4] + frames[2:0:-1]) * 10)
    assert is_armed(system)
    camera.step_depth(frames)
    assert system.nodes[-1].supervisors["base"].disarm_reason == "detected the stop pose"


def test_real_fists_with_the_thumb_across_or_tucked_in_stop_in_two_frames(system):
    directory = require_real_recording("asl_letters")
    is_fist = np.isin(np.load(directory / "labels.npz")["letter"], ["s", "t"])
    frames = [frame for frame in open_recording(directory) if is_fist[frame.index]]
    system.launch("hands", "tracking:=false")
    camera = SteppedCamera(system, "depth")
    camera.step_depth(frames)
    system.remove_node(system.nodes[0])
    system.launch("teleop", "hands:=false", excluded=["gestures"])
    heartbeat_publisher = system.harness.node.create_publisher(Header, "gesture/heartbeat", 1)

    def publish_frames(joints, frame_count, period):
        for _ in range(frame_count):
            heartbeat_publisher.publish(system.make_header())
            system.publish_joints(
                joints, period, period=period, jitter=0.001 * (joints is OPEN_PALM)
            )

    stop_count = 0
    fists = [result for result in camera.results[: len(frames)] if result.height]
    for result in fists:
        joints = read_hand(convert.read_record_cloud(result, JOINT_DTYPE, 21)[0]).joints
        publish_frames(OPEN_PALM, 1, 0.14)
        system.publish_command("on")
        publish_frames(OPEN_PALM, 6, 0.1)
        assert is_armed(system)
        publish_frames(joints - joints[9] + OPEN_PALM[9], 2, FRAME_PERIOD)
        stop_count += not is_armed(system)
    assert len(fists) >= 0.95 * len(frames)
    assert stop_count >= 0.99 * len(fists)


def test_still_photo_of_a_palm_does_not_arm_but_a_steady_palm_does(system):
    system.launch("teleop", "input:=signs")
    commands = system.harness.record_topic(String, "sign/command")
    camera = SteppedCamera(system, "color")
    palm, _ = render_sign("palm")
    camera.step_color(palm, 1.5)
    camera.step_color((0.8 * palm).astype(np.uint8), 0.5)  # The exposure changes.
    assert [message.data for message in commands] == ["on"]
    assert not system.velocities
    camera.step_color(palm, 1.0, drift=3)
    assert system.get_speed() == 0


@pytest.mark.parametrize("spelling", ["Off", "OFF", "false"])
def test_any_sign_that_is_mapped_to_off_stops_in_two_frames(system, tmp_path, spelling):
    path = tmp_path / "commands.yaml"
    path.write_text(f"signs:\n  palm: On\n  one: walk\n  ok: {spelling}\n")
    camera = start_walking_by_signs(system, f"commands:={path}")
    camera.step_color(render_sign("ok")[0], 2 * COLOR_PERIOD)
    assert system.get_speed() == 0


@pytest.mark.parametrize("replacement", ["fist", "stop", "wall", "tracked_wall", "tilted_stop"])
def test_sign_stops_when_it_is_no_longer_shown(system, monkeypatch, replacement):
    camera = start_walking_by_signs(system)
    rgb, box = render_sign(replacement if replacement == "fist" else "stop")
    if replacement == "tilted_stop":
        rgb = rotate_about_hand(rgb, box, 45)
    elif replacement.endswith("wall"):
        rgb = np.full_like(rgb, BACKGROUND_COLOR)
    if replacement == "tracked_wall":
        override_detections(monkeypatch, [HandDetection(render_sign("one")[1], 0.99, [])])
    start_time = system.now
    camera.step_color(rgb, 1.3)
    system.assert_stopped_within(start_time)
    assert not is_armed(system)


@pytest.mark.parametrize("degrees", [-45, 45])
def test_tilted_stop_sign_that_is_misread_gives_no_motion_command(system, monkeypatch, degrees):
    camera = start_walking_by_signs(system)
    commands = system.harness.record_topic(String, "sign/command")
    rgb, box = render_sign("stop")
    override_detections(monkeypatch, [HandDetection(box, 0.99, [Sign("like", 0.99, box)])])
    start_time = system.now
    camera.step_color(rotate_about_hand(rgb, box, degrees), 1.0)
    system.assert_stopped_within(start_time)
    assert [message.data for message in commands] == ["off"]


def override_detections(monkeypatch, detections):
    """Make the sign node track `detections` in every image, as a model that errs would."""
    update = sign_node.HoldTracker.update
    monkeypatch.setattr(
        sign_node.HoldTracker, "update", lambda self, _, stamp: update(self, detections, stamp)
    )
