"""The hand tracker's settings. Launch files import this module, so it has no dependencies."""

from dataclasses import dataclass

from vv_core.errors import InputError, validate_choice
from vv_core.settings import ModelSettings, declare_setting
from vv_core.training.options import TrainOptions

SELECTION_METHODS = ("student", "teacher", "fixed")
VIEW_COUNT = 25  # Number of candidate virtual views.
MAX_HAND_COUNT = 8


@dataclass(frozen=True, kw_only=True)
class HandSettings(ModelSettings):
    """How hands are detected, estimated and tracked."""

    views: int = declare_setting(3, "number of virtual views to fuse, 1 to 25")
    selection: str = declare_setting("student", "view selection method: student, teacher or fixed")
    adaptive: bool = declare_setting(
        True, "with the student, use only the front view of a hand that is clear in it"
    )
    max_hands: int = declare_setting(2, "maximum number of hands, 1 to 8; the nearest are kept")
    tracking: bool = declare_setting(
        True, "track hands across frames instead of processing each frame independently"
    )
    smoothing: bool = declare_setting(True, "filter the tracked joints to reduce jitter")
    fitting: bool = declare_setting(True, "fit a kinematic hand model to the joints and the depth")

    def __post_init__(self) -> None:
        """Raise InputError if a value is out of range."""
        if not 1 <= self.views <= VIEW_COUNT:
            raise InputError(f"views is {self.views}; it must be from 1 to {VIEW_COUNT}")
        validate_choice("selection", self.selection, SELECTION_METHODS)
        if not 1 <= self.max_hands <= MAX_HAND_COUNT:
            raise InputError(
                f"max_hands is {self.max_hands}; it must be from 1 to {MAX_HAND_COUNT}"
            )


@dataclass(frozen=True, kw_only=True)
class HandTrainOptions(TrainOptions):
    """The options of `vv train hands`."""

    backbone: str = declare_setting(
        "", "ResNet-50 safetensors file that initializes the pose network of the paper preset"
    )
    scenes: int = declare_setting(280000, "number of synthetic scenes to generate")
    meshes: str = declare_setting("", ".npz file of meshes to use as clutter")
    backgrounds: str = declare_setting(
        "", "directory of depth recordings with nobody in them, for negatives and backdrops"
    )
    poses: str = declare_setting("", "comma-separated .npz files of recorded hand poses")
