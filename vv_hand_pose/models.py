"""The registry of hand models. Each key is the stem of a weights file."""

from pathlib import Path

from vv_core.models import ModelRegistry

MODELS = ModelRegistry(
    Path(__file__).parent / "weights",
    {
        "finder": "vv_core.detector_network:DetectorNet",
        "pose": "vv_hand_pose.networks.a2j:A2J",
        "teacher": "vv_hand_pose.networks.selection:Teacher",
        "student": "vv_hand_pose.networks.selection:Student",
    },
)
