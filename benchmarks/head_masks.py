"""Measure the head angles' error with masks drawn over the mouth and nose of real depth frames.

Usage: head_masks.py RECORDING

The recording's labels place the masks and score the results; the tracker never receives them.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from head_pose import HeadTracker
from head_pose.training.evaluation import LABEL_SHAPES
from head_pose.training.metrics import HeadMetrics
from vv_core.frames import Frame
from vv_core.recordings import open_recording, read_labels

# The mask covers an elliptic cylinder along the face's forward axis. Lengths are in meters.
MASK_CENTER = np.array([0.045, 0, -0.025])  # From the head's label, in the face frame.
MASK_HALF_EXTENT = np.array([0.07, 0.07, 0.052])
CLOTH_BLUR_SIGMA = 0.02
FABRIC_THICKNESS_MM = 4
CUP_HEIGHT_MM = 40

# Maps (H, W) depth in millimeters, the mask's pixels and the pixels per meter to the mask's depth.
MaskShape = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def select_mask_pixels(frame: Frame, rotation: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Return the (H, W) pixels that a mask hides, given the head's pose in the optical frame."""
    camera = frame.camera
    z = frame.depth / 1000
    v, u = np.indices(z.shape)
    points = np.stack([(u - camera.cx) / camera.fx * z, (v - camera.cy) / camera.fy * z, z], -1)
    offsets = ((points - center) @ rotation - MASK_CENTER) / MASK_HALF_EXTENT
    return (z > 0) & (np.abs(offsets[..., 0]) < 1) & (np.square(offsets[..., 1:]).sum(-1) < 1)


def make_cloth(depth: np.ndarray, mask: np.ndarray, pixels_per_meter: float) -> np.ndarray:
    """Drape a smooth surface over the nearest points."""
    nearest = cv2.erode(np.where(mask, depth, depth.max()), np.ones((9, 9)))
    total, weight = (
        cv2.GaussianBlur(image.astype(np.float32), (0, 0), CLOTH_BLUR_SIGMA * pixels_per_meter)
        for image in (nearest * mask, mask)
    )
    return total / (weight + 1e-6) - FABRIC_THICKNESS_MM


def make_cup(depth: np.ndarray, mask: np.ndarray, _: float) -> np.ndarray:
    """Raise a dome above the mask's rim."""
    inset = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5)
    base = cv2.inpaint(depth, mask.astype(np.uint8), 3, cv2.INPAINT_NS)
    base = base.clip(depth[mask].min(), depth[mask].max())
    return np.minimum(depth, base - CUP_HEIGHT_MM * np.sqrt(1 - (1 - inset / inset.max()) ** 2))


MASK_SHAPES: dict[str, MaskShape] = {
    "none": lambda depth, *_: depth,
    "cloth": make_cloth,
    "flat": lambda depth, mask, _: np.full_like(depth, depth[mask].min() - FABRIC_THICKNESS_MM),
    "cup": make_cup,
    "no depth": lambda depth, *_: np.zeros_like(depth),
}


def main() -> None:
    """Print a Markdown table with one row per mask shape."""
    path = Path(sys.argv[1])
    frames = list(open_recording(path))
    labels = read_labels(path, len(frames), LABEL_SHAPES)
    tracker = HeadTracker(tracking=False)
    print("| Mask | Found | Mean error, degrees |\n|---|---|---|")
    for name, make_shape in MASK_SHAPES.items():
        metrics = HeadMetrics()
        for frame in frames:
            rotation, center = (labels[key][frame.index] for key in LABEL_SHAPES)
            mask = select_mask_pixels(frame, rotation, center)
            surface = make_shape(frame.depth.astype(np.float32), mask, frame.camera.fx / center[2])
            depth = np.where(mask, surface, frame.depth).astype(np.uint16)
            metrics.add_label(tracker.track(depth, frame.camera), rotation, center)
        summary = metrics.summarize()
        print(f"| {name} | {summary['found']:.0%} | {summary['error_deg']:.1f} |")


if __name__ == "__main__":
    main()
