"""URDF models of procedurally generated robot hands, grippers and an arm."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from scipy.spatial.transform import Rotation

FINGER_NAMES = ("thumb", "index", "middle", "ring", "little")
X, Y, Z = np.eye(3)
ARM_JOINTS = ("shoulder_yaw", "shoulder_pitch", "elbow", "wrist_roll", "wrist_pitch", "flange_roll")
ARM_HOME = dict(zip(ARM_JOINTS, (0.0, 0.1, 1.9, 0.0, -1.7, 1.57), strict=True))
Vector = Sequence[float] | np.ndarray


class UrdfBuilder:
    """Adds links to a URDF. Each link is named after its joint, with the suffix `_link`."""

    def __init__(self) -> None:
        """Start with the link `base_link`."""
        self._robot = Element("robot", name="robot")
        SubElement(self._robot, "link", name="base_link")

    def add_joint(
        self,
        name: str,
        parent: str,
        position: Vector,
        axis: Vector | None = None,
        limits: Vector = (0, 0),
        *,
        rotation: np.ndarray | None = None,
        mimic: tuple[str, float] | None = None,
        joint_type: str = "revolute",
        velocity: float = 6.0,
    ) -> str:
        """Add a joint and return the name of its new child link.

        Args:
            name: The joint's name.
            parent: The parent link.
            position: (3,) origin in the parent's frame, in meters.
            axis: (3,) axis in the joint's frame, or None for a fixed joint.
            limits: The lower and upper limits, in radians or meters.
            rotation: (3, 3) orientation in the parent's frame.
            mimic: The joint that this one follows, and the multiplier.
            joint_type: The URDF type of a joint that has an axis.
            velocity: The velocity limit, in rad/s or m/s.
        """
        link = f"{name}_link"
        SubElement(self._robot, "link", name=link)
        joint_type = "fixed" if axis is None else joint_type
        joint = SubElement(self._robot, "joint", name=name, type=joint_type)
        SubElement(joint, "parent", link=parent)
        SubElement(joint, "child", link=link)
        angles = np.zeros(3) if rotation is None else Rotation.from_matrix(rotation).as_euler("xyz")
        SubElement(joint, "origin", xyz=_format_vector(position), rpy=_format_vector(angles))
        if axis is not None:
            SubElement(joint, "axis", xyz=_format_vector(axis))
            lower, upper = (f"{limit:g}" for limit in sorted(limits))
            SubElement(joint, "limit", lower=lower, upper=upper, effort="5", velocity=str(velocity))
        if mimic:
            SubElement(joint, "mimic", joint=mimic[0], multiplier=str(mimic[1]))
        return link

    def add_arm(
        self, parent: str = "base_link", position: Vector = (0, 0, 0), prefix: str = ""
    ) -> str:
        """Add a six-joint arm with a reach of 0.8 m. Return its flange, whose z axis points out."""
        link = self.add_joint(f"{prefix}mount", parent, position)
        for name, length, axis in zip(
            ARM_JOINTS, (0.06, 0.1, 0.38, 0.2, 0.16, 0.06), (Z, Y, Y, Z, Y, Z), strict=True
        ):
            link = self.add_joint(prefix + name, link, length * Z, axis, (-2.8, 2.8), velocity=3.0)
        return link

    def add_hand(
        self,
        parent: str = "base_link",
        *,
        finger_count: int = 5,
        scale: float = 1.0,
        is_left: bool = False,
        is_coupled: bool = False,
        has_tip_frames: bool = True,
        rotation: np.ndarray | None = None,
        prefix: str = "",
    ) -> list[str]:
        """Add an anthropomorphic hand, and return its fingertip links, thumb first.

        Args:
            parent: The link that carries the palm. The fingers point along its z axis, and they
                bend towards its x axis.
            finger_count: 2 to 5, including the thumb.
            scale: Size relative to a human hand.
            is_left: Mirror the hand.
            is_coupled: Give each finger one actuator and the thumb two, with mimic joints.
            has_tip_frames: If false, the last link of each finger starts at its last joint.
            rotation: (3, 3) orientation of the palm in the parent's frame.
            prefix: The start of every name.
        """
        mirror = np.array([1, -1 if is_left else 1, 1])
        palm = self.add_joint(f"{prefix}palm", parent, 0.02 * Z, rotation=rotation)
        tips = []
        for finger, finger_name in enumerate(FINGER_NAMES[:finger_count]):
            # Rows: the joint's name, its offset in meters, its axis and its limits.
            if finger == 0:
                along = np.array([0.0, 0.8, 0.6])
                hinge = np.cross(along, Z) / 0.8
                joints = [
                    ("rotation", np.array([0.012, 0.022, 0.03]), -Z, (0, 2.3)),
                    ("base", 0.01 * along, hinge, (-0.4, 0.7)),
                    ("middle", 0.042 * along, hinge, (-0.4, 1.0)),
                    ("end", 0.032 * along, hinge, (-0.4, 1.3)),
                ]
                tip_offset = 0.027 * along
            else:
                length = (1.0, 1.07, 1.0, 0.85)[finger - 1]
                knuckle = np.array([0, 0.047 - 0.022 * finger, 0.09 * length**0.5])
                joints = [
                    ("spread", knuckle, X, (-0.35, 0.35)),
                    ("base", 0 * Z, Y, (-0.2, 1.6)),
                    ("middle", 0.04 * length * Z, Y, (0, 1.8)),
                    ("end", 0.026 * length * Z, Y, (0, 1.4)),
                ]
                tip_offset = 0.022 * length * Z
            link, name = palm, prefix + finger_name
            for joint, offset, axis, limits in joints:
                is_fixed = is_coupled and joint == "spread"
                multiplier = {"middle": 0.9, "end": 0.6}.get(joint) if is_coupled else None
                link = self.add_joint(
                    f"{name}_{joint}",
                    link,
                    scale * offset * mirror,
                    None if is_fixed else axis * mirror * mirror[1],
                    limits,
                    mimic=(f"{name}_base", multiplier) if multiplier else None,
                )
            if has_tip_frames:
                link = self.add_joint(f"{name}_tip", link, scale * tip_offset * mirror)
            tips.append(link)
        return tips

    def add_claw(self, parent: str = "base_link") -> list[str]:
        """Add three fingers of three joints around the z axis, and return their tips."""
        tips = []
        for index, name in enumerate(FINGER_NAMES[:3]):
            rotation = Rotation.from_rotvec(2 * np.pi / 3 * index * Z).as_matrix()
            link = self.add_joint(
                f"{name}_spread", parent, rotation @ (0.05 * X), X, (-0.6, 0.6), rotation=rotation
            )
            link = self.add_joint(f"{name}_base", link, 0.02 * Z, -Y, (-1.0, 1.0))
            link = self.add_joint(f"{name}_end", link, 0.07 * Z, -Y, (-1.5, 1.5))
            tips.append(self.add_joint(f"{name}_tip", link, 0.06 * Z))
        return tips

    def add_gripper(self, parent: str = "base_link", *, is_prismatic: bool = True) -> list[str]:
        """Add two jaws, of which the second mimics the joint `jaw`, and return their tips."""
        tips = []
        for name, sign, mimic in (("jaw", 1, None), ("other_jaw", -1, ("jaw", 1.0))):
            if is_prismatic:  # Closed at zero.
                link = self.add_joint(
                    name, parent, 0.05 * Z, sign * Y, (0, 0.04), mimic=mimic, joint_type="prismatic"
                )
            else:  # Open at zero. The limits let the jaws cross.
                position = 0.045 * sign * Y + 0.03 * Z
                link = self.add_joint(name, parent, position, sign * X, (0, 0.8), mimic=mimic)
            tips.append(self.add_joint(f"{name}_tip", link, 0.08 * Z))
        return tips

    def to_xml(self) -> str:
        """Return the URDF document."""
        indent(self._robot)
        return tostring(self._robot, encoding="unicode")


def make_hand_models() -> dict[str, tuple[str, list[str]]]:
    """Return the URDF and the fingertip links of varied hands and grippers, by description."""
    rotation = Rotation.from_rotvec((0.7, -1.9, 0.4)).as_matrix()
    models = {}
    for name, add_links in {
        "five fingers": lambda builder: builder.add_hand(),
        "five coupled fingers, left": lambda builder: builder.add_hand(
            is_coupled=True, is_left=True, rotation=rotation
        ),
        "four large fingers, no tip frames": lambda builder: builder.add_hand(
            finger_count=4, scale=1.7, has_tip_frames=False, rotation=rotation.T
        ),
        "three small fingers, left": lambda builder: builder.add_hand(
            finger_count=3, scale=0.6, is_left=True
        ),
        "two fingers": lambda builder: builder.add_hand(finger_count=2, rotation=rotation),
        "three-finger claw": lambda builder: builder.add_claw(),
        "parallel gripper": lambda builder: builder.add_gripper(),
        "pivoting gripper": lambda builder: builder.add_gripper(is_prismatic=False),
    }.items():
        builder = UrdfBuilder()
        tips = add_links(builder)
        models[name] = (builder.to_xml(), tips)
    return models


def _format_vector(vector: Vector) -> str:
    return " ".join(f"{value + 0.0:.7g}" for value in vector)
