"""The fingertip links of common robot hands, and the parsing of the `tips` setting."""

from collections.abc import Sequence

import numpy as np

from vv_control.manipulation.robot import Robot
from vv_core.errors import InputError

PRESETS = {
    "allegro": ("link_15.0_tip", "link_3.0_tip", "link_7.0_tip", "link_11.0_tip"),
    "leap": ("thumb_tip_head", "index_tip_head", "middle_tip_head", "ring_tip_head"),
    "shadow": ("thtip", "fftip", "mftip", "rftip", "lftip"),
    "inspire": ("thumb_tip", "index_tip", "middle_tip", "ring_tip", "pinky_tip"),
}
MIN_FINGER_COUNT = 2
MAX_FINGER_COUNT = 5


def find_preset(robot: Robot) -> str:
    """Return the preset whose links `robot` has, or an empty string."""
    return next((name for name, tips in PRESETS.items() if set(tips) <= set(robot.links)), "")


def resolve_tips(robot: Robot, tips: str | Sequence[str]) -> list[str]:
    """Return the validated fingertip links, thumb first.

    Args:
        robot: The robot that has the links.
        tips: Link names, as a sequence or separated by commas; `PRESET` or `PRESET:LINK_PREFIX`;
            or empty for the preset that matches `robot`.

    Raises:
        InputError: A link is missing or repeated, or there are not two to five.
    """
    if isinstance(tips, str):
        tips = [name.strip() for name in tips.split(",") if name.strip()]
    names = list(tips) or [find_preset(robot)]
    preset, _, prefix = names[0].partition(":")
    is_preset = len(names) == 1 and preset.lower() in PRESETS
    if is_preset:
        names = [prefix + name for name in PRESETS[preset.lower()]]
    if not MIN_FINGER_COUNT <= len(set(names)) == len(names) <= MAX_FINGER_COUNT:
        raise InputError(
            f"tips is {','.join(names)!r}; expected {MIN_FINGER_COUNT} to {MAX_FINGER_COUNT} "
            f"different fingertip links of {robot.source}, thumb first, "
            f"or one of the presets {', '.join(PRESETS)}"
        )
    for name in names:
        robot.validate_link(name, "a fingertip in tips")
    return _order_fingers(robot, names) if is_preset else names


def _order_fingers(robot: Robot, tips: list[str]) -> list[str]:
    """Start with the finger beside the thumb. A left Allegro numbers its fingers the other way."""
    mechanism = robot.make_mechanism(robot.find_common_ancestor(tips), tips)
    poses = mechanism.compute_poses(np.zeros(len(mechanism.joint_names)))
    thumb, first, *_, last = poses[mechanism.tip_indices, :, 3]
    is_reversed = np.linalg.norm(last - thumb) < np.linalg.norm(first - thumb)
    return [tips[0], *tips[:0:-1]] if is_reversed else tips
