"""Sign detection settings. Launch files import this module, so it has no third-party imports."""

from dataclasses import dataclass

from vv_core.errors import InputError
from vv_core.settings import ModelSettings, MountSettings, RollSettings, declare_setting
from vv_core.training.options import TrainOptions

MAX_HAND_COUNT = 100


@dataclass(frozen=True, kw_only=True)
class SignSettings(ModelSettings, RollSettings):
    """Settings of `SignDetector`."""

    min_score: float = declare_setting(0.7, "minimum score of a reported sign, 0 to 1")
    max_hands: int = declare_setting(4, "maximum number of hands to classify per frame")
    second_look: bool = declare_setting(True, "run the second-stage classifier on each box")

    def __post_init__(self) -> None:
        """Raise InputError if a value is out of range."""
        super().__post_init__()
        if not 0 < self.min_score < 1:
            raise InputError(f"min_score is {self.min_score}; it must be between 0 and 1")
        if not 1 <= self.max_hands <= MAX_HAND_COUNT:
            raise InputError(
                f"max_hands is {self.max_hands}; it must be from 1 to {MAX_HAND_COUNT}"
            )


@dataclass(frozen=True, kw_only=True)
class SignNodeSettings(SignSettings, MountSettings):
    """Parameters of the `signs` node."""

    commands: str = declare_setting(
        "", "YAML file that maps gestures and signs to commands, instead of the default map"
    )


@dataclass(frozen=True, kw_only=True)
class SignTrainOptions(TrainOptions):
    """Options of `vv train signs`."""

    preset: str = declare_setting("compact", "compact (the pretrained models), one_bit or paper")
    dataset: str = declare_setting("yolo", "layout of --data: yolo or hagrid")
    data: str = declare_setting("", "directory of labeled images")
    scenes: int = declare_setting(6000, "number of simulated sign images to generate")
    backbone: str = declare_setting(
        "", "initialize from timm's mobilenetv2_100, given as a .safetensors file"
    )
