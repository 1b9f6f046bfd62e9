"""An articulated character made of cuboids. In its frame, x is forward, y left and z up."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from vv_control.ar.animations import (
    ANIMATIONS,
    CROUCH_POSE,
    REST_POSE,
    ROOT_TRANSLATION,
    SIDE_SIGNS,
    Keyframe,
)

Color = tuple[int, int, int]
Vector = tuple[float, float, float]

SUIT_COLOR = (240, 120, 40)
METAL_COLOR = (205, 210, 220)
VISOR_COLOR = (60, 220, 255)


class BodyPart(NamedTuple):
    """One link of the character. Lengths are in character heights.

    Attributes:
        parent: Name of the parent part, or "" for the root.
        joint_position: Position of the joint in the parent's frame.
        center: Center of the cuboid in the joint's frame.
        size: Side lengths of the cuboid.
        color: 8-bit RGB.
    """

    parent: str
    joint_position: Vector
    center: Vector
    size: Vector
    color: Color


def _make_limbs(side: str) -> dict[str, BodyPart]:
    """Return the parts of one arm and one leg."""
    sign = SIDE_SIGNS[side]
    return {
        f"{side}_arm": BodyPart(
            "body", (0, 0.16 * sign, 0.29), (0, 0, -0.07), (0.07, 0.07, 0.17), METAL_COLOR
        ),
        f"{side}_forearm": BodyPart(
            f"{side}_arm", (0, 0, -0.16), (0, 0, -0.08), (0.085, 0.085, 0.17), SUIT_COLOR
        ),
        f"{side}_thigh": BodyPart(
            "body", (0, 0.07 * sign, 0), (0, 0, -0.1), (0.085, 0.085, 0.2), METAL_COLOR
        ),
        f"{side}_shin": BodyPart(
            f"{side}_thigh", (0, 0, -0.2), (0.01, 0, -0.11), (0.12, 0.1, 0.22), SUIT_COLOR
        ),
    }


# Each parent precedes its children.
BODY_PARTS = {
    "body": BodyPart("", (0, 0, 0.42), (0, 0, 0.16), (0.15, 0.24, 0.32), SUIT_COLOR),
    "head": BodyPart("body", (0, 0, 0.34), (0, 0, 0.12), (0.22, 0.26, 0.22), METAL_COLOR),
    "visor": BodyPart("head", (0.115, 0, 0.14), (0, 0, 0), (0.02, 0.2, 0.06), VISOR_COLOR),
    **_make_limbs("left"),
    **_make_limbs("right"),
}


@dataclass(frozen=True)
class Cuboid:
    """A posed body part, in the frame of the character's anchor pose.

    Attributes:
        center: (3,) position in meters.
        rotation: (3, 3) rotation whose columns are the cuboid's axes.
        size: (3,) side lengths in meters.
        color: 8-bit RGB.
    """

    center: np.ndarray
    rotation: np.ndarray
    size: np.ndarray
    color: Color


class Character:
    """The animation state machine. Each `now` is in seconds on any steady clock."""

    def __init__(self) -> None:
        """Start hidden."""
        self._animation_name = ""
        self._start_time = 0.0
        self._start_pose = _keyframe_to_array(REST_POSE)

    def handle_command(self, command: str, now: float) -> None:
        """Show on `on`, hide on `off`, or play an animation while shown; ignore other commands."""
        if command == "off":
            self._animation_name = ""
        elif not self._animation_name:
            if command == "on":
                self._start_animation("idle", now, _keyframe_to_array(CROUCH_POSE))
        elif command in ANIMATIONS:
            self._start_animation(command, now, self._interpolate_pose(now))

    def update_animation(self, now: float) -> str:
        """Switch to `idle` if the animation has ended, and return its name, or "" while hidden."""
        if self._animation_name:
            animation = ANIMATIONS[self._animation_name]
            duration = animation.keyframe_duration * (len(animation.keyframes) + 1)
            end_time = self._start_time + duration
            if not animation.is_looping and now > end_time:
                self._start_animation("idle", end_time, _keyframe_to_array(REST_POSE))
        return self._animation_name

    def compute_cuboids(
        self, now: float, rotation: np.ndarray, position: np.ndarray, height: float
    ) -> list[Cuboid]:
        """Compute the forward kinematics of the current pose.

        Args:
            now: The time of the pose.
            rotation: (3, 3) rotation from the character's frame to the output frame.
            position: (3,) point on which the character stands, in meters in the output frame.
            height: Height of the character in meters.

        Returns:
            One cuboid for each of BODY_PARTS, or none while the character is hidden.
        """
        if not self.update_animation(now):
            return []
        pose = self._interpolate_pose(now)
        joint_rotations = Rotation.from_euler("xyz", pose[:-1], degrees=True).as_matrix()
        frames = {"": (rotation, position + height * rotation @ pose[-1])}
        cuboids = []
        for joint_rotation, (name, part) in zip(joint_rotations, BODY_PARTS.items(), strict=True):
            parent_rotation, parent_origin = frames[part.parent]
            part_rotation = parent_rotation @ joint_rotation
            origin = parent_origin + height * parent_rotation @ part.joint_position
            frames[name] = part_rotation, origin
            center = origin + height * part_rotation @ part.center
            cuboids.append(Cuboid(center, part_rotation, height * np.array(part.size), part.color))
        return cuboids

    def _start_animation(self, name: str, start_time: float, start_pose: np.ndarray) -> None:
        """Start an animation that blends from `start_pose` to its first keyframe."""
        self._animation_name = name
        self._start_time = start_time
        self._start_pose = start_pose

    def _interpolate_pose(self, now: float) -> np.ndarray:
        """Return the pose array at `now`, by smoothstep interpolation between keyframes."""
        animation = ANIMATIONS[self.update_animation(now)]
        step, fraction = divmod((now - self._start_time) / animation.keyframe_duration, 1)
        keyframes = animation.keyframes
        if not animation.is_looping:
            keyframes = [*keyframes, REST_POSE, REST_POSE]
        previous_pose = self._start_pose
        if step:
            previous_pose = _keyframe_to_array(keyframes[int(step - 1) % len(keyframes)])
        next_pose = _keyframe_to_array(keyframes[int(step) % len(keyframes)])
        return previous_pose + (next_pose - previous_pose) * (3 - 2 * fraction) * fraction**2


def _keyframe_to_array(keyframe: Keyframe) -> np.ndarray:
    """Return (P + 1, 3): the angles of each of the P BODY_PARTS, then the root translation."""
    names = (*BODY_PARTS, ROOT_TRANSLATION)
    return np.array([keyframe.get(name, (0, 0, 0)) for name in names], float)
