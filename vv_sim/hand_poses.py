"""Random finger poses: relaxed, signing, pinching, extreme and grasping.

Poses and the hand frame are defined in `vv_sim.hand`. In this module, `flexions` are the (4, 2)
angles of the index to little fingers at the knuckle and at the middle joint, in degrees.
"""

import numpy as np

from vv_core.geometry import compute_norm, make_axis_rotation
from vv_core.jit import njit
from vv_sim.hand import (
    BASE_ABDUCTION,
    BASE_FLEXION,
    BASE_ROLL,
    END_FLEXION,
    INDEX_KNUCKLE,
    LITTLE_KNUCKLE,
    MIDDLE_ABDUCTION,
    MIDDLE_FLEXION,
    MIDDLE_KNUCKLE,
    RING_KNUCKLE,
    compute_finger_points,
)
from vv_sim.sampling import keep_or_zero

# Flexions of six finger states: extended, tightly curled, curled, folded, hooked and half bent.
STATE_FLEXION_MEAN = np.array([[0.0, 3], [80, 100], [60, 92], [68, 15], [10, 85], [38, 48]])
STATE_FLEXION_STD = np.array([[9.0, 6], [10, 8], [14, 12], [12, 12], [13, 14], [14, 17]])
# Relative frequency of common hand shapes; a 1 marks an extended finger, from index to little.
COMMON_SHAPE_WEIGHTS = {
    "0000": 4, "1111": 3, "1000": 2, "1100": 3, "1110": 1, "0111": 2, "0001": 1, "1001": 0.5,
}  # fmt: skip
_COMMON_SHAPES = np.array([list(shape) for shape in COMMON_SHAPE_WEIGHTS]) == "1"
_COMMON_SHAPE_PROBABILITIES = np.array(list(COMMON_SHAPE_WEIGHTS.values())) / sum(
    COMMON_SHAPE_WEIGHTS.values()
)
CLOSED_ABDUCTION = np.array([-3.0, 0, 3, 7])  # Degrees, with the fingers together.
SPREAD_ABDUCTION = np.array([20.0, 2, -15, -36])  # Degrees, with the fingers fully spread.
MIN_THUMB_ANGLES = np.radians(np.array([-8.0, -14, -14, -15, -14, -30]))
MAX_THUMB_ANGLES = np.radians(np.array([62.0, 58, 14, 62, 14, 80]))
FINGER_RADIUS = 0.008  # Meters.
FINGERTIP = 6  # Index into the result of `compute_finger_points`.
CLOSING_STEP_COUNT = 12
_NO_TARGET = np.zeros(0)  # Used instead of None, so that numba compiles one signature.
_DISTAL_FLEXIONS = [MIDDLE_FLEXION, END_FLEXION]
_ALL_FLEXIONS = [BASE_FLEXION, MIDDLE_FLEXION, END_FLEXION]


