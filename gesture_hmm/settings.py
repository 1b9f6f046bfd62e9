"""The gesture settings. Launch files read this module, so it imports no third-party package."""

from dataclasses import dataclass

from vv_core.errors import InputError, validate_choice
from vv_core.settings import ModelSettings, MountSettings, RollSettings, declare_setting
from vv_core.training.options import TrainOptions

EMISSION_MODELS = ("skeleton", "fused", "crops", "gaussian")
DEPTH_MODELS = ("fused", "crops")  # The emission models that also need depth images.


@dataclass(frozen=True, kw_only=True)
class GestureSettings(ModelSettings, RollSettings):
    """The settings of `GestureRecogniser`."""

    model: str = declare_setting(
        "skeleton", "emission model: skeleton, gaussian, or fused or crops, which need depth"
    )
    viewpoint: str = declare_setting(
        "facing", "camera mount: `facing` the performer, or `worn` on their head"
    )
    threshold: float = declare_setting(0.6, "minimum confidence of a built-in gesture, 0 to 1")
    commands: str = declare_setting(
        "", "YAML file that maps gestures to commands (default: the packaged commands.yaml)"
    )
    taught: str = declare_setting(
        "", "templates file written by `vv teach` (default: the one in your data directory)"
    )

    def __post_init__(self) -> None:
        """Raise InputError if a value is out of range."""
        super().__post_init__()
        validate_choice("model", self.model, EMISSION_MODELS)
        validate_choice("viewpoint", self.viewpoint, ("facing", "worn"))
        if not 0 < self.threshold < 1:
            raise InputError(f"threshold is {self.threshold}; it must be between 0 and 1")


@dataclass(frozen=True, kw_only=True)
class GestureNodeSettings(GestureSettings, MountSettings):
    """The parameters of the `gestures` node."""


@dataclass(frozen=True, kw_only=True)
class GestureTrainOptions(TrainOptions):
    """The options of `vv train gestures`."""

    performances: int = declare_setting(
        40000, "number of simulated sequences; one more per 200 is rendered to depth images"
    )
