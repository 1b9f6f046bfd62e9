"""The fingers of a robot hand or gripper, and the points at which they end."""

import numpy as np

from vv_control.manipulation.robot import CONTINUOUS_JOINT_LIMIT, Robot
from vv_core.errors import InputError
from vv_core.kinematics import FIXED

MIN_LEVER = 0.003  # Meters. A link's origin that is nearer to its joint's axis is not a fingertip.
LAST_SEGMENT_RATIO = 0.7  # Assumed length of a last segment, relative to the one before it.


class Fingertips:
    """F fingers with V variables, in the frame of the palm: the link that all of them share.

    Many models have no frame at the end of a finger, so the tip link starts at the last joint.
    The fingertip is then twice as far as the link's center of mass, or continues the finger.

    Attributes:
        palm_link: The name of the palm.
        mechanism: The links between the palm and the tips.
        limits: (2, V) lower and upper limits. A continuous joint gets one turn.
        offsets: (F, 3) position of each fingertip in its link's frame, in meters.
        directions: (F, 3) unit direction of each last segment in that frame.
        variable_masks: (F, V) True where a variable moves a finger.
    """

    def __init__(self, robot: Robot, tips: list[str]) -> None:
        """Extract the fingers that end at the links `tips`, or raise InputError."""
        self.palm_link = robot.find_common_ancestor(tips)
        for tip in tips:
            if any(tip in robot.get_ancestors(other)[:-1] for other in tips):
                raise InputError(f"tips has {tip!r}, which is an ancestor of another fingertip")
        self.mechanism = mechanism = robot.make_mechanism(self.palm_link, tips)
        tree = mechanism.tree
        limits = np.array([tree.lower_limits, tree.upper_limits])
        self.limits = np.where(
            abs(limits) < CONTINUOUS_JOINT_LIMIT, limits, np.pi * np.sign(limits)
        )
        poses = mechanism.compute_poses(np.clip(0.0, *self.limits))
        self.offsets, self.directions = np.zeros((2, len(tips), 3))
        self.variable_masks = np.zeros((len(tips), limits.shape[1]), bool)
        self._knuckle_links = []
        for finger, link in enumerate(mechanism.tip_indices):
            joints = [
                index for index in mechanism.get_chain(link) if tree.variables[index] != FIXED
            ]
            self.variable_masks[finger, tree.variables[joints]] = True
            self._knuckle_links.append(joints[0] if joints else link)
            if not joints or tree.is_prismatic[joints[-1]]:
                continue
            rotation, position = poses[link, :, :3], poses[link, :, 3]
            segment = position - poses[joints[-1], :, 3]
            axis = poses[joints[-1], :, :3] @ tree.axes[joints[-1]]
            if np.linalg.norm(np.cross(segment, axis)) < MIN_LEVER:
                inertial = robot.links[tips[finger]].inertial
                if inertial is not None and inertial.origin is not None:
                    self.offsets[finger] = 2 * inertial.origin[:3, 3]
                if np.linalg.norm(self.offsets[finger]) < MIN_LEVER and len(joints) > 1:
                    previous_segment = position - poses[joints[-2], :, 3]
                    self.offsets[finger] = LAST_SEGMENT_RATIO * previous_segment @ rotation
            direction = segment @ rotation + self.offsets[finger]
            self.directions[finger] = direction / (np.linalg.norm(direction) + 1e-9)

    def compute_positions(self, positions: np.ndarray) -> np.ndarray:
        """Return the (F, 3) fingertips in meters, for (V,) joint positions."""
        poses = self.mechanism.compute_poses(positions)[self.mechanism.tip_indices]
        return poses[:, :, 3] + np.einsum("fij,fj->fi", poses[:, :, :3], self.offsets)

    def compute_knuckles(self, positions: np.ndarray) -> np.ndarray:
        """Return the (F, 3) first joint of each finger in meters, for (V,) joint positions."""
        return self.mechanism.compute_poses(positions)[self._knuckle_links, :, 3]
