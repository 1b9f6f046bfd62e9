"""Metrics that compare predicted hands with labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from vv_core.frames import Frame
from vv_core.geometry import compute_palm_axes
from vv_hand_pose.skeleton import (
    BONES,
    FINGERTIP_INDICES,
    INDEX_PIP,
    INDEX_TIP,
    JOINT_COUNT,
    JOINTS_PER_FINGER,
    SIDES,
    WRIST,
    Hand,
)

MAX_MATCH_DISTANCE = 0.08  # Meters between the centers of a prediction and its label.
MAX_POINT_DISTANCE = 0.12  # Meters from a prediction's center to a labeled point on the hand.
SETTLING_FRAME_COUNT = 60  # Frames at the start of a track that the bone variation leaves out.
SUPPORT_RADIUS = 0.008  # Meters sideways from a fingertip within which a surface is sought.
SUPPORT_DEPTH = 0.015  # Meters behind the fingertip up to which that surface may lie.


def has_floating_fingertip(joints: np.ndarray, frame: Frame) -> bool:
    """Return True if a tip of the (21, 3) joints is neither on nor behind a measured surface."""
    unit = 0.001 if frame.depth.dtype == np.uint16 else 1.0
    tips = joints[FINGERTIP_INDICES]
    for (u, v), z in zip(frame.camera.project(tips), tips[:, 2], strict=True):
        radius = SUPPORT_RADIUS * frame.camera.fx / z
        left, top, right, bottom = np.clip(
            [u - radius, v - radius, u + radius + 1, v + radius + 1], 0, None
        ).astype(int)
        window = frame.depth[top:bottom, left:right] * unit
        rows, columns = np.indices(window.shape)
        is_near = np.hypot(columns + left - u, rows + top - v) <= radius
        if not (is_near & (window > 0) & (window < z + SUPPORT_DEPTH)).any():
            return True
    return False


def classify_straight_fingers(joints: np.ndarray) -> np.ndarray:
    """Classify the fingers from index to little.

    Args:
        joints: (21, 3) positions.

    Returns:
        (4,) booleans: True if the fingertip is farther from the wrist than the PIP joint is.
    """
    distances = np.linalg.norm(joints - joints[WRIST], axis=1)
    return distances[INDEX_TIP::JOINTS_PER_FINGER] > distances[INDEX_PIP::JOINTS_PER_FINGER]


@dataclass
class HandMetrics:
    """Metrics accumulated over frames.

    Attributes:
        hands_by_frame: The id and side of each predicted hand, per frame.
        joint_errors: Mean joint error in meters, per label whose frame has a prediction.
        matched_joint_errors: The same, for matched labels only.
        is_matched: Per label, whether a prediction is within MAX_MATCH_DISTANCE.
        are_finger_states_correct: Per labeled frame, whether all four fingers are correct.
        palm_frame_errors: Per matched label of 21 joints, the (21, 3) errors in its palm frame.
        matched_sides: Per matched label, the side of the predicted hand.
        is_point_matched: Per labeled point, whether a hand of its side is there.
        is_floating: Per predicted hand, whether it has a floating fingertip.
        bone_lengths_by_id: Each track's (20,) bone lengths, per frame.
    """

    hands_by_frame: list[list[tuple[int, str]]] = field(default_factory=list)
    joint_errors: list[float] = field(default_factory=list)
    matched_joint_errors: list[float] = field(default_factory=list)
    is_matched: list[bool] = field(default_factory=list)
    are_finger_states_correct: list[bool] = field(default_factory=list)
    palm_frame_errors: list[np.ndarray] = field(default_factory=list)
    matched_sides: list[str] = field(default_factory=list)
    is_point_matched: list[bool] = field(default_factory=list)
    is_floating: list[bool] = field(default_factory=list)
    bone_lengths_by_id: dict[int, list[np.ndarray]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def add_frame(self, hands: Sequence[Hand]) -> None:
        """Record the hands predicted in one frame."""
        self.hands_by_frame.append([(hand.id, hand.side) for hand in hands])

    def add_plausibility(self, hands: Sequence[Hand], frame: Frame, *, is_tracked: bool) -> None:
        """Record what needs no label: floating fingertips and, within tracks, bone lengths."""
        for hand in hands:
            self.is_floating.append(has_floating_fingertip(hand.joints, frame))
            if is_tracked:
                bones = np.diff(hand.joints[np.array(BONES)], axis=1)[:, 0]
                self.bone_lengths_by_id[hand.id].append(np.linalg.norm(bones, axis=1))

    def add_hand_label(self, hands: Sequence[Hand], target: np.ndarray) -> None:
        """Do what `add_joints` does, and record the matched hand's side and error vectors."""
        self.add_joints([hand.joints for hand in hands], target)
        if self.is_matched[-1]:
            hand = min(hands, key=lambda hand: np.linalg.norm(hand.joints - target, axis=1).mean())
            self.matched_sides.append(hand.side)
            axes = compute_palm_axes(target.astype(float))
            self.palm_frame_errors.append((hand.joints - target) @ axes)

    def add_points(self, hands: Sequence[Hand], points: np.ndarray) -> None:
        """Record whether each of the (2, 3) points on the left and right hand has such a hand."""
        for side, point in zip(SIDES, points, strict=True):
            if np.isfinite(point).all():
                centers = [hand.joints.mean(0) for hand in hands if hand.side == side]
                distances = np.linalg.norm(np.reshape(centers, (-1, 3)) - point, axis=1)
                self.is_point_matched.append(bool((distances < MAX_POINT_DISTANCE).any()))

    def add_joints(self, predictions: Sequence[np.ndarray], target: np.ndarray) -> None:
        """Record the error of the prediction nearest to a label, at any distance.

        Args:
            predictions: The (J, 3) joints of each predicted hand, in meters.
            target: The (J, 3) labeled joints, in the same frame.
        """
        distances = [np.linalg.norm(joints.mean(0) - target.mean(0)) for joints in predictions]
        is_matched = bool(min(distances, default=np.inf) < MAX_MATCH_DISTANCE)
        self.is_matched.append(is_matched)
        if not predictions:
            return
        error = min(np.linalg.norm(joints - target, axis=1).mean() for joints in predictions)
        self.joint_errors.append(error)
        if is_matched:
            self.matched_joint_errors.append(error)

    def add_finger_states(self, hands: Sequence[Hand], target: np.ndarray) -> None:
        """Record whether the most confident hand has the labeled finger states.

        Args:
            hands: The hands predicted in one frame.
            target: (4,) booleans from index to little: True for a straight finger.
        """
        hand = max(hands, key=lambda hand: hand.confidence, default=None)
        is_correct = hand is not None and (classify_straight_fingers(hand.joints) == target).all()
        self.are_finger_states_correct.append(is_correct)

    def summarize(self) -> dict[str, float]:
        """Return the metrics for which labels exist, by public key. Fractions are from 0 to 1."""
        frames = self.hands_by_frame
        denominator = max(len(frames), 1)
        frame_count_by_id = Counter(track_id for hands in frames for track_id, _ in hands)
        summary = {
            "frames": len(frames),
            "with_a_hand": sum(1 for hands in frames if hands) / denominator,
        }
        summary["with_several_hands"] = sum(len(hands) > 1 for hands in frames) / denominator
        for side in SIDES:
            side_count = sum(any(hand_side == side for _, hand_side in hands) for hands in frames)
            summary[f"with_{side}"] = side_count / denominator
        summary["ids"] = len(frame_count_by_id)
        summary["longest_id"] = max(frame_count_by_id.values(), default=0) / denominator
        errors = np.reshape(self.palm_frame_errors, (-1, JOINT_COUNT, 3))
        errors = errors - errors.sum(0) / max(len(errors), 1)
        tracks = [
            np.array(lengths[SETTLING_FRAME_COUNT:]) for lengths in self.bone_lengths_by_id.values()
        ]
        samples_by_name = {
            "found": self.is_matched,
            "joint_error_mm": np.multiply(self.joint_errors, 1000),
            "joint_error_when_found_mm": np.multiply(self.matched_joint_errors, 1000),
            "joint_error_without_offset_mm": 1000 * np.linalg.norm(errors, axis=2),
            "found_as_right_hand": [side == "right" for side in self.matched_sides],
            "found_with_side": self.is_point_matched,
            "fingers_right": self.are_finger_states_correct,
            "floating_fingertip": self.is_floating,
            "bone_length_variation": [
                lengths.std(0) / lengths.mean(0) for lengths in tracks if len(lengths) > 1
            ],
        }
        for name, samples in samples_by_name.items():
            if len(samples):
                summary[name] = float(np.mean(samples))
        return {name: round(value, 3) for name, value in summary.items()}
