"""Keyframe animations of the AR character."""

from typing import NamedTuple

# Maps a part's name to its (roll, pitch, yaw) in degrees, and ROOT_TRANSLATION to the body's
# displacement in character heights. Missing entries are zero. A negative pitch swings a limb
# forward.
Keyframe = dict[str, tuple[float, float, float]]

ROOT_TRANSLATION = "translation"
SIDE_SIGNS = {"left": 1, "right": -1}  # sign of each side's y coordinate


class Animation(NamedTuple):
    """A sequence of keyframes.

    Attributes:
        keyframe_duration: Seconds per keyframe.
        is_looping: Whether it repeats until the next command.
        keyframes: The poses, in order.
    """

    keyframe_duration: float
    is_looping: bool
    keyframes: list[Keyframe]


def _mirror_limbs(**left_angles: tuple[float, float, float]) -> Keyframe:
    """Return a keyframe with the given angles on the left limbs, mirrored on the right ones."""
    return {
        f"{side}_{limb}": (roll * sign, pitch, yaw * sign)
        for limb, (roll, pitch, yaw) in left_angles.items()
        for side, sign in SIDE_SIGNS.items()
    }


def _make_gait_cycle(swing: float, bend: float, lean: float, bounce: float) -> list[Keyframe]:
    """Return each leg's contact and passing pose. `bounce` is in heights; angles in degrees."""
    keyframes = []
    upper_body = _mirror_limbs(forearm=(0, -bend, 0)) | {"body": (0, lean, 0)}
    for leading, trailing in (("left", "right"), ("right", "left")):
        contact: Keyframe = {
            f"{leading}_thigh": (0, -swing, 0),
            f"{trailing}_thigh": (0, swing * 0.7, 0),
            f"{trailing}_shin": (0, bend / 2, 0),
            f"{leading}_arm": (0, swing, 0),
            f"{trailing}_arm": (0, -swing, 0),
        }
        passing: Keyframe = {
            f"{trailing}_thigh": (0, -swing / 2, 0),
            f"{trailing}_shin": (0, bend + 20, 0),
            ROOT_TRANSLATION: (0, 0, bounce),
        }
        keyframes += [upper_body | contact, upper_body | passing]
    return keyframes


REST_POSE: Keyframe = {}
CROUCH_POSE = _mirror_limbs(thigh=(0, -75, 0), shin=(0, 95, 0), arm=(0, 40, 0)) | {
    "body": (0, 25, 0),
    ROOT_TRANSLATION: (0, 0, -0.13),
}
_STAND = _mirror_limbs(arm=(5, 0, 0))
_TURN_HEAD = _mirror_limbs(arm=(10, -5, 0)) | {"head": (0, 4, 12)}
_AIRBORNE = _mirror_limbs(arm=(20, -160, 0), shin=(0, 30, 0)) | {ROOT_TRANSLATION: (0, 0, 0.45)}
_ARMS_RAISED = _mirror_limbs(arm=(150, 0, 0)) | {
    "head": (0, -15, 0),
    ROOT_TRANSLATION: (0, 0, 0.04),
}
_ARMS_FLEXED = _mirror_limbs(arm=(100, 0, 0), forearm=(80, 0, 0), thigh=(12, 0, 0))
_RECOIL = _mirror_limbs(arm=(35, -50, 0)) | {
    "body": (0, -25, 0),
    "head": (0, -25, 0),
    ROOT_TRANSLATION: (-0.12, 0, -0.02),
}
_SUPINE = _mirror_limbs(arm=(70, 0, 0), thigh=(15, 0, 0)) | {
    "body": (0, -90, 0),
    ROOT_TRANSLATION: (-0.1, 0, -0.32),
}
_GUARD = _mirror_limbs(arm=(10, -25, 0), forearm=(0, -115, 0)) | {"body": (0, 0, -25)}
_PUNCH = _GUARD | {
    "right_arm": (0, -90, -25),
    "right_forearm": (0, 0, 0),
    "body": (0, 10, 30),
    ROOT_TRANSLATION: (0.1, 0, 0),
}

ANIMATIONS = {
    "idle": Animation(1.2, True, [_STAND, _TURN_HEAD]),
    "walk": Animation(0.25, True, _make_gait_cycle(swing=28, bend=20, lean=3, bounce=0.02)),
    "run": Animation(0.14, True, _make_gait_cycle(swing=55, bend=85, lean=15, bounce=0.07)),
    "jump": Animation(0.25, False, [CROUCH_POSE, _AIRBORNE, CROUCH_POSE]),
    "winpose": Animation(
        0.35, False, [_ARMS_FLEXED, _ARMS_RAISED, _ARMS_FLEXED, _ARMS_RAISED, _ARMS_RAISED]
    ),
    "ko": Animation(0.4, False, [_RECOIL, *[_SUPINE] * 5, CROUCH_POSE]),
    "damage": Animation(0.22, False, [_RECOIL, _RECOIL, CROUCH_POSE]),
    "hit": Animation(0.16, False, [_GUARD, _PUNCH, _GUARD, _PUNCH, _GUARD]),
}
