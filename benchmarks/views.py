"""Compare 1, 3, 9, 15 and 25 views, fixed or selected, on synthetic frames.

Usage: views.py [FRAME_COUNT]. Every configuration uses the crops of the default tracker.
"""

import sys
import time
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from vv_core.camera import Camera
from vv_hand_pose import HandTracker
from vv_hand_pose.estimator import Estimator
from vv_hand_pose.settings import HandSettings
from vv_hand_pose.skeleton import MIDDLE_MCP, WRIST
from vv_hand_pose.training.evaluation import generate_synthetic_frames
from vv_hand_pose.training.metrics import MAX_MATCH_DISTANCE
from vv_hand_pose.views import FIXED_VIEW_INDICES, Crop

SELECTION_METHODS = ("fixed", "teacher", "student")
DEFAULT_FRAME_COUNT = 500


class HandSample(NamedTuple):
    """A detected hand, with its (21, 3) true joints in the optical frame, in meters."""

    depth: np.ndarray
    camera: Camera
    crop: Crop
    target_joints: np.ndarray


def collect_samples(tracker: HandTracker, frame_count: int) -> list[HandSample]:
    """Return the detections of `tracker` in synthetic frames that match a true hand."""
    samples = []
    for depth, camera, targets in generate_synthetic_frames(frame_count):
        for hand in tracker.track(depth, camera):
            center = hand.joints.mean(0)
            direction = hand.joints[MIDDLE_MCP] - hand.joints[WRIST]
            crop = Crop.from_center(center, direction, left=hand.side == "left")
            for target in targets:
                if np.linalg.norm(target.joints.mean(0) - center) < MAX_MATCH_DISTANCE:
                    samples.append(HandSample(depth, camera, crop, target.joints))
                    break
    return samples


def evaluate_estimator(estimator: Estimator, samples: list[HandSample]) -> str:
    """Return a table cell with the mean joint error and the mean time per hand."""
    start_time = time.perf_counter()
    predictions = [
        estimator.estimate_pose(sample.depth, sample.camera, sample.crop).joints
        for sample in samples
    ]
    time_ms = 1000 * (time.perf_counter() - start_time) / len(samples)
    residuals = np.subtract(predictions, [sample.target_joints for sample in samples])
    error_mm = 1000 * np.linalg.norm(residuals, axis=2).mean()
    return f"{error_mm:.2f} mm, {time_ms:.1f} ms"


def main() -> None:
    """Print a Markdown table with one row per view count and one column per selection method."""
    frame_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_FRAME_COUNT
    tracker = HandTracker(tracking=False)
    samples = collect_samples(tracker, frame_count)
    rows = []
    for view_count in tqdm(FIXED_VIEW_INDICES, disable=None):
        cells = []
        for selection in SELECTION_METHODS:
            settings = HandSettings(views=view_count, selection=selection, adaptive=False)
            cells.append(evaluate_estimator(Estimator(settings, tracker.runtime), samples))
        rows.append(f"| {view_count} | {' | '.join(cells)} |")
    print(f"{len(samples)} hands on {tracker.runtime}\n")
    print(f"| Views | {' | '.join(SELECTION_METHODS)} |")
    print("|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
