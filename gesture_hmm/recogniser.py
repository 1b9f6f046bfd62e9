"""Convert tracked hands to gestures and commands."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gesture_hmm.crops import render_hand_crop
from gesture_hmm.models import MODELS
from gesture_hmm.rejection import select_competitors
from gesture_hmm.settings import DEPTH_MODELS, GestureSettings
from gesture_hmm.spotter import Gesture, Spotter
from gesture_hmm.templates import get_templates_path, read_templates
from vv_control.commands import read_commands
from vv_control.hand_geometry import VIEWPOINT_ROTATIONS
from vv_core.errors import InputError, validate_choice
from vv_core.frames import Frame
from vv_core.inference import Runtime
from vv_core.mounting import remove_camera_roll
from vv_hand_pose.skeleton import SIDES, Hand

MAX_HAND_COUNT = 8  # Beyond this many hand ids, the least recently seen one's state is dropped.
DUPLICATE_INTERVAL = 0.5  # seconds within which the same gesture by two hands is reported once
MAX_COORDINATE = 20.0  # meters; larger joint coordinates indicate another unit


class GestureRecogniser:
    """Detects gestures in the joints of any number of hands, and reports each gesture once.

    Attributes:
        settings: The validated `GestureSettings`.
        runtime: The inference runtime.
        camera_roll: The setting of that name, in radians. It may be changed between frames.
        taught: The examples of each taught gesture, by name.
        names: The names of the model's gestures, followed by those of the taught gestures.
    """

    def __init__(self, *, runtime: Runtime | None = None, **settings: Any) -> None:
        """Load the model, the taught gestures and the command map.

        Args:
            runtime: A runtime to share with other models. By default, one is created from the
                settings `device` and `threads`.
            **settings: Fields of `GestureSettings`.

        Raises:
            InputError: If a setting, or a file that it names, is invalid.
        """
        self.settings = GestureSettings(**settings)
        self.camera_roll = self.settings.camera_roll
        self.runtime = runtime or Runtime(self.settings.device, self.settings.threads)
        self._network = MODELS.load_network(
            self.settings.model, self.settings.weights, self.runtime
        )
        templates_path = get_templates_path(self.settings.taught)
        if self.settings.taught and not templates_path.exists():
            raise InputError(f"the file of taught gestures {self.settings.taught} does not exist")
        self.taught = read_templates(templates_path)
        self.names = [*self._network.settings["names"], *self.taught]
        self._commands = read_commands(self.settings.commands, self.names)
        self.reset()
        self._warm_up()

    def reset(self) -> None:
        """Discard the history of every hand."""
        self._spotters: dict[Hashable, Spotter] = {}  # By hand id, least recently seen first.
        self._last_gesture: Gesture | None = None

    def update_settings(self, **changes: Any) -> None:
        """Change `threshold` and discard the gestures in progress, or raise InputError."""
        self.settings = replace(self.settings, **changes)
        self.reset()

    def create_spotter(self) -> Spotter:
        """Create a spotter for one hand, with this recognizer's model and taught gestures."""
        return Spotter(self._network, self.settings.model, self.settings.threshold, self.taught)

    def update(
        self, hands: Sequence[Hand], stamp: float, frame: Frame | None = None
    ) -> list[Gesture]:
        """Process the hands of one frame, which may be passed in one call or in several.

        Args:
            hands: Hands with (21, 3) joints in the optical frame, in meters.
            stamp: The frame's timestamp, in seconds.
            frame: The depth frame; required only by the models `fused` and `crops`.

        Returns:
            The gestures that this frame completes.

        Raises:
            InputError: If a hand's joints or side are invalid, or a required `frame` is missing.
        """
        if self._last_gesture and stamp < self._last_gesture.stamp - DUPLICATE_INTERVAL:
            self._last_gesture = None  # Time jumped back, as when a recording loops.
        gestures = []
        for hand in hands:
            for gesture in self._process_hand(hand, stamp, frame):
                if not self._is_duplicate(gesture):
                    gestures.append(replace(gesture, command=self._commands.get(gesture.name)))
                self._last_gesture = gesture
        return gestures

    def _warm_up(self) -> None:
        """Run the model once and build the rejection models, so that no frame is delayed."""
        for examples in self.taught.values():
            select_competitors(examples)
        crop_size = self._network.settings.get("size")
        crop = np.zeros((crop_size, crop_size), np.uint8) if crop_size else None
        spotter = self.create_spotter()
        for stamp in (0.0, 0.1):
            spotter.add_frame(np.eye(21, 3), "right", stamp, crop)

    def _is_duplicate(self, gesture: Gesture) -> bool:
        previous = self._last_gesture
        return (
            previous is not None
            and previous.name == gesture.name
            and gesture.stamp - previous.stamp < DUPLICATE_INTERVAL
        )

    def _process_hand(self, hand: Hand, stamp: float, frame: Frame | None) -> list[Gesture]:
        joints = _validate_joints(hand.joints)
        is_left = validate_choice("a hand's side", hand.side, SIDES) == "left"
        crop = None
        if self.settings.model in DEPTH_MODELS:
            if frame is None:
                raise InputError(
                    f"model {self.settings.model} needs depth as well as joints, but frame is None"
                )
            crop = render_hand_crop(
                frame.depth,
                frame.camera,
                joints,
                is_left=is_left,
                image_size=self._network.settings["size"],
                camera_roll=self.camera_roll,
            )
        upright_joints = remove_camera_roll(joints, self.camera_roll)
        performer_joints = upright_joints @ VIEWPOINT_ROTATIONS[self.settings.viewpoint].T
        return self._get_spotter(hand.id).add_frame(performer_joints, hand.side, stamp, crop)

    def _get_spotter(self, hand_id: Hashable) -> Spotter:
        """Return the hand's spotter from a least-recently-used cache, creating it if necessary."""
        spotter = self._spotters.pop(hand_id, None) or self.create_spotter()
        self._spotters[hand_id] = spotter
        if len(self._spotters) > MAX_HAND_COUNT:
            del self._spotters[next(iter(self._spotters))]
        return spotter


def _validate_joints(joints: np.ndarray) -> np.ndarray:
    """Return `joints` as a (21, 3) float array, or raise InputError."""
    joints = np.asarray(joints, float)
    if joints.shape != (21, 3):
        raise InputError(f"a hand must have 21 joints of x, y and z; got shape {joints.shape}")
    max_coordinate = np.abs(joints).max()
    if not max_coordinate < MAX_COORDINATE:
        raise InputError(
            "a hand must have 21 joints with finite coordinates in meters, each below "
            f"{MAX_COORDINATE:g} in magnitude"
        )
    return joints
