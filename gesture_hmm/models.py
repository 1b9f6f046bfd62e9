"""The four emission models of the HMM."""

from pathlib import Path

from vv_core.models import ModelRegistry

MODELS = ModelRegistry(
    Path(__file__).parent / "weights",
    {
        "skeleton": "gesture_hmm.networks.belief:DeepBeliefNet",
        "crops": "gesture_hmm.networks.fusion:CropNet",
        "fused": "gesture_hmm.networks.fusion:FusedNet",
        "gaussian": "gesture_hmm.networks.gaussian:GaussianEmissions",
    },
)
