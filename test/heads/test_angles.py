import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from head_pose import Head
from head_pose.head import FRONTAL_ROTATION
from head_pose.training.metrics import HeadMetrics


def make_head(roll=0.0, pitch=0.0, yaw=0.0, position=(0, 0, 1)):
    relative_rotation = Rotation.from_euler("ZYX", [yaw, pitch, roll]).as_matrix()
    return Head(1, 1.0, np.array(position, float), FRONTAL_ROTATION @ relative_rotation)


def test_angles_are_zero_when_frontal_and_have_documented_signs():
    assert make_head().angles == (0, 0, 0)
    assert np.allclose(make_head().rotation[:, 0], [0, 0, -1])
    assert make_head(yaw=0.3).rotation[0, 0] > 0  # The nose moves right in the image.
    assert make_head(pitch=0.3).rotation[1, 0] > 0  # The nose moves down in the image.
    assert make_head(roll=0.3).rotation[0, 2] < 0  # The top of the head moves left in the image.


@given(st.floats(-3, 3), st.floats(-1.5, 1.5), st.floats(-3, 3))
def test_angles_and_quaternion_round_trip(roll, pitch, yaw):
    head = make_head(roll, pitch, yaw)
    assert (head.roll, head.pitch, head.yaw) == pytest.approx((roll, pitch, yaw), abs=1e-6)
    assert np.allclose(Rotation.from_quat(head.orientation).as_matrix(), head.rotation)


def test_metrics_match_known_values():
    metrics = HeadMetrics()
    for heads in (
        [make_head(yaw=np.radians(6))],
        [make_head(roll=np.radians(-3))],
        [make_head(position=(1, 0, 1))],
        [],
    ):
        metrics.add_frame(heads)
        metrics.add_label(heads, FRONTAL_ROTATION, np.array([0, 0, 1.09]))
    assert metrics.summarize() == {
        "frames": 4,
        "with_a_head": 0.75,
        "most_heads": 1,
        "ids": 1,
        "found": 0.5,
        "error_deg": 1.5,
        "roll_deg": 1.5,
        "pitch_deg": 0,
        "yaw_deg": 3,
        "turn_deg": 4.5,
    }