def sample_free_pose(rest_joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample the pose of an empty hand.

    Args:
        rest_joints: (21, 3) rest joints in the hand frame, in meters.
        rng: Source of randomness.

    Returns:
        (5, 6) finger pose, in radians.
    """
    flexions = _sample_free_flexions(rng)
    is_thumb_tucked = flexions.sum(1).min() > 130 and rng.random() < 0.3
    if is_thumb_tucked:  # A fist with the thumb under the index finger, which rests on it.
        flexions[0] = rng.normal((42, 95), (13, 10))
    pose = _sample_finger_angles(flexions, rng)
    finger_points = _compute_four_finger_points(rest_joints, pose)
    bent_fingers = np.flatnonzero(flexions.sum(1) > 75)

    selector = rng.random()
    if is_thumb_tucked:
        target = finger_points[:2, 2].mean(0) + rng.normal((0.006, 0, -0.008), 0.005)
    elif len(bent_fingers) and selector < 0.55:  # Pinching a bent finger, or holding it down.
        finger = bent_fingers[0] if rng.random() < 0.6 else rng.choice(bent_fingers)
        point = FINGERTIP if flexions[finger].sum() < 130 else rng.integers(3, 6)
        target = finger_points[finger, point] + rng.normal((0, 0, -0.008), 0.005)
    elif selector < 0.68:  # Beside the index finger.
        target = finger_points[0, rng.integers(1, 3)] + rng.normal((0.008, 0.018, -0.004), 0.007)
    elif selector < 0.76:  # Folded across the palm.
        knuckle = rng.choice([MIDDLE_KNUCKLE, RING_KNUCKLE, LITTLE_KNUCKLE])
        target = rest_joints[knuckle] + rng.normal((-0.012, 0, -0.026), 0.006)
    elif selector < 0.86:  # Opposed, as before a grasp.
        offset = rng.normal((-0.01, 0.005, -0.075), (0.018, 0.025, 0.012))
        target = rest_joints[INDEX_KNUCKLE] + offset
    else:
        target = _NO_TARGET

    count = 48 if len(target) else 8
    candidates = _sample_thumb_candidates(rng, count)
    if not len(target) and rng.random() < 0.65:  # Extended sideways.
        candidates[:, BASE_ABDUCTION] = rng.uniform(0.45, 1.25, count)
        candidates[:, BASE_FLEXION] *= rng.random() ** 0.5
        candidates[:, _DISTAL_FLEXIONS] = rng.normal((0, -0.05), 0.22, (count, 2))
    obstacles = finger_points.reshape(-1, 3)
    if len(bent_fingers) == 4 and rng.random() < (0.7 if is_thumb_tucked else 0.2):
        # Straight along the fist or through it, with the tip protruding past the knuckles.
        base_angles = rng.uniform((-0.1, 0.1), (0.5, 0.5), (count, 2))
        candidates[:, [BASE_ABDUCTION, BASE_FLEXION]] = base_angles
        candidates[:, _DISTAL_FLEXIONS] = rng.normal((0.05, -0.15), 0.2, (count, 2))
        candidates = candidates[:4]
        target = _NO_TARGET
        if is_thumb_tucked:
            obstacles = obstacles[:0]
    pose[0] = _select_thumb_pose(rest_joints, candidates, obstacles, target)
    return pose


def sample_named_pose(rest_joints: np.ndarray, name: str, rng: np.random.Generator) -> np.ndarray:
    """Sample a variation of a named pose.

    Args:
        rest_joints: (21, 3) rest joints in the hand frame, in meters.
        name: `open_palm`, `fist`, `pointing` or `relaxed`.
        rng: Source of randomness.

    Returns:
        (5, 6) finger pose, in radians.
    """
    mean_flexion = {"open_palm": (2, 5), "relaxed": (26, 36)}.get(name, (76, 98))
    flexions = rng.normal(mean_flexion, 8 if name == "relaxed" else 5) + rng.normal(0, 4, (4, 2))
    if name == "pointing":
        flexions[:, 0] -= rng.uniform(0, 25)
        flexions[0] = rng.uniform((-8, 0), (30, 15))
    pose = _sample_finger_angles(flexions, rng)
    finger_points = _compute_four_finger_points(rest_joints, pose)
    candidates = _sample_thumb_candidates(rng, 32)
    target = finger_points[rng.integers(2), 3] + (0, 0.004, -0.01)
    if name in ("open_palm", "relaxed") or (name == "pointing" and rng.random() < 0.25):
        candidates[:, _ALL_FLEXIONS] *= 0.4
        candidates[:, BASE_ABDUCTION] = rng.uniform(0.25, 1.05, len(candidates))
        target = _NO_TARGET
    pose[0] = _select_thumb_pose(rest_joints, candidates, finger_points.reshape(-1, 3), target)
    return pose


def sample_open_pose(rest_joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample a flat or clawed hand whose fingers may be spread as widely as they can be.

    The arguments and the result are those of `sample_free_pose`.
    """
    flexions = rng.uniform((-25, -5), (45, 45)) * rng.random() ** 0.5
    pose = _sample_finger_angles(flexions + rng.normal(0, rng.uniform(3, 16), (4, 2)), rng)
    spreads = rng.uniform(0.3, 1.45) + rng.normal(0, 0.13, 4)
    abductions = CLOSED_ABDUCTION + spreads * (SPREAD_ABDUCTION - CLOSED_ABDUCTION)
    pose[1:, BASE_ABDUCTION] = np.radians(abductions + rng.normal(0, 5) + rng.normal(0, 3, 4))
    candidates = _sample_thumb_candidates(rng, 4)
    candidates[:, BASE_ABDUCTION] = rng.uniform(0.4, 1.35)
    candidates[:, BASE_FLEXION] *= rng.random()
    candidates[:, _DISTAL_FLEXIONS] = rng.normal((0.05, -0.05), 0.28, (4, 2))
    obstacles = _compute_four_finger_points(rest_joints, pose).reshape(-1, 3)
    pose[0] = _select_thumb_pose(rest_joints, candidates, obstacles, _NO_TARGET)
    return pose


def sample_pinch_pose(rest_joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample a hand whose thumb opposes the pads of the fingers across a gap of up to 4 cm.

    The arguments and the result are those of `sample_free_pose`.
    """
    flexions = rng.uniform((25, 10), (70, 65)) + rng.normal(0, 5, (4, 2))
    flexions += np.arange(4)[:, None] * rng.normal(2, 5, 2)
    pose = _sample_finger_angles(flexions, rng)
    finger_points = _compute_four_finger_points(rest_joints, pose)
    x, _, z = finger_points[0, FINGERTIP] - finger_points[0, 3]
    pad_normal = np.array([z, 0, -x]) / np.hypot(x, z)
    target = finger_points[:2, 5].mean(0) + pad_normal * rng.uniform(0.018, 0.055)
    candidates = _sample_thumb_candidates(rng, 64)
    pose[0] = _select_thumb_pose(rest_joints, candidates, finger_points.reshape(-1, 3), target)
    return pose


def sample_sign_pose(
    rest_joints: np.ndarray,
    extended_fingers: str,
    spread: float,
    thumb_placement: str,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample the pose of a hand sign.

    Args:
        rest_joints: (21, 3) rest joints in the hand frame, in meters.
        extended_fingers: Four digits from index to little; 1 is extended and 0 is bent.
        spread: 0 for fingers together to 1 for fully spread.
        thumb_placement: `over` the bent fingers, `across` the palm, `beside` it, `out` or `pinch`.
        rng: Source of randomness.

    Returns:
        (5, 6) finger pose, in radians.
    """
    is_extended = np.array(list(extended_fingers)) == "1"
    if thumb_placement == "pinch":
        bent_flexion = (42, 55)
    else:
        bent_flexion = (62, 98) if is_extended.any() else (78, 100)
    flexions = np.where(is_extended[:, None], (2, 4), bent_flexion) + rng.normal(0, 4.5, (4, 2))
    pose = _sample_finger_angles(flexions, rng)
    spreads = spread * rng.uniform(0.75, 1.15) + rng.normal(0, 0.04, 4)
    abductions = CLOSED_ABDUCTION + spreads * (SPREAD_ABDUCTION - CLOSED_ABDUCTION)
    if extended_fingers == "1100":  # Widen the V.
        abductions[1] -= 10 * spread
    pose[1:, BASE_ABDUCTION] = np.radians(abductions) * np.where(is_extended, 1, 0.3)

    finger_points = _compute_four_finger_points(rest_joints, pose)
    candidates = _sample_thumb_candidates(rng, 200)
    if thumb_placement == "out":
        candidates[:, BASE_ABDUCTION] = rng.uniform(0.85, 1.25)
        candidates[:, BASE_FLEXION] = rng.uniform(0, 0.3)
        candidates[:, _DISTAL_FLEXIONS] = rng.normal((0, -0.15), 0.12, (len(candidates), 2))
        target = _NO_TARGET
    elif thumb_placement == "beside":
        candidates[:, _ALL_FLEXIONS] *= 0.35
        target = finger_points[0, 1] + (0, 0.02, -0.004)
    elif thumb_placement == "across":
        target = rest_joints[LITTLE_KNUCKLE] + (-0.015, 0.005, -0.025)
    else:
        point = FINGERTIP if thumb_placement == "pinch" else 3
        target = finger_points[is_extended.argmin(), point] + (0, 0, -0.009)
    pose[0] = _select_thumb_pose(rest_joints, candidates, finger_points.reshape(-1, 3), target)
    return pose


def sample_grasp_pose(
    rest_joints: np.ndarray, half_size: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Position an object in front of the palm and close the fingers around it.

    Args:
        rest_joints: (21, 3) rest joints in the hand frame, in meters.
        half_size: (3,) half extents of the object, whose long axis is z, in meters.
        rng: Source of randomness.

    Returns:
        The (5, 6) finger pose, and the object's (3, 3) axes and (3,) center in the hand frame.
    """
    is_side_grasp = rng.random() < 0.55  # Otherwise the object is held by its end.
    axes = (
        make_axis_rotation(2, rng.normal(-0.25, 0.4))
        @ make_axis_rotation(1, rng.normal(-0.35, 0.3))
        @ make_axis_rotation(0, rng.normal(np.pi / 2 if is_side_grasp else 0.0, 0.2))
    )
    clearance = 0.016 + (rng.uniform(0, 0.012) if rng.random() < 0.4 else rng.uniform(0.01, 0.055))
    center = rest_joints[MIDDLE_KNUCKLE] + rng.normal((0.005, 0.006, 0), (0.013, 0.01, 0))
    center[2] -= clearance + compute_norm(axes[2] * half_size)
    axial_shift = rng.uniform(-0.6, 0.6)
    if is_side_grasp:
        center += axes[:, 2] * axial_shift * half_size[2]

    closed_flexions = rng.uniform((45, 25), (85, 100)) + rng.normal(0, 7, (4, 2))
    open_pose = _sample_finger_angles(np.tile(rng.uniform((-15, 0), (5, 35)), (4, 1)), rng)
    closed_pose = _sample_finger_angles(closed_flexions, rng)
    abduction_difference = open_pose[:, BASE_ABDUCTION] - closed_pose[:, BASE_ABDUCTION]
    closed_pose[:, BASE_ABDUCTION] += rng.uniform(0.4, 1) * abduction_difference
    closure = rng.uniform(0.2, 1) if rng.random() < 0.35 else 1.0  # Below 1: still reaching.
    pose = _close_fingers(rest_joints, open_pose, closed_pose, axes, center, half_size, closure)

    obstacles = _compute_four_finger_points(rest_joints, pose).reshape(-1, 3)
    thumb_direction = rng.normal((-0.6, 0.7, -0.3), 0.3)
    thumb_direction /= compute_norm(thumb_direction)
    object_radius = 1 / compute_norm(thumb_direction @ axes / half_size)
    target = center + thumb_direction * (FINGER_RADIUS + object_radius)
    pose[0] = _select_thumb_pose(rest_joints, _sample_thumb_candidates(rng, 32), obstacles, target)
    return pose, axes, center


def _sample_free_flexions(rng: np.random.Generator) -> np.ndarray:
    """Sample the (4, 2) flexions of an empty hand, in degrees."""
    selector = rng.random()
    if selector < 0.55:  # Each finger is in a discrete state.
        if selector < 0.45:
            is_extended = rng.choice(_COMMON_SHAPES, p=_COMMON_SHAPE_PROBABILITIES)
        else:
            is_extended = rng.random(4) < 0.5
        state_count = 4 if rng.random() < 0.2 else 1
        bent_states = rng.choice(5, state_count, p=[0.5, 0.3, 0.05, 0.05, 0.1]) + 1
        states = np.where(is_extended, 0, bent_states)
        noise = 0.75 * rng.normal(size=(6, 2))[states] + 0.6 * rng.normal(size=(4, 2))
        flexions = STATE_FLEXION_MEAN[states] + STATE_FLEXION_STD[states] * noise
        # Tendons are shared: next to an extended finger, a finger bends less at the knuckle.
        is_coupled = ~is_extended & (np.convolve(is_extended, [1, 0, 1], "same") > 0)
        if rng.random() < 0.6:
            flexions[is_coupled] = rng.normal((45, 92), (14, 11), (is_coupled.sum(), 2))
        flexions[is_extended, 0] -= keep_or_zero(rng.exponential(12), 0.3, rng)
        return flexions
    if selector < 0.9:  # The fingers move together.
        mean_flexion = rng.beta(1.1, 1.7, 2) * (90, 105) - (10, 0)
        gradient = np.linspace(-1, 1, 4)[:, None] * rng.normal(3, 11, 2)
        return mean_flexion + gradient + rng.normal(0, rng.uniform(2, 12), (4, 2))
    return rng.uniform((-25, -5), (90, 110), (4, 2))


def _sample_finger_angles(flexions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Complete (4, 2) `flexions` to a (5, 6) pose in radians, whose thumb row is zero."""
    flexions = flexions.clip((-28, -6), (92, 112))
    selector = rng.random()
    if selector < 0.28:
        spreads = rng.uniform(-0.08, 0.1, 4)
    elif selector > 0.78:
        spreads = rng.uniform(0.8, 1.3, 4)
    else:
        spreads = (rng.beta(1.4, 1.6) + rng.normal(0, 0.17, 4)).clip(0, 1.15)
    abductions = CLOSED_ABDUCTION + spreads * (SPREAD_ABDUCTION - CLOSED_ABDUCTION)
    if rng.random() < 0.25:  # Index and middle separate, touch or cross, independently.
        abductions[:2] = rng.normal(2, 4) + np.array([1, -1]) * max(rng.uniform(-12, 17), -4)
        abductions[2:] = np.minimum(abductions[2:], abductions[1] + 4)
    mobility = np.abs(np.cos(np.radians(flexions[:, 0]))) ** rng.uniform(0.7, 2)
    pose = np.zeros((5, 6))
    pose[1:, BASE_ABDUCTION] = abductions * mobility + rng.normal(-2, 5.5) + rng.normal(0, 1.8, 4)
    pose[1:, BASE_FLEXION] = flexions[:, 0]
    pose[1:, MIDDLE_FLEXION] = flexions[:, 1]
    end_flexions = flexions[:, 1] * rng.uniform(0.25, 0.8) + rng.normal(0, 6, 4)
    pose[1:, END_FLEXION] = end_flexions.clip(-12, 85)
    pose[1:, BASE_ROLL] = rng.normal((-3, 1, 6, 13), 2.5)  # Bent fingers converge on the thumb.
    return np.radians(pose)


def _compute_four_finger_points(rest_joints: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Return the (4, 7, 3) points along the index to little fingers."""
    return np.stack(
        [compute_finger_points(rest_joints, finger, pose[finger]) for finger in range(1, 5)]
    )


def _sample_thumb_candidates(rng: np.random.Generator, count: int) -> np.ndarray:
    """Sample (count, 6) thumb angles for `_select_thumb_pose`."""
    candidates = MIN_THUMB_ANGLES + (MAX_THUMB_ANGLES - MIN_THUMB_ANGLES) * rng.random((count, 6))
    candidates[:, MIDDLE_ABDUCTION] *= np.cos(candidates[:, MIDDLE_FLEXION])
    return candidates


@njit(cache=True)
def _select_thumb_pose(
    rest_joints: np.ndarray, candidates: np.ndarray, obstacles: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Select the candidate with the lowest cost of penetration and distance to the target.

    Args:
        rest_joints: (21, 3) rest joints in the hand frame, in meters.
        candidates: (N, 6) thumb angles, in radians. Their roll is modified in place.
        obstacles: (M, 3) finger points that the thumb must not penetrate, like the palm.
        target: (3,) target of the thumb's tip, or an empty array for none.

    Returns:
        (6,) thumb angles.
    """
    # The thumb rolls to face the fingers as it leaves the palm's plane.
    candidates[:, BASE_ROLL] -= np.radians(58) + 0.75 * candidates[:, BASE_FLEXION]
    costs = np.zeros(len(candidates))
    for index in range(len(candidates)):
        points = compute_finger_points(rest_joints, 0, candidates[index])
        for point in points[3:]:
            for obstacle in obstacles:
                distance = np.sqrt(
                    (point[0] - obstacle[0]) ** 2
                    + (point[1] - obstacle[1]) ** 2
                    + (point[2] - obstacle[2]) ** 2
                )
                costs[index] += 3 * max(0.0, 2 * FINGER_RADIUS - distance)
            if point[1] < rest_joints[INDEX_KNUCKLE, 1] + FINGER_RADIUS:  # Over the palm.
                costs[index] += 3 * max(0.0, point[2] + 0.022)
        if len(target):
            costs[index] += compute_norm(points[FINGERTIP] - target)
    return candidates[np.argmin(costs)]


@njit(cache=True)
def _close_fingers(
    rest_joints: np.ndarray,
    open_pose: np.ndarray,
    closed_pose: np.ndarray,
    axes: np.ndarray,
    center: np.ndarray,
    half_size: np.ndarray,
    closure: float,
) -> np.ndarray:
    """Bend each finger towards `closed_pose`, by `closure` of the way to contact with a box."""
    pose = open_pose.copy()
    for finger in range(1, 5):
        for step in range(1, CLOSING_STEP_COUNT + 1):
            delta = (closed_pose[finger] - open_pose[finger]) * step / CLOSING_STEP_COUNT
            points = compute_finger_points(rest_joints, finger, open_pose[finger] + delta)
            object_points = (points[2:] - center) @ axes
            if (np.abs(object_points / (half_size + 0.6 * FINGER_RADIUS)) ** 3).sum(1).min() < 1:
                break
            pose[finger] = open_pose[finger] + closure * delta
    return pose
