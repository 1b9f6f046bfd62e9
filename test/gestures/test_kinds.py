from unittest.mock import patch

import numpy as np
import pytest
from gesture_fixtures import append_gesture, make_trajectory

from gesture_hmm.kinds import BUILT_IN_KINDS, GestureKind, read_gesture_kinds
from gesture_hmm.models import MODELS
from gesture_hmm.resampling import Resampler
from gesture_hmm.spotter import Spotter
from vv_core.errors import InputError
from vv_core.inference import Runtime
from vv_sim.gesturing import GESTURES, HELD_GESTURES, STROKE_GESTURES, SWIPE_DIRECTIONS


def test_built_in_kinds_match_simulator():
    assert list(BUILT_IN_KINDS) == list(GESTURES)
    assert {
        **dict.fromkeys(HELD_GESTURES, GestureKind.HELD),
        **dict.fromkeys(STROKE_GESTURES, GestureKind.STROKE),
        **dict.fromkeys(SWIPE_DIRECTIONS, GestureKind.SWIPE),
    } == BUILT_IN_KINDS


def test_metadata_without_kinds_uses_default_kinds():
    kinds = read_gesture_kinds({"names": ["swipe_x", "zigzag", "fist"]})
    assert list(kinds.values()) == [GestureKind.SWIPE, GestureKind.STROKE, GestureKind.HELD]


@pytest.mark.parametrize("kinds", [["held"], ["held", "wave"], None])
def test_invalid_kinds_are_rejected(kinds):
    with pytest.raises(InputError, match="expected 2 values, each one of held, swipe, stroke"):
        read_gesture_kinds({"names": ["fist", "circle"], "kinds": kinds})


@pytest.mark.parametrize(
    ("name", "kind", "expected_clear_count"), [("flick", "swipe", 0), ("swipe_up", "stroke", 1)]
)
def test_stored_kind_decides_whether_trajectory_is_cleared(name, kind, expected_clear_count):
    network = MODELS.load_network("skeleton", "", Runtime("cpu", 1))
    index = network.settings["names"].index("swipe_up")
    network.settings["kinds"] = [built_in.value for built_in in BUILT_IN_KINDS.values()]
    network.settings["kinds"][index] = kind
    network.settings["names"][index] = name
    spotter = Spotter(network, "skeleton", 0.6, {})
    trajectory = append_gesture(make_trajectory(), "swipe_up")
    times = np.arange(0, trajectory.duration, 1 / 30)
    with patch.object(Resampler, "clear_trajectory") as clear_trajectory:
        names = [
            gesture.name
            for time, joints in zip(times, trajectory.compute_joints(times), strict=True)
            for gesture in spotter.add_frame(joints, "right", time)
        ]
    assert names == [name]
    assert clear_trajectory.call_count == expected_clear_count
