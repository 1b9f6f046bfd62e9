"""The demo recording: both hands and the head move, then one hand performs the nine gestures."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from vv_core.drawing import shade_depth
from vv_core.frames import ColorFrame, Frame
from vv_core.recordings import FRAME_RATE
from vv_sim.gesture_sequence import GestureSequence
from vv_sim.gesturing import STROKE_GESTURES, SWIPE_DIRECTIONS, generate_motion
from vv_sim.mesh import Part, render_depth
from vv_sim.two_hand_sequence import TwoHandSequence

ACTIONS = ("open_palm", *STROKE_GESTURES, *SWIPE_DIRECTIONS, "fist")
SEED = 19  # Gives regular strokes that are large enough to see.
PART_COLORS = np.full((len(Part), 3), (226, 178, 148), np.float32)  # RGB; skin by default.
PART_COLORS[Part.BODY] = (84, 132, 200)
PART_COLORS[Part.PROP] = (104, 110, 122)


class DemoSequence:
    """A recording whose frames are rendered on demand."""

    def __init__(self) -> None:
        """Sample the person and the hand trajectory."""
        self._two_hand_sequence = TwoHandSequence()
        person = self._two_hand_sequence.person
        trajectory = generate_motion(person.hand_rest_joints, ACTIONS, np.random.default_rng(SEED))
        self.gesture_sequence = GestureSequence(
            person,
            trajectory,
            camera=self._two_hand_sequence.camera,
            sensor=self._two_hand_sequence.sensor,
        )

    def __len__(self) -> int:
        """Return the frame count of one loop."""
        return len(self._two_hand_sequence) + len(self.gesture_sequence)

    def __iter__(self) -> Iterator[Frame]:
        """Render the frames of one loop."""
        for index, frame in enumerate(chain(self._two_hand_sequence, self.gesture_sequence)):
            yield replace(frame, stamp=index / FRAME_RATE, index=index)

    def render_color(self, frame: Frame) -> ColorFrame:
        """Render the color image that is aligned with a frame of this sequence."""
        gesture_index = frame.index - len(self._two_hand_sequence)
        if gesture_index < 0:
            scene = self._two_hand_sequence.make_scene(frame.stamp)
        else:
            scene = self.gesture_sequence.make_scene(gesture_index)
        camera = frame.camera
        depth, parts = render_depth(scene.meshes, camera, scene.camera_axes, scene.camera_position)
        rgb = PART_COLORS.take(parts, axis=0) * shade_depth(depth, camera.fx)[..., None]
        return ColorFrame(rgb.astype(np.uint8), frame.stamp, frame.index)
