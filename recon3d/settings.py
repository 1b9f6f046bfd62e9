"""Settings of the reconstruction. Launch files import this, so it uses no third-party package."""

import math
from dataclasses import dataclass
from typing import Any

from vv_core.errors import InputError, validate_choice
from vv_core.settings import ModelSettings, declare_setting
from vv_core.training.options import TrainOptions

MAX_VIEW_COUNT = 64
MESH_FORMATS = ("ply", "stl", "obj")
FILE_FORMATS = ("npz", "binvox", *MESH_FORMATS)
UP_AXES = ("z", "y", "-z", "-y")  # Entry i becomes z after i quarter turns about x.
# The bounding volume of the demo's object, in the depth camera's optical frame.
DEMO_BOX: dict[str, Any] = {
    "up": "-y",
    "box_x": -0.4,
    "box_y": -0.16,
    "box_z": 0.95,
    "box_size": 0.2,
}
DEMO_TABLE: dict[str, Any] = {"up": "-y", "period": 3.0, "max_views": 3}  # Settings of `objects`.


@dataclass(frozen=True, kw_only=True)
class ShapeSettings(ModelSettings):
    """The settings of `Reconstructor`."""

    threshold: float = declare_setting(
        0.5, "probability above which a voxel is occupied, 0.01 to 0.99"
    )
    use_depth: bool = declare_setting(True, "fuse the depth images of the views that have one")

    def __post_init__(self) -> None:
        """Raise InputError if a value is out of range."""
        if not 0.01 <= self.threshold <= 0.99:
            raise InputError(f"threshold is {self.threshold}; it must be from 0.01 to 0.99")


@dataclass(frozen=True, kw_only=True)
class ReconSettings(ShapeSettings):
    """The `recon` node's parameters: also the bounding volume, keyframe selection and saving."""

    world_frame: str = declare_setting("world", "fixed frame of the box, the poses and the shape")
    up: str = declare_setting("z", "upward axis of world_frame: z, y, -z or -y")
    box_x: float = declare_setting(0.0, "x of the workspace box's center, in meters")
    box_y: float = declare_setting(0.0, "y of the workspace box's center, in meters")
    box_z: float = declare_setting(0.1, "z of the workspace box's center, in meters")
    box_size: float = declare_setting(0.25, "side of the workspace box, in meters")
    max_views: int = declare_setting(20, "maximum number of kept views; the oldest is dropped")
    min_angle: float = declare_setting(
        0.3, "minimum angle between kept views, in radians; 0 keeps views only on recon/capture"
    )
    folder: str = declare_setting("~/shapes", "output directory of recon/save")
    format: str = declare_setting("ply", "file format of recon/save: npz, binvox, ply, stl or obj")

    def __post_init__(self) -> None:
        """Raise InputError if a value is out of range."""
        super().__post_init__()
        validate_choice("up", self.up, UP_AXES)
        validate_choice("format", self.format, FILE_FORMATS)
        if not self.box_size > 0:
            raise InputError(f"box_size is {self.box_size}; it must be above 0")
        if not math.isfinite(self.box_x + self.box_y + self.box_z):
            raise InputError(
                f"box_x, box_y and box_z are {self.box_x}, {self.box_y} and {self.box_z}; "
                "they must be finite"
            )
        _validate_max_views(self.max_views)
        if not 0 <= self.min_angle <= math.pi:
            raise InputError(f"min_angle is {self.min_angle}; it must be from 0 to 3.14 radians")


@dataclass(frozen=True, kw_only=True)
class ObjectSettings(ModelSettings):
    """The settings of `ObjectScanner`."""

    max_size: float = declare_setting(
        0.45, "maximum extent of an object and its height above the surface, in meters"
    )
    max_views: int = declare_setting(12, "maximum number of kept views; the oldest is dropped")
    min_distance: float = declare_setting(
        0.03, "a view replaces the kept views from within this distance, in meters"
    )

    def __post_init__(self) -> None:
        """Raise InputError if a value is out of range."""
        _validate_max_views(self.max_views)
        if not 0.02 <= self.max_size <= 2:
            raise InputError(f"max_size is {self.max_size}; it must be from 0.02 to 2 meters")
        if not 0 <= self.min_distance < math.inf:
            raise InputError(
                f"min_distance is {self.min_distance}; it must be finite and at least 0"
            )


@dataclass(frozen=True, kw_only=True)
class ObjectNodeSettings(ObjectSettings):
    """The `objects` node's parameters."""

    world_frame: str = declare_setting(
        "", "fixed frame of the poses and the objects; empty for a camera without a pose"
    )
    up: str = declare_setting("z", "upward axis of world_frame: z, y, -z or -y")
    period: float = declare_setting(
        1.0, "minimum time between updates, in seconds; 0 updates only on objects/capture"
    )
    folder: str = declare_setting("~/shapes", "output directory of objects/save")
    format: str = declare_setting("ply", "file format of objects/save: ply, stl or obj")

    def __post_init__(self) -> None:
        """Raise InputError if a value is out of range."""
        super().__post_init__()
        validate_choice("up", self.up, UP_AXES)
        validate_choice("format", self.format, MESH_FORMATS)
        if not 0 <= self.period < math.inf:
            raise InputError(f"period is {self.period}; it must be finite and at least 0 seconds")


def _validate_max_views(max_views: int) -> None:
    if not 1 <= max_views <= MAX_VIEW_COUNT:
        raise InputError(f"max_views is {max_views}; it must be from 1 to {MAX_VIEW_COUNT}")


@dataclass(frozen=True, kw_only=True)
class ShapeTrainOptions(TrainOptions):
    """The options of `vv train shape`."""

    meshes: str = declare_setting("", "an .npz file of scanned objects; every tenth is held out")
    furniture: str = declare_setting("", "a directory of Sweet Home 3D .sh3f libraries")
    attention: bool = declare_setting(True, "use channel attention (CA-CAM) in the encoder")
    focal: bool = declare_setting(True, "use the voxel focal loss on the refiner's input")
    poses: bool = declare_setting(
        True, "also train on views with poses and depth; the paper uses unposed images only"
    )


@dataclass(frozen=True, kw_only=True)
class ObjectTrainOptions(TrainOptions):
    """The options of `vv train objects`."""

    preset: str = declare_setting("compact", "network sizes and schedules: compact")
    meshes: str = declare_setting("", "an .npz file of scanned objects; every tenth is held out")
    scenes: int = declare_setting(600, "number of simulated tables")

    def __post_init__(self) -> None:
        """Raise InputError if a value is out of range."""
        super().__post_init__()
        if self.scenes < 1:
            raise InputError(f"scenes is {self.scenes}; it must be at least 1")
