"""The registry of the object scanner's two models."""

from pathlib import Path

from vv_core.models import ModelRegistry

MODELS = ModelRegistry(
    Path(__file__).parents[1] / "weights",
    {"merger": "recon3d.networks.merger:Merger", "completer": "recon3d.networks.refiner:Refiner"},
)
