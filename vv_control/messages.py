"""Stamped commands and signs as `DiagnosticArray` messages, the standard type for keyed text.

The header is the image's. Each status is one hand, with its source as `hardware_id`, its track id
as `name`, and a command as `message`.
"""

from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from vv_control.observations import Command, HandKey, HandObservation
from vv_core.frames import stamp_to_seconds

GESTURE_EVENT_TOPIC = "gesture/events"
SIGN_TRACK_TOPIC = "signs/tracks"


def make_gesture_status(key: HandKey, command: str, gesture: str, side: str) -> DiagnosticStatus:
    """Describe a gesture and its `command`, which is "" if it has none."""
    return _make_status(key, command, {"gesture": gesture, "side": side})


def make_sign_status(
    key: HandKey, command: str, sign: str, *, is_held: bool, has_moved: bool
) -> DiagnosticStatus:
    """Describe one hand of a color image.

    Args:
        key: The hand's identity.
        command: The command of `sign`, or "".
        sign: The sign in this image, or "".
        is_held: This image completes the hold that issues `command`.
        has_moved: The hand's pixels have moved.
    """
    flags = {"held": str(is_held).lower(), "moved": str(has_moved).lower()}
    return _make_status(key, command, {"sign": sign, **flags})


def parse_gesture_events(message: DiagnosticArray) -> list[Command]:
    """Return the commands in a message on GESTURE_EVENT_TOPIC."""
    stamp = stamp_to_seconds(message.header.stamp)
    return [
        Command(status.message, _get_key(status), stamp, _get_values(status).get("gesture", ""))
        for status in message.status
        if status.message
    ]


def parse_sign_tracks(message: DiagnosticArray) -> tuple[list[HandObservation], list[Command]]:
    """Return the hands in a message on SIGN_TRACK_TOPIC, and the commands that they complete."""
    stamp = stamp_to_seconds(message.header.stamp)
    observations = []
    commands = []
    for status in message.status:
        values = _get_values(status)
        observations.append(
            HandObservation(
                _get_key(status),
                stamp,
                frame_id=message.header.frame_id,
                is_confident=bool(values.get("sign")),
                has_moved=values.get("moved") == "true",
                sign_command=status.message,
            )
        )
        if status.message and values.get("held") == "true":
            commands.append(Command(status.message, _get_key(status), stamp))
    return observations, commands


def _make_status(key: HandKey, command: str, values: Mapping[str, str]) -> DiagnosticStatus:
    pairs = [KeyValue(key=name, value=value) for name, value in values.items()]
    return DiagnosticStatus(
        hardware_id=key.source, name=key.track_id, message=command, values=pairs
    )


def _get_key(status: DiagnosticStatus) -> HandKey:
    return HandKey(status.hardware_id, status.name)


def _get_values(status: DiagnosticStatus) -> dict[str, str]:
    return {pair.key: pair.value for pair in status.values}
