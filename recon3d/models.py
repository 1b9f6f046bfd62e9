"""The registry of the two shape models."""

from pathlib import Path

from vv_core.models import ModelRegistry

MODELS = ModelRegistry(
    Path(__file__).parent / "weights",
    {"view": "recon3d.networks.view:ViewNet", "refiner": "recon3d.networks.refiner:Refiner"},
)
