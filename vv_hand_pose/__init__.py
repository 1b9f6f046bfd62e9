"""Metric 3D hand joints from any depth camera."""

from typing import TYPE_CHECKING

from vv_core.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from vv_core.camera import Camera
    from vv_core.errors import InputError
    from vv_core.recordings import open_recording
    from vv_hand_pose.skeleton import JOINT_NAMES, Hand
    from vv_hand_pose.tracker import HandTracker

__all__ = ["JOINT_NAMES", "Camera", "Hand", "HandTracker", "InputError", "open_recording"]
__getattr__ = make_lazy_getattr(
    Camera="vv_core.camera",
    InputError="vv_core.errors",
    open_recording="vv_core.recordings",
    JOINT_NAMES="vv_hand_pose.skeleton",
    Hand="vv_hand_pose.skeleton",
    HandTracker="vv_hand_pose.tracker",
)
