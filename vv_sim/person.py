"""A clothed person who can be posed. The world frame is defined in `vv_sim.rig`."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from vv_core.geometry import compute_palm_axes, make_axis_rotation
from vv_sim import arm, face, hand, hand_shape, rig
from vv_sim.mesh import Mesh, Part, sample_smooth_field

MIRROR_ROTATION_SIGNS = np.outer(rig.MIRROR, rig.MIRROR)  # Mirrors a rotation, elementwise.
NECK_ROTATION_FRACTION = 0.4  # Of the head's rotation relative to the chest.
FOOT_JOINT_HEIGHT = 0.07  # Meters from the floor to the lowest joint.


@dataclass(frozen=True)
class ArmPose:
    """The pose of a right arm in the world frame. For a left arm it is mirrored in x."""

    wrist_offset: np.ndarray  # (3,) from the shoulder to the wrist, in meters.
    elbow_direction: np.ndarray  # (3,) pole vector.
    # (3, 3) target axes of the hand, or (3,) wrist angles. Both are clamped to the joint limits.
    wrist_orientation: np.ndarray
    finger_pose: np.ndarray  # (5, 6), see `vv_sim.hand`.


@dataclass(frozen=True)
class PosedPerson:
    """A person's surface and skeleton in the world frame, in meters."""

    mesh: Mesh
    joints: np.ndarray  # (B, 3)
    hand_axes: np.ndarray  # (2, 3, 3), right then left; the left hand's are a reflection.
    face_origin: np.ndarray  # (3,), between the eyes.
    face_axes: np.ndarray  # (3, 3) columns: out of the face, to the person's left, up.

    @property
    def floor_height(self) -> float:
        """The z coordinate of the floor under the person, in meters."""
        return self.joints[:, 2].min() - FOOT_JOINT_HEIGHT

    def get_hand_joints(self, side: int) -> np.ndarray:
        """Return the (21, 3) joints of the `rig.RIGHT` or `rig.LEFT` hand."""
        return self.joints[rig.get_hand_bones(side)]


