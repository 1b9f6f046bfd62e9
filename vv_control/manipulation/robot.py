"""A robot's links and joints, read from URDF, and the kinematic trees of its parts."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import yourdfpy
from lxml import etree

from vv_core.errors import InputError
from vv_core.kinematics import BASE, KinematicTree, Link, compute_link_poses, make_tree

MOVABLE_JOINT_TYPES = ("revolute", "continuous", "prismatic")
CONTINUOUS_JOINT_LIMIT = 1e6  # Radians. It is finite because the kernels use fastmath.
# A mimic joint's limits are ignored if they leave less than this fraction of its source's range.
# Published models often state them with the wrong sign, or as zero.
MIN_MIMIC_RANGE_FRACTION = 0.1
IDENTITY = np.eye(4)
_XACRO_PATTERN = re.compile(r"\$\{.*?\}|\$\(.*?\)")


@dataclass(frozen=True)
class Mechanism:
    """The part of a robot between one base link and some tip links.

    Attributes:
        tree: Its L links and V variables.
        link_names: The L links. The base link is not among them.
        joint_names: The V actuated joints, in the order of the URDF. Mimic joints are excluded.
        tip_indices: (T,) index of each tip link.
        velocity_limits: (V,) in rad/s or m/s; infinite where the URDF has none.
        is_prismatic: (V,) True for a variable in meters.
    """

    tree: KinematicTree
    link_names: list[str]
    joint_names: list[str]
    tip_indices: np.ndarray
    velocity_limits: np.ndarray
    is_prismatic: np.ndarray

    def compute_poses(self, positions: np.ndarray) -> np.ndarray:
        """Return the (L, 3, 4) link poses in the base link's frame, for (V,) joint positions."""
        return compute_link_poses(self.tree, IDENTITY, positions)

    def get_chain(self, link_index: int) -> list[int]:
        """Return the indices of the links from the base to `link_index`, inclusive."""
        parent = self.tree.parents[link_index]
        return [link_index] if parent == BASE else [*self.get_chain(parent), link_index]


