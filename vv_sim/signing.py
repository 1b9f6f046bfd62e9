"""A simulated person who shows a hand sign to a color camera."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vv_core.camera import Camera
from vv_core.geometry import make_axis_rotation, make_look_at_rotation, make_orthonormal_basis
from vv_sim import hand_poses, rig
from vv_sim.mesh import Part, render_depth
from vv_sim.person import ArmPose, Person, PosedPerson
from vv_sim.scene import FORWARD, UP, sample_arm_pose
from vv_sim.shading import render_color

IDLE = "no_gesture"
HAND_LENGTH = 0.19  # Meters, of a typical hand.
MAX_POSE_ATTEMPTS = 5  # The wrist cannot attain an orientation from every elbow position.
# The trace of the rotation from the attained to the target hand axes; 2.85 is about 22 degrees.
MIN_ALIGNMENT = 2.85

INWARD = np.array([1.0, 0, 0])  # Towards the body's midline, for a right hand.
# Hand orientations, as the directions of the knuckles and of the back of the hand.
PALM_FORWARD = (UP, -FORWARD)
PALM_BACKWARD = (UP, FORWARD)
THUMB_UP = (INWARD + FORWARD, FORWARD - INWARD)
THUMB_DOWN = (INWARD, -FORWARD)
THUMB_TO_EAR = (INWARD + 0.4 * FORWARD + 0.5 * UP, FORWARD - 0.4 * INWARD)


class SignShape(NamedTuple):
    """The arguments of `hand_poses.sample_sign_pose`, and the hand's orientation."""

    extended_fingers: str
    spread: float
    thumb_placement: str
    orientation: tuple[np.ndarray, np.ndarray]


# The keys are HaGRID's class names.
SIGNS = {
    "fist": SignShape("0000", 0.0, "over", PALM_FORWARD),
    "one": SignShape("1000", 0.3, "over", PALM_FORWARD),
    "peace": SignShape("1100", 1.0, "over", PALM_FORWARD),
    "three": SignShape("1110", 0.9, "over", PALM_FORWARD),
    "four": SignShape("1111", 0.7, "across", PALM_FORWARD),
    "palm": SignShape("1111", 0.8, "out", PALM_FORWARD),
    "ok": SignShape("0111", 0.8, "pinch", PALM_FORWARD),
    "like": SignShape("0000", 0.0, "out", THUMB_UP),
    "dislike": SignShape("0000", 0.0, "out", THUMB_DOWN),
    "call": SignShape("0001", 0.8, "out", THUMB_TO_EAR),
    "rock": SignShape("1001", 0.5, "over", PALM_FORWARD),
    "stop": SignShape("1111", 0.0, "beside", PALM_FORWARD),
}
# Signs that resemble those above and must not be reported as one of them.
DISTRACTOR_SIGNS = {
    "two_up": SignShape("1100", 0.0, "over", PALM_FORWARD),
    "three2": SignShape("1100", 1.0, "out", PALM_FORWARD),
    "two_up_inverted": SignShape("1100", 0.0, "over", PALM_BACKWARD),
    "peace_inverted": SignShape("1100", 1.0, "over", PALM_BACKWARD),
    "stop_inverted": SignShape("1111", 0.0, "beside", PALM_BACKWARD),
}


@dataclass(frozen=True)
class Signer:
    """A posed person, and the side of the hand that shows the sign."""

    person: PosedPerson
    side: int

    @classmethod
    def sample(cls, name: str, rng: np.random.Generator, *, held_out: bool = False) -> "Signer":
        """Sample a person who shows a sign with a random hand.

        Args:
            name: A key of SIGNS or DISTRACTOR_SIGNS, or IDLE.
            rng: Source of randomness.
            held_out: Use the bodies that are excluded from training.
        """
        person = Person(rng, held_out=held_out)
        side = int(rng.integers(2))
        relaxed_pose = hand_poses.sample_named_pose(person.hand_rest_joints, "relaxed", rng)

        def pose_person(active_arm: ArmPose) -> PosedPerson:
            resting_arm = sample_arm_pose("resting", relaxed_pose, rng)
            arms = (active_arm, resting_arm) if side == rig.RIGHT else (resting_arm, active_arm)
            return person.apply_pose(*arms, head_rotation=make_axis_rotation(2, rng.normal(0, 0.2)))

        if name == IDLE:
            activity = str(rng.choice(["table", "resting"]))
            return cls(pose_person(sample_arm_pose(activity, relaxed_pose, rng)), side)
        candidates = []
        for _ in range(MAX_POSE_ATTEMPTS):
            arm_pose = _sample_signing_arm(person, name, rng)
            posed_person = pose_person(arm_pose)
            hand_axes = posed_person.hand_axes[side]
            if side == rig.LEFT:
                hand_axes = hand_axes * rig.MIRROR[:, None]
            alignment = np.sum(hand_axes * arm_pose.wrist_orientation)
            candidates.append((alignment, posed_person))
            if alignment > MIN_ALIGNMENT:
                break
        _, best_person = max(candidates, key=lambda candidate: candidate[0])
        return cls(best_person, side)

    def render_image(
        self, background: np.ndarray, hand_size: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Render the person from a random frontal viewpoint, centered on the signing hand.

        Args:
            background: (H, W, 3) RGB image, which also sets the image size.
            hand_size: Projected length of a typical hand, in pixels.
            rng: Source of the viewpoint, the colors and the lighting.

        Returns:
            The (H, W, 3) uint8 RGB image, and the hand's (4,) left, top, right and bottom in
            pixels. The box is all zeros if the hand is not visible.
        """
        height, width = background.shape[:2]
        distance = rng.uniform(0.5, 1.8)
        camera = Camera.from_focal_length(width, height, hand_size * distance / HAND_LENGTH)
        azimuth = rng.normal(0, 0.22)
        pitch = rng.normal(0, 0.18)
        roll = rng.normal(0, 0.08)
        direction = make_axis_rotation(2, azimuth) @ make_axis_rotation(0, pitch) @ FORWARD
        camera_axes = make_look_at_rotation(-direction, UP) @ make_axis_rotation(2, roll)
        camera_position = self.person.get_hand_joints(self.side).mean(0) + distance * direction
        depth, parts = render_depth([self.person.mesh], camera, camera_axes, camera_position)
        rows, columns = np.nonzero(parts == Part.RIGHT_HAND + self.side)
        box = np.zeros(4, np.float32)
        if len(rows):
            box[:] = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        return render_color(depth, parts, camera, background, rng), box


def _sample_signing_arm(person: Person, name: str, rng: np.random.Generator) -> ArmPose:
    """Sample an arm pose that shows the sign `name`."""
    shape = (SIGNS | DISTRACTOR_SIGNS)[name]
    finger_pose = hand_poses.sample_sign_pose(
        person.hand_rest_joints, shape.extended_fingers, shape.spread, shape.thumb_placement, rng
    )
    knuckle_direction, back_direction = shape.orientation
    hand_axes = make_orthonormal_basis(
        knuckle_direction + rng.normal(0, 0.15, 3), back_direction + rng.normal(0, 0.2, 3)
    )
    wrist_offset = rng.uniform((-0.25, -0.42, -0.15), (0.15, -0.18, 0.15))
    mean_elbow_direction = (-1, 0, 0.1) if name == "dislike" else (-0.3, 0, -1)
    return ArmPose(wrist_offset, rng.normal(mean_elbow_direction, 0.25), hand_axes, finger_pose)
