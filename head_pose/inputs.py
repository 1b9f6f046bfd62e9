"""Preprocessing for the pose networks, shared by training and inference."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from head_pose.crop import render_depth_image
from head_pose.points import sample_and_group


def takes_point_cloud(settings: Mapping[str, Any]) -> bool:
    """Return True if the stored constructor keywords are HPENet's."""
    return "counts" in settings


def make_network_inputs(points: np.ndarray, settings: Mapping[str, Any]) -> tuple[np.ndarray, ...]:
    """Convert a crop's points to one input sample, without a batch dimension.

    Args:
        points: (N, 3) float32 positions in the crop frame, in meters.
        settings: The network's stored constructor keywords.

    Returns:
        For HPENet, the result of `sample_and_group`; otherwise one (1, size, size) depth image.
    """
    if takes_point_cloud(settings):
        return sample_and_group(points, settings["counts"], settings["neighbours"])
    return (render_depth_image(points, settings["size"], settings["span"])[None],)