class Robot:
    """A validated URDF model. Meshes are never loaded.

    Attributes:
        source: The file or topic that the model came from, for error messages.
        links: The yourdfpy links by name.
        joints: The yourdfpy joints by name.
        root: The link that has no parent.
    """

    def __init__(self, urdf: str | bytes, source: str = "the URDF") -> None:
        """Parse the XML document `urdf`.

        Raises:
            InputError: The document is malformed, is an unexpanded xacro, or is not one tree.
        """
        self.source = source
        model = _parse_urdf(urdf.encode() if isinstance(urdf, str) else urdf, source)
        self.links = self._index_elements("link", [(link.name, link) for link in model.links])
        self.joints = self._index_elements("joint", [(joint.name, joint) for joint in model.joints])
        for joint in model.joints:
            for link in (joint.parent, joint.child):
                self.validate_link(link, f"a link of joint {joint.name!r}")
        self._joint_by_child = self._index_elements(
            "child link", [(joint.child, joint) for joint in model.joints]
        )
        roots = [name for name in self.links if name not in self._joint_by_child]
        if len(roots) != 1:
            raise InputError(f"{source} has the root links {roots}; expected exactly one")
        self.root = roots[0]
        for link in self.links:
            self.get_ancestors(link)

    @classmethod
    def from_file(cls, path: str | Path) -> "Robot":
        """Read a URDF file, or raise InputError."""
        try:
            return cls(Path(path).expanduser().read_bytes(), str(path))
        except OSError as error:
            raise InputError(f"cannot read the URDF {path}: {error.strerror}") from error

    def validate_link(self, name: str, role: str) -> str:
        """Return `name`, or raise InputError that names `role` and the most similar links."""
        if name not in self.links:
            similar_names = get_close_matches(str(name), self.links, 5, 0.0)
            raise InputError(
                f"{role} is {name!r}, but {self.source} has no such link; "
                f"the most similar are {', '.join(similar_names)}"
            )
        return name

    def get_ancestors(self, link: str) -> list[str]:
        """Return the links from the root to `link`, inclusive."""
        ancestors = [link]
        while ancestors[-1] in self._joint_by_child:
            parent = self._joint_by_child[ancestors[-1]].parent
            if parent in ancestors:
                raise InputError(f"{self.source} has a kinematic loop through link {parent!r}")
            ancestors.append(parent)
        return ancestors[::-1]

    def find_common_ancestor(self, links: Sequence[str]) -> str:
        """Return the last link that is on the path from the root to each of `links`."""
        levels = zip(*map(self.get_ancestors, links), strict=False)
        return [level[0] for level in levels if len(set(level)) == 1][-1]

    def count_movable_joints(self, link: str) -> int:
        """Return the number of joints between the root and `link` that are not fixed."""
        ancestors = self.get_ancestors(link)[1:]
        return sum(self._joint_by_child[name].type != "fixed" for name in ancestors)

    def make_mechanism(self, base: str, tips: Sequence[str]) -> Mechanism:
        """Extract the links between `base` and each of `tips`.

        Raises:
            InputError: A tip does not descend from `base`, no joint moves, or one is invalid.
        """
        link_names: list[str] = []
        for tip in tips:
            ancestors = self.get_ancestors(tip)
            if base not in ancestors[:-1]:
                raise InputError(f"{self.source}: link {tip!r} does not descend from {base!r}")
            chain = ancestors[ancestors.index(base) + 1 :]
            link_names += [name for name in chain if name not in link_names]
        joints = [self._joint_by_child[name] for name in link_names]
        couplings = {
            joint.name: self._resolve_mimic(joint) for joint in joints if joint.type != "fixed"
        }
        sources = {source for source, _, _ in couplings.values()}
        joint_names = [name for name in self.joints if name in sources]
        if not joint_names:
            raise InputError(f"{self.source} has no movable joint between {base!r} and {tips}")

        links = []
        for joint in joints:
            parent = BASE if joint.parent == base else link_names.index(joint.parent)
            origin = IDENTITY if joint.origin is None else joint.origin
            if joint.type == "fixed":
                links.append(Link(parent, origin))
                continue
            source, multiplier, offset = couplings[joint.name]
            axis = joint.axis / np.linalg.norm(joint.axis)
            variable = joint_names.index(source)
            is_prismatic = joint.type == "prismatic"
            links.append(Link(parent, origin, axis, variable, is_prismatic, multiplier, offset))
        limits = np.array([self._compute_coupled_limits(name) for name in joint_names])
        return Mechanism(
            make_tree(links, limits[:, :2]),
            link_names,
            joint_names,
            np.array([link_names.index(tip) for tip in tips]),
            limits[:, 2].copy(),
            np.array([self.joints[name].type == "prismatic" for name in joint_names]),
        )

    def _index_elements(self, role: str, items: list[tuple[str, Any]]) -> dict[str, Any]:
        """Convert (name, element) pairs to a dictionary, and reject a repeated name."""
        elements = {}
        for name, element in items:
            if name in elements:
                raise InputError(f"{self.source} has the {role} {name!r} twice")
            elements[name] = element
        return elements

    def _resolve_mimic(self, joint: Any) -> tuple[str, float, float]:
        """Return the actuated joint that moves `joint`, with the multiplier and the offset."""
        multiplier, offset = 1.0, 0.0
        for _ in self.joints:
            if joint.type not in MOVABLE_JOINT_TYPES:
                raise InputError(
                    f"{self.source}: joint {joint.name!r} has the type {joint.type!r}; "
                    f"expected one of {', '.join(MOVABLE_JOINT_TYPES)}"
                )
            if joint.axis.shape != (3,) or not joint.axis.any():
                raise InputError(
                    f"{self.source}: joint {joint.name!r} has the axis {joint.axis}; "
                    "expected three numbers that are not all zero"
                )
            if joint.mimic is None:
                return joint.name, multiplier, offset
            if joint.mimic.joint not in self.joints:
                raise InputError(
                    f"{self.source}: joint {joint.name!r} mimics {joint.mimic.joint!r}, "
                    "which does not exist"
                )
            offset += multiplier * joint.mimic.offset
            multiplier *= joint.mimic.multiplier
            joint = self.joints[joint.mimic.joint]
        raise InputError(f"{self.source}: joint {joint.name!r} is in a cycle of mimic joints")

    def _compute_coupled_limits(self, name: str) -> tuple[float, float, float]:
        """Return the lower, upper and velocity limits that also satisfy a joint's mimic joints."""
        lower, upper, velocity = _get_limits(self.joints[name])
        if self.joints[name].limit is None and self.joints[name].type != "continuous":
            raise InputError(f"{self.source}: joint {name!r} has no <limit>")
        if lower > upper:
            raise InputError(
                f"{self.source}: joint {name!r} has the lower limit {lower} "
                f"above the upper limit {upper}"
            )
        for joint in self.joints.values():
            if joint.mimic is None or joint.type == "fixed":
                continue
            source, multiplier, offset = self._resolve_mimic(joint)
            if source != name or multiplier == 0:
                continue
            *mimic_range, mimic_velocity = _get_limits(joint)
            velocity = min(velocity, mimic_velocity / abs(multiplier))
            low, high = sorted((limit - offset) / multiplier for limit in mimic_range)
            low, high = max(lower, low), min(upper, high)
            if high - low >= MIN_MIMIC_RANGE_FRACTION * min(upper - lower, np.pi):
                lower, upper = low, high
        return lower, upper, velocity


