"""The head tracker's settings. Launch files import this module, so it imports no third party."""

from dataclasses import dataclass

from vv_core.errors import InputError, validate_choice
from vv_core.settings import ModelSettings, declare_setting
from vv_core.training.options import TrainOptions

METHODS = ("picture", "hpenet")
MAX_HEAD_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class HeadSettings(ModelSettings):
    """Settings of head detection, pose estimation and tracking."""

    method: str = declare_setting(
        "picture", "the pose network: picture (depth image) or hpenet (point cloud)"
    )
    max_heads: int = declare_setting(MAX_HEAD_COUNT, "maximum number of heads, from 1 to 4")
    tracking: bool = declare_setting(
        True, "track heads between frames; false processes each frame independently"
    )
    registration: bool = declare_setting(
        True, "register each frame to a surface model accumulated from the same head"
    )
    smoothing: bool = declare_setting(True, "filter the jitter out of tracked poses")

    def __post_init__(self) -> None:
        """Raise InputError if `method` or `max_heads` is invalid."""
        validate_choice("method", self.method, METHODS)
        if not 1 <= self.max_heads <= MAX_HEAD_COUNT:
            raise InputError(f"max_heads is {self.max_heads}; expected 1 to {MAX_HEAD_COUNT}")


@dataclass(frozen=True, kw_only=True)
class HeadTrainOptions(TrainOptions):
    """The options of `vv train heads`."""

    scenes: int = declare_setting(240000, "number of synthetic scenes to generate")
    meshes: str = declare_setting("", "an .npz file of meshes to use as clutter")
    backgrounds: str = declare_setting(
        "", "directory of depth recordings with nobody in them, for negatives and backdrops"
    )
