"""Mine patches without a hand: where the detector fires, and where a track then settles."""

from collections.abc import Iterator, Sequence

import numpy as np

from vv_core.detector import Candidate, Detector
from vv_hand_pose.estimator import Estimator
from vv_hand_pose.skeleton import JOINT_COUNT, MIDDLE_MCP, WRIST
from vv_hand_pose.training.samples import (
    MAX_RANGE,
    MIN_RANGE,
    make_negative_patch,
    make_patch_dtype,
)
from vv_hand_pose.views import Crop
from vv_sim.patches import resample_patch
from vv_sim.training_scenes import MINING_CAMERA, Assets, capture_mining_frame

MIN_DETECTION_SCORE = 0.05
MIN_HAND_DISTANCE = 0.12  # Meters. A closer crop is not a false positive.
MIN_SETTLING_LOGIT = -3.0  # A crop with a lower objectness logit is not followed.
SETTLING_STEP_COUNT = 2


def mine_hard_negatives(
    frame_count: int,
    seed: Sequence[int],
    assets: Assets,
    patch_size: int,
    detector: Detector,
    estimator: Estimator,
) -> np.ndarray:
    """Return patch records of false positives in simulated and real frames.

    Args:
        frame_count: Number of frames to search.
        seed: Seed of the random number generator.
        assets: Real meshes, backgrounds and finger poses to mix in.
        patch_size: Width and height of each patch, in pixels.
        detector: A trained hand detector.
        estimator: A trained pose estimator, which moves each crop as a track would.
    """
    rng = np.random.default_rng(seed)
    patches = []
    for _ in range(frame_count):
        depth, scene = capture_mining_frame(assets, rng)
        hand_centers = scene.get_hand_joints().mean(1) if scene else np.zeros((0, 3))
        for candidate in detector.detect(depth, MINING_CAMERA, MIN_DETECTION_SCORE):
            for center, direction in _follow_candidate(candidate, depth, estimator):
                is_near_hand = np.linalg.norm(hand_centers - center, axis=1) < MIN_HAND_DISTANCE
                if is_near_hand.any() or not MIN_RANGE < center[2] < MAX_RANGE:
                    break
                patch = resample_patch(depth, MINING_CAMERA, center, patch_size)
                patches.append(make_negative_patch(patch, center, direction, rng))
    return np.array(patches, make_patch_dtype(JOINT_COUNT, patch_size))


def _follow_candidate(
    candidate: Candidate, depth: np.ndarray, estimator: Estimator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the center and direction of the candidate's crop, then of those that follow it."""
    center, direction = candidate.center, candidate.direction
    yield center, direction
    for _ in range(SETTLING_STEP_COUNT):
        crop = Crop.from_center(center, direction, left=candidate.handedness_logit < 0)
        estimate = estimator.estimate_front_view(depth, MINING_CAMERA, crop)
        if estimate.objectness_logit < MIN_SETTLING_LOGIT:
            return
        center, direction = estimate.center, estimate.joints[MIDDLE_MCP] - estimate.joints[WRIST]
        yield center, direction