def _get_limits(joint: Any) -> tuple[float, float, float]:
    """Return a joint's lower, upper and velocity limits. CAD exporters write 0 for no velocity."""
    limit = joint.limit or yourdfpy.Limit()
    velocity = abs(limit.velocity or np.inf)
    if joint.type == "continuous":
        return -CONTINUOUS_JOINT_LIMIT, CONTINUOUS_JOINT_LIMIT, velocity
    lower, upper = limit.lower or 0.0, limit.upper or 0.0
    return max(lower, -CONTINUOUS_JOINT_LIMIT), min(upper, CONTINUOUS_JOINT_LIMIT), velocity


def _parse_urdf(document: bytes, source: str) -> Any:
    """Return the yourdfpy robot of `document`, or raise InputError with the line of the fault."""
    xacro_advice = "expand it first: xacro FILE > robot.urdf"
    # yourdfpy recovers from XML errors by dropping elements, so the syntax is checked here.
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, recover=True)
    try:
        root = etree.fromstring(document.lstrip(), parser)
    except etree.XMLSyntaxError:
        root = None
    # Gazebo extensions use undeclared namespace prefixes, which are errors but not fatal ones.
    for entry in parser.error_log.filter_from_fatals():
        raise InputError(f"{source}, line {entry.line}: invalid XML: {entry.message}")
    if root is None or root.tag != "robot":
        raise InputError(f"{source} is not a URDF: its root element must be <robot>")
    for element in root.iter(etree.Element):
        if "xacro" in element.tag:
            raise InputError(f"{source}, line {element.sourceline}: a xacro macro; {xacro_advice}")

    kinematic_root = etree.Element("robot", name="robot")
    for element in list(root.iterchildren("link", "joint")):
        location = f"{source}, line {element.sourceline}: {element.tag} {element.get('name')!r}"
        etree.strip_elements(element, "visual", "collision", "inertia", "mass", "dynamics")
        if match := _XACRO_PATTERN.search(etree.tostring(element, encoding="unicode")):
            raise InputError(f"{location} has the xacro expression {match[0]}; {xacro_advice}")
        _validate_element(element, location)
        kinematic_root.append(element)
    stream = io.BytesIO(etree.tostring(kinematic_root))
    try:
        return yourdfpy.URDF.load(stream, build_scene_graph=False, load_meshes=False).robot
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source} is not a valid URDF: {error}") from error


def _validate_element(element: Any, location: str) -> None:
    """Raise InputError if a <link> or <joint> lacks a required part or has an invalid number."""
    required_paths = ["@name"]
    if element.tag == "joint":
        required_paths += ["@type", "parent/@link", "child/@link"]
    for path in required_paths:
        if not element.xpath(path):
            raise InputError(f"{location} has no {path}")
    for path, count in (
        (".//origin/@xyz | .//origin/@rpy | axis/@xyz", 3),
        ("limit/@lower | limit/@upper | limit/@velocity | mimic/@multiplier | mimic/@offset", 1),
    ):
        for text in element.xpath(path):
            try:
                values = np.array(text.split(), float)
            except ValueError:
                values = np.array([np.nan])
            if text.getparent().tag == "limit":
                values[np.isinf(values)] = 0  # An infinite limit is valid.
            if len(values) != count or not np.isfinite(values).all():
                raise InputError(
                    f"{location} has {text.attrname}={str(text)!r}; expected {count} number(s)"
                )