class Person:
    """A random body with random clothes and hair.

    Attributes:
        rest_joints: (B, 3) joints at rest in the world frame, in meters.
        hand_rest_joints: (21, 3) joints of the right hand at rest in the hand frame, in meters.
    """

    def __init__(
        self, rng: np.random.Generator, *, held_out: bool = False, scale_factor: float = 1.0
    ) -> None:
        """Sample the body and its clothes.

        Args:
            rng: Source of randomness.
            held_out: Blend the body from those that are excluded from training.
            scale_factor: Factor on the random size of the whole body.
        """
        body = rig.load_rig()
        self._rig = body
        self._faces = body.faces
        self._bones = body.bones
        self._weights = body.weights

        training_count = len(body.joints) - rig.HELD_OUT_BODY_COUNT
        if held_out:
            first, second = rng.integers(training_count, len(body.joints), 2)
        else:
            first, second = rng.integers(0, training_count, 2)
        blend = rng.uniform(-0.15, 0.5)
        self.rest_joints, self._skin_vertices = hand_shape.randomize_hand_shape(
            body.joints[first] * (1 - blend) + body.joints[second] * blend,
            body.vertices[first] * np.float32(1 - blend)
            + body.vertices[second] * np.float32(blend),
            rng.spawn(1)[0],
        )
        scale = self._sample_scale(rng) * scale_factor
        self.rest_joints *= scale
        self._skin_vertices *= scale
        thickness, self._parts = _sample_clothing(rng)
        clothed_vertices = self._skin_vertices + body.normals * thickness[:, None]
        self._vertices = clothed_vertices.astype(np.float32)

        hand_joints = self.rest_joints[rig.get_hand_bones(rig.RIGHT)]
        self._rest_hand_axes = compute_palm_axes(hand_joints)
        self.hand_rest_joints = (hand_joints - hand_joints[0]) @ self._rest_hand_axes
        arm_bones = rig.SIDE_START[rig.RIGHT] + np.array([rig.UPPER_ARM, rig.FOREARM, rig.WRIST])
        self._arm_joints = self.rest_joints[arm_bones]
        self._rest_upper_axes, self._rest_forearm_axes = arm.compute_limb_axes(*self._arm_joints)
        rest_wrist_angles = arm.compute_wrist_angles(self._rest_forearm_axes, self._rest_hand_axes)
        self._rest_twist = rest_wrist_angles[0]

    @cached_property
    def face_frame(self) -> face.FaceFrame:
        """The face frame at rest, in the world frame."""
        return face.fit_face_frame(self._skin_vertices)

    @property
    def arm_length(self) -> float:
        """The distance from the shoulder to the wrist of a straight arm, in meters."""
        return float(np.linalg.norm(np.diff(self._arm_joints, axis=0), axis=1).sum())

    def apply_pose(
        self,
        right_arm: ArmPose,
        left_arm: ArmPose,
        *,
        lean: float = 0.0,
        head_rotation: np.ndarray,
        hip_flexion: float = 0.0,
    ) -> PosedPerson:
        """Pose the skeleton and skin the mesh.

        Args:
            right_arm: Pose of the right arm.
            left_arm: Pose of the left arm, described as a right arm.
            lean: Forward pitch of the chest, in radians.
            head_rotation: (3, 3) rotation of the head from rest, in the world frame.
            hip_flexion: In radians; 0 is standing and about pi/2 is sitting.

        Returns:
            The posed mesh and skeleton. This object is not modified.
        """
        rotations = np.tile(np.eye(3), (len(self.rest_joints), 1, 1))
        rotations[rig.WAIST] = make_axis_rotation(0, lean / 2)
        rotations[rig.CHEST] = make_axis_rotation(0, lean)
        rotations[rig.HEAD] = head_rotation
        relative_rotation = Rotation.from_matrix(head_rotation @ rotations[rig.CHEST].T)
        neck_rotation = relative_rotation**NECK_ROTATION_FRACTION
        rotations[rig.NECK] = neck_rotation.as_matrix() @ rotations[rig.CHEST]
        hand_axes = np.empty((2, 3, 3))
        for side, arm_pose in ((rig.RIGHT, right_arm), (rig.LEFT, left_arm)):
            side_rotations = rotations[rig.SIDE_START[side] :][: rig.SIDE_BONE_COUNT]
            side_rotations[rig.THIGH] = make_axis_rotation(0, -hip_flexion)
            hand_axes[side] = self._pose_arm(arm_pose, rotations[rig.CHEST], side_rotations)
            if side == rig.LEFT:
                side_rotations *= MIRROR_ROTATION_SIGNS
                hand_axes[side] *= rig.MIRROR[:, None]

        joints = rig.compute_joint_positions(self.rest_joints, rotations, rig.PARENTS)
        translations = joints[..., None] - rotations @ self.rest_joints[..., None]
        transforms = np.concatenate([rotations, translations], axis=2).astype(np.float32)
        vertices = rig.skin_vertices(self._vertices, self._bones, self._weights, transforms)
        return PosedPerson(
            mesh=Mesh(vertices, self._faces, self._parts),
            joints=joints,
            hand_axes=hand_axes,
            face_origin=transforms[rig.HEAD] @ (*self.face_frame.origin, 1),
            face_axes=head_rotation @ self.face_frame.axes,
        )

    def compute_hand_axes(self, arm_pose: ArmPose) -> np.ndarray:
        """Return the (3, 3) axes that a right hand attains in `arm_pose`, within joint limits."""
        return self._pose_arm(arm_pose, np.eye(3), np.empty((rig.SIDE_BONE_COUNT, 3, 3)))

    def _sample_scale(self, rng: np.random.Generator) -> float:
        """Return the body scale that gives the hands a random, realistic length."""
        joints = self.rest_joints[rig.get_hand_bones(rig.RIGHT)]
        wrist_to_middle_tip = joints[[0, 9, 10, 11, 12]]
        hand_length = np.linalg.norm(np.diff(wrist_to_middle_tip, axis=0), axis=1).sum()
        return float(np.clip(rng.normal(0.185, 0.018), 0.14, 0.23) / hand_length)

    def _pose_arm(
        self, arm_pose: ArmPose, chest_rotation: np.ndarray, rotations: np.ndarray
    ) -> np.ndarray:
        """Write the arm's bones into one side's `rotations`, and return the hand's axes."""
        upper_axes, forearm_axes = arm.solve_inverse_kinematics(
            self._arm_joints, arm_pose.wrist_offset, arm_pose.elbow_direction
        )
        if arm_pose.wrist_orientation.ndim == 1:
            angles = arm_pose.wrist_orientation
        else:
            angles = arm.compute_limited_wrist_angles(forearm_axes, arm_pose.wrist_orientation)
        angles = angles.clip(arm.MIN_WRIST_ANGLES, arm.MAX_WRIST_ANGLES)
        hand_axes = arm.apply_wrist_angles(forearm_axes, angles)

        shoulder_elevation = 0.18 * (upper_axes[2, 0] + 0.7)
        rotations[rig.CLAVICLE] = chest_rotation @ make_axis_rotation(1, shoulder_elevation)
        rotations[rig.UPPER_ARM] = upper_axes @ self._rest_upper_axes.T
        twist = angles[0] - self._rest_twist
        for bone, fraction in ((rig.FOREARM, 0.35), (rig.FOREARM_TWIST, 0.8)):
            twisted_axes = forearm_axes @ make_axis_rotation(0, fraction * twist)
            rotations[bone] = twisted_axes @ self._rest_forearm_axes.T
        finger_rotations = hand.compute_bone_rotations(self.hand_rest_joints, arm_pose.finger_pose)
        rotations[rig.WRIST :] = hand_axes @ finger_rotations @ self._rest_hand_axes.T
        return hand_axes


