"""The head node's parameters. Launch files import this module, so it imports no third party."""

from dataclasses import dataclass

from head_pose.settings import HeadSettings
from vv_core.settings import MountSettings


@dataclass(frozen=True, kw_only=True)
class HeadNodeSettings(HeadSettings, MountSettings):
    """The parameters of the `head_pose` node."""

    def __post_init__(self) -> None:
        """Raise InputError if a value is out of range."""
        HeadSettings.__post_init__(self)
        MountSettings.__post_init__(self)
