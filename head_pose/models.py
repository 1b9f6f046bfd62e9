"""The registry of the three head models."""

from pathlib import Path

from vv_core.models import ModelRegistry

MODELS = ModelRegistry(
    Path(__file__).parent / "weights",
    {
        "head_finder": "vv_core.detector_network:DetectorNet",
        "picture": "head_pose.networks.depth_cnn:DepthPoseNet",
        "hpenet": "head_pose.networks.hpenet:HPENet",
    },
)