class _BodyRegions(NamedTuple):
    """Per-vertex attributes of the mean body."""

    wrist_distance: np.ndarray  # (V,) meters from the wrist towards the elbow; 1 off the arms.
    parts: np.ndarray  # (V,) `Part` labels.
    hair_weight: np.ndarray  # (V,) from 0 to 1.
    can_be_clothed: np.ndarray  # (V,) bool.
    fold_fields: np.ndarray  # (64, V) smooth fields from -1 to 1.


@cache
def _compute_body_regions() -> _BodyRegions:
    """Compute the per-vertex attributes that all people share."""
    body = rig.load_rig()
    vertices = body.vertices.mean(0)
    joints = body.joints.mean(0)
    main_bone = body.bones[:, 0]
    wrist_distance = np.full(len(vertices), np.float32(1))
    parts = np.where(main_bone == rig.HEAD, Part.HEAD, Part.BODY).astype(np.uint8)
    for side, start in enumerate(rig.SIDE_START):
        is_arm = (main_bone >= start + rig.UPPER_ARM) & (main_bone < start + rig.SIDE_BONE_COUNT)
        wrist = joints[start + rig.WRIST]
        axis = joints[start + rig.FOREARM] - wrist
        wrist_distance[is_arm] = (vertices[is_arm] - wrist) @ axis / np.linalg.norm(axis)
        parts[is_arm & (wrist_distance < 0.008)] = Part.RIGHT_HAND + side
    head_offsets = vertices - joints[rig.HEAD]
    hairline_distance = head_offsets[:, 2] + 0.9 * head_offsets[:, 1] - 0.005
    hair_weight = np.where(main_bone == rig.HEAD, hairline_distance.clip(0, 0.03) / 0.03, 0)
    return _BodyRegions(
        wrist_distance=wrist_distance,
        parts=parts,
        hair_weight=hair_weight.astype(np.float32),
        can_be_clothed=(main_bone != rig.HEAD) & (main_bone != rig.NECK),
        fold_fields=sample_smooth_field(vertices, 64, (15, 70), np.random.default_rng(0)),
    )


def _sample_clothing(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the (V,) thickness of clothes and hair in meters, and the (V,) `Part` labels."""
    regions = _compute_body_regions()
    cuff_distance = rng.uniform(-0.012, 0.07) if rng.random() < 0.5 else rng.uniform(0.07, 0.42)
    is_clothed = regions.can_be_clothed & (regions.wrist_distance > cuff_distance)
    fold_field = regions.fold_fields[rng.integers(len(regions.fold_fields))]
    fold_scale = 1 + fold_field * rng.uniform(0.3, 1.5)
    cloth_thickness = np.where(is_clothed, np.float32(rng.uniform(0.002, 0.02)), np.float32(0))
    hair_thickness = regions.hair_weight * rng.uniform(0, 0.035)
    thickness = (cloth_thickness + hair_thickness) * fold_scale
    thickness += rng.uniform(-0.0003, 0.003)
    if rng.random() < 0.15:  # A watch or a bracelet.
        thickness[np.abs(regions.wrist_distance - 0.03) < 0.015] += rng.uniform(0.003, 0.009)
    parts = regions.parts.copy()
    is_near_wrist = regions.wrist_distance < rng.uniform(0.015, 0.06)
    parts[(parts == Part.BODY.value) & is_near_wrist] = Part.WRIST
    if rng.random() < 0.1:
        parts[is_clothed] = Part.DARK
    if rng.random() < 0.2:
        parts[regions.hair_weight > 0.5] = Part.DARK
    return thickness, parts
