"""The `signs` node."""

import secrets
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, KeyValue
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String

from hand_signs.boxes import get_centers, get_sizes
from hand_signs.detector import Sign, sort_signs_by_score
from hand_signs.drawing import draw_overlay
from hand_signs.holds import HoldTracker, SigningHand
from hand_signs.liveness import MotionDetector
from hand_signs.settings import SignNodeSettings, SignSettings
from hand_signs.tilt_check import find_tilted_sign
from hand_signs.tracker import SignTracker
from vv_control.commands import ARM_COMMAND, STOP_COMMAND, read_sign_commands
from vv_control.messages import SIGN_TRACK_TOPIC, make_sign_status
from vv_control.observations import HandKey
from vv_core.errors import InputError
from vv_core.frames import ColorFrame
from vv_core.settings import select_settings
from vv_ros import convert
from vv_ros.camera_node import CameraNode
from vv_ros.mounting import CameraMount
from vv_ros.node import COMMAND_QOS

WARM_UP_IMAGE_SIZE = (640, 480)  # width and height, in pixels
LIVE_PARAMETERS = ("min_score", "max_hands")


class SignNode(CameraNode):
    """Detect signs in color images, and publish each sign once it has been held."""

    def __init__(self, **options: Any) -> None:
        """Load the models and create the publishers. `options` are passed to the rclpy node."""
        super().__init__("signs", "color", **options)
        settings = self.manage_settings(
            SignNodeSettings, self._load_settings, self._update_settings, LIVE_PARAMETERS
        )
        self._mount = CameraMount(self, settings)
        self._sign_publisher = self.create_publisher(String, "sign", COMMAND_QOS)
        self._command_publisher = self.create_publisher(String, "sign/command", COMMAND_QOS)
        self._hand_publisher = self.create_publisher(KeyValue, "signs/hands", 10)
        self._hand_command_publisher = self.create_publisher(
            KeyValue, "signs/hand_commands", COMMAND_QOS
        )
        self._track_publisher = self.create_publisher(DiagnosticArray, SIGN_TRACK_TOPIC, 10)
        self._overlay_publisher = self.create_publisher(Image, "signs/overlay", 1)
        self._detection_publisher: Any = None
        if find_spec("vision_msgs"):
            from vision_msgs.msg import Detection2DArray

            self._detection_publisher = self.create_publisher(
                Detection2DArray, "signs/detections", 10
            )
        self.finish_camera_setup(self._detector.runtime)

    def process_frame(self, frame: ColorFrame, header: Header) -> None:
        """Publish the hands and detections of one frame, and any completed holds."""
        try:
            self._detector.camera_roll = self._mount.lookup_roll(header)
        except InputError as error:
            self.diagnostics.warn(str(error))
            self.publish_empty_results(header)
            return
        detections = self._detector.track_hands(frame.rgb, frame.stamp)
        hands = [
            self._verify_held_sign(hand, frame)
            for hand in self._hold_tracker.update(detections, frame.stamp)
        ]
        self._publish_tracks(hands, frame, header)
        for hand in hands:
            self._hand_publisher.publish(KeyValue(key=str(hand.id), value=hand.label))
            if hand.held:
                self._publish_held_sign(hand.id, hand.label)
        signs = sort_signs_by_score(detections)
        self._publish_detections(signs, header)
        if self._overlay_publisher.get_subscription_count():
            overlay = draw_overlay(frame.rgb, signs)
            self._overlay_publisher.publish(convert.make_image_msg(header, overlay))

    def publish_empty_results(self, header: Header) -> None:
        """Publish an empty detection array."""
        self._publish_detections([], header)

    def _load_settings(self, settings: SignNodeSettings) -> None:
        """Create the detector. The hands' ids start again, so they get a new source."""
        detector = SignTracker(**select_settings(settings, SignSettings))
        self._command_by_sign = read_sign_commands(settings.commands, detector.names)
        self._stop_signs = {
            sign for sign, command in self._command_by_sign.items() if command == STOP_COMMAND
        }
        self._detector = detector
        self._detector.warm_up(*WARM_UP_IMAGE_SIZE)
        self._hold_tracker = HoldTracker()
        self._motion_detector = MotionDetector()
        self._source = str(secrets.randbits(32))
        self.device = detector.runtime

    def _update_settings(self, **changes: Any) -> None:
        self._detector.update_settings(**changes)

    def _verify_held_sign(self, hand: SigningHand, frame: ColorFrame) -> SigningHand:
        """Return `hand`, relabeled if the sign of its action is a tilted stop sign."""
        command = self._command_by_sign.get(hand.label)
        if not hand.held or command in (None, ARM_COMMAND, STOP_COMMAND):
            return hand
        stop_sign = find_tilted_sign(self._detector, frame.rgb, hand.box, self._stop_signs)
        return replace(hand, label=stop_sign or hand.label)

    def _publish_tracks(self, hands: list[SigningHand], frame: ColorFrame, header: Header) -> None:
        """Publish all the hands of a frame in one stamped message, if it has a subscriber."""
        if not self._track_publisher.get_subscription_count():
            return
        moved_ids = self._motion_detector.find_moved_hands(frame.rgb, hands)
        statuses = [
            make_sign_status(
                HandKey(self._source, str(hand.id)),
                self._command_by_sign.get(hand.label, ""),
                hand.label,
                is_held=hand.held,
                has_moved=hand.id in moved_ids,
            )
            for hand in hands
        ]
        self._track_publisher.publish(DiagnosticArray(header=header, status=statuses))

    def _publish_held_sign(self, hand_id: int, label: str) -> None:
        """Publish a sign, and its command if it has one."""
        command = self._command_by_sign.get(label)
        self.get_logger().info(f"{label} (hand {hand_id}): {command or 'no command'}")
        self._sign_publisher.publish(String(data=label))
        if command:
            self._command_publisher.publish(String(data=command))
            self._hand_command_publisher.publish(KeyValue(key=str(hand_id), value=command))

    def _publish_detections(self, signs: list[Sign], header: Header) -> None:
        """Publish `signs` if vision_msgs is installed and the topic has a subscriber."""
        publisher = self._detection_publisher
        if publisher is None or not publisher.get_subscription_count():
            return
        detections = [
            convert.make_detection_msg(
                header, sign.label, sign.score, get_centers(sign.box), get_sizes(sign.box)
            )
            for sign in signs
        ]
        publisher.publish(publisher.msg_type(header=header, detections=detections))
