"""Registry of the sign models. Each key is the stem of a model file."""

from pathlib import Path

from vv_core.models import ModelRegistry

MODELS = ModelRegistry(
    Path(__file__).parent / "weights",
    {
        "detector": "hand_signs.networks.yolo:YoloDetector",
        "look": "hand_signs.networks.classifier:RoiClassifier",
        "texture": "hand_signs.networks.binary_encoder:BinaryEncoder",
    },
)
